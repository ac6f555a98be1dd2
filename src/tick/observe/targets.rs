//! Observes the targets: chooses which to read within the request budget, and follows their operations.

use std::collections::HashMap;
use std::time::Duration;

use tokio::time::Instant;

use super::Observed;
use crate::azure::concurrent;
use crate::azure::operation::Progress;
use crate::azure::targets::{Provisioning, Reading, Refusal, Session, Target};
use crate::azure::{Azure, Failure, Fault};
use crate::scaling::{Reason, decide};
use crate::settings::{MAX_READ_TIME, Scaler};
use crate::state::{Blocks, Budget, Entry, LastRead, State};
use crate::tick::budget::{self, Budgets, READS};
use crate::tick::store::StoreClock;
use crate::tick::{backoff, starts};
use crate::time::Time;

const WIDTH: usize = 64;
const START_WITHIN: Duration = Duration::from_secs(5);

/// Why a target is read, most pressing first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Need {
    Change,
    FirstSight,
    FollowUp,
    Rotation,
}

impl Need {
    /// Reads that a lesser need leaves in the budget, so that a change wanted a moment later finds some.
    fn reserve(self) -> f64 {
        match self {
            Self::Change | Self::FirstSight => 0.0,
            Self::FollowUp => READS / 5.0,
            Self::Rotation => READS / 2.0,
        }
    }
}

struct Outcome {
    progress: Option<Progress>,
    reading: Result<Reading, Failure>,
    calls: u32,
}

/// How long our own changes, and reversals of them, are remembered.
const CHANGE_MEMORY: Duration = Duration::from_secs(3600);

pub async fn observe(azure: &Azure, scalers: &[Scaler], turns: &mut [Observed], state: &mut State, watch: &StoreClock) {
    let (entries, budgets) = (&mut state.scalers, &mut state.budgets);
    let chosen = choose(scalers, turns, entries, budgets, watch.now());
    let stored = &*entries;
    let read = async |(index, target): (usize, &Target)| (index, read(azure, target, &stored[index]).await);
    let outcomes = concurrent::run(chosen, WIDTH, Instant::now() + START_WITHIN, &read).await;

    let now = watch.now();
    for (index, outcome) in outcomes {
        let mut budget = budget::of(budgets, &scalers[index]);
        budget.iter_mut().for_each(|budget| budget.reads -= f64::from(outcome.calls));
        absorb(&scalers[index], &mut turns[index], &mut entries[index], budget, outcome, now);
    }
    budget::skip_to(budgets, now);
    let is_recent = |at: &mut Time| {
        *at = (*at).min(now);
        now.since(*at) < CHANGE_MEMORY
    };
    for entry in entries {
        entry.paced.retain_mut(|change| is_recent(&mut change.at));
        entry.reversals.retain_mut(is_recent);
    }
}

fn choose<'a>(
    scalers: &'a [Scaler],
    turns: &mut [Observed],
    entries: &mut [Entry],
    budgets: &Budgets,
    now: Time,
) -> Vec<(usize, &'a Target)> {
    let mut wanted = Vec::new();
    for (index, (turn, entry)) in turns.iter_mut().zip(entries).enumerate() {
        backoff::expire(&mut entry.backoff, now);
        let scaler = &scalers[index];
        match &scaler.target {
            None => turn.reading = Some(Reading::of_count(entry.memory.replicas().unwrap_or(0))),
            Some(_)
                if turn.was_passed_over()
                    || entry.backoff.as_ref().is_some_and(|backoff| backoff.blocks == Blocks::Calls) => {}
            Some(target) => wanted.push((
                need(scaler, turn, entry, now),
                entry.last_read.tried.filter(|tried| *tried <= now),
                index,
                target,
                read_cost(target, entry),
            )),
        }
    }
    wanted.sort_by_key(|(need, tried, index, ..)| (*need, *tried, *index));

    let open = budgets.iter().filter(|(_, budget)| budget.backoff.is_none());
    let mut left: HashMap<&String, (f64, f64)> =
        open.map(|(name, budget)| (name, (budget.reads, budget.writes))).collect();
    wanted.retain(|&(need, _, _, target, read_cost)| {
        let Some((reads, writes)) = left.get_mut(&target.id.subscription) else { return false };
        let write_cost = if need == Need::Change { 1.0 } else { 0.0 };
        // A read for a change that cannot be written would be wasted.
        let affordable = *reads - read_cost >= need.reserve() && (write_cost == 0.0 || *writes >= write_cost);
        if affordable {
            (*reads, *writes) = (*reads - read_cost, *writes - write_cost);
        }
        affordable
    });
    wanted.into_iter().map(|(_, _, index, target, _)| (index, target)).collect()
}

/// A long list may cost more than the whole budget, and must still be read now and then.
fn read_cost(target: &Target, entry: &Entry) -> f64 {
    let polls = entry.operation.as_ref().is_some_and(|operation| operation.poll_url.is_some());
    f64::from(target.profile().read_cost.max(entry.last_read.calls)).min(READS / 4.0) + f64::from(polls)
}

fn need(scaler: &Scaler, turn: &Observed, entry: &Entry, now: Time) -> Need {
    // A crowd of broken targets must not use up the budget of the sound ones.
    if entry.last_read.trouble.is_some() {
        return Need::FollowUp;
    }
    let Some(seen) = turn.observation(scaler, entry, now) else {
        return if turn.demand.depth > Some(0) && !scaler.dry_run { Need::Change } else { Need::FirstSight };
    };
    // Runs end by themselves, so a remembered count of them says little.
    let may_need_runs = seen.ends_itself && seen.depth > Some(0);
    let changes = may_need_runs || decide(&scaler.policy, &entry.memory, &seen).0.desired != seen.replicas;
    let unsettled = entry.operation.is_some()
        || entry.busy_since.is_some()
        || seen.ready.is_some_and(|ready| ready < seen.replicas)
        || (seen.ends_itself && seen.replicas > 0);
    match (changes, scaler.dry_run || entry.backoff.is_some()) {
        (true, false) => Need::Change,
        _ if changes || unsettled => Need::FollowUp,
        _ => Need::Rotation,
    }
}

async fn read(azure: &Azure, target: &Target, entry: &Entry) -> Outcome {
    let session = Session::new(azure, target, Instant::now() + MAX_READ_TIME);
    // The poll comes first, so that the count read is never older than the news that an operation ended.
    let progress = match entry.operation.as_ref().and_then(|operation| operation.poll_url.as_deref()) {
        Some(url) => Some(session.poll(url).await),
        None => None,
    };
    let reading = match &progress {
        Some(Progress::Unknown(failure)) if matches!(failure.fault, Fault::Throttled { .. }) => Err(failure.clone()),
        _ => session.read().await,
    };
    Outcome { progress, reading, calls: session.calls() }
}

fn absorb(
    scaler: &Scaler,
    turn: &mut Observed,
    entry: &mut Entry,
    budget: Option<&mut Budget>,
    outcome: Outcome,
    now: Time,
) {
    entry.last_read.tried = Some(now);
    let mut reading = match outcome.reading {
        Ok(reading) => reading,
        Err(failure) => {
            backoff::throttled(entry, budget, &failure, now);
            entry.last_read.ready = None;
            entry.last_read.trouble = Some((backoff::reason(&failure, false), failure.message));
            return;
        }
    };
    starts::reconcile(&mut entry.starts, &mut reading, now);
    entry.reversals.extend(entry.went_in_to.take_if(|count| reading.current > *count).map(|_| now));
    let calls = outcome.calls.saturating_sub(outcome.progress.is_some().into());
    let running = matches!(outcome.progress, Some(Progress::Running));
    let busy = running || reading.provisioning == Provisioning::Busy;
    let ended = matches!(outcome.progress, Some(Progress::Over | Progress::Failed(_)));
    if let Some(operation) = entry.operation.take_if(|_| ended || !busy) {
        if let Some(Progress::Failed(failure)) = outcome.progress {
            let failure = failure.during(&format!("the change from {} to {}", operation.from, operation.to));
            backoff::write_failed(entry, budget, operation.to.saturating_sub(operation.from), &failure, now);
            turn.failed_operation = Some(failure.message);
        } else if (reading.current == operation.to || starts::are_used_by(scaler))
            && reading.provisioning != Provisioning::Failed
        {
            backoff::write_succeeded(entry, &operation);
        }
    }
    entry.busy_since = busy.then(|| entry.busy_since.filter(|_| !ended).map_or(now, |since| since.min(now)));

    let trouble = reading.refusal_under(scaler.policy.max).map(|refusal| match refusal {
        Refusal::Rival(why) => (Reason::Rival, why),
        Refusal::Unscalable(why) => (Reason::Unscalable, why),
    });
    let warnings = std::mem::take(&mut reading.warnings);
    entry.last_read = LastRead {
        tried: Some(now),
        calls,
        ready: reading.ready,
        lowest: reading.lowest,
        highest: reading.highest,
        trouble,
        warnings,
    };
    turn.reading = Some(reading);
}
