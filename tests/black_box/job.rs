//! A job's start is not idempotent, so it must never be made twice.

use stand_ins::arm::Kind;
use stand_ins::tools::{Process, wait_for};
use stand_ins::{Effect, storage};

use crate::conformance::rig;
use crate::rig::Rig;

/// Its listing shows a new execution only after two minutes.
fn lagging(count: u32, depth: u64) -> Rig {
    let job = rig(Kind::Job, count, depth);
    job.target(|job| job.listing_lag_seconds = 120);
    job
}

#[test]
fn it_starts_what_is_wanted_less_what_runs_on_any_page() {
    let job = rig(Kind::Job, 45, 50);
    job.tick().is(0, "scale-out", "backlog");
    assert_eq!(job.cloud().count("POST", "/start"), 5);
}

#[test]
fn an_execution_that_finishes_is_no_outside_change_and_is_replaced_if_work_remains() {
    let job = rig(Kind::Job, 0, 5);
    job.tick();
    job.target(|job| job.set_count(2));
    assert!(!job.tick_after(15).is(0, "scale-out", "backlog").stdout.contains("someone else"));
    assert_eq!(job.count(), 5);
}

#[test]
fn a_lost_reply_is_counted_until_it_is_listed_and_old_executions_do_not_pass_for_it() {
    let job = lagging(2, 5);
    job.cloud().inject("POST", "/start", 1, Effect::ApplyThenDrop);
    job.tick().is(1, "scale-out", "outcome-unknown");
    job.tick_for(420).is(0, "hold", "steady");
    assert_eq!(job.cloud().count("POST", "/start"), 3);
}

#[test]
fn a_start_that_never_arrived_is_made_up_for_after_five_minutes() {
    let job = lagging(0, 1);
    job.cloud().inject("POST", "/start", 1, Effect::Drop);
    job.tick();
    assert_eq!((job.tick_for(270).code, job.count()), (0, 0));
    job.tick_after(35).is(0, "scale-out", "backlog");
}

#[test]
#[ignore = "slow: kills a process at each of its calls"]
fn a_kill_at_any_call_never_starts_too_many() {
    let calls = {
        let job = lagging(1, 5);
        job.tick();
        job.cloud().calls.clone()
    };
    assert!(calls.len() >= 12);
    for (index, call) in calls.iter().enumerate() {
        for effect in [Effect::Hang, Effect::ApplyThenHang] {
            let job = lagging(1, 5);
            job.cloud().inject_at(index, effect);
            let killed = Process::start(&mut job.command(&["tick"])).unwrap();
            wait_for("the call", || (job.cloud().calls.len() > index).then_some(()));
            drop(killed);
            for seconds in [15, 30, 60, 60, 150, 15] {
                job.tick_after(seconds);
            }
            assert_eq!(job.count(), 5, "killed at call {index}, {} {}", call.request.method, call.request.url.path());
        }
    }
}

#[test]
fn nothing_is_started_unless_the_intent_was_committed() {
    let job = lagging(0, 3);
    let host = job.host();
    job.refuse("PUT", "/blob/", storage::error(503, "ServerBusy"));
    assert_eq!((host.tick(), job.count()), (500, 0));
    job.cloud().heal();
    assert_eq!((host.tick(), job.count()), (200, 3));
}

#[test]
fn starts_stay_inside_the_request_budget() {
    let job = rig(Kind::Job, 0, 300).with("SCALER_MAX_REPLICAS", "300");
    job.tick().is(0, "scale-out", "deferred");
    job.tick_after(20).is(0, "scale-out", "backlog");
    assert_eq!(job.count(), 300);
    assert_eq!(job.cloud().arm.throttled, 0);
}

#[test]
fn a_long_history_is_counted_once_and_an_old_execution_in_it_is_not_started_again() {
    let job = rig(Kind::Job, 0, 3);
    let now = job.cloud().now();
    job.target(|job| job.add_history(5000, &[0], now));
    job.tick().is(0, "hold", "operation-pending").says(&["still being counted"]);
    job.tick_for(120).is(0, "hold", "steady");
    assert_eq!(job.written(), [2, 3]);

    job.cloud().calls.clear();
    job.depth(4);
    job.tick_after(15).is(0, "scale-out", "backlog");
    assert_eq!((job.count(), job.cloud().count("GET", "/jobs/workers")), (4, 3));
}
