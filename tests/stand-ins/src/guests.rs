//! Runs one real process for each VM of a stand-in scale set, and kills it with no warning when its VM goes.

use std::collections::BTreeMap;
use std::process::Command;
use std::time::{Duration, Instant};

use crate::Server;
use crate::tools::Process;

const CHECK_EVERY: Duration = Duration::from_millis(20);

pub struct Guests<'a> {
    server: &'a Server,
    scale_set: &'a str,
    /// Gives the command for the VM with this host name.
    command: Box<dyn Fn(&str) -> Command + 'a>,
    /// By the VM's serial number, since host names are reused.
    running: BTreeMap<u64, Process>,
}

impl<'a> Guests<'a> {
    pub fn new(server: &'a Server, scale_set: &'a str, command: impl Fn(&str) -> Command + 'a) -> Self {
        Self { server, scale_set, command: Box::new(command), running: BTreeMap::new() }
    }

    /// Starts and kills processes to match the VMs, and returns how many run.
    pub fn follow(&mut self) -> usize {
        let machines = {
            let mut cloud = self.server.cloud();
            let now = cloud.now();
            cloud.arm.get(self.scale_set).machines(now).to_vec()
        };
        self.running.retain(|serial, _| machines.iter().any(|machine| machine.serial == *serial));
        for machine in machines {
            let start = || Process::start(&mut (self.command)(&machine.host_name)).expect("a program");
            let process = self.running.entry(machine.serial).or_insert_with(start);
            assert!(!process.has_exited(), "the worker on {} stopped: {}", machine.host_name, process.stderr());
        }
        self.running.len()
    }

    pub fn follow_until(&mut self, end: Instant) {
        while Instant::now() < end {
            self.follow();
            std::thread::sleep(CHECK_EVERY);
        }
    }
}
