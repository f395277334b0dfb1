//! `workspace_fixture`: files that are in `outputs` before the run, as an earlier turn would have left them.

use crate::source_tree::{self, Entry, Kind};
use crate::withheld::Withheld;
use cowork_types::assertions::{Assertion, checks, paths};
use cowork_types::error::Context;
use cowork_types::settings::Settings;
use cowork_types::text::{nfc, sha256_hex, stored_order};
use cowork_types::{Error, Result};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

pub const MAX_BYTES: u64 = 64 << 20;
/// In a text file these stand for the session's root: as the file tools have it, and as the shell does.
pub const ROOT_TOKENS: [&str; 2] = ["__COWORK_HARNESS_SESSION_ROOT__", "__COWORK_HARNESS_VM_SESSION_ROOT__"];
/// The agent would take these for its own settings.
pub const AGENTS_NAMES: [&str; 5] = [".claude", ".git", ".mcp.json", "CLAUDE.md", "CLAUDE.local.md"];

pub struct Fixture {
    pub source: PathBuf,
    pub entries: Vec<Entry>,
}

impl Fixture {
    pub fn load(folder: &Path, settings: &Settings) -> Result<Self> {
        let refuse = |why: String| Error::usage(format!("workspace_fixture: {} {why}", folder.display()));
        let source =
            folder.canonicalize().ok().filter(|real| real.is_dir()).ok_or_else(|| refuse("is no folder".into()))?;
        let entries = source_tree::list(&source, |path, _| !path.ends_with(".DS_Store"))?;
        let (git, withheld, mut bytes) = (source_tree::git_files(&source, settings)?, Withheld::of(settings), 0);
        for Entry { path, kind } in &entries {
            let why = match kind {
                Kind::Link(_) => "a link",
                _ if AGENTS_NAMES.iter().any(|name| path.ends_with(name)) => "which the agent would take for its own",
                _ if withheld.covers(&source.join(path)) => "which is never staged",
                Kind::File if git.as_ref().is_some_and(|git| !git.covers(path)) => "which git does not track",
                _ => {
                    bytes += source.join(path).metadata().ok().filter(|it| it.is_file()).map_or(0, |it| it.len());
                    continue;
                }
            };
            return Err(
                refuse(format!("holds {}, {why}", path.display())).hint("It takes plain files that git tracks.")
            );
        }
        match entries.iter().any(|entry| entry.kind == Kind::File) {
            false => Err(refuse("holds no file".into())),
            true if bytes > MAX_BYTES => Err(refuse(format!("holds more than {} MiB", MAX_BYTES >> 20))),
            true => Ok(Self { source, entries }),
        }
    }

    pub fn files(&self) -> impl Iterator<Item = &Path> {
        self.entries.iter().filter(|entry| entry.kind == Kind::File).map(|entry| entry.path.as_path())
    }

    /// In the form that cassettes hold.
    pub fn digest(&self) -> Result<String> {
        let describe = |path: &Path| {
            let file = self.source.join(path);
            let (content, mode) = (std::fs::read(&file), file.metadata().map(|found| found.permissions().mode()));
            let runs = if mode.cannot_path("read", &file)? & 0o100 == 0 { '-' } else { 'x' };
            Ok((nfc(&path.to_string_lossy()).into_owned(), sha256_hex(content.cannot_path("read", &file)?), runs))
        };
        let mut files = self.files().map(describe).collect::<Result<Vec<_>>>()?;
        files.sort_by(|a, b| stored_order(&a.0, &b.0));
        Ok(sha256_hex(String::from_iter(
            files.iter().map(|(path, digest, runs)| format!("F:{path}\0{digest}\0{runs}\0")),
        )))
    }

    /// A check on a file that is there from the start would hold of a run that did nothing.
    pub(crate) fn refuse_idle(&self, assertions: &[Assertion]) -> Result<()> {
        let provided = Vec::from_iter(self.entries.iter().map(|entry| format!("outputs/{}", entry.path.display())));
        let idle = checks(assertions).find_map(|check| {
            let (written, None) = check.artifact()? else { return None };
            Some((check.key().name, provided.iter().find(|path| paths::names(written, path))?))
        });
        idle.map_or(Ok(()), |(key, path)| {
            Err(Error::usage(format!("`{key}` names {path}, which the workspace_fixture provides"))
                .hint("Add `authored: true` if the run must write it, or `authored: false` if it may stay as it is."))
        })
    }
}
