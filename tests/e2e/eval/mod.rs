//! `cowork eval` and `cowork regrade`. The model is on loopback, and takes the turns that each prompt spells out.

mod comparison;
mod parity;
mod plugin_eval;
mod regrade;
mod reports;
mod skill_creator;
mod spending;
mod triggers;

use crate::support::server::{Seen, Server, call, say, turn};
use crate::support::{Outcome, Project};
use serde_json::{Value, json};
use std::io::Write;

/// Each is a text to say, or a tool with its input.
fn prompt(turns: Value) -> String {
    format!("TURNS{turns}END")
}

fn is_for_judge(seen: &Seen) -> bool {
    seen.body.contains("You are grading")
}

/// As a judge it fails each claim that has the word "never", and passes the rest.
fn answer(seen: &Seen, out: &mut dyn Write) {
    let request: Value = serde_json::from_str(&seen.body).unwrap_or_default();
    let messages = request["messages"].as_array().cloned().unwrap_or_default();
    let blocks = messages
        .iter()
        .flat_map(|it| it["content"].as_array().cloned().unwrap_or(vec![json!({"text": it["content"]})]));
    let text = Vec::from_iter(blocks.filter_map(|block| Some(block["text"].as_str()?.to_owned()))).join("\n");
    if is_for_judge(seen) {
        let claims =
            text.rsplit("The claims").next().unwrap().lines().filter(|line| line.starts_with(char::is_numeric));
        let grade = |(index, claim): (usize, &str)| json!({"index": index, "reason": "I <b>looked</b>.", "pass": !claim.contains("never")});
        return turn(out, &say(&json!({"results": Value::from_iter(claims.enumerate().map(grade))}).to_string()));
    }
    let Some((_, rest)) = text.rsplit_once("TURNS") else { return turn(out, &say("An answer by the model.")) };
    let turns: Vec<Value> = serde_json::from_str(rest.split("END").next().unwrap()).unwrap();
    let since_prompt = messages.iter().rev().take_while(|it| !it.to_string().contains("TURNS"));
    let next = &turns[since_prompt.filter(|it| it["role"] == "assistant").count().min(turns.len() - 1)];
    turn(out, &next.as_str().map_or_else(|| call(next[0].as_str().unwrap(), next[1].clone()), say));
}

/// Writes the plugin `kit`, which has the skills `notes` and `memo`, and points the project at `model`.
fn set_up(project: &mut Project, model: Server) -> Server {
    if project.backend.is_none() {
        project.use_any_backend();
    }
    project.go_live(&model);
    project.write("kit/.claude-plugin/plugin.json", r#"{"name": "kit", "version": "1.2.0"}"#);
    for name in ["notes", "memo"] {
        let text = format!("---\nname: {name}\ndescription: Writes {name}.\n---\nThe body of {name}.\n");
        project.write(&format!("kit/skills/{name}/SKILL.md"), text);
    }
    model
}

fn kit(project: &mut Project) -> Server {
    set_up(project, Server::start(answer))
}

/// A case of `claude plugin eval` with one run. Each grader is a name, its frontmatter and its body.
fn case(project: &Project, name: &str, turns: Value, graders: &[[&str; 3]]) {
    project.write(&format!("kit/evals/{name}/prompt.md"), format!("---\nruns: 1\n---\n{}\n", prompt(turns)));
    for [grader, frontmatter, body] in graders {
        project.write(&format!("kit/evals/{name}/graders/{grader}.md"), format!("---\n{frontmatter}\n---\n{body}\n"));
    }
}

const SAYS_DONE: [&str; 3] = ["done", "type: regex", "Done"];

/// `flags` are split at spaces.
fn eval(project: &Project, flags: &str) -> Outcome {
    project.json(&Vec::from_iter(["eval"].into_iter().chain(flags.split_whitespace())))
}

/// Each case as `<name> <outcome>`.
fn outcomes(eval: &Outcome) -> Vec<String> {
    let line = |case: &Value| format!("{} {}", case["name"].as_str().unwrap(), case["outcome"].as_str().unwrap());
    eval.envelope()["cases"].as_array().unwrap().iter().map(line).collect()
}

fn folder(eval: &Outcome) -> String {
    eval.envelope()["evalDir"].as_str().unwrap().into()
}

/// In the order in which they ended.
fn runs(project: &Project, folder: &str) -> Vec<Value> {
    project.read(&format!("{folder}/runs.jsonl")).lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// The names of the graders that passed in a run of `aggregate-result.json`.
fn passed(run: &Value) -> Vec<&str> {
    let graders = run["graders"].as_array().unwrap().iter();
    graders.filter(|grader| grader["passed"] == true).map(|grader| grader["name"].as_str().unwrap()).collect()
}
