//! The settings of one scaler that shape its decisions.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::fields::Fields;
use super::floors;
use super::values::{self, whole};
use crate::scaling::{Backlog, Estimates, Fallback, Pause, Policy, Step, WaitGoal};

#[derive(Default, Serialize, Deserialize)]
pub struct Raw {
    min_replicas: Option<String>,
    max_replicas: Option<String>,
    queue_length: Option<String>,
    activation_queue_length: Option<String>,
    tolerance: Option<String>,
    scale_in_delay: Option<String>,
    scale_out_delay: Option<String>,
    max_step_in: Option<String>,
    max_step_out: Option<String>,
    queue_length_strategy: Option<String>,
    concurrency: Option<String>,
    busy_timeout: Option<String>,
    fallback_replicas: Option<String>,
    fallback_after: Option<String>,
    floors: Option<String>,
    paused: Option<String>,
    paused_replicas: Option<String>,
    wait_goal: Option<String>,
    message_duration: Option<String>,
    startup_time: Option<String>,
}

pub fn read(fields: &mut Fields) -> Option<(Policy, Estimates)> {
    let raw: Raw = fields.raw();
    let min = fields.optional("MIN_REPLICAS", &raw.min_replicas, values::replicas).unwrap_or(0);
    let max = fields.required("MAX_REPLICAS", &raw.max_replicas, "the most replicas that you will pay for", |text| {
        if values::replicas(text) == Ok(0) { Ok(0) } else { whole(text, 1, values::MAX_COUNT) }
    });
    if max == Some(0) {
        let name = fields.name("MAX_REPLICAS");
        let pause = name.replace("MAX_REPLICAS", "PAUSED_REPLICAS");
        fields.errors.push(format!(
            "{name} must be from 1 to {}. To stop the workers, keep the usual maximum and set {pause}=0",
            values::MAX_COUNT
        ));
    } else if let Some(max) = max.filter(|max| min > *max) {
        let (low, high) = (fields.name("MIN_REPLICAS"), fields.name("MAX_REPLICAS"));
        fields.errors.push(format!("{low} ({min}) is above {high} ({max}); lower the one or raise the other"));
    }
    let backlog = Backlog {
        queue_length: fields.optional("QUEUE_LENGTH", &raw.queue_length, |text| whole(text, 1, u32::MAX)).unwrap_or(5),
        tolerance: fields.optional("TOLERANCE", &raw.tolerance, values::tolerance).unwrap_or(100),
    };
    let activation =
        fields.optional("ACTIVATION_QUEUE_LENGTH", &raw.activation_queue_length, |text| whole(text, 0, u32::MAX));
    let scale_in_delay = fields.optional("SCALE_IN_DELAY", &raw.scale_in_delay, values::duration);
    let fallback_after =
        fields.optional("FALLBACK_AFTER", &raw.fallback_after, values::duration).unwrap_or(Duration::from_secs(60));
    let fallback = fields.optional("FALLBACK_REPLICAS", &raw.fallback_replicas, values::replicas);
    let estimates = Estimates {
        work: fields.optional("MESSAGE_DURATION", &raw.message_duration, values::positive_duration),
        startup: fields.optional("STARTUP_TIME", &raw.startup_time, values::duration),
    };
    let wait = fields.optional("WAIT_GOAL", &raw.wait_goal, wait_goal).map(|goal| WaitGoal { goal, estimates });
    let policy = Policy {
        scale_out_delay: fields
            .optional("SCALE_OUT_DELAY", &raw.scale_out_delay, values::duration)
            .unwrap_or(Duration::ZERO),
        step_in: fields.optional("MAX_STEP_IN", &raw.max_step_in, |text| step(text, 100)),
        step_out: fields.optional("MAX_STEP_OUT", &raw.max_step_out, |text| step(text, 100_000)),
        visible_only: fields.optional("QUEUE_LENGTH_STRATEGY", &raw.queue_length_strategy, visible_only) == Some(true),
        concurrency: fields
            .optional("CONCURRENCY", &raw.concurrency, |text| whole(text, 1, 1_000_000))
            .or(wait.as_ref().map(|_| 1)),
        busy_timeout: fields
            .optional("BUSY_TIMEOUT", &raw.busy_timeout, values::positive_duration)
            .unwrap_or(Duration::from_secs(3600)),
        fallback: fallback.map(|replicas| Fallback { replicas, after: fallback_after }),
        floors: fields.optional("FLOORS", &raw.floors, floors::parse).unwrap_or_default(),
        pause: pause(fields, &raw),
        backlog,
        activation: activation.unwrap_or(0).into(),
        min,
        scale_in_delay: scale_in_delay.or(wait.is_none().then_some(Duration::from_secs(300))),
        wait,
        max: max?,
    };
    Some((policy, estimates))
}

fn step(text: &str, most_percent: u32) -> Result<Step, String> {
    let step = match text.strip_suffix('%') {
        Some(percent) => whole(percent.trim(), 1, most_percent).map(Step::Percent),
        None => whole(text, 1, values::MAX_COUNT).map(Step::Replicas),
    };
    step.map_err(|why| format!("{why}; write replicas a minute as 4 or 50%, or use PAUSED to stop one direction"))
}

fn visible_only(text: &str) -> Result<bool, String> {
    match values::word(text).as_str() {
        "all" => Ok(false),
        "visibleonly" => Ok(true),
        _ => Err("is not all or visibleonly".into()),
    }
}

fn pause(fields: &mut Fields, raw: &Raw) -> Pause {
    let paused =
        fields.optional("PAUSED", &raw.paused, |text| match (values::word(text).as_str(), values::boolean(text)) {
            ("in" | "scalein", _) => Ok(Pause::In),
            ("out" | "scaleout", _) => Ok(Pause::Out),
            (_, Ok(paused)) => Ok(if paused { Pause::Both } else { Pause::No }),
            _ => Err("is not true, false, in or out".into()),
        });
    let at = fields.optional("PAUSED_REPLICAS", &raw.paused_replicas, values::replicas);
    if at.is_some() && matches!(paused, Some(Pause::In | Pause::Out)) {
        let (one, other) = (fields.name("PAUSED"), fields.name("PAUSED_REPLICAS"));
        fields.errors.push(format!("{one} stops one direction, but {other} sets a count; keep one"));
    }
    at.map(Pause::At).or(paused).unwrap_or(Pause::No)
}

fn wait_goal(text: &str) -> Result<Duration, String> {
    Some(values::duration(text)?)
        .filter(|goal| goal.as_secs() > 0)
        .ok_or_else(|| "is under a second, which queue ages cannot show".into())
}
