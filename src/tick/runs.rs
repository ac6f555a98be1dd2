//! Keeps count of starts that a target does not list yet. Starting is not idempotent, so each counts as running until it is seen.

use std::time::Duration;

use crate::azure::targets::Reading;
use crate::state::fingerprint;
use crate::state::{Start, Starts};
use crate::time::Time;

/// What Kubernetes' own controllers allow a creation to show up in a listing.
const PATIENCE: Duration = Duration::from_secs(300);
/// So that a clock that jumps ahead cannot alone write a start off.
const MIN_MISSES: u32 = 2;

/// Drops the starts that the reading shows, and adds the rest to its count.
pub fn reconcile(starts: &mut Starts, reading: &mut Reading, now: Time) {
    for run in &reading.runs {
        // A start whose reply was lost has no name. A run that was not there before it must be that one.
        let named = starts.unlisted.iter().position(|start| start.name.as_ref() == Some(run));
        let nameless = || {
            starts
                .unlisted
                .iter()
                .position(|start| start.name.is_none() && !starts.earlier_runs.contains(&fingerprint(run)))
        };
        if let Some(index) = named.or_else(nameless) {
            starts.unlisted.remove(index);
        }
    }
    starts.unlisted.retain_mut(|start| {
        (start.at, start.misses) = (start.at.min(now), start.misses.saturating_add(1));
        now.since(start.at) < PATIENCE || start.misses < MIN_MISSES
    });
    note_runs(starts, &reading.runs);
    reading.current += starts.unlisted.len() as u32;
}

/// Called before the commit, so that a kill at any later point leaves these counted.
pub fn intend(starts: &mut Starts, reading: &Reading, count: u32, now: Time) {
    starts.unlisted.extend((reading.current..count).map(|_| Start { at: now, name: None, misses: 0 }));
    note_runs(starts, &reading.runs);
}

/// Replaces this tick's intentions with the starts that were, or may have been, made.
pub fn settle(starts: &mut Starts, started: Vec<Option<String>>, now: Time) {
    // Every older start has missed this tick's listing.
    starts.unlisted.retain(|start| start.misses > 0);
    starts.unlisted.extend(started.into_iter().map(|name| Start { at: now, name, misses: 0 }));
    note_runs(starts, &[]);
}

fn note_runs(starts: &mut Starts, runs: &[String]) {
    if starts.unlisted.iter().any(|start| start.name.is_none()) {
        starts.earlier_runs.extend(runs.iter().map(|run| fingerprint(run)));
    } else {
        starts.earlier_runs.clear();
    }
}
