//! Sends requests over the real network, on pooled connections and in bounded memory. It follows no redirect, and
//! carries its own CA roots, because the host's image may have none.

use std::collections::HashMap;
use std::error::Error;
use std::sync::{Arc, Mutex, OnceLock, PoisonError, Weak};

use async_trait::async_trait;
use bytes::Bytes;
use http::HeaderValue;
use http::header::{ACCEPT, USER_AGENT};
use http_body_util::{BodyExt, Full};
use hyper::body::{Body as _, Incoming};
use hyper_util::client::proxy::matcher::Matcher;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};
use tokio::sync::Semaphore;

use super::body::Body;
use super::connections::{Connections, PRODUCT};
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

/// Pools are built on first use, because loading the system's roots costs more than a whole quiet tick.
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
    connections: Option<Arc<Connections>>,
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
            connections: None,
            buffer_growth: 0,
            large_replies: Semaphore::new(LARGE_REPLIES_AT_ONCE).into(),
            ramps: HashMap::new(),
        };
        use_it(
            self.pools.lock().unwrap_or_else(PoisonError::into_inner).entry(PoolKey::of(request)).or_insert_with(new),
        )
    }

    fn connections_and_ramp(&self, request: &Request) -> Result<(Arc<Connections>, Arc<Ramp>), String> {
        self.with_pool(request, |pool| {
            let connections = match &pool.connections {
                Some(connections) => connections,
                None => pool.connections.insert(self.new_connections(&PoolKey::of(request))?.into()),
            };
            let known = pool.ramps.entry(request.url.origin()).or_default();
            let ramp = known.upgrade().unwrap_or_else(|| Arc::new(Ramp::new()));
            *known = Arc::downgrade(&ramp);
            Ok((connections.clone(), ramp))
        })
    }

    fn new_connections(&self, key: &PoolKey) -> Result<Connections, String> {
        let mut roots = RootCertStore::empty();
        match &key.authority {
            Some(pem) => _ = roots.add_parsable_certificates(CertificateDer::pem_slice_iter(pem).flatten()),
            None if key.tls => {
                roots = self.roots.get_or_init(|| roots_with(rustls_native_certs::load_native_certs().certs)).clone()
            }
            None => {}
        }
        Ok(Connections::new(tls(roots).map_err(|error| causes(&error))?, (!key.direct).then(Matcher::from_env)))
    }

    async fn collect(&self, request: &Request, mut incoming: Incoming) -> Result<Bytes, String> {
        let announced = incoming.size_hint().exact().and_then(|length| usize::try_from(length).ok());
        // When text is dropped on the way, the announced length does not tell how much will be kept.
        let expected = announced.filter(|_| request.omits_after.is_none()).unwrap_or(0).min(request.max_bytes);
        let (mut body, mut received, mut turn) = (Body::new(request.omits_after), 0, None);
        loop {
            if turn.is_none() && expected.max(body.kept_bytes()) > LARGE_REPLY_BYTES {
                turn = Some(self.with_pool(request, |pool| pool.large_replies.clone()).acquire_owned().await);
            }
            let Some(frame) = incoming.frame().await else { break };
            let Ok(chunk) = frame.map_err(|error| no_answer(request, &error))?.into_data() else { continue };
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
                    (pool.connections, pool.buffer_growth) = (None, 0);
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

pub(super) fn tls(roots: RootCertStore) -> Result<ClientConfig, rustls::Error> {
    let builder = ClientConfig::builder_with_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()));
    Ok(builder.with_safe_default_protocol_versions()?.with_root_certificates(roots).with_no_client_auth())
}

#[async_trait]
impl Transport for Network {
    async fn send(&self, request: &Request) -> Result<http::Response<Bytes>, String> {
        let (connections, ramp) = self.connections_and_ramp(request)?;
        // Preparing a burst's requests together, before they wait for their turns, takes less CPU than preparing each
        // one after the process has slept.
        let sent = connections.send(outgoing(request)?);
        // Holding the pool while a large reply waits would keep its connections and their buffers after it was closed.
        drop(connections);
        let _turn = ramp.turn().await;
        let (head, incoming) = sent.await.map_err(|error| no_answer(request, &error))?.into_parts();
        ramp.let_replies_gather();
        Ok(http::Response::from_parts(head, self.collect(request, incoming).await?))
    }
}

fn outgoing(request: &Request) -> Result<http::Request<Full<Bytes>>, String> {
    let mut outgoing = http::Request::new(Full::new(request.body.clone()));
    *outgoing.method_mut() = request.method.clone();
    *outgoing.uri_mut() = request.url.as_str().parse().map_err(|error| no_answer(request, &error))?;
    let headers = outgoing.headers_mut();
    headers.clone_from(&request.headers);
    headers.entry(ACCEPT).or_insert(const { HeaderValue::from_static("*/*") });
    headers.entry(USER_AGENT).or_insert(const { HeaderValue::from_static(PRODUCT) });
    Ok(outgoing)
}

fn no_answer(request: &Request, error: &(dyn Error + 'static)) -> String {
    format!("no answer from {}: {}", request.url.origin().ascii_serialization(), causes(error))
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
