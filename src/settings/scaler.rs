//! The settings of one scaler: what it reads, and what it scales.

use serde::{Deserialize, Serialize};

use super::fields::Fields;
use super::queues::{self, Accounts, QueueRef};
use super::{connection, policy, values};
use crate::azure::identity::Selector;
use crate::azure::target::{ResourceId, Target};
use crate::scaling::Policy;

#[derive(Default, Serialize, Deserialize)]
pub struct Raw {
    queue: Option<String>,
    connection: Option<String>,
    target: Option<String>,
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
    let (queues, target, policy) = (queues?, target?, policy?);

    let key = target.as_ref().map_or_else(|| format!("none/{name}"), |target| target.to_string().to_lowercase());
    let addresses: Vec<String> = queues.iter().map(|queue| accounts.all[queue.account].address(&queue.name)).collect();
    let measure = format!("{addresses:?} {}", policy.measure());
    let scaler = Scaler { name: name.into(), queues, target, policy, dry_run, key, fingerprint: fnv(&measure) };
    fields.errors.is_empty().then_some(scaler)
}

fn target(fields: &mut Fields, raw: &Raw, identity: &Selector) -> Option<Option<Target>> {
    let id = fields.required("TARGET", &raw.target, "the resource ID to scale, or none to only advise", |text| {
        (!text.eq_ignore_ascii_case("none")).then(|| ResourceId::parse(text)).transpose()
    });
    let client_id = fields.optional("TARGET_CLIENT_ID", &raw.target_client_id, values::id);
    let api_version = fields.optional("TARGET_API_VERSION", &raw.target_api_version, values::api_version);
    let identity = client_id.map_or_else(|| identity.clone(), Selector::ClientId);
    Some(id?.map(|id| Target { id, api_version, identity }))
}

/// FNV-1a. The standard library's hashers may change between releases, and this value is stored.
fn fnv(text: &str) -> u32 {
    text.bytes().fold(0x811c_9dc5, |hash, byte| (hash ^ u32::from(byte)).wrapping_mul(0x0100_0193))
}
