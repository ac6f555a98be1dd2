//! How the referee reads calls and replies, and so what it knows that each tick was told.

use std::collections::BTreeMap;

use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::Value;
use stand_ins::{Request, Response};

use super::bus_faults::is_for_namespace;
use super::crew::BLOB_PREFIX;
use super::promises::{NEWER_STATE, Order, Referee};

/// What a call is for.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Place {
    Token,
    State,
    Overrides,
    History,
    Workers,
    Queue,
    /// A read of a target, its instances or its operation.
    Target,
    TargetWrite,
}

impl Place {
    pub fn of(request: &Request) -> Self {
        let path = request.url.path();
        match path.split('/').skip(1).collect::<Vec<_>>()[..] {
            _ if is_for_namespace(request) => Self::Queue,
            ["queue", ..] => Self::Queue,
            ["blob", "queue-scaler-workers", ..] => Self::Workers,
            ["blob", _, "scaler-app.json"] => Self::State,
            ["blob", .., "overrides"] => Self::Overrides,
            ["blob", ..] => Self::History,
            ["msi", ..] => Self::Token,
            _ if request.method == "GET" || path.ends_with("Credential") => Self::Target,
            _ => Self::TargetWrite,
        }
    }
}

/// A VM or a pod, as it was listed.
pub struct Instance {
    pub name: String,
    /// What a removal calls it.
    pub id: String,
    pub is_going: bool,
    /// It has failed, or was deallocated.
    pub is_dead: bool,
    pub runs: bool,
}

impl Referee {
    /// `is_stale` says that the reply is one that an earlier call got.
    pub fn delivered(&mut self, number: usize, request: &Request, reply: &Response, is_stale: bool) {
        let (place, scaler) = (Place::of(request), self.scaler(request));
        let tick = &mut self.ticks[number];
        if !is_stale && (reply.status < 400 || reply.status == 404) && reply.body != NEWER_STATE {
            *tick.open_calls.entry(place).or_default() -= 1;
        }
        match (place, request.method.as_str(), reply.status, scaler) {
            (Place::Overrides, "GET", 200, _) => self.read_overrides(number, reply),
            (Place::Overrides, "GET", 404, _) => tick.order = Some(Order::Nothing),
            (Place::State, "GET", 200, _) if tick.decided.is_none() => {
                tick.loaded = header(reply, "etag").map(String::from);
            }
            (Place::State, "PUT", 409 | 412, _)
                if tick.committed.is_none() && header(reply, "x-ms-error-code").is_some() =>
            {
                tick.lost_the_race = true;
                self.note("a lost race");
            }
            (Place::Workers, "GET", 200 | 404, _) if request.query("prefix").as_deref() == Some(BLOB_PREFIX) => {
                tick.pool.blobs = Some(blob_states(&String::from_utf8_lossy(&reply.body)));
                tick.pool.is_stale |= is_stale;
            }
            (Place::Workers, "GET", 401 | 403, _) => tick.pool.was_denied = true,
            (Place::TargetWrite, _, 400..500, Some(scaler)) => {
                // A plan's hourly cap means a wait of ten minutes, which a clock that is set back can start again.
                if String::from_utf8_lossy(&reply.body).contains("amount of scale changes") {
                    self.progress.excused.insert(scaler, tick.began + 1_260_000);
                }
                if scaler == 0 && tick.pool.removal_in_flight.take().is_some() {
                    tick.pool.was_refused = true;
                    self.note("a removal that was refused");
                }
            }
            (Place::Queue, _, 200, Some(scaler)) if is_for_namespace(request) => match active_count(&reply.body) {
                Some(depth) => _ = tick.depths.insert(scaler, depth),
                None => self.note("a reply of 200 with no depth"),
            },
            (_, _, 429, _) if is_for_namespace(request) => self.note("a throttled namespace"),
            (_, _, 401, _) if is_for_namespace(request) => self.note("a refused signature or token"),
            (Place::Queue, "GET", 200, Some(scaler)) => {
                if scaler == 0 && request.query("peekonly").is_some() {
                    tick.saw_waiting =
                        Some(String::from_utf8_lossy(&reply.body).matches("<QueueMessage>").count() as u64);
                }
                if let Some(depth) = header(reply, "x-ms-approximate-messages-count") {
                    tick.depths.insert(scaler, depth.parse().unwrap());
                }
            }
            // Only the first target has pods or is Flexible, and those lists name no target in their path.
            (Place::Target, "GET", 200, _) => {
                let lists_instances = ["/virtualMachines", "/pods"].iter().any(|end| request.url.path().ends_with(end));
                tick.pool.is_stale |= is_stale && lists_instances && scaler.unwrap_or(0) == 0;
                self.read_target(number, scaler, request, reply);
            }
            _ => {}
        }
    }

    fn read_overrides(&mut self, number: usize, reply: &Response) {
        let document: Value = serde_json::from_slice(&reply.body).unwrap();
        let given = &document["scalers"]["s0"];
        let store_time = jiff::fmt::rfc2822::parse(header(reply, "date").unwrap()).unwrap().timestamp();
        // After a jump of the store's clock, a process that cannot load the state may still go by the old one.
        let outlasts_the_tick = given["until"].as_str().is_none_or(|until| {
            let left = until.parse::<jiff::Timestamp>().unwrap().as_second() - store_time.as_second();
            left > 30 && self.disturbed.is_none()
        });
        let order = match (&given["pause"], given["pin"].as_u64()) {
            (_, Some(count)) => Order::Pin(count as u32),
            (Value::Null, _) => Order::Nothing,
            _ if !outlasts_the_tick => Order::Nothing,
            (direction, _) => Order::Pause { stops_in: direction != "out", stops_out: direction != "in" },
        };
        if order != Order::Nothing {
            self.note("a tick under an override");
        }
        self.ticks[number].order = Some(order);
    }

    fn read_target(&mut self, number: usize, scaler: Option<usize>, request: &Request, reply: &Response) {
        let path = request.url.path();
        let body: Value = serde_json::from_slice(&reply.body).unwrap();
        let tick = &mut self.ticks[number];
        let mut dead = None;
        if path.ends_with("/virtualMachines") {
            // A Flexible set's own list tells only which VMs are protected. Its group's list tells the rest.
            if items(&body["value"]).any(|vm| vm["properties"]["osProfile"].is_null()) {
                return;
            }
            let machines: Vec<Instance> = items(&body["value"]).map(machine).collect();
            let count = machines.iter().filter(|machine| machine.is_dead).count() as u32;
            let on_earlier_pages = tick.dead.get(&scaler.unwrap_or(0)).filter(|_| request.query("skip").is_some());
            dead = Some(count + on_earlier_pages.unwrap_or(&0));
            if scaler.unwrap_or(0) == 0 {
                tick.pool.instances = machines;
            }
        } else if path.ends_with("/pods") {
            tick.pool.instances = items(&body["items"]).map(pod).collect();
        } else if path.ends_with("/instanceView") {
            let mut summary = items(&body["virtualMachine"]["statusesSummary"]);
            let failed = summary.find(|status| status["code"] == "ProvisioningState/failed");
            dead = Some(failed.map_or(0, |status| status["count"].as_u64().unwrap() as u32));
        } else if let (Some(scaler), Some(count)) = (scaler, count_in(path, &body)) {
            // A write rests on the first read. If a later one differs, the write's precondition refuses it.
            tick.counts.entry(scaler).or_insert(count);
        }
        if let Some(dead) = dead {
            let most = tick.dead.entry(scaler.unwrap_or(0)).or_default();
            *most = dead.max(*most);
            if dead > 0 {
                self.note("a read that shows a failed or evicted VM");
            }
        }
    }
}

/// A wake writes the state once before it reads anything. That write is no commit, and holds no decision.
pub fn announces_wake(request: &Request) -> bool {
    #[derive(Deserialize)]
    struct State {
        waking: Option<IgnoredAny>,
    }
    serde_json::from_slice::<State>(&request.body).unwrap().waking.is_some()
}

fn header<'a>(reply: &'a Response, name: &str) -> Option<&'a str> {
    reply.headers.iter().find(|(key, _)| *key == name).map(|(_, value)| value.as_str())
}

pub fn items(list: &Value) -> impl Iterator<Item = &Value> {
    list.as_array().into_iter().flatten()
}

fn machine(vm: &Value) -> Instance {
    let properties = &vm["properties"];
    let statuses = &properties["instanceView"]["statuses"];
    let has = |start| items(statuses).any(|status| status["code"].as_str().unwrap().starts_with(start));
    Instance {
        name: properties["osProfile"]["computerName"].as_str().unwrap().to_lowercase(),
        id: vm["instanceId"].as_str().or(vm["name"].as_str()).unwrap().into(),
        is_going: properties["provisioningState"] == "Deleting",
        is_dead: has("PowerState/deallocated") || has("ProvisioningState/failed"),
        runs: has("PowerState/running"),
    }
}

fn pod(pod: &Value) -> Instance {
    let name = pod["metadata"]["name"].as_str().unwrap();
    Instance { name: name.into(), id: name.into(), is_going: false, is_dead: false, runs: true }
}

fn text_after<'a>(xml: &'a str, start: &str) -> Option<&'a str> {
    Some(xml.split_once(start)?.1.split_once('<')?.0)
}

fn blob_states(listing: &str) -> BTreeMap<String, String> {
    let entry = |blob| Some((text_after(blob, BLOB_PREFIX)?.into(), text_after(blob, "<state>")?.into()));
    listing.split("<Blob>").skip(1).filter_map(entry).collect()
}

/// The depth in a reply of Service Bus. A topic's count is none, since its messages are in its subscriptions.
fn active_count(body: &[u8]) -> Option<u64> {
    let text = str::from_utf8(body).ok().filter(|text| !text.contains("<TopicDescription"))?;
    text_after(text, "ActiveMessageCount>")?.parse().ok()
}

fn count_in(path: &str, body: &Value) -> Option<u32> {
    let at = |place| body.pointer(place).and_then(Value::as_u64).map(|count| count as u32);
    match body["kind"].as_str() {
        // Executions are judged by the true number, when they start.
        _ if path.ends_with("/executions") || path.ends_with("/work/jobs") => Some(0),
        _ if body["properties"]["runningStatus"] == "Stopped" => Some(0),
        Some("Scale" | "Deployment" | "StatefulSet") => at("/spec/replicas").or(Some(0)),
        _ => at("/sku/capacity").or(at("/properties/count")).or(at("/properties/template/scale/minReplicas")),
    }
}
