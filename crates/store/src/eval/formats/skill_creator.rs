//! skill-creator's `evals.json` and its trigger sets. No program has ever validated them, so they come in many spellings.

use super::{Loaded, Test, contained, ends_well, waivers};
use crate::eval::discover::{entries, is_plain_relative};
use crate::eval::subject::{Subject, Subjects};
use cowork_plan::catalog::Skill;
use cowork_plan::fs::{MAX_CONFIG_BYTES, read_text};
use cowork_types::connectors::as_text;
use cowork_types::eval::cases::{Case, Check, Format};
use cowork_types::eval::options::Options;
use cowork_types::json::{self, Fields, present};
use cowork_types::paths::name;
use cowork_types::text::excerpt;
use cowork_types::tier::{Lane, Tier};
use cowork_types::{Error, Result, rules};
use indexmap::IndexMap;
use serde_json::{Value, json};
use std::path::{Path, PathBuf};

/// A query that loads no skill is followed to its end, which may be a whole task.
const QUERY_TIMEOUT_MS: u64 = 600_000;

fn first_text<'a>(entry: &'a Value, keys: &[&str]) -> Option<&'a str> {
    keys.iter().filter_map(|key| entry.text(key)).find(|text| !text.trim().is_empty())
}

pub(super) fn load(file: &Path, subjects: &mut Subjects, loaded: &mut Loaded) -> Result<()> {
    let suite: Value = json::parse(&read_text(file, "the suite", MAX_CONFIG_BYTES)?)
        .map_err(|error| Error::usage(format!("it is no JSON: {}", json::explain(&error))))?;
    let entries = entries(&suite).filter(|entries| !entries.is_empty());
    let entries = entries
        .ok_or_else(|| Error::usage("it holds no case").hint("It is a list of cases, or has one under `evals`."))?;
    let usual = subjects.of_suite(file, first_text(&suite, &["skill_name", "skill"]));
    if entries.iter().all(|entry| entry.text("skill").is_none()) {
        usual.as_ref().map_err(Error::clone)?;
    }
    let mut sessions = IndexMap::new();
    for (index, entry) in entries.iter().enumerate() {
        let own = entry.text("skill").and_then(|name| subjects.of_suite(file, Some(name)).ok());
        let test = own.map_or_else(|| usual.clone(), Ok).and_then(|(subject, skill)| {
            let session = sessions.entry(subject.root.clone()).or_insert_with(|| subjects.session(&subject)).clone();
            Entry { entry, index, file, subject: &subject, skill: skill.as_ref(), options: subjects.options }
                .convert(session)
        });
        loaded.take(file, test.map_err(|error| Error { message: format!("case {}: {error}", index + 1), ..error }));
    }
    Ok(())
}

struct Entry<'a> {
    entry: &'a Value,
    index: usize,
    file: &'a Path,
    subject: &'a Subject,
    skill: Option<&'a Skill>,
    options: &'a Options,
}

/// The sentences under a key, which holds one or a list of them.
fn sentences(entry: &Value, key: &str) -> Result<Vec<String>> {
    let items = entry[key].as_array().map_or(std::slice::from_ref(&entry[key]), Vec::as_slice);
    let sentence = |item: &Value| {
        let text = item.as_str().or_else(|| first_text(item, &["text", "description", "assertion", "check", "name"]));
        let text = text.ok_or_else(|| {
            Error::usage(format!("`{key}` holds {}, which has no `text`", excerpt(&item.to_string(), 100)))
        })?;
        // Without its value, such a text may say too little to be graded.
        let value = ["value", "pattern", "expected"].iter().find_map(|key| Some((key, item.get(key)?)));
        let kind = item.text("type").map(|kind| format!("{kind}, ")).unwrap_or_default();
        Ok(value.map_or(text.trim().into(), |(key, value)| format!("{} ({kind}{key}: {value})", text.trim())))
    };
    let all = items.iter().filter(|item| !item.is_null()).map(sentence).collect::<Result<Vec<_>>>()?;
    Ok(all.into_iter().filter(|text| !text.is_empty()).collect())
}

impl Entry<'_> {
    fn convert(&self, mut session: Value) -> Result<Test> {
        let Self { entry, file, subject, skill, .. } = *self;
        let prompt = first_text(entry, &["prompt", "task", "query"]);
        let prompt = prompt.ok_or_else(|| Error::usage("it has no `prompt`, `task` or `query`"))?;
        let claims = [sentences(entry, "expectations")?, sentences(entry, "assertions")?].concat();
        let should_trigger = entry.get("should_trigger").map(|value| {
            as_text(value)
                .to_lowercase()
                .parse()
                .map_err(|_| Error::usage(format!("`should_trigger` is {value}, and must be true or false")))
        });
        let (should_trigger, inputs) = (should_trigger.transpose()?, self.add_files(&mut session)?);
        let id = entry.get("id").filter(|id| !id.is_null()).cloned().unwrap_or((self.index + 1).into());
        let case = Case {
            name: first_text(entry, &["eval_name", "name"])
                .map_or_else(|| format!("eval-{}", as_text(&id)), str::to_owned),
            format: Format::SkillCreator,
            file: file.into(),
            suite: file.into(),
            subject: skill.map_or(&subject.name, |skill| &skill.name).clone(),
            subject_dir: Some(skill.map_or(&subject.root, |skill| &skill.source).clone()),
            prompt: prompt.into(),
            runs: 1,
            arms: 2,
            skill: skill.map(|skill| skill.id.clone()),
            export: json!({"id": if id.is_u64() { id } else { (self.index + 1).into() }}),
            ..Case::default()
        };
        let scenario = json!({"prompt": format!("{prompt}{inputs}"), "session": session});
        let (case, scenario) = match should_trigger.filter(|_| claims.is_empty()) {
            Some(should_trigger) => self.query(case, scenario, should_trigger)?,
            None => self.task(case, scenario, claims, should_trigger != Some(false))?,
        };
        let tags = entry.list("tags").iter().filter_map(Value::as_str).map(str::to_owned).collect();
        let (root, skill_dir) = (Some(subject.root.clone()), skill.map(|skill| skill.source.clone()));
        Ok(Test { case, scenario, tags, entry: Some(self.index), root, skill_dir, checks_of_mocks: Vec::new() })
    }

    /// A file is uploaded, as a user of Cowork would do, and lies in the scratchpad too, at the path by which the prompt may
    /// name it. Returns what the prompt is to say of them.
    fn add_files(&self, session: &mut Value) -> Result<String> {
        let (beside, root) = (self.file.parent().unwrap_or(self.file), &*self.subject.root);
        let above = beside.parent().filter(|_| name(beside) == "evals").unwrap_or(beside);
        let bases = [self.skill.map_or(root, |skill| &skill.source), beside, above];
        let mut files = IndexMap::<String, PathBuf>::new();
        for item in self.entry.list("files") {
            let written = item.as_str().or(item.text("path").filter(|_| item.get("content").is_none()));
            let written = written.ok_or_else(|| {
                Error::usage(format!("`files` holds {}, which is no path", excerpt(&item.to_string(), 100)))
            })?;
            let real = contained(written, &bases, root).or_else(|_| contained(written, &bases, above))?;
            let is_kept = is_plain_relative(written) && !Path::new(written).starts_with("mnt");
            files.insert(if is_kept { written.into() } else { name(&real).into() }, real);
        }
        if files.is_empty() {
            return Ok(String::new());
        }
        let is_unique = |file: &&PathBuf| files.values().filter(|other| name(other) == name(file)).count() == 1;
        session["uploads"] = json!(Vec::from_iter(files.values().filter(|file| file.is_file()).filter(is_unique)));
        session["scratchpad"] = json!({"files": files});
        Ok(format!(
            "\n\nInput files, from the folder in which your shell starts: {}",
            Vec::from_iter(files.into_keys()).join(", ")
        ))
    }

    fn task(
        &self,
        case: Case,
        mut scenario: Value,
        mut claims: Vec<String>,
        names_skill: bool,
    ) -> Result<(Case, Value)> {
        if claims.is_empty() {
            claims = sentences(self.entry, "expected_behavior")?;
            let described = sentences(self.entry, "expected_output")?.into_iter();
            claims.extend(described.map(|text| format!("The result fits this description: {text}")));
        }
        let check = |(claim, name): (usize, &String)| Check {
            name: name.clone(),
            weight: 1.0,
            claim: Some(claim),
            ..Check::default()
        };
        let rubric = present(json!({"rubric": claims, "focus": "run", "judge_model": self.options.judge_model}));
        scenario["assert"] =
            if claims.is_empty() { json!([]) } else { json!([{"semantic_matches": rubric}, ends_well(), waivers()]) };
        let mut case = Case { checks: claims.iter().enumerate().map(check).collect(), ..case };
        // This format does not test triggering. The arm without the skill gets the prompt less these words.
        if let Some(skill) = self.skill.filter(|_| names_skill) {
            let has_mnt =
                self.options.fidelity.unwrap_or_default() == Tier::Container && self.options.lane != Some(Lane::Remote);
            let place =
                if has_mnt { format!(", whose instructions are in mnt/{}/SKILL.md,", skill.at) } else { String::new() };
            case.export["instruction"] = format!("\n\nUse the skill {}{place} for this.", skill.id).into();
        }
        Ok((case, scenario))
    }

    fn query(&self, case: Case, mut scenario: Value, should_trigger: bool) -> Result<(Case, Value)> {
        let unknown = || {
            Error::usage(format!("{} has several skills, or none", self.subject.name)).hint("Name one with --skill.")
        };
        let skill = self.skill.ok_or_else(unknown)?;
        let regex = format!("^{}$", rules::escape(&skill.id));
        let (key, name) = if should_trigger {
            ("skill_consulted", "it should trigger")
        } else {
            ("no_skill_consulted", "it should not trigger")
        };
        let mut waivers = waivers();
        if self.options.max_turns.is_some() {
            waivers["allow_max_turns"] = true.into();
        }
        (scenario["assert"], scenario["stop_on_skill"]) = (json!([{key: regex}, waivers]), regex.into());
        scenario["timeout_ms"] = QUERY_TIMEOUT_MS.into();
        let case = Case {
            name: excerpt(&case.prompt, 80),
            format: Format::Trigger,
            runs: 3,
            arms: 1,
            should_trigger: Some(should_trigger),
            checks: vec![Check { name: name.into(), weight: 1.0, ..Check::default() }],
            ..case
        };
        Ok((case, scenario))
    }
}
