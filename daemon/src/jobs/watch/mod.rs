//! The mode `watch`: each test runs once, and again whenever a file that it depends on is saved.

mod files;
mod standbys;

use super::job::Job;
use crate::launch;
use crate::run::{RunSpec, Standby};
use cowork_proto::v1::job_event::Event;
use cowork_proto::v1::{self, watch_event};
use cowork_store::suite::inputs::real;
use cowork_store::suite::spending::Planned;
use cowork_store::suite::watched::{Finder, Key, Kind, Test};
use cowork_types::file_names::CASSETTE_ENDING;
use cowork_types::job::TestResult;
use cowork_types::result::{Outcome, RunResult};
use cowork_types::settings::{CREDENTIALS, Settings, Var};
use cowork_types::{Error, Note, Result};
use futures_util::FutureExt;
use futures_util::future::{LocalBoxFuture, OptionFuture};
use standbys::{Standbys, Started};
use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::time::Duration;
use tokio::time::Instant;
use tokio_util::sync::CancellationToken;

/// How long the files must rest before a run starts. An editor saves within that.
const REST: Duration = Duration::from_millis(10);
/// The same where a false start would cost money, and while a program is still changing one file after another.
const LONG_REST: Duration = Duration::from_millis(200);

struct Running<'a> {
    key: Key,
    /// It is cancelled when its result would be out of date.
    cancel: CancellationToken,
    result: LocalBoxFuture<'a, TestResult>,
}

struct Session<'a> {
    job: &'a Job,
    /// Where a new test may appear.
    folders: Vec<PathBuf>,
    /// What runs write.
    own_folders: [PathBuf; 3],
    tests: Vec<Test>,
    due: BTreeSet<Key>,
    running: Option<Running<'a>>,
    started: usize,
    standbys: Standbys,
    /// Each test's latest outcome, and whether only the age of its recording is wrong.
    latest: HashMap<Key, (Outcome, bool)>,
    /// Whether each test that spends may be started.
    consents: HashMap<PathBuf, bool>,
    notes_given: HashSet<Note>,
}

/// For a run that must not be able to spend.
fn without_credential(settings: &Settings) -> Settings {
    let mut settings = settings.clone();
    // They are still secrets, to be scrubbed if a skill comes by one.
    let secrets = Vec::from_iter(CREDENTIALS.iter().chain([&Var::ScrubValues]).filter_map(|var| settings.remove(*var)));
    settings.set(Var::ScrubValues, secrets.join(","));
    settings
}

pub async fn run(job: &Job) -> Result<bool> {
    let (settings, targets) = (&job.settings, job.targets());
    if let Some(missing) = targets.iter().find(|target| !settings.cwd.join(target).exists()) {
        return Err(Error::usage(format!("there is no file or folder at {}", missing.display())));
    }
    let mut session = Session {
        job,
        folders: targets.iter().map(|target| real(&settings.absolute(target))).collect(),
        own_folders: [settings.runs_root()?, settings.state_dir()?, settings.cache_dir()?].map(|dir| real(&dir)),
        tests: Vec::new(),
        due: BTreeSet::new(),
        running: None,
        started: 0,
        standbys: Standbys::new(job.daemon.max_standbys),
        latest: HashMap::new(),
        consents: HashMap::new(),
        notes_given: HashSet::new(),
    };
    let planned = session.find_tests()?;
    if session.tests.is_empty() {
        return Err(Error::usage("there is nothing to watch")
            .hint("Name a scenario or a cassette that needs no token, or pass --live."));
    }
    let ended = session.watch(&planned).await;
    // Its run is stored before the job is over.
    if let Some(running) = session.running.take() {
        running.cancel.cancel();
        running.result.await;
    }
    ended
}

impl<'a> Session<'a> {
    async fn watch(&mut self, planned: &Planned) -> Result<bool> {
        let (job, mut listener, mut next_standby) = (self.job, files::Listener::new()?, None);
        listener.watch(self.inputs())?;
        job.begin(planned);
        loop {
            self.start_next();
            next_standby = next_standby.filter(|_| self.running.is_none()).or_else(|| self.next_standby());
            let is_hasty = self.running.is_none() && self.tests.iter().all(|test| !test.spends);
            tokio::select! {
                biased;
                () = job.work.cancel.cancelled() => return Err(Error::cancelled()),
                // It would never end by itself, and the daemon waits for its jobs.
                () = job.daemon.workload.closed() => return Err(Error::runtime("the daemon is stopping").hint("Start watching again.")),
                paths = listener.changes(if is_hasty { REST } else { LONG_REST }) => {
                    let relevant = Vec::from_iter(paths.iter().filter(|path| self.take_change(path)));
                    if relevant.into_iter().any(|path| self.may_change_the_tests(path)) {
                        match self.find_tests() {
                            Ok(planned) if planned.paid_runs > 0 => job.announce(&planned, Vec::new()),
                            Ok(_) => {}
                            Err(error) => self.tell(watch_event::Event::Refused(error.into())),
                        }
                        listener.watch(self.inputs())?;
                    }
                }
                Some((key, started)) = OptionFuture::from(next_standby.as_mut()) => {
                    self.standbys.put(key, started);
                    next_standby = None;
                }
                Some(test) = OptionFuture::from(self.running.as_mut().map(|run| &mut run.result)) => self.conclude(&test),
            }
        }
    }

    fn inputs(&self) -> impl Iterator<Item = &PathBuf> {
        self.tests.iter().flat_map(|test| &test.inputs).chain(&self.folders)
    }

    fn tell(&self, event: watch_event::Event) {
        self.job.emit(Event::Watch(v1::WatchEvent { event: Some(event) }));
    }

    /// Returns the paid tests that are new. The error is for those that lack consent, and they are left out.
    fn find_tests(&mut self) -> Result<Planned> {
        let (job, mut notes) = (self.job, Vec::new());
        let may_spend = job.request.watch.is_some_and(|options| options.live);
        let finder = Finder { settings: &job.settings, may_spend, lanes: job.request.wanted_lanes()? };
        let mut tests = finder.tests(&job.targets(), &mut notes);
        notes.iter().filter(|note| self.notes_given.insert((*note).clone())).for_each(|note| job.note(note));

        let paid = Vec::from_iter(
            tests.iter().filter(|it| it.spends && !self.consents.contains_key(&it.file)).map(|it| it.file.clone()),
        );
        let planned = Planned::new(&job.targets(), paid.iter().map(|file| (&**file, true)), 1, &job.settings);
        let consent = job.require_consent(&planned);
        let unconfirmed = job.unconfirmed(&planned);
        let may_start = |file: &Path| !unconfirmed.iter().any(|other| job.settings.shown(file) == Path::new(other));
        self.consents.extend(paid.iter().map(|file| (file.clone(), may_start(file))));
        tests.retain(|test| !test.spends || self.consents.get(&test.file) == Some(&true));

        let [before, now] = [&self.tests, &tests].map(|tests| tests.iter().map(Test::key).collect::<HashSet<_>>());
        self.due.extend(now.difference(&before).cloned());
        self.due.retain(|key| now.contains(key));
        self.latest.retain(|key, _| now.contains(key));
        self.tests = tests;
        consent.map(|()| planned)
    }

    /// Says whether the change matters.
    fn take_change(&mut self, path: &Path) -> bool {
        if self.own_folders.iter().any(|dir| path.starts_with(dir)) {
            return false;
        }
        let is_affected =
            |test: &&Test| test.inputs.iter().any(|input| path.starts_with(input) || input.starts_with(path));
        let affected: Vec<_> = self.tests.iter().filter(is_affected).map(Test::key).collect();
        if let Some(run) = self.running.as_ref().filter(|run| affected.contains(&run.key) && !run.cancel.is_cancelled())
        {
            run.cancel.cancel();
            let [file, changed] = [&run.key.0, path].map(|path| self.job.settings.shown(path).to_string_lossy().into());
            self.tell(watch_event::Event::Superseded(watch_event::Superseded { file, changed }));
        }
        let may_be_a_test =
            [".yaml", ".yml", CASSETTE_ENDING].iter().any(|ending| path.to_string_lossy().ends_with(ending));
        let matters = !affected.is_empty() || (may_be_a_test && self.folders.iter().any(|dir| path.starts_with(dir)));
        self.due.extend(affected);
        matters
    }

    /// A file inside a staged folder does not, unless it is a scenario, a session or a cassette.
    fn may_change_the_tests(&self, path: &Path) -> bool {
        let is_data = path.extension().is_some_and(|ending| ["yaml", "yml", "json"].iter().any(|it| ending == *it));
        is_data || !path.is_file() || path.is_symlink() || self.inputs().any(|input| input.starts_with(path))
    }

    fn spec(&self, test: &Test) -> Result<RunSpec> {
        let (job, template) = (self.job, self.job.template());
        let flags = template.rerun.clone().unwrap_or_default();
        let rerun = match &test.kind {
            Kind::Run => None,
            Kind::Rerun(source) => {
                let assert_from = source.as_ref().filter(|_| !flags.recorded).map(|file| file.to_string_lossy().into());
                Some(v1::RerunOptions { assert_from, accept: false, ..flags })
            }
        };
        // The file may have lost its script since it was read.
        let settings = if test.spends { job.settings.clone() } else { without_credential(&job.settings) };
        let (scenario, lane) = (job.settings.shown(&test.file), test.lane.map(|lane| lane.to_string()));
        launch::spec(v1::RunRequest { scenario: scenario.to_string_lossy().into(), rerun, lane, ..template }, settings)
    }

    /// They start one at a time, and only while no test runs.
    fn next_standby(&self) -> Option<LocalBoxFuture<'a, (Key, Started)>> {
        let (key, at) = self.standbys.next().filter(|_| self.running.is_none())?;
        let (spec, job) = (self.tests.iter().find(|test| test.key() == key).map(|test| self.spec(test)), self.job);
        let start = async move {
            tokio::time::sleep_until(at).await;
            let began = Instant::now();
            Some((Standby::start(&job.daemon, spec?.ok()?).await?, began))
        };
        Some(start.map(|started| (key, started)).boxed_local())
    }

    fn start_next(&mut self) {
        let next = self.tests.iter().find(|test| self.running.is_none() && self.due.contains(&test.key()));
        let Some(next) = next.cloned() else { return };
        let (job, key, spec) = (self.job, next.key(), self.spec(&next));
        self.due.remove(&key);
        let has_both = self.tests.iter().any(|other| other.file == next.file && other.lane != next.lane);
        let (shown, work, index) = (job.settings.shown(&next.file), job.work.part(), self.started);
        let test = TestResult {
            index,
            group: index,
            name: shown.to_string_lossy().into(),
            file: shown,
            lane: next.lane.filter(|_| has_both),
            ..TestResult::default()
        };
        let (cancel, standby) = (work.cancel.clone(), self.standbys.take(&key));
        let result = match spec {
            Ok(mut spec) => {
                standby.into_iter().for_each(|standby| standby.offer_to(&mut spec));
                job.attempt_spec(work, test, spec).boxed_local()
            }
            Err(error) => std::future::ready(TestResult { error: Some(error), ..test }).boxed_local(),
        };
        (self.started, self.running) = (index + 1, Some(Running { key, cancel, result }));
    }

    fn conclude(&mut self, test: &TestResult) {
        if let Some(run) = self.running.take().filter(|run| !run.cancel.is_cancelled()) {
            self.job.report(test);
            self.latest.insert(run.key, (test.outcome(), test.completed().is_some_and(RunResult::is_only_stale)));
        }
        if self.due.is_empty() {
            let free = HashSet::<_>::from_iter(self.tests.iter().filter(|test| !test.spends).map(Test::key));
            self.standbys.end_round(|key| free.contains(key));
            let passing = self.latest.values().filter(|(outcome, _)| *outcome == Outcome::Passed).count() as u32;
            let stale = self.latest.values().filter(|(_, is_stale)| *is_stale).count() as u32;
            let failing = self.latest.len() as u32 - passing - stale;
            self.tell(watch_event::Event::Idle(watch_event::Idle { passing, failing, stale }));
        }
    }
}
