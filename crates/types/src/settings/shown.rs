//! The daemon opens a caller's files by their absolute paths, and names them as the caller would.

use super::Settings;
use crate::{Error, Note};
use std::path::{Path, PathBuf};

impl Settings {
    /// From the caller's directory, if it lies below it.
    pub fn shown(&self, path: &Path) -> PathBuf {
        match path.strip_prefix(&self.cwd) {
            Ok(rest) if rest.as_os_str().is_empty() => ".".into(),
            rest => rest.unwrap_or(path).to_owned(),
        }
    }

    /// The same for each path in a message.
    pub fn shorten(&self, message: &str) -> String {
        let (prefix, mut short) = (format!("{}/", self.cwd.display()), String::new());
        let mut parts = message.split(&prefix);
        short.extend(parts.next());
        for part in parts {
            let starts_a_path =
                short.chars().next_back().is_none_or(|last| last.is_whitespace() || "(\"`".contains(last));
            short.extend([if starts_a_path { "" } else { &prefix }, part]);
        }
        short
    }

    pub fn shorten_error(&self, error: Error) -> Error {
        Error { message: self.shorten(&error.message), hint: error.hint.map(|hint| self.shorten(&hint)), ..error }
    }

    pub fn shorten_note(&self, note: &Note) -> Note {
        note.map(|message| self.shorten(message))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_a_path_that_starts_at_the_callers_directory_is_shortened() {
        let at = |cwd: &str| Settings::new(cwd.into(), []);
        assert_eq!(at("/a").shorten("/a/x.yaml (/a/y) is not /b/a/z, or /ab/c"), "x.yaml (y) is not /b/a/z, or /ab/c");
        assert_eq!(at("/").shorten("/a/b"), "/a/b");
    }
}
