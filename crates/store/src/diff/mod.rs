//! `diff`: what differs between two baselines, or two recordings.

pub mod baselines;
mod masks;
mod runs;

use crate::locate;
use crate::review::Recording;
use crate::run_dir::layout;
use cowork_plan::fs::{MAX_CONFIG_BYTES, MAX_RECORD_BYTES, read_text};
use cowork_types::json::{self, Fields};
use cowork_types::scrub::Scrubber;
use cowork_types::settings::Settings;
use cowork_types::views::diff::{BaselineDiff, Comparison, Diff};
use cowork_types::{Error, Note, Result};
use serde_json::Value;

const FRAME_TYPES: [&str; 6] = ["system", "assistant", "user", "result", "control_request", "control_response"];

pub struct Options<'a> {
    /// Hide ids, times and host paths.
    pub masks: bool,
    /// Applies to recordings, as they are read.
    pub scrubber: &'a Scrubber,
}

/// Each of `a` and `b` is a baseline, a cassette, or a run's id or folder.
pub fn compare(a: &str, b: &str, options: &Options, settings: &Settings, notes: &mut Vec<Note>) -> Result<Diff> {
    let mut open = |argument| Side::open(argument, options.scrubber, settings, notes);
    let comparison = match (open(a)?, open(b)?) {
        (Side::Baseline(a), Side::Baseline(b)) => {
            let entries = baselines::compare(&a, &b);
            Comparison::Baselines(BaselineDiff { identical: entries.is_empty(), entries })
        }
        (Side::Recording(a), Side::Recording(b)) => Comparison::Recordings(runs::compare(&a, &b, options.masks)),
        _ => {
            return Err(Error::usage(format!(
                "one of {a} and {b} is a baseline, and the other is a run or a cassette"
            )));
        }
    };
    Ok(Diff { a: a.into(), b: b.into(), comparison })
}

enum Side {
    Baseline(Value),
    Recording(Box<Recording>),
}

impl Side {
    fn open(argument: &str, scrubber: &Scrubber, settings: &Settings, notes: &mut Vec<Note>) -> Result<Self> {
        let path = settings.absolute(argument.as_ref());
        if path.is_file() {
            let text = read_text(&path, "the file", MAX_RECORD_BYTES)?;
            let document = match text.len() as u64 > MAX_CONFIG_BYTES {
                // Only a cassette or an event log is that large.
                true if text.lines().take(100).any(|line| json::has_text(line, "type")) => Value::Null,
                true => crate::cassette::document::read_document(&path)?,
                false => json::parse(&text).unwrap_or_default(),
            };
            if document["events"].is_array() && document.get("scenario").is_some() {
                return Self::of(Recording::of_cassette(argument, document, scrubber, settings, notes)?, argument);
            } else if document.is_object() && !document.text("type").is_some_and(|kind| FRAME_TYPES.contains(&kind)) {
                return Ok(Self::Baseline(document));
            }
        } else if let Err(no_run) = locate::run(argument, settings, &mut Vec::new()) {
            let unknown = |_| Error { message: format!("{}, and no baseline", no_run.message), ..no_run };
            return cowork_plan::baselines::find(argument, settings).map_err(unknown)?.document().map(Self::Baseline);
        }
        Self::of(Recording::open_scrubbed(argument, scrubber, settings, notes)?, argument)
    }

    fn of(recorded: Recording, argument: &str) -> Result<Self> {
        recorded.dir().map(layout::require_current).transpose().map_err(Error::into_usage)?;
        if recorded.events.is_empty() {
            return Err(Error::usage(format!(
                "{argument} holds no message of an agent's, so there is nothing to compare"
            )));
        }
        Ok(Self::Recording(recorded.into()))
    }
}
