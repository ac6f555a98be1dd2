//! One app, its stand-in cloud, and a queue `jobs`. Every command is a new process, so nothing survives in memory.

use std::path::Path;
use std::process::{Command, Output};
use std::sync::MutexGuard;

use serde_json::Value;
use stand_ins::arm::{Kind, Resource};
use stand_ins::host::{self, Host};
use stand_ins::{Cloud, Effect, Env, Response, Server};

pub const BINARY: &str = env!("CARGO_BIN_EXE_queue-scaler");

pub struct Rig {
    pub server: Server,
    pub env: Env,
    /// The target's resource ID.
    pub id: String,
    pub folder: tempfile::TempDir,
}

pub struct Run {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

impl Rig {
    /// A scale set of this size, with a maximum of 100.
    pub fn new(count: u32, depth: u64) -> Self {
        Self::of(Kind::ScaleSet, count, depth)
    }

    pub fn of(kind: Kind, count: u32, depth: u64) -> Self {
        let server = Server::start(Cloud::frozen());
        let id = server.cloud().arm.add(kind, "workers", count);
        let mut env = Cloud::app_settings(&server.origin);
        env.extend(kind.settings("workers").into_iter().map(|(key, value)| (format!("SCALER_{key}"), value)));
        let rig = Self { server, env, id: id.clone(), folder: tempfile::tempdir().unwrap() };
        rig.depth(depth);
        // The longest limit that there is, so that a busy machine does not look like a call that hangs.
        let rig = rig.with("SCALER_REQUEST_TIMEOUT", "15s");
        rig.with("SCALER_QUEUE", "jobs").with("SCALER_TARGET", &id).with("SCALER_MAX_REPLICAS", "100")
    }

    pub fn with(mut self, name: &str, value: &str) -> Self {
        self.set(name, value);
        self
    }

    pub fn set(&mut self, name: &str, value: &str) {
        self.env.insert(name.into(), value.into());
    }

    pub fn without(mut self, names: &[&str]) -> Self {
        self.env.retain(|name, _| !names.contains(&name.as_str()));
        self
    }

    pub fn cloud(&self) -> MutexGuard<'_, Cloud> {
        self.server.cloud()
    }

    pub fn target<T>(&self, use_it: impl FnOnce(&mut Resource) -> T) -> T {
        use_it(self.cloud().arm.get(&self.id))
    }

    pub fn count(&self) -> u32 {
        self.target(|target| target.count)
    }

    pub fn written(&self) -> Vec<u32> {
        self.target(|target| target.counts_written())
    }

    pub fn depth(&self, depth: u64) {
        self.cloud().storage.set_depth("jobs", depth);
    }

    pub fn refuse(&self, method: &'static str, url_part: &str, response: Response) {
        self.cloud().inject(method, url_part, usize::MAX, Effect::Reply(response));
    }

    pub fn command(&self, args: &[&str]) -> Command {
        let mut command = Command::new(BINARY);
        // With no PATH, a wrong turn to the `cli` source could find a real `az` in the shell's default one.
        command.args(args).env_clear().env("PATH", self.folder.path()).envs(&self.env).current_dir(self.folder.path());
        command
    }

    pub fn run(&self, args: &[&str]) -> Run {
        self.command(args).output().unwrap().into()
    }

    pub fn tick(&self) -> Run {
        self.run(&["tick", "--json"])
    }

    /// Sets the store's clock to this long after a report's time, which is later the longer its tick took.
    pub fn move_past(&self, report: &Value, seconds: i64) {
        let time: jiff::Timestamp = report["time"].as_str().unwrap().parse().unwrap();
        let mut cloud = self.cloud();
        let ahead = time.as_second() - cloud.now() / 1000;
        cloud.advance(ahead + seconds);
    }

    /// Moves the store's clock on, and ticks.
    pub fn tick_after(&self, seconds: i64) -> Run {
        self.cloud().advance(seconds);
        self.tick()
    }

    /// Ticks every 30 seconds for this long, and returns the last.
    pub fn tick_for(&self, seconds: i64) -> Run {
        (1..seconds / 30).for_each(|_| drop(self.tick_after(30)));
        self.tick_after(30)
    }

    pub fn host(&self) -> Hosted {
        let folder = host::prepare(Path::new(BINARY));
        Hosted { host: Host::start(folder.path(), &self.env), _folder: folder }
    }
}

pub struct Hosted {
    pub host: Host,
    _folder: tempfile::TempDir,
}

impl std::ops::Deref for Hosted {
    type Target = Host;

    fn deref(&self) -> &Host {
        &self.host
    }
}

impl From<Output> for Run {
    fn from(output: Output) -> Self {
        let text = |bytes| String::from_utf8(bytes).unwrap();
        Self { code: output.status.code().unwrap(), stdout: text(output.stdout), stderr: text(output.stderr) }
    }
}

impl Run {
    pub fn json(&self) -> Value {
        serde_json::from_str(&self.stdout).unwrap_or_else(|error| panic!("{error}: {}{}", self.stdout, self.stderr))
    }

    pub fn scaler(&self) -> Value {
        self.json()["scalers"][0].clone()
    }

    #[track_caller]
    pub fn is(&self, code: i32, action: &str, reason: &str) -> &Self {
        let scaler = self.scaler();
        assert_eq!(
            (self.code, scaler["action"].as_str(), scaler["reason"].as_str()),
            (code, Some(action), Some(reason)),
            "{}",
            self.stdout
        );
        self
    }

    #[track_caller]
    pub fn says(&self, parts: &[&str]) -> &Self {
        says(&format!("{}{}", self.stdout, self.stderr), parts);
        self
    }
}

#[track_caller]
pub fn says(text: &str, parts: &[&str]) {
    for part in parts {
        assert!(text.contains(part), "{part:?} is not in: {text}");
    }
}

#[cfg(unix)]
pub fn write_script(path: &Path, body: &str) {
    // Written by a child: a descriptor open here could leak into a parallel test's fork, and make the file "busy".
    let written = Command::new("/bin/sh")
        .args(["-c", r#"printf '#!/bin/sh\n%s\n' "$1" > "$0" && chmod +x "$0""#])
        .arg(path)
        .arg(body)
        .status();
    assert!(written.unwrap().success());
}
