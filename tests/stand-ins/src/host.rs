//! The Functions host: finds the functions and the handler from an app's files alone, and calls it by the host's protocol.

use std::collections::BTreeMap;
use std::path::Path;
use std::process::Command;
use std::sync::atomic::{AtomicU32, Ordering};

use serde_json::{Value, json};

use crate::Env;
use crate::tools::{self, Process};

const PATH_OVERRIDE: &str = "AzureFunctionsJobHost__customHandler__description__defaultExecutablePath";

pub struct Host {
    pub process: Process,
    pub origin: String,
    pub config: Value,
    /// Each function's bindings, by its name.
    pub functions: BTreeMap<String, Vec<Value>>,
    client: ureq::Agent,
    invocations: AtomicU32,
}

pub struct Answer {
    pub status: u16,
    pub headers: http::HeaderMap,
    pub body: String,
}

impl Answer {
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.body).unwrap_or_else(|error| panic!("{error}: {}", self.body))
    }

    fn of(mut response: http::Response<ureq::Body>) -> Result<Self, ureq::Error> {
        let body = response.body_mut().with_config().limit(64 << 20).read_to_string()?;
        Ok(Self { status: response.status().as_u16(), headers: response.headers().clone(), body })
    }
}

/// A folder prepared by the real `init`, with no settings but the handler's path.
pub fn prepare(binary: &Path) -> tempfile::TempDir {
    let folder = tempfile::tempdir().expect("a temporary folder");
    std::fs::write(folder.path().join("local.settings.json"), "{}").expect("a temporary file");
    let output = Command::new(binary).arg("init").current_dir(folder.path()).output().expect("the binary runs");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    folder
}

fn read_json(path: &Path) -> Option<Value> {
    Some(
        serde_json::from_slice(&std::fs::read(path).ok()?)
            .unwrap_or_else(|error| panic!("{}: {error}", path.display())),
    )
}

impl Host {
    /// As `func start` does, puts `local.settings.json` below `env`. The handler gets no other variable.
    pub fn start(root: &Path, env: &Env) -> Self {
        let mut settings = Env::new();
        if let Some(local) = read_json(&root.join("local.settings.json")) {
            assert_eq!(local["IsEncrypted"], false, "Core Tools would try to decrypt the values");
            let values = local["Values"].as_object().expect("flat Values").iter();
            settings
                .extend(values.map(|(name, value)| (name.clone(), value.as_str().expect("text values").to_owned())));
        }
        settings.extend(env.clone());

        let config = read_json(&root.join("host.json")).expect("host.json at the root");
        let folders = std::fs::read_dir(root).expect("the app's folder").flatten();
        let bindings = |folder: std::fs::DirEntry| {
            Some((
                folder.file_name().to_str()?.to_owned(),
                read_json(&folder.path().join("function.json"))?["bindings"].as_array()?.clone(),
            ))
        };
        let functions: BTreeMap<_, _> = folders.filter_map(bindings).collect();
        assert!(!functions.is_empty(), "with no function one level below the root, the host starts no handler");
        for schedule in
            functions.values().flatten().filter_map(|binding| binding["schedule"].as_str()?.strip_prefix('%'))
        {
            assert!(
                settings.contains_key(schedule.trim_end_matches('%')),
                "the timer's setting is unset, so it would never fire"
            );
        }

        let named =
            config["customHandler"]["description"]["defaultExecutablePath"].as_str().expect("a handler in host.json");
        let executable = root.join(settings.get(PATH_OVERRIDE).map_or(named, String::as_str));
        // Windows cannot open a socket without it.
        settings.extend(std::env::var("SYSTEMROOT").map(|folder| ("SYSTEMROOT".to_owned(), folder)));
        let mut command = Command::new(executable);
        command.current_dir(root).env_clear().envs(&settings).env("FUNCTIONS_APP_ROOT_PATH", root);
        // A port picked here could be taken by a parallel test before the handler binds it, so the handler picks one.
        let mut process =
            Process::start(command.env("FUNCTIONS_CUSTOMHANDLER_PORT", "0")).expect("an executable handler");
        let port = tools::wait_for("the handler's port", || {
            assert!(!process.has_exited(), "the handler stopped: {}", process.stderr());
            serde_json::from_str::<Value>(process.stdout().lines().next()?).ok()?["port"].as_u64()
        });
        let (origin, client) = (format!("http://127.0.0.1:{port}"), tools::client(None));
        client.get(&origin).call().expect("an answer to the readiness probe");
        Self { process, origin, config, functions, client, invocations: AtomicU32::new(0) }
    }

    fn binding(&self, kind: &str) -> impl Iterator<Item = (&String, &Value)> {
        self.functions
            .iter()
            .flat_map(|(name, bindings)| bindings.iter().map(move |binding| (name, binding)))
            .filter(move |(_, binding)| binding["type"] == kind)
    }

    /// Fires the timer once, and returns the status.
    pub fn tick(&self) -> u16 {
        self.try_tick().expect("an answer to the timer")
    }

    /// `None` if the handler died.
    pub fn try_tick(&self) -> Option<u16> {
        // Before the first run, these stamps are the year-one default that has broken strict parsers.
        let status = json!({"Last": "0001-01-01T00:00:00", "Next": "2026-01-01T00:00:15+00:00", "LastUpdated": "0001-01-01T00:00:00"});
        let timer = json!({"Schedule": {"AdjustForDST": true}, "ScheduleStatus": status, "IsPastDue": false});
        self.tick_with(
            json!({"Data": {"timer": timer}, "Metadata": {"sys": {"MethodName": "tick"}}}).to_string().as_bytes(),
        )
    }

    pub fn tick_with(&self, mut body: &[u8]) -> Option<u16> {
        let (name, _) = self.binding("timerTrigger").next().expect("a timer function");
        let id = format!("00000000-0000-0000-0000-{:012}", self.invocations.fetch_add(1, Ordering::Relaxed) + 1);
        let request = self.client.post(format!("{}/{name}", self.origin)).header("X-Azure-Functions-InvocationId", id);
        // A reader makes the body chunked, as it is in Azure.
        let answer = request
            .content_type("application/json")
            .send(ureq::SendBody::from_reader(&mut body))
            .and_then(Answer::of)
            .ok()?;
        assert_eq!(answer.headers["content-type"], "application/json", "the host fails any other content type");
        assert!(answer.json().is_object(), "anything but an object hangs the host's timer");
        Some(answer.status)
    }

    /// Calls an HTTP function. The host forwards only what a `function.json` declares, function key included.
    pub fn call(&self, method: &str, function: &str, accept: &str) -> Answer {
        let declared = self
            .binding("httpTrigger")
            .find(|(name, _)| name.eq_ignore_ascii_case(function))
            .expect("a declared function")
            .1;
        assert!(
            declared["methods"].as_array().expect("methods").contains(&method.to_lowercase().into()),
            "the host answers 404"
        );
        assert_eq!(self.config["customHandler"]["enableProxyingHttpRequest"], true, "the host would send an envelope");
        let key = format!("key-{}", crate::identity::MARKER);
        let request = http::Request::builder().method(method).uri(format!("{}/api/{function}?code={key}", self.origin));
        let request =
            request.header("accept", accept).header("x-functions-key", key).body("").expect("a valid request");
        self.client.run(request).and_then(Answer::of).expect("an answer")
    }

    pub fn status(&self) -> Value {
        self.call("GET", "status", "*/*").json()
    }

    /// The JSON lines of this event on stdout.
    pub fn events(&self, event: &str) -> Vec<Value> {
        let lines = self
            .process
            .stdout()
            .lines()
            .map(|line| serde_json::from_str::<Value>(line).expect("JSON lines"))
            .collect::<Vec<_>>();
        lines.into_iter().filter(|line| line["event"] == event).collect()
    }
}
