//! A case of `claude plugin eval`: a folder with `prompt.md`, `case.yaml` or both.

use super::graders::{self, Arm, Grader};
use super::{Test, contained, ends_well, waivers};
use crate::eval::discover::CASE_FILES;
use crate::eval::subject::Subjects;
use cowork_plan::connectors::holds_mocks;
use cowork_plan::fs::{MAX_CONFIG_BYTES, files_in, read_text};
use cowork_plan::yaml::{self, Document};
use cowork_types::connectors::as_text;
use cowork_types::eval::cases::{Case, Check, Format};
use cowork_types::input::strict::Issue;
use cowork_types::json::{merged, present};
use cowork_types::paths::name;
use cowork_types::session::is_test_variable;
use cowork_types::settings::Var;
use cowork_types::{Error, Result, pattern};
use cowork_verdict::grading::SMALL_MODEL;
use indexmap::IndexMap;
use serde::Deserialize;
use serde::de::IgnoredAny;
use serde_json::{Value, json};
use std::path::{Path, PathBuf};

/// The keys that `case.yaml` has at its top, and those that it has under `execution`.
const TOP_KEYS: [&str; 4] = ["name", "tags", "plugins", "runs"];
const EXECUTION_KEYS: [&str; 7] =
    ["model", "max_turns", "timeout_seconds", "allowed_tools", "disallowed_tools", "append_system_prompt", "env"];

/// The frontmatter of `prompt.md`.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Fields {
    name: Option<String>,
    tags: Vec<String>,
    plugins: Option<Vec<String>>,
    runs: Option<u32>,
    model: Option<String>,
    max_turns: Option<u64>,
    timeout_seconds: Option<u64>,
    disallowed_tools: Vec<String>,
    append_system_prompt: Option<String>,
    env: IndexMap<String, Value>,
    /// Cowork offers all of its tools.
    #[serde(rename = "allowed_tools")]
    _allowed_tools: Vec<String>,
    #[serde(rename = "description")]
    _description: IgnoredAny,
    #[serde(rename = "expected_outcome")]
    _expected_outcome: IgnoredAny,
    #[serde(rename = "schema_version")]
    _schema_version: IgnoredAny,
    #[serde(rename = "artifact_publish")]
    _artifact_publish: IgnoredAny,
    #[serde(rename = "growthbook_overrides")]
    _growthbook_overrides: IgnoredAny,
}

/// What only `case.yaml` has.
#[derive(Default, Deserialize)]
struct CaseFile {
    schema_version: String,
    #[serde(rename = "name")]
    _name: String,
    #[serde(default)]
    context: Context,
    #[serde(default)]
    graders: Vec<Value>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Context {
    scaffold_script: Option<String>,
    history_file: Option<String>,
    add_dirs: Vec<String>,
}

fn issues(fields: &Fields) -> Vec<Issue> {
    let limits = [
        ("runs", fields.runs.map(u64::from), 50),
        ("max_turns", fields.max_turns, 200),
        ("timeout_seconds", fields.timeout_seconds, 3600),
    ];
    let outside =
        limits.into_iter().filter(|(_, value, most)| value.is_some_and(|value| !(1..=*most).contains(&value)));
    let names = fields.env.keys().filter(|name| !is_test_variable(name));
    let names =
        names.map(|name| Issue::at("env", format!("{name} is not named EVAL_ and then capitals, digits and `_`")));
    outside.map(|(key, _, most)| Issue::at(key, format!("it must be from 1 to {most}"))).chain(names).collect()
}

/// Its frontmatter, if it has any, and its body.
fn markdown(file: &Path) -> Result<(Option<Document>, String)> {
    let text = read_text(file, "the file", MAX_CONFIG_BYTES)?.replace("\r\n", "\n").replace('\r', "\n");
    let text = text.trim_start();
    Ok((yaml::frontmatter_of(file, text).transpose()?, yaml::without_frontmatter(text).trim().to_owned()))
}

struct Written {
    fields: Fields,
    own: CaseFile,
    prompt: String,
    /// The first of the two files that it has.
    file: PathBuf,
}

fn read(dir: &Path) -> Result<Written> {
    let [prose, listed] = CASE_FILES.map(|name| Some(dir.join(name)).filter(|file| file.is_file()));
    let (mut values, mut own, mut prompt) = (json!({}), CaseFile::default(), String::new());
    if let Some(file) = &listed {
        let document = Document::load(file, "the case")?;
        let is_unknown = |case: &CaseFile| !pattern!(r"^1\.\d+$").is_match(&case.schema_version);
        own = document
            .read(|case| {
                Vec::from_iter(is_unknown(case).then(|| Issue::at("schema_version", "only \"1.x\" is known")))
            })?
            .value;
        let execution = &document.value["execution"];
        let pairs = TOP_KEYS
            .map(|key| (key, &document.value[key]))
            .into_iter()
            .chain(EXECUTION_KEYS.map(|key| (key, &execution[key])));
        values = present(pairs.map(|(key, value)| (key, value.clone())).collect());
        Document::of_value(file, values.clone()).read(issues)?;
        prompt = execution["prompt"].as_str().unwrap_or_default().into();
    }
    if let Some(file) = &prose {
        let (frontmatter, body) = markdown(file)?;
        if let Some(document) = frontmatter.filter(|document| !document.value.is_null()) {
            document.read(issues)?;
            values = merged([values, document.value]);
        }
        prompt = if body.is_empty() { prompt } else { body };
    }
    let file = prose.or(listed).unwrap_or_default();
    if prompt.trim().is_empty() {
        return Err(Error::usage(format!("{}: it has no prompt", file.display())));
    }
    Ok(Written { fields: Document::of_value(&file, values).read(issues)?.value, own, prompt, file })
}

fn read_graders(dirs @ [dir, _]: [&Path; 2], listed: &[Value], judge: &str) -> Result<IndexMap<String, Grader>> {
    let of_list = listed
        .iter()
        .map(|grader| Ok((Some(Document::of_value(&dir.join("case.yaml"), grader.clone())), String::new())));
    let files = files_in(&dir.join("graders"), &[".md"]).unwrap_or_default();
    let mut all = IndexMap::new();
    // A file with no frontmatter is a note, unless it was plainly meant for a grader.
    let of_file = |file: &PathBuf| match markdown(file)? {
        (None, body) if pattern!(r"(?m)^type: *\w+ *$").is_match(&body) => Err(Error::usage(format!(
            "{}: its `type` must stand between two lines of `---`, at the top",
            file.display()
        ))),
        read => Ok(read),
    };
    for written in of_list.chain(files.iter().map(of_file)) {
        let (Some(document), body) = written? else { continue };
        let (grader, file) = (graders::read(&document, &body, dirs, judge)?, document.file.display());
        let name = grader.name.clone().or(name(&document.file).strip_suffix(".md").map(str::to_owned));
        let name = name.ok_or_else(|| Error::usage(format!("{file}: each of its graders needs a `name`")))?;
        if all.insert(name.clone(), grader).is_some() {
            return Err(Error::usage(format!("{file}: two graders are called {name}")));
        }
    }
    match all.is_empty() {
        true => Err(Error::usage("it has no grader").hint("Add graders/NAME.md, with a `type` in its frontmatter.")),
        false => Ok(all),
    }
}

pub(super) fn load(suite: &Path, dir: &Path, subjects: &mut Subjects) -> Result<Test> {
    let (options, settings) = (subjects.options, subjects.settings);
    let Written { fields, own: CaseFile { context, graders, .. }, prompt, file } = read(dir)?;
    let enclosing = subjects.root_of(suite);
    let plugins = match &fields.plugins {
        Some(written) => written.iter().map(|path| contained(path, &[dir], "/".as_ref())).collect::<Result<_>>()?,
        None => Vec::from_iter(enclosing.clone()),
    };
    if let Some(other) = plugins.iter().find(|plugin| {
        subjects.root_of(plugin).is_none_or(|root| root != **plugin) && !plugin.join("SKILL.md").is_file()
    }) {
        return Err(Error::usage(format!("plugins: {} is no plugin", other.display())));
    }
    let limit = enclosing.as_deref().unwrap_or(suite);
    let inside = |written: &String| contained(written, &[dir], limit);
    let judge = options.judge_model.as_deref().or(settings.get(Var::JudgeModel)).unwrap_or(SMALL_MODEL);
    let graders = read_graders([dir, limit], &graders, judge)?;

    let mut advisories = Vec::new();
    let script = context.scaffold_script.as_ref().map(inside).transpose()?;
    advisories.extend((script.is_some() && options.skips_scaffolds).then(|| "its scaffold was not run".to_owned()));
    let folders = context.add_dirs.iter().map(inside).collect::<Result<Vec<_>>>()?;
    let names = Vec::from_iter(folders.iter().map(|folder| format!("mnt/{}", name(folder))));
    let about_folders =
        format!("The user's folders, {}, are read-only. So deliver any file in outputs.", names.join(" and "));
    let appended =
        Vec::from_iter((!names.is_empty()).then_some(about_folders).into_iter().chain(fields.append_system_prompt));
    let mut mocks = [suite, dir]
        .map(|owner| owner.join("mocks"))
        .into_iter()
        .filter(|it| !options.ignores_mocks && holds_mocks(it));
    let inherited = settings
        .all_variables()
        .map(|(name, _)| name)
        .filter(|name| is_test_variable(name) && !fields.env.contains_key(*name));
    let (max_turns, seconds) = (fields.max_turns.unwrap_or(10), fields.timeout_seconds.unwrap_or(300));
    let own = json!({
        "model": fields.model,
        "agent_max_turns": max_turns,
        "disallowed_tools": fields.disallowed_tools,
        "append_system_prompt": Some(appended.join("\n\n")).filter(|text| !text.is_empty()),
        "folders": Value::from_iter(folders.iter().map(|folder| json!({"from": folder, "mode": "r"}))),
        "scratchpad": script.filter(|_| !options.skips_scaffolds).map(|script| json!({"script": script})),
        "history": context.history_file.as_ref().map(inside).transpose()?,
        "agent_env": {
            "set": Value::from_iter(fields.env.iter().map(|(name, value)| (name, as_text(value)))),
            "passthrough": Vec::from_iter(inherited),
        },
        "mcp": present(json!({
            "mocks": mocks.next(),
            "mock_overrides": mocks.next(),
            "mock_model": judge,
            "only_mocks": (!options.ignores_mocks && !options.allows_real_servers).then_some(true),
        })),
    });
    let session = merged([subjects.session_of_plugins(&plugins), present(own)]);

    let subject = plugins.first().map(|root| subjects.open(root)).transpose()?;
    let check = |(assertion, (name, grader)): (usize, (&String, &Grader))| Check {
        name: name.clone(),
        weight: grader.weight,
        assertion,
        with_only: grader.arm.map_or(grader.names_skill_tool, |arm| arm == Arm::WithOnly),
        claim: grader.assertion.get("semantic_matches").map(|_| 0),
        ..Check::default()
    };
    let case = Case {
        name: fields.name.unwrap_or_else(|| name(dir).into()),
        format: Format::PluginEval,
        suite: suite.into(),
        subject: subject.map(|it| it.name.clone()).unwrap_or_default(),
        subject_dir: plugins.first().cloned(),
        prompt: prompt.clone(),
        runs: fields.runs.unwrap_or(3),
        arms: 1 + usize::from(!plugins.is_empty()),
        checks: graders.iter().enumerate().map(check).collect(),
        advisories,
        export: json!({
            "source": if name(&file) == CASE_FILES[0] { "prose" } else { "case_yaml" },
            "timeoutSeconds": seconds,
            "maxTurns": max_turns,
            "graders": Value::from_iter(graders.iter().map(|(name, grader)| merged([json!({"name": name}), grader.export.clone()]))),
        }),
        file,
        ..Case::default()
    };
    let assertions = graders.values().map(|grader| grader.assertion.clone()).chain([ends_well(), waivers()]);
    let of_mocks = graders.values().enumerate().filter(|(_, grader)| grader.reads_mocks && grader.arm.is_none());
    Ok(Test {
        scenario: json!({"prompt": prompt, "timeout_ms": seconds * 1000, "session": session, "assert": Value::from_iter(assertions)}),
        tags: fields.tags,
        entry: None,
        root: plugins.first().filter(|_| plugins.len() == 1).cloned(),
        skill_dir: None,
        checks_of_mocks: of_mocks.map(|(at, _)| at).collect(),
        case,
    })
}
