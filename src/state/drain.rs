//! What a scaler that drains remembers between ticks. The workers' blobs hold the rest.

use std::collections::{BTreeMap, BTreeSet};

use scaling::is_default;
use serde::{Deserialize, Serialize};
use values::time::Time;

#[serde_with::apply(_ => #[serde(skip_serializing_if = "is_default")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Drain {
    /// The target's count. The decision's own memory leaves out the replicas that are draining.
    #[serde_with(skip_apply)]
    pub count: Option<u32>,
    /// How many of those are draining.
    pub draining: u32,
    /// The last listing showed nothing to wait for or tidy, so there is no other until a scale-in is wanted.
    #[serde_with(skip_apply)]
    pub is_settled: bool,
    /// By blob name: the fingerprint of the instance for which a removal was, or may have been, sent.
    pub removed: BTreeMap<String, u32>,
    /// Those of them whose last removal certainly did not happen, so that they may go back to work.
    pub spared: BTreeSet<String>,
    /// That was because the target refused it, and not because it had to wait.
    pub was_refused: bool,
    /// A worker has answered for one of the target's instances, so the names are right and a silence means something.
    pub has_registered: bool,
    /// Under `DRAIN=auto`: no worker answers any more. Their blobs are cleared, and then all this is forgotten.
    pub is_abandoned: bool,
    pub last_kill: Option<Kill>,
    /// When a removal was last sent with no clear answer, while it may still land.
    pub unsure_removal: Option<Time>,
    pub unsure_scale_out: Option<UnsureScaleOut>,
    /// For a plan: when all its instances were asked to park.
    pub asked_all: Option<Time>,
}

/// A scale-out that was sent with no clear answer, and may still land.
#[derive(Clone, Copy, Debug, PartialEq, serde_tuple::Serialize_tuple, Deserialize)]
pub struct UnsureScaleOut {
    pub sent: Time,
    pub to: u32,
}

/// A consumer that died of the signal with which it was asked to finish.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Kill {
    pub at: Time,
    pub instance: String,
}
