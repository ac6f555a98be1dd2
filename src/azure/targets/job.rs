//! Container Apps jobs. A replica here is an execution, which is started and never stopped.

use std::collections::BTreeMap;

use futures::future::join_all;
use http::Method;

use super::{Profile, Reading, Refusal, Session, Written};
use crate::azure::api::Call;
use crate::azure::{Failure, Fault};

pub const PROFILE: Profile = Profile {
    label: "Container Apps job",
    resource_type: "Microsoft.App/jobs",
    api_version: "2025-01-01",
    actions: &["Microsoft.App/jobs/read", "Microsoft.App/jobs/executions/read", "Microsoft.App/jobs/start/action"],
    starts_runs: true,
    ..Profile::USUAL
};

/// Any other status, known or not, may still be working.
const FINISHED: [&str; 3] = ["Succeeded", "Failed", "Stopped"];
const MAX_BATCH: usize = 32;

pub async fn read(session: &Session<'_>) -> Result<Reading, Failure> {
    let job = session.get("").await?;
    // The service cannot filter this list. New executions shift its pages, so one may be listed twice.
    let api = session.arm();
    let listed = api.list(session.url("/executions"), |execution| {
        let status = execution["properties"]["status"].as_str().unwrap_or_default();
        Some((execution["name"].as_str()?.to_owned(), (!FINISHED.contains(&status), status == "Running")))
    });
    let executions: Option<BTreeMap<String, (bool, bool)>> = listed.await?.into_iter().collect();
    let executions =
        executions.ok_or_else(|| Failure::new(Fault::Unknown, "the list holds an execution with no name"))?;

    let mut reading = Reading::of_resource(executions.values().map(|(active, _)| u32::from(*active)).sum(), &job);
    reading.ready = Some(executions.values().map(|(_, running)| u32::from(*running)).sum());
    reading.runs = executions.into_keys().collect();
    let configuration = &job["properties"]["configuration"];
    if configuration["triggerType"].as_str().is_some_and(|trigger| trigger.eq_ignore_ascii_case("event")) {
        reading.refusal =
            Some(Refusal::Rival("the job is event-triggered, so its own rules start it; make it a Manual job".into()));
    } else if job["properties"]["runningState"] == "Suspended" {
        reading.refusal = Some(Refusal::Unscalable("the job is suspended; resume it first".into()));
    }
    if let Some(replicas) =
        configuration["manualTriggerConfig"]["parallelism"].as_u64().filter(|replicas| *replicas > 1)
    {
        reading.warnings.push(format!("the counts here are executions, and each runs {replicas} replicas"));
    }
    Ok(reading)
}

/// A start has no idempotency key, so none is ever sent again. Batches of 1, 2, 4 keep a refusal from being repeated.
pub async fn write(session: &Session<'_>, reading: &Reading, count: u32) -> Result<Written, Failure> {
    let wanted = count.saturating_sub(reading.current) as usize;
    let (mut written, mut batch) = (Written::default(), 1);
    while written.started.len() < wanted && written.stopped_by.is_none() && (batch == 1 || session.has_time_to_write())
    {
        // A body would override the job's containers.
        let start = |_| session.send(Call::new(Method::POST, session.url("/start"), None));
        for outcome in join_all((0..batch.min(wanted - written.started.len())).map(start)).await {
            match outcome {
                Ok(reply) => {
                    written.started.push(reply.json().and_then(|started| started["name"].as_str().map(String::from)))
                }
                Err(failure) => {
                    written.started.extend(failure.may_have_landed().then_some(None));
                    written.stopped_by = written
                        .stopped_by
                        .filter(|first| matches!(first.fault, Fault::Throttled { .. }))
                        .or(Some(failure));
                }
            }
        }
        batch = (batch * 2).min(MAX_BATCH);
    }
    written.reached = reading.current + written.started.len() as u32;
    Ok(written)
}
