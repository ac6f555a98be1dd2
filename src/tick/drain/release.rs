//! Releases workers by their blobs alone, in a tick that can remove none of them.

use values::format::some_of;

use super::{Blob, Draining, Moves, is_at_rest, is_dead, is_spared};
use crate::azure::storage::{WorkerBlob, WorkerState};
use crate::azure::targets::Removal;
use crate::settings::Scaler;
use crate::state::Entry;
use crate::tick::observe::Observed;
use crate::tick::plan::Account;

/// For a scaler that drains, and whose instances were not listed.
pub fn while_unlisted(at: &Draining, account: &mut Account) -> Vec<Blob> {
    let Some(blobs) = at.observed.loose_blobs() else { return Vec::new() };
    let may_release = match at.settings.removal {
        Removal::Blind => at.plan_is_safe_to_release(),
        Removal::ByName | Removal::InOrder => true,
    };
    let stands_idle = |blob: &&WorkerBlob| blob.state == WorkerState::Parked || at.is_spared(blob);
    recall(blobs.iter().filter(|blob| may_release && stands_idle(blob)).collect(), account)
}

/// For a scaler that has stopped draining. Once its moves are settled, there is nothing left to remember.
pub fn all(scaler: &Scaler, entry: &Entry, observed: &Observed, store_is_up: bool, account: &mut Account) -> Moves {
    let (Some(_), Some(blobs)) = (&entry.drain, observed.loose_blobs()) else { return Moves::default() };
    let is_sure = store_is_up && is_at_rest(entry, observed);
    let is_blind = scaler.target.as_ref().is_some_and(|target| target.removal() == Ok(Removal::Blind));
    // A removal that is under way takes the doomed, or on a plan any instance at all.
    let stays = |blob: &WorkerBlob| blob.state != WorkerState::Doomed || is_spared(entry, blob, store_is_up);
    let is_safe = |blob: &&WorkerBlob| is_sure || (stays(blob) && !is_blind);
    let is_left_over = |blob: &&WorkerBlob| is_dead(blob) || !blob.state.takes_messages();
    let (dead, live): (Vec<&WorkerBlob>, _) =
        blobs.iter().filter(is_left_over).filter(is_safe).partition(|blob| is_dead(blob));
    // A worker that had parked would make its blob again as it was, so only one that never answered is deleted.
    let (delete, silent): (Vec<&WorkerBlob>, Vec<_>) =
        dead.into_iter().partition(|blob| !matches!(blob.state, WorkerState::Parked | WorkerState::Doomed));
    Moves {
        recall: recall([live, silent].concat(), account),
        delete: delete.into_iter().map(Blob::from).collect(),
        is_settled: is_sure && !blobs.iter().any(|blob| is_left_over(&blob)),
        ..Moves::default()
    }
}

fn recall(blobs: Vec<&WorkerBlob>, account: &mut Account) -> Vec<Blob> {
    if !blobs.is_empty() {
        let names = some_of(blobs.iter().map(|blob| blob.name.as_str()));
        account.remark(format!("calling {names} back to work"));
    }
    blobs.into_iter().map(Blob::from).collect()
}
