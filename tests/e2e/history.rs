//! `stats`, `prune`, `migrate-run-dir` and `status --latest-for`.

use crate::support::{Project, assert_has, pick};
use cowork_test_macros::e2e;
use serde_json::{Value, json};
use std::fs::{self, File};
use std::io::Write;
use std::path::Path;
use std::time::{Duration, SystemTime};

/// A line as `cowork-harness` writes it, on that day of August.
fn row(day: u32, more: Value) -> String {
    let mut row = json!({
        "v": 1, "ts": format!("2026-08-{day:02}T12:00:00.000Z"), "command": "run", "scenario": "a", "slug": "a",
        "runId": format!("local_{day}"), "fidelity": "container", "baseline": "1.0", "result": "success", "pass": true, "signals": [],
        "partial": false, "nonDeterministic": false, "outDir": format!("/gone/a/local_{day}"), "git": {"branch": "main", "sha": null},
    });
    more.as_object().unwrap().iter().for_each(|(key, value)| row[key] = value.clone());
    format!("{row}\n")
}

fn append(project: &Project, text: &str) {
    fs::create_dir_all(project.runs_root()).unwrap();
    let index = File::options().create(true).append(true).open(project.runs_root().join("index.jsonl"));
    index.unwrap().write_all(text.as_bytes()).unwrap();
}

fn backdate(path: &Path, hours: u64) {
    File::open(path).unwrap().set_modified(SystemTime::now() - Duration::from_secs(hours * 3600)).unwrap();
}

#[e2e]
fn stats_follows_the_file_whoever_writes_it(project: &mut Project) {
    project.use_any_backend();
    assert_eq!(project.stats(&[]), json!([]));
    append(project, &format!("\u{feff}{}\r\n\r\n{{\"v\":1,\"ts\":\"2026-", row(1, json!({})).trim()));
    let torn = project.json(&["stats"]).exits(0);
    assert_eq!((&torn.envelope()["stats"][0]["runs"], torn.stderr.as_str()), (&json!(1), ""));

    // The other tool appends with no regard for the stump. We start a new line.
    append(project, &format!("{}{{\"v\":1,\"ts", row(2, json!({}))));
    project.run("model_script: [Done.]").exits(0);
    let stats = project.json(&["stats"]).exits(0);
    assert_has(&stats.stderr, "index.jsonl:4: 1 line(s) are no valid row");
    let counts =
        |index: usize| pick(&stats.envelope()["stats"][index], &["scenario", "modelSource", "runs", "prunedRuns"]);
    assert_eq!([counts(0), counts(1)], [json!(["a", "live", 2, 2]), json!(["test", "script", 1, 0])]);

    let index = project.runs_root().join("index.jsonl");
    fs::write(&index, fs::read_to_string(&index).unwrap().replace("\"a\"", "\"b\"")).unwrap();
    assert_eq!(project.stats(&[])[0]["scenario"], "b");
    fs::write(&index, row(3, json!({"pass": false}))).unwrap();
    assert_eq!(pick(&project.stats(&[])[0], &["runs", "passRate"]), json!([1, 0]));
}

#[e2e]
fn stats_filters_groups_and_never_mixes_sources(project: &mut Project) {
    let critique =
        |day, role: &str, usd: f64| row(day, json!({"runId": "sess-crit-1", "critiqueRole": role, "costUsd": usd}));
    let rows = [
        row(1, json!({"costUsd": 1, "skillHash": "aaaaaa111111", "runLabel": "old", "git": {"branch": "topic"}})),
        row(2, json!({"pass": false, "mishap": "timeout", "skillHash": "bbbbbb222222"})),
        row(3, json!({"modelSource": "script", "costUsd": 0, "scenario": "a"})),
        row(
            4,
            json!({"runId": "sess-crit-1", "critiqueRole": "task", "costUsd": 2, "skillHash": "bbbbbb222222", "runLabel": "new"}),
        ),
        critique(5, "reflection", 4.0),
        critique(6, "rollup", 8.0),
        row(7, json!({"scenario": "\u{1b}[2J' OR 1=1 --"})),
    ];
    append(project, &rows.concat());
    let totals = |args: &[&str]| {
        let groups = project.stats(&[&["a"], args].concat());
        Value::from_iter(groups.as_array().unwrap().iter().map(|group| pick(group, &["runs", "totalUsd"])))
    };
    assert_eq!(totals(&[]), json!([[4, 15], [1, 0]]));
    assert_eq!(totals(&["--model-source", "script"]), json!([[1, 0]]));
    assert_eq!(totals(&["--label", "new"]), json!([[1, 14]]));
    assert_eq!(totals(&["--skill-hash", "aaaaaa111111ffff"]), json!([[1, 1]]));
    assert_eq!(totals(&["--branch", "topic"]), json!([[1, 1]]));
    assert_eq!(totals(&["--since", "2026-08-04T12:00Z"]), json!([[2, 14]]));
    assert_eq!(totals(&["--last", "1"]), json!([[1, 14], [1, 0]]));
    assert_eq!(totals(&["--group-by", "skill-hash"]), json!([[1, 1], [2, 14]]));
    assert_eq!(
        pick(&project.stats(&["a"])[0], &["mishaps", "unpricedRuns", "p50CostUsd"]),
        json!([{"timeout": 1}, 1, 2])
    );

    let listed = project.json(&["stats", "a", "--runs", "--group-by", "label"]).envelope();
    assert_eq!(
        json!([listed["hashlessRuns"], listed["runs"][0]["runLabel"], listed["runs"][1]["pruned"]]),
        json!([3, "new", true])
    );
    let text = project.cowork(&["stats", "--runs", "--metric", "cost"]).exits(0).stdout;
    assert!(
        text.contains("$2.0000 / $4.0000") && text.contains("1 cut short by timeout") && !text.contains('\u{1b}'),
        "{text}"
    );
    for wrong in [["--since", "yesterday"], ["--since", "2026-13"], ["--skill-hash", "abc"], ["--last", "0"]] {
        assert_eq!(project.json(&[&["stats"], &wrong[..]].concat()).exits(2).error().0, "usage");
    }
}

#[e2e]
fn a_lost_or_damaged_database_is_built_again(project: &mut Project) {
    append(project, &(0..500).map(|number| row(1 + number % 28, json!({"costUsd": number}))).collect::<String>());
    let (whole, database) = (project.stats(&[]), project.state_dir().join("index.db"));
    assert_eq!(whole[0]["runs"], 500);
    fs::remove_file(&database).unwrap();
    assert_eq!((project.stats(&[]), database.exists()), (whole.clone(), true));
    for damage_from in [0, 8192] {
        project.cowork(&["daemon", "stop"]).exits(0);
        let _ = fs::remove_file(database.with_extension("db-wal"));
        let mut bytes = fs::read(&database).unwrap();
        bytes.resize(bytes.len().max(1 << 16), 0);
        bytes[damage_from..].fill(0x5a);
        fs::write(&database, bytes).unwrap();
        assert_eq!(project.stats(&[]), whole);
    }
    assert_has(&project.cowork(&["daemon", "logs"]).stdout, "built again");
}

#[e2e]
fn reindex_restores_rows_and_keeps_those_of_pruned_runs(project: &mut Project) {
    project.use_any_backend();
    let first = project.run("model_script: [Done.]").exits(0).run_dir();
    let second = project.run("model_script: [Done.]\nassert: [tool_called: Bash]").exits(1).run_dir();
    let latest = project.json(&["status", "--latest-for", "test"]).exits(0).envelope();
    assert_eq!(json!([latest["outDir"], latest["verdict"]["pass"]]), json!([second, false]));
    project.json(&["status", "--latest-for", "never"]).exits(2);

    let index = project.runs_root().join("index.jsonl");
    let first_row = fs::read_to_string(&index).unwrap().lines().next().unwrap().to_owned();
    fs::write(
        &index,
        format!("{}nonsense\n{first_row}\n", row(1, json!({"scenario": "test", "modelSource": "script"}))),
    )
    .unwrap();
    // An older release of the other tool stored no verdict.
    let stored = second.join("turns/1/result.json");
    fs::write(&stored, fs::read_to_string(&stored).unwrap().replace("\"verdict\":", "\"later\":")).unwrap();
    fs::create_dir_all(first.join("turns/2")).and_then(|()| fs::write(first.join("turns/2/result.json"), "{")).unwrap();

    let rebuilt = project.json(&["stats", "--reindex"]).exits(0);
    assert_has(&rebuilt.stderr, "1 damaged result(s)");
    assert_eq!(pick(&rebuilt.envelope()["stats"][0], &["runs", "passRate", "prunedRuns"]), json!([3, 2.0 / 3.0, 1]));
    assert_eq!(fs::read_to_string(&index).unwrap().lines().nth(1), Some(first_row.as_str()));
}

#[e2e]
fn prune_spares_what_is_running_pinned_or_not_a_run(project: &mut Project) {
    project.cowork(&["prune", "nowhere"]).exits(0);
    let running = |updated: &str| {
        json!({"state": "running", "updatedAt": updated, "toolCounts": {}, "subagentCount": 0}).to_string()
    };
    let files = [
        ("local_empty/proxy/egress.log", String::new()),
        ("local_new/events.jsonl", String::new()),
        ("local_old/events.jsonl", String::new()),
        ("local_busy/status.json", running("2999-01-01T00:00:00.000Z")),
        ("local_stale/status.json", running("2020-01-01T00:00:00.000Z")),
        ("sess-young/events.jsonl", String::new()),
        ("sess-aged/events.jsonl", String::new()),
        ("photos/cat.png", String::new()),
    ];
    for (hours, (name, content)) in files.iter().enumerate() {
        project.write(&format!("runs/a/{name}"), content);
        backdate(&project.path("runs/a").join(name.split('/').next().unwrap()), hours as u64 * 24);
    }
    project.write("elsewhere/events.jsonl", "");
    std::os::unix::fs::symlink(project.path("elsewhere"), project.path("runs/a/local_link")).unwrap();
    let left = || {
        let mut names: Vec<_> =
            fs::read_dir(project.path("runs/a")).unwrap().map(|entry| entry.unwrap().file_name()).collect();
        names.sort();
        names
    };
    assert_has(
        &project.cowork(&["prune", "runs", "--keep-last", "1", "--all-projects", "--dry-run"]).exits(0).stderr,
        "would remove 3",
    );
    assert_eq!(left().len(), 9);
    project.cowork(&["prune", "runs", "--keep-last", "1", "--all-projects", "--pinned-older-than", "130h"]).exits(0);
    assert_eq!(left(), ["local_busy", "local_link", "local_new", "photos", "sess-young"]);
    assert!(project.path("elsewhere/events.jsonl").exists());
    project.cowork(&["prune", "runs", "--pinned-older-than", "soon"]).exits(2);
}

#[e2e]
fn prune_takes_no_folder_for_a_run_by_its_names(project: &mut Project) {
    let files = [
        ("local_settings/app.toml", ""),
        ("local_data/events.jsonl", r#"{"type":"click"}"#),
        ("local_notes/work/draft.md", "Mine."),
        ("sess-notes/monday.md", "Mine."),
        ("trial1/result.json", r#"{"result": "success"}"#),
        ("trial2/turns/1/result.json", "{}"),
        ("trial3/events.jsonl", ""),
        ("trial4/status.json", r#"{"schemaVersion": 1}"#),
    ];
    files.iter().for_each(|(name, content)| project.write(&format!("lab/a/{name}"), content));
    let pruned = project.json(&["prune", "lab", "--all-projects", "--keep-last", "1", "--pinned-older-than", "0m"]);
    assert_eq!(pick(&pruned.exits(0).envelope(), &["removed", "kept"]), json!([[], 0]));
}

#[e2e]
fn a_long_list_of_runs_comes_whole_and_in_order(project: &mut Project) {
    append(project, &(0..6000).map(|number| row(1 + number % 28, json!({"costUsd": number}))).collect::<String>());
    let listed = project.json(&["stats", "--runs"]).exits(0).envelope();
    let order = |run: &Value| (run["ts"].to_string(), run["costUsd"].as_u64());
    let runs = listed["runs"].as_array().unwrap();
    assert_eq!(json!([listed["ok"], runs.len(), listed["stats"][0]["runs"]]), json!([true, 6000, 6000]));
    assert!(runs.is_sorted_by(|a, b| order(a) > order(b)));
    assert_eq!(project.cowork(&["stats", "--runs"]).exits(0).stdout.matches("(pruned)").count(), 6000);
    assert_eq!(project.json(&["stats", "none", "--runs"]).exits(0).envelope()["runs"], json!([]));

    // A reader that has stopped holds up nobody, and keeps the list that it began with.
    let mut stalled = project.spawn(&["stats", "--runs", "--output-format", "json"]);
    std::io::Read::read_exact(stalled.stdout.as_mut().unwrap(), &mut [0]).unwrap();
    fs::write(project.runs_root().join("index.jsonl"), row(1, json!({}))).unwrap();
    assert_eq!(project.stats(&[])[0]["runs"], 1);
    assert_eq!(crate::support::Outcome::of(stalled).exits(0).stdout.matches("runId").count(), 6000);
}

#[e2e]
fn a_legacy_run_is_refused_until_it_is_migrated(project: &mut Project) {
    project.use_any_backend();
    let dir = project.run("model_script: [Done.]\nassert: [transcript_contains: Done]").exits(0).run_dir();
    for file in fs::read_dir(dir.join("turns/1")).unwrap().flatten() {
        fs::rename(file.path(), dir.join(file.file_name())).unwrap();
    }
    fs::remove_dir_all(dir.join("turns")).unwrap();
    let verify = ["verify-run", dir.to_str().unwrap(), "test.yaml"];
    assert_has(&project.cowork(&verify).exits(2).stderr, "migrate-run-dir");
    assert_has(&project.cowork(&["status", "--latest-for", "test"]).exits(2).stderr, "migrate-run-dir");

    assert_has(&project.cowork(&["migrate-run-dir", "--verbose"]).exits(0).stderr, "run.jsonl → turns/1/run.jsonl");
    assert!(!dir.join("turns").exists());
    project.cowork(&["migrate-run-dir", "--scenario", "tset"]).exits(2);
    fs::create_dir(dir.with_file_name("local_odd")).unwrap();
    fs::write(dir.with_file_name("local_odd").join("result.json"), "{}").unwrap();
    assert_has(
        &project.cowork(&["migrate-run-dir", "--scenario", "test", "--write"]).exits(1).stderr,
        "migrated 1 run dir(s), and refused 1",
    );
    project.cowork(&verify).exits(0);
}
