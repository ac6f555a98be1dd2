//! The settings of one scaler that shape its decisions.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::fields::Fields;
use super::values::{self, whole};
use crate::scaling::{Backlog, Policy};

#[derive(Default, Serialize, Deserialize)]
pub struct Raw {
    min_replicas: Option<String>,
    max_replicas: Option<String>,
    queue_length: Option<String>,
    activation_queue_length: Option<String>,
    tolerance: Option<String>,
    scale_in_delay: Option<String>,
}

pub fn read(fields: &mut Fields) -> Option<Policy> {
    let raw: Raw = fields.raw();
    let min = fields.optional("MIN_REPLICAS", &raw.min_replicas, values::replicas).unwrap_or(0);
    let max = fields.required("MAX_REPLICAS", &raw.max_replicas, "the most replicas that you will pay for", |text| {
        whole(text, 1, values::MOST_REPLICAS)
    });
    if let Some(max) = max.filter(|max| min > *max) {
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
    Some(Policy {
        backlog,
        activation: activation.unwrap_or(0).into(),
        min,
        scale_in_delay: scale_in_delay.unwrap_or(Duration::from_secs(300)),
        max: max?,
    })
}
