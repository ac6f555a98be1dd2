//! What a peek adds to the depth: how much of it waits, and how much is invisible.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::{Decision, Memory, Observation, Policy, Reason};
use crate::display::format::{count, span};
use crate::time::Time;

/// The most messages that one peek returns.
pub const PEEK_SIZE: usize = 32;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Peek {
    /// A lower bound when `full`.
    pub visible: u64,
    /// Counted only in queues whose peek was not full.
    pub invisible: u64,
    pub full: bool,
}

impl Peek {
    pub fn of_queue(depth: u64, peeked: usize) -> Self {
        let (visible, full) = (peeked as u64, peeked >= PEEK_SIZE);
        Self { visible, invisible: if full { 0 } else { depth.saturating_sub(visible) }, full }
    }

    pub fn plus(self, other: Self) -> Self {
        Self {
            visible: self.visible + other.visible,
            invisible: self.invisible.saturating_add(other.invisible),
            full: self.full || other.full,
        }
    }
}

/// The invisible messages as last counted, which a full peek hides.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Invisible {
    count: u64,
    filled: Option<Time>,
}

impl Invisible {
    pub(super) fn count(&self) -> u64 {
        self.count
    }

    /// Starts the minute before the first halving again.
    pub(super) fn trust(&mut self) {
        self.filled = None;
    }

    pub(super) fn is_halving(&self, now: Time) -> bool {
        self.filled.is_some_and(|filled| now.since(filled).as_secs() >= 60)
    }

    /// The depth less the invisible messages, of which `counted` were seen now. KEDA jumps to the whole depth at a full
    /// peek. We go on leaving out the last count, but half of it each minute, because delayed messages come due unseen.
    pub(super) fn without(&mut self, depth: u64, counted: u64, full: bool, now: Time) -> u64 {
        if !full {
            *self = Self { count: counted, filled: None };
            return depth.saturating_sub(counted);
        }
        let filled = *self.filled.insert(self.filled.map_or(now, |filled| filled.min(now)));
        let halvings = u32::try_from(now.since(filled).as_secs() / 60).unwrap_or(u32::MAX);
        depth.saturating_sub(self.count.checked_shr(halvings).unwrap_or(0).max(counted))
    }
}

/// The latest count of messages that a peek did not show, and since when it has been the same.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
pub struct Unseen(u64, Time);

impl Unseen {
    pub(super) fn age(self, now: Time) -> Duration {
        now.since(self.1)
    }
}

/// Keeps enough replicas for the messages in flight. It only ever stops a scale-in.
pub(super) fn keep_busy(decision: &mut Decision, policy: &Policy, memory: &mut Memory, seen: &Observation) {
    let unseen = &mut memory.unseen;
    let (Some(concurrency), Some(depth), Some(peek)) = (policy.concurrency, seen.depth, seen.peek()) else { return };
    let in_flight = depth.saturating_sub(peek.visible);
    let since = unseen
        .filter(|Unseen(count, _)| *count == in_flight)
        .map_or(seen.time, |Unseen(_, since)| since.min(seen.time));
    *unseen = (in_flight > 0).then_some(Unseen(in_flight, since));

    let (busy, clause) = if peek.full && policy.wait.is_some() {
        // That policy keeps a backlog on purpose, so with this floor it could never scale in.
        return;
    } else if peek.full {
        let ready = seen.ready.unwrap_or(seen.replicas);
        (ready.into(), format!("messages are waiting, so all {ready} ready are taken to be busy"))
    } else {
        // The wait goal counts invisible messages that no worker can be holding. A few may since have been taken unseen,
        // so they are left out only when they outnumber the slots.
        let parked = Some(memory.estimator.parked())
            .filter(|parked| *parked > u64::from(seen.replicas) * u64::from(concurrency));
        let in_flight = in_flight.saturating_sub(parked.filter(|_| policy.wait.is_some()).unwrap_or(0));
        let busy = in_flight.div_ceil(concurrency.into());
        (busy, format!("{} in flight at {concurrency} per replica keep {busy} busy", count(in_flight, "message")))
    };
    let floor = busy.min(seen.replicas.into()) as u32;
    if decision.desired >= floor {
        return;
    }
    // Expired and long-delayed messages look like work in flight, for hours.
    let unchanged = seen.time.since(since);
    if unchanged < policy.busy_timeout {
        decision.overrule(floor, Reason::Busy, &clause);
    } else {
        let clause = format!(
            "the {in_flight} invisible have not changed for {}, so they no longer count as busy",
            span(unchanged)
        );
        decision.overrule(decision.desired, Reason::BusyTimeout, &clause);
    }
}
