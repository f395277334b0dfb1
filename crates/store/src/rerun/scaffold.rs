//! Turns a recording into a scenario whose `model_script` makes the same calls.

use super::recorded_turns::RecordedTurns;
use crate::cassette::Cassette;
use crate::cassette::drift;
use crate::cassette::replay::Playback;
use crate::compare::noise::shape;
use cowork_plan::gates::decide::scripted_answers;
use cowork_plan::{conflicts, yaml};
use cowork_types::agent::gate::{Answer, Gate};
use cowork_types::cloud::CLOUD;
use cowork_types::input::strict;
use cowork_types::json::map_strings;
use cowork_types::json::{Fields, present};
use cowork_types::rules::{self, Rule};
use cowork_types::script::PLACEHOLDERS;
use cowork_types::script::turns::{Block, ModelTurn};
use cowork_types::settings::Settings;
use cowork_types::tools::{ASK_USER, PRESENT_FILES, SEND_FILE};
use cowork_types::{Note, Result, pattern};
use serde_json::{Value, json};
use std::convert::Infallible;
use std::path::Path;

/// The scenario's YAML, with its paths starting from the absolute folder `base`.
pub fn script(cassette: &Cassette, base: &Path, settings: &Settings, notes: &mut Vec<Note>) -> Result<String> {
    let recorded_turns = RecordedTurns::read(cassette)?;
    notes.extend(doubts(cassette, &recorded_turns).map(Note::Warning));
    let Value::Object(mut fields) = cassette.scenario_for(base, settings)? else {
        unreachable!("it is built as a mapping")
    };
    fields
        .get_mut("assert")
        .into_iter()
        .for_each(|assert| notes.extend(rename_unserved_tools(cassette, assert, settings)));
    let checks = ["expect_denied", "assert"].map(|key| (key.to_owned(), fields.shift_remove(key).unwrap_or_default()));
    fields.insert("follow_ups".into(), recorded_turns.later_prompts.clone().into());
    if let Some(mocks) = super::connectors::as_mocks(cassette, &Playback::new(cassette)?.evidence) {
        let folder =
            cassette.session_file(None, settings)?.map_or(cassette.dir().into(), |file| file.with_file_name(""));
        let session = drift::rebased(cassette.sources(None, settings)?.session, &settings.absolute(&folder), base);
        let mut session = session.unwrap_or_default();
        // A session's own mocks say more than what was called of them.
        if session["mcp"]["mocks"].is_null() {
            session["mcp"]["mocks"] = mocks;
            session["mcp"].as_object_mut().map(|mcp| mcp.remove("allow_real_servers"));
            fields.insert("session".into(), session);
        }
    }
    fields.insert("answers".into(), answers(&recorded_turns, cassette.data.scenario.list("answers")).into());
    fields.insert(
        "model_script".into(),
        Writer { recorded_turns: &recorded_turns }.conversation(&recorded_turns.turns, None).into(),
    );
    fields.extend(checks);
    // Its own file names it, so that recording it does not replace the cassette that it came from.
    fields.shift_remove("name");
    fields.get_mut("session").into_iter().for_each(drop_defaults);
    fields.retain(|key, value| !(is_blank(value) || (key == "lane" && value == "local")));
    let source = cowork_types::text::excerpt(&cassette.file.file_name().unwrap_or_default().to_string_lossy(), 200);
    Ok(format!("# The model's turns are those of {source}.\n{}", yaml::to_yaml(&fields.into())?))
}

/// An older recording may forbid a tool that Cowork has since replaced, and `run` refuses such a check.
fn rename_unserved_tools(cassette: &Cassette, assert: &mut Value, settings: &Settings) -> Vec<Note> {
    let (Ok(baseline), Ok(tier)) = (
        cowork_plan::baselines::load(cassette.baseline(), settings).or_else(|_| cassette.load_baseline(settings)),
        serde_json::from_value(cassette.tier().into()),
    ) else {
        return Vec::new();
    };
    let checks = assert.as_array_mut().into_iter().flatten().filter_map(Value::as_object_mut).flatten();
    let rename = |(key, tool): (&String, &mut Value)| {
        let instead = conflicts::replacement(tool.as_str()?, tier, &baseline)?;
        Some(Note::Notice(format!(
            "`{key}` now names {instead}, which has replaced {}",
            std::mem::replace(tool, instead.into())
        )))
    };
    checks
        .filter(|(key, _)| ["tool_not_called", "subagent_tool_absent"].contains(&key.as_str()))
        .filter_map(rename)
        .collect()
}

fn is_blank(value: &Value) -> bool {
    [Value::Null, json!([]), json!({})].contains(value)
}

/// A frozen session has every default spelled out.
fn drop_defaults(session: &mut Value) {
    fn subtract(value: &mut Value, default: &Value) {
        if let Some(fields) = value.as_object_mut() {
            fields.retain(|key, field| *field != default[key]);
            fields.iter_mut().for_each(|(key, field)| subtract(field, &default[key]));
        }
    }
    subtract(session, &cowork_types::json::to_value(cowork_types::session::Session::default()));
}

fn doubts(cassette: &Cassette, recorded_turns: &RecordedTurns) -> impl Iterator<Item = String> {
    let inputs = || recorded_turns.steps.values().map(|step| step.input.to_string());
    let braces = |input: &String| {
        pattern!(r"\{\{\s*(\w+)\s*\}\}").captures_iter(input).any(|found| PLACEHOLDERS.contains(&&found[1]))
    };
    let mut given = std::collections::HashSet::new();
    let mut reuses_a_value = |step: &super::recorded_turns::Step| {
        let values = |text: &str| -> Vec<_> {
            let words = pattern!(r"\w(?:[\w.:-]*\w)?").find_iter(text).map(|word| word.as_str());
            words.filter(|word| shape(word) != *word).map(str::to_owned).collect()
        };
        let typed = values(&step.input.to_string());
        let reuses = typed.iter().any(|value| given.contains(value));
        given.extend(step.result.iter().flat_map(|result| values(&result.text)).filter(|value| !typed.contains(value)));
        reuses
    };
    let lacks_session = cassette.file.is_dir() && !cassette.file.join(cowork_types::file_names::SCENARIO).exists();
    [
        recorded_turns
            .redacted_step()
            .map(|step| format!("{step} holds redacted text; write the real text in its place")),
        inputs()
            .position(|input| braces(&input))
            .map(|index| format!("{} holds what a script takes for a placeholder", recorded_turns.name_step(index))),
        recorded_turns.steps.values().position(&mut reuses_a_value).map(|index| {
            format!(
                "{} uses an id, time or temporary name from an earlier result, and a script cannot follow one",
                recorded_turns.name_step(index)
            )
        }),
        lacks_session.then(|| "the run does not say what its session was; add `session:`".into()),
    ]
    .into_iter()
    .flatten()
}

/// The frozen rules, behind one for each question that they would not answer as it was answered.
fn answers(recorded_turns: &RecordedTurns, frozen: &[Value]) -> Vec<Value> {
    let rules: Vec<Rule> = strict::read(&frozen.into()).map(|reading| reading.value).unwrap_or_default();
    let mut added = Vec::new();
    for (gate, answer) in &recorded_turns.gates {
        let (Gate::Question { questions, .. }, Answer::Answers(given)) = (gate, answer) else { continue };
        if scripted_answers(&rules, questions, &mut Vec::new()).ok().flatten().as_ref() != Some(given) {
            added.extend(questions.iter().filter_map(|asked| Some(rules::giving(asked, given.get(&asked.question)?))));
        }
    }
    added.into_iter().chain(frozen.iter().cloned()).collect()
}

struct Writer<'a> {
    recorded_turns: &'a RecordedTurns,
}

impl<'a> Writer<'a> {
    fn conversation(&self, turns: &'a [ModelTurn], mut skill_dir: Option<&'a str>) -> Vec<Value> {
        let mut written = Vec::new();
        // A script's turn cannot be empty. One such is kept where it ends the conversation, as a few words.
        let spoken = turns.iter().filter(|turn| !turn.blocks.is_empty());
        for turn in spoken.chain(turns.last().filter(|turn| turn.blocks.is_empty())) {
            let (mut said, mut calls, mut loaded) = (Vec::new(), Vec::new(), None);
            for block in &turn.blocks {
                if let Block::Text(text) = block {
                    said.push(text.as_str());
                } else if let Block::Call { id, name, input, turns } = block {
                    let mut input = input.clone();
                    let Ok(()) = map_strings::<Infallible>(&mut input, &mut |text| {
                        *text = self.with_placeholders(text, skill_dir);
                        Ok(())
                    });
                    let mut written = call(name, input, self.conversation(turns, skill_dir));
                    let result = id.as_ref().and_then(|id| self.recorded_turns.steps.get(id)?.result.as_ref());
                    if result.is_some_and(|result| result.is_error) {
                        written["fails"] = true.into();
                    }
                    calls.push(written);
                    loaded =
                        id.as_ref().and_then(|id| self.recorded_turns.steps.get(id)?.skill_dir.as_deref()).or(loaded);
                }
            }
            let say = Some(self.with_placeholders(&said.join("\n"), skill_dir)).filter(|text| !text.is_empty());
            let mut step = present(json!({"say": say}));
            match calls.as_slice() {
                [] => step = say.unwrap_or("(no text)".into()).into(),
                [Value::Object(only)] => only.iter().for_each(|(key, value)| step[key] = value.clone()),
                _ => step["parallel"] = calls.into(),
            }
            written.push(step);
            skill_dir = loaded.or(skill_dir);
        }
        written
    }

    fn with_placeholders(&self, text: &str, skill_dir: Option<&str>) -> String {
        let id = self.recorded_turns.session_id.as_deref().or_else(|| self.recorded_turns.shells_session_id());
        let root = id.map(|id| format!("/sessions/{id}"));
        let mnts =
            self.recorded_turns.host_mnt.clone().into_iter().chain(root.as_ref().map(|root| format!("{root}/mnt")));
        // At the host loop the shell has its own path for the skill's folder.
        let in_shell = || {
            Some(format!("{}/mnt{}", root.as_ref()?, skill_dir?.strip_prefix(self.recorded_turns.host_mnt.as_ref()?)?))
        };
        let skill_dirs = skill_dir.map(str::to_owned).into_iter().chain(in_shell());
        let text = skill_dirs.fold(text.to_owned(), |text, dir| text.replace(&format!("{dir}/"), "{{skill_dir}}/"));
        if self.recorded_turns.is_cloud {
            return with_cloud_placeholders(&text);
        }
        let tails = [("/outputs", "{{outputs}}"), ("/uploads", "{{uploads}}"), ("", "{{mnt}}")];
        let places = mnts.flat_map(|mnt| tails.map(|(tail, placeholder)| (format!("{mnt}{tail}"), placeholder)));
        places
            .chain(root.map(|root| (root, "{{root}}")))
            .fold(text, |text, (place, placeholder)| text.replace(&place, placeholder))
    }
}

fn with_cloud_placeholders(text: &str) -> String {
    let mut text = text.replace(&CLOUD.outputs, "{{outputs}}");
    for folder in CLOUD.uploads.values().map(|uploads| &uploads.folder) {
        let numbered = regex::Regex::new(&format!("{}/[0-9a-f]{{8}}-", regex::escape(folder)));
        text = numbered.map_or(text.clone(), |numbered| numbered.replace_all(&text, "{{uploads}}/").into());
    }
    text.replace(&CLOUD.staged_files, "{{uploads}}").replace(&CLOUD.cwd, "{{root}}")
}

/// The short form where it loses nothing that matters, and `tool` with `input` otherwise.
fn call(name: &str, input: Value, turns: Vec<Value>) -> Value {
    let has_only = |keys: &[&str]| {
        let is_whole = input.text(keys[0]).is_some_and(|text| !text.is_empty());
        is_whole && input.as_object().is_some_and(|fields| fields.keys().all(|key| keys.contains(&key.as_str())))
    };
    let turns = Some(turns).filter(|turns| !turns.is_empty());
    let files: Option<Vec<_>> = input.list("files").iter().map(|file| file.text("file_path")).collect();
    match name {
        "Bash" | cowork_types::tools::WORKSPACE_BASH if has_only(&["command", "description"]) => {
            json!({"bash": input["command"]})
        }
        "Read" if has_only(&["file_path"]) => json!({"read": input["file_path"]}),
        "Write" if has_only(&["file_path", "content"]) && input["content"].is_string() => {
            json!({"write": {"path": input["file_path"], "content": input["content"]}})
        }
        "Skill" if has_only(&["skill"]) && turns.is_none() => json!({"skill": input["skill"]}),
        "Skill" if has_only(&["skill", "args"]) => {
            json!({"skill": present(json!({"name": input["skill"], "args": input["args"], "turns": turns}))})
        }
        "Agent" | "Task" if turns.is_some() => json!({"agent": present(json!({
            "type": input["subagent_type"], "description": input["description"], "prompt": input["prompt"], "turns": turns,
        }))}),
        PRESENT_FILES if files.as_ref().is_some_and(|files| !files.is_empty()) => json!({"present": files}),
        SEND_FILE if input["files"].is_string() || !input.list("files").is_empty() => {
            json!({"present": input["files"]})
        }
        ASK_USER if let Some(ask) = ask(&input) => json!({"ask": ask}),
        _ => present(json!({"tool": name, "input": input.as_object()})),
    }
}

/// `ask` holds one question, and no descriptions.
fn ask(input: &Value) -> Option<Value> {
    let [asked] = input.list("questions") else { return None };
    let labels = asked
        .list("options")
        .iter()
        .map(|option| option.text("label").filter(|_| option["description"] == option["label"]));
    let labels: Vec<_> = labels.collect::<Option<_>>()?;
    (2..=4).contains(&labels.len()).then(|| {
        present(json!({
            "question": asked["question"], "options": labels, "header": asked.text("header").filter(|header| *header != "Question"),
            "multi_select": asked["multiSelect"].as_bool().filter(|is_set| *is_set),
        }))
    })
}
