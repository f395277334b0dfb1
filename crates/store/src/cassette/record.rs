//! Makes a cassette from a finished run's directory.

use super::destination::is_repo_visible;
use super::document::write_document;
use super::effects::Effects;
use super::frozen::Frozen;
use super::privacy::{self, Class};
use super::replay::{Playback, replies};
use super::{Cassette, CassetteData, FailedSignal, FolderPrefix, SCHEMA_ID, VERSION, manifest};
use crate::run_dir::RunDir;
use cowork_plan::fingerprint::sources::Sources;
use cowork_plan::fingerprint::{labels, session};
use cowork_plan::fs::write_atomically;
use cowork_plan::scenario_file::ScenarioFile;
use cowork_types::assertions::Check;
use cowork_types::assertions::{checks, paths};
use cowork_types::error::Context;
use cowork_types::evidence::Collected;
use cowork_types::file_names::{self, CASSETTE_ENDING, slug};
use cowork_types::json::{self, Fields, present, to_value};
use cowork_types::result::verdict::Severity;
use cowork_types::result::verdict::Signal;
use cowork_types::result::{FORMAT_OWNER, RunResult};
use cowork_types::settings::{Settings, Var};
use cowork_types::text::listing;
use cowork_types::tier::ModelSource;
use cowork_types::{Error, Note, Result};
use cowork_verdict::judge::{self, EvidenceSource};
use serde_json::{Value, json};
use std::path::{Path, PathBuf};

pub struct NewCassette<'a> {
    pub file: &'a ScenarioFile,
    /// The scenario came out of a cassette, so there is no source file to point at.
    pub is_embedded: bool,
    pub result: &'a RunResult,
    /// The model that the caller named, beside the session's.
    pub model: Option<&'a str>,
    pub out: &'a Path,
    pub body_cap: u64,
    pub settings: &'a Settings,
}

/// Refuses a run that did not get to its own end.
pub fn refuse_mishap(result: &RunResult) -> Result<()> {
    let kind = result.evidence.mishap.map(json::name_of).or((result.partial == Some(true)).then(|| "stopped".into()));
    kind.map_or(Ok(()), |kind| {
        let (name, why) = (&result.scenario, result.evidence.error_message.as_deref().unwrap_or_default());
        Err(Error::runtime(format!("{name} is not recorded, because it was cut short ({kind}): {why}"))
            .hint("Mend that, and record it again."))
    })
}

impl NewCassette<'_> {
    pub fn cassette(&self) -> Result<Cassette> {
        let (settings, evidence, dir) =
            (self.settings, &self.result.evidence, RunDir(self.result.out_dir.clone().into()));
        let cassette_dir = settings.absolute(self.out).with_file_name("");
        let sources = Sources::of_file(self.file, settings)?;
        let scrubber = super::redact::scrubber(self.file, settings);

        let Frozen { mut scenario, scenario_source, mut inline_session } =
            Frozen::new(self.file, !self.is_embedded, &cassette_dir, settings)?;
        scrubber.value(&mut scenario);
        inline_session.iter_mut().for_each(|session| scrubber.value(session));
        let control_out = dir.lines(file_names::CONTROL_OUT)?;
        let mut fingerprint = self.result.fingerprint.clone();
        if let Some(fingerprint) = &mut fingerprint {
            fingerprint.label_provenance =
                Some(labels::trace(&sources.roots(), &offered_labels(&control_out))).filter(|found| !found.is_empty());
        }
        let mut timeline = dir
            .lines(file_names::TIMELINE)?
            .iter()
            .map(|line| json::parse::<Value>(line))
            .collect::<Result<Vec<_>, _>>()
            .unwrap_or_default();
        let (mut artifacts, mut pre_run_hashes) =
            (manifest::capture_all(&dir, self.result, self.body_cap)?, evidence.pre_run_hashes.get().cloned());
        for artifact in &mut artifacts {
            if artifact.scrub(&scrubber) {
                pre_run_hashes
                    .iter_mut()
                    .filter_map(|hashes| hashes.get_mut(&artifact.path))
                    .for_each(|digest| *digest = None);
            }
        }
        let mut recording = CassetteData {
            schema: Some(SCHEMA_ID.into()),
            generator: Some(FORMAT_OWNER.into()),
            cassette_version: VERSION,
            scenario,
            events: dir.lines(file_names::EVENTS)?,
            control_out: Some(control_out),
            effective_fidelity: evidence.effective_fidelity.clone(),
            artifacts: Some(artifacts),
            user_visible_roots: evidence.user_visible_roots.get().cloned(),
            pre_run_paths: evidence.pre_run_paths.get().cloned(),
            pre_run_origin: evidence.pre_run_origin.get().cloned(),
            pre_run_hashes,
            scenario_source,
            fingerprint,
            authoring: (evidence.non_deterministic == Collected::Yes(true))
                .then(|| present(json!({"nonDeterministic": true, "channel": self.channel()}))),
            timeline_header: (!timeline.is_empty()).then(|| timeline.remove(0)),
            timeline: evidence.skill_activity.get().is_some().then(|| timeline.into()),
            session_fingerprint: (!sources.is_inline).then(|| session::digest(&sources.session)),
            folder_prefix_map: Some(folder_prefixes(&dir)?).filter(|folders| !folders.is_empty()),
            environment: Some(self.environment(&sources)?),
            inline_session,
            effects: Effects::of(evidence, &dir),
            egress: super::effects::egress(evidence),
            accepted: None,
            answer_channel: evidence.answer_channel,
            hook_failure_blocks: None,
            failed_signals: Some(self.failed_signals()).filter(|failed| !failed.is_empty()),
            model_source: self.result.model_source.filter(|source| *source != ModelSource::Live),
        };
        if evidence.tier() == "hostloop" {
            super::relocate::hide_host_paths(&mut recording, &dir);
        }
        Cassette::from_document(self.out, to_value(recording))
    }

    fn failed_signals(&self) -> Vec<FailedSignal> {
        let verdict = judge::judge(self.result, &self.file.scenario.assert, EvidenceSource::Live);
        let failed = verdict
            .signals
            .into_iter()
            .filter(|signal| signal.severity == Severity::Fail && signal.code != "assertion");
        // The events hold the agent's own reports, so replay judges those afresh.
        let reported = Vec::from_iter(self.result.evidence.faults.iter().map(|fault| json::name_of(fault.code)));
        let failed = failed.filter(|signal| !reported.contains(&signal.code));
        let stored = |signal: Signal| FailedSignal {
            waiver: signal.waiver.map(|name| name.key().name.into()),
            code: signal.code,
        };
        failed.map(stored).collect()
    }

    fn channel(&self) -> Option<&'static str> {
        self.result.evidence.decisions.iter().find_map(|decision| match decision.by.as_deref()? {
            "external" => Some("decider-dir"),
            "llm" => Some("decider-llm"),
            _ => None,
        })
    }

    fn environment(&self, sources: &Sources) -> Result<Value> {
        let named = self.model.or(sources.session.model.as_deref()).or(self.settings.get(Var::Model));
        let ran = self.result.evidence.models.first().map(String::as_str);
        let baseline = cowork_plan::baselines::load(&self.file.scenario.baseline, self.settings)
            .or_else(|_| cowork_plan::baselines::for_release(&self.result.baseline, self.settings))?;
        let sandbox = self.result.sandbox.as_ref();
        Ok(present(json!({
            "location": "local",
            "tier": self.result.evidence.effective_fidelity,
            "agentBinaryFormat": baseline.agent_binary.format,
            "freshConfig": (self.result.evidence.tier() == "hostloop" && sources.session.plugins.config_dir.is_none()).then_some(true),
            "laneForced": (!self.file.named_lanes.contains(&self.file.scenario.lane())).then_some(true),
            "harnessVersion": env!("CARGO_PKG_VERSION"),
            "agentImage": sandbox.and_then(|sandbox| sandbox.image.as_ref()),
            "model": named.or(ran).map(|id| json!({"id": id, "source": if named.is_some() { "user_setting" } else { "unresolved" }})),
            "sandbox": sandbox.map(|sandbox| &sandbox.backend),
        })))
    }
}

fn offered_labels(control_out: &[String]) -> Vec<String> {
    let mut replies = Vec::from_iter(replies(control_out, &mut Vec::new()));
    replies.sort_by(|(a, _), (b, _)| a.cmp(b));
    let options = replies
        .iter()
        .flat_map(|(_, reply)| reply["updatedInput"].list("questions"))
        .flat_map(|asked| asked.list("options"));
    let labels: indexmap::IndexSet<_> =
        options.filter_map(|option| option.string("label")).filter(|label| !label.trim().is_empty()).collect();
    labels.into_iter().collect()
}

pub(crate) fn folder_prefixes(dir: &RunDir) -> Result<Vec<FolderPrefix>> {
    let mounts: Value =
        json::parse(&dir.lines(file_names::MOUNTS)?.concat()).cannot_path("read", &dir.join(file_names::MOUNTS))?;
    let folders = mounts["folders"].as_object().into_iter().flatten();
    Ok(folders
        .filter_map(|(mount, from)| Some(FolderPrefix { from: from.as_str()?.into(), mount: mount.clone() }))
        .collect())
}

/// Refuses a cassette that leaves out, for its size, a file whose content is asserted on.
pub fn check_bodies(cassette: &Cassette) -> Result<()> {
    let asserted = checks(&cassette.assertions).filter_map(|check| match check {
        Check::artifact_json(query) => Some(&query.artifact),
        Check::artifact_table(query) => Some(&query.artifact),
        Check::artifact_text(matchers) => Some(&matchers.artifact),
        _ => None,
    });
    let asserted: Vec<_> = asserted.collect();
    let mut too_large = cassette
        .data
        .artifacts
        .iter()
        .flatten()
        .filter(|artifact| artifact.truncation_reason.as_deref() == Some("size"))
        .filter(|artifact| artifact.document.is_none() && artifact.unreadable.is_none());
    match too_large.find(|artifact| asserted.iter().any(|path| paths::names(path, &artifact.path))) {
        Some(artifact) => Err(Error::usage(format!(
            "{} is asserted on, and at {} bytes it is too large to record",
            artifact.path, artifact.bytes
        ))
        .hint(format!("Pass --max-artifact-bytes {}.", artifact.bytes))),
        None => Ok(()),
    }
}

/// A cassette keeps less than a run dir does, so a check can pass live and fail on every replay.
pub fn replay_warnings(cassette: &Cassette) -> Result<Vec<Note>> {
    let failures = Playback::new(cassette)?.judge_as_recorded().verdict.failures.into_iter();
    Ok(failures
        .map(|failure| Note::Warning(format!("this passed live, and will fail on replay: {}", failure.message)))
        .collect())
}

/// Writes the cassette's `document`, unless it lists the recorder's own machine and would be committed. `stamp` is the time now.
pub fn store(
    cassette: &Cassette,
    document: &Value,
    allows_inventory: bool,
    stamp: &str,
    settings: &Settings,
    notes: &mut Vec<Note>,
) -> Result<()> {
    let out = settings.absolute(&cassette.file);
    let mut findings = privacy::scan(document).unwrap_or_default();
    findings.retain(|finding| matches!(finding.class, Class::HostInventory | Class::MachineInventory));
    if findings.is_empty() {
        return write_document(&out, document);
    }
    let problem = format!(
        "the recording lists what is on this machine: {}",
        listing(findings.iter().map(|finding| &finding.sample))
    );
    if allows_inventory || !is_repo_visible(&out, settings) {
        notes.push(Note::Warning(problem));
        return write_document(&out, document);
    }
    let name = format!("{}-{}{CASSETTE_ENDING}", slug(cassette.name()), stamp.replace([':', '.'], "-"));
    let fallback =
        || PathBuf::from(settings.get(Var::TempDir).unwrap_or("/tmp")).join("cowork-harness-quarantine").join(&name);
    let held = Some(settings.runs_root()?.join("quarantine").join(&name))
        .filter(|path| !is_repo_visible(path, settings))
        .unwrap_or_else(fallback);
    write_document(&held, document)?;
    let lines = findings
        .iter()
        .map(|finding| format!("[{}] {}: {}\n", json::name_of(finding.class), finding.place, finding.sample));
    write_atomically(&held.with_file_name(format!("{name}.findings.txt")), &lines.collect::<String>())?;
    Err(Error::usage(format!("{problem}; it is held at {} instead", held.display()))
        .hint("Read it. If it may be committed, pass --allow-host-inventory-findings."))
}
