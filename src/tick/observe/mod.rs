//! The second step of a tick: reads the queues, and then the targets. It writes nothing to either.

mod queues;
mod targets;

use super::store::StoreClock;
use super::{Clients, budget};
use crate::azure::targets::Reading;
use crate::scaling::Observation;
use crate::settings::Scaler;
use crate::state::{Entry, State};
use crate::time::Time;
use queues::Demand;

/// What one tick saw of one scaler.
pub struct Observed {
    pub demand: Demand,
    /// The target as read in this tick. Without it there is no write.
    pub reading: Option<Reading>,
    /// Why an earlier change, which the target had accepted, failed in the end.
    pub failed_operation: Option<String>,
}

/// Observes every scaler, and notes in the state what later ticks must know of it, such as a `Retry-After`.
pub async fn all(clients: &Clients, scalers: &[Scaler], state: &mut State, clock: &StoreClock) -> Vec<Observed> {
    let demands = queues::observe(&clients.queues, scalers, &mut state.scalers).await;
    let mut observed: Vec<Observed> =
        demands.into_iter().map(|demand| Observed { demand, reading: None, failed_operation: None }).collect();
    budget::refill(&mut state.budgets, scalers, clock.now());
    targets::observe(&clients.azure, scalers, &mut observed, state, clock).await;
    observed
}

impl Observed {
    /// The tick ran out of time before any of its queues, so for this scaler it is a missed tick.
    pub fn was_passed_over(&self) -> bool {
        self.demand.unreached && self.demand.depth.is_none() && self.demand.failure.is_none()
    }

    /// The input of the decision. It uses the remembered count if the target was not read, and is `None` if the target
    /// has never been read.
    pub fn observation(&self, scaler: &Scaler, entry: &Entry, now: Time) -> Option<Observation> {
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
            ends_itself: super::starts::are_used_by(scaler),
        })
    }
}
