//! `init`: first scenarios, which need no token.

mod parts;

use crate::package::Source;
use crate::starter::quoted;
use crate::{Unsaved, files};
use cowork_plan::catalog::Skill;
use cowork_plan::fs::write_atomically;
use cowork_plan::host::declared_programs;
use cowork_plan::scenario_file::ScenarioFile;
use cowork_plan::yaml::Document;
use cowork_plan::{Overrides, Plan};
use cowork_types::error::Context;
use cowork_types::file_names::slug;
use cowork_types::json::Fields;
use cowork_types::paths::relative_to;
use cowork_types::settings::Settings;
use cowork_types::text::listing;
use cowork_types::views::init::{FirstScenario, Init};
use cowork_types::{Error, Note, Result, pattern};
use serde_json::{Value, json};
use std::path::{Path, PathBuf};

pub const LIMITS: [&str; 2] = [
    "The model's turns are scripted, so a pass does not prove that a model would choose the skill, follow it,",
    "or do the work well. A script runs only where a scenario starts it.",
];

const UNCONFINED: &str =
    "# Except on Linux, this plugin's hooks and servers have no sandbox, so a run needs your consent:";

pub struct FirstTest {
    /// The id of the part that it tests.
    pub skill: String,
    pub file: PathBuf,
    pub yaml: String,
}

/// What a session has to mount, and under which two keys.
struct Subject {
    folder: PathBuf,
    keys: (&'static str, &'static str),
}

impl Subject {
    /// A skill inside a plugin is tested as the plugin installs it.
    fn at(folder: &Path) -> Result<Self> {
        let plugin = |folder: PathBuf| Self { folder, keys: ("plugins", "local_plugins") };
        if files::manifest(folder).is_some() || (folder.join("skills").is_dir() && !folder.join("SKILL.md").is_file()) {
            return Ok(plugin(folder.into()));
        } else if folder.join("SKILL.md").is_file() {
            let around = files::enclosing_plugin(folder).filter(|plugin| {
                cowork_plan::catalog::offered_skills(plugin).iter().any(|skill| plugin.join(skill) == folder)
            });
            return Ok(around.map_or(Self { folder: folder.into(), keys: ("skills", "local") }, plugin));
        }
        let market = files::read_json(&folder.join(".claude-plugin/marketplace.json")).unwrap_or_default();
        let sources: Vec<_> = market.list("plugins").iter().filter_map(|entry| entry.text("source")).collect();
        Err(Error::usage(format!("{} is neither a plugin nor a skill", folder.display())).hint(
            match sources.is_empty() {
                true => "Name a folder that has a SKILL.md, a skills/ folder or a .claude-plugin/plugin.json.".into(),
                false => format!("It is a marketplace. Name one of its plugins: {}.", listing(sources)),
            },
        ))
    }

    /// What a run would find, with its refusals and warnings. This tier needs no consent on any machine.
    fn plan(&self, settings: &Settings, notes: &mut Vec<Note>) -> Result<Plan> {
        let session = json!({self.keys.0: {self.keys.1: [self.folder.to_string_lossy()]}});
        let scenario = json!({"fidelity": "container", "prompt": "Go.", "model_script": ["Done."], "session": session});
        let file = ScenarioFile::read(Document::of_value("init".as_ref(), scenario))?;
        let mut plan = Plan::resolve(&file, &Overrides::default(), settings)?;
        notes.append(&mut plan.notes);
        Ok(plan)
    }
}

/// Whether the user lets hooks and servers run with no sandbox, given the files that declare them. `None` where they
/// have a sandbox.
pub type Consent<'a> = Option<&'a dyn Fn(&[String]) -> bool>;

pub fn of(
    target: &Path,
    out: &Path,
    consent: Consent,
    settings: &Settings,
    notes: &mut Vec<Note>,
) -> Result<Vec<FirstTest>> {
    let missing = |error| Error::usage(format!("cannot find a plugin or a skill at {}: {error}", target.display()));
    let given = target.canonicalize().map_err(missing)?;
    let folder = if given.ends_with("SKILL.md") { given.parent().unwrap_or(&given) } else { &given };
    let subject = Subject::at(folder)?;
    let plan = subject.plan(settings, notes)?;
    let (programs, mut skills) = (declared_programs(&plan.mounts), plan.catalog.skills);
    skills.retain(|skill| skill.source.starts_with(folder));
    let (section, key) = subject.keys;
    let path = relative_to(&subject.folder, &settings.absolute(out));
    let consent = match consent.filter(|_| !programs.is_empty()).map(|ask| ask(&programs)) {
        None => String::new(),
        Some(is_given) => format!("{UNCONFINED}\n{}allow_host_hooks: true\n", if is_given { "" } else { "# " }),
    };
    let session = format!(
        "{consent}session:\n  {section}:\n    {key}: [{}]",
        quoted(&if path.starts_with('~') { format!("./{path}") } else { path })
    );
    let test = |skill: Skill| {
        let file = out.join(format!("{}.yaml", slug(&skill.id.replace(':', "-"))));
        FirstTest { yaml: scenario(&skill, &session), skill: skill.id, file }
    };
    let (mut tests, source) =
        (Vec::from_iter(skills.into_iter().map(test)), Source::open(folder, &Unsaved::default(), settings));
    let is_staged = |id: &str| plan.catalog.commands.contains_key(id) || tests.iter().any(|test| test.skill == id);
    let others = source.packages.iter().take(1).flat_map(|package| parts::of(package, &session, &is_staged));
    let others = Vec::from_iter(others.map(|test| FirstTest { file: out.join(&test.file), ..test }));
    tests.extend(others);
    if tests.is_empty() {
        return Err(Error::usage(format!("{} offers no skill, command, hook or connector", target.display()))
            .hint("A plugin's skills are skills/<name>/SKILL.md; in a git work tree, `git add` them. `cowork check` may say more."));
    }
    Ok(tests)
}

/// A file that is there already is kept.
pub fn write(tests: Vec<FirstTest>, out: &Path) -> Result<Init> {
    std::fs::create_dir_all(out).cannot_path("create", out)?;
    let write = |FirstTest { skill, file, yaml }| {
        // A draft that has been finished is not written again.
        let finished =
            Some(file.with_extension("")).filter(|it| files::has_extension(&file, &["draft"]) && it.exists());
        let file = finished.unwrap_or(file);
        let is_new = file.symlink_metadata().is_err();
        if is_new {
            std::fs::create_dir_all(file.with_file_name("")).cannot_path("create", &file)?;
            write_atomically(&file, &yaml)?;
        }
        Ok(FirstScenario { skill, file: file.to_string_lossy().into(), written: is_new })
    };
    Ok(Init { scenarios: tests.into_iter().map(write).collect::<Result<_>>()? })
}

/// The agent reads these switches as it does `true` and `false`, in quotes too.
fn is_set(field: &Value, to: bool) -> bool {
    field.as_bool().or(field.as_str().and_then(|text| text.parse().ok())) == Some(to)
}

/// A line that runs the skill's first script, if it has one with a plain name.
fn script_call(skill: &Skill) -> String {
    let call = |file: PathBuf| {
        let path =
            file.strip_prefix(&skill.source).ok()?.to_str().filter(|path| pattern!(r"^[\w./-]+$").is_match(path))?;
        let runners = [("py", "python3"), ("sh", "bash"), ("js", "node"), ("mjs", "node")];
        let (_, runner) =
            runners.iter().find(|(ending, _)| files::has_extension(&file, &[ending]) && !path.contains("__"))?;
        Some(format!("{runner} {{{{skill_dir}}}}/{path}"))
    };
    files::beneath(&skill.source).find_map(call).unwrap_or("cp {{skill_dir}}/SKILL.md".into())
}

fn scenario(skill: &Skill, session: &str) -> String {
    let (id, fields) = (&skill.id, &skill.frontmatter);
    let is_typed_only = is_set(&fields["disable-model-invocation"], true);
    let (prompt, load) = match (is_typed_only, fields["context"] == "fork") {
        (true, _) => (format!("/{id}"), "  # Only a user may start this skill, so the prompt loads it.".into()),
        (_, true) => (format!("Use the skill {id}."), format!("  - skill: {{name: {}, turns: [Done.]}}", quoted(id))),
        _ => (format!("Use the skill {id}."), format!("  - skill: {}", quoted(id))),
    };
    let exactly = quoted(&format!("^{}$", regex::escape(id).replace(r"\-", "-")));
    format!(
        "# Checks that the skill is offered and loads, with the real agent in a sandbox like Cowork's.
# {limits}
fidelity: cowork
lane: [local, remote]    # on the user's computer, and in Cowork's cloud
{session}
  # uploads: [input.csv]    # a script finds it in {{{{uploads}}}}
prompt: {prompt}
model_script:
{load}
  # Next, run one of the skill's scripts as its SKILL.md tells the model to:
  # - bash: {call} {{{{outputs}}}}/result.txt
  # - present: {result}
  - say: Done.
assert:
  - result: success
  - skill_available: {exactly}
  - skill_triggered: {exactly}
  # Then assert on what it wrote (`cowork assertions --list` has every key):
  # - user_visible_artifact: outputs/result.txt

# Last, let a real model take the turns: write the prompt as a user would, remove `model_script`, set ANTHROPIC_API_KEY,
# and `cowork record` this file. `cowork rerun` then tests each later edit against that recording, with no token.
",
        limits = LIMITS.join("\n# "),
        prompt = quoted(&prompt),
        result = "\"{{outputs}}/result.txt\"",
        call = script_call(skill),
    )
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn consent_to_hooks_on_the_host_is_written_only_when_it_is_needed_and_given() {
        let plugin = tempfile::tempdir().unwrap();
        let write = |name: &str, text: &str| cowork_plan::fs::write_output(&plugin.path().join(name), text).unwrap();
        let settings = cowork_plan::environment::read_settings(plugin.path().into(), []);
        let consents = |consent: Consent| {
            let yaml = of(plugin.path(), "tests".as_ref(), consent, &settings, &mut Vec::new()).unwrap().remove(0).yaml;
            ScenarioFile::load_in(plugin.path(), "a.yaml".as_ref(), Some(&yaml)).unwrap().scenario.allow_host_hooks
        };
        write("skills/a/SKILL.md", "---\ndescription: Works.\n---\nWork.");
        assert_eq!(consents(Some(&|_| panic!("there is nothing to ask about"))), None);
        write("hooks/hooks.json", r#"{"hooks": {"Stop": [{"hooks": [{"type": "command", "command": "true"}]}]}}"#);
        assert_eq!(consents(None), None);
        assert_eq!(consents(Some(&|_| false)), None);
        assert_eq!(consents(Some(&|files| files[0].ends_with("hooks/hooks.json"))), Some(true));
    }
}
