//! Real queues and blobs, by every kind of credential.

use stand_ins::azurite::{Azurite, Options};
use stand_ins::host::Host;
use stand_ins::identity::USER;
use stand_ins::tools::or_skip;

use crate::rig::Rig;

pub fn rig_on(azurite: &Azurite, count: u32) -> Rig {
    move_to(azurite, Rig::new(count, 0))
}

/// Gives the rig Azurite's queues and blobs, and with them the real clock.
pub fn move_to(azurite: &Azurite, rig: Rig) -> Rig {
    let rig = rig.without(&["AzureWebJobsStorage__queueServiceUri", "AzureWebJobsStorage__blobServiceUri"]);
    rig.cloud().frozen_at = None;
    azurite.create_queue("jobs");
    rig.with("AzureWebJobsStorage", &azurite.connection_string())
}

#[test]
fn five_hundred_messages_take_a_scale_set_to_100_in_one_write_by_oauth_over_https() {
    let Some(azurite) = or_skip(Azurite::start(Options { oauth: true, ..Options::default() })) else { return };
    let rig = rig_on(&azurite, 0)
        .without(&["AzureWebJobsStorage"])
        .with("AzureWebJobsStorage__queueServiceUri", &azurite.queue_url)
        .with("AzureWebJobsStorage__blobServiceUri", &azurite.blob_url)
        .with("AZURE_CLIENT_ID", USER.client_id);
    azurite.send("jobs", 500);
    // With no CA store at all, TLS still gets as far as refusing this home-made certificate.
    let rig = rig.with("SSL_CERT_FILE", "/absent").with("SSL_CERT_DIR", "/absent");
    rig.tick().is(1, "hold", "depth-unreadable").says(&["UnknownIssuer"]);

    let rig = rig.with("SSL_CERT_FILE", azurite.certificate.to_str().unwrap());
    let host = rig.host();
    assert_eq!(host.tick(), 200, "{}", host.process.stderr());
    let row = &host.status()["scalers"][0];
    assert_eq!((&row["depth"], &row["current"], &row["desired"]), (&500.into(), &0.into(), &100.into()));
    assert_eq!(row["message"], "500 messages at 5 per replica need 100 replicas");
    assert_eq!(host.tick(), 200);
    assert_eq!(rig.written(), [100]);
    let patch = rig.cloud().calls.iter().find(|call| call.request.method == "PATCH").unwrap().request.clone();
    assert_eq!((&*patch.body, patch.header("if-match")), (br#"{"sku":{"capacity":100}}"#.as_slice(), Some("\"1\"")));
}

#[test]
fn keys_and_sas_read_depth_and_leave_the_queues_as_they_were() {
    let Some(azurite) = or_skip(Azurite::start(Options::default())) else { return };
    let rig = rig_on(&azurite, 0).with("SCALER_TARGET", "none");
    azurite.send("jobs", 7);
    azurite.take("jobs").unwrap();
    assert_eq!(rig.tick().is(0, "scale-out", "backlog").scaler()["depth"], 7, "a message in flight still counts");
    assert_eq!(rig.cloud().calls.len(), 0, "no call needed a token");

    let sas = Azurite::sas("r");
    let rig = rig
        .with("SCALER_CONNECTION", "Orders")
        .with("AzureWebJobsOrders", &format!("queueendpoint={}/;sharedaccesssignature=?{sas}", azurite.queue_url));
    assert_eq!(rig.tick().is(0, "hold", "steady").scaler()["current"], 2);
    let rig = rig.without(&["SCALER_CONNECTION"]).with("SCALER_QUEUE", &format!("{}/jobs?{sas}", azurite.queue_url));
    rig.tick().is(0, "hold", "steady");
    assert_eq!(azurite.take("jobs").unwrap().1, 1, "nothing was dequeued before");

    rig.with("SCALER_QUEUE", "absent")
        .tick()
        .is(1, "hold", "depth-unreadable")
        .says(&["QueueNotFound", "az storage queue create"]);
    assert!(!azurite.has_queue("absent"));
}

#[test]
fn scale_in_waits_its_whole_delay_on_the_real_clock_though_each_tick_is_killed() {
    let Some(azurite) = or_skip(Azurite::start(Options::default())) else { return };
    let rig = rig_on(&azurite, 0).with("SCALER_SCALE_IN_DELAY", "3s");
    azurite.send("jobs", 20);
    assert_eq!(rig.host().tick(), 200);
    azurite.clear("jobs");
    let emptied = rig.cloud().now();
    stand_ins::tools::wait_for("the scale-in", || (rig.host().tick() == 200 && rig.written().len() == 2).then_some(()));
    assert_eq!(rig.written(), [4, 0]);
    assert!(rig.target(|set| set.writes[1].at) - emptied >= 3000);
}

#[test]
fn the_sample_settings_work_unchanged() {
    let Some(azurite) = or_skip(Azurite::start(Options { ports: (10000, 10001), ..Options::default() })) else {
        return;
    };
    azurite.create_queue("jobs");
    azurite.send("jobs", 12);
    let mut rig = Rig::new(0, 0);
    rig.env.clear();
    assert_eq!(rig.run(&["init"]).code, 0);

    let host = Host::start(rig.folder.path(), &rig.env);
    assert_eq!(host.tick(), 200, "{}", host.process.stderr());
    assert_eq!(rig.run(&["status", "--json"]).is(0, "scale-out", "backlog").scaler()["desired"], 3);
    rig.run(&["tick"]).says(&["default", "12 messages at 5 per replica need 3 replicas"]);
}
