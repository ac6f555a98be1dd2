//! Seeded runs of a scale set that drains, with the workers' real handshake on each VM. The referee here knows the
//! truth about every worker, and judges promise 14 by it.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use serde_json::json;
use stand_ins::arm::Kind;
use stand_ins::{Effect, Env};
use tokio::task::{JoinHandle, LocalSet, spawn_local};
use tokio::time::sleep;

use super::faults::Played;
use super::wire::{Shared, Wire};
use crate::azure::storage::WorkerBlobs;
use crate::tick::{App, Outcome, Trigger};
use crate::worker::handshake::{Activity, Handshake, LOOK_EVERY, Phase};

const STORMY_ROUNDS: u32 = 22;
const MAX: u32 = 4;

struct Worker {
    host_name: String,
    /// `None` while its process is dead.
    process: Option<JoinHandle<()>>,
    phase: Phase,
    /// When the job that it holds ends.
    job_ends: Option<i64>,
    /// When its process starts, or starts again.
    starts: i64,
    is_evicted: bool,
}

struct Site {
    shared: Shared,
    id: String,
    /// The workers' own clients.
    app: App,
    blobs: Arc<WorkerBlobs>,
    /// By the VM's serial number.
    workers: RefCell<BTreeMap<u64, Worker>>,
    outage_ends: RefCell<Option<i64>>,
}

impl Site {
    /// Runs the handshake as `work` does.
    async fn work(self: Rc<Self>, serial: u64, host_name: String) {
        let mut handshake = Handshake::new(self.blobs.clone(), "default", &host_name);
        loop {
            let activity = match &self.workers.borrow()[&serial] {
                Worker { job_ends: Some(_), .. } => Activity::Busy,
                Worker { phase: Phase::Working, .. } => Activity::Idle,
                _ => Activity::Stopped,
            };
            self.app.clients.as_ref().unwrap().azure.tokens.next_round();
            _ = handshake.look(activity).await;
            let before =
                std::mem::replace(&mut self.workers.borrow_mut().get_mut(&serial).unwrap().phase, handshake.phase());
            if (before, handshake.phase()) == (Phase::Parked, Phase::Working) {
                self.shared.world().referee.note("a parked worker that went back to work");
            }
            if (before, handshake.phase()) != (Phase::Working, Phase::Draining) {
                sleep(LOOK_EVERY).await;
            }
        }
    }

    /// One second of the platform: VMs come and go, processes start, and jobs are taken and finished.
    fn step(self: &Rc<Self>) {
        let (world, mut workers) = (&mut *self.shared.world(), self.workers.borrow_mut());
        let now = world.cloud.now();
        world.cloud.calls.clear();
        if self.outage_ends.borrow_mut().take_if(|ends| *ends <= now).is_some() {
            world.cloud.heal();
        }
        let machines = world.cloud.arm.get(&self.id).machines(now).to_vec();
        workers.retain(|serial, worker| {
            let machine = machines.iter().find(|machine| machine.serial == *serial);
            if machine.is_none_or(|machine| machine.is_going()) && !worker.is_evicted {
                assert!(worker.job_ends.is_none(), "promise 14: {} is removed in mid-job", worker.host_name);
                assert!(
                    worker.phase != Phase::Working,
                    "promise 14: {} is removed while it takes messages",
                    worker.host_name
                );
            }
            if machine.is_none() {
                worker.process.take().iter().for_each(JoinHandle::abort);
                world.referee.note(if worker.is_evicted {
                    "an evicted worker"
                } else {
                    "a worker that was drained and removed"
                });
            }
            machine.is_some()
        });
        let queue = world.cloud.storage.queues.get_mut("jobs").unwrap();
        for machine in &machines {
            let worker = workers.entry(machine.serial).or_insert_with(|| {
                if machine.serial > u64::from(MAX) {
                    world.referee.note("a host name that was used again");
                }
                let (host_name, starts) = (machine.host_name.clone(), now + world.random.i64(0..25_000));
                Worker {
                    host_name,
                    process: None,
                    phase: Phase::Unregistered,
                    job_ends: None,
                    starts,
                    is_evicted: false,
                }
            });
            if worker.process.is_none() && worker.starts <= now {
                worker.process = Some(spawn_local(self.clone().work(machine.serial, machine.host_name.clone())));
            }
            worker.job_ends.take_if(|ends| *ends <= now);
            if worker.phase == Phase::Working && worker.job_ends.is_none() && queue.visible > 0 {
                queue.visible -= 1;
                worker.job_ends = Some(now + [3, 10, 25, 90][world.random.usize(..4)] * 1000);
            }
        }
        queue.invisible = workers.values().filter(|worker| worker.job_ends.is_some()).count() as u64;
    }

    /// What goes wrong between ticks. Returns how long it is until the next.
    fn meddle(&self) -> Duration {
        let (world, mut workers) = (&mut *self.shared.world(), self.workers.borrow_mut());
        let (now, some) = (world.cloud.now(), world.random.usize(..workers.len().max(1)));
        let is_draining = world.cloud.storage.workers.blobs.values().any(|blob| blob.state == "drain");
        match (world.random.u8(..40), workers.iter_mut().nth(some)) {
            (0..8, _) => world.cloud.storage.queues.get_mut("jobs").unwrap().visible += world.random.u64(1..7),
            (8..11, Some((_, worker))) => {
                worker.process.take().iter().for_each(JoinHandle::abort);
                (worker.phase, worker.job_ends) = (Phase::Unregistered, None);
                worker.starts = now + [0, 20_000, 900_000][world.random.usize(..3)];
            }
            (11, Some((serial, worker))) => {
                let set = world.cloud.arm.get(&self.id);
                if let Some(number) = set.machines(now).iter().find(|vm| vm.serial == *serial).map(|vm| vm.number) {
                    worker.is_evicted = true;
                    set.evict(number, now);
                }
            }
            (12, _) => world.cloud.storage.set_state(None),
            (13, _) => {
                let place = ["/blob/", "/queue-scaler-workers"][world.random.usize(..2)];
                world.cloud.inject("*", place, usize::MAX, Effect::Drop);
                *self.outage_ends.borrow_mut() = Some(now + world.random.i64(10_000..90_000));
            }
            // The scaler comes back at about the moment when a parked worker gives up on it.
            (14..20, _) if is_draining => return Duration::from_millis(world.random.u64(300_000..318_000)),
            _ => {}
        }
        Duration::from_secs(if world.random.u8(..8) == 0 { world.random.u64(..5) } else { 15 })
    }

    /// Whether the pool is at its minimum, every worker is at work, and each blob is a live worker's.
    fn has_settled(&self, min: u32) -> bool {
        let (world, workers) = (&mut *self.shared.world(), self.workers.borrow());
        let blobs = &world.cloud.storage.workers.blobs;
        let is_working = |worker: &Worker| {
            let blob = blobs.get(&format!("scaler-app/default/{}", worker.host_name));
            worker.phase == Phase::Working && blob.is_some_and(|blob| blob.state == "idle")
        };
        workers.len() == min as usize && blobs.len() == workers.len() && workers.values().all(is_working)
    }
}

/// One tick of a process, which may be killed at any of its calls.
async fn tick(site: &Site, settings: &Env, process: &mut Option<(App, Arc<Wire>)>, is_stormy: bool) -> Option<Outcome> {
    let (kill_at, is_new) = {
        let random = &mut site.shared.world().random;
        ((is_stormy && random.u8(..8) == 0).then(|| random.u32(..14)), random.u8(..6) == 0)
    };
    process.take_if(|_| is_new);
    let (app, wire) = process.get_or_insert_with(|| site.shared.start(0, settings, 0));
    *wire.calls_until_kill.lock().unwrap() = kill_at;
    let finished = tokio::select! { biased; () = wire.killed.notified() => None, finished = app.tick(Trigger::Timer) => Some(finished.0) };
    process.take_if(|_| finished.is_none());
    finished
}

fn set_up(seed: u64) -> (Rc<Site>, Env, u32) {
    let shared = Shared::new(seed);
    let (id, settings, min) = {
        let world = &mut *shared.world();
        let (id, min) = (world.cloud.arm.add(Kind::ScaleSet, "vm", world.random.u32(1..=MAX)), world.random.u32(..2));
        let set = world.cloud.arm.get(&id);
        set.operation_seconds = [0, 10, 30][world.random.usize(..3)];
        set.extra = json!({"properties": {"orchestrationMode": if world.random.u8(..4) == 0 { "Flexible" } else { "Uniform" }}});
        world.cloud.storage.set_depth("jobs", world.random.u64(..6));
        world.cloud.storage.workers.is_lenient = true;
        world.fault_rate = [0.01, 0.05, 0.15][world.random.usize(..3)];
        world.slow_hints = Duration::from_millis(world.random.u64(..4000));
        let settings = stand_ins::env([
            ("SCALER_QUEUE", "jobs"),
            ("SCALER_TARGET", &id),
            ("SCALER_DRAIN", "true"),
            ("SCALER_DRAIN_TIMEOUT", ["10m", "never"][world.random.usize(..2)]),
            ("SCALER_MAX_REPLICAS", &MAX.to_string()),
            ("SCALER_MIN_REPLICAS", &min.to_string()),
            ("SCALER_QUEUE_LENGTH", ["1", "3"][world.random.usize(..2)]),
            ("SCALER_SCALE_IN_DELAY", ["0", "30s"][world.random.usize(..2)]),
        ]);
        (id, settings, min)
    };
    let app = shared.start(0, &settings, 0).0;
    let account = app.settings.app.as_ref().unwrap().workers_account.clone();
    let blobs = Arc::new(WorkerBlobs::new(&app.clients.as_ref().unwrap().azure, account, "scaler-app"));
    let site = Site { shared, id, app, blobs, workers: RefCell::default(), outage_ends: RefCell::default() };
    (Rc::new(site), settings, min)
}

pub async fn play(seed: u64) -> Played {
    let (site, settings, min) = set_up(seed);
    let platform = async {
        loop {
            site.step();
            sleep(Duration::from_secs(1)).await;
        }
    };
    let scaler = async {
        let [mut first, mut second] = [None, None];
        for _ in 0..STORMY_ROUNDS {
            let stagger = Some(site.shared.world().random.u64(..15_000)).filter(|stagger| *stagger < 3000);
            let other = async {
                sleep(Duration::from_millis(stagger?)).await;
                tick(&site, &settings, &mut second, true).await
            };
            tokio::join!(biased; tick(&site, &settings, &mut first, true), other);
            sleep(site.meddle()).await;
        }
        site.shared.world().fault_rate = 0.0;
        site.workers.borrow_mut().values_mut().for_each(|worker| worker.starts = 0);
        let mut quiet = 0;
        for _ in 0..200 {
            sleep(Duration::from_secs(25)).await;
            let is_fine = tick(&site, &settings, &mut first, false).await == Some(Outcome::Fine);
            quiet = if is_fine && site.has_settled(min) { quiet + 1 } else { 0 };
            if quiet == 2 {
                return;
            }
        }
        let storage = &site.shared.world().cloud.storage;
        panic!("a worker stays parked, or a blob stays behind: {:?} {:?}", storage.workers.blobs, storage.state());
    };
    LocalSet::new()
        .run_until(async {
            tokio::select! { biased; () = platform => {}, () = scaler => {} }
        })
        .await;
    let world = &mut *site.shared.world();
    let writes = format!("{:?}", world.cloud.arm.get(&site.id).writes);
    (std::mem::take(&mut world.referee.seen), crate::state::fingerprint(&writes))
}
