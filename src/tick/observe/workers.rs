//! Lists the workers' blobs, and notes what they say about who takes part in draining.

use std::time::Duration;

use tokio::time::Instant;
use values::format::one_line;
use values::time::Time;

use super::Observed;
use super::read::{START_WITHIN, WIDTH};
use super::schedule::may_go_in;
use crate::azure::storage::{WorkerBlob, WorkerNote, WorkerState};
use crate::azure::targets::{Reading, Removal, Session};
use crate::azure::{Failure, Fault, concurrent, within};
use crate::clients::Clients;
use crate::settings::{self, MAX_READ_TIME, Scaler};
use crate::state::{Drain, Entry, Kill};
use crate::tick::drain::{self, Pool, is_dead};

/// The target's instances, each with its worker's blob.
pub async fn list(
    clients: &Clients,
    scaler: &Scaler,
    entry: &Entry,
    session: &Session<'_>,
    reading: &Reading,
) -> Result<Pool, Failure> {
    let blobs = list_blobs(clients, scaler, entry, session.time_left());
    if let Some(memory) = &entry.drain {
        let (instances, blobs) = futures::try_join!(session.instances(reading), blobs)?;
        return Ok(Pool::new(instances, blobs, memory));
    }
    let blobs = blobs.await?;
    if blobs.is_empty() {
        return Ok(Pool::default());
    }
    Ok(Pool::new(session.instances(reading).await?, blobs, &Drain::default()))
}

async fn list_blobs(
    clients: &Clients,
    scaler: &Scaler,
    entry: &Entry,
    limit: Duration,
) -> Result<Vec<WorkerBlob>, Failure> {
    match within(limit, clients.workers.list(&scaler.name)).await {
        // A scaler whose workers do not take part needs no right on their container.
        Err(failure) if failure.fault == Fault::Denied && entry.drain.is_none() => Ok(Vec::new()),
        listed => listed,
    }
}

/// Lists the blobs alone where a tick needs them and has no pool: to release parked workers while their target is not
/// read, before a scale-in that only the target's answer has shown to be wanted, and when the full listing has failed.
pub async fn list_loose(
    clients: &Clients,
    scalers: &[Scaler],
    entries: &mut [Entry],
    observed: &mut [Observed],
    now: Time,
) {
    let is_due = |index: &usize| {
        let (scaler, entry, observed) = (&scalers[*index], &entries[*index], &observed[*index]);
        match (&observed.target.listing, &entry.drain) {
            (Some(listing), _) => listing.is_err(),
            (None, Some(drain)) => !drain.is_settled || !scaler.policy.drains,
            (None, None) if observed.target.reading.is_none() => false,
            (None, None) => drain::settings_of(scaler).is_some() && may_go_in(scaler, entry, observed, now),
        }
    };
    let due: Vec<usize> = (0..scalers.len()).filter(is_due).collect();
    let list = async |index: usize| (index, list_blobs(clients, &scalers[index], &entries[index], MAX_READ_TIME).await);
    let listed = concurrent::run(due, WIDTH, Instant::now() + START_WITHIN, list).await;
    for (index, blobs) in listed {
        if blobs.as_ref().is_ok_and(|blobs| !blobs.is_empty()) {
            // Workers that were seen once are remembered, so that a later 403 does not pass for their absence.
            entries[index].drain.get_or_insert_default();
        }
        observed[index].loose_blobs = Some(blobs);
    }
}

/// Begins draining under `DRAIN=auto` when a worker has registered, and gives it up when none is left.
pub fn note_who_takes_part(memory: &mut Option<Drain>, settings: settings::Drain, pool: &Pool, now: Time) {
    if memory.is_none() && pool.blobs().next().is_none() {
        return;
    }
    let memory = memory.get_or_insert_default();
    // A plan lists no instances, so there any blob is one of its workers'.
    let is_blind = settings.removal == Removal::Blind;
    let own: Vec<_> =
        if is_blind { pool.blobs().collect() } else { pool.members().filter_map(|member| member.blob).collect() };
    // The scaler itself makes blobs that say `drain` or `doomed`, so those prove nothing.
    memory.has_registered |= own.iter().any(|blob| !matches!(blob.state, WorkerState::Drain | WorkerState::Doomed));
    if let Some(blob) = own.iter().find(|blob| blob.note == Some(WorkerNote::Killed)) {
        memory.last_kill = Some(Kill { at: now, instance: one_line(&blob.name, 100) });
    }
    let has_nobody_to_wait_for = is_blind || (own.is_empty() && !memory.has_registered);
    let has_waited_enough = has_nobody_to_wait_for || own.iter().any(|blob| settings.is_overdue(blob));
    memory.is_abandoned = settings.is_auto && has_waited_enough && pool.blobs().all(is_dead);
}
