//! Feeds a cassette to the same fold and the same judge as a live run.

use super::manifest::Manifest;
use super::{Cassette, FailedSignal, rejected};
use cowork_types::agent::event::{Event, Request, Unreadable, parse_line};
use cowork_types::agent::gate::{Gate, Ruling};
use cowork_types::assertions::{Assertion, checks};
use cowork_types::assertions::{Basis, Check, Replay};
use cowork_types::evidence::Collected;
use cowork_types::evidence::Evidence;
use cowork_types::evidence::ending::Ending;
use cowork_types::evidence::observation::Conditions;
use cowork_types::evidence::observation::Observation;
use cowork_types::evidence::observation::RecordedFacts;
use cowork_types::evidence::timeline::TimelineEntry;
use cowork_types::files::Files;
use cowork_types::fingerprint::Fingerprint;
use cowork_types::input::strict;
use cowork_types::json::{self, Fields, Keep};
use cowork_types::metrics::Measurement;
use cowork_types::result::assertion::AssertionResult;
use cowork_types::result::replay::{Skipped, SkippedCheck};
use cowork_types::result::verdict::FailureKind;
use cowork_types::result::{FORMAT_OWNER, RunResult};
use cowork_types::text::listing;
use cowork_types::tier::ModelSource;
use cowork_types::{Error, Note, Result, js};
use cowork_verdict::checks::artifact_json::measure;
use cowork_verdict::checks::{Subject, idle};
use cowork_verdict::fold::Fold;
use cowork_verdict::judge::EvidenceSource;
use serde::Deserialize;
use serde_json::Value;
use std::collections::HashMap;
use std::path::Path;

/// The checks that were left out of a list of assertions.
#[derive(Debug, Clone, Default)]
pub struct SkippedChecks {
    pub counts: Skipped,
    checks: Vec<SkippedCheck>,
}

impl SkippedChecks {
    pub fn add(&mut self, check: &Check, reason: String) {
        self.checks.push(SkippedCheck { assertion: json::to_value(Assertion(vec![check.clone()])), reason });
    }

    pub fn assertions(&self) -> impl Iterator<Item = &Value> {
        self.checks.iter().map(|check| &check.assertion)
    }

    /// Notes them in a result that has no verdict yet, and fails it if `kept` checks nothing. `way_on` says what would.
    pub fn enter(&self, result: &mut RunResult, kept: &[Assertion], way_on: &str) {
        result.skipped_assertions = Some(self.counts);
        result.skipped_checks = Some(self.checks.clone()).filter(|checks| !checks.is_empty());
        if self.counts != Skipped::default() || !self.checks.is_empty() {
            let keys = self.assertions().filter_map(|check| check.as_object()?.keys().next());
            let why = format!("nothing was checked, because every check was skipped: {}. {way_on}", listing(keys));
            let is_idle = checks(kept).all(|check| check.key().basis == Basis::Modifier);
            result.assertions.extend(is_idle.then(|| AssertionResult::added(FailureKind::Coverage, None, why)));
        }
    }
}

/// Whether it holds a pattern such as `\p{Han}`, which older recorders took for literal text and which names no class.
pub fn has_unknown_class(check: &Check) -> bool {
    let entry = Assertion(vec![check.clone()]);
    if serde_json::to_string(&entry).is_ok_and(|text| !text.contains('\\')) {
        return false;
    }
    let is_unknown = |(_, source): &(String, String)| {
        js::flags_for(source) != "i" && js::check_regex(source, "iu").is_err() && js::check_regex(source, "i").is_ok()
    };
    strict::read::<Assertion>(&json::to_value(entry)).is_ok_and(|reading| reading.patterns.iter().any(is_unknown))
}

/// What a cassette shows, ready for any list of assertions.
pub struct Playback<'a> {
    pub cassette: &'a Cassette,
    pub evidence: Evidence,
    pub files: Option<Manifest<'a>>,
    /// The ways in which the recording contradicts itself.
    faults: Vec<String>,
}

impl<'a> Playback<'a> {
    pub fn new(cassette: &'a Cassette) -> Result<Self> {
        let recording = &cassette.data;
        let (roots, folders) = (recording.user_visible_roots.as_deref(), recording.folder_prefix_map.as_deref());
        let files = recording
            .artifacts
            .as_ref()
            .map(|artifacts| Manifest::new(artifacts, roots.unwrap_or_default(), folders.unwrap_or_default()));
        let mut faults = Vec::new();
        let mut evidence = fold(cassette, &mut faults);
        evidence.material = crate::material::of_evidence(&evidence);
        Ok(Self { cassette, evidence, files: files.transpose().map_err(|why| rejected(&cassette.file, why))?, faults })
    }

    /// Why this cassette cannot evaluate a key, if it cannot.
    pub fn obstacle(&self, check: &Check) -> Option<&'static str> {
        let evidence = &self.evidence;
        match (check.key().replay, check) {
            (Replay::Never, _) => Some("only a live run can check"),
            (_, Check::text_matches(query)) if evidence.material(&query.focus).is_none() => {
                Some("only a live run has the text for")
            }
            _ if has_unknown_class(check) => Some(r"a `\p{…}` that names no class of characters spoils"),
            (Replay::Egress, _) if evidence.egress.is_missing() => Some("the cassette has no network log for"),
            (Replay::Gates, _) if !has_replies(self.cassette) => Some("the cassette has no controlOut for"),
            (Replay::Manifest, _) if self.files.is_none() => Some("the cassette has no artifact manifest for"),
            (_, Check::no_unexpected_files(_)) if evidence.pre_run_paths.is_missing() => {
                Some("the cassette has no pre-run listing for")
            }
            (_, Check::input_unmodified(_)) if evidence.pre_run_hashes.is_missing() => {
                Some("the cassette has no pre-run hashes for")
            }
            _ if matches!(check.artifact(), Some((_, Some(true)))) && evidence.pre_run_hashes.is_missing() => {
                Some("the cassette has no pre-run hashes for")
            }
            _ => None,
        }
    }

    /// The entries, less the keys that cannot be evaluated.
    pub fn supported(&self, wanted: &[Assertion], notes: &mut Vec<Note>) -> (Vec<Assertion>, SkippedChecks) {
        let (mut kept, mut skips) = (Vec::new(), SkippedChecks::default());
        let mut dropped = indexmap::IndexMap::<_, indexmap::IndexSet<_>>::new();
        for entry in wanted {
            let (usable, lost): (Vec<_>, Vec<_>) =
                entry.0.iter().cloned().partition(|check| self.obstacle(check).is_none());
            for check in &lost {
                let why = self.obstacle(check).unwrap_or_default();
                dropped.entry(why).or_default().insert(check.key().name);
                skips.add(check, format!("{why} it"));
            }
            if usable.is_empty() {
                skips.counts.full += 1;
                continue;
            }
            skips.counts.partial += u64::from(lost.iter().any(|check| check.key().replay != Replay::Gates));
            kept.push(Assertion(usable));
        }
        let file = self.cassette.file.display();
        notes.extend(
            dropped
                .iter()
                .map(|(why, keys)| Note::Warning(format!("{file}: skipped, and not checked: {why} {}", listing(keys)))),
        );
        (kept, skips)
    }

    pub fn evaluate(&self, assertions: &[Assertion]) -> Vec<AssertionResult> {
        let files = self.files.as_ref().map(|files| files as &dyn Files);
        Subject { evidence: &self.evidence, files, assertions }.evaluate(self.model_source())
    }

    fn measure(&self) -> Option<Vec<Measurement>> {
        let (metrics, files) = (Vec::deserialize(&self.cassette.data.scenario["metrics"]).ok()?, self.files.as_ref());
        measure(&metrics, &Subject { evidence: &self.evidence, files: files.map(|files| files as _), assertions: &[] })
    }

    fn model_source(&self) -> ModelSource {
        self.cassette.data.model_source.unwrap_or(ModelSource::Live)
    }

    /// `added` are failures found outside the recording, such as staleness.
    pub fn judge(self, wanted: &[Assertion], added: Vec<AssertionResult>, notes: &mut Vec<Note>) -> RunResult {
        let cassette = self.cassette;
        let (assertions, skips) = self.supported(wanted, notes);
        notes.extend(idle::warnings(&assertions, &self.evidence));
        let faults = self.faults.iter().map(|why| {
            AssertionResult::added(FailureKind::CassetteFormat, Some("replay_protocol_fidelity"), why.clone())
        });
        let mut result = RunResult {
            generator: Some(FORMAT_OWNER.into()),
            scenario: cassette.name().into(),
            prompt: cassette.data.scenario.string("prompt"),
            fidelity: format!("replay:{}", cassette.fidelity()),
            baseline: cassette.baseline().into(),
            model_source: Some(self.model_source()),
            out_dir: "(replay)".into(),
            fingerprint: cassette
                .data
                .fingerprint
                .clone()
                .map(|recorded| Fingerprint { frozen: Some(true), ..recorded }),

            assertions: self.evaluate(&assertions).into_iter().chain(added).chain(faults).collect(),
            metrics: self.measure(),
            evidence: self.evidence,
            ..replay_result()
        };
        skips.enter(&mut result, &assertions, "Use `cowork rerun`, or add a check that a cassette can answer");
        cowork_verdict::judge::conclude(&mut result, &assertions, EvidenceSource::Replay);
        // A cassette lacks the evidence for some signals, and a run that they failed must not pass for that.
        let is_unsaid = |failed: &&FailedSignal| {
            let is_waived = checks(wanted).any(|check| failed.waiver.as_deref() == Some(check.key().name));
            let is_raised = result.verdict.signals.iter().any(|signal| signal.code == failed.code);
            !is_waived && !is_raised
        };
        let unsaid =
            Vec::from_iter(cassette.data.failed_signals.iter().flatten().filter(is_unsaid).map(|failed| &failed.code));
        if !unsaid.is_empty() {
            let why =
                format!("the run that was recorded failed with {}. Mend that, and record it again", listing(unsaid));
            result.assertions.push(AssertionResult::added(FailureKind::Guard, None, why));
            cowork_verdict::judge::conclude(&mut result, &assertions, EvidenceSource::Replay);
        }
        result
    }

    /// Judges the cassette by its own frozen assertions, and nothing outside it.
    pub fn judge_as_recorded(self) -> RunResult {
        let cassette = self.cassette;
        self.judge(&cassette.all_assertions(), Vec::new(), &mut Vec::new())
    }
}

fn replay_result() -> RunResult {
    RunResult { command: Some("replay".into()), mode: Some("run".into()), ..RunResult::default() }
}

/// What stands in a batch's results for a recording that `command` refused.
pub fn refused_result(command: &str, file: &Path, error: &Error) -> RunResult {
    let evidence = Evidence {
        error_message: Some(error.message.clone()),
        scratchpad_evidence_complete: Collected::Yes(false),
        ..Evidence::default()
    };
    let mut result = RunResult {
        scenario: file.display().to_string(),
        fidelity: command.into(),
        command: Some(command.into()),
        duration_ms: Some(0),
        partial: Some(true),
        evidence,
        ..replay_result()
    };
    cowork_verdict::judge::conclude(&mut result, &[], EvidenceSource::Replay);
    result
}

fn has_replies(cassette: &Cassette) -> bool {
    cassette.data.control_out.as_ref().is_some_and(|lines| !lines.is_empty())
}

fn numbered(lines: &[String]) -> impl Iterator<Item = (usize, &String)> {
    lines.iter().enumerate().filter(|(_, line)| !line.trim().is_empty())
}

/// The bodies of the replies to gates and hooks, by request id.
pub fn replies(control_out: &[String], faults: &mut Vec<String>) -> HashMap<String, Value> {
    const REPLY: Keep = Keep::Fields(&[("type", Keep::All), ("response", Keep::All)]);
    const MCP_BODY: Keep = Keep::Fields(&[("mcp_response", Keep::Fields(&[]))]);
    const MCP_REPLY: Keep = Keep::Fields(&[("response", Keep::Fields(&[("response", MCP_BODY)]))]);
    // These are most of the log, with every tool's schema.
    let is_for_mcp = |line: &str| {
        let outline = line.contains("\"mcp_response\"").then(|| json::parse_keeping(line, &MCP_REPLY).ok());
        outline.flatten().is_some_and(|frame| frame["response"]["response"].get("mcp_response").is_some())
    };
    let mut replies = HashMap::new();
    for (index, line) in numbered(control_out).filter(|(_, line)| !is_for_mcp(line)) {
        let frame = json::parse_keeping(line, &REPLY)
            .map_err(|error| faults.push(format!("controlOut[{index}] is not JSON: {}", json::explain(&error))));
        let frame = frame.unwrap_or_default();
        let (response, body) = (&frame["response"], &frame["response"]["response"]);
        let is_reply = frame["type"] == "control_response"
            && response["subtype"] == "success"
            && body.is_object()
            && body.get("mcp_response").is_none();
        if let Some(id) = response.string("request_id").filter(|_| is_reply)
            && replies.entry(id.clone()).or_insert(body.clone()) != body
        {
            faults.push(format!("controlOut has two different replies to the request {id}"));
        }
    }
    replies
}

fn new_fold(cassette: &Cassette) -> Fold {
    let (recording, mut fold) = (&cassette.data, Fold::default());
    let tier = format!("replay:{}", cassette.tier());
    fold.apply(Observation::Began(Conditions {
        lane: cassette.lane(),
        tier,
        answer_channel: recording.answer_channel,
        ..Conditions::default()
    }));
    fold.apply(Observation::Recorded(RecordedFacts {
        egress: recording.egress.clone().into(),
        visible_roots: recording.user_visible_roots.clone().into(),
        pre_run_paths: recording.pre_run_paths.clone().into(),
        pre_run_hashes: recording.pre_run_hashes.clone().into(),
        pre_run_origin: recording.pre_run_origin.clone().into(),
        pre_run_lists_links: recording.cassette_version >= 10,
        had_decider: recording.authoring.as_ref().is_some_and(|authoring| authoring["nonDeterministic"] == true),
        failure_blocks: recording.hook_failure_blocks.clone().unwrap_or_default(),
    }));
    fold
}

fn fold(cassette: &Cassette, faults: &mut Vec<String>) -> Evidence {
    let (recording, mut fold) = (&cassette.data, new_fold(cassette));
    fold.prompted(cassette.frozen("prompt", ""));
    let mut follow_ups = cassette.strings("follow_ups").into_iter();
    let replies = has_replies(cassette).then(|| replies(recording.control_out.as_deref().unwrap_or_default(), faults));
    replies.iter().for_each(|_| fold.apply(Observation::Answering));
    if let Some(Ok(entries)) = recording.timeline.as_ref().map(Vec::<TimelineEntry>::deserialize) {
        fold.apply(Observation::Timing);
        entries.into_iter().for_each(|entry| fold.apply(Observation::Timed(entry)));
    }
    for (index, line) in numbered(&recording.events) {
        let events =
            parse_line(line).unwrap_or_else(|(Unreadable::NotJson(why) | Unreadable::Malformed { why, .. })| {
                faults.push(format!("events[{index}] cannot be read: {why}"));
                fold.apply(Observation::Unreadable);
                Vec::new()
            });
        for event in events {
            if let (Event::Request { id, request }, Some(replies)) = (&event, &replies) {
                match answer(id, request, replies.get(id), faults) {
                    Ok(answered) => answered.into_iter().for_each(|observation| fold.apply(observation)),
                    Err(CutShort) => return unfinished(cassette),
                }
            }
            let next_prompt = matches!(event, Event::Result(_)).then(|| follow_ups.next()).flatten();
            fold.apply(Observation::Agent(event));
            next_prompt.iter().for_each(|text| fold.prompted(text));
        }
    }
    fold.evidence()
}

/// The recording stops at a question that was never answered.
pub struct CutShort;

pub fn answer(
    id: &str,
    request: &Request,
    reply: Option<&Value>,
    faults: &mut Vec<String>,
) -> Result<Option<Observation>, CutShort> {
    let request_id = id.to_owned();
    match (request, reply) {
        (Request::Mcp { .. }, _) => Ok(None),
        (Request::Hook(_), Some(reply)) => Ok(Some(Observation::HookAnswered { request_id, reply: reply.clone() })),
        (Request::Gate(gate), Some(reply)) => {
            let answer = gate.read_reply(reply);
            if gate.reply(&answer) != *reply {
                faults.push(format!(
                    "the recorded reply to the {} {id} is not one that the agent could have used",
                    gate.kind()
                ));
            }
            Ok(Some(Observation::Decided {
                request_id,
                gate: gate.clone(),
                ruling: Ruling::new(answer, "replay").because("recorded"),
            }))
        }
        (_, None) => {
            faults.push(format!("controlOut has no reply to the request {id}"));
            if matches!(request, Request::Gate(Gate::Question { .. })) { Err(CutShort) } else { Ok(None) }
        }
    }
}

fn unfinished(cassette: &Cassette) -> Evidence {
    let mut fold = new_fold(cassette);
    fold.apply(Observation::Answering);
    fold.apply(Observation::Ended(Ending::Stopped("the recording stops at a question that has no reply".into())));
    Evidence { questions: Collected::No, references_accessed: Collected::No, ..fold.evidence() }
}
