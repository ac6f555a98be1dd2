//! The referee of what a tick does to its workers' blobs: promises 1 to 5 and 10 as they apply there, and promise 15.

use std::collections::{BTreeMap, BTreeSet};

use stand_ins::Request;
use stand_ins::arm::Kind;

use super::crew::{BLOB_PREFIX, Removal};
use super::promises::{Drain, Referee, Tick};
use super::replies::{Instance, Place};

/// Resource Manager gives a provider this long, so a removal with no answer may land until then.
const LANDING_MILLIS: i64 = 60_000;
/// After a removal that was not refused, workers may be kept back for twice that time, and for the operation's own.
const UNSURE_MILLIS: i64 = 2 * LANDING_MILLIS + 80_000;

/// By name, the workers that are parked or doomed while messages wait, and whether they are doomed.
pub type Standing = BTreeMap<String, bool>;

/// What one tick was told of the first target's instances and their workers, and what it did to them.
#[derive(Default)]
pub struct Pool {
    /// Each blob's state, by name.
    pub blobs: Option<BTreeMap<String, String>>,
    /// It was denied the list of blobs.
    pub was_denied: bool,
    pub instances: Vec<Instance>,
    /// One of the two lists was an old one.
    pub is_stale: bool,
    pub standing: Standing,
    asked: BTreeSet<String>,
    doomed: BTreeSet<String>,
    /// When its removal was sent, unless that was refused for certain or has arrived.
    pub removal_in_flight: Option<i64>,
    pub was_refused: bool,
}

impl Pool {
    fn state(&self, name: &str) -> Option<&str> {
        Some(self.blobs.as_ref()?.get(name)?)
    }

    pub fn has_doomed(&self) -> bool {
        !self.doomed.is_empty()
    }

    fn has(&self, states: &[&str]) -> bool {
        self.blobs.iter().flatten().any(|(_, state)| states.contains(&state.as_str()))
    }

    /// How many of a count of `from` stay at work, as far as this tick was told.
    fn at_work(&self, from: u32) -> u32 {
        let is_at_work = |instance: &&Instance| {
            let state = self.state(&instance.name);
            let was_asked = matches!(state, Some("drain" | "parked")) || self.asked.contains(&instance.name);
            let is_replica = !instance.is_dead || (instance.runs && state.is_some());
            is_replica && !instance.is_going && !was_asked
        };
        let unlisted = from.saturating_sub(self.instances.len() as u32);
        self.instances.iter().filter(is_at_work).count() as u32 + unlisted
    }
}

impl Tick {
    /// It may have sent a removal, or left a state which says so, and no refusal of it is on record.
    fn leaves_doubt(&self) -> bool {
        let has_tried = self.pool.has_doomed() || self.writes.get(&0).is_some_and(|to| Some(to) < self.counts.get(&0));
        let is_recorded = self.has_ended && self.is_sound(&[Place::State]);
        (has_tried && !self.pool.was_refused) || (!is_recorded && self.pool.has(&["drain", "parked", "doomed"]))
    }

    /// It learned what the blobs say and could write them, or nothing kept it from that.
    fn could_release(&self) -> bool {
        // A tick that still waits for the token that an earlier one asked for makes no call to storage.
        let has_token = self.open_calls.contains_key(&Place::State);
        let could_list = self.pool.blobs.is_some() || (has_token && self.is_sound(&[Place::State]));
        could_list && self.is_sound(&[Place::Token, Place::Workers, Place::Target])
    }
}

impl Referee {
    /// With `DRAIN` unset, a tick may go in without draining only if it was told of no worker. A scaler that may not
    /// list the blobs has none, unless its state knows better.
    fn must_drain(&self, tick: &Tick) -> bool {
        let saw_a_worker = |tick: &Tick| tick.pool.has(&["idle", "busy", "parked"]);
        let told_the_state = |other: &Tick| {
            let is_kept = other.committed.is_some() && Some(other.began) > self.disturbed;
            let was_switched_off = self.ticks.iter().any(|it| it.rules.drain == Drain::Off || it.rules.is_dry_run);
            saw_a_worker(other) && other.is_sound(&[Place::Target]) && is_kept && !was_switched_off
        };
        match tick.rules.drain {
            Drain::On => true,
            Drain::Auto if tick.pool.was_denied => self.ticks.iter().any(told_the_state),
            Drain::Auto => tick.pool.blobs.is_none() || saw_a_worker(tick),
            Drain::Off => false,
        }
    }

    /// What it means for the workers that this tick's write reaches the first target, whose true count is `count`.
    pub fn removal_by(&self, number: usize, count: u32) -> Removal {
        let tick = &self.ticks[number];
        // A write can be based on a false count: on a plan, which has no precondition, and in a tick that could neither
        // count the VMs nor see enough workers. Promise 13 judges whether that count should have been believed.
        let workers = tick.pool.blobs.iter().flatten().filter(|(_, state)| *state != "doomed").count() as u32;
        let saw_too_few = tick.pool.is_stale || tick.writes.get(&0) >= Some(&workers);
        let has_no_witness = !tick.is_sound(&[Place::Target]) && saw_too_few;
        let is_blind = self.kinds[0] == Kind::Plan || has_no_witness;
        let is_misled = is_blind && tick.counts.get(&0) != Some(&count);
        if self.must_drain(tick) && !is_misled { Removal::Drained } else { Removal::Abrupt }
    }

    /// The last tick whose listing the state may rest on.
    fn last_lister(&self) -> Option<&Tick> {
        self.ticks.iter().rfind(|tick| tick.pool.is_stale || (tick.pool.blobs.is_some() && tick.committed.is_some()))
    }

    /// Whether the scaler has had any sign of a blob that is left over, now that its target's count is `count`.
    pub fn could_know_of_strays(&self, count: u32) -> bool {
        self.last_lister().is_none_or(|tick| {
            let blobs = tick.pool.blobs.as_ref().map_or(0, BTreeMap::len);
            !tick.pool.is_stale && (blobs > count as usize || tick.counts.get(&0) != Some(&count))
        })
    }

    pub(super) fn judge_blob_write(&mut self, number: usize, request: &Request, now: i64) {
        let Some((_, name)) = request.url.path().split_once(BLOB_PREFIX) else { return };
        let precondition = request.header("if-match").or(request.header("if-none-match"));
        assert!(precondition.is_some(), "promise 2: the blob of {name} is written with no precondition");
        assert!(!self.ticks[number].lost_the_race, "promise 4: a blob is written after losing the commit");
        let state = request.header("x-ms-meta-state").unwrap_or_default();
        self.add_to_digest(&format!("{now} {} {name} {state}", request.method));
        match state {
            "drain" => self.judge_ask(number, name, now),
            "doomed" => self.judge_doom(number, name, now),
            "idle" => self.judge_release(number, name, now),
            _ => assert_eq!(request.method, "DELETE", "the scaler writes {state}, which is the worker's to say"),
        }
    }

    /// Asking is where a scale-in begins, so it is what must be earned. A VM that is no replica can go at any time.
    fn judge_ask(&mut self, number: usize, name: &str, now: i64) {
        assert!(self.ticks[number].rules.drain != Drain::Off, "{name} is asked to leave with DRAIN off");
        let from = self.judge_leave(number, 0, true, now);
        let pool = &mut self.ticks[number].pool;
        pool.asked.insert(name.into());
        if pool.instances.iter().any(|instance| instance.name == name && instance.is_dead) {
            return self.note("a failed or evicted VM that was asked to leave");
        }
        // All of a plan's workers are asked, though only one need go.
        let to = if self.kinds[0] == Kind::Plan { from.saturating_sub(1) } else { pool.at_work(from) };
        self.judge_scale_in(number, 0, from, to, now);
    }

    fn judge_doom(&mut self, number: usize, name: &str, now: i64) {
        let from = self.judge_leave(number, 0, true, now);
        self.ticks[number].pool.doomed.insert(name.into());
        let tick = &self.ticks[number];
        let is_dead = tick.pool.instances.iter().any(|instance| instance.name == name && instance.is_dead);
        if self.pin(tick, 0).is_some() || is_dead {
            return;
        }
        let need = self.need(tick, 0).expect("promise 1: a worker is doomed on an unknown depth");
        if tick.rules.by_depth && tick.pool.state(name) == Some("parked") {
            // An old list may name instances that the count no longer has.
            let listed = tick.pool.instances.iter().filter(|instance| !instance.is_going).count() as u32;
            let left = from.max(listed).saturating_sub(tick.pool.doomed.len() as u32);
            assert!(need <= left, "promise 15: {name} is doomed, which leaves {left} where {need} are needed");
        }
    }

    fn judge_release(&mut self, number: usize, name: &str, now: i64) {
        // Once the store's clock has jumped, the scaler cannot tell how long ago it sent a removal.
        let is_recent = |sent| now - sent < LANDING_MILLIS && Some(sent) > self.disturbed;
        let may_land = |tick: &&Tick| tick.pool.removal_in_flight.is_some_and(is_recent);
        let is_named = self.ticks.iter().filter(may_land).any(|tick| tick.pool.doomed.contains(name));
        let tick = &self.ticks[number];
        if tick.pool.doomed.contains(name) || tick.pool.state(name) == Some("doomed") {
            assert!(!is_named, "promise 15: {name} is released while its removal may still land");
            self.note("a doomed worker that was released");
        } else if tick.rules.drain == Drain::Off || tick.rules.writes_nothing {
            self.note("a release with DRAIN off, in a dry run or in a pause");
        }
    }

    /// A removal by name has no precondition. It rests on this tick's list, and on the blobs that this tick doomed.
    pub(super) fn judge_names(&self, number: usize, ids: &[serde_json::Value]) {
        let pool = &self.ticks[number].pool;
        for id in ids {
            let instance = pool.instances.iter().find(|instance| *id == instance.id);
            let Instance { name, is_dead, .. } = instance.expect("promise 2: a removal of a VM that was not listed");
            assert!(*is_dead || pool.doomed.contains(name), "promise 14: {name} is removed, and was not doomed");
        }
    }

    /// Promise 15, for a tick that ran to its end. `standing` is the truth at that moment.
    pub(super) fn judge_standing(&mut self, number: usize, standing: &Standing, now: i64) {
        let tick = &self.ticks[number];
        // Once the state is lost, any operation that runs may be a removal.
        let doubts = self.ticks.iter().filter(|other| other.leaves_doubt()).map(|other| other.began);
        let is_in_doubt = doubts.chain(self.disturbed).any(|since| now - since < UNSURE_MILLIS);
        let reads_lower = tick.counts.get(&0).is_some_and(|read| Some(*read) < self.believable(0, number));
        // A scaler that does not drain knows of an earlier drain only from its state.
        let drains = tick.rules.drain == Drain::On && !tick.rules.is_dry_run;
        let has_forgotten = self.disturbed.is_some() && !drains;
        let was_misled = self.last_lister().is_some_and(|lister| lister.pool.is_stale);
        let cannot_know = tick.pool.blobs.is_none() && (has_forgotten || was_misled);
        let stood = std::mem::take(&mut self.stood);
        for (name, is_doomed) in standing.iter().filter(|(name, _)| tick.pool.standing.contains_key(*name)) {
            // Nobody knows which of a plan's parked instances a removal takes.
            let may_be_going = *is_doomed || self.kinds[0] == Kind::Plan;
            // An unknown outcome leaves a worker doomed until its removal is tried again, or draining is switched off.
            let doomer = self.ticks.iter().rfind(|other| other.pool.doomed.contains(name));
            let is_unknown = doomer.is_some_and(|other| other.leaves_doubt() || Some(other.began) <= self.disturbed);
            let awaits_retry = *is_doomed && is_unknown && tick.rules.drain != Drain::Off && !tick.rules.is_dry_run;
            let was_spared = *is_doomed && !is_unknown;
            let may_be_on_its_way = may_be_going && (is_in_doubt || (reads_lower && !was_spared));
            let is_excused = !tick.could_release() || cannot_know || may_be_on_its_way || awaits_retry;
            let ticks = stood.get(name).unwrap_or(&0) + u32::from(!is_excused);
            // The tick that learns of a refusal may leave the release to the next.
            let state = if *is_doomed { "doomed" } else { "parked" };
            assert!(ticks <= u32::from(may_be_going), "promise 15: {name} is left {state} while messages wait");
            self.stood.insert(name.clone(), ticks);
        }
        if !tick.pool.standing.is_empty() && tick.could_release() {
            self.note("a tick that found a worker parked while messages waited");
        }
    }
}
