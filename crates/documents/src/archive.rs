//! The zip file around an Office or OpenDocument file.

use crate::limits::{self, Budget, MAX_PARTS, MAX_UNPACKED_BYTES, Result};
use crate::xml::{self, Visitor};
use cowork_types::document::Unreadable::{self, Corrupt, Encrypted, Unknown};
use memchr::memmem;
use percent_encoding::percent_decode_str;
use std::collections::HashMap;
use std::io::{self, Cursor, Read, Seek, SeekFrom};
use zip::ZipArchive;
use zip::result::ZipError;

const OLE_SIGNATURE: &[u8] = b"\xD0\xCF\x11\xE0\xA1\xB1\x1A\xE1";

/// Fails once the time is up, since the search for a zip file's directory can start over many times.
struct Timed<'a>(Cursor<&'a [u8]>, &'a Budget);

impl Read for Timed<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        self.1.check_time().map_err(|_| io::ErrorKind::TimedOut)?;
        self.0.read(buffer)
    }
}

impl Seek for Timed<'_> {
    fn seek(&mut self, position: SeekFrom) -> io::Result<u64> {
        self.0.seek(position)
    }
}

pub struct Archive<'a> {
    zip: ZipArchive<Timed<'a>>,
    indexes: HashMap<String, usize>,
    is_read: Vec<bool>,
    budget: &'a Budget,
}

/// The one spelling of a part's name: Office minds neither case, nor escapes, nor the kind of slash.
pub fn key(name: &str) -> String {
    percent_decode_str(name).decode_utf8_lossy().replace('\\', "/").trim_start_matches('/').to_lowercase()
}

fn has_directory_end(bytes: &[u8]) -> bool {
    bytes.last_chunk::<22>().is_some_and(|end| end.starts_with(b"PK\x05\x06"))
}

fn why_not_zip(bytes: &[u8]) -> Unreadable {
    let start = bytes[..bytes.len().min(200)].trim_ascii_start().to_ascii_lowercase();
    let reason = match start.as_slice() {
        _ if bytes.starts_with(b"PK") => "its zip archive is cut off or damaged",
        start if start.starts_with(b"%pdf-") => "it is a PDF, not a zip archive",
        start if start.starts_with(b"<!doctype html") || start.starts_with(b"<html") => "it is HTML, not a zip archive",
        start if !start.contains(&0) => "it is plain text, not a zip archive",
        _ => "it is not a zip archive",
    };
    Corrupt(reason.into())
}

fn open_failure(error: ZipError, name: &str) -> Unreadable {
    match error {
        ZipError::UnsupportedArchive(ZipError::PASSWORD_REQUIRED) | ZipError::InvalidPassword => Encrypted,
        ZipError::UnsupportedArchive(_) => Unknown(format!("{name} is packed in a way that our reader lacks")),
        _ => Corrupt(format!("{name} is damaged in its zip archive")),
    }
}

impl<'a> Archive<'a> {
    pub fn open(bytes: &'a [u8], budget: &'a Budget) -> Result<Self> {
        if bytes.starts_with(OLE_SIGNATURE) {
            let stream = Vec::from_iter("EncryptedPackage".encode_utf16().flat_map(u16::to_le_bytes));
            return Err(match memmem::find(bytes, &stream) {
                Some(_) => Encrypted,
                None => Unknown("it is in Office's old binary format, which our reader lacks".into()),
            });
        }
        // Counted first, because the library loads the whole directory.
        if memmem::find_iter(bytes, b"PK\x01\x02").nth(MAX_PARTS).is_some() {
            return Err(limits::passed(format_args!("{MAX_PARTS} parts")));
        }
        let zip = ZipArchive::new(Timed(Cursor::new(bytes), budget));
        budget.check_time()?;
        let zip = zip.map_err(|error| match error {
            ZipError::UnsupportedArchive(_) => Unknown("it is a kind of zip archive that our reader lacks".into()),
            // The directory's end is there, so the fault may be our library's.
            _ if bytes.starts_with(b"PK") && has_directory_end(bytes) => {
                Unknown("our reader cannot follow its zip directory".into())
            }
            _ => why_not_zip(bytes),
        })?;
        // The stated sizes only let us give up early. They may lie, so what is inflated is counted too.
        if zip.decompressed_size().is_some_and(|size| size > MAX_UNPACKED_BYTES.into()) {
            return Err(limits::too_much_unpacked());
        }
        let indexes = (0..zip.len()).filter_map(|index| Some((key(zip.name_for_index(index)?), index))).collect();
        Ok(Self { is_read: vec![false; zip.len()], zip, indexes, budget })
    }

    pub fn has(&self, name: &str) -> bool {
        self.indexes.contains_key(&key(name))
    }

    pub fn was_read(&self, name: &str) -> bool {
        self.indexes.get(&key(name)).is_some_and(|index| self.is_read[*index])
    }

    /// Shows an XML part to `visitor`. The part must exist.
    pub fn walk(&mut self, name: &str, visitor: &mut dyn Visitor) -> Result<()> {
        let index = *self.indexes.get(&key(name)).ok_or_else(|| Corrupt(format!("it has no {name}")))?;
        self.is_read[index] = true;
        let walked = match self.zip.by_index(index) {
            Ok(mut part) => xml::walk(&mut part, name, self.budget, visitor),
            Err(error) => Err(open_failure(error, name)),
        };
        self.budget.check_time().and(walked)
    }

    /// Unpacks the parts that nothing has read, for their checksums.
    pub fn check_the_rest(&mut self) -> Result<()> {
        let mut buffer = vec![0; 64 << 10];
        let checked = (0..self.zip.len()).filter(|index| !self.is_read[*index]).try_for_each(|index| {
            let name = self.zip.name_for_index(index).unwrap_or_default().to_owned();
            let mut part = match self.zip.by_index(index).map_err(|error| open_failure(error, &name)) {
                Ok(part) if !part.is_dir() => part,
                Err(error @ Corrupt(_)) => return Err(error),
                _ => return Ok(()),
            };
            while xml::unpack(&mut part, &mut buffer, &name, self.budget)? > 0 {}
            Ok(())
        });
        self.budget.check_time().and(checked)
    }
}
