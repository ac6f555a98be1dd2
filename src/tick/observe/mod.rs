//! The second step of a tick: reads the queues, and then the targets. It writes nothing to either.

mod count;
mod demand;
mod learn;
mod observed;
mod overrides;
mod poison;
mod prefixes;
mod queues;
mod read;
mod samples;
mod schedule;
mod service_bus;
mod storage;
mod workers;

use std::borrow::Cow;
use std::time::Duration;

use scaling::LATEST_LANDING;
use values::time::Time;

pub use count::Doubt;
pub use observed::{Observed, Sighting};
pub use prefixes::has_matched;

use super::store::Loaded;
use super::{Trigger, backoff, budget, drain};
use crate::clients::Clients;
use crate::settings::{Scaler, Settings};
use crate::state::report::Identity;
use crate::state::{Entry, State};
use schedule::Candidate;

/// How long our own changes, and reversals of them, are remembered.
const CHANGE_MEMORY: Duration = Duration::from_secs(3600);

/// All that a tick knows once it has observed. Nothing in it changes after that.
pub struct Tick<'a> {
    pub settings: &'a Settings,
    /// The settings' scalers, as their overrides leave them.
    pub scalers: Cow<'a, [Scaler]>,
    /// The loaded state, with what the observing taught.
    pub base: State,
    pub observed: Vec<Observed>,
    /// The time of the decisions.
    pub now: Time,
    pub is_wake: bool,
    pub identity: Identity,
    pub warnings: Vec<String>,
}

impl Tick<'_> {
    pub fn scalers(&self) -> impl Iterator<Item = (&Scaler, &Entry, &Observed)> {
        let scalers = self.scalers.iter().zip(&self.base.scalers).zip(&self.observed);
        scalers.map(|((scaler, entry), observed)| (scaler, entry, observed))
    }
}

/// Observes every scaler, and notes in the state what later ticks must know of it, such as a `Retry-After`.
pub async fn all<'a>(
    clients: &Clients,
    settings: &'a Settings,
    mut base: State,
    loaded: &Loaded,
    trigger: Trigger,
) -> Tick<'a> {
    let mut scalers = overrides::apply(&settings.scalers, &mut base, loaded.overrides.as_ref(), loaded.clock.now());
    drain::put_in_force(&mut scalers, &mut base.scalers);
    let observed = each(clients, settings, &scalers, &mut base, loaded, trigger).await;
    // A listing may have shown that the workers take part, or that they no longer do.
    drain::put_in_force(&mut scalers, &mut base.scalers);
    let (now, identity) = (loaded.clock.now(), clients.identity(&settings.basis.identity).await);
    Tick {
        settings,
        scalers,
        base,
        observed,
        now,
        is_wake: trigger == Trigger::Wake,
        identity,
        warnings: loaded.warnings.clone(),
    }
}

async fn each(
    clients: &Clients,
    settings: &Settings,
    scalers: &[Scaler],
    state: &mut State,
    loaded: &Loaded,
    trigger: Trigger,
) -> Vec<Observed> {
    let (mut survey, demands) = queues::observe(clients, settings, scalers, state, loaded.clock.now()).await;
    let unread = |((scaler, entry), demand)| Observed {
        demand,
        target: Sighting::remembered(scaler, entry),
        loose_blobs: None,
        trigger,
    };
    let mut observed: Vec<Observed> = scalers.iter().zip(&state.scalers).zip(demands).map(unread).collect();

    let now = loaded.clock.now();
    budget::refill(&mut state.budgets, now);
    if loaded.is_blind {
        budget::assume_spent(&mut state.budgets, scalers.iter().filter_map(|scaler| scaler.target.as_ref()), now);
    }
    state.scalers.iter_mut().for_each(|entry| drop_expired(entry, now));
    survey.peek_where_wanted(&mut observed, &state.scalers, now).await;

    // No decision depends on a poison queue, so those are read while the tick waits for the targets.
    let turns = poison::choose(scalers, &observed, state, now);
    let chosen = schedule::targets(scalers, &observed, state, loaded.clock.now());
    let read_targets = async { (read::read(clients, scalers, &state.scalers, chosen).await, loaded.clock.now()) };
    let ((answered, answered_at), ()) = futures::join!(read_targets, survey.storage.read_poison(&turns));
    for (Candidate { index, target, .. }, answers) in answered {
        budget::spend_read(&mut state.budgets, target, answers.read, answered_at);
        let shared_backoff = &mut budget::of_subscription(&mut state.budgets, target, answered_at).backoff;
        let entry = std::mem::take(&mut state.scalers[index]);
        let learned = learn::learn(&scalers[index], entry, shared_backoff.take(), answers, answered_at);
        state.scalers[index] = learned.entry;
        observed[index].target = learned.target;
        *shared_backoff = learned.shared_backoff;
    }
    budget::skip_to(&mut state.budgets, answered_at);
    if turns.contains(&true) {
        survey.add_up_again(&mut observed);
        poison::note(scalers, &observed, &mut state.scalers, now);
    }

    // A target may have shown its first count, or one that differs from the remembered one.
    survey.peek_where_wanted(&mut observed, &state.scalers, loaded.clock.now()).await;
    workers::list_loose(clients, scalers, &mut state.scalers, &mut observed, loaded.clock.now()).await;
    observed
}

fn drop_expired(entry: &mut Entry, now: Time) {
    backoff::expire(&mut entry.retries.backoff, now);
    backoff::expire(&mut entry.retries.ready_backoff, now);
    let is_recent = |at: &mut Time| {
        *at = (*at).min(now);
        now.since(*at) < CHANGE_MEMORY
    };
    entry.writes.paced.retain_mut(|change| is_recent(&mut change.at));
    entry.writes.reversals.retain_mut(is_recent);
    if let Some(drain) = &mut entry.drain {
        let has_passed = |sent: Time| now.since(sent).max(sent.since(now)) > LATEST_LANDING;
        drain.unsure_removal.take_if(|sent| has_passed(*sent));
        drain.unsure_scale_out.take_if(|unsure| has_passed(unsure.sent));
    }
}
