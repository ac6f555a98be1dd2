//! One tick's calls about one target, counted for the request budget.

use std::cell::Cell;
use std::time::Duration;

use serde_json::Value;
use tokio::time::Instant;
use url::Url;

use super::{Reading, Target, Written};
use crate::azure::api::{Api, Call};
use crate::azure::http::{Reply, Route};
use crate::azure::operation::{self, Progress};
use crate::azure::{Azure, Failure};

pub struct Session<'a> {
    pub(super) azure: &'a Azure,
    pub(super) target: &'a Target,
    /// The notes of the last reading, or null. They come from the stored state, so they may be anything.
    pub notes: Value,
    /// A `Retry-After` stands for the calls that only give the ready count, so they must not be made.
    pub skips_ready: bool,
    /// A write may rest on this read, so a count of 0 is worth a second call to check it.
    pub may_write: bool,
    needs: Box<dyn Fn() -> String + 'a>,
    calls: Cell<u32>,
    deadline: Instant,
}

impl<'a> Session<'a> {
    pub fn new(azure: &'a Azure, target: &'a Target, deadline: Instant) -> Self {
        let needs = Box::new(move || {
            let profile = target.profile();
            format!(
                "the role \"queue-scaler {}\", or another that allows {}, on {}",
                profile.label,
                profile.actions.join(", "),
                target.id.path
            )
        });
        Self {
            azure,
            target,
            notes: Value::Null,
            skips_ready: false,
            may_write: false,
            needs,
            calls: Cell::new(0),
            deadline,
        }
    }

    /// How many requests have been sent so far, to Resource Manager and to a cluster's API server alike.
    pub fn calls(&self) -> u32 {
        self.calls.get()
    }

    pub fn time_left(&self) -> Duration {
        self.deadline.saturating_duration_since(Instant::now())
    }

    pub async fn read(&self) -> Result<Reading, Failure> {
        let reading = (self.target.profile().read)(self).await.map_err(|failure| self.explain(failure, "reading"))?;
        let ready_failure = reading.ready_failure.map(|failure| failure.during("counting the ready replicas"));
        Ok(Reading { ready_failure, ..reading })
    }

    /// This takes a `Reading`, which is never stored, so that no code can write without having read in the same tick.
    pub async fn scale(&self, reading: &Reading, count: u32) -> Result<Written, Failure> {
        super::write(self, reading, count).await.map_err(|failure| self.explain(failure, "scaling"))
    }

    /// Starts runs until there are `count`. A kind that names its runs needs one of `names` for each.
    pub async fn start(&self, reading: &Reading, count: u32, names: &[String]) -> Written {
        let start = async |number: usize| {
            super::start(self, reading, names.get(number)).await.map_err(|failure| self.explain(failure, "scaling"))
        };
        Box::pin(super::runs::start_all(self, reading.current, count, start)).await
    }

    pub async fn poll(&self, url: &str) -> Progress {
        // A poll that hangs must leave time for the read that follows it.
        let deadline = Instant::now() + self.time_left() / 3;
        operation::poll(&Api { deadline, ..self.arm() }, url).await
    }

    pub(super) fn explain(&self, failure: Failure, doing: &str) -> Failure {
        failure.during(&format!("{doing} {} {}", self.target.profile().label, self.target))
    }

    pub(super) fn arm(&self) -> Api<'_> {
        Api {
            http: &self.azure.http,
            tokens: &self.azure.tokens,
            identity: &self.target.identity,
            base: &self.azure.arm,
            audience: self.azure.arm_audience,
            route: Route::Usual,
            needs: &*self.needs,
            calls: &self.calls,
            deadline: self.deadline,
        }
    }

    pub(super) fn api_version(&self) -> &str {
        self.target.api_version.as_deref().unwrap_or(self.target.profile().api_version)
    }

    /// The target's URL, or one below it.
    pub(super) fn url(&self, below: &str) -> Url {
        self.arm().url(&format!("{}{below}", self.target.id.path), &[("api-version", self.api_version())])
    }

    pub(super) async fn get(&self, below: &str) -> Result<Value, Failure> {
        self.arm().get(self.url(below)).await
    }

    pub(super) fn arm_for_writes(&self) -> Api<'_> {
        Api { http: &self.azure.slow_http, ..self.arm() }
    }

    pub(super) async fn send(&self, call: Call<'_>) -> Result<Reply, Failure> {
        self.arm_for_writes().send(call).await
    }

    /// Whether one more write stands a fair chance of an answer before the deadline.
    pub(super) fn has_time_to_write(&self) -> bool {
        Instant::now() + self.azure.slow_http.timeout / 2 < self.deadline
    }
}
