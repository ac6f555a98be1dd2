//! Stories about counts that are read once and not believed, and about what restarts the scale-in window.

use serde_json::json;
use stand_ins::Effect;
use stand_ins::arm::Kind;

use super::story::Story;
use crate::tick::Trigger;

fn patient(kind: Kind, count: u32, depth: u64) -> Story {
    Story::of(kind, count, depth).with("SCALER_SCALE_IN_DELAY", "5m").with("SCALER_ALLOW_RESTARTS", "true")
}

#[tokio::test(start_paused = true)]
async fn one_read_of_zero_writes_nothing_below_the_remembered_count() {
    for kind in [Kind::ScaleSet, Kind::NodePool, Kind::ContainerApp, Kind::Plan] {
        for depth in [3, 19, 25] {
            let story = patient(kind, 20, 20);
            story.tick(0).await;
            story.depth(0, depth);
            story.target(|target| target.odd_zeros = 1);
            story.ticks(15).await;
            let (lowest, count) = story.target(|target| (target.counts_written().into_iter().min(), target.count));
            assert!(lowest.is_none_or(|lowest| lowest >= 20), "{kind:?} at {depth} went to {lowest:?}");
            assert_eq!(u64::from(count), depth.max(20));
        }
    }
}

#[tokio::test(start_paused = true)]
async fn a_true_zero_scales_out_once_a_second_read_agrees() {
    let story = patient(Kind::ScaleSet, 90, 3);
    story.tick(0).await;
    story.target(|set| set.set_count(0));
    let row = story.tick(15).await.scalers.remove(0);
    assert_eq!((row.reason.code(), row.error, story.target(|set| set.count)), ("unconfirmed", None, 0));
    assert_eq!((story.reason(15).await, story.target(|set| set.count)), ("backlog", 3));
}

#[tokio::test(start_paused = true)]
async fn an_odd_zero_is_not_confirmed_by_a_read_that_is_only_a_little_lower() {
    for (first, second) in [(0, 1), (1, 0)] {
        let story = patient(Kind::ScaleSet, 90, 3);
        story.tick(0).await;
        story.target(|set| set.set_count(89));
        for odd_zeros in [first, second, 0] {
            story.target(|set| set.odd_zeros = odd_zeros);
            story.tick(15).await;
        }
        assert_eq!(story.target(|set| set.counts_written()), [0; 0]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_scale_set_that_reads_zero_keeps_its_vms_with_nothing_remembered_and_however_often_it_does() {
    for mode in ["Uniform", "Flexible"] {
        let story = patient(Kind::ScaleSet, 10, 3);
        story.target(|set| set.extra = json!({"properties": {"orchestrationMode": mode}}));
        for _ in 0..3 {
            story.target(|set| set.odd_zeros = 1);
            assert_eq!((story.reason(15).await, story.count(0)), ("unconfirmed", 10), "{mode}");
        }
    }
}

#[tokio::test(start_paused = true)]
async fn an_empty_scale_set_takes_one_read_while_idle_and_starts_even_if_its_vms_cannot_be_counted() {
    let story = patient(Kind::ScaleSet, 0, 0);
    story.ticks(2).await;
    assert_eq!(story.calls("*", "/subscriptions/"), 1);
    story.inject("GET", "/instanceView", 1, Effect::Drop);
    story.depth(0, 3);
    let row = story.tick(15).await.scalers.remove(0);
    assert_eq!((story.count(0), row.error, row.warnings.len()), (3, None, 0));
}

#[tokio::test(start_paused = true)]
async fn a_scale_out_that_a_quota_shrinks_is_still_above_a_count_that_is_in_doubt() {
    let story = patient(Kind::ScaleSet, 7, 5).with("SCALER_SCALE_IN_DELAY", "0");
    story.target(|set| set.read_lag_seconds = 50);
    story.tick(0).await;
    let mut state = story.state();
    state.scalers[0].retries.quota_step = Some(1);
    story.store(&state);
    story.depth(0, 9);
    assert_eq!((story.reason(15).await, story.target(|set| set.counts_written())), ("unconfirmed", vec![5]));
}

#[tokio::test(start_paused = true)]
async fn reads_that_trail_a_scale_out_neither_repeat_it_nor_cut_it_back() {
    let story = patient(Kind::ScaleSet, 2, 10);
    story.target(|set| set.read_lag_seconds = 50);
    story.tick(0).await;
    story.depth(0, 5);
    story.ticks(5).await;
    assert_eq!(story.target(|set| set.counts_written()), [10]);
}

#[tokio::test(start_paused = true)]
async fn reads_that_trail_a_scale_in_are_no_rival() {
    for (kind, lag, operation) in [(Kind::ScaleSet, 40, 0), (Kind::ScaleSet, 200, 200), (Kind::ContainerApp, 200, 200)]
    {
        let story = patient(kind, 9, 0).with("SCALER_SCALE_IN_DELAY", "0");
        story.target(|target| (target.read_lag_seconds, target.operation_seconds) = (lag, operation));
        for _ in 0..5 {
            for depth in [0, 9] {
                story.depth(0, depth);
                story.ticks(16).await;
            }
        }
        assert_eq!(story.target(|target| target.counts_written()), [0, 9].repeat(5), "{kind:?} {lag}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_rival_that_is_quicker_than_any_read_is_still_reported() {
    let story = Story::of(Kind::ScaleSet, 9, 2);
    for _ in 0..24 {
        story.tick(15).await;
        story.target(|set| set.set_count(9));
    }
    assert_eq!((story.reason(15).await, story.target(|set| set.writes.len())), ("contested", 3));
}

#[tokio::test(start_paused = true)]
async fn paused_replicas_outranks_contested_even_below_the_targets_lowest_count() {
    let story = Story::of(Kind::Plan, 4, 0);
    for _ in 0..3 {
        story.ticks(2).await;
        story.target(|plan| plan.set_count(4));
    }
    assert_eq!(story.reason(15).await, "contested");
    let story = story.with("SCALER_PAUSED_REPLICAS", "0");
    story.tick(15).await;
    assert_eq!(story.target(|plan| plan.count), 1);
}

#[tokio::test(start_paused = true)]
async fn evictions_do_not_put_off_a_scale_in() {
    let story = patient(Kind::ScaleSet, 100, 0);
    story.ticks(16).await;
    story.target(|set| set.set_count(99));
    story.ticks(6).await;
    assert_eq!(story.target(|set| set.count), 0);
}

#[tokio::test(start_paused = true)]
async fn wakes_do_not_make_a_slow_timer_look_like_an_outage() {
    let story = patient(Kind::ScaleSet, 10, 1);
    for _ in 0..5 {
        story.tick(90).await;
        for _ in 0..3 {
            story.run(10, Trigger::Wake).await;
        }
    }
    assert_eq!(story.target(|set| set.count), 1);
}

#[tokio::test(start_paused = true)]
async fn queues_that_take_turns_to_miss_a_read_do_not_restart_the_window_and_one_that_stays_unread_does() {
    for (queues_in_turn, count) in [(5, 0), (1, 10)] {
        let story = patient(Kind::ScaleSet, 10, 0).with("SCALER__S0__QUEUE", "queue-*");
        (1..5).for_each(|queue| story.depth(queue, 0));
        story.tick(0).await;
        for tick in 0..30 {
            story.inject("GET", &format!("/queue-{}?", tick % queues_in_turn), 1, Effect::Drop);
            story.tick(15).await;
        }
        assert_eq!(story.target(|set| set.count), 10, "no tick with an unread queue scales in");
        story.tick(15).await;
        assert_eq!(story.target(|set| set.count), count);
    }
}

#[tokio::test(start_paused = true)]
async fn two_apps_on_one_blob_both_scale_in_and_are_told() {
    let mut story = patient(Kind::ScaleSet, 10, 0);
    let other = story.shared.world().cloud.arm.add(Kind::ScaleSet, "other", 10);
    let targets = [story.settings["SCALER__S0__TARGET"].clone(), other];
    for tick in 0..50 {
        story = story.with("SCALER__S0__TARGET", &targets[tick % 2]);
        let warnings = story.tick(7).await.warnings;
        assert_eq!(warnings.iter().any(|warning| warning.contains("SCALER_STATE_NAME")), tick >= 2, "{warnings:?}");
    }
    assert_eq!(targets.map(|id| story.shared.world().cloud.arm.get(&id).count), [0, 0]);
    story.tick(15).await;
    assert_eq!((story.tick(3600).await.warnings.len(), story.state().scalers.len()), (0, 1));
}

#[tokio::test(start_paused = true)]
async fn two_apps_that_give_one_target_different_queues_are_told() {
    let mut story = patient(Kind::ScaleSet, 10, 0);
    story.depth(1, 0);
    for tick in 0..6 {
        story = story.with("SCALER__S0__QUEUE", &format!("queue-{}", tick % 2));
        assert_eq!(story.tick(7).await.warnings.len(), usize::from(tick >= 2));
    }
}

#[tokio::test(start_paused = true)]
async fn an_app_that_only_ever_loses_the_blob_to_another_fails() {
    let story = patient(Kind::ScaleSet, 10, 0);
    story.tick(0).await;
    let other = story.shared.world().cloud.arm.add(Kind::ScaleSet, "other", 10);
    let story = story.with("SCALER__S0__TARGET", &other);
    story.inject("PUT", ".json", 1, Effect::Reply(stand_ins::storage::error(412, "ConditionNotMet")));
    assert!(story.tick(15).await.error.unwrap().contains("SCALER_STATE_NAME"));
}

#[tokio::test(start_paused = true)]
async fn a_target_stuck_on_busy_is_waited_for_only_once() {
    let story = Story::of(Kind::Plan, 1, 5);
    story.target(|plan| plan.extra = json!({"properties": {"provisioningState": "Updating"}}));
    story.ticks(122).await;
    story.depth(0, 9);
    story.ticks(2).await;
    assert_eq!(story.target(|plan| plan.counts_written()), [5, 9]);
}
