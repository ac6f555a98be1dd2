//! The host's protocol, and the commands' exit codes.

use serde_json::json;

use crate::rig::{Rig, says};

#[test]
fn the_timers_body_never_fails_a_tick() {
    let rig = Rig::new(0, 0);
    let host = rig.host();
    for body in [&b""[..], b"null", b"{", b"\xff\xfe", &[b'x'; 3_000_000]] {
        assert_eq!(host.tick_with(body), Some(200));
    }
}

#[test]
fn the_handler_listens_on_the_port_it_is_given() {
    let port = stand_ins::tools::free_port();
    let rig = Rig::new(0, 0).with("FUNCTIONS_CUSTOMHANDLER_PORT", &port.to_string());
    let handler = stand_ins::tools::Process::start(&mut rig.command(&[])).unwrap();
    stand_ins::tools::wait_for("the handler", || handler.stdout().contains(&format!("\"port\":{port}")).then_some(()));
    for (path, status) in [("", 200), ("/API/Status/", 200), ("/tick", 405), ("/nothing", 404)] {
        let response = stand_ins::tools::client(None).get(format!("http://127.0.0.1:{port}{path}")).call().unwrap();
        assert_eq!(
            (response.status().as_u16(), response.headers()["content-type"].to_str().unwrap()),
            (status, "application/json")
        );
    }
    assert_eq!(rig.without(&["FUNCTIONS_CUSTOMHANDLER_PORT"]).run(&[]).says(&["func start"]).code, 2);
}

#[test]
fn bad_settings_fail_each_tick_with_every_cause_and_the_handler_stays_up() {
    let rig = Rig::new(0, 50)
        .with("SCALER_QUEUE_LENGHT", "3")
        .with("SCALER_TOLERANCE", "lots")
        .without(&["SCALER_MAX_REPLICAS"]);
    let causes = ["did you mean SCALER_QUEUE_LENGTH", "SCALER_TOLERANCE", "SCALER_MAX_REPLICAS is not set"];
    let host = rig.host();
    assert_eq!([host.tick(), host.tick()], [500, 500]);
    says(&host.process.stderr(), &causes);
    says(&host.status().to_string(), &causes);
    rig.tick().is(2, "hold", "bad-settings").says(&causes);
    assert_eq!(rig.cloud().count("*", "/subscriptions/"), 0);
}

#[test]
fn with_no_settings_at_all_the_handler_names_what_is_missing() {
    let mut rig = Rig::new(0, 0);
    rig.env.clear();
    let missing = ["SCALER_TARGET is not set", "SCALER_QUEUE is not set", "AzureWebJobsStorage"];
    let host = rig.host();
    assert_eq!(host.tick(), 500);
    says(&host.status().to_string(), &missing);
    assert_eq!(rig.run(&["tick"]).says(&missing).code, 2);
}

#[test]
fn status_comes_from_the_store_since_it_runs_on_another_instance() {
    let rig = Rig::new(3, 42);
    let other_instance = rig.host();
    assert_eq!(other_instance.status()["time"], json!(null));
    rig.run(&["status"]).says(&["No tick has run yet"]);
    let ticked = rig.tick().json();
    for status in [other_instance.status(), rig.run(&["status", "--json"]).json()] {
        assert_eq!((&status["time"], &status["scalers"]), (&ticked["time"], &ticked["scalers"]));
    }
    assert_eq!(ticked["scalers"][0]["message"], "42 messages at 5 per replica need 9 replicas");
}

#[test]
fn commands_read_a_settings_file_below_the_environment() {
    let rig = Rig::new(0, 50).without(&["SCALER_QUEUE"]);
    let listed = json!([{"name": "SCALER_QUEUE", "value": "jobs", "slotSetting": false}, {"name": "SCALER_MAX_REPLICAS", "value": "1"}]);
    std::fs::write(rig.folder.path().join("azure.json"), listed.to_string()).unwrap();
    assert_eq!(rig.run(&["tick", "--json", "--settings", "azure.json"]).scaler()["desired"], 10);
    assert_eq!(rig.run(&["tick", "--settings", "absent.json"]).says(&["absent.json"]).code, 2);
}
