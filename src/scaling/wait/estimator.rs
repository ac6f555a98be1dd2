//! Estimates, from depth and peeked ages alone, the load, the work per message, and how many messages were late.

use std::time::Duration;

use serde::{Deserialize, Serialize};

use super::WaitGoal;
use super::pipeline::{Evidence, Pipeline};
use super::stall::{Stuck, Trial};
use crate::scaling::peek::Invisible;
use crate::scaling::{Observation, PEEK_SIZE, Peek, is_default};
use crate::time::Time;

/// The starting estimate of work time weighs as much as this many finished messages.
const PRIOR_MESSAGES: f64 = 5.0;
/// The estimate of work time follows about this many of the latest messages.
const WORK_MEMORY: f64 = 500.0;
/// Seconds in which the memory of a burst, and of late messages, fades to a third.
const PEAK_MEMORY: f64 = 1800.0;
const LATE_MEMORY: f64 = 43_200.0;
/// The share of late messages starts as if 5 of 100 had been late, so that a new scaler is cautious.
const PRIOR_LATE: (f64, f64) = (5.0, 100.0);
/// Almost no message takes this many times the mean, so workers that finish none for so long may be stuck.
const STALL_WORK_TIMES: f64 = 4.0;
/// When at least this many messages were done in under this share of the estimated time, the estimate is replaced.
const CONVINCING_MESSAGES: f64 = 20.0;
const FAR_SHORTER: f64 = 0.5;
/// An estimate of work that falls below this share of itself in one tick was wrong, and not merely noisy.
const SHARP_FALL: f64 = 0.5;

/// Times are in seconds.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct LoadEstimator {
    last: Option<Sample>,
    pub(super) pipeline: Pipeline,
    /// The slots that the arrivals would keep busy, smoothed over a response time.
    pub(super) load: f64,
    /// The most messages a second that a recent burst needed started.
    pub(super) peak: f64,
    /// How long the load has been watched, so that a young average is not dragged toward zero.
    watched: f64,
    /// Slot-seconds, and the messages that they finished.
    pub(super) worked: (f64, f64),
    /// Slot-seconds since the last progress, which count as work only if some follows.
    #[serde(skip_serializing_if = "is_default")]
    unproven: f64,
    /// Messages that started late, and all that started.
    pub(super) late: (f64, f64),
    /// Invisible messages that no slot can be holding: delayed ones, and those awaiting a retry.
    #[serde(skip_serializing_if = "is_default")]
    parked: Invisible,
    /// How old the waiting messages already were when they became visible, as when all are sent with a delay.
    #[serde(skip_serializing_if = "is_default")]
    delay: u32,
    /// How long messages have been waiting without a break.
    #[serde(skip_serializing_if = "is_default")]
    pub(super) backlogged: f64,
    /// How long workers that should be running have finished nothing.
    #[serde(skip_serializing_if = "is_default")]
    pub(super) stalled: f64,
    /// How long there has been no work at all.
    #[serde(skip_serializing_if = "is_default")]
    pub(super) idle: f64,
    /// The replica that was added to see whether a stall is the fault of the others.
    #[serde(skip_serializing_if = "is_default")]
    pub(super) trial: Option<Trial>,
    /// Replicas that a trial showed to be stuck. The estimates leave them out.
    #[serde(skip_serializing_if = "is_default")]
    pub(super) stuck: Stuck,
    /// How often of late the invisible messages have grown further beyond what the ready slots can hold.
    #[serde(skip_serializing_if = "is_default")]
    pub(super) overfull: f64,
}

/// The queue and the pool at one tick.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct Sample {
    time: Time,
    pub(super) spacing: f64,
    pub(super) waiting: f64,
    /// This includes the messages that draining replicas hold.
    pub(super) in_flight: f64,
    /// The slots that take messages, which those of draining replicas do not.
    slots: f64,
    /// The longest wait so far. A retried or delayed message is older than its wait, which cannot have begun before
    /// the queue was last clear.
    pub(super) oldest: f64,
    pub(super) true_oldest: f64,
    youngest: f64,
    /// Peeked messages that will be late if they start before the next tick.
    overdue: f64,
}

/// What the estimator is told besides the observation.
pub struct Context<'a> {
    pub goal: &'a WaitGoal,
    pub concurrency: u32,
    pub drains: bool,
    pub usual_spacing: Duration,
    /// The invisible messages have not changed for `BUSY_TIMEOUT`, so none of them is in flight.
    pub invisible_is_stale: bool,
}

/// Two ticks in a row.
struct Interval<'a> {
    before: Sample,
    now: Sample,
    ages: &'a [u32],
    seconds: f64,
}

impl LoadEstimator {
    pub(super) fn work(&self, goal: &WaitGoal) -> f64 {
        // With no estimate, a quarter of the goal is the guess, because goals tend to be a few times the work.
        let first = goal.estimates.work.unwrap_or(goal.goal / 4).as_secs_f64();
        ((self.worked.0 + PRIOR_MESSAGES * first) / (self.worked.1 + PRIOR_MESSAGES)).max(0.001)
    }

    pub(super) fn startup(&self, goal: &WaitGoal) -> f64 {
        self.pipeline.startup.unwrap_or_else(|| goal.estimates.startup.map_or(60.0, |startup| startup.as_secs_f64()))
    }

    pub(super) fn late_share(&self, expect_the_worst: bool) -> f64 {
        (self.late.0 + if expect_the_worst { PRIOR_LATE.0 } else { 0.0 }) / (self.late.1 + PRIOR_LATE.1)
    }

    pub fn parked(&self) -> u64 {
        self.parked.count()
    }

    /// How long workers may finish nothing before that counts as a stall.
    pub(super) fn patience(&self, goal: &WaitGoal) -> f64 {
        (STALL_WORK_TIMES * self.work(goal)).max(goal.goal.as_secs_f64()).max(60.0)
    }

    pub(super) fn is_stalled(&self, goal: &WaitGoal) -> bool {
        self.stalled > self.patience(goal)
    }

    /// Whether the work per message is only a guess: no setting gives it, and no worker has been watched yet.
    pub(super) fn is_guessing(&self, goal: &WaitGoal) -> bool {
        goal.estimates.work.is_none() && self.worked == (0.0, 0.0) && self.unproven == 0.0
    }

    /// Leaves these replicas out from now on, and forgets the time that they spent stuck.
    pub(super) fn set_aside(&mut self, trial: Trial) {
        self.stuck = self.stuck.plus(trial.pool);
        (self.worked, self.unproven) = (trial.worked, 0.0);
        self.pipeline.startup = trial.startup;
        self.skip();
    }

    /// Forgets the last tick, so that nothing is inferred across a gap.
    pub fn skip(&mut self) {
        self.last = None;
    }

    pub fn update(&mut self, context: &Context, depth: u64, seen: &Observation) -> Sample {
        let goal = context.goal;
        let before = self.last.filter(|last| last.time <= seen.time);
        let seconds = before.map_or(0.0, |before| seen.time.since(before.time).as_secs_f64());
        let ages = self.waits(seen.peeked_ages.as_deref().unwrap_or_default(), before, seconds);
        let now = self.sample(context, depth, seen, &ages, before.map(|before| before.time));
        match before {
            Some(before) if seconds > 0.0 => {
                let interval = Interval { before, now, ages: &ages, seconds };
                let work_before = self.work(goal);
                self.watch_progress(goal, &interval);
                self.learn_work(goal, &interval);
                let change = self.work(goal) / work_before;
                if change < SHARP_FALL {
                    // The load is arrivals times work, so it was too high by as much as the work was.
                    self.load *= change;
                }
                self.learn_load(goal, &interval);
                self.count_late(goal, &interval);
            }
            None if self.watched == 0.0 => self.load = now.in_flight,
            _ => {}
        }
        if seen.replicas == 0 {
            // With no replica, nothing could ever show progress and end the stall.
            (self.stalled, self.unproven) = (0.0, 0.0);
        }
        self.idle = if now.waiting + now.in_flight == 0.0 { self.idle + seconds } else { 0.0 };
        self.last = Some(now);
        now
    }

    /// The ages, less any delay that the messages were all sent with. A message that was not visible at the last tick
    /// cannot have waited for longer than the time since, so the rest of its age is that delay.
    fn waits(&mut self, ages: &[u32], before: Option<Sample>, seconds: f64) -> Vec<u32> {
        let youngest = ages.iter().copied().min().unwrap_or(0);
        let unexplained =
            Some(youngest).filter(|age| f64::from(*age) > seconds + 1.0).map_or(0, |age| age - (seconds / 2.0) as u32);
        self.delay =
            if before.is_some_and(|before| before.waiting == 0.0) { unexplained } else { self.delay.min(youngest) };
        ages.iter().map(|age| age - self.delay).collect()
    }

    /// Splits the depth into messages that wait, are in flight, or are parked.
    fn sample(
        &mut self,
        context: &Context,
        depth: u64,
        seen: &Observation,
        ages: &[u32],
        before: Option<Time>,
    ) -> Sample {
        let seconds = before.map_or(0.0, |before| seen.time.since(before).as_secs_f64());
        let peek = seen.peek().unwrap_or(Peek { visible: 0, invisible: 0, full: true });
        let holding = peek.invisible.saturating_sub(self.parked.count()).div_ceil(context.concurrency.into());
        let holding = u32::try_from(holding).unwrap_or(u32::MAX).saturating_sub(seen.draining);
        let evidence = match seen.ready {
            Some(ready) => Evidence::Exactly(ready),
            // While messages wait, every ready slot holds one. Draining replicas hold an unknown share of them.
            None if peek.visible > 0 && !peek.full && seen.draining == 0 => Evidence::Exactly(holding),
            None => Evidence::AtLeast(holding),
        };
        if context.drains {
            self.pipeline.follow_drains(seen, self.startup(context.goal));
        } else {
            self.pipeline.draining = 0;
        }
        self.pipeline.update(seen, before, evidence, self.startup(context.goal));

        let slots = u64::from(self.pipeline.ready) * u64::from(context.concurrency);
        let all_slots = slots.saturating_add(u64::from(seen.draining) * u64::from(context.concurrency));
        let beyond_slots = peek.invisible.saturating_sub(all_slots);
        if !peek.full {
            // Delayed messages also outnumber the slots, but their number does not grow as workers take messages.
            let grew = f64::from(slots > 0 && beyond_slots > self.parked.count());
            self.overfull = if beyond_slots == 0 { 0.0 } else { self.overfull * fade(seconds, PEAK_MEMORY) + grew };
        }
        let parked = match peek.visible {
            0 if context.invisible_is_stale => peek.invisible,
            0 => self.parked.count().clamp(beyond_slots, peek.invisible),
            _ => beyond_slots,
        };
        // This policy keeps the peek full on purpose, so a full peek is no sign that parked messages have come due.
        // They are counted as waiting only once messages are late and no replica is on its way.
        let late = self.last.is_some_and(|last| last.oldest > context.goal.goal.as_secs_f64());
        if !late || (!self.pipeline.orders.is_empty() && !self.parked.is_halving(seen.time)) {
            self.parked.postpone_halving();
        }
        let active = self.parked.subtract_from(depth, parked, peek.full, seen.time);
        let in_flight = active.saturating_sub(peek.visible).min(all_slots);
        let waiting = if peek.full { (active - in_flight).max(peek.visible) } else { peek.visible };
        self.backlogged = if waiting == 0 { 0.0 } else { self.backlogged + seconds };

        let (true_oldest, youngest) = (ages.iter().max().map_or(0.0, exact), ages.iter().min().map_or(0.0, exact));
        let late_from = context.goal.goal.as_secs_f64() - seconds / 2.0;
        Sample {
            time: seen.time,
            // The spacing is unknown until there have been two ticks, so the default timer's stands in.
            spacing: Some(context.usual_spacing.as_secs_f64()).filter(|spacing| *spacing > 0.0).unwrap_or(15.0),
            waiting: waiting as f64,
            in_flight: in_flight as f64,
            slots: slots as f64,
            oldest: true_oldest.min(self.backlogged),
            true_oldest,
            youngest,
            overdue: if self.backlogged > late_from { older_than(ages, late_from) } else { 0.0 },
        }
    }

    /// Adds up the time for which messages wait, workers should be running, and nothing finishes.
    fn watch_progress(&mut self, goal: &WaitGoal, interval @ Interval { before, now, seconds, .. }: &Interval) {
        let overdue = self
            .pipeline
            .orders
            .first()
            .is_some_and(|(asked, _)| now.time.since(*asked).as_secs_f64() > self.startup(goal));
        if interval.finished() > 0.0 || interval.started() == before.waiting || interval.head_moved() {
            self.stalled = 0.0;
        } else if now.slots > 0.0 || overdue {
            self.stalled += seconds;
        }
    }

    /// Learns the work per message from intervals in which messages waited, because every slot was busy then.
    fn learn_work(&mut self, goal: &WaitGoal, interval @ Interval { before, now, seconds, .. }: &Interval) {
        let (started, finished) = (interval.started(), interval.finished());
        // Even if every slot was busy throughout, the messages that both started and finished took no longer in all.
        let most_worked = before.slots.max(now.slots) * seconds;
        let gone = before.waiting - now.in_flight.min(now.slots);
        let emptied = before.waiting > 0.0 && now.waiting == 0.0 && most_worked > 0.0;
        if emptied && gone >= CONVINCING_MESSAGES && most_worked < FAR_SHORTER * gone * self.work(goal) {
            // The queue may never build up again, so this is the only chance to learn that the work is short.
            (self.worked, self.unproven) = ((most_worked, gone), 0.0);
            return;
        }
        // If the head of the queue changed while the ages say that nothing started, the ages are not waiting times.
        let ages_mislead = interval.head_moved() && started == 0.0;
        if before.waiting == 0.0 || ages_mislead || before.slots != now.slots || self.is_stalled(goal) {
            return;
        }
        // A draining replica starts no message when it finishes one, so its time is left out along with its messages.
        let available = before.in_flight.min(before.slots) * seconds;
        let peeked_span = before.true_oldest + now.true_oldest;
        let (worked, finished) = if started < before.waiting {
            (available, finished)
        } else if now.waiting > 0.0 && before.waiting + now.waiting > 3.0 && peeked_span >= 2.0 {
            // Others arrived and started between the ticks. They are taken to have come as fast as the peeked ones.
            let rate = (before.waiting + now.waiting - 2.0) / peeked_span;
            (available, finished + rate * (seconds - now.true_oldest).max(0.0))
        } else {
            // All of them started at some time between the ticks, so the slots were busy for only part of it.
            ((started * self.work(goal)).min(available * started / (started + 1.0)), finished)
        };
        self.unproven += worked;
        if finished > 0.0 && available > 0.0 {
            let kept = WORK_MEMORY / (WORK_MEMORY + finished);
            self.worked = (self.worked.0 * kept + std::mem::take(&mut self.unproven), self.worked.1 * kept + finished);
        }
    }

    /// Work that arrived is work that was done, plus the growth of the queue.
    fn learn_load(&mut self, goal: &WaitGoal, Interval { before, now, seconds, .. }: &Interval) {
        let work = self.work(goal);
        let grown = now.waiting + now.in_flight - before.waiting - before.in_flight;
        // Slots that became ready in this interval, and those of a stalled pool, have done no work that counts as load.
        let busy = if now.slots > before.slots { before.in_flight } else { before.in_flight.midpoint(now.in_flight) };
        let arrived = if self.is_stalled(goal) { 0.0 } else { busy } + grown * work / seconds;
        self.watched += seconds;
        let response = self.startup(goal) + work + now.spacing;
        self.load += (1.0 - fade(*seconds, response)).max(seconds / self.watched.max(15.0)) * (arrived - self.load);
        // A burst can use no more than one slot for each of its messages, however short the goal is.
        let burst = now.waiting / goal.goal.as_secs_f64().max(work);
        self.peak = (self.peak * fade(*seconds, PEAK_MEMORY)).max(self.load / work).max(burst);
    }

    fn count_late(&mut self, goal: &WaitGoal, interval @ Interval { before, now, ages, seconds }: &Interval) {
        let (started, goal_seconds) = (interval.started(), goal.goal.as_secs_f64());
        let seen_late = (before.overdue - older_than(ages, goal_seconds + seconds / 2.0)).min(started).max(0.0);
        // Behind a full peek, go by the last message peeked, since a retried one can be far older.
        let (longest, shortest) =
            (before.youngest.min(before.oldest) + seconds / 2.0, (now.youngest - seconds / 2.0).max(0.0));
        let share = if before.waiting > PEEK_SIZE as f64 {
            (longest - goal_seconds) / (longest - shortest).max(1.0)
        } else {
            0.0
        };
        let late = seen_late + (started - seen_late) * share.clamp(0.0, 1.0);
        let all = before.in_flight.midpoint(now.in_flight) * seconds / self.work(goal);
        let kept = fade(*seconds, LATE_MEMORY);
        self.late = (self.late.0 * kept + late, self.late.1 * kept + all);
    }
}

impl Interval<'_> {
    /// Each message that started in a slot which was already there shows that another finished.
    fn finished(&self) -> f64 {
        self.started() - (self.now.slots - self.before.slots).max(0.0)
    }

    /// Whether the oldest message is another one, and no new slot explains that.
    fn head_moved(&self) -> bool {
        let Self { before, now, seconds, .. } = self;
        (now.true_oldest - before.true_oldest - seconds).abs() > 2.0 && now.slots <= before.slots
    }

    /// How many of the messages that waited at the earlier tick have started.
    fn started(&self) -> f64 {
        let Self { before, now, ages, seconds } = self;
        let (old, peeked) = (older_than(ages, *seconds), PEEK_SIZE as f64);
        // Behind a full peek, we take them to have arrived evenly since the last message peeked.
        let behind = if old < peeked {
            0.0
        } else {
            (before.waiting - peeked).max(0.0) * (now.youngest - seconds) / before.youngest.max(0.5)
        };
        before.waiting - (old + behind).min(before.waiting).min(now.waiting)
    }
}

/// Ages come in whole seconds, rounded down.
fn exact(age: &u32) -> f64 {
    f64::from(*age) + 0.5
}

fn older_than(ages: &[u32], seconds: f64) -> f64 {
    ages.iter().filter(|age| exact(age) > seconds).count() as f64
}

fn fade(seconds: f64, memory: f64) -> f64 {
    (-seconds / memory).exp()
}
