//! The depth policy: one replica for every `QUEUE_LENGTH` messages.

use std::cmp::Ordering;

use super::activity::narrow;
use super::{Decision, Reason};
use crate::display::format::count;

#[derive(Clone, Debug, PartialEq)]
pub struct Backlog {
    pub queue_length: u32,
    /// In thousandths, so that the edge of the band is exact.
    pub tolerance: u32,
}

impl Backlog {
    pub(super) fn needs(&self, messages: u64) -> u32 {
        // Real queues can pass 2^32 messages, so the division comes before the narrowing.
        narrow(messages.div_ceil(self.queue_length.into()))
    }

    /// Keeps the current count while the messages are within the tolerance of what it serves.
    pub(super) fn recommend(&self, messages: u64, current: u32) -> Decision {
        let exact = self.recommend_beside(0, messages, current);
        let served = u128::from(current) * u128::from(self.queue_length);
        let tolerated = u128::from(messages).abs_diff(served) * 1000 <= served * u128::from(self.tolerance);
        if exact.desired == current || !tolerated {
            return exact;
        }
        let percent = f64::from(self.tolerance) / 10.0;
        let message = format!("{}, within {percent}% of what {current} serve", exact.message);
        Decision::new(current, Reason::WithinTolerance, message)
    }

    /// The replicas for these messages plus `busy` that cannot take any of them, with no tolerance.
    pub(super) fn recommend_beside(&self, busy: u32, messages: u64, current: u32) -> Decision {
        let needed = self.needs(messages);
        let verb = if messages == 1 { "needs" } else { "need" };
        let mut message = format!(
            "{} at {} per replica {verb} {}",
            count(messages, "message"),
            self.queue_length,
            count(needed, "replica")
        );
        if busy > 0 {
            message.push_str(&format!(" beside the {busy} busy"));
        }
        let desired = needed.saturating_add(busy);
        let reason = match desired.cmp(&current) {
            Ordering::Greater => Reason::Backlog,
            Ordering::Equal => Reason::Steady,
            Ordering::Less => Reason::LowDemand,
        };
        Decision::new(desired, reason, message)
    }
}
