//! A scenario as cassettes and run dirs keep it, and a kept run read as if it were a cassette.

use super::effects::Effects;
use super::manifest::{self, DEFAULT_BODY_CAP};
use super::{Cassette, CassetteData, VERSION, drift};
use crate::run_dir::{RunDir, results};
use cowork_plan::fs::{MAX_RECORD_BYTES, read_text};
use cowork_plan::scenario_file::ScenarioFile;
use cowork_types::evidence::Collected;
use cowork_types::json::{Fields, to_value};
use cowork_types::paths::relative_to;
use cowork_types::result::RunResult;
use cowork_types::scenario::INLINE_SESSION;
use cowork_types::settings::Settings;
use cowork_types::{Error, Result, file_names};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::path::Path;

#[serde_with::skip_serializing_none]
#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Frozen {
    pub scenario: Value,
    pub scenario_source: Option<String>,
    pub inline_session: Option<Value>,
}

impl Frozen {
    /// Paths start from the absolute folder `base`, or are absolute if it is empty. `has_source` is whether the
    /// scenario is the content of its file.
    pub fn new(file: &ScenarioFile, has_source: bool, base: &Path, settings: &Settings) -> Result<Self> {
        let mut scenario = to_value(&file.scenario);
        scenario["fidelity"] = to_value(file.scenario.fidelity.unwrap_or_default());
        // No file describes the session of a matrix's cell.
        let varied = file.plugin_dir.as_ref().map(|_| file.session(settings)).transpose()?;
        let session_file = file.session_file(settings)?.filter(|_| varied.is_none());
        scenario["session"] = session_file.map_or(INLINE_SESSION.into(), |file| relative_to(&file, base)).into();
        file.fixture_dir(settings)?
            .iter()
            .for_each(|dir| scenario["workspace_fixture"] = relative_to(dir, base).into());
        Ok(Self {
            scenario,
            scenario_source: has_source.then(|| relative_to(&settings.absolute(&file.document.file), base)),
            inline_session: match varied {
                Some((session, from)) => drift::rebased(session, &settings.absolute(&from), base),
                None => drift::inline_session(file, base, settings),
            },
        })
    }

    /// `cowork-harness` keeps no scenario, and its result has all of one but the session and the answers.
    fn of_result(result: &RunResult) -> Self {
        let own = result.assertions.iter().filter(|entry| entry.source.is_none());
        let scenario = json!({
            "name": result.scenario, "session": INLINE_SESSION, "fidelity": result.fidelity,
            "lane": result.evidence.lane.unwrap_or_default(), "prompt": result.prompt.as_deref().unwrap_or_default(),
            "assert": own.map(|entry| &entry.assertion).collect::<Vec<_>>(),
        });
        Self { scenario, scenario_source: None, inline_session: None }
    }
}

impl Cassette {
    /// A cassette file, or a run dir.
    pub fn open(path: &Path) -> Result<Self> {
        if path.is_dir() { Self::of_run(&RunDir(path.to_owned())) } else { Self::load(path) }
    }

    fn of_run(dir: &RunDir) -> Result<Self> {
        let result = results::latest_result(dir)?;
        let kept = dir.join(file_names::SCENARIO);
        let frozen = match kept.exists() {
            true => cowork_types::json::parse(&read_text(&kept, "the run's scenario", MAX_RECORD_BYTES)?)
                .map_err(|error| Error::runtime(format!("{} is not valid: {error}", kept.display())))?,
            false => Frozen::of_result(&result),
        };
        let header =
            dir.lines(file_names::TIMELINE).ok().and_then(|lines| cowork_types::json::parse(lines.first()?).ok());
        let is_current = result.fingerprint.as_ref().is_none_or(|fingerprint| fingerprint.hash_format.is_some());
        let recording = CassetteData {
            cassette_version: if is_current { VERSION } else { VERSION - 1 },
            scenario: frozen.scenario,
            events: dir.lines(file_names::EVENTS)?,
            control_out: dir.lines(file_names::CONTROL_OUT).ok(),
            artifacts: manifest::capture_all(dir, &result, DEFAULT_BODY_CAP).ok(),
            effects: Effects::of(&result.evidence, dir),
            egress: super::effects::egress(&result.evidence),
            authoring: (result.evidence.non_deterministic == Collected::Yes(true))
                .then(|| json!({"nonDeterministic": true})),
            effective_fidelity: result.evidence.effective_fidelity,
            user_visible_roots: result.evidence.user_visible_roots.into_option(),
            pre_run_hashes: result.evidence.pre_run_hashes.into_option(),
            pre_run_paths: result.evidence.pre_run_paths.into_option(),
            scenario_source: frozen.scenario_source,
            fingerprint: result.fingerprint,
            timeline_header: header,
            inline_session: frozen.inline_session,
            model_source: result.model_source,
            answer_channel: result.evidence.answer_channel,
            ..CassetteData::default()
        };
        Self::from_document(&dir.0, to_value(recording))
    }

    /// The frozen scenario as one that can be loaded, less the model's part, with its paths starting from `base`.
    pub fn scenario_for(&self, base: &Path, settings: &Settings) -> Result<Value> {
        let frozen = |key: &&str| Some((key.to_string(), self.data.scenario.get(key)?.clone()));
        let kept = [
            "name",
            "baseline",
            "fidelity",
            "lane",
            "timeout_ms",
            "stop_on_skill",
            "skills",
            "requires_capabilities",
            "rerun_ignore",
            "allow_host_writes",
            "allow_host_hooks",
            "session",
            "prompt",
            "follow_ups",
            "metrics",
            "answers",
            "expect_denied",
        ];
        let mut scenario = cowork_types::json::present(Value::Object(kept.iter().filter_map(frozen).collect()));
        scenario["assert"] = to_value(&self.assertions);
        scenario["session"] = match self.session_file(None, settings)? {
            Some(file) => relative_to(&file, base).into(),
            None => {
                let session = self.sources(None, settings)?.session;
                drift::rebased(session, &settings.absolute(self.dir()), base).unwrap_or_default()
            }
        };
        self.fixture_dir(settings).iter().for_each(|dir| scenario["workspace_fixture"] = relative_to(dir, base).into());
        if scenario.text("name").is_none() {
            scenario["name"] = self.name().into();
        }
        Ok(scenario)
    }
}
