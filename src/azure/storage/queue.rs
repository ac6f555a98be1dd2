//! Reads queues. It must never create one, or dequeue, decode or keep a message.

use std::sync::Arc;

use azure_storage::CloudLocation;
use azure_storage_queues::{QueueServiceClient, QueueServiceClientBuilder};

use super::Account;
use super::bridge::{Bridge, unwrap_error};
use crate::azure::http::MIB;
use crate::azure::{Azure, Failure, Fault};

const ROLE: &str = "Storage Queue Data Reader";
/// A peek carries 32 bodies of 64 KiB, which XML escaping can make six times as long.
const MOST_REPLY_BYTES: usize = 13 * MIB;

pub struct Queues {
    account: Arc<Account>,
    client: QueueServiceClient,
}

impl Queues {
    pub fn new(azure: &Azure, account: Arc<Account>) -> Self {
        let (http, tokens) = (azure.http.clone(), azure.tokens.clone());
        let bridge = Bridge { http, tokens, account: account.clone(), role: ROLE, most_bytes: MOST_REPLY_BYTES };
        let (options, credentials) = bridge.into_sdk();
        let location = CloudLocation::Custom { account: String::new(), uri: account.url.to_string() };
        let client = QueueServiceClientBuilder::with_location(location, credentials).client_options(options).build();
        Self { account, client }
    }

    /// Counts every message: waiting, in flight and delayed.
    pub async fn depth(&self, name: &str) -> Result<u64, Failure> {
        match self.client.queue_client(name).get_metadata().await {
            Ok(metadata) => Ok(metadata.approximate_messages_count as u64),
            Err(error) => {
                Err(self.explain(unwrap_error(&error, "queue metadata with a message count").0, "reading queue", name))
            }
        }
    }

    fn explain(&self, failure: Failure, doing: &str, name: &str) -> Failure {
        let failure = failure.during(&format!("{doing} {}", self.account.address(name)));
        match failure.fault {
            Fault::Missing => failure.advise(&format!(
                "The scaler never creates a queue: check the name, or run `az storage queue create --name {name}` for that account."
            )),
            _ => failure,
        }
    }
}
