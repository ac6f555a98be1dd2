//! Decisions with `DRAIN`, where replicas that were asked to leave still hold messages and can be recalled.

use super::Pool;
use crate::Decision;

const DRAIN: (&str, &str) = ("DRAIN", "true");
const LONG_JOBS: [(&str, &str); 4] = [DRAIN, ("WAIT_GOAL", "20m"), ("MESSAGE_DURATION", "15m"), ("STARTUP_TIME", "4m")];

/// A tick 15 seconds on, at which the pool has so many replicas, ready and draining, whatever was decided before.
fn tick(pool: &mut Pool, [replicas, ready, draining]: [u32; 3], ages: &[u32], in_flight: u64) -> Decision {
    (pool.seen.replicas, pool.seen.ready, pool.seen.draining) = (replicas, Some(ready), draining);
    pool.seen.peeked_ages = Some(ages.to_vec());
    pool.decide_after(15, Some(ages.len() as u64 + in_flight))
}

#[track_caller]
fn says(decision: &Decision, words: &str) {
    assert!(decision.message.contains(words), "{}", decision.message);
}

#[test]
fn busy_replicas_do_not_hold_back_a_scale_in_that_drains() {
    for (drain, desired) in [("false", 10), ("true", 2)] {
        let mut pool = Pool::of(10).with(&[("CONCURRENCY", "1"), ("SCALE_IN_DELAY", "0"), ("DRAIN", drain)]);
        assert_eq!(tick(&mut pool, [10, 10, 0], &[], 10).desired, desired);
    }
}

#[test]
fn waiting_messages_get_replicas_beside_the_busy_ones_that_are_recalled() {
    let settings = [DRAIN, ("QUEUE_LENGTH_STRATEGY", "visibleonly"), ("QUEUE_LENGTH", "1"), ("CONCURRENCY", "1")];
    let mut pool = Pool::of(2).with(&settings);
    tick(&mut pool, [2, 2, 3], &[], 5);
    assert_eq!(tick(&mut pool, [2, 2, 3], &[5; 2], 5).desired, 7);
    assert_eq!(tick(&mut pool, [7, 5, 0], &[20; 2], 5).desired, 7);
}

#[test]
fn messages_that_draining_replicas_hold_are_load_and_not_delayed_messages() {
    let mut pool = Pool::of(2).with(&LONG_JOBS);
    for in_flight in [4, 5, 6] {
        let decision = tick(&mut pool, [2, 2, 4], &[], in_flight);
        says(&decision, "2 ready and 0 on the way beside 4 draining");
        assert!(pool.memory.estimator.parked() == 0 && !decision.message.contains("raise CONCURRENCY"));
    }
    tick(&mut pool, [2, 2, 4], &[], 9);
    assert_eq!(pool.memory.estimator.parked(), 3);
}

#[test]
fn a_recall_is_not_timed_as_a_start_up() {
    let mut pool = Pool::of(2).with(&LONG_JOBS);
    tick(&mut pool, [2, 2, 3], &[], 5);
    says(&tick(&mut pool, [6, 5, 0], &[], 5), "5 ready and 1 on the way, 4m to start");
}

#[test]
fn a_replica_that_is_drained_and_recalled_while_it_starts_is_timed_from_its_order() {
    let mut pool = Pool::of(2).with(&LONG_JOBS);
    tick(&mut pool, [2, 2, 0], &[], 2);
    for counts in [[[3, 2, 0]; 5], [[2, 2, 1]; 5], [[3, 2, 0]; 5]].concat() {
        tick(&mut pool, counts, &[], 2);
    }
    says(&tick(&mut pool, [3, 3, 0], &[], 2), "3 ready and 0 on the way, 4m to start");
}

#[test]
fn draining_an_idle_replica_leaves_the_starting_one_on_its_way() {
    let mut pool = Pool::of(2).with(&LONG_JOBS);
    tick(&mut pool, [2, 2, 0], &[], 1);
    for counts in [[[3, 2, 0]; 5], [[2, 1, 0]; 5], [[2, 1, 0]; 5]].concat() {
        tick(&mut pool, counts, &[], 1);
    }
    says(&tick(&mut pool, [2, 2, 0], &[], 1), "2 ready and 0 on the way, 4m to start");
}

#[test]
fn a_trial_replica_comes_on_top_of_the_draining_ones() {
    let mut pool = Pool::of(2).with(&[DRAIN, ("WAIT_GOAL", "1m"), ("MESSAGE_DURATION", "10s")]);
    let last = (0..8).map(|number| tick(&mut pool, [2, 2, 3], &[number * 15], 5)).reduce(|_, last| last).unwrap();
    assert_eq!((last.desired, last.reason.code()), (6, "no-progress"));
}

#[test]
fn without_the_setting_a_draining_count_changes_nothing() {
    let decide = |draining| {
        let mut pool = Pool::of(2).with(&LONG_JOBS[1..]);
        [5, 20, 35].map(|age| tick(&mut pool, [2, 2, draining], &[age; 9], 5))
    };
    assert_eq!(decide(3), decide(0));
}

#[test]
fn a_rise_from_outside_is_noticed_when_draining_comes_back() {
    let mut pool = Pool::of(4).with(&[DRAIN]);
    tick(&mut pool, [4, 4, 0], &[], 0);
    let mut pool = pool.with(&[("DRAIN", "false")]);
    tick(&mut pool, [3, 3, 0], &[], 0);
    let mut pool = pool.with(&[DRAIN]);
    says(&tick(&mut pool, [4, 4, 0], &[], 0), "someone else changed the count from 3 to 4");
}
