//! Turns counts of arrivals into single messages.

use std::f64::consts::TAU;

use super::world::Message;

/// The spread of work per message, which is log-normal.
const SIGMA: f64 = 0.5;

/// So many arrivals in so many seconds from `start`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub struct Bucket {
    pub start: f64,
    pub seconds: f64,
    pub count: u64,
}

/// Arrivals fall uniformly at random within their bucket. The same seed gives the same messages.
pub fn messages(buckets: &[Bucket], mean_work: f64, seed: u64) -> Vec<Message> {
    let mut random = fastrand::Rng::with_seed(seed);
    let mut one = |bucket: &Bucket| {
        let normal = (-2.0 * (1.0 - random.f64()).ln()).sqrt() * (TAU * random.f64()).cos();
        Message {
            arrival: bucket.start + random.f64() * bucket.seconds,
            work: mean_work * (SIGMA * normal - SIGMA * SIGMA / 2.0).exp(),
        }
    };
    let mut messages: Vec<Message> =
        buckets.iter().flat_map(|bucket| (0..bucket.count).map(move |_| bucket)).map(&mut one).collect();
    messages.sort_unstable_by(|a, b| a.arrival.total_cmp(&b.arrival));
    messages
}
