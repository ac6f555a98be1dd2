//! Observes the queues: each once, however many scalers share it, and slow ones apart from the rest.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::time::Duration;

use tokio::time::Instant;

use super::{LONGEST_READ, lane};
use crate::azure::storage::Queues;
use crate::azure::{Failure, Fault, within};
use crate::settings::{QueueRef, Scaler};
use crate::state::Entry;

const WIDTH: usize = 128;
const START_WITHIN: Duration = Duration::from_secs(10);
/// Every scaler's change waits for the slowest read, so queues that hung last time get one round, not several.
const START_SLOW_WITHIN: Duration = Duration::from_secs(1);

/// One scaler's queues, summed.
#[derive(Default)]
pub struct Demand {
    pub depth: Option<u64>,
    /// The first failure among its queues.
    pub failure: Option<Failure>,
    /// The tick ran out of time before some of them.
    pub unreached: bool,
}

pub async fn observe(accounts: &[Queues], scalers: &[Scaler], entries: &mut [Entry]) -> Vec<Demand> {
    let began = Instant::now();
    // Those passed over go first, so that no scaler starves.
    let mut order: Vec<usize> = (0..scalers.len()).collect();
    order.sort_by_key(|index| (entries[*index].slow, Reverse(entries[*index].passed_over)));
    let (mut listed, mut usual, mut slow) = (HashSet::new(), Vec::new(), Vec::new());
    for index in order {
        let lane = if entries[index].slow { &mut slow } else { &mut usual };
        lane.extend(scalers[index].queues.iter().filter(|queue| listed.insert(*queue)));
    }
    let read = async |queue: &'_ QueueRef| {
        (queue.clone(), within(LONGEST_READ, accounts[queue.account].depth(&queue.name)).await)
    };
    let (usual, slow) = futures::join!(
        lane::run(usual, WIDTH, began + START_WITHIN, &read),
        lane::run(slow, WIDTH, began + START_SLOW_WITHIN, &read)
    );
    let depths: HashMap<QueueRef, Result<u64, Failure>> = usual.into_iter().chain(slow).collect();

    let sum = |(scaler, entry): (&Scaler, &mut Entry)| {
        let mut demand = Demand::default();
        for queue in &scaler.queues {
            match depths.get(queue) {
                Some(Ok(depth)) => demand.depth = Some(demand.depth.map_or(*depth, |sum| sum.saturating_add(*depth))),
                Some(Err(failure)) => _ = demand.failure.get_or_insert_with(|| failure.clone()),
                None => demand.unreached = true,
            }
        }
        entry.passed_over = if demand.unreached { entry.passed_over.saturating_add(1) } else { 0 };
        entry.slow =
            demand.failure.as_ref().map_or(entry.slow && demand.unreached, |failure| failure.fault == Fault::Timeout);
        demand
    };
    scalers.iter().zip(entries).map(sum).collect()
}
