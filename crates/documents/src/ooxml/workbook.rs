//! A workbook's sheets, and the text around their cells.

use super::dates::Styles;
use super::package::{Package, check_root};
use super::sheet::{Book, Cells};
use super::strings::SharedStrings;
use super::text::{self, Role};
use crate::format::Format;
use crate::limits::Result;
use crate::prose::Prose;
use crate::xml::EachTag;
use cowork_types::document::Sheet;

pub fn read(package: &mut Package, main: &str, prose: &mut Prose) -> Result<Vec<Sheet>> {
    let budget = package.budget;
    let mut book = Book { strings: SharedStrings::new(budget), styles: Vec::new(), is_1904: false, is_stale: false };
    let mut listed = Vec::new();
    let mut visitor = EachTag(|tag| {
        match tag.name {
            b"workbookPr" if tag.depth == 2 => book.is_1904 = tag.flag("date1904") == Some(true),
            b"calcPr" => book.is_stale = tag.flag("fullCalcOnLoad") == Some(true),
            // A module of old macros is listed with no part.
            b"sheet" => {
                if let Some(id) = tag.get_prefixed("id").filter(|id| !id.is_empty()) {
                    listed.push((budget.keep(&tag.get("name").unwrap_or_default())?, budget.keep(&id)?));
                }
            }
            _ => {}
        }
        check_root(tag, main, Format::Workbook)
    });
    package.archive.walk(main, &mut visitor)?;

    let relationships = package.relationships(main)?;
    if let Some(part) = relationships.parts("sharedStrings").find(|part| package.archive.has(part)) {
        package.archive.walk(part, &mut book.strings)?;
    }
    if let Some(part) = relationships.parts("styles").find(|part| package.archive.has(part)) {
        let mut styles = Styles::new(budget);
        package.archive.walk(part, &mut styles)?;
        book.styles = styles.into_table();
    }

    let mut sheets = Vec::new();
    for (name, id) in listed {
        let part = relationships.require(&id, main)?;
        let mut cells = Cells::new(part, &book, budget, prose);
        package.archive.walk(part, &mut cells)?;
        sheets.push(cells.grid.into_sheet(super::strings::unescape(&name).into_owned()));
        let around = package.relationships(part)?;
        for other in around.parts("drawing").chain(around.parts("comments")) {
            match package.archive.has(other) {
                true => text::read(package, other, Role::InWorkbook, prose)?,
                false => prose.note_gap(format!("{part} points at a part that is missing")),
            }
        }
    }
    Ok(sheets)
}
