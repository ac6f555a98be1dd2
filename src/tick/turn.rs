//! One scaler's passage through a tick.

use super::demand::Demand;
use crate::azure::targets::Reading;
use crate::scaling::{Observation, Reason};
use crate::settings::Scaler;
use crate::state::Entry;
use crate::state::report::{Action, ScalerReport};
use crate::time::Time;

pub struct Turn<'a> {
    pub scaler: &'a Scaler,
    pub demand: Demand,
    /// The target as read in this tick. Without it there is no write.
    pub reading: Option<Reading>,
    /// What the decision was given.
    pub seen: Option<Observation>,
    pub report: ScalerReport,
    /// The count to write.
    pub write: Option<u32>,
    /// The write has been noted in the state.
    pub intended: bool,
}

impl<'a> Turn<'a> {
    pub fn new(scaler: &'a Scaler, demand: Demand) -> Self {
        let mut report = ScalerReport::hold(&scaler.name, Reason::Deferred, String::new());
        report.target = Some(scaler.target.as_ref().map_or_else(|| "none".into(), ToString::to_string));
        report.depth = demand.depth;
        report.error = demand.failure.as_ref().map(|failure| failure.message.clone());
        Self { scaler, demand, reading: None, seen: None, report, write: None, intended: false }
    }

    /// The tick ran out of time before any of its queues, so for this scaler it is a missed tick.
    pub fn was_passed_over(&self) -> bool {
        self.demand.unreached && self.demand.depth.is_none() && self.demand.failure.is_none()
    }

    /// Uses the remembered count if the target was not read. `None` if it never has been.
    pub fn observation(&self, entry: &Entry, now: Time) -> Option<Observation> {
        Some(Observation {
            time: now,
            depth: self.demand.depth,
            partial: self.demand.depth.is_some() && (self.demand.unreached || self.demand.failure.is_some()),
            peeked_ages: self.demand.ages.clone(),
            peeks: self.demand.peeks,
            replicas: self.reading.as_ref().map(|reading| reading.current).or(entry.memory.replicas())?,
            ready: entry.last_read.ready,
            lowest: entry.last_read.lowest,
            highest: entry.last_read.highest,
            ends_itself: self.starts_runs(),
        })
    }

    /// Says why, in the same way as a rule that overrules a decision.
    pub fn explain(&mut self, reason: Reason, clause: &str) {
        self.report.reason = reason;
        if !self.report.message.is_empty() {
            self.report.message.push_str("; ");
        }
        self.report.message.push_str(clause);
    }

    pub fn starts_runs(&self) -> bool {
        self.scaler.target.as_ref().is_some_and(|target| target.profile().starts_runs)
    }

    pub fn hold(&mut self, entry: &mut Entry, reason: Reason, clause: &str) {
        self.explain(reason, clause);
        self.call_off(entry);
    }

    /// Takes back the change, if there was one, and all that was noted about it.
    pub fn call_off(&mut self, entry: &mut Entry) {
        if self.write.take().is_some() {
            entry.memory.withdraw();
        }
        if std::mem::take(&mut self.intended) {
            entry.paced.pop();
            entry.operation.take_if(|operation| operation.poll_url.is_none());
            super::runs::settle(&mut entry.starts, Vec::new(), Time::default());
        }
        (self.report.action, self.report.desired) = (Action::Hold, self.report.current);
    }
}
