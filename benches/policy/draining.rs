//! Measures draining with long, uneven jobs, beside tuned KEDA with 30 seconds of grace and tuned patient KEDA.

use std::fmt::Write;
use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

use super::number;

/// Times are in seconds.
const MEAN_WORK: f64 = 900.0;
const SPREAD: &str = "1";
const STARTUP: &str = "240";
const GOAL: f64 = 1200.0;
const MEAN_BUSY_REPLICAS: f64 = 5.0;
const DAY: f64 = 86_400.0;
const MAX_LENGTH: f64 = 4.0 * DAY;
const RUNS: [&str; 3] = ["queue-scaler", "KEDA model, tuned", "KEDA model, patient, tuned"];

pub fn run(traces: &[PathBuf], seed: u64) {
    println!("| Trace | Draining | Tuned KEDA, 30 s of grace | Tuned patient KEDA |\n|---|---|---|---|");
    let mut rows = Vec::new();
    for trace in traces {
        let Some(scaled) = scale(trace, seed) else { continue };
        let runs = simulate(&scaled, seed);
        let cells = runs.each_ref().map(|run| format!("{:.2}, {:.0} s", number(run, "cost"), number(run, "wait_p95")));
        println!("| `{}` | {} |", trace.file_stem().unwrap_or_default().display(), cells.join(" | "));
        rows.push(runs);
    }
    assert!(!rows.is_empty(), "the folder has no trace of a day or longer");
    println!();
    for (index, name) in RUNS.iter().enumerate() {
        let column = |field| rows.iter().map(move |runs| number(&runs[index], field));
        println!(
            "{name}: mean cost {:.3}; goal met in {} of {}; interruptions {}",
            column("cost").sum::<f64>() / rows.len() as f64,
            column("wait_p95").filter(|wait| *wait <= GOAL).count(),
            rows.len(),
            column("interruptions").sum::<f64>(),
        );
    }
}

/// Up to four days of a trace from its first day with traffic, scaled to the mean load. `None` if it is under a day.
fn scale(trace: &Path, seed: u64) -> Option<String> {
    let rows = csv::Reader::from_path(trace).expect("a trace").into_deserialize().collect::<Result<_, _>>();
    let mut rows: Vec<(f64, f64)> = rows.expect("a header, then seconds and a count in each row");
    let bucket = rows.get(1)?.0 - rows[0].0;
    let from = (rows.iter().find(|(_, count)| *count > 0.0)?.0 / DAY).floor() * DAY;
    rows.retain(|(second, _)| (from..from + MAX_LENGTH).contains(second));
    let length = Some(rows.len() as f64 * bucket).filter(|length| *length >= DAY)?;
    let factor = MEAN_BUSY_REPLICAS * length / MEAN_WORK / rows.iter().map(|(_, count)| count).sum::<f64>();
    let (mut random, mut scaled) = (fastrand::Rng::with_seed(!seed), String::from("second,messages\n"));
    for (second, count) in rows {
        // Most scaled counts are fractions. Rounding them at random keeps the mean, and does not space messages evenly.
        writeln!(scaled, "{},{}", second - from, (count * factor + random.f64()).floor()).expect("a string");
    }
    Some(scaled)
}

fn simulate(trace: &str, seed: u64) -> [Value; 3] {
    let folder = tempfile::tempdir().expect("a folder with no settings file");
    std::fs::write(folder.path().join("trace.csv"), trace).expect("room for the trace");
    let output = Command::new(env!("CARGO_BIN_EXE_queue-scaler"))
        .env_clear()
        .current_dir(folder.path())
        .args([
            "simulate",
            "--trace",
            "trace.csv",
            "--json",
            "--drain",
            "--spread",
            SPREAD,
            "--seed",
            &seed.to_string(),
        ])
        .envs([("SCALER_WAIT_GOAL", GOAL.to_string()), ("SCALER_MESSAGE_DURATION", MEAN_WORK.to_string())])
        .envs([("SCALER_STARTUP_TIME", STARTUP), ("SCALER_MAX_REPLICAS", "500")])
        .output()
        .expect("the binary runs");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let result: Value = serde_json::from_slice(&output.stdout).expect("JSON");
    let runs = result["runs"].as_array().expect("runs");
    RUNS.map(|name| runs.iter().find(|run| run["name"] == name).expect("a run of that name").clone())
}
