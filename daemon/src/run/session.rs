//! The session's files on their way from the staging, through the sandbox, to the judging.

use super::recorder::Recorder;
use super::scratchpad::Prepared;
use super::{Purpose, Run, stage};
use crate::blocking;
use cowork_plan::fs::{MAX_RECORD_BYTES, read_text, write_unsynced};
use cowork_plan::launch::HISTORY_FILE;
use cowork_sandbox::files::Fetched;
use cowork_sandbox::{Handle, SessionFiles};
use cowork_store::file_tree::Tree;
use cowork_store::workspace::list_inputs;
use cowork_types::assertions::needs_pre_run;
use cowork_types::error::Context;
use cowork_types::evidence::ending::Interruption;
use cowork_types::evidence::observation::{Observation, ScanRules};
use cowork_types::evidence::workspace::PreRunManifest;
use cowork_types::session::Mode;
use cowork_types::settings::Var;
use cowork_types::{Result, file_names, json};
use futures_util::future::OptionFuture;

impl Run<'_> {
    pub(super) fn count_writes(&self) {
        let users = self.plan.mounts.iter().filter(|mount| mount.is_live && mount.mode != Mode::R);
        self.limits.count_writes_in(self.dir.0.clone(), users.map(|mount| mount.source.clone()));
    }

    /// A resumed session holds the work of its earlier turns, and stays.
    pub(super) fn remove_half_copy(&self) {
        if !self.spec.resumes() {
            let _ = blocking(|| std::fs::remove_dir_all(self.dir.join(file_names::BARE_MNT)));
        }
    }

    /// Returns the listing of the inputs, if the run needs one.
    pub(super) fn stage(&self, prepared: Option<&Prepared>) -> Result<Option<PreRunManifest>> {
        if !self.spec.resumes() {
            stage::stage(self)?;
        }
        let compares_files = matches!(self.spec.purpose, Purpose::Record | Purpose::Rerun | Purpose::Eval)
            || prepared.is_some()
            || needs_pre_run(&self.plan.scenario.assert);
        let mut inputs = None;
        if compares_files && !self.spec.resumes() {
            self.snapshot_live_folders()?;
            let manifest =
                inputs.insert(list_inputs(&self.open_work_root()?, &self.plan.visible_roots(), self.hash_cap));
            prepared.iter().try_for_each(|it| it.listing(self.hash_cap).map(|listing| manifest.extend(listing)))?;
        }
        self.note_given_documents();
        self.in_cloud().map(|cloud| self.stage_container(cloud)).transpose()?;
        if let Some(history) = self.plan.history.as_ref().filter(|_| !self.spec.resumes()) {
            let text = read_text(history, "the history", MAX_RECORD_BYTES)?;
            write_unsynced(&stage::config_dir(self).join(HISTORY_FILE), &text)?;
        }
        prepared.map(|prepared| self.fill_scratchpad(prepared)).transpose()?;
        self.count_writes();
        Ok(inputs)
    }

    pub(super) fn log_staging(&self, recorder: &mut Recorder, inputs: Option<PreRunManifest>) -> Result<()> {
        let rules = ScanRules {
            guarded_roots: self.guarded_roots(),
            deletes_allowed_in: self.deletes_allowed_in(),
            has_path_gate: self.plan.is_host_loop(),
            safe_prefixes: self.spec.settings.list(Var::SafeStagingPrefix),
        };
        recorder.observe(Observation::Live { rules, sample_interval_ms: self.sample_interval.as_millis() as u64 });
        if !self.spec.resumes() {
            recorder.write(file_names::SCENARIO, json::to_value(&self.frozen))?;
        }
        if let Some(manifest) = inputs {
            recorder.write("pre-run-manifest.json", json::to_value(&manifest))?;
            recorder.observe(Observation::PreRun(manifest));
        }
        self.log_cloud(recorder, Vec::new());
        Ok(())
    }

    /// `mnt` is a mount point in the sandbox, so the skill cannot have put a link in its place.
    pub(super) fn open_work_root(&self) -> Result<Tree> {
        let agents_view = self.plan.tier.runs_on_host().then(|| self.launch.places.mnt.clone().into());
        let sources = self.plan.connected().map(|mount| mount.source.clone()).chain(agents_view).collect();
        let copies = self.plan.connected().filter(|_| self.is_in_pod() && self.plan.is_host_loop());
        let tree = Tree::open(&self.work_root, sources).cannot_path("open", &self.work_root)?;
        Ok(tree.with_copies(copies.map(|mount| (mount.source.clone(), mount.at.clone()))))
    }

    /// Nothing may be staged after this.
    pub(super) async fn send_files(&self, guest: Option<Handle<'_>>) -> Result<()> {
        let Some((files, guest)) = self.files.as_ref().zip(guest) else { return Ok(()) };
        files.send(guest).await?;
        OptionFuture::from(self.config_files.as_ref().map(|config| config.send(guest))).await.unwrap_or(Ok(()))
    }

    /// Also returns the limit on writes, if only this shows that the run has passed it.
    pub(super) async fn fetch_files(&self) -> Result<Option<Interruption>> {
        let Some(files) = &self.files else { return Ok(None) };
        let Fetched::Copy { mut left_out } = files.fetch(self.limits.bytes_to_keep()).await? else { return Ok(None) };
        if let Some(config) = &self.config_files
            && let Fetched::Copy { left_out: of_config } = config.fetch(self.limits.bytes_to_keep()).await?
        {
            left_out.extend(of_config);
        }
        Ok(self.limits.settle_writes(left_out))
    }
}
