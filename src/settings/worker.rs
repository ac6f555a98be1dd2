//! The settings that `work` and `supervise` read: the scaler's own, without its target, its policy or its state.

use std::sync::Arc;

use super::app::{self, WorkerWide};
use super::connection::Connections;
use super::keys::keys;
use super::kinds::*;
use super::names::{Group, Names, is_scaler_name};
use super::queues::{Accounts, QueueRef};
use super::reader::Reader;
use super::{Vars, choose_scaler, prefix};
use crate::azure::storage::Account;

keys! {
    queue: Option<QueueList>;
    connection: Option<ConnectionName>;
    concurrency: Count = "1";
    drain: Flag = "false";
}

pub struct WorkerSettings {
    pub app: WorkerWide,
    pub scaler: String,
    /// Empty unless the worker takes messages itself.
    pub queues: Vec<QueueRef>,
    pub accounts: Vec<Arc<Account>>,
    pub concurrency: u32,
}

impl WorkerSettings {
    pub fn read(vars: &Vars, wanted: Option<&str>, takes_messages: bool) -> Result<Self, String> {
        let names = Names::sort(vars);
        let scaler = match wanted {
            Some(name) if !is_scaler_name(name) => {
                return Err("--scaler takes a scaler's name: up to 64 letters, digits and single underscores".into());
            }
            // A worker that serves one scaler may be given its settings without that scaler's name in them.
            Some(name) if names.scalers.is_empty() || name.eq_ignore_ascii_case("default") => name.to_lowercase(),
            _ => choose_scaler(&names, wanted)?,
        };
        let group = names.merged(&scaler, names.scalers.get(&scaler).unwrap_or(&Group::default()));
        let mut reader = Reader { vars, given: &group.given, prefix: prefix(&scaler), errors: group.errors };
        let values: Values = reader.values(&KEYS);
        if takes_messages && !group.given.contains_key("QUEUE") {
            reader.errors.push(format!("{} is not set; give a queue's name or URL", reader.name("QUEUE")));
        }

        let mut app_reader = Reader::new(vars, &names.app, "SCALER_".into());
        let (basis, app) = app::read_for_worker(&mut app_reader, values.drain.0);
        let connections = Connections { vars, cloud: basis.cloud, identity: &basis.identity };
        let mut accounts = Accounts::new(&connections);
        let entries = values.queue.filter(|_| takes_messages).map_or_else(Vec::new, |entries| entries.0);
        let resolve = |entry| accounts.resolve(entry, values.connection.as_ref().map(|name| name.0.as_str()));
        let queues = reader.check(entries.into_iter().map(resolve).collect());

        let errors = [app_reader.errors, reader.errors].concat();
        let (app, queues) = app.zip(queues).filter(|_| errors.is_empty()).ok_or_else(|| errors.join("; "))?;
        Ok(Self { app, scaler, queues, accounts: accounts.all, concurrency: values.concurrency.0 })
    }
}
