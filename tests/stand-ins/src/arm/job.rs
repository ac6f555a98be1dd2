//! Container Apps jobs. The count is the running executions; lowering it finishes the oldest.

use serde_json::{Value, json};

use super::{Resource, Visit, error, no_such_call, page};
use crate::Response;
use crate::identity::MARKER;

pub(super) struct Execution {
    listed_from: i64,
    running: bool,
}

pub(super) fn handle(job: &mut Resource, visit: &Visit) -> Result<Response, Response> {
    let running = job.executions.iter().filter(|execution| execution.running).count() as u32;
    let finished = running.saturating_sub(job.count) as usize;
    job.executions
        .iter_mut()
        .filter(|execution| execution.running)
        .take(finished)
        .for_each(|execution| execution.running = false);
    job.executions.extend((running..job.count).map(|_| Execution { listed_from: 0, running: true }));

    let need = |action| visit.need(&format!("Microsoft.App/jobs/{action}"), &job.id);
    match visit.route() {
        ("GET", "") => {
            let configuration = json!({"triggerType": "Manual", "manualTriggerConfig": {"parallelism": 1}});
            need("read")
                .map(|()| Response::json(200, &job.document(json!({"properties": {"configuration": configuration}}))))
        }
        ("GET", "/executions") if visit.request.query("$filter").is_some() => {
            Err(error(400, "BadRequest", "Filters are not supported."))
        }
        ("GET", "/executions") => {
            need("executions/read")?;
            let listed =
                job.executions.iter().enumerate().rev().filter(|(_, execution)| execution.listed_from <= visit.now);
            let entry = |(number, execution): (usize, &Execution)| {
                let status = if execution.running { "Running" } else { ["Succeeded", "Failed", "Stopped"][number % 3] };
                json!({"name": format!("run-{number}"), "properties": {"status": status, "template": {"env": MARKER}}})
            };
            Ok(page(&listed.map(entry).collect::<Vec<Value>>(), visit.request))
        }
        ("POST", "/start") => {
            need("start/action")?;
            if !visit.request.body.is_empty() || visit.request.header("content-length") != Some("0") {
                return Err(error(411, "LengthRequired", "A start has no body, and says so."));
            }
            if job.over_quota(job.count + 1) {
                return Err(error(400, "QuotaExceeded", "The environment has too few cores."));
            }
            job.executions.push(Execution { listed_from: visit.now + job.listing_lag_seconds * 1000, running: true });
            job.record(job.count + 1, visit.now);
            Ok(Response::json(200, &json!({"name": format!("run-{}", job.executions.len() - 1)})))
        }
        _ => Err(no_such_call()),
    }
}
