//! Sorts a management API's errors by status and code together, because neither tells alone:
//! `OperationNotAllowed` is a quota, a busy cluster or a rate limit, and a 429 may be only a lock.

use std::time::Duration;

use serde_json::Value;

use super::http::Reply;
use super::{Failure, Fault};

/// Compute asks for up to 20 minutes. Far more than that is a broken header, and must not stop scaling for days.
const MAX_WAIT: Duration = Duration::from_secs(3600);

pub fn of_reply(reply: &Reply) -> Failure {
    of_document(reply, reply.status, &reply.json().unwrap_or_default())
}

/// `status` is apart from the reply's, because a failed operation reports its error inside a 200.
pub fn of_document(reply: &Reply, status: u16, body: &Value) -> Failure {
    let error = body.get("error").filter(|error| error.is_object()).unwrap_or(body);
    // App Service capitalises its keys, and Kubernetes calls the code `reason`.
    let field = |names: &[&str]| names.iter().find_map(|name| error[name].as_str());
    let code = field(&["code", "Code", "reason"]).unwrap_or_default();
    let whole = reply.text();
    let text = field(&["message", "Message"]).unwrap_or(if body.is_null() { &whole } else { "" });
    let fault = classify(status, code, &error.to_string().to_lowercase(), retry_after(reply));
    let extended = error["Details"]
        .as_array()
        .and_then(|details| details.iter().find_map(|detail| detail["ErrorEntity"]["ExtendedCode"].as_str()));
    let text = extended.map_or_else(|| text.to_owned(), |extended| format!("(ExtendedCode {extended}) {text}"));
    Failure::refusal(fault, reply.status, reply.quote(code), &reply.quote(&text))
}

fn retry_after(reply: &Reply) -> Option<Duration> {
    let seconds = reply.header("retry-after")?.trim().parse().ok().map(Duration::from_secs);
    let until_date = || Some(reply.header_time("retry-after")?.since(reply.header_time("date")?));
    Some(seconds.or_else(until_date)?.min(MAX_WAIT))
}

/// `detail` is the whole error in lower case, nested codes included.
fn classify(status: u16, code: &str, detail: &str, wait: Option<Duration>) -> Fault {
    // Only the bare word counts, since a resource may be named `quota-checker`.
    let quota = code.contains("Quota")
        || ["quotaexceeded", "allocationfailed"].iter().any(|nested| detail.contains(nested))
        || detail.split([' ', '"']).any(|word| word.trim_end_matches(['.', ',', ':']) == "quota");
    match status {
        429 | 503 if status == 429 || wait.is_some() => {
            Fault::Throttled { wait, whole_subscription: code == "SubscriptionRequestsThrottled" }
        }
        408 | 500.. => Fault::Unknown,
        // App Service reports its quota with a 401.
        _ if quota => Fault::Quota,
        401 | 403 => Fault::Denied,
        404 => Fault::Missing,
        412 => Fault::Conflict,
        409 if code != "ScopeLocked" => Fault::Busy,
        _ => Fault::Rejected,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn status_and_code_are_read_together() {
        let throttled = |whole_subscription| Fault::Throttled { wait: None, whole_subscription };
        for (status, code, message, fault) in [
            (
                409,
                "OperationNotAllowed",
                "exceeding approved total regional cores quota. additional details",
                Fault::Quota,
            ),
            (409, "OperationNotAllowed", "there is an operation in progress on quota-checker", Fault::Busy),
            (429, "OperationNotAllowed", "too many requests", throttled(false)),
            (429, "SubscriptionRequestsThrottled", "", throttled(true)),
            (409, "ScopeLocked", "", Fault::Rejected),
            (401, "Unauthorized", "cannot be completed without additional quota.", Fault::Quota),
            (401, "ExpiredAuthenticationToken", "", Fault::Denied),
            (400, "ErrCode_InsufficientVCPUQuota", "", Fault::Quota),
            (400, "BadRequest", "", Fault::Rejected),
            (404, "ResourceNotFound", "", Fault::Missing),
            (412, "PreconditionFailed", "", Fault::Conflict),
            (503, "", "", Fault::Unknown),
            (504, "", "", Fault::Unknown),
        ] {
            let detail = serde_json::json!({"message": message, "code": code}).to_string().to_lowercase();
            assert_eq!(classify(status, code, &detail, None), fault, "{status} {code}");
        }
    }
}
