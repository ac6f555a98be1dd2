//! `supervise`, with the test in the scaler's place.

use std::time::{Duration, Instant};

use crate::rig::{Rig, Run, says};
use crate::workers::{BLOB, is_running, signal, stop, until_gone, until_logged, worker_rig};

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

/// Runs its job in a child process, which has no handler, and on SIGTERM waits for it.
const FORKING_CONSUMER: &str = "trap 'echo x >> asked' TERM
    sh -c 'echo $$ >> started; until [ -e go ]; do sleep 0.05; done; echo done; echo x >> ended' & job=$!
    while kill -0 $job 2> /dev/null; do wait $job; done";
/// Scripts that start `$CONSUMER`.
const WRAPPERS: [&str; 9] = [
    r#"exec sh -c "$CONSUMER""#,
    r#"sh -c "$CONSUMER"; echo never"#,
    r#"timeout 8h sh -c "$CONSUMER"; echo never"#,
    r#"exec timeout 8h sh -c "$CONSUMER""#,
    r#"setsid sh -c "$CONSUMER"; echo never"#,
    r#"setsid -f sh -c "$CONSUMER"; sleep 600"#,
    r#"timeout 8h sh -c 'setsid -w timeout 9h sh -c "$CONSUMER"; echo never'; echo never"#,
    r#"sh -c "$CONSUMER" | cat"#,
    r#"sleep 600 & sh -c "$CONSUMER"; echo never"#,
];

fn note(rig: &Rig) -> Option<String> {
    rig.cloud().storage.workers.blobs[BLOB].note.clone()
}

#[test]
fn behind_any_wrapper_the_consumer_is_asked_once_and_its_job_finishes_before_the_instance_parks() {
    for wrapper in WRAPPERS {
        let rig = rig().with("CONSUMER", FORKING_CONSUMER);
        let mut worker = rig.worker(SUPERVISE, wrapper);
        let job = &rig.until_lines("started", 1)[0];
        rig.set_blob("drain");
        signal("TERM", worker.id());
        rig.until_lines("asked", 1);
        assert!(is_running(job) && !worker.has_exited(), "{wrapper}");
        assert_eq!(rig.blob().unwrap(), "drain", "{wrapper}");
        rig.let_jobs_end();
        worker.exit_code();
        assert_eq!((rig.lines("asked").len(), rig.lines("ended").len()), (1, 1), "{wrapper}");
        assert_eq!((rig.blob().unwrap(), note(&rig)), ("parked".into(), None), "{wrapper}");
        assert_eq!(worker.stdout(), "done\n", "{wrapper}");
    }
}

#[test]
fn a_consumer_that_dies_of_the_signal_is_warned_of_and_noted_beside_parked() {
    for wrapper in WRAPPERS {
        let rig = rig().with("CONSUMER", "echo $$ >> started; exec sleep 600");
        let mut worker = rig.worker(SUPERVISE, wrapper);
        rig.until_lines("started", 1);
        rig.set_blob("drain");
        stop(&mut worker);
        assert_eq!((rig.blob().unwrap(), note(&rig)), ("parked".into(), Some("killed".into())), "{wrapper}");
        says(&worker.stderr(), &[r#""level":"warn","event":"command-ended""#, "did not finish"]);
    }
}

#[test]
fn a_consumer_keeps_its_pipe_while_a_job_writes_elsewhere() {
    let consumer = "trap 'echo x >> asked' TERM
        { echo $$ >> started; until [ -e go ]; do sleep 0.05; done; } > job.log; echo done";
    let rig = rig().with("CONSUMER", consumer);
    let mut worker = rig.worker(SUPERVISE, r#"sh -c "$CONSUMER" | { echo x >> started; exec cat; }"#);
    rig.until_lines("started", 2);
    signal("TERM", worker.id());
    rig.until_lines("asked", 1);
    rig.let_jobs_end();
    assert_eq!((worker.exit_code(), &*worker.stdout()), (Some(0), "done\n"));
}

#[test]
#[ignore = "slow: waits out the grace twice"]
fn the_far_end_of_a_pipe_gets_its_whole_grace_however_long_the_consumer_took() {
    let grace = Duration::from_secs(2);
    let rig = rig().with("CONSUMER", CONSUMER);
    let mut worker = rig.worker(SUPERVISE, r#"sh -c "$CONSUMER" | { echo x >> started; exec sleep 600; }"#);
    rig.until_lines("started", 2);
    signal("TERM", worker.id());
    rig.until_lines("asked", 1);
    std::thread::sleep(grace);
    let job_ended = Instant::now();
    rig.let_jobs_end();
    assert_eq!(worker.exit_code(), Some(0));
    // A slow machine only makes this longer.
    assert!(job_ended.elapsed() >= grace);
}

#[test]
fn a_consumer_that_setsid_only_launches_is_supervised_all_the_same() {
    let rig = rig().with("CONSUMER", FORKING_CONSUMER);
    let mut worker = rig.worker(SUPERVISE, r#"exec setsid sh -c "$CONSUMER; exit 42""#);
    rig.until_lines("started", 1);
    rig.let_jobs_end();
    assert_eq!((worker.exit_code(), rig.lines("asked").len()), (Some(42), 0));
}

#[test]
fn what_a_failed_wrapper_leaves_in_another_session_is_ended_before_supervise_exits() {
    let rig = rig().with("CONSUMER", "trap '' TERM; echo $$ >> started; exec sleep 600");
    let script = r#"setsid sh -c "$CONSUMER" & until [ -s started ]; do sleep 0.05; done; exit 3"#;
    assert_eq!(rig.worker(SUPERVISE, script).exit_code(), Some(3));
    assert!(!is_running(&rig.lines("started")[0]));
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
