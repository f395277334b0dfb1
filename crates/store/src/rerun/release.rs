//! The release of Cowork under which a recording is rerun: its own, unless the user asks for another.

use super::recorded_turns::RecordedTurns;
use crate::cassette::Cassette;
use cowork_plan::scenario_file::ScenarioFile;
use cowork_types::baseline::Baseline;
use cowork_types::baseline::behaviour::Behaviour;
use cowork_types::settings::Settings;
use cowork_types::{Note, Result};

/// `asked` is the caller's baseline. A `source` that names another than it did asks for that one.
pub(super) fn of(
    cassette: &Cassette,
    recorded_turns: &RecordedTurns,
    source: Option<&ScenarioFile>,
    asked: Option<&str>,
    settings: &Settings,
    notes: &mut Vec<Note>,
) -> Result<(Baseline, Behaviour)> {
    let recorded = cassette.load_baseline(settings);
    let is_recorded_one = |name: &str| {
        let version = |baseline: Baseline| baseline.app_version;
        name == cassette.baseline()
            || cowork_plan::baselines::load(name, settings).map(version).ok() == recorded.clone().map(version).ok()
    };
    let edited = source.map(|source| source.scenario.baseline.as_str()).filter(|name| !is_recorded_one(name));
    if let Some(name) = asked.or(edited) {
        return Ok(cowork_plan::baselines::load(name, settings)?.with_behaviour());
    }
    let (baseline, usual) = recorded?.with_behaviour();
    let (then, latest) = (&baseline.app_version, cowork_plan::baselines::load("latest", settings)?.app_version);
    notes.extend((*then != latest).then(|| {
        Note::Warning(format!(
            "{}: it was recorded for Desktop {then}, and reruns under the rules of that release. The latest is {latest}; \
             `--baseline latest` tries it there",
            cassette.file.display()
        ))
    }));
    let behaviour = Behaviour {
        has_auto_memory: recorded_turns.had_auto_memory.unwrap_or(usual.has_auto_memory),
        shell_rewrites_plugin_paths: recorded_turns.shell_rewrote_paths.unwrap_or(usual.shell_rewrites_plugin_paths),
        ..usual
    };
    Ok((baseline, behaviour))
}
