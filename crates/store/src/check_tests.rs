//! Events in, verdict out: the fold, the checks and the judge together.

use crate::file_tree::Tree;
use crate::workspace::DEFAULT_HASH_CAP;
use cowork_types::agent::event::parse_line;
use cowork_types::assertions::Assertion;
use cowork_types::assertions::{Basis, KEYS};
use cowork_types::evidence::Evidence;
use cowork_types::evidence::observation::{Capabilities, Observation, ScanRules};
use cowork_types::result::RunResult;
use cowork_types::result::assertion::AssertionResult;
use cowork_types::result::verdict::Verdict;
use cowork_types::tier::ModelSource;
use cowork_verdict::checks::Subject;
use cowork_verdict::fold::Fold;
use cowork_verdict::judge::{EvidenceSource, judge};
use serde_json::{Value, json};

struct Run {
    fold: Fold,
    dir: tempfile::TempDir,
}

impl Run {
    fn new() -> Self {
        let mut run = Self { fold: Fold::default(), dir: tempfile::tempdir().unwrap() };
        run.write("mnt/uploads/in.csv", "a");
        run.write("mnt/notes/old.txt", "b");
        run.fold.apply(Observation::Answering);
        run.fold.apply(Observation::Live {
            rules: ScanRules { guarded_roots: vec!["outputs".into(), "notes".into()], ..ScanRules::default() },
            sample_interval_ms: 1,
        });
        let before = crate::workspace::list_inputs(&run.tree("mnt"), &Self::roots(), DEFAULT_HASH_CAP);
        run.fold.apply(Observation::PreRun(before));
        run.event(
            json!({"type": "system", "subtype": "init", "cwd": "/sessions/s", "tools": ["Skill"], "skills": ["p:a"]}),
        )
    }

    fn roots() -> Vec<String> {
        vec!["outputs".into(), "notes".into()]
    }

    fn tree(&self, path: &str) -> Tree {
        Tree::open(&self.dir.path().join(path), Vec::new()).unwrap()
    }

    fn write(&self, path: &str, content: &str) {
        let path = self.dir.path().join(path);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        std::fs::write(path, content).unwrap();
    }

    fn event(mut self, line: Value) -> Self {
        parse_line(&line.to_string()).unwrap().into_iter().for_each(|event| self.fold.apply(Observation::Agent(event)));
        self
    }

    fn say(self, text: &str) -> Self {
        self.event(json!({"type": "assistant", "message": {"content": [{"type": "text", "text": text}]}}))
    }

    fn call(self, id: &str, parent: Option<&str>, name: &str, input: Value, result: &str) -> Self {
        let call = json!({"type": "tool_use", "id": id, "name": name, "input": input});
        self.event(json!({"type": "assistant", "parent_tool_use_id": parent, "message": {"content": [call]}}))
            .event(json!({"type": "user", "message": {"content": [{"type": "tool_result", "tool_use_id": id, "content": result}]}}))
    }

    fn bash(self, command: &str, output: &str) -> Self {
        self.call("bash", None, "Bash", json!({"command": command}), output)
    }

    fn judged(self, assert: &str) -> (Vec<AssertionResult>, Verdict) {
        let mut run = self.event(json!({"type": "result", "is_error": false, "result": "Done"}));
        let mnt = run.tree("mnt");
        run.fold.apply(Observation::Workspace(crate::workspace::survey(
            &run.tree(""),
            &mnt,
            Self::roots(),
            Vec::new(),
            DEFAULT_HASH_CAP,
        )));
        let evidence = Evidence { effective_fidelity: Some("container".into()), ..run.fold.evidence() };
        let assertions = entries(assert);
        let results =
            Subject { evidence: &evidence, files: Some(&mnt), assertions: &assertions }.evaluate(ModelSource::Script);
        let verdict = judge(
            &RunResult { evidence, assertions: results.clone(), ..RunResult::default() },
            &assertions,
            EvidenceSource::Live,
        );
        (results, verdict)
    }

    fn passes(self, assert: &str) -> Vec<bool> {
        self.judged(assert).0.iter().map(|result| result.pass).collect()
    }

    fn signals(self, assert: &str) -> Vec<String> {
        self.judged(assert).1.signals.into_iter().map(|signal| signal.code).collect()
    }
}

fn entries(assert: &str) -> Vec<Assertion> {
    crate::testing::parse(&format!("prompt: x\nassert: {assert}")).unwrap().scenario.assert
}

#[test]
fn no_key_passes_on_evidence_that_was_not_collected() {
    let samples = [
        json!(true),
        json!(1),
        json!("outputs/a"),
        json!(["a"]),
        json!({}),
        json!({"artifact": "a", "not_contains": ["a"]}),
        json!({"artifact": "a", "absent": true}),
        json!({"skill": "a", "tool": "a"}),
        json!({"match": "a", "status": "a"}),
        json!({"contains": "a"}),
        json!({"contains": []}),
        json!({"matches": "a"}),
        json!({"path": "a"}),
        json!({"rubric": ["a"]}),
        json!({"matches": "a", "max": 0}),
        json!({"event": "Stop", "decision": "deny", "max": 0}),
        json!({"event": "Stop", "text": "a"}),
        json!({"artifact": "a.csv", "no_errors": true}),
        json!({"tool": "Bash", "input_any": "a"}),
        json!({"tool": "Bash", "min": 0, "max": 0}),
        json!({"before": "Read", "after": "Bash"}),
        json!({"in": "last_message", "pattern": "a", "count": 0}),
        json!({"path": "a", "exists": false}),
    ];
    for tier in ["container", "hostloop"] {
        let evidence = Evidence { effective_fidelity: Some(tier.into()), ..Evidence::default() };
        for key in KEYS.iter().filter(|key| key.basis != Basis::Modifier && key.name != "result") {
            let read = |sample| cowork_types::input::strict::read::<Assertion>(&json!({key.name: sample})).ok();
            let assertions: Vec<_> = samples.iter().filter_map(read).map(|reading| reading.value).collect();
            assert!(!assertions.is_empty(), "{} has no sample", key.name);
            for result in
                (Subject { evidence: &evidence, files: None, assertions: &assertions }).evaluate(ModelSource::Live)
            {
                assert!(
                    !result.pass && result.message.unwrap().starts_with("evidence unavailable:"),
                    "{}",
                    result.assertion
                );
            }
        }
    }
}

#[test]
fn a_result_is_searched_to_its_end() {
    let run = Run::new().bash("make", &format!("{}Traceback", "ok\n".repeat(4096)));
    assert_eq!(
        run.passes(
            "[tool_result_not_contains: Traceback, tool_result_not_matches: trace, tool_result_contains: Traceback]"
        ),
        [false, false, true]
    );
}

#[test]
fn a_skill_inside_a_subagent_does_not_hide_its_calls() {
    let run = Run::new()
        .call("d", None, "Agent", json!({"subagent_type": "writer"}), "")
        .call("s", Some("d"), "Skill", json!({"skill": "p:a"}), "")
        .call("b", Some("s"), "Bash", json!({}), "");
    let assert = "[subagent_tool_absent: Bash, tool_not_called: Bash, tool_called: Task, no_skill_triggered: a]";
    assert_eq!(run.passes(assert), [false, true, true, false]);
}

#[test]
fn json_numbers_compare_exactly_and_a_bom_is_ignored() {
    let run = Run::new();
    run.write(
        "mnt/outputs/a.json",
        "\u{feff}{\"id\": 9007199254740993, \"n\": 2.0, \"big\": 100000000000000000001, \"z\": null, \"l\": [1]}",
    );
    let queries = [
        ("id, equals: 9007199254740993", true),
        ("id, equals: 9007199254740992", false),
        ("id, in: [9007199254740992]", false),
        ("id, gt: 9007199254740992", true),
        ("n, equals: 2", true),
        ("n, equals: '2'", false),
        ("big, equals: 1e20", false),
        ("z, equals: null", true),
        ("l.length, equals: 1", true),
        ("gone, absent: true", true),
        ("gone.deeper, absent: true", false),
        ("gone", false),
    ];
    let assert =
        queries.map(|(query, _)| format!("artifact_json: {{artifact: outputs/a.json, path: {query}}}")).join(", ");
    assert_eq!(run.passes(&format!("[{assert}]")), queries.map(|(_, expected)| expected));
}

#[test]
fn files_are_compared_with_how_they_were() {
    let run = Run::new();
    run.write("mnt/notes/old.txt", "edited");
    run.write("mnt/outputs/new.md", "");
    let assert = "[input_unmodified: uploads/*, input_unmodified: '**', input_unmodified: nothing, no_unexpected_files: [outputs/*.md], \
                  no_unexpected_files: [], user_visible_artifact: uploads/in.csv, file_exists: uploads/in.csv, file_exists: ../mnt/notes]";
    assert_eq!(run.passes(assert), [true, false, false, true, false, false, true, false]);
}

#[test]
fn an_entry_names_the_key_that_failed_and_marks_what_the_script_dictated() {
    let (results, verdict) =
        Run::new().say("hi").judged("[{transcript_contains: hi, file_exists: outputs/x}, transcript_contains: hi, {}]");
    assert_eq!(verdict.failures[0].assertion.as_deref(), Some("file_exists"));
    let marks: Vec<_> = results.iter().map(|result| (result.pass, result.restates)).collect();
    assert_eq!(marks, [(false, None), (true, Some(ModelSource::Script)), (false, None)]);
}

#[test]
fn guards_fire_unasked_and_yield_to_their_keys() {
    let deleting = || Run::new().bash("rm mnt/outputs/a mnt/notes/b", "");
    assert_eq!(deleting().signals("[]"), ["outputs_delete", "mount_delete"]);
    assert_eq!(deleting().signals("[allow_outputs_delete: true, allow_delete_in: [notes]]"), [""; 0]);
    assert_eq!(
        deleting().signals("[no_delete_in_outputs: true, no_delete_in_mounts: true]"),
        ["assertion", "assertion"]
    );
    assert_eq!(Run::new().bash("pwd", "/Users/a/b").signals("[]"), ["host_path_leak"]);
    assert_eq!(Run::new().say("Which one? ").signals("[]"), ["stalled"]);
    assert_eq!(Run::new().say("Which one?").signals("[allow_stall: true]"), [""; 0]);

    let scratch = Run::new();
    scratch.write("report.md", "");
    scratch.write(".cache/x", "");
    let (_, verdict) = scratch.judged("[]");
    assert!(verdict.pass && verdict.signals[0].message.contains("them: report.md ("), "{verdict:?}");
}

#[test]
fn calling_for_what_the_sandbox_lacks_explains_a_failure_and_is_otherwise_a_warning() {
    let judged = |command: &str, scripts: &[&str], assertions: &str| {
        let mut run = Run::new().bash(command, "");
        let scripts = scripts.iter().map(|script| script.to_string()).collect();
        run.fold.apply(Observation::Capabilities(Capabilities {
            probe: cowork_verdict::fold::capabilities::read_probe("tesseract python:docx\nprobed\n").0,
            required: Vec::new(),
            scripts,
        }));
        let signals = run.judged(assertions).1.signals;
        signals
            .iter()
            .find(|signal| signal.code == "missing_capability")
            .map(|signal| cowork_types::json::name_of(signal.severity))
    };
    let failing = "[tool_called: Write]";
    assert_eq!(judged("tesseract a.png", &[], failing).unwrap(), "fail");
    assert_eq!(judged("python3 a.py", &["import docx"], failing).unwrap(), "fail");
    assert_eq!(judged("tesseract a.png", &[], "[]").unwrap(), "warn");
    assert_eq!(judged("command -v tesseract; gcc a.c", &[], failing), None);
}

#[test]
fn a_damaged_log_voids_the_scan_and_a_stray_line_does_not() {
    let mut run = Run::new();
    run.fold.apply(Observation::Unreadable);
    assert!(run.fold.evidence().scan.is_missing(), "an unreadable frame ends the run with no result");
    assert_eq!(run.signals("[no_delete_in_outputs: true]"), [""; 0]);
}
