//! Many scalers in one app.

use serde_json::Value;
use stand_ins::Effect;

use crate::rig::Rig;

pub fn fleet(size: usize, count: u32, depth: u64) -> Rig {
    let mut rig = Rig::new(0, 0).without(&["SCALER_TARGET"]);
    let settings = rig.cloud().add_fleet(size, count, depth);
    rig.env.extend(settings);
    rig
}

fn rows_where(report: &Value, test: impl Fn(&Value) -> bool) -> usize {
    report["scalers"].as_array().unwrap().iter().filter(|row| test(row)).count()
}

#[test]
#[ignore = "slow: 80 ticks of 1,000 scalers"]
fn a_thousand_targets_that_all_want_a_change_converge_and_are_never_throttled() {
    let rig = fleet(1000, 1, 15);
    // The second wave finds operations to poll, which makes each read dearer.
    for (depth, written) in [(15, &[3][..]), (25, &[3, 5])] {
        rig.cloud().storage.queues.values_mut().for_each(|queue| queue.visible = depth);
        let converged = || rig.cloud().arm.all().filter(|set| set.counts_written() == written).count() == 1000;
        // Each tick is a new process, and they come at odd spacings.
        for seconds in [15, 1, 15, 4].into_iter().cycle().take(40).take_while(|_| !converged()) {
            assert_eq!(rig.tick_after(seconds).code, 0);
        }
        assert!(converged());
    }
    assert_eq!(rig.cloud().arm.throttled, 0);
}

#[test]
fn a_quiet_tick_reads_each_queue_once_writes_one_blob_logs_nothing_and_rotates_through_the_targets() {
    let rig = fleet(200, 2, 10);
    let host = rig.host();
    let tick = || {
        rig.cloud().advance(15);
        assert_eq!(host.tick(), 200);
    };
    (0..3).for_each(|_| tick());
    let (logged, connections) = (host.process.stdout().len(), rig.server.connections());
    rig.cloud().calls.clear();
    (0..4).for_each(|_| tick());

    let cloud = rig.cloud();
    let poison_reads = cloud.count("GET", "-poison");
    assert!((1..=200).contains(&poison_reads), "each poison queue is read once a minute at most");
    assert_eq!(
        [cloud.count("GET", "/queue/") - poison_reads, cloud.count("GET", "/blob/"), cloud.count("PUT", "/blob/")],
        [800, 8, 4]
    );
    assert!((0..200).all(|number| cloud.count("GET", &format!("/set{number}?")) == 1));
    assert_eq!(host.process.stdout().len(), logged);
    assert!(connections <= 260 && rig.server.connections() < connections + 100, "connections are bounded and reused");
}

#[test]
fn one_scalers_bad_settings_or_unreadable_target_stop_no_other() {
    let rig = fleet(3, 0, 10).with("SCALER__S0__QUEUE_LENGTH", "many");
    rig.cloud().inject("GET", "/set1?", 1, Effect::Drop);
    let run = rig.tick();
    let reasons: Vec<Value> =
        run.json()["scalers"].as_array().unwrap().iter().map(|row| row["reason"].clone()).collect();
    assert_eq!((run.code, reasons), (2, ["target-unreadable", "backlog", "bad-settings"].map(Value::from).into()));
}

#[test]
fn a_tick_ends_even_if_no_call_is_ever_answered() {
    let rig = Rig::new(2, 0).with("SCALER_REQUEST_TIMEOUT", "100ms");
    rig.cloud().inject("*", "", usize::MAX, Effect::Hang);
    assert_eq!(rig.tick().says(&["no answer within"]).code, 1);
}

#[test]
fn a_subscription_wide_retry_after_silences_every_target_in_it() {
    let rig = fleet(3, 0, 10);
    let throttled = stand_ins::arm::error(429, "SubscriptionRequestsThrottled", "Too many.").with("retry-after", 100);
    rig.cloud().inject("GET", "/set1?", 1, Effect::Reply(throttled));
    rig.tick();
    let calls = rig.cloud().count("*", "/subscriptions/");
    assert_eq!(rows_where(&rig.tick_after(90).json(), |row| row["reason"] == "throttled"), 3);
    assert_eq!((calls, rig.cloud().count("*", "/subscriptions/")), (5, 5));
    assert_eq!(rig.cloud().count("PATCH", "/subscriptions/"), 0);
    assert_eq!(rows_where(&rig.tick_after(15).json(), |row| row["applied"] == true), 3);
}
