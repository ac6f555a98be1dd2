//! The fifth step of a tick: sends the writes that the plans name. It makes no choices, and sends each write once.

use std::collections::HashMap;
use std::time::Duration;

use tokio::time::Instant;

use super::plan::Plans;
use super::record::Tick;
use crate::azure::targets::{Session, Written};
use crate::azure::{Azure, Failure, concurrent};

const WIDTH: usize = 64;

/// What came of each write that was sent, by the scaler's index.
pub type Outcomes = HashMap<usize, Result<Written, Failure>>;

/// The stretch of time for which a tick claims the right to write.
#[derive(Clone, Copy)]
pub struct WriteDeadline {
    start_by: Instant,
    end: Instant,
}

/// An App Service plan takes about five seconds to answer a write.
pub fn write_timeout(read_timeout: Duration) -> Duration {
    (read_timeout * 4).min(Duration::from_secs(20))
}

impl WriteDeadline {
    /// A write starts only if its time limit ends before the claim does.
    pub fn from_now(read_timeout: Duration) -> Self {
        let start_by = Instant::now() + (read_timeout * 2).clamp(Duration::from_secs(2), Duration::from_secs(8));
        Self { start_by, end: start_by + write_timeout(read_timeout) }
    }

    /// A second longer than what is left, because the store's clock reads in whole seconds.
    pub fn claim_length(self) -> Duration {
        self.end.saturating_duration_since(Instant::now()) + Duration::from_secs(1)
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
    let sent = concurrent::run(writes, WIDTH, deadline.start_by, |(index, target, reading, change)| async move {
        (index, Session::new(azure, target, deadline.end).scale(reading, change.to).await)
    });
    sent.await.into_iter().collect()
}
