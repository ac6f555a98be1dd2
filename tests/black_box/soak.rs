//! Long runs of the real binary.

use std::process::Command;
use std::time::Duration;

use stand_ins::azurite::{Azurite, Options};
use stand_ins::tools::{or_skip, wait_for};
use stand_ins::{Effect, arm};

use crate::rig::Rig;

fn spoil_a_call(rig: &Rig, random: &mut fastrand::Rng) {
    let throttled = arm::error(429, "Throttled", "Wait.").with("retry-after", 1);
    let effects = [
        Effect::Drop,
        Effect::ApplyThenDrop,
        Effect::Hang,
        Effect::Reply(arm::error(500, "InternalError", "Oops.")),
        Effect::Reply(throttled),
    ];
    let mut cloud = rig.cloud();
    cloud.calls.clear();
    cloud.inject_at(random.usize(..4), effects[random.usize(..effects.len())].clone());
}

#[test]
#[ignore = "slow: 2,000 ticks"]
fn two_thousand_ticks_with_faults_kills_and_storage_restarts_end_converged() {
    let Some(mut azurite) = or_skip(Azurite::start(Options::default())) else { return };
    // A scale set takes only four changes a minute, and this run makes them far faster.
    let rig = crate::azurite::move_to(&azurite, Rig::of(arm::Kind::Workload, 0, 0))
        .with("SCALER_MAX_REPLICAS", "8")
        .with("SCALER_SCALE_IN_DELAY", "1s")
        .with("SCALER_REQUEST_TIMEOUT", "500ms");
    let (mut random, mut host, mut failed) = (fastrand::Rng::with_seed(1), rig.host(), 0);
    for tick in 1..=2000 {
        match random.u8(..100) {
            0..4 => azurite.send("jobs", random.usize(..20)),
            4 => azurite.clear("jobs"),
            5..8 => spoil_a_call(&rig, &mut random),
            8 => {
                std::thread::scope(|scope| {
                    scope.spawn(|| host.try_tick());
                    std::thread::sleep(Duration::from_millis(random.u64(..15)));
                    Command::new("/bin/sh")
                        .args(["-c", &format!("kill -KILL {}", host.process.id())])
                        .status()
                        .unwrap();
                });
                host = rig.host();
            }
            _ => {}
        }
        if tick % 500 == 250 {
            // Delays pass in real time, so a fast machine could otherwise get through the run without a scale-in.
            azurite.send("jobs", 50);
            wait_for("a full pool", || (host.tick() == 200 && rig.count() == 8).then_some(()));
            azurite.clear("jobs");
            wait_for("an empty pool", || (host.tick() == 200 && rig.count() == 0).then_some(()));
        }
        if tick % 600 == 0 {
            // It keeps nothing, so the state and the queue go with it.
            let ports = azurite.ports;
            drop(azurite);
            let count = rig.count();
            assert!((0..5).all(|_| host.tick() == 500) && rig.count() >= count);
            azurite = Azurite::start(Options { ports, ..Options::default() }).unwrap();
            azurite.create_queue("jobs");
        }
        failed += usize::from(host.tick() != 200);
    }
    rig.cloud().heal();
    azurite.clear("jobs");
    azurite.send("jobs", 15);
    wait_for("convergence", || {
        (host.tick() == 200 && host.status()["scalers"][0]["reason"] == "steady" && rig.count() == 3).then_some(())
    });
    let written = rig.written();
    (0..50).for_each(|_| _ = host.tick());
    assert_eq!(rig.written(), written);
    assert!(failed > 5 && written.len() > 5 && written.iter().all(|count| *count <= 8), "{failed} {written:?}");
}

#[test]
#[ignore = "slow: 2,000 ticks"]
fn one_process_through_two_thousand_ticks_keeps_its_memory_and_descriptors_flat() {
    let rig = Rig::new(0, 0).with("SCALER_WAIT_GOAL", "1m").with("SCALER_REQUEST_TIMEOUT", "300ms");
    let (mut random, host) = (fastrand::Rng::with_seed(2), rig.host());
    let mut footprint_after = |ticks| {
        for _ in 0..ticks {
            rig.depth(random.u64(..90));
            rig.cloud().advance(15);
            if random.u8(..40) == 0 {
                spoil_a_call(&rig, &mut random);
            }
            host.tick();
        }
        (
            host.process.memory_kib("VmRSS"),
            std::fs::read_dir(format!("/proc/{}/fd", host.process.id())).unwrap().count(),
        )
    };
    let (warm, last) = (footprint_after(500), footprint_after(1500));
    println!("KiB and descriptors after 500 ticks: {warm:?}; after 2,000: {last:?}");
    assert!(last.0 <= warm.0 + 1024 && last.1 <= warm.1 + 3, "{warm:?} then {last:?}");
}
