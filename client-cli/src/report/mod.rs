//! Reports for CI and for people: JUnit, Markdown, GitHub's annotations, and a page. All read the stored results.

mod case;
mod envelope;
pub mod github;
mod html;
mod junit;
mod markdown;

pub use case::{Case, Standing};

use crate::Context;
use crate::output::Exit;
use cowork_plan::fs::{check_replaceable, head, is_stream, real_path, write_output};
use cowork_types::error::Context as _;
use cowork_types::settings::Var;
use cowork_types::{Error, Note, Result};
use serde_json::Value;
use std::cell::RefCell;
use std::collections::HashMap;
use std::collections::HashSet;
use std::path::{Path, PathBuf};
use std::rc::Rc;

#[derive(clap::Args)]
#[group(id = "report_files", multiple = true)]
#[command(next_help_heading = "Reports")]
pub struct Files {
    /// Write one self-contained page: verdicts, evidence, a timeline and artifacts
    #[arg(long, value_name = "FILE")]
    pub html: Option<PathBuf>,
    /// Write JUnit XML
    #[arg(long, value_name = "FILE")]
    junit: Option<PathBuf>,
    /// Write a summary in Markdown
    #[arg(long, value_name = "FILE")]
    markdown: Option<PathBuf>,
    /// Let a report replace a file that is no earlier report
    #[arg(long)]
    force: bool,
}

#[derive(Default)]
pub struct Report {
    pub command: String,
    /// The command's own verdict, which a pass rate or a cut matrix can set against its cases'.
    pub pass: bool,
    pub cases: Vec<Case>,
    /// What refused or ended the command.
    pub error: Option<Error>,
    /// Of the linters, as an envelope has them.
    pub findings: Vec<Value>,
}

/// Gathers a command's report while it runs, if one is wanted.
#[derive(Clone, Default)]
pub struct Ledger(Option<Rc<RefCell<Report>>>);

impl Ledger {
    pub fn enter(&self, case: impl FnOnce() -> Case) {
        if let Some(report) = &self.0 {
            report.borrow_mut().cases.push(case());
        }
    }

    pub fn fail(&self, error: &Error) {
        self.0.iter().for_each(|report| report.borrow_mut().error = Some(error.clone()));
    }
}

impl Report {
    /// Makes names unique, and gives a failure that no case accounts for a case of its own, so that no reader sees all green.
    pub fn settled(mut self) -> Self {
        self.cases.sort_by_key(|case| case.order);
        let mut seen = HashMap::<String, usize>::new();
        for case in &mut self.cases {
            let count = seen.entry(case.name.clone()).or_default();
            *count += 1;
            if *count > 1 {
                case.name = format!("{} #{count}", case.name);
            }
        }
        let is_told =
            |error: &Error| self.cases.iter().flat_map(Case::failures).any(|why| why.contains(&error.message));
        let is_green = self.cases.iter().all(|case| case.standing() == Standing::Passed) && self.findings.is_empty();
        let unexplained = || Error::runtime("the command failed as a whole; its output says why");
        let error = self.error.take().filter(|error| !is_told(error)).or((!self.pass && is_green).then(unexplained));
        self.cases.extend(error.map(|error| Case::new(format!("cowork {}", self.command), Value::Null).stopped(error)));
        self
    }

    /// Such as `3 passed, 1 failed`.
    fn tally(&self) -> String {
        let counted = Standing::ALL.into_iter().map(|standing| (self.count(standing), standing));
        let parts = counted.filter(|(count, _)| *count > 0).map(|(count, kind)| format!("{count} {}", kind.word()));
        let skipped = self.cases.iter().map(|case| crate::footer::skipped(&case.result)).fold(0, u64::saturating_add);
        let skipped = (skipped > 0).then(|| format!("{skipped} check(s) skipped"));
        let findings = (!self.findings.is_empty()).then(|| format!("{} finding(s)", self.findings.len()));
        parts.chain(skipped).chain(findings).collect::<Vec<_>>().join(", ")
    }

    fn count(&self, standing: Standing) -> usize {
        self.cases.iter().filter(|case| case.standing() == standing).count()
    }
}

fn is_report(file: &Path) -> bool {
    let head = head(file, 1024);
    junit::is_report(&head) || markdown::is_report(&head) || html::is_report(&head)
}

impl Files {
    pub fn paths(&self) -> impl Iterator<Item = &PathBuf> {
        [&self.html, &self.junit, &self.markdown].into_iter().flatten()
    }

    pub fn write(&self, context: &Context, report: &Report) -> Result<()> {
        let write = |file: &Option<PathBuf>, render: &dyn Fn() -> Result<String>| {
            file.iter().try_for_each(|file| write_output(file, &render()?))
        };
        write(&self.junit, &|| junit::render(report))?;
        write(&self.markdown, &|| Ok(markdown::render(report)))?;
        write(&self.html, &|| Ok(html::render(report, context)))
    }

    /// Before anything is spent. An earlier report must not outlive a command that is killed.
    pub fn clear(&self, context: &Context) -> Result<()> {
        let (files, mut taken) = (Vec::from_iter(self.paths().filter(|file| !is_stream(file))), HashSet::new());
        for file in &files {
            check_replaceable(file, "report", self.force, is_report)?;
            let absolute = context.settings.absolute(file);
            if !taken.insert(real_path(&absolute).unwrap_or(absolute)) {
                return Err(Error::usage(format!("two reports would both be written to {}", file.display()))
                    .hint("Give each its own file."));
            }
        }
        let clear = |file: &Path| {
            file.parent().map_or(Ok(()), std::fs::create_dir_all)?;
            if file.is_symlink() {
                return std::fs::write(file, "");
            }
            // Opening it proves that it can be written.
            std::fs::File::options().create(true).append(true).open(file).and_then(|_| std::fs::remove_file(file))
        };
        files.iter().try_for_each(|file| clear(file).cannot_path("write a report to", file))
    }

    /// Runs a command, and reports on it however it ends.
    pub fn around(&self, context: &Context, command: impl FnOnce(&Context) -> Result<Exit>) -> Result<Exit> {
        let is_on_github = github::is_watching(&context.settings);
        if self.paths().next().is_none() && !is_on_github {
            return command(context);
        }
        self.clear(context)?;
        let (gathered, mut context) = (Rc::new(RefCell::default()), context.clone());
        context.output.ledger = Ledger(Some(Rc::clone(&gathered)));
        let output = &context.output;
        let exit = command(&context).unwrap_or_else(|error| output.failure(&error));
        let report = Report { command: output.command.clone(), pass: exit == Exit::OK, ..gathered.take() }.settled();
        if is_on_github {
            github::annotate_cases(&context, &report);
        }
        // A program that asks for JSON does its own reporting.
        let has_summary = is_on_github && !output.is_json && !report.cases.is_empty();
        let summary = context.settings.get(Var::GithubStepSummary).filter(|_| has_summary);
        if let Some(Err(error)) = summary.map(|file| github::append_summary(file.as_ref(), &report)) {
            output.note(&Note::Warning(error.message));
        }
        Ok(self.write(&context, &report).map_or_else(
            |error| {
                output.complain(&error);
                exit.max(Exit::REFUSED)
            },
            |()| exit,
        ))
    }
}
