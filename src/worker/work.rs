//! `work`: takes messages while the instance may and has room, and runs a job for each.

use std::sync::Arc;

use tokio::task::JoinSet;
use tokio::time::{Instant, sleep_until};
use tracing::Instrument;

use super::handshake::Activity;
pub use super::job::{Handler, POISON_SUFFIX};
pub use super::sources::Sources;

/// Returns once the process was told to stop and its last job has ended.
pub async fn run(mut sources: Sources, handler: Handler, concurrency: usize) -> Result<(), String> {
    let (duty, handler) = (handler.duty.clone(), Arc::new(handler));
    let (mut jobs, mut outcome) = (JoinSet::new(), Ok(()));
    loop {
        let (room, due) = (concurrency.saturating_sub(jobs.len()), sources.next_due());
        let activity = if jobs.is_empty() { Activity::Idle } else { Activity::Busy };
        if room > 0 && due <= Instant::now() && duty.begin(activity) {
            // The call is never abandoned. What it returns is already hidden from other workers, so it is run even if
            // the instance was told to drain or stop meanwhile.
            for lease in sources.take(room).await {
                let message = &lease.message;
                let span = tracing::info_span!("job", queue = lease.queue, id = message.id, tries = message.tries);
                let handler = handler.clone();
                jobs.spawn(async move { handler.handle(lease).await }.instrument(span));
            }
        }
        duty.report(if jobs.is_empty() { Activity::Stopped } else { Activity::Busy });
        let before = duty.state();
        if before.is_stopping && jobs.is_empty() {
            return outcome;
        }
        let (may_take, due) = (before.may_take() && jobs.len() < concurrency, sources.next_due());
        tokio::select! {
            biased;
            Some(ended) = jobs.join_next() => {
                // All that have ended are collected, so that one call can fill their places.
                for ended in std::iter::once(ended).chain(std::iter::from_fn(|| jobs.try_join_next())) {
                    outcome = outcome.and(ended.unwrap_or_else(|_| Err("a job's task broke".into())));
                }
                if outcome.is_err() {
                    duty.stop();
                }
            }
            () = duty.until(|state| *state != before) => {}
            () = std::future::ready(()), if may_take && due <= Instant::now() => {}
            () = sleep_until(due), if may_take => {}
        }
    }
}
