//! Builds a document's text: a line for each paragraph, and for each row of a table.

use crate::limits::{Budget, Result};
use cowork_types::document::{Document, Sheet};
use std::mem::take;

#[derive(Default)]
struct Line {
    text: String,
    /// How many cells are open. A table inside a cell is run together with the rest of that cell.
    open_cells: usize,
    /// Whether the next text in this cell starts a new paragraph.
    needs_space: bool,
}

pub struct Prose<'a> {
    budget: &'a Budget,
    done: String,
    line: Line,
    /// The lines that a text box or a note has interrupted.
    interrupted: Vec<Line>,
    /// The lines of those boxes and notes, which follow the line that holds them.
    asides: String,
    /// How many times text has been added.
    pub additions: u64,
    gap: Option<String>,
}

impl<'a> Prose<'a> {
    pub fn new(budget: &'a Budget) -> Self {
        let (done, line, interrupted, asides) = Default::default();
        Self { budget, done, line, interrupted, asides, additions: 0, gap: None }
    }

    pub fn push(&mut self, text: &str) -> Result<()> {
        self.budget.charge_text(text.len() as u64)?;
        self.additions += u64::from(!text.trim_ascii().is_empty());
        let line = &mut self.line;
        if take(&mut line.needs_space) && !line.text.is_empty() && !line.text.ends_with([' ', '\t']) {
            line.text.push(' ');
        }
        match line.open_cells {
            0 => line.text.push_str(text),
            _ => line.text.push_str(&text.replace(['\n', '\t'], " ")),
        }
        Ok(())
    }

    pub fn end_paragraph(&mut self) {
        match self.line.open_cells {
            0 => self.end_line(),
            _ => self.line.needs_space = true,
        }
    }

    pub fn start_cell(&mut self) {
        self.line.open_cells += 1;
    }

    pub fn end_cell(&mut self) -> Result<()> {
        self.line.open_cells = self.line.open_cells.saturating_sub(1);
        self.line.needs_space = self.line.open_cells > 0;
        if self.line.open_cells == 0 { self.push("\t") } else { Ok(()) }
    }

    pub fn end_row(&mut self) {
        if self.line.open_cells == 0 {
            self.line.text.truncate(self.line.text.trim_end_matches('\t').len());
        }
        self.end_paragraph();
    }

    pub fn start_aside(&mut self) {
        self.interrupted.push(take(&mut self.line));
    }

    pub fn end_aside(&mut self) {
        self.end_line();
        self.line = self.interrupted.pop().unwrap_or_default();
    }

    fn end_line(&mut self) {
        let is_aside = !self.interrupted.is_empty();
        if !self.line.text.trim_ascii().is_empty() {
            let lines = if is_aside { &mut self.asides } else { &mut self.done };
            lines.push_str(&self.line.text);
            lines.push('\n');
        }
        self.line.text.clear();
        if !is_aside {
            self.done.push_str(&take(&mut self.asides));
        }
    }

    /// The first reason is kept.
    pub fn note_gap(&mut self, reason: impl Into<String>) {
        self.gap.get_or_insert_with(|| reason.into());
    }

    pub fn into_document(mut self, sheets: Vec<Sheet>) -> Document {
        self.end_line();
        self.done.pop();
        Document { prose: self.done, sheets, gap: self.gap }
    }
}
