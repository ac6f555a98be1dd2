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

#[test]
fn init_never_writes_back_a_file_that_did_not_decode() {
    for (name, content) in [
        ("local.settings.json", &b"{\"Values\": {\"A\": \"caf\xc3\xa9\", \"B\": \"\xe9\"}}"[..]),
        ("local.settings.json", b"\xef\xbb\xbf{\"Values\": {\"A\": \"caf\xe9\"}}"),
        ("local.settings.json", b"{\"Values\": {\"A\": \"caf\x82\"}}"),
        (".gitignore", b"caf\xe9/\n"),
    ] {
        let rig = Rig::new(0, 0);
        let path = rig.folder.path().join(name);
        fs::write(&path, content).unwrap();
        assert_eq!(rig.run(&["init"]).says(&[name, "save it as UTF-8"]).code, 2);
        assert_eq!((fs::read(path).unwrap(), fs::read_dir(rig.folder.path()).unwrap().count()), (content.into(), 1));
    }
}

#[test]
fn init_says_what_is_missing_and_puts_no_string_beside_an_identity() {
    for (values, missing) in [
        ("", true),
        (r#""AzureWebJobsStorage": "", "SCALER_SCHEDULE": """#, true),
        (r#""AzureWebJobsStorage__accountName": "a""#, false),
        (r#""AzureWebJobsStorage": "", "azurewebjobsstorage:blobServiceUri": "https://a.test""#, false),
    ] {
        let mut rig = Rig::new(0, 0);
        rig.env.clear();
        let path = rig.folder.path().join("local.settings.json");
        fs::write(&path, format!(r#"{{"Values": {{{values}}}}}"#)).unwrap();
        let next = if missing { "AzureWebJobsStorage is missing" } else { "The files are in place, but SCALER_" };
        assert!(!rig.run(&["init"]).says(&[next]).stdout.contains("Ready"));
        let written = fs::read_to_string(path).unwrap();
        assert!(!written.contains("UseDevelopmentStorage") && written.contains("*/15"), "{written}");
    }
    let with_identity_in_environment = Rig::new(0, 0);
    with_identity_in_environment.run(&["init"]).says(&["Ready"]);
    let sample = fs::read_to_string(with_identity_in_environment.folder.path().join("local.settings.json")).unwrap();
    assert!(!sample.contains("\"AzureWebJobsStorage\""));
}
