//! OpenDocument texts, spreadsheets, presentations and drawings.

mod cells;
mod content;

#[cfg(test)]
mod tests;

use crate::archive::Archive;
use crate::limits::{Budget, Result};
use crate::prose::Prose;
use crate::xml::EachTag;
use content::{Content, Role};
use cowork_types::document::Document;
use cowork_types::document::Unreadable::{Corrupt, Encrypted, Unknown};
use memchr::memmem;

pub fn read(bytes: &[u8], extension: &str, budget: &Budget) -> Result<Document> {
    // LibreOffice opens its flat form under any of the extensions.
    if bytes.starts_with(b"<?xml") && memmem::find(bytes, b"opendocument:xmlns:office").is_some() {
        return Err(Unknown("it is a flat OpenDocument file, which our reader lacks".into()));
    }
    let mut archive = Archive::open(bytes, budget)?;
    if !archive.has("content.xml") && archive.has("[Content_Types].xml") {
        return Err(Corrupt(format!("it is a Microsoft Office file under the extension .{extension}")));
    }
    let mut manifest = EachTag(|tag| if tag.name == b"encryption-data" { Err(Encrypted) } else { Ok(()) });
    archive.walk("META-INF/manifest.xml", &mut manifest)?;

    let mut prose = Prose::new(budget);
    let mut content = Content::new(Role::Main, budget, &mut prose);
    archive.walk("content.xml", &mut content)?;
    let found = content.found;
    prose.end_paragraph();
    let is_right_kind = match found.body.as_str() {
        "text" => matches!(extension, "odt" | "ott"),
        "spreadsheet" => matches!(extension, "ods" | "ots"),
        "presentation" | "drawing" => matches!(extension, "odp" | "otp" | "odg"),
        _ => return Err(Corrupt("content.xml has no body of a known kind".into())),
    };
    if !is_right_kind {
        return Err(Corrupt(format!("it is a {} document under the extension .{extension}", found.body)));
    }

    if archive.has("styles.xml") {
        // A text's master pages are also reached through its styles, so all of them count.
        let used = (found.body != "text").then_some(&found.master_pages);
        archive.walk("styles.xml", &mut Content::new(Role::Styles { used }, budget, &mut prose))?;
    }
    for object in &found.objects {
        let part = format!("{}/content.xml", object.trim_start_matches("./").trim_end_matches('/'));
        if !archive.has(&part) {
            prose.note_gap("it has an embedded object");
        } else if !archive.was_read(&part) {
            archive.walk(&part, &mut Content::new(Role::Object, budget, &mut prose))?;
        }
    }
    archive.check_the_rest()?;
    if found.has_pictures && prose.additions == 0 && found.sheets.is_empty() {
        prose.note_gap("it has pictures and no text");
    }
    Ok(prose.into_document(found.sheets))
}
