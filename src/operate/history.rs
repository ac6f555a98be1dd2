//! Thirty days of changes, in a log beside the state blob.
//!
//! A change is stored with the state first, and moves to the log at the end of its tick. So a kill loses none, and a log
//! that cannot be written holds nothing up.

use std::collections::BTreeMap;
use std::time::Duration;

use futures::{StreamExt, TryStreamExt};
use serde::{Deserialize, Serialize};

use super::{Refusal, clients, names, unknown_scaler};
use crate::azure::storage::Log;
use crate::azure::{Failure, within};
use crate::display::format::one_line;
use crate::scaling::{Reason, is_default};
use crate::state::State;
use crate::state::history::Event;
use crate::tick::App;
use crate::time::Time;

pub const KEPT_FOR: Duration = Duration::from_secs(30 * 86_400);
pub const USUAL_WINDOW: Duration = Duration::from_secs(86_400);
/// Old hours are deleted a day's worth at a time, so that a steady tick makes no call for it.
const PRUNE_AFTER: Duration = Duration::from_secs(31 * 86_400);
/// The next tick waits for this one to end, so the log gets little time, and after a failure it is left alone for a while.
const MAX_WRITE_TIME: Duration = Duration::from_secs(2);
const RETRY_AFTER: Duration = Duration::from_secs(60);
const WARN_AFTER: Duration = Duration::from_secs(600);
/// Bounds the state, and keeps one append under the service's 4 MiB.
const MAX_UNSENT: usize = 2500;
const MAX_MESSAGE_CHARS: usize = 300;
const MAX_CHANGES: usize = 200_000;
const CALLS_AT_ONCE: usize = 8;
/// The reason of a line that only serves to add up replica-hours: the first count seen, or a job's runs ending.
const COUNT: &str = "count";

/// One line of the log.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
pub struct Line {
    at: Time,
    scaler: String,
    from: Option<u32>,
    to: Option<u32>,
    reason: String,
    message: String,
}

impl Line {
    pub fn of(scaler: &str, Event { at, from, to, reason, message }: &Event) -> Self {
        Self::new(scaler, *at, (Some(*from), Some(*to)), reason.code(), message)
    }

    pub fn count(scaler: &str, at: Time, from: Option<u32>, to: u32) -> Self {
        Self::new(scaler, at, (from, Some(to)), COUNT, "")
    }

    /// An override does not itself change the count, and is listed even if the count is unknown.
    pub fn of_override(scaler: &str, at: Time, count: Option<u32>, message: &str) -> Self {
        Self { message: message.into(), ..Self::new(scaler, at, (count, count), Reason::Override.code(), "") }
    }

    fn new(scaler: &str, at: Time, (from, to): (Option<u32>, Option<u32>), reason: &str, message: &str) -> Self {
        Self {
            at,
            scaler: scaler.into(),
            from,
            to,
            reason: reason.into(),
            message: one_line(message, MAX_MESSAGE_CHARS),
        }
    }
}

/// The part of the state that looks after the log.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Outbox {
    #[serde(skip_serializing_if = "is_default")]
    unsent: Vec<Line>,
    /// The oldest hour in the log. `None` until it has been listed.
    oldest: Option<Time>,
    /// When writing began to fail, when it last did, and why.
    #[serde(skip_serializing_if = "is_default")]
    failure: Option<(Time, Time, String)>,
}

impl Outbox {
    pub fn add(&mut self, lines: impl IntoIterator<Item = Line>) {
        self.unsent.extend(lines);
        self.unsent.drain(..self.unsent.len().saturating_sub(MAX_UNSENT));
    }

    pub fn is_due(&self, now: Time) -> bool {
        let is_resting =
            self.failure.as_ref().is_some_and(|(_, last, _)| *last <= now && now.since(*last) < RETRY_AFTER);
        !is_resting && (!self.unsent.is_empty() || self.oldest.is_some_and(|oldest| now.since(oldest) >= PRUNE_AFTER))
    }

    pub fn warning(&self, now: Time) -> Option<String> {
        let (.., error) = self.failure.as_ref().filter(|(first, ..)| now.since(*first) >= WARN_AFTER)?;
        Some(format!(
            "the history cannot be written, so the state keeps the latest {MAX_UNSENT} changes meanwhile: {error}"
        ))
    }

    /// Moves what is unsent to the log, and deletes the hours that are too old. A failure is only noted.
    pub async fn send(&mut self, log: &Log, now: Time) {
        if self.is_due(now) {
            let failure = within(MAX_WRITE_TIME, self.write(log, now)).await.err();
            let first = self.failure.as_ref().map_or(now, |(first, ..)| *first);
            self.failure = failure.map(|failure| (first, now, failure.message));
        }
    }

    async fn write(&mut self, log: &Log, now: Time) -> Result<(), Failure> {
        if !self.unsent.is_empty() {
            let lines = self.unsent.iter().map(|line| serde_json::to_string(line).unwrap_or_default() + "\n");
            log.append(now, lines.collect::<String>().into()).await?;
            self.unsent.clear();
        }
        if self.oldest.is_none_or(|oldest| now.since(oldest) >= PRUNE_AFTER) {
            let is_old = |hour: &Time| now.since(*hour + Duration::from_secs(3600)) >= KEPT_FOR;
            let (old, kept): (Vec<Time>, Vec<Time>) = log.hours().await?.into_iter().partition(is_old);
            let deletions = futures::stream::iter(old).map(|hour| log.delete(hour)).buffer_unordered(CALLS_AT_ONCE);
            deletions.try_collect::<()>().await?;
            self.oldest = kept.first().copied();
        }
        Ok(())
    }
}

/// The fields are public.
#[derive(Serialize)]
pub struct Change {
    pub time: jiff::Timestamp,
    pub scaler: String,
    pub from: Option<u32>,
    pub to: Option<u32>,
    pub reason: String,
    pub message: String,
}

#[derive(Serialize)]
pub struct History {
    /// Oldest first.
    pub changes: Vec<Change>,
    pub replica_hours: BTreeMap<String, f64>,
}

/// The changes of the last `window`, for one scaler or for all.
pub async fn read(app: &App, scaler: Option<&str>, window: Duration) -> Result<History, Refusal> {
    let (clients, scaler) = (clients(app)?, scaler.map(|name| name.trim().to_lowercase()));
    let failed = |failure: Failure| Refusal::Store(failure.during("reading the history").message);
    let (download, hours) = futures::try_join!(clients.blob.get(), clients.history.hours()).map_err(failed)?;
    let now = download.date.map_or_else(Time::now, |date| date + Duration::from_millis(999));
    let start = Time(now.0 - window.min(KEPT_FOR).as_millis() as i64);
    // The log is readable without the state, which adds only the latest changes and the present counts.
    let state = download.content.and_then(|(_, bytes)| State::decode(&bytes).ok()).unwrap_or_default();
    let is_wanted = |line: &Line| line.at >= start && scaler.as_ref().is_none_or(|scaler| *scaler == line.scaler);

    let mut lines = Vec::new();
    let hours = hours.into_iter().filter(|hour| *hour >= Log::hour_of(start));
    let mut texts = futures::stream::iter(hours).map(|hour| clients.history.read(hour)).buffered(CALLS_AT_ONCE);
    while let Some(text) = texts.try_next().await.map_err(failed)? {
        lines.extend(
            text.split(|byte| *byte == b'\n').filter_map(|line| serde_json::from_slice(line).ok()).filter(is_wanted),
        );
        if lines.len() > MAX_CHANGES {
            let advice = "choose one scaler, or a shorter time";
            return Err(Refusal::BadRequest(format!("there are over {MAX_CHANGES} changes in that time; {advice}")));
        }
    }
    let latest =
        state.scalers.iter().flat_map(|entry| entry.history.changes.iter().map(|event| Line::of(&entry.name, event)));
    lines.extend(state.outbox.unsent.iter().cloned().chain(latest).filter(is_wanted));
    // A sort that keeps the order within a tick, since an outside change comes before the scaler's answer to it.
    lines.sort_by_key(|line| line.at);
    let mut seen = std::collections::BTreeSet::new();
    let lines: Vec<&Line> =
        lines.iter().filter(|line| seen.insert((line.at, &line.scaler, &line.reason, &line.message))).collect();
    if let Some(name) =
        scaler.as_ref().filter(|name| lines.is_empty() && !names(&app.settings).any(|known| known == *name))
    {
        return Err(unknown_scaler(&app.settings, name));
    }

    let counts =
        state.scalers.iter().take(state.report.scalers.len()).filter_map(|entry| Some((&*entry.name, entry.count()?)));
    let counts = counts.filter(|(name, _)| scaler.as_ref().is_none_or(|scaler| scaler == name));
    let change = |Line { at, scaler, from, to, reason, message }: Line| Change {
        time: at.second(),
        scaler,
        from,
        to,
        reason,
        message,
    };
    Ok(History {
        replica_hours: replica_hours(&lines, counts, start, now),
        changes: lines.into_iter().filter(|line| line.reason != COUNT).cloned().map(change).collect(),
    })
}

/// Each line gives the count before it, and `counts` gives the count since the last one.
fn replica_hours<'a>(
    lines: &[&'a Line],
    counts: impl Iterator<Item = (&'a str, u32)>,
    start: Time,
    now: Time,
) -> BTreeMap<String, f64> {
    // By scaler: the replica-seconds up to a time, and the count from then on.
    let mut sums: BTreeMap<&str, (f64, Time, Option<u32>)> = BTreeMap::new();
    let changes = lines.iter().filter(|line| line.reason != Reason::Override.code());
    let steps = changes.map(|line| (&*line.scaler, line.at, line.from, line.to));
    for (scaler, at, from, to) in steps.chain(counts.map(|(scaler, count)| (scaler, now, Some(count), None))) {
        let (seconds, since, count) = sums.entry(scaler).or_insert((0.0, start, None));
        *seconds += at.since(*since).as_secs_f64() * f64::from(from.or(*count).unwrap_or(0));
        (*since, *count) = (at, to);
    }
    sums.into_iter().map(|(scaler, (seconds, ..))| (scaler.into(), (seconds / 3.6).round() / 1000.0)).collect()
}
