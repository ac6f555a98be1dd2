//! Scheduled minimums, by the wall clock of a time zone.

use jiff::tz::TimeZone;

use crate::time::Time;

#[derive(Clone, Debug, PartialEq)]
pub struct Floor {
    /// The days on which the window opens, Monday first.
    pub days: [bool; 7],
    /// Minutes after midnight. An end before the start lies in the next day.
    pub start: u16,
    pub end: u16,
    pub zone: TimeZone,
    pub replicas: u32,
    /// As the user wrote it.
    pub label: String,
}

impl Floor {
    /// Compares with the zone's wall clock, so that a floor from 08:00 starts at 08:00 in both summer and winter time.
    pub(super) fn holds_at(&self, time: Time) -> bool {
        let local = self.zone.to_datetime(time.second());
        let today = local.weekday().to_monday_zero_offset() as usize;
        let minute = local.hour() as u16 * 60 + local.minute() as u16;
        if self.end > self.start {
            self.days[today] && (self.start..self.end).contains(&minute)
        } else {
            (self.days[today] && minute >= self.start) || (self.days[(today + 6) % 7] && minute < self.end)
        }
    }
}
