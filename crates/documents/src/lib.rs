//! Turns a Word, PowerPoint, Excel, OpenDocument, PDF or CSV file into text and cells. No file is trusted.

mod archive;
mod child;
mod csv;
mod format;
mod grid;
mod limits;
mod odf;
mod ooxml;
mod pdf;
mod prose;
mod xml;

#[cfg(test)]
mod testing;

pub use child::{READER_NAME, reader_main};
pub use format::Format;
pub use limits::MAX_FILE_BYTES;

use cowork_types::document::{Document, Unreadable};
use limits::Budget;
use std::panic::catch_unwind;

/// `path` only gives the name. A PDF is read by a child process: see [`READER_NAME`].
pub fn read(path: &str, bytes: &[u8]) -> Result<Document, Unreadable> {
    catch_unwind(|| read_within(path, bytes, &Budget::new()))
        .unwrap_or_else(|_| Err(Unreadable::Unknown("our reader failed on it".into())))
}

fn read_within(path: &str, bytes: &[u8], budget: &Budget) -> Result<Document, Unreadable> {
    let format = Format::of(path).ok_or_else(|| Unreadable::Unknown("its name is not that of a document".into()))?;
    if bytes.len() as u64 > MAX_FILE_BYTES {
        return Err(limits::passed(format_args!("{} MiB for a file", MAX_FILE_BYTES >> 20)));
    }
    let extension = format::extension(path).unwrap_or_default();
    match format {
        Format::Csv => csv::read(bytes, &extension, budget),
        _ if bytes.is_empty() => Err(Unreadable::Corrupt("it is empty".into())),
        Format::Pdf => pdf::check_header(bytes).and_then(|()| child::read_pdf(bytes)),
        Format::OpenDocument => odf::read(bytes, &extension, budget),
        Format::Word | Format::Slides | Format::Workbook => ooxml::read(bytes, format, &extension, budget),
    }
}
