//! What a scaler remembers between ticks, and the events that make it distrust that memory.

use std::time::Duration;

use serde::{Deserialize, Serialize};
use serde_tuple::Serialize_tuple;
use values::time::{Spacings, Time};

use super::activity::Past;
use super::busy::Unseen;
use super::concurrency::Learned;
use super::peek::Invisible;
use super::step::Resize;
use super::wait::LoadEstimator;
use super::window::Window;
use super::{Observation, Policy, Reason, is_default, step};

/// The store's clock has one-second resolution and several front ends, so small steps back are noise.
pub const CLOCK_NOISE: Duration = Duration::from_secs(2);
/// Demand that goes unseen for longer than this, and than three usual ticks, restarts the scale-in window.
const MIN_GAP: Duration = Duration::from_secs(60);
/// Resource Manager gives a provider 60 seconds. A count that appears much later is someone else's doing.
pub const LATEST_LANDING: Duration = Duration::from_secs(120);

#[serde_with::apply(_ => #[serde(skip_serializing_if = "is_default")])]
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Memory {
    #[serde_with(skip_apply)]
    last_tick: Option<Time>,
    /// The timer's last tick, if wakes have come since.
    last_timer: Option<Time>,
    /// If the last tick left demand unread: the time since which every queue has been read at least once.
    all_read_since: Option<Time>,
    /// Between the timer's latest ticks.
    #[serde_with(skip_apply)]
    spacings: Spacings,
    /// The count that the target is believed to have.
    #[serde_with(skip_apply)]
    replicas: Option<u32>,
    /// With `DRAIN`: the count of the last tick, with the replicas that were draining.
    with_draining: Option<u32>,
    /// The latest count asked for and not yet seen.
    asked: Option<Asked>,
    /// Why the scale-in window must start again at the next complete observation.
    interrupted: Option<Reason>,
    #[serde_with(skip_apply)]
    pub(super) watching: Option<Watching>,
    pub(super) highest: Window,
    pub(super) lowest: Window,
    /// Our changes of the last minute.
    pub(super) steps: Vec<Resize>,
    pub(super) unreadable_since: Option<Time>,
    pub(super) invisible: Invisible,
    pub(super) unseen: Option<Unseen>,
    pub(super) history: Past,
    pub(super) learned: Learned,
    #[serde(rename = "gauge")]
    pub(super) estimator: LoadEstimator,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize_tuple, Deserialize)]
struct Asked {
    count: u32,
    time: Time,
}

/// How the present unbroken run of observations began.
#[derive(Clone, Copy, Debug, PartialEq, Serialize_tuple, Deserialize)]
pub struct Watching {
    pub since: Time,
    pub cause: Reason,
    pub replicas: u32,
}

impl Memory {
    pub fn replicas(&self) -> Option<u32> {
        self.replicas
    }

    pub fn last_tick(&self) -> Option<Time> {
        self.last_tick
    }

    /// How many messages one replica holds at once: `CONCURRENCY`, or else what has been learned.
    pub(super) fn concurrency(&self, policy: &Policy) -> u32 {
        policy.concurrency.unwrap_or(self.learned.concurrency())
    }

    /// The replicas that we added in the last minute.
    pub(super) fn just_added(&self) -> u64 {
        self.steps.iter().map(|resize| u64::from(resize.to.saturating_sub(resize.from))).sum()
    }

    /// When the scale-in window last started again.
    pub fn restarted(&self) -> Option<Time> {
        self.watching.map(|watching| watching.since)
    }

    /// Whether no replica at all has been wanted for the whole of this delay.
    pub fn has_been_idle_for(&self, delay: Duration, now: Time) -> bool {
        self.highest.extreme() == Some(0) && self.restarted().is_some_and(|since| now.since(since) >= delay)
    }

    /// Restarts the scale-in window for a cause that observations do not show.
    pub fn interrupt(&mut self, cause: Reason) {
        self.interrupted.get_or_insert(cause);
        // What demand wanted is still known after an outside change.
        if cause != Reason::OutsideChange {
            self.lowest = Window::default();
            self.estimator.skip();
        }
    }

    /// Notes a count that is being written, so that seeing it later is no outside change.
    pub fn ask(&mut self, count: u32, now: Time) {
        self.asked = Some(Asked { count, time: now });
    }

    /// Whether this is a count that was asked for, and has not been seen yet.
    pub fn expects(&self, count: u32) -> bool {
        self.asked.is_some_and(|asked| asked.count == count)
    }

    /// Notes that the target took the count asked for.
    pub fn confirm(&mut self) {
        let Some(Asked { count, time }) = self.asked.take() else { return };
        if let Some(from) = self.replicas.replace(count) {
            self.steps.push(Resize { time, from, to: count });
        }
    }

    /// Takes in the time and count of an observation. Returns the count expected, if someone else changed it.
    pub(super) fn notice(&mut self, seen: &Observation, drains: bool) -> Option<u32> {
        self.notice_unread(seen);
        self.notice_time(seen);
        let expected = self.notice_count(seen, drains);
        let now = seen.time;
        self.steps.retain_mut(|resize| {
            resize.time = resize.time.min(now);
            now.since(resize.time) < step::PERIOD
        });
        let unreadable_since = self.unreadable_since.take().unwrap_or(now);
        if seen.depth.is_none() {
            self.unreadable_since = Some(unreadable_since.min(now));
            self.estimator.skip();
        }
        if let Some(cause) = self.interrupted.take_if(|_| seen.is_complete()) {
            self.watching = Some(Watching { since: now, cause, replicas: seen.replicas });
            self.highest = Window::default();
        }
        expected
    }

    fn max_gap(&self) -> Duration {
        MIN_GAP.max(self.usual_spacing().saturating_mul(3))
    }

    /// A queue that misses a read is like a tick that is missed: it matters only if it lasts.
    fn notice_unread(&mut self, seen: &Observation) {
        let since = self.all_read_since.take();
        if since.is_some_and(|since| seen.time.since(since) > self.max_gap()) {
            self.interrupted = Some(Reason::DepthRecovered);
            // Partial demand is watched all along, and must still be able to earn a scale-out.
            if self.unreadable_since.is_some() {
                self.lowest = Window::default();
            }
        }
        if !seen.is_complete() {
            self.all_read_since = since.filter(|_| !seen.newly_unread).or(self.last_tick).or(Some(seen.time));
        }
    }

    fn notice_time(&mut self, seen: &Observation) {
        let now = seen.time;
        let Some(last) = self.last_tick.replace(now) else { return self.interrupt(Reason::FirstSight) };
        let last_timer = self.last_timer.take().unwrap_or(last);
        if last.since(now) > CLOCK_NOISE {
            return self.interrupt(Reason::ClockJump);
        }
        if now.since(last) > self.max_gap() {
            self.interrupt(Reason::MissedTicks);
        }
        if seen.wake {
            return self.last_timer = Some(last_timer);
        }
        self.spacings.push(now.since(last_timer).as_secs_f64().round() as u64);
    }

    /// The timer's spacing, or zero until it is known.
    pub fn usual_spacing(&self) -> Duration {
        self.spacings.median().unwrap_or_default()
    }

    fn notice_count(&mut self, seen: &Observation, drains: bool) -> Option<u32> {
        if self.expects(seen.replicas) {
            self.confirm();
        }
        self.asked.take_if(|asked| seen.time.since(asked.time) > LATEST_LANDING);
        // A drain that is called off, or that a parked worker ends by itself, moves a replica without adding one.
        let total = drains.then(|| seen.replicas.saturating_add(seen.draining));
        let earlier_total = std::mem::replace(&mut self.with_draining, total);
        let only_moved = drains && total <= earlier_total;
        let explained = |expected: &u32| {
            only_moved || *expected == seen.replicas || (seen.ends_itself && *expected > seen.replicas)
        };
        let expected = self.replicas.replace(seen.replicas).filter(|expected| !explained(expected))?;
        self.asked = None;
        // Whoever adds replicas wants them kept for a while. A fall, such as an eviction, is no reason to keep the rest.
        if seen.replicas > expected {
            self.interrupt(Reason::OutsideChange);
        }
        Some(expected)
    }
}
