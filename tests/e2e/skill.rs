//! `skill`, pinned sessions, repeats and `probe-dispatch`.

use crate::support::server::{Server, bash, call, say, turn};
use crate::support::{Project, assert_has};
use cowork_test_macros::e2e;
use serde_json::json;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

fn with_skill(project: &mut Project, model: &Server) {
    if project.backend.is_none() {
        project.use_any_backend();
    }
    project.go_live(model);
    project.write("my kit/SKILL.md", "---\ndescription: Paints walls.\n---\nPaint.");
}

#[e2e(any)]
fn a_resumed_session_recalls_its_first_turn(project: &mut Project) {
    let model = Server::model(vec![
        bash("echo kept >mnt/outputs/note"),
        say("Noted."),
        bash("cat mnt/outputs/note"),
        say("Recalled."),
    ]);
    with_skill(project, &model);
    let turn = |prompt: &str, more: &[&str]| {
        project.json(&[&["skill", "my kit", prompt, "--session-id", "s1"], more].concat())
    };
    assert_has(&turn("What?", &["--resume"]).exits(2).error().1, "no session s1 to resume");
    let first = turn("The word is plum.", &[]).exits(0);
    assert!(first.run_dir().ends_with("skill-my-kit/sess-s1"));

    let second = turn("What was the word?", &["--resume"]).exits(0);
    assert_has(&model.seen().pop().unwrap().body, "The word is plum.");
    assert_eq!((&second.result()["turn"], second.tool_results()), (&json!(2), vec!["kept".to_owned()]));
    assert_has(&second.file("turns/1/result.json"), "Noted.");
    assert_has(&second.file("events.jsonl"), r#"{"_emu":"turn_start","turn":2}"#);
    assert_eq!(project.json(&["rerun", "sess-s1", "--strict"]).exits(0).result()["finalMessage"], "Recalled.");

    assert_has(&turn("Start again.", &[]).exits(2).error().1, "--force");
    assert_eq!(second.file("work/session/mnt/outputs/note"), "kept\n");
    assert!(!turn("Start again.", &["--force"]).exits(0).run_dir().join("turns/2").exists());
}

#[e2e]
fn a_pinned_session_is_not_another_projects_to_take(project: &mut Project) {
    let model = Server::model(vec![say("One."), bash("sleep 600")]);
    with_skill(project, &model);
    project.write("other/my kit/SKILL.md", "Other.");
    let turn =
        |folder: &str, more: &[&str]| project.json(&[&["skill", folder, "Go.", "--session-id", "s1"], more].concat());
    let first = turn("my kit", &[]).exits(0);
    for more in [&[][..], &["--resume"], &["--force"]] {
        assert_has(&turn("other/my kit", more).exits(2).error().1, "cannot be shown to be this one's");
    }
    turn("my kit", &["--resume", "--detach"]).exits(0);
    assert_has(&turn("my kit", &[]).exits(2).error().1, "is in use by another run");
    assert_has(&first.file("turns/1/result.json"), "One.");
    project.json(&["--run-dir", "elsewhere", "skill", "my kit", "Go.", "--session-id", "s1"]).exits(0);
}

#[e2e]
fn flags_make_the_session_and_ablation_empties_it(project: &mut Project) {
    let model = Server::model(vec![bash("cat mnt/uploads/up mnt/docs/in"), say("Done.")]);
    with_skill(project, &model);
    for (name, content) in [("up", "1"), ("docs/in", "2"), ("prompt.txt", "\u{feff}Paint \u{85}it.")] {
        project.write(name, content);
    }
    let flags = [
        "skill",
        "--plugin",
        "my kit",
        "--prompt-file",
        "prompt.txt",
        "--upload",
        "up",
        "--folder",
        "docs",
        "--timeout",
        "60000",
    ];
    let planned: serde_json::Value =
        serde_json::from_str(&project.cowork(&[&flags[..], &["--dry-run"]].concat()).exits(0).stdout).unwrap();
    assert_eq!((&planned["localPlugins"], &planned["on_unanswered"]), (&json!(["my kit"]), &json!("fail")));

    let run = project.json(&flags).exits(0);
    assert_eq!((run.tool_results(), &run.result()["prompt"]), (vec!["12".to_owned()], &json!("Paint \u{85}it.")));
    assert_has(&model.seen().pop().unwrap().body, "Paints walls.");
    let control = project.json(&[&flags[..], &["--ablate-skill"]].concat()).exits(0);
    assert_eq!(control.result()["provenance"]["ablated"], true);
    assert!(!model.seen().pop().unwrap().body.contains("Paints walls."));
}

#[e2e]
fn the_footers_answer_flag_scripts_the_gate(project: &mut Project) {
    let options = ["It's $(one)", "Two"].map(|label| json!({"label": label, "description": ""}));
    let question = json!({"question": "Is 'a=b' (x)?\nSay.", "header": "H", "options": options, "multiSelect": false});
    let model = Server::model(vec![call("AskUserQuestion", json!({"questions": [question]})), say("Done.")]);
    with_skill(project, &model);
    assert_eq!(project.json(&["skill", "my kit", "Go."]).exits(2).error().0, "unanswered");
    assert_has(
        &project.json(&["skill", "my kit", "Go.", "--on-unanswered", "prompt"]).exits(2).error().1,
        "no terminal",
    );

    let footer = project.cowork(&["skill", "my kit", "Go.", "--on-unanswered", "first"]).exits(0).stderr;
    let pasted = footer.lines().find(|line| line.trim().starts_with("--answer")).unwrap();
    let line = format!("\"$0\" skill 'my kit' Go. --output-format json {pasted}");
    let shell = project.command("/bin/sh".as_ref(), &["-c", &line, project.program.to_str().unwrap()]).spawn().unwrap();
    assert_eq!(
        crate::support::Outcome::of(shell).exits(0).result()["gateProvenance"]["bySource"],
        json!({"scripted": 1})
    );
}

#[e2e]
fn repeats_roll_up_and_stop_early(project: &mut Project) {
    let served = AtomicUsize::new(0);
    let model = Server::start(move |_, out| turn(out, &say(["yes", "no"][served.fetch_add(1, SeqCst) % 2])));
    with_skill(project, &model);
    project.scenario("assert: [transcript_contains: 'yes']");
    let repeat = |flags: &[&str]| project.json(&[&["run", "test.yaml", "--repeat"], flags].concat());
    let rollup = repeat(&["2", "--min-pass-rate", "0.5"]).exits(0).envelope()["rollups"][0].take();
    assert_eq!(
        (&rollup["passRate"], &rollup["perAssertion"][0]["fails"], &rollup["totalTokens"]),
        (&json!(0.5), &json!(1), &json!(220))
    );
    let diverged = repeat(&["5", "--stop-on-diverge", "--min-pass-rate", "0"]).exits(1).envelope();
    assert_eq!(
        (&diverged["rollups"][0]["stoppedEarly"], &diverged["rollups"][0]["completed"]),
        (&json!("diverged"), &json!(2))
    );
    let spent = repeat(&["5", "--max-budget-usd", "0.00001", "--allow-budget-stop"]).exits(0).envelope();
    assert_eq!(spent["rollups"][0]["stoppedEarly"], "budget");
    assert_eq!(project.json(&["run", "test.yaml", "--max-budget-usd", "0.00001"]).exits(2).error().0, "runtime");
}

#[e2e]
fn a_probe_reports_its_one_dispatch(project: &mut Project) {
    let model = Server::start(|seen, out| {
        let root = seen.body.split("/sessions/").nth(1).unwrap().split(['/', '\\', '"', ' ', '`']).next().unwrap();
        let blocks = match seen.header("x-claude-code-agent-id") {
            _ if seen.body.contains(r#""type":"tool_result""#) => say("Done."),
            Some(_) => call("Write", json!({"file_path": format!("/sessions/{root}/mnt/outputs/a.md"), "content": ""})),
            None => call(
                "Agent",
                json!({"description": "Write", "prompt": "Write it.", "subagent_type": "general-purpose"}),
            ),
        };
        turn(out, &blocks);
    });
    with_skill(project, &model);
    for (suffix, delivered) in [("a.md", true), ("b.md", false)] {
        let probe =
            project.json(&["probe-dispatch", "my kit", "Go.", "--fidelity", "container", "--expect-write", suffix]);
        let dispatch = probe.exits(0).envelope()["dispatches"][0].take();
        assert_eq!((&dispatch["delivered"], &dispatch["pathDenials"]), (&json!(delivered), &json!([])));
    }
}
