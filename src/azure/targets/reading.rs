//! What a target says about itself, and what came of a write, in the same terms for every kind.

use serde::{Deserialize, Serialize};
use serde_json::Value;

use super::Basis;
use crate::azure::http::Reply;
use crate::azure::{Failure, Fault, operation};

#[derive(Clone, Debug, Default)]
pub struct Reading {
    /// The count that the target has been asked for, whether or not those replicas are ready.
    pub current: u32,
    /// How many instances it has that are not being deleted, if a second call has shown that.
    pub instances: Option<u32>,
    pub ready: Option<u32>,
    /// Why the calls that give the ready count failed. The rest of the reading holds without them.
    pub ready_failure: Option<Failure>,
    /// `None` if this read could not tell.
    pub broken: Option<Broken>,
    /// Why the failed instances failed, if the target says.
    pub instance_failure: Option<Failure>,
    pub lowest: u32,
    pub highest: Option<u32>,
    pub provisioning: Provisioning,
    /// Why this target must not be written.
    pub refusal: Option<TargetRefusal>,
    pub warnings: Vec<String>,
    /// For a kind that starts runs: the name of each one that is unfinished, or that may be new since the last read.
    pub runs: Vec<String>,
    /// What the kind wants to be handed at its next read. It is stored, so it must be small and hold no secret.
    pub notes: Value,
    pub(super) basis: Basis,
}

/// The instances that are in a target's count and are no replicas, because they were evicted or have failed.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Broken {
    pub all: u32,
    pub failed: u32,
    /// Those that are known not to run, and so do not count towards `MAX_REPLICAS`.
    pub stopped: u32,
}

impl Broken {
    pub fn at_most(self, count: u32) -> Self {
        Self { all: self.all.min(count), failed: self.failed.min(count), stopped: self.stopped.min(count) }
    }
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Provisioning {
    #[default]
    Settled,
    Busy,
    Failed,
}

#[derive(Clone, Debug, PartialEq)]
pub enum TargetRefusal {
    /// Something else scales this target.
    Rival(String),
    Unscalable(String),
}

#[derive(Debug, Default)]
pub struct Written {
    /// Where to ask about the operation that the write started.
    pub poll_url: Option<String>,
    /// The count now requested. It falls short when a kind needs several calls and could not make them all.
    pub reached: u32,
    /// Each run that was or may have been started, by name if the reply gave one.
    pub started: Vec<Option<String>>,
    /// What ended a series of starts early.
    pub stopped_by: Option<Failure>,
}

impl Written {
    pub(super) fn of(reply: &Reply, reached: u32) -> Self {
        Self { poll_url: operation::poll_url(reply), reached, ..Self::default() }
    }
}

impl Reading {
    pub fn of_count(current: u32) -> Self {
        Self { current, ..Self::default() }
    }

    /// Why the target must not be written: its own refusal, or else that its lowest count is above this maximum.
    pub fn refusal_under(&self, max: u32) -> Option<TargetRefusal> {
        if self.refusal.is_some() || self.lowest <= max {
            return self.refusal.clone();
        }
        let why = format!("the target goes no lower than {}, which is above MAX_REPLICAS, {max}", self.lowest);
        Some(TargetRefusal::Unscalable(why))
    }

    pub(super) fn unscalable(current: u32, why: &str) -> Self {
        Self { refusal: Some(TargetRefusal::Unscalable(why.into())), ..Self::of_count(current) }
    }

    pub(super) fn of_resource(current: u32, resource: &Value) -> Self {
        let state = resource["properties"]["provisioningState"].as_str().map(str::to_lowercase);
        let provisioning = match state.as_deref() {
            None | Some("succeeded" | "canceled" | "cancelled") => Provisioning::Settled,
            Some("failed") => Provisioning::Failed,
            Some(_) => Provisioning::Busy,
        };
        let failed = "the target's provisioning state is Failed; scaling goes on, and its Activity log has the cause";
        let warnings = if provisioning == Provisioning::Failed { vec![failed.into()] } else { Vec::new() };
        Self { provisioning, warnings, ..Self::of_count(current) }
    }
}

/// Whether this is one of these words. Azure does not keep to one letter case in the values of its enumerations.
pub(super) fn is_one_of(value: &Value, words: &[&str]) -> bool {
    value.as_str().is_some_and(|text| words.iter().any(|word| word.eq_ignore_ascii_case(text)))
}

/// A count that is absent, negative or not a number is an error, never zero.
pub(super) fn count_at(document: &Value, pointer: &str) -> Result<u32, Failure> {
    let count = document.pointer(pointer).and_then(Value::as_u64).and_then(|count| count.try_into().ok());
    count.ok_or_else(|| malformed(format!("the reply has no count at {}", pointer[1..].replace('/', "."))))
}

/// For a reply that does not hold what it should.
pub(super) fn malformed(why: impl Into<String>) -> Failure {
    Failure::new(Fault::Unknown, why)
}
