//! Draining for a target whose instances can be removed by name, or from one end.

use super::pool::{Member, Pool};
use super::{Blob, DEAD_AFTER, Draining, Moves, explain};
use crate::azure::storage::{WorkerBlob, WorkerState};
use crate::azure::targets::Removal;
use crate::display::format::{count, some_of, span};
use crate::state::report::ScalerReport;
use crate::tick::plan::Change;

/// Everyone who could be recalled, removed or asked in this tick, best first, and no more than the decision calls for.
struct Choices<'a> {
    recall: Vec<Member<'a>>,
    remove: Vec<Member<'a>>,
    ask: Vec<Member<'a>>,
}

fn choose<'a>(at: &Draining, pool: &'a Pool) -> Choices<'a> {
    let in_order = at.settings.removal == Removal::InOrder;
    let staying = || pool.members().filter(|member| !member.instance.is_going);

    let is_recallable = |member: &Member| matches!(member.state(), Some(WorkerState::Drain | WorkerState::Parked));
    let mut recall: Vec<Member> = staying().rev().filter(is_recallable).collect();
    let mut ask: Vec<Member> = staying()
        .filter(|member| !member.was_asked() && !member.is_unreachable && !member.instance.is_protected)
        .collect();
    if !in_order {
        // A parked worker can take a message at once. One that has never answered may not be able to work at all.
        let is_silent = |member: &Member| member.instance.runs_nothing || member.blob.is_some_and(is_dead);
        recall.sort_by_key(|member| (is_silent(member), member.state() != Some(WorkerState::Parked)));
        ask.sort_by_key(|member| (!member.instance.goes_first, !member.instance.runs_nothing, busyness(member)));
    }
    recall.truncate(at.desired.saturating_sub(at.serving()) as usize);
    ask.truncate(at.serving().saturating_sub(at.desired) as usize);

    let can_go = |member: &Member| can_go(at, member) && recall.iter().all(|recalled| recalled.index != member.index);
    let remove = if in_order { staying().take_while(can_go).collect() } else { staying().filter(can_go).collect() };
    Choices { recall, remove, ask }
}

/// Idle workers are asked first, then instances that have not registered, which are mostly still starting, and then the rest.
fn busyness(member: &Member) -> u8 {
    match member.blob {
        Some(blob) if blob.state == WorkerState::Idle && !is_dead(blob) => 0,
        None => 1,
        Some(_) => 2,
    }
}

fn is_dead(blob: &WorkerBlob) -> bool {
    blob.silent_for >= DEAD_AFTER
}

fn can_go(at: &Draining, member: &Member) -> bool {
    let holds_nothing = match member.state() {
        Some(WorkerState::Parked | WorkerState::Doomed) => true,
        Some(WorkerState::Drain) => member.instance.runs_nothing || is_forced(at, member),
        _ => false,
    };
    holds_nothing && !member.instance.is_protected
}

fn is_forced(at: &Draining, member: &Member) -> bool {
    let is_overdue = |blob: &WorkerBlob| at.settings.timeout.is_some_and(|timeout| blob.silent_for >= timeout);
    member.blob.is_some_and(|blob| blob.state == WorkerState::Drain && is_overdue(blob))
}

/// The count to aim for. New instances are ordered only for the demand that a recall leaves over.
pub fn wanted(at: &Draining, pool: &Pool) -> u32 {
    let Choices { recall, remove, ask } = choose(at, pool);
    let with_more = at.with_room_for(at.desired.saturating_sub(at.serving() + recall.len() as u32));
    if with_more > at.count { with_more } else { at.count.saturating_sub((remove.len() + ask.len()) as u32) }
}

pub fn moves(at: &Draining, pool: &Pool, allowed: Option<Change>, row: &mut ScalerReport) -> (Moves, Option<Change>) {
    let Choices { recall, mut remove, mut ask } = choose(at, pool);
    let is_held = allowed.is_none() && wanted(at, pool) != at.count;
    let fewer = allowed.map_or(0, |change| change.from.saturating_sub(change.to)) as usize;
    remove.truncate(fewer);
    ask.truncate(fewer - remove.len());

    let is_moved = |member: &Member| recall.iter().chain(&remove).any(|moved| moved.index == member.index);
    let awaited: Vec<Member> =
        pool.members().filter(|member| member.state() == Some(WorkerState::Drain) && !is_moved(member)).collect();
    let going: Vec<Member> = pool.members().filter(|member| member.was_asked() && member.instance.is_going).collect();
    if !recall.is_empty() {
        row.explain(row.reason, &format!("calling {} back to work", names(&recall)));
    }
    for (members, doing) in [
        (&ask, "asking {} to finish and leave"),
        (&awaited, "waiting for {} to finish"),
        (&remove, "removing {}"),
        (&going, "waiting for {} to be gone"),
    ] {
        if !members.is_empty() {
            explain(row, is_held || at.desired > at.serving(), &doing.replace("{}", &names(members)));
        }
    }
    row.warnings.extend(warnings(at, pool, &remove, choose(at, pool).ask.len()));
    row.draining = Some((pool.members().filter(Member::was_asked).count() + ask.len() - recall.len()) as u32);

    let blob = |member: &Member| Blob { name: member.name().into(), etag: member.blob.map(|blob| blob.etag.clone()) };
    let moves = Moves {
        ask: ask.iter().map(blob).collect(),
        recall: recall.iter().map(blob).collect(),
        doom: remove.iter().map(|member| (blob(member), member.index)).collect(),
        delete: pool
            .strays
            .iter()
            .filter(|stray| at.store_is_up && may_delete(at, pool, stray))
            .map(Blob::from)
            .collect(),
        asked_all: None,
        is_settled: pool.strays.is_empty()
            && pool.members().all(|member| !member.was_asked() && !member.instance.is_going),
    };
    let removal = || Change::between(at.count, at.count - remove.len() as u32);
    (moves, allowed.filter(|change| change.goes_out()).or_else(removal))
}

/// A `doomed` blob is all that keeps a new instance of the same name from taking work while a removal may still reach
/// it. Any other blob can go as soon as the list of instances can be trusted, since a live worker only makes a new one.
fn may_delete(at: &Draining, pool: &Pool, stray: &WorkerBlob) -> bool {
    let is_sure = match stray.state {
        WorkerState::Doomed => at.memory.removed.contains_key(&stray.name) && at.target_is_at_rest(),
        _ => pool.unlisted(at.count) == 0 && at.observed.doubt.is_none() && unregistered(pool).is_empty(),
    };
    is_sure || is_dead(stray)
}

fn unregistered(pool: &Pool) -> Vec<Member<'_>> {
    pool.members().filter(|member| member.blob.is_none() && !member.instance.is_going).collect()
}

fn warnings(at: &Draining, pool: &Pool, removed: &[Member], askable: usize) -> Vec<String> {
    let mut warnings = Vec::new();
    let forced: Vec<Member> = removed.iter().copied().filter(|member| is_forced(at, member)).collect();
    if let Some(timeout) = at.settings.timeout.filter(|_| !forced.is_empty()) {
        let (names, timeout) = (names(&forced), span(timeout));
        warnings.push(format!(
            "removing {names} by force, after a silence of DRAIN_TIMEOUT, {timeout}; a job there is cut off"
        ));
    }
    let is_unanswered =
        |member: &Member| member.state() == Some(WorkerState::Drain) && member.blob.is_some_and(is_dead);
    let unanswered: Vec<Member> =
        pool.members().filter(|member| is_unanswered(member) && !can_go(at, member)).collect();
    if !unanswered.is_empty() {
        let advice = "check that a worker runs there with DRAIN on, and run doctor to compare the names";
        warnings.push(format!("no answer has come from {} to the request to leave; {advice}", names(&unanswered)));
    }
    let kept = at.serving().saturating_sub(at.desired + askable as u32 + pool.unlisted(at.count));
    if kept > 0 {
        let kept = count(kept, "instance");
        warnings.push(format!("{kept} cannot be asked to leave, for being protected from scale-in or sharing a name"));
    }
    warnings
}

fn names(members: &[Member]) -> String {
    some_of(members.iter().map(Member::name))
}
