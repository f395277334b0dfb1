//! What a tape can play, and the scripts that are made from one.

use crate::support::server::{Server, bash, call, say, turn};
use crate::support::{Outcome, Project, TEST_CASSETTE, assert_has};
use cowork_test_macros::e2e;
use serde_json::{Value, json};
use std::collections::BTreeSet;

/// The first two sub-agents have the same prompt, and the last has a sub-agent of its own.
const TEAM: &str = "session: {plugins: {local_plugins: [p]}}
model_script:
  - parallel:
      - agent: {prompt: Count., turns: [bash: echo 1 | tee mnt/outputs/1, One.]}
      - agent: {prompt: Count., turns: [bash: echo 2 | tee mnt/outputs/2, Two.]}
      - agent: {type: 'p:lead', prompt: Delegate., turns: [agent: {prompt: Help., turns: [INNER Helped.]}, Led.]}
  - skill: {name: 'p:forked', turns: [bash: cat mnt/outputs/1 mnt/outputs/2, Forked.]}
  - Done.
";

fn record(project: &mut Project, body: &str) {
    project.use_any_backend();
    project.write("p/.claude-plugin/plugin.json", r#"{"name": "p"}"#);
    project.write("p/agents/lead.md", "---\nname: lead\ndescription: Leads.\ntools: Agent, Bash\n---\nLead.");
    project.write("p/skills/forked/SKILL.md", "---\ndescription: Forks.\ncontext: fork\n---\nWork.");
    project.scenario(body);
    project.json(&["record", "test.yaml"]).exits(0);
}

fn rerun(project: &Project) -> Outcome {
    project.json(&["rerun", TEST_CASSETTE, "--strict"])
}

fn edit_frames(project: &Project, stream: &str, edit: impl FnOnce(&mut Vec<Value>)) {
    let mut cassette = project.read_json(TEST_CASSETTE);
    let lines = cassette[stream].as_array().unwrap();
    let mut frames = lines.iter().map(|line| serde_json::from_str(line.as_str().unwrap()).unwrap()).collect();
    edit(&mut frames);
    cassette[stream] = frames.iter().map(Value::to_string).collect();
    project.write(TEST_CASSETTE, cassette.to_string());
}

/// `COWORK_TEST_RERUNS` sets how many reruns must agree.
#[e2e]
fn parallel_and_nested_subagents_always_get_their_own_turns(project: &mut Project) {
    let assert = "assert: [tool_result_contains: deep, dispatch_count_max: 4, file_exists: outputs/2]";
    record(project, &format!("{}{assert}", TEAM.replace("INNER", "bash: echo deep,")));
    let reruns = if crate::support::is_thorough() { 50 } else { 10 };
    let verdicts: BTreeSet<_> = (0..reruns).map(|_| rerun(project).exits(0).result()["verdict"].to_string()).collect();
    assert_eq!(verdicts.len(), 1, "{verdicts:#?}");
}

/// `cowork-harness` logs only the calls of the main agent's own sub-agents.
#[e2e]
fn a_recording_without_subagents_words_plays_unless_it_lacks_calls(project: &mut Project) {
    for (inner, code) in [("", 0), ("bash: echo deep,", 2)] {
        record(project, &TEAM.replace("INNER", inner));
        edit_frames(project, "events", |frames| {
            let block = |frame: &Value| frame["message"]["content"][0].clone();
            let nested =
                frames.iter().map(block).find(|block| block["input"]["prompt"] == "Help.").unwrap()["id"].clone();
            frames.retain(|frame| {
                let is_speech = frame["type"] == "assistant" && block(frame)["type"] == "text";
                frame["parent_tool_use_id"].is_null() || !(is_speech || frame["parent_tool_use_id"] == nested)
            });
        });
        let run = rerun(project).exits(code);
        assert_eq!(run.stdout.contains("lacks the calls made inside step"), code == 2);
    }
}

/// A model whose turn depends on the last tool result.
fn reactive_model(reply: impl Fn(usize, &str) -> Value + Send + Sync + 'static) -> Server {
    Server::start(move |seen, out| {
        let request: Value = serde_json::from_str(&seen.body).unwrap();
        let blocks = request["messages"].as_array().unwrap().iter().filter_map(|message| message["content"].as_array());
        let results: Vec<_> = blocks.flatten().filter(|block| block["type"] == "tool_result").collect();
        let last = results.last().and_then(|result| result["content"].as_str()).unwrap_or_default();
        let is_aside = request["tools"][0].get("input_schema").is_none();
        turn(out, &if is_aside { say(r#"{"ok": true, "reason": "Found it."}"#) } else { reply(results.len(), last) });
    })
}

#[e2e]
fn temporary_names_follow_the_new_run(project: &mut Project) {
    let model = reactive_model(|calls, last| match calls {
        0 => bash("mktemp -d"),
        1 => bash(&format!("cd {} && seq 100000", last.lines().next().unwrap())),
        2 => bash(&format!("tail -n 1 {}", last.split_once("saved to: ").unwrap().1.lines().next().unwrap())),
        _ => say("Done."),
    });
    project.go_live(&model);
    record(project, "assert: [max_tool_errors: 0]");
    project.go_offline();
    assert_eq!(rerun(project).exits(0).tool_results()[2], "100000");
    assert_has(&project.cowork(&["scaffold", TEST_CASSETTE, "--script"]).exits(0).stderr, "step 2 (Bash: cd /tmp/");
}

#[e2e]
fn side_requests_take_no_turn(project: &mut Project) {
    let hook =
        json!({"hooks": {"PreToolUse": [{"matcher": "Bash", "hooks": [{"type": "prompt", "prompt": "Is it safe?"}]}]}});
    project.write("p/hooks/hooks.json", hook.to_string());
    let model = reactive_model(|calls, _| match calls {
        0 => call("ToolSearch", json!({"query": "select:WebSearch"})),
        1 => call("WebSearch", json!({"query": "exchange rates"})),
        2 => bash("echo ran"),
        _ => say("Done."),
    });
    project.go_live(&model);
    record(
        project,
        "session: {plugins: {local_plugins: [p]}}\nassert: [tool_result_contains: Found it, max_tool_errors: 0]",
    );
    project.go_offline();
    assert_eq!(rerun(project).exits(0).result()["rerun"]["sideRequests"], 2);
}

#[e2e]
fn later_turns_of_the_user_are_sent(project: &mut Project) {
    record(project, "model_script: [First.]");
    edit_frames(project, "controlOut", |frames| frames.push(json!({"type": "user", "message": {"content": "More."}})));
    edit_frames(project, "events", |frames| {
        let message = json!({"id": "msg_2", "content": [{"type": "text", "text": "Second."}]});
        frames.extend([json!({"type": "assistant", "message": message}), json!({"type": "result", "is_error": false})]);
    });
    let run = rerun(project).exits(0);
    assert_eq!(run.result()["finalMessage"], "Second.");
    assert_has(&run.file("control-out.jsonl"), "More.");
}

#[e2e]
fn a_tape_that_no_longer_fits_fails(project: &mut Project) {
    record(project, "session: {plugins: {local_plugins: [p]}}\nmodel_script: [bash: echo, Done.]");
    let hook = json!({"hooks": {"Stop": [{"hooks": [{"type": "command", "command": "echo Not yet. >&2; exit 2"}]}]}});
    project.write("p/hooks/hooks.json", hook.to_string());
    let run = project.json(&["rerun", TEST_CASSETTE]).exits(1);
    assert_eq!(run.divergences(), ["null misfit!"]);
    assert_has(&run.failures(), "the agent asked for another turn after the model's last words");
}

#[e2e]
fn a_scaffolded_script_makes_the_same_calls(project: &mut Project) {
    let awkward = r##"  - write: {path: '{{outputs}}/a: b', content: " #\t'\"\r\n\n  yes\u0085 é \n"}
  - {bash: exit 3, fails: true}
  - ask: {question: 'Which (one)?', options: ['No', '2']}
  - say: 'null'
    tool: Glob
    input: {pattern: 'mnt/outputs/*'}
  - Done.
on_unanswered: first
assert: [file_exists: 'outputs/a: b']"##;
    record(project, &TEAM.replace("INNER", "bash: echo deep,").replace("  - Done.\n", awkward));
    project.cowork(&["scaffold", TEST_CASSETTE, "--script", "--out", "more/copy.yaml"]).exits(0);
    assert_has(&project.read("more/copy.yaml"), "{{outputs}}/a: b");
    project.json(&["record", "more/copy.yaml"]).exits(0);
    assert_eq!(
        project.read_json("cassettes/copy.cassette.json")["artifacts"],
        project.read_json(TEST_CASSETTE)["artifacts"]
    );

    project.copy_examples();
    let scaffolded = project.cowork(&["scaffold", "cassettes/release-notes.cassette.json", "--script"]).exits(0).stdout;
    assert_has(&scaffolded, "python3 {{skill_dir}}/scripts/draft.py {{uploads}}/changes.txt");
    project.write("again.yaml", scaffolded);
    assert_eq!(project.json(&["run", "again.yaml"]).exits(0).passes(), [true; 7]);
}
