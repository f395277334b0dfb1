//! The arguments of the keys about a run's files.

use crate::evidence::activity::CommandLine;
use crate::input::shapes::{Regex, Text, TextOr, True, Valid, Validate};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Number, Value};
use serde_with::skip_serializing_none;
use std::num::NonZeroU64;

#[skip_serializing_none]
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct FileQuery {
    pub path: Text,
    /// `true`: the run must have written it. `false`: it may have been there before.
    pub authored: Option<bool>,
}

impl<Short: std::ops::Deref<Target = str>> TextOr<Short, FileQuery> {
    pub fn path_and_authored(&self) -> (&str, Option<bool>) {
        match self {
            Self::Short(path) => (path, None),
            Self::Long(query) => (&query.path, query.authored),
        }
    }
}

#[skip_serializing_none]
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TextMatchers {
    /// The file's path or a glob, from `mnt`, as in `outputs/report.md`.
    pub artifact: Text,
    /// Texts that must all be in it.
    pub contains: Option<Valid<Vec<Text>>>,
    /// Texts that must not be in it.
    pub not_contains: Option<Valid<Vec<Text>>>,
    /// A regex that must match.
    pub matches: Option<Valid<Regex>>,
    /// A regex that must not match.
    pub not_matches: Option<Valid<Regex>>,
    pub authored: Option<bool>,
}

#[skip_serializing_none]
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct JsonQuery {
    /// The file's path or a glob, from `mnt`, as in `outputs/report.json`.
    pub artifact: Text,
    /// Keys and indexes joined by dots, as in `rows.0.name` or `rows[0].name`. `length` counts an array.
    pub path: Option<Text>,
    /// The value must be this.
    pub equals: Option<Value>,
    /// The value must be one of these.
    #[serde(rename = "in")]
    pub one_of: Option<Vec<Value>>,
    /// The value must be a number above this.
    pub gt: Option<Number>,
    pub exists: Option<bool>,
    pub absent: Option<bool>,
    pub is_null: Option<bool>,
    /// Whether each file that a glob names must meet the rest, or any one.
    #[serde(rename = "match")]
    pub quantifier: Option<Quantifier>,
    /// A JSON Schema of draft 2020-12, or `{file: PATH}`.
    pub schema: Option<Map<String, Value>>,
    pub authored: Option<bool>,
}

#[derive(Debug, Clone, Copy, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Quantifier {
    Each,
    Any,
}

#[skip_serializing_none]
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TableQuery {
    /// The file's path or a glob, from `mnt`, as in `outputs/report.xlsx`.
    pub artifact: Text,
    /// The default is the first. For `no_errors` it is all of them.
    pub sheet: Option<Text>,
    /// Such as `B2`.
    pub cell: Option<Text>,
    /// A header. Each value below it must meet the comparisons, or all of them together a list under `equals`.
    pub column: Option<Text>,
    /// With `column`: only this row below the header, from 1.
    pub row: Option<NonZeroU64>,
    pub equals: Option<Value>,
    #[serde(rename = "in")]
    pub one_of: Option<Vec<Value>>,
    pub gt: Option<Number>,
    pub exists: Option<bool>,
    pub absent: Option<bool>,
    pub is_null: Option<bool>,
    /// With `column`: each of these is among its values.
    pub contains: Option<Valid<Vec<Value>>>,
    /// How many rows below the header hold something.
    pub rows: Option<u64>,
    pub min_rows: Option<NonZeroU64>,
    /// No cell holds an error such as `#REF!`.
    pub no_errors: Option<True>,
    pub authored: Option<bool>,
}

/// What a value of a JSON file or a table must meet.
#[derive(Clone, Copy)]
pub struct Comparisons<'a> {
    pub equals: Option<&'a Value>,
    pub one_of: Option<&'a [Value]>,
    pub gt: Option<&'a Number>,
    pub exists: Option<bool>,
    pub absent: Option<bool>,
    pub is_null: Option<bool>,
}

impl Comparisons<'_> {
    pub fn are_given(self) -> bool {
        let Self { equals, one_of, gt, exists, absent, is_null } = self;
        equals.is_some() || one_of.is_some() || gt.is_some() || exists.or(absent).or(is_null).is_some()
    }
}

macro_rules! comparisons_of {
    ($($query:ty),*) => {$(
        impl $query {
            pub fn comparisons(&self) -> Comparisons<'_> {
                let Self { equals, one_of, gt, exists, absent, is_null, .. } = self;
                let (equals, one_of, gt) = (equals.as_ref(), one_of.as_deref(), gt.as_ref());
                Comparisons { equals, one_of, gt, exists: *exists, absent: *absent, is_null: *is_null }
            }
        }
    )*};
}

comparisons_of!(JsonQuery, TableQuery);

impl Validate for TableQuery {
    fn problem(&self) -> Option<&'static str> {
        let (has_cell, has_column) = (self.cell.is_some(), self.column.is_some());
        let is_about_all = self.rows.is_some() || self.min_rows.is_some() || self.no_errors.is_some();
        let problems = [
            (has_cell && has_column, "it takes `cell` or `column`, and not both"),
            (
                self.cell.as_ref().is_some_and(|cell| crate::document::position(cell).is_none()),
                "`cell` is an address such as B2; name a sheet with `sheet`",
            ),
            (!has_column && (self.row.is_some() || self.contains.is_some()), "`row` and `contains` need `column`"),
            (!has_cell && !has_column && self.comparisons().are_given(), "a comparison needs `cell` or `column`"),
            (!has_cell && !has_column && !is_about_all, "it needs `cell`, `column`, `rows`, `min_rows` or `no_errors`"),
        ];
        problems.into_iter().find(|(applies, _)| *applies).map(|(_, why)| why)
    }
}

pub type CommandCheck = TextOr<Text, CommandLine>;

impl CommandCheck {
    pub fn line(&self) -> CommandLine {
        match self {
            Self::Short(run) => CommandLine { run: run.clone(), files: None, timeout_ms: None },
            Self::Long(line) => line.clone(),
        }
    }
}
