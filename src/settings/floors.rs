//! The `FLOORS` setting: `Mon-Fri 08:00-18:00 Europe/Berlin = 3; Sat 22:00-02:00 UTC = 1`.

use jiff::tz::TimeZone;

use super::values;
use crate::display::format::one_line;
use crate::scaling::Floor;

const DAYS: [&str; 7] = ["monday", "tuesday", "wednesday", "thursday", "friday", "saturday", "sunday"];
const MAX_FLOORS: usize = 100;

pub fn parse(text: &str) -> Result<Vec<Floor>, String> {
    let parts: Vec<&str> = text.split([';', '\n']).map(str::trim).filter(|part| !part.is_empty()).collect();
    if parts.len() > MAX_FLOORS {
        return Err(format!("has over {MAX_FLOORS} floors; join them with day ranges"));
    }
    let explain = |number: usize, why| {
        format!("has {why} in floor {}; write each as Mon-Fri 08:00-18:00 Europe/Berlin = 3", number + 1)
    };
    parts.iter().enumerate().map(|(number, part)| floor(part).map_err(|why| explain(number, why))).collect()
}

fn floor(text: &str) -> Result<Floor, &'static str> {
    let (when, replicas) = text.split_once('=').ok_or("no `= count`")?;
    let replicas = values::replicas(replicas.trim()).map_err(|_| "a count that is not a whole number")?;
    let label = one_line(&when.replace(['–', '—'], "-"), 200).replace(" -", "-").replace("- ", "-");
    let (schedule, zone) = label.rsplit_once(' ').filter(|(_, zone)| !zone.contains(':')).ok_or("no time zone")?;
    let zone = TimeZone::get(zone).map_err(|_| "a time zone that is not an IANA name")?;
    let (days, hours) = schedule.rsplit_once(' ').unwrap_or(("daily", schedule));
    let (start, end) =
        hours.split_once('-').and_then(|(start, end)| minute(start).zip(minute(end))).ok_or("no 24-hour range")?;
    if start == end || start == 24 * 60 {
        return Err("an empty range (a whole day is 00:00-24:00)");
    }
    Ok(Floor { days: day_set(&days.to_lowercase()).ok_or("an unknown day")?, start, end, zone, replicas, label })
}

fn minute(text: &str) -> Option<u16> {
    let (hour, minute) = text.split_once(':').filter(|(_, minute)| minute.len() == 2)?;
    let (hour, minute) = (u16::from(hour.parse::<u8>().ok()?), u16::from(minute.parse::<u8>().ok()?));
    Some(hour * 60 + minute).filter(|total| minute < 60 && *total <= 24 * 60)
}

fn day_set(text: &str) -> Option<[bool; 7]> {
    if text == "daily" || text == "*" {
        return Some([true; 7]);
    }
    let day = |name: &str| DAYS.iter().position(|day| name.len() >= 2 && day.starts_with(name));
    let mut days = [false; 7];
    for range in text.split([',', ' ']).filter(|range| !range.is_empty()) {
        let (first, last) = range.split_once('-').unwrap_or((range, range));
        let (first, last) = (day(first)?, day(last)?);
        // A range may wrap, as Fri-Mon does.
        (0..=(last + 7 - first) % 7).for_each(|offset| days[(first + offset) % 7] = true);
    }
    days.contains(&true).then_some(days)
}
