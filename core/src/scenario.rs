//! The scenario file: one prompt, the conditions it runs under, and what must hold afterwards.

use crate::assertions::{Assertion, conflicts};
use crate::input::shapes::{Text, TextOr};
use crate::input::{Document, Issue};

use crate::rules::Rule;
use crate::script::Turn;
use crate::session::Session;
use crate::settings::Settings;
use crate::text::{MAX_CONFIG_BYTES, read_text};
use crate::{Error, Note, Result, json};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::num::NonZeroU64;
use std::path::{Path, PathBuf};

pub const INLINE_SESSION: &str = "(inline)";

#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct Scenario {
    /// Names the run directory. The default is the file's name.
    #[serde(default)]
    pub name: String,
    /// `latest`, the name of a baseline, or an absolute path.
    #[serde(default = "latest")]
    pub baseline: String,
    /// The path of a session file, relative to this file, or the session itself.
    #[serde(default = "inline")]
    pub session: TextOr<String, Box<Session>>,
    /// The tier to run at. The default is `container`.
    pub fidelity: Option<Tier>,
    #[serde(default)]
    pub execution: Execution,
    /// Whether a file is delivered by lying in a visible folder (`local`) or not (`remote`).
    #[serde(default)]
    pub lane: Lane,
    /// The user's one turn, sent as written.
    pub prompt: String,
    /// The agent is killed after this long.
    pub timeout_ms: Option<NonZeroU64>,
    /// Rules that answer the agent's questions and permission requests.
    #[serde(default)]
    pub answers: Vec<Rule>,
    /// What happens to a question that no rule answers. The default is `fail`.
    pub on_unanswered: Option<OnUnanswered>,
    /// Hosts that the run must have tried, and been refused.
    #[serde(default)]
    pub expect_denied: Vec<String>,
    #[serde(default)]
    pub assert: Vec<Assertion>,
    /// Narrows a cassette's staleness check to these skills.
    #[serde(default)]
    pub skills: Vec<String>,
    /// Results and files that vary by nature, and so are no difference in a rerun.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub rerun_ignore: Vec<Text>,
    /// Families of tools that the sandbox must have.
    #[serde(default)]
    pub requires_capabilities: Vec<String>,
    /// Consent to a writable folder at `hostloop`.
    pub allow_host_writes: Option<bool>,
    /// Lets hooks and MCP servers run on this machine with no sandbox. `protocol` needs it, and so does `hostloop` on macOS.
    pub allow_host_hooks: Option<bool>,
    /// The model's turns. With them the run needs no token.
    pub model_script: Option<Vec<Turn>>,
}

fn latest() -> String {
    "latest".into()
}

fn inline() -> TextOr<String, Box<Session>> {
    TextOr::Short(INLINE_SESSION.into())
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Tier {
    Protocol,
    #[default]
    Container,
    Microvm,
    Hostloop,
    Cowork,
}

impl Tier {
    /// Whether the agent itself is outside any sandbox.
    pub fn runs_on_host(self) -> bool {
        matches!(self, Self::Protocol | Self::Hostloop)
    }
}

impl std::fmt::Display for Tier {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.write_str(&json::name_of(self))
    }
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum Execution {
    #[default]
    Local,
    CloudDescribe,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Lane {
    #[default]
    Local,
    Remote,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum OnUnanswered {
    #[default]
    Fail,
    First,
    Llm,
    /// The caller answers. A scenario cannot ask for this.
    Prompt,
    /// The gate is parked in the daemon until someone answers it.
    Wait,
}

impl OnUnanswered {
    pub fn asks_someone(self) -> bool {
        !matches!(self, Self::Fail | Self::First)
    }
}

impl Scenario {
    pub fn issues(&self) -> Vec<Issue> {
        let mut issues = conflicts::at_load(&self.assert, self.lane);
        if self.execution == Execution::CloudDescribe {
            issues.push(Issue::at("execution", "`cloud-describe` is reserved; use `local`"));
        }
        if self.model_script.as_ref().is_some_and(Vec::is_empty) {
            issues.push(Issue::at("model_script", "the script needs at least one turn"));
        }
        issues
    }
}

/// A scenario that has loaded, with the file that it came from.
#[derive(Clone)]
pub struct ScenarioFile {
    pub scenario: Scenario,
    pub document: Document,
    pub notes: Vec<Note>,
    /// An absolute folder that stands in for the session's one local plugin.
    pub plugin_dir: Option<String>,
}

impl ScenarioFile {
    pub fn load(file: &Path) -> Result<Self> {
        Self::read(Document::load(file, "scenario")?)
    }

    /// For a caller in another directory. Messages still name the file as it was written.
    pub fn load_in(cwd: &Path, file: &Path, content: Option<&str>) -> Result<Self> {
        let read = || read_text(&cwd.join(file), "scenario", MAX_CONFIG_BYTES);
        // YAML forbids some characters that JSON allows.
        if let Some(value) = content.and_then(|text| json::parse(text).ok()) {
            return Self::read(Document::of_value(file, value));
        }
        Self::read(Document::parse(file, &content.map_or_else(read, |text| Ok(text.to_owned()))?)?)
    }

    pub fn read(document: Document) -> Result<Self> {
        let reading = document.read(Scenario::issues)?;
        let mut notes: Vec<_> =
            reading.misleading_patterns().map(|issue| Note::Warning(document.describe(&issue))).collect();
        let mut scenario = reading.value;
        if scenario.name.is_empty() {
            let name = document.file.file_name().unwrap_or_default().to_string_lossy();
            scenario.name = name.strip_suffix(".yaml").or(name.strip_suffix(".yml")).unwrap_or(&name).to_owned();
        }
        if scenario.fidelity.is_none() {
            let file = document.file.display();
            notes.push(Note::Warning(format!(
                "{file}: no `fidelity:` is given, so it runs at `container`; `fidelity: cowork` is closer to Desktop"
            )));
        }
        Ok(Self { scenario, document, notes, plugin_dir: None })
    }

    pub fn dir(&self) -> &Path {
        self.document.file.parent().unwrap_or(Path::new(""))
    }

    /// The session file's path, unless the session is inline.
    pub fn session_file(&self, settings: &Settings) -> Result<Option<PathBuf>> {
        match &self.scenario.session {
            TextOr::Short(path) if path != INLINE_SESSION => settings.path(path, self.dir()).map(Some),
            _ => Ok(None),
        }
    }

    /// The session, and the folder that its relative paths start from.
    pub fn session(&self, settings: &Settings) -> Result<(Session, PathBuf)> {
        let (mut session, base) = match (&self.scenario.session, self.session_file(settings)?) {
            (_, Some(file)) => (Session::load(&file)?, file.parent().unwrap_or(&file).to_owned()),
            (TextOr::Long(session), _) => ((**session).clone(), self.dir().to_owned()),
            _ => (Session::default(), self.dir().to_owned()),
        };
        let Some(other) = &self.plugin_dir else { return Ok((session, base)) };
        let refuse = |why: String| {
            Error::usage(format!("{other} cannot stand in for the plugin of {}: {why}", self.scenario.name))
        };
        match session.plugins.local_plugins.as_mut_slice() {
            [own] if settings.path(own, &base)?.file_name() == Path::new(other).file_name() => {
                *own = other.clone().try_into().map_err(Error::usage)?
            }
            [own] => {
                return Err(refuse(format!("its folder's name is not that of {own}, and a mount is named after it")));
            }
            all => return Err(refuse(format!("`local_plugins` must have one entry, and has {}", all.len()))),
        }
        Ok((session, base))
    }
}

#[cfg(test)]
pub(crate) mod tests {
    use super::*;

    pub fn parse(text: &str) -> Result<ScenarioFile> {
        ScenarioFile::read(Document::parse(Path::new("s.yaml"), text)?)
    }

    #[track_caller]
    fn refused(text: &str, expected: &str) {
        let error = parse(text).err().expect("it loaded");
        assert!(error.message.contains(expected), "{}", error.message);
    }

    #[test]
    fn a_typo_is_placed_and_corrected() {
        refused("promt: hi", "s.yaml:1:1: unknown key `promt`; did you mean `prompt`?");
        refused(
            "prompt: x\nassert:\n  - tool_caled: Bash",
            "s.yaml:3:5: unknown key `tool_caled`; did you mean `tool_called`?",
        );
        refused(
            "prompt: x\nsession:\n  plugins: {local_plugin: [a]}",
            "s.yaml:3:13: unknown key `local_plugin`; did you mean `local_plugins`?",
        );
        refused("prompt: x\nmodel_script:\n  - bahs: ls", "s.yaml:3:5: unknown key `bahs`; did you mean `bash`?");
    }

    #[test]
    fn nothing_is_coerced() {
        refused("prompt: x\nanswers: [{when_question: a, choose: 2}]", "s.yaml:2:38: answers[0].choose: expected text");
        refused("prompt: x\nassert:", "s.yaml:2:1: assert: expected a list, found nothing");
        refused("prompt: x\ntimeout_ms:", "found nothing");
        refused("prompt: x\ntimeout_ms: '5'", "expected a whole number, 1 or more");
        refused("prompt: x\nsession: [a]", "found a list");
        refused("prompt: x\nassert: [{allow_stall: false}]", "only `true`");
        assert!(parse("prompt: x\nanswers: [{when_question: a, choose: Yes}]\ntimeout_ms: 1e3").is_ok());
    }

    #[test]
    fn patterns_and_predicates_are_checked_at_load() {
        refused("prompt: x\nassert: [{transcript_matches: '(?i)a'}]", "patterns ignore case already");
        refused("prompt: x\nanswers: [{when_question: '(', choose: a}]", "answers[0].when_question");
        refused("prompt: x\nanswers: [{when_tool: Bash, allow_if: 'a =='}]", "not a JavaScript expression");
        refused("prompt: x\nassert: [{tool_not_called: 'Bash|Read'}]", "looks like a regex");
    }

    #[test]
    fn every_issue_is_listed_once() {
        let error = parse("promt: x\nlane: far\nassert:\n  - max_turns: many\n  - {artifact_json: {artifat: a}}")
            .err()
            .unwrap();
        let hint = error.hint.unwrap();
        let places: Vec<_> = hint.lines().map(|line| line.split(": ").next().unwrap()).collect();
        assert_eq!(places, ["s.yaml:1:1", "s.yaml:2:7", "s.yaml:4:16", "s.yaml:5:22"]);
    }

    #[test]
    fn keys_of_later_releases_say_so() {
        refused("prompt: x\nworkspace_fixture: a", "after 3.5");
        refused("prompt: x\nassert: [{hook_event_fired: Stop}]", "after 3.5");
        refused("prompt: x\nassert: [{tool_called: {tool: Bash}}]", "after 3.5");
    }
}
