//! One trouble at a time, with how fast and how often as well as the promise itself.

use std::time::Duration;

use super::faults::breach;
use super::world::Kind::{Bad, Fatal, Good};
use super::world::{Fate, HOUR, Kind, MINUTE, Plan, Restart, play};

fn backlog(kinds: &[Kind]) -> Plan {
    let arrivals = kinds.iter().map(|kind| (0, *kind)).collect();
    Plan { healthy_workers: 1, concurrency: 1, job_time: Duration::from_millis(100), arrivals, ..Plan::default() }
}

fn with_outage(mut plan: Plan, from: u64, until: u64) -> Plan {
    plan.outages.push(from..until);
    plan
}

fn judged(plan: &Plan) -> Vec<Fate> {
    let fates = play(plan);
    for fate in &fates {
        assert_eq!(breach(plan, fate, &fates), None, "{fate:?}");
    }
    fates
}

fn runs(fates: &[Fate], counts: impl Fn(u64, usize) -> bool) -> usize {
    fates.iter().flat_map(|fate| &fate.runs).filter(|(at, worker)| counts(*at, *worker)).count()
}

#[test]
fn an_outage_of_an_hour_poisons_nothing_and_slows_the_worker_down() {
    for messages in [1, 2, 100] {
        let fates = judged(&with_outage(backlog(&vec![Good; messages]), 0, HOUR));
        assert!(runs(&fates, |at, _| at < 20) <= 40, "{fates:?}");
        assert_eq!(runs(&fates, |at, _| at > HOUR + 11 * MINUTE), 0);
    }
}

#[test]
fn a_service_that_comes_back_for_a_moment_poisons_nothing() {
    let mut plan = backlog(&[Good; 30]);
    plan.arrivals.extend((0..120).map(|number| (number * 10, Good)));
    plan.outages = vec![0..600, 630..900, 930..1200];
    judged(&plan);
}

#[test]
fn a_broken_worker_leaves_the_messages_to_the_healthy_ones() {
    let job_time = Duration::from_secs(300);
    let fates = judged(&Plan { healthy_workers: 3, broken_workers: 1, job_time, ..backlog(&[Good; 120]) });
    assert!(runs(&fates, |at, worker| worker == 3 && at < 20) <= 40);
}

#[test]
fn takes_that_time_out_poison_nothing_even_on_a_worker_that_never_saw_them() {
    for slow_time in [390, HOUR] {
        let restarts = vec![Restart { at: slow_time, worker: 0, is_kill: true }];
        judged(&Plan { concurrency: 8, slow_storage: 0..slow_time, restarts, ..backlog(&[Good; 8]) });
    }
}

#[test]
fn a_message_that_kills_its_worker_is_poisoned_after_five_runs_and_its_neighbours_finish() {
    for place in [0, 3, 7] {
        let mut kinds = [Good; 8];
        kinds[place] = Fatal;
        let fates = judged(&Plan { concurrency: 8, job_time: Duration::from_secs(4), ..backlog(&kinds) });
        assert_eq!(fates[place].runs.len(), 5);
    }
}

#[test]
fn bad_messages_in_steady_traffic_are_poisoned_on_their_fifth_try_by_any_number_of_workers() {
    for healthy_workers in [1, 4, 12] {
        let mut plan = Plan { healthy_workers, job_time: Duration::from_secs(1), ..backlog(&[]) };
        plan.arrivals.extend((0..90 * healthy_workers).map(|number| ((number / healthy_workers) as u64, Good)));
        plan.arrivals.extend([(10, Bad), (20, Bad)]);
        for fate in judged(&plan).iter().filter(|fate| fate.kind == Bad) {
            assert_eq!(fate.runs.len(), 5, "{fate:?}");
            assert!(fate.poisoned.unwrap() - fate.runs[0].0 <= 30, "{fate:?}");
        }
    }
}

#[test]
fn a_few_bad_messages_at_the_head_of_a_short_batch_are_poisoned_on_their_fifth_try() {
    for count in [1, 5] {
        let fates = judged(&backlog(&[vec![Bad; count], vec![Good; 10]].concat()));
        assert!(fates[..count].iter().all(|fate| fate.runs.len() == 5 && fate.poisoned < Some(40)), "{fates:?}");
    }
}

#[test]
fn a_bad_message_that_is_alone_is_poisoned_in_its_second_hour_even_by_short_lived_workers() {
    let often = (1..20).map(|number| Restart { at: number * 10 * MINUTE, worker: 0, is_kill: false });
    for restarts in [Vec::new(), often.collect()] {
        assert!(judged(&Plan { restarts, ..backlog(&[Bad]) })[0].poisoned > Some(HOUR));
    }
}

#[test]
fn a_bad_message_that_was_alone_is_poisoned_soon_after_a_good_one_comes() {
    let mut plan = backlog(&[Bad]);
    plan.arrivals.push((10 * MINUTE, Good));
    assert!(judged(&plan)[0].poisoned < Some(12 * MINUTE));
}

#[test]
fn a_queue_of_only_bad_messages_is_emptied_in_the_end() {
    assert!(play(&backlog(&[Bad; 4])).iter().all(|fate| fate.poisoned > Some(6 * HOUR)));
}

mod on_service_bus {
    use super::*;

    fn backlog(kinds: &[Kind]) -> Plan {
        Plan { is_on_service_bus: true, ..super::backlog(kinds) }
    }

    #[test]
    fn an_outage_does_not_use_up_the_deliveries() {
        for (messages, length) in [(1, HOUR), (2, HOUR), (100, 4 * HOUR)] {
            let fates = judged(&with_outage(backlog(&vec![Good; messages]), 0, length));
            assert_eq!(runs(&fates, |at, _| at > length + 3 * MINUTE), 0);
        }
    }

    #[test]
    fn a_broken_worker_passes_a_message_to_one_that_has_held_a_bad_one_for_just_as_long() {
        for seed in 0..6 {
            let (arrivals, job_time) = (vec![(3, Bad), (4, Good)], Duration::from_secs(4));
            judged(&Plan { seed, broken_workers: 1, arrivals, job_time, ..backlog(&[]) });
        }
    }

    #[test]
    fn a_broken_worker_passes_its_messages_on() {
        let job_time = Duration::from_secs(300);
        judged(&Plan { healthy_workers: 3, broken_workers: 1, job_time, ..backlog(&[Good; 120]) });
    }

    #[test]
    fn a_bad_message_among_good_ones_is_a_dead_letter_within_a_minute() {
        let fates = judged(&backlog(&[Bad, Good, Good]));
        assert!(fates[0].poisoned.is_some_and(|at| at < 60), "{fates:?}");
    }

    #[test]
    fn a_bad_message_that_is_alone_is_a_dead_letter_in_its_second_hour() {
        assert!(judged(&backlog(&[Bad]))[0].poisoned > Some(HOUR));
    }

    #[test]
    fn a_message_that_kills_its_worker_takes_no_neighbour_with_it() {
        for place in [0, 3, 7] {
            let mut kinds = [Good; 8];
            kinds[place] = Fatal;
            judged(&Plan { concurrency: 8, job_time: Duration::from_secs(4), ..backlog(&kinds) });
        }
    }
}
