//! What one tick saw of one scaler.

use scaling::Observation;
use values::time::Time;

use super::count::Doubt;
use super::demand::Demand;
use crate::azure::Failure;
use crate::azure::storage::WorkerBlob;
use crate::azure::targets::{Broken, Reading};
use crate::settings::Scaler;
use crate::state::Entry;
use crate::state::history::Event;
use crate::tick::drain::Pool;
use crate::tick::{Trigger, starts};

pub struct Observed {
    pub demand: Demand,
    pub target: Sighting,
    /// The workers' blobs alone, if the tick needed them and did not list the instances.
    pub loose_blobs: Option<Result<Vec<WorkerBlob>, Failure>>,
    pub(super) trigger: Trigger,
}

/// The target, as this tick read it or else as it is remembered.
#[derive(Default)]
pub struct Sighting {
    /// Without a reading there is no write.
    pub reading: Option<Reading>,
    /// The count to decide from: the one read if it is believed, or else the one remembered. `None` if there is neither.
    pub count: Option<u32>,
    pub doubt: Option<Doubt>,
    /// How many of that count were asked to leave, and how many of those the target calls ready.
    pub draining: u32,
    pub(super) draining_and_ready: u32,
    /// Those of the rest that are no replicas.
    pub broken: Broken,
    /// The instances and their workers' blobs, if this tick listed them.
    pub listing: Option<Result<Pool, Failure>>,
    /// Why an earlier change, which the target had accepted, failed in the end.
    pub failed_operation: Option<Failure>,
    /// A change of the count that this tick found, and that no earlier one had recorded.
    pub found: Option<Event>,
}

impl Sighting {
    pub(super) fn remembered(scaler: &Scaler, entry: &Entry) -> Self {
        // With no target there is nothing to read, and the count is whatever was last advised.
        let reading = scaler.target.is_none().then(|| Reading::of_count(entry.memory.replicas().unwrap_or(0)));
        let count = reading.as_ref().map(|reading| reading.current).or(entry.count());
        let in_force = entry.drain.as_ref().filter(|_| scaler.policy.drains);
        let draining = in_force.map_or(0, |drain| drain.draining.min(count.unwrap_or(0)));
        let broken = entry.last_read.broken.at_most(count.unwrap_or(0) - draining);
        Self { reading, count, draining, draining_and_ready: draining, broken, ..Self::default() }
    }
}

impl Observed {
    /// The tick ran out of time before any of its queues, so for this scaler it is a missed tick.
    pub fn was_passed_over(&self) -> bool {
        self.demand.was_passed_over()
    }

    pub fn pool(&self) -> Option<&Pool> {
        self.target.listing.as_ref()?.as_ref().ok()
    }

    pub fn loose_blobs(&self) -> Option<&[WorkerBlob]> {
        self.loose_blobs.as_ref()?.as_deref().ok()
    }

    /// The replicas that are at work, or on their way to it.
    pub fn serving(&self) -> Option<u32> {
        Some(self.target.count? - self.target.draining - self.target.broken.all)
    }

    /// Whether replicas may still be at work on messages that the depth leaves out, since their entity was closed.
    pub fn may_hold_closed(&self, scaler: &Scaler, entry: &Entry, now: Time) -> bool {
        let is_at_risk = self.demand.closed > 0 && self.serving() > Some(0) && !scaler.policy.drains;
        is_at_risk && entry.watch.closed_for(now) < scaler.policy.busy_timeout
    }

    /// The input of the decision. `None` if the target has never been read.
    pub fn observation(&self, scaler: &Scaler, entry: &Entry, now: Time) -> Option<Observation> {
        let is_whole = self.demand.is_whole() && !self.may_hold_closed(scaler, entry, now);
        let partial = self.demand.depth.is_some() && !is_whole;
        let peeked = scaler.policy.can_peek && self.demand.is_peeked();
        Some(Observation {
            time: now,
            wake: self.trigger == Trigger::Wake,
            depth: self.demand.depth,
            partial,
            newly_unread: partial && self.demand.newly_unread,
            peeked_ages: peeked.then(|| self.demand.ages(now)),
            peeks: (peeked && self.demand.queues > 1).then_some(self.demand.peeks),
            items: (!scaler.labels.is_empty()).then(|| self.demand.items.clone()),
            replicas: self.serving()?,
            ready: entry.last_read.ready.map(|ready| ready.saturating_sub(self.target.draining_and_ready)),
            draining: self.target.draining,
            lowest: entry.last_read.lowest,
            highest: entry.last_read.highest,
            ends_itself: starts::are_used_by(scaler),
        })
    }
}
