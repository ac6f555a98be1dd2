//! Virtual machine scale sets, Uniform and Flexible.

use http::Method;
use serde_json::{Value, json};

use super::{Profile, Reading, Refusal, Session, Written, count_at};
use crate::azure::Failure;
use crate::azure::api::Call;

pub const PROFILE: Profile = Profile {
    label: "scale set",
    resource_type: "Microsoft.Compute/virtualMachineScaleSets",
    api_version: "2024-07-01",
    actions: &[
        "Microsoft.Compute/virtualMachineScaleSets/read",
        "Microsoft.Compute/virtualMachineScaleSets/write",
        "Microsoft.Compute/virtualMachineScaleSets/instanceView/read",
    ],
    // A later write supersedes a running one, and adding VMs takes minutes that a growing queue cannot wait.
    scales_out_while_busy: true,
    monitor_can_scale: true,
    ..Profile::USUAL
};

pub async fn read(session: &Session<'_>) -> Result<Reading, Failure> {
    let set = session.get("").await?;
    let flexible = set["properties"]["orchestrationMode"] == "Flexible";
    if flexible && set["sku"].is_null() {
        return Ok(Reading::refused(
            0,
            Refusal::Unscalable("this Flexible scale set has no VM profile, so it has no capacity to set".into()),
        ));
    }
    let mut reading = Reading::of_resource(count_at(&set, "/sku/capacity")?, &set);
    reading.highest = Some(if set["properties"]["singlePlacementGroup"] == true { 100 } else { 1000 });
    reading.ready = match reading.current {
        0 => Some(0),
        _ if flexible => ready_flexible(session).await,
        _ => ready_uniform(session).await,
    };
    reading.refusal = rival(&set).map(Refusal::Rival);
    if set["properties"]["overprovision"] == true && set["properties"]["doNotRunExtensionsOnOverprovisionedVMs"] != true
    {
        reading.warnings.push(
            "overprovisioning is on: spare VMs may take messages and then be deleted. Set overprovision to false"
                .into(),
        );
    }
    reading.basis = set["etag"].clone();
    Ok(reading)
}

fn rival(set: &Value) -> Option<String> {
    let tag = |name: &str| set["tags"].as_object()?.iter().find(|(key, _)| key.eq_ignore_ascii_case(name))?.1.as_str();
    if tag("aks-managed-poolName").or_else(|| tag("poolName")).is_some() {
        return Some("AKS owns this scale set and would undo the change; make its node pool the target instead".into());
    }
    let autoscaled = tag("cluster-autoscaler-enabled").is_some_and(|value| value.eq_ignore_ascii_case("true"));
    autoscaled.then(|| {
        "the cluster autoscaler scales this set (tag cluster-autoscaler-enabled); turn one of the two off".into()
    })
}

async fn ready_uniform(session: &Session<'_>) -> Option<u32> {
    let view = session.get("/instanceView").await.ok()?;
    let summary = view["virtualMachine"]["statusesSummary"].as_array()?;
    let provisioned = |status: &&Value| status["code"] == "ProvisioningState/succeeded";
    summary.iter().find(provisioned).map_or(Some(0), |status| count_at(status, "/count").ok())
}

/// A Flexible set refuses `instanceView`, so its VMs are listed.
async fn ready_flexible(session: &Session<'_>) -> Option<u32> {
    let (api, id) = (session.arm(), &session.target.id);
    let filter = format!("'virtualMachineScaleSet/id' eq '{}'", id.path);
    let query = [("api-version", session.api_version()), ("$filter", &filter), ("$expand", "instanceView")];
    let url = api.url(&format!("{}/providers/Microsoft.Compute/virtualMachines", id.group_path()), &query);
    let is_ready = |machine: &Value| {
        let has = |code: &str| {
            machine["properties"]["instanceView"]["statuses"]
                .as_array()
                .into_iter()
                .flatten()
                .any(|status| status["code"] == code)
        };
        u32::from(has("ProvisioningState/succeeded") && has("PowerState/running"))
    };
    Some(api.list(url, is_ready).await.ok()?.into_iter().sum())
}

pub async fn write(session: &Session<'_>, reading: &Reading, count: u32) -> Result<Written, Failure> {
    // Anything wider makes Azure check our rights on the set's subnet, image and identities.
    let body = json!({"sku": {"capacity": count}});
    let call = Call::new(Method::PATCH, session.url(""), Some(&body)).if_match(reading.basis.as_str());
    Ok(Written::of(&session.send(call).await?, count))
}
