//! Builds a sheet from its cells.

use crate::limits::{Budget, Result};
use cowork_types::document::{Cell, Row, Sheet};

/// Whether a spreadsheet shows `text` for a formula that failed.
pub fn is_error(text: &str) -> bool {
    const ERRORS: &str = "#REF! #DIV/0! #VALUE! #NAME? #N/A #NUM! #NULL! #SPILL! #CALC! #FIELD! #BLOCKED! #ERROR!";
    let is_code = |code: &str| code.len() == 3 && code.bytes().all(|byte| byte.is_ascii_digit());
    text.starts_with('#') && ERRORS.split(' ').any(|error| error == text)
        || text.strip_prefix("Err:").is_some_and(is_code)
}

fn text_bytes(cell: &Cell) -> u64 {
    match cell {
        Cell::Text(text) | Cell::Numeral { text, .. } | Cell::Error { error: text } => text.len() as u64,
        Cell::Uncalculated { formula } => formula.len() as u64,
        Cell::Number(_) | Cell::Bool(_) => 0,
    }
}

pub struct Grid<'a> {
    budget: &'a Budget,
    rows: Vec<Row>,
    /// The last cell's row and column.
    last: (u32, u32),
    /// The cells of that row.
    cells: Vec<(u32, Cell)>,
    is_sorted: bool,
}

impl<'a> Grid<'a> {
    pub fn new(budget: &'a Budget) -> Self {
        Self { budget, rows: Vec::new(), last: (0, 0), cells: Vec::new(), is_sorted: true }
    }

    pub fn put(&mut self, row: u32, column: u32, cell: Cell) -> Result<()> {
        self.budget.charge_cells(1)?;
        self.budget.charge_text(text_bytes(&cell))?;
        if row != self.last.0 {
            self.end_row();
        }
        self.is_sorted &= (row, column) > self.last;
        self.last = (row, column);
        self.cells.push((column, cell));
        Ok(())
    }

    /// Copies `row` into the `count` rows below it.
    pub fn repeat_row(&mut self, row: u32, count: u32) -> Result<()> {
        if count == 0 || row != self.last.0 || self.cells.is_empty() {
            return Ok(());
        }
        let bytes: u64 = self.cells.iter().map(|(_, cell)| text_bytes(cell)).sum();
        self.budget.charge_cells(self.cells.len() as u64 * u64::from(count))?;
        self.budget.charge_text(bytes * u64::from(count))?;
        self.last.0 = row.saturating_add(count);
        self.rows.extend((row..self.last.0).map(|number| Row(number, self.cells.clone())));
        Ok(())
    }

    fn end_row(&mut self) {
        if !self.cells.is_empty() {
            // A new vector has no spare room, which in a million rows adds up.
            let mut cells = Vec::with_capacity(self.cells.len());
            cells.append(&mut self.cells);
            self.rows.push(Row(self.last.0, cells));
        }
    }

    pub fn into_sheet(mut self, name: String) -> Sheet {
        self.end_row();
        if !self.is_sorted {
            sort(&mut self.rows);
        }
        Sheet { name, rows: self.rows }
    }
}

/// Of two cells in one place, the later is kept.
fn sort(rows: &mut Vec<Row>) {
    rows.sort_by_key(|row| row.0);
    rows.dedup_by(|later, earlier| {
        let is_same = later.0 == earlier.0;
        if is_same {
            earlier.1.append(&mut later.1);
        }
        is_same
    });
    for Row(_, cells) in rows {
        cells.reverse();
        cells.sort_by_key(|(column, _)| *column);
        cells.dedup_by_key(|(column, _)| *column);
    }
}
