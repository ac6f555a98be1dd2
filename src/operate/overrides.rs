//! Pauses and pins that take effect at the next tick, with no restart.
//!
//! They live in a blob of their own, because an older release drops the fields of the state that it does not know.

use std::collections::BTreeMap;
use std::time::Duration;

use jiff::Timestamp;
use serde::{Deserialize, Serialize};

use super::{Refusal, clients, names, unknown_scaler};
use crate::azure::Fault;
use crate::azure::storage::Blob;
use crate::display::format::{count, one_line};
use crate::scaling::{Pause, Policy};
use crate::settings::Scaler;
use crate::tick::App;
use crate::time::Time;

const VERSION: u64 = 1;
const MAX_NOTE_CHARS: usize = 500;
const MAX_LENGTH: Duration = Duration::from_secs(365 * 86_400);
/// Each try that is lost means that someone else's succeeded, so this many people can set overrides at once.
const MAX_TRIES: usize = 100;
/// An override with no end is easily forgotten, so after this long the report warns of it.
const FORGOTTEN_AFTER: Duration = Duration::from_secs(86_400);

/// The fields are public, as a scaler's `override` in the report.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Override {
    #[serde(flatten)]
    pub what: What,
    pub since: Timestamp,
    pub until: Option<Timestamp>,
    pub note: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum What {
    Pause(Direction),
    Pin(u32),
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum Direction {
    In,
    Out,
    /// It is written as `true`.
    #[serde(untagged)]
    Both(bool),
}

/// By scaler name.
pub type Overrides = BTreeMap<String, Override>;

#[derive(Serialize, Deserialize)]
struct Document {
    version: u64,
    scalers: Overrides,
}

impl Override {
    pub fn holds_at(&self, now: Time) -> bool {
        self.until.is_none_or(|until| now < until.into())
    }

    /// Changes the policy as the matching setting would. A `PAUSED` setting still holds in every direction that it names.
    pub fn apply_to(&self, policy: &mut Policy) {
        let pause = match self.what {
            What::Pin(count) => Pause::At(count.min(policy.max)),
            What::Pause(Direction::In) => Pause::In,
            What::Pause(Direction::Out) => Pause::Out,
            What::Pause(Direction::Both(_)) => Pause::Both,
        };
        match (policy.pause, pause) {
            (Pause::Both | Pause::At(_), _) => {}
            (Pause::No, _) => (policy.pause, policy.is_overridden) = (pause, true),
            (_, Pause::At(count)) => (policy.min, policy.max) = (count, count),
            (set, _) => policy.pause = if set == pause { set } else { Pause::Both },
        }
    }

    pub fn warning(&self, scaler: &str, now: Time) -> Option<String> {
        (self.until.is_none() && now.since(self.since.into()) >= FORGOTTEN_AFTER).then(|| {
            format!("an override has stood since {} with no end; `queue-scaler resume {scaler}` ends it", self.since)
        })
    }
}

/// `paused until 2027-01-01T08:00:00Z: the note`, on one line, and safe for a terminal.
impl std::fmt::Display for Override {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        match self.what {
            What::Pin(replicas) => write!(f, "pinned at {}", count(replicas, "replica"))?,
            What::Pause(Direction::In) => f.write_str("scale-in paused")?,
            What::Pause(Direction::Out) => f.write_str("scale-out paused")?,
            What::Pause(Direction::Both(_)) => f.write_str("paused")?,
        }
        write!(f, " until {}", self.until.map_or("it is resumed".into(), |until| until.to_string()))?;
        self.note.iter().try_for_each(|note| write!(f, ": {}", one_line(note, MAX_NOTE_CHARS)))
    }
}

/// The stored overrides, their ETag, and the store's time.
pub async fn read(blob: &Blob) -> Result<(Overrides, Option<String>, Option<Time>), String> {
    let download = blob.get().await.map_err(|failure| failure.message)?;
    let Some((etag, bytes)) = download.content else { return Ok((Overrides::new(), None, download.date)) };
    match serde_json::from_slice::<Document>(&bytes) {
        Ok(document) if document.version <= VERSION => Ok((document.scalers, Some(etag), download.date)),
        _ => Err(format!(
            "the overrides blob {} is damaged, or of a newer release. Delete it, which ends every override, and set them again",
            blob.url()
        )),
    }
}

/// Which scalers a request is for.
pub enum Scope<'a> {
    All,
    Named(&'a [String]),
}

pub struct Request {
    pub what: What,
    pub length: Option<Duration>,
    pub note: Option<String>,
}

/// What a request did to one scaler.
#[derive(Serialize)]
pub struct Changed {
    pub scaler: String,
    #[serde(rename = "override")]
    pub now: Option<Override>,
    pub message: String,
}

/// Sets an override, or with no request ends one. Either every scaler that is named changes, or none does.
pub async fn change(app: &App, scope: Scope<'_>, request: Option<Request>) -> Result<Vec<Changed>, Refusal> {
    let (blob, settings) = (&clients(app)?.overrides, &app.settings);
    let chosen: Vec<String> = match scope {
        Scope::All => names(settings).map(String::from).collect(),
        Scope::Named(names) => names.iter().map(|name| name.trim().to_lowercase()).collect(),
    };
    if chosen.is_empty() {
        return Err(Refusal::BadSettings(format!("these settings have no scaler: {}", settings.errors.join("; "))));
    }
    let scaler = |name: &str| settings.scalers.iter().find(|scaler| scaler.name == name);
    for _ in 0..MAX_TRIES {
        let stored = read(blob).await;
        for name in &chosen {
            // The override of a scaler that has since been removed can still be ended.
            let can_end = request.is_none() && stored.as_ref().is_ok_and(|(stored, ..)| stored.contains_key(name));
            if !can_end && !names(settings).any(|known| known == name) {
                return Err(unknown_scaler(settings, name));
            }
            request.iter().try_for_each(|request| check(request, name, scaler(name))).map_err(Refusal::BadRequest)?;
        }
        let (mut overrides, etag, date) = stored.map_err(Refusal::Store)?;
        let now = date.unwrap_or_else(Time::now);
        overrides.retain(|_, stored| stored.holds_at(now));
        let new = request.as_ref().map(|Request { what, length, note }| Override {
            what: *what,
            since: now.second(),
            until: length.map(|length| (now + length + Duration::from_millis(999)).second()),
            note: note.clone().filter(|note| !note.trim().is_empty()),
        });
        let replace = |name: &String| {
            let old = new.clone().map_or_else(|| None, |new| overrides.insert(name.clone(), new));
            let old = if new.is_some() { old } else { overrides.remove(name) };
            Changed {
                scaler: name.clone(),
                message: describe(name, old.as_ref(), new.as_ref(), scaler(name)),
                now: new.clone(),
            }
        };
        let changed = chosen.iter().map(replace).collect();
        let bytes = serde_json::to_vec(&Document { version: VERSION, scalers: overrides }).unwrap_or_default();
        match blob.put(bytes.into(), etag.as_deref()).await {
            Ok(_) => return Ok(changed),
            Err(failure) if failure.fault == Fault::Conflict => {}
            Err(failure) if failure.may_have_landed() => {
                return Err(Refusal::Store(
                    failure.advise("It may have been saved; it is safe to run this again.").message,
                ));
            }
            Err(failure) => return Err(Refusal::Store(failure.message)),
        }
    }
    Err(Refusal::Store(
        "others kept changing the overrides at the same moment, so nothing was changed; try again".into(),
    ))
}

fn check(request: &Request, name: &str, scaler: Option<&Scaler>) -> Result<(), String> {
    if request.note.as_ref().is_some_and(|note| note.chars().count() > MAX_NOTE_CHARS) {
        return Err(format!("the note is over the limit of {MAX_NOTE_CHARS} characters; shorten it"));
    }
    if request.length.is_some_and(|length| length > MAX_LENGTH) {
        return Err(
            "an override can be set for at most 365d; leave the duration out for one that lasts until resumed".into()
        );
    }
    match (request.what, scaler) {
        (What::Pause(Direction::Both(false)), _) => {
            Err("pause must be true, \"in\" or \"out\"; to end one, resume".into())
        }
        (What::Pin(_), None) => {
            Err(format!("the settings of {name} are wrong, so it writes no count; mend them first"))
        }
        (What::Pin(count), Some(Scaler { policy, .. })) if count > policy.max => Err(format!(
            "{count} is above the MAX_REPLICAS of {name}, {}; pin fewer, or raise that setting",
            policy.max
        )),
        _ => Ok(()),
    }
}

fn describe(name: &str, old: Option<&Override>, new: Option<&Override>, scaler: Option<&Scaler>) -> String {
    let mut message = match (old, new) {
        (None, Some(new)) => format!("{name}: {new}"),
        (Some(old), Some(new)) => format!("{name}: {new} (it was {old})"),
        (Some(old), None) => format!("{name}: resumed (it was {old})"),
        (None, None) => format!("{name} had no override"),
    };
    match scaler {
        Some(scaler) if scaler.dry_run => message += ". Its DRY_RUN setting still wins, so it writes nothing",
        Some(scaler) if scaler.policy.pause != Pause::No => {
            message += ". Its PAUSED or PAUSED_REPLICAS setting still wins"
        }
        _ => {}
    }
    message
}
