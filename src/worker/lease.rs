//! Holds one message: keeps it hidden while its job runs, and then deletes it or gives it back.
//!
//! Each renewal replaces the receipt, so the calls for one message are made one at a time, and none is abandoned.

use std::sync::Arc;
use std::time::Duration;

use tokio::sync::Notify;
use tokio::time::{Instant, sleep, sleep_until};

use super::duty::Duty;
use super::trouble::{Trouble, describe};
use crate::azure::Fault;
use crate::azure::storage::{Message, Messages, is_stale_receipt};

const FIRST_RETRY: Duration = Duration::from_millis(250);
const MAX_RETRY: Duration = Duration::from_secs(5);
/// A receipt stays good until another worker takes the message, so a delete can still spare a second run this late.
const MAX_DELETE_TIME: Duration = Duration::from_secs(900);

pub struct Lease {
    pub messages: Arc<Messages>,
    pub queue: String,
    pub message: Message,
    length: Duration,
    /// When the call that last hid the message was sent.
    renewed: Instant,
    is_lost: bool,
}

impl Lease {
    pub fn new(messages: Arc<Messages>, queue: String, message: Message, length: Duration, asked: Instant) -> Self {
        Self { messages, queue, message, length, renewed: asked, is_lost: false }
    }

    /// A lost message is another worker's to finish.
    pub fn is_lost(&self) -> bool {
        self.is_lost
    }

    /// The job runs to its end even if the message is lost, because half a job is worse than a repeated one.
    pub async fn keep_during<T>(&mut self, job: impl Future<Output = T>) -> T {
        let ended = Notify::new();
        let job = async {
            let outcome = job.await;
            ended.notify_one();
            outcome
        };
        tokio::join!(job, self.renew_until(&ended)).0
    }

    async fn renew_until(&mut self, ended: &Notify) {
        let (mut trouble, mut has_warned) = (Trouble::default(), false);
        let mut next = self.renewed + self.length / 3;
        loop {
            tokio::select! {
                biased;
                () = ended.notified() => return,
                () = sleep_until(next) => {}
            }
            let sent = Instant::now();
            match self.messages.hide(&self.queue, &mut self.message, self.length).await {
                Ok(()) => {
                    trouble.end();
                    (self.renewed, next, has_warned) = (sent, sent + self.length / 3, false);
                }
                Err(failure) if is_stale_receipt(&failure) => return self.lose(&describe(&failure)),
                Err(failure) => {
                    trouble.note(&failure);
                    if self.has_lapsed() && !std::mem::replace(&mut has_warned, true) {
                        let message =
                            "the message could not be renewed in time, so another worker may run this job too";
                        tracing::error!(event = "renewal-late", message);
                    }
                    next = Instant::now() + MAX_RETRY.min(self.length / 10);
                }
            }
        }
    }

    pub async fn delete(&mut self, duty: &Duty) {
        let (started, mut trouble, mut pause) = (Instant::now(), Trouble::default(), FIRST_RETRY);
        let mut may_have_landed = false;
        while !self.is_lost {
            let Err(failure) = self.messages.delete(&self.queue, &self.message).await else { return trouble.end() };
            let is_stale = is_stale_receipt(&failure);
            if is_stale && may_have_landed && !self.has_lapsed() {
                return trouble.end();
            }
            let is_out_of_time =
                started.elapsed() >= MAX_DELETE_TIME || (duty.state().is_stopping && self.has_lapsed());
            if is_stale || is_out_of_time || failure.fault == Fault::Rejected {
                return self.lose(&describe(&failure));
            }
            trouble.note(&failure);
            may_have_landed |= failure.may_have_landed();
            sleep(pause).await;
            pause = MAX_RETRY.min(pause * 2);
        }
    }

    /// If this fails, the message comes back all the same when its time runs out.
    pub async fn give_back(&mut self, after: Duration) {
        if let Err(failure) = self.messages.hide(&self.queue, &mut self.message, after).await {
            Trouble::default().note(&failure);
        }
    }

    fn has_lapsed(&self) -> bool {
        self.renewed.elapsed() >= self.length
    }

    fn lose(&mut self, why: &str) {
        self.is_lost = true;
        let message = format!("this worker no longer holds the message, so its job may run again: {why}");
        tracing::error!(event = "hold-lost", message);
    }
}
