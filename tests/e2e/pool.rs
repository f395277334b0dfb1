//! Warm sandboxes: a run gets a fresh one, and never notices one that has gone bad.

use crate::support::{Project, assert_has, docker, eventually, pick};
use cowork_test_macros::e2e;
use serde_json::{Value, json};

fn await_ready(project: &Project, count: u64) {
    eventually("the pool to settle", || (project.daemon_status()["pool"]["ready"] == count).then_some(()));
}

fn hits_and_misses(project: &Project) -> Value {
    pick(&project.daemon_status()["pool"], &["hits", "misses"])
}

#[e2e(any, docker, local("warm sandboxes"))]
fn a_warm_sandbox_is_like_a_cold_one_and_serves_any_project(first: &mut Project) {
    first.configure_daemon("warm_sandboxes: 1");
    first.cowork(&["daemon", "start"]).exits(0);
    assert_eq!(first.sandboxes(), [""; 0], "none is warmed before a first run");

    let script = r#"{ ls -A /sessions /tmp/mark mnt/outputs mnt/uploads; cat mnt/uploads/in.txt; id -un; stat -c '%U %a %n' /sessions/* mnt mnt/*
        for path in /sessions/new mnt/uploads/new mnt/.claude/skills/new mnt/outputs/mark /tmp/mark mark; do touch $path && echo "wrote $path"; done
        mv mnt/outputs mnt/moved; mv "$PWD" /sessions/moved; } 2>&1 | sed "s/${PWD##*/}/ID/g""#;
    let look = |project: &Project| {
        project.write("in.txt", "upload\n");
        let run = project.shell("session: {uploads: [in.txt]}\nassert: [allow_outputs_delete: true]", script);
        assert!(run.run_dir().join("work/session/mnt/outputs/mark").exists());
        run.tool_results()
    };
    let cold = look(first);
    assert_has(&cold[0], "wrote mnt/outputs/mark");
    await_ready(first, 1);
    let mut second = first.neighbour();
    second.set("COWORK_HARNESS_RUNS_DIR", "runs");
    assert_eq!(look(&second), cold);
    assert_eq!(hits_and_misses(first), json!([1, 1]));
    assert_has(&first.cowork(&["daemon", "status"]).stdout, "1 hit(s), 1 miss(es)");

    await_ready(first, 1);
    first.write("notes/a", "connected");
    assert_eq!(
        first.shell("session: {folders: [from: notes]}", "cat mnt/notes/a").exits(0).tool_results(),
        ["connected"]
    );
    assert_eq!(hits_and_misses(first), json!([1, 2]), "none was ready for a run with that folder");

    assert_ne!(first.sandboxes(), [""; 0]);
    first.cowork(&["daemon", "stop"]).exits(0);
    assert_eq!(first.sandboxes(), [""; 0]);
    assert_eq!(first.state_dir().join("in-hand").read_dir().unwrap().count(), 0);
}

#[e2e(any, local("warm sandboxes"))]
fn one_with_the_users_folder_sees_it_as_it_is_now(project: &mut Project) {
    project.configure_daemon("warm_sandboxes: 1");
    project.write("notes/a", "first");
    let script = json!([{"bash": "cat mnt/notes/a mnt/notes/.env; echo made > mnt/outputs/b"}, {"read": "{{outputs}}/b"}, "Done."]);
    let look = |is_warm: bool| {
        let hits = project.daemon_status()["pool"]["hits"].as_u64().unwrap_or_default();
        let session = "allow_host_writes: true\nsession: {folders: [from: notes]}";
        project.write("test.yaml", format!("fidelity: cowork\nprompt: Go.\n{session}\nmodel_script: {script}"));
        let seen = project.json(&["run", "test.yaml", "--dotenv", "notes/.env"]).exits(0).tool_results();
        assert_has(&seen[1], "made");
        assert_eq!(project.daemon_status()["pool"]["hits"], hits + u64::from(is_warm));
        await_ready(project, 1);
        seen[0].trim().to_owned()
    };
    project.write("notes/.env", "SECRET=one\n");
    project.cowork(&["daemon", "start"]).exits(0);
    assert_eq!(look(false), "first");
    project.write("notes/a", "second");
    assert_eq!(look(true), "second");

    // The kernel takes the cover off a file that is replaced.
    project.write("draft", "SECRET=two\n");
    std::fs::rename(project.path("draft"), project.path("notes/.env")).unwrap();
    assert_eq!(look(false), "second");

    std::fs::rename(project.path("notes"), project.path("old")).unwrap();
    project.write("notes/a", "third");
    std::fs::rename(project.path("old/.env"), project.path("notes/.env")).unwrap();
    assert_eq!([look(false), look(true)], ["third"; 2]);
}

#[e2e(any, docker, local("warm sandboxes"))]
fn one_that_has_died_is_replaced(project: &mut Project) {
    project.shell("", "true").exits(0);
    await_ready(project, 2);
    project.kill_sandboxes();
    assert_eq!(project.shell("", "echo fine").exits(0).tool_results(), ["fine"]);

    await_ready(project, 2);
    let doomed = project.sandboxes();
    project.kill_sandboxes();
    eventually("new ones", || project.sandboxes().into_iter().find(|sandbox| !doomed.contains(sandbox)));
}

#[e2e(docker)]
fn a_changed_image_is_used_at_once(project: &mut Project) {
    let (base, tag) = (project.env["COWORK_AGENT_IMAGE"].clone(), format!("cowork-test-{}", std::process::id()));
    docker(&["tag", &base, &tag]).unwrap();
    project.set("COWORK_AGENT_IMAGE", &tag);
    let edition = || project.shell("", "cat /edition || true").exits(0).tool_results().remove(0);
    assert_has(&edition(), "No such file");
    await_ready(project, 2);

    project.write("edition", "second");
    let draft = docker(&["create", &base, "true"]).unwrap();
    docker(&["cp", project.path("edition").to_str().unwrap(), &format!("{draft}:/")]).unwrap();
    docker(&["commit", &draft, &tag]).and(docker(&["rm", &draft])).unwrap();
    assert_eq!(edition(), "second");
    await_ready(project, 2);
    assert_eq!((edition(), hits_and_misses(project)), ("second".into(), json!([1, 2])));
    project.cowork(&["daemon", "stop"]).exits(0);
    docker(&["rmi", &tag]).unwrap();
}

#[e2e]
fn it_shrinks_when_idle(project: &mut Project) {
    project.use_any_backend();
    project
        .configure_daemon("\u{feff}# sizes\r\nwarm_sandboxes: 5\r\nmax_warm_sandboxes: 3\r\nwarm_idle_seconds: 15\r\n");
    project.run("model_script: [Done.]").exits(0);
    await_ready(project, 3);
    await_ready(project, 0);
    eventually("them to go", || project.sandboxes().is_empty().then_some(()));
}

#[e2e]
fn a_wrong_configuration_is_named(project: &mut Project) {
    project.configure_daemon("warm_sandbox: 1");
    let message = project.json(&["daemon", "start"]).exits(2).error().1;
    assert!(message.contains("daemon.yaml:1:1") && message.contains("warm_sandboxes"), "{message}");
}
