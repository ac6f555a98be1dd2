//! Declares settings. A setting is one line in a `keys!` list, plus its row in `docs/settings.md`.

/// One setting, as declared.
pub struct Key {
    /// In upper case, with no `SCALER_` and no scaler's name.
    pub name: String,
    /// Written as a user would write it, and parsed in the same way.
    pub default: Option<&'static str>,
    /// For a required setting, the words that follow "give" in the error for its absence.
    pub required: Option<&'static str>,
}

/// Declares the struct `Values`, which `envy` fills, and `KEYS`, which lists its fields. Each line is one of:
///
/// ```text
/// dry_run: Flag = "false";
/// workload: Option<WorkloadName>;
/// queue: Option<QueueList>, required "a queue's name or URL";
/// ```
///
/// The types are those of `kinds.rs`. A required field is an `Option`, so that the others are checked without it.
macro_rules! keys {
    ($($field:ident: $kind:ty $(= $default:literal)? $(, required $meaning:literal)?;)*) => {
        #[derive(serde::Deserialize)]
        struct Values { $($field: $kind),* }

        pub static KEYS: std::sync::LazyLock<Vec<super::keys::Key>> = std::sync::LazyLock::new(|| vec![$(super::keys::Key {
            name: stringify!($field).to_uppercase(),
            default: None$(.or(Some($default)))?,
            required: None$(.or(Some($meaning)))?,
        }),*]);
    };
}
pub(super) use keys;
