//! Digests of what a run depended on, by which a recording knows that it has gone stale.

pub mod changed;
pub mod files;
mod ignore;
pub mod labels;
pub mod session;
pub mod sources;

use crate::launch::prompts;
use cowork_types::baseline::Baseline;
use cowork_types::fingerprint::Fingerprint;
use cowork_types::json::KeyOrder;
use cowork_types::paths::relative_to;
use cowork_types::settings::Settings;
use cowork_types::text::{sha256_hex, stored_order};
use cowork_types::{Note, Result};
use files::FileSet;
use sources::Sources;
use std::sync::LazyLock;

pub const HASH_FORMAT: &str = "jcs1";
const MAX_FILE_SIGS: usize = 2000;

pub fn own_prompts_hash() -> String {
    static DIGEST: LazyLock<String> = LazyLock::new(|| {
        sha256_hex(format!("promptTemplate\0{}\0subagentAppend\0{}\0", prompts::MAIN.trim(), prompts::SUBAGENT.trim()))
    });
    DIGEST[..16].to_owned()
}

/// `scope` is the scenario's `skills`.
pub fn of_run(
    baseline: &Baseline,
    sources: &Sources,
    scope: &[String],
    settings: &Settings,
    notes: &mut Vec<Note>,
) -> Result<Fingerprint> {
    Ok(Fingerprint {
        baseline: baseline.app_version.clone(),
        hash_format: Some(HASH_FORMAT.into()),
        prompt_assets_hash: Some(own_prompts_hash()),
        ..of_skills(sources, scope, settings, notes)?
    })
}

/// Only the skill fields. If a file cannot be read, `skill_sources` is the only one.
pub fn of_skills(
    sources: &Sources,
    scope: &[String],
    settings: &Settings,
    notes: &mut Vec<Note>,
) -> Result<Fingerprint> {
    let missing = sources.declared.iter().filter(|root| !root.exists());
    notes.extend(
        missing.map(|root| Note::Warning(format!("the skill source {} is missing, and is not hashed", root.display()))),
    );
    let roots = sources.roots();
    if roots.is_empty() {
        return Ok(Fingerprint::default());
    }
    let skill_sources = Some(roots.iter().map(|root| relative_to(root, &sources.base)).collect());
    let Some(files) = FileSet::read(sources, scope, settings, notes)? else {
        return Ok(Fingerprint { skill_sources, ..Fingerprint::default() });
    };
    let signatures = files.signatures(KeyOrder::Sorted);
    let mut skill_scope = scope.to_vec();
    skill_scope.sort_by(|a, b| stored_order(a, b));
    Ok(Fingerprint {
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
        ..Fingerprint::default()
    })
}
