//! `--arm`. The scenarios are scripted, so no model is there.

use super::{eval, folder, runs};
use crate::support::{Outcome, Project, assert_has, pick};
use cowork_test_macros::e2e;
use serde_json::{Value, json};

const SCENARIO: &str = "
prompt: Go.
session: {plugins: {local_plugins: [kit]}}
model_script: [bash: 'bash $(find mnt -name make.sh)', Done.]
assert: [file_exists: outputs/a.txt, file_exists: outputs/b.txt]
";

/// The last commit writes both files, and the folder only one.
fn two_versions(project: &mut Project) {
    project.use_any_backend();
    project.write("test.yaml", SCENARIO);
    project.write("kit/.claude-plugin/plugin.json", r#"{"name": "kit"}"#);
    project.write("kit/make.sh", "touch mnt/outputs/a.txt mnt/outputs/b.txt");
    let commit = "git init -q && git add . && git -c user.name=t -c user.email=t@example.com commit -qm one";
    Outcome::of(project.command("sh".as_ref(), &["-c", commit]).spawn().unwrap()).exits(0);
    project.edit("kit/make.sh", " mnt/outputs/b.txt", "");
}

#[e2e]
fn a_drop_is_confirmed_and_fails_only_when_asked_to(project: &mut Project) {
    two_versions(project);
    let compared = eval(project, "test.yaml --arm old=git:HEAD:kit --arm new=kit --fail-on confirmed -j 1").exits(1);
    let (dir, sections) = (folder(&compared), compared.envelope()["sections"].take());
    let rows =
        |at: usize, keys| Value::from_iter(sections[at]["rows"].as_array().unwrap().iter().map(|row| pick(row, keys)));
    assert_eq!(
        rows(0, &["values", "label"]),
        json!([[[1.0, 1.0], "no detectable change"], [[1.0, 0.0], "confirmed drop"]])
    );
    // Fisher's p for five of five against none of five is 2 in 252, and there are two checks.
    let row = &sections[0]["rows"][1];
    assert_eq!(["p", "correctedP"].map(|key| (row[key].as_f64().unwrap() * 252.0).round()), [2.0, 4.0]);
    assert_eq!(rows(1, &["name"]), json!([["cost (USD)"], ["turns"], ["time (s)"]]));
    assert_eq!(
        Value::from_iter(runs(project, &dir).iter().map(|run| run["arm"].clone())),
        json!([0, 1, 1, 0, 0, 1, 1, 0, 0, 1])
    );

    std::fs::remove_file(format!("{dir}/report.md")).unwrap();
    assert_has(
        &project.cowork(&["eval", "report", &dir]).exits(1).stdout,
        "FAIL 1 no detectable change, 1 confirmed drop",
    );
    assert_has(&project.read(&format!("{dir}/report.md")), "confirmed drop");

    project.write("kit/notes-workspace/iteration-1/benchmark.json", "{}");
    project.write("kit/new.sh", "");
    let small = eval(project, "test.yaml --arm old=git:HEAD:kit --arm new=kit --reps 2 --allow-underpowered").exits(0);
    assert_has(&small.stderr, "1 untracked file(s)");
    assert_eq!(small.envelope()["summary"]["labels"], json!({"underpowered": 2}));
}

#[e2e]
fn a_comparison_that_could_tell_nothing_is_refused_before_it_starts(project: &mut Project) {
    two_versions(project);
    for (flags, code, cause) in [
        ("--arm a=kit", 2, "takes --arm twice"),
        ("--arm a=kit --arm b=kit", 2, "the two arms have the same files"),
        ("--arm a=git:HEAD:kit --arm b=kit --reps 3", 2, "fewer than 4 runs"),
        (
            "--arm a=git:HEAD:kit --arm b=kit --reps 3 --allow-underpowered --fail-on possible",
            2,
            "no drop could reach --fail-on",
        ),
        ("--arm a=git:nowhere:kit --arm b=kit", 3, "the arm a (git:nowhere:kit)"),
        ("--arm a=gone --arm b=kit", 3, "there is no such folder"),
    ] {
        assert_has(&eval(project, &format!("test.yaml {flags}")).exits(code).error().1, cause);
    }
    let advice = eval(project, "test.yaml --arm a=git:HEAD:kit --arm b=kit --dry-run --target-effect 50pp").exits(0);
    assert_has(advice.envelope()["power"].as_str().unwrap(), "80% takes --reps");
    project.edit("test.yaml", "model_script", "#");
    assert_has(
        &eval(project, "test.yaml --arm a=git:HEAD:kit --arm b=kit --model sonnet").exits(2).error().1,
        "may be another model",
    );
    assert!(project.run_dirs().is_empty());
}
