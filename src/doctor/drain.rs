//! Checks what a scaler with `DRAIN` depends on: the workers' container, the rights to list and remove instances, and
//! that each instance's worker has registered under a name that the scaler knows it by.

use std::collections::HashSet;

use super::finding::{Check, Verdict};
use super::{Doctor, fix, storage};
use crate::azure::identity::Holder;
use crate::azure::storage::{BLOB_ROLE, WORKERS_CONTAINER};
use crate::azure::targets::{DrainRole, Instance, Instances, Kind, Permissions, Reading, Session, Steering, Target};
use crate::azure::{Failure, Fault};
use crate::display::format::{count, shell_word, some_of};
use crate::settings::Scaler;
use crate::tick::DEAD_AFTER;

fn finding(verdict: Verdict, message: impl Into<String>) -> Check {
    Check::new("drain", verdict, message)
}

pub async fn container(doctor: &Doctor<'_>) -> Check {
    let account = &doctor.wide.workers_account;
    let address = account.address(WORKERS_CONTAINER);
    match doctor.clients.workers.check_rights().await {
        Ok(true) => finding(Verdict::Pass, format!("the blobs in {address} can be listed, written and deleted")),
        Ok(false) => {
            let message =
                format!("{address} does not exist, so no worker has registered, or can be given a role on it");
            finding(Verdict::Warn, message).with_fix(fix::create(account, "container", WORKERS_CONTAINER))
        }
        Err(failure) => storage::failed(doctor, "drain", &address, account, (BLOB_ROLE, ""), failure).await,
    }
}

/// A scaler that drains, whose target has just been read.
pub struct Subject<'a> {
    pub doctor: &'a Doctor<'a>,
    pub scaler: &'a Scaler,
    pub target: &'a Target,
    pub session: &'a Session<'a>,
    pub reading: &'a Reading,
    pub holder: &'a Holder,
}

impl Subject<'_> {
    /// `permissions` is `None` if they could not be listed, or lie inside a cluster.
    pub async fn check(&self, permissions: Option<&Permissions>) -> Vec<Check> {
        let mut checks = Vec::new();
        match self.target.id.kind {
            Kind::ScaleSet => checks.push(self.vm_removal(permissions)),
            Kind::Workload => checks.push(self.scale_right().await),
            _ => {}
        }
        let listed = match self.session.instances(self.reading).await {
            Ok(listed) => listed,
            Err(failure) => return [checks, vec![self.unlisted(failure)]].concat(),
        };
        if self.target.id.kind == Kind::Workload {
            checks.push(self.steering(&listed).await);
        }
        // A failure above may be the obstacle, and one fault is reported once.
        let is_sound = checks.iter().all(|check| check.status != Verdict::Fail);
        let obstacle = listed.obstacle.as_ref().filter(|_| is_sound);
        checks.extend(obstacle.map(|why| finding(Verdict::Warn, format!("scale-in waits for now: {why}"))));
        checks.push(match self.doctor.clients.workers.list(&self.scaler.name).await {
            Ok(blobs) => {
                let live = blobs.iter().filter(|blob| blob.silent_for < DEAD_AFTER);
                let live: Vec<String> = live.map(|blob| blob.name.to_lowercase()).collect();
                if self.target.id.kind == Kind::Plan { self.head_count(&live) } else { self.names(&listed.all, &live) }
            }
            Err(failure) if failure.fault == Fault::Rejected => finding(Verdict::Warn, failure.message),
            Err(_) => {
                finding(Verdict::Unknown, "which workers have registered is unknown: their blobs could not be listed")
            }
        });
        checks
    }

    fn grant(&self, (DrainRole { label, actions }, scope): (DrainRole, String)) -> String {
        self.doctor.fixes.role(self.holder, label, actions, &scope)
    }

    fn vm_removal(&self, permissions: Option<&Permissions>) -> Check {
        let (id, action) = (&self.target.id.path, DrainRole::DELETE_VMS);
        let grant = self.grant((DrainRole::SCALE_SET, id.clone()));
        match permissions.map(|permissions| permissions.allow(action)) {
            Some(true) => finding(Verdict::Pass, "the identity may delete the set's VMs by name"),
            Some(false) => Check::fail("drain", format!("the identity lacks a role with {action} on {id}"), grant),
            None => finding(Verdict::Unknown, format!("whether the identity has {action} is unknown")).with_fix(grant),
        }
    }

    async fn scale_right(&self) -> Check {
        match self.session.may_scale_workload().await {
            Ok(true) => finding(Verdict::Pass, "the identity may patch the workload's /scale"),
            Ok(false) => Check::fail(
                "drain",
                "the identity may not patch the workload's /scale",
                fix::apply("kubernetes-role.yaml"),
            ),
            Err(failure) => finding(Verdict::Unknown, failure.during("asking for the right to patch /scale").message),
        }
    }

    fn unlisted(&self, failure: Failure) -> Check {
        let fix = match (self.target.id.kind, failure.fault, failure.status) {
            (Kind::Workload, Fault::Denied, _) => fix::apply("kubernetes-drain-role.yaml"),
            // Resource Manager may answer a caller who lacks the right with an empty list, which has no error status.
            (Kind::ScaleSet, Fault::Denied, _) | (Kind::ScaleSet, Fault::Unknown, None) => {
                self.grant(self.session.vm_listing_role(self.reading))
            }
            _ => fix::show_target(self.target),
        };
        Check::fail("drain", failure.message, fix)
    }

    async fn steering(&self, listed: &Instances) -> Check {
        match self.session.steering(listed).await {
            Ok(Steering::ByOrdinal) => {
                finding(Verdict::Pass, "the pods with the highest ordinals are the ones that go")
            }
            Ok(Steering::ByCost) => finding(Verdict::Pass, "the identity may set the deletion cost of doomed pods"),
            Ok(Steering::ByReadiness) => finding(
                Verdict::Pass,
                "the pods have a readiness probe, which must fail while their worker is parked, as the identity may not patch them",
            ),
            Ok(Steering::ByOrdinalWhileReady { advice }) => {
                let message =
                    format!("this StatefulSet removes no pod while two parked ones fail their probe. {advice}");
                finding(Verdict::Warn, message).with_fix(self.edit_workload())
            }
            Ok(Steering::Impossible { advice }) => {
                let message = format!("nothing can tell Kubernetes which pods to remove. {advice}");
                Check::fail("drain", message, self.edit_workload())
            }
            Err(failure) => finding(Verdict::Unknown, failure.during("asking for the right to patch pods").message),
        }
    }

    fn edit_workload(&self) -> String {
        let workload = self.target.workload.as_ref().map(ToString::to_string).unwrap_or_default();
        let (namespace, name) = workload.split_once('/').unwrap_or_default();
        format!("kubectl edit --namespace {} {}", shell_word(namespace), shell_word(name))
    }

    /// The command that registers a worker where this scaler looks for it.
    fn start_worker(&self, instance: &str) -> String {
        format!(
            "SCALER_STATE_NAME={} queue-scaler work --scaler {} --instance {} -- COMMAND # or supervise; with this scaler's settings",
            shell_word(&self.doctor.wide.state_name),
            shell_word(&self.scaler.name),
            shell_word(instance)
        )
    }

    /// `live` has the names of the workers whose heartbeat is recent.
    fn names(&self, instances: &[Instance], live: &[String]) -> Check {
        let known: HashSet<&String> = instances.iter().flat_map(|instance| &instance.names).collect();
        let strays: Vec<&String> = live.iter().filter(|name| !known.contains(name)).collect();
        let live: HashSet<&String> = live.iter().collect();
        let running: Vec<&Instance> = instances.iter().filter(|it| !it.is_going && !it.runs_nothing).collect();
        let absent = running.iter().filter(|it| !it.names.iter().any(|name| live.contains(name)));
        let absent: Vec<&String> = absent.filter_map(|it| it.names.first()).collect();

        let stray_workers = format!("the workers registered as {} match no instance", some_of(strays.iter()));
        let Some(first) = absent.first() else {
            return match (strays.is_empty(), running.len()) {
                (true, 0) => finding(Verdict::Unknown, "no instance runs, so the workers' names could not be checked"),
                (true, _) => finding(Verdict::Pass, "every instance that runs has a worker, registered under its name"),
                (false, _) => {
                    let message = format!(
                        "{stray_workers}. Unless those have just been removed, the scaler cannot ask them to leave"
                    );
                    finding(Verdict::Warn, message).with_fix(self.start_worker("HOST_NAME"))
                }
            };
        };
        let risk = match self.scaler.drain.and_then(|drain| drain.timeout) {
            Some(_) => "An instance that never answers is removed after DRAIN_TIMEOUT, busy or not",
            None => "An instance that never answers is never removed",
        };
        let unregistered = format!("no live worker is registered for {}", some_of(absent.iter()));
        // An instance may still be starting, and a stray may have just been removed, but hardly all of them at once.
        let check = match (strays.is_empty(), absent.len() == running.len()) {
            (true, _) => finding(Verdict::Warn, format!("{unregistered}, which may still be starting. {risk}")),
            (false, false) => finding(Verdict::Warn, format!("{unregistered}, and {stray_workers}. {risk}")),
            (false, true) => finding(Verdict::Fail, format!("{unregistered}, and {stray_workers}. {risk}")),
        };
        check.with_fix(self.start_worker(first))
    }

    /// A plan lists no instances, so only their number can be compared.
    fn head_count(&self, live: &[String]) -> Check {
        let (workers, instances) = (count(live.len() as u64, "live worker"), count(self.reading.current, "instance"));
        let message = format!("the plan has {instances} and {workers}");
        if live.len() == self.reading.current as usize {
            return finding(Verdict::Pass, message);
        }
        finding(
            Verdict::Warn,
            format!("{message}; to drain, each instance must run exactly one, under a name of its own"),
        )
        .with_fix(self.start_worker("INSTANCE_NAME"))
    }
}
