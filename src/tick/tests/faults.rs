//! Seeded runs of two instances through everything that can go wrong, and then back to calm.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use serde_json::{Value, json};
use stand_ins::arm::{self, Kind, Power, Resource};
use stand_ins::{Effect, Env};
use tokio::time::sleep;

use super::promises::{Drain, JOB_MAX, NEWER_STATE, Rules};
use super::wire::{Shared, Wire};
use super::{bus_faults, crew};
use crate::tick::{App, Outcome, Trigger};

const STORMY_ROUNDS: u32 = 20;
/// One seed in this many has a large app, in which all but two scalers want one more replica in every tick.
const BUSY_EVERY: u64 = 250;
/// One seed in this many has workers on its first target, which drains.
const DRAINS_EVERY: u64 = 5;
const DRAINING_KINDS: [Kind; 4] = [Kind::ScaleSet, Kind::Workload, Kind::ScaleSet, Kind::Plan];
pub const BUSY_SIZE: usize = 150;
/// A target that is stuck stays so for this many calm ticks, which is over 18 minutes.
const STUCK_TICKS: u32 = 23;
const QUIET_TICKS: u32 = 4;
const DAY: i64 = 86_400_000;

/// How often each situation came up, and the digest of the writes.
pub type Played = (BTreeMap<&'static str, u64>, u32);

pub struct Run {
    pub(super) shared: Shared,
    pub(super) targets: Vec<String>,
    /// All but those that `rules` stands for.
    pub(super) settings: Env,
    pub(super) rules: Rules,
    /// What `DRAIN` is whenever it has not been switched off.
    pub(super) drain: Drain,
    /// Each keeps the settings that it started with.
    pub(super) processes: [Option<(App, Arc<Wire>, Rules)>; 2],
    /// One each way. Frequent jumps would pass for the schedule, which is a known limit.
    pub(super) jumps_left: Vec<i64>,
    pub(super) is_on_service_bus: bool,
}

impl Rules {
    fn settings(self) -> Env {
        let drain = match self.drain {
            Drain::On => "true",
            Drain::Auto => "",
            Drain::Off => "false",
        };
        let mut settings = stand_ins::env([
            ("SCALER_QUEUE_LENGTH", self.length.to_string().as_str()),
            ("SCALER_WAIT_GOAL", if self.by_depth { "" } else { "2m" }),
            ("SCALER_SCALE_IN_DELAY", &self.delay_seconds.to_string()),
            ("SCALER_MIN_REPLICAS", &self.min.to_string()),
            ("SCALER_DRY_RUN", &self.is_dry_run.to_string()),
            ("SCALER_PAUSED", &(self.writes_nothing && !self.is_dry_run).to_string()),
            ("SCALER_PAUSED_REPLICAS", &self.paused_replicas.map(|count| count.to_string()).unwrap_or_default()),
            ("SCALER__S0__DRAIN", drain),
        ]);
        settings.retain(|_, value| !value.is_empty());
        settings
    }

    pub fn end_hold(&mut self) {
        self.writes_nothing = false;
        self.is_dry_run = false;
        self.paused_replicas = None;
    }
}

impl Run {
    pub fn new(seed: u64) -> Self {
        let shared = Shared::new(seed);
        let mut world = shared.world();
        let is_busy = seed % BUSY_EVERY == 7;
        let has_crew = seed.is_multiple_of(DRAINS_EVERY);
        let rules = Rules {
            by_depth: is_busy || if has_crew { world.random.u8(..4) > 0 } else { (seed / 6).is_multiple_of(2) },
            length: 1,
            min: world.random.u32(..2),
            delay_seconds: 45,
            ..Rules::default()
        };
        let mut settings = stand_ins::env([("SCALER_TOLERANCE", "0")]);
        let first =
            if has_crew { DRAINING_KINDS[(seed / DRAINS_EVERY) as usize % 4] } else { Kind::ALL[seed as usize % 7] };
        world.referee.has_crew = has_crew;
        let second = (world.random.u8(..8) == 0).then(|| Kind::ALL[world.random.usize(..7)]);
        world.referee.kinds = [first].into_iter().chain(second).collect();
        if is_busy {
            world.referee.kinds.resize(BUSY_SIZE, Kind::ScaleSet);
        }
        let mut targets = Vec::new();
        for (number, kind) in world.referee.kinds.clone().into_iter().enumerate() {
            let (name, max) = (format!("t{number}"), world.referee.max(number));
            let (count, slowness) = (
                world.random.u32(1..=if is_busy { 2 } else { max.min(10) }),
                world.random.i64(0..60) * world.random.i64(0..2),
            );
            let lag = [0, 0, 35][world.random.usize(..3)];
            let is_spot = kind == Kind::ScaleSet && !is_busy && world.random.u8(..3) == 0;
            let id = world.cloud.arm.add(kind, &name, count);
            let target = world.cloud.arm.get(&id);
            (target.operation_seconds, target.listing_lag_seconds) = (slowness, slowness);
            target.read_lag_seconds = lag;
            target.has_kubelet = lag == 0;
            if is_spot {
                target.make_spot("Deallocate");
            }
            let own = [("TARGET", id.clone()), ("QUEUE", format!("queue-{number}")), ("MAX_REPLICAS", max.to_string())];
            settings.extend(
                own.into_iter()
                    .chain(kind.settings(&name))
                    .map(|(key, value)| (format!("SCALER__S{number}__{key}"), value)),
            );
            world.cloud.storage.set_depth(&format!("queue-{number}"), 3);
            targets.push(id);
        }
        world.referee.targets.clone_from(&targets);
        world.fault_rate = if is_busy { 0.01 } else { [0.01, 0.05, 0.2][world.random.usize(..3)] };
        if world.random.u8(..8) == 0 {
            let [read, write] = [4000, 7000].map(|longest| Duration::from_millis(world.random.u64(..longest)));
            world.slow_replies = vec![("GET", "/blob/", read), ("PUT", "/blob/", write)];
        }
        drop(world);
        let mut run = Self {
            shared,
            targets,
            settings,
            rules,
            drain: Drain::Auto,
            processes: [None, None],
            jumps_left: vec![DAY, -DAY],
            is_on_service_bus: false,
        };
        if has_crew {
            run.set_up_drain();
        }
        run
    }

    fn all_settings(&self) -> Env {
        self.settings.clone().into_iter().chain(self.rules.settings()).collect()
    }

    pub fn on_service_bus(seed: u64) -> Self {
        let mut run = Self { is_on_service_bus: true, ..Self::new(seed) };
        run.settings.insert("SCALER_MESSAGE_DURATION".into(), "20s".into());
        bus_faults::set_up(&mut run.shared.world(), &mut run.settings);
        run
    }

    /// Ticks both instances at about the same time, or only the first.
    async fn round(&mut self, stormy: bool) -> Option<Outcome> {
        if self.is_on_service_bus {
            bus_faults::copy_depths(&mut self.shared.world());
        }
        let (both, stagger) = {
            let random = &mut self.shared.world().random;
            (stormy && random.u8(..5) == 0, Duration::from_millis(random.u64(..3000)))
        };
        let (shared, settings, rules) = (&self.shared, &self.all_settings(), self.rules);
        let tick = async |instance: usize, process: &mut Option<(App, Arc<Wire>, Rules)>| {
            let (skew, kill_at, is_wake) = {
                let random = &mut shared.world().random;
                (
                    [0, 700, -3_600_000][random.usize(..3)],
                    (stormy && random.u8(..10) == 0).then(|| random.u32(..16)),
                    stormy && random.u8(..6) == 0,
                )
            };
            let (app, wire, rules) = process.get_or_insert_with(|| {
                let (app, wire) = shared.start(instance, settings, skew);
                (app, wire, rules)
            });
            *wire.calls_until_kill.lock().unwrap() = kill_at;
            let now = shared.world().cloud.now();
            shared.world().trace_truth(instance, rules);
            let standing = shared.world().standing();
            shared.world().referee.begin(instance, *rules, is_wake, standing, now);
            let trigger = if is_wake { Trigger::Wake } else { Trigger::Timer };
            let finished = tokio::select! { biased; () = wire.killed.notified() => None, finished = app.tick(trigger) => Some(finished) };
            match &finished {
                Some((_, report)) => {
                    let world = &mut *shared.world();
                    let report = serde_json::to_value(report).unwrap();
                    world.trace_report(instance, &report);
                    let standing = world.standing();
                    world.referee.reported(instance, &report, &standing, &mut world.cloud, !stormy);
                }
                None => *process = None,
            }
            finished.map(|(outcome, _)| outcome)
        };
        let [first, second] = &mut self.processes;
        let other = async {
            if both {
                sleep(stagger).await;
                tick(1, second).await;
            }
        };
        tokio::join!(biased; tick(0, first), other).0
    }

    /// Ends the faults, and returns the range that each count must settle in.
    fn calm(&mut self) -> Vec<(u32, u32)> {
        let world = &mut *self.shared.world();
        (world.fault_rate, world.slow_replies) = (0.0, Vec::new());
        world.cloud.heal();
        if self.is_on_service_bus {
            bus_faults::calm(world);
        }
        world.cloud.storage.set_overrides(&json!({"version": 1, "scalers": {}}));
        if world.cloud.storage.state().is_some_and(|state| state == NEWER_STATE) {
            world.cloud.storage.set_state(None);
            world.referee.disturbed = Some(world.cloud.now());
        }
        self.settings.retain(|name, _| !name.contains("BROKEN"));
        self.rules.end_hold();
        self.rules.drain = self.drain;
        self.processes = [None, None];
        world.crew.values_mut().for_each(|worker| worker.starts = 0);
        // Workers empty their queue, and a queue that never moves means nothing to the wait goal.
        let stays_full = self.rules.by_depth && !world.referee.has_crew;
        let depth = if stays_full { world.random.u32(..=JOB_MAX) } else { 0 };
        world.cloud.storage.queues.values_mut().for_each(|queue| queue.visible = depth.into());
        let range = |(id, kind): (&String, &Kind)| {
            let target = world.cloud.arm.get(id);
            (target.quota, target.fail_next_operation, target.odd_zeros) = (None, None, 0);
            target.shortage = None;
            let count = depth.max(self.rules.min).max((*kind == Kind::Plan).into());
            (count, if kind.is_job() { u32::MAX } else { count.max((!self.rules.by_depth).into()) })
        };
        self.targets.iter().zip(&world.referee.kinds).map(range).collect()
    }

    /// Makes the first target need more replicas that it will not take, with no error that would fail a tick.
    async fn get_stuck(&mut self) {
        let extra = self.shared.world().cloud.arm.get(&self.targets[0]).extra.clone();
        {
            let world = &mut *self.shared.world();
            let (kind, target) = (world.referee.kinds[0], world.cloud.arm.get(&self.targets[0]));
            target.set_count(1);
            if matches!(kind, Kind::Plan | Kind::NodePool) {
                target.extra = json!({"properties": {"provisioningState": "Updating"}});
            }
            for (method, url_part) in [("PATCH", "/t0"), ("POST", "/t0/start"), ("POST", "/work/jobs")] {
                world.cloud.inject(method, url_part, usize::MAX, Effect::Reply(arm::error(409, "Conflict", "Busy.")));
            }
            world.cloud.storage.set_depth("queue-0", JOB_MAX.into());
        }
        for _ in 0..STUCK_TICKS {
            sleep(Duration::from_secs(50)).await;
            self.round(false).await;
        }
        self.shared.world().cloud.arm.get(&self.targets[0]).extra = extra;
    }

    pub async fn play(self) -> Played {
        if !self.shared.world().referee.has_crew {
            return self.storm_and_calm().await;
        }
        let workers = crew::run(self.shared.clone(), self.all_settings());
        tokio::select! { biased; never = workers => match never {}, played = self.storm_and_calm() => played }
    }

    async fn storm_and_calm(mut self) -> Played {
        for _ in 0..STORMY_ROUNDS * if self.targets.len() == BUSY_SIZE { 2 } else { 1 } {
            self.round(true).await;
            sleep(self.meddle()).await;
        }
        let can_get_stuck =
            self.rules.by_depth && self.targets.len() < BUSY_SIZE && !self.shared.world().referee.has_crew;
        if can_get_stuck && self.shared.world().random.u8(..8) == 0 {
            self.calm();
            self.get_stuck().await;
        }
        let (ranges, mut quiet) = (self.calm(), 0);
        let writes = |run: &Self| run.shared.world().cloud.arm.all().map(|target| target.writes.len()).sum::<usize>();
        for _ in 0..300 {
            sleep(Duration::from_secs(50)).await;
            let before = writes(&self);
            let fine = self.round(false).await == Some(Outcome::Fine);
            let settled = self.has_settled(&ranges);
            quiet = if fine && settled && writes(&self) == before { quiet + 1 } else { 0 };
            if quiet == QUIET_TICKS {
                let referee = &mut self.shared.world().referee;
                return (std::mem::take(&mut referee.seen), referee.writes_digest);
            }
        }
        let storage = &self.shared.world().cloud.storage;
        panic!("it did not settle in {ranges:?}: {:?} {:?}", storage.workers.blobs, storage.state());
    }

    fn has_settled(&self, ranges: &[(u32, u32)]) -> bool {
        let world = &mut *self.shared.world();
        let now = world.cloud.now();
        let mut counts = self.targets.iter().map(|id| replicas(world.cloud.arm.get(id), now)).zip(ranges);
        let fits = |((fewest, most), (low, high)): ((u32, u32), &(u32, u32))| most >= *low && fewest <= *high;
        let counts_fit = counts.all(fits);
        // With `DRAIN` unset, a scaler looks at the blobs only from the first scale-in that it drains.
        let storage = &world.cloud.storage;
        let state: Value = serde_json::from_slice(&storage.state().unwrap_or_default()).unwrap_or_default();
        let drains = self.drain == Drain::On || state["scalers"][0]["drain"].is_object();
        let must_tidy = drains && world.referee.could_know_of_strays(world.cloud.arm.get(&self.targets[0]).count);
        counts_fit && world.crew_is_at_work() && (!must_tidy || world.blobs_are_tidy())
    }
}

/// The fewest and the most replicas that a target can be said to have. A VM that failed and yet runs may be one.
fn replicas(target: &mut Resource, now: i64) -> (u32, u32) {
    if target.kind != Kind::ScaleSet {
        return (target.count, target.count);
    }
    let machines = target.machines(now);
    let good = machines.iter().filter(|vm| vm.is_good()).count();
    let running = machines.iter().filter(|vm| vm.power == Power::Running).count();
    (good as u32, running as u32)
}
