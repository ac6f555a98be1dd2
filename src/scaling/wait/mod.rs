//! The wait-goal policy: the fewest replicas with which 95% of messages start in time. `docs/wait-goal.md` has the model.
//!
//! The constants were chosen in simulation, and then rounded. `cargo bench --bench policy` shows what a change does.

mod estimator;
mod forecast;
mod pipeline;
#[cfg(test)]
mod tests;

use std::time::Duration;

pub use estimator::{LoadEstimator, Setting};

use super::{Decision, Observation, Policy, Reason};
use crate::display::format::{count, span};
use estimator::Sample;
use forecast::{Forecast, Test};

/// Go out when a message would wait this share of the goal. An empty queue wastes the allowance.
const OUT_SHARE: f64 = 0.95;
/// Go in only as far as keeps waits under this share. The gap between the two is what stops the swinging.
const IN_SHARE: f64 = 0.3;
/// How many response times ahead each test looks: briefly for out, since the next tick can add more,
/// and long for in, since a mistake costs a start-up.
const OUT_HORIZON: f64 = 0.25;
const IN_HORIZON: f64 = 5.0;
/// The scale-in delay, as shares of the work time and the start-up time.
const DELAY_PER_WORK: f64 = 0.5;
const DELAY_PER_STARTUP: f64 = 0.15;
/// New replicas get this share of a start-up time to clear what built up. Less would buy many for a moment's work.
const CATCH_UP: f64 = 0.1;
/// How far scale-out trusts the arrival rate of the waiting messages over the smoothed one.
const RUSH: f64 = 0.25;
/// Caution is 1 at this share of late messages, half of what the goal allows, and grows with the square.
const LATE_TARGET: f64 = 0.025;
const MAX_CAUTION: f64 = 4.0;
/// Each unit of caution takes this share off the waits that are allowed.
const TIGHTENING: f64 = 0.12;
/// The reserve is this many times the last burst, since the next may be larger. Each unit of caution adds this many
/// square roots of it, because small pools are the noisier.
const PEAK_RESERVE: f64 = 2.0;
const CAUTION_RESERVE: f64 = 1.5;
/// If a cold start would miss the goal, an idle pool keeps its last replica for this many response times at caution 1,
/// and for its square at caution 4.
const KEEP_WARM: f64 = 25.0;

#[derive(Clone, Debug, PartialEq)]
pub struct WaitGoal {
    pub goal: Duration,
    pub estimates: Estimates,
}

/// Where the learning starts.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Estimates {
    pub work: Option<Duration>,
    pub startup: Option<Duration>,
}

/// What the policy believes at one tick. Times are in seconds.
struct Beliefs<'a> {
    estimator: &'a LoadEstimator,
    sample: Sample,
    forecast: Forecast<'a>,
    goal: f64,
    spacing: f64,
    response: f64,
    caution: f64,
    exposure: f64,
}

impl WaitGoal {
    /// Long enough to ride out noise in the work at hand, and longer when a wrong scale-in is slow to undo.
    pub(super) fn scale_in_delay(&self, estimator: &LoadEstimator) -> Duration {
        seconds(DELAY_PER_WORK * estimator.work(self) + DELAY_PER_STARTUP * estimator.startup(self))
    }

    /// How long the load must be watched before replicas that we did not ask for may go.
    pub(super) fn settling_time(&self, estimator: &LoadEstimator) -> Duration {
        seconds(estimator.startup(self) + estimator.work(self)).max(Duration::from_secs(60))
    }

    pub(super) fn recommend(
        &self,
        policy: &Policy,
        estimator: &LoadEstimator,
        sample: Sample,
        seen: &Observation,
    ) -> Decision {
        let concurrency = policy.concurrency.unwrap_or(1).into();
        let (work, startup) = (estimator.work(self), estimator.startup(self));
        // Help comes this long after a burst begins. The part of that beyond the goal has to be met from what is running.
        let exposure = (1.0 - self.goal.as_secs_f64() / (startup + 1.75 * sample.spacing)).max(0.0);
        // Expecting the worst at first pays only where a mistake cannot be made good in time.
        let caution = (estimator.late_share(exposure > 0.0) / LATE_TARGET).powi(2).min(MAX_CAUTION);
        let beliefs = Beliefs {
            estimator,
            sample,
            forecast: Forecast {
                pipeline: &estimator.pipeline,
                now: seen.time,
                concurrency,
                startup,
                work,
                waiting: sample.waiting,
            },
            goal: self.goal.as_secs_f64(),
            spacing: sample.spacing,
            response: startup + work + sample.spacing,
            caution,
            exposure,
        };
        let (desired, reason, clause) = if estimator.is_stalled(self) {
            let clause = format!(
                "nothing has finished for {}, so more replicas would not help: check the workers",
                span(seconds(estimator.stalled))
            );
            (seen.replicas, Reason::NoProgress, Some(clause))
        } else {
            beliefs.choose(seen.replicas, policy.max)
        };
        beliefs.explain(desired, reason, clause, seen.replicas, policy.max)
    }
}

impl Beliefs<'_> {
    fn choose(&self, current: u32, max: u32) -> (u32, Reason, Option<String>) {
        let Self { estimator, sample, forecast, spacing, .. } = self;
        let (allowed, exposure) = (self.goal * (1.0 - TIGHTENING * self.caution), self.exposure);
        let load = estimator.load.max(0.0);
        let fewest = |load, share, horizon: f64| {
            let first = f64::max(allowed * share, forecast.startup * (1.0 + CATCH_UP));
            forecast.fewest(&Test { load, allowed: allowed * share, first, last: first + horizon * self.response }, max)
        };
        // With time to spare, a batch need not be taken for the start of a flood: the next ticks will tell.
        let load_of_waiting =
            sample.waiting * forecast.work / (sample.oldest + spacing.max((self.goal - forecast.startup) / 2.0));
        let needed = fewest(load + RUSH * (load_of_waiting - load).max(0.0), OUT_SHARE, OUT_HORIZON);
        let comfortable = fewest(load, IN_SHARE, IN_HORIZON).max(needed);

        let peak = estimator.peak * forecast.work;
        let reserve = (exposure * (PEAK_RESERVE * peak + CAUTION_RESERVE * self.caution * peak.sqrt())
            / forecast.concurrency)
            .round() as u32;
        let reserved = |count| {
            (count, Reason::Reserve, Some(format!("new replicas come too late for a burst, so {count} stand by")))
        };

        if current == 0
            && (1.0..=forecast.concurrency).contains(&sample.waiting)
            && sample.true_oldest + forecast.startup + 3.0 * spacing < allowed
        {
            (0, Reason::CanWait, Some("there is time for more to gather before a replica must start".into()))
        } else if sample.waiting > 0.0 && needed.max(reserve) > current {
            // Only waiting messages justify a scale-out: invisible ones may be delayed, not in flight.
            if needed >= reserve { (needed, Reason::Backlog, None) } else { reserved(reserve) }
        } else if sample.oldest > allowed || comfortable >= current.max(2) {
            (current, Reason::Steady, None)
        } else if sample.waiting + sample.in_flight == 0.0 && comfortable.max(reserve) <= 1 {
            let cold_start_is_late = forecast.startup + spacing > self.goal;
            let keep = cold_start_is_late && estimator.idle < self.response * KEEP_WARM.powf(self.caution.sqrt());
            if keep && current > 0 {
                (1, Reason::Reserve, Some("one stays warm for the next message".into()))
            } else {
                (0, Reason::Idle, None)
            }
        } else if reserve > comfortable {
            reserved(reserve.min(current))
        } else if comfortable < current {
            (comfortable, Reason::LowDemand, None)
        } else {
            (current, Reason::Steady, None)
        }
    }

    /// Gives the figures with which a person can check the count.
    fn explain(&self, desired: u32, reason: Reason, clause: Option<String>, current: u32, max: u32) -> Decision {
        let Forecast { work, startup, waiting, pipeline, .. } = self.forecast;
        let wait = self.forecast.wait(desired.min(max));
        let expected = if desired == 0 && waiting > 0.0 {
            "no replica yet".into()
        } else {
            format!("expected wait {} with {}", span(seconds(wait)), count(desired, "replica"))
        };
        let message = format!(
            "{waiting} waiting, {:.2} arriving a second, {work:.1}s of work each; {} ready and {} on the way, {} to start; {expected}, goal {}",
            self.estimator.load.max(0.0) / work,
            pipeline.ready,
            current - pipeline.ready,
            span(seconds(startup)),
            span(seconds(self.goal)),
        );
        let mut decision = Decision::new(desired, reason, message);
        if let Some(clause) = clause {
            decision.overrule(desired, reason, &clause);
        } else if wait > self.goal {
            let why = if desired >= max {
                format!("MAX_REPLICAS is {max}")
            } else if startup > self.goal {
                "replicas take longer than the goal to start; MIN_REPLICAS or FLOORS would keep some ready".into()
            } else {
                return decision;
            };
            decision.overrule(desired, Reason::GoalOutOfReach, &format!("the goal is out of reach, because {why}"));
        }
        decision
    }
}

/// Estimates come from stored state, so they may be anything.
fn seconds(seconds: f64) -> Duration {
    Duration::try_from_secs_f64(seconds).unwrap_or(Duration::ZERO)
}
