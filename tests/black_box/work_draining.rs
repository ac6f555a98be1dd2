//! How `work` keeps its side of the handshake, with the test in the scaler's place.

use stand_ins::Effect;
use stand_ins::storage::error;
use stand_ins::tools::{Process, client};

use crate::rig::{Run, says};
use crate::workers::{HELD_JOB, signal, stop, until_logged, worker_rig};

const WORK: &str = "work --instance VM1 --ready-port 127.0.0.1:0";

fn probe(worker: &Process) -> u16 {
    until_logged(worker, "listening");
    let port =
        worker.stderr().lines().find_map(|line| serde_json::from_str::<serde_json::Value>(line).ok()?["port"].as_u64());
    client(None).get(format!("http://127.0.0.1:{}/ready", port.unwrap())).call().unwrap().status().as_u16()
}

#[test]
fn a_worker_parks_only_after_a_get_in_flight_has_returned_and_its_job_is_done() {
    let rig = worker_rig(&["a", "b"]).draining();
    rig.cloud().inject("GET", "/messages", 1, Effect::ApplyThenWait);
    let mut worker = rig.worker(WORK, HELD_JOB);
    rig.until_calls("GET", "/messages", 1);
    assert_eq!(probe(&worker), 200);
    rig.set_blob("drain");
    until_logged(&worker, r#""phase":"draining""#);
    rig.cloud().release();
    rig.until_lines("started", 1);
    assert_eq!((rig.blob().unwrap(), probe(&worker)), ("drain".into(), 200));

    rig.let_jobs_end();
    until_logged(&worker, r#""phase":"parked""#);
    assert_eq!((rig.blob().unwrap(), probe(&worker), rig.texts("jobs")), ("parked".into(), 503, vec!["b".into()]));
    assert_eq!((stop(&mut worker), rig.cloud().count("GET", "/messages")), (Some(0), 1));
}

#[test]
fn a_worker_obeys_the_blob_that_it_finds_and_stays_up() {
    for (found, phase) in [("drain", "parked"), ("parked", "parked"), ("doomed", "doomed")] {
        let rig = worker_rig(&["a"]).draining();
        rig.set_blob(found);
        let mut worker = rig.worker(WORK, "true");
        until_logged(&worker, &format!(r#""phase":"{phase}""#));
        assert_eq!((probe(&worker), rig.blob().unwrap()), (503, phase.into()));
        assert_eq!((stop(&mut worker), rig.cloud().count("GET", "/messages")), (Some(0), 0));
    }
}

#[test]
fn a_worker_takes_nothing_until_it_has_registered_and_needs_no_right_on_the_state() {
    let rig = worker_rig(&["a"]).draining().with("SCALER_WORKERS_CONNECTION", "Workers");
    let blobs = rig.env["AzureWebJobsStorage__blobServiceUri"].clone();
    let rig = rig.without(&["AzureWebJobsStorage__blobServiceUri"]).with("Workers__blobServiceUri", &blobs);
    rig.refuse("*", "/blob", error(503, "ServerBusy"));
    let worker = rig.worker(WORK, "true");
    until_logged(&worker, "storage-failed");
    assert_eq!((probe(&worker), rig.cloud().count("GET", "/messages")), (503, 0));
    rig.cloud().heal();
    rig.until_empty();
    let cloud = rig.cloud();
    assert_eq!(cloud.count("*", "/blob"), cloud.count("*", "/blob/queue-scaler-workers"));
}

#[test]
fn a_draining_worker_that_is_told_to_exit_parks_first() {
    let rig = worker_rig(&["a"]).draining();
    let mut worker = rig.worker(WORK, HELD_JOB);
    rig.until_lines("started", 1);
    rig.set_blob("drain");
    signal("TERM", worker.id());
    until_logged(&worker, "stopping");
    rig.let_jobs_end();
    assert_eq!((worker.exit_code(), rig.blob().unwrap()), (Some(0), "parked".into()));
}

#[test]
fn a_second_worker_under_one_name_is_refused_and_the_blob_is_named_at_start_up() {
    let rig = worker_rig(&[]).draining().without(&["SCALER_STATE_NAME"]);
    let mut first = rig.worker("work --instance vm1 --scaler Orders", "true");
    until_logged(&first, "working");
    says(&first.stderr(), &["/queue-scaler-workers/scaler-app/orders/vm1", "SCALER_STATE_NAME is not set"]);
    let second = || Run::from(rig.worker_command("supervise --instance VM1 --scaler orders", "true").output().unwrap());
    assert_eq!(second().says(&["already answers as vm1", "CONCURRENCY"]).code, 2);
    first.kill();
    assert_eq!(second().code, 0);
}
