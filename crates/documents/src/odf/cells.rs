//! The cells of one sheet of an OpenDocument spreadsheet.

use crate::grid::{Grid, is_error};
use crate::limits::{self, Budget, MAX_CELLS, Result, append};
use crate::xml::{self, Tag};
use cowork_types::document::{Cell, Sheet};
use jiff::SignedDuration;
use std::mem::take;

#[derive(Default)]
struct OpenCell {
    repeats: u32,
    /// What its attributes give. Without that, its paragraphs are its value.
    value: Option<Cell>,
    has_type: bool,
    is_error: bool,
    has_paragraph: bool,
    has_formula: bool,
}

pub struct Cells<'a> {
    name: String,
    grid: Grid<'a>,
    /// The numbers of the current row and cell, or of the next.
    row: u32,
    column: u32,
    row_repeats: u32,
    cell: OpenCell,
    text: String,
    formula: String,
}

/// From a duration such as `PT09H30M00S`.
fn clock(duration: &str) -> Option<String> {
    let seconds = duration.parse::<SignedDuration>().ok()?.as_secs_f64().round();
    let (sign, seconds) = (if seconds < 0.0 { "-" } else { "" }, seconds.abs() as u64);
    Some(format!("{sign}{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60))
}

fn stored_value(tag: &Tag, kind: &[u8]) -> Option<Cell> {
    match kind {
        b"float" | b"percentage" | b"currency" => {
            tag.get("value")?.trim_ascii().parse().ok().filter(|number: &f64| number.is_finite()).map(Cell::Number)
        }
        b"boolean" => tag.flag("boolean-value").map(Cell::Bool),
        b"date" => tag.get("date-value")?.split(['.', 'Z']).next().map(|date| Cell::Text(date.into())),
        b"time" => clock(&tag.get("time-value")?).map(Cell::Text),
        _ => tag.get("string-value").map(|text| Cell::Text(text.into())),
    }
}

impl<'a> Cells<'a> {
    pub fn new(name: String, budget: &'a Budget) -> Self {
        let (cell, text, formula) = Default::default();
        Self { name, grid: Grid::new(budget), row: 1, column: 1, row_repeats: 1, cell, text, formula }
    }

    pub fn open_row(&mut self, tag: &Tag) {
        (self.column, self.row_repeats) = (1, tag.count("number-rows-repeated").unwrap_or(1).max(1));
    }

    pub fn close_row(&mut self) -> Result<()> {
        self.grid.repeat_row(self.row, self.row_repeats - 1)?;
        self.row = self.row.saturating_add(self.row_repeats);
        Ok(())
    }

    pub fn open_cell(&mut self, tag: &Tag) -> Result<()> {
        self.cell = OpenCell { repeats: 1, ..OpenCell::default() };
        self.text.clear();
        for attribute in tag.attributes() {
            match attribute {
                // LibreOffice writes the type twice, and marks an error only in its own attribute.
                (b"value-type", b"error") => self.cell.is_error = true,
                (b"value-type", kind) if !self.cell.has_type => {
                    (self.cell.has_type, self.cell.value) = (true, stored_value(tag, kind));
                }
                (b"number-columns-repeated", count) => self.cell.repeats = xml::count(count).unwrap_or(1).max(1),
                (b"formula", formula) => {
                    self.cell.has_formula = true;
                    self.formula.clear();
                    append(&mut self.formula, &tag.unescape(formula).unwrap_or_default())?;
                }
                _ => {}
            }
        }
        Ok(())
    }

    pub fn open_paragraph(&mut self) -> Result<()> {
        if std::mem::replace(&mut self.cell.has_paragraph, true) { self.push("\n") } else { Ok(()) }
    }

    pub fn push(&mut self, text: &str) -> Result<()> {
        append(&mut self.text, text)
    }

    pub fn close_cell(&mut self) -> Result<()> {
        let OpenCell { repeats, value, is_error: is_marked, has_paragraph, has_formula, .. } = take(&mut self.cell);
        let cell = match value {
            _ if is_marked || has_formula && is_error(&self.text) => Some(Cell::Error { error: self.text.clone() }),
            Some(value) if value != Cell::Text(String::new()) => Some(value),
            _ if !self.text.is_empty() => Some(Cell::Text(self.text.clone())),
            None if has_formula && !has_paragraph => {
                // What comes before the `=` names the formula's language.
                let formula = self.formula.split_once(":=").map_or(self.formula.trim_start_matches('='), |it| it.1);
                Some(Cell::Uncalculated { formula: format!("={formula}") })
            }
            _ => None,
        };
        let columns = self.column..self.column.saturating_add(repeats);
        self.column = columns.end;
        let Some(cell) = cell else { return Ok(()) };
        if u64::from(repeats) > MAX_CELLS {
            return Err(limits::too_many_cells());
        }
        let copies = std::iter::repeat_n(cell, columns.len());
        columns.zip(copies).try_for_each(|(column, cell)| self.grid.put(self.row, column, cell))
    }

    pub fn into_sheet(self) -> Sheet {
        self.grid.into_sheet(self.name)
    }
}
