//! Stories about what the queues add up to.

use stand_ins::Effect;
use stand_ins::arm::Kind;
use stand_ins::storage::error;

use super::story::Story;

#[tokio::test(start_paused = true)]
async fn only_queues_that_hold_messages_are_peeked_and_their_invisible_ones_add_up() {
    for (queues, peeks, counted) in [("queue-0", 1, "20 messages"), ("queue-*", 2, "40 messages")] {
        let story = Story::of(Kind::ScaleSet, 0, 0)
            .with("SCALER__S0__QUEUE", queues)
            .with("SCALER_QUEUE_LENGTH_STRATEGY", "visibleonly");
        for (queue, visible, invisible) in [("queue-0", 20, 5), ("queue-1", 20, 900), ("queue-2", 0, 0)] {
            story.shared.world().cloud.storage.set(queue, visible, invisible);
        }
        let row = story.tick(0).await.scalers.remove(0);
        assert_eq!((story.calls("GET", "peekonly"), row.warnings.len()), (peeks, 0));
        assert!(row.message.starts_with(counted), "{}", row.message);
    }
}

#[tokio::test(start_paused = true)]
async fn a_peek_made_for_one_scaler_is_nothing_to_another_that_shares_the_queue() {
    let story = Story::fleet(2, 5, 2).with("SCALER__S1__QUEUE", "queue-0").with("SCALER__S1__CONCURRENCY", "1");
    story.inject("GET", "peekonly", usize::MAX, Effect::Drop);
    let reasons: Vec<_> = story.tick(0).await.scalers.iter().map(|row| row.reason.code()).collect();
    assert_eq!(reasons, ["low-demand", "depth-partial"]);
}

#[tokio::test(start_paused = true)]
async fn a_queue_counts_as_empty_only_if_a_prefix_found_it_and_it_has_since_gone() {
    for (queues, refusal, depth) in [
        ("queue-*", error(404, "QueueNotFound"), Some(0)),
        ("queue-*", error(403, "AuthorizationPermissionMismatch"), None),
        ("queue-0", error(404, "QueueNotFound"), None),
    ] {
        let story = Story::of(Kind::ScaleSet, 1, 5).with("SCALER__S0__QUEUE", queues);
        story.inject("GET", "comp=metadata", usize::MAX, Effect::Reply(refusal));
        assert_eq!(story.tick(0).await.scalers[0].depth, depth);
    }
    let row = Story::of(Kind::ScaleSet, 1, 5).with("SCALER__S0__QUEUE", "other-*").tick(0).await.scalers.remove(0);
    assert_eq!((row.depth, row.warnings), (Some(0), vec!["no queue matches other-*".into()]));
}
