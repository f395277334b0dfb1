//! `evals.json`, in its many spellings.

use super::{eval, is_for_judge, kit, outcomes, prompt};
use crate::support::{Project, assert_has, pick};
use cowork_test_macros::e2e;
use serde_json::json;

#[e2e]
fn it_writes_what_the_viewer_reads(project: &mut Project) {
    let model = kit(project);
    project.write("kit/skills/notes/evals/files/in.txt", "THE INPUT");
    let copy = json!(["Bash", {"command": "cat evals/files/in.txt mnt/uploads/in.txt >mnt/outputs/out.txt; grep -rl 'has a tota[l]' mnt"}]);
    let evals = json!([
        {"id": 7, "prompt": prompt(json!([copy, "Done"])), "files": ["evals/files/in.txt"], "assertions": ["It has a total", "It never ends"]},
        {"id": 8, "prompt": "Nothing is expected."},
    ]);
    project.write("kit/skills/notes/evals/evals.json", json!({"skill_name": "notes", "evals": evals}).to_string());
    assert_eq!(outcomes(&eval(project, "kit").exits(1)), ["eval-7 failed", "eval-8 inconclusive"]);

    let dir = "kit/skills/notes-workspace/iteration-1";
    assert_eq!(project.read(&format!("{dir}/eval-7/with_skill/outputs/out.txt")), "THE INPUTTHE INPUT");
    let grading = project.read_json(&format!("{dir}/eval-7/without_skill/grading.json"));
    assert_eq!(
        grading["expectations"][1],
        json!({"text": "It never ends", "passed": false, "evidence": "I <b>looked</b>."})
    );
    assert_eq!(grading["summary"], json!({"passed": 1, "failed": 1, "total": 2, "pass_rate": 0.5}));
    let benchmark = project.read_json(&format!("{dir}/benchmark.json"));
    assert_eq!(pick(&benchmark["runs"][0], &["eval_id", "configuration", "run_number"]), json!([7, "with_skill", 1]));
    assert_eq!(
        benchmark["run_summary"]["with_skill"]["pass_rate"],
        json!({"mean": 0.5, "stddev": 0.0, "min": 0.5, "max": 0.5})
    );
    assert_eq!(benchmark["run_summary"]["delta"]["pass_rate"], "+0.00");

    let (judged, asked): (Vec<_>, Vec<_>) = model.seen().into_iter().partition(is_for_judge);
    let has_skill = Vec::from_iter(
        asked.iter().map(|seen| ["Use the skill kit:notes", "Writes notes."].map(|it| seen.body.contains(it))),
    );
    assert_eq!(has_skill, [[true; 2], [true; 2], [false; 2], [false; 2]]);
    assert!(asked.iter().all(|seen| !seen.body.contains("evals.json")), "the agent can read its test");
    assert_has(&judged[0].body, "THE INPUTTHE INPUT");

    // However low the threshold, a case with nothing to grade keeps the eval from passing.
    let again = eval(project, "kit/skills/notes --threshold 0 --ablation none").exits(1);
    assert_eq!(outcomes(&again), ["eval-7 passed", "eval-8 inconclusive"]);
    assert!(project.path("kit/skills/notes-workspace/iteration-2/benchmark.json").is_file());
}

#[e2e]
fn every_known_spelling_loads_and_any_other_is_refused_with_its_cause(project: &mut Project) {
    project.write("solo/SKILL.md", "---\nname: solo\ndescription: Works alone.\n---\nGo.");
    let dry_run = |file: &str, content: &str| {
        project.write(file, content);
        let outcome = project.cowork(&["eval", "solo", "--dry-run"]);
        std::fs::remove_file(project.path(file)).unwrap();
        outcome
    };
    let cases = json!([
        {"id": 1, "prompt": "a", "expectations": ["x"]},
        {"id": "two", "name": "b", "task": "b", "assertions": [{"id": 1, "text": "x"}, {"text": "y", "type": "contains"}], "trap": "t"},
        {"eval_name": "c", "prompt": "c", "assertions": [{"name": "x", "description": "y"}], "files": []},
        {"prompt": "d", "expected_output": "x"},
        {"prompt": "e", "expected_behavior": ["x", "y"], "assertions": []},
    ]);
    for (file, content) in [
        ("solo/evals/evals.json", format!("{:#}", json!({"skill_name": "solo", "evals": cases}))),
        ("solo/evals.json", format!("\u{feff}{cases:#}\n\n").replace('\n', "\r\n")),
    ] {
        assert_has(&dry_run(file, &content).exits(0).stdout, "5 case(s), 10 run(s)");
    }
    let queries = r#"[{"prompt": "a", "should_trigger": true}, {"query": "b", "should_trigger": false}]"#;
    for file in ["solo/evals.json", "solo/evals/trigger_eval.json", "solo/eval_queries.json", "solo/evals/any.json"] {
        assert_has(&dry_run(file, queries).exits(0).stdout, "2 case(s), 6 run(s)");
    }
    for (content, cause) in [
        ("[{\"prompt\": \"a\",}]", "it is no JSON"),
        ("{\"evals\": []}", "it holds no case"),
        (r#"[{"expected_output": "x"}]"#, "case 1: it has no `prompt`"),
        (r#"[{"prompt": "a", "assertions": [3]}]"#, "`assertions` holds 3"),
        (r#"[{"prompt": "a", "expected_output": "x", "files": ["gone.csv"]}]"#, "there is no gone.csv"),
        (r#"[{"prompt": "a", "expected_output": "x", "files": ["/etc/passwd"]}]"#, "lies outside"),
        (r#"[{"query": "a", "should_trigger": "maybe"}]"#, "must be true or false"),
        (r#"[{"prompt": "a"}]"#, "it has nothing to grade"),
    ] {
        let refused = dry_run("solo/evals/evals.json", content).exits(1);
        assert_has(&(refused.stdout + &refused.stderr), cause);
    }
}
