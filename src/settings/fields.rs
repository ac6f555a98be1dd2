//! Validates a group of settings and collects every error, each naming its setting.

use serde::Serialize;
use serde::de::DeserializeOwned;

use super::Vars;
use super::vars::shown;

/// The settings of one group, by key: the full name that supplied each, and its value.
pub type Given<'a> = std::collections::BTreeMap<&'a str, (&'a str, &'a str)>;

pub struct Fields<'a> {
    pub vars: &'a Vars,
    given: &'a Given<'a>,
    /// Turns a key that was not given into the name to set.
    prefix: String,
    pub errors: Vec<String>,
}

impl<'a> Fields<'a> {
    pub fn new(vars: &'a Vars, given: &'a Given<'a>, prefix: String) -> Self {
        Self { vars, given, prefix, errors: Vec::new() }
    }

    /// Fills a struct of optional strings. They are validated afterwards, because serde would stop at the first error.
    pub fn raw<T: DeserializeOwned + Default>(&mut self) -> T {
        let pairs = self.given.iter().map(|(key, (_, value))| ((*key).to_owned(), (*value).to_owned()));
        self.check(envy::from_iter(pairs).map_err(|error| error.to_string())).unwrap_or_default()
    }

    pub fn name(&self, key: &str) -> String {
        self.given.get(key).map_or_else(|| format!("{}{key}", self.prefix), |(name, _)| (*name).to_owned())
    }

    pub fn check<T>(&mut self, outcome: Result<T, String>) -> Option<T> {
        outcome.map_err(|error| self.errors.push(error)).ok()
    }

    pub fn optional<T>(
        &mut self,
        key: &str,
        value: &Option<String>,
        parse: impl FnOnce(&str) -> Result<T, String>,
    ) -> Option<T> {
        let value = value.as_deref()?;
        let name = self.name(key);
        self.check(self.vars.get(&name))?;
        self.parse(&name, value, parse)
    }

    pub fn required<T>(
        &mut self,
        key: &str,
        value: &Option<String>,
        meaning: &str,
        parse: impl FnOnce(&str) -> Result<T, String>,
    ) -> Option<T> {
        if value.is_none() {
            self.errors.push(format!("{} is not set; give {meaning}", self.name(key)));
        }
        self.optional(key, value, parse)
    }

    /// A setting by its full name.
    pub fn named<T>(&mut self, name: &str, parse: impl FnOnce(&str) -> Result<T, String>) -> Option<T> {
        let value = self.check(self.vars.get(name))??;
        self.parse(name, value, parse)
    }

    fn parse<T>(&mut self, name: &str, value: &str, parse: impl FnOnce(&str) -> Result<T, String>) -> Option<T> {
        self.check(parse(value).map_err(|why| format!("{name}: {} {why}", shown(value))))
    }
}

/// The keys of a struct of raw settings, in upper case.
pub fn keys_of<T: Serialize + Default>() -> Vec<String> {
    let fields = serde_json::to_value(T::default()).unwrap_or_default();
    fields.as_object().into_iter().flatten().map(|(key, _)| key.to_uppercase()).collect()
}
