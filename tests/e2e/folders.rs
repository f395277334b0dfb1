//! What a folder argument takes in.

use crate::support::server::{Server, say};
use crate::support::{Outcome, Project, Tmux, assert_has};
use cowork_test_macros::e2e;
use serde_json::{Value, json};

const PASSES: &str = "fidelity: container\nprompt: Go.\nmodel_script: [Done.]\nassert: [result: success]\n";

fn names(outcome: &Outcome) -> Value {
    outcome.envelope()["results"].as_array().unwrap().iter().map(|result| result["scenario"].clone()).collect()
}

#[e2e]
fn run_and_lint_take_subfolders_and_name_what_they_pass_over(project: &mut Project) {
    project.use_any_backend();
    project.write("suite/smoke.yaml", format!("{PASSES}session: {{folders: [from: data]}}"));
    project.write("suite/billing/deep/smoke.yaml", PASSES.replace("result: success", "tool_called: Write"));
    for unseen in ["data/input.yaml", ".drafts/draft.yaml", "node_modules/kit/test.yaml"] {
        project.write(&format!("suite/{unseen}"), "promt: Broken.");
    }
    project.write("suite/billing/compose.yaml", "services: {}");
    std::os::unix::fs::symlink("..", project.path("suite/billing/loop")).unwrap();

    // The second time, the runs folder holds a copy of what was staged.
    for _ in 0..2 {
        let run = project.json(&["--run-dir", "suite/runs", "run", "suite", "--markdown", "summary.md"]).exits(1);
        assert_eq!(names(&run), json!(["smoke", "smoke"]));
        for part in ["compose.yaml is no scenario", "input.yaml is staged", "are both called smoke"] {
            assert_has(&run.stderr, part);
        }
    }
    assert_has(&project.read("summary.md"), "smoke (suite/billing/deep/smoke.yaml) ` | ❌");

    project.cowork(&["lint", "suite"]).exits(0);
    project.write("suite/billing/typo.yaml", PASSES.replace("assert", "asert"));
    assert_has(&project.cowork(&["lint", "suite"]).exits(1).stdout, "billing/typo.yaml");
    assert_has(&project.json(&["run", "suite"]).exits(2).error().1, "billing/typo.yaml");
}

#[e2e]
fn cassettes_are_found_in_subfolders(project: &mut Project) {
    project.use_any_backend();
    project.write("suite/billing/deep.yaml", format!("{PASSES}session: {{folders: [from: data]}}"));
    project.write("suite/billing/data/input.cassette.json", "{");
    project.write(".old/torn.cassette.json", "{");
    assert_eq!(names(&project.json(&["record", "suite"]).exits(0)), json!(["deep"]));
    let commands = ["replay", "rerun", "verify-cassettes"];
    for command in commands {
        let found = project.json(&[command, "."]).exits(0);
        assert_eq!(found.envelope()["results"].as_array().unwrap().len(), 1);
        assert_has(&found.stderr, "input.cassette.json is staged");
    }
    project.write("cassettes/billing/torn.cassette.json", "{");
    for command in commands {
        let torn = project.json(&[command, "cassettes"]);
        assert!(torn.code != Some(0) && (torn.stdout + &torn.stderr).contains("billing/torn.cassette.json"));
    }
}

#[e2e]
fn a_paid_scenario_in_a_subfolder_needs_the_users_say(project: &mut Project) {
    project.use_any_backend();
    let model = Server::model(vec![say("Done.")]);
    project.go_live(&model);
    project.write("suite/free.yaml", PASSES);
    let judged = PASSES.replace("result: success", "semantic_matches: {rubric: [It greets]}");
    for paid in [judged, PASSES.replace("model_script: [Done.]\n", "")] {
        project.write("suite/live/paid.yaml", paid);
        for command in ["run", "record"] {
            let refused = project.json(&[command, "suite"]).exits(2);
            assert_has(&refused.stderr, "1 of 2 run(s) will spend");
            ["suite/live/paid.yaml", "--yes"].iter().for_each(|part| assert_has(&refused.error().1, part));
        }
    }
    assert_has(&project.cowork(&["run", "suite", "--repeat", "3", "--dry-run"]).exits(0).stderr, "3 of 6 run(s)");
    assert!(model.seen().is_empty() && !project.runs_root().exists());

    assert_eq!(names(&project.json(&["run", "suite", "--yes"]).exits(0)), json!(["free", "paid"]));
    project.cowork(&["run", "suite/live"]).exits(0);
    for (typed, ending) in [("", "exit 2"), ("y", "exit 0")].into_iter().filter(|_| Tmux::obstacle().is_none()) {
        let neighbour = project.neighbour();
        let terminal = Tmux::start(&neighbour, &["run", project.path("suite").to_str().unwrap()]);
        terminal.shows("Start them? [y/N]");
        terminal.press(&[typed, "Enter"]);
        terminal.shows(ending);
    }
}
