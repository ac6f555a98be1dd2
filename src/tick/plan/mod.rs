//! The third step of a tick: decides, and then puts the decision through the gates. It does no I/O and changes no state.

mod gates;

use super::budget;
use super::observe::Observed;
use super::record::Tick;
use super::starts;
use super::store::Store;
use crate::scaling::{Memory, Observation, Reason, propose};
use crate::settings::Scaler;
use crate::state::report::{Action, ScalerReport};
use crate::state::{Budget, Entry};
use crate::time::Time;
use gates::{GATES, Verdict};

/// What one scaler will do in this tick.
pub struct Plan {
    /// Its row of the report, as it stands before any write.
    pub row: ScalerReport,
    /// What the decision was given, if there was one.
    pub seen: Option<Observation>,
    /// The memory for the next tick.
    pub memory: Memory,
    pub change: Option<Change>,
}

#[derive(Clone, Copy, PartialEq)]
pub struct Change {
    pub from: u32,
    pub to: u32,
}

impl Change {
    fn between(from: u32, to: u32) -> Option<Self> {
        (from != to).then_some(Self { from, to })
    }

    pub fn goes_out(self) -> bool {
        self.to > self.from
    }

    pub fn added(self) -> u32 {
        self.to.saturating_sub(self.from)
    }

    /// The write requests that it takes: one for each execution of a job, and otherwise one in all.
    pub fn requests(self, scaler: &Scaler) -> u32 {
        if starts::are_used_by(scaler) { self.added() } else { 1 }
    }
}

/// Each scaler's plan, and whether they were made for a store that works.
pub struct Plans {
    pub each: Vec<Plan>,
    pub store: Store,
    has_writes: bool,
}

impl Plans {
    pub fn has_writes(&self) -> bool {
        self.has_writes
    }
}

/// All that a plan is made from.
struct Situation<'a> {
    scaler: &'a Scaler,
    entry: &'a Entry,
    observed: &'a Observed,
    /// What the plans before this one have left. `None` for a scaler with no target.
    budget: Option<&'a Budget>,
    store: &'a Store,
    now: Time,
}

impl Tick<'_> {
    pub fn plan(&self, store: Store) -> Plans {
        let (mut left, mut each, mut has_writes) = (self.base.budgets.clone(), Vec::new(), false);
        for (scaler, entry, observed) in self.scalers() {
            let budget = budget::of(&mut left, scaler);
            let plan =
                plan(&Situation { scaler, entry, observed, budget: budget.as_deref(), store: &store, now: self.now });
            if let (Some(change), Some(budget)) = (plan.change, budget) {
                budget.writes -= f64::from(change.requests(scaler));
                has_writes = true;
            }
            each.push(plan);
        }
        Plans { each, store, has_writes }
    }
}

fn plan(situation: &Situation) -> Plan {
    let Situation { scaler, entry, observed, now, .. } = *situation;
    let seen = observed.observation(scaler, entry, now).filter(|_| !observed.was_passed_over());
    let mut row = first_row(situation);
    let (mut memory, wanted) = match &seen {
        Some(seen) => {
            let (decision, memory) = propose(&scaler.policy, &entry.memory, seen);
            (row.reason, row.message) = (decision.reason, decision.message);
            (memory, Change::between(seen.replicas, decision.desired))
        }
        None => (entry.memory.clone(), None),
    };
    let change = pass_gates(situation, wanted, &mut row);
    if wanted.is_some() {
        memory.expect_nothing();
    }
    // A dry run reports the change that it does not make.
    let shown = if row.reason == Reason::DryRun { wanted } else { change };
    row.action = shown.map_or(Action::Hold, |change| Action::between(change.from, change.to));
    row.desired = shown.map(|change| change.to).or(row.current);
    if let Store::Down(error) = situation.store {
        row.add_error(error);
    }
    Plan { row, seen, memory, change }
}

/// The row with what was observed, and no decision yet.
fn first_row(&Situation { scaler, entry, observed, .. }: &Situation) -> ScalerReport {
    let mut row = ScalerReport::hold(&scaler.name, Reason::Deferred, String::new());
    row.target = Some(scaler.target.as_ref().map_or_else(|| "none".into(), ToString::to_string));
    (row.depth, row.ready) = (observed.demand.depth, entry.last_read.ready);
    let remembered = entry.memory.replicas().filter(|_| observed.was_passed_over() || !entry.last_read.has_failed());
    row.current = observed.reading.as_ref().map(|reading| reading.current).or(remembered);
    row.warnings = entry.last_read.warnings.iter().chain(&observed.demand.warning).cloned().collect();
    let errors = observed.demand.failure.iter().map(|failure| &failure.message).chain(&observed.failed_operation);
    errors.for_each(|error| row.add_error(error));
    if observed.demand.depth.is_none() && !observed.was_passed_over() {
        row.explain(Reason::DepthUnreadable, "the depth is unreadable");
    }
    row
}

/// Returns what is left of the change. Each gate that spoke has added its reason to the row.
fn pass_gates(situation: &Situation, mut change: Option<Change>, row: &mut ScalerReport) -> Option<Change> {
    for gate in GATES {
        let (why, left) = match gate(situation, change) {
            Verdict::Pass => continue,
            Verdict::Shrink(count, why) => (why, change.and_then(|change| Change::between(change.from, count))),
            Verdict::Hold(why) => (why, None),
        };
        row.explain(why.reason, &why.clause);
        why.error.iter().for_each(|error| row.add_error(error));
        change = Some(left?);
    }
    change
}
