//! The workflow commands that a GitHub Actions runner reads.

use crate::eval::verdicts;
use crate::text::line;
use cowork_types::report::Report;
use cowork_types::result::Outcome;
use cowork_types::settings::{Settings, Var};
use cowork_types::text::cut;
use cowork_types::views::lint::{Finding, Severity};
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
    pub fn render(&self, settings: &Settings) -> String {
        let root = settings.get(Var::GithubWorkspace).map_or(&*settings.cwd, Path::new);
        let file =
            self.file.and_then(|file| Some(settings.absolute(file).strip_prefix(root).ok()?.to_str()?.to_owned()));
        let line = self.line.filter(|_| file.is_some()).map(|line| format!("line={line}"));
        let properties = [file.map(|file| property("file", &file)), line, Some(property("title", self.title))];
        let properties: Vec<_> = properties.into_iter().flatten().collect();
        format!("::{} {}::{}", self.level, properties.join(","), data(self.message))
    }
}

pub fn annotations(report: &Report, settings: &Settings) -> Vec<String> {
    let (level, mut lines) = (if report.pass { "warning" } else { "error" }, Vec::new());
    for case in &report.cases {
        let (file, title) = (case.source.as_deref(), format!("{}: {}", case.name, case.outcome().word()));
        for message in &case.caveats() {
            lines.push(Annotation { level: "warning", file, line: None, title: &case.name, message }.render(settings));
        }
        for (message, at) in case.failures().iter().filter(|_| case.outcome() != Outcome::Passed) {
            let (file, line) = (at.map(|at| at.file.as_ref()).or(file), at.map(|at| at.line));
            lines.push(Annotation { level, file, line, title: &title, message }.render(settings));
        }
    }
    for verdict in report.eval.iter().flat_map(|eval| verdicts(eval)).filter(|it| it.outcome != Outcome::Passed) {
        let (title, message) = (&format!("{}: {}", verdict.name, verdict.outcome.word()), &verdict.words);
        lines.push(Annotation { level, file: verdict.file, line: None, title, message }.render(settings));
    }
    let findings = report.check.iter().flat_map(|check| &check.findings).filter(|it| it.severity != Severity::Info);
    let open = report.check.iter().flat_map(|check| &check.not_checked);
    lines.extend(findings.chain(open).map(|finding| of_finding(finding, settings)));
    lines
}

pub fn of_finding(Finding { severity, rule, message, fix, file, line, .. }: &Finding, settings: &Settings) -> String {
    let level = match severity {
        Severity::Error => "error",
        Severity::Warn => "warning",
        Severity::Info => "notice",
    };
    let message = &format!("{message}\n{fix}");
    Annotation { level, file: Some(file.as_ref()), line: *line, title: rule, message }.render(settings)
}
