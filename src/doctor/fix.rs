//! Commands that put things right. Every value in them is quoted, since settings and Azure's replies supply some.

use serde_json::json;

use crate::azure::identity::{Holder, Source};
use crate::azure::storage::{Account, Credential, EMULATOR_ACCOUNT};
use crate::azure::targets::Target;
use crate::display::format::shell_word;
use crate::settings::Site;
use crate::state::fingerprint;

pub struct Fixes<'a> {
    pub site: &'a Site,
    pub source: Option<&'a Source>,
}

impl Fixes<'_> {
    pub fn set(&self, name: &str) -> String {
        let name = shell_word(name);
        match &self.site.app {
            Some(app) => format!("az functionapp config appsettings set {app} --settings {name}=VALUE"),
            None => format!("export {name}=VALUE # or put it in local.settings.json"),
        }
    }

    pub fn unset(&self, names: &[&str]) -> String {
        let names = names.iter().map(|name| shell_word(name)).collect::<Vec<_>>().join(" ");
        match &self.site.app {
            Some(app) => format!("az functionapp config appsettings delete {app} --setting-names {names}"),
            None => format!("unset {names}"),
        }
    }

    fn assign(&self, holder: &Holder, role: &str, scope: &str) -> String {
        let principal = shell_word(holder.principal_id.as_deref().unwrap_or("PRINCIPAL_ID"));
        // Naming the type spares a directory look-up, which many users may not make. A login may be of either type.
        let kind = if matches!(self.source, Some(Source::Cli { .. })) {
            ""
        } else {
            " --assignee-principal-type ServicePrincipal"
        };
        format!(
            "az role assignment create --assignee-object-id {principal}{kind} --role {} --scope {scope}",
            shell_word(role)
        )
    }

    /// A storage URL does not tell its subscription, so the command looks the account up.
    pub fn storage_role(&self, holder: &Holder, role: &str, account: &Account, below: &str) -> String {
        let below = if below.is_empty() { String::new() } else { shell_word(below) };
        self.assign(
            holder,
            role,
            &format!("\"$(az storage account show --name {} --query id --output tsv)\"{below}", account_name(account)),
        )
    }

    /// Defines the least-privilege role, which does no harm if it exists, and assigns it.
    pub fn target_role(&self, holder: &Holder, target: &Target) -> String {
        let (profile, group) = (target.profile(), target.id.group_path());
        let name = format!("queue-scaler {} ({:08x})", profile.label, fingerprint(&group.to_lowercase()));
        let definition =
            shell_word(&json!({"Name": name, "Actions": profile.actions, "AssignableScopes": [group]}).to_string());
        format!(
            "az role definition create --role-definition {definition} ; {}",
            self.assign(holder, &name, &shell_word(&target.id.path))
        )
    }
}

pub fn create_queue(account: &Account, name: &str) -> String {
    let access = match &account.credential {
        Credential::Key { account, .. } if account == EMULATOR_ACCOUNT => {
            "--connection-string UseDevelopmentStorage=true".into()
        }
        _ => format!("--account-name {} --auth-mode login", account_name(account)),
    };
    format!("az storage queue create --name {} {access}", shell_word(name))
}

pub fn show_account(account: &Account) -> String {
    format!(
        "az storage account show --name {} --query '[publicNetworkAccess, networkRuleSet, allowSharedKeyAccess]'",
        account_name(account)
    )
}

pub fn show_target(target: &Target) -> String {
    format!("az resource show --ids {}", shell_word(&target.id.path))
}

/// The first label of the host, or for an emulator the path.
fn account_name(account: &Account) -> String {
    let by_path = account.url.path().rsplit('/').next().filter(|name| !name.is_empty());
    shell_word(by_path.or_else(|| account.url.host_str()?.split('.').next()).unwrap_or("ACCOUNT"))
}
