//! The fields of which archives and file requests are made. Numbers are big-endian, and a string follows its length.

use std::io::{Error, ErrorKind, Read, Result, Write};

/// Linux's limit for a path.
const MAX_STRING_BYTES: usize = 4096;

pub fn malformed(what: &str) -> Error {
    Error::new(ErrorKind::InvalidData, what)
}

pub fn write_number(out: &mut impl Write, number: u64) -> Result<()> {
    out.write_all(&number.to_be_bytes())
}

pub fn write_string(out: &mut impl Write, bytes: &[u8]) -> Result<()> {
    write_number(out, bytes.len() as u64).and_then(|()| out.write_all(bytes))
}

/// Cuts it to the length that a reader takes.
pub fn write_message(out: &mut impl Write, text: &str) -> Result<()> {
    write_string(out, &text.as_bytes()[..text.len().min(MAX_STRING_BYTES)])
}

pub fn read_tag(input: &mut impl Read) -> Result<u8> {
    let mut tag = [0];
    input.read_exact(&mut tag).map(|()| tag[0])
}

pub fn read_number(input: &mut impl Read) -> Result<u64> {
    let mut bytes = [0; 8];
    input.read_exact(&mut bytes).map(|()| u64::from_be_bytes(bytes))
}

pub fn read_string(input: &mut impl Read) -> Result<Vec<u8>> {
    let length = read_number(input)?;
    if length > MAX_STRING_BYTES as u64 {
        return Err(malformed("a name is too long"));
    }
    let mut bytes = vec![0; length as usize];
    input.read_exact(&mut bytes).map(|()| bytes)
}

pub fn read_text(input: &mut impl Read) -> Result<String> {
    read_string(input).map(|bytes| String::from_utf8_lossy(&bytes).into_owned())
}
