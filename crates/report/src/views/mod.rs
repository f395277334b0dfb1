//! The text of each of `cowork_types::views`, as lines that are safe to print.

pub mod analysis;
pub mod baselines;
pub mod cassettes;
pub mod check;
pub mod checkup;
pub mod daemon;
pub mod diff;
pub mod dry_run;
pub mod init;
pub mod inspect;
pub mod lint;
pub mod progress;
pub mod stats;
pub mod status;
pub mod toolchain;
pub mod trace;
pub mod upkeep;

use crate::text::{Table, block, line};
use serde::Serialize;
use serde_json::Value;

/// One value on one line, with a dash for none.
fn cell(value: impl Serialize) -> String {
    match cowork_types::json::to_value(value) {
        Value::Null => "-".into(),
        Value::String(text) => line(&text),
        Value::Number(number) if number.is_f64() => format!("{:.4}", number.as_f64().unwrap_or_default()),
        other => line(&other.to_string()),
    }
}

/// The lines to put below a heading, each behind a bar. Empty if there is no text.
fn quoted(text: Option<&str>) -> String {
    text.filter(|text| !text.is_empty()).map(|text| format!("\n{}", block("    | ", text))).unwrap_or_default()
}

/// The cells have been through [`line`].
fn table<H: ToString>(headings: &[H], rows: impl IntoIterator<Item = Vec<String>>) -> Vec<String> {
    let rows = Vec::from_iter([headings.iter().map(H::to_string).collect()].into_iter().chain(rows));
    Table::default().render(&rows).lines().map(str::to_owned).collect()
}

fn lines(texts: impl IntoIterator<Item = String>) -> Vec<String> {
    texts.into_iter().map(|text| line(&text)).collect()
}
