//! The floor: the SDK's `get_metadata` on a pooled client, and nothing else.

use std::sync::Arc;

use azure_core_legacy as sdk;
use azure_storage::{CloudLocation, StorageCredentials};
use azure_storage_queues::{QueueClient, QueueServiceClientBuilder};
use bytes::Bytes;
use http_body_util::{BodyExt, Empty};
use hyper_util::client::legacy::Client;
use hyper_util::client::legacy::connect::HttpConnector;
use hyper_util::rt::TokioExecutor;

#[derive(Debug)]
struct Pooled(Client<HttpConnector, Empty<Bytes>>);

#[async_trait::async_trait]
impl sdk::HttpClient for Pooled {
    async fn execute_request(&self, request: &sdk::Request) -> sdk::Result<sdk::Response> {
        let outgoing =
            request.headers().iter().fold(http::Request::get(request.url().as_str()), |get, (name, value)| {
                get.header(name.as_str(), value.as_str())
            });
        let reply = self.0.request(outgoing.body(Empty::new()).expect("a request")).await.expect("an answer");
        assert!(reply.status().is_success(), "{}", reply.status());
        let mut headers = sdk::headers::Headers::new();
        reply.headers().iter().for_each(|(name, value)| {
            headers.insert(name.as_str().to_owned(), value.to_str().expect("text").to_owned())
        });
        let body = reply.collect().await.expect("a body").to_bytes();
        Ok(sdk::Response::new(sdk::StatusCode::Ok, headers, Box::pin(futures::stream::iter([Ok(body)]))))
    }
}

pub struct Floor {
    runtime: tokio::runtime::Runtime,
    queues: Vec<QueueClient>,
}

impl Floor {
    pub fn new(origin: &str, token: String, size: usize) -> Self {
        let transport =
            sdk::TransportOptions::new(Arc::new(Pooled(Client::builder(TokioExecutor::new()).build_http())));
        let location = CloudLocation::Custom { account: String::new(), uri: format!("{origin}/queue") };
        let builder = QueueServiceClientBuilder::with_location(location, StorageCredentials::bearer_token(token));
        let service =
            builder.client_options(sdk::ClientOptions::new(transport).retry(sdk::RetryOptions::none())).build();
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build().expect("a runtime");
        Self { runtime, queues: (0..size).map(|number| service.queue_client(format!("queue-{number}"))).collect() }
    }

    /// Reads every queue once, on the calling thread.
    pub fn read_all(&self) {
        self.runtime.block_on(async {
            for queue in &self.queues {
                queue.get_metadata().await.expect("a depth");
            }
        });
    }
}
