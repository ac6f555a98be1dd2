//! `init` prepares a folder, and loses nothing that is in it.

use std::fs;

use crate::rig::{Rig, says};

#[test]
fn init_keeps_settings_comments_and_host_json_and_is_safe_to_repeat() {
    let rig = Rig::new(0, 0);
    let path = |name| rig.folder.path().join(name);
    let read = |name| fs::read_to_string(path(name)).unwrap();
    let old_path = "\"azurefunctionsjobhost__customHandler__description__defaultExecutablePath\": \"stale\"";
    fs::write(
        path("local.settings.json"),
        format!("{{\n  // mine\n  \"Values\": {{\"KEEP\": 5, {old_path},}},\n  \"Host\": {{\"LocalHttpPort\": 1}}\n}}"),
    )
    .unwrap();
    fs::write(path("host.json"), "{\"customHandler\": {}}").unwrap();
    fs::write(path(".gitignore"), "mine").unwrap();
    fs::create_dir(path("tick")).unwrap();
    fs::write(path("tick/function.json"), "edited").unwrap();

    assert_eq!(rig.run(&["init"]).code, 0);
    says(
        &read("local.settings.json"),
        &["// mine", "\"KEEP\": 5", "LocalHttpPort", "\"IsEncrypted\": false", "queue-scaler"],
    );
    assert!(!read("local.settings.json").contains("stale"));
    assert_eq!(
        (read("host.json").as_str(), read("tick/function.json.old").as_str()),
        ("{\"customHandler\": {}}", "edited")
    );
    says(&read(".gitignore"), &["mine\n", "/tick/\n", "/local.settings.json\n"]);
    assert!(!rig.run(&["init"]).stdout.contains("wrote"));
}

#[test]
fn init_writes_nothing_when_the_settings_file_is_broken_or_encrypted() {
    for (content, cause) in [("{\"Values\": {\"A\": ", "line 1"), ("{\"IsEncrypted\": true}", "func settings decrypt")]
    {
        let rig = Rig::new(0, 0);
        let path = rig.folder.path().join("local.settings.json");
        fs::write(&path, content).unwrap();
        assert_eq!(rig.run(&["init"]).says(&[cause]).code, 2);
        assert_eq!(
            (fs::read_to_string(path).unwrap().as_str(), fs::read_dir(rig.folder.path()).unwrap().count()),
            (content, 1)
        );
    }
}
