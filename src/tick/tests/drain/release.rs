//! Stories about promise 15: no worker stands parked while messages wait.

use stand_ins::Effect;
use stand_ins::arm::{self, Kind};

use super::auto::auto;
use super::pool;

#[tokio::test(start_paused = true)]
async fn a_removal_that_was_refused_for_certain_gives_its_vms_back_to_work() {
    for (status, code) in [(403, "AuthorizationFailed"), (409, "ScopeLocked"), (409, "Conflict")] {
        for (ticks, depth) in [(1, 10), (5, 10), (1, 1)] {
            let story = pool(Kind::ScaleSet, "parked parked", 0).with("SCALER_MAX_REPLICAS", "2");
            story.inject("POST", "/delete", usize::MAX, Effect::Reply(arm::error(status, code, "No.")));
            story.ticks(ticks).await;
            story.depth(0, depth);
            story.tick(15).await;
            assert_eq!(story.blobs(), "0:idle 1:idle", "{code} after {ticks} ticks");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn refused_removals_do_not_hold_up_a_scale_out() {
    let story = pool(Kind::ScaleSet, "parked parked", 0);
    story.inject("POST", "/delete", usize::MAX, Effect::Reply(arm::error(403, "AuthorizationFailed", "No.")));
    story.ticks(3).await;
    story.depth(0, 4);
    story.tick(15).await;
    assert_eq!((story.blobs().as_str(), story.count(0)), ("0:idle 1:idle", 4));
}

#[tokio::test(start_paused = true)]
async fn an_unknown_outcome_leaves_a_worker_doomed_even_if_the_next_try_is_refused() {
    let story = pool(Kind::ScaleSet, "parked", 0).with("SCALER_MAX_REPLICAS", "1");
    story.inject("POST", "/delete", 1, Effect::Reply(arm::error(500, "InternalServerError", "")));
    story.tick(0).await;
    story.inject("POST", "/delete", usize::MAX, Effect::Reply(arm::error(409, "ScopeLocked", "No.")));
    story.depth(0, 5);
    story.ticks(7).await;
    assert_eq!(story.blobs(), "0:doomed");
    story.ticks(3).await;
    assert_eq!(story.blobs(), "0:idle");
}

#[tokio::test(start_paused = true)]
async fn workers_are_released_when_draining_is_switched_off() {
    for (name, value) in [("SCALER_DRAIN", "false"), ("SCALER_DRY_RUN", "true")] {
        let story = pool(Kind::ScaleSet, "parked idle idle", 0);
        story.inject("POST", "/delete", 1, Effect::Reply(arm::error(403, "AuthorizationFailed", "No.")));
        story.tick(0).await;
        story.say(1, "parked");
        assert_eq!(story.blobs(), "0:doomed 1:parked 2:drain");
        let story = story.with(name, value);
        story.depth(0, 3);
        story.tick(15).await;
        assert_eq!((story.blobs().as_str(), story.count(0)), ("0:idle 1:idle 2:idle", 3));
        story.ticks(2).await;
        assert_eq!(story.calls("*", "queue-scaler-workers"), 0);
    }
}

#[tokio::test(start_paused = true)]
async fn parked_workers_that_are_needed_are_not_removed_whatever_holds_back_a_scale_out() {
    for (name, value) in [("SCALER_PAUSED", "out"), ("SCALER_SCALE_OUT_DELAY", "5m"), ("SCALER_MAX_STEP_OUT", "1")] {
        let story = pool(Kind::ScaleSet, "parked parked", 2).with(name, value);
        story.ticks(2).await;
        assert_eq!((story.blobs().as_str(), story.machines()), ("0:idle 1:idle", vec![0, 1]), "{name}");
    }
}

#[tokio::test(start_paused = true)]
async fn parked_workers_are_found_again_after_the_state_is_lost() {
    let story = auto("parked parked", 2);
    story.tick(0).await;
    assert_eq!((story.blobs().as_str(), story.count(0)), ("0:idle 1:idle", 2));
}

#[tokio::test(start_paused = true)]
async fn a_worker_that_parks_while_another_is_being_removed_goes_back_to_work() {
    let story = pool(Kind::ScaleSet, "parked drain busy", 1);
    story.target(|set| set.operation_seconds = 100);
    story.tick(0).await;
    story.say(1, "parked");
    story.tick(15).await;
    assert_eq!(story.blobs(), "0:doomed 1:idle 2:busy");
}

#[tokio::test(start_paused = true)]
async fn a_worker_whose_removal_was_refused_is_released_although_the_count_is_in_doubt() {
    for drain in ["true", "false"] {
        let story = pool(Kind::ScaleSet, "parked busy", 1);
        story.inject("POST", "/delete", 1, Effect::Reply(arm::error(409, "ScopeLocked", "No.")));
        story.tick(0).await;
        story.target(|set| set.odd_zeros = 1);
        let story = story.with("SCALER_DRAIN", drain);
        story.tick(15).await;
        assert_eq!(story.blobs(), "0:idle 1:busy", "{drain}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_plans_round_ends_when_its_workers_are_released_in_a_tick_that_cannot_read_it() {
    let story = pool(Kind::Plan, "idle idle", 0);
    story.tick(0).await;
    (0..2).for_each(|instance| story.say(instance, "parked"));
    story.inject("GET", "serverfarms", 1, Effect::Drop);
    story.tick(15).await;
    assert_eq!(story.blobs(), "0:idle 1:idle");
    assert_eq!(story.state().scalers[0].drain.as_ref().unwrap().asked_all, None);
}

#[tokio::test(start_paused = true)]
async fn a_plans_workers_are_released_only_by_a_tick_that_has_the_store() {
    let story = pool(Kind::Plan, "parked parked", 2);
    story.inject("GET", ".json", 1, Effect::Drop);
    story.tick(0).await;
    assert_eq!(story.blobs(), "0:parked 1:parked");
    story.tick(15).await;
    assert_eq!(story.blobs(), "0:idle 1:idle");
}
