//! The settings of one scaler: what it reads, and what it scales.

use std::collections::BTreeSet;

use serde::{Deserialize, Serialize};

use super::fields::Fields;
use super::queues::{self, Accounts, QueueRef};
use super::{connection, policy, values};
use crate::azure::identity::Selector;
use crate::azure::targets::{ResourceId, Target, Workload};
use crate::scaling::Policy;
use crate::state::fingerprint;

#[derive(Default, Serialize, Deserialize)]
pub struct Raw {
    queue: Option<String>,
    connection: Option<String>,
    target: Option<String>,
    workload: Option<String>,
    allow_restarts: Option<String>,
    target_client_id: Option<String>,
    target_api_version: Option<String>,
    dry_run: Option<String>,
}

pub struct Scaler {
    pub name: String,
    pub queues: Vec<QueueRef>,
    /// `None` only advises, against a remembered count.
    pub target: Option<Target>,
    pub policy: Policy,
    pub dry_run: bool,
    /// Names its memory. That follows the target, so renaming a scaler loses nothing.
    pub key: String,
    /// Changes when past observations stop speaking for the present settings.
    pub fingerprint: u32,
}

pub fn read(name: &str, fields: &mut Fields, accounts: &mut Accounts, identity: &Selector) -> Option<Scaler> {
    let raw: Raw = fields.raw();
    let entries = fields.required("QUEUE", &raw.queue, "a queue's name or URL", queues::parse);
    let connection = fields.optional("CONNECTION", &raw.connection, connection::name);
    let resolve = |entry| accounts.resolve(entry, connection.as_deref());
    let queues: Option<Vec<QueueRef>> =
        entries.and_then(|entries| fields.check(entries.into_iter().map(resolve).collect()));
    let target = target(fields, &raw, identity);
    let policy = policy::read(fields);
    let dry_run = fields.optional("DRY_RUN", &raw.dry_run, values::boolean) == Some(true);
    let (queues, target, policy) = (queues?, target?, policy?.0);

    let key = target.as_ref().map_or_else(|| format!("none/{name}"), |target| target.to_string().to_lowercase());
    let addresses: BTreeSet<_> =
        queues.iter().map(|queue| (accounts.all[queue.account].address(&queue.name), queue.is_prefix)).collect();
    let measure = format!("{addresses:?} {}", policy.measure());
    let scaler = Scaler { name: name.into(), queues, target, policy, dry_run, key, fingerprint: fingerprint(&measure) };
    fields.errors.is_empty().then_some(scaler)
}

fn target(fields: &mut Fields, raw: &Raw, identity: &Selector) -> Option<Option<Target>> {
    let id = fields.required("TARGET", &raw.target, "the resource ID to scale, or none to only advise", |text| {
        (!text.eq_ignore_ascii_case("none")).then(|| ResourceId::parse(text)).transpose()
    });
    let client_id = fields.optional("TARGET_CLIENT_ID", &raw.target_client_id, values::id);
    let api_version = fields.optional("TARGET_API_VERSION", &raw.target_api_version, values::api_version);
    let identity = client_id.map_or_else(|| identity.clone(), Selector::ClientId);
    let workload = fields.optional("WORKLOAD", &raw.workload, Workload::parse);
    let allow_restarts = fields.optional("ALLOW_RESTARTS", &raw.allow_restarts, values::boolean) == Some(true);

    let id = id?;
    let profile = id.as_ref().map(|id| id.kind.profile());
    match (profile.is_some_and(|profile| profile.holds_workloads), raw.workload.is_some()) {
        (true, false) => {
            fields.errors.push(format!("{} is not set; a cluster needs namespace/kind/name", fields.name("WORKLOAD")))
        }
        (false, true) if profile.is_some() => fields
            .errors
            .push(format!("{} is set, but the target is not an AKS cluster; remove it", fields.name("WORKLOAD"))),
        _ => {}
    }
    if let Some(profile) = profile.filter(|profile| profile.restarts_replicas && !allow_restarts) {
        let (label, name) = (profile.label, fields.name("ALLOW_RESTARTS"));
        fields.errors.push(format!(
            "each change to a {label} replaces every replica, busy or not; set {name}=true to accept that"
        ));
    }
    Some(id.map(|id| Target { id, workload, api_version, identity }))
}
