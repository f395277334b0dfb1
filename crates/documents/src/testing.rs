//! Builds files for the tests, and shows what is read in them.

use cowork_types::document::{Cell, Row, Sheet};
use std::io::{Cursor, Write};
use zip::write::SimpleFileOptions;
use zip::{CompressionMethod, ZipWriter};

/// Not compressed, so that a test can damage a part's bytes.
pub fn zip(parts: &[(&str, &str)]) -> Vec<u8> {
    let mut zip = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, text) in parts {
        zip.start_file(*name, SimpleFileOptions::default().compression_method(CompressionMethod::Stored)).unwrap();
        zip.write_all(text.as_bytes()).unwrap();
    }
    zip.finish().unwrap().into_inner()
}

/// As in `A1 "text", B1 2.5`.
pub fn cells(sheet: &Sheet) -> String {
    let show = |row: u32, (column, cell): &(u32, Cell)| {
        let value = match cell {
            Cell::Text(text) => format!("{text:?}"),
            Cell::Number(number) | Cell::Numeral { number, .. } => number.to_string(),
            Cell::Bool(value) => value.to_string(),
            Cell::Error { error: text } | Cell::Uncalculated { formula: text } => text.clone(),
        };
        format!("{}{row} {value}", char::from(b'@' + *column as u8))
    };
    let all = sheet.rows.iter().flat_map(|Row(row, cells)| cells.iter().map(|cell| show(*row, cell)));
    Vec::from_iter(all).join(", ")
}
