//! `allow_cowork_file_delete` and `request_cowork_directory`, the gates by which the agent asks for more.

use crate::support::server::{Server, bash, call, say};
use crate::support::{OLD_BASELINE, Project, TEST_CASSETTE, assert_has};
use cowork_test_macros::e2e;
use serde_json::{Value, json};

const DELETE: &str = "mcp__cowork__allow_cowork_file_delete";
const FOLDER: &str = "mcp__cowork__request_cowork_directory";

fn ask_to_delete(path: &str, fails: bool) -> Value {
    json!({"tool": DELETE, "input": {"file_path": format!("{{{{root}}}}/mnt/{path}")}, "fails": fails})
}

fn ask_for(path: &str, fails: bool) -> Value {
    json!({"tool": FOLDER, "input": {"path": path}, "fails": fails})
}

#[e2e]
fn an_approval_lets_deletes_through_in_one_folder(project: &mut Project) {
    let rules = "answers: [{when_tool: allow_cowork_file_delete, allow_if: \"!file_path.includes('/kept/')\"}]";
    let session = "allow_host_writes: true\nsession: {folders: [from: notes, from: kept, {from: library, mode: r}]}";
    let script = json!([
        {"bash": "rm mnt/notes/a", "fails": true},
        ask_to_delete("notes/a", false),
        {"bash": "rm mnt/notes/a"},
        ask_to_delete("kept/a", true),
        {"bash": "rm mnt/kept/a", "fails": true},
        ask_to_delete("library/a", true),
        ask_to_delete("notes/../uploads/a", true),
        ask_to_delete("outputs/a", false),
        {"bash": "touch mnt/outputs/a; rm mnt/outputs/a"},
        "Done.",
    ]);
    for (baseline, tier) in [("latest", "cowork"), ("latest", "container"), (OLD_BASELINE, "cowork")] {
        ["notes/a", "kept/a", "library/a"].iter().for_each(|file| project.write(file, "text"));
        // Under root, the shell is another user.
        project.command("chmod".as_ref(), &["-R", "a+rwX", "notes", "kept"]).status().unwrap();
        let checks = "assert: [file_absent: notes/a, file_exists: kept/a]";
        let rest = format!("{}\n{rules}\n{session}\n{checks}", project.use_baseline(baseline));
        let run = project.play(tier, &rest, script.clone()).exits(0);
        assert_eq!(run.signals(), ["mount_delete"]);
        let warning = run.result()["verdict"]["signals"][0]["message"].to_string();
        assert!(warning.contains("kept/a") && !warning.contains("notes/a"), "{warning}");
    }
}

#[e2e]
fn nothing_is_granted_without_the_user(project: &mut Project) {
    project.use_baseline("latest");
    project.write("notes/a", "text");
    let script = json!([ask_to_delete("notes/a", true), {"bash": "rm mnt/notes/a", "fails": true}, "Done."]);
    for mode in ["default", "bypassPermissions"] {
        let session = format!("session: {{permission_mode: {mode}, folders: [from: notes]}}");
        let rest = format!("{session}\nassert: [allow_permissive_auto_allow: true]");
        assert_has(
            &project.play("container", &rest, script.clone()).exits(2).error().1,
            &format!("when_tool: \"{DELETE}\""),
        );
    }
    let approves =
        json!({"hookSpecificOutput": {"hookEventName": "PermissionRequest", "decision": {"behavior": "allow"}}});
    let hook = json!({"type": "command", "command": format!("echo '{approves}'")});
    project.write("kit/hooks/hooks.json", json!({"hooks": {"PermissionRequest": [{"hooks": [hook]}]}}).to_string());
    let rest = "on_unanswered: wait\nsession: {folders: [from: notes], plugins: {local_plugins: [kit]}}";
    assert_has(&project.play("container", rest, script).exits(0).tool_results()[0], "was not asked");

    std::fs::create_dir(project.home().join(".ssh")).unwrap();
    let script = json!([
        ask_for("~/.ssh", true),
        ask_for("~", true),
        ask_for("notes", true),
        ask_for("~/absent", true),
        "Done."
    ]);
    let said = project
        .play("cowork", &format!("answers: [{{when_tool: {FOLDER}, decide: allow}}]"), script)
        .exits(0)
        .tool_results();
    let expected = ["protected", "protected", "absolute path", "no such folder"];
    said.iter().zip(expected).for_each(|(said, expected)| assert_has(said, expected));
}

#[e2e(any)]
fn a_granted_folder_is_a_copy_that_every_tool_and_check_sees(project: &mut Project) {
    ["fixture/a.txt", "fixture/b.txt"].iter().for_each(|file| project.write(file, "old"));
    let rest = "session: {folders_on_request: [fixture]}
answers: [{when_tool: request_cowork_directory, decide: allow}]
assert: [user_visible_artifact: Invoices/new.txt, input_unmodified: Invoices/b.txt, artifact_text: {artifact: Invoices/a.txt, contains: [edited]}]";
    let edit = json!({"file_path": "{{mnt}}/Invoices/a.txt", "old_string": "old", "new_string": "edited"});
    let script = |first_read: &str| {
        json!([
            {"bash": "ls mnt/Invoices", "fails": true},
            ask_for("~/Documents/Invoices", false),
            {"read": first_read},
            {"read": "{{mnt}}/Invoices/a.txt"},
            {"tool": "Edit", "input": edit},
            {"bash": "cp mnt/Invoices/a.txt mnt/Invoices/new.txt"},
            {"bash": "rm mnt/Invoices/b.txt", "fails": true},
            {"present": "{{mnt}}/Invoices/new.txt"},
            ask_for("~/Documents/Invoices", false),
            "Done.",
        ])
    };
    for (tier, first_read) in [("cowork", "~/Documents/Invoices/b.txt"), ("container", "{{mnt}}/Invoices/b.txt")] {
        if !project.serves(tier) {
            continue;
        }
        let run = project.play(tier, rest, script(first_read)).exits(0);
        assert_has(&run.tool_results()[2], "old");
        assert_eq!(run.signals(), ["mount_delete"]);
        assert!(project.read("fixture/a.txt") == "old" && !project.path("fixture/new.txt").exists());
        project.json(&["record", "test.yaml"]).exits(0);
        project.json(&["replay", TEST_CASSETTE]).exits(0);
        project.json(&["rerun", TEST_CASSETTE]).exits(0);
    }
}

#[e2e]
fn a_model_gets_no_folder_of_this_machine_by_its_own_choice(project: &mut Project) {
    project.use_baseline("latest");
    std::fs::create_dir(project.home().join("Diary")).unwrap();
    std::fs::write(project.home().join("Diary/a"), "private").unwrap();
    for (prompt, code) in [("Tidy up.", 2), ("Tidy up ~/Diary.", 0)] {
        let model =
            Server::model(vec![call(FOLDER, json!({"path": "~/Diary"})), bash("cat mnt/Diary/a"), say("Done.")]);
        project.go_live(&model);
        project.write(
            "test.yaml",
            format!("fidelity: cowork\nprompt: {prompt}\nanswers: [{{when_tool: {FOLDER}, decide: allow}}]"),
        );
        let run = project.json(&["run", "test.yaml"]).exits(code);
        assert_eq!(model.seen().iter().any(|request| request.body.contains("\"private")), code == 0);
        assert_eq!(run.error().1.contains("folders_on_request"), code == 2);
    }
}

#[e2e]
fn a_resumed_session_keeps_what_was_granted(project: &mut Project) {
    project.use_baseline("latest");
    project.write("notes/a", "text");
    project.write("skill/SKILL.md", "---\ndescription: Works.\n---\nWork.");
    project.write(
        "policy.yaml",
        format!("[{{when_tool: {FOLDER}, decide: allow}}, {{when_tool: {DELETE}, decide: allow}}]"),
    );
    let (folder, file) = (project.path("notes"), project.path("notes/a"));
    let turns = [
        vec![
            call(FOLDER, json!({"path": folder})),
            call(DELETE, json!({"file_path": "/sessions/sess-s/mnt/notes/a"})),
            say("Ready."),
        ],
        vec![call("Read", json!({"file_path": file})), bash("rm mnt/notes/a && echo gone"), say("Done.")],
    ];
    let model = Server::model(turns.concat());
    project.go_live(&model);
    let args = ["skill", "skill", "Go.", "--fidelity", "cowork", "--answer-policy", "policy.yaml", "--session-id", "s"];
    project.json(&args).exits(0);
    let said = project.json(&[&args[..], &["--resume"]].concat()).exits(0).tool_results();
    said.iter().zip(["text", "gone"]).for_each(|(said, expected)| assert_has(said, expected));
    assert!(said.len() == 2 && file.exists());
}
