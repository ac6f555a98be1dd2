//! Observes the queues: each once, however many scalers share it, and slow ones apart from the rest.

use std::cmp::Reverse;
use std::collections::{HashMap, HashSet};
use std::time::Duration;

use tokio::sync::Semaphore;
use tokio::time::Instant;

use crate::azure::concurrent;
use crate::azure::storage::Queues;
use crate::azure::{Failure, Fault, within};
use crate::scaling::{PEEK_SIZE, Peek};
use crate::settings::{MAX_READ_TIME, QueueRef, Scaler};
use crate::state::Entry;

const WIDTH: usize = 128;
/// A peek brings the messages' bodies along, up to 2 MiB of them, and the smallest instance has 512 MB.
const PEEKS_AT_ONCE: usize = 32;
const START_WITHIN: Duration = Duration::from_secs(10);
/// Every scaler's change waits for the slowest read, so queues that hung last time get one round, not several.
const START_SLOW_WITHIN: Duration = Duration::from_secs(1);

/// One scaler's queues, summed.
#[derive(Default)]
pub struct Demand {
    pub depth: Option<u64>,
    /// The oldest of the peeked messages' ages, if the scaler peeks.
    pub ages: Option<Vec<u32>>,
    /// Given only when several queues make the ages alone too little to go by.
    pub peeks: Option<Peek>,
    /// The first failure among its queues.
    pub failure: Option<Failure>,
    /// The tick ran out of time before some of them.
    pub unreached: bool,
    pub warning: Option<String>,
    timed_out: bool,
}

/// A queue by account index and name.
type Key<'a> = (usize, &'a str);
type Listings<'a> = HashMap<&'a QueueRef, Result<Vec<String>, Failure>>;

struct Sample {
    depth: u64,
    ages: Result<Vec<u32>, Failure>,
}

pub async fn observe(accounts: &[Queues], scalers: &[Scaler], entries: &mut [Entry]) -> Vec<Demand> {
    // Those passed over go first, so that no scaler starves.
    let mut order: Vec<(&Scaler, &Entry)> = scalers.iter().zip(&*entries).collect();
    order.sort_by_key(|(_, entry)| (entry.slow, Reverse(entry.passed_over)));

    let prefixes = order.iter().flat_map(|(scaler, entry)| {
        scaler.queues.iter().filter(|queue| queue.is_prefix).map(|queue| (queue, entry.slow))
    });
    let listings: Listings =
        in_lanes(prefixes, async |prefix, _| within(MAX_READ_TIME, accounts[prefix.account].list(&prefix.name)).await)
            .await;

    let all_keys = |scaler| keys(scaler, &listings).map(|(key, _)| key);
    let peeked: HashSet<Key> = scalers.iter().filter(|scaler| scaler.policy.needs_peek()).flat_map(all_keys).collect();
    let read = async |key @ (account, name): Key, peeks: &Semaphore| {
        let depth = within(MAX_READ_TIME, accounts[account].depth(name)).await?;
        let peek = async { (peeks.acquire().await, accounts[account].peek(name).await).1 };
        Ok(Sample {
            depth,
            ages: if depth > 0 && peeked.contains(&key) { within(MAX_READ_TIME, peek).await } else { Ok(Vec::new()) },
        })
    };
    let samples =
        in_lanes(order.iter().flat_map(|(scaler, entry)| all_keys(scaler).map(|key| (key, entry.slow))), read).await;

    let demands: Vec<Demand> = scalers.iter().map(|scaler| sum(scaler, &listings, &samples)).collect();
    for (demand, entry) in demands.iter().zip(entries) {
        entry.passed_over = if demand.unreached { entry.passed_over.saturating_add(1) } else { 0 };
        entry.slow = demand.timed_out || (entry.slow && demand.unreached);
    }
    demands
}

/// Does the work once for each distinct item. An item that comes with `true` takes the slow lane.
async fn in_lanes<K: Copy + Eq + std::hash::Hash, T>(
    items: impl Iterator<Item = (K, bool)>,
    work: impl AsyncFn(K, &Semaphore) -> T,
) -> HashMap<K, T> {
    let mut listed = HashSet::new();
    let (slow, usual): (Vec<_>, Vec<_>) = items.filter(|(item, _)| listed.insert(*item)).partition(|(_, slow)| *slow);
    let run = async |items: Vec<(K, bool)>, start_within: Duration| {
        let peeks = Semaphore::new(PEEKS_AT_ONCE);
        concurrent::run(items, WIDTH, Instant::now() + start_within, async |(item, _)| (item, work(item, &peeks).await))
            .await
    };
    let (usual, slow) = futures::join!(run(usual, START_WITHIN), run(slow, START_SLOW_WITHIN));
    usual.into_iter().chain(slow).collect()
}

/// Each queue of a scaler, and whether it was found by a prefix.
fn keys<'a>(scaler: &'a Scaler, listings: &'a Listings) -> impl Iterator<Item = (Key<'a>, bool)> {
    scaler.queues.iter().flat_map(move |queue| {
        let names = if queue.is_prefix {
            listings.get(queue).and_then(|listing| listing.as_deref().ok()).unwrap_or_default()
        } else {
            std::slice::from_ref(&queue.name)
        };
        names.iter().map(move |name| ((queue.account, name.as_str()), queue.is_prefix))
    })
}

fn sum(scaler: &Scaler, listings: &Listings, samples: &HashMap<Key, Result<Sample, Failure>>) -> Demand {
    let mut demand = Demand::default();
    for prefix in scaler.queues.iter().filter(|queue| queue.is_prefix) {
        match listings.get(prefix) {
            Some(Ok(names)) if names.is_empty() => {
                demand.add(0);
                demand.warning = Some(format!("no queue matches {}*", prefix.name));
            }
            Some(Ok(_)) => {}
            Some(Err(failure)) => demand.fail(failure),
            None => demand.unreached = true,
        }
    }
    let mut queues: Vec<(Key, bool)> = keys(scaler, listings).collect();
    queues.sort_unstable();
    queues.dedup_by_key(|(key, _)| *key);

    let (mut ages, mut peeks) = (Vec::new(), Peek::default());
    for (key, by_prefix) in &queues {
        match samples.get(key) {
            Some(Ok(Sample { depth, .. })) if !scaler.policy.needs_peek() => demand.add(*depth),
            Some(Ok(Sample { depth, ages: Ok(peeked) })) => {
                // The two reads are a moment apart.
                demand.add((*depth).max(peeked.len() as u64));
                peeks = peeks.plus(Peek::of_queue(*depth, peeked.len()));
                ages.extend(peeked);
            }
            Some(Ok(Sample { depth, ages: Err(failure) })) => {
                demand.fail(failure);
                // The depth still justifies a scale-out, unless it may all be messages that are not to count.
                if scaler.policy.can_go_by_depth_alone() {
                    demand.add(*depth);
                }
            }
            // It was deleted after it was listed.
            Some(Err(failure)) if *by_prefix && failure.fault == Fault::Missing => demand.add(0),
            Some(Err(failure)) => demand.fail(failure),
            None => demand.unreached = true,
        }
    }
    if scaler.policy.needs_peek() && demand.depth.is_some() {
        ages.sort_unstable_by_key(|age| Reverse(*age));
        ages.truncate(PEEK_SIZE);
        (demand.ages, demand.peeks) = (Some(ages), Some(peeks).filter(|_| queues.len() > 1));
    }
    demand
}

impl Demand {
    fn add(&mut self, depth: u64) {
        self.depth = Some(self.depth.map_or(depth, |sum| sum.saturating_add(depth)));
    }

    fn fail(&mut self, failure: &Failure) {
        self.timed_out |= failure.fault == Fault::Timeout;
        self.failure.get_or_insert_with(|| failure.clone());
    }
}
