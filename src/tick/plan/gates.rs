//! What may hold back or shrink a change that the decision wants.
//!
//! To add a gate, write one function, and give it its place in `GATES` and in "Which rule wins" in `docs/architecture.md`.

use std::time::Duration;

use scaling::{Pause, Reason};
use values::format::span;
use values::time::Time;

use super::{Change, Situation, order_for};
use crate::azure::targets::PastChange;
use crate::azure::{Failure, Fault, Remedy};
use crate::state::{Backoff, Blocks, Trouble};
use crate::tick::observe::Doubt;
use crate::tick::store::Store;
use crate::tick::{drain, starts};
use Verdict::{Hold, Pass, Pretend, Shrink};

/// In the order in which they are asked. A gate gets what those before it have left, and the first hold ends it.
/// So one that passes a scale-out only if it is large enough must come after all that can shrink one.
pub(super) const GATES: &[fn(&Situation, Option<Change>) -> Verdict] = &[
    queues_not_reached,
    retry_after,
    target_in_trouble,
    target_not_read,
    dry_run,
    removal_under_way,
    scale_in_stopped,
    workers_not_listed,
    failed_writes,
    contested,
    operation_pending,
    pace,
    quota,
    unconfirmed_count,
    more_may_run,
    store_down,
    write_budget,
];

/// Twice the longest terminate notice of a scale set. Past it, a target that still says "busy" is tried anyway.
pub const MAX_OPERATION_TIME: Duration = Duration::from_secs(1800);
/// Three undone scale-ins in an hour mean that another autoscaler owns the target, and fighting it only stops workers.
/// One or two may be the work of an operator or a deployment.
const MAX_REVERSALS: usize = 3;

pub(super) enum Verdict {
    Pass,
    /// The change may go only as far as this count.
    Shrink(u32, Why),
    Hold(Why),
    /// The change is reported, and not made.
    Pretend(Why),
}

pub(super) struct Why {
    pub reason: Reason,
    /// Added to the row's message.
    pub clause: String,
    /// Added to the row's error, which fails the tick.
    pub error: Option<Failure>,
}

fn why(reason: Reason, clause: impl Into<String>) -> Why {
    Why { reason, clause: clause.into(), error: None }
}

/// A failure that an earlier tick stored.
fn recalled(error: &str, remedy: &Option<Remedy>) -> Option<Failure> {
    Some(Failure { remedy: remedy.clone(), ..Failure::new(Fault::Unknown, error) })
}

fn backing_off(backoff: &Backoff, now: Time) -> Verdict {
    let clause = format!("backing off for another {}", span(backoff.wait.left(now).unwrap_or(Duration::ZERO)));
    Hold(Why { error: recalled(&backoff.error, &backoff.remedy), ..why(backoff.reason, clause) })
}

fn queues_not_reached(at: &Situation, _: Option<Change>) -> Verdict {
    if !at.observed.was_passed_over() {
        return Pass;
    }
    Hold(why(Reason::Deferred, "the tick ran out of time before this scaler's queues; it goes first next time"))
}

fn retry_after(at: &Situation, _: Option<Change>) -> Verdict {
    let mut backoffs = at.entry.retries.backoff.iter().chain(at.subscription_backoff);
    backoffs.find(|backoff| backoff.blocks == Blocks::Calls).map_or(Pass, |backoff| backing_off(backoff, at.now))
}

fn target_in_trouble(at: &Situation, _: Option<Change>) -> Verdict {
    let Some(Trouble { reason, error }) = &at.entry.last_read.trouble else { return Pass };
    let clause =
        if at.entry.last_read.has_failed() { "the target could not be read, so it is not written" } else { error };
    Hold(Why { error: recalled(error, &at.entry.last_read.remedy), ..why(*reason, clause) })
}

/// A remembered count is good enough to stay put, and for a dry run.
fn target_not_read(at: &Situation, change: Option<Change>) -> Verdict {
    let needs_a_read = at.observed.target.count.is_none() || (change.is_some() && !at.scaler.dry_run);
    if at.observed.target.reading.is_some() || !needs_a_read {
        return Pass;
    }
    Hold(why(Reason::Deferred, "the request budget has no room to read the target in this tick"))
}

fn dry_run(at: &Situation, change: Option<Change>) -> Verdict {
    let Some(Change { from, to }) = change.filter(|_| at.scaler.dry_run) else { return Pass };
    Pretend(why(Reason::DryRun, format!("DRY_RUN is on, so {from} is not changed to {to}")))
}

/// Of the count that was read and the count that is remembered, either may be true, so a write must be above both.
fn unconfirmed_count(at: &Situation, change: Option<Change>) -> Verdict {
    let (Some(doubt), Some(count)) = (at.observed.target.doubt, at.observed.target.count) else { return Pass };
    let (read, clause) = match doubt {
        Doubt::Lower(read) => {
            (read, format!("the target reads {read} where {count} were known, so a later read must agree"))
        }
        Doubt::Trailing(read) => (read, format!("the target still reads {read} after the change to {count}")),
    };
    // What such a kind writes depends on the reading itself, and a wrong guess would replace every replica.
    let restarts = at.scaler.target.as_ref().is_some_and(|target| target.profile().restarts_replicas);
    if !restarts && change.is_some_and(|change| change.to > read.max(count)) {
        Pass
    } else {
        Hold(why(Reason::Unconfirmed, clause))
    }
}

/// A count is absolute, so one that is written during a removal lets the platform pick who goes.
fn removal_under_way(at: &Situation, change: Option<Change>) -> Verdict {
    let Some(drain) = at.entry.drain.as_ref().filter(|_| change.is_some_and(Change::goes_out)) else { return Pass };
    let may_still_land =
        drain.unsure_removal.is_some() && at.observed.pool().is_none_or(|pool| pool.still_lists(drain));
    if !drain::removal_runs(at.entry) && !may_still_land {
        return Pass;
    }
    Hold(why(Reason::OperationPending, "new instances wait until no removal can be running"))
}

/// If the count was read too low, what looks like a scale-out would remove instances.
fn more_may_run(at: &Situation, change: Option<Change>) -> Verdict {
    let Some(change) = change.filter(|change| change.goes_out()) else { return Pass };
    let ordered = at.entry.drain.as_ref().and_then(|drain| drain.unsure_scale_out).map(|unsure| unsure.to);
    let counted = at.observed.target.reading.as_ref().and_then(|reading| reading.instances);
    let running = drain::seen_running(at.scaler, at.observed).max(ordered).max(counted);
    match running.filter(|running| *running > change.to) {
        Some(running) => Hold(why(Reason::Unconfirmed, format!("{running} instances may be running, which is more"))),
        None => Pass,
    }
}

/// Removing a parked or a broken instance is no part of the decision, so what stops its scale-ins must stop that here.
fn scale_in_stopped(at: &Situation, change: Option<Change>) -> Verdict {
    if change.is_none_or(Change::goes_out) {
        return Pass;
    }
    let (reason, cause) = match at.scaler.policy.pause {
        Pause::At(_) => return Pass,
        Pause::Both => (Reason::Paused, "scaling is paused"),
        Pause::In => (Reason::PausedIn, "scale-in is paused"),
        _ if at.observed.demand.depth.is_none() => (Reason::DepthUnreadable, "the depth is unknown"),
        _ if !at.observed.demand.is_whole() => (Reason::DepthPartial, "part of the depth is unknown"),
        _ => return Pass,
    };
    Hold(why(reason, format!("no instance is asked to leave or removed: {cause}")))
}

/// Only a listing tells whether the workers take part in draining, and which of them are busy.
fn workers_not_listed(at: &Situation, change: Option<Change>) -> Verdict {
    // A store that is down holds the workers' blobs too, and has a gate of its own.
    if change.is_none_or(Change::goes_out) || *at.store != Store::Up {
        return Pass;
    }
    let hold = |reason, cause: &str| why(reason, format!("no instance is asked to leave or removed: {cause}"));
    if at.entry.drain.is_some() && !at.scaler.policy.drains {
        if drain::settings_of(at.scaler).is_some() {
            // A worker that only looked silent makes its blob again, and the next listing finds it.
            return Hold(hold(Reason::Draining, "the blobs of the workers that no longer answer are cleared first"));
        }
        // A count written during a removal would let the platform pick more instances to go.
        let is_at_rest = drain::is_at_rest(at.entry, at.observed);
        return if is_at_rest { Pass } else { Hold(hold(Reason::OperationPending, "a removal may be running")) };
    }
    let unlisted = hold(Reason::Draining, "the instances and their workers have not been listed");
    match &at.observed.target.listing {
        _ if drain::settings_of(at.scaler).is_none() => Pass,
        None if at.entry.drain.is_none() && at.observed.loose_blobs().is_some_and(<[_]>::is_empty) => Pass,
        None => Hold(unlisted),
        Some(Err(failure)) => Hold(Why { error: Some(failure.clone()), ..unlisted }),
        Some(Ok(pool)) => match pool.instances.obstacle.as_ref().filter(|_| at.scaler.policy.drains) {
            Some(obstacle) => Hold(hold(Reason::OperationPending, obstacle)),
            None => Pass,
        },
    }
}

fn failed_writes(at: &Situation, change: Option<Change>) -> Verdict {
    let (Some(change), Some(backoff)) = (change, &at.entry.retries.backoff) else { return Pass };
    let other_way = if change.goes_out() { Blocks::ScaleIn } else { Blocks::ScaleOut };
    if backoff.blocks == other_way { Pass } else { backing_off(backoff, at.now) }
}

/// The user's own `MAX_REPLICAS` and `PAUSED_REPLICAS` are still enforced.
fn contested(at: &Situation, change: Option<Change>) -> Verdict {
    let (policy, reversals) = (&at.scaler.policy, at.entry.writes.reversals.len());
    let Some(change) = change.filter(|_| reversals >= MAX_REVERSALS && !matches!(policy.pause, Pause::At(_))) else {
        return Pass;
    };
    let lowest = change.from.min(policy.max);
    if change.to >= lowest {
        return Pass;
    }
    let clause = format!("something else undid {reversals} scale-ins within the hour, so there are no more for now");
    Shrink(lowest, why(Reason::Contested, clause))
}

fn operation_pending(at: &Situation, change: Option<Change>) -> Verdict {
    let (Some(change), Some(target), Some(since)) = (change, &at.scaler.target, at.entry.writes.busy_since) else {
        return Pass;
    };
    let busy_for = at.now.since(since);
    if busy_for >= MAX_OPERATION_TIME || (change.goes_out() && target.profile().scales_out_while_busy) {
        return Pass;
    }
    let clause = format!(
        "the change to {} waits for an operation on the target, seen running for {}",
        change.to,
        span(busy_for)
    );
    Hold(why(Reason::OperationPending, clause))
}

fn pace(at: &Situation, change: Option<Change>) -> Verdict {
    let pace = at.scaler.target.as_ref().and_then(|target| target.profile().pace);
    let (Some(change), Some(pace)) = (change, pace) else { return Pass };
    let past = at.entry.writes.paced.iter().map(|past| PastChange {
        age: at.now.since(past.at),
        from: past.from,
        to: past.to,
    });
    let limit = pace(&past.collect::<Vec<_>>(), change.from, change.to);
    limit.map_or(Pass, |limit| Shrink(limit.count, why(Reason::Paced, limit.why)))
}

fn quota(at: &Situation, change: Option<Change>) -> Verdict {
    match (change, at.entry.retries.quota_step) {
        (Some(change), Some(step)) if change.added() > step => {
            let clause = format!("after a quota refusal, at most {step} are added at once");
            Shrink(change.from + step, why(Reason::Quota, clause))
        }
        _ => Pass,
    }
}

/// With no commit there is no lock and no record, so only a scale-out that can safely be repeated goes on.
fn store_down(at: &Situation, change: Option<Change>) -> Verdict {
    let is_repeatable = |change: Change| change.goes_out() && !starts::are_used_by(at.scaler);
    if *at.store == Store::Up || change.is_none_or(is_repeatable) {
        return Pass;
    }
    Hold(why(Reason::StateUnavailable, "there is no scale-in, and no job start, while the state store is unavailable"))
}

fn write_budget(at: &Situation, change: Option<Change>) -> Verdict {
    let Some(change) = change.filter(|change| order_for(at, *change).requests() > at.writes) else {
        return Pass;
    };
    Shrink(
        change.from + at.writes,
        why(Reason::Deferred, "the request budget has no room for more writes in this tick"),
    )
}
