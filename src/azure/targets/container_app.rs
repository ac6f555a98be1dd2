//! Container Apps. They have no count to set, so the minimum and maximum are pinned to it, and zero is "stopped".

use std::time::Duration;

use http::Method;
use serde_json::{Value, json};

use super::{Limit, PastChange, Profile, Provisioning, Reading, Refusal, Session, Written, count_at, is_name};
use crate::azure::api::Call;
use crate::azure::{Failure, Fault};
use crate::display::format::span;

pub const PROFILE: Profile = Profile {
    label: "Container App",
    resource_type: "Microsoft.App/containerApps",
    api_version: "2025-01-01",
    actions: &[
        "Microsoft.App/containerApps/read",
        "Microsoft.App/containerApps/write",
        "Microsoft.App/containerApps/revisions/read",
        "Microsoft.App/containerApps/start/action",
        "Microsoft.App/containerApps/stop/action",
    ],
    restarts_replicas: true,
    pace: Some(pace),
    ..Profile::USUAL
};

/// Lets the replicas of one revision get some work done before the next replaces them.
const BETWEEN_REVISIONS: Duration = Duration::from_secs(180);

pub async fn read(session: &Session<'_>) -> Result<Reading, Failure> {
    let app = session.get("").await?;
    let properties = &app["properties"];
    let scale = &properties["template"]["scale"];
    if !properties["template"].is_object() {
        return Err(Failure::new(Fault::Unknown, "the reply has no properties.template"));
    }
    let minimum = if scale["minReplicas"].is_null() { 0 } else { count_at(scale, "/minReplicas")? };
    let pinned = Some(minimum).filter(|minimum| scale["maxReplicas"] == *minimum);
    let stopped = properties["runningStatus"] == "Stopped";
    let ready = if stopped { Some(0) } else { replicas(session, properties).await };

    // Until the first write pins it, the platform's default rule may be running more than the minimum.
    let current = if stopped { 0 } else { pinned.unwrap_or(ready.map_or(minimum, |ready| ready.max(minimum))) };
    let mut reading =
        Reading { ready, highest: Some(1000), refusal: refusal(properties), ..Reading::of_resource(current, &app) };
    if properties["runningStatus"] == "Progressing" {
        reading.provisioning = Provisioning::Busy;
    }
    reading.basis = json!({"stopped": stopped, "pinned": pinned});
    Ok(reading)
}

fn refusal(properties: &Value) -> Option<Refusal> {
    if properties["template"]["scale"]["rules"].as_array().is_some_and(|rules| !rules.is_empty()) {
        Some(Refusal::Rival(
            "the Container App has scale rules of its own; remove them, or let them do the scaling".into(),
        ))
    } else if properties["configuration"]["activeRevisionsMode"]
        .as_str()
        .is_some_and(|mode| !mode.eq_ignore_ascii_case("single"))
    {
        Some(Refusal::Unscalable(
            "with multiple active revisions each change would leave the old one running; use single revision mode"
                .into(),
        ))
    } else {
        (properties["runningStatus"] == "Suspended")
            .then(|| Refusal::Unscalable("the Container App is suspended".into()))
    }
}

async fn replicas(session: &Session<'_>, properties: &Value) -> Option<u32> {
    let name = properties["latestReadyRevisionName"].as_str().filter(|name| is_name(name))?;
    count_at(&session.get(&format!("/revisions/{name}")).await.ok()?, "/properties/replicas").ok()
}

pub async fn write(session: &Session<'_>, reading: &Reading, count: u32) -> Result<Written, Failure> {
    let post = async |action| session.send(Call::new(Method::POST, session.url(action), None)).await;
    if count == 0 {
        return Ok(Written::of(&post("/stop").await?, 0));
    }
    let stopped = reading.basis["stopped"] == true;
    // It wakes at the count that it was stopped with. If that is not too many, waking first is quicker than a revision.
    if let Some(pinned) =
        count_at(&reading.basis, "/pinned").ok().filter(|pinned| stopped && (1..=count).contains(pinned))
    {
        return Ok(Written::of(&post("/start").await?, pinned));
    }
    // Anything wider is refused, or replaces the rules and secrets. A suffix that was used before breaks the revision.
    let body = json!({"properties": {"template": {"revisionSuffix": null, "scale": {"minReplicas": count, "maxReplicas": count}}}});
    let patched = session.send(Call::new(Method::PATCH, session.url(""), Some(&body))).await?;
    if !stopped {
        return Ok(Written::of(&patched, count));
    }
    match post("/start").await {
        Ok(started) => Ok(Written::of(&started, count)),
        Err(failure) if failure.fault == Fault::Busy => Ok(Written::of(&patched, 0)),
        Err(failure) => Err(failure),
    }
}

fn pace(past: &[PastChange], current: u32, desired: u32) -> Option<Limit> {
    let rolls = |from: u32, to: u32| from > 0 && to > 0;
    let since = past.last().filter(|change| rolls(change.from, change.to) && rolls(current, desired))?.age;
    let left = BETWEEN_REVISIONS.checked_sub(since).filter(|left| !left.is_zero())?;
    Some(Limit {
        count: current,
        why: format!("each change replaces every replica, so the next waits another {}", span(left)),
    })
}
