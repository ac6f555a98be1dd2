//! The container `queue-scaler-workers`: empty blobs with metadata. It refuses any change that has no precondition.

use std::collections::BTreeMap;

use crate::storage::{error, xml};
use crate::wire::http_date;
use crate::{Request, Response};

/// The service may return fewer than were asked for.
const PAGE: usize = 50;

#[derive(Clone, Debug, PartialEq)]
pub struct WorkerBlob {
    pub state: String,
    /// Unix milliseconds.
    pub modified: i64,
    version: u64,
}

#[derive(Default)]
pub struct Workers {
    /// By the whole name, as in `scaler-app/default/host`.
    pub blobs: BTreeMap<String, WorkerBlob>,
    /// Takes changes with no precondition, as Azure does. The fault simulation uses it, to see what harm they do.
    pub is_lenient: bool,
    has_container: bool,
    versions: u64,
}

impl Workers {
    /// As a worker would, had it won any race.
    pub fn set(&mut self, name: &str, state: &str, now: i64) -> String {
        (self.versions, self.has_container) = (self.versions + 1, true);
        self.blobs.insert(name.into(), WorkerBlob { state: state.into(), modified: now, version: self.versions });
        etag(self.versions)
    }

    /// `name` is empty for the container itself.
    pub(crate) fn handle(&mut self, request: &Request, name: &str, now: i64) -> Result<Response, Response> {
        let (method, comp) = (request.method.as_str(), request.query("comp"));
        if (method, name) == ("PUT", "") {
            let existed = std::mem::replace(&mut self.has_container, true);
            return Ok(if existed { error(409, "ContainerAlreadyExists") } else { Response::new(201, "") });
        }
        if !self.has_container {
            return Err(error(404, "ContainerNotFound"));
        }
        if (method, name, comp.as_deref()) == ("GET", "", Some("list")) {
            return Ok(self.list(request));
        }
        let stored = self.blobs.get(name);
        let state = request.header("x-ms-meta-state").unwrap_or_default();
        if method != "HEAD"
            && request.header("if-match").or(request.header("if-none-match")).is_none()
            && !self.is_lenient
        {
            return Err(error(400, "MissingRequiredHeader"));
        }
        if (method, &comp) == ("PUT", &None) {
            return match (request.header("x-ms-blob-type"), request.header("if-none-match").and(stored)) {
                (Some("BlockBlob"), None) => Ok(Response::new(201, "").with("etag", self.set(name, state, now))),
                (Some("BlockBlob"), Some(_)) => Err(error(409, "BlobAlreadyExists")),
                _ => Err(error(400, "MissingRequiredHeader")),
            };
        }
        let stored = stored.ok_or_else(|| error(404, "BlobNotFound"))?;
        if request.header("if-match").is_some_and(|wanted| wanted != etag(stored.version)) {
            return Err(error(412, "ConditionNotMet"));
        }
        match (method, comp.as_deref()) {
            ("HEAD", None) => {
                Ok(Response::new(200, "").with("etag", etag(stored.version)).with("x-ms-meta-state", &stored.state))
            }
            ("PUT", Some("metadata")) => Ok(Response::new(200, "").with("etag", self.set(name, state, now))),
            ("DELETE", None) => Ok((self.blobs.remove(name), Response::new(202, "")).1),
            _ => Err(error(400, "UnsupportedHttpVerb")),
        }
    }

    fn list(&self, request: &Request) -> Response {
        let prefix = request.query("prefix").unwrap_or_default();
        let from = request.query("marker").unwrap_or_else(|| prefix.clone());
        let mut blobs = self.blobs.range(from..).take_while(|(name, _)| name.starts_with(&prefix));
        let has_metadata = request.query("include").as_deref() == Some("metadata");
        let escape = |text: &str| text.replace('&', "&amp;").replace('<', "&lt;");
        let entry = |(name, blob): (&String, &WorkerBlob)| {
            let metadata = format!("<Metadata><state>{}</state></Metadata>", escape(&blob.state));
            format!(
                "<Blob><Name>{}</Name><Properties><Last-Modified>{}</Last-Modified><Etag>0x{:X}</Etag></Properties>{}</Blob>",
                escape(name),
                http_date(blob.modified),
                blob.version,
                if has_metadata && !blob.state.is_empty() { &metadata } else { "" }
            )
        };
        let page: String = blobs.by_ref().take(PAGE).map(entry).collect();
        let next = blobs
            .next()
            .map_or("<NextMarker />".into(), |(name, _)| format!("<NextMarker>{}</NextMarker>", escape(name)));
        xml(200, &format!("<EnumerationResults><Blobs>{page}</Blobs>{next}</EnumerationResults>"))
    }
}

fn etag(version: u64) -> String {
    format!("\"0x{version:X}\"")
}
