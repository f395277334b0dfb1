//! The files and folders on this machine that a test reads or writes.

use crate::cassette::Cassette;
use cowork_plan::scenario_file::ScenarioFile;
use cowork_types::assertions::{Check, checks};
use cowork_types::session::{Mode, Session};
use cowork_types::settings::Settings;
use cowork_types::tier::Tier;
use std::path::{Path, PathBuf};

/// The paths are absolute, their links are not resolved, and some may not exist. What does not load names nothing.
#[derive(Default)]
pub struct Inputs {
    /// The test itself: its scenario, session and cassette.
    pub own: Vec<PathBuf>,
    /// The folders of its plugins and skills.
    pub skills: Vec<PathBuf>,
    /// What the agent does not get of those folders.
    pub hidden: Vec<PathBuf>,
    /// All else that it reads: uploads, connected folders, fixtures, mocks and the files of checks.
    pub data: Vec<PathBuf>,
    /// The folders that a run changes in place.
    pub written: Vec<PathBuf>,
}

/// The path with its links resolved, as far as it exists.
pub fn real(path: &Path) -> PathBuf {
    let resolved = |known: &Path| Some(known.canonicalize().ok()?.join(path.strip_prefix(known).ok()?));
    path.ancestors().find_map(resolved).map_or(path.to_owned(), |path| path.components().collect())
}

impl Inputs {
    pub fn of_scenario(file: &ScenarioFile, settings: &Settings) -> Self {
        let (scenario, dir) = (&file.scenario, file.origin.as_deref().unwrap_or(file.dir()));
        // One that is made of flags has no file.
        let own = Some(settings.absolute(&file.document.file)).filter(|own| own.is_file());
        let mut inputs = Self { own: own.into_iter().collect(), ..Self::default() };
        inputs.own.extend(file.session_file(settings).ok().flatten());
        inputs.data.extend(file.fixture_dir(settings).ok().flatten());
        inputs.data.extend(Some(PathBuf::from(&scenario.baseline)).filter(|baseline| baseline.is_absolute()));
        inputs.data.extend(file.schema_files().map(|schema| settings.absolute(&schema)));
        for check in checks(&scenario.assert) {
            let Check::command_succeeds(command) = check else { continue };
            inputs.data.extend(command.line().files().iter().filter_map(|file| settings.path(file, dir).ok()));
        }
        // Any other run works in copies of its connected folders.
        let writes_in_place = scenario.allow_host_writes == Some(true)
            && matches!(scenario.fidelity, Some(Tier::Hostloop | Tier::Cowork));
        if let Ok((session, base)) = file.session(settings) {
            inputs.add_session(session, &base, writes_in_place, settings);
        }
        inputs
    }

    /// By what it has recorded of its session.
    pub fn of_cassette(cassette: &Cassette, settings: &Settings) -> Self {
        let mut inputs = Self { own: vec![settings.absolute(&cassette.file)], ..Self::default() };
        let file = cassette.session_file(None, settings).ok().flatten();
        if let Ok(sources) = cassette.sources(None, settings) {
            let base = file.as_deref().and_then(Path::parent).unwrap_or(cassette.dir());
            inputs.add_session(sources.session, base, false, settings);
        }
        inputs.own.extend(file.map(|file| settings.absolute(&file)));
        inputs.data.extend(cassette.fixture_dir(settings));
        inputs
    }

    fn add_session(&mut self, mut session: Session, base: &Path, writes_in_place: bool, settings: &Settings) {
        let path = |written: &str| settings.path(written, base).ok();
        let writable = session.folders.iter().filter(|folder| writes_in_place && folder.mode != Mode::R);
        self.written.extend(writable.filter_map(|folder| path(&folder.from)));
        self.written.extend(session.plugins.config_dir.take().and_then(|dir| path(&dir)));
        self.hidden.extend(session.hidden.drain(..).filter_map(|hidden| path(&hidden)));
        self.skills.extend(session.skill_sources().filter_map(path));
        let script = session.scratchpad.as_ref().and_then(|scratchpad| path(scratchpad.script.as_ref()?));
        self.data.extend(
            script.and_then(|script| cowork_plan::scratchpad::with_surroundings(&real(&script))).map(|it| it.0),
        );

        let plugins = &mut session.plugins;
        let (local, remote) = (&mut plugins.local_plugins, &mut plugins.remote_plugins);
        // Nothing is staged from a trusted folder.
        [local, remote, &mut plugins.local_marketplaces, &mut session.skills.local, &mut session.trusted_folders]
            .into_iter()
            .for_each(Vec::clear);
        self.data.extend(session.paths_mut().filter_map(|written| path(written)));
    }

    pub fn read(&self) -> impl Iterator<Item = &PathBuf> {
        self.own.iter().chain(&self.skills).chain(&self.data)
    }
}
