//! Replays a series of cassettes by the same rules.

use super::prepared::Prepared;
use super::reassert::{self, Choice};
use super::staleness::{self, Checker, Strictness};
use super::{Cassette, mutate};
use cowork_types::result::{Image, RunResult};
use cowork_types::settings::Settings;
use cowork_types::{Error, Note, Result};
use std::cell::OnceCell;
use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::mpsc::sync_channel;
use std::thread;

/// Each holds a whole cassette in memory.
const MAX_THREADS: usize = 4;

pub struct Options {
    pub assertions: Choice,
    pub strictness: Strictness,
    /// Stands in for the recorded session.
    pub session: Option<PathBuf>,
    pub mutation: Option<mutate::Options>,
    /// The assertions on disk are frozen into the cassette.
    pub writes: bool,
    /// Even if they fail.
    pub allows_failing: bool,
}

/// Looks up the sandbox's image, for a remark.
pub type ImageLookup = fn(&Settings) -> Option<Image>;

/// The result, and why the cassette was not written if it was to be.
pub type Replayed = Result<(RunResult, Option<Error>)>;

/// Replays several files at once, and calls `show` in their order. Returns how many each remark applies to.
pub fn replay_all(
    files: &[PathBuf],
    options: &Options,
    settings: &Settings,
    lookup: ImageLookup,
    mut show: impl FnMut(&Path, &[Note], Replayed),
) -> BTreeMap<String, usize> {
    let threads = thread::available_parallelism().map_or(1, usize::from).min(MAX_THREADS).min(files.len());
    thread::scope(|scope| {
        let start = |first| {
            let (sender, receiver) = sync_channel(2);
            scope.spawn(move || {
                let mut replayer = Replayer::new(options, settings, lookup);
                files[first..].iter().step_by(threads).try_for_each(|file| sender.send(replayer.step(file)).ok())
            });
            receiver
        };
        let others: Vec<_> = (1..threads).map(start).collect();
        let mut own = Replayer::new(options, settings, lookup);
        let (mut counts, mut given) = (BTreeMap::new(), HashSet::new());
        for (index, file) in files.iter().enumerate() {
            let mut step = match index % threads {
                0 => own.step(file),
                turn => others[turn - 1].recv().expect("a thread replays all of its files"),
            };
            step.notes.extend(step.session_notes.into_iter().filter(|note| given.insert(note.clone())));
            step.remarks.into_iter().for_each(|remark| *counts.entry(remark).or_default() += 1);
            show(file, &step.notes, step.replayed);
        }
        counts
    })
}

/// All that came of one file.
struct Step {
    replayed: Replayed,
    notes: Vec<Note>,
    /// Each thread finds these again.
    session_notes: Vec<Note>,
    remarks: Vec<String>,
}

pub struct Replayer<'a> {
    options: &'a Options,
    checker: Checker<'a>,
    lookup: ImageLookup,
    local_image: OnceCell<Option<Image>>,
}

impl<'a> Replayer<'a> {
    pub fn new(options: &'a Options, settings: &'a Settings, lookup: ImageLookup) -> Self {
        let checker = Checker::new(settings, options.session.as_deref());
        Self { options, checker, lookup, local_image: OnceCell::new() }
    }

    pub fn replay(&mut self, file: &Path, notes: &mut Vec<Note>) -> Replayed {
        let step = self.step(file);
        notes.extend(step.notes.into_iter().chain(step.session_notes));
        step.replayed
    }

    fn step(&mut self, file: &Path) -> Step {
        let (mut notes, mut remarks) = (Vec::new(), Vec::new());
        let replayed = Cassette::load(file).and_then(|cassette| self.judge(&cassette, &mut notes, &mut remarks));
        Step { replayed, notes, session_notes: std::mem::take(&mut self.checker.notes), remarks }
    }

    fn judge(&mut self, cassette: &Cassette, notes: &mut Vec<Note>, remarks: &mut Vec<String>) -> Replayed {
        let (options, settings) = (self.options, self.checker.settings);
        if options.session.is_some() && cassette.session_file(None, settings)?.is_none() {
            return Err(Error::usage(format!(
                "--session: {} was recorded with an inline session",
                cassette.file.display()
            )));
        }
        let mut prepared = Prepared::new(cassette, &options.assertions, options.strictness, &mut self.checker, notes)?;
        let drift =
            staleness::image_drift(cassette, || self.local_image.get_or_init(|| (self.lookup)(settings)).clone());
        remarks.extend(staleness::remarks(cassette, &prepared.playback.evidence).into_iter().map(str::to_owned));
        remarks.extend(drift);
        let mutation =
            options.mutation.as_ref().map(|wanted| mutate::run(&mut prepared.playback, &prepared.wanted, wanted));
        let source = options.writes.then(|| prepared.source.clone()).flatten();
        let result = RunResult { mutation, ..prepared.judge(notes) };

        let file = cassette.file.display();
        let written = source.map(|source| match result.verdict.pass || options.allows_failing {
            true => reassert::write(cassette, &source, settings, notes),
            false => Err(Error::usage(format!("{file} is not rewritten, because it would fail"))
                .hint("Pass --allow-failing to write it anyway.")),
        });
        if let Some(Ok(is_changed)) = written {
            notes.push(Note::Notice(format!(
                "{file} {}",
                if is_changed { "now holds these assertions" } else { "holds these assertions already" }
            )));
        }
        Ok((result, written.and_then(Result::err)))
    }
}
