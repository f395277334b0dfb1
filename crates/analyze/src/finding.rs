use cowork_types::views::lint::{Finding, Severity};
use std::path::Path;

/// The findings of one file.
pub(crate) struct Findings<'a> {
    pub file: &'a Path,
    pub all: &'a mut Vec<Finding>,
}

/// A line and a column, from 1.
pub(crate) type Position = (Option<u64>, Option<u64>);

pub(crate) const NOWHERE: Position = (None, None);

pub(crate) fn on_line(number: usize) -> Position {
    (Some(number as u64), None)
}

impl Findings<'_> {
    pub fn add(
        &mut self,
        severity: Severity,
        rule: &'static str,
        (line, column): Position,
        message: impl Into<String>,
        fix: impl Into<String>,
    ) {
        let file = self.file.to_string_lossy().into();
        self.all.push(Finding {
            severity,
            rule: rule.into(),
            message: message.into(),
            fix: fix.into(),
            file,
            line,
            column,
            lane: None,
        });
    }
}
