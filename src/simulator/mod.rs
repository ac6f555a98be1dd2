//! What-if runs of a policy on a trace, beside a model of KEDA. The policy runs through the same `decide` as a live tick.

pub mod arrivals;
pub mod chart;
mod keda;
mod moment;
pub mod shape;
#[cfg(test)]
mod tests;
pub mod trace;
pub mod world;

use serde::Serialize;

use crate::scaling::{Memory, Observation, Policy, decide};
use chart::Series;
use keda::Keda;
use world::{Outcome, World};

const CHART_POINTS: f64 = 400.0;

#[derive(Serialize)]
pub struct Run {
    pub name: &'static str,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub keda_settings: Option<keda::Settings>,
    #[serde(flatten)]
    pub outcome: Outcome,
    #[serde(skip)]
    series: Series,
}

/// Runs the policy, then KEDA as its owner would have set it, then KEDA tuned in hindsight if there is a goal to tune for.
/// `progress` is given the share that is done.
pub fn compare(world: &World, policy: &Policy, tune_for: Option<f64>, progress: &mut dyn FnMut(f64)) -> Vec<Run> {
    // One run of ours takes about as long as ten of KEDA's.
    let steps = 11.0 + tune_for.map_or(0.0, |_| keda::CANDIDATES as f64);
    let mut memory = Memory::default();
    let ours = record("queue-scaler", world, |seen| {
        progress((seen.time.since(world.epoch).as_secs_f64() / world.length()).min(1.0) * 10.0 / steps);
        let decision;
        (decision, memory) = decide(policy, &memory, seen);
        decision.desired
    });

    let mut plain = keda::Settings { min: policy.min, ..keda::Settings::defaults(policy.max) };
    if policy.wait.is_none() {
        plain.queue_length = policy.backlog.queue_length.into();
        plain.window = policy.scale_in_delay.map_or(plain.window, |delay| delay.as_secs_f64());
    }
    let mut done = 11.0;
    let tuned = tune_for.and_then(|goal| {
        keda::Settings::tune(world, policy.max, goal, || {
            done += 1.0;
            progress(done / steps);
        })
    });
    let model = |name, settings| {
        let mut keda = Keda::new(settings);
        Run { keda_settings: Some(settings), ..record(name, world, |seen| keda.observe(seen, world)) }
    };
    let mut runs = vec![ours, model("KEDA model", plain)];
    runs.extend(tuned.map(|settings| model("KEDA model, tuned", settings)));
    runs
}

fn record(name: &'static str, world: &World, mut controller: impl FnMut(&Observation) -> u32) -> Run {
    let mut series = Series::new((world.length() / CHART_POINTS).max(world.tick));
    let outcome = world.run(|seen| {
        let desired = controller(seen);
        let oldest = seen.peeked_ages.iter().flatten().next().copied().unwrap_or(0);
        series.add(
            seen.time.since(world.epoch).as_secs_f64(),
            [seen.depth.unwrap_or(0) as f64, desired.into(), oldest.into()],
        );
        desired
    });
    Run { name, keda_settings: None, outcome, series }
}
