//! Decides, then checks the decision against what the target can take now. No I/O.

use std::time::Duration;

use super::turn::Turn;
use crate::azure::targets::PastChange;
use crate::display::format::span;
use crate::scaling::{Reason, decide};
use crate::state::report::Action;
use crate::state::{Backoff, Blocks, Budget, Entry};
use crate::time::Time;

/// Twice the longest terminate notice of a scale set. Past it, a target that still says "busy" is tried anyway.
const MAX_OPERATION_TIME: Duration = Duration::from_secs(1800);
const CHANGE_MEMORY: Duration = Duration::from_secs(3600);
/// Once may be an operator, and twice a deployment. More is another autoscaler, and fighting it only stops workers.
const MAX_REVERSALS: usize = 3;

pub fn plan(turn: &mut Turn, entry: &mut Entry, budget: Option<&mut Budget>, now: Time) {
    let is_recent = |at: &mut Time| {
        *at = (*at).min(now);
        now.since(*at) < CHANGE_MEMORY
    };
    entry.paced.retain_mut(|change| is_recent(&mut change.at));
    entry.reversals.retain_mut(is_recent);
    turn.report.warnings = entry.last_read.warnings.iter().chain(&turn.demand.warning).cloned().collect();
    turn.report.ready = entry.last_read.ready;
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
    if let Some((reason, error)) = entry.last_read.trouble.clone() {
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
    let max = turn.scaler.policy.max;
    if desired < current.min(max)
        && entry.reversals.len() >= MAX_REVERSALS
        && turn.report.reason != Reason::PausedReplicas
    {
        let clause = format!(
            "something else undid {} scale-ins within the hour, so there are no more for now",
            entry.reversals.len()
        );
        shrink(turn, entry, current.min(max), Reason::Contested, &clause, now);
    }
    let Some(desired) = turn.write else { return };
    let busy_for = entry.busy_since.map(|since| now.since(since)).filter(|busy_for| *busy_for < MAX_OPERATION_TIME);
    if let Some(busy_for) = busy_for.filter(|_| !(out && target.profile().scales_out_while_busy)) {
        let clause = format!(
            "the change to {desired} waits for an operation on the target, seen running for {}",
            span(busy_for)
        );
        return turn.hold(entry, Reason::OperationPending, &clause);
    }
    if let Some(pace) = target.profile().pace {
        let past: Vec<_> = entry
            .paced
            .iter()
            .map(|change| PastChange { age: now.since(change.at), from: change.from, to: change.to })
            .collect();
        pace(&past, current, desired)
            .into_iter()
            .for_each(|limit| shrink(turn, entry, limit.count, Reason::Paced, &limit.why, now));
    }
    let added = |turn: &Turn| turn.write.map_or(0, |count| count.saturating_sub(current));
    if let Some(step) = entry.quota_step.filter(|step| added(turn) > *step) {
        shrink(
            turn,
            entry,
            current + step,
            Reason::Quota,
            &format!("after a quota refusal, at most {step} are added at once"),
            now,
        );
    }
    let calls = |turn: &Turn| if turn.starts_runs() { added(turn) } else { turn.write.is_some().into() };
    // The cast saturates, so a budget in debt allows none.
    let affordable = budget.writes as u32;
    if calls(turn) > affordable {
        shrink(
            turn,
            entry,
            current + affordable,
            Reason::Deferred,
            "the request budget has no room for more writes in this tick",
            now,
        );
    }
    budget.writes -= f64::from(calls(turn));
}

fn shrink(turn: &mut Turn, entry: &mut Entry, count: u32, reason: Reason, clause: &str, now: Time) {
    if turn.report.current == Some(count) {
        return turn.hold(entry, reason, clause);
    }
    (turn.write, turn.report.desired) = (Some(count), Some(count));
    entry.memory.ask(count, now);
    turn.explain(reason, clause);
}

fn back_off(turn: &mut Turn, entry: &mut Entry, backoff: &Backoff, now: Time) {
    turn.report.add_error(&backoff.error);
    let left = backoff.wait.left(now).unwrap_or(Duration::ZERO);
    turn.hold(entry, backoff.reason, &format!("backing off for another {}", span(left)));
}

/// With no commit there is no lock and no record, so only a scale-out that can safely be repeated goes on.
pub fn degrade(turn: &mut Turn, entry: &mut Entry, error: &str) {
    turn.report.add_error(error);
    if turn.write.is_some() && (turn.report.action == Action::ScaleIn || turn.starts_runs()) {
        turn.hold(
            entry,
            Reason::StateUnavailable,
            "there is no scale-in, and no job start, while the state store is unavailable",
        );
    }
}
