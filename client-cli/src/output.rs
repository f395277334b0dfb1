//! Envelopes on stdout, messages on stderr, and the one mapping from errors to exit codes.

use crate::terminal::write_err;
use crate::terminal::write_json;
use cowork_report::footer::Footer;
use cowork_report::text::Colour;
use cowork_report::text::Style;
use cowork_report::text::{block, defused, line};
use cowork_types::json::merged;
use cowork_types::json::to_value;
use cowork_types::report::{Case, Report};
use cowork_types::result::{FORMAT_OWNER, RunResult};
use cowork_types::scrub::Scrubber;
use cowork_types::settings::{Settings, Var};
use cowork_types::{Category, Error, Note, Result};
use indicatif::ProgressBar;
use serde::Serialize;
use serde_json::{Value, json};
use std::cell::RefCell;
use std::rc::Rc;

pub use cowork_report::VERSION;

#[derive(Debug, Clone, Copy, PartialEq, Eq, clap::ValueEnum)]
pub enum Format {
    Text,
    Json,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Exit(pub u8);

impl Exit {
    pub const OK: Self = Self(0);
    pub const FAILED: Self = Self(1);
    pub const REFUSED: Self = Self(2);
    pub const BOUNDARY: Self = Self(3);
    pub const INTERRUPTED: Self = Self(130);
    pub const TERMINATED: Self = Self(143);

    pub fn of(error: &Error) -> Self {
        if error.category == Category::Boundary { Self::BOUNDARY } else { Self::REFUSED }
    }

    pub fn passing(pass: bool) -> Self {
        if pass { Self::OK } else { Self::FAILED }
    }
}

/// Gathers a command's report while it runs, if one is wanted.
#[derive(Clone, Default)]
pub struct Ledger(pub Option<Rc<RefCell<Report>>>);

impl Ledger {
    pub fn enter(&self, case: impl FnOnce() -> Case) {
        self.edit(|report| report.cases.push(case()));
    }

    pub fn edit(&self, change: impl FnOnce(&mut Report)) {
        if let Some(report) = &self.0 {
            change(&mut report.borrow_mut());
        }
    }
}

#[derive(Clone)]
pub struct Output {
    pub is_json: bool,
    pub command: String,
    pub style: Style,
    pub scrubber: Scrubber,
    /// Shown as `~` when set.
    pub hidden_home: Option<String>,
    /// Hidden unless a batch shows it. Lines go above it.
    pub bar: ProgressBar,
    pub ledger: Ledger,
}

impl Output {
    /// Good enough to report that the command line is wrong, in the format that it asks for.
    pub fn before_parsing(command: Option<String>, is_json: Option<bool>) -> Self {
        Self {
            is_json: is_json.unwrap_or_else(crate::environment::asks_for_json),
            command: command.unwrap_or(FORMAT_OWNER.into()),
            style: Style::default(),
            scrubber: Scrubber::default(),
            hidden_home: None,
            bar: ProgressBar::hidden(),
            ledger: Ledger::default(),
        }
    }

    pub fn configure(&mut self, flag: Option<Format>, settings: &Settings) -> Result<()> {
        let default = match settings.get(Var::OutputFormat) {
            None | Some("text") => Format::Text,
            Some("json") => Format::Json,
            Some(other) => {
                return Err(Error::usage(format!(
                    "{} is {other:?}; it must be text or json",
                    Var::OutputFormat.name()
                )));
            }
        };
        self.is_json = flag.unwrap_or(default) == Format::Json;
        self.style.has_colour =
            crate::environment::allows_colour(&std::io::stderr()) && settings.get(Var::NoColor).is_none();
        self.scrubber = Scrubber::new(settings);
        Ok(())
    }

    /// A line for people. Whatever came from outside has been through [`line`] or [`block`].
    pub fn say(&self, text: &str) {
        self.write(&defused(text));
    }

    /// The same, in text mode only.
    pub fn tell(&self, text: &str) {
        if !self.is_json {
            self.say(text);
        }
    }

    pub fn tell_all(&self, lines: impl IntoIterator<Item = String>) {
        lines.into_iter().for_each(|text| self.tell(&text));
    }

    pub fn footer<'a>(&self, settings: &'a Settings) -> Footer<'a> {
        Footer { style: self.style, cwd: &settings.cwd, is_quiet: false, marks_stale: false }
    }

    fn write(&self, text: &str) {
        self.bar.suspend(|| match &self.hidden_home {
            Some(home) => write_err(&text.replace(home, "~")),
            None => write_err(text),
        })
    }

    pub fn note(&self, note: &Note) {
        let (level, message) = match note {
            Note::Notice(message) => ("notice", message),
            Note::Warning(message) => ("warning", message),
        };
        self.write(&format!("::{level}:: {}", line(&self.scrubber.text(message))));
    }

    /// Gives each of them once.
    pub fn notes(&self, notes: &[Note]) {
        let mut given = std::collections::HashSet::new();
        notes.iter().filter(|note| given.insert(*note)).for_each(|note| self.note(note));
    }

    /// Lets `work` add notes, and gives them however it ends.
    pub fn noting<T>(&self, work: impl FnOnce(&mut Vec<Note>) -> T) -> T {
        let mut notes = Vec::new();
        let outcome = work(&mut notes);
        self.notes(&notes);
        outcome
    }

    /// In JSON mode, prints the envelope with the fields of `payload`.
    pub fn envelope(&self, ok: bool, payload: impl Serialize) {
        if self.is_json {
            self.write_envelope(ok, [to_value(payload)]);
        }
    }

    fn write_envelope(&self, ok: bool, parts: impl IntoIterator<Item = Value>) {
        let frame = json!({"tool": FORMAT_OWNER, "version": VERSION, "command": self.command, "ok": ok});
        let mut envelope = merged(std::iter::once(frame).chain(parts));
        envelope.as_object_mut().map(|fields| fields.entry("error").or_insert(Value::Null));
        write_json(&envelope);
    }

    /// In JSON mode, prints the short frame that some commands have, with the fields of `payload`.
    pub fn own(&self, ok: bool, payload: impl Serialize) {
        if self.is_json {
            write_json(&merged([json!({"tool": FORMAT_OWNER, "command": self.command, "ok": ok}), to_value(payload)]));
        }
    }

    /// In JSON mode, prints the envelope of these results, with the fields of `extras`.
    pub fn results<'a>(&self, ok: bool, results: impl IntoIterator<Item = &'a RunResult>, extras: impl Serialize) {
        if self.is_json {
            let results = results.into_iter().map(cowork_report::envelope::result).collect::<Value>();
            self.write_envelope(ok, [Value::from_iter([("results", results)]), to_value(extras)]);
        }
    }

    pub fn failure(&self, error: &Error) -> Exit {
        self.failure_after(error, [], Value::Null)
    }

    /// Ends a batch on an error, and keeps the results of the runs that had finished.
    pub fn failure_after<'a>(
        &self,
        error: &Error,
        results: impl IntoIterator<Item = &'a RunResult>,
        extras: Value,
    ) -> Exit {
        let error = self.scrubber.error(error.clone());
        self.ledger.0.iter().for_each(|report| report.borrow_mut().error = Some(error.clone()));
        // Its stdout is a bare report or nothing.
        if self.is_json && self.command != "critique" {
            self.results(false, results, merged([extras, json!({"error": error})]));
        } else {
            self.complain(&error);
        }
        Exit::of(&error)
    }

    /// Tells a person of an error, in either format.
    pub fn complain(&self, error: &Error) {
        self.say(&format!("{} {}", self.style.paint(Colour::Red, "error:"), line(&error.message)));
        error.hint.iter().for_each(|hint| self.say(&block("  ", hint)));
    }
}
