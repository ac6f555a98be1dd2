//! Stories about a draining target whose count is read falsely, or is changed by someone else.

use std::time::Duration;

use stand_ins::Effect;
use stand_ins::arm::Kind;
use tokio::time::sleep;

use super::pool;
use crate::tick::Trigger;

#[tokio::test(start_paused = true)]
async fn the_workers_that_answer_show_a_zero_to_be_false_when_the_vms_cannot_be_counted() {
    let story = pool(Kind::ScaleSet, "busy busy busy", 1);
    for part in ["/instanceView", "/virtualMachines?"] {
        story.inject("GET", part, usize::MAX, Effect::Drop);
    }
    story.target(|set| set.odd_zeros = 1);
    assert_eq!((story.reason(0).await, story.count(0)), ("unconfirmed", 3));
}

#[tokio::test(start_paused = true)]
async fn a_count_that_the_list_contradicts_is_checked_against_the_next_list() {
    let story = pool(Kind::ScaleSet, "busy busy busy", 1);
    story.inject("GET", "/instanceView", usize::MAX, Effect::Drop);
    for _ in 0..3 {
        story.target(|set| set.odd_zeros = 1);
        assert_eq!((story.reason(15).await, story.count(0)), ("unconfirmed", 3));
    }
}

#[tokio::test(start_paused = true)]
async fn a_vm_that_someone_adds_in_mid_drain_waits_out_the_delay() {
    let story = pool(Kind::ScaleSet, "idle idle", 1).with("SCALER_SCALE_IN_DELAY", "1m");
    // With the reply lost, two are thought to be at work, and with the new VM two are.
    story.inject("PUT", "/only000001", 1, Effect::ApplyThenDrop);
    story.ticks(5).await;
    story.target(|set| set.set_count(3));
    story.ticks(4).await;
    assert_eq!(story.blobs(), "0:idle 1:drain");
    story.ticks(1).await;
    assert_eq!(story.blobs(), "0:idle 1:drain 2:drain");
}

#[tokio::test(start_paused = true)]
async fn a_plans_dead_blobs_are_deleted_once_the_store_is_back() {
    let story = pool(Kind::Plan, "idle idle", 1);
    story.target(|plan| plan.set_count(1));
    let app = story.start(0);
    story.inject("GET", ".json", 1, Effect::Drop);
    for _ in 0..2 {
        sleep(Duration::from_secs(200)).await;
        story.say(0, "idle");
        app.tick(Trigger::Timer).await;
    }
    assert_eq!(story.blobs(), "0:idle");
}
