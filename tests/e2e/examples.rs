//! The shipped examples, and what a run leaves behind.

use crate::support::{Project, assert_has};
use cowork_test_macros::e2e;
use serde_json::{Value, json};

fn verdicts(envelope: &Value) -> Vec<(&str, bool)> {
    let results = envelope["results"].as_array().unwrap().iter();
    results.map(|result| (result["scenario"].as_str().unwrap(), result["verdict"]["pass"] == true)).collect()
}

#[e2e(any, docker, no_pipe("the host loop"))]
fn the_examples_pass(project: &mut Project) {
    project.copy_examples();
    let run = project.cowork(&["run", "scenarios", "--verbose"]).exits(0);
    assert_eq!(run.stdout, "");
    for shown in [
        "→ Skill expenses:report",
        "network refused: calendar.example.com",
        "(restates the script)",
        "3 passed, 0 failed",
    ] {
        assert_has(&run.stderr, shown);
    }
    assert_has(
        &run.stderr,
        &format!("PASS release-notes (7 of 7 checks, model: script, {} sandbox", project.backend.unwrap().name()),
    );
    assert!(!run.stderr.contains("::warning::") && !run.stderr.contains('⚠'), "{}", run.stderr);
}

#[e2e(any, no_pipe("the host loop"))]
fn the_examples_fail_when_their_scripts_are_broken(project: &mut Project) {
    project.copy_examples();
    for (script, good, bad) in [
        ("expenses/skills/report/scripts/total.py", "+= Decimal", "= Decimal"),
        ("holidays/skills/next-workday/scripts/next_workday.py", "except OSError", "except KeyError"),
        ("release-notes/skills/draft/scripts/draft.py", r#"kind != "internal""#, "True"),
    ] {
        let script = format!("plugins/{script}");
        project.write(&script, project.read(&script).replace(good, bad));
    }
    let envelope = project.json(&["run", "scenarios"]).exits(1).envelope();
    assert_eq!(verdicts(&envelope), [("expense-report", false), ("offline-fallback", false), ("release-notes", false)]);
    assert_eq!((&envelope["ok"], &envelope["error"]), (&json!(false), &Value::Null));
    assert_has(&envelope["results"][0]["verdict"]["failures"][0].to_string(), "fails `equals: 547.45`");
}

#[e2e(any, no_pipe("the host loop"))]
fn a_run_leaves_its_files_and_an_index_row(project: &mut Project) {
    project.copy_examples();
    let run = project.json(&["--run-dir", "kept", "run", "scenarios/release-notes.yaml", "--label", "first"]).exits(0);
    let (envelope, mut result) = (run.envelope(), run.result());
    assert_eq!(
        envelope.as_object().unwrap().keys().collect::<Vec<_>>(),
        ["tool", "version", "command", "ok", "results", "error"]
    );
    assert_eq!(result.as_object_mut().unwrap().remove("provenance").unwrap()["skill"], "offered,invoked");
    assert_eq!(result, serde_json::from_str::<Value>(&run.file("turns/1/result.json")).unwrap());
    assert_eq!(result["sandbox"]["backend"], project.backend.unwrap().name());
    assert_eq!(result["decisions"][0]["detail"], json!({"Who are the notes for?": "Customers"}));
    assert_eq!(result["subagents"][0]["toolsUsed"], json!([{"name": "Read", "count": 1}]));
    assert_eq!(result["artifacts"][0]["path"], "outputs/notes.md");
    assert!(result["resources"]["peakRssBytes"].as_u64().unwrap() > 50 << 20);

    assert_eq!(run.json_lines("status.json")[0]["state"], "done");
    assert_eq!(run.json_lines("control-out.jsonl")[0]["request_id"], "init-1");
    assert_eq!(run.json_lines("events.jsonl").last().unwrap()["type"], "result");
    assert!(
        run.json_lines("timeline.jsonl")
            .iter()
            .any(|entry| entry["type"] == "subagent_dispatch" && entry["skillScope"] == "release-notes:draft")
    );
    assert!(
        run.json_lines("turns/1/run.jsonl")
            .iter()
            .any(|line| line["t"] == "transcript" && line["text"].as_str().unwrap().starts_with("The notes"))
    );
    assert_has(&run.file("turns/1/trace.json"), "Who are the notes for?");
    assert_has(&run.file("claude-config/cowork_settings.json"), "autoMountFolders");

    let row: Value = serde_json::from_str(&project.read("kept/index.jsonl")).unwrap();
    let facts = ["scenario", "pass", "runLabel", "modelSource", "outDir"].map(|key| row[key].clone());
    assert_eq!(json!(facts), json!(["release-notes", true, "first", "script", run.run_dir()]));
    let indexed = || project.json(&["daemon", "status"]).envelope()["indexedRuns"] == 1;
    crate::support::eventually("the index to follow", || indexed().then_some(()));
}

#[e2e(any)]
fn plugins_stage_as_people_publish_them(project: &mut Project) {
    let skill = "---\ndescription: A skill\n---\nDo it.\n";
    let market = json!({"name": "shop", "plugins": [
        {"name": "far", "source": {"source": "github", "repo": "a/b"}},
        {"name": "near", "source": "./near"},
        {"name": "top", "source": "./", "strict": false, "skills": ["./skills/mine", "./astray"]},
    ]});
    project.write("market/.claude-plugin/marketplace.json", format!("\u{feff}{market}"));
    project.write("bare/SKILL.md", "---\r\nname: solo\r\ndescription: A skill\r\n---\r\nDo it.\r\n");
    for file in [
        "market/near/skills/a",
        "market/skills/mine",
        "market/skills/anothers",
        "market/astray",
        "linked/shared/b",
        "org/skills/c",
        "own",
    ] {
        project.write(&format!("{file}/SKILL.md"), skill);
    }
    project.write("linked/skills/.keep", "");
    std::os::unix::fs::symlink("../shared/b", project.path("linked/skills/b")).unwrap();
    std::os::unix::fs::symlink("../../gone", project.path("linked/skills/dangling")).unwrap();
    for args in [&["init", "-q"][..], &["add", "."]] {
        assert!(project.command("git".as_ref(), args).status().unwrap().success());
    }
    project.write("linked/skills/draft/SKILL.md", skill);

    let session = "session:\n  skills: {local: [own]}\n  plugins: {local_plugins: [bare, linked], remote_plugins: [org], local_marketplaces: [market], enabled: [near@shop, top]}";
    let run = project.shell(session, "readlink mnt/.local-plugins/marketplaces/*/linked/skills/dangling").exits(0);
    assert_eq!(run.tool_results(), ["../../gone"]);
    assert_has(&run.stderr, "1 untracked file(s) left out");
    assert_has(&run.stderr, "top: astray is not offered");

    let ids = |skills: &Value| {
        let mut ids: Vec<_> =
            skills.as_array().unwrap().iter().map(|skill| skill["id"].as_str().unwrap().to_owned()).collect();
        ids.retain(|id| id != "deep-research" && id != "design");
        ids.sort();
        ids
    };
    let planned = ids(&project.json(&["run", "test.yaml", "--dry-run"]).exits(0).envelope()["plans"][0]["skills"]);
    assert_eq!((planned.len(), planned[5].as_str()), (6, "top:mine"), "{planned:?}");
    assert_eq!(ids(&run.result()["context"]["availableSkills"]), planned, "the plan lists what the agent offers");
}

#[e2e]
fn the_eval_example_has_a_suite_of_each_format(project: &mut Project) {
    project.copy_examples();
    assert_has(&project.cowork(&["eval", "eval/standup", "--dry-run"]).exits(0).stdout, "6 case(s), 20 run(s)");
}
