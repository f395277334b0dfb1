//! What a run dir keeps of the session's files: the user's own folders as they are at the end, and no secret.

use super::stage;
use super::{Run, copy};
use crate::mcp_config::CONFIG_DIR;
use crate::mcp_config::LiveMcpConfig;
use crate::mcp_config::put_mcp_config;
use cowork_plan::cloud::MCP_CONFIG_DIR;
use cowork_plan::fs::write_unsynced;
use cowork_plan::source_tree;
use cowork_store::file_tree::Tree;
use cowork_store::file_tree::read_only::{LISTINGS_FILE, Listing};
use cowork_store::secret_files::{Scrubbed, scrub_tree};
use cowork_types::error::Context;
use cowork_types::result::RunResult;
use cowork_types::{Note, Result, file_names, json};

impl Run<'_> {
    pub(super) fn unlock_mcp_config(&self) -> Result<Option<LiveMcpConfig>> {
        let Some(text) = &self.plan.mcp_config else { return Ok(None) };
        let apart = self.container.as_ref().map(|container| container.path(MCP_CONFIG_DIR));
        let live = LiveMcpConfig(apart.unwrap_or_else(|| stage::config_dir(self)));
        put_mcp_config(&live.0, text).map(|()| Some(live))
    }

    fn write_listings(&self, listings: &[Listing]) -> Result<()> {
        match listings {
            [] => Ok(()),
            _ => write_unsynced(&self.dir.join(LISTINGS_FILE), &json::to_value(listings).to_string()),
        }
    }

    /// Takes down each of the user's own folders as it is now, so that every check reads it as it would a copied one.
    pub(super) fn snapshot_live_folders(&self) -> Result<()> {
        let mut listings = Vec::new();
        for mount in self.plan.mounts.iter().filter(|mount| stage::is_in_place(self, mount)) {
            let (source, copy) = (&mount.source, self.work_root.join(&mount.at));
            copy::empty(&copy).cannot_path("empty", &copy)?;
            let entries = source_tree::list(source, |path, _| !self.plan.withheld.covers(&source.join(path)))?;
            match mount.is_read_only_folder() {
                true => listings.push(Listing::take(&mount.at, source, source, &entries)?),
                false => copy::copy_entries(source, &entries, &copy)?,
            }
        }
        self.write_listings(&listings)
    }

    /// A copy that differs from its source is evidence, and stays.
    fn drop_read_only_copies(&self) -> Result<()> {
        let mut listings = Listing::all_of(&self.work_root);
        let work_root = self.work_root.canonicalize().cannot_path("open", &self.work_root)?;
        for mount in self.plan.mounts.iter().filter(|mount| mount.is_read_only_folder()) {
            let copy = work_root.join(&mount.at);
            // At `protocol` the skill can put a link in its place.
            if listings.iter().any(|listing| listing.at == mount.at) || copy.canonicalize().ok().as_ref() != Some(&copy)
            {
                continue;
            }
            let listing = Listing::take(&mount.at, &mount.source, &copy, &source_tree::list(&copy, |_, _| true)?)?;
            if listing.matches_source() {
                listings.push(listing);
                self.write_listings(&listings)?;
                copy::empty(&copy).cannot_path("empty", &copy)?;
            }
        }
        Ok(())
    }

    /// Drops the copies of read-only folders, and scrubs the rest.
    pub(super) fn clean_files(&self) -> Vec<Scrubbed> {
        let Ok(run_dir) = Tree::open(&self.dir.0, Vec::new()) else { return Vec::new() };
        let warn = |message| self.reporter.note(Note::Warning(message));
        if let Some(error) = self.work_root.is_dir().then(|| self.drop_read_only_copies().err()).flatten() {
            warn(format!("the copy of a read-only folder is kept: {error}"));
        }
        let (scrubbed, failures) = scrub_tree(&run_dir, &[file_names::BARE_MNT, CONFIG_DIR], &self.reporter.scrubber);
        failures.iter().for_each(|why| warn(format!("a secret may be left in {}: {why}", self.dir.0.display())));
        scrubbed
    }

    /// After the judging, since a check that a secret was not written must see it. A file that the run left as it was
    /// still has its digest from before the run.
    pub(super) fn clean_files_of(&self, result: &mut RunResult) {
        for Scrubbed { path, before, after } in self.clean_files() {
            let path = self.dir.join(&path);
            let Some(path) = path.strip_prefix(&self.work_root).ok().and_then(|path| path.to_str()) else { continue };
            let earlier = result.evidence.pre_run_hashes.get_mut().and_then(|hashes| hashes.get_mut(path));
            match earlier.filter(|earlier| **earlier == before) {
                Some(earlier) => earlier.clone_from(&after),
                None if path.starts_with("outputs/") => {
                    self.reporter.note(Note::Warning(format!("{path} held one of your secrets, which was taken out")))
                }
                None => {}
            }
            let listed = result.evidence.workspace_files.seen_mut().iter_mut().find(|file| file.path == path);
            listed.into_iter().for_each(|file| file.sha256.clone_from(&after));
        }
    }
}
