//! Runs `CMD` for one message, and decides what becomes of the message.

use std::process::Stdio;
use std::time::Duration;

use base64::Engine;
use base64::engine::{DecodePaddingMode, GeneralPurpose, GeneralPurposeConfig};
use tokio::time::Instant;

use super::children::{Program, exit_code};
use super::duty::Duty;
use super::lease::Lease;
use super::trouble::describe;
use crate::display::format::count;

pub const POISON_SUFFIX: &str = "-poison";
/// The doubling stops here, unless the first delay is longer.
const MAX_RETRY_DELAY: Duration = Duration::from_secs(600);
const BASE64: GeneralPurpose = GeneralPurpose::new(
    &base64::alphabet::STANDARD,
    GeneralPurposeConfig::new().with_decode_padding_mode(DecodePaddingMode::Indifferent),
);

/// How every message is handled.
pub struct Handler {
    pub program: Program,
    pub duty: Duty,
    pub is_base64: bool,
    pub max_tries: u64,
    pub retry_delay: Duration,
}

impl Handler {
    /// Fails only if `CMD` cannot be started, which is no fault of the message.
    pub async fn handle(&self, mut lease: Lease) -> Result<(), String> {
        let tries = lease.message.tries;
        let input = match self.input(&lease) {
            Ok(input) => input,
            Err(why) => {
                self.poison(lease, &why).await;
                return Ok(());
            }
        };
        let variables =
            [("QUEUE_NAME", &*lease.queue), ("QUEUE_MESSAGE_ID", &lease.message.id), ("QUEUE_TRY", &tries.to_string())];
        let mut child = match self.program.start(Stdio::piped(), &variables) {
            Ok(child) => child,
            Err(why) => {
                self.duty.stop();
                self.put_back(lease).await;
                return Err(why);
            }
        };
        let started = Instant::now();
        let job = async {
            let status = child.feed(&input).await;
            child.end_leftovers().await;
            status
        };
        let status = lease.keep_during(job).await;
        let milliseconds = u64::try_from(started.elapsed().as_millis()).unwrap_or(u64::MAX);
        if status.success() {
            lease.delete(&self.duty).await;
            tracing::info!(event = "job-done", milliseconds);
            return Ok(());
        }
        tracing::warn!(event = "job-failed", code = u64::from(exit_code(status)), milliseconds);
        match tries {
            _ if lease.is_lost() => {}
            _ if tries >= self.max_tries => self.poison(lease, &format!("CMD failed on try {tries}, the last")).await,
            _ => lease.give_back(retry_delay(self.retry_delay, tries)).await,
        }
        Ok(())
    }

    /// What `CMD` is to read, or why the message must not be run.
    fn input(&self, lease: &Lease) -> Result<Vec<u8>, String> {
        // A job that brings its worker down is never seen to fail, so only the count can stop it.
        if lease.message.tries > self.max_tries {
            return Err(format!("it was already taken {} and never finished", count(lease.message.tries - 1, "time")));
        }
        let mut bytes = lease.message.text().ok_or("its text is not valid XML")?.into_bytes();
        if !self.is_base64 {
            return Ok(bytes);
        }
        // Many encoders break their lines.
        bytes.retain(|byte| !byte.is_ascii_whitespace());
        let advice = "its text is not Base64; if the producer sends plain text, remove --base64";
        BASE64.decode(bytes).map_err(|_| advice.into())
    }

    /// The copy is written before the delete. If it fails the message stays, and whoever takes it next tries again.
    async fn poison(&self, mut lease: Lease, why: &str) {
        let poison = format!("{}{POISON_SUFFIX}", lease.queue);
        match lease.messages.copy_to(&poison, &lease.message).await {
            Ok(()) => {
                lease.delete(&self.duty).await;
                tracing::error!(
                    event = "poisoned",
                    message = format!("the message was moved to {poison}, because {why}")
                );
            }
            Err(failure) => {
                let message = format!("the message stays in its queue, although {why}: {}", describe(&failure));
                tracing::error!(event = "poison-failed", message);
            }
        }
    }

    /// Giving a message back costs it a try, so a worker that is restarted again and again with a broken `CMD` would
    /// poison the whole queue. A copy starts with no tries.
    async fn put_back(&self, mut lease: Lease) {
        match lease.messages.copy_to(&lease.queue, &lease.message).await {
            Ok(()) => lease.delete(&self.duty).await,
            Err(_) => lease.give_back(Duration::ZERO).await,
        }
    }
}

fn retry_delay(first: Duration, tries: u64) -> Duration {
    first.saturating_mul(1 << tries.saturating_sub(1).min(20)).min(MAX_RETRY_DELAY.max(first))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_retry_delay_doubles_up_to_ten_minutes() {
        let delays =
            |first| [1, 2, 3, 11, u64::MAX].map(|tries| retry_delay(Duration::from_secs(first), tries).as_secs());
        assert_eq!([delays(1), delays(0), delays(3600)], [[1, 2, 4, 600, 600], [0; 5], [3600; 5]]);
    }
}
