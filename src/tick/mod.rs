//! One tick: load, observe, decide, commit, act, record.
//!
//! It never sleeps and never waits for an operation: waits are timestamps in the state. It may be killed at any point.

mod act;
mod budget;
mod demand;
mod journal;
mod plan;
mod runs;
mod setback;
mod store;
mod survey;
#[cfg(test)]
mod tests;
mod turn;

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Mutex;
use tokio::time::Instant;

use crate::azure::Azure;
use crate::azure::http::{Http, Transport};
use crate::azure::identity::{Holder, Selector};
use crate::azure::network::Network;
use crate::azure::storage::{Blob, Queues};
use crate::scaling::Reason;
use crate::settings::{MAX_READ_TIME, Settings, Vars};
use crate::state::Wait;
use crate::state::report::{Identity, Report, ScalerReport};
use crate::time::Time;
use act::Slot;
use store::{Commit, Held};
use turn::Turn;

/// Each step has its own limit. This one holds if they all run long, and stays under the host's `functionTimeout`.
const DEADLINE: Duration = Duration::from_secs(100);
/// Wakes cost storage calls and request budget, and any holder of the key can send them.
pub const WAKE_SPACING: Duration = Duration::from_secs(5);

pub type Clock = Box<dyn Fn() -> Time + Send + Sync>;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Outcome {
    Fine,
    Failed,
    BadSettings,
    /// A wake came too soon after the last, and nothing was done.
    TooSoon,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Trigger {
    Timer,
    Wake,
}

/// The scalers of one app, and what the process keeps between their ticks.
pub struct App {
    pub(crate) settings: Settings,
    /// `None` if the app-wide settings are wrong.
    pub(crate) clients: Option<Clients>,
    clock: Clock,
    /// Locked for the length of a tick, so that ticks in one process take turns.
    held: Mutex<Held>,
}

pub(crate) struct Clients {
    pub azure: Azure,
    pub blob: Blob,
    /// By account index.
    pub queues: Vec<Queues>,
    read_timeout: Duration,
    log_every_decision: bool,
}

impl Clients {
    pub async fn identity(&self, selector: &Selector) -> Identity {
        let (source, holder) =
            (self.azure.tokens.source(), self.azure.tokens.holder(selector).await.unwrap_or_default());
        let Holder { client_id, principal_id, tenant_id } = holder;
        Identity {
            source: source.name().into(),
            api_version: source.api_version().map(String::from),
            client_id,
            principal_id,
            tenant_id,
        }
    }
}

/// The store's time at the load, carried forward on the monotonic clock.
struct Stopwatch(Time, Instant);

impl Stopwatch {
    fn now(&self) -> Time {
        self.0 + self.1.elapsed()
    }
}

impl App {
    pub(crate) fn on_network(vars: &Vars) -> Self {
        Self::new(vars, Arc::new(Network::default()), Box::new(Time::now))
    }

    pub fn new(vars: &Vars, transport: Arc<dyn Transport>, clock: Clock) -> Self {
        let settings = Settings::read(vars);
        let clients = settings.app.as_ref().map(|app| {
            let (http, write_timeout) =
                (Http { transport, timeout: app.request_timeout }, act::write_timeout(app.request_timeout));
            let azure = Azure::new(http, write_timeout, app.source.clone(), app.arm.clone(), settings.basis.cloud.arm);
            let blob = Blob::new(&azure, app.state_account.clone(), &app.state_name);
            let queues = settings.accounts.iter().map(|account| Queues::new(&azure, account.clone())).collect();
            Clients {
                azure,
                blob,
                queues,
                read_timeout: app.request_timeout,
                log_every_decision: app.log_every_decision,
            }
        });
        Self { settings, clients, clock, held: Mutex::default() }
    }

    pub async fn tick(&self, trigger: Trigger) -> (Outcome, Report) {
        let Some(clients) = self.clients.as_ref().filter(|_| self.settings.errors.is_empty()) else {
            return (Outcome::BadSettings, self.refusal());
        };
        let run = async {
            let mut guard = self.held.lock().await;
            // Taken out, so that a tick that is cut short leaves no half-made state behind.
            let mut held = std::mem::take(&mut *guard);
            let report = self.run(clients, &mut held, trigger).await;
            *guard = held;
            report
        };
        let late = |_| Report {
            time: Some((self.clock)().second()),
            error: Some("the tick passed its deadline".into()),
            ..Report::default()
        };
        let Some(report) = tokio::time::timeout(DEADLINE, run).await.unwrap_or_else(|elapsed| Some(late(elapsed)))
        else {
            return (Outcome::TooSoon, Report::default());
        };
        let outcome = match report.failure() {
            _ if !self.settings.broken.is_empty() => Outcome::BadSettings,
            Some(_) => Outcome::Failed,
            None => Outcome::Fine,
        };
        (outcome, report)
    }

    /// `None` for a wake that came too soon.
    async fn run(&self, clients: &Clients, held: &mut Held, trigger: Trigger) -> Option<Report> {
        let Clients { azure, blob, .. } = clients;
        let scalers = &self.settings.scalers;
        azure.tokens.next_round();

        let loaded = held.load(blob, &self.clock, &self.settings).await;
        let watch = Stopwatch(loaded.now, Instant::now());
        if loaded.down.is_none() && held.is_claimed(loaded.now) {
            return Some(self.yielded(loaded.now));
        }
        if trigger == Trigger::Wake && !held.admit_wake(loaded.now) {
            return None;
        }

        let state = &mut held.state;
        let demands = demand::observe(&clients.queues, scalers, &mut state.scalers).await;
        let mut turns: Vec<Turn> =
            scalers.iter().zip(demands).map(|(scaler, demand)| Turn::new(scaler, demand)).collect();
        budget::refill(&mut state.budgets, scalers, watch.now());
        survey::observe(azure, &mut turns, &mut state.scalers, &mut state.budgets, &watch).await;

        let now = watch.now();
        let mut acts = false;
        for (turn, entry) in turns.iter_mut().zip(&mut state.scalers) {
            plan::plan(turn, entry, budget::of(&mut state.budgets, turn.scaler), now);
            loaded.down.iter().for_each(|error| plan::degrade(turn, entry, error));
            if act::intend(turn, entry, now) {
                acts = true;
            } else {
                entry.history.record(&turn.report, now, scalers.len());
            }
        }
        let warnings = self.settings.warnings.iter().cloned().chain(loaded.warning).collect();
        let identity = Some(clients.identity(&self.settings.basis.identity).await);
        let report =
            Report { time: Some(now.second()), identity, error: loaded.down, warnings, scalers: self.rows(&turns) };
        let previous = std::mem::replace(&mut state.report, report);

        let mut slot = Slot::from_now(clients.read_timeout);
        state.claim = acts.then(|| Wait::new(now, slot.claim_length()));
        if state.report.error.is_some() {
            held.keep_unsaved();
        } else {
            match held.commit(blob).await {
                Commit::Done => {}
                Commit::Beaten => return Some(self.yielded(now)),
                Commit::Failed(error) => {
                    turns
                        .iter_mut()
                        .zip(&mut held.state.scalers)
                        .for_each(|(turn, entry)| plan::degrade(turn, entry, &error));
                    held.state.report.error = Some(error);
                    held.state.report.scalers = self.rows(&turns);
                    // There is no claim to stay within, and a store that hung must not use up the time to scale out.
                    slot = Slot::from_now(clients.read_timeout);
                }
            }
        }

        if acts {
            let state = &mut held.state;
            let acting: Vec<usize> = (0..turns.len()).filter(|index| turns[*index].intended).collect();
            act::act(azure, &mut turns, &mut state.scalers, &mut state.budgets, slot, &watch).await;
            acting
                .into_iter()
                .for_each(|index| state.scalers[index].history.record(&turns[index].report, now, scalers.len()));
            state.claim = None;
            state.report.scalers = self.rows(&turns);
        }
        let mut report = held.state.report.clone();
        if acts
            && report.error.is_none()
            && let Commit::Failed(error) = held.commit(blob).await
        {
            report.error = Some(error);
        }
        journal::write(&report, &previous, &turns, clients.log_every_decision);
        Some(report)
    }

    fn rows(&self, turns: &[Turn]) -> Vec<ScalerReport> {
        turns.iter().map(|turn| turn.report.clone()).chain(self.broken_rows()).collect()
    }

    fn broken_rows(&self) -> impl Iterator<Item = ScalerReport> {
        self.settings.broken.iter().map(|broken| ScalerReport {
            error: Some(broken.errors.join("; ")),
            ..ScalerReport::hold(
                &broken.name,
                Reason::BadSettings,
                "its settings are wrong, so it writes nothing".into(),
            )
        })
    }

    /// The report of a tick that its settings stop.
    pub(crate) fn refusal(&self) -> Report {
        let error = (!self.settings.errors.is_empty()).then(|| self.settings.errors.join("; "));
        Report {
            time: Some((self.clock)().second()),
            error,
            scalers: self.broken_rows().collect(),
            ..Report::default()
        }
    }

    fn yielded(&self, now: Time) -> Report {
        let row = |name| ScalerReport::hold(name, Reason::AnotherInstance, "another instance has this tick".into());
        let scalers = self.settings.scalers.iter().map(|scaler| row(&scaler.name)).chain(self.broken_rows()).collect();
        Report { time: Some(now.second()), scalers, ..Report::default() }
    }
}
