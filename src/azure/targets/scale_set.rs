//! Virtual machine scale sets, Uniform and Flexible.

use std::collections::BTreeSet;

use http::Method;
use serde_json::{Value, json};

use super::TargetRefusal::Rival;
use super::scale_set_vms::{self, LIST_UNIFORM_VMS, Mode};
use super::vm_status::{Status, failure_code};
use super::{
    Basis, Broken, Profile, Provisioning, Reading, Removal, Session, Written, count_at, is_one_of, limits, malformed,
};
use crate::azure::api::Call;
use crate::azure::{Failure, Fault, refusal};

pub static PROFILE: Profile = Profile {
    label: "scale set",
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
    buckets: &[&limits::COMPUTE, &limits::SCALE_SET],
    ..Profile::usual(|session| Box::pin(read(session)), Ok(Removal::ByName))
};

const EVICTION_ADVICE: &str = "Delete them, and give a Spot set the eviction policy Delete";

#[derive(Clone, Debug, Default)]
pub struct ScaleSet {
    etag: Option<String>,
    pub mode: Mode,
    /// Evicted VMs are deallocated, and stay in the set.
    keeps_evicted: bool,
}

pub async fn read(session: &Session<'_>) -> Result<Reading, Failure> {
    let (mut reading, set) = describe(session.get("").await?)?;
    reading.basis = Basis::ScaleSet(set.clone());
    if reading.current == 0 {
        if session.may_write && !session.skips_ready {
            match take_census(session, &set, reading.provisioning).await {
                Ok(census) => reading.instances = Some(census.staying),
                // A set that is truly empty may give no census at all, so only a request to wait is passed on.
                Err(failure) => reading.ready_failure = Some(failure).filter(Failure::is_throttled),
            }
        }
        return Ok(Reading { ready: Some(0), broken: Some(Broken::default()), ..reading });
    }
    if !session.skips_ready {
        match take_census(session, &set, reading.provisioning).await {
            Ok(census) => census.add_to(&mut reading),
            Err(failure) => reading.ready_failure = Some(failure),
        }
    }
    if set.keeps_evicted && reading.broken.is_none() {
        let problem =
            "this Spot set deallocates VMs on eviction, and how many still run is unknown, so none is replaced";
        reading.warnings.push(problem.into());
    }
    Ok(reading)
}

/// What became of the set's VMs.
#[derive(Default)]
struct Census {
    /// All that are not being deleted.
    staying: u32,
    ready: u32,
    broken: Broken,
    /// The failed VMs' codes.
    codes: BTreeSet<String>,
}

impl Census {
    fn of(machines: Vec<Status>) -> Self {
        let mut census = Self::default();
        for machine in machines {
            census.staying += u32::from(!machine.is_going);
            census.ready += u32::from(machine.is_ready());
            if machine.is_broken() {
                census.broken.all += 1;
                census.broken.failed += u32::from(machine.failure.is_some());
                census.broken.stopped += u32::from(machine.is_stopped());
                census.codes.extend(machine.failure);
            }
        }
        census
    }

    fn add_to(self, reading: &mut Reading) {
        let Broken { all, failed, .. } = self.broken;
        reading.instances = Some(self.staying);
        reading.ready = Some(self.ready);
        reading.broken = Some(self.broken.at_most(reading.current));
        let failures = self.codes.iter().filter(|code| !code.is_empty()).map(|code| refusal::of_status(code));
        reading.instance_failure = failures.max_by_key(|failure| failure.fault == Fault::Quota);
        if all > failed {
            reading.warnings.push(format!(
                "{} of the VMs are deallocated, as after a Spot eviction, and keep their disks and quota. {EVICTION_ADVICE}",
                all - failed
            ));
        }
        if failed > 0 {
            let cause = reading.instance_failure.as_ref().map_or("no code", |failure| &failure.code);
            reading.warnings.push(format!("{failed} of the VMs have failed, with {cause}; delete them"));
        }
    }
}

async fn take_census(session: &Session<'_>, set: &ScaleSet, state: Provisioning) -> Result<Census, Failure> {
    let list = async || list_machines(session, set.mode, state).await.map(Census::of);
    // The summary takes one call, but a Flexible set has none, and it counts a deallocated VM as provisioned.
    if set.mode == Mode::Flexible || set.keeps_evicted {
        return list().await;
    }
    let summary = summarise(session).await?;
    if summary.broken.failed == 0 && state != Provisioning::Failed {
        return Ok(summary);
    }
    // Only the list has the codes and the power states. A role that lacks it still has the summary.
    match list().await {
        Err(failure) if !failure.is_throttled() => Ok(summary),
        listed => listed,
    }
}

/// All of the reading but its ready count and its basis.
fn describe(set: Value) -> Result<(Reading, ScaleSet), Failure> {
    let properties = &set["properties"];
    let vm_profile = &properties["virtualMachineProfile"];
    // Deallocate is the default policy, so a Spot set that names none keeps its evicted VMs too.
    let keeps_evicted = is_one_of(&vm_profile["priority"], &["Spot", "SpotPlus", "Low"])
        && !is_one_of(&vm_profile["evictionPolicy"], &["Delete"]);
    let mode = if is_one_of(&properties["orchestrationMode"], &["Flexible"]) { Mode::Flexible } else { Mode::Uniform };
    if mode == Mode::Flexible && set["sku"].is_null() {
        let why = "this Flexible scale set has no VM profile, so it has no capacity to set";
        return Ok((Reading::unscalable(0, why), ScaleSet::default()));
    }
    let mut reading = Reading::of_resource(count_at(&set, "/sku/capacity")?, &set);
    reading.highest = Some(if properties["singlePlacementGroup"] == true { 100 } else { 1000 });
    reading.refusal = rival(&set).map(|why| Rival(why.into()));
    if properties["overprovision"] == true && properties["doNotRunExtensionsOnOverprovisionedVMs"] != true {
        let problem = "overprovisioning is on: spare VMs may take messages and then be deleted";
        reading.warnings.push(format!("{problem}. Set overprovision to false"));
    }
    Ok((reading, ScaleSet { etag: set["etag"].as_str().map(String::from), mode, keeps_evicted }))
}

fn rival(set: &Value) -> Option<&'static str> {
    let tag = |name: &str| set["tags"].as_object()?.iter().find(|(key, _)| key.eq_ignore_ascii_case(name))?.1.as_str();
    if tag("aks-managed-poolName").or_else(|| tag("poolName")).is_some() {
        return Some("AKS owns this scale set and would undo the change; make its node pool the target instead");
    }
    let autoscaled = tag("cluster-autoscaler-enabled").is_some_and(|value| value.eq_ignore_ascii_case("true"));
    autoscaled
        .then_some("the cluster autoscaler scales this set (tag cluster-autoscaler-enabled); turn one of the two off")
}

fn shows_no_vms() -> Failure {
    malformed("the reply gives the state of none of the set's VMs")
}

async fn summarise(session: &Session<'_>) -> Result<Census, Failure> {
    let view = session.get("/instanceView").await?;
    let mut census = Census::default();
    for status in view["virtualMachine"]["statusesSummary"].as_array().ok_or_else(shows_no_vms)? {
        let machines = count_at(status, "/count")?;
        if !is_one_of(&status["code"], &["ProvisioningState/deleting"]) {
            census.staying = census.staying.saturating_add(machines);
        }
        if is_one_of(&status["code"], &["ProvisioningState/succeeded"]) {
            census.ready = machines;
        } else if let Some(code) = status["code"].as_str().and_then(failure_code) {
            census.broken.failed = census.broken.failed.saturating_add(machines);
            census.codes.insert(code);
        }
    }
    census.broken.all = census.broken.failed;
    Ok(census)
}

async fn list_machines(session: &Session<'_>, mode: Mode, state: Provisioning) -> Result<Vec<Status>, Failure> {
    let machines = scale_set_vms::each(session, mode, Status::of).await?;
    if state != Provisioning::Busy && !machines.iter().any(|machine| machine.is_known) {
        return Err(mode.suspect_rights(shows_no_vms()));
    }
    Ok(machines)
}

pub async fn write(session: &Session<'_>, set: &ScaleSet, count: u32) -> Result<Written, Failure> {
    // The body names only the capacity. With more, Azure would ask for rights on the set's subnet, image and identities.
    let body = json!({"sku": {"capacity": count}});
    let call = Call::new(Method::PATCH, session.url(""), Some(&body)).if_match(set.etag.as_deref());
    Ok(Written::of(&session.send(call).await?, count))
}
