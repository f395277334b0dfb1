//! The folders of a session that hold skills.

use crate::scenario_file::ScenarioFile;
use cowork_types::Result;
use cowork_types::session::Session;
use cowork_types::settings::Settings;
use cowork_types::text::stored_order;
use std::path::{Path, PathBuf};

/// A session, and the folders of it that hold skills.
pub struct Sources {
    pub session: Session,
    pub is_inline: bool,
    /// Absolute and sorted. Some may not exist.
    pub declared: Vec<PathBuf>,
    pub base: PathBuf,
}

impl Sources {
    pub fn new(session: Session, base: &Path, is_inline: bool, settings: &Settings) -> Result<Self> {
        let mut declared = session.skill_sources().map(|path| settings.path(path, base)).collect::<Result<Vec<_>>>()?;
        declared.sort_by(|a, b| stored_order(&a.to_string_lossy(), &b.to_string_lossy()));
        Ok(Self {
            session,
            is_inline,
            declared,
            base: if is_inline { settings.cwd.clone() } else { settings.absolute(base) },
        })
    }

    pub fn of_file(file: &ScenarioFile, settings: &Settings) -> Result<Self> {
        let (session, base) = file.session(settings)?;
        Self::new(session, &base, file.session_file(settings)?.is_none(), settings)
    }

    pub fn of_session_file(file: &Path, settings: &Settings) -> Result<Self> {
        Self::new(crate::scenario_file::load_session(file)?, file.parent().unwrap_or(file), false, settings)
    }

    pub fn roots(&self) -> Vec<&Path> {
        self.declared.iter().map(PathBuf::as_path).filter(|root| root.exists()).collect()
    }
}
