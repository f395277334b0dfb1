//! Resolves the paths that a session names.

use crate::withheld::Withheld;
use cowork_types::settings::{Settings, Var};
use cowork_types::{Error, Note, Result};
use std::path::PathBuf;

/// What each step of resolving needs: where relative paths start, and somewhere to put its notes.
pub(crate) struct Resolver<'a> {
    pub settings: &'a Settings,
    pub base: PathBuf,
    pub withheld: Withheld,
    /// The real paths of `session.hidden`.
    pub hidden: Vec<PathBuf>,
    pub notes: Vec<Note>,
}

impl Resolver<'_> {
    pub fn path(&self, written: &str) -> Result<PathBuf> {
        self.settings.path(written, &self.base)
    }

    /// Refuses, unless the caller has asked for missing things to be skipped.
    pub fn missing<T>(&mut self, error: Error) -> Result<Option<T>> {
        if self.settings.get(Var::SoftMissing).is_none() {
            return Err(error);
        }
        self.notes.push(Note::Warning(format!("{error}; it is left out")));
        Ok(None)
    }

    /// The real path of a declared source.
    pub fn source(&mut self, key: &str, written: &str, wants_dir: bool) -> Result<Option<PathBuf>> {
        let path = self.path(written)?;
        match path.canonicalize() {
            Ok(real) if real.to_str().is_none() => {
                Err(Error::usage(format!("{key}: the path {} is not UTF-8", real.display())))
            }
            Ok(real) if (wants_dir && real.is_dir()) || (!wants_dir && real.is_file()) => Ok(Some(real)),
            Ok(_) if wants_dir => Err(Error::usage(format!("{key}: {} is not a folder", path.display()))),
            Ok(_) => {
                Err(Error::usage(format!("{key}: {} is not a file", path.display()))
                    .hint("List a folder under `folders`."))
            }
            Err(error) => {
                let base = self.path(".")?;
                self.missing(
                    Error::usage(format!("{key}: cannot find {written} (at {}): {error}", path.display()))
                        .hint(format!("Create it or correct the path. Relative paths start at {}.", base.display())),
                )
            }
        }
    }
}
