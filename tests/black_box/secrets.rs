//! Secrets stay put: out of logs, reports and the state, and away from other origins.

use serde_json::json;
use stand_ins::azurite::{self, Azurite, Options};
use stand_ins::identity::{self, HEADER, MARKER, SYSTEM};
use stand_ins::tools::or_skip;
use stand_ins::{Cloud, Effect, Response, Server, arm};

use crate::rig::Rig;

/// Everything that people or storage get from the handler and the commands, at the most verbose level.
fn all_output(rig: Rig) -> String {
    let rig = rig.with("RUST_LOG", "trace,azure_core=trace").with("SCALER_LOG_DECISIONS", "all");
    let host = rig.host();
    host.tick();
    let mut output = vec![host.status().to_string(), host.process.stdout(), host.process.stderr()];
    output.extend(["status", "metrics", "doctor"].map(|route| host.call("GET", route, "text/html").body));
    output.extend(
        [["tick"], ["status"], ["doctor"]]
            .map(|args| rig.run(&args))
            .into_iter()
            .flat_map(|run| [run.stdout, run.stderr]),
    );
    output.extend(rig.cloud().storage.state().map(|state| String::from_utf8_lossy(&state).into()));
    assert!(output[1].contains("\"debug\""), "verbose logging was on");
    output.concat()
}

#[track_caller]
fn assert_clean(output: &str) {
    for secret in [MARKER, "eyJ", &azurite::KEY[..20], "SharedKey ", "sig="] {
        assert!(!output.contains(secret), "{secret} is in: {output}");
    }
}

#[test]
fn no_token_or_function_key_is_shown_at_trace_level() {
    let output = all_output(Rig::new(0, 50));
    assert!(output.contains("scale-out"));
    assert_clean(&output);
}

#[test]
fn no_key_or_sas_is_shown_whether_storage_answers_or_not() {
    let Some(azurite) = or_skip(Azurite::start(Options::default())) else { return };
    let rig = || crate::azurite::rig_on(&azurite, 0);
    let url = format!("{}/jobs?{}", azurite.queue_url, Azurite::sas("r"));
    assert_clean(&all_output(rig().with("SCALER_QUEUE", &url)));
    assert_clean(&all_output(rig().with("SCALER_QUEUE", &format!("{url}{MARKER}"))));

    let rig = rig();
    let dropped = format!("{}/queue/jobs?sv=1&sig={MARKER}", rig.server.origin);
    rig.cloud().inject("GET", "/queue/", usize::MAX, Effect::Drop);
    assert_clean(&all_output(rig.with("SCALER_QUEUE", &dropped)));
}

#[test]
fn secrets_that_a_server_echoes_are_not_passed_on() {
    let token = |rig: &Rig, audience| rig.cloud().identity.token(SYSTEM, audience);
    let rig = Rig::new(0, 50);
    rig.refuse(
        "GET",
        "/subscriptions/",
        arm::error(400, "Bad", &format!("Bearer {} is odd", token(&rig, identity::ARM))),
    );
    let output = all_output(rig);
    assert!(output.contains("Bearer [redacted] is odd"));
    assert_clean(&output);

    let cut_short = format!(r#"{{"access_token": "{MARKER}", "expi"#);
    for reply in [Response::new(401, format!("Invalid secret token header: {HEADER}")), Response::new(200, cut_short)] {
        let rig = Rig::new(0, 50);
        rig.refuse("GET", "/msi/token", reply);
        assert_clean(&all_output(rig));
    }
}

#[test]
fn a_secret_in_a_broken_or_wrong_setting_is_not_echoed() {
    let string = format!("AccountName=a;AccountKey={MARKER}!;oops");
    for name in ["AzureWebJobsStorage", "SCALER_CONNECTION", "SCALER_STATE_CONNECTION", "SCALER_QUEUE", "SCALER_TARGET"]
    {
        let output = all_output(Rig::new(0, 50).with(name, &string));
        assert!(output.contains(name));
        assert_clean(&output);
    }
}

#[test]
fn redirects_polling_urls_and_proxies_get_nothing() {
    let elsewhere = Server::start(Cloud::frozen());
    for url_part in ["/msi/token", "/queue/", "/blob/", "/subscriptions/"] {
        let rig = Rig::new(0, 50);
        rig.refuse("GET", url_part, Response::new(307, "").with("location", &elsewhere.origin));
        assert_eq!(rig.tick().says(&["HTTP 307"]).code, 1);
    }

    let rig = Rig::new(0, 50).with("HTTP_PROXY", &elsewhere.origin).with("ALL_PROXY", &elsewhere.origin);
    rig.refuse(
        "PATCH",
        "",
        Response::json(200, &json!({})).with("azure-asyncoperation", format!("{}/operation", elsewhere.origin)),
    );
    rig.tick().is(0, "scale-out", "backlog");
    assert_eq!(rig.tick_after(15).code, 0);
    assert_eq!(elsewhere.connections(), 0);
}
