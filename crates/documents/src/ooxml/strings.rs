//! A workbook's shared strings, and the escapes in its text.

use crate::limits::{Budget, Result};
use crate::xml::{Step, Tag, Visitor};
use std::borrow::Cow;

/// The UTF-16 unit of an escape such as `_x000D_` at the start of `text`.
fn escaped_unit(text: &str) -> Option<u16> {
    let digits = text.strip_prefix("_x")?.get(..5)?.strip_suffix('_')?;
    u16::from_str_radix(digits, 16).ok().filter(|_| !digits.starts_with('+'))
}

pub fn unescape(text: &str) -> Cow<'_, str> {
    if !text.as_bytes().contains(&b'_') {
        return text.into();
    }
    let (mut plain, mut rest) = (String::new(), text);
    while let Some(start) = rest.find("_x") {
        plain.push_str(&rest[..start]);
        rest = &rest[start..];
        let units = Vec::from_iter(std::iter::from_fn(|| escaped_unit(rest).inspect(|_| rest = &rest[7..])));
        plain.push_str(&String::from_utf16_lossy(&units));
        if units.is_empty() {
            plain.push_str("_x");
            rest = &rest[2..];
        }
    }
    (plain + rest).into()
}

/// A header or a footer without its codes, such as `&C`, `&P` and `&"Arial,Bold"`. Each third of it is a line.
pub fn without_codes(header: &str) -> String {
    let (mut plain, mut characters) = (String::new(), header.chars().peekable());
    while let Some(character) = characters.next() {
        if character != '&' {
            plain.push(character);
            continue;
        }
        match characters.next() {
            Some('&') => plain.push('&'),
            Some('L' | 'C' | 'R') if !plain.is_empty() => plain.push('\n'),
            Some('"') => drop(characters.find(|next| *next == '"')),
            Some('K') => drop(characters.nth(5)),
            Some('0'..='9') => while characters.next_if(char::is_ascii_digit).is_some() {},
            _ => {}
        }
    }
    plain
}

pub struct SharedStrings<'a> {
    budget: &'a Budget,
    /// All of them, end to end.
    text: String,
    ends: Vec<u32>,
    is_in_text: bool,
}

impl<'a> SharedStrings<'a> {
    pub fn new(budget: &'a Budget) -> Self {
        Self { budget, text: String::new(), ends: Vec::new(), is_in_text: false }
    }

    /// With its escapes.
    pub fn get(&self, index: usize) -> Option<&str> {
        let end = *self.ends.get(index)?;
        self.text.get(index.checked_sub(1).map_or(0, |before| self.ends[before]) as usize..end as usize)
    }
}

impl Visitor for SharedStrings<'_> {
    fn open(&mut self, tag: &Tag) -> Result<Step> {
        self.is_in_text = tag.name == b"t";
        Ok(if matches!(tag.name, b"rPh" | b"Fallback") { Step::Skip } else { Step::Enter })
    }

    fn text(&mut self, text: &str) -> Result<()> {
        if self.is_in_text {
            self.budget.charge_text(text.len() as u64)?;
            self.text.push_str(text);
        }
        Ok(())
    }

    fn close(&mut self, name: &[u8], _depth: usize) -> Result<()> {
        self.is_in_text = false;
        // The second is from the betas of Excel 2007.
        if matches!(name, b"si" | b"sstItem") {
            self.budget.charge_text(size_of::<u32>() as u64)?;
            self.ends.push(self.text.len() as u32);
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn escapes_are_undone_once() {
        assert_eq!(unescape("a_x000D_b _x005F_x000D_ _xD83D__xDE00_ max_x _x12é_"), "a\rb _x000D_ 😀 max_x _x12é_");
    }

    #[test]
    fn a_header_loses_its_codes() {
        assert_eq!(without_codes("&L&\"Arial,Bold\"&12R&&D&R&KFF0000Page &P"), "R&D\nPage ");
    }
}
