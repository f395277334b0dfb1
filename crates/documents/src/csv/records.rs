//! Splits CSV text into fields. Unlike the `csv` crate it keeps blank lines, which a spreadsheet counts as rows.

use std::borrow::Cow;

#[derive(Clone, Copy, PartialEq)]
pub enum Quoting {
    None,
    Whole,
    /// Text follows the closing quote.
    Partial,
    Unclosed,
}

pub struct Field<'a> {
    pub text: Cow<'a, str>,
    pub quoting: Quoting,
    pub ends_row: bool,
}

pub struct Fields<'a> {
    rest: Option<&'a str>,
    separator: u8,
}

impl<'a> Fields<'a> {
    pub fn new(text: &'a str, separator: u8) -> Self {
        Self { rest: Some(text).filter(|text| !text.is_empty()), separator }
    }

    fn split_at_end(&self, text: &'a str) -> (&'a str, &'a str) {
        let end = text.bytes().position(|byte| byte == self.separator || byte == b'\n' || byte == b'\r');
        text.split_at(end.unwrap_or(text.len()))
    }

    /// `text` starts after the opening quote. Also returns what follows the field.
    fn quoted(&self, text: &'a str) -> (Cow<'a, str>, Quoting, &'a str) {
        let mut from = 0;
        let close = loop {
            match memchr::memchr(b'"', &text.as_bytes()[from..]).map(|offset| from + offset) {
                Some(quote) if text[quote + 1..].starts_with('"') => from = quote + 2,
                Some(quote) => break quote,
                None => return (text.into(), Quoting::Unclosed, ""),
            }
        };
        let (mut inside, (after, rest)) = (Cow::from(&text[..close]), self.split_at_end(&text[close + 1..]));
        if from > 0 {
            inside = inside.replace("\"\"", "\"").into();
        }
        if inside.contains('\r') {
            inside = inside.replace("\r\n", "\n").replace('\r', "\n").into();
        }
        match after.trim_ascii() {
            "" => (inside, Quoting::Whole, rest),
            _ => (inside + after, Quoting::Partial, rest),
        }
    }
}

impl<'a> Iterator for Fields<'a> {
    type Item = Field<'a>;

    fn next(&mut self) -> Option<Field<'a>> {
        let start = self.rest?;
        let (text, quoting, rest) = match start.trim_start_matches(' ').strip_prefix('"') {
            Some(inside) => self.quoted(inside),
            None => {
                let (text, rest) = self.split_at_end(start);
                (text.into(), Quoting::None, rest)
            }
        };
        let ends_row = rest.as_bytes().first() != Some(&self.separator);
        self.rest = rest.strip_prefix("\r\n").or(rest.get(1..)).filter(|rest| !(ends_row && rest.is_empty()));
        Some(Field { text, quoting, ends_row })
    }
}
