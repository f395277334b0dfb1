//! The one fold from observations to evidence. A live run and a cassette both feed it.

mod activity;
pub mod capabilities;
mod cloud;
mod conditions;
pub mod deletes;
pub mod ending;
mod event_log;
pub mod faults;
mod gates;
mod late;
mod outcome;
mod references;
pub mod scan;
mod skills;
mod subagents;
pub mod timeline;
mod tools;
mod uses;
mod workspace;

use cowork_types::evidence::Collected;
use cowork_types::evidence::Evidence;
use cowork_types::evidence::declared::Declared;
use cowork_types::evidence::ending::Ending;
use cowork_types::evidence::faults::DECLARED_LINE;
use cowork_types::evidence::observation::Conditions;
use cowork_types::evidence::observation::RecordedFacts;
use cowork_types::evidence::observation::{Capabilities, DeleteWatch, Observation, ScanRules};
use cowork_types::evidence::records::Cost;
use cowork_types::evidence::records::{EgressEntry, McpError, ResourceSample, Resources, RunOutcome};
use cowork_types::evidence::timeline::TimelineEntry;
use cowork_types::evidence::workspace::{PreRunManifest, Workspace};
use event_log::EventLog;
use late::LateEvidence;
use serde::Deserialize;
use serde_json::Value;

#[derive(Default)]
pub struct Fold {
    conditions: Option<Conditions>,
    log: EventLog,
    is_answering: bool,
    timeline: Option<Vec<TimelineEntry>>,
    live: Option<Live>,
    egress: Collected<Vec<EgressEntry>>,
    deletes: Option<DeleteWatch>,
    capabilities: Option<Capabilities>,
    unsupplied: indexmap::IndexMap<String, String>,
    pre_run: Option<PreRunManifest>,
    workspace: Option<Workspace>,
    script_fault: Option<String>,
    ending: Option<Ending>,
    recorded: Option<RecordedFacts>,
    afterwards: LateEvidence,
}

#[derive(Default)]
pub struct Live {
    rules: ScanRules,
    unreached: indexmap::IndexSet<String>,
    mcp_errors: Vec<McpError>,
    sample_interval_ms: u64,
    samples: Vec<ResourceSample>,
}

impl Fold {
    pub fn apply(&mut self, observation: Observation) {
        match (observation, &mut self.live, &mut self.timeline) {
            (Observation::Began(conditions), ..) => self.conditions = Some(conditions),
            (Observation::Agent(event), ..) => self.log.add(event),
            (Observation::Unreadable, ..) => self.log.unreadable_lines += 1,
            (Observation::Answering, ..) => self.is_answering = true,
            (Observation::Decided { request_id, gate, ruling }, ..) => {
                self.log.rulings.push((request_id, gate, ruling))
            }
            (Observation::HookAnswered { request_id, reply }, ..) => {
                drop(self.log.hook_replies.insert(request_id, reply))
            }
            (Observation::Timing, _, timeline) => *timeline = Some(Vec::new()),
            (Observation::Timed(entry), _, Some(timeline)) => timeline.push(entry),
            (Observation::Live { rules, sample_interval_ms }, live, _) => {
                self.egress = Collected::Yes(Vec::new());
                *live = Some(Live { rules, sample_interval_ms, ..Live::default() })
            }
            (Observation::Proxying, ..) => self.egress = Collected::Yes(Vec::new()),
            (Observation::Egress(entry), ..) => {
                self.egress.get_mut().into_iter().for_each(|log| log.push(entry.clone()))
            }
            (Observation::Unreached { host, .. }, Some(live), _) => drop(live.unreached.insert(host)),
            (Observation::McpError(error), Some(live), _) => live.mcp_errors.push(error),
            (Observation::Sampled(sample), Some(live), _) => live.samples.push(sample),
            (Observation::Deletes(watch), ..) => self.deletes = Some(watch),
            (Observation::DeletesAllowed(mount), Some(live), _) => live.rules.deletes_allowed_in.push(mount),
            (Observation::Connected { mount, files }, Some(live), _) => {
                live.rules.guarded_roots.push(mount);
                self.pre_run.iter_mut().zip([files]).for_each(|(manifest, files)| manifest.extend(files));
            }
            (Observation::DeletesAllowed(_) | Observation::Connected { .. }, ..) => {}
            (Observation::Capabilities(found), ..) => self.capabilities = Some(found),
            (Observation::Unsupplied { name, why }, ..) => drop(self.unsupplied.insert(name, why)),
            (Observation::PreRun(manifest), ..) => self.pre_run = Some(manifest),
            (Observation::Workspace(workspace), ..) => self.workspace = Some(workspace),
            (Observation::ScriptFault(why), ..) => drop(self.script_fault.get_or_insert(why)),
            (Observation::Unreached { .. } | Observation::UnrecordedGate(_), ..) => {}
            (Observation::Ended(ending), ..) => drop(self.ending.get_or_insert(ending)),
            (Observation::Recorded(facts), ..) => self.recorded = Some(facts),
            (Observation::LostWrites(lost), ..) => self.afterwards.lost_writes = Collected::Yes(lost),
            (Observation::Graded(rubric, grade), ..) => self.afterwards.grades.push((rubric, grade)),
            (Observation::Material(focus, material), ..) => self.afterwards.material.push((focus, material)),
            (Observation::Command(line, end), ..) => self.afterwards.commands.push((line, end)),
            (Observation::ModelInput(texts), ..) => self.afterwards.model_input = Collected::Yes(texts),
            (Observation::Fault(fault), ..) => self.afterwards.faults.push(fault),
            (Observation::Stopped { why, mishap }, ..) => drop(self.afterwards.stop.get_or_insert((why, mishap))),
            (Observation::HelperFailed(interruption), ..) => self.afterwards.helper_failure = Some(interruption),
            (Observation::Spent { agent_usd, judge_usd, decider_usd }, ..) => {
                self.afterwards.spent = Some(Cost { usd: Some(agent_usd), judge_usd, decider_usd })
            }
            (Observation::Timed(_) | Observation::McpError(_) | Observation::Sampled(_), ..) => {}
        }
    }

    /// The agent prints nothing of a skill that the user's message loads.
    pub fn prompted(&mut self, text: &str) {
        self.log.command = self.log.command.take().or(cowork_types::tools::command_in(text).map(str::to_owned));
    }

    /// The main agent's calls by tool, and the number of dispatches, so far.
    pub fn progress(&self) -> (indexmap::IndexMap<String, u64>, usize) {
        (tools::counts(&self.log), self.log.calls.iter().filter(|placed| placed.call.is_dispatch()).count())
    }

    pub fn last_system(&self, subtype: &str) -> Option<&Value> {
        self.log.system_events(subtype).last()
    }

    pub fn has_ended_early(&self) -> bool {
        self.ending.is_some()
    }

    /// The paths of the scripts that commands ran, whose text the capability check also reads.
    pub fn scripts_run(&self) -> Vec<String> {
        capabilities::scripts_run(&self.log)
    }

    /// What the observations so far add up to.
    pub fn evidence(&self) -> Evidence {
        let log = &self.log;
        let mut evidence =
            Evidence { script_fault: self.script_fault.clone(), egress: self.egress.clone(), ..Evidence::default() };
        let has_path_gate = self.live.as_ref().is_some_and(|live| live.rules.has_path_gate);
        let ungated = || has_path_gate.then(|| gates::ungated_call(log))?.map(Ending::Protocol);
        outcome::derive(log, self.ending.clone().or_else(ungated), &mut evidence);
        tools::derive(log, &mut evidence);
        references::derive(log, &mut evidence);
        let declared = log.system_events(DECLARED_LINE).last();
        let declared = declared.and_then(|line| Declared::deserialize(line).ok()).unwrap_or_default();
        subagents::derive(log, &declared, &mut evidence);
        if self.is_answering {
            gates::derive(log, &mut evidence);
        }
        self.timeline.iter().for_each(|entries| timeline::derive(entries, &mut evidence));
        skills::derive(log, &declared, &mut evidence);
        faults::derive(log, &declared, &mut evidence);
        activity::derive(
            log,
            &declared,
            self.recorded.as_ref().map_or(&Value::Null, |it| &it.failure_blocks),
            &mut evidence,
        );
        cloud::derive(log, &declared, &mut evidence);
        self.capabilities.iter().for_each(|found| capabilities::derive(found, &self.unsupplied, log, &mut evidence));
        self.live.iter().for_each(|live| self.derive_live(live, &mut evidence));
        self.pre_run.iter().for_each(|manifest| workspace::derive_before(manifest.clone(), &mut evidence));
        self.workspace.iter().for_each(|listing| workspace::derive_after(listing.clone(), &mut evidence));
        evidence.tool_results = Collected::Yes(log.results.iter().map(tools::stored).collect());
        skills::forget_unseen_calls(log, &declared, &mut evidence);
        self.conditions.iter().for_each(|conditions| conditions::derive(conditions, &mut evidence));
        self.recorded.iter().for_each(|facts| conditions::derive_recorded(facts.clone(), &mut evidence));
        self.afterwards.derive(&mut evidence);
        evidence
    }

    fn derive_live(&self, live: &Live, evidence: &mut Evidence) {
        let listings = self.pre_run.as_ref().zip(self.workspace.as_ref());
        let vanished = listings.map(|(before, after)| workspace::vanished_outputs(before, after));
        // An unreadable frame ends the run, and then finding nothing proves nothing. A stray line of text hides no call.
        let is_whole = self.log.unreadable_lines == 0 || evidence.result == RunOutcome::Success;
        let scan = || scan::derive(&self.log, &live.rules, self.deletes.as_ref(), vanished.unwrap_or_default());
        evidence.scan = is_whole.then(scan).into();
        evidence.fidelity_warnings.extend(self.deletes.as_ref().and_then(DeleteWatch::warning));
        evidence.mishap = ending::mishap(&self.log, evidence);
        evidence.resources = resources(&live.samples, live.sample_interval_ms).into();

        evidence.unreached_hosts = live.unreached.iter().cloned().collect();
        evidence.mcp_errors = Collected::Yes(live.mcp_errors.clone());
    }
}

fn resources(samples: &[ResourceSample], interval_ms: u64) -> Option<Resources> {
    let cpu = || samples.iter().map(|sample| sample.cpu_pct);
    Some(Resources {
        tier: "container".into(),
        sample_count: samples.len() as u64,
        interval_ms,
        peak_rss_bytes: Some(samples.iter().map(|sample| sample.rss_bytes).max()?),
        avg_cpu_pct: Some(cpu().sum::<f64>() / samples.len() as f64),
        peak_cpu_pct: cpu().reduce(f64::max),
        malformed_lines: None,
    })
}

/// For the fields that are stored only when they have something to say.
fn unless_empty<T>(items: Vec<T>) -> Option<Vec<T>> {
    (!items.is_empty()).then_some(items)
}
