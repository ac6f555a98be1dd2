//! The handler's own CPU time and peak memory at 1, 100 and 1,000 steady scalers, beside the floor. Linux only.
//!
//! `cargo bench --bench fleet`

mod floor;

use std::path::Path;
use std::time::{Duration, Instant};

use floor::Floor;
use stand_ins::host::{self, Host};
use stand_ins::identity::{STORAGE, SYSTEM};
use stand_ins::{Cloud, Server};

/// Six hours of them, in steps of five minutes, fill every scaler's history before anything is measured.
const WARM_UP_TICKS: usize = 80;
const TICKS: usize = 41;

/// Milliseconds on a CPU, from the scheduler's own count.
fn thread_cpu(task: &Path) -> f64 {
    let stat = std::fs::read_to_string(task.join("schedstat")).expect("Linux's /proc");
    stat.split(' ').next().and_then(|nanoseconds| nanoseconds.parse::<f64>().ok()).expect("a number") / 1e6
}

fn process_cpu(id: u32) -> f64 {
    std::fs::read_dir(format!("/proc/{id}/task"))
        .expect("Linux's /proc")
        .flatten()
        .map(|task| thread_cpu(&task.path()))
        .sum()
}

fn cost(meter: impl Fn() -> f64, work: impl Fn()) -> f64 {
    // The count is brought up to date when a thread leaves the CPU.
    let settled = || (std::thread::sleep(Duration::from_millis(2)), meter()).1;
    let before = settled();
    work();
    settled() - before
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    values[values.len() / 2]
}

fn seconds(work: impl Fn()) -> f64 {
    let started = Instant::now();
    work();
    started.elapsed().as_secs_f64()
}

fn main() {
    let folder = host::prepare(Path::new(env!("CARGO_BIN_EXE_queue-scaler")));
    println!(
        "scalers  CPU/tick ms  per scaler ms  floor/read ms  x floor  peak MiB  state KiB  storage calls  target reads"
    );
    for size in [1, 100, 1000] {
        let server = Server::start(Cloud::frozen());
        let mut env = Cloud::app_settings(&server.origin);
        env.extend(server.cloud().add_fleet(size, 10, 50));
        let host = Host::start(folder.path(), &env);
        let floor = Floor::new(&server.origin, server.cloud().identity.token(SYSTEM, STORAGE), size);
        let tick_after = |seconds| {
            server.cloud().advance(seconds);
            server.cloud().calls.clear();
            assert_eq!(host.tick(), 200);
        };
        for round in 0..WARM_UP_TICKS {
            // Within the tolerance, so that nothing scales, but no two samples in a row are alike.
            server.cloud().storage.queues.values_mut().for_each(|queue| queue.visible = 46 + round as u64 % 9);
            tick_after(300);
        }
        floor.read_all();

        // Interleaved, so that both meet the same noise.
        let measure = |_| {
            (
                cost(|| thread_cpu(Path::new("/proc/thread-self")), || floor.read_all()),
                cost(|| process_cpu(host.process.id()), || tick_after(15)),
            )
        };
        let (floors, ticks): (Vec<f64>, Vec<f64>) = (0..TICKS).map(measure).unzip();
        let (floor_cpu, tick_cpu, scalers) = (median(floors), median(ticks), size as f64);
        let cloud = server.cloud();
        println!(
            "{size:>7}  {tick_cpu:>11.2}  {:>13.3}  {:>13.3}  {:>7.2}  {:>8.1}  {:>9}  {:>13}  {:>12}",
            tick_cpu / scalers,
            floor_cpu / scalers,
            tick_cpu / floor_cpu,
            host.process.memory_kib("VmHWM") as f64 / 1024.0,
            cloud.storage.state().map_or(0, |state| state.len().div_ceil(1024)),
            cloud.count("*", "/queue/") + cloud.count("*", "/blob/"),
            cloud.count("GET", "/subscriptions/"),
        );
        drop(cloud);

        if size == 1000 {
            server.cloud().latency = Duration::from_millis(20);
            let (tick, serial) = (seconds(|| tick_after(15)), seconds(|| floor.read_all()));
            println!(
                "with 20 ms added to each call: a tick takes {tick:.2} s, one read at a time {serial:.1} s: {:.0} x faster",
                serial / tick
            );
        }
    }
}
