//! Carries out the plan and notes what came of it. It makes no choices, and sends each write once.

use std::time::Duration;

use tokio::time::Instant;

use super::budget::{self, Budgets};
use super::turn::Turn;
use super::{Stopwatch, runs, setback};
use crate::azure::concurrent;
use crate::azure::targets::{Session, Written};
use crate::azure::{Azure, Failure, Fault};
use crate::scaling::Reason;
use crate::state::report::Action;
use crate::state::{Budget, Change, Entry, Operation};
use crate::time::Time;

const WIDTH: usize = 64;

/// The stretch of time for which a tick claims the right to write.
#[derive(Clone, Copy)]
pub struct Slot {
    start_by: Instant,
    end: Instant,
}

/// An App Service plan takes about five seconds to answer a write.
pub fn write_timeout(read_timeout: Duration) -> Duration {
    (read_timeout * 4).min(Duration::from_secs(20))
}

impl Slot {
    /// A write starts only if its time limit ends before the slot does.
    pub fn from_now(read_timeout: Duration) -> Self {
        let start_by = Instant::now() + (read_timeout * 2).clamp(Duration::from_secs(2), Duration::from_secs(8));
        Self { start_by, end: start_by + write_timeout(read_timeout) }
    }

    /// A second longer than what is left, because the store's clock reads in whole seconds.
    pub fn claim_length(self) -> Duration {
        self.end.saturating_duration_since(Instant::now()) + Duration::from_secs(1)
    }
}

/// Notes the write before it is sent, so that a tick killed in between leaves "outcome unknown" behind.
/// Returns whether there is a call to make: with no target, a change is applied by remembering it.
pub fn intend(turn: &mut Turn, entry: &mut Entry, now: Time) -> bool {
    let Some((reading, to)) = turn.reading.as_ref().zip(turn.write) else { return false };
    let Some(target) = &turn.scaler.target else {
        entry.memory.confirm();
        (turn.write, turn.report.applied) = (None, true);
        return false;
    };
    let from = reading.current;
    entry.went_in_to = None;
    entry.operation.get_or_insert(Operation { from, to, poll_url: None });
    if target.profile().starts_runs {
        runs::intend(&mut entry.starts, reading, to, now);
    }
    if target.profile().pace.is_some() {
        entry.paced.push(Change { at: now, from, to });
    }
    turn.intended = true;
    true
}

pub async fn act(
    azure: &Azure,
    turns: &mut [Turn<'_>],
    entries: &mut [Entry],
    budgets: &mut Budgets,
    slot: Slot,
    watch: &Stopwatch,
) {
    let mut writes: Vec<_> = turns
        .iter()
        .enumerate()
        .filter_map(|(index, turn)| Some((index, turn.scaler.target.as_ref()?, turn.reading.as_ref()?, turn.write?)))
        .collect();
    // Scale-outs first: if time runs out, a late scale-in costs only money.
    writes.sort_by_key(|(_, _, reading, count)| *count < reading.current);
    let outcomes = concurrent::run(writes, WIDTH, slot.start_by, |(index, target, reading, count)| async move {
        let operation = Operation { from: reading.current, to: count, poll_url: None };
        (index, operation, Session::new(azure, target, slot.end).scale(reading, count).await)
    });
    let outcomes = outcomes.await;

    let now = watch.now();
    for (index, operation, outcome) in outcomes {
        let (turn, entry) = (&mut turns[index], &mut entries[index]);
        let budget = budget::of(budgets, turn.scaler);
        match outcome {
            Ok(written) => accepted(turn, entry, budget, operation, written, now),
            Err(failure) => {
                if !failure.may_have_landed() {
                    turn.call_off(entry);
                }
                failed(turn, entry, budget, &operation, &failure, now);
            }
        }
        turn.write = None;
    }
    for (turn, entry) in turns.iter_mut().zip(entries).filter(|(turn, _)| turn.write.is_some()) {
        turn.hold(entry, Reason::Deferred, "the tick ran out of time before this write");
    }
    budget::skip_to(budgets, now);
}

fn accepted(
    turn: &mut Turn,
    entry: &mut Entry,
    budget: Option<&mut Budget>,
    operation: Operation,
    written: Written,
    now: Time,
) {
    let Written { reached, poll_url, started, stopped_by } = written;
    let certain = stopped_by.is_none() || started.iter().any(Option::is_some);
    runs::settle(&mut entry.starts, started, now);
    // Stamped with the decision's time, as `replay` would stamp it.
    entry.memory.ask(reached, turn.seen.as_ref().map_or(now, |seen| seen.time));
    entry.memory.confirm();
    // Kept even with nothing to poll, so that the next tick reads the target and sees the count for itself.
    entry.operation = stopped_by.is_none().then_some(Operation { to: reached, poll_url, ..operation });
    (entry.busy_since, entry.went_in_to) = (None, Some(reached).filter(|reached| *reached < operation.from));

    let report = &mut turn.report;
    (report.action, report.desired) = (Action::between(operation.from, reached), Some(reached));
    report.applied = certain && reached != operation.from;
    match stopped_by {
        Some(failure) => failed(turn, entry, budget, &Operation { from: reached, ..operation }, &failure, now),
        None if reached != operation.to => turn.explain(
            Reason::OperationPending,
            &format!("the target goes to {reached} first, and on from there in a later tick"),
        ),
        None => {}
    }
}

fn failed(
    turn: &mut Turn,
    entry: &mut Entry,
    budget: Option<&mut Budget>,
    operation: &Operation,
    failure: &Failure,
    now: Time,
) {
    setback::write_failed(entry, budget, operation, failure, now);
    let clause = if failure.may_have_landed() {
        "the write got no clear answer, and the next read settles it".into()
    } else {
        format!("the change to {} was refused", operation.to)
    };
    turn.explain(setback::reason(failure, true), &clause);
    // Losing a race, or meeting another operation, is part of normal life: the next tick reads and decides again.
    if matches!(failure.fault, Fault::Busy | Fault::Conflict) {
        turn.report.message.push_str(&format!(" ({failure})"));
    } else {
        turn.report.add_error(&failure.message);
    }
}
