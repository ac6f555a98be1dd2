//! The stored report as people and monitors see it. It comes from the store, because HTTP functions run on other
//! instances than the timer.

pub mod metrics;
pub mod page;

use std::collections::HashMap;
use std::time::Duration;

use serde::Serialize;

use crate::display::format::span;
use crate::state::State;
use crate::state::history::History;
use crate::state::report::Report;
use crate::tick::{App, Outcome};
use crate::time::Time;

/// No younger report is called stale, because after an unclean stop the host's timer lock can take this long to move to
/// another instance.
const MIN_STALE_AGE: Duration = Duration::from_secs(120);

#[derive(Default, Serialize)]
pub struct Status {
    #[serde(flatten)]
    pub report: Report,
    /// The report's age by the state store's clock. `None` before the first tick.
    pub age_seconds: Option<u64>,
    pub stale: bool,
    /// By scaler name.
    #[serde(skip)]
    histories: HashMap<String, History>,
}

impl Status {
    pub async fn read(app: &App) -> (Outcome, Self) {
        let refusal = app.refusal();
        let Some(clients) = &app.clients else {
            return (Outcome::BadSettings, Self::of_report(Report { time: None, ..refusal }));
        };
        clients.azure.tokens.next_round();
        let stored = clients.blob.get().await.map_err(|failure| failure.message).and_then(|download| {
            let state = download.content.map(|(_, bytes)| State::decode(&bytes)).transpose();
            Ok((state.map_err(|why| format!("the state blob {} {why}", clients.blob.url()))?, download.date))
        });
        match stored {
            Ok((state, date)) => {
                let mut status = Self::of_state(state.unwrap_or_default(), date.unwrap_or_else(Time::now));
                // A tick that bad settings stop stores no report, so that error is taken from this process's own
                // settings.
                status.report.error = refusal.error.or(status.report.error.take());
                (Outcome::Fine, status)
            }
            Err(error) => (Outcome::Failed, Self::of_report(Report { error: Some(error), ..Report::default() })),
        }
    }

    fn of_report(report: Report) -> Self {
        Self { report, ..Self::default() }
    }

    pub fn of_state(state: State, now: Time) -> Self {
        let age = state.report.time.map(|time| now.since(time.into()));
        let spacing = state.scalers.first().map_or(Duration::ZERO, |entry| entry.memory.usual_spacing());
        Self {
            report: state.report,
            age_seconds: age.map(|age| age.as_secs()),
            stale: age.is_some_and(|age| age > MIN_STALE_AGE.max(spacing * 3)),
            // Our own entries come first, and must win over another app's of the same name.
            histories: state.scalers.into_iter().rev().map(|entry| (entry.name, entry.history)).collect(),
        }
    }

    pub fn stale_warning(&self) -> Option<String> {
        let age = span(Duration::from_secs(self.age_seconds.filter(|_| self.stale)?));
        Some(format!("The last tick was {age} ago. The timer has stopped, or ticks cannot store their state."))
    }
}
