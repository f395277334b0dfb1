//! The cells of one worksheet.

use super::dates::Shown;
use super::strings::{SharedStrings, unescape, without_codes};
use crate::grid::Grid;
use crate::limits::{self, Budget, Result, append};
use crate::prose::Prose;
use crate::xml::{self, Step, Tag, Visitor};
use cowork_types::document::Cell;
use cowork_types::document::Unreadable::Corrupt;
use std::collections::HashMap;

/// As many as a sheet has columns. Each empty cell is looked for in all of them.
const MAX_ARRAYS: usize = 16_384;

/// What a workbook's sheets share.
pub struct Book<'a> {
    pub strings: SharedStrings<'a>,
    pub styles: Vec<Shown>,
    pub is_1904: bool,
    /// Whether it asks to be calculated when it is opened. XlsxWriter does, and stores 0 for every formula.
    pub is_stale: bool,
}

#[derive(Default, Clone, Copy, PartialEq)]
enum Kind {
    #[default]
    Number,
    Shared,
    Text,
    Bool,
    Error,
    IsoDate,
}

#[derive(Default)]
struct OpenCell {
    kind: Kind,
    style: usize,
    has_value: bool,
    has_formula: bool,
    shared_formula: Option<u32>,
    /// The last row and column that an array formula fills.
    array_end: Option<(u32, u32)>,
}

/// An array formula that has not been calculated. Only its first cell holds the formula.
struct Array {
    first_column: u32,
    end: (u32, u32),
    formula: String,
}

#[derive(PartialEq)]
enum Target {
    Nothing,
    Value,
    Formula,
    Header,
}

pub struct Cells<'a, 'b> {
    pub grid: Grid<'a>,
    part: &'a str,
    book: &'a Book<'a>,
    budget: &'a Budget,
    prose: &'a mut Prose<'b>,
    row: u32,
    column: u32,
    cell: OpenCell,
    target: Target,
    value: String,
    formula: String,
    shared_formulas: HashMap<u32, String>,
    arrays: Vec<Array>,
}

/// The row and the column of an address such as `B7`.
fn place(address: &[u8]) -> Option<(u32, u32)> {
    let (letters, digits) = address.split_at(address.iter().position(|byte| !byte.is_ascii_alphabetic())?);
    let add = |column: u32, letter: &u8| column * 26 + u32::from(letter.to_ascii_uppercase() - b'A') + 1;
    let row = xml::count(digits).filter(|row| *row > 0 && (1..=3).contains(&letters.len()))?;
    Some((row, letters.iter().fold(0, add)))
}

impl<'a, 'b> Cells<'a, 'b> {
    pub fn new(part: &'a str, book: &'a Book, budget: &'a Budget, prose: &'a mut Prose<'b>) -> Self {
        let (cell, value, formula, shared_formulas, arrays) = Default::default();
        let (grid, target) = (Grid::new(budget), Target::Nothing);
        Self {
            grid,
            part,
            book,
            budget,
            prose,
            row: 0,
            column: 0,
            cell,
            target,
            value,
            formula,
            shared_formulas,
            arrays,
        }
    }

    fn open_cell(&mut self, tag: &Tag) {
        self.cell = OpenCell::default();
        self.value.clear();
        self.formula.clear();
        (self.row, self.column) = (self.row.max(1), self.column.saturating_add(1));
        for attribute in tag.attributes() {
            match attribute {
                (b"r", address) => (self.row, self.column) = place(address).unwrap_or((self.row, self.column)),
                (b"s", style) => self.cell.style = xml::count(style).unwrap_or(0) as usize,
                (b"t", b"s") => self.cell.kind = Kind::Shared,
                (b"t", b"str" | b"inlineStr") => self.cell.kind = Kind::Text,
                (b"t", b"b") => self.cell.kind = Kind::Bool,
                (b"t", b"e") => self.cell.kind = Kind::Error,
                (b"t", b"d") => self.cell.kind = Kind::IsoDate,
                _ => {}
            }
        }
    }

    fn close_cell(&mut self) -> Result<()> {
        if let Some(index) = self.cell.shared_formula.filter(|_| !self.formula.is_empty()) {
            self.shared_formulas.insert(index, self.budget.keep(&self.formula)?);
        }
        let cell = match self.uncalculated()? {
            Some(formula) => Some(Cell::Uncalculated { formula }),
            None => self.stored()?,
        };
        cell.map_or(Ok(()), |cell| self.grid.put(self.row, self.column, cell))
    }

    /// The cell's formula, if its value has never been worked out.
    fn uncalculated(&mut self) -> Result<Option<String>> {
        let is_calculated = match self.value.trim_ascii() {
            "" => self.cell.has_value && self.cell.kind == Kind::Text,
            "0" => !self.book.is_stale || self.cell.kind != Kind::Number,
            _ => true,
        };
        if is_calculated {
            return Ok(None);
        }
        self.arrays.retain(|array| array.end.0 >= self.row);
        if !self.cell.has_formula {
            let array = self.arrays.iter().find(|array| (array.first_column..=array.end.1).contains(&self.column));
            return Ok(array.map(|array| array.formula.clone()));
        }
        let shared = self.cell.shared_formula.and_then(|index| self.shared_formulas.get(&index));
        let formula = format!("={}", shared.unwrap_or(&self.formula).trim_start_matches('='));
        if let Some(end) = self.cell.array_end {
            if self.arrays.len() == MAX_ARRAYS {
                return Err(limits::passed(format_args!("{MAX_ARRAYS} array formulas in a row")));
            }
            self.arrays.push(Array { first_column: self.column, end, formula: self.budget.keep(&formula)? });
        }
        Ok(Some(formula))
    }

    fn stored(&self) -> Result<Option<Cell>> {
        let text = |text: &str| (!text.is_empty()).then(|| Cell::Text(unescape(text).into_owned()));
        let shown = self.book.styles.get(self.cell.style).copied().unwrap_or(Shown::Number);
        let value = self.value.trim_ascii();
        Ok(match self.cell.kind {
            Kind::Text => text(&self.value),
            _ if value.is_empty() => None,
            Kind::Shared => {
                let string = xml::count(value.as_bytes()).and_then(|index| self.book.strings.get(index as usize));
                let missing = || format!("{} names shared string {value:.20}, which does not exist", self.part);
                text(string.ok_or_else(|| Corrupt(missing()))?)
            }
            Kind::Bool => Some(Cell::Bool(value == "1" || value.eq_ignore_ascii_case("true"))),
            Kind::Error => Some(Cell::Error { error: value.into() }),
            Kind::IsoDate => {
                let whole_seconds = value.split(['.', 'Z']).next().unwrap_or(value).trim_start_matches('T');
                match (shown, whole_seconds.split_once('T')) {
                    (Shown::Date, Some((date, _))) => text(date),
                    (Shown::Time, Some((_, time))) => text(time),
                    _ => text(whole_seconds),
                }
            }
            Kind::Number => match value.parse::<f64>() {
                Ok(number) if number.is_finite() => {
                    Some(shown.write(number, self.book.is_1904).map_or(Cell::Number(number), Cell::Text))
                }
                _ => text(value),
            },
        })
    }
}

impl Visitor for Cells<'_, '_> {
    fn open(&mut self, tag: &Tag) -> Result<Step> {
        match tag.name {
            b"c" => self.open_cell(tag),
            b"v" | b"t" => (self.target, self.cell.has_value) = (Target::Value, true),
            b"is" => {
                self.cell.kind = Kind::Text;
                self.value.clear();
            }
            b"f" => {
                (self.target, self.cell.has_formula) = (Target::Formula, true);
                match tag.raw("t") {
                    Some(b"shared") => self.cell.shared_formula = tag.count("si"),
                    Some(b"array") => {
                        self.cell.array_end = tag.raw("ref").and_then(|it| place(it.split(|it| *it == b':').nth(1)?));
                    }
                    _ => {}
                }
            }
            b"row" => (self.row, self.column) = (tag.count("r").unwrap_or(self.row.saturating_add(1)), 0),
            b"oddHeader" | b"oddFooter" | b"evenHeader" | b"evenFooter" | b"firstHeader" | b"firstFooter" => {
                self.target = Target::Header;
                self.value.clear();
            }
            b"oleObject" => self.prose.note_gap(format!("{} has an embedded object", self.part)),
            b"rPh" | b"extLst" | b"customSheetViews" => return Ok(Step::Skip),
            _ => {}
        }
        Ok(Step::Enter)
    }

    fn text(&mut self, text: &str) -> Result<()> {
        match self.target {
            Target::Nothing => Ok(()),
            Target::Value | Target::Header => append(&mut self.value, text),
            Target::Formula => append(&mut self.formula, text),
        }
    }

    fn close(&mut self, name: &[u8], _depth: usize) -> Result<()> {
        if std::mem::replace(&mut self.target, Target::Nothing) == Target::Header {
            self.prose.push(&without_codes(&unescape(&self.value)))?;
            self.prose.end_paragraph();
        }
        if name == b"c" { self.close_cell() } else { Ok(()) }
    }
}
