//! What a pod does in its own way at each tier and on the cloud lane, and what it refuses.

use crate::support::{Project, assert_has};
use cowork_test_macros::e2e;
use serde_json::json;

#[e2e(kubernetes)]
fn what_a_pod_cannot_serve_is_refused_by_name(project: &mut Project) {
    for (tier, rest, named) in [
        ("protocol", "", "the `protocol` tier"),
        ("microvm", "", "the `microvm` tier"),
        ("cowork", "allow_host_hooks: true", "the `hostloop` tier with `allow_host_hooks`"),
        ("cowork", "session: {plugins: {config_dir: own}}", "the `hostloop` tier with `plugins.config_dir`"),
    ] {
        assert_has(
            &project.play(tier, rest, json!(["Done."])).exits(2).error().1,
            &format!("a pod cannot serve {named}"),
        );
    }
    assert!(project.run_dirs().is_empty());

    project.write_program("other-agent", "#!/bin/sh\n");
    project.set("COWORK_AGENT_BINARY", project.path("other-agent").to_str().unwrap());
    let refused = project.shell("", "true").exits(2);
    assert_has(&refused.error().1, "its image lacks this run's agent");
    assert!(!refused.stderr.contains("starts again"));
}

#[e2e(kubernetes)]
fn the_path_gate_follows_the_pods_links_and_a_folder_is_a_copy(project: &mut Project) {
    project.write("notes/a.md", "mine");
    project.write("in.txt", "given");
    let notes = project.path("notes").canonicalize().unwrap();
    let shell = "cat mnt/notes/b.md; ln -s /etc mnt/outputs/door; ln -s ../uploads mnt/outputs/sealed; echo c > mnt/outputs/c.md
        curl -s -m 5 -o /dev/null -w ' %{http_code}' --noproxy '' --proxy 127.0.0.1:3129 http://example.invalid/; true";
    let script = json!([
        {"tool": "Write", "input": {"file_path": notes.join("b.md"), "content": "new"}},
        {"bash": shell},
        {"tool": "Read", "input": {"file_path": "{{outputs}}/door/passwd"}, "fails": true},
        {"tool": "Write", "input": {"file_path": "{{outputs}}/sealed/new", "content": ""}, "fails": true},
        {"present": ["{{outputs}}/c.md"]},
        format!("[Open it](computer://{})", notes.join("b.md").display())
    ]);
    let rest = "session: {folders: [from: notes], uploads: [in.txt]}\nassert: [file_exists: notes/b.md, computer_links_resolve: true]";
    let run = project.play("cowork", rest, script).exits(0);
    project.cowork(&["verify-run", run.run_dir().to_str().unwrap(), "test.yaml"]).exits(0);
    let results = run.tool_results();
    // The agent's own proxy would have answered 403.
    assert_eq!(results[1], "new 000");
    assert_has(&results[2], "outside the connected folders");
    assert_has(&results[3], "read-only");
    assert!(results[4].ends_with("outputs/c.md") && !notes.join("b.md").exists(), "{}", results[4]);
}

#[e2e(kubernetes)]
fn on_the_cloud_lane_a_skill_takes_itself_for_root_and_has_no_more_rights(project: &mut Project) {
    let script = r#"id -un; echo a > a; chown 0:0 a; ln -s a link; stat -c %u:%g a link . /root | uniq; [ -O a ] && echo mine
        python3 -c 'import os; print(*os.getresuid(), os.fstat(os.open("a", 0)).st_uid, os.stat("/dev/stdin").st_size)' <a
        chmod 0 a; [ -w a ] && [ ! -x a ] && echo b >> a; paste -s a; stat -c %a a
        cat /proc/1/cwd/session/home/claude/a 2>&1 | grep -c denied
        stat absent 2>&1 | grep -c 'No such'; touch /usr/new 2>&1 | grep -c Read-only; cat /etc/shadow 2>&1 | grep -c denied"#;
    assert_eq!(
        project.shell("lane: remote", script).exits(0).tool_results(),
        ["root\n0:0\nmine\n0 0 0 0 2\na\tb\n0\n1\n1\n1\n1"]
    );
}
