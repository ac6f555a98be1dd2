//! `infra/deploy.sh`, with a recording stand-in for `az` and the real handler behind the app's URL.

use std::collections::BTreeMap;
use std::fs;
use std::process::Command;
use std::time::Duration;

use serde_json::{Value, json};
use stand_ins::tools::{on_path, or_skip, repository};

use crate::az;
use crate::rig::{Hosted, Rig, Run, write_script};

/// Answers each command from the file named after it, and fails one that has no file, as `az` fails an unknown one.
/// A `.fails` file makes it fail once.
const AZ: &str = r#"cd "$(dirname "$0")"
printf '%s\t' "$@" >>calls; echo >>calls
command=$(echo "$*" | sed 's/ --.*//')
for arg; do case $arg in @*) cp "${arg#@}" parameters;; esac; done
if [ -e "$command.fails" ]; then rm "$command.fails"; echo "ERROR: refused" >&2; exit 1; fi
cat "$command""#;

struct Deployment {
    rig: Rig,
    host: Hosted,
}

impl Deployment {
    fn new() -> Option<Self> {
        or_skip(on_path("jq").and(on_path("curl")))?;
        let rig = Rig::new(0, 10);
        let this = Self { host: rig.host(), rig };
        write_script(&this.path("az"), AZ);
        fs::write(this.path("app.zip"), "").unwrap();
        this.parameters(json!({"scalers": {"value": []}}));
        let outputs = ["appName", "identityId", "identityClientId", "identityPrincipalId"]
            .map(|name| (name, json!({"value": format!("the-{name}")})));
        let mut outputs = BTreeMap::from(outputs);
        outputs.insert("appUrl", json!({"value": this.host.origin}));
        this.answer("deployment group create", json!({"properties": {"outputs": outputs}}));
        this.answer("functionapp keys list", json!({"functionKeys": {"default": "key-SEKRET"}}));
        this.answer("group exists", json!(true));
        this.answer("functionapp list", json!([{"name": "another-app", "tags": null}]));
        for silent in ["account show", "group create", "functionapp deployment source config-zip"] {
            fs::write(this.path(silent), "").unwrap();
        }
        Some(this)
    }

    /// The app exists, and someone has changed one setting and added two.
    fn edited_by_hand(self) -> Self {
        self.answer("functionapp list", json!([{"name": "the-appName", "tags": {"queue-scaler": "queue-scaler"}}]));
        let live = [
            ("SCALER_SCHEDULE", "*/15 * * * * *"),
            ("SCALER__A__MAX_REPLICAS", "50"),
            ("SCALER_PAUSED", "true"),
            ("Orders", "AccountKey=SEKRET"),
        ];
        self.answer(
            "functionapp config appsettings list",
            live.map(|(name, value)| json!({"name": name, "value": value})).into(),
        );
        let declared = json!({"SCALER_SCHEDULE": "*/15 * * * * *", "SCALER__A__MAX_REPLICAS": "20"});
        self.answer("deployment group show", json!({"properties": {"outputs": {"declared": {"value": declared}}}}));
        self
    }

    fn path(&self, name: &str) -> std::path::PathBuf {
        self.rig.folder.path().join(name)
    }

    fn answer(&self, command: &str, answer: Value) {
        fs::write(self.path(command), answer.to_string()).unwrap();
    }

    fn parameters(&self, parameters: Value) {
        self.answer(
            "bicep build-params",
            json!({"templateJson": "{}", "parametersJson": json!({"parameters": parameters}).to_string()}),
        );
    }

    fn fails_once(&self, command: &str) {
        fs::write(self.path(&format!("{command}.fails")), "").unwrap();
    }

    fn run(&self, args: &[&str], ticking: bool) -> Run {
        let mut script = Command::new(repository().join("infra/deploy.sh"));
        script
            .env_clear()
            .env("PATH", format!("{}:{}", self.rig.folder.path().display(), std::env::var("PATH").unwrap()));
        script
            .args(["--resource-group", "my group", "--zip", "app.zip", "--wait", "60"])
            .args(args)
            .current_dir(self.rig.folder.path());
        let run: Run = std::thread::scope(|scope| {
            let running = scope.spawn(|| script.output().unwrap());
            while ticking && !running.is_finished() {
                self.rig.cloud().advance(15);
                self.host.tick();
                std::thread::sleep(Duration::from_millis(200));
            }
            running.join().unwrap().into()
        });
        assert!(!format!("{}{}{:?}", run.stdout, run.stderr, self.calls()).contains("SEKRET"));
        run
    }

    fn calls(&self) -> Vec<Vec<String>> {
        let calls = fs::read_to_string(self.path("calls")).unwrap_or_default();
        calls.lines().map(|line| line.split_terminator('\t').map(String::from).collect()).collect()
    }

    fn commands(&self) -> Vec<String> {
        self.calls().iter().map(|call| name_of(call)).collect()
    }

    fn kept(&self) -> Value {
        serde_json::from_slice::<Value>(&fs::read(self.path("parameters")).unwrap()).unwrap()["parameters"]["keptSettings"]["value"].clone()
    }
}

fn name_of(call: &[String]) -> String {
    call.iter().take_while(|word| !word.starts_with('-')).cloned().collect::<Vec<_>>().join(" ")
}

const UPLOAD: &str = "functionapp deployment source config-zip";

#[test]
#[ignore = "slow: needs jq and curl"]
fn a_first_deployment_retries_the_upload_and_ends_with_a_fresh_tick() {
    let Some(deployment) = Deployment::new() else { return };
    deployment.fails_once(UPLOAD);
    assert_eq!(
        deployment
            .run(&[], true)
            .says(&["the-identityPrincipalId", "The handler ticked at", "pass    identity client ID"])
            .code,
        0
    );
    assert_eq!(deployment.commands()[4..], ["deployment group create", UPLOAD, UPLOAD, "functionapp keys list"]);
    assert_eq!(deployment.kept(), json!({}));
}

#[test]
#[ignore = "slow: needs jq and curl"]
fn a_tick_from_before_the_upload_does_not_count_and_a_failing_one_is_shown() {
    let Some(deployment) = Deployment::new() else { return };
    deployment.host.tick();
    assert_eq!(deployment.run(&["--wait", "3"], false).says(&["no sound tick"]).code, 1);
    deployment.rig.cloud().storage.queues.clear();
    assert_eq!(deployment.run(&["--wait", "5"], true).says(&["QueueNotFound", "fix: az storage queue create"]).code, 1);
}

#[test]
#[ignore = "slow: needs jq and curl"]
fn settings_changed_by_hand_are_kept_unless_dropped() {
    let Some(deployment) = Deployment::new().map(Deployment::edited_by_hand) else { return };
    assert_eq!(deployment.run(&[], true).says(&["Keeping", "SCALER__A__MAX_REPLICAS=50", "Orders"]).code, 0);
    assert_eq!(
        deployment.kept(),
        json!({"SCALER__A__MAX_REPLICAS": "50", "SCALER_PAUSED": "true", "Orders": "AccountKey=SEKRET"})
    );
    assert_eq!(deployment.run(&["--drop-changes"], true).says(&["Dropping", "SCALER_PAUSED=true"]).code, 0);
    assert_eq!(deployment.kept(), json!({}));
}

#[test]
#[ignore = "slow: needs jq and curl"]
fn each_failure_stops_the_script_before_the_next_step_and_says_why() {
    for (failing, said) in [
        ("bicep build-params", "does not compile"),
        ("account show", "az login"),
        ("functionapp list", "cannot list"),
        ("functionapp config appsettings list", "nothing was changed"),
        ("deployment group show", "no record of what the template last set"),
        ("deployment group create", "the deployment failed"),
    ] {
        let Some(deployment) = Deployment::new().map(Deployment::edited_by_hand) else { return };
        deployment.fails_once(failing);
        assert_ne!(deployment.run(&[], false).says(&[said]).code, 0);
        assert_eq!(deployment.commands().last().unwrap(), failing);
    }
    let Some(deployment) = Deployment::new() else { return };
    fs::remove_file(deployment.path(UPLOAD)).unwrap();
    assert_eq!(deployment.run(&["--wait", "1"], false).says(&["the upload failed"]).code, 1);
}

#[test]
#[ignore = "slow: needs jq and curl"]
fn bad_input_is_refused_before_anything_is_deployed() {
    let Some(deployment) = Deployment::new() else { return };
    assert_eq!(deployment.run(&["--zip", "absent.zip"], false).says(&["absent.zip"]).code, 2);
    assert_eq!(deployment.run(&["--location"], false).says(&["needs a value"]).code, 2);
    deployment.answer("group exists", json!(false));
    assert_eq!(deployment.run(&[], false).says(&["--location"]).code, 2);
    deployment.parameters(json!({"scalers": {"value": [{"target": "/subscriptions/<subscription>"}]}}));
    assert_eq!(deployment.run(&[], false).says(&["placeholders: <subscription>"]).code, 2);
    assert!(!deployment.commands().iter().any(|command| command.contains("create")));
}

#[test]
#[ignore = "slow: starts the Azure CLI once per command"]
fn every_az_command_that_the_script_runs_parses() {
    let Some((parser, deployment)) = az::Parser::find().zip(Deployment::new().map(Deployment::edited_by_hand)) else {
        return;
    };
    deployment.answer("group exists", json!(false));
    assert_eq!(deployment.run(&["--location", "westeurope"], true).code, 0);
    let script = fs::read_to_string(repository().join("infra/deploy.sh")).unwrap();
    assert_eq!(
        deployment.calls().len(),
        script.lines().filter(|line| line.contains("az ") && line.contains(" --")).count(),
        "that run made every call"
    );
    deployment.calls().iter().for_each(|call| parser.accepts(call));
}
