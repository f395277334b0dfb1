//! `verify-cassettes`: is a cassette private, current, and still what its scenario asks for?

use super::document::read_document;
use super::privacy::{self, Allowed, Class, Finding};
use super::replay::Playback;
use super::staleness::{self, Checker};
use super::{Cassette, drift};
use cowork_plan::fingerprint::session;
use cowork_plan::scenario_file::ScenarioFile;
use cowork_types::Result;
use cowork_types::settings::Settings;
use cowork_types::text::listing;
use cowork_verdict::margins;
use schemars::JsonSchema;
use serde::Serialize;
use std::path::Path;

/// Which checks are made.
#[derive(Debug, Clone, Copy, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Coverage {
    pub privacy: bool,
    pub staleness: bool,
    pub scenario_drift: bool,
}

#[serde_with::skip_serializing_none]
#[derive(Debug, Default, Serialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "CassetteReport")]
pub struct Report {
    pub file: String,
    pub findings: Vec<Finding>,
    pub staleness: Vec<String>,
    pub unverifiable: Vec<String>,
    pub notes: Vec<String>,
    pub version: Vec<String>,
    pub scenario_drift: Vec<String>,
    pub privacy_scanned: bool,
    pub error: Option<String>,
    #[serde(skip)]
    pub margins: Vec<margins::Row>,
}

impl Report {
    pub fn has_problem(&self) -> bool {
        !self.staleness.is_empty()
            || !self.scenario_drift.is_empty()
            || self.findings.iter().any(|finding| finding.class != Class::Unscanned)
    }

    pub fn is_unverified(&self) -> bool {
        !self.unverifiable.is_empty() || !self.version.is_empty() || self.error.is_some()
    }
}

pub struct Verifier<'a> {
    pub coverage: Coverage,
    pub allowed: Allowed,
    pub checker: Checker<'a>,
    pub settings: &'a Settings,
}

impl Verifier<'_> {
    pub fn verify(&mut self, file: &Path) -> Report {
        let mut report = Report { file: file.display().to_string(), ..Report::default() };
        report.error = self.examine(file, &mut report).err().map(|error| error.message);
        report
    }

    fn examine(&mut self, file: &Path, report: &mut Report) -> Result<()> {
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

    fn compare_session(&mut self, cassette: &Cassette, report: &mut Report) {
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

    fn compare_scenario(&self, cassette: &Cassette, report: &mut Report) {
        let Some(source) = drift::source(cassette) else { return };
        let fields = match ScenarioFile::load(&source.file) {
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
