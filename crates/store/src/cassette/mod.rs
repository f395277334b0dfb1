//! Cassettes: a run frozen in one file, which can be judged again with no agent, sandbox or token.

pub mod destination;
pub mod document;
pub mod drift;
pub mod effects;
pub mod frozen;
mod later_formats;
pub mod manifest;
pub mod mutate;
pub mod prepared;
pub mod privacy;
pub mod reassert;
pub mod record;
pub mod redact;
pub mod rehash;
pub mod relocate;
pub mod replay;
pub mod replayer;
pub mod staleness;
pub mod verify;

use cowork_plan::fingerprint::HASH_FORMAT;
use cowork_plan::fingerprint::sources::Sources;
use cowork_types::assertions::Assertion;
use cowork_types::assertions::Check;
use cowork_types::baseline::{self, Baseline};
use cowork_types::evidence::records::EgressEntry;
use cowork_types::fingerprint::Fingerprint;
use cowork_types::input::strict;
use cowork_types::json::Fields;
use cowork_types::scenario::INLINE_SESSION;
use cowork_types::session::AnswerChannel;
use cowork_types::settings::Settings;
use cowork_types::tier::{Lane, ModelSource};
use cowork_types::{Error, Note, Result};
use document::read_document;
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::path::{Path, PathBuf};

/// The format that we write. The later ones have the same digests.
pub const VERSION: u64 = 12;
const NEWEST_VERSION: u64 = 19;
const OLDEST_VERSION: u64 = 9;
pub const SCHEMA_ID: &str =
    "https://raw.githubusercontent.com/yaniv-golan/cowork-harness/main/schema/cassette.v12.json";

/// A cassette file. Readers ignore the keys that they do not know.
#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "Cassette")]
pub struct CassetteData {
    #[serde(rename = "$schema")]
    pub schema: Option<String>,
    pub generator: Option<String>,
    #[serde(default)]
    pub cassette_version: u64,
    /// The scenario as it was loaded. Its `session` is relative to the cassette.
    pub scenario: Value,
    /// The agent's stdout, a line each.
    pub events: Vec<String>,
    /// What it was sent.
    pub control_out: Option<Vec<String>>,
    pub effective_fidelity: Option<String>,
    pub artifacts: Option<Vec<manifest::Artifact>>,
    pub user_visible_roots: Option<Vec<String>>,
    pub pre_run_paths: Option<Vec<String>>,
    pub pre_run_origin: Option<String>,
    pub pre_run_hashes: Option<IndexMap<String, Option<String>>>,
    pub scenario_source: Option<String>,
    pub fingerprint: Option<Fingerprint>,
    pub authoring: Option<Value>,
    pub timeline: Option<Value>,
    pub timeline_header: Option<Value>,
    pub session_fingerprint: Option<String>,
    pub folder_prefix_map: Option<Vec<FolderPrefix>>,
    pub environment: Option<Value>,
    /// A session that was written in the scenario. Its paths are relative to the cassette.
    pub inline_session: Option<Value>,
    /// Absent means `live`.
    pub model_source: Option<ModelSource>,
    pub effects: Option<effects::Effects>,
    /// Each host that the run tried, and whether it was let through.
    pub egress: Option<Vec<EgressEntry>>,
    /// Set when `rerun --accept` stored results that the model never saw.
    pub accepted: Option<Accepted>,
    /// The signals that failed the run, when it was recorded with `--allow-failing`.
    pub failed_signals: Option<Vec<FailedSignal>>,
    pub answer_channel: Option<AnswerChannel>,
    /// From `cowork-harness`: the `events` whose hooks block when they fail, or that this is `unknown`.
    pub hook_failure_blocks: Option<Value>,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct FolderPrefix {
    pub from: String,
    pub mount: String,
}

#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct FailedSignal {
    pub code: String,
    /// The key that waives it.
    pub waiver: Option<String>,
}

/// A recording that has passed the checks at the door.
pub struct Cassette {
    pub file: PathBuf,
    pub data: CassetteData,
    pub assertions: Vec<Assertion>,
    pub notes: Vec<Note>,
}

fn rejected(file: &Path, why: impl std::fmt::Display) -> Error {
    Error::usage(format!("{} is not a usable cassette: {why}", file.display()))
}

/// When the run began, by the header of its timeline.
pub fn started_at(header: Option<&Value>) -> Option<jiff::Timestamp> {
    header?.text("startedAtWall")?.parse().ok()
}

impl Cassette {
    pub fn load(file: &Path) -> Result<Self> {
        Self::from_document(file, read_document(file)?)
    }

    pub fn from_document(file: &Path, mut document: Value) -> Result<Self> {
        let again = "Record it again.";
        if !document.is_object() {
            return Err(rejected(file, "it is not a JSON object"));
        }
        if let Some(feature) = later_formats::unsupported(&document) {
            return Err(rejected(file, format_args!("it uses {feature}, which cowork does not have"))
                .hint("Replay it with cowork-harness, or record a scenario without that."));
        }
        // Reading a value as a value would build it a second time.
        let [scenario, timeline] = ["scenario", "timeline"].map(|key| document.get_mut(key).map(Value::take));
        let mut data: CassetteData = serde_path_to_error::deserialize(document).map_err(|error| {
            let why = cowork_types::text::excerpt(&error.inner().to_string(), 200);
            rejected(file, if error.path().iter().len() == 0 { why } else { format!("{}: {why}", error.path()) })
                .hint(again)
        })?;
        (data.scenario, data.timeline) = (scenario.unwrap_or_default(), timeline.filter(|it| !it.is_null()));
        let (version, scenario) = (data.cassette_version, &data.scenario);
        let hash_format = data.fingerprint.as_ref().map(|fingerprint| fingerprint.hash_format.as_deref());
        let problem = match hash_format {
            _ if scenario.text("prompt").and(scenario.text("session")).is_none() => {
                Some("its scenario lacks `prompt` or `session`".into())
            }
            _ if version < OLDEST_VERSION => {
                Some(format!("its format is {version}, and the oldest that can be read is {OLDEST_VERSION}"))
            }
            Some(format) if version <= NEWEST_VERSION && format != (version >= VERSION).then_some(HASH_FORMAT) => {
                Some(format!("its fingerprint's hashFormat does not belong to format {version}"))
            }
            _ => None,
        };
        if let Some(why) = problem {
            return Err(rejected(file, why).hint(again));
        }
        let mut cassette = Self { file: file.to_owned(), data, assertions: Vec::new(), notes: Vec::new() };
        cassette.read_assertions()?;
        Ok(cassette)
    }

    fn read_assertions(&mut self) -> Result<()> {
        let (written, file) = (&self.data.scenario["assert"], self.file.display());
        if !written.is_null() && !written.is_array() {
            return Err(rejected(&self.file, "its `assert` is not a list"));
        }
        for (index, entry) in self.data.scenario.list("assert").iter().enumerate() {
            let mut entry = with_current_key_names(entry);
            // It says what a judge is shown, and no judge grades a cassette.
            entry
                .get_mut("semantic_matches")
                .and_then(Value::as_object_mut)
                .map(|it| it.remove("include_fork_results"));
            match strict::read::<Assertion>(&entry) {
                Ok(reading) => {
                    self.notes
                        .extend(reading.misleading_patterns().map(|issue| Note::Warning(format!("{file}: {issue}"))));
                    self.assertions.push(reading.value);
                }
                Err(issues) => {
                    let why = format!(
                        "assert[{index}]: {}",
                        cowork_types::text::listing(issues.iter().map(ToString::to_string))
                    );
                    if !self.is_too_new() {
                        return Err(rejected(&self.file, why));
                    }
                    self.notes.push(Note::Warning(format!("{file}: {why}; that entry is skipped")));
                    self.assertions.push(Assertion::default());
                }
            }
        }
        Ok(())
    }

    /// The frozen `assert`, followed by one `egress_denied` for each `expect_denied` host.
    pub fn all_assertions(&self) -> Vec<Assertion> {
        let denied = self.strings("expect_denied").into_iter().map(|host| Assertion(vec![Check::egress_denied(host)]));
        self.assertions.iter().cloned().chain(denied).collect()
    }

    fn is_too_new(&self) -> bool {
        self.data.cassette_version > NEWEST_VERSION
    }

    pub fn too_new_message(&self) -> Option<String> {
        let version = self.data.cassette_version;
        self.is_too_new()
            .then(|| format!("the cassette's format is {version}, and cowork reads up to {NEWEST_VERSION}"))
    }

    pub fn dir(&self) -> &Path {
        self.file.parent().unwrap_or(Path::new(""))
    }

    /// A field of the frozen scenario, which is not validated.
    pub fn frozen<'a>(&'a self, key: &str, default: &'a str) -> &'a str {
        self.data.scenario.text(key).unwrap_or(default)
    }

    pub fn baseline(&self) -> &str {
        self.frozen("baseline", "latest")
    }

    /// The one that it was recorded under. The nearest stands in for one that is not here, with that release's rules.
    pub fn load_baseline(&self, settings: &Settings) -> Result<Baseline> {
        let (name, named) = (self.baseline(), cowork_plan::baselines::load(self.baseline(), settings));
        let recorded = self.data.fingerprint.as_ref().map(|print| print.baseline.as_str());
        let version = recorded.or(name.strip_prefix("desktop-")).filter(|version| baseline::is_version(version));
        match version {
            Some(version) if !named.as_ref().is_ok_and(|named| named.app_version == version) => {
                cowork_plan::baselines::for_release(version, settings)
            }
            _ => named,
        }
    }

    /// As the scenario gave it.
    pub fn fidelity(&self) -> &str {
        self.frozen("fidelity", "container")
    }

    pub fn name(&self) -> &str {
        self.frozen("name", "scenario")
    }

    pub fn tier(&self) -> &str {
        self.data.effective_fidelity.as_deref().unwrap_or(self.fidelity())
    }

    pub fn lane(&self) -> Lane {
        if self.frozen("lane", "local") == "remote" { Lane::Remote } else { Lane::Local }
    }

    /// Absolute.
    pub fn fixture_dir(&self, settings: &Settings) -> Option<PathBuf> {
        Some(settings.absolute(&self.dir().join(self.data.scenario.text("workspace_fixture")?)))
    }

    pub fn strings(&self, key: &str) -> Vec<String> {
        self.data.scenario.list(key).iter().filter_map(Value::as_str).map(str::to_owned).collect()
    }

    /// The session file: `instead`, or the recorded one. `None` for an inline session.
    pub fn session_file(&self, instead: Option<&Path>, settings: &Settings) -> Result<Option<PathBuf>> {
        match (instead, self.frozen("session", INLINE_SESSION)) {
            (Some(file), _) => Ok(Some(settings.absolute(file))),
            (None, INLINE_SESSION) => Ok(None),
            (None, recorded) => settings.path(recorded, self.dir()).map(Some),
        }
    }

    /// The session as it is on disk now.
    pub fn sources(&self, instead: Option<&Path>, settings: &Settings) -> Result<Sources> {
        if let Some(file) = self.session_file(instead, settings)? {
            return Sources::of_session_file(&file, settings);
        }
        let read = self.data.inline_session.as_ref().map(strict::read).transpose();
        let session = read.map_err(|issues| rejected(&self.file, format_args!("inlineSession: {}", issues[0])))?;
        Sources::new(session.map(|reading| reading.value).unwrap_or_default(), self.dir(), true, settings)
    }
}

/// A frozen scenario cannot be edited to follow a key that was renamed.
fn with_current_key_names(entry: &Value) -> Value {
    let mut entry = entry.clone();
    if let Some(waiver) = entry.as_object_mut().and_then(|keys| keys.shift_remove("allow_l0_plugin_divergence")) {
        entry["allow_l0_host_config_contamination"] = waiver;
    }
    entry
}

pub const ACCEPTED_REMARK: &str = "accepted: it holds the results of a later rerun, which the model never saw";

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
pub struct Accepted {
    /// When the results were last replaced.
    pub at: String,
}

#[cfg(test)]
mod parity_tests;
