//! Digests of what a run depended on, by which a recording knows that it has gone stale.

mod changed;
mod files;
mod ignore;
pub mod labels;
pub mod session;

pub use changed::changed_files;
pub use files::{FileSet, agent_name};

use crate::baseline::Baseline;
use crate::json::KeyOrder;
use crate::paths::relative_to;
use crate::plan::prompts;
use crate::scenario::ScenarioFile;
use crate::session::Session;
use crate::settings::Settings;
use crate::text::{sha256_hex, stored_order};
use crate::{Note, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::BTreeSet;
use std::path::{Path, PathBuf};

pub const HASH_FORMAT: &str = "jcs1";
const MAX_FILE_SIGS: usize = 2000;

#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Fingerprint {
    /// The version of Claude Desktop.
    pub baseline: String,
    pub hash_format: Option<String>,
    pub skill_hash: Option<String>,
    pub prompt_assets_hash: Option<String>,
    pub content_sig: Option<String>,
    pub skill_sources: Option<Vec<String>>,
    /// `git` when only tracked files were hashed.
    pub mode: Option<String>,
    pub agent_scope: Option<String>,
    /// Each file's path and digest.
    pub file_sigs: Option<Vec<(String, String)>>,
    pub file_sigs_omitted: Option<bool>,
    /// The digests of the files that can be run.
    pub executables: Option<BTreeSet<String>>,
    pub skill_scope: Option<Vec<String>>,
    pub shared_hash: Option<String>,
    pub label_provenance: Option<Vec<labels::LabelSource>>,
    /// In a replay's result: it describes the recording, and not today's files.
    pub frozen: Option<bool>,
}

/// A session, and the folders of it that hold skills.
pub struct Sources {
    pub session: Session,
    pub is_inline: bool,
    /// Absolute and sorted. Some may not exist.
    pub declared: Vec<PathBuf>,
    base: PathBuf,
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
        Self::new(Session::load(file)?, file.parent().unwrap_or(file), false, settings)
    }

    pub fn roots(&self) -> Vec<&Path> {
        self.declared.iter().map(PathBuf::as_path).filter(|root| root.exists()).collect()
    }
}

impl Fingerprint {
    /// `scope` is the scenario's `skills`.
    pub fn of(
        baseline: &Baseline,
        sources: &Sources,
        scope: &[String],
        settings: &Settings,
        notes: &mut Vec<Note>,
    ) -> Result<Self> {
        Ok(Self {
            baseline: baseline.app_version.clone(),
            hash_format: Some(HASH_FORMAT.into()),
            prompt_assets_hash: Some(own_prompts_hash()),
            ..Self::of_skills(sources, scope, settings, notes)?
        })
    }

    /// Only the skill fields. If a file cannot be read, `skill_sources` is the only one.
    pub fn of_skills(sources: &Sources, scope: &[String], settings: &Settings, notes: &mut Vec<Note>) -> Result<Self> {
        let missing = sources.declared.iter().filter(|root| !root.exists());
        notes.extend(
            missing.map(|root| {
                Note::Warning(format!("the skill source {} is missing, and is not hashed", root.display()))
            }),
        );
        let roots = sources.roots();
        if roots.is_empty() {
            return Ok(Self::default());
        }
        let skill_sources = Some(roots.iter().map(|root| relative_to(root, &sources.base)).collect());
        let Some(files) = FileSet::read(sources, scope, settings, notes)? else {
            return Ok(Self { skill_sources, ..Self::default() });
        };
        let signatures = files.signatures(KeyOrder::Sorted);
        let mut skill_scope = scope.to_vec();
        skill_scope.sort_by(|a, b| stored_order(a, b));
        Ok(Self {
            skill_hash: Some(files.hash(KeyOrder::Sorted)),
            content_sig: files.content_signature(),
            skill_sources,
            mode: files.is_tracked_only.then(|| "git".into()),
            agent_scope: files.scopes_agents.then(|| "skill".into()),
            executables: Some(files.executables()).filter(|all| !all.is_empty() && signatures.len() <= MAX_FILE_SIGS),
            file_sigs_omitted: (signatures.len() > MAX_FILE_SIGS).then_some(true),
            file_sigs: (signatures.len() <= MAX_FILE_SIGS).then_some(signatures),
            skill_scope: (!scope.is_empty()).then_some(skill_scope),
            shared_hash: files.shared_hash,
            ..Self::default()
        })
    }

    /// Today's files that could be run when this was taken, and cannot now.
    pub fn lost_executables(&self, files: &[(String, String)], executables: Option<&BTreeSet<String>>) -> Vec<String> {
        let holds = |all: Option<&BTreeSet<String>>, digest| all.is_some_and(|all| all.contains(digest));
        let lost =
            files.iter().filter(|(_, digest)| holds(self.executables.as_ref(), digest) && !holds(executables, digest));
        lost.map(|(path, _)| path.clone()).collect()
    }

    pub fn is_git_mode(&self) -> bool {
        self.mode.as_deref() == Some("git")
    }
}

pub fn own_prompts_hash() -> String {
    sha256_hex(format!("promptTemplate\0{}\0subagentAppend\0{}\0", prompts::MAIN.trim(), prompts::SUBAGENT.trim()))
        [..16]
        .to_owned()
}
