//! A place in a user's file.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::path::Path;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
pub struct Location {
    /// Absolute.
    pub file: String,
    /// The line and the column count from 1.
    pub line: u64,
    pub column: u64,
}

impl Location {
    /// The file's path from `base`, if it lies below it.
    pub fn file_from(&self, base: &Path) -> &Path {
        Path::new(&self.file).strip_prefix(base).unwrap_or(Path::new(&self.file))
    }

    /// `file:line:column: message`, as compilers write it and editors follow it.
    pub fn prefix(location: Option<&Self>, base: &Path, message: &str) -> String {
        let place = location.map(|at| format!("{}:{}:{}: ", at.file_from(base).display(), at.line, at.column));
        place.unwrap_or_default() + message
    }
}
