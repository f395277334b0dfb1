//! What is never staged, wherever it lies and whatever it is called there: the caller's `.env` files, and the runs folder.

use crate::source_tree::{self, Kind};
use cowork_types::Result;
use cowork_types::settings::Settings;
use std::fs::Metadata;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

#[derive(Debug, Clone, Default)]
pub struct Withheld {
    dotenv_files: Vec<(PathBuf, Metadata)>,
    /// A real path.
    pub runs_root: Option<PathBuf>,
}

impl Withheld {
    pub fn of(settings: &Settings) -> Self {
        let files = crate::environment::dotenv_files(settings).into_iter();
        Self {
            dotenv_files: files.filter_map(|file| file.metadata().ok().map(|found| (file, found))).collect(),
            runs_root: settings.runs_root().ok().and_then(|root| crate::fs::real_path(&root).ok()),
        }
    }

    /// Through a link of either kind too.
    pub fn is_dotenv(&self, path: &Path) -> bool {
        let is_listed = |found: Metadata| {
            self.dotenv_files.iter().any(|(_, file)| (file.dev(), file.ino()) == (found.dev(), found.ino()))
        };
        !self.dotenv_files.is_empty() && path.metadata().is_ok_and(is_listed)
    }

    /// `path` is an entry of a folder that is given by its real path.
    pub fn covers(&self, path: &Path) -> bool {
        self.runs_root.as_deref() == Some(path) || self.is_dotenv(path)
    }

    /// The regular files below a real path that are a `.env` of the caller's, relative to it.
    pub fn dotenv_files_in(&self, folder: &Path) -> Result<Vec<PathBuf>> {
        if self.dotenv_files.iter().all(|(_, file)| file.nlink() == 1) {
            return Ok(self
                .dotenv_files
                .iter()
                .filter_map(|(path, _)| Some(path.strip_prefix(folder).ok()?.into()))
                .collect());
        }
        let entries = source_tree::list(folder, |path, kind| kind.is_dir() || self.is_dotenv(&folder.join(path)))?;
        Ok(entries.into_iter().filter(|entry| entry.kind == Kind::File).map(|entry| entry.path).collect())
    }
}
