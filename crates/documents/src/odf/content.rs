//! Walks a part of an OpenDocument file, and sends each paragraph to the prose or to its cell.

use super::cells::Cells;
use crate::limits::{self, Budget, MAX_TEXT_BYTES, Result};
use crate::prose::Prose;
use crate::xml::{Step, Tag, Visitor};
use cowork_types::document::Sheet;
use std::collections::HashSet;
use std::mem::take;

#[derive(Clone, Copy)]
pub enum Role<'a> {
    Main,
    /// Only its master pages have text. None means all of them.
    Styles {
        used: Option<&'a HashSet<String>>,
    },
    /// An embedded chart or document.
    Object,
}

#[derive(Default)]
pub struct Found {
    /// The name of the element that holds the content, such as `text`.
    pub body: String,
    pub sheets: Vec<Sheet>,
    pub master_pages: HashSet<String>,
    /// The folders of embedded objects.
    pub objects: Vec<String>,
    pub has_pictures: bool,
}

/// The body, or a shape, note or comment that interrupts it.
#[derive(Default)]
struct Flow {
    depth: usize,
    open_paragraphs: usize,
    /// White space runs together, and counts for nothing at a paragraph's start.
    allows_space: bool,
    /// How often each open cell of a text's table is repeated.
    cell_repeats: Vec<u32>,
}

pub struct Content<'a, 'b> {
    pub found: Found,
    role: Role<'a>,
    budget: &'a Budget,
    prose: &'a mut Prose<'b>,
    sheet: Option<Cells<'a>>,
    flow: Flow,
    interrupted: Vec<Flow>,
}

impl<'a, 'b> Content<'a, 'b> {
    pub fn new(role: Role<'a>, budget: &'a Budget, prose: &'a mut Prose<'b>) -> Self {
        let (found, flow, interrupted) = Default::default();
        Self { found, role, budget, prose, sheet: None, flow, interrupted }
    }

    /// The sheet, unless a shape or a comment interrupts it.
    fn cells(&mut self) -> Option<&mut Cells<'a>> {
        self.sheet.as_mut().filter(|_| self.interrupted.is_empty())
    }

    fn push(&mut self, text: &str) -> Result<()> {
        match self.cells() {
            Some(cells) => cells.push(text),
            None => self.prose.push(text),
        }
    }

    fn push_space(&mut self, space: &str, count: u32) -> Result<()> {
        if self.flow.open_paragraphs == 0 {
            return Ok(());
        }
        if u64::from(count) > MAX_TEXT_BYTES {
            return Err(limits::too_much_text());
        }
        // A cell's text is charged only if it is kept, and a few bytes can ask for millions of spaces.
        self.budget.charge_unpacked(count.into())?;
        self.flow.allows_space = true;
        self.push(&space.repeat(count as usize))
    }

    fn start_aside(&mut self, depth: usize) {
        self.interrupted.push(std::mem::replace(&mut self.flow, Flow { depth, ..Flow::default() }));
        self.prose.start_aside();
    }

    fn is_unseen(&self, tag: &Tag) -> bool {
        let is_master = matches!(self.role, Role::Styles { .. });
        match (tag.name, self.role) {
            (b"tracked-changes" | b"note-citation" | b"ruby-text" | b"number" | b"binary-data", _) => true,
            (b"content-validations" | b"dde-links" | b"forms" | b"handout-master", _) => true,
            (b"master-page", Role::Styles { used: Some(used) }) => {
                !tag.get("name").is_some_and(|it| used.contains(&*it))
            }
            // Outside the body of a text, these fields hold a stand-in, such as `???`.
            (b"sheet-name" | b"page-number" | b"page-count", _) => self.found.body != "text",
            (b"notes", _) => is_master,
            (b"table", Role::Object) => self.found.body == "chart",
            (b"frame", _) => {
                let is_prompt = !matches!(tag.raw("class"), None | Some(b"header" | b"footer"));
                tag.flag("placeholder") == Some(true) || is_master && is_prompt
            }
            _ => is_master && tag.raw("display") == Some(b"false"),
        }
    }

    fn open_other(&mut self, tag: &Tag) -> Result<Step> {
        if self.is_unseen(tag) {
            return Ok(Step::Skip);
        }
        if let Some(name) = tag.get("master-page-name").filter(|name| !self.found.master_pages.contains(&**name)) {
            self.found.master_pages.insert(self.budget.keep(&name)?);
        }
        match tag.name {
            b"text" | b"spreadsheet" | b"presentation" | b"drawing" | b"chart" if tag.depth == 3 => {
                self.found.body = String::from_utf8_lossy(tag.name).into_owned();
            }
            b"table" if tag.depth == 4 && self.found.body == "spreadsheet" && matches!(self.role, Role::Main) => {
                self.sheet = Some(Cells::new(self.budget.keep(&tag.get("name").unwrap_or_default())?, self.budget));
            }
            b"object" | b"object-ole" => {
                self.found.objects.push(self.budget.keep(&tag.get("href").unwrap_or_default())?)
            }
            b"image" => self.found.has_pictures = true,
            // A slide's footer is declared once, with no paragraph around it.
            b"header-decl" | b"footer-decl" => self.flow.open_paragraphs += 1,
            _ => {}
        }
        let is_shape = tag.namespace.ends_with(b":drawing:1.0") || tag.namespace.ends_with(b":dr3d:1.0");
        let is_inline = self.flow.open_paragraphs > 0 || self.cells().is_some();
        if is_inline && (is_shape || matches!(tag.name, b"annotation" | b"note-body")) {
            self.start_aside(tag.depth);
        }
        Ok(Step::Enter)
    }
}

impl Visitor for Content<'_, '_> {
    fn open(&mut self, tag: &Tag) -> Result<Step> {
        match tag.name {
            b"p" | b"h" => {
                self.flow.open_paragraphs += 1;
                self.flow.allows_space = false;
                self.cells().map_or(Ok(()), Cells::open_paragraph)?;
            }
            b"table-cell" | b"covered-table-cell" => match self.cells() {
                Some(cells) => cells.open_cell(tag)?,
                None => {
                    self.flow.cell_repeats.push(tag.count("number-columns-repeated").unwrap_or(1));
                    self.prose.start_cell();
                }
            },
            b"table-row" => self.cells().into_iter().for_each(|cells| cells.open_row(tag)),
            b"s" => self.push_space(" ", tag.count("c").unwrap_or(1))?,
            b"tab" => self.push_space("\t", 1)?,
            b"line-break" => self.push_space("\n", 1)?,
            b"span" => {}
            _ => return self.open_other(tag),
        }
        Ok(Step::Enter)
    }

    fn text(&mut self, text: &str) -> Result<()> {
        if self.flow.open_paragraphs == 0 {
            return Ok(());
        }
        // LibreOffice writes and reads a cell's spaces as they are.
        if let Some(cells) = self.cells() {
            return cells.push(text);
        }
        let mut start = 0;
        for (index, byte) in text.bytes().enumerate() {
            let allows_space = std::mem::replace(&mut self.flow.allows_space, byte > b' ');
            if byte < b' ' || byte == b' ' && !allows_space {
                self.push(&text[start..index])?;
                self.push(if allows_space { " " } else { "" })?;
                start = index + 1;
            }
        }
        self.push(&text[start..])
    }

    fn close(&mut self, name: &[u8], depth: usize) -> Result<()> {
        if depth == self.flow.depth {
            self.flow = self.interrupted.pop().unwrap_or_default();
            self.prose.end_aside();
            return Ok(());
        }
        if matches!(name, b"p" | b"h" | b"header-decl" | b"footer-decl") {
            self.flow.open_paragraphs = self.flow.open_paragraphs.saturating_sub(1);
        }
        match (name, self.cells()) {
            (b"table-cell" | b"covered-table-cell", Some(cells)) => cells.close_cell()?,
            (b"table-row", Some(cells)) => cells.close_row()?,
            (b"table", Some(_)) if depth == 4 => self.found.sheets.extend(take(&mut self.sheet).map(Cells::into_sheet)),
            (b"p" | b"h" | b"header-decl" | b"footer-decl", None) => self.prose.end_paragraph(),
            (b"table-cell" | b"covered-table-cell", None) => {
                self.prose.end_cell()?;
                // Writers repeat empty cells, which keep the later ones in their columns.
                for _ in 1..self.flow.cell_repeats.pop().unwrap_or(1).min(64) {
                    self.prose.start_cell();
                    self.prose.end_cell()?;
                }
            }
            (b"table-row", None) => self.prose.end_row(),
            _ => {}
        }
        Ok(())
    }
}
