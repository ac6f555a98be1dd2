//! Chooses who is read in this tick, and in what order. It does no I/O.
//!
//! There is one rule: whoever has gone unserved for longest goes first. Urgent work may go ahead of that order, but
//! only by a fixed amount, so no scaler's turn can be put off for ever.

use std::collections::HashMap;
use std::time::Duration;

use scaling::propose;
use values::resource_id::Kind;
use values::time::Time;

use super::Observed;
use crate::azure::targets::Target;
use crate::azure::targets::limits::Bucket;
use crate::settings::Scaler;
use crate::state::{Blocks, Entry, State};
use crate::tick::budget::{self, Budgets, Read};
use crate::tick::drain;

/// A scaler whose queue timed out gives way to the others for this many ticks, since its reads hold a place for long.
const TIMEOUT_HANDICAP: i64 = 4;
/// At most this many urgent targets are read for each one that has merely waited longest.
const URGENT_PER_WAITING: usize = 4;
/// In an app of up to this many scalers, every target is read on every tick.
const SMALL_APP: usize = 10;
/// A little under a minute, so that the fourth of the usual ticks finds it over.
const MIN_ROUTINE_SPACING: Duration = Duration::from_secs(55);
/// Routine reads take less than a bucket's refill, so that it is full when many changes are wanted at once.
const ROUTINE_SHARE: f64 = 0.9;
/// A long listing may cost more than the whole budget, and must still be read now and then.
const MAX_READ_COST: u32 = 50;

/// Why a target is read, most urgent first.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Need {
    Change,
    FirstSight,
    FollowUp,
    Routine,
}

/// Puts the scalers' queues in the order in which they are read: one of each scaler's, then another of each, and so on.
/// That way a scaler with many queues gets no more than its share while others still wait.
pub fn queues<T>(by_scaler: impl Iterator<Item = Vec<T>>, entries: &[Entry], now: Time) -> Vec<T> {
    let mut all = Vec::new();
    for (index, (queues, entry)) in by_scaler.zip(entries).enumerate() {
        let waited = i64::from(entry.queues.passed_over) - if entry.queues.slow { TIMEOUT_HANDICAP } else { 0 };
        let (tie, count) = (rotated(index, entries.len(), now), queues.len());
        let ranked = |(position, queue)| ((-waited, rotated(position, count, now), tie), queue);
        all.extend(queues.into_iter().enumerate().map(ranked));
    }
    all.sort_unstable_by_key(|(rank, _)| *rank);
    all.into_iter().map(|(_, queue)| queue).collect()
}

/// Breaks ties by an order that starts somewhere else in each tick. It needs no memory, so it is fair even while the
/// store is down. Multiples of the golden ratio spread the starts evenly, whatever the timer's spacing.
fn rotated(index: usize, count: usize, now: Time) -> usize {
    let fraction = u64::from((now.0.div_euclid(1000) as u32).wrapping_mul(0x9E37_79B9));
    (index + ((fraction * count as u64) >> 32) as usize) % count
}

pub struct Candidate<'a> {
    /// The scaler's index.
    pub index: usize,
    pub target: &'a Target,
    /// Its instances and their workers' blobs are to be listed too.
    pub lists_workers: bool,
    /// A write may rest on this read.
    pub may_write: bool,
    /// It has work to do on those blobs, even if it cannot write to the target.
    is_draining: bool,
    need: Need,
    read: Read,
}

/// The targets to read, in order, and as many as the request budget allows.
pub fn targets<'a>(scalers: &'a [Scaler], observed: &[Observed], state: &State, now: Time) -> Vec<Candidate<'a>> {
    let mut alike: HashMap<(&str, Kind), u32> = HashMap::new();
    let targets = || scalers.iter().enumerate().filter_map(|(index, scaler)| Some((index, scaler.target.as_ref()?)));
    targets().for_each(|(_, target)| *alike.entry((&target.id.subscription, target.id.kind)).or_default() += 1);
    // A read from the future was made on a clock that has since been set back.
    let tried = |index: usize| state.scalers[index].last_read.tried.filter(|tried| *tried <= now);

    let mut waiting = Vec::new();
    for (index, target) in targets() {
        let entry = &state.scalers[index];
        let mut backoffs = entry.retries.backoff.iter().chain(budget::subscription_backoff(&state.budgets, target));
        if observed[index].was_passed_over() || backoffs.any(|backoff| backoff.blocks == Blocks::Calls) {
            continue;
        }
        let requests = target.profile().read_cost.max(entry.last_read.calls).min(MAX_READ_COST);
        let read =
            Read { requests, polls: entry.writes.operation.as_ref().is_some_and(|last| last.poll_url.is_some()) };
        let need = need(&scalers[index], entry, &observed[index], now);
        let goes_in = scalers[index].drain.is_some() && may_go_in(&scalers[index], entry, &observed[index], now);
        let alerts = &scalers[index].alerts;
        // Workers that are not known to take part are looked for only once something is already wrong.
        let may_be_failing = entry.watch.wants_workers(alerts, observed[index].demand.depth, now)
            && (entry.drain.is_some() || !entry.watch.alerts(alerts, now).is_empty());
        let in_place_of_a_peek = !scalers[index].policy.can_peek && entry.watch.wants_peek(alerts, now);
        let for_an_alert = may_be_failing || in_place_of_a_peek;
        let lists_workers = drain::wants_listing(&scalers[index], entry, goes_in || for_an_alert);
        let need = if for_an_alert && lists_workers { need.min(Need::FollowUp) } else { need };
        let spacing = || routine_spacing(target, read, alike[&(&*target.id.subscription, target.id.kind)]);
        let is_due = || scalers.len() <= SMALL_APP || tried(index).is_none_or(|tried| now.since(tried) >= spacing());
        if need != Need::Routine || is_due() {
            let is_draining = lists_workers && scalers[index].policy.drains;
            let may_write = need != Need::Routine && !scalers[index].dry_run;
            waiting.push(Candidate { index, target, lists_workers, may_write, is_draining, need, read });
        }
    }
    waiting.sort_by_key(|candidate| (tried(candidate.index), rotated(candidate.index, scalers.len(), now)));

    let mut left = state.budgets.clone();
    in_turn(waiting).into_iter().filter(|candidate| reserve(&mut left, candidate, now)).collect()
}

/// Each candidate takes the better of two places: its place by urgency, and a multiple of its place by waiting time.
fn in_turn(longest_waiting_first: Vec<Candidate>) -> Vec<Candidate> {
    let mut by_urgency: Vec<_> = longest_waiting_first.into_iter().enumerate().collect();
    by_urgency.sort_by_key(|(_, candidate)| candidate.need);
    let mut placed: Vec<_> = by_urgency.into_iter().enumerate().collect();
    placed.sort_by_key(|(by_urgency, (by_wait, _))| (*by_urgency).min((by_wait + 1) * URGENT_PER_WAITING - 1));
    placed.into_iter().map(|(_, (_, candidate))| candidate).collect()
}

/// Sets aside the requests for a read, and for the write that should follow it. Returns whether there were enough.
fn reserve(left: &mut Budgets, &Candidate { target, need, read, is_draining, .. }: &Candidate, now: Time) -> bool {
    // A read for a change that cannot be written would be wasted.
    let writes = u32::from(need == Need::Change && !is_draining);
    if budget::writes_left(left, target) < writes {
        return false;
    }
    for bucket in target.buckets() {
        // With very frequent ticks, watching a target must not use up the reads that changing it will need.
        let kept =
            if bucket.is_per_target && need != Need::Change && !is_draining { bucket.reads.burst / 2.0 } else { 0.0 };
        let level = budget::level(left, bucket, target, now);
        if level.reads - read.cost(bucket) < kept {
            // Cheaper reads further back must not take what this one is waiting for.
            level.reads = 0.0;
            return false;
        }
    }
    budget::spend_read(left, target, read, now);
    budget::spend_writes(left, target, writes, now);
    true
}

/// How often a target that needs nothing is read, when `alike` of its kind share its subscription.
fn routine_spacing(target: &Target, read: Read, alike: u32) -> Duration {
    let seconds = |bucket: &Bucket| f64::from(alike) * read.cost(bucket) / (bucket.reads.per_second * ROUTINE_SHARE);
    let shared = target.buckets().filter(|bucket| !bucket.is_per_target);
    Duration::from_secs_f64(shared.map(seconds).fold(0.0, f64::max)).max(MIN_ROUTINE_SPACING)
}

/// It goes by the remembered count.
fn need(scaler: &Scaler, entry: &Entry, observed: &Observed, now: Time) -> Need {
    let seen = observed.observation(scaler, entry, now);
    let desired = seen.as_ref().map(|seen| propose(&scaler.policy, &entry.memory, seen).0.desired);
    match &seen {
        // A crowd of broken targets must not go ahead of the sound ones.
        _ if entry.last_read.trouble.is_some() => Need::FollowUp,
        None if observed.demand.depth > Some(0) && !scaler.dry_run => Need::Change,
        None => Need::FirstSight,
        Some(seen) => {
            // Runs end by themselves, so a remembered count of them says little. A lower count may be true, and need mending.
            let may_change = (seen.ends_itself && seen.depth > Some(0)) || entry.last_read.lower.is_some();
            let has_leftovers = seen.draining > 0 || (observed.target.broken.all > 0 && desired == Some(0));
            let changes = may_change || has_leftovers || desired != Some(seen.replicas);
            let is_unsettled = entry.writes.operation.is_some()
                || entry.writes.busy_since.is_some()
                || entry.drain.as_ref().is_some_and(|drain| !drain.is_settled)
                || seen.ready.is_some_and(|ready| ready < seen.replicas)
                || (seen.ends_itself && seen.replicas > 0);
            match (changes, scaler.dry_run || entry.retries.backoff.is_some()) {
                (true, false) => Need::Change,
                _ if changes || is_unsettled => Need::FollowUp,
                _ => Need::Routine,
            }
        }
    }
}

/// Whether a scale-in is wanted, or may be by the time that the tick has done its reading.
pub fn may_go_in(scaler: &Scaler, entry: &Entry, observed: &Observed, now: Time) -> bool {
    let Some(seen) = observed.observation(scaler, entry, now).filter(|_| observed.target.count > Some(0)) else {
        return false;
    };
    let desired = propose(&scaler.policy.looking_ahead(), &entry.memory, &seen).0.desired;
    desired == 0 || desired < seen.replicas
}
