//! Prints a view: as its JSON, or as the lines that `cowork_report::views` makes of it.

use crate::output::{Exit, Output};
use crate::terminal::write_out;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use cowork_types::Note;
use cowork_types::json::to_value;
use serde::Serialize;

impl Output {
    /// In text, on stderr.
    pub fn say_lines(&self, lines: &[String]) {
        lines.iter().filter(|_| !self.is_json).for_each(|line| self.say(line));
    }

    /// For a view that tells a person what was done. Its text goes to stderr.
    pub fn say_view<V: Serialize>(&self, ok: bool, view: &V, text: impl FnOnce(&V) -> Vec<String>) -> Exit {
        if self.is_json {
            self.envelope(ok, to_value(view))
        } else {
            self.say_lines(&text(view))
        }
        Exit::passing(ok)
    }

    /// The same, for a command whose JSON has the short frame.
    pub fn say_own_view<V: Serialize>(&self, ok: bool, view: &V, text: impl FnOnce(&V) -> Vec<String>) -> Exit {
        if self.is_json {
            self.own(ok, to_value(view))
        } else {
            self.say_lines(&text(view))
        }
        Exit::passing(ok)
    }

    /// For a view that is the data which was asked for. Its text goes to stdout.
    pub fn print_view<V: Serialize>(&self, ok: bool, view: &V, text: impl FnOnce(&V) -> Vec<String>) -> Exit {
        if self.is_json {
            self.envelope(ok, to_value(view))
        } else {
            write_lines(&text(view))
        }
        Exit::passing(ok)
    }

    /// Shows the notes that `work` leaves, whether or not it succeeds.
    pub fn with_notes<T>(&self, work: impl FnOnce(&mut Vec<Note>) -> T) -> T {
        let mut notes = Vec::new();
        let outcome = work(&mut notes);
        self.notes(&notes);
        outcome
    }
}

pub fn write_lines(lines: &[String]) {
    if !lines.is_empty() {
        write_out(&lines.join("\n"));
    }
}

/// Parses a flag into a library's type, which clap cannot derive a parser for.
pub fn one_of<T: Copy + Send + Sync + 'static, const N: usize>(
    choices: [(&'static str, T); N],
) -> impl TypedValueParser<Value = T> {
    let value = move |given: String| choices.iter().find(|(name, _)| *name == given).map(|(_, value)| *value);
    PossibleValuesParser::new(choices.map(|(name, _)| name)).try_map(move |given| value(given).ok_or("it is unknown"))
}
