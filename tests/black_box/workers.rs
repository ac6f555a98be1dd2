//! Starts real `work` and `supervise` processes, with shell scripts as their `CMD`.

use std::process::Command;

use stand_ins::tools::{Process, wait_for};

use crate::rig::Rig;

pub const BLOB: &str = "scaler-app/default/vm1";
/// Notes that it has started, and then waits until the test lets it end.
pub const HELD_JOB: &str = "cat >> started; echo >> started; until [ -e go ]; do sleep 0.05; done; echo x >> ended";

/// A worker's settings, with no target and no maximum, and a queue `jobs` with these messages.
pub fn worker_rig(texts: &[&str]) -> Rig {
    let rig = Rig::new(0, 0).without(&["SCALER_TARGET", "SCALER_MAX_REPLICAS"]);
    rig.cloud().storage.messages.queues.insert("jobs".into(), Vec::new());
    texts.iter().for_each(|text| rig.add(text));
    rig.with("PATH", "/usr/bin:/bin")
}

impl Rig {
    pub fn draining(self) -> Self {
        self.with("SCALER_DRAIN", "true").with("SCALER_STATE_NAME", "scaler-app")
    }

    /// `words` are the command and its options.
    pub fn worker_command(&self, words: &str, script: &str) -> Command {
        let words: Vec<&str> = words.split_whitespace().chain(["--", "sh", "-c", script]).collect();
        self.command(&words)
    }

    pub fn worker(&self, words: &str, script: &str) -> Process {
        Process::start(&mut self.worker_command(words, script)).unwrap()
    }

    pub fn add(&self, text: &str) {
        self.cloud().storage.messages.add("jobs", text);
    }

    pub fn texts(&self, queue: &str) -> Vec<String> {
        self.cloud().storage.messages.texts(queue)
    }

    pub fn until_empty(&self) {
        wait_for("an empty queue", || self.texts("jobs").is_empty().then_some(()));
    }

    pub fn until_calls(&self, method: &str, url_part: &str, count: usize) {
        wait_for("calls", || (self.cloud().count(method, url_part) >= count).then_some(()));
    }

    /// The lines of a file that `CMD` writes.
    pub fn lines(&self, file: &str) -> Vec<String> {
        std::fs::read_to_string(self.folder.path().join(file)).unwrap_or_default().lines().map(String::from).collect()
    }

    pub fn until_lines(&self, file: &str, count: usize) -> Vec<String> {
        wait_for(file, || Some(self.lines(file)).filter(|lines| lines.len() >= count))
    }

    pub fn let_jobs_end(&self) {
        std::fs::write(self.folder.path().join("go"), "").unwrap();
    }

    pub fn set_blob(&self, state: &str) {
        let mut cloud = self.cloud();
        let now = cloud.now();
        cloud.storage.workers.set(BLOB, state, now);
    }

    pub fn blob(&self) -> Option<String> {
        self.cloud().storage.workers.blobs.get(BLOB).map(|blob| blob.state.clone())
    }

    pub fn until_blob(&self, state: &str) {
        wait_for(state, || (self.blob()? == state).then_some(()));
    }
}

pub fn until_logged(worker: &Process, part: &str) {
    wait_for(part, || worker.stderr().contains(part).then_some(()));
}

/// A negative ID names a process group.
pub fn signal(name: &str, id: impl ToString) {
    let sent = Command::new("/bin/sh").args(["-c", r#"kill -s "$0" -- "$1""#, name, &id.to_string()]).status();
    assert!(sent.unwrap().success());
}

pub fn stop(worker: &mut Process) -> Option<i32> {
    signal("TERM", worker.id());
    worker.exit_code()
}

pub fn is_running(id: &str) -> bool {
    std::fs::read_to_string(format!("/proc/{id}/stat")).is_ok_and(|stat| !stat.contains(") Z "))
}

pub fn until_gone(id: &str) {
    wait_for("a process to end", || (!is_running(id)).then_some(()));
}
