//! What the commands say about wrong settings and files, and the fix that `doctor` gives.

use crate::rig::Rig;

#[test]
fn doctors_fix_changes_the_setting_that_is_at_fault() {
    for (name, value, fix) in [
        ("SCALER_COOLDOWN_PERIOD", "60", "unset SCALER_COOLDOWN_PERIOD ; export SCALER_SCALE_IN_DELAY=VALUE"),
        ("SCALER_POLLING_INTERVAL", "30", "unset SCALER_POLLING_INTERVAL ; export SCALER_SCHEDULE=VALUE"),
        ("SCALER_DEFAULT_PAUSED", "true", "unset SCALER_DEFAULT_PAUSED ; export SCALER__DEFAULT__PAUSED=VALUE"),
        ("SCALER_IDLE_REPLICA_COUNT", "0", "unset SCALER_IDLE_REPLICA_COUNT #"),
        ("SCALER__DEFAULT__CLOUD", "china", "unset SCALER__DEFAULT__CLOUD #"),
        ("SCALER_WORKLOAD", "a/deployment/b", "unset SCALER_WORKLOAD #"),
    ] {
        let rig = Rig::new(0, 0).without(&["WEBSITE_SITE_NAME"]).with(name, value);
        assert_eq!(rig.run(&["doctor"]).says(&[&format!("fix: {fix}")]).code, 1);
    }
}

#[test]
fn doctor_warns_of_an_interval_on_flex_and_of_a_floor_that_does_nothing() {
    let rig = Rig::new(1, 0).with("WEBSITE_SKU", "FlexConsumption").with("SCALER_SCHEDULE", "00:00:30");
    let rig = rig.with("SCALER_MIN_REPLICAS", "1").with("SCALER_FLOORS", "Sat,Sun 00:00-24:00 UTC = 0");
    rig.run(&["doctor"]).says(&["warn    settings SCALER_SCHEDULE", "*/30 * * * * *", "only raises the count"]);
}

#[test]
fn a_file_in_another_encoding_says_to_save_it_as_utf_8() {
    let rig = Rig::new(0, 0);
    for (text, args) in
        [("{\"Values\": {}}", ["tick", "--settings", "file"]), ("0,3\n60,5\n", ["simulate", "--trace", "file"])]
    {
        let unmarked: Vec<u8> = text.encode_utf16().flat_map(u16::to_le_bytes).collect();
        std::fs::write(rig.folder.path().join("file"), unmarked).unwrap();
        assert_eq!(rig.run(&args).says(&["save it as UTF-8"]).code, 2);
    }
}
