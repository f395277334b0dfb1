//! The one fold from observations to evidence. A live run and a cassette both feed it.

use super::capabilities::Capabilities;
use super::declared::Declared;
use super::records::*;
use super::timeline::{self, TimelineEntry};
use super::trail::Trail;
use super::workspace::{PreRunManifest, Workspace};
use super::{
    DeleteWatch, Ending, Evidence, ScanRules, ending, faults, gates, outcome, references, scan, skills, subagents,
    tools,
};
use crate::agent::event::Event;
use crate::agent::gate::{Gate, Ruling};
use serde::Deserialize;
use serde_json::Value;

#[derive(Debug, Clone)]
pub enum Observation {
    Agent(Event),
    /// A line of the agent's that could not be read.
    Unreadable,
    /// Gates and hooks are answered in this stream. Without it, nothing is known of them.
    Answering,
    Decided {
        request_id: String,
        gate: Gate,
        ruling: Ruling,
    },
    HookAnswered {
        request_id: String,
        reply: Value,
    },
    /// The timeline is whole; its entries follow.
    Timing,
    Timed(TimelineEntry),
    /// The run is live, so its egress, servers and resources are seen, and its events are scanned.
    Live {
        rules: ScanRules,
        sample_interval_ms: u64,
    },
    Egress(EgressEntry),
    McpError(McpError),
    Sampled(ResourceSample),
    Deletes(DeleteWatch),
    /// The user has allowed deletes in this mount.
    DeletesAllowed(String),
    /// The user has connected a folder, which holds these files.
    Connected {
        mount: String,
        files: PreRunManifest,
    },
    Capabilities(Capabilities),
    PreRun(PreRunManifest),
    Workspace(Workspace),
    /// A request was allowed and got no real answer: the host was out of reach, or is the model's and there is no model.
    Unreached {
        host: String,
        at_ms: i64,
    },
    ScriptFault(String),
    /// A rerun met a gate that its recording lacks.
    UnrecordedGate(Gate),
    Ended(Ending),
}

#[derive(Default)]
pub struct Fold {
    trail: Trail,
    is_answering: bool,
    timeline: Option<Vec<TimelineEntry>>,
    live: Option<Live>,
    deletes: Option<DeleteWatch>,
    capabilities: Option<Capabilities>,
    pre_run: Option<PreRunManifest>,
    workspace: Option<Workspace>,
    script_fault: Option<String>,
    ending: Option<Ending>,
}

#[derive(Default)]
struct Live {
    rules: ScanRules,
    egress: Vec<EgressEntry>,
    unreached: indexmap::IndexSet<String>,
    mcp_errors: Vec<McpError>,
    sample_interval_ms: u64,
    samples: Vec<ResourceSample>,
}

impl Fold {
    pub fn apply(&mut self, observation: Observation) {
        match (observation, &mut self.live, &mut self.timeline) {
            (Observation::Agent(event), ..) => self.trail.add(event),
            (Observation::Unreadable, ..) => self.trail.unreadable_lines += 1,
            (Observation::Answering, ..) => self.is_answering = true,
            (Observation::Decided { request_id, gate, ruling }, ..) => {
                self.trail.rulings.push((request_id, gate, ruling))
            }
            (Observation::HookAnswered { request_id, reply }, ..) => {
                drop(self.trail.hook_replies.insert(request_id, reply))
            }
            (Observation::Timing, _, timeline) => *timeline = Some(Vec::new()),
            (Observation::Timed(entry), _, Some(timeline)) => timeline.push(entry),
            (Observation::Live { rules, sample_interval_ms }, live, _) => {
                *live = Some(Live { rules, sample_interval_ms, ..Live::default() })
            }
            (Observation::Egress(entry), Some(live), _) => live.egress.push(entry),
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
            (Observation::PreRun(manifest), ..) => self.pre_run = Some(manifest),
            (Observation::Workspace(workspace), ..) => self.workspace = Some(workspace),
            (Observation::ScriptFault(why), ..) => drop(self.script_fault.get_or_insert(why)),
            (Observation::Unreached { .. } | Observation::UnrecordedGate(_), ..) => {}
            (Observation::Ended(ending), ..) => drop(self.ending.get_or_insert(ending)),
            (
                Observation::Timed(_) | Observation::Egress(_) | Observation::McpError(_) | Observation::Sampled(_),
                ..,
            ) => {}
        }
    }

    /// The agent prints nothing of a skill that the user's message loads.
    pub fn prompted(&mut self, text: &str) {
        self.trail.command = self.trail.command.take().or(skills::command_in(text).map(str::to_owned));
    }

    /// The main agent's calls by tool, and the number of dispatches, so far.
    pub fn progress(&self) -> (indexmap::IndexMap<String, u64>, usize) {
        (tools::counts(&self.trail), self.trail.calls.iter().filter(|placed| placed.call.is_dispatch()).count())
    }

    pub fn last_system(&self, subtype: &str) -> Option<&Value> {
        self.trail.system_events(subtype).last()
    }

    pub fn has_ended_early(&self) -> bool {
        self.ending.is_some()
    }

    /// The relative paths of the scripts that commands ran, whose text the capability check also reads.
    pub fn scripts_run(&self) -> Vec<String> {
        super::capabilities::scripts_run(&self.trail)
    }

    pub fn finish(self) -> Evidence {
        let Self { mut trail, timeline, .. } = self;
        let mut evidence = Evidence { script_fault: self.script_fault, ..Evidence::default() };
        let has_path_gate = self.live.as_ref().is_some_and(|live| live.rules.has_path_gate);
        let ending = self.ending.or_else(|| has_path_gate.then(|| gates::ungated_call(&trail))?.map(Ending::Protocol));
        outcome::derive(&trail, ending, &mut evidence);
        tools::derive(&trail, &mut evidence);
        references::derive(&trail, &mut evidence);
        let declared = trail.system_events(faults::DECLARED_LINE).last();
        let declared = declared.and_then(|line| Declared::deserialize(line).ok()).unwrap_or_default();
        subagents::derive(&trail, &declared, &mut evidence);
        if self.is_answering {
            gates::derive(&trail, &mut evidence);
        }
        if let Some(entries) = &timeline {
            timeline::derive(entries, &mut evidence);
        }
        skills::derive(&trail, &declared, &mut evidence);
        faults::derive(&trail, &declared, &mut evidence);
        if let Some(capabilities) = self.capabilities {
            capabilities.derive(&trail, &mut evidence);
        }
        if let Some(live) = self.live {
            let vanished = self
                .pre_run
                .as_ref()
                .zip(self.workspace.as_ref())
                .map(|(before, after)| before.vanished_outputs(after));
            // An unreadable frame ends the run, and then finding nothing proves nothing. A stray line of text hides no call.
            let is_whole = trail.unreadable_lines == 0 || evidence.result == RunOutcome::Success;
            let scan = || scan::derive(&trail, &live.rules, self.deletes.as_ref(), vanished.unwrap_or_default());
            evidence.scan = is_whole.then(scan);
            if let Some(warning) = self.deletes.as_ref().and_then(DeleteWatch::warning) {
                evidence.fidelity_warnings.get_or_insert_default().push(warning);
            }
            evidence.mishap = ending::mishap(&trail, &evidence);
            evidence.resources = resources(&live.samples, live.sample_interval_ms);
            evidence.egress = Some(live.egress);
            evidence.unreached_hosts = super::unless_empty(Vec::from_iter(live.unreached));
            evidence.mcp_errors = Some(live.mcp_errors);
        }
        if let Some(manifest) = self.pre_run {
            manifest.derive(&mut evidence);
        }
        if let Some(workspace) = self.workspace {
            workspace.derive(&mut evidence);
        }
        evidence.tool_results = Some(std::mem::take(&mut trail.results).into_iter().map(tools::stored).collect());
        skills::forget_unseen_calls(&trail, &declared, &mut evidence);
        evidence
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
