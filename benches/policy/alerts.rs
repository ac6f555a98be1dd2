//! Counts the alerts that healthy workers would raise under a high maximum, which should be none.

use std::path::PathBuf;
use std::process::Command;

use serde_json::Value;

/// Mean work, concurrency, start-up and goal, in seconds.
const WORKERS: [[u32; 4]; 3] = [[10, 1, 30, 60], [10, 1, 180, 120], [120, 4, 180, 300]];

pub fn run(traces: &[PathBuf]) {
    let (mut runs, mut alerted) = (0, 0);
    for trace in traces {
        for ([work, concurrency, startup, goal], has_goal) in
            WORKERS.into_iter().flat_map(|workers| [(workers, false), (workers, true)])
        {
            let folder = tempfile::tempdir().expect("a folder with no settings file");
            let mut command = Command::new(env!("CARGO_BIN_EXE_queue-scaler"));
            command.env_clear().current_dir(folder.path()).env("SCALER_MAX_REPLICAS", "10000");
            command.args(["simulate", "--json", "--no-tuning", "--length", "2d", "--trace"]).arg(trace);
            command.args(["--work", &work.to_string(), "--startup", &startup.to_string()]);
            command.envs(has_goal.then(|| ("SCALER_WAIT_GOAL", goal.to_string())));
            command.envs((concurrency > 1).then(|| ("SCALER_CONCURRENCY", concurrency.to_string())));
            let output = command.output().expect("the binary runs");
            assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
            let result: Value = serde_json::from_slice(&output.stdout).expect("JSON");
            let alerts = result["runs"][0]["alerts"].as_array().expect("a list of alerts");
            if !alerts.is_empty() {
                println!("{}, work {work}s, start-up {startup}s, wait goal {has_goal}: {alerts:?}", trace.display());
            }
            (runs, alerted) = (runs + 1, alerted + usize::from(!alerts.is_empty()));
        }
    }
    println!("{alerted} of {runs} runs raised an alert");
}
