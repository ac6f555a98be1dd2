//! Stories about draining, in which the test plays the workers' part on their blobs.

use serde_json::json;
use stand_ins::arm::{self, Kind};
use stand_ins::{Effect, storage};

use super::story::Story;

mod auto;
mod broken;
mod counts;
mod release;

/// A target whose instances are `only000000`, `only000001` and so on, with these states. `-` has no blob.
pub fn pool(kind: Kind, states: &str, depth: u64) -> Story {
    let story = Story::of(kind, states.split(' ').count() as u32, depth).with("SCALER_DRAIN", "true");
    states
        .split(' ')
        .enumerate()
        .filter(|(_, state)| *state != "-")
        .for_each(|(number, state)| story.say(number, state));
    story
}

impl Story {
    pub fn say(&self, instance: usize, state: &str) {
        let cloud = &mut self.shared.world().cloud;
        let now = cloud.now();
        cloud.storage.workers.set(&format!("scaler-app/s0/only{instance:06}"), state, now);
    }

    /// Each blob's number and state, as in `0:idle 2:drain`.
    pub fn blobs(&self) -> String {
        let blobs = self.shared.world().cloud.storage.workers.blobs.clone();
        blobs
            .iter()
            .map(|(name, blob)| format!("{}:{}", &name[name.len() - 1..], blob.state))
            .collect::<Vec<_>>()
            .join(" ")
    }

    pub fn machines(&self) -> Vec<u32> {
        let now = self.shared.world().cloud.now();
        self.target(|set| set.machines(now).iter().map(|machine| machine.number).collect())
    }
}

#[tokio::test(start_paused = true)]
async fn idle_workers_are_asked_first_and_gone_in_the_next_tick() {
    for mode in ["Uniform", "Flexible"] {
        let story = pool(Kind::ScaleSet, "idle busy idle busy", 2);
        story.target(|set| set.extra = json!({"properties": {"orchestrationMode": mode}}));
        let row = story.tick(0).await.scalers.remove(0);
        assert_eq!(
            (row.reason.code(), row.current, row.draining, row.desired),
            ("draining", Some(4), Some(2), Some(2))
        );
        assert_eq!((story.blobs().as_str(), row.applied), ("0:drain 1:busy 2:drain 3:busy", false));
        [0, 2].into_iter().for_each(|instance| story.say(instance, "parked"));
        assert!(story.tick(15).await.scalers[0].applied);
        assert_eq!((story.machines(), story.calls("POST", "/delete"), story.calls("PATCH", "")), (vec![1, 3], 1, 0));
        story.ticks(2).await;
        let row = story.tick(15).await.scalers.remove(0);
        assert_eq!((story.blobs().as_str(), row.reason.code(), row.draining), ("1:busy 3:busy", "steady", Some(0)));
        assert_eq!(
            story.calls("*", "queue-scaler-workers") + story.calls("GET", "/virtualMachines?"),
            usize::from(mode == "Flexible")
        );
    }
}

#[tokio::test(start_paused = true)]
async fn without_drain_or_in_a_dry_run_no_new_call_is_made() {
    for (name, value) in [("SCALER_DRAIN", "false"), ("SCALER_DRY_RUN", "true")] {
        let story = pool(Kind::ScaleSet, "parked busy", 0).with(name, value);
        story.tick(0).await;
        assert_eq!(["queue-scaler-workers", "/virtualMachines?", "/delete"].map(|part| story.calls("*", part)), [0; 3]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_worker_that_answers_is_never_forced_and_a_silent_one_is_after_the_timeout() {
    for (timeout, left) in [("10m", vec![0]), ("never", vec![0, 1])] {
        let story = pool(Kind::ScaleSet, "busy -", 0).with("SCALER_DRAIN_TIMEOUT", timeout);
        let mut warnings = String::new();
        for tick in 0..14 {
            let row = story.tick(50).await.scalers.remove(0);
            assert!(
                row.message.contains("only000000") && (tick >= 12 || story.machines().len() == 2),
                "{}",
                row.message
            );
            warnings.extend(row.warnings);
            story.say(0, "drain");
        }
        assert_eq!(story.machines(), left);
        assert!(warnings.contains("no answer has come from only000001"));
        assert_eq!(warnings.contains("removing only000001 by force"), timeout == "10m");
    }
}

#[tokio::test(start_paused = true)]
async fn demand_recalls_workers_before_it_orders_new_ones_and_never_a_doomed_one() {
    let story = pool(Kind::ScaleSet, "drain parked doomed", 1);
    story.inject("POST", "/delete", 1, Effect::Reply(arm::error(500, "InternalServerError", "")));
    story.tick(0).await;
    assert_eq!(story.blobs(), "0:drain 1:idle 2:doomed");
    story.depth(0, 4);
    story.tick(125).await;
    assert_eq!((story.blobs().as_str(), story.target(|set| set.counts_written())), ("0:idle 1:idle 2:doomed", vec![5]));
    story.tick(15).await;
    assert_eq!(story.machines(), [0, 1, 3, 4]);
}

#[tokio::test(start_paused = true)]
async fn a_pause_an_unknown_depth_and_a_store_that_is_down_each_stop_a_removal_and_release_the_parked() {
    for (paused, broken, reason, blobs) in [
        ("true", "nothing", "paused", "0:idle 1:idle"),
        ("in", "nothing", "paused-in", "0:idle 1:idle"),
        ("false", "/queue/", "depth-unreadable", "0:idle 1:idle"),
        ("false", ".json", "state-unavailable", "0:idle 1:idle"),
        ("false", "comp=list", "draining", "0:parked 1:idle"),
        ("false", "/virtualMachines?", "draining", "0:idle 1:idle"),
        ("false", "virtualMachineScaleSets", "target-unreadable", "0:idle 1:idle"),
    ] {
        let story = pool(Kind::ScaleSet, "parked idle", 0).with("SCALER_PAUSED", paused);
        story.inject("*", broken, usize::MAX, Effect::Reply(storage::error(503, "ServerBusy")));
        assert_eq!((story.reason(0).await, story.blobs().as_str()), (reason, blobs));
        assert_eq!(story.machines(), [0, 1]);
    }
}

#[tokio::test(start_paused = true)]
async fn a_worker_that_went_back_to_work_after_the_listing_is_not_removed() {
    let story = pool(Kind::ScaleSet, "parked parked", 0);
    story.delay("PUT", ".json", 2000);
    tokio::join!(story.tick(0), async {
        tokio::time::sleep(std::time::Duration::from_secs(1)).await;
        story.say(1, "busy");
    });
    assert_eq!((story.machines(), story.blobs().as_str()), (vec![1], "0:doomed 1:busy"));
}

#[tokio::test(start_paused = true)]
async fn blobs_never_choose_how_many_go_and_a_protected_instance_stays() {
    let story = pool(Kind::ScaleSet, "idle idle", 0);
    story.target(|set| set.machines(0)[0].is_protected = true);
    for name in ["*", "ghost", "0"] {
        story.shared.world().cloud.storage.workers.set(&format!("scaler-app/s0/{name}"), "parked", 0);
    }
    let row = story.tick(0).await.scalers.remove(0);
    assert!(row.warnings[0].contains("protected"), "{:?}", row.warnings);
    assert_eq!((story.blobs().as_str(), story.calls("POST", "/delete")), ("0:idle 1:drain", 0));
}

#[tokio::test(start_paused = true)]
async fn no_capacity_is_written_while_a_removal_runs_and_the_name_is_free_before_it_is_used_again() {
    let story = pool(Kind::ScaleSet, "parked busy", 1);
    story.target(|set| set.operation_seconds = 40);
    story.tick(0).await;
    story.depth(0, 3);
    assert_eq!([story.reason(15).await, story.reason(15).await], ["operation-pending"; 2]);
    assert_eq!((story.reason(15).await, story.blobs().as_str()), ("backlog", "1:busy"));
    assert_eq!(story.machines(), [0, 1, 2]);
}

#[tokio::test(start_paused = true)]
async fn a_worker_that_ends_its_own_parking_is_no_outside_change() {
    let story = pool(Kind::ScaleSet, "idle idle", 0).with("SCALER_SCALE_IN_DELAY", "30s");
    story.ticks(3).await;
    assert_eq!(story.blobs(), "0:drain 1:drain");
    story.say(0, "idle");
    assert_eq!((story.reason(15).await, story.blobs().as_str()), ("draining", "0:drain 1:drain"));
}

#[tokio::test(start_paused = true)]
async fn the_step_limit_counts_those_that_were_asked() {
    let story = pool(Kind::ScaleSet, "idle idle idle", 0).with("SCALER_MAX_STEP_IN", "1");
    story.ticks(4).await;
    assert_eq!(story.blobs(), "0:idle 1:idle 2:drain");
    story.tick(15).await;
    assert_eq!(story.blobs(), "0:idle 1:drain 2:drain");
}

#[tokio::test(start_paused = true)]
async fn a_plan_goes_in_only_when_all_are_parked_and_then_releases_the_survivors() {
    let story = pool(Kind::Plan, "idle idle busy", 0);
    story.tick(0).await;
    assert_eq!(story.blobs(), "0:drain 1:drain 2:drain");
    (0..2).for_each(|instance| story.say(instance, "parked"));
    story.tick(15).await;
    assert_eq!(story.count(0), 3);
    story.say(2, "parked");
    story.tick(15).await;
    (0..3).for_each(|instance| story.say(instance, "parked"));
    story.tick(15).await;
    assert_eq!((story.count(0), story.blobs().as_str()), (1, "0:parked 1:parked 2:parked"));
    for _ in 0..13 {
        story.say(1, if story.blobs().contains("parked") { "parked" } else { "idle" });
        story.tick(15).await;
    }
    assert_eq!(story.blobs(), "1:idle");
}

#[tokio::test(start_paused = true)]
async fn a_plan_is_not_parked_while_a_message_waits_or_an_instance_does_not_answer() {
    for (states, depth, clause) in [("idle idle idle", 1, "until no message does"), ("idle idle -", 0, "only 2 of")] {
        let story = pool(Kind::Plan, states, depth);
        let message = story.tick(0).await.scalers.remove(0).message;
        assert!(message.contains(clause) && !story.blobs().contains("drain") && story.count(0) == 3, "{message}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_plans_parked_workers_are_released_when_a_message_comes_or_a_job_outlasts_the_round() {
    for (depth, ticks) in [(1, 1), (0, 8)] {
        let story = pool(Kind::Plan, "idle busy", 0);
        story.tick(0).await;
        story.depth(0, depth);
        for _ in 0..ticks {
            story.say(0, "parked");
            story.say(1, "drain");
            story.tick(15).await;
        }
        assert_eq!((story.blobs().as_str(), story.count(0)), ("0:idle 1:idle", 2));
    }
}

#[tokio::test(start_paused = true)]
async fn a_target_that_cannot_drain_is_refused_with_what_to_use() {
    for (kind, advice) in [(Kind::Job, "never stopped"), (Kind::ContainerApp, "job"), (Kind::NodePool, "workload")] {
        let story = pool(kind, "idle", 0).with("SCALER_ALLOW_RESTARTS", "true");
        let error = story.tick(0).await.scalers.remove(0).error.unwrap();
        assert!(error.contains("SCALER_DRAIN") && error.contains(advice), "{error}");
    }
}
