//! Checks that need no network: the settings, and the files that `init` writes.

use std::collections::BTreeSet;

use serde_json::Value;

use super::finding::{Check, Verdict};
use super::fix::Fixes;
use crate::display::format::count;
use crate::handler::app_files::FUNCTIONS;
use crate::scaling::Pause;
use crate::settings::{Settings, Site};

pub fn settings(settings: &Settings, fixes: &Fixes) -> Vec<Check> {
    // A wrong default is every scaler's error, and is still one thing to fix.
    let errors: BTreeSet<&String> =
        settings.errors.iter().chain(settings.broken.iter().flat_map(|broken| &broken.errors)).collect();
    let mut checks: Vec<Check> =
        errors.iter().map(|error| Check::fail("settings", *error, fix(error, fixes))).collect();
    if checks.is_empty() {
        checks.push(Check::new(
            "settings",
            Verdict::Pass,
            format!("{}, with no error", count(settings.scalers.len() as u64, "scaler")),
        ));
    }
    let resting = settings
        .scalers
        .iter()
        .filter(|scaler| scaler.dry_run || scaler.policy.pause != Pause::No)
        .map(|scaler| scaler.name.as_str());
    let resting = Some(resting.collect::<Vec<_>>().join(", ")).filter(|names| !names.is_empty());
    let warnings =
        settings.warnings.iter().cloned().chain(resting.map(|names| format!("paused or in a dry run: {names}")));
    checks.extend(warnings.map(|warning| Check::new("settings", Verdict::Warn, warning)));
    checks
}

/// Every error names its setting before any other word that looks like one.
fn fix(error: &str, fixes: &Fixes) -> String {
    let is_name = |word: &&str| word.contains('_') || word.starts_with("AzureWebJobs");
    let words = |text: &'_ str| {
        text.split([' ', ':', ';', '?', '=']).map(|word| word.trim_end_matches('.')).find(is_name).map(String::from)
    };
    match error.split_once(" is not a setting; did you mean ") {
        Some((wrong, meant)) => format!("{} ; {}", fixes.unset(&[wrong]), fixes.set(meant.trim_end_matches('?'))),
        None => fixes.set(&words(error).unwrap_or_else(|| "NAME".into())),
    }
}

/// The host reads the copies, so after an upgrade it would go on running the old functions.
pub fn files(site: &Site) -> Option<Check> {
    site.root.join("host.json").is_file().then_some(())?;
    let json = |text: &str| serde_json::from_str::<Value>(text).ok();
    let is_current = |name: &str, definition| {
        crate::text::read(&site.root.join(name).join("function.json"), 1)
            .is_ok_and(|copy| json(&copy) == json(definition))
    };
    let stale: Vec<String> = FUNCTIONS
        .iter()
        .filter(|(name, definition)| !is_current(name, definition))
        .map(|(name, _)| format!("{name}/function.json"))
        .collect();
    Some(if stale.is_empty() {
        Check::new("files", Verdict::Pass, "the function definitions in this folder match this release")
    } else {
        Check::new("files", Verdict::Warn, format!("stale or missing copy of {}", stale.join(", ")))
            .with_fix("queue-scaler init".into())
    })
}
