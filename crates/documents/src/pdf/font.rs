//! What a font's codes say, and how wide they are.

use super::encoding::{plain, simple_texts};
use super::widths::standard_width;
use hayro_cmap::{BfString, CMap};
use hayro_syntax::object::{Array, Dict, Name, Object, Stream};
use std::collections::HashMap;
use std::rc::Rc;

pub struct Glyph {
    pub text: String,
    /// Whether the font does not tell its text.
    pub is_guess: bool,
    /// As a share of the font's size.
    pub width: f64,
}

enum Codes {
    /// One byte each, with their texts and widths.
    Simple(Vec<Option<String>>, Vec<f64>),
    /// Two bytes each, which are the glyph's number.
    Identity,
    Utf16,
    Mapped(Box<CMap>),
    /// One of the older Chinese, Japanese and Korean encodings.
    Unknown,
}

pub struct Font {
    codes: Codes,
    to_unicode: Option<CMap>,
    /// The first and last glyph of each range that has a stated width.
    widths: Vec<(u32, u32, f64)>,
    default_width: f64,
    pub is_vertical: bool,
    /// The height of its letters as a share of its size. Only a Type 3 font's differs from 1.
    pub scale: f64,
    known: HashMap<u32, Rc<Glyph>>,
}

fn cmap(font: &Dict, key: &str) -> Option<CMap> {
    // We carry none of the predefined maps, so one that is built on is taken to be empty.
    CMap::parse(&font.get::<Stream>(key)?.decoded().ok()?, |_| Some(b""))
}

/// From a list whose entries are `first [width ...]` or `first last width`.
fn width_ranges(list: Array) -> Vec<(u32, u32, f64)> {
    let (mut entries, mut ranges) = (list.filter_iter::<Object>(), Vec::new());
    while let Some(first) = entries.next().and_then(Object::into_number).map(|first| first.as_i64() as u32) {
        match entries.next() {
            Some(Object::Array(widths)) => {
                ranges.extend((first..=u32::MAX).zip(widths.iter::<f64>()).map(|(id, width)| (id, id, width)));
            }
            Some(Object::Number(last)) => {
                let width = entries.next().and_then(Object::into_number);
                ranges.extend(width.map(|width| (first, last.as_i64() as u32, width.as_f64())));
            }
            _ => break,
        }
    }
    ranges.sort_by_key(|range| range.0);
    ranges
}

impl Font {
    pub fn new(font: &Dict) -> Self {
        let mut new = Self {
            codes: Codes::Unknown,
            to_unicode: cmap(font, "ToUnicode"),
            widths: Vec::new(),
            default_width: 1000.0,
            is_vertical: false,
            scale: 1.0,
            known: HashMap::new(),
        };
        match font.get::<Name>("Subtype").as_deref() {
            Some(b"Type0") => new.read_composite(font),
            _ => new.read_simple(font),
        }
        new
    }

    fn read_simple(&mut self, font: &Dict) {
        let name = font.get::<Name>("BaseFont").map(|name| String::from_utf8_lossy(&name).into_owned());
        let name = name.unwrap_or_default();
        let texts = simple_texts(font, &name);
        let stated = Vec::from_iter(font.get::<Array>("Widths").unwrap_or_default().iter::<f64>());
        let first = font.get::<usize>("FirstChar").unwrap_or(0);
        let matrix = font.get::<[f64; 6]>("FontMatrix");
        let unit = matrix.map_or(0.001, |matrix| matrix[0]);
        let width = |(code, text): (usize, &Option<String>)| match text.as_ref().and_then(|text| text.chars().next()) {
            Some(character) if stated.is_empty() => standard_width(&name, character.max(' ')) / 1000.0,
            _ => code.checked_sub(first).and_then(|index| stated.get(index)).map_or(0.0, |width| width * unit),
        };
        let widths = Vec::from_iter(texts.iter().enumerate().map(width));
        let widest = widths.iter().fold(0.0, |widest, width| width.abs().max(widest));
        if matrix.is_some() && widest > 0.0 && !(0.2..2.0).contains(&widest) {
            self.scale = widest;
        }
        self.codes = Codes::Simple(texts, widths);
    }

    fn read_composite(&mut self, font: &Dict) {
        let inner = font.get::<Array>("DescendantFonts").and_then(|fonts| fonts.iter::<Dict>().next());
        let inner = inner.or(font.get("DescendantFonts")).unwrap_or_default();
        self.widths = width_ranges(inner.get("W").unwrap_or_default());
        self.default_width = inner.get("DW").unwrap_or(1000.0);
        let name = font.get::<Name>("Encoding").map(|name| String::from_utf8_lossy(&name).into_owned());
        self.is_vertical = name.as_ref().is_some_and(|name| name.ends_with("-V"));
        self.codes = match name {
            Some(name) if name.starts_with("Identity") => Codes::Identity,
            Some(name) if name.contains("UCS2") || name.contains("UTF16") => Codes::Utf16,
            Some(_) => Codes::Unknown,
            None => cmap(font, "Encoding").map_or(Codes::Identity, |map| Codes::Mapped(map.into())),
        };
    }

    /// The first glyph of `bytes`, which is not empty, and how many bytes it takes.
    pub fn next_glyph(&mut self, bytes: &[u8]) -> (Rc<Glyph>, usize) {
        let code = |length: usize| bytes.iter().take(length).fold(0, |code, byte| code << 8 | u32::from(*byte));
        let length = match &self.codes {
            Codes::Simple(..) => 1,
            Codes::Utf16 if (0xD8..0xDC).contains(&bytes[0]) => 4,
            Codes::Unknown if bytes[0].is_ascii() => 1,
            Codes::Mapped(map) => {
                let fits = |length: u8| {
                    let mut ranges = map.codespace_ranges().iter().filter(|range| range.byte_len() == length);
                    ranges.any(|range| (range.low()..=range.high()).contains(&code(length.into())))
                };
                (1..=4).find(|length| fits(*length)).unwrap_or(2)
            }
            _ => 2,
        };
        let code = code(length.into());
        let glyph = self.known.get(&code).cloned().unwrap_or_else(|| {
            let glyph = Rc::new(self.look_up(code, length));
            self.known.insert(code, glyph.clone());
            glyph
        });
        (glyph, bytes.len().min(length.into()))
    }

    fn look_up(&self, code: u32, length: u8) -> Glyph {
        let mapped = self.to_unicode.as_ref().and_then(|map| map.lookup_bf_string(code)).map(|text| match text {
            BfString::Char(character) => character.into(),
            BfString::String(text) => text,
        });
        let stated_width = |id: u32| {
            let before = self.widths[..self.widths.partition_point(|range| range.0 <= id)].last();
            before.filter(|range| id <= range.1).map_or(self.default_width, |range| range.2) / 1000.0
        };
        let guessed_width = if code < 0x2000 { 0.5 } else { 1.0 };
        let (encoded, width) = match &self.codes {
            Codes::Simple(texts, widths) => (texts[code as usize].clone(), widths[code as usize]),
            Codes::Identity => (None, stated_width(code)),
            Codes::Mapped(map) => (None, stated_width(map.lookup_cid_code(code, length).unwrap_or(code))),
            Codes::Utf16 => {
                let units = [(code >> 16) as u16, code as u16];
                (String::from_utf16(&units[usize::from(length == 2)..]).ok(), guessed_width)
            }
            Codes::Unknown => (char::from_u32(code).filter(char::is_ascii).map(String::from), guessed_width),
        };
        let is_text = |text: &String| !text.contains(['\0', '\u{FFFD}']);
        let told = mapped.filter(is_text).or(encoded.filter(is_text));
        // A font with an encoding of its own mostly keeps the letters where ASCII has them.
        let guess = char::from_u32(code).filter(|it| length == 1 && (' '..='~').contains(it)).unwrap_or('\u{FFFD}');
        Glyph { is_guess: told.is_none(), text: told.map_or(guess.into(), |text| plain(&text)), width }
    }
}
