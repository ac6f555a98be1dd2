//! The third step of a tick: decides, and then puts the decision through the gates. It does no I/O and changes no state.

mod account;
mod gates;
pub mod held_back;
mod order;
pub mod watch;

use std::collections::HashMap;

use scaling::alerts::Watch;
use scaling::{Decision, Memory, Observation, Pause, Reason, propose};
use values::time::Time;

pub use account::Account;
pub use gates::MAX_OPERATION_TIME;
pub use order::{Change, Order, Take};

use super::drain::{self, Draining, Moves};
use super::observe::Observed;
use super::store::Store;
use super::{Tick, budget, starts};
use crate::settings::Scaler;
use crate::state::{Backoff, Entry, HeldBack};
use gates::{GATES, Verdict};

/// What one scaler will do in this tick.
pub struct Plan {
    pub order: Option<Order>,
    /// What to write to the workers' blobs, beside the marks that a removal needs.
    pub moves: Moves,
    pub account: Account,
    /// What the decision was given, if there was one.
    pub seen: Option<Observation>,
    /// The replicas that the work asks for, by that decision.
    pub needed: Option<u32>,
    /// The memory for the next tick.
    pub memory: Memory,
    pub held_back: Option<HeldBack>,
    pub watch: Watch,
}

impl Plan {
    pub fn has_writes(&self) -> bool {
        self.order.as_ref().is_some_and(|order| order.requests() > 0) || !self.moves.is_empty()
    }
}

/// Each scaler's plan, and whether they were made for a store that works.
pub struct Plans {
    pub each: Vec<Plan>,
    pub store: Store,
}

impl Plans {
    pub fn has_writes(&self) -> bool {
        self.each.iter().any(Plan::has_writes)
    }
}

/// All that a plan is made from.
struct Situation<'a> {
    scaler: &'a Scaler,
    entry: &'a Entry,
    observed: &'a Observed,
    /// A `Retry-After` for the target's whole subscription.
    subscription_backoff: Option<&'a Backoff>,
    /// This scaler's share of the write requests that the plans before it have left.
    writes: u32,
    store: &'a Store,
    now: Time,
}

impl Tick<'_> {
    pub fn plan(&self, store: Store) -> Plans {
        // A job takes a request for each start, so jobs are planned last, and share out what the others have left.
        let shares = |scaler, observed: &Observed| starts::are_used_by(scaler) && observed.target.reading.is_some();
        let mut order: Vec<_> = self.scalers().enumerate().collect();
        order.sort_by_key(|(_, (scaler, _, observed))| shares(scaler, observed).then_some(observed.demand.depth));
        let mut sharers: HashMap<&str, u32> = HashMap::new();
        for (scaler, ..) in self.scalers().filter(|(scaler, _, observed)| shares(scaler, observed)) {
            scaler.target.iter().for_each(|target| *sharers.entry(&target.id.subscription).or_default() += 1);
        }

        let mut left = self.base.budgets.clone();
        let mut planned = Vec::with_capacity(order.len());
        for (index, (scaler, entry, observed)) in order {
            let target = scaler.target.as_ref();
            let mut writes = u32::MAX;
            if let Some(target) = target.filter(|_| observed.target.reading.is_some()) {
                let sharers = sharers.get_mut(&*target.id.subscription).filter(|_| shares(scaler, observed));
                let among = sharers.map_or(1, |sharers| std::mem::replace(sharers, *sharers - 1));
                writes = budget::writes_left(&left, target).div_ceil(among);
            }
            let subscription_backoff = target.and_then(|target| budget::subscription_backoff(&left, target));
            let plan = plan(&Situation {
                scaler,
                entry,
                observed,
                subscription_backoff,
                writes,
                store: &store,
                now: self.now,
            });
            if let (Some(order), Some(target)) = (&plan.order, target) {
                budget::spend_writes(&mut left, target, order.requests(), self.now);
            }
            planned.push((index, plan));
        }
        planned.sort_unstable_by_key(|(index, _)| *index);
        Plans { each: planned.into_iter().map(|(_, plan)| plan).collect(), store }
    }
}

fn plan(situation: &Situation) -> Plan {
    let Situation { scaler, entry, observed, store, now, .. } = *situation;
    let seen = observed.observation(scaler, entry, now).filter(|_| !observed.was_passed_over());
    let (decision, memory) = seen.as_ref().map(|seen| propose(&scaler.policy, &entry.memory, seen)).unzip();
    let memory = memory.unwrap_or_else(|| entry.memory.clone());
    let held_back = held_back::update(situation, seen.as_ref().zip(decision.as_ref()));
    let watch = watch::update(situation, seen.as_ref().zip(decision.as_ref()));
    let counts = observed.target.count.zip(decision.as_ref().map(|decision| decision.desired));
    let store_is_up = *store == Store::Up;
    let is_held_down = |reason| matches!(reason, Reason::PausedOut | Reason::ScaleOutDelay | Reason::StepOutLimit);
    let wants_more = decision.as_ref().is_some_and(|decision| is_held_down(decision.reason));
    let draining = scaler.drain.zip(entry.drain.as_ref()).filter(|_| scaler.policy.drains).map(|(settings, memory)| {
        let count = observed.target.count.unwrap_or(0);
        // With no decision there is no change, but parked workers are still released.
        let desired = counts.map_or(observed.serving().unwrap_or(0), |(_, desired)| desired);
        Draining { scaler, settings, entry, memory, observed, count, desired, wants_more, store_is_up, now }
    });
    let wanted = match &draining {
        Some(draining) => draining.wanted(),
        None => {
            // With no replica the decision sees no scale-in, so it has not waited out the delay.
            let is_idle =
                !wants_more && memory.has_been_idle_for(scaler.policy.scale_in_delay.unwrap_or_default(), now);
            counts.and_then(|(count, desired)| undrained_change(situation, count, desired, is_idle))
        }
    };

    let needed = decision.as_ref().and_then(|decision| decision.needed);
    let mut account = first_account(observed, decision);
    let allowed = pass_gates(situation, wanted, &mut account);
    let (moves, order) = match draining {
        Some(draining) => draining.moves(allowed, &mut account),
        None => {
            let moves = drain::release::all(scaler, entry, observed, store_is_up, &mut account);
            (moves, allowed.map(|change| order_for(situation, change)))
        }
    };
    Plan { order, moves, account, seen, needed, memory, held_back, watch }
}

fn order_for(at: &Situation, change: Change) -> Order {
    match at.scaler.target {
        None => Order::Advise(change),
        Some(_) if starts::are_used_by(at.scaler) => {
            Order::Start(change, starts::names(at.scaler, &at.entry.writes.starts, change.added(), at.now))
        }
        Some(_) => Order::Scale(change),
    }
}

/// The count is written as a whole, so it keeps room for the broken instances until no replica is wanted at all.
fn undrained_change(at: &Situation, count: u32, desired: u32, is_idle: bool) -> Option<Change> {
    let broken = at.observed.target.broken;
    let serving = count - broken.all;
    let to = match desired {
        0 if serving > 0 || is_idle || at.scaler.policy.pause == Pause::At(0) => 0,
        _ if desired <= serving => desired + broken.all,
        _ => highest_count(at.scaler, at.entry, desired, broken.stopped).max(count).min(desired + broken.all),
    };
    Change::between(count, to)
}

/// The most that may be ordered. Instances that are `stopped` cost next to nothing, so the maximum leaves them out.
pub fn highest_count(scaler: &Scaler, entry: &Entry, desired: u32, stopped: u32) -> u32 {
    let allowed = scaler.policy.max.max(desired).saturating_add(stopped);
    allowed.min(entry.last_read.highest.unwrap_or(u32::MAX))
}

/// The decision's own words, before any gate has spoken.
fn first_account(observed: &Observed, decision: Option<Decision>) -> Account {
    let mut account = Account::new();
    if let Some(Decision { reason, message, .. }) = decision {
        account.explain(reason, message);
        if reason == Reason::DepthPartial && observed.demand.is_whole() {
            let clause =
                "the closed entity's messages may still be in flight, until it has been closed for BUSY_TIMEOUT";
            account.explain(Reason::Busy, clause);
        }
    } else if observed.demand.depth.is_none() && !observed.was_passed_over() {
        account.explain(Reason::DepthUnreadable, "the depth is unreadable");
    }
    if observed.target.broken.all > 0 {
        account.remark(format!("{} evicted or failed, and not counted as replicas", observed.target.broken.all));
    }
    account
}

/// Returns what is left of the change. Each gate that spoke has added its reason to the account.
fn pass_gates(situation: &Situation, mut change: Option<Change>, account: &mut Account) -> Option<Change> {
    for gate in GATES {
        let (why, left) = match gate(situation, change) {
            Verdict::Pass => continue,
            Verdict::Shrink(count, why) => (why, change.and_then(|change| Change::between(change.from, count))),
            Verdict::Hold(why) => (why, None),
            Verdict::Pretend(why) => {
                account.change = change;
                (why, None)
            }
        };
        account.explain(why.reason, why.clause);
        account.errors.extend(why.error);
        change = Some(left?);
    }
    account.change = change;
    change
}
