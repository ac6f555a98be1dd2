//! Keeps requests inside Resource Manager's buckets, per subscription.
//!
//! Azure allows 250 reads at once and 25 a second, and 200 writes at once and 10 a second. We take four fifths,
//! which leaves room for reads that need extra pages, for `doctor`, and for a second instance.

use std::collections::BTreeMap;

use crate::settings::Scaler;
use crate::state::Budget;
use crate::time::Time;

pub const READS: f64 = 200.0;
const READS_PER_SECOND: f64 = 20.0;
const WRITES: f64 = 160.0;
const WRITES_PER_SECOND: f64 = 8.0;

pub type Budgets = BTreeMap<String, Budget>;

/// The scaler's budget, or `None` for one with no target.
pub fn of<'a>(budgets: &'a mut Budgets, scaler: &Scaler) -> Option<&'a mut Budget> {
    budgets.get_mut(&scaler.target.as_ref()?.id.subscription)
}

pub fn refill(budgets: &mut Budgets, scalers: &[Scaler], now: Time) {
    for budget in budgets.values_mut() {
        let seconds = now.since(budget.at).as_secs_f64();
        budget.reads = (budget.reads + seconds * READS_PER_SECOND).clamp(-READS, READS);
        budget.writes = (budget.writes + seconds * WRITES_PER_SECOND).clamp(-WRITES, WRITES);
        budget.at = now;
        super::backoff::expire(&mut budget.backoff, now);
    }
    budgets.retain(|_, budget| budget.backoff.is_some() || budget.reads < READS || budget.writes < WRITES);
    for target in scalers.iter().filter_map(|scaler| scaler.target.as_ref()) {
        if !budgets.contains_key(&target.id.subscription) {
            budgets.insert(
                target.id.subscription.clone(),
                Budget { at: now, reads: READS, writes: WRITES, backoff: None },
            );
        }
    }
}

/// Earns nothing for the time that requests took: Azure's bucket may have been full until they arrived.
pub fn skip_to(budgets: &mut Budgets, now: Time) {
    budgets.values_mut().for_each(|budget| budget.at = now);
}
