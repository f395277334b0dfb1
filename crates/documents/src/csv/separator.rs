//! Works out what parts a CSV's fields, from its first rows.

use super::numbers::Readings;
use super::records::{Field, Fields, Quoting};
use crate::limits::Result;
use cowork_types::document::Unreadable::Unknown;
use std::cmp::Reverse;

const SEPARATORS: [(u8, &str); 4] = [(b',', "commas"), (b';', "semicolons"), (b'\t', "tabs"), (b'|', "pipes")];
const SAMPLE_BYTES: usize = 256 << 10;
const SAMPLE_ROWS: usize = 1000;
/// A blank line among this many may end a title.
const TITLE_ROWS: usize = 8;

/// The first rows, as one separator splits them.
struct Trial<'a> {
    separator: u8,
    name: &'static str,
    rows: Vec<Vec<Field<'a>>>,
}

fn is_blank(row: &[Field]) -> bool {
    row.len() == 1 && row[0].text.trim_ascii().is_empty()
}

fn is_decimal(field: &Field) -> bool {
    field.text.contains(',') && Readings::of(&field.text).with_comma.is_some()
}

/// Whether each `separator` in the field is punctuation, as in `Smith, John`, or there is none.
fn is_punctuation(field: &Field, separator: u8) -> bool {
    field.quoting == Quoting::Whole || field.text.split(char::from(separator)).skip(1).all(|rest| rest.starts_with(' '))
}

impl<'a> Trial<'a> {
    fn new(sample: &'a str, (separator, name): (u8, &'static str)) -> Self {
        let (mut rows, mut row) = (Vec::new(), Vec::new());
        for field in Fields::new(sample, separator) {
            let ends_row = field.ends_row;
            row.push(field);
            rows.extend(ends_row.then(|| std::mem::take(&mut row)));
            if rows.len() == SAMPLE_ROWS {
                break;
            }
        }
        Self { separator, name, rows }
    }

    /// The rows below the title, if a blank line sets one apart from a longer table.
    fn body(&self) -> impl Iterator<Item = &[Field<'a>]> {
        let filled = |rows: &[Vec<Field>]| rows.iter().filter(|row| !is_blank(row)).count();
        let ends_title = |index: &usize| {
            let (above, below) = self.rows.split_at(*index);
            is_blank(&below[0]) && filled(below) >= filled(above).max(2)
        };
        let start = (0..self.rows.len().min(TITLE_ROWS)).rfind(ends_title).unwrap_or(0);
        self.rows[start..].iter().map(Vec::as_slice).filter(|row| !is_blank(row))
    }

    /// The body from the first row that is split.
    fn table(&self) -> impl Iterator<Item = &[Field<'a>]> {
        self.body().skip_while(|row| row.len() == 1)
    }

    /// Whether it splits more than the odd row.
    fn makes_table(&self) -> bool {
        let split = self.table().filter(|row| row.len() > 1).count();
        split * 2 > self.table().count() && (split > 1 || self.body().count() <= 2)
    }

    /// A point for each row that is split, and another for each that has the commonest width. A quote in the middle
    /// of a field loses both, and a row that is not split costs one.
    fn score(&self) -> usize {
        let is_sound = |field: &Field| match field.quoting {
            Quoting::None => {
                !SEPARATORS.iter().any(|(it, _)| field.text.as_bytes().windows(2).any(|two| two == [*it, b'"']))
            }
            quoting => quoting == Quoting::Whole,
        };
        let split = self.table().filter(|row| row.len() > 1 && row.iter().all(is_sound));
        let mut widths = Vec::from_iter(split.map(<[Field]>::len));
        widths.sort_unstable();
        let commonest = widths.chunk_by(|a, b| a == b).map(<[usize]>::len).max().unwrap_or(0);
        (widths.len() + commonest).saturating_sub(self.table().filter(|row| row.len() == 1).count())
    }

    /// Whether each `other` that is left in the fields is punctuation or a decimal comma.
    fn explains(&self, other: u8) -> bool {
        self.body().flatten().all(|field| is_punctuation(field, other) || other == b',' && is_decimal(field))
    }

    fn has_decimal_commas(&self) -> bool {
        self.body().flatten().any(|field| field.quoting == Quoting::None && is_decimal(field))
    }

    /// Whether it is a heading above one column of numbers with decimal commas.
    fn is_column_of_decimals(&self) -> bool {
        let is_number = |row: &[Field]| Readings::of(&row[0].text).with_comma.is_some();
        let heading = self.body().take_while(|row| !is_number(row)).last();
        heading.is_some_and(|row| is_punctuation(&row[0], b','))
            && self.body().all(|row| row.len() == 1)
            && self.body().skip_while(|row| !is_number(row)).all(is_number)
            && self.has_decimal_commas()
    }
}

/// `usual` is the one that the extension stands for.
pub fn choose(text: &str, usual: u8) -> Result<u8> {
    let sample = &text[..text.floor_char_boundary(SAMPLE_BYTES)];
    if usual == b'\t' && sample.contains('\t') {
        return Ok(usual);
    }
    let mut trials = Vec::from(SEPARATORS.map(|separator| Trial::new(sample, separator)));
    if trials[1].is_column_of_decimals() {
        return Ok(b';');
    }
    trials.retain(|trial| trial.makes_table() && trial.score() > 0);
    // Decimal commas can split the rows as evenly as the real separator does.
    if trials.iter().any(|trial| trial.separator != b',' && trial.has_decimal_commas() && trial.explains(b',')) {
        trials.retain(|trial| trial.separator != b',');
    }
    trials.sort_by_cached_key(|trial| (Reverse(trial.score()), trial.separator != b'\t'));
    match trials.as_slice() {
        [] => Ok(usual),
        [first, second, ..] => match (first.explains(second.separator), second.explains(first.separator)) {
            (true, false) => Ok(first.separator),
            (false, true) if first.score() == second.score() => Ok(second.separator),
            // A title can make punctuation score two points more than the separator.
            (false, true) if first.score() > second.score() + 2 => Ok(first.separator),
            (false, false) | (true, true) if first.score() > second.score() => Ok(first.separator),
            _ if first.separator == b'\t' => Ok(first.separator),
            _ => Err(Unknown(format!(
                "its fields could be parted by {} or by {}; a first line such as sep={} would settle that",
                first.name,
                second.name,
                char::from(second.separator)
            ))),
        },
        [only] => Ok(only.separator),
    }
}
