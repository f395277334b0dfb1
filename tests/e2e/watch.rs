//! `watch`

use crate::support::server::{Server, say};
use crate::support::{Project, assert_has, eventually, processes_naming, signal};
use cowork_test_macros::e2e;

const IDLE: &str = "waiting for changes";

#[e2e]
fn a_save_reruns_only_what_it_affects(project: &mut Project) {
    project.use_any_backend();
    project.copy_examples();
    let mut watch = project.background(&["watch", "scenarios/expense-report.yaml", "cassettes", "-q"]);
    assert_has(&watch.stderr.until(IDLE), "2 passing, 0 failing");

    project.write("plugins/expenses/skills/report/.SKILL.md.swp", "");
    project.edit("plugins/release-notes/skills/draft/scripts/draft.py", "import sys", "import sy");
    let round = watch.stderr.until(IDLE);
    assert_has(&round, "it newly fails");
    assert!(round.contains("1 passing, 1 failing") && !round.contains("expense"), "{round}");

    // As editors save.
    project.write("data/new", "category,amount\nmeals,1\n");
    std::fs::rename(project.path("data/new"), project.path("data/expenses.csv")).unwrap();
    let round = watch.stderr.until(IDLE);
    assert!(round.contains("FAIL expense-report") && !round.contains("release-notes"), "{round}");

    signal(watch.child.id(), rustix::process::Signal::INT);
    assert_eq!(watch.exit_code(), Some(130));
}

#[e2e]
fn a_run_that_is_out_of_date_is_cancelled(project: &mut Project) {
    project.use_any_backend();
    project.scenario("model_script: [bash: sleep 600, Done.]");
    let watch = project.background(&["watch", "."]);
    let started = watch.stderr.until("sleep 600");
    let run_id = started.lines().find(|line| line.starts_with("[status]")).unwrap().rsplit('/').next().unwrap();

    project.scenario("model_script: [bahs: echo, Done.]");
    let round = watch.stderr.until(IDLE);
    assert!(round.contains("is cancelled") && round.contains("did you mean `bash`?"), "{round}");
    eventually("the old run to end", || processes_naming(run_id).is_empty().then_some(()));

    project.write("new.yaml", "fidelity: container\nprompt: Go.\nmodel_script: [Done.]");
    assert_has(&watch.stderr.until(IDLE), "PASS new");
}

#[e2e]
fn it_spends_only_when_told_to(project: &mut Project) {
    project.use_any_backend();
    let model = Server::model(vec![say("Done.")]);
    project.go_live(&model);
    project.scenario("");
    assert_has(&project.cowork(&["watch", "test.yaml"]).exits(2).stderr, "neither a `model_script` nor a cassette");

    project.json(&["record", "test.yaml"]).exits(0);
    let watch = project.background(&["watch", "test.yaml", "--output-format", "json"]);
    assert_eq!(watch.stdout.json()["results"][0]["modelSource"], "tape");
    project.scenario("assert: [file_exists: outputs/none]");
    assert_eq!(watch.stdout.json()["ok"], false);
    assert_eq!(model.seen().len(), 1);

    let live = project.background(&["watch", "test.yaml", "--live", "--output-format", "json"]);
    assert_eq!(live.stdout.json()["results"][0]["modelSource"], "live");
}
