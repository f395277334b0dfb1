//! `sync`, on a made-up Claude Desktop, and `diff` for baselines.

use crate::support::desktop::Desktop;
use crate::support::server::{Server, respond};
use crate::support::{Outcome, Project, assert_has, pick};
use cowork_test_macros::e2e;
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

const SHIPPED: &str = "desktop-4.23118.0";
const OWN: &str = ".config/cowork/baselines";
const RULES: [&str; 3] = ["/hostLoopFence", "/mountLayout/mounts", "/network/webFetchVendorDeny"];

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

fn own(project: &Project, version: &str) -> Option<Value> {
    let text = std::fs::read_to_string(project.home().join(format!("{OWN}/desktop-{version}.json")));
    text.ok().map(|text| serde_json::from_str(&text).unwrap())
}

fn written(project: &Project) -> Option<Value> {
    own(project, "100.0.2")
}

fn rules(baseline: &Value) -> Value {
    RULES.iter().map(|rule| baseline.pointer(rule).cloned().unwrap_or_default()).collect()
}

fn changes(outcome: &Outcome, under: &str) -> Vec<Value> {
    let entries = outcome.envelope()["entries"].as_array().unwrap().clone();
    entries
        .iter()
        .filter(|entry| entry["path"].as_str().unwrap().starts_with(under))
        .map(|entry| pick(entry, &["path", "kind", "to"]))
        .collect()
}

#[e2e]
fn a_new_desktop_becomes_latest(project: &mut Project) {
    let _site = publish(project, "agent");
    Desktop::new().install(project);
    let shown = sync(project, &["--diff"]).exits(0);
    assert_eq!((changes(&shown, "spawn.env"), written(project)), (vec![], None));
    assert_has(&shown.stderr, "245679952 is not in Desktop's cache");
    assert!(!shown.stderr.contains("variable") && !shown.stderr.contains("cannot"), "{}", shown.stderr);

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
    assert_has(baseline["agentBinary"]["nativeStagedPath"].as_str().unwrap(), "/2.1.301/ba9876543210/claude.app/");
    assert_eq!(baseline["agentBinary"]["nativeBuilds"], json!({"arm64": "ba9876543210", "x64": "0123456789ab"}));
    assert_eq!(rules(&baseline), json!([null, null, null]));
    // The made-up code has each variable that Desktop gained between these two releases.
    let gained = project.json(&["diff", "desktop-1.46388.4", SHIPPED]).exits(1).envelope()["entries"].clone();
    let gained =
        &gained.as_array().unwrap().iter().find(|it| it["path"] == "provenance.spawnEnvKeys").unwrap()["added"];
    let seen = baseline["provenance"]["spawnEnvKeys"].as_array().unwrap();
    assert_eq!(gained.as_array().unwrap().iter().filter(|key| seen.contains(key)).count(), 16);
    assert_eq!(baseline["spawn"]["effortByModel"]["claude-opus-6"]["effortLevels"], json!(["high"]));

    let compared = project.json(&["diff", SHIPPED, "latest"]).exits(1);
    assert_eq!(compared.envelope()["entries"], shown.envelope()["entries"]);
    assert_has(
        &project.cowork(&["diff", SHIPPED, "latest", "--changelog"]).stdout,
        r#"- network.allowDomains: +"extra.example""#,
    );
    project.json(&["diff", "desktop-100.0.2.json", "latest"]).exits(0);
    assert!(project.cowork(&["list"]).stdout.ends_with("desktop-100.0.2.json\n"));
    project.scenario("model_script: [Done.]");
    assert_eq!(project.json(&["run", "test.yaml", "--dry-run"]).exits(0).envelope()["plans"][0]["baseline"], "100.0.2");
}

#[e2e]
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

#[e2e]
fn new_variables_are_taken_or_named(project: &mut Project) {
    let _site = publish(project, "agent");
    Desktop::new()
        .with("TZ:zone()", r#"TZ:zone(),FOR_ALL:"1",...s.rare&&{FOR_SOME:"1"},...g.on("66187241")&&{GATED_OFF:"1"}"#)
        .with("DISABLE_TELEMETRY:", r#"FOR_OTHERS:"1",DISABLE_TELEMETRY:"#)
        .with(r#"DISABLE_MICROCOMPACT:"1","#, "")
        .install(project);
    let synced = sync(project, &[]).exits(0);
    let expected = json!([["spawn.env.DISABLE_MICROCOMPACT", "removed", null], ["spawn.env.FOR_ALL", "added", "1"]]);
    assert_eq!(json!(changes(&synced, "spawn.env")), expected);
    for said in ["FOR_ALL is new", "FOR_SOME is set only for some sessions", "DISABLE_MICROCOMPACT is no longer set"] {
        assert_has(&synced.stderr, said);
    }
    assert_eq!(synced.stderr.matches("variable").count(), 3, "{}", synced.stderr);
    let again = sync(project, &[]).exits(0);
    assert_eq!((again.stderr.contains("variable"), changes(&again, "spawn")), (false, vec![]));
}

#[e2e]
fn force_keeps_only_what_it_cannot_explain(project: &mut Project) {
    let _site = publish(project, "agent");
    let desktop = Desktop::new().with("TZ:zone()", r#"TZ:zone(),PLAIN:"1",COMPUTED:s.id"#).with("Q=18e4", "Q=6e4");
    let desktop = desktop.with("String(Q)", "String(Q*2)").with("714014285", "987654321");
    desktop.install(project);
    let forced = sync(project, &["--force"]).exits(0);
    let expected = json!([["spawn.env.MCP_TOOL_TIMEOUT", "scalar", "60000"], ["spawn.env.PLAIN", "added", "1"]]);
    assert_eq!(json!(changes(&forced, "spawn.env")), expected);
    let refusal = sync(project, &[]).exits(1).error().1;
    ["COMPUTED", "API_TIMEOUT_MS", "987654321"].iter().for_each(|name| assert_has(&refusal, name));

    // Without the last object, the entry point would be that of the one before it.
    desktop.with("env:{CLAUDE_CONFIG_DIR", "env:{...a,CLAUDE_CONFIG_DIR").install(project);
    assert_eq!(changes(&sync(project, &["--force"]).exits(0), "spawn.env"), [Value::Null; 0]);
}

#[e2e]
fn rules_come_from_the_code_and_never_from_an_earlier_file(project: &mut Project) {
    let _site = publish(project, "agent");
    let changed = Desktop::new().with("2.1.315", "2.1.400").with(r#"e?"rw":"rwd""#, r#""rw""#);
    let changed =
        changed.with(r#""a-api.anthropic.com","a-cdn.anthropic.com","s-cdn.anthropic.com""#, r#""x.example""#);
    Desktop { version: "100.0.1", ..changed }.install(project);
    sync(project, &[]).exits(0);
    let expected =
        json!([{"minCli": "2.1.400"}, [{"name": "outputs", "mode": "rw"}], ["x.example", "notebook.anthropic.com"]]);
    assert_eq!(rules(&own(project, "100.0.1").unwrap()), expected);

    Desktop::new().with("anthropic.com", "example.com").install(project);
    assert_has(&sync(project, &[]).exits(0).stderr, "cannot find the hosts that a fetch refuses");
    assert_eq!(rules(&written(project).unwrap()), json!([null, null, null]));
}

#[e2e]
fn an_older_desktop_gets_nothing_newer(project: &mut Project) {
    let _site = publish(project, "agent");
    let older = [
        r#"PYTHONDONTWRITEBYTECODE:"1","#,
        r#"CLAUDE_CODE_SIMPLE:"0",CLAUDE_AGENT_SDK_MCP_NO_PREFIX:"0","#,
        r#"CLAUDE_CODE_ENTRYPOINT_ON_REQUESTS:"","#,
        "outputsMountMode:()=>om",
        "off_cli_too_old",
        ".anthropic.com",
    ];
    let older = older.iter().fold(Desktop::new(), |desktop, newer| desktop.with(newer, ""));
    Desktop { version: "2.9939.3", ..older }.install(project);
    std::fs::remove_dir_all(project.path("support/claude-code/2.1.301")).unwrap();
    let synced = sync(project, &[]).exits(0);
    assert_has(&synced.stderr, "write `baseline: desktop-2.9939.3`");
    assert!(!synced.stderr.contains("variable"), "{}", synced.stderr);
    let baseline = own(project, "2.9939.3").unwrap();
    assert_eq!(rules(&baseline), json!([null, null, null]));
    assert_has(baseline["agentBinary"]["nativeStagedPath"].as_str().unwrap(), "/2.1.99/claude.app/");
    assert_eq!(baseline["agentBinary"].get("nativeBuilds"), None);
    let compared = project.json(&["diff", "desktop-2.9939.2", "desktop-2.9939.3"]).exits(1);
    assert_eq!(changes(&compared, "spawn.env"), [Value::Null; 0]);
}

/// As `sync --force` wrote it when it knew only Desktop 1.46388.4.
#[e2e]
fn a_stale_baseline_of_the_users_loads_and_is_mended(project: &mut Project) {
    let _site = publish(project, "agent");
    let mut desktop = Desktop::new();
    desktop.install(project);
    sync(project, &[]).exits(0);
    let (fresh, mut stale) = (written(project).unwrap(), written(project).unwrap());
    let later = ["PYTHONDONTWRITEBYTECODE", "CLAUDE_CODE_SIMPLE", "CLAUDE_CODE_DESKTOP_APP_VERSION"];
    stale["spawn"]["env"].as_object_mut().unwrap().retain(|key, _| !later.contains(&key.as_str()));
    stale["provenance"]["spawnEnvKeys"].as_array_mut().unwrap().retain(|key| !later.contains(&key.as_str().unwrap()));
    stale["provenance"]["gates"].as_object_mut().unwrap().retain(|key, _| !key.ends_with(":123929380"));
    stale["agentBinary"].as_object_mut().unwrap().retain(|key, _| !key.starts_with("native"));
    stale["spawn"]["configDirInGuest"] = "mnt/.claude".into();
    std::fs::write(project.home().join(OWN).join("desktop-100.0.2.json"), stale.to_string()).unwrap();
    project.scenario("model_script: [Done.]");
    assert_eq!(project.json(&["run", "test.yaml", "--dry-run"]).exits(0).envelope()["plans"][0]["baseline"], "100.0.2");

    desktop.gates["123929380"] = json!({"on": true});
    desktop.install(project);
    sync(project, &[]).exits(0);
    let mended = written(project).unwrap();
    assert_eq!(mended["spawn"]["env"], fresh["spawn"]["env"]);
    assert_eq!(mended["provenance"]["gates"]["autoMemoryStandardSessions:123929380"]["on"], true);
}

#[e2e]
fn what_it_cannot_explain_is_refused(project: &mut Project) {
    let _site = publish(project, "agent");
    assert_has(&sync(project, &["--force"]).exits(1).error().1, "Info.plist");
    for (old, new, delta) in [
        ("TZ:zone()", "TZ:zone(),BRAND_NEW:s.id", "cannot tell what BRAND_NEW is"),
        (
            r#"DISABLE_MICROCOMPACT:"1""#,
            r#"...on("DISABLE_MICROCOMPACT")"#,
            "whether the variable DISABLE_MICROCOMPACT",
        ),
        ("...common(t)", "...elsewhere(t)", "cannot tell which variables `elsewhere(t)` sets"),
        ("off_cli_too_old", "too_old", "fence"),
        (r#"e?"rw":"rwd""#, r#"!e?"rwd":mode()"#, "deletes in outputs"),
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
