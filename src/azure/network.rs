//! Sends requests over the real network, on pooled connections and in bounded memory. It follows no redirect, and
//! carries its own CA roots, because the host's image may have none.

use std::collections::HashMap;
use std::error::Error;
use std::sync::{Arc, Mutex, OnceLock, PoisonError, Weak};
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};
use tokio::sync::Semaphore;

use super::body::Body;
use super::http::{MIB, Request, Route, Transport, is_loopback};
use super::ramp::Ramp;

/// A reply that keeps more bytes than this is large, and only a few large ones are collected at a time. That bounds
/// memory when dozens of replies are each near their size limit, and a small reply never waits for them. The figure
/// is low because each reply that waits holds a few times as much in its connection's buffers.
const LARGE_REPLY_BYTES: usize = 32 << 10;
const LARGE_REPLIES_AT_ONCE: usize = 3;
/// A connection's read buffer grows to fit its replies, from the first of these sizes to the second, and never shrinks.
const READ_BUFFER_BYTES: (usize, usize) = (16 << 10, 512 << 10);
/// Once a pool's buffers may have grown by this much, its connections are closed to give that memory back.
const MAX_BUFFER_GROWTH: usize = 16 * MIB;

/// Clients are built on first use, because loading the system's roots costs more than a whole quiet tick.
#[derive(Default)]
pub struct Network {
    pools: Mutex<HashMap<PoolKey, Pool>>,
    roots: OnceLock<RootCertStore>,
}

/// Requests share connections only if they agree on all of this.
#[derive(PartialEq, Eq, Hash)]
struct PoolKey {
    tls: bool,
    direct: bool,
    authority: Option<Arc<[u8]>>,
    /// This keeps the state blob apart from the queues, so that its size grows the buffer of only one connection.
    max_bytes: usize,
}

struct Pool {
    /// `None` until it is needed, and again after its connections were closed.
    client: Option<reqwest::Client>,
    buffer_growth: usize,
    large_replies: Arc<Semaphore>,
    /// A server's ramp lasts only while requests to it are under way, so each burst starts narrow again.
    ramps: HashMap<url::Origin, Weak<Ramp>>,
}

impl PoolKey {
    fn of(request: &Request) -> Self {
        let tls = request.url.scheme() == "https";
        // A proxy would read a plain request's credentials, and cannot reach this machine's loopback.
        let direct = request.route == Route::Direct || !tls || is_loopback(&request.url);
        let authority = if let Route::Trusting(pem) = &request.route { Some(pem.clone()) } else { None };
        Self { tls, direct, authority, max_bytes: request.max_bytes }
    }
}

impl Network {
    fn with_pool<T>(&self, request: &Request, use_it: impl FnOnce(&mut Pool) -> T) -> T {
        let new = || Pool {
            client: None,
            buffer_growth: 0,
            large_replies: Semaphore::new(LARGE_REPLIES_AT_ONCE).into(),
            ramps: HashMap::new(),
        };
        use_it(
            self.pools.lock().unwrap_or_else(PoisonError::into_inner).entry(PoolKey::of(request)).or_insert_with(new),
        )
    }

    fn client_and_ramp(&self, request: &Request) -> Result<(reqwest::Client, Arc<Ramp>), String> {
        self.with_pool(request, |pool| {
            let client = match &pool.client {
                Some(client) => client,
                None => pool.client.insert(self.new_client(&PoolKey::of(request))?),
            };
            let known = pool.ramps.entry(request.url.origin()).or_default();
            let ramp = known.upgrade().unwrap_or_else(|| Arc::new(Ramp::new()));
            *known = Arc::downgrade(&ramp);
            Ok((client.clone(), ramp))
        })
    }

    fn new_client(&self, key: &PoolKey) -> Result<reqwest::Client, String> {
        let mut roots = RootCertStore::empty();
        match &key.authority {
            Some(pem) => _ = roots.add_parsable_certificates(CertificateDer::pem_slice_iter(pem).flatten()),
            None if key.tls => {
                roots = self.roots.get_or_init(|| roots_with(rustls_native_certs::load_native_certs().certs)).clone()
            }
            None => {}
        }
        build(roots, key.direct).map_err(|error| causes(&*error))
    }

    async fn collect(&self, request: &Request, mut incoming: reqwest::Response) -> Result<Bytes, String> {
        let announced = incoming.content_length().and_then(|length| usize::try_from(length).ok());
        // When text is dropped on the way, the announced length does not tell how much will be kept.
        let expected = announced.filter(|_| request.omits_after.is_none()).unwrap_or(0).min(request.max_bytes);
        let (mut body, mut received, mut turn) = (Body::new(request.omits_after), 0, None);
        loop {
            if turn.is_none() && expected.max(body.kept_bytes()) > LARGE_REPLY_BYTES {
                turn = Some(self.with_pool(request, |pool| pool.large_replies.clone()).acquire_owned().await);
            }
            let Some(chunk) = incoming.chunk().await.map_err(|error| no_answer(request, error))? else { break };
            if received == 0 {
                body.reserve(expected);
            }
            received += chunk.len();
            if received > request.max_bytes {
                let (server, limit) = (request.url.origin().ascii_serialization(), request.max_bytes / MIB);
                return Err(format!("the reply from {server} is over the limit of {limit} MiB"));
            }
            body.push(&chunk);
        }
        self.note_buffer_growth(request, received);
        Ok(body.into_bytes())
    }

    fn note_buffer_growth(&self, request: &Request, received: usize) {
        let (smallest, largest) = READ_BUFFER_BYTES;
        if received > smallest {
            self.with_pool(request, |pool| {
                pool.buffer_growth += received.min(largest);
                if pool.buffer_growth > MAX_BUFFER_GROWTH {
                    // Requests that are under way keep their connections until they end.
                    (pool.client, pool.buffer_growth) = (None, 0);
                }
            });
        }
    }
}

fn roots_with(system: Vec<CertificateDer>) -> RootCertStore {
    let mut roots = RootCertStore { roots: webpki_roots::TLS_SERVER_ROOTS.to_vec() };
    roots.add_parsable_certificates(system);
    roots
}

fn build(roots: RootCertStore, direct: bool) -> Result<reqwest::Client, Box<dyn Error>> {
    let tls = ClientConfig::builder_with_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()))
        .with_safe_default_protocol_versions()?
        .with_root_certificates(roots)
        .with_no_client_auth();
    let builder = reqwest::Client::builder()
        .tls_backend_preconfigured(tls)
        // reqwest would send the secret in `x-identity-header` on to wherever a redirect points.
        .redirect(reqwest::redirect::Policy::none())
        .retry(reqwest::retry::never())
        // Azure's load balancers drop an idle connection silently after four minutes, so ours are closed before that.
        .pool_idle_timeout(Duration::from_secs(90))
        .user_agent(concat!("queue-scaler/", env!("CARGO_PKG_VERSION")));
    Ok(if direct { builder.no_proxy() } else { builder }.build()?)
}

#[async_trait]
impl Transport for Network {
    async fn send(&self, request: &Request) -> Result<http::Response<Bytes>, String> {
        let mut outgoing = reqwest::Request::new(request.method.clone(), request.url.clone());
        *outgoing.headers_mut() = request.headers.clone();
        *outgoing.body_mut() = (!request.body.is_empty()).then(|| request.body.clone().into());
        let (client, ramp) = self.client_and_ramp(request)?;
        // Nothing is sent until this is awaited. Preparing a burst's requests together, before they wait for their
        // turns, takes less CPU than preparing each one after the process has slept.
        let sent = client.execute(outgoing);
        // Holding the client while a large reply waits would keep a closed pool's connections, and their buffers.
        drop(client);
        let _turn = ramp.turn().await;
        let mut incoming = sent.await.map_err(|error| no_answer(request, error))?;
        ramp.let_replies_gather();

        let mut reply = http::Response::new(Bytes::new());
        *reply.status_mut() = incoming.status();
        *reply.headers_mut() = std::mem::take(incoming.headers_mut());
        *reply.body_mut() = self.collect(request, incoming).await?;
        Ok(reply)
    }
}

fn no_answer(request: &Request, error: reqwest::Error) -> String {
    format!("no answer from {}: {}", request.url.origin().ascii_serialization(), causes(&error.without_url()))
}

/// The innermost cause is the one that says what happened: `Connection refused`, `UnknownIssuer`.
fn causes(error: &(dyn Error + 'static)) -> String {
    std::iter::successors(Some(error), |error| (*error).source()).last().unwrap_or(error).to_string()
}

#[cfg(test)]
mod tests {
    #[test]
    fn the_roots_that_azure_uses_are_bundled() {
        let bundled = |name: &str| {
            super::roots_with(Vec::new()).roots.iter().any(|root| String::from_utf8_lossy(&root.subject).contains(name))
        };
        assert!(bundled("DigiCert Global Root G2") && bundled("Microsoft RSA Root Certificate Authority 2017"));
    }
}
