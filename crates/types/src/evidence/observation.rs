//! What a run reports to the fold.

use super::activity::CommandEnd;
use super::activity::CommandLine;
use super::collected::Collected;
use super::ending::Ending;
use super::ending::{Interruption, Mishap};
use super::faults::Fault;
use super::material::Material;
use super::records::{EgressEntry, McpError, ResourceSample};
use super::timeline::TimelineEntry;
use super::workspace::{PreRunManifest, Workspace};
use crate::agent::event::Event;
use crate::agent::gate::{Gate, Ruling};
use crate::focus::Focus;
use crate::rubric::{Grade, Rubric};
use crate::session::AnswerChannel;
use crate::tier::Lane;
use indexmap::IndexMap;
use serde_json::Value;
use std::collections::HashMap;

#[derive(Debug, Clone)]
pub enum Observation {
    Began(Conditions),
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
    /// Every request passes the proxy, so those that follow are all that there were.
    Proxying,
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
    /// The sandbox asked for a rare part of its toolchain, and did not get it.
    Unsupplied {
        name: String,
        why: String,
    },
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
    /// What a cassette kept of the files and the network.
    Recorded(RecordedFacts),
    /// The lines of the run's pages that send data where it is lost. An error says why that cannot be told.
    LostWrites(Result<Vec<String>, String>),
    Graded(Rubric, Grade),
    Material(Focus, Material),
    Command(CommandLine, CommandEnd),
    /// Each text that the model was sent.
    ModelInput(Vec<String>),
    /// One that only the finished run shows.
    Fault(Fault),
    /// We stopped the run, during the agent's work or after it.
    Stopped {
        why: String,
        mishap: Option<Mishap>,
    },
    /// The judge or the decider could not be asked.
    HelperFailed(Interruption),
    /// What the gateway counted.
    Spent {
        agent_usd: f64,
        judge_usd: Option<f64>,
        decider_usd: Option<f64>,
    },
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Probe {
    Missing(Vec<String>),
    Inconclusive,
    Skipped,
}

#[derive(Debug, Clone)]
pub struct Capabilities {
    pub probe: Probe,
    pub required: Vec<String>,
    /// The text of the workspace scripts that the run executed.
    pub scripts: Vec<String>,
}

#[derive(Debug, Clone, Default)]
pub struct ScanRules {
    /// `outputs` and the `rw` folders.
    pub guarded_roots: Vec<String>,
    /// Those of them in which deletes go through, from the start or since the user allowed it.
    pub deletes_allowed_in: Vec<String>,
    /// Every file tool should have passed the path gate.
    pub has_path_gate: bool,
    /// More places where deleting is known to be harmless.
    pub safe_prefixes: Vec<String>,
}

/// What the sandbox saw of deletes.
#[derive(Debug, Clone, Default)]
pub struct DeleteWatch {
    /// A position among the guarded roots, and a path in that root with the program that tried.
    pub attempts: Vec<(usize, String)>,
    /// Why it could not see them all.
    pub gap: Option<String>,
}

impl DeleteWatch {
    /// Together with what another sandbox of the run saw.
    #[must_use]
    pub fn and(self, other: Self) -> Self {
        Self { attempts: [self.attempts, other.attempts].concat(), gap: self.gap.or(other.gap) }
    }

    pub fn warning(&self) -> Option<String> {
        let consequence = "deletes were not refused as in Cowork, and are guessed from the text of shell commands";
        self.gap.as_ref().map(|why| format!("{consequence}: {why}"))
    }
}

/// What is known of a run before it starts.
#[derive(Debug, Clone, Default)]
pub struct Conditions {
    pub lane: Lane,
    /// The tier that runs. A replay has `replay:` in front.
    pub tier: String,
    pub reads_own_config: bool,
    pub answer_channel: Option<AnswerChannel>,
    /// Someone who follows no rule may answer its gates.
    pub has_open_decider: bool,
    /// The description of each staged skill, by its id.
    pub skill_descriptions: HashMap<String, String>,
}

#[derive(Debug, Clone, Default)]
pub struct RecordedFacts {
    pub egress: Collected<Vec<EgressEntry>>,
    pub visible_roots: Collected<Vec<String>>,
    pub pre_run_paths: Collected<Vec<String>>,
    pub pre_run_hashes: Collected<IndexMap<String, Option<String>>>,
    pub pre_run_origin: Collected<String>,
    pub pre_run_lists_links: bool,
    pub had_decider: bool,
    /// Its `hookFailureBlocks`.
    pub failure_blocks: Value,
}
