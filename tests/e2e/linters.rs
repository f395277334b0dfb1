//! `lint`, `lint-skill`, `analyze-skill` and `resolve-agent-types`.

use crate::support::{Outcome, Project, assert_has, pick};
use cowork_test_macros::e2e;
use serde_json::{Value, json};

pub fn obstacle() -> Option<&'static str> {
    std::process::Command::new("chromium").arg("--version").output().is_err().then_some("there is no chromium on PATH")
}

/// Each as `<file's name>:<line> <rule>`.
fn places(outcome: &Outcome) -> Vec<String> {
    let brief = |found: &Value| {
        format!(
            "{}:{} {}",
            found["file"].as_str().unwrap().rsplit('/').next().unwrap(),
            found["line"],
            found["rule"].as_str().unwrap()
        )
    };
    outcome.envelope()["findings"].as_array().unwrap().iter().map(brief).collect()
}

#[e2e]
fn lint_reports_every_fault_with_its_place(project: &mut Project) {
    let scenario = r#"fidelity: container
lane: far
promt: Go.
assert:
  - tool_caled: Bash
  - transcript_matches: '('
  - max_turns: many
  - tool_not_called: bash
  - transcript_not_matches: 'total \\d+'
  - tool_not_called: mcp__workspace__bash
  - {reference_read: a, no_observed_reference_access: a}
"#;
    project.write("suite/s.yaml", format!("\u{feff}{}", scenario.replace('\n', "\r\n")));
    project.write("suite/session.yaml", "uploads: [a.csv]");
    let found = project.json(&["lint", "suite"]).exits(1);
    let expected = "null invalid-scenario, 2 enum-value-invalid, 3 unknown-top-key, 5 unknown-assert-key, 6 invalid-scenario, 7 invalid-scenario, \
                    11 reference-access-contradiction, 8 tool-name-case, 9 regex-doubled-backslash, 10 tool-not-called-tier-vacuous";
    assert_eq!(places(&found).join(", ").replace("s.yaml:", ""), expected);
    assert_has(
        &project.cowork(&["lint", "suite"]).stdout,
        "✗ ERROR [unknown-assert-key] suite/s.yaml:5:5\n    - unknown key `tool_caled`\n    fix: did you mean `tool_called`?",
    );
    assert_eq!(
        serde_json::from_str::<Value>(&project.cowork(&["lint", "suite", "--json"]).stdout).unwrap(),
        found.envelope()["findings"]
    );
}

#[e2e]
fn lint_names_the_cause_of_an_unreadable_file(project: &mut Project) {
    project.write("latin.yaml", b"fidelity: container\nprompt: caf\xe9");
    project.write("deep.yaml", format!("prompt: {}", "[".repeat(3000)));
    let said = project.cowork(&["lint", "latin.yaml", "deep.yaml"]).exits(1).stdout;
    ["line 2 is not UTF-8", "too deeply nested"].iter().for_each(|cause| assert_has(&said, cause));
}

#[e2e]
fn the_examples_are_clean(project: &mut Project) {
    project.copy_examples();
    let plugins = ["plugins/expenses", "plugins/holidays", "plugins/release-notes"];
    project.cowork(&["lint", "scenarios", "--strict", "--min-severity", "WARN"]).exits(0);
    for command in ["lint-skill", "analyze-skill"] {
        project.cowork(&[&[command, "--strict"], &plugins[..]].concat()).exits(0);
    }
}

#[e2e]
fn lint_skill_reads_a_whole_marketplace(project: &mut Project) {
    let body = r#"---
description: Makes <b>reports</b>.
---
Run scripts/new.py, ${CLAUDE_PLUGIN_ROOT}/scripts/gone.sh and the user's own tools/scripts/build.sh.
```bash
python3 "$CLAUDE_PLUGIN_ROOT/a.py"
```
```sh
D=${CLAUDE_PLUGIN_ROOT}; [ -d "$D" ] || D=$(find /sessions -path '*/skills/other/*')
```
```sh
D=${CLAUDE_PLUGIN_ROOT}; [ -d "$D" ] || D=$(find /sessions -path '*/skills/report/*')
```
Use subagent_type: "kit:checker", subagent_type: kit:absent, subagent_type=else:one and subagent_type: Explore.
"#;
    let hooks = "{\"hooks\": {\n\"Stop\": [{\"hooks\": [{\"command\": \"date > /tmp/a; export A=1\"}]}],\n\"sessionStart\": []}}";
    for (file, text) in [
        (
            ".claude-plugin/marketplace.json",
            r#"{"name": "m", "owner": {}, "plugins": [{"name": "kit", "source": "./kit"}, {"name": "far", "source": {"url": "x"}}]}"#,
        ),
        ("kit/.claude-plugin/plugin.json", r#"{"name": "kit", "description": "See https://a.example"}"#),
        ("kit/skills/report/SKILL.md", &body.replace('\n', "\r\n")),
        ("kit/skills/long/SKILL.md", &format!("---\ndescription: {}\n---", "é".repeat(1025))),
        ("kit/skills/broken/SKILL.md", "---\ndescription: Use when: asked\n---"),
        ("kit/skills/group/deep/SKILL.md", ""),
        ("kit/agents/more/a.md", "---\nname: checker\ndescription: Use when: asked\n---"),
        ("kit/agents/plain.md", ""),
        ("kit/hooks.json", hooks),
    ] {
        project.write(file, text);
    }
    for args in [&["init", "-q"][..], &["add", "."]] {
        Outcome::of(project.command("git".as_ref(), args).spawn().unwrap()).exits(0);
    }
    project.write("kit/skills/report/scripts/new.py", "");
    let expected = "marketplace.json:null not-checked, plugin.json:1 manifest-description-url, plain.md:1 description-missing, \
        hooks.json:3 hook-event-unknown, hooks.json:1 hooks-json-misplaced, hooks.json:2 hook-entry-invalid, :1 frontmatter-invalid, \
        :null skill-not-offered, :2 description-too-long, :2 description-angle-brackets, :4 script-missing, :6 script-missing, \
        :6 plugin-root-in-vm-bash, :9 guard-pattern-mismatch, :14 subagent-type-not-found-in-plugin, :12 plugin-root-guarded, \
        :14 subagent-type-unresolvable, new.py:null script-untracked";
    let of_hooks = places(&project.json(&["lint-skill", "kit/hooks.json"]).exits(1));
    assert_eq!(of_hooks.iter().filter(|place| *place == "hooks.json:2 hook-host-side-write").count(), 2);
    assert_eq!(places(&project.json(&["lint-skill", "."]).exits(1)).join(", ").replace("SKILL.md", ""), expected);
    project.cowork(&["lint-skill", "kit/skills/report"]).exits(0);
    project.cowork(&["lint-skill", "kit/skills/report/SKILL.md", "--strict"]).exits(1);
    assert_eq!(places(&project.json(&["lint-skill", "kit/agents"]).exits(1)), ["agents:null no-skill"]);
    assert_eq!(project.cowork(&["resolve-agent-types", "kit"]).stdout, "kit:checker\nkit:plain\n");
}

#[e2e]
fn analyze_skill_never_calls_the_unreadable_clean(project: &mut Project) {
    project.write("kit/plugin.json", "{}");
    project.write("kit/skills/a/SKILL.md", "Save it to /sessions/x/out.md.");
    project.write("kit/skills/b/SKILL.md", "Fine.");
    project.write("kit/skills/b/dist/page.html", "<form method=post>");
    project.write("kit/commands/go.md", "<!-- analyze-skill: ignore -->\nWrite(/sessions/x)");
    let whole = project.json(&["analyze-skill", "kit"]).exits(0).envelope();
    assert_eq!(whole["scanned"], json!(["kit/commands/go.md", "kit/skills/a/SKILL.md", "kit/skills/b/SKILL.md"]));
    assert_eq!(
        json!([whole["files"][0]["suppressed"], whole["files"][1]["findings"][0]["path"]]),
        json!([true, "/sessions/x/out.md"])
    );
    project.json(&["analyze-skill", "kit/**/skill.*", "--strict"]).exits(1);
    assert_eq!(
        project.json(&["analyze-skill", "kit/skills/b", "--strict"]).exits(0).envelope()["unscanned"],
        json!(["kit/skills/a"])
    );

    project.write("kit/skills/b/page.html", "<script>fetch('/a', {{ options }})</script>");
    let stuck = project.json(&["analyze-skill", "kit/skills/b"]).exits(3).envelope();
    assert_eq!(pick(&stuck["analysisFailures"][0], &["path", "stage"]), json!(["kit/skills/b/page.html", "parse"]));
    ["kit/nothing", "kit/*.nothing"].iter().for_each(|target| drop(project.json(&["analyze-skill", target]).exits(2)));
}

#[e2e(needs(obstacle))]
fn a_lost_write_is_seen_in_a_real_browser(project: &mut Project) {
    let page = |code: &str| {
        format!("<button onclick='go()'>Go</button><p id=out></p><script>async function go() {{ {code} }}</script>")
    };
    project.write("s/a.html", page("await fetch('/save', {method: 'POST'}); out.textContent = 'Saved'"));
    project.write(
        "s/b.html",
        page("const r = await fetch('/save', {method: 'POST'}); out.textContent = r.ok ? 'Saved' : 'Failed'"),
    );
    project.write("s/c.html", page("out.textContent = 'Hello'"));
    project.write("s/d.html", "<button>Go</button><script>broken(</script>");
    let confirmations = |project: &Project, key: &str| {
        let found = project.json(&["analyze-skill", "s", "--runtime"]).exits(0).envelope();
        Value::from_iter(found["runtimeConfirmations"].as_array().unwrap().iter().map(|entry| entry[key].clone()))
    };
    assert_eq!(confirmations(project, "verdict"), json!(["lost", "suspect", "clean", "inconclusive"]));
    project.set("COWORK_BROWSER", "/nowhere");
    assert_eq!(confirmations(project, "available"), json!([false, false, false, false]));
}
