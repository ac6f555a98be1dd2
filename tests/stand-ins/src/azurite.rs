//! The real storage emulator: installs it, starts it, and acts as a queue's producer and consumer.

use std::fs::{self, File};
use std::path::PathBuf;
use std::process::Command;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use hmac::{Hmac, Mac};

use crate::tools::{self, Process};

const ACCOUNT: &str = "devstoreaccount1";
/// Published by Microsoft, and the same in every emulator.
pub const KEY: &str = "Eby8vdM02xNOcqFlqUwJPLlmEtlCDXJ1OUzFT50uSRZ6IFsuFq2UVErCz4I6tq/K1SZFPTOtr/KBHBeksoGMGw==";

#[derive(Clone, Copy, Default)]
pub struct Options {
    /// Accept bearer tokens, which needs HTTPS.
    pub oauth: bool,
    /// Blob and queue ports. Zero picks a free one.
    pub ports: (u16, u16),
}

pub struct Azurite {
    pub blob_url: String,
    pub queue_url: String,
    /// What to give as `SSL_CERT_FILE`.
    pub certificate: PathBuf,
    pub ports: (u16, u16),
    client: ureq::Agent,
    _process: Process,
    _folder: tempfile::TempDir,
}

/// Installs the pinned release once, however many tests ask at the same time.
fn install() -> Result<PathBuf, String> {
    let (pins, folder) = (tools::repository().join("tests/tools/azurite"), tools::folder().join("azurite"));
    let attempt = || -> std::io::Result<bool> {
        fs::create_dir_all(&folder)?;
        let lock = File::create(folder.join("lock"))?;
        lock.lock()?;
        let wanted = fs::read(pins.join("package-lock.json"))?;
        if fs::read(folder.join("installed")).is_ok_and(|installed| installed == wanted) {
            return Ok(true);
        }
        eprintln!("Installing Azurite into {}", folder.display());
        for name in ["package.json", "package-lock.json"] {
            fs::copy(pins.join(name), folder.join(name))?;
        }
        let mut npm = Command::new(if cfg!(windows) { "npm.cmd" } else { "npm" });
        let installed = npm
            .args(["ci", "--ignore-scripts", "--no-audit", "--no-fund", "--loglevel=error"])
            .current_dir(&folder)
            .status()?;
        if installed.success() { fs::write(folder.join("installed"), wanted).map(|()| true) } else { Ok(false) }
    };
    match attempt() {
        Ok(true) => Ok(folder.join("node_modules/azurite/dist/src/azurite.js")),
        Ok(false) => Err("npm could not install Azurite; its output is above".into()),
        Err(error) => Err(format!("Azurite needs Node 20 or later, with npm: {error}")),
    }
}

impl Azurite {
    pub fn start(options: Options) -> Result<Self, String> {
        let folder = tempfile::tempdir().expect("a temporary folder");
        let pem = tools::write_certificate(folder.path());
        let mut node = Command::new("node");
        node.arg(install()?).current_dir(folder.path());
        node.args([
            "--inMemoryPersistence",
            "--disableTelemetry",
            "--skipApiVersionCheck",
            "--silent",
            "--tablePort",
            "0",
        ]);
        node.args(["--blobPort", &options.ports.0.to_string(), "--queuePort", &options.ports.1.to_string()]);
        if options.oauth {
            node.args(["--oauth", "basic", "--cert", "cert.pem", "--key", "key.pem"]);
        }
        let mut process = Process::start(&mut node)?;
        let (blob, queue) = tools::wait_for("Azurite", || {
            let output = process.stdout();
            let address = |service| {
                Some(
                    output
                        .split_once(&format!("{service} service is successfully listening at "))?
                        .1
                        .split_once('\n')?
                        .0
                        .trim()
                        .to_owned(),
                )
            };
            let stopped = || process.has_exited().then(|| Err(format!("Azurite stopped: {}", process.stderr())));
            address("Blob").zip(address("Queue")).map(Ok).or_else(stopped)
        })?;
        let port = |address: &str| address.rsplit(':').next().and_then(|port| port.parse().ok()).expect("a port");
        Ok(Self {
            blob_url: format!("{blob}/{ACCOUNT}"),
            queue_url: format!("{queue}/{ACCOUNT}"),
            certificate: folder.path().join("cert.pem"),
            ports: (port(&blob), port(&queue)),
            client: tools::client(Some(&pem)),
            _process: process,
            _folder: folder,
        })
    }

    pub fn connection_string(&self) -> String {
        format!(
            "AccountName={ACCOUNT};AccountKey={KEY};BlobEndpoint={};QueueEndpoint={};",
            self.blob_url, self.queue_url
        )
    }

    /// An account SAS for blobs and queues.
    pub fn sas(permissions: &str) -> String {
        let (expiry, version) = ("2099-01-01T00:00:00Z", "2019-12-12");
        let mut mac =
            Hmac::<sha2::Sha256>::new_from_slice(&STANDARD.decode(KEY).expect("Base64")).expect("any key length");
        mac.update(format!("{ACCOUNT}\n{permissions}\nbq\nsco\n\n{expiry}\n\nhttps,http\n{version}\n").as_bytes());
        let signature: String =
            url::form_urlencoded::byte_serialize(STANDARD.encode(mac.finalize().into_bytes()).as_bytes()).collect();
        format!("sv={version}&ss=bq&srt=sco&sp={permissions}&se={expiry}&spr=https,http&sig={signature}")
    }

    fn call(&self, method: &str, path_and_query: &str, body: &str) -> (u16, String) {
        let url = format!("{}/{path_and_query}&{}", self.queue_url, Self::sas("rwdlacup"));
        let request = http::Request::builder().method(method).uri(url).header("content-type", "application/xml");
        let mut response =
            self.client.run(request.body(body).expect("a valid request")).expect("an answer from Azurite");
        (response.status().as_u16(), response.body_mut().read_to_string().expect("text"))
    }

    pub fn create_queue(&self, name: &str) {
        let (status, body) = self.call("PUT", &format!("{name}?timeout=30"), "");
        assert!(matches!(status, 201 | 204), "{status} {body}");
    }

    pub fn has_queue(&self, name: &str) -> bool {
        self.call("GET", &format!("{name}?comp=metadata"), "").0 == 200
    }

    pub fn send(&self, queue: &str, count: usize) {
        (0..count).for_each(|_| self.send_text(queue, &format!("work {}", crate::identity::MARKER)));
    }

    pub fn send_text(&self, queue: &str, text: &str) {
        let text = text.replace('&', "&amp;").replace('<', "&lt;").replace('\r', "&#13;");
        let message = format!("<QueueMessage><MessageText>{text}</MessageText></QueueMessage>");
        assert_eq!(self.call("POST", &format!("{queue}/messages?timeout=30"), &message).0, 201);
    }

    /// Counts hidden messages too.
    pub fn depth(&self, queue: &str) -> usize {
        let url = format!("{}/{queue}?comp=metadata&{}", self.queue_url, Self::sas("r"));
        let response = self.client.get(url).call().expect("an answer from Azurite");
        response.headers()["x-ms-approximate-messages-count"]
            .to_str()
            .ok()
            .and_then(|count| count.parse().ok())
            .expect("a count")
    }

    /// Takes one message and hides it for a minute. Returns what `finish` needs, and how often it was taken.
    pub fn take(&self, queue: &str) -> Option<(String, u32)> {
        let (_, body) = self.call("GET", &format!("{queue}/messages?visibilitytimeout=60"), "");
        let element = |name: &str| Some(body.split_once(&format!("<{name}>"))?.1.split_once('<')?.0);
        let receipt: String = url::form_urlencoded::byte_serialize(element("PopReceipt")?.as_bytes()).collect();
        Some((
            format!("{queue}/messages/{}?popreceipt={receipt}", element("MessageId")?),
            element("DequeueCount")?.parse().ok()?,
        ))
    }

    pub fn finish(&self, taken: &str) {
        assert_eq!(self.call("DELETE", taken, "").0, 204);
    }

    pub fn clear(&self, queue: &str) {
        assert_eq!(self.call("DELETE", &format!("{queue}/messages?timeout=30"), "").0, 204);
    }
}
