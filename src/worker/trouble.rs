//! Logs a call that keeps failing once a minute, and says when it works again.

use std::time::Duration;

use tokio::time::Instant;

use crate::azure::Failure;

const REPEAT_EVERY: Duration = Duration::from_secs(60);

#[derive(Default)]
pub struct Trouble {
    /// What was last logged, and when.
    logged: Option<(String, Instant)>,
}

impl Trouble {
    pub fn note(&mut self, failure: &Failure) {
        let message = describe(failure);
        if self.logged.as_ref().is_none_or(|(last, at)| *last != message || at.elapsed() >= REPEAT_EVERY) {
            tracing::warn!(event = "storage-failed", message);
            self.logged = Some((message, Instant::now()));
        }
    }

    pub fn end(&mut self) {
        if let Some((was, _)) = self.logged.take() {
            tracing::info!(event = "storage-recovered", was);
        }
    }
}

/// The storage clients word their advice for the scaler, but here it is the worker that lacks the role.
pub fn describe(failure: &Failure) -> String {
    failure.message.replace("scaler's identity", "worker's identity")
}
