//! Questions about a target that only `doctor` asks, and that are the same for every kind.

use serde_json::Value;

use super::Session;
use crate::azure::Failure;
use crate::display::format::one_line;

impl Session<'_> {
    /// The actions of the kind's role that our identity lacks on the target, found without writing.
    pub async fn missing_actions(&self) -> Result<Vec<&'static str>, Failure> {
        let api = self.arm();
        let url = api.url(
            &format!("{}/providers/Microsoft.Authorization/permissions", self.target.id.path),
            &[("api-version", "2022-04-01")],
        );
        let permissions = api.list(url, Value::clone).await?;
        let lists = |permission: &Value, field: &str, action: &str| {
            permission[field]
                .as_array()
                .into_iter()
                .flatten()
                .filter_map(Value::as_str)
                .any(|pattern| matches(pattern, action))
        };
        let allowed = |action: &str| {
            permissions
                .iter()
                .any(|permission| lists(permission, "actions", action) && !lists(permission, "notActions", action))
        };
        Ok(self.target.profile().actions.iter().copied().filter(|action| !allowed(action)).collect())
    }

    /// The ID of an Azure Monitor autoscale setting that is on for the target. It may be in any resource group.
    pub async fn autoscale_setting(&self) -> Result<Option<String>, Failure> {
        let (api, id) = (self.arm(), &self.target.id);
        let aims_here = |setting: &Value| {
            let properties = &setting["properties"];
            let here = properties["targetResourceUri"].as_str()?.to_lowercase() == id.path.to_lowercase()
                && properties["enabled"] == true;
            here.then(|| one_line(setting["id"].as_str().or(setting["name"].as_str()).unwrap_or("with no ID"), 400))
        };
        let find_in = async |scope: String| {
            let url = api.url(
                &format!("{scope}/providers/Microsoft.Insights/autoscalesettings"),
                &[("api-version", "2022-10-01")],
            );
            Ok::<_, Failure>(api.list(url, aims_here).await?.into_iter().flatten().next())
        };
        match find_in(format!("/subscriptions/{}", id.subscription)).await {
            // Finding none in the target's own group settles nothing.
            Err(failure) => find_in(id.group_path()).await?.map(Some).ok_or(failure),
            found => found,
        }
    }
}

/// `*` stands for any text, slashes included.
fn matches(pattern: &str, action: &str) -> bool {
    wildmatch::WildMatch::new_case_insensitive(pattern).matches(action)
}
