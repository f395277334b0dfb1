//! The reports that a command writes beside its output: JUnit, Markdown, a page, and what GitHub Actions reads.

use crate::Context;
use crate::output::{Exit, Ledger};
use crate::terminal::write_err;
use cowork_plan::fs::{check_replaceable, head, is_stream, real_path, write_output};
use cowork_report::{github, html, junit, markdown};
use cowork_types::error::Context as _;
use cowork_types::report::Report;
use cowork_types::settings::Var;
use cowork_types::{Error, Note, Result};
use std::cell::RefCell;
use std::collections::HashSet;
use std::io::Write;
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

fn append_summary(file: &Path, report: &Report, cwd: &Path) -> Result<()> {
    let appended = std::fs::File::options().create(true).append(true).open(file);
    appended
        .and_then(|mut summary| writeln!(summary, "{}", markdown::render(report, cwd)))
        .cannot_path("append to", file)
}

impl Files {
    pub fn paths(&self) -> impl Iterator<Item = &PathBuf> {
        [&self.html, &self.junit, &self.markdown].into_iter().flatten()
    }

    pub fn write(&self, Context { settings, output, .. }: &Context, report: &Report) -> Result<()> {
        let details = |recording: &str| cowork_store::report::details(recording, settings);
        self.junit.iter().try_for_each(|file| write_output(file, &junit::render(report, &settings.cwd)?))?;
        self.markdown.iter().try_for_each(|file| write_output(file, &markdown::render(report, &settings.cwd)))?;
        self.html
            .iter()
            .try_for_each(|file| write_output(file, &html::render(report, &settings.cwd, &output.scrubber, &details)))
    }

    /// Before anything is spent. An earlier report must not outlive a command that is killed.
    pub fn clear(&self, context: &Context) -> Result<()> {
        self.clear_each(context, self.paths())
    }

    pub fn clear_each<'a>(&self, context: &Context, paths: impl Iterator<Item = &'a PathBuf>) -> Result<()> {
        let (files, mut taken) = (Vec::from_iter(paths.filter(|file| !is_stream(file))), HashSet::new());
        for file in &files {
            check_replaceable(file, "report", self.force, |file| cowork_report::is_report(&head(file, 1024)))?;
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
        let Context { output, settings, .. } = &context;
        let exit = command(&context).unwrap_or_else(|error| output.failure(&error));
        let report = Report { command: output.command.clone(), pass: exit == Exit::OK, ..gathered.take() }.settled();
        if is_on_github {
            github::annotations(&report, settings).iter().for_each(|annotation| write_err(annotation));
        }
        // A program that asks for JSON does its own reporting.
        let has_summary = is_on_github
            && !output.is_json
            && (!report.cases.is_empty() || report.check.is_some() || report.eval.is_some());
        let summary = settings.get(Var::GithubStepSummary).filter(|_| has_summary);
        if let Some(Err(error)) = summary.map(|file| append_summary(file.as_ref(), &report, &context.settings.cwd)) {
            output.note(&Note::Warning(error.message));
        }
        let written = self.write(&context, &report).inspect_err(|error| output.complain(error));
        Ok(if written.is_ok() { exit } else { exit.max(Exit::REFUSED) })
    }
}
