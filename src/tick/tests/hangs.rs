//! Stories about calls that never answer. On virtual time, a slow machine cannot make a sound call look like one.

use stand_ins::Effect;
use stand_ins::arm::Kind;

use super::story::{Story, with_reason};
use crate::tick::{Outcome, Trigger};

#[tokio::test(start_paused = true)]
async fn a_depth_read_that_hangs_never_lowers_the_count() {
    let story = Story::of(Kind::ScaleSet, 10, 0).with("SCALER_MAX_REPLICAS", "5");
    story.inject("GET", "comp=metadata", usize::MAX, Effect::Hang);
    story.ticks(3).await;
    let (outcome, mut report) = story.run(15, Trigger::Timer).await;
    let row = report.scalers.remove(0);
    assert_eq!(
        (outcome, row.reason.code(), row.depth, story.count(0)),
        (Outcome::Failed, "depth-unreadable", None, 10)
    );
}

#[tokio::test(start_paused = true)]
async fn with_the_store_hanging_scale_out_goes_on_and_scale_in_stops() {
    let story = Story::of(Kind::ScaleSet, 2, 10);
    story.inject("*", "/blob/", usize::MAX, Effect::Hang);
    assert!(story.tick(0).await.error.unwrap().contains("state blob"));
    story.depth(0, 0);
    assert_eq!((story.reason(15).await, story.target(|set| set.counts_written())), ("state-unavailable", vec![10]));
}

#[tokio::test(start_paused = true)]
async fn with_100_of_1000_queues_hanging_the_other_900_are_served() {
    let story = Story::fleet(1000, 0, 2).without_targets();
    story.inject("GET", "0?comp=metadata", usize::MAX, Effect::Hang);
    for _ in 0..2 {
        let report = story.tick(15).await;
        let served = report.scalers.iter().filter(|row| row.desired == Some(2) && row.error.is_none());
        assert_eq!((served.count(), with_reason(&report, "depth-unreadable")), (900, 100));
    }
}

#[tokio::test(start_paused = true)]
async fn one_scalers_bad_settings_or_hanging_target_stop_no_other() {
    let story = Story::fleet(3, 0, 10).with("SCALER__S0__QUEUE_LENGTH", "many");
    story.inject("GET", "/set1?", 1, Effect::Hang);
    let (outcome, report) = story.run(0, Trigger::Timer).await;
    let reasons: Vec<_> = report.scalers.iter().map(|row| row.reason.code()).collect();
    assert_eq!((outcome, reasons), (Outcome::BadSettings, vec!["target-unreadable", "backlog", "bad-settings"]));
}
