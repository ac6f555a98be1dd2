//! Lets a burst of requests to one server begin on a few connections, and opens more only if those cannot keep up.
//!
//! Opening a connection costs more CPU than a request on an open one, and each holds memory. Without this, a tick
//! that reads 100 queues would open 100 connections to a server that could have answered them all on a few.

use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::{Instant, timeout_at};

const FIRST_WIDTH: usize = 8;
/// While requests wait, the number that may run at once is multiplied by `GROWTH` after each `STEP`. So slow or
/// hanging requests hold up the others for well under a second.
const STEP: Duration = Duration::from_millis(250);
const GROWTH: usize = 4;

pub struct Ramp {
    turns: Semaphore,
    /// How many requests may run at once, and since when.
    width: Mutex<(usize, Instant)>,
}

impl Ramp {
    pub fn new() -> Self {
        Self { turns: Semaphore::new(FIRST_WIDTH), width: Mutex::new((FIRST_WIDTH, Instant::now())) }
    }

    /// The request may run for as long as it holds the result.
    pub async fn turn(&self) -> Option<SemaphorePermit<'_>> {
        if let Ok(turn) = self.turns.try_acquire() {
            return Some(turn);
        }
        let mut turn = std::pin::pin!(self.turns.acquire());
        loop {
            if let Ok(turn) = timeout_at(self.widen_if_due(), &mut turn).await {
                return turn.ok();
            }
        }
    }

    /// Returns when the next step is due.
    fn widen_if_due(&self) -> Instant {
        let (width, since) = &mut *self.width.lock().unwrap_or_else(PoisonError::into_inner);
        if since.elapsed() >= STEP {
            self.turns.add_permits(*width * (GROWTH - 1));
            (*width, *since) = (*width * GROWTH, Instant::now());
        }
        *since + STEP
    }
}

#[cfg(test)]
mod tests {
    use futures::future::join_all;
    use tokio::time::sleep;

    use super::*;

    /// The milliseconds after which each of 128 requests began.
    async fn starts(each_takes: Duration) -> Vec<u128> {
        let (ramp, began) = (Ramp::new(), Instant::now());
        let request = async |_| {
            let (_turn, started) = (ramp.turn().await, began.elapsed());
            sleep(each_takes).await;
            started.as_millis()
        };
        join_all((0..128).map(request)).await
    }

    #[tokio::test(start_paused = true)]
    async fn quick_requests_run_eight_at_a_time() {
        let starts = starts(Duration::from_millis(10)).await;
        assert_eq!((starts[7], starts[8], starts[127]), (0, 10, 150));
    }

    #[tokio::test(start_paused = true)]
    async fn hanging_requests_hold_up_the_others_for_half_a_second() {
        let starts = starts(Duration::from_secs(60)).await;
        assert_eq!((starts[8], starts[31], starts[32], starts[127]), (250, 250, 500, 500));
    }
}
