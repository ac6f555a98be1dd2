//! The machine's processes, as Linux's `/proc` shows them. Elsewhere there are none to see.

use std::fs;
use std::path::{Path, PathBuf};

use nix::unistd::Pid;

#[derive(Clone, Debug, PartialEq)]
pub struct Process {
    pub id: Pid,
    pub parent: Pid,
    pub group: Pid,
    pub name: String,
}

impl Process {
    pub fn all() -> Vec<Self> {
        let read = |entry: fs::DirEntry| {
            let id = entry.file_name().to_str()?.parse().ok()?;
            Self::parse(Pid::from_raw(id), &String::from_utf8_lossy(&fs::read(entry.path().join("stat")).ok()?))
        };
        fs::read_dir("/proc").into_iter().flatten().flatten().filter_map(read).collect()
    }

    /// The line is `ID (NAME) STATE PARENT GROUP …`, and the name may hold any character.
    fn parse(id: Pid, stat: &str) -> Option<Self> {
        let (name, rest) = stat.split_once('(')?.1.rsplit_once(')')?;
        let mut ids = rest.split_whitespace().skip(1).map(|word| word.parse().ok().map(Pid::from_raw));
        Some(Self { id, parent: ids.next()??, group: ids.next()??, name: name.into() })
    }

    /// Whether its standard input is a pipe to which `other` can write. Every descriptor counts, because a shell moves
    /// its output to a spare one while it runs a command with `>`.
    pub fn reads_from(&self, other: &Self) -> bool {
        let Some(input) = pipe(&self.descriptors().join("0")) else { return false };
        let mut descriptors = fs::read_dir(other.descriptors()).into_iter().flatten().flatten();
        self.id != other.id && descriptors.any(|open| pipe(&open.path()).as_ref() == Some(&input) && is_output(&open))
    }

    fn descriptors(&self) -> PathBuf {
        format!("/proc/{}/fd", self.id).into()
    }
}

fn pipe(descriptor: &Path) -> Option<PathBuf> {
    let target = fs::read_link(descriptor).ok()?;
    target.to_string_lossy().starts_with("pipe:").then_some(target)
}

/// The link's own permissions show how the descriptor was opened.
fn is_output(descriptor: &fs::DirEntry) -> bool {
    descriptor.metadata().is_ok_and(|link| !link.permissions().readonly())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_name_with_brackets_and_spaces_does_not_shift_the_fields() {
        let [id, parent, group] = [7, 5, 6].map(Pid::from_raw);
        let expected = Process { id, parent, group, name: "a) S 1 (b".into() };
        assert_eq!(Process::parse(id, "7 (a) S 1 (b) S 5 6 6 0"), Some(expected));
    }
}
