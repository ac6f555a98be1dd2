//! Settings files: `local.settings.json`, or what `az functionapp config appsettings list` prints.

use std::path::Path;

use jsonc_parser::ast::{Object, Value};
use jsonc_parser::{CollectOptions, ParseOptions};

use crate::display::format::one_line;

pub const LOCAL: &str = "local.settings.json";
const MAX_MIB: u64 = 16;

pub fn read(path: &Path) -> Result<Vec<(String, String)>, String> {
    parse(&read_text(path)?).map_err(|why| format!("{}: {why}", path.display()))
}

pub fn read_text(path: &Path) -> Result<String, String> {
    crate::text::read(path, MAX_MIB)
}

/// Errors give a position and never a value, since the file holds keys.
pub fn parse(text: &str) -> Result<Vec<(String, String)>, String> {
    let parsed = jsonc_parser::parse_to_ast(text, &CollectOptions::default(), &ParseOptions::default());
    let parsed = parsed.map_err(|error| {
        format!("not valid JSON at line {}, column {}", error.line_display(), error.column_display())
    })?;
    match &parsed.value {
        Some(Value::Array(listed)) => listed.elements.iter().map(listed_setting).collect(),
        Some(Value::Object(root)) => {
            if member(root, "IsEncrypted").and_then(scalar).is_some_and(|flag| flag.eq_ignore_ascii_case("true")) {
                return Err("its values are encrypted; run `func settings decrypt` first".into());
            }
            let values = match member(root, "Values") {
                Some(Value::Object(values)) => values,
                Some(_) => return Err("\"Values\" must be an object of names and values".into()),
                None => root,
            };
            values.properties.iter().map(|property| setting(property.name.as_str(), Some(&property.value))).collect()
        }
        _ => {
            Err("expected an object with \"Values\", or the list that `az functionapp config appsettings list` prints"
                .into())
        }
    }
}

fn member<'a>(object: &'a Object, name: &str) -> Option<&'a Value<'a>> {
    object
        .properties
        .iter()
        .find(|property| property.name.as_str().trim().eq_ignore_ascii_case(name))
        .map(|property| &property.value)
}

fn scalar(value: &Value) -> Option<String> {
    match value {
        Value::StringLit(text) => Some(text.value.to_string()),
        Value::NumberLit(number) => Some(number.value.into()),
        Value::BooleanLit(flag) => Some(flag.value.to_string()),
        Value::NullKeyword(_) => Some(String::new()),
        Value::Object(_) | Value::Array(_) => None,
    }
}

fn setting(name: &str, value: Option<&Value>) -> Result<(String, String), String> {
    let nested = || {
        format!(
            "{} has no plain value; give text, a number or true/false, and join nested names with __",
            one_line(name, 100)
        )
    };
    Ok((name.into(), value.and_then(scalar).ok_or_else(nested)?))
}

fn listed_setting(element: &Value) -> Result<(String, String), String> {
    let entry =
        element.as_object().and_then(|entry| Some((member(entry, "name").and_then(scalar)?, member(entry, "value"))));
    let (name, value) = entry.ok_or("each entry of the list needs a \"name\" and a \"value\"")?;
    setting(&name, value)
}
