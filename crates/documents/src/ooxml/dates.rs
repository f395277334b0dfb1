//! Which of a workbook's numbers are dates or times, and how they are written.

use crate::limits::{Budget, Result};
use crate::xml::{Step, Tag, Visitor};
use jiff::SignedDuration;
use jiff::civil::date;
use std::collections::HashMap;

const SECONDS_A_DAY: i64 = 86_400;
/// The day after 9999-12-31.
const END_OF_DATES: f64 = 2_958_466.0;

#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Shown {
    Number,
    Date,
    DateTime,
    Time,
    /// A time whose hours go past 24.
    Elapsed,
}

impl Shown {
    fn of_built_in(id: u32) -> Self {
        match id {
            14..=17 | 27..=31 | 34..=36 | 50..=58 | 71..=74 | 81 => Self::Date,
            22 | 77 => Self::DateTime,
            18..=21 | 32 | 33 | 45 | 47 | 75 | 76 | 78 | 80 => Self::Time,
            46 | 79 => Self::Elapsed,
            _ => Self::Number,
        }
    }

    fn of_code(code: &str) -> Self {
        let code = code.to_ascii_lowercase().replace("general", "").replace("am/pm", "h");
        let (mut characters, mut letters) = (code.chars(), String::new());
        while let Some(character) = characters.next() {
            match character {
                ';' => break,
                '"' => drop(characters.find(|next| *next == '"')),
                '\\' | '_' | '*' => drop(characters.next()),
                '[' => {
                    let inside = String::from_iter(characters.by_ref().take_while(|next| *next != ']'));
                    if !inside.is_empty() && inside.chars().all(|letter| "hms".contains(letter)) {
                        return Self::Elapsed;
                    }
                }
                _ => letters.push(character),
            }
        }
        // Only seconds have digits, after their point. Other letters beside digits are a unit, as in `0.0 days`.
        let has_digits = letters.replace("s.000", "s").replace("s.00", "s").replace("s.0", "s").contains(['0', '#']);
        match (letters.contains(['y', 'd']) || letters.contains("mmm"), letters.contains(['h', 's'])) {
            _ if has_digits => Self::Number,
            (true, true) => Self::DateTime,
            (false, true) => Self::Time,
            (true, false) => Self::Date,
            (false, false) if letters.contains('m') => Self::Date,
            (false, false) => Self::Number,
        }
    }

    /// The ISO text of a number of days. None if it stays a number.
    pub fn write(self, days: f64, is_1904: bool) -> Option<String> {
        if self == Self::Number || !(0.0..END_OF_DATES).contains(&days) {
            return None;
        }
        let seconds = (days * SECONDS_A_DAY as f64).round() as i64;
        let (day, time) = (seconds / SECONDS_A_DAY, seconds % SECONDS_A_DAY);
        match self {
            Self::Date => write_day(day, is_1904),
            Self::DateTime if day > 0 || is_1904 => Some(format!("{}T{}", write_day(day, is_1904)?, clock(time))),
            Self::Elapsed => Some(clock(seconds)),
            _ => Some(clock(time)),
        }
    }
}

fn clock(seconds: i64) -> String {
    format!("{:02}:{:02}:{:02}", seconds / 3600, seconds / 60 % 60, seconds % 60)
}

fn write_day(day: i64, is_1904: bool) -> Option<String> {
    let start = match day {
        _ if is_1904 => date(1904, 1, 1),
        0 => return None,
        1..60 => date(1899, 12, 31),
        // Excel takes 1900 for a leap year.
        60 => return Some("1900-02-29".into()),
        _ => date(1899, 12, 30),
    };
    start.checked_add(SignedDuration::from_hours(day * 24)).ok().map(|date| date.to_string())
}

/// The number formats of the workbook's styles.
pub struct Styles<'a> {
    budget: &'a Budget,
    custom: HashMap<u32, Shown>,
    format_ids: Vec<u32>,
}

impl<'a> Styles<'a> {
    pub fn new(budget: &'a Budget) -> Self {
        Self { budget, custom: HashMap::new(), format_ids: Vec::new() }
    }

    /// By the index of a cell's style.
    pub fn into_table(self) -> Vec<Shown> {
        self.format_ids.iter().map(|id| self.custom.get(id).copied().unwrap_or(Shown::of_built_in(*id))).collect()
    }
}

impl Visitor for Styles<'_> {
    fn open(&mut self, tag: &Tag) -> Result<Step> {
        let id = tag.count("numFmtId").unwrap_or(0);
        match tag.name {
            b"cellStyleXfs" | b"dxfs" | b"extLst" | b"Fallback" => return Ok(Step::Skip),
            b"numFmt" => drop(self.custom.insert(id, Shown::of_code(&tag.get("formatCode").unwrap_or_default()))),
            b"xf" => self.format_ids.push(id),
            _ => return Ok(Step::Enter),
        }
        self.budget.charge_text(32).map(|()| Step::Skip)
    }
}

#[cfg(test)]
mod tests {
    use super::Shown::{self, *};

    #[test]
    fn a_code_is_known_by_its_letters() {
        let numbers = ["General", "0.0 \"days\"", "[Red]0.00E+00", "#,##0\\ [$USD]", "0.0 days", "@", "[Magenta]0"];
        assert_eq!(numbers.map(Shown::of_code), [Number; 7]);
        assert_eq!(["dd.mm.yyyy", "[$-409]mmm\\-yy;@", "MMMM"].map(Shown::of_code), [Date; 3]);
        assert_eq!(["h:mm AM/PM", "mm:ss.00"].map(Shown::of_code), [Time; 2]);
        assert_eq!(["yyyy-mm-dd h:mm", "[h]:mm"].map(Shown::of_code), [DateTime, Elapsed]);
    }

    #[test]
    fn days_are_written_as_iso_text() {
        let cases = [
            (Date, 46_380.4, false, "2026-12-24"),
            (Date, 44_918.0, true, "2026-12-24"),
            (Date, 59.0, false, "1900-02-28"),
            (Date, 61.0, false, "1900-03-01"),
            (DateTime, 46_380.395_833_33, false, "2026-12-24T09:30:00"),
            (DateTime, 46_380.999_999_9, false, "2026-12-25T00:00:00"),
            (Time, 0.5, false, "12:00:00"),
            (Elapsed, 1.5, false, "36:00:00"),
        ];
        for (shown, days, is_1904, text) in cases {
            assert_eq!(shown.write(days, is_1904).unwrap(), text);
        }
        assert_eq!([-1.0, 0.0, 1e300].map(|days| Date.write(days, false)), [None, None, None]);
    }
}
