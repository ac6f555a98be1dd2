//! What `work` costs: its memory when idle, and its speed beside a bare loop of the same calls. Linux only.
//!
//! `cargo bench --bench work`

use std::io::{BufRead, BufReader, Write};
use std::process::{Command, Stdio};
use std::time::{Duration, Instant};

use stand_ins::azurite::{Azurite, Options};
use stand_ins::tools::{self, Process};
use stand_ins::{Cloud, Server};

const MESSAGES: usize = 200;
const ROUNDS: usize = 7;
/// Long enough for several looks at the blob and at the queue.
const IDLE_TIME: Duration = Duration::from_secs(20);

fn main() -> Result<(), String> {
    idle_memory()?;
    speed()
}

fn work() -> Command {
    let mut command = Command::new(env!("CARGO_BIN_EXE_queue-scaler"));
    command.env_clear().env("PATH", "/usr/bin:/bin").env("SCALER_QUEUE", "jobs").env("SCALER_DRAIN", "true");
    command.env("SCALER_STATE_NAME", "bench").args(["work", "--instance", "vm1"]);
    command
}

/// As in production: with a managed identity, over TLS, draining, and with the readiness port open.
fn idle_memory() -> Result<(), String> {
    let (azurite, server) =
        (Azurite::start(Options { oauth: true, ..Options::default() })?, Server::start(Cloud::default()));
    azurite.create_queue("jobs");
    azurite.send("jobs", 1);
    let mut command = work();
    command.envs(Cloud::app_settings(&server.origin)).env("SSL_CERT_FILE", &azurite.certificate);
    command.env("AzureWebJobsStorage__queueServiceUri", &azurite.queue_url);
    command.env("AzureWebJobsStorage__blobServiceUri", &azurite.blob_url);
    let worker = Process::start(command.args(["--ready-port", "127.0.0.1:0", "--", "true"]))?;
    tools::wait_for("the first job", || worker.stderr().contains("job-done").then_some(()));
    std::thread::sleep(IDLE_TIME);

    let mib = |kib: u64| kib as f64 / 1024.0;
    // The guard runs the same binary, so its only memory that is not already counted is what it has written to.
    let (peak, guard) = (worker.memory_kib("VmHWM"), tools::memory_kib(worker.children()[0], "RssAnon"));
    println!("an idle work, after one job and {IDLE_TIME:?}:");
    println!(
        "  peak memory {:.1} MiB, with {:.1} MiB of its guard process (goal: 16 MiB)",
        mib(peak + guard),
        mib(guard)
    );
    Ok(())
}

fn speed() -> Result<(), String> {
    let azurite = Azurite::start(Options::default())?;
    azurite.create_queue("jobs");
    let per_second = |drain: fn(&Azurite) -> Duration| {
        azurite.send("jobs", MESSAGES + 1);
        let elapsed = drain(&azurite);
        assert_eq!(azurite.depth("jobs"), 0);
        MESSAGES as f64 / elapsed.as_secs_f64()
    };
    // Azurite gets faster as it warms up, so one round is left out, and the two take turns to go first.
    per_second(bare_loop);
    let round = |number: usize| match number % 2 {
        0 => (per_second(with_work), per_second(bare_loop)),
        _ => {
            let bare = per_second(bare_loop);
            (per_second(with_work), bare)
        }
    };
    let mut rounds: Vec<(f64, f64)> = (0..ROUNDS).map(round).collect();
    let percent = |(ours, bare): (f64, f64)| 100.0 * ours / bare;
    rounds.sort_by(|a, b| percent(*a).total_cmp(&percent(*b)));
    let (median, lowest, highest) = (rounds[ROUNDS / 2], percent(rounds[0]), percent(rounds[ROUNDS - 1]));
    println!("work -- true on Azurite, {ROUNDS} rounds of {MESSAGES} messages:");
    println!("  median round: {:.0} a second, and {:.0} for a bare loop", median.0, median.1);
    println!(
        "  {:.0}% of the bare loop; the rounds ran from {lowest:.0}% to {highest:.0}% (goal: 80%)",
        percent(median)
    );
    Ok(())
}

/// Both this and the bare loop are timed from the end of the first message.
fn with_work(azurite: &Azurite) -> Duration {
    let mut command = work();
    command.env("AzureWebJobsStorage", azurite.connection_string()).args(["--", "true"]);
    let mut worker = command.stderr(Stdio::piped()).spawn().expect("the binary");
    let log = BufReader::new(worker.stderr.take().expect("a pipe")).lines().map_while(Result::ok);
    let ends: Vec<Instant> =
        log.filter(|line| line.contains("job-done")).map(|_| Instant::now()).take(MESSAGES + 1).collect();
    worker.kill().and_then(|()| worker.wait()).expect("an exit");
    ends[MESSAGES] - ends[0]
}

fn bare_loop(azurite: &Azurite) -> Duration {
    let program = tools::on_path("true").expect("true");
    let one = |_| {
        let (message, _) = azurite.take("jobs").expect("a message");
        let mut child = Command::new(&program).env_clear().stdin(Stdio::piped()).spawn().expect("true");
        _ = child.stdin.take().expect("a pipe").write_all(b"work");
        assert!(child.wait().expect("an exit").success());
        azurite.finish(&message);
        Instant::now()
    };
    let ends: Vec<Instant> = (0..=MESSAGES).map(one).collect();
    ends[MESSAGES] - ends[0]
}
