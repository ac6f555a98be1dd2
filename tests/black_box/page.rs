//! The status page, the table, the metrics and the help.

use std::process::Command;

use stand_ins::arm;
use stand_ins::tools::{self, or_skip};

use crate::fleet::fleet;
use crate::rig::{Rig, Run, says};

const HOSTILE: &str = "<script>alert(1)</script><img> \"\\ \x1b[2J\nnext";

/// Three scalers with some history: one scales, one is refused by Azure, and one has a name that is not one.
fn troubled() -> Rig {
    let rig = fleet(2, 0, 42).with(&format!("SCALER__{HOSTILE}__TARGET"), "none");
    rig.tick();
    rig.cloud().storage.set_depth("queue-0", 100);
    rig.refuse("GET", "/set1?", arm::error(403, "AuthorizationFailed", HOSTILE));
    rig.tick_after(15);
    rig
}

/// The document as the browser understood it.
fn browse(url: &str) -> Option<String> {
    let (mut chromium, profile) = (Command::new(or_skip(tools::on_path("chromium"))?), tempfile::tempdir().unwrap());
    chromium.args([
        "--headless",
        "--disable-gpu",
        "--disable-quic",
        "--no-first-run",
        "--disable-background-networking",
        "--disable-component-update",
    ]);
    chromium.args([
        "--disable-sync",
        "--no-proxy-server",
        "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
        "--dump-dom",
    ]);
    #[cfg(unix)]
    if std::os::unix::fs::MetadataExt::uid(&profile.path().metadata().unwrap()) == 0 {
        // Its sandbox does not start for root.
        chromium.arg("--no-sandbox");
    }
    Some(
        Run::from(chromium.arg(format!("--user-data-dir={}", profile.path().display())).arg(url).output().unwrap())
            .stdout,
    )
}

#[test]
#[ignore = "slow: needs Chromium"]
fn a_browser_gets_a_page_with_failing_scalers_first_and_outside_text_as_text() {
    let rig = troubled();
    let host = rig.host();
    let Some(page) = browse(&format!("{}/api/status", host.origin)) else { return };
    says(
        &page,
        &[
            "3 scalers, 2 failing",
            stand_ins::identity::SYSTEM.principal_id,
            "100 messages at 5 per replica need 20 replicas",
        ],
    );
    says(
        &page,
        &[
            "requested <b>9 → 20</b>",
            "ready <b>9</b>",
            "<b>0 → 9</b> <span>42 messages",
            "depth, peak 100",
            "<path class=\"replicas\" d=\"M0 ",
        ],
    );
    says(&page, &["AuthorizationFailed: &lt;script&gt;alert(1)&lt;/script&gt;"]);
    assert!(page.find(">s1<") < page.find(">s0<") && !page.contains("Stale"));
    for absent in ["<script", "<img", "url(", "@import", "href=\"http"] {
        assert!(!page.contains(absent), "{absent}");
    }
}

#[test]
fn the_chart_is_drawn_from_the_first_sample_and_a_stale_report_is_shouted() {
    let rig = Rig::new(3, 15);
    let host = rig.host();
    let page = || host.call("GET", "status", "text/html,*/*;q=0.8").body;
    says(&page(), &["No tick has run yet"]);
    host.tick();
    says(&page(), &["d=\"M0 0H600\""]);
    rig.cloud().advance(119);
    assert_eq!(host.status()["stale"], false);
    rig.cloud().advance(3);
    says(&page(), &["<title>STALE", "role=\"alert\">Stale. The last tick was 2m"]);
    rig.run(&["status"]).says(&["STALE: The last tick was 2m"]);
    says(&host.call("GET", "metrics", "*/*").body, &["queue_scaler_stale 1"]);

    rig.refuse("GET", "/blob/", stand_ins::storage::error(503, "ServerBusy"));
    says(&page(), &["ServerBusy"]);
    assert_eq!(host.call("GET", "metrics", "*/*").status, 503);
}

#[test]
#[ignore = "slow: needs promtool"]
fn promtool_accepts_the_metrics_and_an_unknown_number_has_no_sample() {
    let rig = troubled();
    let metrics = rig.host().call("GET", "metrics", "*/*").body;
    says(
        &metrics,
        &[
            "queue_scaler_depth_messages{scaler=\"s0\"} 100\n",
            "queue_scaler_failing{scaler=\"s1\"} 1\n",
            "reason=\"denied\"} 1\n",
            r#"\"\\ [2j next"#,
        ],
    );
    assert!(!metrics.contains("current_replicas{scaler=\"s1\"}"));

    let Some(promtool) = or_skip(tools::installed("prometheus", "usr/bin/promtool")) else { return };
    let path = rig.folder.path().join("metrics");
    std::fs::write(&path, metrics).unwrap();
    let run: Run = Command::new(promtool)
        .args(["check", "metrics"])
        .stdin(std::fs::File::open(path).unwrap())
        .output()
        .unwrap()
        .into();
    assert_eq!((run.code, run.stderr.as_str()), (0, ""));
}

#[test]
fn outside_text_cannot_drive_the_terminal_or_break_out_of_a_printed_command() {
    let rig = troubled().with("WEBSITE_RESOURCE_GROUP", "g'; rm -rf ~ #");
    for command in ["tick", "status", "doctor"] {
        let run = rig.run(&[command]);
        run.says(&["<script>alert(1)</script>"]);
        assert!(
            !format!("{}{}", run.stdout, run.stderr).contains('\x1b') && !run.stdout.contains("\nnext"),
            "{command}"
        );
    }
    let fix = rig.run(&["doctor", "--json"]).json()["checks"][0]["fix"].as_str().unwrap().to_owned();
    assert_eq!(shlex::split(&fix).unwrap()[5..8], ["--resource-group", "g'; rm -rf ~ #", "--name"]);
}

#[test]
fn every_command_has_an_example_in_its_help() {
    let rig = Rig::new(0, 0);
    let help = rig.run(&["--help"]).stdout;
    let listed = help.split("Commands:\n").nth(1).unwrap().lines().map_while(|line| line.split_whitespace().next());
    let commands: Vec<&str> = listed.filter(|command| *command != "help").collect();
    assert_eq!(commands.len(), 16);
    for command in commands {
        says(
            rig.run(&[command, "--help"]).stdout.split("Example:").nth(1).unwrap(),
            &[&format!("queue-scaler {command}")],
        );
    }
}
