//! Stories about `DRAIN=auto`, and about workers that never register.

use stand_ins::arm::Kind;
use stand_ins::{Effect, storage};

use super::{Story, pool};

pub fn auto(states: &str, depth: u64) -> Story {
    auto_on(Kind::ScaleSet, states, depth)
}

fn auto_on(kind: Kind, states: &str, depth: u64) -> Story {
    let mut story = pool(kind, states, depth);
    story.settings.remove("SCALER_DRAIN");
    story
}

#[tokio::test(start_paused = true)]
async fn by_default_a_vm_whose_worker_says_that_it_is_busy_is_not_removed() {
    let story = auto("idle busy", 1).with("SCALER_CONCURRENCY", "1");
    story.tick(0).await;
    assert_eq!(story.blobs(), "0:drain 1:busy");
    story.say(0, "parked");
    story.tick(15).await;
    assert_eq!(story.machines(), [1]);
}

#[tokio::test(start_paused = true)]
async fn workers_that_register_after_the_first_tick_are_found_before_a_scale_in() {
    let story = auto("- -", 2);
    story.ticks(3).await;
    assert_eq!(story.calls("*", "queue-scaler-workers"), 0);
    story.say(1, "idle");
    story.depth(0, 0);
    story.tick(15).await;
    assert_eq!((story.blobs().as_str(), story.count(0)), ("0:drain 1:drain", 2));
}

#[tokio::test(start_paused = true)]
async fn with_no_workers_or_no_right_to_list_them_the_count_is_written() {
    for refusals in [0, usize::MAX] {
        let story = auto("- -", 0);
        let denial = Effect::Reply(storage::error(403, "AuthorizationPermissionMismatch"));
        story.inject("*", "queue-scaler-workers", refusals, denial);
        let row = story.tick(0).await.scalers.remove(0);
        assert_eq!((story.count(0), row.error, row.draining), (0, None, None));
        assert_eq!(story.calls("GET", "/virtualMachines?"), 0);
    }
}

#[tokio::test(start_paused = true)]
async fn a_listing_that_fails_is_no_proof_that_nobody_has_registered() {
    let story = auto("idle busy", 0);
    story.inject("GET", "comp=list", usize::MAX, Effect::Reply(storage::error(503, "ServerBusy")));
    assert!(story.tick(0).await.scalers[0].error.is_some());
    assert_eq!(story.count(0), 2);
}

#[tokio::test(start_paused = true)]
async fn when_no_worker_takes_part_any_more_the_scaler_stops_draining() {
    let story = auto("idle idle", 0).with("SCALER_DRAIN_TIMEOUT", "5m");
    story.ticks(30).await;
    assert_eq!((story.blobs().as_str(), story.target(|set| set.counts_written())), ("", vec![0]));
    assert!(story.state().scalers[0].drain.is_none());
}

#[tokio::test(start_paused = true)]
async fn workers_that_were_cut_off_from_storage_are_not_taken_to_be_gone() {
    for (kind, silence) in [(Kind::Plan, 200), (Kind::ScaleSet, 400)] {
        let story = auto_on(kind, "busy busy", 0).with("SCALER_DRAIN_TIMEOUT", "5m");
        story.tick(0).await;
        story.tick(silence).await;
        for _ in 0..5 {
            assert_eq!(story.count(0), 2, "{kind:?}");
            (0..2).for_each(|instance| story.say(instance, "busy"));
            story.tick(15).await;
        }
        assert_eq!(story.blobs(), "0:drain 1:drain", "{kind:?}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_plan_whose_workers_have_gone_for_good_goes_in_without_them() {
    let story = auto_on(Kind::Plan, "idle idle", 0);
    story.tick(200).await;
    story.ticks(3).await;
    assert_eq!((story.blobs().as_str(), story.count(0)), ("", 1));
}

#[tokio::test(start_paused = true)]
async fn workers_whose_names_match_no_instance_lose_no_job_and_that_is_an_error() {
    let story = auto("- -", 0);
    for _ in 0..12 {
        story.say(7, "busy");
        story.tick(15).await;
    }
    let error = story.tick(15).await.scalers.remove(0).error.unwrap();
    assert!(error.contains("compare the names"), "{error}");
    assert_eq!(story.machines(), [0, 1]);
}

#[tokio::test(start_paused = true)]
async fn workers_that_were_seen_once_are_not_forgotten_for_a_403() {
    let story = auto("busy busy", 0);
    story.inject("GET", "/virtualMachines?", 1, Effect::Drop);
    story.tick(0).await;
    story.inject("GET", "comp=list", usize::MAX, Effect::Reply(storage::error(403, "AuthorizationFailure")));
    story.ticks(2).await;
    assert_eq!(story.count(0), 2);
}

#[tokio::test(start_paused = true)]
async fn a_blob_that_a_lost_drain_left_behind_does_not_park_the_next_vm_of_its_name() {
    let story = auto("drain", 0);
    story.target(|set| set.set_count(0));
    story.ticks(2).await;
    assert_eq!(story.blobs(), "");
}

#[tokio::test(start_paused = true)]
async fn if_no_instance_has_ever_registered_none_is_forced_out_and_that_is_an_error() {
    let story = pool(Kind::ScaleSet, "- -", 0).with("SCALER_DRAIN_TIMEOUT", "3m");
    // Calling them back and asking again must not make the scaler's own blobs pass for a worker's.
    for depth in [0, 2, 0] {
        story.depth(0, depth);
        story.ticks(20).await;
    }
    let error = story.tick(15).await.scalers.remove(0).error.unwrap();
    assert!(error.contains("SCALER_STATE_NAME"), "{error}");
    assert_eq!(story.machines(), [0, 1]);
}

#[tokio::test(start_paused = true)]
async fn a_timer_that_is_too_slow_to_drain_is_warned_of() {
    for (schedule, is_slow) in [("0 */6 * * * *", true), ("0 0 * * * *", true), ("0 */4 * * * *", false)] {
        let story = pool(Kind::ScaleSet, "idle", 0).with("SCALER_SCHEDULE", schedule);
        let warnings = story.start(0).settings.warnings;
        assert_eq!(warnings.iter().any(|warning| warning.contains("too seldom")), is_slow, "{schedule}");
    }
    let story = auto("idle", 1);
    for _ in 0..2 {
        story.tick(360).await;
    }
    assert!(story.tick(360).await.scalers[0].warnings.concat().contains("too seldom"));
}
