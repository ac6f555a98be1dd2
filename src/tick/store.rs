//! Loads and commits the state. The conditional write is the only lock.

use std::collections::HashMap;

use std::time::Duration;

use tokio::time::Instant;

use super::app::Clock;
use crate::azure::storage::{Blob, MAX_STATE_BYTES};
use crate::azure::{Failure, Fault, within};
use crate::scaling::{CLOCK_NOISE, Reason};
use crate::settings::{MAX_READ_TIME, Settings};
use crate::state::report::Report;
use crate::state::{Entry, State, Unreadable};
use crate::time::Time;

/// Wakes cost storage calls and request budget, and any holder of the key can send them.
pub const WAKE_SPACING: Duration = Duration::from_secs(5);

/// The state in hand. The process keeps it between ticks: it stands in while the store is down, and while the
/// stored version is unchanged it is that version plus whatever could not be saved since.
#[derive(Default)]
pub struct StateCache {
    pub state: State,
    /// Of the stored version that this descends from.
    etag: Option<String>,
    /// It holds ticks that the store never saw.
    unsaved: bool,
    /// The store's clock less ours, in milliseconds.
    skew: i64,
}

pub struct Loaded {
    pub clock: StoreClock,
    pub store: Store,
    pub warnings: Vec<String>,
}

/// Whether the state store can be used in this tick, and if not, why.
#[derive(PartialEq)]
pub enum Store {
    Up,
    Down(String),
}

impl Store {
    pub fn error(&self) -> Option<&str> {
        match self {
            Self::Up => None,
            Self::Down(error) => Some(error),
        }
    }
}

/// The store's time at the load, carried forward on the monotonic clock.
pub struct StoreClock(Time, Instant);

impl StoreClock {
    pub fn now(&self) -> Time {
        self.0 + self.1.elapsed()
    }
}

pub enum Commit {
    Done,
    /// Another tick wrote first.
    Beaten,
    Failed(String),
}

impl StateCache {
    pub async fn load(&mut self, blob: &Blob, clock: &Clock, settings: &Settings) -> Loaded {
        let download = within(MAX_READ_TIME, blob.get()).await;
        let local = clock();
        if let Some(date) = download.as_ref().ok().and_then(|download| download.date) {
            // Instances' clocks differ, so the store's is the one. Ours only adds the fraction of its second.
            self.skew = local.0.clamp(date.0, date.0 + 999) - local.0;
        }
        let mut loaded = Loaded {
            clock: StoreClock(Time(local.0.saturating_add(self.skew)), Instant::now()),
            store: Store::Up,
            warnings: Vec::new(),
        };
        let mut lost = None;
        match download.map(|download| download.content) {
            Err(failure) => loaded.store = Store::Down(failure.message),
            // Whatever other instances saw while we could not look is gone with the blob.
            Ok(None) if self.etag.is_none() => lost = self.unsaved.then_some(Reason::StateLost),
            Ok(content) if content.as_ref().map(|(etag, _)| etag) == self.etag.as_ref() => {}
            Ok(None) => lost = self.replace(State::default(), None, Some(Reason::StateLost)),
            Ok(Some((etag, bytes))) => match State::decode(&bytes) {
                Ok(state) => lost = self.replace(state, Some(etag), self.unsaved.then_some(Reason::MissedTicks)),
                Err(newer @ Unreadable::Newer(_)) => {
                    loaded.store = Store::Down(format!("the state blob {} {newer}", blob.url()))
                }
                Err(damage) => {
                    loaded.warnings.push(format!("the state blob {} {damage}, and starts afresh", blob.url()));
                    lost = self.replace(State::default(), Some(etag), Some(Reason::StateLost));
                }
            },
        }
        self.align(settings, lost);
        loaded
    }

    fn replace(&mut self, state: State, etag: Option<String>, interruption: Option<Reason>) -> Option<Reason> {
        *self = Self { state, etag, unsaved: false, skew: self.skew };
        interruption
    }

    /// Puts each scaler's entry at that scaler's index. Entries of broken scalers follow, so that a typo in a setting
    /// does not erase a `Retry-After`. Others are dropped.
    fn align(&mut self, settings: &Settings, interruption: Option<Reason>) {
        let mut stored: HashMap<String, Entry> =
            self.state.scalers.drain(..).map(|entry| (entry.key.clone(), entry)).collect();
        for scaler in &settings.scalers {
            let new = || Entry { key: scaler.key.clone(), fingerprint: scaler.fingerprint, ..Entry::default() };
            let mut entry = stored.remove(&scaler.key).unwrap_or_else(new);
            entry.name.clone_from(&scaler.name);
            let changed = std::mem::replace(&mut entry.fingerprint, scaler.fingerprint) != scaler.fingerprint;
            if let Some(cause) = interruption.or(changed.then_some(Reason::SettingsChanged)) {
                entry.memory.interrupt(cause);
            }
            self.state.scalers.push(entry);
        }
        for broken in &settings.broken {
            let Some((_, mut entry)) = stored.extract_if(|_, entry| entry.name == broken.name).next() else { continue };
            entry.memory.interrupt(Reason::SettingsChanged);
            self.state.scalers.push(entry);
        }
    }

    /// A claim from the future was made on a clock that has since been set back. Honouring it could last for hours.
    pub fn is_claimed(&self, now: Time) -> bool {
        self.state.claim.is_some_and(|claim| claim.left(now).is_some() && claim.since.since(now) <= CLOCK_NOISE)
    }

    pub fn admit_wake(&mut self, now: Time) -> bool {
        let recent = |woken: Time| now.since(woken) < WAKE_SPACING && woken.since(now) <= CLOCK_NOISE;
        let admitted = !self.state.woken.is_some_and(recent);
        if admitted {
            self.state.woken = Some(now);
        }
        admitted
    }

    /// Hands the loaded state to the tick. `commit` brings one back.
    pub fn take(&mut self) -> State {
        std::mem::take(&mut self.state)
    }

    /// Keeps the state for the next tick, and writes it unless the store is already known to be down.
    pub async fn commit(&mut self, blob: &Blob, state: State, store: &Store) -> Commit {
        (self.state, self.unsaved) = (state, true);
        if *store == Store::Up { self.save(blob).await } else { Commit::Done }
    }

    /// Commits the last state of a tick, and returns its report, which says so if the state could not be written.
    pub async fn record(&mut self, blob: &Blob, state: State, store: &Store) -> Report {
        let report = state.report.clone();
        match self.commit(blob, state, store).await {
            Commit::Failed(error) => Report { error: Some(error), ..report },
            Commit::Done | Commit::Beaten => report,
        }
    }

    async fn save(&mut self, blob: &Blob) -> Commit {
        self.state.tick = uuid::Uuid::new_v4().to_string();
        let bytes = self.state.encode();
        if bytes.len() > MAX_STATE_BYTES {
            return Commit::Failed(
                "the state is over its limit of 32 MiB; split the scalers across several apps".into(),
            );
        }
        let etag = match within(MAX_READ_TIME, blob.put(bytes.into(), self.etag.as_deref())).await {
            Err(failure) if failure.may_have_landed() => self.find_own_write(blob, failure).await,
            outcome => outcome,
        };
        match etag {
            Ok(etag) => {
                (self.etag, self.unsaved) = (Some(etag), false);
                Commit::Done
            }
            Err(failure) if failure.fault == Fault::Conflict => {
                // The winner observed this moment too, so nothing went unrecorded.
                *self = Self { skew: self.skew, ..Self::default() };
                Commit::Beaten
            }
            Err(failure) => Commit::Failed(failure.message),
        }
    }

    /// After a lost reply, only the stored tick id can tell whether the write was ours.
    async fn find_own_write(&self, blob: &Blob, failure: Failure) -> Result<String, Failure> {
        let stored = within(MAX_READ_TIME / 3, blob.get()).await.ok().and_then(|download| download.content);
        match stored.filter(|(etag, _)| Some(etag) != self.etag.as_ref()) {
            Some((etag, bytes)) if State::decode(&bytes).is_ok_and(|state| state.tick == self.state.tick) => Ok(etag),
            Some(_) => Err(Failure { fault: Fault::Conflict, ..failure }),
            None => Err(failure),
        }
    }
}
