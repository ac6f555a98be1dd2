//! Runs the real handler against Azurite and a stand-in scale set, and shows a burst of work being absorbed.
//!
//! `cargo run --release --example demo`. Add `-- --keep-running` to look at the status page at leisure.
//! Everything stays on this machine.

mod workers;

use std::path::PathBuf;
use std::process::Command;
use std::sync::Arc;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use stand_ins::arm::Kind;
use stand_ins::azurite::{Azurite, Options};
use stand_ins::host::{self, Host};
use stand_ins::{Cloud, Server};
use workers::Pool;

const QUEUE: &str = "jobs";
const BURST: usize = 240;
const MACHINES: u32 = 16;
const TICK: Duration = Duration::from_secs(3);
const GIVE_UP: Duration = Duration::from_secs(180);

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let keep_running = match std::env::args().nth(1).as_deref() {
        None => false,
        Some("--keep-running") => true,
        Some(_) => return Err("the only option is --keep-running, which sends burst after burst until Ctrl-C".into()),
    };
    let binary = build_handler()?;
    let pool = Arc::new(Pool::default());
    let interrupted = pool.clone();
    // Returning from `main` is what stops the child processes.
    ctrlc::set_handler(move || interrupted.stopping.store(true, Relaxed))?;

    let azurite = Azurite::start(Options::default())?;
    azurite.create_queue(QUEUE);
    let server = Server::start(Cloud::default());
    let set = server.cloud().arm.add(Kind::ScaleSet, "workers", 0);
    server.cloud().arm.get(&set).operation_seconds = workers::START_UP.as_secs().try_into()?;

    let mut env = Cloud::app_settings(&server.origin);
    env.extend(stand_ins::env([
        ("AzureWebJobsStorage", &*azurite.connection_string()),
        ("SCALER_QUEUE", QUEUE),
        ("SCALER_TARGET", &set),
        ("SCALER_MAX_REPLICAS", &MACHINES.to_string()),
        ("SCALER_SCALE_IN_DELAY", "9s"),
    ]));
    let folder = host::prepare(&binary);
    let host = Host::start(folder.path(), &env);
    println!(
        "The handler and the queue (Azurite) are real. The host, the token endpoint and the scale set are stand-ins."
    );
    println!("The status page is at {}/api/status", host.origin);
    println!("A worker takes {:?} to start and {:?} per message.\n", workers::START_UP, workers::WORK);

    std::thread::scope(|scope| {
        for number in 0..MACHINES {
            let (pool, azurite) = (&pool, &azurite);
            scope.spawn(move || pool.machine(number, azurite, QUEUE));
        }
        let bursts = || loop {
            show(&host, &azurite, &pool, || server.cloud().arm.get(&set).count)?;
            server.cloud().calls.clear();
            if !keep_running || pool.stopping.load(Relaxed) {
                return Ok(());
            }
        };
        let shown = scope.spawn(bursts).join();
        pool.stopping.store(true, Relaxed);
        shown.unwrap_or(Err("the demo broke"))
    })?;
    Ok(())
}

/// Cargo builds no binary for an example. Naming both keeps one set of features, so the dependencies are built once.
fn build_handler() -> Result<PathBuf, Box<dyn std::error::Error>> {
    let mut cargo = Command::new(std::env::var_os("CARGO").unwrap_or("cargo".into()));
    cargo
        .args(["build", "--quiet", "--bin", "queue-scaler", "--example", "demo"])
        .current_dir(stand_ins::tools::repository());
    // `cargo run` describes this package in these variables, and build scripts that watch them would run again.
    for (name, _) in
        std::env::vars().filter(|(name, _)| name.starts_with("CARGO_PKG_") || name.starts_with("CARGO_MANIFEST_"))
    {
        cargo.env_remove(name);
    }
    if !cargo.args((!cfg!(debug_assertions)).then_some("--release")).status()?.success() {
        return Err("cargo could not build the handler".into());
    }
    let examples = std::env::current_exe()?.parent().ok_or("the demo has no folder")?.to_owned();
    Ok(examples.with_file_name(format!("queue-scaler{}", std::env::consts::EXE_SUFFIX)))
}

fn show(host: &Host, azurite: &Azurite, pool: &Pool, capacity: impl Fn() -> u32) -> Result<(), &'static str> {
    println!("time  depth  replicas                     reason");
    let (started, mut peak) = (Instant::now(), 0);
    for tick in 0.. {
        if pool.stopping.load(Relaxed) {
            break;
        }
        if host.tick() != 200 {
            eprint!("{}", host.process.stderr());
            return Err("a tick failed");
        }
        let (row, replicas) = (&host.status()["scalers"][0], capacity());
        pool.capacity.store(replicas, Relaxed);
        peak = peak.max(replicas);
        let [reason, message] = ["reason", "message"].map(|field| row[field].as_str().unwrap_or_default());
        let (seconds, depth, bar) =
            (started.elapsed().as_secs(), row["depth"].to_string(), "#".repeat(replicas as usize));
        println!("{seconds:>3}s  {depth:>5}  {replicas:>8}  {bar:<17}  {reason}: {message}");

        if tick == 0 {
            println!("      sending {BURST} messages");
            azurite.send(QUEUE, BURST);
        } else if peak > 0 && replicas == 0 {
            println!(
                "\nThe pool went 0, {peak}, 0, and its workers finished {} of {BURST} messages.",
                pool.finished.swap(0, Relaxed)
            );
            break;
        } else if started.elapsed() > GIVE_UP {
            return Err("the pool did not return to zero");
        }
        std::thread::sleep((TICK * (tick + 1)).saturating_sub(started.elapsed()));
    }
    Ok(())
}
