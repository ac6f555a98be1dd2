//! Stories about VMs that were evicted or have failed, and so are no replicas.

use stand_ins::Effect;
use stand_ins::arm::{Kind, Power, Shortage};

use super::{Story, pool};

fn evicted(count: u32, depth: u64) -> Story {
    let story = Story::of(Kind::ScaleSet, count, depth).with("SCALER_MAX_REPLICAS", &count.to_string());
    story.target(|set| {
        set.make_spot("Deallocate");
        (0..count).for_each(|number| set.deallocate(number, 0));
    });
    story
}

#[tokio::test(start_paused = true)]
async fn evicted_vms_are_replaced_within_the_maximum_of_running_ones_and_go_when_the_work_is_done() {
    let story = evicted(2, 10);
    story.ticks(10).await;
    let row = story.tick(15).await.scalers.remove(0);
    assert_eq!((story.target(|set| set.counts_written()), row.ready), (vec![4], Some(2)));
    assert!(!row.message.contains("someone else"), "{}", row.message);
    story.depth(0, 0);
    story.ticks(3).await;
    assert_eq!(story.target(|set| set.counts_written()), [4, 0]);
}

#[tokio::test(start_paused = true)]
async fn a_pause_keeps_evicted_vms_too() {
    let story = evicted(2, 0).with("SCALER_PAUSED", "true");
    story.ticks(3).await;
    assert_eq!(story.count(0), 2);
}

#[tokio::test(start_paused = true)]
async fn a_late_lack_of_capacity_is_a_refusal_and_is_tried_again_ever_less_often() {
    let story = Story::of(Kind::ScaleSet, 0, 6).with("SCALER_MAX_REPLICAS", "6");
    story.target(|set| set.shortage = Some(Shortage::beyond(2, "AllocationFailed")));
    story.ticks(2).await;
    let row = story.tick(15).await.scalers.remove(0);
    assert_eq!((row.reason.code(), row.ready), ("quota", Some(2)));
    assert!(row.error.unwrap().contains("AllocationFailed"));
    story.ticks(240).await;
    assert_eq!(story.target(|set| set.counts_written()), [6, 8, 9, 10, 11]);
    story.target(|set| set.shortage = None);
    story.ticks(140).await;
    assert_eq!(story.tick(15).await.scalers[0].ready, Some(6));
}

#[tokio::test(start_paused = true)]
async fn failed_vms_that_run_count_towards_the_maximum() {
    let story = Story::of(Kind::ScaleSet, 0, 9).with("SCALER_MAX_REPLICAS", "3");
    let shortage = Shortage { power: Power::Running, ..Shortage::beyond(0, "VMExtensionProvisioningError") };
    story.target(|set| set.shortage = Some(shortage));
    story.ticks(60).await;
    assert_eq!(story.target(|set| set.counts_written()), [3]);
}

#[tokio::test(start_paused = true)]
async fn draining_removes_the_failed_vms_and_keeps_those_that_work() {
    for power in [Power::Absent, Power::Stopped, Power::Deallocated] {
        let story = pool(Kind::ScaleSet, "idle idle - -", 0).with("SCALER_MIN_REPLICAS", "2");
        story.target(|set| (2..4).for_each(|number| set.fail(number, "AllocationFailed", power, 0)));
        story.tick(0).await;
        assert_eq!(story.machines(), [0, 1]);
        story.ticks(3).await;
        assert_eq!((story.blobs().as_str(), story.count(0)), ("0:idle 1:idle", 2));
    }
}

#[tokio::test(start_paused = true)]
async fn a_failed_vm_that_runs_needs_the_handshake_and_is_a_replica_if_its_worker_answers() {
    let story = pool(Kind::ScaleSet, "idle busy -", 0).with("SCALER_MIN_REPLICAS", "2");
    story.target(|set| (1..3).for_each(|number| set.fail(number, "VMExtensionProvisioningError", Power::Running, 0)));
    story.ticks(3).await;
    assert_eq!((story.blobs().as_str(), story.machines()), ("0:idle 1:busy 2:drain", vec![0, 1, 2]));
}

#[tokio::test(start_paused = true)]
async fn a_pool_of_only_evicted_vms_waits_out_the_delay_too() {
    let story = evicted(2, 0).with("SCALER_SCALE_IN_DELAY", "1m");
    story.ticks(4).await;
    assert_eq!(story.count(0), 2);
    story.ticks(1).await;
    assert_eq!(story.count(0), 0);
}

#[tokio::test(start_paused = true)]
async fn evicted_vms_stay_while_a_minimum_or_a_floor_waits_for_the_end_of_a_pause() {
    for (name, value) in [("SCALER_MIN_REPLICAS", "1"), ("SCALER_FLOORS", "2027-01-01..2027-12-31 UTC = 1")] {
        let story = evicted(2, 0).with("SCALER_PAUSED", "out").with(name, value);
        story.ticks(3).await;
        assert_eq!((story.reason(15).await, story.count(0)), ("paused-out", 2), "{name}");
    }
}

#[tokio::test(start_paused = true)]
async fn evicted_vms_that_are_only_remembered_make_no_room_above_the_maximum() {
    let story = evicted(2, 0).with("SCALER_SCALE_IN_DELAY", "5m");
    story.tick(0).await;
    story.inject("GET", "/virtualMachines?", 1, Effect::Drop);
    story.depth(0, 10);
    story.tick(15).await;
    assert_eq!(story.count(0), 2);
    story.tick(15).await;
    assert_eq!(story.count(0), 4);
}
