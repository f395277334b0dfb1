//! CSV files as people and spreadsheets save them. None is ever corrupt.

mod numbers;
mod records;
mod separator;

#[cfg(test)]
mod tests;

use crate::grid::{Grid, is_error};
use crate::limits::{Budget, Result};
use cowork_types::document::Unreadable::Unknown;
use cowork_types::document::{Cell, Document, Sheet};
use encoding_rs::{UTF_8, WINDOWS_1252};
use numbers::{Mark, Marks, Readings};
use records::{Fields, Quoting};

/// The columns past a spreadsheet's last share one note of their decimal marks.
const MAX_NOTED_COLUMN: u32 = 16_384;

pub fn read(bytes: &[u8], extension: &str, budget: &Budget) -> Result<Document> {
    // A byte order mark overrides either.
    let (text, ..) = if str::from_utf8(bytes).is_ok() { UTF_8 } else { WINDOWS_1252 }.decode(bytes);
    if text.contains('\0') {
        return Err(Unknown("it is not text, or is UTF-16 with no byte order mark".into()));
    }
    let text = text.trim_start_matches('\u{FEFF}').trim_end_matches('\x1A');
    let (separator, text) = match stated_separator(text) {
        Some(stated) => stated,
        None => (separator::choose(text, if extension == "tsv" { b'\t' } else { b',' })?, text),
    };
    let (mut grid, mut numerals) = (Grid::new(budget), Numerals::default());
    let (mut row, mut column) = (1, 1);
    for (index, field) in Fields::new(text, separator).enumerate() {
        if field.quoting == Quoting::Unclosed {
            return Err(Unknown(format!("a quote in row {row} is never closed")));
        }
        if index % 4096 == 0 {
            budget.check_time()?;
        }
        // People type a space after a separator. Only quotes show that one is meant.
        let text = if field.quoting == Quoting::None { field.text.trim_ascii() } else { &field.text };
        if !text.trim_ascii().is_empty() {
            grid.put(row, column, numerals.cell(text.into(), column))?;
        }
        (row, column) = if field.ends_row { (row + 1, 1) } else { (row, column + 1) };
    }
    let mut sheet = grid.into_sheet(String::new());
    numerals.settle(&mut sheet, separator);
    Ok(Document { sheets: vec![sheet], ..Document::default() })
}

/// From a first line such as `sep=;`. Also returns the text below that line.
fn stated_separator(text: &str) -> Option<(u8, &str)> {
    let (line, rest) = text.split_at(text.find(['\r', '\n']).unwrap_or(text.len()));
    let (key, value) = line.trim_matches('"').split_at_checked(4)?;
    let separator = value.bytes().next().filter(|first| first.is_ascii() && key.eq_ignore_ascii_case("sep="))?;
    let rest = rest.strip_prefix("\r\n").or(rest.get(1..)).unwrap_or_default();
    value.bytes().all(|byte| byte == separator || byte == b' ').then_some((separator, rest))
}

/// Reads numbers. One such as `1,234` stays text until the other fields have shown the decimal mark.
#[derive(Default)]
struct Numerals {
    in_file: Marks,
    in_columns: Vec<Marks>,
    has_unsettled: bool,
}

impl Numerals {
    fn cell(&mut self, text: String, column: u32) -> Cell {
        if is_error(text.trim_ascii()) {
            return Cell::Error { error: text.trim_ascii().into() };
        }
        let Readings { with_point, with_comma } = Readings::of(&text);
        let (number, mark) = match (with_point, with_comma) {
            (None, None) => return Cell::Text(text),
            (Some(number), Some(same)) if number == same => return Cell::Numeral { text, number },
            (Some(number), None) => (number, Mark::Point),
            // With no comma it may as well be an address, such as `192.168.100.200`.
            (None, Some(number)) if text.contains(',') => (number, Mark::Comma),
            _ => {
                self.has_unsettled = true;
                return Cell::Text(text);
            }
        };
        let column = column.min(MAX_NOTED_COLUMN) as usize;
        self.in_columns.resize(self.in_columns.len().max(column + 1), Marks::default());
        self.in_columns[column].note(mark);
        self.in_file.note(mark);
        Cell::Numeral { text, number }
    }

    fn settle(&self, sheet: &mut Sheet, separator: u8) {
        for (column, cell) in sheet.rows.iter_mut().filter(|_| self.has_unsettled).flat_map(|row| &mut row.1) {
            let Cell::Text(text) = cell else { continue };
            let in_column = self.in_columns.get((*column).min(MAX_NOTED_COLUMN) as usize).and_then(|it| it.only());
            // Semicolons and tabs are too weak a sign to make `1.234` or `1,234` a thousand.
            let by_separator = || match (separator, text.contains(',')) {
                _ if self.in_file.is_mixed() => None,
                (b';', has_comma) => has_comma.then_some(Mark::Comma),
                (b',', _) | (_, false) => Some(Mark::Point),
                _ => None,
            };
            let mark = in_column.or(self.in_file.only()).or_else(by_separator);
            if let Some(number) = mark.and_then(|mark| Readings::of(text).with(mark)) {
                *cell = Cell::Numeral { text: std::mem::take(text), number };
            }
        }
    }
}
