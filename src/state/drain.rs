//! What a scaler that drains remembers between ticks. The workers' blobs hold the rest.

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};

use crate::scaling::is_default;
use crate::time::Time;

#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Drain {
    /// The target's count. The decision's own memory leaves out the replicas that are draining.
    pub count: Option<u32>,
    /// How many of those are draining.
    #[serde(skip_serializing_if = "is_default")]
    pub draining: u32,
    /// The last listing showed nothing to wait for or tidy, so there is no other until a scale-in is wanted.
    pub is_settled: bool,
    /// By blob name: the fingerprint of the instance for which a removal was, or may have been, sent.
    #[serde(skip_serializing_if = "is_default")]
    pub removed: BTreeMap<String, u32>,
    /// When a removal was last sent with no clear answer, while it may still land.
    #[serde(skip_serializing_if = "is_default")]
    pub unsure_removal: Option<Time>,
    /// The same for a scale-out, with its count.
    #[serde(skip_serializing_if = "is_default")]
    pub unsure_scale_out: Option<(Time, u32)>,
    /// For a plan: when all its instances were asked to park.
    #[serde(skip_serializing_if = "is_default")]
    pub asked_all: Option<Time>,
}
