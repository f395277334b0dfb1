//! What a session holds of the user's folders.

use crate::support::{Outcome, Project, TEST_CASSETTE, assert_has};
use cowork_test_macros::e2e;
use serde_json::json;
use std::os::unix::fs::symlink;

fn git(project: &Project, line: &str) {
    let own = ["-c", "user.name=T", "-c", "user.email=t@example.test", "-c", "protocol.file.allow=always"];
    let args = Vec::from_iter(own.into_iter().chain(line.split(' ')));
    Outcome::of(project.command("git".as_ref(), &args).spawn().unwrap()).exits(0);
}

fn run_at(project: &Project, tier: &str, rest: &str, command: &str) -> Outcome {
    let (rules, script) = ("[{when_tool: Bash, decide: allow}]", json!([{"bash": command}, "Done."]));
    project
        .write("test.yaml", format!("fidelity: {tier}\nprompt: Go.\nanswers: {rules}\n{rest}\nmodel_script: {script}"));
    project.json(&["run", "test.yaml"])
}

fn files_named(run: &Outcome, name: &str) -> usize {
    walkdir::WalkDir::new(run.run_dir()).into_iter().flatten().filter(|file| file.file_name() == name).count()
}

#[e2e]
fn a_connected_folder_holds_what_git_ignores(project: &mut Project) {
    project.use_any_backend();
    for file in ["docs/tracked", "docs/new", "docs/ledger.csv", "docs/inner/a.log", "data/rows"] {
        project.write(file, "text");
    }
    project.write(".gitignore", "*.csv\ndata/");
    project.write("docs/inner/.gitignore", "*.log");
    ["init -q", "add docs/tracked", "init -q docs/inner"].iter().for_each(|line| git(project, line));
    let rest = "allow_host_writes: true\nsession: {folders: [from: docs, {from: data, mode: r}]}\nassert: [file_absent: docs/ledger.csv]";
    for (tier, history) in [("container", None), ("hostloop", Some("docs/inner/.git"))] {
        let run = run_at(project, tier, rest, "cd mnt; echo data/* docs/* docs/inner/*").exits(1);
        assert_eq!(
            run.tool_results()[0].trim(),
            "data/rows docs/inner docs/ledger.csv docs/new docs/tracked docs/inner/a.log"
        );
        let ignored = ["data/rows"].into_iter().chain(history).chain(["docs/inner/a.log", "docs/ledger.csv"]);
        assert_eq!(run.result()["gitIgnored"], json!(Vec::from_iter(ignored)));
    }
}

#[e2e]
fn a_plugins_submodule_is_staged(project: &mut Project) {
    project.use_any_backend();
    project.write("shared/deep/tool.sh", "echo shared");
    project.write("kit/SKILL.md", "---\ndescription: Kit\n---\nGo.");

    for line in ["-C shared init -q", "-C shared add .", "-C shared commit -qm a", "-C kit init -q", "-C kit add ."] {
        git(project, line);
    }
    git(project, "-C kit submodule add -q ../shared vendor");
    project.write("kit/vendor/untracked", "");
    let (session, list) = ("session: {skills: {local: [kit]}}", "cd mnt/.claude/skills/kit; find vendor | xargs");
    assert_eq!(
        run_at(project, "container", session, list).exits(0).tool_results(),
        ["vendor vendor/deep vendor/deep/tool.sh"]
    );
    git(project, "-C kit submodule --quiet deinit -f vendor");
    assert_has(&run_at(project, "container", session, list).stderr, "the submodule vendor is not checked out");
}

#[e2e]
fn a_runs_folder_is_not_copied_into_a_run(project: &mut Project) {
    project.use_any_backend();
    project.write("SKILL.md", "---\ndescription: Kit\n---\nGo.");
    std::fs::create_dir(project.path("runs")).and_then(|()| symlink("runs", project.path("alias"))).unwrap();
    project.set("COWORK_HARNESS_RUNS_DIR", "alias");
    let rest = "allow_host_writes: true\nsession: {folders: [from: .], skills: {local: [.]}}";
    for tier in ["container", "container", "hostloop", "protocol"] {
        assert_eq!(files_named(&run_at(project, tier, rest, "true").exits(0), "events.jsonl"), 1, "{tier}");
    }
    assert_has(
        &run_at(project, "container", "session: {folders: [from: runs]}", "true").error().1,
        "is the runs folder",
    );
}

#[e2e]
fn no_link_leads_a_write_to_the_source(project: &mut Project) {
    project.use_any_backend();
    ["docs/a", "docs/sub/b", "outside/c", "kit/SKILL.md"].iter().for_each(|file| project.write(file, "original"));
    let climb = format!("{}{}", "../".repeat(30), project.path("outside/c").display());
    for (text, link) in [
        (project.path("docs/a"), "docs/absolute"),
        (project.path("outside"), "docs/folder"),
        (project.path("outside/absent"), "docs/dangling"),
        (climb.into(), "docs/climbing"),
        ("../a".into(), "docs/sub/relative"),
    ] {
        symlink(text, project.path(link)).unwrap();
    }
    let write = "cd docs; for link in absolute folder/c dangling climbing sub/relative; do echo new >>$link; done 2>/dev/null; cat a";
    let run = run_at(project, "protocol", "session: {folders: [from: docs]}", write).exits(0);
    assert_eq!(run.tool_results(), ["originalnew\nnew"]);
    assert_has(&run.stderr, "are left out: climbing, dangling, folder");
    assert_eq!(["docs/a", "outside/c"].map(|file| project.read(file)), ["original"; 2]);
    assert!(!project.path("outside/absent").exists());

    project.set("COWORK_HARNESS_ALLOW_CONFIG_DIR_WRITE", "1");
    std::fs::create_dir_all(project.path("config/skills")).unwrap();
    symlink(project.path("kit"), project.path("config/skills/kit")).unwrap();
    let run = run_at(project, "protocol", "session: {skills: {local: [kit]}, plugins: {config_dir: config}}", "true");
    assert_has(&run.stdout, "would overwrite your own files");
    assert_eq!(project.read("kit/SKILL.md"), "original");
}

#[e2e(any)]
fn a_read_only_folder_is_checked_and_not_kept(project: &mut Project) {
    // The second has a file that is left out, so it is copied while the run lasts.
    ["plain/deep/rows.json", "partial/rows.json", "library/rows.json"]
        .iter()
        .for_each(|file| project.write(file, "[7]"));
    project.write("partial/secrets", "A=b");
    symlink("partial/secrets", project.path(".env")).unwrap();
    let rest =
        "session: {folders: [{from: plain, mode: r}, {from: partial, mode: r}], projects: [{uuid: p, from: library}]}
assert: [input_unmodified: '**/rows.json', file_exists: plain/deep, file_absent: partial/secrets]";
    let read = "cd mnt 2>/dev/null; cat plain/deep/rows.json partial/rows.json .projects/p/rows.json";
    for tier in ["protocol", "hostloop", "container"] {
        if !project.serves(tier) {
            continue;
        }
        let run = run_at(project, tier, rest, read).exits(0);
        assert_eq!((run.tool_results()[0].trim(), files_named(&run, "rows.json")), ("[7][7][7]", 0), "{tier}");
        let dir = run.run_dir();
        project.json(&["verify-run", dir.to_str().unwrap(), "test.yaml"]).exits(0);
        project.write("plain/deep/rows.json", "[7]");
        let stale = project.json(&["verify-run", dir.to_str().unwrap(), "test.yaml"]).exits(1);
        assert_has(&stale.stdout, "has changed since the run");
    }
    run_at(project, "container", rest.lines().next().unwrap(), read).exits(0);
    for command in [["record", "test.yaml"], ["rerun", TEST_CASSETTE]] {
        project.json(&command).exits(0);
    }
    assert_has(&project.read(TEST_CASSETTE), "\"plain/deep/rows.json\"");
}

#[e2e]
fn a_changed_copy_of_a_read_only_folder_is_kept(project: &mut Project) {
    project.use_any_backend();
    project.write("library/a", "old");
    let rest = "session: {folders: [{from: library, mode: r}]}\nassert: [input_unmodified: library/a]";
    let run = run_at(project, "protocol", rest, "printf new >library/a").exits(1);
    assert_eq!((run.file("work/library/a"), project.read("library/a")), ("new".into(), "old".into()));
}
