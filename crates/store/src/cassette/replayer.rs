//! Replays a series of cassettes by the same rules.

use super::prepared::Prepared;
use super::reassert::{self, Choice};
use super::staleness::{self, Checker, Strictness};
use super::{Cassette, mutate};
use cowork_types::result::{Image, RunResult};
use cowork_types::settings::Settings;
use cowork_types::{Error, Note, Result};
use std::cell::OnceCell;
use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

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

pub struct Replayer<'a> {
    options: &'a Options,
    checker: Checker<'a>,
    lookup: ImageLookup,
    local_image: OnceCell<Option<Image>>,
    /// How many cassettes each remark applies to.
    pub remarks: BTreeMap<String, usize>,
}

impl<'a> Replayer<'a> {
    pub fn new(options: &'a Options, settings: &'a Settings, lookup: ImageLookup) -> Self {
        let checker = Checker::new(settings, options.session.as_deref());
        Self { options, checker, lookup, local_image: OnceCell::new(), remarks: BTreeMap::new() }
    }

    /// The result, and why the cassette was not written if it was to be.
    pub fn replay(&mut self, file: &Path, notes: &mut Vec<Note>) -> Result<(RunResult, Option<Error>)> {
        let judged = Cassette::load(file).and_then(|cassette| self.judge(&cassette, notes));
        notes.append(&mut self.checker.notes);
        judged
    }

    fn judge(&mut self, cassette: &Cassette, notes: &mut Vec<Note>) -> Result<(RunResult, Option<Error>)> {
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
        for remark in
            staleness::remarks(cassette, &prepared.playback.evidence).into_iter().map(str::to_owned).chain(drift)
        {
            *self.remarks.entry(remark).or_default() += 1;
        }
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
