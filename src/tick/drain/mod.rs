//! The scaler's side of draining, as pure functions: who is asked to leave, recalled or removed in this tick.
//!
//! `docs/workers.md` has the protocol. Blobs only choose among a target's real instances, and never how many go.

mod blind;
mod named;
mod pool;
pub mod release;

use std::borrow::Cow;
use std::time::Duration;

use scaling::Reason;
use values::time::Time;

pub use pool::Pool;

use super::observe::Observed;
use super::plan::{Account, Change, Order, highest_count};
use crate::azure::storage::{WorkerBlob, WorkerState};
use crate::azure::targets::drain_timings::{DEAD_AFTER, MAX_DRAIN_SPACING};
use crate::azure::targets::{Instance, Removal};
use crate::azure::{Failure, Fault};
use crate::settings::{self, Scaler};
use crate::state::{Drain, Entry};

/// The report warns of a consumer that was killed for this long, since its instance is soon gone.
const KILL_MEMORY: Duration = Duration::from_secs(3600);

fn nobody_registered() -> Failure {
    let error = "no instance of the target has ever registered a worker, so none is removed. Give the \
     workers this app's SCALER_STATE_NAME and run doctor to compare the names, or set DRAIN=false";
    Failure::new(Fault::Rejected, error)
}

pub fn is_dead(blob: &WorkerBlob) -> bool {
    blob.silent_for >= DEAD_AFTER
}

/// The scaler's drain settings, if they let it drain. A dry run asks nobody to leave.
pub fn settings_of(scaler: &Scaler) -> Option<settings::Drain> {
    scaler.drain.filter(|_| !scaler.dry_run)
}

/// Whether a scale-in would go through the workers' blobs.
pub fn is_in_force(scaler: &Scaler, entry: &Entry) -> bool {
    let has_workers = entry.drain.as_ref().is_some_and(|drain| !drain.is_abandoned);
    settings_of(scaler).is_some_and(|settings| !settings.is_auto || has_workers)
}

/// Tells each scaler's decision whether it drains in this tick, and gives those that do a memory for it.
pub fn put_in_force(scalers: &mut Cow<[Scaler]>, entries: &mut [Entry]) {
    for (index, entry) in entries.iter_mut().enumerate().take(scalers.len()) {
        let drains = is_in_force(&scalers[index], entry);
        if drains {
            entry.drain.get_or_insert_default();
        }
        if scalers[index].policy.drains != drains {
            scalers.to_mut()[index].policy.drains = drains;
        }
    }
}

/// Whether a read of the target should list its instances and their workers too. `is_needed` is for a scale-in or an alert.
pub fn wants_listing(scaler: &Scaler, entry: &Entry, is_needed: bool) -> bool {
    match &entry.drain {
        Some(drain) => scaler.policy.drains && (is_needed || !drain.is_settled),
        // With the state lost, workers may stand parked that nothing remembers.
        None => settings_of(scaler).is_some() && (is_needed || entry.count().is_none()),
    }
}

/// One blob, as it was listed. With no ETag there was none.
#[derive(Clone)]
pub struct Blob {
    pub name: String,
    pub etag: Option<String>,
    /// Its instance is no replica, so asking it to leave takes none from the pool.
    pub is_broken: bool,
}

impl From<&WorkerBlob> for Blob {
    fn from(blob: &WorkerBlob) -> Self {
        Self { name: blob.name.clone(), etag: Some(blob.etag.clone()), is_broken: false }
    }
}

/// An instance that is to be removed.
pub struct Doom {
    pub blob: Blob,
    pub instance: Instance,
}

/// The changes to the workers' blobs that a plan holds.
#[derive(Default)]
pub struct Moves {
    pub ask: Vec<Blob>,
    pub recall: Vec<Blob>,
    pub delete: Vec<Blob>,
    /// For a plan: when the present round of asking began.
    pub asked_all: Option<Time>,
    /// There is nothing to wait for or tidy.
    pub is_settled: bool,
}

impl Moves {
    pub fn is_empty(&self) -> bool {
        self.ask.is_empty() && self.recall.is_empty() && self.delete.is_empty()
    }
}

/// All that the choices are made from.
pub struct Draining<'a> {
    pub scaler: &'a Scaler,
    pub settings: settings::Drain,
    pub entry: &'a Entry,
    pub memory: &'a Drain,
    pub observed: &'a Observed,
    /// The target's count, with the replicas that are draining.
    pub count: u32,
    /// The replicas that the decision wants at work.
    pub desired: u32,
    /// Demand wants more than that, and a pause, a delay or a step limit stands in the way.
    pub wants_more: bool,
    pub store_is_up: bool,
    pub now: Time,
}

impl Draining<'_> {
    /// The change to put through the gates. For a scale-in, it counts both those to remove now and those to ask.
    pub fn wanted(&self) -> Option<Change> {
        let to = match (self.settings.removal, self.observed.pool()) {
            (Removal::ByName | Removal::InOrder, Some(pool)) => named::wanted(self, pool),
            _ => {
                self.with_room_for(self.desired.saturating_sub(self.serving()))
                    - self.serving().saturating_sub(self.desired)
            }
        };
        Change::between(self.count, to)
    }

    /// Splits what the gates allow into changes to blobs, and the order for the target.
    pub fn moves(&self, allowed: Option<Change>, account: &mut Account) -> (Moves, Option<Order>) {
        account.warnings.extend(self.warnings());
        let Some(pool) = self.observed.pool() else {
            let is_settled = self.memory.is_settled && self.observed.target.listing.is_none();
            let recall = release::while_unlisted(self, account);
            // A recall ends a plan's round, since not all are parked any more.
            let asked_all = self.memory.asked_all.filter(|_| recall.is_empty());
            return (Moves { asked_all, is_settled, recall, ..Moves::default() }, allowed.map(Order::Scale));
        };
        let (mut moves, order) = match self.settings.removal {
            Removal::Blind => blind::moves(self, pool, allowed, account),
            Removal::ByName | Removal::InOrder => named::moves(self, pool, allowed, account),
        };
        let is_idle = moves.is_empty() && !matches!(order, Some(Order::Remove { .. }));
        // A count that the list contradicts must be checked against the next list too.
        let count_agrees = seen_running(self.scaler, self.observed) <= Some(self.count);
        moves.is_settled &= is_idle && count_agrees && self.target_is_at_rest();
        (moves, order)
    }

    fn warnings(&self) -> Vec<String> {
        let mut warnings = Vec::new();
        if self.entry.memory.usual_spacing() > MAX_DRAIN_SPACING {
            warnings.push(format!("ticks come too seldom to drain. {}", settings::SLOW_TIMER_ADVICE));
        }
        if let Some(kill) = self.memory.last_kill.as_ref().filter(|kill| self.now.since(kill.at) < KILL_MEMORY) {
            warnings.push(format!(
                "the consumer on {} was killed by the signal to stop, and did not finish its work; make it handle SIGTERM",
                kill.instance
            ));
        }
        warnings
    }

    fn serving(&self) -> u32 {
        self.count - self.observed.target.draining - self.observed.target.broken.all
    }

    /// The count with this many more, as far as the maximum allows. Replicas that are draining are still paid for.
    fn with_room_for(&self, more: u32) -> u32 {
        let stopped = self.observed.pool().map_or(self.observed.target.broken.stopped, Pool::stopped);
        let highest = highest_count(self.scaler, self.entry, self.desired, stopped);
        self.count.saturating_add(more).min(highest.max(self.count))
    }

    fn is_spared(&self, blob: &WorkerBlob) -> bool {
        is_spared(self.entry, blob, self.store_is_up)
    }

    /// Without the store, another tick may be removing a plan's instances unseen, and no blob tells which.
    fn plan_is_safe_to_release(&self) -> bool {
        self.store_is_up && self.target_is_at_rest()
    }

    fn target_is_at_rest(&self) -> bool {
        is_at_rest(self.entry, self.observed)
    }
}

/// How many instances run, by a witness other than the target's count: its list, or else the workers that answer.
pub fn seen_running(scaler: &Scaler, observed: &Observed) -> Option<u32> {
    // A plan's instances that have gone cannot be told from those that stay until their blobs fall silent.
    scaler.drain.filter(|settings| settings.removal != Removal::Blind)?;
    let running = match observed.pool() {
        // A rollout runs more pods than the count for a while, and a higher count takes none of them away.
        Some(pool) if pool.instances.obstacle.is_some() => return None,
        Some(pool) => pool.instances.all.iter().filter(|instance| !instance.is_going).count(),
        None => {
            observed.loose_blobs()?.iter().filter(|blob| blob.state != WorkerState::Doomed && !is_dead(blob)).count()
        }
    };
    Some(running as u32)
}

/// Whether this blob says `doomed`, though its removal is known not to have happened.
fn is_spared(entry: &Entry, blob: &WorkerBlob, store_is_up: bool) -> bool {
    let is_noted = entry.drain.as_ref().is_some_and(|drain| drain.spared.contains(&blob.name));
    blob.state == WorkerState::Doomed && is_noted && store_is_up && !removal_may_come(entry)
}

/// No removal is running or may still arrive, and the count shows no sign of one.
pub fn is_at_rest(entry: &Entry, observed: &Observed) -> bool {
    !removal_may_come(entry) && observed.target.doubt.is_none()
}

fn removal_may_come(entry: &Entry) -> bool {
    removal_runs(entry) || entry.drain.as_ref().is_some_and(|drain| drain.unsure_removal.is_some())
}

/// Whether the target is, or may be, removing instances. An operation that is not our own scale-out counts, since a
/// removal's record is gone if the state was lost.
pub fn removal_runs(entry: &Entry) -> bool {
    match &entry.writes.operation {
        Some(operation) => operation.to < operation.from,
        None => entry.writes.busy_since.is_some(),
    }
}

/// Adds a clause about the drain. A gate that held a change back keeps its reason.
fn explain(account: &mut Account, is_held: bool, clause: &str) {
    account.explain(if is_held { account.reason } else { Reason::Draining }, clause);
}
