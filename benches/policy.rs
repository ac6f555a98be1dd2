//! Scores the wait goal against tuned KEDA on a folder of traces, through the real `simulate` command.
//!
//! `cargo bench --bench policy -- FOLDER [--set NAME] [--estimates] [--seed N]`
//!
//! `cargo bench --bench policy -- FOLDER --drain [--seed N]` measures draining instead, with long and uneven jobs.
//! `--alerts` counts the alerts that healthy workers raise.

#[path = "policy/alerts.rs"]
mod alerts;
#[path = "policy/draining.rs"]
mod draining;

use std::path::{Path, PathBuf};
use std::process::Command;

use serde_json::Value;

/// A name, then mean work, concurrency, start-up and goal.
type Profile = (&'static str, [u32; 4]);

/// A name, a seed and three profiles. Each set uses later days of the long traces than the one before.
/// The policy's constants were chosen on the first three, so a change to it needs a new last one.
const SETS: [(&str, &str, [Profile; 3]); 4] = [
    ("main", "1", [("A", [10, 1, 30, 60]), ("B", [10, 1, 180, 120]), ("C", [120, 4, 180, 300])]),
    ("second", "2", [("D", [5, 2, 45, 45]), ("E", [30, 2, 90, 180]), ("F", [60, 1, 300, 240])]),
    ("third", "101", [("G", [6, 1, 20, 45]), ("H", [15, 2, 150, 120]), ("I", [90, 3, 120, 240])]),
    ("held-out", "202", [("J", [20, 1, 40, 90]), ("K", [8, 2, 200, 130]), ("L", [150, 3, 150, 360])]),
];

struct Scenario<'a> {
    trace: &'a Path,
    profile: Profile,
    set: usize,
    seed: &'a str,
}

impl Scenario<'_> {
    fn name(&self) -> String {
        self.trace.file_stem().unwrap_or_default().to_string_lossy().into()
    }

    /// The long public traces are cut, to keep a run short.
    fn days(&self) -> Option<usize> {
        [("tweets", 7), ("aws-elb", 3)].iter().find(|(start, _)| self.name().starts_with(start)).map(|(_, days)| *days)
    }

    /// `told` scales the starting estimates of work and start-up, or withholds them.
    fn simulate(&self, told: Option<(f64, f64)>, tune: bool) -> Value {
        let [work, concurrency, startup, goal] = self.profile.1;
        let mut command = Command::new(env!("CARGO_BIN_EXE_queue-scaler"));
        let folder = tempfile::tempdir().expect("a folder with no settings file");
        command.env_clear().current_dir(folder.path()).arg("simulate").arg("--trace").arg(self.trace);
        command
            .args(["--json", "--seed", self.seed, "--work", &work.to_string(), "--startup", &startup.to_string()])
            .args((!tune).then_some("--no-tuning"));
        if let Some(days) = self.days() {
            command.args(["--length", &format!("{days}d"), "--skip", &format!("{}d", self.set * days)]);
        }
        command.envs(
            [("SCALER_WAIT_GOAL", goal), ("SCALER_CONCURRENCY", concurrency), ("SCALER_MAX_REPLICAS", 300)]
                .map(|(name, value)| (name, value.to_string())),
        );
        if let Some((of_work, of_startup)) = told {
            command.env("SCALER_MESSAGE_DURATION", (f64::from(work) * of_work).to_string());
            command.env("SCALER_STARTUP_TIME", (f64::from(startup) * of_startup).to_string());
        }
        let output = command.output().expect("the binary runs");
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        serde_json::from_slice(&output.stdout).expect("JSON")
    }

    /// Our cost over tuned KEDA's. A miss counts as no cheaper than KEDA, times how far it missed.
    fn score(&self, ours: &Value, tuned: &Value) -> f64 {
        let (ratio, lateness) =
            (number(ours, "cost") / number(tuned, "cost"), number(ours, "wait_p95") / f64::from(self.profile.1[3]));
        if lateness > 1.0 { ratio.max(1.0) * lateness } else { ratio }
    }
}

fn number(run: &Value, field: &str) -> f64 {
    run[field].as_f64().expect("a number")
}

fn geometric_mean(values: &[f64]) -> f64 {
    (values.iter().map(|value| value.ln()).sum::<f64>() / values.len() as f64).exp()
}

fn main() {
    let args: Vec<String> = std::env::args().skip(1).collect();
    let has = |flag: &str| args.iter().any(|arg| arg == flag);
    let Some(folder) = args.first().and_then(|folder| std::fs::canonicalize(folder).ok()) else {
        return eprintln!(
            "Give a folder of CSV traces: cargo bench --bench policy -- FOLDER [--set NAME] [--estimates] [--drain] [--alerts] [--seed N]"
        );
    };
    let files = std::fs::read_dir(folder).expect("a folder").flatten().map(|file| file.path());
    let mut traces: Vec<PathBuf> =
        files.filter(|path| path.extension().is_some_and(|extension| extension == "csv")).collect();
    traces.sort();
    let value = |flag: &str| args.iter().skip_while(|arg| *arg != flag).nth(1).map(String::as_str);
    if has("--alerts") {
        return alerts::run(&traces);
    }
    if has("--drain") {
        return draining::run(
            &traces,
            value("--seed").map_or(1, |seed| seed.parse().expect("a whole number as the seed")),
        );
    }
    let set = SETS
        .iter()
        .position(|(name, ..)| *name == value("--set").unwrap_or("main"))
        .expect("main, second, third or held-out");
    let (seed, profiles) = (value("--seed").unwrap_or(SETS[set].1), SETS[set].2);

    println!("| Trace | Profile | Default KEDA | Tuned KEDA | Wait goal | Score |\n|---|---|---|---|---|---|");
    let (mut scores, mut default_scores, mut met, mut interruptions, mut drifts) =
        (Vec::new(), Vec::new(), 0, [0.0; 2], Vec::new());
    for (trace, profile) in traces.iter().flat_map(|trace| profiles.map(|profile| (trace, profile))) {
        let scenario = Scenario { trace, profile, set, seed };
        let result = scenario.simulate(Some((1.0, 1.0)), true);
        let [ours, default, tuned] = [0, 1, 2].map(|index| &result["runs"][index]);
        let (score, meets) = (scenario.score(ours, tuned), number(ours, "wait_p95") <= f64::from(profile.1[3]));
        let [default_cell, tuned_cell, our_cell] =
            [default, tuned, ours].map(|run| format!("{:.2}, {:.0} s", number(run, "cost"), number(run, "wait_p95")));
        println!(
            "| {} | {} | {default_cell} | {tuned_cell} | {our_cell} | {score:.2}{} |",
            scenario.name(),
            profile.0,
            if meets { "" } else { ", missed" }
        );
        scores.push(score);
        default_scores.push(scenario.score(default, tuned));
        met += usize::from(meets);
        interruptions =
            [interruptions[0] + number(ours, "interruptions"), interruptions[1] + number(tuned, "interruptions")];
        if has("--estimates") && number(&result, "seconds") >= 86_000.0 {
            let wrong = [Some((2.0, 2.0)), Some((0.5, 0.5)), Some((2.0, 0.5)), Some((0.5, 2.0)), None];
            drifts.push(wrong.map(|told| scenario.score(&scenario.simulate(told, false)["runs"][0], tuned) / score));
        }
    }
    println!(
        "\nscore {:.3} (default KEDA {:.2}); goal met in {met} of {}",
        geometric_mean(&scores),
        geometric_mean(&default_scores),
        scores.len()
    );
    println!("interruptions {}; tuned KEDA {}", interruptions[0], interruptions[1]);
    for (index, told) in
        ["both doubled", "both halved", "work doubled, start-up halved", "work halved, start-up doubled", "absent"]
            .iter()
            .enumerate()
            .filter(|_| !drifts.is_empty())
    {
        let ratios: Vec<f64> = drifts.iter().map(|row| row[index]).collect();
        let worst = ratios.iter().copied().fold(0.0, f64::max);
        println!(
            "estimates {told}: the {} scenarios of a day or more score {:.3} times as much; the worst {worst:.3}",
            ratios.len(),
            geometric_mean(&ratios)
        );
    }
}
