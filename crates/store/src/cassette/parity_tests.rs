//! For keys that survive replay, a run and its cassette get the same verdict.

use super::Cassette;
use super::document::write_document;
use super::manifest::DEFAULT_BODY_CAP;
use super::record::NewCassette;
use super::replay::Playback;
use crate::file_tree::Tree;
use crate::run_dir::RunDir;
use crate::testing::parse;
use crate::workspace::DEFAULT_HASH_CAP;
use cowork_plan::gates::decide::Decider;
use cowork_plan::path_gate::hook_reply;
use cowork_plan::scenario_file::ScenarioFile;
use cowork_types::agent::event::{Event, Request, parse_line};
use cowork_types::agent::frames::reply_frame;
use cowork_types::assertions::{Basis, KEYS, Replay};
use cowork_types::evidence::Evidence;
use cowork_types::evidence::observation::{Observation, ScanRules};
use cowork_types::file_names;
use cowork_types::json::to_value;
use cowork_types::result::RunResult;
use cowork_types::session::Parity;
use cowork_types::tier::{ModelSource, OnUnanswered};
use cowork_types::tools::{BACKGROUND_HOOK, PRESENT_FILES};
use cowork_verdict::checks::Subject;
use cowork_verdict::fold::Fold;
use cowork_verdict::fold::timeline::TimelineBuilder;
use cowork_verdict::judge::EvidenceSource;
use proptest::prelude::*;
use proptest::sample::{select, subsequence};
use proptest::test_runner::{Config, RngSeed, TestRunner};
use serde_json::{Value, json};
use std::cell::RefCell;
use std::collections::BTreeSet;
use std::io::Write;

const TASK_CREATED: &str = "Task #1 created successfully: plan";
const ENTRIES: &str = "result: success
transcript_contains: total
transcript_not_contains: 合計
transcript_matches: 'tot.l'
transcript_not_matches: '^total'
tool_result_contains: total
tool_result_not_contains: Traceback
tool_result_matches: 合計
tool_result_not_matches: 'back$'
tool_called: Bash
tool_not_called: Read
tool_used: {tool: Bash, input_match: ls, max: 2}
tool_order: {before: Read, after: Bash}
text_matches: {in: last_message, pattern: total, count: 0}
skill_consulted: p:a
no_skill_consulted: p:a
tool_no_error: Bash
tool_no_error_if_called: Read
max_tool_errors: 0
tool_calls_max: 3
max_redundant_tool_calls: 0
tool_available: Bash
connector_available: cowork
max_cost_usd: 0.5
max_tokens: 50
max_turns: 4
compaction_occurred: true
skill_triggered: p:a
no_skill_triggered: p:a
skill_available: p:a
skill_tool_used: {skill: 'p:a', tool: Bash}
reference_read: guide
no_observed_reference_access: guide
subagent_dispatched: writer
dispatch_count_max: 0
subagent_tool_used: Bash
subagent_tool_absent: Read
subagent_declared_but_unused: Bash
subagent_output_contains: {contains: total}
subagent_file_write: {path_suffix: a.json}
all_tasks_completed: true
task_count_min: 1
task_status: {match: plan, status: completed}
question_asked: which
questions_count_max: 0
question_options: {when_question: which, equals: [A, B]}
question_context: {matches: which}
gate_answers_delivered: true
gate_answer_count_min: 1
hook_blocked: Task
no_hook_blocked: true
question_option_count: {matches: A, exactly: 1}
gates_all_scripted: true
hook_event_fired: Stop
hook_event_blocked: Stop
no_hook_event_blocked: true
hook_decision: {event: Stop, decision: deny}
hook_output_contains: {event: Stop, text: total}
hook_output_not_contains: {event: Stop, text: total}
artifact_table: {artifact: outputs/c.csv, cell: A1, equals: total}
file_exists: outputs/a.json
user_visible_artifact: outputs/deep/b.md
artifact_text: {artifact: outputs/deep/b.md, contains: [total]}
artifact_json: {artifact: outputs/a.json, path: n, gt: 1}
no_unexpected_files: [outputs/*.json]
input_unmodified: '**'
computer_links_resolve: true
computer_links_resolve_if_present: true
present_files_called: true
no_scratchpad_leak: true";

#[derive(Debug, Clone)]
enum Step {
    Say(&'static str),
    Call { tool: &'static str, output: &'static str, is_error: bool, is_nested: bool },
    Ask { is_delivered: bool },
    Hook { is_background: bool },
    PluginHook { exit_code: i32, output: &'static str },
    Compact,
    Write(&'static str, &'static str),
}

fn step() -> impl Strategy<Value = Step> {
    let texts = || {
        let link = "[a](computer:///sessions/s/mnt/outputs/a.json)";
        select(vec!["total 3", "合計\r\n", "Traceback", "Which?", "", TASK_CREATED, link])
    };
    let tools = select(vec!["Bash", "Read", "Write", "Skill", "Agent", "TaskCreate", "TaskUpdate", PRESENT_FILES]);
    let paths = select(vec!["outputs/a.json", "outputs/deep/b.md", "outputs/c.csv", "notes/old.txt"]);
    prop_oneof![
        2 => texts().prop_map(Step::Say),
        14 => (tools, texts(), prop::bool::weighted(0.2), prop::bool::weighted(0.3))
            .prop_map(|(tool, output, is_error, is_nested)| Step::Call { tool, output, is_error, is_nested }),
        1 => any::<bool>().prop_map(|is_delivered| Step::Ask { is_delivered }),
        1 => any::<bool>().prop_map(|is_background| Step::Hook { is_background }),
        2 => (select(vec![0, 2]), texts()).prop_map(|(exit_code, output)| Step::PluginHook { exit_code, output }),
        1 => Just(Step::Compact),
        3 => (paths, select(vec!["{\"n\": 1}", "\u{feff}{\"n\": 2}", "total", ""]))
            .prop_map(|(path, content)| Step::Write(path, content)),
    ]
}

/// Observes and logs a run as the daemon does.
struct Live {
    dir: RunDir,
    fold: Fold,
    timeline: TimelineBuilder,
    lines: u64,
    last_dispatch: Option<String>,
}

impl Live {
    fn append(&self, name: &str, content: impl std::fmt::Display) {
        let path = self.dir.join(name);
        std::fs::create_dir_all(path.parent().unwrap()).unwrap();
        writeln!(std::fs::File::options().create(true).append(true).open(path).unwrap(), "{content}").unwrap();
    }

    fn frame(&mut self, frame: Value) {
        self.append(file_names::EVENTS, &frame);
        for event in parse_line(&frame.to_string()).unwrap() {
            for entry in self.timeline.stamp(&event, self.lines, self.lines) {
                self.append(file_names::TIMELINE, to_value(&entry));
                self.fold.apply(Observation::Timed(entry));
            }
            self.fold.apply(Observation::Agent(event.clone()));
            let Event::Request { id: request_id, request } = event else { continue };
            let (id, decider) = (
                request_id.clone(),
                Decider {
                    rules: &[],
                    parity: Parity::Cowork,
                    policy: OnUnanswered::First,
                    accepts_auto_allow: false,
                    mocked: Vec::new(),
                },
            );
            let (reply, observation) = match request {
                Request::Hook(hook) => {
                    (hook_reply(&hook, None), Observation::HookAnswered { request_id, reply: hook_reply(&hook, None) })
                }
                Request::Gate(gate) => {
                    let ruling = decider.decide(&gate, &mut Vec::new()).unwrap().unwrap();
                    (gate.reply(&ruling.answer), Observation::Decided { request_id, gate, ruling })
                }
                Request::Mcp { .. } => continue,
            };
            self.append(file_names::CONTROL_OUT, reply_frame(&id, &reply));
            self.fold.apply(observation);
        }
        self.lines += 1;
    }

    fn message(&mut self, role: &str, parent: Option<&str>, block: Value) {
        self.frame(json!({"type": role, "parent_tool_use_id": parent, "message": {"content": [block]}}));
    }

    fn take(&mut self, step: &Step) {
        let id = format!("t{}", self.lines);
        let call = |name: &str, input: Value| json!({"type": "tool_use", "id": id, "name": name, "input": input});
        let result = |content: &str, is_error: bool| json!({"type": "tool_result", "tool_use_id": id, "content": content, "is_error": is_error});
        let request = |request: Value| json!({"type": "control_request", "request_id": id, "request": request});
        match *step {
            Step::Say(text) => self.message("assistant", None, json!({"type": "text", "text": text})),
            Step::Call { tool, output, is_error, is_nested } => {
                let parent = self.last_dispatch.clone().filter(|_| is_nested);
                self.message("assistant", parent.as_deref(), call(tool, input_of(tool)));
                self.message("user", parent.as_deref(), result(output, is_error));
                self.last_dispatch = (tool == "Agent").then_some(id).or(self.last_dispatch.take());
            }
            Step::Ask { is_delivered } => {
                let input = json!({"questions": [{"question": "Which?", "options": [{"label": "A"}, {"label": "B"}]}]});
                self.message("assistant", None, call("AskUserQuestion", input.clone()));
                self.frame(request(
                    json!({"subtype": "can_use_tool", "tool_name": "AskUserQuestion", "tool_use_id": id, "input": input}),
                ));
                self.message("user", None, result("A", !is_delivered));
            }
            Step::Hook { is_background } => {
                let input = json!({"tool_name": "Task", "tool_input": {"run_in_background": is_background}});
                self.frame(request(
                    json!({"subtype": "hook_callback", "callback_id": BACKGROUND_HOOK, "input": input}),
                ));
            }
            Step::PluginHook { exit_code, output } => self.frame(json!({
                "type": "system", "subtype": "hook_response", "hook_event": "Stop", "exit_code": exit_code, "stdout": output,
                "outcome": if exit_code == 0 { "success" } else { "error" },
            })),
            Step::Compact => self.frame(json!({"type": "system", "subtype": "compact_boundary"})),
            Step::Write(path, content) => {
                let _ = std::fs::remove_file(self.dir.work_root().join(path));
                self.append(&format!("work/session/mnt/{path}"), content);
            }
        }
    }
}

fn input_of(tool: &str) -> Value {
    let output = "/sessions/s/mnt/outputs/a.json";
    match tool {
        "Bash" => json!({"command": "ls"}),
        "Read" => json!({"file_path": "/sessions/s/mnt/.local-plugins/marketplaces/m/p/references/guide.md"}),
        "Write" => json!({"file_path": output}),
        "Skill" => json!({"skill": "p:a"}),
        "Agent" => json!({"subagent_type": "writer", "tools": ["Bash"]}),
        "TaskCreate" => json!({"subject": "plan"}),
        "TaskUpdate" => json!({"taskId": "1", "status": "completed"}),
        _ => json!({"files": [{"file_path": output}]}),
    }
}

fn run_live(dir: &RunDir, file: &ScenarioFile, steps: &[Step], is_error: bool) -> RunResult {
    let mut live = Live {
        dir: dir.clone(),
        fold: Fold::default(),
        timeline: TimelineBuilder::default(),
        lines: 0,
        last_dispatch: None,
    };
    for name in ["work/session/mnt/uploads/in.csv", "work/session/mnt/notes/old.txt", "mounts.json"] {
        live.append(name, "{}");
    }
    std::fs::create_dir(dir.work_root().join("outputs")).unwrap();
    live.append(file_names::TIMELINE, json!({"v": 1}));
    live.append(file_names::CONTROL_OUT, cowork_types::agent::frames::user_frame("Go."));
    let [session, mnt] = [dir.session(), dir.work_root()].map(|path| Tree::open(&path, Vec::new()).unwrap());
    let roots = vec!["outputs".to_owned(), "notes".to_owned()];
    for observation in [
        Observation::Timing,
        Observation::Answering,
        Observation::Live { rules: ScanRules::default(), sample_interval_ms: 1 },
        Observation::PreRun(crate::workspace::list_inputs(&mnt, &roots, DEFAULT_HASH_CAP)),
    ] {
        live.fold.apply(observation);
    }
    let (tools, servers) = (["Bash", "Skill"], [json!({"name": "cowork", "status": "connected"})]);
    live.frame(json!({"type": "system", "subtype": "init", "cwd": "/sessions/s", "tools": tools, "mcp_servers": servers, "skills": ["p:a"]}));
    steps.iter().for_each(|step| live.take(step));
    let (count, usage) = (steps.len(), json!({"input_tokens": steps.len() * 10, "output_tokens": 1}));
    live.frame(json!({"type": "result", "is_error": is_error, "num_turns": count, "total_cost_usd": count as f64 / 10.0, "usage": usage}));
    live.fold.apply(Observation::Workspace(crate::workspace::survey(
        &session,
        &mnt,
        roots,
        Vec::new(),
        DEFAULT_HASH_CAP,
    )));

    let mut evidence = Evidence { effective_fidelity: Some("container".into()), ..live.fold.evidence() };
    evidence.material = crate::material::of_evidence(&evidence);
    let assertions = &file.scenario.assert;
    let results = Subject { evidence: &evidence, files: Some(&mnt), assertions }.evaluate(ModelSource::Live);
    let mut result =
        RunResult { out_dir: dir.0.display().to_string(), assertions: results, evidence, ..RunResult::default() };
    cowork_verdict::judge::conclude(&mut result, assertions, EvidenceSource::Live);
    result
}

#[test]
fn the_live_verdict_equals_the_replayed_one() {
    let entries: Vec<_> = ENTRIES.lines().collect();
    // Chance seldom puts these in order.
    let call = |tool, is_nested| Step::Call { tool, output: TASK_CREATED, is_error: false, is_nested };
    let sequence =
        vec![call("TaskCreate", false), call("TaskUpdate", false), call("Agent", false), call("Write", true)];
    let cases =
        (prop_oneof![20 => prop::collection::vec(step(), 0..14), 1 => Just(sequence)], prop::bool::weighted(0.1));
    let chosen = prop_oneof![Just(entries.clone()), subsequence(entries.clone(), 0..3)];
    let config = Config { cases: 300, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() };
    let seen = RefCell::new(BTreeSet::new());
    let outcome = TestRunner::new(config).run(&(cases, chosen), |((steps, is_error), chosen)| {
        let temp = tempfile::tempdir().unwrap();
        let file = parse(&format!("prompt: Go.\nassert: [{}]", chosen.join(", "))).unwrap();
        let live = run_live(&RunDir(temp.path().join("run")), &file, &steps, is_error);

        let (out, settings) =
            (temp.path().join("s.cassette.json"), &cowork_plan::environment::read_settings(temp.path().into(), []));
        let take = NewCassette {
            file: &file,
            is_embedded: false,
            result: &live,
            model: None,
            out: &out,
            body_cap: DEFAULT_BODY_CAP,
            settings,
        };
        write_document(&out, &to_value(take.cassette().unwrap().data)).unwrap();
        let replayed = Playback::new(&Cassette::load(&out).unwrap()).unwrap().judge_as_recorded();

        let outcomes = |result: &RunResult| -> Vec<_> {
            result.assertions.iter().map(|entry| (entry.first_key().unwrap().to_owned(), entry.pass)).collect()
        };
        prop_assert_eq!(outcomes(&live), outcomes(&replayed));
        prop_assert_eq!(live.verdict.pass, replayed.verdict.pass);
        seen.borrow_mut().extend(outcomes(&live).into_iter().chain([("verdict".into(), live.verdict.pass)]));
        Ok(())
    });
    outcome.unwrap();

    let seen = seen.into_inner();
    let survivors = KEYS.iter().filter(|key| {
        let is_at_container = key.tiers.is_empty() || key.tiers.contains(&"container");
        ![Replay::Never, Replay::Egress].contains(&key.replay) && key.basis != Basis::Modifier && is_at_container
    });
    let names = survivors.map(|key| key.name).filter(|name| *name != "replay_protocol_fidelity").chain(["verdict"]);
    let never_held: Vec<_> = names.filter(|name| !seen.contains(&(name.to_string(), true))).collect();
    assert!(never_held.is_empty(), "the cases never satisfy {never_held:?}");
    assert!(seen.contains(&("verdict".into(), false)));
}
