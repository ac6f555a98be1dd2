//! Long-running Resource Manager operations. One is asked about once per tick, and never awaited.

use http::Method;
use url::Url;

use super::api::{Api, Call};
use super::http::Reply;
use super::{Failure, Fault, refusal};

pub enum Progress {
    Running,
    /// It succeeded, or a later write took its place.
    Over,
    Failed(Failure),
    /// The poll failed, which says nothing about the operation.
    Unknown(Failure),
}

/// Where to ask about the operation that this reply started.
pub fn poll_url(reply: &Reply) -> Option<String> {
    let location = || reply.header("location").filter(|_| reply.status == 202);
    reply.header("azure-asyncoperation").or_else(location).map(String::from)
}

pub async fn poll(api: &Api<'_>, url: &str) -> Progress {
    let Ok(url) = Url::parse(url) else {
        return Progress::Unknown(Failure::new(Fault::Rejected, "the polling URL is not a URL"));
    };
    let reply = match api.send(Call::new(Method::GET, url, None)).await {
        Ok(reply) => reply,
        // When an operation fails, its `Location` URL answers with the error that the write itself would have had.
        Err(failure) if matches!(failure.status, Some(400 | 409)) => return Progress::Failed(failure),
        Err(failure) if matches!(failure.fault, Fault::Policy | Fault::Quota) => return Progress::Failed(failure),
        Err(failure) => return Progress::Unknown(failure),
    };
    let body = reply.json().unwrap_or_default();
    match body["status"].as_str().map(str::to_lowercase).as_deref() {
        _ if reply.status == 202 => Progress::Running,
        Some("failed") if !refusal::codes(&body["error"]).contains(&"OperationPreempted") => {
            Progress::Failed(refusal::of_document(&reply, 400, &body))
        }
        None | Some("succeeded" | "canceled" | "failed") => Progress::Over,
        Some(_) => Progress::Running,
    }
}
