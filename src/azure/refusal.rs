//! Sorts a management API's errors by status and code together, because neither tells alone:
//! `OperationNotAllowed` is a quota, a busy cluster or a rate limit, and a 429 may be only a lock.

use std::time::Duration;

use serde_json::Value;

use super::http::Reply;
use super::{Failure, Fault};

const WAIT_IF_UNSAID: Duration = Duration::from_secs(60);
/// Compute asks for up to 20 minutes. Far more than that is a broken header, and must not stop scaling for days.
const LONGEST_WAIT: Duration = Duration::from_secs(3600);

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
    Failure::refusal(fault, reply.status, reply.quote(code), &reply.quote(text))
}

fn retry_after(reply: &Reply) -> Option<Duration> {
    let seconds = reply.header("retry-after")?.trim().parse().ok().map(Duration::from_secs);
    let until_date = || Some(reply.header_time("retry-after")?.since(reply.header_time("date")?));
    Some(seconds.or_else(until_date)?.min(LONGEST_WAIT))
}

/// `detail` is the whole error in lower case, nested codes included.
fn classify(status: u16, code: &str, detail: &str, wait: Option<Duration>) -> Fault {
    let says = |words: &[&str]| words.iter().any(|word| detail.contains(word));
    let throttled = |unsaid| Fault::Throttled {
        wait: wait.unwrap_or(unsaid),
        whole_subscription: code == "SubscriptionRequestsThrottled",
    };
    match status {
        401 | 403 => Fault::Denied,
        404 => Fault::Missing,
        412 => Fault::Conflict,
        429 => throttled(WAIT_IF_UNSAID),
        503 if wait.is_some() => throttled(WAIT_IF_UNSAID),
        408 | 500.. => Fault::Unknown,
        _ if says(&["quota", "allocationfailed"]) => Fault::Quota,
        409 if code == "ScopeLocked" => Fault::Rejected,
        409 => Fault::Busy,
        _ => Fault::Rejected,
    }
}
