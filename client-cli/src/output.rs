//! Envelopes on stdout, messages on stderr, and the one mapping from errors to exit codes.

use crate::report::Ledger;
use crate::terminal::write_err;
use cowork_report::text::Colour;
use cowork_report::text::Style;
use cowork_report::text::{block, defused, line};
use cowork_types::json::merged;
use cowork_types::result::{FORMAT_OWNER, provenance};
use cowork_types::scrub::Scrubber;
use cowork_types::settings::{Settings, Var};
use cowork_types::{Category, Error, Note, Result};
use indicatif::ProgressBar;
use serde_json::{Value, json};
use std::ffi::OsString;
use std::time::Duration;

pub const VERSION: &str = env!("CARGO_PKG_VERSION");
pub const HEARTBEAT_MS: u64 = 30_000;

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

    pub fn of(error: &Error) -> Self {
        if error.category == Category::Boundary { Self::BOUNDARY } else { Self::REFUSED }
    }

    pub fn passing(pass: bool) -> Self {
        if pass { Self::OK } else { Self::FAILED }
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
    /// How long a batch may be silent.
    pub heartbeat: Option<Duration>,
    /// Whether a run that fails only for a stale recording is shown as STALE, and not as FAIL.
    pub marks_stale: bool,
}

impl Output {
    /// Good enough to report that the command line is wrong, in the format that it asks for.
    pub fn before_parsing(words: &[OsString]) -> Self {
        let spaced = words.iter().zip(words.iter().skip(1).map(Some).chain([None]));
        let mut formats = spaced.filter_map(|(word, next)| match word.to_str()? {
            "--output-format" => next?.to_str(),
            word => word.strip_prefix("--output-format="),
        });
        let first = formats.next();
        Self {
            is_json: formats.last().or(first).map_or_else(crate::environment::asks_for_json, |format| format == "json"),
            command: crate::args::command_name(words).unwrap_or(FORMAT_OWNER.into()),
            style: Style::default(),
            scrubber: Scrubber::default(),
            hidden_home: None,
            bar: ProgressBar::hidden(),
            ledger: Ledger::default(),
            heartbeat: None,
            marks_stale: false,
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
        // A wrong value is refused by the first run, and is nothing to a command that starts none.
        let heartbeat = settings.duration(Var::Heartbeat, HEARTBEAT_MS).ok();
        self.heartbeat = heartbeat.filter(|_| settings.get(Var::NoHeartbeat).is_none());
        Ok(())
    }

    /// A line for people. Whatever came from outside has been through [`line`] or [`block`].
    pub fn say(&self, text: &str) {
        self.write(&defused(text));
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

    /// In JSON mode, prints the envelope with the fields of `payload`.
    pub fn envelope(&self, ok: bool, payload: Value) {
        if self.is_json {
            let mut envelope = json!({"tool": FORMAT_OWNER, "version": VERSION, "command": self.command, "ok": ok});
            let Value::Object(fields) = payload else { return };
            fields.into_iter().for_each(|(key, value)| envelope[key] = value);
            envelope["error"] = envelope["error"].take();
            crate::terminal::write_json(&envelope);
        }
    }

    /// In JSON mode, prints the short frame that some commands have, with the fields of `payload`.
    pub fn own(&self, ok: bool, payload: Value) {
        if self.is_json {
            crate::terminal::write_json(&merged([
                json!({"tool": FORMAT_OWNER, "command": self.command, "ok": ok}),
                payload,
            ]));
        }
    }

    /// The envelope of stored results, with any `extras`.
    pub fn results(&self, ok: bool, mut results: Vec<Value>, extras: Value) {
        results.iter_mut().for_each(|result| result["provenance"] = provenance(result));
        let fields = [("results".to_owned(), Value::Array(results))]
            .into_iter()
            .chain(extras.as_object().cloned().unwrap_or_default());
        self.envelope(ok, Value::Object(fields.collect()));
    }

    pub fn failure(&self, error: &Error) -> Exit {
        self.failure_after(error, Vec::new(), Value::Null)
    }

    /// Ends a batch on an error, and keeps the results of the runs that had finished.
    pub fn failure_after(&self, error: &Error, results: Vec<Value>, extras: Value) -> Exit {
        let error = self.scrubber.error(error.clone());
        self.ledger.fail(&error);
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
