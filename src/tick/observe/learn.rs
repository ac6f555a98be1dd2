//! What a target's answers teach a scaler. It is pure: it does no I/O, and is handed the time.

use std::collections::HashSet;

use scaling::Reason;
use values::format::count;
use values::time::Time;

use super::count::{self, Doubt};
use super::read::Answers;
use super::{Sighting, workers};
use crate::azure::operation::Progress;
use crate::azure::storage::WorkerState;
use crate::azure::targets::{Broken, Provisioning, Reading, TargetRefusal};
use crate::azure::{Failure, Fault};
use crate::settings::Scaler;
use crate::state::history::Event;
use crate::state::{Backoff, Entry, LastRead, Trouble};
use crate::tick::drain::Pool;
use crate::tick::plan::MAX_OPERATION_TIME;
use crate::tick::{backoff, drain, starts};

/// All that is known about one scaler's target.
pub struct Learned {
    pub entry: Entry,
    pub target: Sighting,
    /// A `Retry-After` for the target's whole subscription.
    pub shared_backoff: Option<Backoff>,
    now: Time,
}

pub fn learn(scaler: &Scaler, entry: Entry, shared_backoff: Option<Backoff>, answers: Answers, now: Time) -> Learned {
    let mut learned = Learned { target: Sighting::remembered(scaler, &entry), entry, shared_backoff, now };
    match answers.reading {
        Ok(reading) => {
            learned.take_reading(scaler, reading, answers.progress, answers.read.requests);
            learned.take_listing(scaler, answers.listing);
        }
        Err(failure) => learned.take_failure(failure),
    }
    learned
}

impl Learned {
    fn take_failure(&mut self, failure: Failure) {
        backoff::throttled(&mut self.entry.retries.backoff, &mut self.shared_backoff, &failure, self.now);
        let last_read = &mut self.entry.last_read;
        last_read.tried = Some(self.now);
        last_read.ready = None;
        last_read.trouble = Some(Trouble { reason: backoff::reason(&failure, false), error: failure.message });
        last_read.remedy = failure.remedy;
    }

    fn take_reading(&mut self, scaler: &Scaler, mut reading: Reading, progress: Option<Progress>, calls: u32) {
        let is_busy = matches!(progress, Some(Progress::Running)) || reading.provisioning == Provisioning::Busy;
        let has_ended = matches!(progress, Some(Progress::Over | Progress::Failed(_)));
        if let Some(Progress::Failed(failure)) = progress {
            self.take_failed_operation(failure);
        }
        starts::reconcile(scaler, &mut self.entry.writes.starts, &mut reading, self.now);
        // Runs end by themselves, so a lower count of them is no surprise.
        let (count, doubt) = match starts::are_used_by(scaler) {
            true => (reading.current, None),
            false => count::believe(&self.entry, reading.current, is_busy, self.now),
        };
        // VMs that had stopped may be gone by now, so only a fresh sight of them makes room above the maximum.
        let broken = reading.broken.unwrap_or(Broken { stopped: 0, ..self.entry.last_read.broken }).at_most(count);
        self.take_failed_instances(broken, reading.instance_failure.take());
        let (entry, now) = (&mut self.entry, self.now);
        self.target.found =
            unrecorded_change(entry, count, now).filter(|event| event.to > event.from || !starts::are_used_by(scaler));
        let is_outside_rise = |event: &Event| event.reason == Reason::OutsideChange && event.to > event.from;
        if entry.drain.is_some() && self.target.found.as_ref().is_some_and(is_outside_rise) {
            // The decision sees only the replicas at work, and a drain can hide a rise in those.
            entry.memory.interrupt(Reason::OutsideChange);
        }
        if entry.writes.went_in_to.is_some_and(|to| count > to) {
            entry.writes.went_in_to = None;
            entry.writes.reversals.push(now);
        }
        if doubt.is_none() {
            entry.writes.operation.iter_mut().for_each(|operation| operation.unseen_since = None);
            if let Some(operation) = entry.writes.operation.take_if(|_| has_ended || !is_busy)
                && (count == operation.to || starts::are_used_by(scaler))
                && reading.provisioning != Provisioning::Failed
                && broken.failed == 0
                && entry.last_read.broken.failed == 0
            {
                backoff::write_succeeded(&mut entry.retries, &operation);
            }
        }
        // A target that has long said "busy" is stuck, and the end of our own operation must not start a new wait.
        let still_counts = |since: &Time| !has_ended || now.since(*since) >= MAX_OPERATION_TIME;
        entry.writes.busy_since =
            is_busy.then(|| entry.writes.busy_since.filter(still_counts).map_or(now, |since| since.min(now)));

        self.entry.last_read = LastRead {
            tried: Some(now),
            calls,
            // A reading whose count is in doubt says nothing sure about readiness either.
            ready: reading.ready.filter(|_| doubt.is_none()),
            broken,
            lower: if let Some(Doubt::Lower(read)) = doubt { Some(read) } else { None },
            lowest: reading.lowest,
            highest: reading.highest,
            trouble: reading.refusal_under(scaler.policy.max).map(|refusal| match refusal {
                TargetRefusal::Rival(error) => Trouble { reason: Reason::Rival, error },
                TargetRefusal::Unscalable(error) => Trouble { reason: Reason::Unscalable, error },
            }),
            remedy: None,
            warnings: self.warnings(&mut reading),
            notes: reading.notes.take(),
        };
        self.target.broken = broken;
        self.target.count = Some(count);
        self.target.doubt = doubt;
        self.target.reading = Some(reading);
    }

    /// Azure accepts an order for which it has no hardware, and then fails the VMs. That is a refusal like any other.
    fn take_failed_instances(&mut self, broken: Broken, cause: Option<Failure>) {
        let newly_failed = broken.failed.saturating_sub(self.entry.last_read.broken.failed);
        if newly_failed == 0 {
            return;
        }
        let unsaid = || Failure::new(Fault::Rejected, "no code is given; the Activity log has the cause");
        let failure = cause.unwrap_or_else(unsaid).during(&format!("starting {}", count(newly_failed, "VM")));
        backoff::order_failed(&mut self.entry.retries, newly_failed, &failure, self.now);
        self.target.failed_operation.get_or_insert(failure);
    }

    /// Works out how many replicas are draining. Without a listing, it is as many as there were.
    fn take_listing(&mut self, scaler: &Scaler, listing: Option<Result<Pool, Failure>>) {
        match (&listing, scaler.drain) {
            (Some(Ok(pool)), Some(settings)) => {
                workers::note_who_takes_part(&mut self.entry.drain, settings, pool, self.now)
            }
            (Some(Err(failure)), _) if self.entry.drain.is_some() => {
                backoff::throttled(&mut self.entry.retries.backoff, &mut self.shared_backoff, failure, self.now);
            }
            _ => {}
        }
        let is_in_force = drain::is_in_force(scaler, &self.entry);
        let target = &mut self.target;
        target.listing = listing;
        let (Some(drain), Some(count)) = (&mut self.entry.drain, target.count) else { return };
        // A change from outside can leave blobs behind, and broken instances are to be removed.
        drain.is_settled &= drain.count == Some(count) && target.broken.all == 0;
        drain.count = Some(count);
        drain.draining = if is_in_force { drain.draining.min(count) } else { 0 };
        target.draining_and_ready = drain.draining;
        if let Some(Ok(pool)) = target.listing.as_ref().filter(|_| is_in_force) {
            let doomed: HashSet<&String> =
                pool.blobs().filter(|blob| blob.state == WorkerState::Doomed).map(|blob| &blob.name).collect();
            drain.removed.retain(|name, _| doomed.contains(name));
            drain.spared.retain(|name| doomed.contains(name));
            drain.draining = pool.draining(count);
            target.draining_and_ready = pool.draining_and_ready();
            target.broken = pool.broken();
        }
        target.draining = drain.draining;
        target.broken = target.broken.at_most(count - drain.draining);
    }

    fn take_failed_operation(&mut self, failure: Failure) {
        let Some(operation) = self.entry.writes.operation.take() else { return };
        let failure = failure.during(&format!("the change from {} to {}", operation.from, operation.to));
        backoff::write_failed(
            &mut self.entry.retries,
            &mut self.shared_backoff,
            operation.to.saturating_sub(operation.from),
            &failure,
            self.now,
        );
        // A scale-in that failed was not undone by anyone.
        self.entry.writes.went_in_to = None;
        self.target.failed_operation = Some(failure);
    }

    /// The target's own warnings, and why its ready count is unknown. A `Retry-After` for that count is kept.
    fn warnings(&mut self, reading: &mut Reading) -> Vec<String> {
        if let Some(failure) = &reading.ready_failure {
            backoff::throttled(&mut self.entry.retries.ready_backoff, &mut self.shared_backoff, failure, self.now);
        }
        let earlier =
            self.entry.retries.ready_backoff.as_ref().filter(|_| reading.ready.is_none()).map(|last| &last.error);
        let cause = reading.ready_failure.as_ref().map(|failure| &failure.message).or(earlier);
        let unknown = cause.map(|cause| format!("the ready count is unknown: {cause}"));
        std::mem::take(&mut reading.warnings).into_iter().chain(unknown).collect()
    }
}

/// A write that was accepted is remembered at once, so any other difference is one with no answer, or someone else's.
fn unrecorded_change(entry: &Entry, count: u32, now: Time) -> Option<Event> {
    let from = entry.count().filter(|remembered| *remembered != count)?;
    let is_ours = entry.memory.expects(count.saturating_sub(entry.last_read.broken.all))
        || entry.writes.operation.as_ref().is_some_and(|operation| operation.to == count);
    let (reason, message) = match is_ours {
        true => (Reason::OutcomeUnknown, "the scaler's own write got no answer, and a later read shows that it landed"),
        false => (Reason::OutsideChange, "someone or something else changed the count"),
    };
    Some(Event { at: now, from, to: count, reason, message: message.into() })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::tick::budget::Read;
    use crate::tick::tests::one_scale_set;

    #[test]
    fn a_count_is_believed_unless_it_is_lower_than_the_remembered_one_for_the_first_time() {
        let scaler = one_scale_set();
        for (remembered, earlier_low, read, believed, is_outside_change) in [
            (None, None, 3, 3, false),
            (Some(5), None, 5, 5, false),
            (Some(5), None, 8, 8, true),
            (Some(5), None, 0, 5, false),
            (Some(5), Some(2), 0, 2, true),
        ] {
            let mut entry = Entry::default();
            if let Some(count) = remembered {
                entry.memory.ask(count, Time(0));
                entry.memory.confirm();
            }
            entry.last_read.lower = earlier_low;
            let (reading, read) = (Ok(Reading::of_count(read)), Read { requests: 2, polls: false });
            let learned =
                learn(&scaler, entry, None, Answers { progress: None, reading, listing: None, read }, Time(1000));
            assert_eq!((learned.target.count, learned.target.found.is_some()), (Some(believed), is_outside_change));
        }
    }

    #[test]
    fn a_wait_is_kept_for_the_target_or_for_its_whole_subscription() {
        for whole_subscription in [false, true] {
            let reading = Err(Failure::new(Fault::Throttled { wait: None, whole_subscription }, "wait"));
            let answers = Answers { progress: None, reading, listing: None, read: Read { requests: 1, polls: false } };
            let learned = learn(&one_scale_set(), Entry::default(), None, answers, Time(0));
            assert_eq!(learned.shared_backoff.is_some(), whole_subscription);
            assert_eq!(learned.entry.retries.backoff.is_some(), !whole_subscription);
        }
    }
}
