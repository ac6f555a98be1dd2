//! The depth policy: one replica for so many messages.

use super::{Decision, Reason};
use crate::display::format::count;

#[derive(Clone, Debug, PartialEq)]
pub struct Backlog {
    pub queue_length: u32,
    /// In thousandths, so that the edge of the band is exact.
    pub tolerance: u32,
}

impl Backlog {
    pub(super) fn recommend(&self, depth: u64, current: u32) -> Decision {
        let per_replica = u64::from(self.queue_length);
        // Divide before narrowing: real queues pass 2^32 messages.
        let needed = u32::try_from(depth.div_ceil(per_replica)).unwrap_or(u32::MAX);
        let verb = if depth == 1 { "needs" } else { "need" };
        let sum =
            format!("{} at {per_replica} per replica {verb} {}", count(depth, "message"), count(needed, "replica"));

        let served = u128::from(current) * u128::from(per_replica);
        let tolerated = u128::from(depth).abs_diff(served) * 1000 <= served * u128::from(self.tolerance);
        if needed == current {
            Decision::new(current, Reason::Steady, sum)
        } else if tolerated {
            let share = f64::from(self.tolerance) / 10.0;
            Decision::new(current, Reason::WithinTolerance, format!("{sum}, within {share}% of what {current} serve"))
        } else {
            Decision::new(needed, if needed > current { Reason::Backlog } else { Reason::LowDemand }, sum)
        }
    }
}
