//! Reads the targets that the schedule chose, and follows their operations. It changes nothing.

use std::time::Duration;

use tokio::time::Instant;

use super::schedule::Candidate;
use super::workers;
use crate::azure::operation::Progress;
use crate::azure::targets::{Reading, Session};
use crate::azure::{Failure, concurrent};
use crate::clients::Clients;
use crate::settings::{MAX_READ_TIME, Scaler};
use crate::state::Entry;
use crate::tick::budget::Read;
use crate::tick::drain::Pool;

pub const WIDTH: usize = 64;
pub const START_WITHIN: Duration = Duration::from_secs(5);

/// What one target and its operation answered.
pub struct Answers {
    pub progress: Option<Progress>,
    pub reading: Result<Reading, Failure>,
    pub listing: Option<Result<Pool, Failure>>,
    pub read: Read,
}

pub async fn read<'a>(
    clients: &Clients,
    scalers: &[Scaler],
    entries: &[Entry],
    chosen: Vec<Candidate<'a>>,
) -> Vec<(Candidate<'a>, Answers)> {
    let one = async |candidate: Candidate<'a>| {
        let answers = ask(clients, &scalers[candidate.index], &entries[candidate.index], &candidate).await;
        (candidate, answers)
    };
    concurrent::run(chosen, WIDTH, Instant::now() + START_WITHIN, &one).await
}

async fn ask(clients: &Clients, scaler: &Scaler, entry: &Entry, candidate: &Candidate<'_>) -> Answers {
    let mut session = Session::new(&clients.azure, candidate.target, Instant::now() + MAX_READ_TIME);
    session.notes = entry.last_read.notes.clone();
    session.skips_ready = entry.retries.ready_backoff.is_some();
    session.may_write = candidate.may_write;
    // The poll comes first, so that the count read is never older than the news that an operation ended.
    let progress = match entry.writes.operation.as_ref().and_then(|operation| operation.poll_url.as_deref()) {
        Some(url) => Some(session.poll(url).await),
        None => None,
    };
    let reading = match &progress {
        Some(Progress::Unknown(failure)) if failure.is_throttled() => Err(failure.clone()),
        _ => session.read().await,
    };
    let listing = match &reading {
        Ok(reading) if candidate.lists_workers => Some(workers::list(clients, scaler, entry, &session, reading).await),
        _ => None,
    };
    let polls = progress.is_some();
    Answers { progress, reading, listing, read: Read { requests: session.calls().saturating_sub(polls.into()), polls } }
}
