use super::*;
use cowork_types::tier::Tier;

#[test]
fn the_staged_mac_agent_is_that_of_the_processor() {
    let of = |name| load(name, &Settings::default()).unwrap().agent_binary;
    let at =
        |folder| format!("~/Library/Application Support/Claude/claude-code/{folder}/claude.app/Contents/MacOS/claude");
    let mut current = of("desktop-4.23118.0");
    assert_eq!(current.native_path_for("arm64"), Some(at("2.1.317/91184d3d9ba3")));
    assert_eq!(current.native_path_for("x64"), Some(at("2.1.317/534c07a0b5d9")));
    assert_eq!(of("desktop-2.16120.0").native_path_for("x64"), Some(at("2.1.284")));
    current.native_builds.shift_remove("x64");
    assert_eq!(current.native_path_for("x64"), None);
}

#[test]
fn latest_resolves_cowork_to_the_host_loop() {
    let latest = load("latest", &Settings::default()).unwrap();
    assert_eq!((latest.app_version.as_str(), latest.agent_version.as_str()), ("4.23118.0", "2.1.317"));
    assert_eq!(latest.effective_tier(Tier::Cowork, &Settings::default()), Tier::Hostloop);
    assert!(load("../desktop-1.46388.4", &Settings::default()).is_err());
}
