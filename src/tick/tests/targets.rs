//! What reads of a target find and cost, one after another on a virtual clock.

use std::time::Duration;

use serde_json::{Value, json};
use stand_ins::arm::{self, Kind, Order};
use stand_ins::{Effect, Response};
use tokio::time::{Instant, sleep};

use super::story::Story;
use crate::azure::targets::{Provisioning, Reading, Session};
use crate::azure::{Failure, Fault};
use crate::settings::MAX_READ_TIME;

/// Reads a target as ticks would: in a new process each time, with the notes of the last reading.
struct Reader {
    story: Story,
    notes: Value,
    skips_ready: bool,
    /// In the last read.
    calls: u32,
}

impl Reader {
    fn of(kind: Kind, count: u32, extra: Value) -> Self {
        let mut story = Story::of(kind, count, 0);
        story
            .settings
            .extend(kind.settings("only").into_iter().map(|(key, value)| (format!("SCALER__S0__{key}"), value)));
        story.target(|target| target.extra = extra);
        Self { story, notes: Value::Null, skips_ready: false, calls: 0 }
    }

    fn job(history: usize, running: &[usize], order: Order) -> Self {
        let reader = Self::of(Kind::Job, 0, json!({}));
        let now = reader.story.shared.world().cloud.now();
        reader.story.target(|job| {
            job.add_history(history, running, now);
            job.listing_order = order;
        });
        reader
    }

    async fn read(&mut self) -> Result<Reading, Failure> {
        sleep(Duration::from_secs(15)).await;
        self.story.shared.world().cloud.calls.clear();
        let app = self.story.start(0);
        let (azure, target) = (&app.clients.as_ref().unwrap().azure, app.settings.scalers[0].target.as_ref().unwrap());
        let mut session = Session::new(azure, target, Instant::now() + MAX_READ_TIME);
        (session.notes, session.skips_ready) = (self.notes.clone(), self.skips_ready);
        let reading = session.read().await;
        self.calls = session.calls();
        assert_eq!(self.calls as usize, self.story.calls("*", "/subscriptions/") + self.story.calls("*", "/apis/"));
        reading.inspect(|reading| self.notes = reading.notes.clone())
    }

    /// Reads until the job's count is complete.
    async fn count(&mut self) -> u32 {
        for _ in 0..3 {
            let reading = self.read().await.unwrap();
            assert_eq!(reading.ready.is_none(), reading.provisioning == Provisioning::Busy);
            if reading.ready.is_some() {
                return reading.current;
            }
        }
        panic!("the count never ends");
    }

    fn refuse(&self, url_part: &str, times: usize, reply: Response) {
        self.story.inject("*", url_part, times, Effect::Reply(reply));
    }
}

fn throttled(seconds: u64) -> Response {
    arm::error(429, "TooManyRequests", "Wait.").with("retry-after", seconds)
}

fn waits(seconds: u64) -> Fault {
    Fault::Throttled { wait: Some(Duration::from_secs(seconds)), whole_subscription: false }
}

#[tokio::test(start_paused = true)]
async fn a_jobs_read_costs_the_same_however_many_executions_have_finished() {
    for history in [100, 2000, 5000] {
        let mut job = Reader::job(history, &[], Order::NewestFirst);
        assert_eq!(job.count().await, 0);
        job.story.target(|job| job.set_count(3));
        assert_eq!((job.count().await, job.calls), (3, 2), "{history} finished");
        assert!(job.notes.to_string().len() < 200, "{}", job.notes);
    }
}

#[tokio::test(start_paused = true)]
async fn old_executions_that_still_run_are_counted_from_the_first_read_until_they_end() {
    let mut job = Reader::job(5000, &[0, 2500, 4999], Order::NewestFirst);
    assert_eq!(job.count().await, 3);
    assert_eq!((job.count().await, job.calls), (3, 4));
    job.story.target(|job| job.set_count(1));
    assert_eq!([job.count().await, job.count().await, job.calls], [1, 1, 2]);
}

#[tokio::test(start_paused = true)]
async fn old_executions_that_lie_together_are_read_by_the_page_and_not_one_by_one() {
    let mut job = Reader::job(1000, &(900..1000).collect::<Vec<_>>(), Order::NewestFirst);
    assert_eq!([job.count().await, job.count().await, job.calls], [100, 100, 7]);
}

#[tokio::test(start_paused = true)]
async fn a_list_that_is_not_newest_first_is_counted_whole_with_a_warning() {
    for (history, order) in [(300, Order::Scattered), (300, Order::OldestFirst), (5000, Order::OldestFirst)] {
        let mut job = Reader::job(history, &[0, 150], order);
        assert_eq!(job.count().await, 2);
        job.story.target(|job| job.set_count(5));
        assert_eq!(job.count().await, 5, "{history} in the order {order:?}");
    }
    let mut job = Reader::job(300, &[0, 150], Order::NewestFirst);
    assert_eq!(job.read().await.unwrap().warnings, [""; 0]);
    job.story.target(|job| (job.listing_order, job.count) = (Order::OldestFirst, 5));
    let reading = job.read().await.unwrap();
    assert!(reading.current == 5 && reading.warnings[0].contains("newest first"), "{reading:?}");
}

#[tokio::test(start_paused = true)]
async fn without_the_right_to_ask_by_name_the_list_is_read_as_far_as_the_old_execution() {
    let mut job = Reader::job(2000, &[1510], Order::NewestFirst);
    job.refuse("/executions/", usize::MAX, arm::error(403, "AuthorizationFailed", "No."));
    assert_eq!(job.count().await, 1);
    let reading = job.read().await.unwrap();
    assert_eq!((reading.current, job.calls), (1, 27));
    assert!(reading.warnings[0].contains("jobs/execution/read"), "{reading:?}");
    assert_eq!(reading.runs, ["run-1510"], "a finished execution must not pass for a start whose reply was lost");
}

#[tokio::test(start_paused = true)]
async fn an_execution_that_is_listed_late_is_still_counted() {
    let mut job = Reader::job(500, &[], Order::NewestFirst);
    job.count().await;
    job.story.target(|job| job.listing_lag_seconds = 280);
    job.story.depth(0, 1);
    job.story.tick(15).await;
    job.story.target(|job| job.count = 60);
    for _ in 0..18 {
        assert_eq!(job.count().await, 59);
    }
    assert_eq!(job.count().await, 60);
}

#[tokio::test(start_paused = true)]
async fn a_count_that_is_throttled_or_whose_link_expires_goes_on_later() {
    let mut job = Reader::job(1000, &[0, 999], Order::NewestFirst);
    job.refuse("skip=600", 1, throttled(40));
    let reading = job.read().await.unwrap();
    assert_eq!((reading.provisioning, reading.ready_failure.unwrap().fault), (Provisioning::Busy, waits(40)));
    job.skips_ready = true;
    assert_eq!((job.read().await.unwrap().provisioning, job.calls), (Provisioning::Busy, 1));
    job.skips_ready = false;
    let paused = job.notes.clone();
    assert_eq!((job.count().await, job.calls), (2, 21));

    job.notes = paused;
    job.refuse("skip=600", 1, arm::error(400, "InvalidSkipToken", "It has expired."));
    assert_eq!((job.count().await, job.calls), (2, 52));
}

#[tokio::test(start_paused = true)]
async fn notes_that_make_no_sense_only_cost_a_whole_count() {
    let hostile = json!({"checkpoint": {"time": i64::MAX, "unfinished": ["../../x"]}});
    for notes in [json!("text"), json!({"checkpoint": 7}), json!({"paused": {"length": -1}}), hostile] {
        let mut job = Reader { notes, ..Reader::job(100, &[0], Order::NewestFirst) };
        assert_eq!((job.count().await, job.calls), (1, 6));
    }
}

#[tokio::test(start_paused = true)]
async fn a_throttled_ready_count_is_passed_on_and_not_asked_for_while_its_wait_stands() {
    let spot = json!({"properties": {"virtualMachineProfile": {"priority": "Spot"}}});
    for (kind, extra, url_part, dead) in [
        (Kind::ScaleSet, json!({}), "/instanceView", 0),
        (Kind::ScaleSet, json!({"properties": {"orchestrationMode": "Flexible"}}), "/virtualMachines?", 0),
        (Kind::ScaleSet, spot, "/virtualMachines?", 0),
        (Kind::ContainerApp, json!({}), "/revisions/", 0),
        (Kind::ContainerApp, json!({}), "/replicas", 1),
        (Kind::Workload, json!({}), "/deployments/only", 0),
    ] {
        let mut target = Reader::of(kind, 2, extra);
        target.story.target(|target| target.dead = dead);
        target.refuse(url_part, 1, throttled(600));
        let reading = target.read().await.unwrap();
        assert_eq!((reading.current, reading.ready, reading.ready_failure.unwrap().fault), (2, None, waits(600)));

        target.skips_ready = true;
        let reading = target.read().await.unwrap();
        let asked = target.story.calls("GET", url_part) - target.story.calls("GET", "/scale");
        assert_eq!((reading.current, reading.ready, asked), (2, None, 0), "{url_part}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_retry_after_on_any_call_of_a_workloads_read_survives_other_failures() {
    for url_part in ["listClusterUserCredential", "horizontalpodautoscalers", "/scale", "/deployments/only"] {
        let mut workload = Reader::of(Kind::Workload, 2, json!({}));
        workload.refuse(url_part, 1, throttled(90));
        workload.refuse("/apis/", usize::MAX, arm::error(500, "InternalError", "Oops."));
        assert_eq!(workload.read().await.unwrap_err().fault, waits(90), "{url_part}");
    }
    let mut workload = Reader::of(Kind::Workload, 2, json!({}));
    workload.refuse("horizontalpodautoscalers", 1, throttled(90));
    assert_eq!(workload.read().await.unwrap_err().fault, waits(90));
}

#[tokio::test(start_paused = true)]
async fn a_reply_that_shows_no_replicas_state_is_unknown_and_not_zero() {
    let flexible = json!({"properties": {"orchestrationMode": "Flexible"}});
    for (kind, extra, url_part, reply) in [
        (Kind::ScaleSet, json!({}), "/instanceView", json!({})),
        (Kind::ScaleSet, flexible.clone(), "/virtualMachines?", json!({"value": []})),
        (Kind::ScaleSet, flexible, "/virtualMachines?", json!({"value": [{"name": "vm"}]})),
        (Kind::ContainerApp, json!({}), "/revisions/", json!({"properties": {}})),
        (Kind::Workload, json!({}), "/deployments/only", json!({})),
        (
            Kind::Workload,
            json!({}),
            "/deployments/only",
            json!({"kind": "Deployment", "status": {"readyReplicas": -1}}),
        ),
    ] {
        let mut target = Reader::of(kind, 2, extra);
        target.refuse(url_part, 1, Response::json(200, &reply));
        let reading = target.read().await.unwrap();
        assert_eq!((reading.current, reading.ready, reading.ready_failure.is_some()), (2, None, true), "{reply}");
    }
}

#[tokio::test(start_paused = true)]
async fn a_pool_that_was_seen_upgrading_is_left_alone_whatever_code_the_upgrade_failed_with() {
    let mut pool = Reader::of(Kind::NodePool, 2, json!({}));
    let states = ["Failed", "Upgrading", "Failed", "Failed", "Succeeded", "Scaling", "Failed"];
    for (state, refused) in states.into_iter().zip([false, false, true, true, false, false, false]) {
        let status = json!({"provisioningError": {"code": "QuotaExceeded"}});
        pool.story.target(|pool| pool.extra = json!({"properties": {"provisioningState": state, "status": status}}));
        assert_eq!(pool.read().await.unwrap().refusal.is_some(), refused, "{state}");
    }
}
