//! Trigger sets.

use super::{answer, eval, kit, prompt, set_up};
use crate::support::server::{Server, respond};
use crate::support::{Project, assert_has, pick};
use cowork_test_macros::e2e;
use serde_json::{Value, json};
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};

fn write_queries(project: &Project, queries: &[(Value, bool)]) {
    let entry = |(turns, should): &(Value, bool)| json!({"query": prompt(turns.clone()), "should_trigger": should});
    project.write("kit/skills/notes/evals/trigger-evals.json", Value::from_iter(queries.iter().map(entry)).to_string());
}

fn load(skill: &str) -> Value {
    json!(["Skill", {"skill": skill}])
}

#[e2e]
fn a_load_at_any_point_counts_and_ends_the_run(project: &mut Project) {
    let model = kit(project);
    let look_first = json!(["Bash", {"command": "ls"}]);
    let queries = [
        (json!([look_first, load("kit:notes"), "Done"]), true),
        (json!([load("kit:memo"), "Done"]), true),
        (json!(["Done"]), false),
        (json!([load("notes"), "Done"]), false),
    ];
    write_queries(project, &queries);
    let set = eval(project, "kit --runs 1").exits(1).envelope()["triggers"][0].take();
    let results = set["results"].as_array().unwrap().iter().map(|it| pick(it, &["trigger_rate", "pass", "taken_by"]));
    assert_eq!(
        Value::from_iter(results),
        json!([[1.0, true, {}], [0.0, false, {"kit:memo": 1}], [0.0, true, {}], [1.0, false, {}]])
    );
    for measure in ["recall", "precision"] {
        // Wilson's interval for one of two.
        let figures = ["value", "low", "high"].map(|key| format!("{:.3}", set[measure][key].as_f64().unwrap()));
        assert_eq!(figures, ["0.500", "0.095", "0.905"]);
    }
    let bodies = Vec::from_iter(model.seen().into_iter().map(|seen| seen.body));
    assert!(bodies.iter().all(|body| body.contains("Writes memo.") && !body.contains("The body of notes.")));
    assert_eq!(bodies.len(), 6);
}

#[e2e]
fn a_run_that_failed_is_left_out_and_counted(project: &mut Project) {
    let calls = AtomicUsize::new(0);
    let model = Server::start(move |seen, out| match calls.fetch_add(1, SeqCst) {
        0 | 2.. => respond(
            out,
            400,
            "",
            r#"{"type": "error", "error": {"type": "invalid_request_error", "message": "Broken"}}"#,
        ),
        _ => answer(seen, out),
    });
    let _model = set_up(project, model);
    write_queries(project, &[(json!([load("kit:notes")]), true)]);
    let shown = project.cowork(&["eval", "kit", "--runs", "2"]).exits(0).stdout;
    assert_has(
        &shown,
        "kit:notes: recall 100% (21 to 100), precision 100% (21 to 100); 1 of 1 queries pass, 1 run(s) left out",
    );

    // A run that broke has not shown that the skill stays away.
    write_queries(project, &[(json!(["Done"]), false)]);
    assert_eq!(eval(project, "kit --runs 1").exits(1).envelope()["cases"][0]["outcome"], "inconclusive");
}
