//! Connected folders, which the cloud reaches through the device tools.

use super::{in_cloud, warnings};
use crate::support::{Project, assert_has};
use cowork_test_macros::e2e;
use serde_json::{Value, json};

const FOLDERS: &str = "session: {folders: [from: notes, {from: library, mode: r}]}";

fn with_folders(project: &Project) {
    ["notes/a.md", "notes/b.md", "library/c.md"].iter().for_each(|file| project.write(file, "old\n"));
}

fn device(tool: &str, input: Value, fails: bool) -> Value {
    json!({"tool": format!("mcp__remote-devices__{tool}"), "input": input, "fails": fails})
}

#[e2e(any, kubernetes)]
fn an_edit_reaches_the_user_only_when_it_is_committed(project: &mut Project) {
    with_folders(project);
    let script = json!([
        {"bash": "cat {{mnt}}/notes/a.md", "fails": true},
        {"stage": ["notes/a.md", "notes/b.md", "library/c.md"]},
        {"bash": "cd {{mnt}}/notes; for file in a.md b.md; do echo new >> $file; done"},
        {"commit": "notes/a.md"},
        {"commit": "library/c.md", "fails": true},
        device("device_bash", json!({"command": "cat $HOME/mnt/notes/*.md; test ! -e /home/claude"}), false),
        "Done.",
    ]);
    let checks = "artifact_text: {artifact: notes/a.md, contains: [new]}, artifact_text: {artifact: notes/b.md, contains: [new]}";
    let run = in_cloud(project, &format!("{FOLDERS}\nassert: [{checks}]"), script).exits(1);
    assert_eq!(run.passes(), [true, false], "{}", run.failures());
    assert_eq!(run.tool_results()[5].trim(), "old\nnew\nold");
    assert_has(&warnings(&run), "lacks the change: notes/b.md (");
    assert_eq!(project.read("notes/a.md"), "old\n", "the run has a copy");
}

#[e2e]
fn one_script_edits_a_folder_on_both_lanes(project: &mut Project) {
    with_folders(project);
    project.use_any_backend();
    let script =
        json!([{"stage": "notes/a.md"}, {"bash": "echo new >> {{mnt}}/notes/a.md"}, {"commit": "notes/a.md"}, "Done."]);
    let rest = format!(
        "lane: [local, remote]\n{FOLDERS}\nassert: [artifact_text: {{artifact: notes/a.md, matches: '^old\\nnew'}}]"
    );
    assert_eq!(project.play("container", &rest, script).exits(0).envelope()["tally"]["passed"], 2);
}

#[e2e]
fn the_tools_list_and_reach_only_connected_folders(project: &mut Project) {
    with_folders(project);
    project.write("private", "not connected");
    let paths = |paths: Value| device("device_stage_files", json!({"paths": paths}), true);
    let script = json!([
        device("get_device_info", json!({}), false),
        device("device_list_dir", json!({"path": "/device/notes"}), false),
        paths(json!([project.path("private")])),
        paths(json!(["/device/notes/../../etc/passwd"])),
        paths(json!(["/device/notes/absent"])),
        paths(json!(vec!["/device/notes/a.md"; 51])),
        device("device_commit_files", json!({"files": [{"devicePath": "/device/notes/x", "fileUuid": "none"}]}), true),
        "Done.",
    ]);
    let results = in_cloud(project, FOLDERS, script).exits(0).tool_results();
    assert_has(&results[0], r#"["/device/notes","/device/library"]"#);
    assert_has(&results[1], r#"{"name":"a.md","type":"file","size":4}"#);
    assert_has(&results[2], "in no connected folder");
}

#[e2e]
fn a_sent_file_is_committed_by_its_uuid(project: &mut Project) {
    with_folders(project);
    let send = [json!({"bash": "echo made > new.md"}), json!({"present": "new.md"})];
    let sent = in_cloud(project, FOLDERS, json!([send[0], send[1], "Done."])).exits(0).tool_results().remove(1);
    let uuid = regex::Regex::new("[0-9a-f-]{36}").unwrap().find(&sent).expect(&sent).as_str();
    let commit = device(
        "device_commit_files",
        json!({"files": [{"devicePath": "/device/notes/q/new.md", "fileUuid": uuid}]}),
        false,
    );
    let rest = format!("{FOLDERS}\nassert: [artifact_text: {{artifact: notes/q/new.md, contains: [made]}}]");
    in_cloud(project, &rest, json!([send[0], send[1], commit, "Done."])).exits(0);
}

#[e2e(any)]
fn a_delete_and_a_new_folder_need_the_users_consent(project: &mut Project) {
    with_folders(project);
    project.write("more/d.md", "more");
    let remove = |fails| device("device_bash", json!({"command": "rm $HOME/mnt/notes/a.md"}), fails);
    let script = json!([
        remove(true),
        device("device_request_delete_permission", json!({"paths": ["/device/notes"]}), false),
        remove(false),
        device("device_request_folder_access", json!({"paths": [project.path("more")]}), false),
        {"stage": "more/d.md"},
        {"bash": "cat {{mnt}}/more/d.md"},
        "Done.",
    ]);
    let session = "session: {folders: [from: notes], folders_on_request: [more]}\nassert: [file_absent: notes/a.md]";
    assert_has(&in_cloud(project, session, script.clone()).exits(2).error().1, "device_request_delete_permission");
    let rules = "answers: [{when_tool: allow_cowork_file_delete, decide: allow}, {when_tool: device_request_folder_access, decide: allow}]";
    let results = in_cloud(project, &format!("{session}\n{rules}"), script).exits(0).tool_results();
    assert_has(&results[0], "Operation not permitted");
    assert_eq!(results[5], "more");
}
