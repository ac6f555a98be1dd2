//! A pool of HTTP/1.1 connections, each either direct or tunnelled through a proxy.
//!
//! This is hyper's own client, with no layer above it. So it follows no redirect, which would hand the secret in
//! `x-identity-header` to another server, and a request takes about a tenth less CPU than through reqwest.

use std::sync::{Arc, OnceLock};
use std::time::Duration;

use bytes::Bytes;
use http::header::{HeaderMap, HeaderValue, USER_AGENT};
use http_body_util::Full;
use hyper_rustls::HttpsConnector;
use hyper_util::client::legacy::connect::proxy::Tunnel;
use hyper_util::client::legacy::connect::{Connect, HttpConnector};
use hyper_util::client::legacy::{Client, ResponseFuture};
use hyper_util::client::proxy::matcher::{Intercept, Matcher};
use hyper_util::rt::{TokioExecutor, TokioTimer};
use rustls::ClientConfig;

pub const PRODUCT: &str = concat!("queue-scaler/", env!("CARGO_PKG_VERSION"));
/// Azure's load balancers drop an idle connection silently after four minutes, so ours are closed before that.
const MAX_IDLE_TIME: Duration = Duration::from_secs(90);
/// A connection whose other end is gone is found by three probes this far apart, and not by a request that hangs.
const PROBE_SPACING: Duration = Duration::from_secs(15);

type Direct = HttpsConnector<HttpConnector>;

pub struct Connections {
    tls: Arc<ClientConfig>,
    proxies: Option<Matcher>,
    direct: Client<Direct, Full<Bytes>>,
    /// Only HTTPS goes through a proxy, and the environment can name only one for that.
    tunnelled: OnceLock<Client<HttpsConnector<Tunnel<Direct>>, Full<Bytes>>>,
}

impl Connections {
    pub fn new(tls: ClientConfig, proxies: Option<Matcher>) -> Self {
        let tls = Arc::new(tls);
        Self { direct: pooled(direct(&tls)), tunnelled: OnceLock::new(), tls, proxies }
    }

    /// Nothing is sent until the result is awaited.
    pub fn send(&self, request: http::Request<Full<Bytes>>) -> ResponseFuture {
        match self.proxies.as_ref().and_then(|proxies| proxies.intercept(request.uri())) {
            Some(proxy) => self.tunnelled.get_or_init(|| pooled(self.through(&proxy))).request(request),
            None => self.direct.request(request),
        }
    }

    fn through(&self, proxy: &Intercept) -> HttpsConnector<Tunnel<Direct>> {
        let headers = HeaderMap::from_iter([(USER_AGENT, HeaderValue::from_static(PRODUCT))]);
        let mut tunnel = Tunnel::new(proxy.uri().clone(), direct(&self.tls)).with_headers(headers);
        if let Some(credentials) = proxy.basic_auth() {
            tunnel = tunnel.with_auth(credentials.clone());
        }
        (tunnel, self.tls.clone()).into()
    }
}

fn direct(tls: &Arc<ClientConfig>) -> Direct {
    let mut tcp = HttpConnector::new();
    tcp.enforce_http(false);
    tcp.set_nodelay(true);
    tcp.set_keepalive(Some(PROBE_SPACING));
    tcp.set_keepalive_interval(Some(PROBE_SPACING));
    tcp.set_keepalive_retries(Some(3));
    (tcp, tls.clone()).into()
}

fn pooled<C: Connect + Clone>(connector: C) -> Client<C, Full<Bytes>> {
    Client::builder(TokioExecutor::new())
        .pool_timer(TokioTimer::new())
        .pool_idle_timeout(MAX_IDLE_TIME)
        .build(connector)
}

#[cfg(test)]
mod tests {
    use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
    use tokio::net::TcpListener;

    use super::*;

    const TLS_HANDSHAKE: u8 = 22;

    /// Both listeners are ours, so a request that goes the wrong way still stays on this machine.
    async fn with_proxy(exempt: &str) -> (TcpListener, TcpListener, tokio::task::JoinHandle<bool>) {
        let listen = async || TcpListener::bind("127.0.0.1:0").await.unwrap();
        let (proxy, server) = (listen().await, listen().await);
        let proxies = Matcher::builder().https(format!("http://me:secret@{}", proxy.local_addr().unwrap())).no(exempt);
        let tls = crate::azure::network::tls(rustls::RootCertStore::empty()).unwrap();
        let request = http::Request::get(format!("https://{}/queue?sig=hidden", server.local_addr().unwrap()));
        let sent = Connections::new(tls, Some(proxies.build())).send(request.body(Full::default()).unwrap());
        (proxy, server, tokio::spawn(async { sent.await.is_ok() }))
    }

    #[tokio::test]
    async fn a_proxy_gets_its_own_credentials_and_a_tunnel_but_nothing_of_the_request() {
        let (proxy, server, sent) = with_proxy("").await;
        let mut stream = tokio::select! {
            accepted = proxy.accept() => BufReader::new(accepted.unwrap().0),
            _ = server.accept() => panic!("the proxy was passed by"),
        };
        let mut head = String::new();
        while !head.ends_with("\r\n\r\n") {
            assert!(stream.read_line(&mut head).await.unwrap() > 0, "{head}");
        }
        assert!(head.starts_with(&format!("CONNECT {} ", server.local_addr().unwrap())), "{head}");
        assert!(head.contains("Basic bWU6c2VjcmV0") && head.contains(PRODUCT) && !head.contains("hidden"), "{head}");

        stream.write_all(b"HTTP/1.1 200 OK\r\n\r\n").await.unwrap();
        assert_eq!(stream.read_u8().await.unwrap(), TLS_HANDSHAKE);
        drop(stream);
        assert!(!sent.await.unwrap());
    }

    #[tokio::test]
    async fn a_server_that_is_exempt_from_the_proxy_is_reached_directly() {
        let (proxy, server, _sent) = with_proxy("127.0.0.1").await;
        tokio::select! {
            _ = proxy.accept() => panic!("the proxy was used"),
            accepted = server.accept() => assert_eq!(accepted.unwrap().0.read_u8().await.unwrap(), TLS_HANDSHAKE),
        }
    }
}
