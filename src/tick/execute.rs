//! The fifth step of a tick: sends the writes that the plans name. It makes no choices, and sends each write once.

use std::collections::HashMap;
use std::time::Duration;

use tokio::time::Instant;

use super::Clients;
use super::plan::Plans;
use super::record::Tick;
use crate::azure::targets::{Session, Written};
use crate::azure::{Azure, Failure, concurrent};

/// A subscription's whole budget of writes can start at once, so that none waits behind one that hangs.
const WIDTH: usize = 160;
const START_WITHIN: Duration = Duration::from_secs(2);
/// Every other scaler waits while a write does, so it is given up soon after the five seconds that a plan takes to answer.
/// The write may still land, and the next read settles it.
const MAX_SHARED_WAIT: Duration = Duration::from_secs(8);
/// An app's only scaler keeps nobody else waiting.
const MAX_LONE_WAIT: Duration = Duration::from_secs(20);
/// A tick that is killed holds off the others for as long as its claim, which should be under two usual ticks.
const MAX_CLAIM: Duration = Duration::from_secs(28);

/// What came of a write that was sent.
pub struct Sent {
    pub result: Result<Written, Failure>,
    pub requests: u32,
}

/// By the scaler's index.
pub type Outcomes = HashMap<usize, Sent>;

pub fn write_timeout(read_timeout: Duration, scalers: usize) -> Duration {
    (read_timeout * 4).min(if scalers > 1 { MAX_SHARED_WAIT } else { MAX_LONE_WAIT })
}

/// The end of the time for which a tick claims the right to write.
#[derive(Clone, Copy)]
pub struct WriteDeadline {
    end: Instant,
    write_timeout: Duration,
}

impl WriteDeadline {
    /// The claim is part of the commit, so it must cover a slow commit as well as the writes after it.
    pub fn from_now(clients: &Clients) -> Self {
        let (commit, write_timeout) = (clients.read_timeout * 3, clients.write_timeout);
        Self { end: Instant::now() + (commit + START_WITHIN + write_timeout).min(MAX_CLAIM), write_timeout }
    }

    /// A second longer than what is left, because the store's clock reads in whole seconds.
    pub fn claim_length(self) -> Duration {
        self.end.saturating_duration_since(Instant::now()) + Duration::from_secs(1)
    }

    /// By when writes must start, so that they have a fair chance of an answer, and by when they must end.
    fn window(self) -> (Instant, Instant) {
        let start_by = (Instant::now() + START_WITHIN).min(self.end - self.write_timeout.min(MAX_SHARED_WAIT));
        (start_by, (start_by + self.write_timeout).min(self.end))
    }
}

pub async fn all(azure: &Azure, tick: &Tick<'_>, plans: &Plans, deadline: WriteDeadline) -> Outcomes {
    let planned = tick.scalers().zip(&plans.each).enumerate();
    let mut writes: Vec<_> = planned
        .filter_map(|(index, ((scaler, _, observed), plan))| {
            Some((index, scaler.target.as_ref()?, observed.reading.as_ref()?, plan.change?))
        })
        .collect();
    // Scale-outs go first, because if time runs out, a late scale-in costs only money.
    writes.sort_by_key(|(.., change)| !change.goes_out());
    let (start_by, end) = deadline.window();
    let sent = concurrent::run(writes, WIDTH, start_by, |(index, target, reading, change)| async move {
        let session = Session::new(azure, target, end);
        (index, Sent { result: session.scale(reading, change.to).await, requests: session.calls() })
    });
    sent.await.into_iter().collect()
}
