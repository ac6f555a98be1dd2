//! `supervise`: runs a consumer while the instance may take work, and stops it when it may not.

use std::os::unix::process::ExitStatusExt;
use std::process::Stdio;

use nix::sys::signal::Signal;

use super::children::{Program, exit_code};
use super::duty::Duty;
use super::handshake::Activity;

/// Returns the code to exit with.
pub async fn run(program: &Program, duty: &Duty) -> Result<u8, String> {
    loop {
        duty.until(|state| state.may_take() || state.is_stopping).await;
        // Only the consumer knows whether it holds a message, so it counts as busy for as long as it runs.
        if !duty.begin(Activity::Busy) {
            return Ok(0);
        }
        let mut child = program.start(Stdio::null(), &[])?;
        tracing::info!(event = "command-started");
        let ended_by_itself = tokio::select! {
            biased;
            status = child.wait() => Some(status),
            () = duty.until(|state| !state.may_take()) => None,
        };
        let status = match ended_by_itself {
            Some(status) => {
                child.end_leftovers().await;
                status
            }
            None => {
                tracing::info!(event = "command-stopping");
                child.ask_to_stop();
                let status = child.wait().await;
                // A wrapper script dies of SIGTERM at once, while the consumer that it started may be in mid-job.
                child.wait_for_leftovers().await;
                status
            }
        };
        tracing::info!(event = "command-ended", code = u64::from(exit_code(status)));
        duty.report(Activity::Stopped);
        if ended_by_itself.is_some() {
            return Ok(exit_code(status));
        }
        if duty.state().is_stopping {
            return Ok(if status.signal() == Some(Signal::SIGTERM as i32) { 0 } else { exit_code(status) });
        }
    }
}
