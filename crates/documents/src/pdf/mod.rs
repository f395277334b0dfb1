//! The text of a PDF. Only `check_header` is safe outside the child process.

mod annotations;
mod content;
mod encoding;
mod font;
mod lines;
mod widths;

#[cfg(test)]
mod tests;

use crate::limits::{Budget, Result};
use crate::prose::Prose;
use content::Interpreter;
use cowork_types::document::Document;
use cowork_types::document::Unreadable::{Corrupt, Encrypted, Unknown};
use hayro_syntax::object::Dict;
use hayro_syntax::{DecryptionError, LoadPdfError, Pdf};
use memchr::memmem;

/// How far from each end viewers look for the header and for the end mark.
const SLACK_BYTES: usize = 1024;

pub fn check_header(bytes: &[u8]) -> Result<()> {
    let header = memmem::find(&bytes[..bytes.len().min(SLACK_BYTES + 5)], b"%PDF-");
    header.map(drop).ok_or_else(|| Corrupt("it does not start with %PDF-".into()))
}

fn is_cut_off(bytes: &[u8]) -> bool {
    let Some(end) = memmem::rfind(bytes, b"%%EOF") else { return true };
    // Padding may follow the mark. Objects follow the first mark of a linearized or an updated file.
    memmem::find(&bytes[end..], b" obj").is_some()
}

pub fn read(bytes: Vec<u8>, budget: &Budget) -> Result<Document> {
    let (is_cut_off, is_encrypted) = (is_cut_off(&bytes), memmem::find(&bytes, b"/Encrypt").is_some());
    let has_objects = memmem::find(&bytes, b"obj").is_some();
    let no_pages = || match (is_cut_off, has_objects) {
        (_, false) => Corrupt("it has a PDF's header but no objects".into()),
        (true, _) if !is_encrypted => Corrupt("it is cut off, and no page can be recovered".into()),
        _ => Unknown("our reader finds no pages in it".into()),
    };
    let pdf = Pdf::new(bytes).map_err(|error| match error {
        LoadPdfError::Decryption(DecryptionError::PasswordProtected) => Encrypted,
        LoadPdfError::Decryption(_) => Unknown("it is encrypted in a way that our reader lacks".into()),
        LoadPdfError::Invalid => no_pages(),
    })?;
    let mut prose = Prose::new(budget);
    if is_cut_off {
        prose.note_gap("it is cut off");
    }
    let (mut interpreter, mut has_content) = (Interpreter::new(budget), false);
    for (index, page) in pdf.pages().iter().enumerate() {
        let drawn = interpreter.run_page(page)?;
        has_content |= page.page_stream().is_some_and(|content| !content.is_empty());
        drawn.lines.iter().try_for_each(|line| prose.push(line).map(|()| prose.end_paragraph()))?;
        annotations::read(page, &mut prose)?;
        drawn.gap.into_iter().for_each(|gap| prose.note_gap(format!("page {} {gap}", index + 1)));
    }
    if pdf.pages().is_empty() || is_cut_off && !has_content {
        return Err(no_pages());
    }
    let catalog: Dict = pdf.xref().get(pdf.xref().root_id()).unwrap_or_default();
    if catalog.get::<Dict>("Pages").and_then(|tree| tree.get::<usize>("Count")) > Some(pdf.pages().len()) {
        prose.note_gap("some of its pages cannot be read");
    }
    if catalog.get("NeedsRendering") == Some(true) {
        prose.note_gap("it is an XFA form");
    }
    Ok(prose.into_document(Vec::new()))
}
