//! `--changed`: running only what a change affects, and naming the rest. The store's own tests cover each kind of change.

use crate::api::{caller, with_client};
use crate::support::{Outcome, Project, assert_has};
use cowork_sdk::v1;
use cowork_test_macros::e2e;
use serde_json::{Value, json};

fn git(project: &Project, words: &str) {
    let own = "-c user.name=test -c user.email=test@example.invalid";
    let args = Vec::from_iter(own.split(' ').chain(words.split(' ')));
    Outcome::of(project.command("git".as_ref(), &args).spawn().unwrap()).exits(0);
}

fn commit(project: &Project) {
    git(project, "add -A");
    git(project, "commit -q -m more");
}

/// Three tests, each of a skill of its own.
pub fn set_up(project: &mut Project) {
    project.use_any_backend();
    for name in ["a", "b", "c"] {
        project
            .write(&format!("{name}/SKILL.md"), format!("---\nname: {name}\ndescription: Says a word.\n---\nSay it."));
        project.write(&format!("{name}/say.sh"), "echo right");
        let script = format!("model_script: [bash: sh mnt/.claude/skills/{name}/say.sh, Done.]");
        let head = format!("fidelity: container\nprompt: Go.\nsession: {{skills: {{local: [../{name}]}}}}");
        project
            .write(&format!("tests/{name}.yaml"), format!("{head}\n{script}\nassert: [tool_result_contains: right]"));
    }
    project.write(".gitignore", "*.out.*");
    git(project, "init -q -b main");
    commit(project);
}

fn names(list: &Value, key: &str) -> String {
    list.as_array().into_iter().flatten().map(|item| item[key].as_str().unwrap()).collect()
}

const REPORTS: [&str; 6] = ["--junit", "r.out.xml", "--markdown", "r.out.md", "--html", "r.out.html"];

#[e2e]
fn only_what_a_change_affects_runs_and_the_rest_is_named_everywhere(project: &mut Project) {
    set_up(project);
    project.write("b/say.sh", "echo wrong");
    let text = project.cowork(&[&["run", "--changed", "tests/"][..], &REPORTS].concat()).exits(1).stderr;
    assert_has(&text, "NOT RUN a (tests/a.yaml: no change affects it)\nNOT RUN c (");
    assert!(text.contains("\nFAIL b (") && text.ends_with("\n0 passed, 1 failed, 2 not run\n"), "{text}");
    assert_eq!(names(&project.stats(&[]), "scenario"), "b");
    let junit = project.read("r.out.xml");
    assert_eq!(junit.matches(r#"<skipped message="not run: no change affects it""#).count(), 2, "{junit}");
    assert_has(&project.read("r.out.md"), "| ` c ` | ` tests/c.yaml ` |");
    assert_has(&project.read("r.out.html"), "1 failed, 2 not run");
    assert_has(&project.read("r.out.html"), "tests/c.yaml");

    git(project, "switch -q -c topic");
    project.write("b/say.sh", "echo right again");
    commit(project);
    let run = project.json(&["run", "--changed", "main", "tests"]).exits(0);
    let envelope = run.envelope();
    assert_eq!([names(&envelope["results"], "scenario"), names(&envelope["notRun"], "name")], ["b", "ac"]);
    assert_eq!(envelope["tally"], json!({"passed": 1, "failed": 0, "inconclusive": 0, "causes": {}, "notRun": 2}));
    project.write("run.out.json", run.stdout);
    project.cowork(&["report", "run.out.json", "--markdown", "r.out.md"]).exits(0);
    assert_has(&project.read("r.out.md"), "1 passed, 2 not run");
}

#[e2e]
fn with_nothing_affected_nothing_says_passed(project: &mut Project) {
    set_up(project);
    project.set("CI", "true");
    for _replacing_the_reports in 0..2 {
        let text = project.cowork(&[&["run", "tests", "--changed"][..], &REPORTS].concat()).exits(0).stderr;
        assert!(text.ends_with("nothing was run, since no change affects any of the 3 test(s)\n"), "{text}");
        assert_has(&text, "--changed origin/main");
        let page = project.read("r.out.html");
        for shown in [&text, &project.read("r.out.md"), page.split_once("<body>").unwrap().1] {
            assert!(!shown.to_lowercase().contains("pass"), "{shown}");
        }
    }
    let detached = project.json(&["run", "tests", "--changed", "--detach"]).exits(0).envelope();
    assert_eq!(names(&detached["notRun"], "name"), "abc");
    let id = detached["jobId"].as_str().unwrap();
    let kept = project.cowork(&["jobs", id, "--wait"]).exits(0).stdout;
    assert!(kept.matches("not run a tests/a.yaml").count() == 1 && !kept.contains("pass"), "{kept}");
    with_client(project, async |project, client| {
        let job = client.jobs().get_job(v1::GetJobRequest { job_id: id.into() }).await.unwrap().into_inner();
        assert_eq!((job.outcome(), job.not_run.len()), (v1::Outcome::NotRun, 3));
        let format = v1::render_request::Format::Markdown.into();
        let request =
            v1::RenderRequest { caller: caller(project), job_id: Some(id.into()), format, ..Default::default() };
        assert_has(
            &client.reports().render(request).await.unwrap().into_inner().content,
            "nothing was run\n\n3 not run",
        );
    });
    assert!(!project.runs_root().exists());
}

#[e2e]
fn a_dry_run_shows_the_choice_and_a_test_stays_in_its_shard(project: &mut Project) {
    set_up(project);
    project.write("c/new.txt", "");
    for (shard, expected) in [("1/1", ["c", "ab"]), ("1/2", ["c", "a"]), ("2/2", ["", "b"])] {
        let plan = project.json(&["run", "tests", "--changed", "--dry-run", "--shard", shard]).exits(0).envelope();
        assert_eq!([names(&plan["plans"], "scenario"), names(&plan["notRun"], "name")], expected);
    }
    assert_has(&project.cowork(&["run", "--dry-run", "--changed", "tests"]).exits(0).stdout, "NOT RUN b (");
}

#[e2e]
fn a_rerun_takes_the_cassettes_whose_skill_or_scenario_has_changed(project: &mut Project) {
    set_up(project);
    project.cowork(&["record", "tests", "--concurrency", "3"]).exits(0);
    commit(project);
    assert_has(&project.cowork(&["rerun", "--changed", "cassettes"]).exits(0).stderr, "nothing was run");
    project.write("a/say.sh", "echo wrong");
    project.edit("tests/c.yaml", "contains: right", "contains: rig");
    let rerun = project.json(&["rerun", "cassettes", "--changed"]).exits(1).envelope();
    assert_eq!(names(&rerun["results"], "scenario"), "ac");
    assert_eq!(rerun["notRun"], json!([{"name": "b", "file": "cassettes/b.cassette.json"}]));

    commit(project);
    git(project, "rm -q tests/b.yaml");
    assert_eq!(
        names(&project.json(&["rerun", "cassettes", "--changed"]).exits(0).envelope()["results"], "scenario"),
        "b"
    );
    commit(project);
    assert_has(&project.cowork(&["rerun", "cassettes", "--changed"]).exits(0).stderr, "nothing was run");
}

#[e2e]
fn what_would_give_a_wrong_answer_is_refused(project: &mut Project) {
    set_up(project);
    for (words, why) in [
        ("run tests --changed absent", "no branch, tag or commit \"absent\""),
        ("run tests --changed=--all", "no branch, tag or commit \"--all\""),
        ("run tests --changed=", "has no value"),
        ("run --changed main", "no file or folder of tests"),
        ("run --changed", "no file or folder of tests"),
        ("run tests --changed --min-coverage 80", "cannot be used with"),
        ("rerun tests --changed --coverage", "cannot be used with"),
        ("run tests/a.yaml --changed --matrix m.yaml", "cannot be used with"),
    ] {
        assert_has(&project.json(&Vec::from_iter(words.split(' '))).exits(2).error().1, why);
    }
}
