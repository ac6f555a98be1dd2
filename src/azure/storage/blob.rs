//! One blob, read whole and replaced only under a precondition.

use std::sync::Arc;

use azure_core_legacy::headers::{DATE, ETAG, Headers};
use azure_core_legacy::{Context, Method, Pipeline, Response};
use azure_storage::clients::{ServiceType, finalize_request, new_pipeline_from_options};
use bytes::Bytes;
use url::Url;

use super::Account;
use super::bridge::{Bridge, unwrap_error};
use crate::azure::http::MIB;
use crate::azure::{Azure, Failure, Fault};
use crate::time::Time;

const CONTAINER: &str = "queue-scaler";
pub const BLOB_ROLE: &str = "Storage Blob Data Contributor";
pub const MAX_STATE_BYTES: usize = 32 * MIB;

pub struct Blob {
    pipeline: Pipeline,
    container: Url,
    url: Url,
}

pub struct Download {
    /// The ETag and bytes, or `None` if there is no such blob.
    pub content: Option<(String, Bytes)>,
    /// The store's own time, to the second.
    pub date: Option<Time>,
}

impl Blob {
    pub fn new(azure: &Azure, account: Arc<Account>, name: &str) -> Self {
        let below = |parent: &Url, name: &str| {
            let mut url = parent.clone();
            url.set_path(&format!("{}/{name}", parent.path().trim_end_matches('/')));
            url
        };
        let container = below(&account.url, CONTAINER);
        let bridge = Bridge {
            http: azure.http.clone(),
            tokens: azure.tokens.clone(),
            account,
            role: BLOB_ROLE,
            max_bytes: MAX_STATE_BYTES,
        };
        let (options, credentials) = bridge.into_sdk();
        Self {
            pipeline: new_pipeline_from_options(options, credentials),
            url: below(&container, &format!("{name}.json")),
            container,
        }
    }

    pub fn url(&self) -> &Url {
        &self.url
    }

    pub async fn get(&self) -> Result<Download, Failure> {
        let failed = |failure: Failure| failure.during(&format!("reading the state blob {}", self.url));
        match self.send(Method::Get, self.url.clone(), Headers::new(), Bytes::new()).await {
            Ok(response) => {
                let etag = etag(&response).map_err(failed)?;
                let date = response
                    .headers()
                    .get_optional_str(&DATE)
                    .and_then(|date| azure_core_legacy::date::parse_rfc1123(date).ok());
                let body =
                    response.into_body().collect().await.map_err(|error| failed(unwrap_error(&error, "a blob").0))?;
                Ok(Download {
                    content: Some((etag, body)),
                    date: date.map(|date| Time::from_seconds(date.unix_timestamp())),
                })
            }
            Err((failure, date)) if failure.fault == Fault::Missing => Ok(Download { content: None, date }),
            Err((failure, _)) => Err(failed(failure)),
        }
    }

    /// Replaces the version with this ETag, or with `None` creates the blob. Returns the new ETag.
    pub async fn put(&self, body: Bytes, replacing: Option<&str>) -> Result<String, Failure> {
        let headers = put_headers(replacing);
        let put = || async {
            etag(&self.send(Method::Put, self.url.clone(), headers.clone(), body.clone()).await.map_err(|e| e.0)?)
        };
        let outcome = match put().await {
            Err(failure) if failure.fault == Fault::Missing && replacing.is_none() => {
                async { self.create_container().await.map(|()| put())?.await }.await
            }
            outcome => outcome,
        };
        outcome.map_err(|failure| failure.during(&format!("writing the state blob {}", self.url)))
    }

    /// Sends a write that cannot take effect. Storage checks rights before preconditions, so only a denial comes back as one.
    pub async fn check_writable(&self) -> Result<(), Failure> {
        let mut url = self.url.clone();
        url.set_path(&format!("{}.probe", self.url.path()));
        match self.send(Method::Put, url, put_headers(Some("\"0x0\"")), Bytes::new()).await {
            Err((failure, _)) if !matches!(failure.fault, Fault::Conflict | Fault::Missing) => {
                Err(failure.during(&format!("writing beside the state blob {}", self.url)))
            }
            _ => Ok(()),
        }
    }

    async fn create_container(&self) -> Result<(), Failure> {
        let mut url = self.container.clone();
        url.set_query(Some("restype=container"));
        match self.send(Method::Put, url, Headers::new(), Bytes::new()).await {
            Err((failure, _)) if failure.fault != Fault::Conflict => Err(failure),
            _ => Ok(()),
        }
    }

    async fn send(
        &self,
        method: Method,
        url: Url,
        headers: Headers,
        body: Bytes,
    ) -> Result<Response, (Failure, Option<Time>)> {
        let mut context = Context::new();
        context.insert(ServiceType::Blob);
        let sent = async {
            self.pipeline.send(&context, &mut finalize_request(url, method, headers, Some(body.into()))?).await
        };
        sent.await.map_err(|error| unwrap_error(&error, "from a blob service"))
    }
}

fn etag(response: &Response) -> Result<String, Failure> {
    response.headers().get_optional_string(&ETAG).ok_or_else(|| Failure::new(Fault::Unknown, "the reply has no ETag"))
}

fn put_headers(replacing: Option<&str>) -> Headers {
    let mut headers = Headers::new();
    headers.insert("x-ms-blob-type", "BlockBlob");
    headers.insert("content-type", "application/json");
    match replacing {
        Some(etag) => headers.insert("if-match", etag.to_owned()),
        None => headers.insert("if-none-match", "*"),
    }
    headers
}
