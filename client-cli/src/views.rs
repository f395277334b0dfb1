//! Prints a view: as its JSON, or as the lines that `cowork_report::views` makes of it.

use crate::output::{Exit, Output};
use crate::terminal::write_out;
use clap::builder::{PossibleValue, PossibleValuesParser, TypedValueParser, ValueParser};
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
pub fn one_of<T: Copy + Send + Sync + 'static>(
    choices: impl IntoIterator<Item = (impl Into<PossibleValue>, T)>,
) -> ValueParser {
    let (names, values): (Vec<PossibleValue>, Vec<T>) = choices.into_iter().map(|(name, it)| (name.into(), it)).unzip();
    let parser = PossibleValuesParser::new(names.clone());
    let value = move |given: String| names.iter().position(|name| name.get_name() == given).map(|at| values[at]);
    parser.try_map(move |given| value(given).ok_or("it is unknown")).into()
}

pub fn one_with_help<T: Copy + Send + Sync + 'static>(choices: &[(&'static str, &'static str, T)]) -> ValueParser {
    one_of(choices.iter().map(|&(name, help, value)| (PossibleValue::new(name).help(help), value)))
}
