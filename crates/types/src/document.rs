//! What a Word, PowerPoint, Excel, OpenDocument, PDF or CSV file says. `cowork-documents` reads it.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

pub type Reading = Result<Document, Unreadable>;

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
pub struct Document {
    /// A line for each paragraph, and for each row of a table, whose cells are parted by tabs. A workbook's has only what lies
    /// outside its cells: notes, headers, footers and text boxes.
    #[serde(skip_serializing_if = "String::is_empty")]
    pub prose: String,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub sheets: Vec<Sheet>,
    /// Why some of what it shows may be missing here, as for a scanned page. A text that is not found may then still be there.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub gap: Option<String>,
}

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Sheet {
    /// A CSV's is empty.
    pub name: String,
    /// Those that hold something, in order.
    pub rows: Vec<Row>,
}

/// Its number, from 1, and the cells that hold something, each after the number of its column, from 1.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Row(pub u32, pub Vec<(u32, Cell)>);

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(untagged)]
pub enum Cell {
    /// A date or a time is text too, as in `2026-12-24`, `2026-12-24T09:30:00` or `09:30:00`.
    Text(String),
    Number(f64),
    Bool(bool),
    /// A CSV's field that reads as a number, such as `007` or `1.234,50`.
    Numeral {
        text: String,
        number: f64,
    },
    /// Such as `#REF!`.
    Error {
        error: String,
    },
    /// A formula with no stored value.
    Uncalculated {
        formula: String,
    },
}

/// Why a file gives no document. Each text is a clause for the user, such as `it has no word/document.xml`.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub enum Unreadable {
    /// The program that it is meant for could not open it either.
    Corrupt(String),
    Encrypted,
    /// It passes one of our limits, is ambiguous, or uses what our reader lacks. That says nothing against the file.
    Unknown(String),
}

/// Such a file is a table, and is plain text too.
pub fn is_csv(path: &str) -> bool {
    crate::pattern!(r"(?i)\.[ct]sv$").is_match(path)
}

/// Such as `B2`.
pub fn address(row: u32, column: u32) -> String {
    let rests = std::iter::successors(column.checked_sub(1), |rest| (rest / 26).checked_sub(1));
    let letters = Vec::from_iter(rests.map(|rest| char::from(b'A' + (rest % 26) as u8)));
    format!("{}{row}", String::from_iter(letters.iter().rev()))
}

/// The row and the column of an address.
pub fn position(address: &str) -> Option<(u32, u32)> {
    let (_, [letters, row]) = crate::pattern!(r"^\$?([A-Za-z]{1,3})\$?([1-9][0-9]*)$").captures(address)?.extract();
    let column = letters.bytes().fold(0, |sum, letter| sum * 26 + u32::from(letter.to_ascii_uppercase() - b'A') + 1);
    Some((row.parse().ok()?, column))
}

/// A spreadsheet shows 15 digits, so there 0.1 + 0.2 is 0.3.
pub fn as_shown(number: f64) -> f64 {
    if number.fract() == 0.0 { number } else { format!("{number:.14e}").parse().unwrap_or(number) }
}

impl std::fmt::Display for Cell {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Text(text) | Self::Numeral { text, .. } | Self::Error { error: text } => f.write_str(text),
            Self::Number(number) => write!(f, "{}", as_shown(*number)),
            Self::Bool(flag) => f.write_str(if *flag { "TRUE" } else { "FALSE" }),
            Self::Uncalculated { formula } => write!(f, "={} (not calculated)", formula.trim_start_matches('=')),
        }
    }
}

impl Row {
    pub fn cell(&self, column: u32) -> Option<&Cell> {
        self.1.iter().find(|(number, _)| *number == column).map(|(_, cell)| cell)
    }
}

impl Sheet {
    pub fn cells(&self) -> impl Iterator<Item = (u32, u32, &Cell)> {
        self.rows.iter().flat_map(|Row(row, cells)| cells.iter().map(|(column, cell)| (*row, *column, cell)))
    }

    /// Such as `Sales!B2`.
    pub fn name_cell(&self, row: u32, column: u32) -> String {
        format!("{}{}{}", self.name, if self.name.is_empty() { "" } else { "!" }, address(row, column))
    }

    pub fn uncalculated(&self) -> Option<String> {
        let (row, column, _) = self.cells().find(|(.., cell)| matches!(cell, Cell::Uncalculated { .. }))?;
        Some(format!("{} is a formula with no stored value", self.name_cell(row, column)))
    }
}

impl Document {
    /// All that it shows, with each sheet's name above its rows.
    pub fn text(&self) -> String {
        use std::fmt::Write;
        let mut text = String::new();
        for sheet in &self.sheets {
            text.extend([&*sheet.name, "\n"]);
            for Row(_, cells) in &sheet.rows {
                let shown = cells.iter().filter(|(_, cell)| !matches!(cell, Cell::Uncalculated { .. }));
                for (index, (_, cell)) in shown.enumerate() {
                    let _ = write!(text, "{}{cell}", if index > 0 { "\t" } else { "" });
                }
                text.push('\n');
            }
        }
        text + &self.prose
    }

    /// Why [`Self::text`] may lack something that the user would see.
    pub fn doubt(&self) -> Option<String> {
        self.gap.clone().or_else(|| self.sheets.iter().find_map(Sheet::uncalculated))
    }

    /// For a diff or a judge: a line for each cell, and then the prose.
    pub fn outline(&self) -> String {
        let of_sheet = |sheet: &Sheet| {
            let lines = sheet.cells().map(|(row, column, cell)| format!("{}: {cell}\n", sheet.name_cell(row, column)));
            String::from_iter(lines)
        };
        String::from_iter(self.sheets.iter().map(of_sheet)) + &self.prose
    }

    pub fn texts_mut(&mut self) -> impl Iterator<Item = &mut String> {
        fn of_cell((_, cell): &mut (u32, Cell)) -> Option<&mut String> {
            match cell {
                Cell::Text(text) | Cell::Numeral { text, .. } | Cell::Uncalculated { formula: text } => Some(text),
                Cell::Number(_) | Cell::Bool(_) | Cell::Error { .. } => None,
            }
        }
        let of_sheets = self.sheets.iter_mut().flat_map(|Sheet { name, rows }| {
            rows.iter_mut().flat_map(|row| &mut row.1).filter_map(of_cell).chain([name])
        });
        of_sheets.chain([&mut self.prose])
    }
}

impl std::fmt::Display for Unreadable {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Corrupt(why) => write!(f, "is corrupt: {why}"),
            Self::Encrypted => f.write_str("is encrypted"),
            Self::Unknown(why) => write!(f, "cannot be read: {why}"),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn an_address_and_its_position_give_each_other() {
        for (written, row, column) in [("A1", 1, 1), ("Z9", 9, 26), ("AA10", 10, 27), ("XFD1048576", 1_048_576, 16_384)]
        {
            assert_eq!((position(written), address(row, column)), (Some((row, column)), written.into()));
        }
        assert_eq!([position("$b$2"), position("B0"), position("2B")], [Some((2, 2)), None, None]);
    }
}
