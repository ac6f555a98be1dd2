//! App Service plans, with their capitalised errors.

use serde_json::{Value, json};

use super::resource::{count_in, has_only};
use super::{Resource, Visit, no_such_call};
use crate::Response;

fn error(status: u16, code: &str, extended: &str, message: &str) -> Response {
    let details = json!([{"Message": message}, {"Code": code}, {"ErrorEntity": {"ExtendedCode": extended}}]);
    Response::json(
        status,
        &json!({"Code": code, "Message": message, "Target": null, "Details": details, "Innererror": null}),
    )
}

fn document(plan: &Resource, now: i64) -> Value {
    plan.document(json!({
        "location": "West Europe",
        "sku": {"name": "P1v3", "tier": "PremiumV3", "size": "P1v3", "family": "Pv3", "capacity": plan.count},
        "properties": {
            "maximumNumberOfWorkers": 30, "reserved": true, "zoneRedundant": false, "elasticScaleEnabled": false,
            "status": "Ready", "provisioningState": plan.provisioning_state(now, "InProgress"),
        },
    }))
}

pub(super) fn handle(plan: &mut Resource, visit: &Visit) -> Result<Response, Response> {
    let current = document(plan, visit.now);
    match visit.route() {
        ("GET", "") => visit.need("Microsoft.Web/serverfarms/read", &plan.id).map(|()| Response::json(200, &current)),
        ("PATCH", "") => {
            visit.need("Microsoft.Web/serverfarms/write", &plan.id)?;
            let count = check(plan, &current, &visit.request.json(), visit.now)?;
            let poll = plan.begin(count, visit);
            Ok(if plan.is_busy(visit.now) {
                Response::new(202, "").with("location", poll)
            } else {
                Response::json(200, &document(plan, visit.now))
            })
        }
        _ => Err(no_such_call()),
    }
}

fn check(plan: &Resource, current: &Value, body: &Value, now: i64) -> Result<u32, Response> {
    let echoed = ["/location", "/sku/name", "/sku/tier"].iter().all(|path| body.pointer(path) == current.pointer(path));
    let linux_kept = (body["properties"]["reserved"] == true) == (current["properties"]["reserved"] == true);
    let narrow = has_only(body, &["location", "sku", "properties"])
        && body.get("properties").is_none_or(|properties| has_only(properties, &["reserved"]));
    let lowest = if current["properties"]["zoneRedundant"] == true { 2 } else { 1 };
    let count = count_in(&body["sku"]["capacity"], lowest..=1000).filter(|_| echoed && linux_kept && narrow);
    let count = count.ok_or_else(|| error(400, "BadRequest", "51011", "The parameter SKU has an invalid value."))?;
    let released: u32 = plan
        .writes
        .iter()
        .filter(|write| now - write.at < 3_600_000)
        .map(|write| write.from.saturating_sub(write.to))
        .sum();
    if plan.is_busy(now) {
        Err(error(429, "429", "59207", "Cannot acquire exclusive lock to create or update this server farm."))
    } else if current["properties"]["maximumNumberOfWorkers"].as_u64() < Some(count.into()) {
        Err(error(409, "Conflict", "03002", "The number of workers is above this plan's limit."))
    } else if released + plan.count.saturating_sub(count) > 20 {
        Err(error(
            409,
            "Conflict",
            "03025",
            "You have exceeded the maximum amount of scale changes within the past hour.",
        ))
    } else if plan.over_quota(count) {
        Err(error(409, "Conflict", "03003", "Not enough available reserved instance servers to satisfy this request."))
    } else {
        Ok(count)
    }
}

/// A `Location` URL answers 202 until it can give the write's own reply.
pub(super) fn operation_result(running: bool, failure: Option<&str>) -> Response {
    match failure {
        _ if running => Response::new(202, ""),
        Some(code) => error(409, code, "03003", "The operation could not be completed."),
        None => Response::json(200, &json!({"properties": {"status": "Ready"}})),
    }
}
