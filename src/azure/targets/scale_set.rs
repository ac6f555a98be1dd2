//! Virtual machine scale sets, Uniform and Flexible.

use http::Method;
use serde_json::{Value, json};

use super::scale_set_vms::{self, LIST_UNIFORM_VMS};
use super::{Profile, Provisioning, Reading, Refusal, Session, Written, count_at, is_one_of};
use crate::azure::api::Call;
use crate::azure::{Failure, Fault};

pub const PROFILE: Profile = Profile {
    label: "scale set",
    resource_type: "Microsoft.Compute/virtualMachineScaleSets",
    api_version: "2024-07-01",
    actions: &[
        "Microsoft.Compute/virtualMachineScaleSets/read",
        "Microsoft.Compute/virtualMachineScaleSets/write",
        "Microsoft.Compute/virtualMachineScaleSets/instanceView/read",
    ],
    optional_actions: &[LIST_UNIFORM_VMS],
    // Adding VMs takes minutes, which is too long for a growing queue to wait, and Azure lets a later write replace
    // one that is still running.
    scales_out_while_busy: true,
    monitor_can_scale: true,
    ..Profile::USUAL
};

const EVICTION_ADVICE: &str =
    "Evicted VMs stay in the count and do no work. Delete them, and give the set the eviction policy Delete";

/// The call that tells which VMs are ready.
#[derive(Clone, Copy, PartialEq)]
enum ReadySource {
    /// A Uniform set's summary takes one call, but it counts a deallocated VM as provisioned.
    Summary,
    /// Only a list of VMs shows their power states, which matters when evictions deallocate them.
    UniformList,
    /// A Flexible set refuses `instanceView`, so its VMs are listed from the resource group.
    FlexibleList,
}

#[derive(Clone, Copy, PartialEq)]
enum Machine {
    Ready,
    Deallocated,
    NotReady,
    /// The list gave no status for it.
    Unknown,
}

pub async fn read(session: &Session<'_>) -> Result<Reading, Failure> {
    let (mut reading, source, keeps_evicted) = describe(session.get("").await?)?;
    if reading.current == 0 {
        return Ok(Reading { ready: Some(0), ..reading });
    }
    let (settled, mut deallocated) = (reading.provisioning == Provisioning::Settled, 0);
    let count = async {
        if source == ReadySource::Summary {
            return count_provisioned(session).await;
        }
        let machines = list_machines(session, source, settled).await?;
        let count = |state| machines.iter().filter(|machine| **machine == state).count() as u32;
        deallocated = count(Machine::Deallocated);
        Ok(count(Machine::Ready))
    };
    session.read_ready(&mut reading, count).await;
    let warning = match reading.ready {
        None if keeps_evicted => Some(format!(
            "this Spot set deallocates VMs on eviction, and how many still run is unknown. {EVICTION_ADVICE}"
        )),
        _ if deallocated == 0 => None,
        _ if keeps_evicted => {
            Some(format!("Spot eviction has deallocated {deallocated} of the VMs. {EVICTION_ADVICE}"))
        }
        _ => Some(format!(
            "deallocated VMs stay in the count and do no work; start or delete the {deallocated} in this set"
        )),
    };
    reading.warnings.extend(warning);
    Ok(reading)
}

/// All of the reading but its ready count, where to get that count, and whether evicted VMs stay in the set.
fn describe(set: Value) -> Result<(Reading, ReadySource, bool), Failure> {
    let (properties, vm_profile) = (&set["properties"], &set["properties"]["virtualMachineProfile"]);
    // Deallocate is the default policy, so a Spot set that names none keeps its evicted VMs too.
    let keeps_evicted = is_one_of(&vm_profile["priority"], &["Spot", "SpotPlus", "Low"])
        && !is_one_of(&vm_profile["evictionPolicy"], &["Delete"]);
    let source = match is_one_of(&properties["orchestrationMode"], &["Flexible"]) {
        true => ReadySource::FlexibleList,
        false if keeps_evicted => ReadySource::UniformList,
        false => ReadySource::Summary,
    };
    if source == ReadySource::FlexibleList && set["sku"].is_null() {
        let why = "this Flexible scale set has no VM profile, so it has no capacity to set";
        return Ok((Reading::refused(0, Refusal::Unscalable(why.into())), source, keeps_evicted));
    }
    let mut reading = Reading::of_resource(count_at(&set, "/sku/capacity")?, &set);
    reading.highest = Some(if properties["singlePlacementGroup"] == true { 100 } else { 1000 });
    reading.refusal = rival(&set).map(Refusal::Rival);
    if properties["overprovision"] == true && properties["doNotRunExtensionsOnOverprovisionedVMs"] != true {
        reading.warnings.push(
            "overprovisioning is on: spare VMs may take messages and then be deleted. Set overprovision to false"
                .into(),
        );
    }
    reading.basis = json!({"etag": set["etag"].as_str(), "is_flexible": source == ReadySource::FlexibleList});
    Ok((reading, source, keeps_evicted))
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

fn shows_no_vms() -> Failure {
    Failure::new(Fault::Unknown, "the reply gives the state of none of the set's VMs")
}

async fn count_provisioned(session: &Session<'_>) -> Result<u32, Failure> {
    let view = session.get("/instanceView").await?;
    let summary = view["virtualMachine"]["statusesSummary"].as_array().ok_or_else(shows_no_vms)?;
    let provisioned = |status: &&Value| is_one_of(&status["code"], &["ProvisioningState/succeeded"]);
    summary.iter().find(provisioned).map_or(Ok(0), |status| count_at(status, "/count"))
}

async fn list_machines(session: &Session<'_>, source: ReadySource, settled: bool) -> Result<Vec<Machine>, Failure> {
    let is_flexible = source == ReadySource::FlexibleList;
    let (machines, right) =
        (scale_set_vms::each(session, is_flexible, machine).await?, scale_set_vms::listing_right(is_flexible));
    // Resource Manager may answer a caller who lacks the right with an empty list, and not with 403.
    if machines.iter().all(|machine| *machine == Machine::Unknown) && settled {
        return Err(shows_no_vms().advise(&format!("Check that the scaler's identity has {right}.")));
    }
    Ok(machines)
}

fn machine(document: &Value) -> Machine {
    let Some(statuses) = document["properties"]["instanceView"]["statuses"].as_array() else { return Machine::Unknown };
    let has = |codes: &[&str]| statuses.iter().any(|status| is_one_of(&status["code"], codes));
    if has(&["PowerState/deallocated"]) {
        Machine::Deallocated
    } else if has(&["ProvisioningState/succeeded"]) && has(&["PowerState/running"]) {
        Machine::Ready
    } else {
        Machine::NotReady
    }
}

pub async fn write(session: &Session<'_>, reading: &Reading, count: u32) -> Result<Written, Failure> {
    // The body names only the capacity. With more, Azure would ask for rights on the set's subnet, image and identities.
    let body = json!({"sku": {"capacity": count}});
    let call = Call::new(Method::PATCH, session.url(""), Some(&body)).if_match(reading.basis["etag"].as_str());
    Ok(Written::of(&session.send(call).await?, count))
}
