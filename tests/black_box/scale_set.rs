//! The tick against a scale set.

use serde_json::json;
use stand_ins::{Effect, Response, arm, storage};

use crate::rig::Rig;

#[test]
fn scale_in_waits_its_whole_delay_though_the_handler_is_killed_between_every_two_ticks() {
    let rig = Rig::new(0, 50);
    assert_eq!(rig.host().tick(), 200);
    rig.depth(0);
    // Low demand is first seen after 28 seconds, so the delay ends at 328.
    for _ in 0..11 {
        rig.cloud().advance(28);
        assert_eq!(rig.host().tick(), 200);
    }
    assert_eq!(rig.written(), [10]);
    rig.run(&["status", "--json"]).is(0, "hold", "scale-in-delay");
    rig.tick_after(28).is(0, "scale-in", "idle");
    assert_eq!(rig.written(), [10, 0]);
}

#[test]
fn a_depth_of_five_billion_works() {
    let rig = Rig::new(0, 5_000_000_000).with("SCALER_QUEUE_LENGTH", "1");
    assert_eq!(rig.tick().is(0, "scale-out", "max-replicas").scaler()["depth"], 5_000_000_000u64);
    assert_eq!(rig.written(), [100]);
}

#[test]
fn a_failed_depth_read_never_lowers_the_count() {
    let refusals = [
        storage::error(403, "AuthorizationPermissionMismatch"),
        storage::error(404, "QueueNotFound"),
        storage::error(503, "ServerBusy"),
    ];
    let no_count = Response::new(200, "");
    for effect in refusals.into_iter().chain([no_count]).map(Effect::Reply).chain([Effect::Drop]) {
        let rig = Rig::new(10, 0).with("SCALER_MAX_REPLICAS", "5").with("SCALER_SCALE_IN_DELAY", "0");
        rig.cloud().inject("GET", "comp=metadata", usize::MAX, effect);
        assert_eq!(rig.tick_for(60).is(1, "hold", "depth-unreadable").scaler()["depth"], json!(null));
        assert_eq!(rig.written(), [0; 0]);
    }
}

#[test]
fn a_target_that_was_not_read_in_this_tick_is_not_written() {
    let no_capacity = Response::json(200, &json!({"sku": {"name": "x"}, "properties": {}}));
    for reply in [arm::error(500, "InternalError", "Oops."), no_capacity, Response::new(200, "<html>")] {
        let rig = Rig::new(2, 10);
        rig.tick().is(0, "hold", "steady");
        rig.depth(100);
        rig.refuse("GET", "/workers?", reply);
        assert_eq!(rig.tick_after(15).is(1, "hold", "target-unreadable").scaler()["current"], json!(null));
        assert_eq!(rig.cloud().count("PATCH", ""), 0);
    }
}

#[test]
fn a_running_operation_stops_scale_in_but_not_scale_out() {
    let rig = Rig::new(0, 20).with("SCALER_SCALE_IN_DELAY", "0");
    rig.target(|set| set.operation_seconds = 100);
    rig.tick();
    rig.depth(40);
    assert_eq!(rig.tick_after(15).is(0, "scale-out", "backlog").scaler()["ready"], 0);
    rig.depth(0);
    rig.tick_for(90).is(0, "hold", "operation-pending");
    rig.tick_after(15).is(0, "scale-in", "idle");
    assert_eq!(rig.written(), [4, 8, 0]);
}

#[test]
fn someone_elses_operation_stops_scale_in_but_not_for_ever() {
    let rig = Rig::new(4, 0).with("SCALER_SCALE_IN_DELAY", "0");
    rig.target(|set| set.extra = json!({"properties": {"provisioningState": "Updating"}}));
    rig.tick().is(0, "hold", "operation-pending");
    rig.tick_after(1790).is(0, "hold", "operation-pending");
    rig.tick_after(15).is(0, "scale-in", "idle");
}

#[test]
fn retry_after_is_kept_across_restarts() {
    for method in ["GET", "PATCH"] {
        let rig = Rig::new(0, 20);
        let throttled = arm::error(429, "OperationNotAllowed", "Too many requests.").with("retry-after", 1200);
        rig.cloud().inject(method, "/workers?", 1, Effect::Reply(throttled));
        rig.tick().is(1, "hold", "throttled");
        let calls = rig.cloud().count("*", "/subscriptions/");
        rig.tick_after(1190).is(1, "hold", "throttled").says(&["Too many requests."]);
        assert_eq!(rig.cloud().count("*", "/subscriptions/"), calls);
        rig.tick_after(15).is(0, "scale-out", "backlog");
    }
}

#[test]
fn a_flexible_set_scales_without_its_instance_view() {
    let rig = Rig::new(1, 20);
    rig.target(|set| set.extra = json!({"properties": {"orchestrationMode": "Flexible"}}));
    assert_eq!(rig.tick().is(0, "scale-out", "backlog").scaler()["ready"], 1);
    assert_eq!(rig.cloud().count("GET", "/instanceView"), 0);
    rig.target(|set| set.set_count(45));
    assert_eq!(rig.tick_after(15).scaler()["ready"], 45, "every page is counted");

    rig.target(|set| set.extra["sku"] = json!(null));
    rig.tick_after(15).is(1, "hold", "unscalable").says(&["no VM profile"]);
}

#[test]
fn the_sets_own_limit_outranks_the_maximum() {
    let rig = Rig::new(1, 5000).with("SCALER_MAX_REPLICAS", "500");
    rig.target(|set| set.extra = json!({"properties": {"singlePlacementGroup": true}}));
    rig.tick().is(0, "scale-out", "target-limit");
    assert_eq!(rig.written(), [100]);
}

#[test]
fn a_dry_run_writes_nothing_even_outside_the_bounds() {
    let rig = Rig::new(20, 0).with("SCALER_MAX_REPLICAS", "5").with("SCALER_DRY_RUN", "yes");
    let row = rig.tick().is(0, "scale-in", "dry-run").scaler();
    assert_eq!((&row["desired"], &row["applied"]), (&json!(5), &json!(false)));
    assert_eq!(rig.cloud().count("PATCH", ""), 0);
}

#[test]
fn an_operators_change_stands_for_a_whole_delay() {
    let rig = Rig::new(0, 0);
    rig.tick_for(360).is(0, "hold", "idle");
    rig.target(|set| set.set_count(20));
    rig.tick_after(30).is(0, "hold", "outside-change").says(&["from 0 to 20"]);
    rig.tick_for(270).is(0, "hold", "outside-change");
    rig.tick_after(35).is(0, "scale-in", "idle");
}

#[test]
fn the_api_version_can_be_overridden() {
    let rig = Rig::new(0, 20).with("SCALER_TARGET_API_VERSION", "2023-09-01");
    rig.tick().is(0, "scale-out", "backlog");
    assert_eq!(rig.cloud().count("*", "/workers?api-version=2023-09-01"), 2);
}

#[test]
fn an_api_version_that_azure_does_not_serve_changes_nothing_and_shows_azures_answer() {
    let rig = Rig::new(0, 20).with("SCALER_TARGET_API_VERSION", "2018-02-01");
    rig.tick().is(1, "hold", "rejected").says(&["NoRegisteredProviderFound", "2018-02-01"]);
    assert_eq!((rig.count(), rig.cloud().count("PATCH", "")), (0, 0));
}
