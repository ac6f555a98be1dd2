//! Parsers for single values. Each error completes the sentence `"<value>" ...` and says what to write instead.

use std::time::Duration;

use jiff::{Span, SpanRelativeTo};
use url::Url;

use crate::azure::cloud::{CLOUDS, Cloud};
use crate::azure::http::may_carry_token;
use crate::scaling::{Pause, Step};

pub const MAX_COUNT: u32 = 1_000_000;
const MAX_DURATION: Duration = Duration::from_secs(30 * 86_400);

/// Reads `5` or `5.0`. It refuses `1.000` and `1,000`, which mean one in some countries and a thousand in others.
pub fn whole(text: &str, min: u32, max: u32) -> Result<u32, String> {
    let (digits, fraction) = text.split_once(['.', ',']).unwrap_or((text, ""));
    if fraction.len() == 3 && fraction.bytes().all(|b| b.is_ascii_digit()) {
        return Err("is ambiguous; write a whole number with no separator".into());
    }
    let number =
        digits.parse().ok().filter(|number| (min..=max).contains(number) && fraction.bytes().all(|b| b == b'0'));
    number.ok_or_else(|| format!("is not a whole number from {min} to {max}"))
}

pub fn replicas(text: &str) -> Result<u32, String> {
    whole(text, 0, MAX_COUNT)
}

pub fn boolean(text: &str) -> Result<bool, String> {
    match text.to_lowercase().as_str() {
        "true" | "yes" | "on" | "1" => Ok(true),
        "false" | "no" | "off" | "0" => Ok(false),
        _ => Err("is not true or false".into()),
    }
}

fn decimal(text: &str) -> Option<f64> {
    let text = text.trim();
    let grouped =
        text.split_once([',', '.']).is_some_and(|(before, after)| after.len() == 3 && !matches!(before, "" | "0"));
    let plain = text.bytes().all(|b| b.is_ascii_digit() || b == b'.' || b == b',');
    text.replace(',', ".").parse().ok().filter(|_| plain && !grouped)
}

pub fn duration(text: &str) -> Result<Duration, String> {
    let spelled = || {
        let span: Span = text.to_lowercase().parse().ok()?;
        span.to_duration(SpanRelativeTo::days_are_24_hours()).ok()?.try_into().ok()
    };
    let parsed = decimal(text).map_or_else(spelled, |seconds| Duration::try_from_secs_f64(seconds).ok());
    let parsed = parsed.filter(|duration| *duration <= MAX_DURATION);
    parsed.ok_or_else(|| "is not a duration of at most 30 days; write 90s, 5m, 1h30m, 00:05:00 or PT5M".into())
}

pub fn positive_duration(text: &str) -> Result<Duration, String> {
    Some(duration(text)?).filter(|duration| !duration.is_zero()).ok_or_else(|| "must be longer than zero".into())
}

/// Reads `0.1` or `10%`, and gives thousandths.
pub fn tolerance(text: &str) -> Result<u32, String> {
    let share = text.strip_suffix('%').map_or_else(|| decimal(text), |percent| Some(decimal(percent)? / 100.0));
    let thousandths = share.map(|share| (share * 1000.0).round()).filter(|thousandths| *thousandths < 1000.0);
    thousandths.map(|thousandths| thousandths as u32).ok_or_else(|| "is not a share below 1; write 0.1 or 10%".into())
}

/// Lowers the case and drops spaces, `-` and `_`, so that `visible_only` and `VisibleOnly` are the same word.
pub fn word(text: &str) -> String {
    text.chars().filter(|c| !matches!(c, ' ' | '-' | '_')).flat_map(char::to_lowercase).collect()
}

/// Chooses between two keywords. The second gives true.
pub fn either(text: &str, first: &str, second: &str) -> Result<bool, String> {
    let word = word(text);
    if word == first || word == second { Ok(word == second) } else { Err(format!("is not {first} or {second}")) }
}

pub fn pause(text: &str) -> Result<Pause, String> {
    match (word(text).as_str(), boolean(text)) {
        ("in" | "scalein", _) => Ok(Pause::In),
        ("out" | "scaleout", _) => Ok(Pause::Out),
        (_, Ok(paused)) => Ok(if paused { Pause::Both } else { Pause::No }),
        _ => Err("is not true, false, in or out".into()),
    }
}

pub fn step(text: &str, max_percent: u32) -> Result<Step, String> {
    let step = match text.strip_suffix('%') {
        Some(percent) => whole(percent.trim(), 1, max_percent).map(Step::Percent),
        None => whole(text, 1, MAX_COUNT).map(Step::Replicas),
    };
    step.map_err(|why| format!("{why}; write replicas a minute as 4 or 50%, or use PAUSED to stop one direction"))
}

pub fn wait_goal(text: &str) -> Result<Duration, String> {
    let goal = duration(text)?;
    if goal.as_secs() > 0 { Ok(goal) } else { Err("is under a second, which queue ages cannot show".into()) }
}

pub fn cloud(text: &str) -> Result<&'static Cloud, String> {
    let found = CLOUDS.iter().find(|cloud| cloud.names.contains(&word(text).as_str()));
    found.ok_or_else(|| "is not public, usgov or china".into())
}

pub fn state_name(text: &str) -> Result<String, String> {
    let plain = text.len() <= 200 && text.chars().all(|c| c.is_alphanumeric() || "-_.".contains(c));
    let refusal = "cannot name a blob; use up to 200 letters, digits, `-`, `_` and `.`";
    if plain { Ok(text.to_lowercase()) } else { Err(refusal.into()) }
}

pub fn http_url(text: &str) -> Result<Url, String> {
    let url = Url::parse(text).ok().filter(|url| matches!(url.scheme(), "http" | "https"));
    let url = url.filter(|url| url.username().is_empty() && url.password().is_none());
    url.ok_or_else(|| "is not an http:// or https:// URL with no user name".into())
}

/// An address that will be sent a bearer token or a client secret.
pub fn trusted_url(text: &str) -> Result<Url, String> {
    let url = Some(http_url(text)?).filter(may_carry_token);
    let url = url.ok_or("must start with https://: a token travels over plain HTTP only to a loopback address")?;
    if url.query().is_some() { Err("must not have a query".into()) } else { Ok(url) }
}

/// Reads a client or tenant ID. It need not be a GUID, because a tenant may be given by its domain name.
pub fn id(text: &str) -> Result<String, String> {
    let plain = text.len() <= 128 && text.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c));
    if plain {
        Ok(text.to_lowercase())
    } else {
        Err("is not an ID; it should look like 00000000-0000-0000-0000-000000000000".into())
    }
}

pub fn api_version(text: &str) -> Result<String, String> {
    let version = text.to_lowercase();
    let date = version.strip_suffix("-preview").unwrap_or(&version);
    let valid = date.len() == 10 && date.parse::<jiff::civil::Date>().is_ok();
    if valid { Ok(version) } else { Err("is not an API version such as 2024-07-01".into()) }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn five_minutes_has_many_spellings() {
        for text in
            ["300", "300.0", "300s", "5m", "5M", "5 min", "5 Minutes", "4m60s", "4m 60s", "00:05:00", "PT5M", "pt5m"]
        {
            assert_eq!(duration(text), Ok(Duration::from_secs(300)), "{text}");
        }
        assert_eq!(duration("1.5h"), duration("1h30m"));
        assert_eq!(duration("1d"), duration("24h"));
    }

    #[test]
    fn an_unclear_duration_is_refused() {
        for text in ["05:00", "-5m", "5m ago", "P1M", "5 months", "1,000", "1e9", "inf", "31d", "five"] {
            assert!(duration(text).is_err(), "{text}");
        }
    }

    #[test]
    fn a_count_is_whole_and_unambiguous() {
        for text in ["5", "5.0", "5,0", "+5", "05"] {
            assert_eq!(replicas(text), Ok(5), "{text}");
        }
        for text in ["5.5", "-1", "1,000", "1.000", "1e3", "5 replicas", "99999999999"] {
            assert!(replicas(text).is_err(), "{text}");
        }
    }

    #[test]
    fn a_tolerance_is_a_share_or_a_percentage() {
        for text in ["0.1", ".1", "0,1", "0.100", "10%", "10 %"] {
            assert_eq!(tolerance(text), Ok(100), "{text}");
        }
        for text in ["10", "1", "100%", "-0.1", "NaN"] {
            assert!(tolerance(text).is_err(), "{text}");
        }
    }
}
