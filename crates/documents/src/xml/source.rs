//! A part's bytes as checked UTF-8, a piece at a time.

use crate::limits::{self, Budget, Result};
use cowork_types::document::Unreadable::{self, Corrupt};
use encoding_rs::{Decoder, DecoderResult, Encoding, UTF_8, UTF_16BE, UTF_16LE};
use quick_xml::events::Event;
use std::io::{self, BufRead, Read};

const PIECE_BYTES: usize = 32 << 10;
/// The parser holds a whole tag or text in memory.
const MAX_EVENT_BYTES: usize = 64 << 20;

/// Fills `buffer` as far as the part goes.
pub fn unpack(part: &mut dyn Read, buffer: &mut [u8], name: &str, budget: &Budget) -> Result<usize> {
    let mut filled = 0;
    while filled < buffer.len() {
        match part.read(&mut buffer[filled..]) {
            Ok(0) => break,
            Ok(count) => filled += count,
            Err(error) => return Err(Corrupt(format!("{name} does not unpack: {}", error.to_string().to_lowercase()))),
        }
    }
    budget.charge_unpacked(filled as u64).map(|()| filled)
}

pub fn malformed(name: &str, cause: &str) -> Unreadable {
    Corrupt(format!("{name} is not well-formed XML: {cause}"))
}

/// The decoder itself looks for a byte order mark.
fn encoding_of(start: &[u8]) -> &'static Encoding {
    match start {
        [b'<', 0, ..] => UTF_16LE,
        [0, b'<', ..] => UTF_16BE,
        _ => match quick_xml::Reader::from_reader(start).read_event() {
            Ok(Event::Decl(declaration)) => {
                let named = declaration.encoding().and_then(|label| Encoding::for_label(&label.ok()?));
                named.map_or(UTF_8, Encoding::output_encoding)
            }
            _ => UTF_8,
        },
    }
}

fn is_forbidden(byte: u8) -> bool {
    (byte < b' ') & (byte != b'\t') & (byte != b'\n') & (byte != b'\r')
}

pub struct Source<'a> {
    part: &'a mut dyn Read,
    name: &'a str,
    budget: &'a Budget,
    decoder: Option<Decoder>,
    raw: Vec<u8>,
    decoded: Vec<u8>,
    start: usize,
    end: usize,
    is_finished: bool,
    /// How much has been decoded for the current event. The caller resets it.
    pub event_bytes: usize,
    /// Why reading failed, which an `io::Error` cannot carry through the parser.
    pub failure: Option<Unreadable>,
}

impl<'a> Source<'a> {
    pub fn new(part: &'a mut dyn Read, name: &'a str, budget: &'a Budget) -> Self {
        Self {
            part,
            name,
            budget,
            decoder: None,
            raw: vec![0; PIECE_BYTES],
            decoded: Vec::new(),
            start: 0,
            end: 0,
            is_finished: false,
            event_bytes: 0,
            failure: None,
        }
    }

    fn refill(&mut self) -> Result<()> {
        if self.event_bytes > MAX_EVENT_BYTES {
            return Err(limits::passed(format_args!("{} MiB for one XML tag or text", MAX_EVENT_BYTES >> 20)));
        }
        let count = unpack(self.part, &mut self.raw, self.name, self.budget)?;
        let raw = &self.raw[..count];
        self.is_finished = count < PIECE_BYTES;
        let decoder = self.decoder.get_or_insert_with(|| encoding_of(raw).new_decoder());
        // No byte becomes more than three, and a few may be left from the last piece.
        self.decoded.resize(count * 3 + 32, 0);
        let (result, _, written) = decoder.decode_to_utf8_without_replacement(raw, &mut self.decoded, self.is_finished);
        if result != DecoderResult::InputEmpty {
            return Err(malformed(self.name, &format!("it is not valid {}", decoder.encoding().name())));
        }
        // With no early exit, this compiles to vector instructions.
        if self.decoded[..written].iter().fold(false, |found, byte| found | is_forbidden(*byte)) {
            return Err(malformed(self.name, "it holds a control character"));
        }
        (self.start, self.end) = (0, written);
        self.event_bytes += written;
        Ok(())
    }
}

impl BufRead for Source<'_> {
    #[inline]
    fn fill_buf(&mut self) -> io::Result<&[u8]> {
        while self.start == self.end && !self.is_finished {
            if let Err(failure) = self.refill() {
                self.failure = Some(failure);
                return Err(io::ErrorKind::InvalidData.into());
            }
        }
        Ok(&self.decoded[self.start..self.end])
    }

    #[inline]
    fn consume(&mut self, amount: usize) {
        self.start += amount;
    }
}

impl Read for Source<'_> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let count = self.fill_buf()?.read(buffer)?;
        self.consume(count);
        Ok(count)
    }
}
