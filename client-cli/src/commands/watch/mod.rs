//! `cowork watch`

mod files;
mod suite;

use crate::flags::{StrictnessArgs, ViewArgs, without_credential};
use crate::output::Exit;
use crate::watcher::Watcher;
use crate::{Context, connection, footer, spending};
use cowork_report::text::line;
use cowork_sdk::v1;
use cowork_types::file_names::CASSETTE_ENDING;
use cowork_types::{Error, Note, Result};
use futures_util::FutureExt;
use futures_util::future::{LocalBoxFuture, OptionFuture};
use serde_json::json;
use std::collections::{BTreeSet, HashMap, HashSet};
use std::path::{Path, PathBuf};
use std::time::Duration;
use suite::{Finder, Kind, Test};
use tokio::time::{Instant, sleep_until};

/// How long the files must rest before a run starts.
const SETTLE: Duration = Duration::from_millis(200);

#[derive(clap::Args)]
pub struct Args {
    /// Scenarios, cassettes, or folders of them. A scenario with no `model_script` is rerun from its cassette
    #[arg(value_name = "SCENARIO|CASSETTE|DIR", required = true)]
    targets: Vec<PathBuf>,
    /// Run such a scenario on a real model instead, which spends tokens on every save
    #[arg(long)]
    live: bool,
    #[command(flatten)]
    spending: spending::Args,
    #[command(flatten)]
    strictness: StrictnessArgs,
    #[command(flatten)]
    view: ViewArgs,
}

pub fn run(context: &Context, args: &Args) -> Result<Exit> {
    if let Some(missing) = args.targets.iter().find(|target| !target.exists()) {
        return Err(Error::usage(format!("there is no file or folder at {}", missing.display())));
    }
    let mut context = context.clone();
    context.output.marks_stale = true;
    let context = &context;
    connection::block_on(async {
        let watcher = Watcher::connect(context, &args.view, None, false).await?;
        let settings = &context.settings;
        let session = Session {
            context,
            args,
            watcher: &watcher,
            folders: args.targets.iter().map(|target| suite::real(&settings.absolute(target))).collect(),
            own_folders: [settings.runs_root()?, settings.state_dir()?, settings.cache_dir()?]
                .map(|dir| suite::real(&dir)),
            tests: Vec::new(),
            due: BTreeSet::new(),
            running: None,
            standings: HashMap::new(),
            consents: HashMap::new(),
            notes_given: HashSet::new(),
        };
        session.run().await
    })
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Standing {
    Passing,
    Failing,
    /// Only the age of its recording is wrong.
    Stale,
}

struct Session<'a> {
    context: &'a Context,
    args: &'a Args,
    watcher: &'a Watcher<'a>,
    /// Where a new test may appear.
    folders: Vec<PathBuf>,
    /// What runs write.
    own_folders: [PathBuf; 3],
    tests: Vec<Test>,
    due: BTreeSet<PathBuf>,
    running: Option<(PathBuf, LocalBoxFuture<'a, Standing>)>,
    /// Each test's latest verdict.
    standings: HashMap<PathBuf, Standing>,
    /// Whether each test that spends may be started.
    consents: HashMap<PathBuf, bool>,
    notes_given: HashSet<Note>,
}

impl<'a> Session<'a> {
    async fn run(mut self) -> Result<Exit> {
        let (sender, mut changes) = tokio::sync::mpsc::unbounded_channel();
        self.find_tests()?;
        if self.tests.is_empty() {
            return Err(Error::usage("there is nothing to watch")
                .hint("Name a scenario or a cassette that needs no token, or pass --live."));
        }
        let listen = |session: &Self| {
            files::watch(session.tests.iter().flat_map(|test| &test.inputs).chain(&session.folders), sender.clone())
        };
        let (mut _listener, mut settled_at) = (listen(&self)?, None);
        loop {
            if self.running.is_none() && settled_at.is_none() {
                self.start_next();
            }
            tokio::select! {
                biased;
                () = self.watcher.interrupted() => return Ok(Exit::INTERRUPTED),
                Some(path) = changes.recv() => {
                    settled_at = self.take_change(&path).then(|| Instant::now() + SETTLE).or(settled_at);
                }
                Some(()) = OptionFuture::from(settled_at.map(sleep_until)) => {
                    self.find_tests().unwrap_or_else(|error| self.context.output.complain(&error));
                    (_listener, settled_at) = (listen(&self)?, None);
                }
                Some(standing) = OptionFuture::from(self.running.as_mut().map(|(_, run)| run)) => self.conclude(standing),
            }
        }
    }

    /// The error is for paid tests that lack consent. They are left out.
    fn find_tests(&mut self) -> Result<()> {
        let (finder, mut notes) = (Finder { settings: &self.context.settings, may_spend: self.args.live }, Vec::new());
        let mut tests = finder.tests(&self.args.targets, &mut notes);
        let consent = self.ask_to_spend(&tests);
        tests.retain(|test| !test.spends || self.consents.get(&test.file) == Some(&true));
        notes.retain(|note| self.notes_given.insert(note.clone()));
        self.context.output.notes(&notes);
        let [before, now] =
            [&self.tests, &tests].map(|tests| tests.iter().map(|test| &test.file).collect::<HashSet<_>>());
        self.due.extend(now.difference(&before).map(|file| file.to_path_buf()));
        self.due.retain(|file| now.contains(file));
        self.standings.retain(|file, _| now.contains(file));
        self.tests = tests;
        consent
    }

    fn ask_to_spend(&mut self, tests: &[Test]) -> Result<()> {
        // The nearest target comes first, since a file that is named needs no more consent.
        let mut targets = Vec::from_iter(&self.args.targets);
        targets.sort_by_key(|target| std::cmp::Reverse(target.components().count()));
        let mut outcome = Ok(());
        for target in targets {
            let is_new =
                |test: &&Test| test.spends && test.file.starts_with(target) && !self.consents.contains_key(&test.file);
            let paid: Vec<_> = tests.iter().filter(is_new).map(|test| &*test.file).collect();
            if !paid.is_empty() {
                let planned = spending::Planned::found_at(target, paid.iter().map(|file| (*file, true)), 1);
                let consent = self.args.spending.confirm(self.context, &planned);
                self.consents.extend(paid.iter().map(|file| (file.to_path_buf(), consent.is_ok())));
                outcome = outcome.and(consent);
            }
        }
        outcome
    }

    /// Says whether the change matters.
    fn take_change(&mut self, path: &Path) -> bool {
        if self.own_folders.iter().any(|dir| path.starts_with(dir)) {
            return false;
        }
        let is_affected =
            |test: &&Test| test.inputs.iter().any(|input| path.starts_with(input) || input.starts_with(path));
        let affected: Vec<_> = self.tests.iter().filter(is_affected).map(|test| test.file.clone()).collect();
        // Dropping a run's stream cancels it.
        if let Some((file, _)) = self.running.take_if(|(file, _)| affected.contains(file)) {
            self.say(&format!("{} is cancelled: {} changed", file.display(), path.display()));
        }
        let may_be_a_test =
            [".yaml", ".yml", CASSETTE_ENDING].iter().any(|ending| path.to_string_lossy().ends_with(ending));
        let matters = !affected.is_empty() || (may_be_a_test && self.folders.iter().any(|dir| path.starts_with(dir)));
        self.due.extend(affected);
        matters
    }

    fn start_next(&mut self) {
        let Some(test) = self.tests.iter().find(|test| self.due.contains(&test.file)).cloned() else { return };
        self.due.remove(&test.file);
        self.say(&format!(
            "{} {}",
            if matches!(test.kind, Kind::Run) { "running" } else { "rerunning" },
            test.file.display()
        ));
        self.running = Some((test.file.clone(), execute(self.context, self.args, self.watcher, test).boxed_local()));
    }

    fn conclude(&mut self, standing: Standing) {
        self.standings.extend(self.running.take().map(|(file, _)| (file, standing)));
        if self.due.is_empty() {
            let [passing, failing, stale] = [Standing::Passing, Standing::Failing, Standing::Stale]
                .map(|wanted| self.standings.values().filter(|standing| **standing == wanted).count());
            let stale = if stale > 0 { format!(", {stale} stale") } else { String::new() };
            self.say(&format!("{passing} passing, {failing} failing{stale}; waiting for changes"));
        }
    }

    fn say(&self, text: &str) {
        self.context.output.say(&format!("[watch] {}", line(text)));
    }
}

/// In JSON, each run prints an envelope on a line of its own.
async fn execute(context: &Context, args: &Args, watcher: &Watcher<'_>, test: Test) -> Standing {
    let rerun = match test.kind {
        Kind::Run => None,
        Kind::Rerun(source) => Some(v1::RerunOptions {
            assert_from: source.filter(|_| !args.strictness.recorded).map(|file| file.to_string_lossy().into()),
            ..args.strictness.options()
        }),
    };
    let attempt = async {
        let request = v1::RunRequest { rerun, ..args.view.request(context, &test.file)? };
        // The file may have lost its script since it was read.
        watcher.watch(if test.spends { request } else { without_credential(request) }).await
    };
    match attempt.await {
        Ok(result) => {
            let pass = result["verdict"]["pass"] == true;
            let failed = if footer::is_only_stale(&result) { Standing::Stale } else { Standing::Failing };
            context.output.results(pass, vec![result], json!({}));
            if pass { Standing::Passing } else { failed }
        }
        Err(error) => {
            context.output.failure(&error);
            Standing::Failing
        }
    }
}
