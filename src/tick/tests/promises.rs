//! Judges the promises from the wire alone. It shares no code with the tick, and never reads the state's meaning.

use std::collections::{BTreeMap, BTreeSet};

use bytes::Bytes;
use serde_json::Value;
use stand_ins::arm::Kind;
use stand_ins::identity::MARKER;
use stand_ins::{Cloud, Request, Response};

use super::drain_promises::{Pool, Standing};
use super::progress::Progress;
use super::replies::{Place, announces_wake, items};

pub const MAX: u32 = 20;
/// Executions are dear to list, so a job's maximum is lower.
pub const JOB_MAX: u32 = 5;
/// So is that of a target with workers, since each runs the real handshake.
pub const CREW_MAX: u32 = 4;
pub const NEWER_STATE: &str = r#"{"version": 2}"#;
/// The store's clock has one-second resolution, and its reply takes a moment.
const SLACK_MILLIS: i64 = 2500;

/// What the settings of a tick's process say.
#[derive(Clone, Copy, Debug, Default)]
pub struct Rules {
    pub writes_nothing: bool,
    pub is_dry_run: bool,
    pub paused_replicas: Option<u32>,
    pub by_depth: bool,
    /// Messages to a replica.
    pub length: u64,
    pub min: u32,
    pub delay_seconds: i64,
    /// Of the first scaler.
    pub drain: Drain,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub enum Drain {
    On,
    #[default]
    Auto,
    Off,
}

/// The override of the first scaler. A pause counts only if it lasts beyond the tick's end.
#[derive(Clone, Copy, PartialEq)]
pub enum Order {
    Nothing,
    Pause { stops_in: bool, stops_out: bool },
    Pin(u32),
}

#[derive(Default)]
pub(super) struct Tick {
    pub rules: Rules,
    pub began: i64,
    instance: usize,
    is_wake: bool,
    /// `None` if it could not read the overrides.
    pub order: Option<Order>,
    /// The ETag that it loaded, if there was a blob.
    pub loaded: Option<String>,
    /// By scaler, as its replies told it.
    pub depths: BTreeMap<usize, u64>,
    pub counts: BTreeMap<usize, u32>,
    /// How many messages its peek at the first scaler's queue showed. One with no answer showed none.
    pub saw_waiting: Option<u64>,
    /// The VMs that have failed, or were deallocated.
    pub dead: BTreeMap<usize, u32>,
    pub pool: Pool,
    /// The calls that got no true and useful answer.
    pub open_calls: BTreeMap<Place, u32>,
    /// When its first write of the state took effect, and when it was sent.
    pub committed: Option<i64>,
    pub decided: Option<i64>,
    pub lost_the_race: bool,
    pub has_ended: bool,
    pub writes: BTreeMap<usize, u32>,
}

impl Tick {
    pub fn is_sound(&self, places: &[Place]) -> bool {
        self.open_calls.iter().all(|(place, open)| *open == 0 || !places.contains(place))
    }
}

/// Scaler `n` has the queue or topic `queue-n` and the target `t<n>`.
#[derive(Default)]
pub struct Referee {
    pub kinds: Vec<Kind>,
    pub targets: Vec<String>,
    /// The first target has workers.
    pub has_crew: bool,
    /// By name: for how many ticks a worker has been left parked or doomed for no good cause.
    pub(super) stood: BTreeMap<String, u32>,
    /// The last time that the state was tampered with, or its clock jumped.
    pub disturbed: Option<i64>,
    /// By scaler and count: when someone else raised the count to it.
    set_by_others: BTreeMap<(usize, u32), i64>,
    ever_written: BTreeSet<(usize, u32)>,
    /// How often each situation that a check is about came up, so that none is vacuous.
    pub seen: BTreeMap<&'static str, u64>,
    /// Sums up each write to a target, with its time. A change that keeps behaviour keeps this.
    pub writes_digest: u32,
    pub(super) progress: Progress,
    pub(super) ticks: Vec<Tick>,
    running: [usize; 2],
    acted_on: BTreeMap<String, usize>,
}

impl Referee {
    pub fn is_watching(&self) -> bool {
        !self.kinds.is_empty()
    }

    pub fn begin(&mut self, instance: usize, rules: Rules, is_wake: bool, standing: Standing, now: i64) {
        self.running[instance] = self.ticks.len();
        self.ticks.push(Tick { rules, began: now, instance, is_wake, ..Tick::default() });
        self.stood.retain(|name, _| standing.contains_key(name));
        self.ticks[self.running[instance]].pool.standing = standing;
    }

    pub fn max(&self, scaler: usize) -> u32 {
        match self.kinds[scaler] {
            Kind::Job | Kind::CronJob => JOB_MAX,
            _ if self.has_crew && scaler == 0 => CREW_MAX,
            _ => MAX,
        }
    }

    /// The replicas that the depth which this tick read calls for. Where workers take messages, a peek shows that the
    /// rest are held or delayed, and those call for no replica of their own.
    pub(super) fn need(&self, tick: &Tick, scaler: usize) -> Option<u32> {
        let waiting = tick.saw_waiting.filter(|_| self.has_crew && scaler == 0);
        let messages = waiting.unwrap_or(u64::MAX).min(*tick.depths.get(&scaler)?);
        Some(messages.div_ceil(tick.rules.length).min(self.max(scaler).into()) as u32)
    }

    /// The highest count that the scaler may still believe in, since it takes two reads to believe a lower one.
    pub(super) fn believable(&self, scaler: usize, before_tick: usize) -> Option<u32> {
        let earlier = &self.ticks[..before_tick];
        let has_stored_a_count =
            |(_, tick): &(usize, &Tick)| tick.committed.is_some() && tick.counts.contains_key(&scaler);
        let first = earlier.iter().enumerate().filter(has_stored_a_count).nth_back(1).map_or(0, |(number, _)| number);
        earlier[first..]
            .iter()
            .flat_map(|tick| [tick.counts.get(&scaler), tick.writes.get(&scaler)])
            .flatten()
            .max()
            .copied()
    }

    /// The lowest count that this tick may be pinned at. One that cannot read the overrides goes by an earlier read.
    pub(super) fn pin(&self, tick: &Tick, scaler: usize) -> Option<u32> {
        let pin = |tick: &Tick| if let Some(Order::Pin(count)) = tick.order { Some(count) } else { None };
        let overridden = if tick.order.is_some() { pin(tick) } else { self.ticks.iter().filter_map(pin).min() };
        tick.rules.paused_replicas.or(overridden.filter(|_| scaler == 0))
    }

    /// The VMs that this tick may take to be no replicas. One that was told nothing of them goes by an earlier read.
    fn dead(&self, tick: &Tick, scaler: usize) -> u32 {
        let earlier = || self.ticks.iter().filter_map(|other| other.dead.get(&scaler)).max();
        tick.dead.get(&scaler).or_else(earlier).copied().unwrap_or(0)
    }

    /// Only a count above all earlier ones is sure to be a rise, whichever of those the scaler last saw.
    pub fn set_from_outside(&mut self, scaler: usize, count: u32, now: i64) {
        let mut earlier = self.ever_written.iter().chain(self.set_by_others.keys());
        let is_new = earlier.all(|(other, earlier)| *other != scaler || *earlier < count);
        if is_new && self.believable(scaler, self.ticks.len()) < Some(count) {
            self.set_by_others.insert((scaler, count), now);
        }
    }

    pub fn reported(&mut self, instance: usize, report: &Value, standing: &Standing, cloud: &mut Cloud, is_calm: bool) {
        let has_reason = |row: &Value| ["reason", "message"].iter().all(|key| row[key].as_str() > Some(""));
        assert!(items(&report["scalers"]).all(has_reason), "promise 9: a decision has no reason");
        assert!(!holds_a_secret(&report.to_string()), "promise 8: a secret is in the report");
        let number = self.running[instance];
        self.ticks[number].has_ended = true;
        let gave_way = report["identity"].is_null();
        if gave_way {
            return;
        }
        self.judge_standing(number, standing, cloud.now());
        if self.ticks[number].committed.is_some() && report["error"].is_null() {
            self.judge_progress(number, report, cloud, is_calm);
        }
    }

    pub(super) fn note(&mut self, situation: &'static str) {
        *self.seen.entry(situation).or_default() += 1;
    }

    pub(super) fn add_to_digest(&mut self, write: &str) {
        self.writes_digest = values::fingerprint(&format!("{} {write}", self.writes_digest));
    }

    pub(super) fn scaler(&self, request: &Request) -> Option<usize> {
        let path = Some(request.url.path()).filter(|path| !path.starts_with("/blob"))?;
        let number = |segment: &str| segment.strip_prefix("queue-").or_else(|| segment.strip_prefix('t'))?.parse().ok();
        // The Jobs of all CronJobs have one path, and a label tells them apart.
        let owner = || match request.query("labelSelector") {
            Some(selector) => number(selector.rsplit('=').next()?),
            None => number(request.json()["metadata"]["labels"]["queue-scaler/cronjob"].as_str()?),
        };
        let found = if path.ends_with("/work/jobs") { owner() } else { path.split('/').find_map(number) };
        found.filter(|scaler| *scaler < self.kinds.len())
    }

    /// Returns the number of the tick that sent it, or `None` if it is not one that is judged.
    pub fn sent(&mut self, instance: usize, request: &Request, now: i64) -> Option<usize> {
        let number = *self.running.get(instance).filter(|_| self.is_watching())?;
        let (place, method, path) = (Place::of(request), request.method.as_str(), request.url.path());
        *self.ticks[number].open_calls.entry(place).or_default() += 1;
        let scaler = self.scaler(request);
        if let Some(scaler) = scaler {
            self.progress.served(scaler, place == Place::Queue);
        }
        match (place, method) {
            (Place::Queue, _) => {
                let peeks = request.query("peekonly").as_deref() == Some("true");
                assert!(method == "GET" && (peeks || !path.ends_with("/messages")), "promise 7: {method} {path}");
                if peeks && scaler == Some(0) {
                    self.ticks[number].saw_waiting = Some(0);
                }
            }
            (Place::State, "PUT") => {
                assert!(
                    !holds_a_secret(&String::from_utf8_lossy(&request.body)),
                    "promise 8: a secret is in the state"
                );
                assert!(
                    request.header("if-match").or(request.header("if-none-match")).is_some(),
                    "promise 4: the state is written with no precondition"
                );
                if !announces_wake(request) {
                    self.ticks[number].decided.get_or_insert(now);
                }
            }
            (Place::Workers, "PUT" | "DELETE") => self.judge_blob_write(number, request, now),
            (Place::TargetWrite, _) => {
                self.add_to_digest(&format!("{now} {method} {path} {}", request.json()));
                self.judge_write(number, scaler.expect("a write to something that is no target"), request, now);
            }
            _ => {}
        }
        Some(number)
    }

    /// Whether this tick may change the target in this direction at all. Returns the count that it read.
    pub(super) fn judge_leave(&mut self, number: usize, scaler: usize, goes_in: bool, now: i64) -> u32 {
        let (kind, tick) = (self.kinds[scaler], &self.ticks[number]);
        assert!(!tick.rules.writes_nothing, "promise 10: a write in a dry run or a pause");
        if let Some(Order::Pause { stops_in, stops_out }) = tick.order
            && scaler == 0
            && tick.rules.paused_replicas.is_none()
        {
            assert!(!if goes_in { stops_in } else { stops_out }, "promise 10: a write under an override");
        }
        assert!(!tick.lost_the_race, "promise 4: a write after losing the commit");
        let from = *tick.counts.get(&scaler).expect("promise 2: a write with no read in this tick");
        if tick.committed.is_none() {
            assert!(!goes_in && !kind.is_job(), "promise 5: {kind:?} goes from {from} with no commit");
            self.note("a write with the store down");
        } else {
            self.judge_turn(number, now);
        }
        from
    }

    fn judge_write(&mut self, number: usize, scaler: usize, request: &Request, now: i64) {
        let (kind, body, path, tick) = (self.kinds[scaler], request.json(), request.url.path(), &self.ticks[number]);
        let from = *tick.counts.get(&scaler).expect("promise 2: a write with no read in this tick");
        let places = ["/sku/capacity", "/properties/count", "/spec/replicas", "/properties/template/scale/minReplicas"];
        let count = places.iter().find_map(|place| body.pointer(place)?.as_u64());
        let named = body["instanceIds"].as_array();
        let to = match (count, named) {
            (Some(count), _) => count as u32,
            (_, Some(ids)) => from.saturating_sub(ids.len() as u32),
            _ if path.ends_with("/stop") => 0,
            _ => from + 1,
        };
        if let Some(ids) = named {
            self.judge_names(number, ids);
        } else if matches!(kind, Kind::ScaleSet | Kind::NodePool | Kind::Workload) {
            let precondition = request.header("if-match").or(body["metadata"]["resourceVersion"].as_str());
            assert!(precondition.is_some(), "promise 2: no precondition");
        }
        assert!(to != from || kind == Kind::ContainerApp, "an unchanged count is written");
        // Workers that were asked, and VMs that are no replicas, had stopped counting before they were removed.
        let was_asked_for = named.is_some() || (scaler == 0 && tick.pool.has_doomed());
        let highest = self.max(scaler) + self.dead(tick, scaler);
        let lowest = if was_asked_for { 0 } else { tick.rules.min.min(self.pin(tick, scaler).unwrap_or(u32::MAX)) };
        assert!(to <= highest.max(from) && to >= lowest.min(from), "{from} to {to} leaves the bounds");
        // A 401 is sent again with a new token.
        assert!(
            kind.is_job() || path.ends_with("/start") || tick.writes.get(&scaler).is_none_or(|earlier| *earlier == to),
            "promise 5: two steps in one tick"
        );

        self.judge_leave(number, scaler, to < from, now);
        if to < from && !was_asked_for {
            self.judge_scale_in(number, scaler, from, to, now);
        }
        if to < from && scaler == 0 && self.has_crew {
            self.ticks[number].pool.removal_in_flight = Some(now);
        }
        self.ticks[number].writes.insert(scaler, to);
        self.ever_written.insert((scaler, to));
    }

    fn judge_turn(&mut self, number: usize, now: i64) {
        let tick = &self.ticks[number];
        if let Some(etag) = &tick.loaded {
            assert_eq!(
                *self.acted_on.entry(etag.clone()).or_insert(number),
                number,
                "promise 4: two ticks acted on one state"
            );
        }
        let overtaken = self.ticks.iter().any(|other| other.committed > tick.committed);
        assert!(
            !overtaken || self.disturbed.is_some_and(|when| now - when < 120_000),
            "promise 4: another tick committed inside this one's claim"
        );
    }

    pub(super) fn judge_scale_in(&mut self, number: usize, scaler: usize, from: u32, to: u32, now: i64) {
        let tick = &self.ticks[number];
        if self.pin(tick, scaler).is_some_and(|pin| to >= pin) {
            return self.note("a scale-in to a pin");
        }
        assert!(tick.depths.contains_key(&scaler), "promise 1: {from} to {to} on an unknown depth");
        if to >= self.max(scaler) {
            return self.note("a scale-in to the maximum");
        }
        let window_began = now - tick.rules.delay_seconds * 1000 + SLACK_MILLIS;
        let is_low = |tick: &Tick| self.need(tick, scaler).is_some_and(|need| !tick.rules.by_depth || need <= to);
        let recorded = self.ticks.iter().filter(|other| other.committed.is_some() && other.committed <= tick.committed);
        let recorded: Vec<&Tick> = recorded.collect();
        let is_unread = |tick: &&Tick| !tick.depths.contains_key(&scaler);
        let high = recorded.iter().filter(|other| !is_unread(other) && !is_low(other)).map(|other| other.began);
        // A process keeps a reading that it could not store, and stores it with its next tick.
        let carries_a_reading = |run: &[&Tick]| {
            let mut readers = self.ticks.iter().filter(|other| is_low(other) && other.began > run[0].began);
            readers.any(|reader| run.iter().any(|tick| tick.instance == reader.instance && tick.began > reader.began))
        };
        // Five of the timer's ticks are over three of its spacings, whatever those are.
        let is_long_gap = |run: &&[&Tick]| {
            run.iter().all(|tick| is_unread(tick) && !tick.is_wake)
                && run[4].began - run[0].began > 60_000
                && !carries_a_reading(run)
        };
        let last_against = high.chain(recorded.windows(5).filter(is_long_gap).map(|run| run[4].began)).max();
        let earned = self.ticks.iter().any(|other| {
            is_low(other)
                && other.began <= window_began
                && other.decided.unwrap_or(i64::MAX) >= last_against.unwrap_or(0)
        });
        assert!(
            earned && last_against < Some(window_began),
            "promise 3: {from} to {to} without a full delay of low demand"
        );
        self.note("an earned scale-in");
        if let Some(when) =
            self.set_by_others.get(&(scaler, from)).filter(|_| !self.ever_written.contains(&(scaler, from)))
        {
            assert!(*when <= window_began, "promise 3: {from} to {to} too soon after an outside change");
            self.note("a scale-in after an outside change");
        }
    }

    pub fn applied(
        &mut self,
        number: usize,
        request: &Request,
        response: &Response,
        stored_before: Option<Bytes>,
        cloud: &Cloud,
    ) {
        if self.scaler(request) == Some(0) && Place::of(request) == Place::TargetWrite && response.status < 300 {
            self.ticks[number].pool.removal_in_flight = None;
        }
        if response.status >= 300 || request.method == "GET" {
            return;
        }
        if Place::of(request) == Place::State {
            assert!(stored_before.is_none_or(|stored| stored != NEWER_STATE), "a newer format was overwritten");
            if !announces_wake(request) {
                self.ticks[number].committed.get_or_insert(cloud.now());
            }
        } else if let Some(scaler) = self.scaler(request).filter(|scaler| self.kinds[*scaler].is_job())
            && Place::of(request) == Place::TargetWrite
        {
            let running = cloud.arm.all().find(|job| job.id == self.targets[scaler]).map_or(0, |job| job.count);
            // With the record of starts gone, only the listing is left, and that lags.
            assert!(
                running <= JOB_MAX || self.disturbed.is_some_and(|when| cloud.now() - when < 240_000),
                "a job was started twice"
            );
            self.note("a job start");
        }
    }
}

/// A signature is made from a key, so it does not hold the marker.
fn holds_a_secret(text: &str) -> bool {
    text.contains(MARKER) || text.contains("sig=")
}
