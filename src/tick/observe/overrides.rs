//! Brings the stored overrides into a tick.

use std::borrow::Cow;

use crate::operate::history::Line;
use crate::operate::overrides::Overrides;
use crate::settings::Scaler;
use crate::state::State;
use crate::time::Time;

/// The scalers as their overrides leave them. With no `stored` overrides, the last known ones stand until they end.
pub fn apply<'a>(scalers: &'a [Scaler], state: &mut State, stored: Option<&Overrides>, now: Time) -> Cow<'a, [Scaler]> {
    let mut scalers = Cow::Borrowed(scalers);
    for index in 0..scalers.len() {
        let entry = &mut state.scalers[index];
        let standing = stored.map_or(entry.overridden.as_ref(), |stored| stored.get(&entry.name));
        let standing = standing.filter(|standing| standing.holds_at(now)).cloned();
        let line = |at: Time, message: String| Line::of_override(&entry.name, at.min(now), entry.count(), &message);
        state.outbox.add(match (&entry.overridden, &standing) {
            (old, Some(new)) if old.as_ref() != Some(new) => Some(line(new.since.into(), new.to_string())),
            (Some(old), None) if old.holds_at(now) => Some(line(now, format!("resumed; it was {old}"))),
            (Some(old), None) => {
                Some(line(old.until.map_or(now, Time::from), format!("the override ended; it was {old}")))
            }
            _ => None,
        });
        standing.iter().for_each(|standing| standing.apply_to(&mut scalers.to_mut()[index].policy));
        entry.overridden = standing;
    }
    scalers
}
