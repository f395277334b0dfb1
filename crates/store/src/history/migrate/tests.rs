use super::plan::plan;
use super::{Identity, Journal, Op, apply, journal_of, modified_ms, resume};
use crate::run_dir::RunDir;
use crate::run_dir::layout::{self, MIGRATING};
use std::fs::{self, File};
use std::time::{Duration, UNIX_EPOCH};

/// Each file comes with its modification time in seconds.
fn legacy(files: &[(&str, &str, u64)]) -> (tempfile::TempDir, RunDir) {
    let root = tempfile::tempdir().unwrap();
    let dir = RunDir(root.path().join("s/sess-a"));
    for (name, content, seconds) in files {
        let path = dir.join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(&path, content).unwrap();
        File::open(path).unwrap().set_modified(UNIX_EPOCH + Duration::from_secs(*seconds)).unwrap();
    }
    (root, dir)
}

fn planned(files: &[(&str, &str, u64)]) -> String {
    match plan(&legacy(files).1) {
        Ok(ops) => ops.iter().map(Op::to_string).collect::<Vec<_>>().join("; "),
        Err(error) => error.message,
    }
}

const TWO_TURNS: &[(&str, &str, u64)] = &[
    ("result.turn-1.json", r#"{"turn":1}"#, 10),
    ("run.turn-1.jsonl", "one", 10),
    ("result.json", r#"{"turn":2}"#, 20),
    ("run.jsonl", "two", 20),
    ("resources.jsonl", "{\"ts\":9000}\n{}\n{\"ts\":15000}\n", 20),
];

#[test]
fn two_turns_are_sorted_and_their_samples_split() {
    let (root, dir) = legacy(TWO_TURNS);
    File::open(&dir.0).unwrap().set_modified(UNIX_EPOCH + Duration::from_secs(30)).unwrap();
    apply(root.path(), &dir, plan(&dir).unwrap()).unwrap();
    let text = |name| fs::read_to_string(dir.join(name)).unwrap();
    assert_eq!([text("turns/1/run.jsonl"), text("turns/2/run.jsonl")], ["one", "two"]);
    assert_eq!(text("turns/1/resources.jsonl"), "{\"ts\":9000}\n");
    assert_eq!(text("turns/2/resources.jsonl"), "{}\n{\"ts\":15000}\n");
    assert_eq!((modified_ms(&dir.0), modified_ms(&dir.join("turns/1/result.json"))), (Some(30e3), Some(10e3)));
    assert_eq!(plan(&dir).unwrap(), []);
    assert!(!root.path().join(MIGRATING).exists());
}

#[test]
fn an_interrupted_migration_is_finished_from_its_journal() {
    let (root, dir) = legacy(TWO_TURNS);
    let ops = plan(&dir).unwrap();
    fs::create_dir_all(dir.turn(2)).unwrap();
    fs::write(dir.join("turns/2/run.jsonl"), "in the way").unwrap();
    assert!(apply(root.path(), &dir, ops).unwrap_err().message.contains("other content"));
    let journal = journal_of(root.path(), &dir);
    assert!(resume(root.path(), &journal).is_err());

    fs::remove_file(dir.join("turns/2/run.jsonl")).unwrap();
    assert!(resume(root.path(), &journal).unwrap());
    assert!(layout::markers(&dir).is_empty() && !journal.exists());
}

#[test]
fn a_journal_reaches_nothing_outside_its_run() {
    let (root, dir) = legacy(&[("run.jsonl", "", 1), ("../../precious", "x", 1)]);
    let ops = vec![Op::Delete { path: dir.join("../../precious") }];
    let journal =
        Journal { out_dir: dir.0.clone(), identity: Identity::of(&dir.0).unwrap(), ops, dir_mtimes: [].into() };
    let file = root.path().join("journal.json");
    fs::write(&file, serde_json::to_string(&journal).unwrap()).unwrap();
    assert!(resume(root.path(), &file).unwrap_err().message.contains("outside"));
    assert!(root.path().join("precious").exists());
}

#[test]
fn what_cannot_be_placed_is_refused() {
    let current = [("turns/1/run.jsonl", "a", 1), ("turns/1/result.json", "{}", 1)];
    let beside = |files: &[(&str, &str, u64)]| planned(&[&current, files].concat());
    assert_eq!(beside(&[]), "");
    assert_eq!(beside(&[("result.json", "{}", 2)]), "result.json is a duplicate, and goes");
    assert_eq!(
        beside(&[("trace.turn-1.retry-2.json", "{}", 2)]),
        "trace.turn-1.retry-2.json → turns/1/trace.retry-2.json"
    );
    for (outcome, why) in [
        (planned(&[("result.json", "{}", 1)]), "no run.jsonl"),
        (beside(&[("run.turn-1.jsonl", "b", 1)]), "differs from turn 1's"),
        (beside(&[("result.json", "[]", 2)]), "every turn has"),
        (beside(&[("turns/2/run.jsonl", "b", 2), ("result.json", r#"{"turn":1}"#, 2)]), "only 2 lacks one"),
        (beside(&[("resources.jsonl", "{}", 2)]), "have no times"),
        (
            planned(&[("run.turn-1.jsonl", "a", 1), ("run.jsonl", "b", 2), ("resources.jsonl", r#"{"ts":5}"#, 2)]),
            "no result to date it",
        ),
    ] {
        assert!(outcome.contains(why), "{outcome}");
    }
}
