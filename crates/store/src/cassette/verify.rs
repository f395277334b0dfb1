//! `verify-cassettes`: is a cassette private, current, and still what its scenario asks for?

use super::document::read_document;
use super::privacy::{self, Allowed, Class};
use super::replay::Playback;
use super::staleness::{self, Checker};
use super::{Cassette, drift};
use cowork_plan::fingerprint::session;
use cowork_plan::fs::{MAX_CONFIG_BYTES, read_text};
use cowork_types::scrub::Scrubber;
use cowork_types::settings::Settings;
use cowork_types::text::listing;
use cowork_types::views::cassettes::{CassetteReport, Coverage, Margins, Verification};
use cowork_types::{Note, Result};
use cowork_verdict::margins;
use std::path::{Path, PathBuf};

pub struct Options<'a> {
    pub coverage: Coverage,
    pub allowed: Allowed,
    /// The session file of a cassette that has moved.
    pub session: Option<&'a Path>,
    pub shows_margins: bool,
}

/// Each pattern excuses one class, or all. The files hold patterns for all classes, one to a line.
pub fn allowed<'a>(patterns: impl IntoIterator<Item = (Option<Class>, &'a str)>, files: &[PathBuf]) -> Result<Allowed> {
    let mut allowed = Allowed::default();
    patterns.into_iter().try_for_each(|(class, source)| allowed.add(class, source))?;
    for file in files {
        let text = read_text(file, "the patterns file", MAX_CONFIG_BYTES)?;
        let mut sources = text.lines().map(str::trim).filter(|line| !line.is_empty() && !line.starts_with('#'));
        sources.try_for_each(|source| allowed.add(None, source))?;
    }
    Ok(allowed)
}

/// A finding may quote a secret, so the caller's are taken out.
pub fn all(files: &[PathBuf], options: Options, settings: &Settings, notes: &mut Vec<Note>) -> Verification {
    let Options { coverage, allowed, session, shows_margins } = options;
    let mut verifier = Verifier { coverage, allowed, checker: Checker::new(settings, session), settings };
    let (mut results, scrubber) =
        (Vec::from_iter(files.iter().map(|file| verifier.verify(file))), Scrubber::new(settings));
    results.iter_mut().for_each(|report| report.scrub(&scrubber));
    notes.append(&mut verifier.checker.notes);
    let measured = results.iter().filter(|report| !report.margins.is_empty() || report.error.is_some());
    let margins = measured.map(|report| Margins {
        file: report.file.clone(),
        rows: report.margins.clone(),
        error: report.error.clone(),
    });
    Verification { coverage, margins: shows_margins.then(|| margins.collect()), results }
}

struct Verifier<'a> {
    coverage: Coverage,
    allowed: Allowed,
    checker: Checker<'a>,
    settings: &'a Settings,
}

impl Verifier<'_> {
    fn verify(&mut self, file: &Path) -> CassetteReport {
        let mut report = CassetteReport { file: file.display().to_string(), ..CassetteReport::default() };
        report.error = self.examine(file, &mut report).err().map(|error| error.message);
        report
    }

    fn examine(&mut self, file: &Path, report: &mut CassetteReport) -> Result<()> {
        let document = read_document(file)?;
        if let Some(findings) = self.coverage.privacy.then(|| privacy::scan(&document)).flatten() {
            (report.findings, report.privacy_scanned) = (self.allowed.filter(findings), true);
        }
        let cassette = Cassette::from_document(file, document)?;
        report.version.extend(cassette.too_new_message());
        if self.coverage.staleness {
            for finding in self.checker.findings(&cassette) {
                (if finding.class.is_unverifiable() { &mut report.unverifiable } else { &mut report.staleness })
                    .push(finding.message);
            }
            self.compare_session(&cassette, report);
        }
        if self.coverage.scenario_drift {
            self.compare_scenario(&cassette, report);
        }
        let playback = Playback::new(&cassette)?;
        let remarks = staleness::remarks(&cassette, &playback.evidence).into_iter().filter(|_| self.coverage.staleness);
        report.notes.extend(remarks.map(str::to_owned));
        report.margins = margins::rows(&cassette.assertions, &playback.evidence);
        Ok(())
    }

    fn compare_session(&mut self, cassette: &Cassette, report: &mut CassetteReport) {
        let Some(recorded) = &cassette.data.session_fingerprint else { return };
        let has_moved = !self.checker.has_other_session()
            && drift::recorded_source(cassette).is_some_and(|source| !source.exists());
        let note = match self.checker.today(cassette) {
            Err(error) => format!("it cannot be compared: {error}"),
            Ok(today) if today.sources.is_inline => "an inline session has none to compare".into(),
            Ok(today) if session::digest(&today.sources.session) == *recorded => return,
            Ok(today) if session::matches_older_shape(&today.sources.session, recorded) => {
                "it matches, in an older form that covers neither `model` nor `projects`".into()
            }
            Ok(_) if has_moved => "it differs, but the cassette seems to have moved; pass --session".into(),
            Ok(_) => return report.staleness.push("the session file has changed since it was recorded".into()),
        };
        report.notes.push(format!("session-fingerprint: {note}"));
    }

    fn compare_scenario(&self, cassette: &Cassette, report: &mut CassetteReport) {
        let Some(source) = drift::source(cassette) else { return };
        let fields = match drift::load(cassette, &source.file) {
            Ok(file) => {
                let mut fields = drift::differences(cassette, &file, self.settings);
                let is_other =
                    !self.checker.has_other_session() && drift::names_other_session(cassette, &file, self.settings);
                fields.extend((is_other && !fields.contains(&"session")).then_some("session"));
                fields
            }
            Err(error) => return report.notes.push(format!("scenario-drift: its source does not load: {error}")),
        };
        let message = format!("{} differs from the recording in {}", source.file.display(), listing(&fields));
        match fields.is_empty() {
            true => {}
            false if source.is_found_by_name => {
                report.notes.push(format!("scenario-drift: {message}, but it was only found by its name"))
            }
            false => report.scenario_drift.push(message),
        }
    }
}
