//! `supervise`, with the test in the scaler's place.

use crate::rig::{Rig, Run};
use crate::workers::{is_running, signal, stop, until_gone, until_logged, worker_rig};

const SUPERVISE: &str = "supervise --instance vm1";
/// On SIGTERM it finishes its job, which lasts until the test lets it end.
const CONSUMER: &str = "trap 'echo x >> asked; until [ -e go ]; do sleep 0.05; done; exit 7' TERM
    echo $$ >> started; while :; do sleep 0.05; done";

fn rig() -> Rig {
    worker_rig(&[]).draining().without(&["SCALER_QUEUE", "AzureWebJobsStorage__queueServiceUri"])
}

#[test]
#[ignore = "slow: waits for two looks at the blob"]
fn a_consumer_is_stopped_on_drain_parked_after_its_exit_and_started_again_on_recall() {
    let rig = rig();
    let mut worker = rig.worker(SUPERVISE, CONSUMER);
    rig.until_lines("started", 1);
    rig.set_blob("drain");
    rig.until_lines("asked", 1);
    let looks = rig.cloud().count("HEAD", "/blob");
    rig.until_calls("HEAD", "/blob", looks + 1);
    assert_eq!(rig.blob().unwrap(), "drain");
    rig.let_jobs_end();
    rig.until_blob("parked");
    rig.set_blob("idle");
    rig.until_lines("started", 2);
    assert_eq!((stop(&mut worker), rig.lines("asked").len()), (Some(7), 2));
}

#[test]
fn a_consumer_behind_a_wrapper_script_is_waited_for_too() {
    let rig = rig().with("CONSUMER", CONSUMER);
    let mut worker = rig.worker(SUPERVISE, r#"sh -c "$CONSUMER"; echo never"#);
    let consumer = &rig.until_lines("started", 1)[0];
    rig.set_blob("drain");
    signal("TERM", worker.id());
    rig.until_lines("asked", 1);
    assert!(is_running(consumer) && !worker.has_exited());
    rig.let_jobs_end();
    assert_eq!((worker.exit_code(), rig.blob().unwrap()), (Some(0), "parked".into()));
}

#[test]
fn a_consumer_that_ends_by_itself_ends_supervise_with_its_code() {
    for (script, code) in [("echo out", 0), ("echo out; exit 42", 42), ("echo out; kill -KILL $$", 137)] {
        let run = Run::from(rig().worker_command(SUPERVISE, script).output().unwrap());
        assert_eq!((run.code, &*run.stdout), (code, "out\n"));
    }
}

#[test]
fn a_doomed_instance_starts_no_consumer() {
    let rig = rig();
    rig.set_blob("doomed");
    let mut worker = rig.worker(SUPERVISE, CONSUMER);
    until_logged(&worker, "doomed");
    assert_eq!(stop(&mut worker), Some(0));
    assert!(!worker.stderr().contains("command-started"));
}

#[test]
fn a_consumer_does_not_outlive_a_killed_supervisor() {
    let rig = rig();
    let mut worker = rig.worker(SUPERVISE, CONSUMER);
    until_logged(&worker, "command-started");
    let consumer = &rig.until_lines("started", 1)[0];
    worker.kill();
    until_gone(consumer);
}
