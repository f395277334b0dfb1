//! The mode `watch`: each test runs once, and again whenever a file that it depends on is saved.

mod files;

use super::job::Job;
use cowork_proto::v1::job_event::Event;
use cowork_proto::v1::{self, watch_event};
use cowork_store::suite::spending::Planned;
use cowork_store::suite::watched::{Finder, Key, Kind, Test, real};
use cowork_types::file_names::CASSETTE_ENDING;
use cowork_types::job::TestResult;
use cowork_types::result::{Outcome, RunResult};
use cowork_types::settings::{CREDENTIALS, Settings, Var};
use cowork_types::{Error, Note, Result};
use futures_util::FutureExt;
use futures_util::future::{LocalBoxFuture, OptionFuture};
use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};
use tokio_util::sync::CancellationToken;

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

impl Session<'_> {
    async fn watch(&mut self, planned: &Planned) -> Result<bool> {
        let (job, (sender, mut changes)) = (self.job, tokio::sync::mpsc::unbounded_channel());
        let mut listener = files::Listener::new(sender)?;
        listener.watch(self.inputs())?;
        job.begin(planned);
        loop {
            self.start_next();
            tokio::select! {
                biased;
                () = job.work.cancel.cancelled() => return Err(Error::cancelled()),
                // It would never end by itself, and the daemon waits for its jobs.
                () = job.daemon.workload.closed() => return Err(Error::runtime("the daemon is stopping").hint("Start watching again.")),
                Some(paths) = changes.recv() => {
                    if paths.iter().filter(|path| self.take_change(path)).count() > 0 {
                        match self.find_tests() {
                            Ok(planned) if planned.paid_runs > 0 => job.announce(&planned, Vec::new()),
                            Ok(_) => {}
                            Err(error) => self.tell(watch_event::Event::Refused(error.into())),
                        }
                        listener.watch(self.inputs())?;
                    }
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

    fn start_next(&mut self) {
        let next = self.tests.iter().find(|test| self.running.is_none() && self.due.contains(&test.key()));
        let Some(Test { file, lane, kind, spends, .. }) = next.cloned() else { return };
        self.due.remove(&(file.clone(), lane));
        let has_both = self.tests.iter().any(|other| other.file == file && other.lane != lane);
        let (job, template) = (self.job, self.job.template());
        let flags = template.rerun.clone().unwrap_or_default();
        let rerun = match kind {
            Kind::Run => None,
            Kind::Rerun(source) => {
                let assert_from = source.filter(|_| !flags.recorded).map(|file| file.to_string_lossy().into());
                Some(v1::RerunOptions { assert_from, accept: false, ..flags })
            }
        };
        // The file may have lost its script since it was read.
        let settings = if spends { job.settings.clone() } else { without_credential(&job.settings) };
        let (shown, work, index) = (job.settings.shown(&file), job.work.part(), self.started);
        let test = TestResult {
            index,
            group: index,
            name: shown.to_string_lossy().into(),
            file: shown,
            lane: lane.filter(|_| has_both),
            ..TestResult::default()
        };
        let cancel = work.cancel.clone();
        let request = v1::RunRequest { rerun, lane: lane.map(|lane| lane.to_string()), ..template };
        let result = job.attempt_as(work, settings, test, request).boxed_local();
        (self.started, self.running) = (index + 1, Some(Running { key: (file, lane), cancel, result }));
    }

    fn conclude(&mut self, test: &TestResult) {
        if let Some(run) = self.running.take().filter(|run| !run.cancel.is_cancelled()) {
            self.job.report(test);
            self.latest.insert(run.key, (test.outcome(), test.completed().is_some_and(RunResult::is_only_stale)));
        }
        if self.due.is_empty() {
            let passing = self.latest.values().filter(|(outcome, _)| *outcome == Outcome::Passed).count() as u32;
            let stale = self.latest.values().filter(|(_, is_stale)| *is_stale).count() as u32;
            let failing = self.latest.len() as u32 - passing - stale;
            self.tell(watch_event::Event::Idle(watch_event::Idle { passing, failing, stale }));
        }
    }
}
