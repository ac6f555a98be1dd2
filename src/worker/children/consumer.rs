//! Follows everything that `supervise`'s `CMD` starts, and brings the signal to stop to the consumer and not to its jobs.
//!
//! This process adopts the orphans below it, whatever their group or session. Only its own children, the roots, are
//! signalled. A wrapper script dies of that, which makes what it ran a root in turn. A consumer that handles the signal
//! stays the parent of its jobs, so they get none.

use std::collections::{HashMap, HashSet};
use std::os::unix::process::ExitStatusExt;
use std::process::{ExitStatus, Stdio};
use std::time::Duration;

use nix::sys::signal::{Signal, kill, killpg};
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::{Pid, getpgrp, getpid};
use tokio::signal::unix::{self, SignalKind};
use tokio::time::{Instant, sleep, timeout};

use super::processes::Process;
use super::{Child, LEFTOVER_GRACE, Program, exit_code, failed};

/// These pass SIGTERM on to a whole process group, jobs included, or can be told to. Their children get it in their place.
const GROUP_SIGNALLERS: [&str; 3] = ["timeout", "dumb-init", "tini"];
/// The exit of a root is noticed at once, and any other change within this time.
const SURVEY_EVERY: Duration = Duration::from_secs(1);
/// A `CMD` that succeeds this soon, and leaves a process outside its group, has only launched the consumer, as `setsid` does.
const MAX_LAUNCH_TIME: Duration = Duration::from_secs(10);
/// A launcher may exit just before its child leaves the group.
const DETACH_TIME: Duration = Duration::from_millis(500);

/// One run of `CMD`, with all that descends from it. What is left of it is killed when this is dropped.
pub struct Consumer {
    child: Child,
    started: Instant,
    /// Of `CMD` itself, once it has ended.
    status: Option<ExitStatus>,
    /// Of the last root outside `CMD`'s group to end after it.
    launched_status: Option<ExitStatus>,
    /// The children that this process had before, such as the guard.
    strangers: HashSet<Pid>,
    /// The roots and their descendants, at the last survey.
    family: Vec<Process>,
    /// The process groups that the guard was told of, besides `CMD`'s own.
    groups: HashSet<Pid>,
    exits: unix::Signal,
}

pub struct Stopped {
    /// Of `CMD` itself.
    pub status: ExitStatus,
    /// Whatever got the signal died of it, so nothing finished its work.
    pub was_killed: bool,
}

impl Consumer {
    pub fn start(program: &Program) -> Result<Self, String> {
        #[cfg(target_os = "linux")]
        nix::sys::prctl::set_child_subreaper(true)
            .map_err(|error| format!("cannot follow the processes that CMD starts: {error}"))?;
        let exits = unix::signal(SignalKind::child()).map_err(|error| format!("cannot catch signals: {error}"))?;
        let strangers = Process::all().iter().filter(|process| is_root(process)).map(|process| process.id).collect();
        Ok(Self {
            child: program.start(Stdio::null(), &[])?,
            started: Instant::now(),
            status: None,
            launched_status: None,
            strangers,
            family: Vec::new(),
            groups: HashSet::new(),
            exits,
        })
    }

    /// Waits until the consumer ends by itself.
    pub async fn wait(&mut self) -> ExitStatus {
        let status = loop {
            self.survey();
            match self.status {
                Some(status) => break status,
                None => self.pause().await,
            }
        };
        if !status.success() || self.started.elapsed() >= MAX_LAUNCH_TIME {
            return status;
        }
        if !self.family.is_empty() {
            sleep(DETACH_TIME).await;
            self.survey();
        }
        while !self.groups.is_empty() {
            self.pause().await;
            self.survey();
        }
        self.launched_status.unwrap_or(status)
    }

    /// Asks the consumer to stop, and waits until every process has ended, however long that takes.
    pub async fn stop(&mut self) -> Stopped {
        let mut asked = HashSet::new();
        let mut far_ends = HashMap::new();
        let mut has_died = false;
        let mut has_finished = false;
        loop {
            let relays: Vec<Pid> = self.roots().filter(|root| signals_group(root)).map(|root| root.id).collect();
            for (id, status) in self.survey() {
                if asked.remove(&id) {
                    // A consumer may exit with 143 after a clean stop, but from a relay that is how its child died.
                    let is_relayed = relays.contains(&id) && exit_code(status) == 128 + Signal::SIGTERM as u8;
                    let died = is_relayed || status.signal() == Some(Signal::SIGTERM as i32);
                    has_died |= died;
                    has_finished |= !died;
                }
            }
            if let Some(status) = self.status.filter(|_| self.family.is_empty()) {
                // This finds what `/proc` does not show.
                self.child.wait_for_leftovers().await;
                return Stopped { status, was_killed: has_died && !has_finished };
            }
            // While a process that was asked is finishing, a new orphan may be a part of its job.
            if asked.is_empty() {
                asked = self.ask_roots(&mut far_ends);
            }
            self.pause().await;
        }
    }

    /// Ends what a consumer that ended by itself has left behind.
    pub async fn end_leftovers(mut self) {
        if timeout(LEFTOVER_GRACE, self.stop()).await.is_ok() {
            return;
        }
        while !self.family.is_empty() {
            self.family.iter().for_each(|process| _ = kill(process.id, Signal::SIGKILL));
            self.pause().await;
            self.survey();
        }
    }

    /// Returns the roots that were asked. The far end of a pipe, as in `consumer | tee log`, is left to end with its
    /// input, because the consumer would die of writing to it. `far_ends` holds when each one's input was seen to end.
    fn ask_roots(&self, far_ends: &mut HashMap<Pid, Option<Instant>>) -> HashSet<Pid> {
        // Every pipe is looked at before the first signal, because a process that dies closes its end.
        let is_fed = |root: &&Process| self.roots().any(|other| root.reads_from(other));
        let (fed, others): (Vec<_>, Vec<_>) = self.roots().partition(is_fed);
        far_ends.extend(fed.iter().map(|root| (root.id, None)));
        let mut asked = HashSet::new();
        for root in others {
            let input_ended = far_ends.get_mut(&root.id).map(|ended| *ended.get_or_insert_with(Instant::now));
            let is_due = input_ended.is_none_or(|ended| ended.elapsed() >= LEFTOVER_GRACE);
            if is_due && self.ask(root) {
                asked.insert(root.id);
            }
        }
        asked
    }

    /// Returns whether there was a process to signal.
    fn ask(&self, process: &Process) -> bool {
        if !signals_group(process) {
            _ = kill(process.id, Signal::SIGTERM);
            return true;
        }
        let mut has_asked = false;
        for child in self.family.iter().filter(|child| child.parent == process.id) {
            has_asked |= self.ask(child);
        }
        has_asked
    }

    fn roots(&self) -> impl Iterator<Item = &Process> {
        self.family.iter().filter(|process| is_root(process))
    }

    async fn pause(&mut self) {
        _ = timeout(SURVEY_EVERY, self.exits.recv()).await;
    }

    /// Reaps the roots that have ended and returns them, and brings `family` up to date.
    fn survey(&mut self) -> Vec<(Pid, ExitStatus)> {
        let mut ended = Vec::new();
        loop {
            // A root hands its children over before it can be reaped, so a list after which none was reaped misses no root.
            self.family = self.find_family();
            let roots: Vec<Process> = self.roots().cloned().collect();
            let before = ended.len();
            for root in roots {
                let Some(status) = self.reap(root.id) else { continue };
                if self.status.is_some() && root.group != self.child.group {
                    self.launched_status = Some(status);
                }
                ended.push((root.id, status));
            }
            if ended.len() == before {
                break;
            }
        }
        let mut groups: HashSet<Pid> = self.family.iter().map(|process| process.group).collect();
        groups.retain(|group| *group != self.child.group && *group != getpgrp() && group.as_raw() > 1);
        groups.difference(&self.groups).for_each(|new| self.child.tell_guard(new.as_raw()));
        self.groups.difference(&groups).for_each(|gone| self.child.tell_guard(-gone.as_raw()));
        self.groups = groups;
        ended
    }

    fn find_family(&self) -> Vec<Process> {
        // Our own helpers, such as `az`, stay in our process group.
        let is_ours =
            |process: &Process| is_root(process) && !self.strangers.contains(&process.id) && process.group != getpgrp();
        let (mut family, mut others): (Vec<_>, Vec<_>) = Process::all().into_iter().partition(is_ours);
        let id = self.child.group;
        if self.status.is_none() && family.iter().all(|root| root.id != id) {
            family.push(Process { id, parent: getpid(), group: id, name: String::new() });
        }
        let mut next = 0;
        while let Some(parent) = family.get(next).map(|process| process.id) {
            family.extend(others.extract_if(.., |process| process.parent == parent));
            next += 1;
        }
        family
    }

    fn reap(&mut self, id: Pid) -> Option<ExitStatus> {
        if id == self.child.group && self.status.is_none() {
            self.status = self.child.process.try_wait().unwrap_or_else(|_| Some(failed()));
            return self.status;
        }
        match waitpid(id, Some(WaitPidFlag::WNOHANG)) {
            Ok(WaitStatus::Exited(_, code)) => Some(ExitStatus::from_raw(code << 8)),
            Ok(WaitStatus::Signaled(_, signal, _)) => Some(ExitStatus::from_raw(signal as i32)),
            // It was reaped, but a real-time signal ended it, for which `nix` has no name.
            Err(nix::Error::EINVAL) => Some(failed()),
            _ => None,
        }
    }
}

impl Drop for Consumer {
    fn drop(&mut self) {
        self.survey();
        for group in &self.groups {
            _ = killpg(*group, Signal::SIGKILL);
            self.child.tell_guard(-group.as_raw());
        }
    }
}

fn is_root(process: &Process) -> bool {
    process.parent == getpid()
}

fn signals_group(process: &Process) -> bool {
    GROUP_SIGNALLERS.contains(&process.name.as_str())
}
