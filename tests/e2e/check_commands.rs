//! `command_succeeds`

use crate::support::{Project, TEST_CASSETTE, assert_has};
use cowork_test_macros::e2e;
use serde_json::json;

#[e2e(any)]
fn a_command_sees_a_copy_of_the_session_and_the_agent_never_sees_its_files(project: &mut Project) {
    project.write("go/SKILL.md", "---\ndescription: Goes.\n---\nGo.");
    project.write("go/checks/answer.txt", "42\n");
    project.write("in.txt", "given");
    project.write("library/book", "kept");
    let script = json!([
        {"skill": "go"},
        {"bash": "echo 42 > {{outputs}}/a.txt; find {{skill_dir}}/ {{root}}/ -name answer.txt | wc -l"},
        {"present": "{{outputs}}/a.txt"},
        "Done.",
    ]);
    let checks = json!([
        {"command_succeeds": "rm {{outputs}}/a.txt && touch outputs/new && test ! -e go"},
        {"command_succeeds": {"run": "cmp go/checks/answer.txt {{outputs}}/a.txt", "files": "go/checks"}},
        {"command_succeeds": "grep Goes {{skill_dir}}/SKILL.md && grep given {{uploads}}/in.txt && grep kept mnt/library/book"},
        {"file_exists": "outputs/a.txt", "file_absent": "outputs/new"},
        {"command_succeeds": "echo the sum is off; echo by one >&2; exit 3"},
        {"command_succeeds": {"run": "echo started; sleep 60", "timeout_ms": 1500}},
    ]);
    let session = "session: {skills: {local: [go]}, uploads: [in.txt], folders: [{from: library, mode: r}]}";
    for (tier, lane) in [("container", "local"), ("cowork", "local"), ("cowork", "remote")] {
        if project.serves(tier) || lane == "remote" {
            let run =
                project.play(tier, &format!("lane: {lane}\n{session}\nassert: {checks}"), script.clone()).exits(1);
            assert_eq!(run.passes(), [true, true, true, true, false, false], "{tier} {lane}: {}", run.failures());
            assert_eq!(run.tool_results()[1].trim(), "0");
            assert_has(&run.failures(), "exit code 3: the sum is off\nby one");
            assert_has(&run.failures(), "killed after 1500 ms");
        }
    }
}

#[e2e]
fn a_command_is_rerun_and_never_passes_unrun(project: &mut Project) {
    project.use_any_backend();
    project.write("check.sh", "grep -q 1 outputs/a");
    let rest = "assert: [result: success, command_succeeds: {run: sh check.sh, files: [check.sh]}]";
    let run = project.shell(rest, "echo 1 > {{outputs}}/a").exits(0).run_dir();
    assert_has(&project.json(&["verify-run", run.to_str().unwrap(), "test.yaml"]).exits(1).failures(), "unavailable");
    project.json(&["record", "test.yaml"]).exits(0);
    assert_eq!(project.json(&["replay", TEST_CASSETTE]).exits(0).result()["skippedAssertions"]["full"], 1);
    project.json(&["rerun", TEST_CASSETTE, "--recorded"]).exits(0);
    project.write("check.sh", "grep -q 2 outputs/a");
    project.json(&["rerun", TEST_CASSETTE]).exits(1);

    let unsent = "lane: remote\nassert: [command_succeeds: 'test -e {{outputs}}/a']";
    project.shell(unsent, "echo 1 > {{outputs}}/a").exits(1);
    assert_has(
        &project.shell(&format!("session: {{uploads: [check.sh]}}\n{rest}"), "true").exits(2).error().1,
        "seen by the agent",
    );
    assert_ne!(project.play("protocol", "assert: [command_succeeds: 'true']", json!(["Done."])).code, Some(0));
}
