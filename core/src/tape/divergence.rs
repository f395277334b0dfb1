//! Compares a rerun with its recording: each tool result, each file, and each host.

use super::Tape;
use super::noise::shape;
use super::rewrite::Rewriter;
use super::witness::Witness;
use crate::agent::WEB_FETCH;
use crate::cassette::manifest::{Artifact, DEFAULT_BODY_CAP};
use crate::cassette::{Recording, effects};
use crate::evidence::Evidence;
use crate::evidence::files::{self, Files, Tree};
use crate::evidence::records::{FileClass, WorkspaceFile};
use crate::scrub::Scrubber;
use cap_std::fs::MetadataExt;
use indexmap::{IndexMap, IndexSet};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::{HashMap, VecDeque};

/// Of each kind. More would be the same fault over again.
const MAX_LISTED: usize = 50;

#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
pub struct Divergence {
    /// Counts the recording's calls from 1, at every depth.
    pub step: Option<usize>,
    pub tool: Option<String>,
    pub tool_use_id: Option<String>,
    pub kind: Kind,
    /// Whether it fails the run.
    pub fails: bool,
    pub message: String,
    /// Lines that start with `-` were recorded, and those with `+` are new.
    pub diff: Option<String>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Hash, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "kebab-case")]
#[schemars(rename = "DivergenceKind")]
pub enum Kind {
    NewlyFails,
    NewlySucceeds,
    /// The agent asked for a turn or an answer that the tape lacks, or left some unused.
    Misfit,
    /// Something changed at a step that used the live network.
    Network,
    Result,
    File,
    Egress,
}

pub struct Comparison<'a> {
    pub tape: &'a Tape,
    pub recording: &'a Recording,
    pub rewriter: &'a Rewriter,
    pub witness: &'a Witness,
    pub evidence: &'a Evidence,
    /// The session root, and its `mnt`.
    pub trees: [&'a Tree; 2],
    pub scrubber: &'a Scrubber,
}

struct Found {
    step: Option<usize>,
    kind: Kind,
    what: String,
    diff: Option<String>,
}

fn found(step: Option<usize>, kind: Kind, what: impl Into<String>, diff: Option<String>) -> Found {
    Found { step, kind, what: what.into(), diff }
}

impl Comparison<'_> {
    /// In the order of the steps.
    pub fn divergences(&self, is_strict: bool) -> Vec<Divergence> {
        let misfits = self.witness.misfits.iter().map(|(call, why)| {
            let step = call.as_ref().and_then(|id| self.tape.steps.get_index_of(id));
            found(step, Kind::Misfit, format!("the tape no longer fits: {why}"), None)
        });
        let mut all: Vec<_> =
            self.results().chain(self.files()).chain(self.strays()).chain(self.hosts()).chain(misfits).collect();
        all.sort_by_key(|found| found.step.unwrap_or(usize::MAX));
        let live = self.live_steps();
        let describe = |Found { step, mut kind, mut what, diff }| {
            if let Some(host) =
                step.and_then(|step| live.get(&step)).filter(|_| ![Kind::Egress, Kind::Misfit].contains(&kind))
            {
                kind = Kind::Network;
                what += &format!("; it used the live network ({host}), so the tape is unusable from here");
            }
            let call = step.and_then(|index| self.tape.steps.get_index(index));
            Divergence {
                step: step.map(|index| index + 1),
                tool: call.map(|(_, step)| step.tool.clone()),
                tool_use_id: call.map(|(id, _)| id.clone()),
                kind,
                fails: is_strict || ![Kind::Result, Kind::File, Kind::Egress].contains(&kind),
                message: step.map_or(what.clone(), |index| format!("{}: {what}", self.tape.name_step(index))),
                diff,
            }
        };
        let mut counts = HashMap::<_, usize>::new();
        let has_room = |divergence: &Divergence| {
            *counts.entry(divergence.kind).and_modify(|count| *count += 1).or_default() < MAX_LISTED
        };
        all.into_iter().map(describe).filter(has_room).collect()
    }

    fn diff(&self, recorded: &str, new: &str) -> Option<String> {
        self.rewriter.clocks.diff(&self.rewriter.apply(recorded), &self.scrubber.text(new))
    }

    fn results(&self) -> impl Iterator<Item = Found> {
        let new = self.evidence.tool_results.iter().flatten();
        let new: HashMap<_, _> = new.filter_map(|result| Some((result.tool_use_id.as_ref()?, result))).collect();
        let mut is_gap_explained = !self.witness.misfits.is_empty();
        self.tape.steps.iter().enumerate().filter_map(move |(index, (id, step))| {
            let recorded = step.result.as_ref()?;
            let Some(new) = new.get(id) else {
                let is_first = !std::mem::replace(&mut is_gap_explained, true);
                return is_first.then(|| found(Some(index), Kind::Misfit, "the run never finished this step", None));
            };
            let texts = [recorded.text.as_str(), new.searchable().0];
            let diff = match step.tool.as_str() {
                // These list files by when they were written, which staging does not keep.
                "Glob" | "Grep" => self.diff(&sorted(&self.rewriter.apply(texts[0])), &sorted(texts[1])),
                _ => self.diff(texts[0], texts[1]),
            };
            let (kind, what) = match (recorded.is_error, new.is_error) {
                (false, true) => (Kind::NewlyFails, "it newly fails"),
                (true, false) => (Kind::NewlySucceeds, "it newly succeeds"),
                _ => diff.as_ref().map(|_| (Kind::Result, "its result differs"))?,
            };
            Some(found(Some(index), kind, what, diff))
        })
    }

    fn writer(&self, file: &WorkspaceFile) -> Option<usize> {
        let written = self.trees[1].dir().symlink_metadata(&file.path).ok()?;
        let at_ms = written.mtime().saturating_mul(1000).saturating_add(written.mtime_nsec() / 1_000_000);
        self.witness.step_at(self.tape, at_ms, file_name(&file.path))
    }

    /// What each run wrote in the visible folders. An input that both left alone is no output, even if it has been edited.
    fn files(&self) -> Vec<Found> {
        let (Some(recorded), Some(new)) = (&self.recording.artifacts, &self.evidence.workspace_files) else {
            let why = "the files were not compared, because one of the two runs has no whole list of them";
            return vec![found(None, Kind::File, why, None)];
        };
        let before_now = self.evidence.pre_run_hashes.as_ref();
        let before_then = self.recording.pre_run_hashes.as_ref().or(before_now);
        let is_input = |before: Option<&IndexMap<String, Option<String>>>, path: &str, digest: Option<&String>| {
            before.and_then(|before| before.get(path)).is_some_and(|was| was.is_none() || was.as_ref() == digest)
        };
        let mut unmatched = IndexMap::<_, VecDeque<&Artifact>>::new();
        for artifact in
            recorded.iter().filter(|artifact| artifact.link_kind.is_none() && !artifact.path.starts_with("uploads/"))
        {
            if !is_input(before_then, &artifact.path, Some(&artifact.sha256)) {
                unmatched
                    .entry(shape(&self.rewriter.apply(&artifact.path)).into_owned())
                    .or_default()
                    .push_back(artifact);
            }
        }
        let mut all = Vec::new();
        for file in new.iter().filter(|file| matches!(file.class, FileClass::Output | FileClass::Mount)) {
            let (what, diff) = match unmatched.get_mut(&*shape(&file.path)).and_then(VecDeque::pop_front) {
                Some(then) if file.sha256.as_ref() == Some(&then.sha256) => continue,
                Some(then) => match self.text_diff(then, file).filter(|_| all.len() < MAX_LISTED) {
                    Some(None) => continue,
                    diff => ("differs", diff.flatten()),
                },
                None if is_input(before_now, &file.path, file.sha256.as_ref()) => continue,
                None => ("is newly written", None),
            };
            all.push(found(self.writer(file), Kind::File, format!("{} {what}", file.path), diff));
        }
        all.extend(unmatched.values().flatten().take(MAX_LISTED).map(|then| {
            found(
                self.first_to_name(file_name(&then.path)),
                Kind::File,
                format!("{} is no longer written", then.path),
                None,
            )
        }));
        all
    }

    /// `None` unless both are text that we have.
    fn text_diff(&self, recorded: &Artifact, file: &WorkspaceFile) -> Option<Option<String>> {
        let old = recorded.body.as_ref().filter(|_| !recorded.is_base64())?;
        let new = self.trees[1].read(&file.path, DEFAULT_BODY_CAP + 2 * old.len() as u64).ok()?;
        Some(self.diff(old, str::from_utf8(&new).ok()?))
    }

    fn first_to_name(&self, name: &str) -> Option<usize> {
        self.tape.steps.values().position(|step| {
            super::gist(&step.input).contains(name)
                || step.result.as_ref().is_some_and(|result| result.text.contains(name))
        })
    }

    /// `cowork-harness` records neither egress nor the scratchpad. There, whatever the recording does not name may be new.
    fn novelty(&self, name: &str, was_recorded: Option<bool>) -> Option<&'static str> {
        let is_named = || self.first_to_name(name).is_some() || self.recording.scenario.to_string().contains(name);
        match was_recorded {
            Some(was_recorded) => (!was_recorded).then_some("which is new"),
            None => (!is_named()).then_some("and the recording does not say whether that is new"),
        }
    }

    fn strays(&self) -> impl Iterator<Item = Found> {
        let describe = |file: files::Found| {
            let (name, was_recorded) =
                (file_name(&file.path), self.recording.effects.as_ref().map(|effects| effects.has_file(&file.path)));
            let what = format!("{} is written outside outputs, {}", file.path, self.novelty(name, was_recorded)?);
            Some(found(self.witness.step_at(self.tape, file.mtime_ms as i64, name), Kind::File, what, None))
        };
        effects::strays(self.trees[0], self.evidence).into_iter().filter_map(describe).take(MAX_LISTED)
    }

    fn hosts(&self) -> impl Iterator<Item = Found> {
        let mut seen = IndexSet::new();
        let firsts =
            self.witness.contacts.iter().filter(move |((host, is_refused, _), _)| seen.insert((host, is_refused)));
        let describe = |((host, is_refused, _), at_ms): (&(String, bool, usize), &i64)| {
            let novelty =
                self.novelty(host, self.recording.effects.as_ref().map(|effects| effects.has_host(host, *is_refused)))?;
            let what = format!(
                "the network {} a request to {host}, {novelty}",
                if *is_refused { "refused" } else { "allowed" }
            );
            Some(found(self.witness.step_at(self.tape, *at_ms, host), Kind::Egress, what, None))
        };
        firsts.filter_map(describe).take(MAX_LISTED)
    }

    /// The steps that depend on what a host says today, each with one such host.
    fn live_steps(&self) -> HashMap<usize, &str> {
        let reached = self.witness.contacts.iter().filter(|((_, is_refused, _), _)| !is_refused);
        let programs = reached
            .filter_map(|((host, ..), at_ms)| Some((self.witness.step_at(self.tape, *at_ms, host)?, host.as_str())));
        let fetches = self
            .tape
            .steps
            .values()
            .enumerate()
            .filter(|(_, step)| [WEB_FETCH, "WebFetch"].contains(&step.tool.as_str()));
        fetches.map(|(index, _)| (index, "a web fetch")).chain(programs).collect()
    }
}

fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}

fn sorted(text: &str) -> String {
    let mut lines: Vec<_> = text.lines().collect();
    lines.sort_unstable();
    lines.join("\n")
}
