//! What can be had from runs that are paid for: other grades, and cassettes.

use super::{SAYS_DONE, case, eval, folder, is_for_judge, kit, outcomes, prompt};
use crate::support::{Project, assert_has};
use cowork_test_macros::e2e;
use serde_json::json;

#[e2e]
fn an_eval_is_regraded_with_no_agent_and_pays_for_no_grade_twice(project: &mut Project) {
    let model = kit(project);
    let write = json!(["Write", {"file_path": "a.txt", "content": "Total: 5"}]);
    let graders =
        [["kept", "type: llm", "It is polite."], ["total", "type: regex\ntarget: {source: file, path: a.txt}", "Sum"]];
    case(project, "a", json!([write, "Done"]), &graders);
    let first = eval(project, "kit").exits(1);
    let paid = model.seen().len();

    project.edit("kit/evals/a/graders/total.md", "Sum", "Total");
    let agent = project.env.insert("COWORK_AGENT_BINARY".into(), "/nowhere".into()).unwrap();
    project.go_offline();
    assert_eq!(outcomes(&project.json(&["regrade", "kit"]).exits(0)), ["a passed"]);
    eval(project, &format!("report {}", folder(&first))).exits(1);

    project.set("COWORK_AGENT_BINARY", &agent);
    project.go_live(&model);
    project.write("kit/evals/a/graders/new.md", "---\ntype: llm\n---\nIt is never long.");
    case(project, "b", json!(["Done"]), &[SAYS_DONE]);
    assert_eq!(outcomes(&project.json(&["regrade", &folder(&first)]).exits(1)), ["a failed", "b inconclusive"]);
    let since = model.seen().split_off(paid);
    assert!(since.len() == 4 && since.iter().all(|seen| is_for_judge(seen) && seen.body.contains("never long")));
}

#[e2e]
fn a_run_is_regraded_by_a_scenario_unless_its_files_have_changed(project: &mut Project) {
    let _model = kit(project);
    let script = "model_script: [bash: echo 5 >mnt/outputs/a.txt, Done.]";
    let dir = project.run(script).exits(0).run_dir();
    let regrade = |flags: &[&str]| {
        project.json(&[&["regrade", dir.to_str().unwrap(), "--scenario", "test.yaml"], flags].concat())
    };
    project.scenario(&format!(
        "{script}\nassert: [semantic_matches: {{rubric: [It is five]}}, file_exists: outputs/b.txt]"
    ));
    assert_eq!(regrade(&[]).exits(1).passes(), [true, false]);
    assert_eq!(std::fs::read_dir(dir.join("turns/1/regrade")).unwrap().count(), 1);

    project.edit("test.yaml", "b.txt", "a.txt");
    std::fs::write(dir.join("work/session/mnt/outputs/a.txt"), "6").unwrap();
    assert_has(&regrade(&[]).exits(2).error().1, "outputs/a.txt has changed");
    regrade(&["--allow-doc-drift"]).exits(0);
    project.edit("test.yaml", "Go.", "Stop.");
    assert_has(&regrade(&[]).exits(2).error().1, "it had another prompt");
}

#[e2e]
fn a_paid_eval_becomes_tests_that_need_no_token(project: &mut Project) {
    let _model = kit(project);
    project.write("kit/make.sh", "echo 5 >mnt/outputs/a.txt");
    let make = json!(["Bash", {"command": "bash $(find mnt -name make.sh)"}]);
    case(project, "a", json!([make, "Done"]), &[["made", "type: file_exists\npath: a.txt", ""], SAYS_DONE]);
    let query = json!([{"query": prompt(json!([["Skill", {"skill": "kit:notes"}]])), "should_trigger": true}]);
    project.write("kit/skills/notes/evals/trigger-evals.json", query.to_string());
    let task = json!([{"prompt": prompt(json!([make, "Done"])), "expected_output": "A five."}]);
    project.write("kit/skills/notes/evals/evals.json", task.to_string());
    let paid = eval(project, "kit --runs 1").exits(0);

    project.go_offline();
    project.cowork(&["record", &folder(&paid)]).exits(0);
    assert_eq!(std::fs::read_dir(project.path("cassettes")).unwrap().count(), 3);
    project.cowork(&["replay", "cassettes"]).exits(0);
    project.cowork(&["rerun", "cassettes"]).exits(0);
    project.write("kit/make.sh", "true");
    project.cowork(&["rerun", "cassettes/notes-eval-1.cassette.json"]).exits(1);
    assert_has(
        &project.json(&["rerun", "cassettes/kit-a.cassette.json"]).exits(1).failures(),
        "a.txt is none of the files created",
    );
}
