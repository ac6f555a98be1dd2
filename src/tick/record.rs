//! Makes the state that a tick stores, from the state that it observed, its plans, and what came of their writes.
//!
//! The commit and the record both start from the same base, so a write that did not happen leaves nothing to take back.

use super::budget::{self, Budgets};
use super::execute::{Outcomes, Sent, WriteDeadline};
use super::observe::Observed;
use super::plan::MAX_OPERATION_TIME;
use super::plan::{Change, Plan, Plans, held_back};
use super::{backoff, starts};
use crate::azure::targets::Written;
use crate::azure::{Failure, Fault};
use crate::scaling::Reason;
use crate::settings::{Scaler, Settings};
use crate::state::report::{Action, Identity, Report, ScalerReport};
use crate::state::{self, Entry, Operation, State, Wait};
use crate::time::Time;

/// All that a tick knows once it has observed. Nothing in it changes after that.
pub struct Tick<'a> {
    pub settings: &'a Settings,
    /// The loaded state, with what the observing taught.
    pub base: State,
    pub observed: Vec<Observed>,
    /// The time of the decisions.
    pub now: Time,
    pub identity: Identity,
    pub warnings: Vec<String>,
}

/// Where a planned write stands.
#[derive(Clone, Copy)]
enum Write<'a> {
    /// It is about to be sent. A tick that is killed leaves this behind, and the next read settles it.
    Pending,
    NotSent,
    /// With the number of requests that it took.
    Accepted(&'a Written, u32),
    Failed(&'a Failure, u32),
}

impl Tick<'_> {
    pub fn scalers(&self) -> impl Iterator<Item = (&Scaler, &Entry, &Observed)> {
        let scalers = self.settings.scalers.iter().zip(&self.base.scalers).zip(&self.observed);
        scalers.map(|((scaler, entry), observed)| (scaler, entry, observed))
    }

    /// The state to commit before any write is sent. If there are writes, it claims the time to send them.
    pub fn pending(&self, plans: &Plans, deadline: WriteDeadline) -> State {
        let mut state = self.state_after(plans, |_| Write::Pending, self.now);
        state.claim = plans.has_writes().then(|| Wait::new(self.now, deadline.claim_length()));
        state
    }

    /// The state to store once the writes are over, which was at `ended`.
    pub fn recorded(&self, plans: &Plans, outcomes: &Outcomes, ended: Time) -> State {
        let write = |index| match outcomes.get(&index) {
            Some(Sent { result: Ok(written), requests }) => Write::Accepted(written, *requests),
            Some(Sent { result: Err(failure), requests }) => Write::Failed(failure, *requests),
            None => Write::NotSent,
        };
        let mut state = self.state_after(plans, write, ended);
        budget::skip_to(&mut state.budgets, ended);
        state
    }

    fn state_after<'a>(&self, plans: &Plans, write: impl Fn(usize) -> Write<'a>, ended: Time) -> State {
        let mut state = State::default();
        (state.woken, state.budgets) = (self.base.woken, self.base.budgets.clone());
        let mut rows = Vec::with_capacity(plans.each.len());
        for (index, ((scaler, base, observed), plan)) in self.scalers().zip(&plans.each).enumerate() {
            let step = Step { scaler, observed, plan, write: write(index), decided: self.now, ended };
            let (mut entry, mut row) = (step.entry_after(base, &mut state.budgets), step.row());
            if step.is_final() {
                let overdue = held_back::error(entry.held_back, &row, self.now).filter(|_| !row.applied);
                overdue.iter().for_each(|error| row.add_error(error));
                entry.history.record(&row, self.now, plans.each.len());
            }
            state.scalers.push(entry);
            rows.push(row);
        }
        state.scalers.extend(self.base.scalers.iter().skip(rows.len()).cloned());
        state.report = Report {
            time: Some(self.now.second()),
            identity: Some(self.identity.clone()),
            error: plans.store.error().map(String::from),
            warnings: self.settings.warnings.iter().chain(&self.warnings).cloned().collect(),
            scalers: rows.into_iter().chain(broken_rows(self.settings)).collect(),
        };
        state
    }
}

/// The rows of the scalers whose own settings are wrong.
pub fn broken_rows(settings: &Settings) -> impl Iterator<Item = ScalerReport> {
    settings.broken.iter().map(|broken| ScalerReport {
        error: Some(broken.errors.join("; ")),
        ..ScalerReport::hold(&broken.name, Reason::BadSettings, "its settings are wrong, so it writes nothing".into())
    })
}

/// One scaler's plan, and where its write stands.
struct Step<'a> {
    scaler: &'a Scaler,
    observed: &'a Observed,
    plan: &'a Plan,
    write: Write<'a>,
    decided: Time,
    ended: Time,
}

impl Step<'_> {
    fn is_final(&self) -> bool {
        self.plan.change.is_none() || self.scaler.target.is_none() || !matches!(self.write, Write::Pending)
    }

    fn entry_after(&self, base: &Entry, budgets: &mut Budgets) -> Entry {
        let mut entry = Entry { memory: self.plan.memory.clone(), held_back: self.plan.held_back, ..base.clone() };
        let Some(change) = self.plan.change else { return entry };
        let Some(target) = &self.scaler.target else {
            // With no target, a change is applied by remembering it.
            entry.memory.ask(change.to, self.decided);
            entry.memory.confirm();
            return entry;
        };
        let requests = match self.write {
            Write::Pending => change.requests(self.scaler),
            Write::NotSent => 0,
            Write::Accepted(_, requests) | Write::Failed(_, requests) => requests,
        };
        budget::spend_writes(budgets, target, requests, self.ended);
        match self.write {
            Write::Accepted(written, _) => self.note_accepted(&mut entry, change, written),
            Write::Pending => self.note_unsettled(&mut entry, change),
            Write::Failed(failure, _) if failure.may_have_landed() => self.note_unsettled(&mut entry, change),
            Write::Failed(..) | Write::NotSent => {}
        }
        if let Some((failure, unmade)) = self.failure(change) {
            let budget = budget::of_subscription(budgets, target, self.ended);
            backoff::write_failed(&mut entry, budget, unmade.added(), failure, self.ended);
        }
        entry
    }

    /// What ended the write, and the part of the change that was left unmade.
    fn failure(&self, change: Change) -> Option<(&Failure, Change)> {
        match self.write {
            Write::Failed(failure, _) => Some((failure, change)),
            Write::Accepted(written, _) => {
                Some((written.stopped_by.as_ref()?, Change { from: written.reached, ..change }))
            }
            Write::Pending | Write::NotSent => None,
        }
    }

    /// The write may land or not, so it counts wherever that is the safer guess.
    fn note_unsettled(&self, entry: &mut Entry, change @ Change { from, to }: Change) {
        entry.memory.ask(to, self.decided);
        entry.operation.get_or_insert(Operation { from, to, poll_url: None, unseen_since: None });
        entry.went_in_to = None;
        if starts::are_used_by(self.scaler) {
            self.note_starts(entry, vec![None; change.added() as usize], self.decided);
        }
        self.note_pace(entry, change);
    }

    fn note_accepted(&self, entry: &mut Entry, change: Change, written: &Written) {
        let (from, to) = (change.from, written.reached);
        // It is stamped with the decision's time, as `replay` would stamp it.
        entry.memory.ask(to, self.decided);
        entry.memory.confirm();
        // It is kept even with nothing to poll, so that the next tick reads the target and sees the count for itself.
        entry.operation = written.stopped_by.is_none().then(|| Operation {
            from,
            to,
            poll_url: written.poll_url.clone(),
            unseen_since: Some(self.ended),
        });
        (entry.went_in_to, entry.last_read.lower) = ((to < from).then_some(to), None);
        // A target that is stuck on "busy" stays so after our write, and the next change must not wait all over again.
        entry.busy_since.take_if(|since| self.decided.since(*since) < MAX_OPERATION_TIME);
        // Runs may end before any read shows them, so a start is the only sign of progress.
        entry.held_back.take_if(|_| written.started.iter().any(Option::is_some));
        self.note_starts(entry, written.started.clone(), self.ended);
        self.note_pace(entry, change);
    }

    fn note_starts(&self, entry: &mut Entry, names: Vec<Option<String>>, at: Time) {
        let listed = self.observed.reading.as_ref().map_or(&[][..], |reading| &reading.runs);
        starts::add(&mut entry.starts, names, listed, at);
    }

    fn note_pace(&self, entry: &mut Entry, Change { from, to }: Change) {
        if self.scaler.target.as_ref().is_some_and(|target| target.profile().pace.is_some()) {
            entry.paced.push(state::Change { at: self.decided, from, to });
        }
    }

    fn row(&self) -> ScalerReport {
        let mut row = self.plan.row.clone();
        let Some(change) = self.plan.change else { return row };
        let reached = match self.write {
            _ if self.scaler.target.is_none() => return ScalerReport { applied: true, ..row },
            Write::Pending => change.to,
            Write::Failed(failure, _) if failure.may_have_landed() => change.to,
            Write::Failed(..) => change.from,
            Write::NotSent => {
                row.explain(Reason::Deferred, "the tick ran out of time before this write");
                change.from
            }
            Write::Accepted(&Written { reached, ref started, ref stopped_by, .. }, _) => {
                row.applied = reached != change.from && (stopped_by.is_none() || started.iter().any(Option::is_some));
                if reached != change.to && stopped_by.is_none() {
                    let clause = format!("the target goes to {reached} first, and on from there in a later tick");
                    row.explain(Reason::OperationPending, &clause);
                }
                reached
            }
        };
        (row.action, row.desired) = (Action::between(change.from, reached), Some(reached));
        self.failure(change).into_iter().for_each(|(failure, _)| explain_failure(&mut row, change, failure));
        row
    }
}

fn explain_failure(row: &mut ScalerReport, change: Change, failure: &Failure) {
    let clause = if failure.may_have_landed() {
        "the write got no clear answer, and the next read settles it".into()
    } else {
        format!("the change to {} was refused", change.to)
    };
    row.explain(backoff::reason(failure, true), &clause);
    // Losing a race, or meeting another operation, is part of normal life: the next tick reads and decides again.
    if matches!(failure.fault, Fault::Busy | Fault::Conflict) {
        row.message.push_str(&format!(" ({failure})"));
    } else {
        row.add_error(&failure.message);
    }
}
