//! The text of a Word part, a slide, a drawing, a chart or a list of comments. They share their words for it.

use super::package::{Package, check_root};
use super::strings::unescape;
use crate::format::Format;
use crate::limits::{Budget, Result};
use crate::prose::Prose;
use crate::xml::{Step, Tag, Visitor};
use std::collections::VecDeque;
use std::mem::take;

/// Parts with text, which show although their owner does not name them.
const IMPLIED: [&str; 5] = ["footnotes", "endnotes", "comments", "notesSlide", "chartUserShapes"];
/// Parts without text, which Word needs to be well-formed.
const CHECKED: [&str; 3] = ["styles", "numbering", "settings"];

#[derive(Clone, Copy, PartialEq)]
pub enum Role {
    /// A Word document's main part.
    Content,
    Part,
    /// A chart in a workbook only repeats the cells in its labels.
    InWorkbook,
    /// A layout or a master, whose placeholders hold only prompts.
    Template,
}

/// What a part says about others.
#[derive(Default)]
pub struct Links {
    /// The ids of headers and footers.
    required: Vec<String>,
    /// The ids of charts and SmartArt.
    graphics: Vec<String>,
    pub hides_template: bool,
}

/// Reads a part, and then the parts whose text it shows. No part is read twice.
pub fn read(package: &mut Package, part: &str, role: Role, prose: &mut Prose) -> Result<()> {
    read_with_links(package, part, role, prose).map(drop)
}

pub fn read_with_links(package: &mut Package, part: &str, role: Role, prose: &mut Prose) -> Result<Links> {
    let (mut first, mut left) = (None, VecDeque::from([(part.to_owned(), role)]));
    let inner_role = if role == Role::InWorkbook { role } else { Role::Part };
    while let Some((part, role)) = left.pop_front() {
        package.budget.check_time()?;
        if package.archive.was_read(&part) {
            continue;
        }
        let mut text = Text::new(&part, role, package.budget, prose);
        package.archive.walk(&part, &mut text)?;
        let (links, has_pictures) = (text.links, text.has_pictures);
        prose.end_paragraph();
        if role == Role::Content && has_pictures && prose.additions == 0 {
            prose.note_gap("it has pictures and no text");
        }
        let relationships = package.relationships(&part)?;
        for id in &links.required {
            left.push_back((package.budget.keep(relationships.require(id, &part)?)?, inner_role));
        }
        let implied = relationships.all.iter().filter(|found| IMPLIED.contains(&found.kind.as_str()));
        for found in links.graphics.iter().map(|id| relationships.get(id)).chain(implied.map(Some)) {
            match found.filter(|found| package.archive.has(&found.part)) {
                Some(found) => left.push_back((package.budget.keep(&found.part)?, inner_role)),
                None => prose.note_gap(format!("{part} points at a part that is missing")),
            }
        }
        CHECKED.iter().flat_map(|kind| relationships.parts(kind)).try_for_each(|part| package.check(part))?;
        first.get_or_insert(links);
    }
    Ok(first.unwrap_or_default())
}

struct Text<'a, 'b> {
    part: &'a str,
    role: Role,
    budget: &'a Budget,
    prose: &'a mut Prose<'b>,
    links: Links,
    has_pictures: bool,
    is_in_text: bool,
    /// Whether this is a workbook's list of comments, whose text has escapes.
    has_escapes: bool,
    is_in_paragraph_properties: bool,
    /// Whether this paragraph's end has been deleted, which joins it to the next.
    is_joined: bool,
    is_in_prompt: bool,
    is_notes: bool,
    /// The depth of the chart's element whose values are shown as text.
    labels: Option<usize>,
    /// How many fields are open, and which of them is the outermost that is still in its instruction.
    open_fields: usize,
    instruction: Option<usize>,
    /// `Prose::additions` at the start of each open `mc:AlternateContent`, whose branches say the same in different ways.
    alternatives: Vec<u64>,
}

impl<'a, 'b> Text<'a, 'b> {
    fn new(part: &'a str, role: Role, budget: &'a Budget, prose: &'a mut Prose<'b>) -> Self {
        Self {
            part,
            role,
            budget,
            prose,
            links: Links::default(),
            has_pictures: false,
            is_in_text: false,
            has_escapes: false,
            is_in_paragraph_properties: false,
            is_joined: false,
            is_in_prompt: false,
            is_notes: false,
            labels: None,
            open_fields: 0,
            instruction: None,
            alternatives: Vec::new(),
        }
    }

    fn push(&mut self, text: &str) -> Result<()> {
        if self.is_in_prompt || self.instruction.is_some() { Ok(()) } else { self.prose.push(text) }
    }

    fn mark_field(&mut self, mark: &[u8]) {
        if mark == b"begin" {
            self.open_fields += 1;
            self.instruction.get_or_insert(self.open_fields);
            return;
        }
        self.instruction.take_if(|field| *field == self.open_fields);
        self.open_fields = self.open_fields.saturating_sub(usize::from(mark == b"end"));
    }

    fn open_root(&mut self, tag: &Tag) -> Result<()> {
        self.links.hides_template = tag.flag("showMasterSp") == Some(false);
        self.has_escapes = self.role == Role::InWorkbook && tag.name == b"comments";
        self.is_notes = tag.name == b"notes";
        if self.role == Role::Content { check_root(tag, self.part, Format::Word) } else { Ok(()) }
    }
}

impl Visitor for Text<'_, '_> {
    fn open(&mut self, tag: &Tag) -> Result<Step> {
        self.is_in_text = false;
        let id = |name| tag.get_prefixed(name).map(|id| self.budget.keep(&id)).transpose();
        match tag.name {
            _ if tag.depth == 1 => self.open_root(tag)?,
            b"t" => self.is_in_text = true,
            b"text" => self.is_in_text = !self.has_escapes,
            b"v" => self.is_in_text = self.labels.is_some(),
            b"title" => _ = self.labels.get_or_insert(tag.depth),
            b"tx" | b"strCache" | b"strLit" | b"multiLvlStrCache" if self.role != Role::InWorkbook => {
                self.labels.get_or_insert(tag.depth);
            }
            b"tab" | b"ptab" => self.push("\t")?,
            b"br" | b"cr" => self.push("\n")?,
            b"noBreakHyphen" => self.push("-")?,
            b"pPr" => self.is_in_paragraph_properties = true,
            b"del" | b"moveFrom" => {
                self.is_joined |= self.is_in_paragraph_properties;
                return Ok(Step::Skip);
            }
            // Tab stops, former formats, and guides to pronunciation.
            b"tabs" | b"tabLst" | b"pPrChange" | b"rPrChange" | b"rt" | b"rPh" => return Ok(Step::Skip),
            b"fldChar" => self.mark_field(tag.raw("fldCharType").unwrap_or_default()),
            b"tc" => self.prose.start_cell(),
            b"txbxContent" => self.prose.start_aside(),
            // A watermark.
            b"textpath" => {
                self.prose.start_aside();
                self.push(&tag.get("string").unwrap_or_default())?;
            }
            b"AlternateContent" => self.alternatives.push(self.prose.additions),
            // The first branch that gives us text is the one that we understand.
            b"Choice" | b"Fallback" if self.alternatives.last().is_some_and(|it| *it < self.prose.additions) => {
                return Ok(Step::Skip);
            }
            b"ph" => {
                self.is_in_prompt = self.role == Role::Template || self.is_notes && tag.raw("type") == Some(b"sldNum");
            }
            b"headerReference" | b"footerReference" => self.links.required.extend(id("id")?),
            b"chart" => self.links.graphics.extend(id("id")?),
            b"relIds" => self.links.graphics.extend(id("dm")?),
            b"blip" | b"imagedata" => self.has_pictures = true,
            b"altChunk" | b"subDoc" => self.prose.note_gap(format!("{} takes in another document", self.part)),
            b"OLEObject" | b"oleObj" | b"objectEmbed" if self.role != Role::Template => {
                self.prose.note_gap(format!("{} has an embedded object", self.part));
            }
            _ => {}
        }
        Ok(Step::Enter)
    }

    fn text(&mut self, text: &str) -> Result<()> {
        match (self.is_in_text, self.has_escapes) {
            (true, true) => self.push(&unescape(text)),
            (true, false) => self.push(text),
            (false, _) => Ok(()),
        }
    }

    fn close(&mut self, name: &[u8], depth: usize) -> Result<()> {
        self.is_in_text = false;
        self.labels.take_if(|start| *start == depth);
        match name {
            b"p" | b"text" | b"v" => {
                // A field that is never closed must not hide the rest of the document.
                self.instruction = None;
                if !take(&mut self.is_joined) {
                    self.prose.end_paragraph();
                }
            }
            b"pPr" => self.is_in_paragraph_properties = false,
            b"tc" => self.prose.end_cell()?,
            b"tr" => self.prose.end_row(),
            b"txbxContent" | b"textpath" => self.prose.end_aside(),
            b"AlternateContent" => drop(self.alternatives.pop()),
            b"sp" | b"pic" | b"graphicFrame" => self.is_in_prompt = false,
            _ => {}
        }
        Ok(())
    }
}
