//! Recording: what is refused before a run is paid for, and the cassette that is made of it.

mod batch;
mod kept;

pub use batch::{Batch, Member};

use super::spending::{Estimate, Planned};
use crate::cassette::destination::{Destination, check_scenario};
use crate::cassette::manifest::DEFAULT_BODY_CAP;
use crate::cassette::record::{self, NewCassette};
use crate::cassette::redact::Policy;
use cowork_types::job::{RecordOptions, WrittenCassette};
use cowork_types::json::to_value;
use cowork_types::result::RunResult;
use cowork_types::settings::{Settings, Var};
use cowork_types::tier::Tier;
use cowork_types::{Error, Note, Result};
use std::path::PathBuf;

pub struct Recorder<'a> {
    pub options: RecordOptions,
    pub settings: &'a Settings,
    pub batch: Batch,
    /// It is for a folder, or for more than one file or lane, so a refusal stops none of the others.
    pub is_batch: bool,
    pub estimate: Estimate,
    pub planned: Planned,
    body_cap: u64,
}

impl<'a> Recorder<'a> {
    pub fn new(
        targets: &[PathBuf],
        options: RecordOptions,
        settings: &'a Settings,
        notes: &mut Vec<Note>,
    ) -> Result<Self> {
        let is_batch = targets.len() != 1 || is_folder_of_tests(&settings.cwd.join(&targets[0]));
        if is_batch && options.out.is_some() {
            return Err(Error::usage("--out names one cassette, so it cannot go with a folder"));
        } else if !is_batch && options.rerecord_stale {
            return Err(Error::usage("--rerecord-stale needs a folder of cassettes"));
        }
        let body_cap = options
            .max_artifact_bytes
            .map_or_else(|| settings.positive(Var::MaxArtifactBytes, DEFAULT_BODY_CAP), Ok)?;
        let mut batch = Batch::default();
        for target in targets {
            match options.rerecord_stale {
                true => batch.add_stale(target, options.from_embedded, settings, notes)?,
                false if batch.add_kept(target, &options, settings, notes)? => {}
                false => batch.add_scenarios(target, &options, settings, notes)?,
            }
        }
        let is_batch = is_batch || batch.members.len() > 1;
        if is_batch && options.out.is_some() {
            return Err(Error::usage("--out names one cassette, and each lane has its own")
                .hint("Pick one with --lane, or leave --out out."));
        }
        let estimate = Estimate::of(
            batch.members.iter().filter(|it| it.kept.is_none()).map(|member| &member.file.scenario),
            settings,
        )?;
        estimate.check(options.budget_usd, notes)?;
        let found = batch.members.iter().map(|member| {
            (if options.rerecord_stale { &*member.out } else { &*member.file.document.file }, spends(&options, member))
        });
        let planned = Planned::new(targets, found, 1, settings);
        Ok(Self { options, settings, batch, is_batch, estimate, planned, body_cap })
    }

    /// Refuses the whole job, if any of its runs would need a credential that is not there.
    pub fn require_model_access(&self) -> Result<()> {
        // At `protocol` the agent may have a login of its own.
        let mut files = self
            .batch
            .members
            .iter()
            .filter(|it| it.kept.is_none())
            .map(|it| &it.file)
            .filter(|it| it.scenario.fidelity != Some(Tier::Protocol));
        match files.any(|file| file.scenario.model_script.is_none() && check_scenario(file).is_ok()) {
            true => self.settings.require_model_access().map(drop),
            false => Ok(()),
        }
    }

    fn destination(&self, member: &Member, policy: &Policy) -> Destination<'_> {
        Destination {
            path: member.out.clone(),
            replaces_anything: self.options.force || self.options.rerecord_stale,
            allows_host_inventory: self.options.allow_host_inventory_fixture,
            has_redaction_policy: !policy.is_empty(),
            settings: self.settings,
        }
    }

    /// The refusals that need no run. Returns the redaction policy.
    pub fn prepare(&self, member: &Member, notes: &mut Vec<Note>) -> Result<Policy> {
        check_scenario(&member.file)?;
        let out = self.settings.cwd.join(&member.out);
        let dirs = [member.file.dir(), out.parent().unwrap_or(&out)];
        let policy =
            if self.options.no_redact { Policy::default() } else { Policy::load(&dirs, self.settings, notes)? };
        self.destination(member, &policy).check(&member.file, notes).map(|()| policy)
    }

    pub fn save(
        &self,
        member: &Member,
        result: &RunResult,
        policy: &Policy,
        notes: &mut Vec<Note>,
    ) -> Result<WrittenCassette> {
        let (options, settings) = (&self.options, self.settings);
        record::refuse_mishap(result)?;
        if !result.verdict.pass && !options.allow_failing {
            let why = result.verdict.failures.first().map_or("", |failure| &failure.message);
            return Err(Error::usage(format!("{} failed, so it is not recorded: {why}", member.file.scenario.name))
                .hint("Pass --allow-failing to record it anyway."));
        }
        let new = NewCassette {
            file: &member.file,
            is_embedded: member.embedded.is_some(),
            result,
            model: options.model.as_deref(),
            out: &member.out,
            body_cap: self.body_cap,
            settings,
        };
        let cassette = new.cassette()?;
        if !options.allow_failing {
            record::check_bodies(&cassette)?;
        }
        let cassette = policy.cassette(cassette)?;
        if result.verdict.pass {
            notes.extend(record::replay_warnings(&cassette)?);
        }
        // Something may have been put there during the run.
        self.destination(member, policy).check_occupant(&member.file)?;
        let (document, stamp) = (to_value(&cassette.data), format!("{:.3}", jiff::Timestamp::now()));
        let text = super::is_descriptor(&member.out).then(|| format!("{document:#}"));
        if text.is_none() {
            record::store(&cassette, &document, options.allow_host_inventory_findings, &stamp, settings, notes)?;
        }
        let artifacts = cassette.data.artifacts.map_or(0, |artifacts| artifacts.len());
        Ok(WrittenCassette { file: member.out.clone(), artifacts, text })
    }
}

pub fn spends(options: &RecordOptions, member: &Member) -> bool {
    member.kept.is_none() && (options.has_model_decider || cowork_types::scenario::spends(&member.file.scenario))
}

pub fn is_folder_of_tests(path: &std::path::Path) -> bool {
    path.is_dir() && !crate::locate::is_run_dir(path)
}
