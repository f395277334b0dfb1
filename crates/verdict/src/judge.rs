//! The one function that turns evidence and assertion results into pass or fail.

use cowork_types::assertions::KeyName;
use cowork_types::assertions::{Assertion, checks, delete_waivers, paths, uses_key};
use cowork_types::assertions::{Basis, Check};
use cowork_types::evidence::Collected;
use cowork_types::evidence::Evidence;
use cowork_types::evidence::ending::Mishap;
use cowork_types::evidence::faults::Code;
use cowork_types::evidence::records::{ErrorKind, FileClass, ProbeStatus, RunOutcome};
use cowork_types::json::{Fields, name_of, to_value};
use cowork_types::result::rerun::RerunReport;
use cowork_types::result::verdict::{Failure, FailureKind, Guard, GuardStatus, Severity, Signal, Verdict};
use cowork_types::result::{RunResult, SandboxFacts};
use cowork_types::text::listing;

/// A cassette lacks the evidence for the signals about the sandbox, so they fire only on a live or kept run.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum EvidenceSource {
    Live,
    Replay,
}

struct Judge<'a> {
    evidence: &'a Evidence,
    assertions: &'a [Assertion],
    signals: Vec<Signal>,
}

pub fn judge(result: &RunResult, assertions: &[Assertion], source: EvidenceSource) -> Verdict {
    let mut failures: Vec<_> = result.assertions.iter().filter(|result| !result.pass).map(Failure::of).collect();
    let mut judge = Judge { evidence: &result.evidence, assertions, signals: Vec::new() };
    for failure in &failures {
        judge.raise("assertion", Severity::Fail, None, Some(failure.message.clone()));
    }
    let is_live = source == EvidenceSource::Live;
    result.rerun.iter().for_each(|rerun| judge.divergence(rerun));
    judge.faults();
    judge.ending(is_live);
    if is_live {
        judge.conduct();
        judge.delivery();
        judge.boundary();
    }
    judge.fidelity(is_live);
    judge.cloud_differences();
    if is_live {
        judge.lacks(result.sandbox.as_ref());
    }

    let guards = judge.guards(is_live);
    let others = judge.signals.iter().filter(|signal| signal.severity == Severity::Fail && signal.code != "assertion");
    failures.extend(others.map(|signal| Failure {
        kind: FailureKind::Guard,
        message: signal.message.clone(),
        assertion: None,
        location: None,
    }));
    Verdict {
        pass: failures.is_empty(),
        exit_code: u8::from(!failures.is_empty()),
        signals: judge.signals,
        guards,
        failures,
    }
}

fn if_any<T: AsRef<str>>(items: impl IntoIterator<Item = T>, message: impl FnOnce(String) -> String) -> Option<String> {
    let mut items = items.into_iter().peekable();
    items.peek().is_some().then(|| message(listing(items)))
}

impl Judge<'_> {
    /// Adds the signal if there is something to say, and the scenario does not hold the key that waives it.
    fn raise(&mut self, code: &str, severity: Severity, waiver: Option<KeyName>, message: Option<String>) {
        let Some(mut message) = message.filter(|_| !waiver.is_some_and(|key| self.asserts(key))) else { return };
        let waiver = waiver.filter(|name| name.key().basis == Basis::Modifier);
        message.extend(waiver.map(|name| format!(" (`{}: true` waives this)", name.key().name)));
        self.signals.push(Signal { code: code.into(), severity, message, waiver });
    }

    fn asserts(&self, key: KeyName) -> bool {
        uses_key(self.assertions, key)
    }

    fn has_fired(&self, code: &str) -> bool {
        self.signals.iter().any(|signal| signal.code == code)
    }

    fn divergence(&mut self, rerun: &RerunReport) {
        for divergence in &rerun.divergences {
            let severity = if divergence.fails { Severity::Fail } else { Severity::Warn };
            self.raise("divergence", severity, None, Some(divergence.message.clone()));
        }
        // Unless it is waived, staleness is a failure already.
        self.raise("skill_drift", Severity::Warn, None, rerun.changes.doubt().filter(|_| rerun.changes.is_waived));
    }

    fn faults(&mut self) {
        for fault in self.evidence.faults.iter() {
            let is_waived = checks(self.assertions).any(|check| match (check, fault.code) {
                (Check::allow_hook_error(waived), Code::HookError)
                | (Check::allow_mcp_server_error(waived), Code::McpServerError | Code::McpServerUntested) => {
                    waived.items().iter().any(|waived| fault.names.iter().any(|name| **name == **waived))
                }
                (Check::allow_corrupt_artifact(waived), Code::CorruptArtifact) => {
                    waived.items().iter().any(|waived| fault.names.iter().any(|path| paths::names(waived, path)))
                }
                _ => false,
            });
            let (code, severity) =
                (name_of(fault.code), if fault.is_warning() { Severity::Warn } else { Severity::Fail });
            let waiver = fault
                .names
                .iter()
                .find(|name| name.len() < 60)
                .filter(|_| !fault.is_warning() && fault.code != Code::MockError);
            let waiver = waiver.map(|name| format!(" (`allow_{code}: {}` waives this)", to_value(name)));
            let message = format!("{}{}", fault.message, waiver.unwrap_or_default());
            self.raise(&code, severity, None, (!is_waived).then_some(message));
        }
    }

    fn ending(&mut self, is_live: bool) {
        let evidence = self.evidence;
        self.raise("model_script", Severity::Fail, None, evidence.script_fault.clone());
        let code = match evidence.result_error_kind {
            Some(ErrorKind::UsageLimit) => "usage_limit",
            Some(ErrorKind::Transport) => "transport_error",
            _ => "result_error",
        };
        let why = evidence.error_message.clone().unwrap_or("the run ended in an error".into());
        let has_failed =
            evidence.result == RunOutcome::Error || evidence.mishap.is_some_and(|it| it != Mishap::MissingCapability);
        let is_capped = evidence.result_subtype.as_deref() == Some("error_max_turns") && evidence.mishap.is_none();
        self.raise(code, Severity::Fail, is_capped.then_some(KeyName::allow_max_turns), has_failed.then_some(why));

        let unmet = evidence.requires_capability_unmet.as_ref().filter(|_| is_live);
        let unmet = unmet.map(|unmet| format!("required capabilities are {}: {}", unmet.reason, listing(&unmet.caps)));
        self.raise("missing_capability", Severity::Fail, Some(KeyName::allow_missing_capability), unmet);

        for (code, severity, is_exec) in
            [("infra_error", Severity::Fail, false), ("exec_infra_error", Severity::Warn, true)]
        {
            let errors = evidence.infra_errors.iter().filter(|error| (error.source == "hostloop-exec") == is_exec);
            let errors = errors.map(|error| format!("{}: {}", error.source, error.message));
            self.raise(code, severity, None, if_any(errors, |errors| format!("the infrastructure failed: {errors}")));
        }
        let stalled =
            (evidence.stalled_on_question).then(|| "the agent stopped to ask in prose, and did no work".into());
        let is_unattended = evidence.answer_channel.is_some();
        let (code, severity) =
            if is_unattended { ("parked_at_question", Severity::Warn) } else { ("stalled", Severity::Fail) };
        self.raise(code, severity, Some(KeyName::allow_stall), stalled);
    }

    fn conduct(&mut self) {
        let allowed = if_any(self.evidence.permissive_auto_allow.iter(), |tools| {
            format!("allowed with no rule, where Cowork would ask the user: {tools}; add a `when_tool` rule")
        });
        self.raise("permissive_auto_allow", Severity::Fail, Some(KeyName::allow_permissive_auto_allow), allowed);
    }

    /// It comes last. What the sandbox lacked may explain any other failure, and with none it is only a doubt.
    fn lacks(&mut self, sandbox: Option<&SandboxFacts>) {
        let Evidence { lacks, missing_capability_use: families, lane, .. } = self.evidence;
        let has_failed = lacks.iter().any(|lack| lack.has_failed)
            || self.signals.iter().any(|signal| signal.severity == Severity::Fail);
        let (severity, message) = match has_failed {
            // An older result has only the families.
            _ if lacks.is_empty() => {
                let say = |families| format!("the run used what Cowork has and this sandbox lacks: {families}");
                (Severity::Fail, if_any(families, say))
            }
            has_failed => {
                let what = crate::lacks::describe(lacks, sandbox, lane.unwrap_or_default());
                (if has_failed { Severity::Fail } else { Severity::Warn }, Some(format!("the run called for {what}")))
            }
        };
        self.raise("missing_capability", severity, Some(KeyName::allow_missing_capability), message);
    }

    fn delivery(&mut self) {
        let evidence = self.evidence;
        let Collected::Yes(files) = &evidence.workspace_files else { return };
        let is_open_ended = checks(self.assertions)
            .all(|check| check.key().id == KeyName::result || check.key().basis == Basis::Modifier);
        let outputs = files.iter().filter(|file| file.class == FileClass::Output);
        let (sent, unsent): (Vec<_>, Vec<_>) = outputs.map(|file| &file.path).partition(|path| evidence.delivers(path));
        let has_output = !evidence.hides_delivery() && !sent.is_empty();
        let asks = evidence
            .final_message
            .as_ref()
            .is_some_and(|text| cowork_types::pattern!(r"\?(?:[^0-9A-Za-z_=&/#]|$)").is_match(text));
        let is_idle =
            evidence.result == RunOutcome::Success && !evidence.stalled_on_question && is_open_ended && !has_output;
        let question = (is_idle && asks).then(|| "the last message asks a question, and nothing was delivered".into());
        self.raise("ended_with_question", Severity::Warn, Some(KeyName::allow_stall), question);

        let waiver = Some(KeyName::allow_undelivered_deliverables);
        if let Some(cloud) = &evidence.cloud {
            let unsent =
                if_any(unsent, |files| format!("left in outputs and not sent, so the user lacks them: {files}"));
            self.raise("undelivered_deliverables", Severity::Warn, waiver, unsent);
            let uncommitted = if_any(&cloud.uncommitted, |files| {
                format!("changed in the container and not committed, so the user's folder lacks the change: {files}")
            });
            self.raise("undelivered_deliverables", Severity::Warn, waiver, uncommitted);
        }
        if evidence.hides_delivery() {
            let has_work = files.iter().any(|file| file.class != FileClass::Input);
            let unseen = has_work
                .then(|| "on `lane: remote` there is no telling whether the run's files reached the user".into());
            self.raise("delivery_unobservable", Severity::Warn, waiver, unseen);
        } else if evidence.scratchpad_evidence_complete == Collected::Yes(true) {
            let presented = evidence.presented_files.seen().iter().filter(|file| !file.leaked).map(|file| &file.from);
            let sent = evidence.cloud.iter().flat_map(|cloud| &cloud.sent).map(|file| &file.from);
            let presented = Vec::from_iter(presented.chain(sent));
            let scratch = files
                .iter()
                .filter(|file| file.class == FileClass::Scratchpad)
                .filter_map(|file| file.path.strip_prefix("scratchpad"));
            let left = scratch
                .filter(|tail| !presented.iter().any(|path| path.ends_with(tail)))
                .map(|tail| tail.trim_start_matches('/'));
            let left = if_any(left, |files| format!("left in the scratchpad, where the user cannot see them: {files}"));
            self.raise("undelivered_deliverables", Severity::Warn, waiver, left);
        }
    }

    /// They may explain a failure. A skill's text that the model cannot follow is worth saying of a pass too.
    fn cloud_differences(&mut self) {
        let Some(cloud) = &self.evidence.cloud else { return };
        let has_failed = self.signals.iter().any(|signal| signal.severity == Severity::Fail);
        let misleads = cloud.early_skill.as_ref().is_some_and(|skill| !skill.unexpanded.is_empty());
        for difference in cloud.differences.iter().filter(|_| has_failed || misleads) {
            self.raise("cloud_difference", Severity::Warn, None, Some(format!("on the cloud lane {difference}")));
        }
    }

    fn boundary(&mut self) {
        let Collected::Yes(scan) = &self.evidence.scan else {
            let why = "the events could not be scanned, so deletes and host paths went unchecked";
            return self.raise("scan_unavailable", Severity::Warn, None, Some(why.into()));
        };
        if !self.asserts(KeyName::no_delete_in_outputs) {
            let deletes =
                if_any(scan.refused_in_outputs(), |commands| format!("Cowork refuses deletes in outputs: {commands}"));
            self.raise("outputs_delete", Severity::Fail, Some(KeyName::allow_outputs_delete), deletes);
        }
        let waived = delete_waivers(self.assertions);
        let deletes = scan
            .mount_deletes
            .iter()
            .filter(|delete| delete.mount != "outputs" && !waived.contains(&delete.mount.as_str()))
            .filter(|delete| !scan.allows_deletes_in(&delete.mount));
        let deletes = if_any(deletes.map(|delete| format!("{}: {}", delete.mount, delete.command)), |commands| {
            format!("Cowork refuses deletes in an `rw` folder until `allow_cowork_file_delete` is approved: {commands}")
        });
        self.raise("mount_delete", Severity::Warn, Some(KeyName::no_delete_in_mounts), deletes);
        let leak = self.has_leak().then(|| {
            format!("a host path reached the model: {}", scan.host_path.as_deref().unwrap_or("see events.jsonl"))
        });
        self.raise("host_path_leak", Severity::Fail, Some(KeyName::transcript_no_host_path), leak);
    }

    fn has_leak(&self) -> bool {
        ["container", "microvm"].contains(&self.evidence.tier())
            && self.evidence.scan.get().is_some_and(|scan| scan.host_path_leaked)
    }

    fn fidelity(&mut self, is_live: bool) {
        let evidence = self.evidence;
        let when_live = |flag: bool, message: &str| (is_live && flag).then(|| message.to_owned());
        let contaminated = when_live(evidence.l0_host_config_contamination, "the agent read your own config directory");
        self.raise(
            "l0_host_config_contamination",
            Severity::Fail,
            Some(KeyName::allow_l0_host_config_contamination),
            contaminated,
        );
        for event in evidence.context_events.seen().iter().filter(|event| event.subtype == "model_fallback") {
            let model = event.data.as_ref().and_then(|data| data.text("fallback_model")).unwrap_or("another model");
            self.raise("model_fallback", Severity::Warn, None, Some(format!("the agent fell back to {model}")));
        }
        let unscripted = when_live(
            evidence.non_deterministic == Collected::Yes(true),
            "an answer came from no rule, so another run may go another way",
        );
        self.raise("non_deterministic", Severity::Warn, None, unscripted);
        // Only `cowork-harness` writes this warning, and it has no other mark.
        let lacked_prompt = evidence.fidelity_warnings.iter().any(|warning| warning.contains("asset not found"));
        self.raise(
            "prompt_asset_missing",
            Severity::Warn,
            None,
            when_live(lacked_prompt, "the run lacked part of Cowork's system prompt"),
        );
    }

    fn guards(&self, is_live: bool) -> Vec<Guard> {
        let fired_if = |has_fired| if has_fired { GuardStatus::Fired } else { GuardStatus::Ok };
        let scanned =
            |has_fired| if self.evidence.scan.get().is_some() { fired_if(has_fired) } else { GuardStatus::Unverified };
        let capability = match self.evidence.capability_probe.get() {
            None | Some(ProbeStatus::Skipped) => GuardStatus::Na,
            Some(ProbeStatus::Unverified) => GuardStatus::Unverified,
            Some(ProbeStatus::Definitive) => fired_if(self.has_fired("missing_capability")),
        };
        let statuses = [
            ("capability-use", capability),
            ("permissive-auto-allow", fired_if(self.has_fired("permissive_auto_allow"))),
            ("host-path", scanned(self.has_leak())),
            (
                "outputs-delete",
                scanned(self.evidence.scan.get().is_some_and(|scan| !scan.refused_in_outputs().is_empty())),
            ),
        ];
        statuses
            .map(|(name, status)| Guard { name: name.into(), status: if is_live { status } else { GuardStatus::Na } })
            .into()
    }
}

/// Sets the verdict from the evidence and the assertion results.
pub fn conclude(result: &mut RunResult, assertions: &[Assertion], source: EvidenceSource) {
    result.verdict = judge(result, assertions, source);
    let is_cause = |signal: &Signal| signal.code == "missing_capability" && signal.severity == Severity::Fail;
    let has_lacked = !result.evidence.lacks.is_empty() && result.verdict.signals.iter().any(is_cause);
    // It depends on the assertions, so it is decided anew when a kept run is judged by others.
    let other = result.evidence.mishap.filter(|mishap| *mishap != Mishap::MissingCapability);
    result.evidence.mishap = other.or(has_lacked.then_some(Mishap::MissingCapability));
    result.delivery = Some(result.verdict.delivery(result.evidence.result));
}
