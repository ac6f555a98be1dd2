//! The real transport: pooled connections, no redirects, and roots that work on an image with no CA store.

use std::collections::HashMap;
use std::error::Error;
use std::sync::{Arc, Mutex, OnceLock, PoisonError};
use std::time::Duration;

use async_trait::async_trait;
use bytes::Bytes;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;
use rustls::{ClientConfig, RootCertStore};

use super::http::{MIB, Request, Route, Transport, is_loopback};

/// Clients are built on first use, because loading the system's roots costs more than a whole quiet tick.
#[derive(Default)]
pub struct Network {
    clients: Mutex<HashMap<Flavour, reqwest::Client>>,
    roots: OnceLock<RootCertStore>,
}

#[derive(PartialEq, Eq, Hash)]
struct Flavour {
    tls: bool,
    direct: bool,
    authority: Option<Arc<[u8]>>,
    /// A connection keeps the buffer of its largest reply, so the state blob must not wander through the queues' pool.
    max_bytes: usize,
}

impl Network {
    fn client(&self, request: &Request) -> Result<reqwest::Client, String> {
        let tls = request.url.scheme() == "https";
        // A proxy would read a plain request's credentials, and cannot reach this machine's loopback.
        let direct = request.route == Route::Direct || !tls || is_loopback(&request.url);
        let authority = if let Route::Trusting(pem) = &request.route { Some(pem.clone()) } else { None };
        let key = Flavour { tls, direct, authority, max_bytes: request.max_bytes };
        let mut clients = self.clients.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some(client) = clients.get(&key) {
            return Ok(client.clone());
        }
        let mut roots = RootCertStore::empty();
        match &key.authority {
            Some(pem) => _ = roots.add_parsable_certificates(CertificateDer::pem_slice_iter(pem).flatten()),
            None if tls => {
                roots = self.roots.get_or_init(|| roots_with(rustls_native_certs::load_native_certs().certs)).clone()
            }
            None => {}
        }
        let client = build(roots, direct).map_err(|error| causes(&*error))?;
        clients.insert(key, client.clone());
        Ok(client)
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
        // reqwest keeps `x-identity-header` across a redirect.
        .redirect(reqwest::redirect::Policy::none())
        .retry(reqwest::retry::never())
        // Azure's load balancers drop idle connections silently after four minutes.
        .pool_idle_timeout(Duration::from_secs(90))
        .user_agent(concat!("queue-scaler/", env!("CARGO_PKG_VERSION")));
    Ok(if direct { builder.no_proxy() } else { builder }.build()?)
}

#[async_trait]
impl Transport for Network {
    async fn send(&self, request: &Request) -> Result<http::Response<Bytes>, String> {
        let server = || request.url.origin().ascii_serialization();
        let failed = |error: reqwest::Error| format!("no answer from {}: {}", server(), causes(&error.without_url()));
        let mut outgoing = reqwest::Request::new(request.method.clone(), request.url.clone());
        *outgoing.headers_mut() = request.headers.clone();
        *outgoing.body_mut() = (!request.body.is_empty()).then(|| request.body.clone().into());
        let mut incoming = self.client(request)?.execute(outgoing).await.map_err(failed)?;

        let mut reply = http::Response::new(());
        *reply.status_mut() = incoming.status();
        *reply.headers_mut() = std::mem::take(incoming.headers_mut());
        let announced = incoming.content_length().and_then(|length| usize::try_from(length).ok());
        let mut body = Vec::with_capacity(announced.filter(|length| *length <= request.max_bytes).unwrap_or(0));
        while let Some(chunk) = incoming.chunk().await.map_err(failed)? {
            if body.len() + chunk.len() > request.max_bytes {
                return Err(format!(
                    "the reply from {} is over the limit of {} MiB",
                    server(),
                    request.max_bytes / MIB
                ));
            }
            body.extend_from_slice(&chunk);
        }
        Ok(reply.map(|()| body.into()))
    }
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
