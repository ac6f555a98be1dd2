//! The settings that hold for the whole app.

use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use serde::{Deserialize, Serialize};
use url::Url;

use super::connection::{self, Connections, Service};
use super::fields::Fields;
use super::identity::{self, Choice};
use super::{Vars, schedule, values};
use crate::azure::cloud::{CLOUDS, Cloud};
use crate::azure::identity::{Selector, Source};
use crate::azure::storage::Account;
use crate::display::format::{shell_word, span};

/// Longer reads would not fit a tick into the host's two-minute `functionTimeout`.
pub const MAX_READ_TIME: Duration = Duration::from_secs(15);

#[derive(Default, Serialize, Deserialize)]
pub struct Raw {
    schedule: Option<String>,
    identity: Option<String>,
    cloud: Option<String>,
    arm_endpoint: Option<String>,
    state_connection: Option<String>,
    state_name: Option<String>,
    log_decisions: Option<String>,
    request_timeout: Option<String>,
}

pub struct AppWide {
    pub source: Source,
    pub arm: Url,
    pub state_account: Arc<Account>,
    pub state_name: String,
    pub log_every_decision: bool,
    pub request_timeout: Duration,
}

/// What scalers' settings build on. Always there, so that their errors are found even when the app's are wrong.
pub struct Basis {
    pub cloud: &'static Cloud,
    pub identity: Selector,
    pub site: Site,
}

/// Where the scaler runs, for advice that names it.
pub struct Site {
    /// The arguments that name the function app to `az`, in Azure.
    pub app: Option<String>,
    /// The folder that holds `host.json`.
    pub root: PathBuf,
}

impl Site {
    fn of(vars: &Vars) -> Self {
        let word = |name| vars.get(name).ok().flatten().map(shell_word);
        let group = word("WEBSITE_RESOURCE_GROUP").unwrap_or_else(|| "GROUP".into());
        let root = vars.get("FUNCTIONS_APP_ROOT_PATH").ok().flatten().unwrap_or(".").into();
        Self { app: word("WEBSITE_SITE_NAME").map(|name| format!("--resource-group {group} --name {name}")), root }
    }

    /// An `az functionapp` command for this app.
    pub fn command(&self, command: &str) -> String {
        format!("az functionapp {command} {}", self.app.as_deref().unwrap_or("--resource-group GROUP --name APP"))
    }
}

pub fn read(fields: &mut Fields, warnings: &mut Vec<String>) -> (Basis, Option<AppWide>) {
    let raw: Raw = fields.raw();
    let schedule = fields.optional("SCHEDULE", &raw.schedule, schedule::parse);
    if fields.errors.is_empty() {
        warnings.extend(schedule::warning(schedule.as_ref(), fields.vars.get("WEBSITE_SKU").ok().flatten()));
    }
    let cloud = fields.optional("CLOUD", &raw.cloud, cloud).unwrap_or(&CLOUDS[0]);
    let identity = fields.named("AZURE_CLIENT_ID", values::id).map_or(Selector::SystemAssigned, Selector::ClientId);
    let choice = fields.optional("IDENTITY", &raw.identity, identity::choice).unwrap_or(Choice::Auto);
    let site = Site::of(fields.vars);
    let source = identity::source(fields, choice, cloud, &site);
    let arm =
        fields.optional("ARM_ENDPOINT", &raw.arm_endpoint, values::trusted_url).or_else(|| cloud.arm.parse().ok());

    let connection = fields.optional("STATE_CONNECTION", &raw.state_connection, connection::name);
    let connections = Connections { vars: fields.vars, cloud, identity: &identity };
    let state_account = connections.require(connection.as_deref().unwrap_or(connection::DEFAULT), Service::Blob);
    let state_account = fields.check(state_account);
    let state_name = fields.optional("STATE_NAME", &raw.state_name, state_name);
    let state_name =
        state_name.or_else(|| fields.named("WEBSITE_SITE_NAME", self::state_name)).unwrap_or_else(|| "local".into());

    let log_every_decision =
        fields.optional("LOG_DECISIONS", &raw.log_decisions, |text| match values::word(text).as_str() {
            "all" => Ok(true),
            "changes" => Ok(false),
            _ => Err("is not changes or all".into()),
        });
    let timeout = fields
        .optional("REQUEST_TIMEOUT", &raw.request_timeout, values::positive_duration)
        .unwrap_or(Duration::from_secs(5));
    if timeout > MAX_READ_TIME {
        warnings.push(format!(
            "SCALER_REQUEST_TIMEOUT is cut to {}, so that a tick ends before its deadline",
            span(MAX_READ_TIME)
        ));
    }
    let app =
        source.zip(arm).zip(state_account).filter(|_| fields.errors.is_empty()).map(|((source, arm), account)| {
            AppWide {
                source,
                arm,
                state_account: Arc::new(account),
                state_name,
                log_every_decision: log_every_decision == Some(true),
                request_timeout: timeout.min(MAX_READ_TIME),
            }
        });
    (Basis { cloud, identity, site }, app)
}

fn cloud(text: &str) -> Result<&'static Cloud, String> {
    CLOUDS
        .iter()
        .find(|cloud| cloud.names.contains(&values::word(text).as_str()))
        .ok_or_else(|| "is not public, usgov or china".into())
}

fn state_name(text: &str) -> Result<String, String> {
    let plain = text.len() <= 200 && text.chars().all(|c| c.is_alphanumeric() || "-_.".contains(c));
    if plain {
        Ok(text.to_lowercase())
    } else {
        Err("cannot name a blob; use up to 200 letters, digits, `-`, `_` and `.`".into())
    }
}
