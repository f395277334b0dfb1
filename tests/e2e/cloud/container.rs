//! The container as a skill sees it, and what reaches the user from there.

use super::{in_cloud, warnings};
use crate::support::{Project, assert_has};
use cowork_test_macros::e2e;
use serde_json::json;
use std::os::unix::fs::MetadataExt;

#[e2e(any)]
fn a_skill_is_root_in_one_file_system_with_no_sessions(project: &mut Project) {
    let script = json!([
        {"bash": "echo $(id -u) $(whoami) $HOME $PWD $CLAUDE_CODE_ENTRYPOINT $CLAUDE_CODE_REMOTE; test ! -e /sessions"},
        {"write": {"path": "/tmp/a.txt", "content": "shared"}},
        {"bash": "mv /tmp/a.txt {{root}}/b.txt && ln {{root}}/b.txt c.txt && chmod 0 b.txt && cat b.txt && chmod 644 b.txt"},
        {"read": "/home/claude/c.txt"},
        {"bash": "touch {{outputs}}/gone && rm {{outputs}}/gone"},
        "Done.",
    ]);
    let run = in_cloud(project, "", script).exits(0);
    let results = run.tool_results();
    assert_eq!((&*results[0], &*results[2]), ("0 root /root /home/claude remote_cowork true", "shared"));
    assert_has(&run.file("events.jsonl"), r#""permissionMode":"acceptEdits""#);
    assert_eq!(run.result()["effectiveFidelity"], "container");
}

#[e2e(any, local("a user namespace"))]
fn root_of_the_container_is_not_root_outside(project: &mut Project) {
    let script = "touch /usr/new 2>/dev/null && echo wrote; mount -o remount,rw /usr 2>/dev/null && echo remounted
        cat /etc/shadow >/dev/null 2>&1 && echo read; echo a > made; awk '{print $3}' /proc/self/uid_map";
    let run = in_cloud(project, "", json!([{"bash": script}, "Done."])).exits(0);
    assert_eq!(run.tool_results(), ["1"]);
    if project.shares_disk() {
        assert_ne!(run.run_dir().join("work/container/home/claude/made").metadata().unwrap().uid(), 0);
    }
}

#[e2e(native)]
fn an_ordinary_user_gets_the_same_container(project: &mut Project) {
    if rustix::process::geteuid().is_root() {
        project.become_user(4321, 4321);
    }
    let script =
        "id -u; touch /tmp/a; python3 -c \"import os; os.rename('/tmp/a', '/mnt/user-data/outputs/a')\"; mkdir /app";
    let script = json!([{"bash": script}, {"present": "{{outputs}}/a"}, "Done."]);
    assert_eq!(in_cloud(project, "assert: [user_visible_artifact: outputs/a]", script).exits(0).tool_results()[0], "0");
}

#[e2e(any)]
fn only_what_was_sent_is_delivered_and_as_it_was_then(project: &mut Project) {
    let script = json!([
        {"bash": "cd {{outputs}}; echo first > sent.txt; echo '{\"n\": 1}' > left.json; echo own > {{root}}/own.txt"},
        {"present": ["{{outputs}}/sent.txt", "own.txt"]},
        {"bash": "echo second > {{outputs}}/sent.txt"},
        {"present": "{{outputs}}/absent.txt", "fails": true},
        "[View it](computer:///mnt/user-data/outputs/left.json)",
    ]);
    let checks = [
        ("user_visible_artifact: outputs/sent.txt", true),
        ("artifact_text: {artifact: outputs/sent.txt, contains: [first], not_contains: [second]}", true),
        ("artifact_text: {artifact: outputs/own.txt, contains: [own]}", true),
        ("tool_called: SendUserFile", true),
        ("file_exists: outputs/left.json", true),
        ("user_visible_artifact: outputs/left.json", false),
        ("user_visible_artifact: outputs/*.json", false),
        ("artifact_json: {artifact: outputs/left.json, path: n, equals: 1}", false),
        ("artifact_text: {artifact: outputs/left.json, not_contains: [x]}", false),
        ("computer_links_resolve: true", false),
    ];
    let run = in_cloud(project, &format!("assert: [{}]", checks.map(|(check, _)| check).join(", ")), script).exits(1);
    assert_eq!(run.passes(), checks.map(|(_, holds)| holds), "{}", run.failures());
    assert_has(&run.failures(), "SendUserFile");
    assert_has(&warnings(&run), "not sent, so the user lacks them: outputs/left.json");
    assert!(!warnings(&run).contains("own.txt"), "{}", warnings(&run));
}

#[e2e]
fn a_link_sends_nothing_of_the_host(project: &mut Project) {
    project.write("secret", "of the host");
    let link = format!(
        "ln -s '{}' {{{{outputs}}}}/a; rm -r /home/claude; ln -s '{0}/..' /home/claude",
        project.path("secret").display()
    );
    let script = json!([{"bash": link}, {"present": "{{outputs}}/a", "fails": true}, "Done."]);
    let run = in_cloud(project, "assert: [artifact_text: {artifact: outputs/a, contains: [host]}]", script).exits(1);
    assert!(
        run.passes() == [false] && !run.stdout.contains("of the host") && !run.stdout.contains("test.yaml\",\"bytes")
    );
}

#[e2e(any)]
fn uploads_lie_where_they_were_seen_on_the_chosen_day(project: &mut Project) {
    project.write("my data.csv", "a,b");
    let look = "cat \"{{uploads}}/my data.csv\"; echo; find /root/.claude /mnt -name '*.csv' 2>/dev/null | sed -E 's/[0-9a-f-]{36}/ID/; s/[0-9a-f]{8}-/N-/' | sort
        touch /mnt/user-data/uploads/new 2>&1 | grep -c Read-only; true";
    for (choice, seen) in [
        ("{}", "/mnt/user-data/attachments/ID/N-my data.csv\n/mnt/user-data/uploads/my data.csv\n1"),
        ("{uploads: 2026-10-25}", "/mnt/user-data/attachments/ID/N-my data.csv\n0"),
        ("{uploads: 2026-09-21}", "/root/.claude/uploads/ID/N-my data.csv\n0"),
    ] {
        let rest =
            format!("session: {{uploads: [my data.csv], cloud: {choice}}}\nassert: [input_unmodified: uploads/*]");
        assert_eq!(
            in_cloud(project, &rest, json!([{"bash": look}, "Done."])).exits(0).tool_results(),
            [format!("a,b\n{seen}")]
        );
    }
    let rest = "session: {uploads: [my data.csv], cloud: {uploads: 2026-10-25}}\nassert: [input_unmodified: uploads/*]";
    in_cloud(project, rest, json!([{"bash": "echo c >> \"{{uploads}}/my data.csv\""}, "Done."])).exits(1);
    let refused = in_cloud(project, "session: {cloud: {uploads: 2026-01-01}}", json!(["Done."])).exits(2);
    assert_has(&refused.error().1, "2026-09-21, 2026-10-25, 2026-11-04");
}

#[e2e]
fn a_local_sessions_tool_fails_with_its_cause(project: &mut Project) {
    let script = json!([{"tool": "mcp__cowork__present_files", "input": {"files": []}}, "Done."]);
    let run = in_cloud(project, "", script);
    assert_ne!(run.code, Some(0));
    assert_has(&run.stdout, "SendUserFile");
}
