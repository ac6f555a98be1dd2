//! The verdicts on Service Bus, where each give-back uses up one of a message's deliveries, and the last dead-letters it.
//!
//! A failure that has a witness is the message's own, so the message goes back. Any other stays locked and is tried again
//! here. It goes back only now and then, so that a broken worker cannot keep it, and a lone bad one ends as a dead letter.

use std::time::Duration;

use tokio::time::Instant;
use values::fingerprint;

use super::{FAILING_MESSAGES, Health, MAX_EXTRA_TRY_DELAY, MAX_RETRY_DELAY, PAUSE_STEP, Start, Verdict};

/// An entity's `MaxDeliveryCount`, unless its owner has changed that.
const USUAL_DELIVERIES: u64 = 10;
/// The hold triples with each delivery. The usual number then lasts about 100 minutes, or six hours on a worker in doubt.
const FIRST_HOLD: Duration = Duration::from_secs(30);
const MAX_HOLD: Duration = Duration::from_secs(810);
const MAX_HOLD_IN_DOUBT: Duration = Duration::from_secs(3600);
/// A hold is shorter by up to this share.
const HOLD_SPREAD: f64 = 0.1;
/// A failing worker keeps each message that it takes, so its pause between takes doubles, up to this.
const MAX_PAUSE: Duration = Duration::from_secs(120);
/// A call that waits for a message has been answered within this time.
const MAX_CALL_TIME: Duration = Duration::from_secs(6);
/// Every idle worker asks for a message at least once in this time.
const STAND_BACK: Duration = Duration::from_secs(12);

/// One delivery of a message to this worker.
#[derive(Clone, Copy)]
pub struct Delivery {
    /// From 1.
    pub number: u64,
    /// How often the job has run again in it.
    pub reruns: u64,
    pub began: Instant,
    pub retry_delay: Duration,
}

impl Delivery {
    /// The wait before a bad message goes back. It grows only for one that the broker will not dead-letter soon.
    pub fn last_wait(self) -> Duration {
        let extra = self.number.saturating_sub(USUAL_DELIVERIES);
        if extra == 0 { self.retry_delay } else { self.doubled(extra, MAX_RETRY_DELAY) }
    }

    fn doubled(self, times: u64, longest: Duration) -> Duration {
        let first = self.retry_delay.max(Duration::from_secs(1));
        first.saturating_mul(1 << times.min(20)).min(longest.max(first))
    }
}

impl Health {
    pub fn locked(&mut self, now: Instant) {
        let doublings = self.streak().saturating_sub(FAILING_MESSAGES).min(20);
        self.paused_until = Some(now + PAUSE_STEP.saturating_mul(1 << doublings).min(MAX_PAUSE));
    }

    /// An unlocked message is first in line. Unless it is known to be bad, another worker should be the one to try it.
    /// Returns how long to wait before unlocking it, so that a call of this worker's own is not there to receive it.
    pub fn stand_back(&mut self, id: &str, now: Instant) -> Duration {
        if self.suspects.get(id).is_none_or(|suspect| suspect.witnesses_needed == 0) {
            return Duration::ZERO;
        }
        self.stands_back_until = Some(now + MAX_CALL_TIME + STAND_BACK);
        MAX_CALL_TIME
    }

    pub fn failed_in(&mut self, delivery: Delivery, id: &str, start: Start, now: Instant) -> Verdict {
        self.note_failure(id, now);
        let is_failing = self.is_failing();
        self.is_in_doubt |= is_failing;
        if start.has_witnesses && start.follows_success && !is_failing {
            self.expect_back(id, now + delivery.last_wait());
            return Verdict::GiveBack(delivery.last_wait());
        }
        let longest = if self.is_in_doubt { MAX_HOLD_IN_DOUBT } else { MAX_HOLD };
        let hold = FIRST_HOLD.saturating_mul(3u32.pow(delivery.number.clamp(1, 10) as u32 - 1)).min(longest);
        // Two workers that took their messages together would otherwise always stand back together, and swap none.
        let spread = f64::from(fingerprint(&format!("{} {id}", delivery.number)) % 100) / 100.0;
        let hold = hold.mul_f64(1.0 - HOLD_SPREAD * spread);
        let left = (delivery.began + hold).saturating_duration_since(now);
        let delay = delivery.doubled(delivery.reruns, MAX_EXTRA_TRY_DELAY);
        self.expect_back(id, now + delay);
        if delay < left { Verdict::Keep(delay) } else { Verdict::GiveBack(left.max(delivery.retry_delay)) }
    }
}
