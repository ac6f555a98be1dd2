//! Past a stated limit comes a clear refusal, and no harm.

use stand_ins::Response;

use crate::rig::Rig;

#[test]
fn an_oversized_reply_is_unknown_and_never_a_count() {
    for (url_part, mebibytes, reason) in
        [("/workers?", 4, "target-unreadable"), ("peekonly", 13, "depth-partial"), ("/blob/", 32, "state-unavailable")]
    {
        let rig = Rig::new(9, 1).with("SCALER_SCALE_IN_DELAY", "0").with("SCALER_CONCURRENCY", "1");
        rig.refuse("GET", url_part, Response::new(200, vec![b' '; (mebibytes << 20) + 1]));
        rig.tick().is(1, "hold", reason).says(&[&format!("over the limit of {mebibytes} MiB")]);
    }
}

#[test]
fn an_oversized_request_body_is_refused_and_the_handler_goes_on() {
    let rig = Rig::new(0, 10);
    let host = rig.host();
    assert_eq!((host.tick_with(&vec![0; (16 << 20) + 1]), rig.count()), (Some(413), 0));
    assert_eq!(host.tick(), 200);
}

#[cfg(unix)]
#[test]
fn an_endless_or_deeply_nested_file_is_refused() {
    let rig = Rig::new(0, 0);
    assert_eq!(rig.run(&["tick", "--settings", "/dev/zero"]).says(&["limit of 16 MiB"]).code, 2);
    assert_eq!(rig.run(&["simulate", "--trace", "/dev/zero"]).says(&["limit of 64 MiB"]).code, 2);
    std::fs::write(rig.folder.path().join("deep.json"), "[".repeat(100_000)).unwrap();
    assert_eq!(rig.run(&["tick", "--settings", "deep.json"]).says(&["deep.json"]).code, 2);
}
