//! Draining for an App Service plan. Azure picks the instances that go, so all are parked first, and the survivors released.

use std::time::Duration;

use values::format::count;

use super::{Blob, Draining, Moves, Pool, explain, is_dead, nobody_registered};
use crate::azure::storage::{WorkerBlob, WorkerState};
use crate::azure::targets::drain_timings::{MAX_PARKED_SILENCE, MAX_ROUND, MAX_SILENCE};
use crate::tick::plan::{Account, Change, Order};

pub fn moves(at: &Draining, pool: &Pool, allowed: Option<Change>, account: &mut Account) -> (Moves, Option<Order>) {
    let (dead, live): (Vec<&WorkerBlob>, Vec<_>) = pool.strays.iter().partition(|blob| is_dead(blob));
    let (working, asked): (Vec<&WorkerBlob>, Vec<_>) = live.iter().partition(|blob| blob.state.takes_messages());
    let parked_within =
        |time| asked.iter().filter(|blob| blob.state == WorkerState::Parked && blob.silent_for <= time).count() as u32;
    let is_settled = dead.is_empty() && asked.is_empty() && live.len() <= at.count as usize;
    let mut moves = Moves { is_settled, ..Moves::default() };
    moves.delete = dead.into_iter().filter(|_| at.store_is_up).map(Blob::from).collect();
    let scale_out = allowed.filter(|change| change.goes_out());
    let scale_in = allowed.filter(|change| !change.goes_out());
    let round = at.memory.asked_all.filter(|began| *began <= at.now && at.now.since(*began) < MAX_ROUND);
    account.draining = Some(asked.len() as u32);

    if scale_in.is_some() && messages_wait(at) {
        explain(
            account,
            false,
            "a plan's instances must all park before any goes, so that waits until no message does",
        );
    } else if scale_in.is_some() && (live.len() as u32) < at.count && round.is_none() {
        let (live, count) = (live.len(), count(at.count, "instance"));
        explain(
            account,
            false,
            &format!("only {live} of the plan's {count} have a worker that answers, so none can go"),
        );
        account
            .warnings
            .push("not every instance of the plan has a worker that answers; run doctor to compare the names".into());
        if !at.memory.has_registered {
            account.errors.push(nobody_registered());
        }
    } else if scale_in.is_some() && (round.is_some() || asked.is_empty()) {
        let began = round.unwrap_or(at.now);
        // A blob's time has whole seconds.
        let parked = parked_within(at.now.since(began) + Duration::from_secs(2));
        let is_finishing = |blob: &&WorkerBlob| blob.state == WorkerState::Drain && blob.silent_for < MAX_SILENCE;
        moves.asked_all = Some(began);
        moves.is_settled = false;
        if working.is_empty() && parked >= at.count && !asked.iter().any(is_finishing) {
            return (moves, scale_in.map(Order::Scale));
        }
        explain(
            account,
            false,
            &format!("asking all {} to park first, and {parked} have", count(at.count, "instance")),
        );
        moves.ask = working.into_iter().map(Blob::from).collect();
        account.draining = Some(live.len() as u32);
        return (moves, None);
    }
    // While more are parked than the plan has, some of them are about to be stopped, and none can tell which.
    if !asked.is_empty() && at.plan_is_safe_to_release() && parked_within(MAX_PARKED_SILENCE) <= at.count {
        moves.recall = asked.into_iter().filter(|blob| blob.state != WorkerState::Doomed).map(Blob::from).collect();
        account.remark("calling the parked instances back to work");
        account.draining = Some(0);
    } else if !asked.is_empty() {
        explain(account, scale_out.is_some(), "the instances stay parked until those that go are gone");
    }
    (moves, scale_out.map(Order::Scale))
}

/// Without a peek, a message in flight cannot be told from one that waits.
fn messages_wait(at: &Draining) -> bool {
    let demand = &at.observed.demand;
    if at.scaler.policy.can_peek && demand.is_peeked() { demand.peeks.visible > 0 } else { demand.depth != Some(0) }
}
