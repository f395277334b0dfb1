//! What a GitHub Actions runner reads: workflow commands on stderr, and the file of the step's summary.

use super::{Case, Report, Standing, markdown};
use crate::Context;
use crate::terminal::write_err;
use cowork_plan::yaml::Document;
use cowork_report::text::line;
use cowork_types::Result;
use cowork_types::error::Context as _;
use cowork_types::json::Fields;
use cowork_types::settings::{Settings, Var};
use cowork_types::text::cut;
use std::io::Write;
use std::path::Path;

/// Only so that one message cannot fill the log.
const MAX_MESSAGE_CHARS: usize = 32_000;

pub fn is_watching(settings: &Settings) -> bool {
    settings.is(Var::GithubActions, "true")
}

pub struct Annotation<'a> {
    /// `error`, `warning` or `notice`
    pub level: &'a str,
    pub file: Option<&'a Path>,
    pub line: Option<u64>,
    pub title: &'a str,
    pub message: &'a str,
}

fn data(text: &str) -> String {
    cut(text, MAX_MESSAGE_CHARS).lines().map(|text| line(text).replace('%', "%25")).collect::<Vec<_>>().join("%0A")
}

fn property(name: &str, value: &str) -> String {
    format!("{name}={}", data(value).replace(':', "%3A").replace(',', "%2C"))
}

impl Annotation<'_> {
    /// The runner takes a file's path from the root of the checkout.
    pub fn show(&self, settings: &Settings) {
        let root = settings.get(Var::GithubWorkspace).map_or(&*settings.cwd, Path::new);
        let file =
            self.file.and_then(|file| Some(settings.absolute(file).strip_prefix(root).ok()?.to_str()?.to_owned()));
        let line = self.line.filter(|_| file.is_some()).map(|line| format!("line={line}"));
        let properties = [file.map(|file| property("file", &file)), line, Some(property("title", self.title))];
        let properties: Vec<_> = properties.into_iter().flatten().collect();
        write_err(&format!("::{} {}::{}", self.level, properties.join(","), data(self.message)));
    }
}

/// The line of the assertion that failed so, if the case came from a scenario file.
fn line_of(case: &Case, scenario: &Document, failure: &str) -> Option<u64> {
    let failed =
        case.result.list("assertions").iter().find(|entry| entry["pass"] == false && entry["message"] == failure)?;
    let index = scenario.value.list("assert").iter().position(|written| *written == failed["assertion"])?;
    Some(scenario.position(&cowork_types::input::strict::item_path("assert", index), false)?.0)
}

pub fn annotate_cases(context: &Context, report: &Report) {
    let level = if report.pass { "warning" } else { "error" };
    for case in &report.cases {
        let file = case.source.as_deref();
        for message in &case.caveats() {
            Annotation { level: "warning", file, line: None, title: &case.name, message }.show(&context.settings);
        }
        if case.standing() == Standing::Passed {
            continue;
        }
        let scenario =
            file.filter(|_| case.result["command"] == "run").and_then(|file| Document::load(file, "scenario").ok());
        let title = format!("{}: {}", case.name, case.standing().word());
        for message in &case.failures() {
            let line = scenario.as_ref().and_then(|scenario| line_of(case, scenario, message));
            Annotation { level, file, line, title: &title, message }.show(&context.settings);
        }
    }
}

pub fn append_summary(file: &Path, report: &Report) -> Result<()> {
    let appended = std::fs::File::options().create(true).append(true).open(file);
    appended.and_then(|mut summary| writeln!(summary, "{}", markdown::render(report))).cannot_path("append to", file)
}
