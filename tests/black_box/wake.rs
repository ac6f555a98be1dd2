//! `POST /api/wake`.

use stand_ins::Effect;
use stand_ins::tools::wait_for;

use crate::rig::Rig;

#[test]
fn a_wake_scales_at_once_even_just_after_a_tick_and_is_limited_across_instances() {
    let rig = Rig::new(0, 0);
    rig.tick();
    rig.depth(10);
    let wake = || rig.host().call("POST", "wake", "*/*");
    let first = wake().json();
    assert_eq!((first["scalers"][0]["desired"].as_u64(), rig.count()), (Some(2), 2));

    rig.depth(50);
    rig.cloud().advance(4);
    let refused = wake();
    assert_eq!((refused.status, refused.headers["retry-after"].to_str().unwrap(), rig.count()), (429, "5", 2));
    rig.move_past(&first, 6);
    assert_eq!((wake().status, rig.count()), (200, 10));
}

#[test]
fn a_flood_of_wakes_beside_a_running_one_makes_no_call_and_one_write() {
    let rig = Rig::new(0, 50);
    let (host, other) = (rig.host(), rig.host());
    rig.cloud().inject("PATCH", "", 1, Effect::ApplyThenWait);
    std::thread::scope(|scope| {
        let running = scope.spawn(|| host.call("POST", "wake", "*/*").status);
        wait_for("the write", || (rig.count() == 10).then_some(()));
        let calls = rig.cloud().calls.len();
        assert!((0..50).all(|_| host.call("POST", "wake", "*/*").status == 429));
        assert_eq!(rig.cloud().calls.len(), calls);
        assert_eq!(other.tick(), 200);
        rig.cloud().release();
        assert_eq!(running.join().unwrap(), 200);
    });
    assert_eq!(rig.written(), [10]);
}
