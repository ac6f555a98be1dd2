//! Checks each target by reading alone: that it is there, that we may write it, and that nothing else scales it.

use tokio::time::Instant;

use super::finding::{Check, Verdict};
use super::{Doctor, fix};
use crate::azure::Fault;
use crate::azure::targets::{Refusal, Session, Target};
use crate::display::format::{count, shell_word};
use crate::settings::{MAX_READ_TIME, Scaler};

pub async fn check(doctor: &Doctor<'_>, scaler: &Scaler) -> Vec<Check> {
    let Some(target) = &scaler.target else {
        return vec![Check::new("target", Verdict::Pass, format!("{}: none, so it only advises", scaler.name))];
    };
    let session = Session::new(&doctor.clients.azure, target, Instant::now() + MAX_READ_TIME);
    let mut checks = examine(doctor, scaler, target, &session).await;
    checks.iter_mut().for_each(|check| check.message.insert_str(0, &format!("{}: ", scaler.name)));
    checks
}

async fn examine(doctor: &Doctor<'_>, scaler: &Scaler, target: &Target, session: &Session<'_>) -> Vec<Check> {
    let profile = target.profile();
    let grant = doctor.fixes.target_role(&doctor.holder(&target.identity).await, target);
    let reading = match session.read().await {
        Ok(reading) => reading,
        Err(failure) => {
            let fix = match failure.fault {
                Fault::Token => return vec![Check::blocked("target", &target.to_string())],
                // These are Kubernetes' words, not Resource Manager's.
                Fault::Denied
                    if matches!(failure.code.as_str(), "Forbidden" | "Unauthorized") && profile.holds_workloads =>
                {
                    "kubectl apply -f infra/kubernetes-role.yaml # after filling it in".into()
                }
                Fault::Denied => grant,
                _ => fix::show_target(target),
            };
            return vec![Check::fail("target", failure.message, fix)];
        }
    };
    let mut checks = vec![match reading.refusal_under(scaler.policy.max) {
        Some(Refusal::Rival(why)) => Check::fail("rivals", why, fix::show_target(target)),
        Some(Refusal::Unscalable(why)) => Check::fail("target", why, fix::show_target(target)),
        None => Check::new(
            "target",
            Verdict::Pass,
            format!("{} {target} has {}", profile.label, count(reading.current, "replica")),
        ),
    }];
    checks.push(rights(session, target, grant).await);
    let restarts = profile
        .restarts_replicas
        .then(|| format!("each change restarts every replica of this {}, busy or not", profile.label));
    checks.extend(
        reading.warnings.into_iter().chain(restarts).map(|warning| Check::new("target", Verdict::Warn, warning)),
    );
    if profile.monitor_can_scale {
        checks.push(autoscale_setting(session).await);
    }
    checks
}

async fn rights(session: &Session<'_>, target: &Target, grant: String) -> Check {
    if target.profile().holds_workloads {
        return Check::new(
            "target",
            Verdict::Unknown,
            "the right to patch /scale lies inside the cluster, and was not tried",
        );
    }
    match session.missing_actions().await {
        Err(_) => Check::new(
            "target",
            Verdict::Unknown,
            "whether it may be written is unknown: its permissions could not be listed",
        ),
        Ok(missing) if missing.is_empty() => {
            Check::new("target", Verdict::Pass, "the identity may do all that scaling it takes")
        }
        // The target itself was just read, so these only cost ready counts and operation results.
        Ok(missing) if missing.iter().all(|action| action.ends_with("/read")) => {
            Check::new("target", Verdict::Warn, format!("scaling works, but sees less without {}", missing.join(", ")))
                .with_fix(grant)
        }
        Ok(missing) => Check::fail(
            "target",
            format!("the identity lacks a role with {} on {}", missing.join(", "), target.id.path),
            grant,
        ),
    }
}

async fn autoscale_setting(session: &Session<'_>) -> Check {
    match session.autoscale_setting().await {
        Ok(None) => Check::new(
            "rivals",
            Verdict::Pass,
            "no Azure Monitor autoscale setting that this identity can see is on for it",
        ),
        Ok(Some(id)) => {
            let fix = format!("az monitor autoscale update --ids {} --enabled false", shell_word(&id));
            Check::fail("rivals", format!("the Azure Monitor autoscale setting {id} also scales it"), fix)
        }
        Err(_) => Check::new(
            "rivals",
            Verdict::Unknown,
            "whether an Azure Monitor autoscale setting also scales it is unknown: they could not be listed",
        ),
    }
}
