//! The built-in baselines, a name that is not among them, and `sync --import`.

use crate::support::{Project, assert_has};
use cowork_test_macros::e2e;
use serde_json::{Value, json};

const OWN: &str = ".config/cowork/baselines";

#[e2e]
fn every_built_in_one_is_whole(project: &mut Project) {
    project.write("empty.json", "{}");
    let listed = project.cowork(&["list"]).exits(0).stdout;
    assert_has(&listed, "desktop-2.9939.4.json\ndesktop-2.16120.0.json\n");
    for name in listed.lines().skip(1) {
        let entries = project.json(&["diff", "empty.json", name]).exits(1).envelope()["entries"].clone();
        let fields = entries.as_array().unwrap().iter().map(|it| (it["path"].as_str().unwrap(), it["to"].clone()));
        let whole = Value::from_iter(fields);
        assert_eq!(format!("desktop-{}.json", whole["appVersion"].as_str().unwrap()), name);
        assert_eq!(whole["spawn"]["env"]["CLAUDE_CODE_IS_COWORK"], "1", "{name}");
        assert!(whole["spawn"]["tools"].as_array().unwrap().contains(&json!("Bash")), "{name}");

        // So a built-in baseline holds nothing that goes unused, and an import loses nothing that is used.
        project.write("whole.json", whole.to_string());
        assert_eq!(
            project.json(&["sync", "--import", "whole.json", "--diff"]).exits(0).envelope()["unused"],
            json!([])
        );
    }
}

#[e2e]
fn a_missing_one_is_offered_the_nearest(project: &mut Project) {
    for (asked, nearest) in
        [("desktop-2.20000.0", "2.19675.1"), ("4.16336.0", "4.16336.0"), ("desktop-1.20186.0.json", "1.32352.0")]
    {
        project.scenario(&format!("baseline: {asked}\nmodel_script: [Done.]"));
        let refusal = project.json(&["run", "test.yaml", "--dry-run"]).exits(2).error().1;
        assert_has(&refusal, &format!("write `baseline: desktop-{nearest}`"));
        project.scenario(&format!("baseline: desktop-{nearest}\nmodel_script: [Done.]"));
        assert_eq!(
            project.json(&["run", "test.yaml", "--dry-run"]).exits(0).envelope()["plans"][0]["baseline"],
            nearest
        );
    }
}

/// All that an import keeps of the file in the test below.
fn used() -> Value {
    json!({
        "appVersion": "100.1.0",
        "agentVersion": "2.1.400",
        "agentBinary": {"nativeBuilds": {"x64": "0123456789ab"}, "releaseBaseUrl": "https://releases.example/rc/1"},
        "spawn": {"tools": ["Bash"], "env": {"A": "1"}, "effortByModel": {"a": {"effortLevels": ["low"]}, "b": {}}},
        "mountLayout": {
            "sessionRoot": "/sessions/{sessionId}", "cwd": "/sessions/{sessionId}",
            "mounts": [{"name": "outputs", "mode": "rw"}],
        },
        "network": {"allowDomains": ["api.anthropic.com"]},
        "hostLoopFence": {"minCli": "2.1.315"},
        "provenance": {"spawnEnvKeys": ["A", "B"], "gates": {
            "loop:1143815894": {"on": true, "value": true},
            "config:1978029737": {"on": true, "value": {"coworkWebFetchViaApi": true}},
        }},
    })
}

#[e2e]
fn an_import_names_what_it_leaves_out(project: &mut Project) {
    let mut file = used();
    file["$comment"] = "Not a field.".into();
    file["cloud"] = json!({"tools": [1, 2]});
    file["spawn"]["hooks"] = json!({"Stop": []});
    file["spawn"]["effortByModel"]["a"]["modes"] = json!(["auto"]);
    file["spawn"]["effortByModel"]["b"]["modes"] = json!(["auto"]);
    file["mountLayout"]["mounts"] =
        json!([{"name": "uploads", "mode": "r"}, {"name": "outputs", "mode": "rw", "at": "o"}]);
    let gates = &mut file["provenance"]["gates"];
    gates["other:12345678"] = json!({"on": true});
    gates["loop:1143815894"]["note"] = "Not a field.".into();
    gates["config:1978029737"]["value"]["pollMs"] = 5.into();
    project.write("theirs.json", format!("\u{feff}{file:#}").replace('\n', "\r\n"));

    let path = project.home().join(OWN).join("desktop-100.1.0.json");
    project.json(&["sync", "--import", "theirs.json", "--diff"]).exits(0);
    assert!(!path.exists());
    let imported = project.json(&["sync", "--import", "theirs.json"]).exits(0);
    let unused = [
        "cloud",
        "mountLayout.mounts.at",
        "mountLayout.mounts[uploads]",
        "provenance.gates.config:1978029737.value.pollMs",
        "provenance.gates.other:12345678",
        "spawn.effortByModel.*.modes",
        "spawn.hooks",
    ];
    assert_eq!(imported.envelope()["unused"], json!(unused));
    unused.iter().for_each(|field| assert_has(&imported.stderr, &format!("- {field}\n")));
    assert_has(&imported.stderr, "the mode of outputs in mountLayout.mounts differs");
    assert!(!imported.stderr.contains("hostLoopFence"), "{}", imported.stderr);
    assert_eq!(serde_json::from_str::<Value>(&std::fs::read_to_string(path).unwrap()).unwrap(), used());

    for baseline in ["latest", project.path("theirs.json").to_str().unwrap()] {
        project.scenario(&format!("baseline: {baseline}\nmodel_script: [Done.]"));
        assert_eq!(
            project.json(&["run", "test.yaml", "--dry-run"]).exits(0).envelope()["plans"][0]["baseline"],
            "100.1.0"
        );
    }
}

#[e2e]
fn a_bad_import_writes_nothing(project: &mut Project) {
    assert_has(&project.json(&["sync", "--import", "theirs.json"]).exits(2).error().1, "theirs.json");
    for (text, why) in [
        (used().to_string().replace("100.1.0", "../elsewhere"), "appVersion"),
        (used().to_string().replace("agentVersion", "agent"), "agentVersion"),
        ("appVersion: 1".into(), "not valid"),
    ] {
        project.write("theirs.json", text);
        assert_has(&project.json(&["sync", "--import", "theirs.json"]).exits(2).error().1, why);
    }
    assert!(!project.home().join(OWN).exists());
}
