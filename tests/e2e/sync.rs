//! `sync`, on a made-up Claude Desktop, and `diff` for baselines.

use crate::support::desktop::Desktop;
use crate::support::server::{Server, respond};
use crate::support::{Outcome, Project, assert_has, pick};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

pub const TESTS: crate::Tests =
    crate::tests![a_new_desktop_becomes_latest, gates_decide_variables, what_it_cannot_explain_is_refused];

const SHIPPED: &str = "desktop-1.46388.4";

fn publish(project: &mut Project, agent: &str) -> Server {
    let manifest = json!({"platforms": {"linux-arm64": {"checksum": hex::encode(Sha256::digest(agent))}}}).to_string();
    let site = Server::start(move |seen, out| {
        respond(out, if seen.url == "/2.1.300/manifest.json" { 200 } else { 404 }, "", &manifest)
    });
    project.set("COWORK_AGENT_RELEASE_URL", &site.url());
    site
}

fn sync(project: &Project, flags: &[&str]) -> Outcome {
    project.json(&[&["sync", "--app", "app", "--support", "support"], flags].concat())
}

fn written(project: &Project) -> Option<Value> {
    let text = std::fs::read_to_string(project.home().join(".config/cowork/baselines/desktop-1.100000.2.json"));
    text.ok().map(|text| serde_json::from_str(&text).unwrap())
}

fn changes(outcome: &Outcome, under: &str) -> Vec<Value> {
    let entries = outcome.envelope()["entries"].as_array().unwrap().clone();
    entries
        .iter()
        .filter(|entry| entry["path"].as_str().unwrap().starts_with(under))
        .map(|entry| pick(entry, &["path", "kind", "to"]))
        .collect()
}

fn a_new_desktop_becomes_latest(project: &mut Project) {
    let _site = publish(project, "agent");
    Desktop::new().install(project);
    let shown = sync(project, &["--diff"]).exits(0);
    assert_eq!((changes(&shown, "spawn.env"), written(project)), (vec![], None));
    assert_has(&shown.stderr, "245679952 is not in Desktop's cache");

    sync(project, &[]).exits(0);
    let baseline = written(project).unwrap();
    assert_eq!(
        pick(&baseline["agentBinary"], &["sha256", "shaProvenance", "manifestChecksumMatch", "releaseBaseUrl"]),
        json!([
            hex::encode(Sha256::digest("agent")),
            "measured-local",
            true,
            "https://downloads.claude.ai/claude-code-releases/rc/abc1"
        ])
    );
    assert_has(baseline["agentBinary"]["nativeStagedPath"].as_str().unwrap(), "/2.1.301/");
    assert_eq!(baseline["spawn"]["effortByModel"]["claude-opus-6"]["effortLevels"], json!(["high"]));

    let compared = project.json(&["diff", SHIPPED, "latest"]).exits(1);
    assert_eq!(compared.envelope()["entries"], shown.envelope()["entries"]);
    assert_has(
        &project.cowork(&["diff", SHIPPED, "latest", "--changelog"]).stdout,
        r#"- network.allowDomains: +"extra.example""#,
    );
    project.json(&["diff", "desktop-1.100000.2.json", "latest"]).exits(0);
    assert!(project.cowork(&["list"]).stdout.ends_with("desktop-1.100000.2.json\n"));
    project.scenario("model_script: [Done.]");
    assert_eq!(
        project.json(&["run", "test.yaml", "--dry-run"]).exits(0).envelope()["plans"][0]["baseline"],
        "1.100000.2"
    );
}

fn gates_decide_variables(project: &mut Project) {
    let _site = publish(project, "another agent");
    let mut desktop = Desktop::new().with("Q=18e4", "Q=6e4");
    ["66187241", "434204418", "714014285"]
        .iter()
        .for_each(|id| desktop.gates[id]["on"] = (desktop.gates[id]["on"] != true).into());
    desktop.install(project);
    let shown = sync(project, &["--diff"]).exits(0);
    let expected = json!([
        ["spawn.env.CLAUDE_CODE_EMIT_TOOL_USE_SUMMARIES", "scalar", "true"],
        ["spawn.env.CLAUDE_CODE_ENABLE_FINE_GRAINED_TOOL_STREAMING", "removed", null],
        ["spawn.env.MCP_CONNECTION_NONBLOCKING", "scalar", "0"],
        ["spawn.env.MCP_TOOL_TIMEOUT", "scalar", "60000"],
        ["spawn.env.MCP_CONNECT_TIMEOUT_MS", "added", "10000"],
    ]);
    assert_eq!((json!(changes(&shown, "spawn.env")), &shown.envelope()["deltas"]), (expected, &json!([])));
    ["714014285 is now off", "is not the file that Anthropic published"]
        .iter()
        .for_each(|warning| assert_has(&shown.stderr, warning));
}

fn what_it_cannot_explain_is_refused(project: &mut Project) {
    let _site = publish(project, "agent");
    assert_has(&sync(project, &["--force"]).exits(1).error().1, "Info.plist");
    for (old, new, delta) in [
        ("TZ:zone()", r#"TZ:zone(),BRAND_NEW:"1""#, "BRAND_NEW is new"),
        (r#"DISABLE_MICROCOMPACT:"1","#, "", "DISABLE_MICROCOMPACT is no longer set"),
        ("String(Q)", "String(Q*2)", "cannot tell what API_TIMEOUT_MS is"),
        ("Q=9e5;", "Q=9e5;{let Q=5;}", "cannot tell what API_TIMEOUT_MS is"),
        ("TZ:zone()", r#"...s.fast&&{API_TIMEOUT_MS:"5"}"#, "cannot tell what API_TIMEOUT_MS is"),
        ("1129419822", "987654321", "the gate 987654321"),
        ("env:{CLAUDE_CONFIG_DIR", "env:{...a,CLAUDE_CONFIG_DIR", "0 objects set CLAUDE_CONFIG_DIR"),
        (r#""TaskStop""#, r#""TaskStop","TaskNew""#, "the list `tools` has changed"),
        (r#"path:a,mode:"ro""#, r#"path:a,mode:"rw""#, "read-only uploads"),
        ("fable|mythos", "other", "efforts"),
    ] {
        Desktop::new().with(old, new).install(project);
        let (category, text) = sync(project, &[]).exits(1).error();
        assert_has(&text, delta);
        assert_eq!((category.as_str(), written(project)), ("runtime", None));
    }
    project.write("support/fcache", "CLF");
    project.write("app/Contents/Resources/app.asar", [255; 64]);
    std::fs::remove_file(project.path("support/claude-code-vm/2.1.300/claude")).unwrap();
    assert_eq!(sync(project, &["--diff"]).exits(0).envelope()["deltas"].as_array().unwrap().len(), 2);
    sync(project, &["--allow-empty"]).exits(0);
    assert_eq!(written(project).unwrap()["agentBinary"]["shaProvenance"], "official-manifest");
    assert_eq!(changes(&project.json(&["diff", SHIPPED, "latest"]), "spawn"), [Value::Null; 0]);
}
