//! The demo's jobs: a shell script that sleeps for as long as its message says, and notes its start and its end.

use std::path::Path;
use std::process::Command;

use stand_ins::Env;
use stand_ins::azurite::Azurite;

pub const QUEUE: &str = "jobs";
pub const BURST: usize = 240;
pub const LONG_JOB_SECONDS: f64 = 25.0;
const SCRIPT: &str = r#"read -r seconds; echo >> started; sleep "$seconds"; echo >> ended"#;

/// Most jobs take half a second to two seconds. A few long ones are still running when the backlog has gone.
pub fn send_burst(azurite: &Azurite) {
    for number in 0..BURST {
        let is_long = number > BURST * 3 / 4 && number % 8 == 0;
        let seconds = if is_long { LONG_JOB_SECONDS } else { 0.5 + (number % 4) as f64 / 2.0 };
        azurite.send_text(QUEUE, &format!("{seconds}\n"));
    }
}

/// What the VM with this host name runs. Its jobs keep their notes in `folder`.
pub fn worker(binary: &Path, env: &Env, folder: &Path, host_name: &str) -> Command {
    let mut command = Command::new(binary);
    command.env_clear().envs(env).envs(std::env::var_os("PATH").map(|path| ("PATH", path))).current_dir(folder);
    command.args(["work", "--instance", host_name, "--", "sh", "-c", SCRIPT]);
    command
}

/// How many jobs have `started`, or have `ended`.
pub fn count(folder: &Path, note: &str) -> usize {
    std::fs::read(folder.join(note)).map_or(0, |lines| lines.len())
}
