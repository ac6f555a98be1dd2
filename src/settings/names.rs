//! Sorts `SCALER_` names into the app's settings, the scalers' defaults, and each named scaler's own.

use std::collections::BTreeMap;
use std::sync::LazyLock;

use super::fields::{Given, keys_of, nearest};
use super::{Vars, app, policy, scaler};
use crate::display::format::one_line;

pub static APP_KEYS: LazyLock<Vec<String>> = LazyLock::new(keys_of::<app::Raw>);
pub static SCALER_KEYS: LazyLock<Vec<String>> =
    LazyLock::new(|| [keys_of::<scaler::Raw>(), keys_of::<policy::Raw>()].concat());

const NEVER_INHERITED: [&str; 2] = ["TARGET", "WORKLOAD"];
/// Linux plans have silently cut names at 53 characters.
const LONG_NAME: usize = 50;

#[derive(Default)]
pub struct Group<'a> {
    pub given: Given<'a>,
    pub errors: Vec<String>,
}

#[derive(Default)]
pub struct Names<'a> {
    pub app: Given<'a>,
    pub defaults: Group<'a>,
    /// By scaler name in lower case, without the defaults.
    pub scalers: BTreeMap<String, Group<'a>>,
    pub warnings: Vec<String>,
}

impl<'a> Names<'a> {
    pub fn sort(vars: &'a Vars) -> Self {
        let mut names = Self::default();
        for (name, value) in vars.starting_with("SCALER_") {
            match name["SCALER_".len()..].strip_prefix('_') {
                Some(rest) => names.add_named(name, rest, value),
                None => names.add_plain(name, &name["SCALER_".len()..], value),
            }
        }
        if names.defaults.given.contains_key("TARGET") {
            names.scalers.entry("default".into()).or_default();
        }
        names
    }

    /// A scaler's own settings over the defaults. A misspelt default was meant for every scaler, so it stops them all.
    pub fn merged(&self, name: &str, own: &Group<'a>) -> Group<'a> {
        let inherited =
            self.defaults.given.iter().filter(|(key, _)| name == "default" || !NEVER_INHERITED.contains(key));
        let given = inherited.chain(&own.given).map(|(key, given)| (*key, *given)).collect();
        Group { given, errors: [self.defaults.errors.as_slice(), &own.errors].concat() }
    }

    fn add_plain(&mut self, name: &'a str, key: &'a str, value: &'a str) {
        if has(&APP_KEYS, key) {
            self.app.insert(key, (name, value));
        } else if has(&SCALER_KEYS, key) {
            self.defaults.given.insert(key, (name, value));
        } else {
            let meant = match split_at_known_key(key) {
                Some((scaler, key)) if name.contains("__") => format!("_{scaler}__{key}"),
                _ => nearest(key, SCALER_KEYS.iter().chain(APP_KEYS.iter())).into(),
            };
            self.defaults.errors.push(unknown(name, &format!("SCALER_{meant}")));
        }
    }

    fn add_named(&mut self, name: &'a str, rest: &'a str, value: &'a str) {
        if name.len() >= LONG_NAME && self.warnings.len() < 3 {
            self.warnings.push(format!(
                "{} is near the 53 characters at which Linux plans cut a name; shorten the scaler's name",
                one_line(name, 100)
            ));
        }
        let Some((scaler, key)) = rest.split_once("__") else {
            let (group, meant) = match split_at_known_key(rest) {
                _ if has(&SCALER_KEYS, rest) || has(&APP_KEYS, rest) => (&mut self.defaults, format!("SCALER_{rest}")),
                Some((scaler, key)) => (self.group(scaler), format!("SCALER__{scaler}__{key}")),
                None => (self.group(rest), "SCALER__NAME__KEY".into()),
            };
            return group.errors.push(unknown(name, &meant));
        };
        let group = self.group(scaler);
        if !scaler.split('_').all(|piece| !piece.is_empty() && piece.bytes().all(|b| b.is_ascii_alphanumeric()))
            || scaler.len() > 64
        {
            group.errors.push(format!(
                "{}: a scaler's name is up to 64 letters, digits and single underscores",
                one_line(name, 100)
            ));
        } else if has(&APP_KEYS, key) {
            group.errors.push(format!("{name} cannot be set per scaler; set SCALER_{key} for the whole app"));
        } else if !has(&SCALER_KEYS, key) {
            group.errors.push(unknown(name, &format!("SCALER__{scaler}__{}", nearest(key, SCALER_KEYS.iter()))));
        }
        group.given.insert(key, (name, value));
    }

    fn group(&mut self, scaler: &str) -> &mut Group<'a> {
        self.scalers.entry(one_line(&scaler.to_lowercase(), 64)).or_default()
    }
}

fn has(keys: &[String], key: &str) -> bool {
    keys.iter().any(|known| known == key)
}

/// Reads `ORDERS_MAX_REPLICAS` as a scaler and a key whose underscores were mistyped.
fn split_at_known_key(rest: &str) -> Option<(&str, &'static str)> {
    let split = |key: &'static String| {
        Some((rest.strip_suffix(key.as_str())?.strip_suffix('_')?.trim_end_matches('_'), key.as_str()))
    };
    SCALER_KEYS.iter().filter_map(split).max_by_key(|(_, key)| key.len())
}

fn unknown(name: &str, meant: &str) -> String {
    format!("{} is not a setting; did you mean {}?", one_line(name, 100), one_line(meant, 100))
}
