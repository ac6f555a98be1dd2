//! Decides, then checks the decision against what the target can take now. No I/O.

use std::time::Duration;

use super::turn::Turn;
use crate::report::Action;
use crate::scaling::{Reason, decide};
use crate::state::{Backoff, Blocks, Budget, Entry};
use crate::time::Time;
use crate::words::span;

/// Twice the longest terminate notice of a scale set. Past it, a target that still says "busy" is tried anyway.
const LONGEST_OPERATION: Duration = Duration::from_secs(1800);

pub fn plan(turn: &mut Turn, entry: &mut Entry, budget: Option<&mut Budget>, now: Time) {
    turn.report.warnings.clone_from(&entry.known.warnings);
    turn.report.ready = entry.known.ready;
    if turn.was_passed_over() {
        turn.report.current = entry.memory.replicas();
        return turn.hold(
            entry,
            Reason::Deferred,
            "the tick ran out of time before this scaler's queues; it goes first next time",
        );
    }
    turn.seen = turn.observation(entry, now);
    match &turn.seen {
        Some(seen) => {
            let (decision, memory) = decide(&turn.scaler.policy, &entry.memory, seen);
            entry.memory = memory;
            turn.write = Some(decision.desired).filter(|desired| *desired != seen.replicas);
            let report = &mut turn.report;
            (report.current, report.desired) = (Some(seen.replicas), Some(decision.desired));
            (report.action, report.reason, report.message) =
                (Action::between(seen.replicas, decision.desired), decision.reason, decision.message);
        }
        None if turn.demand.depth.is_none() => turn.explain(Reason::DepthUnreadable, "the depth is unreadable"),
        None => {}
    }

    let silenced = entry
        .backoff
        .iter()
        .chain(budget.iter().flat_map(|budget| &budget.backoff))
        .find(|backoff| backoff.blocks == Blocks::Calls);
    if let Some(backoff) = silenced.cloned() {
        return back_off(turn, entry, &backoff, now);
    }
    if let Some((reason, error)) = entry.known.trouble.clone() {
        turn.report.add_error(&error);
        if turn.reading.is_none() && !matches!(reason, Reason::Rival | Reason::Unscalable) {
            turn.report.current = None;
            return turn.hold(entry, reason, "the target could not be read, so it is not written");
        }
        return turn.hold(entry, reason, &error);
    }
    if turn.reading.is_none()
        && (turn.write.is_some() || turn.seen.is_none())
        && !(turn.scaler.dry_run && turn.seen.is_some())
    {
        return turn.hold(entry, Reason::Deferred, "the request budget has no room to read the target in this tick");
    }
    if let Some((current, desired)) = turn.report.current.zip(turn.write) {
        admit(turn, entry, budget, (current, desired), now);
    }
}

/// Lets a change through, shrinks it, or holds it.
fn admit(turn: &mut Turn, entry: &mut Entry, budget: Option<&mut Budget>, (current, desired): (u32, u32), now: Time) {
    if turn.scaler.dry_run {
        turn.write = None;
        entry.memory.withdraw();
        return turn.explain(Reason::DryRun, &format!("DRY_RUN is on, so {current} is not changed to {desired}"));
    }
    let Some((target, budget)) = turn.scaler.target.as_ref().zip(budget) else { return };
    let out = desired > current;
    if let Some(backoff) = entry.backoff.clone().filter(|backoff| out || backoff.blocks != Blocks::ScaleOut) {
        return back_off(turn, entry, &backoff, now);
    }
    let busy_for = entry.busy_since.map(|since| now.since(since)).filter(|busy_for| *busy_for < LONGEST_OPERATION);
    if let Some(busy_for) = busy_for.filter(|_| !(out && target.profile().scales_out_while_busy)) {
        let clause = format!(
            "the change to {desired} waits for an operation on the target, seen running for {}",
            span(busy_for)
        );
        return turn.hold(entry, Reason::OperationPending, &clause);
    }
    if let Some(step) = entry.quota_step.filter(|step| out && desired - current > *step) {
        shrink(
            turn,
            entry,
            current + step,
            Reason::Quota,
            &format!("after a quota refusal, at most {step} are added at once"),
            now,
        );
    }
    if budget.writes < 1.0 {
        return turn.hold(entry, Reason::Deferred, "the request budget has no room for the write in this tick");
    }
    budget.writes -= 1.0;
}

fn shrink(turn: &mut Turn, entry: &mut Entry, count: u32, reason: Reason, clause: &str, now: Time) {
    (turn.write, turn.report.desired) = (Some(count), Some(count));
    entry.memory.ask(count, now);
    turn.explain(reason, clause);
}

fn back_off(turn: &mut Turn, entry: &mut Entry, backoff: &Backoff, now: Time) {
    turn.report.add_error(&backoff.error);
    let left = backoff.wait.left(now).unwrap_or(Duration::ZERO);
    turn.hold(entry, backoff.reason, &format!("backing off for another {}", span(left)));
}

/// With no commit there is no lock and no record, so only a scale-out is safe.
pub fn degrade(turn: &mut Turn, entry: &mut Entry, error: &str) {
    turn.report.add_error(error);
    if turn.write.is_some() && turn.report.action == Action::ScaleIn {
        turn.hold(entry, Reason::StateUnavailable, "there is no scale-in while the state store is unavailable");
    }
}
