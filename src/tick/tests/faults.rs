//! Seeded runs of two instances through everything that can go wrong, and then back to calm.
//!
//! `SEEDS=7..8 cargo test --lib faults` repeats one run. The default is a thousand.
//! `WRITES_FILE=path` saves a digest of each seed's writes, to compare two versions of the tick.

use std::collections::BTreeMap;
use std::sync::Arc;
use std::time::Duration;

use stand_ins::Env;
use stand_ins::arm::Kind;
use stand_ins::storage::Queue;
use tokio::time::sleep;

use super::promises::{DELAY_SECONDS, JOB_MAX, MAX, NEWER_STATE, Rules};
use super::wire::{Shared, Wire};
use crate::tick::{App, Outcome, Trigger};

const STORMY_ROUNDS: u32 = 20;
const QUIET_TICKS: u32 = 4;
const DAY: i64 = 86_400_000;

/// How often each situation came up, and the digest of the writes.
type Played = (BTreeMap<&'static str, u64>, u32);

struct Run {
    shared: Shared,
    targets: Vec<String>,
    settings: Env,
    rules: Rules,
    /// Each keeps the settings that it started with.
    processes: [Option<(App, Arc<Wire>, Rules)>; 2],
    /// One each way. Frequent jumps would pass for the schedule, which is a known limit.
    jumps_left: Vec<i64>,
}

impl Run {
    fn new(seed: u64) -> Self {
        let shared = Shared::new(seed);
        let mut world = shared.world();
        let rules = Rules { writes_nothing: false, by_depth: (seed / 6).is_multiple_of(2), min: world.random.u32(..2) };
        let mut settings = stand_ins::env([
            ("SCALER_QUEUE_LENGTH", "1"),
            ("SCALER_TOLERANCE", "0"),
            ("SCALER_WAIT_GOAL", if rules.by_depth { "" } else { "2m" }),
        ]);
        settings.extend([
            ("SCALER_SCALE_IN_DELAY".into(), DELAY_SECONDS.to_string()),
            ("SCALER_MIN_REPLICAS".into(), rules.min.to_string()),
        ]);
        let second = (world.random.u8(..8) == 0).then(|| Kind::ALL[world.random.usize(..6)]);
        world.referee.kinds = [Kind::ALL[seed as usize % 6]].into_iter().chain(second).collect();
        let mut targets = Vec::new();
        for (number, kind) in world.referee.kinds.clone().into_iter().enumerate() {
            let (name, max) = (format!("t{number}"), if kind == Kind::Job { JOB_MAX } else { MAX });
            let (count, slowness) =
                (world.random.u32(1..=max.min(10)), world.random.i64(0..60) * world.random.i64(0..2));
            let id = world.cloud.arm.add(kind, &name, count);
            let target = world.cloud.arm.get(&id);
            (target.operation_seconds, target.listing_lag_seconds) = (slowness, slowness);
            let own = [("TARGET", id.clone()), ("QUEUE", format!("queue-{number}")), ("MAX_REPLICAS", max.to_string())];
            settings.extend(
                own.into_iter()
                    .chain(kind.settings(&name))
                    .map(|(key, value)| (format!("SCALER__S{number}__{key}"), value)),
            );
            world.cloud.storage.set_depth(&format!("queue-{number}"), 3);
            targets.push(id);
        }
        world.fault_rate = [0.01, 0.05, 0.2][world.random.usize(..3)];
        drop(world);
        Self { shared, targets, settings, rules, processes: [None, None], jumps_left: vec![DAY, -DAY] }
    }

    /// What people, other programs and the platform do between ticks. Returns how long it is until the next.
    fn meddle(&mut self) -> Duration {
        let world = &mut *self.shared.world();
        let (random, now) = (&mut world.random, world.cloud.now());
        let number = random.usize(..self.targets.len());
        let (kind, target) = (world.referee.kinds[number], world.cloud.arm.get(&self.targets[number]));
        let mut set = |key: &str, value: &str| drop(self.settings.insert(format!("SCALER_{key}"), value.into()));
        match random.u8(..60) {
            0..12 => {
                let queue =
                    Queue { visible: [0, 0, 2, 7, 12, 40][random.usize(..6)], invisible: 0, age: random.i64(0..200) };
                world.cloud.storage.queues.insert(format!("queue-{number}"), queue);
            }
            12..18 if kind == Kind::Job => target.set_count(target.count / 2),
            // An operator, or a rival that keeps putting a count back.
            12..15 => {
                let count = if random.bool() { 15 } else { random.u32(13..26) };
                target.set_count(count);
                world.referee.set_by_others.entry((number, count)).or_insert(now);
            }
            18 => target.quota = random.bool().then_some(target.count + 1),
            19 => target.fail_next_operation = Some("AllocationFailed"),
            20..23 => {
                let cut = world.cloud.storage.state().map(|state| state.slice(..random.usize(..state.len().max(1))));
                world.cloud.storage.set_state([None, cut, Some(NEWER_STATE.into())][random.usize(..3)].clone());
                world.referee.disturbed = Some(now);
            }
            23..26 if world.cloud.storage.state().is_some_and(|state| state == NEWER_STATE) => {
                world.cloud.storage.set_state(None);
                world.referee.disturbed = Some(now);
            }
            26 if !self.jumps_left.is_empty() => {
                world.store_skew += self.jumps_left.swap_remove(random.usize(..self.jumps_left.len()));
                world.referee.disturbed = Some(now);
            }
            27 | 28 => return Duration::from_secs(random.u64(30..600)),
            29 => {
                self.rules.writes_nothing = !self.rules.writes_nothing;
                let key = random.bool();
                set("DRY_RUN", &(self.rules.writes_nothing && key).to_string());
                set("PAUSED", &(self.rules.writes_nothing && !key).to_string());
                self.processes[0] = None;
            }
            30 => {
                set("MAX_STEP_OUT", ["", "3", "100%"][random.usize(..3)]);
                set("_BROKEN__TARGET", ["", "nonsense"][random.usize(..2)]);
                self.processes[0] = None;
            }
            31..40 => self.processes[random.usize(..2)] = None,
            _ => {}
        }
        Duration::from_secs(if random.u8(..8) == 0 { random.u64(..5) } else { 15 })
    }

    /// Ticks both instances at about the same time, or only the first.
    async fn round(&mut self, stormy: bool) -> Option<Outcome> {
        let (both, stagger) = {
            let random = &mut self.shared.world().random;
            (stormy && random.u8(..5) == 0, Duration::from_millis(random.u64(..3000)))
        };
        let (shared, settings, rules) = (&self.shared, &self.settings, self.rules);
        let tick = async |instance: usize, process: &mut Option<(App, Arc<Wire>, Rules)>| {
            let (skew, kill_at) = {
                let random = &mut shared.world().random;
                ([0, 700, -3_600_000][random.usize(..3)], (stormy && random.u8(..10) == 0).then(|| random.u32(..12)))
            };
            let (app, wire, rules) = process.get_or_insert_with(|| {
                let (app, wire) = shared.start(instance, settings, skew);
                (app, wire, rules)
            });
            *wire.calls_until_kill.lock().unwrap() = kill_at;
            let now = shared.world().cloud.now();
            shared.world().referee.begin(instance, *rules, now);
            let finished = tokio::select! { biased; () = wire.killed.notified() => None, finished = app.tick(Trigger::Timer) => Some(finished) };
            match &finished {
                Some((_, report)) => shared.world().referee.reported(report),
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
        world.fault_rate = 0.0;
        if world.cloud.storage.state().is_some_and(|state| state == NEWER_STATE) {
            world.cloud.storage.set_state(None);
            world.referee.disturbed = Some(world.cloud.now());
        }
        self.settings.retain(|name, _| !["DRY_RUN", "PAUSED", "BROKEN"].iter().any(|key| name.contains(key)));
        (self.rules.writes_nothing, self.processes) = (false, [None, None]);
        // A queue that never moves means nothing to the wait goal, so that one is left empty.
        let depth = if self.rules.by_depth { world.random.u32(..=JOB_MAX) } else { 0 };
        world.cloud.storage.queues.values_mut().for_each(|queue| queue.visible = depth.into());
        let range = |(id, kind): (&String, &Kind)| {
            let target = world.cloud.arm.get(id);
            (target.quota, target.fail_next_operation) = (None, None);
            let count = depth.max(self.rules.min).max((*kind == Kind::Plan).into());
            (count, if *kind == Kind::Job { u32::MAX } else { count.max((!self.rules.by_depth).into()) })
        };
        self.targets.iter().zip(&world.referee.kinds).map(range).collect()
    }

    async fn play(mut self) -> Played {
        for _ in 0..STORMY_ROUNDS {
            self.round(true).await;
            sleep(self.meddle()).await;
        }
        let (ranges, mut quiet) = (self.calm(), 0);
        let writes = |run: &Self| run.shared.world().cloud.arm.all().map(|target| target.writes.len()).sum::<usize>();
        for _ in 0..300 {
            sleep(Duration::from_secs(50)).await;
            let before = writes(&self);
            let fine = self.round(false).await == Some(Outcome::Fine);
            let settled = self
                .targets
                .iter()
                .zip(&ranges)
                .all(|(id, (low, high))| (*low..=*high).contains(&self.shared.world().cloud.arm.get(id).count));
            quiet = if fine && settled && writes(&self) == before { quiet + 1 } else { 0 };
            if quiet == QUIET_TICKS {
                let referee = &mut self.shared.world().referee;
                return (std::mem::take(&mut referee.seen), referee.writes_digest);
            }
        }
        panic!("it did not settle in {ranges:?}: {:?}", self.shared.world().cloud.storage.state());
    }
}

fn play(seed: u64) -> Played {
    let runtime = || tokio::runtime::Builder::new_current_thread().enable_time().start_paused(true).build().unwrap();
    let played = std::panic::catch_unwind(|| runtime().block_on(async { Run::new(seed).play().await }));
    played.unwrap_or_else(|_| panic!("seed {seed} failed; repeat it with SEEDS={seed}..{}", seed + 1))
}

#[test]
fn the_promises_hold_under_every_fault_and_the_counts_settle_afterwards() {
    let range = std::env::var("SEEDS").unwrap_or("0..1000".into());
    let (first, end) =
        range.split_once("..").map(|(first, end)| (first.parse::<u64>().unwrap(), end.parse().unwrap())).unwrap();
    let mut seen = BTreeMap::<_, u64>::new();
    let mut digests = String::new();
    for (seed, (situations, digest)) in (first..end).map(|seed| (seed, play(seed))) {
        situations.into_iter().for_each(|(situation, times)| *seen.entry(situation).or_default() += times);
        digests += &format!("{seed} {digest:08x}\n");
    }
    println!("{seen:#?}");
    if let Some(path) = std::env::var_os("WRITES_FILE") {
        std::fs::write(path, digests).unwrap();
    }
    assert!(
        end - first < 1000 || (seen.len() == 6 && seen.values().all(|times| *times >= 10)),
        "some check had little to judge: {seen:?}"
    );
}

#[test]
fn a_seed_always_plays_the_same_way() {
    assert!((0..12).all(|seed| play(seed) == play(seed)));
}
