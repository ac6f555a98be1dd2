//! Every `az` command that we run, print or document, through the real CLI's parser.

use std::collections::BTreeSet;
use std::process::Command;

use stand_ins::tools::{self, or_skip, repository};

use crate::rig::Run;

/// An unknown flag at the end makes the parser stop after it has checked all the rest, so nothing is ever run.
const STOP: &str = "--zz-stop";

pub struct Parser(std::path::PathBuf);

impl Parser {
    pub fn find() -> Option<Self> {
        let isolated = Command::new("unshare")
            .args(["--map-root-user", "--net", "true"])
            .status()
            .is_ok_and(|status| status.success());
        or_skip(
            isolated.then_some(()).ok_or("az is run only where `unshare --net` can cut it off from the network".into()),
        )?;
        or_skip(tools::installed("az", "bin/python")).map(Self)
    }

    fn complaint(&self, args: &[String]) -> String {
        let mut command = Command::new("unshare");
        command.args(["--map-root-user", "--net"]).arg(&self.0).args(["-m", "azure.cli"]).args(args).arg(STOP);
        command.env("AZURE_CONFIG_DIR", tools::folder().join("az/config")).env("AZURE_CORE_COLLECT_TELEMETRY", "0");
        let run: Run = command.env("AZURE_EXTENSION_USE_DYNAMIC_INSTALL", "no").output().unwrap().into();
        run.stderr
    }

    #[track_caller]
    pub fn accepts(&self, args: &[String]) {
        // `az` opens an `@file` while it parses.
        let args: Vec<String> =
            args.iter().map(|arg| if arg.starts_with('@') { "{}".into() } else { arg.clone() }).collect();
        let complaint = self.complaint(&args);
        // Prose may name a command without its flags.
        let only_named = !args.iter().any(|arg| arg.starts_with('-'))
            && complaint.contains("arguments are required")
            && !complaint.contains("_subcommand");
        assert!(
            complaint.contains(&format!("unrecognized arguments: {STOP}")) || only_named,
            "az {args:?}: {complaint}"
        );
    }
}

/// The arguments of each `az` command in a text, up to the end of its line, code span, or pipeline stage.
pub fn commands_in(text: &str) -> BTreeSet<Vec<String>> {
    let text = text.replace("\\\n", " ");
    let starts =
        text.match_indices("az ").filter(|(at, _)| !text[..*at].ends_with(|c: char| c.is_alphanumeric() || c == '-'));
    let command = |(at, _): (usize, &str)| {
        let line = text[at + 3..].split(['\n', '`']).next()?;
        let line = if text[..at].ends_with("$(") { line.split(')').next()? } else { line };
        let words = shlex::split(line).unwrap_or_else(|| panic!("unbalanced quotes in: az {line}"));
        Some(words.into_iter().take_while(|word| !matches!(word.as_str(), "|" | ">" | "&&" | "||")).collect())
    };
    starts.filter_map(command).collect()
}

#[test]
#[ignore = "slow: starts the Azure CLI once per command"]
fn every_az_command_in_the_docs_parses() {
    let Some(parser) = Parser::find() else { return };
    let pages = std::fs::read_dir(repository().join("docs")).unwrap().map(|entry| entry.unwrap().path());
    let pages = pages
        .filter(|path| path.extension().is_some_and(|extension| extension == "md"))
        .chain([repository().join("README.md")]);
    let mut text: String = pages.map(|path| std::fs::read_to_string(path).unwrap()).collect();
    let sample: serde_json::Value = serde_json::from_str(include_str!("../../local.settings.sample.json")).unwrap();
    text += sample["Comment"].as_str().unwrap();

    let commands = commands_in(&text);
    assert!(commands.len() >= 5);
    commands.iter().for_each(|command| parser.accepts(command));
    let misspelt = ["group", "exists", "--name", "g", "--nmae"].map(String::from);
    assert!(
        parser.complaint(&misspelt).contains(&format!("unrecognized arguments: --nmae {STOP}")),
        "a wrong flag is noticed"
    );
}
