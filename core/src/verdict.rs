//! The one function that turns evidence and assertion results into pass or fail.

use crate::assertions::{Assertion, AssertionResult, Basis, Check, checks, delete_waivers, uses_key};
use crate::evidence::Evidence;
use crate::evidence::faults::Code;
use crate::evidence::records::{ErrorKind, FileClass, ProbeStatus, RunOutcome};
use crate::json::{Fields, name_of, to_value};
use crate::text::listing;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Verdict {
    pub pass: bool,
    pub exit_code: u8,
    pub signals: Vec<Signal>,
    /// What was watched for, whether or not it happened. They never affect `pass`.
    pub guards: Vec<Guard>,
    pub failures: Vec<Failure>,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Signal {
    pub code: String,
    pub severity: Severity,
    pub message: String,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Severity {
    Fail,
    Warn,
}

#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Guard {
    pub name: String,
    pub status: GuardStatus,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum GuardStatus {
    Ok,
    Fired,
    Na,
    Unverified,
}

#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Failure {
    pub kind: FailureKind,
    pub message: String,
    /// The key that failed.
    pub assertion: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
pub enum FailureKind {
    Assertion,
    Guard,
    Staleness,
    CassetteFormat,
    Coverage,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum Outcome {
    Errored,
    NoDeliverable,
    DeliveredClean,
    DeliveredWithVerdictFail,
}

/// A cassette lacks the evidence for the signals about the sandbox, so they fire only on a live or kept run.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Vantage {
    Live,
    Replay,
}

struct Judge<'a> {
    evidence: &'a Evidence,
    assertions: &'a [Assertion],
    signals: Vec<Signal>,
}

pub fn judge(evidence: &Evidence, assertions: &[Assertion], results: &[AssertionResult], vantage: Vantage) -> Verdict {
    let mut failures: Vec<_> = results.iter().filter(|result| !result.pass).map(Failure::of).collect();
    let mut judge = Judge { evidence, assertions, signals: Vec::new() };
    for failure in &failures {
        judge.raise("assertion", Severity::Fail, None, Some(failure.message.clone()));
    }
    let is_live = vantage == Vantage::Live;
    judge.divergence();
    judge.faults();
    judge.ending(is_live);
    if is_live {
        judge.conduct();
        judge.delivery();
        judge.boundary();
    }
    judge.fidelity(is_live);

    let guards = judge.guards(is_live);
    let others = judge.signals.iter().filter(|signal| signal.severity == Severity::Fail && signal.code != "assertion");
    failures.extend(others.map(|signal| Failure {
        kind: FailureKind::Guard,
        message: signal.message.clone(),
        assertion: None,
    }));
    Verdict {
        pass: failures.is_empty(),
        exit_code: u8::from(!failures.is_empty()),
        signals: judge.signals,
        guards,
        failures,
    }
}

impl Failure {
    fn of(result: &AssertionResult) -> Self {
        Self {
            kind: result.source.unwrap_or(FailureKind::Assertion),
            message: result.message.clone().unwrap_or_default(),
            assertion: result.failed_key.or(result.first_key()).map(str::to_owned),
        }
    }
}

impl Verdict {
    pub fn outcome(&self, result: RunOutcome) -> Outcome {
        match result {
            RunOutcome::Error => Outcome::Errored,
            _ if self
                .signals
                .iter()
                .any(|signal| ["stalled", "ended_with_question"].contains(&signal.code.as_str())) =>
            {
                Outcome::NoDeliverable
            }
            _ if self.pass => Outcome::DeliveredClean,
            _ => Outcome::DeliveredWithVerdictFail,
        }
    }
}

fn if_any<T: AsRef<str>>(items: impl IntoIterator<Item = T>, message: impl FnOnce(String) -> String) -> Option<String> {
    let mut items = items.into_iter().peekable();
    items.peek().is_some().then(|| message(listing(items)))
}

impl Judge<'_> {
    /// Adds the signal if there is something to say, and the scenario does not hold the key that waives it.
    fn raise(&mut self, code: &str, severity: Severity, waiver: Option<&str>, message: Option<String>) {
        let Some(mut message) = message.filter(|_| !waiver.is_some_and(|key| self.asserts(key))) else { return };
        if let Some(key) = waiver.filter(|key| key.starts_with("allow_")) {
            message = format!("{message} (`{key}: true` waives this)");
        }
        self.signals.push(Signal { code: code.into(), severity, message });
    }

    fn asserts(&self, key: &str) -> bool {
        uses_key(self.assertions, key)
    }

    fn has_fired(&self, code: &str) -> bool {
        self.signals.iter().any(|signal| signal.code == code)
    }

    fn divergence(&mut self) {
        for divergence in self.evidence.rerun.iter().flat_map(|rerun| &rerun.divergences) {
            let severity = if divergence.fails { Severity::Fail } else { Severity::Warn };
            self.raise("divergence", severity, None, Some(divergence.message.clone()));
        }
        let doubt = self.evidence.rerun.as_ref().and_then(|rerun| rerun.changes.doubt());
        let has_failed = self.signals.iter().any(|signal| Some(&signal.message) == doubt.as_ref());
        self.raise("skill_drift", Severity::Warn, None, doubt.filter(|_| !has_failed));
    }

    fn faults(&mut self) {
        for fault in self.evidence.faults.iter().flatten() {
            let is_waived = checks(self.assertions).any(|check| match (check, fault.code) {
                (Check::allow_hook_error(waived), Code::HookError)
                | (Check::allow_mcp_server_error(waived), Code::McpServerError | Code::McpServerUntested) => {
                    waived.items().iter().any(|waived| fault.names.iter().any(|name| **name == **waived))
                }
                _ => false,
            });
            let (code, severity) =
                (name_of(fault.code), if fault.is_warning() { Severity::Warn } else { Severity::Fail });
            let waiver = fault.names.iter().find(|name| name.len() < 60).filter(|_| !fault.is_warning());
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
        let has_failed = evidence.result == RunOutcome::Error || evidence.mishap.is_some();
        self.raise(code, Severity::Fail, None, has_failed.then_some(why));

        let unmet = evidence.requires_capability_unmet.as_ref().filter(|_| is_live);
        let unmet = unmet.map(|unmet| format!("required capabilities are {}: {}", unmet.reason, listing(&unmet.caps)));
        self.raise("missing_capability", Severity::Fail, Some("allow_missing_capability"), unmet);

        for (code, severity, is_exec) in
            [("infra_error", Severity::Fail, false), ("exec_infra_error", Severity::Warn, true)]
        {
            let errors =
                evidence.infra_errors.iter().flatten().filter(|error| (error.source == "hostloop-exec") == is_exec);
            let errors = errors.map(|error| format!("{}: {}", error.source, error.message));
            self.raise(code, severity, None, if_any(errors, |errors| format!("the infrastructure failed: {errors}")));
        }
        let stalled = (evidence.stalled_on_question == Some(true))
            .then(|| "the agent stopped to ask in prose, and did no work".into());
        self.raise("stalled", Severity::Fail, Some("allow_stall"), stalled);
    }

    fn conduct(&mut self) {
        let allowed = if_any(self.evidence.permissive_auto_allow.iter().flatten(), |tools| {
            format!("allowed with no rule, where Cowork would ask the user: {tools}; add a `when_tool` rule")
        });
        self.raise("permissive_auto_allow", Severity::Fail, Some("allow_permissive_auto_allow"), allowed);
        let used = if_any(self.evidence.missing_capability_use.iter().flatten(), |families| {
            format!(
                "the run used what Cowork has and this sandbox lacks: {families}; use the image of `cowork image build --full`"
            )
        });
        self.raise("missing_capability", Severity::Fail, Some("allow_missing_capability"), used);
    }

    fn delivery(&mut self) {
        let evidence = self.evidence;
        let Some(files) = &evidence.workspace_files else { return };
        let is_open_ended =
            checks(self.assertions).all(|check| check.key().name == "result" || check.key().basis == Basis::Modifier);
        let has_output = !evidence.is_remote() && files.iter().any(|file| file.class == FileClass::Output);
        let asks = evidence
            .final_message
            .as_ref()
            .is_some_and(|text| crate::pattern!(r"\?(?:[^0-9A-Za-z_=&/#]|$)").is_match(text));
        let is_idle = evidence.result == RunOutcome::Success
            && evidence.stalled_on_question != Some(true)
            && is_open_ended
            && !has_output;
        let question = (is_idle && asks).then(|| "the last message asks a question, and nothing was delivered".into());
        self.raise("ended_with_question", Severity::Warn, Some("allow_stall"), question);

        let waiver = Some("allow_undelivered_deliverables");
        if evidence.is_remote() {
            let has_work = files.iter().any(|file| file.class != FileClass::Input);
            let unseen = has_work
                .then(|| "on `lane: remote` there is no telling whether the run's files reached the user".into());
            self.raise("delivery_unobservable", Severity::Warn, waiver, unseen);
        } else if evidence.scratchpad_evidence_complete == Some(true) {
            let presented: Vec<_> = evidence.presented_files.iter().flatten().filter(|file| !file.leaked).collect();
            let scratch = files
                .iter()
                .filter(|file| file.class == FileClass::Scratchpad)
                .filter_map(|file| file.path.strip_prefix("scratchpad"));
            let left = scratch
                .filter(|tail| !presented.iter().any(|file| file.from.ends_with(tail)))
                .map(|tail| tail.trim_start_matches('/'));
            let left = if_any(left, |files| format!("left in the scratchpad, where the user cannot see them: {files}"));
            self.raise("undelivered_deliverables", Severity::Warn, waiver, left);
        }
    }

    fn boundary(&mut self) {
        let Some(scan) = &self.evidence.scan else {
            let why = "the events could not be scanned, so deletes and host paths went unchecked";
            return self.raise("scan_unavailable", Severity::Warn, None, Some(why.into()));
        };
        if !self.asserts("no_delete_in_outputs") {
            let deletes =
                if_any(scan.refused_in_outputs(), |commands| format!("Cowork refuses deletes in outputs: {commands}"));
            self.raise("outputs_delete", Severity::Fail, Some("allow_outputs_delete"), deletes);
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
        self.raise("mount_delete", Severity::Warn, Some("no_delete_in_mounts"), deletes);
        let leak = self.has_leak().then(|| {
            format!("a host path reached the model: {}", scan.host_path.as_deref().unwrap_or("see events.jsonl"))
        });
        self.raise("host_path_leak", Severity::Fail, Some("transcript_no_host_path"), leak);
    }

    fn has_leak(&self) -> bool {
        ["container", "microvm"].contains(&self.evidence.tier())
            && self.evidence.scan.as_ref().is_some_and(|scan| scan.host_path_leaked)
    }

    fn fidelity(&mut self, is_live: bool) {
        let evidence = self.evidence;
        let when_live = |flag: Option<bool>, message: &str| (is_live && flag == Some(true)).then(|| message.to_owned());
        let contaminated = when_live(evidence.l0_host_config_contamination, "the agent read your own config directory");
        self.raise(
            "l0_host_config_contamination",
            Severity::Fail,
            Some("allow_l0_host_config_contamination"),
            contaminated,
        );
        for event in evidence.context_events.iter().flatten().filter(|event| event.subtype == "model_fallback") {
            let model = event.data.as_ref().and_then(|data| data.text("fallback_model")).unwrap_or("another model");
            self.raise("model_fallback", Severity::Warn, None, Some(format!("the agent fell back to {model}")));
        }
        let unscripted =
            when_live(evidence.non_deterministic, "an answer came from no rule, so another run may go another way");
        self.raise("non_deterministic", Severity::Warn, None, unscripted);
        let lacked_prompt = evidence
            .fidelity_warnings
            .as_ref()
            .map(|all| all.iter().any(|warning| warning.contains("asset not found")));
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
            |has_fired| if self.evidence.scan.is_some() { fired_if(has_fired) } else { GuardStatus::Unverified };
        let capability = match self.evidence.capability_probe {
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
                scanned(self.evidence.scan.as_ref().is_some_and(|scan| !scan.refused_in_outputs().is_empty())),
            ),
        ];
        statuses
            .map(|(name, status)| Guard { name: name.into(), status: if is_live { status } else { GuardStatus::Na } })
            .into()
    }
}
