//! Lets a burst of requests to one server begin on a few connections, and opens more only if those cannot keep up.
//!
//! Opening a connection costs more CPU than a request on an open one, and each holds memory. Without this, a tick
//! that reads 100 queues would open 100 connections to a server that could have answered them all on a few.

use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::Duration;

use tokio::sync::{Semaphore, SemaphorePermit};
use tokio::time::{Instant, timeout_at};

const FIRST_WIDTH: usize = 8;
/// After each `STEP` in which the line of waiting requests did not halve, the number that may run at once is multiplied
/// by `GROWTH`. So slow or hanging requests hold up the others for well under a second.
const STEP: Duration = Duration::from_millis(250);
const GROWTH: usize = 4;
/// A line this long gets more connections at once. They pay for themselves, because their replies come in larger
/// batches, so the process wakes less often.
const LONG_LINE: usize = 100;
/// Waking up costs about as much CPU as reading a reply. So while a burst is narrow, replies are left to gather for this
/// long, and are read together.
const GATHERING: Duration = Duration::from_millis(4);
/// Replies that follow each other within this time keep the process awake, so a pause would only hold up the line.
const CLOSE_BEHIND: Duration = Duration::from_micros(500);

pub struct Ramp {
    turns: Semaphore,
    step: Mutex<Step>,
}

struct Step {
    began: Instant,
    /// How many requests may run at once.
    width: usize,
    /// A request that gave up waiting is still counted, which can only make the ramp widen sooner.
    waiting: usize,
    most_waiting: usize,
    last_reply: Instant,
}

impl Ramp {
    pub fn new() -> Self {
        let now = Instant::now();
        let step = Step { began: now, width: FIRST_WIDTH, waiting: 0, most_waiting: 0, last_reply: now };
        Self { turns: Semaphore::new(FIRST_WIDTH), step: step.into() }
    }

    /// The request may run for as long as it holds the result.
    pub async fn turn(&self) -> Option<SemaphorePermit<'_>> {
        if let Ok(turn) = self.turns.try_acquire() {
            return Some(turn);
        }
        self.join_line();
        let mut turn = std::pin::pin!(self.turns.acquire());
        loop {
            if let Ok(turn) = timeout_at(self.widen_if_due(), &mut turn).await {
                self.step().waiting -= 1;
                return turn.ok();
            }
        }
    }

    /// Call this when a reply has come. It blocks the thread on purpose: during an asynchronous sleep, each further reply
    /// would still wake the process.
    pub fn let_replies_gather(&self) {
        if self.may_pause() {
            std::thread::sleep(GATHERING);
        }
        self.step().last_reply = Instant::now();
    }

    /// A lone request is never delayed, and neither is a burst that has fallen behind.
    fn may_pause(&self) -> bool {
        let step = self.step();
        step.waiting > 0 && step.width == FIRST_WIDTH && step.last_reply.elapsed() > CLOSE_BEHIND
    }

    fn join_line(&self) {
        let mut step = self.step();
        step.waiting += 1;
        step.most_waiting = step.most_waiting.max(step.waiting);
        if step.waiting == LONG_LINE && step.width == FIRST_WIDTH {
            self.widen(&mut step);
        }
    }

    fn widen(&self, step: &mut Step) {
        self.turns.add_permits(step.width * (GROWTH - 1));
        step.width *= GROWTH;
    }

    /// Returns when the next step is due.
    fn widen_if_due(&self) -> Instant {
        let mut step = self.step();
        if step.began.elapsed() >= STEP {
            // A line that has halved will be gone in one more step, without any new connection.
            if step.waiting * 2 > step.most_waiting {
                self.widen(&mut step);
            }
            (step.began, step.most_waiting) = (Instant::now(), step.waiting);
        }
        step.began + STEP
    }

    fn step(&self) -> MutexGuard<'_, Step> {
        self.step.lock().unwrap_or_else(PoisonError::into_inner)
    }
}

#[cfg(test)]
mod tests {
    use futures::future::join_all;
    use tokio::time::{advance, sleep};

    use super::*;

    /// The milliseconds after which each request began.
    async fn starts(requests: usize, each_takes: Duration) -> Vec<u128> {
        let (ramp, began) = (Ramp::new(), Instant::now());
        let request = async |_| {
            let (_turn, started) = (ramp.turn().await, began.elapsed());
            sleep(each_takes).await;
            started.as_millis()
        };
        join_all((0..requests).map(request)).await
    }

    #[tokio::test(start_paused = true)]
    async fn quick_requests_run_eight_at_a_time_unless_their_line_is_long() {
        let short = starts(107, Duration::from_millis(10)).await;
        assert_eq!((short[7], short[8], short[106]), (0, 10, 130));
        let long = starts(108, Duration::from_millis(10)).await;
        assert_eq!((long[31], long[32], long[107]), (0, 10, 30));
    }

    #[tokio::test(start_paused = true)]
    async fn a_line_that_halves_in_a_step_gets_no_more_connections_and_a_slower_one_does() {
        let halving = starts(104, Duration::from_millis(40)).await;
        assert_eq!((halving[55], halving[56], halving[103]), (240, 280, 480));
        let slower = starts(104, Duration::from_millis(60)).await;
        assert_eq!((slower[39], slower[40], slower[63], slower[64]), (240, 250, 250, 300));
    }

    #[tokio::test(start_paused = true)]
    async fn replies_gather_only_while_a_narrow_burst_has_a_line_and_once_for_those_that_came_together() {
        async fn pauses(requests: usize, each_takes: Duration) -> usize {
            let ramp = Ramp::new();
            let request = async |_| {
                let _turn = ramp.turn().await;
                sleep(each_takes).await;
                let pauses = ramp.may_pause();
                ramp.let_replies_gather();
                usize::from(pauses)
            };
            join_all((0..requests).map(request)).await.into_iter().sum()
        }
        assert_eq!(pauses(8, Duration::from_millis(10)).await, 0);
        assert_eq!(pauses(32, Duration::from_millis(10)).await, 3);
        assert_eq!(pauses(100, Duration::from_millis(300)).await, 0);
        assert_eq!(pauses(500, Duration::from_millis(300)).await, 0);
    }

    #[tokio::test(start_paused = true)]
    async fn a_steady_stream_of_replies_is_never_paused_and_a_trickle_is() {
        let ramp = Ramp::new();
        ramp.join_line();
        for _ in 0..50 {
            advance(Duration::from_micros(200)).await;
            assert!(!ramp.may_pause());
            ramp.let_replies_gather();
        }
        advance(Duration::from_millis(1)).await;
        assert!(ramp.may_pause());
    }

    #[tokio::test(start_paused = true)]
    async fn hanging_requests_hold_up_the_others_for_half_a_second() {
        let short = starts(100, Duration::from_secs(60)).await;
        assert_eq!((short[8], short[31], short[32], short[99]), (250, 250, 500, 500));
        let long = starts(128, Duration::from_secs(60)).await;
        assert_eq!((long[8], long[31], long[32], long[127]), (0, 0, 250, 250));
    }
}
