//! Compares a rerun with its recording: each tool result, each file, and each host.

mod files;

use super::ignore::Ignored;
use super::recorded_turns::RecordedTurns;
use super::rewrite::Rewriter;
use super::step_times::StepTimes;
use super::wording::substance;
use crate::cassette::CassetteData;
use crate::cassette::effects::{self, Effects};
use crate::compare::diff::Diff;
use crate::file_tree::{self, Tree};
use cowork_types::evidence::Evidence;
use cowork_types::input::shapes::Text;
use cowork_types::result::RunResult;
use cowork_types::result::rerun::{Changes, Divergence, DivergenceKind};
use cowork_types::scrub::Scrubber;
use cowork_types::tools::WEB_FETCH;
use indexmap::IndexSet;
use std::collections::HashMap;

/// Of each kind. More would be the same fault over again.
pub(super) const MAX_LISTED: usize = 50;
/// An agent with a real login may call these on its own account, and one that plays a tape does not.
const LOGIN_HOSTS: [&str; 5] =
    ["claude.ai", "platform.claude.com", "console.anthropic.com", "statsig.anthropic.com", "mcp-proxy.anthropic.com"];

pub struct Comparison<'a> {
    pub recorded_turns: &'a RecordedTurns,
    pub recording: &'a CassetteData,
    /// What the recording shows.
    pub recorded: &'a Evidence,
    pub rewriter: &'a Rewriter,
    pub step_times: &'a StepTimes,
    pub result: &'a RunResult,
    /// The session root, and its `mnt`.
    pub trees: [&'a Tree; 2],
    pub scrubber: &'a Scrubber,
    pub changes: &'a Changes,
}

pub(super) struct Found {
    step: Option<usize>,
    kind: DivergenceKind,
    what: String,
    diff: Option<Diff>,
}

pub(super) fn found(step: Option<usize>, kind: DivergenceKind, what: impl Into<String>, diff: Option<Diff>) -> Found {
    Found { step, kind, what: what.into(), diff }
}

impl Comparison<'_> {
    /// In the order of the steps. Under `accepts`, only what the model's later turns cannot have followed from fails.
    pub fn divergences(&self, ignore: &[Text], accepts: bool) -> Vec<Divergence> {
        let (visible, strays) = (self.visible_files(), effects::strays(self.trees[0], &self.result.evidence));
        let recorded = self.recording.artifacts.iter().flatten().filter(|artifact| !artifact.is_input());
        let paths = recorded.map(|artifact| &artifact.path).chain(visible.iter().chain(&strays).map(|file| &file.path));
        let ignored = Ignored::new(ignore, self.recorded_turns, &paths.map(String::as_str).collect::<Vec<_>>());
        let idle = ignored.idle.iter().map(|entry| {
            found(
                None,
                DivergenceKind::Uncompared,
                format!("`rerun_ignore: {entry}` names no call and no file of this run"),
                None,
            )
        });
        let misfits = self.step_times.misfits.iter().map(|(call, why)| {
            let step = call.as_ref().and_then(|id| self.recorded_turns.steps.get_index_of(id));
            found(step, DivergenceKind::Misfit, format!("the tape no longer fits: {why}"), None)
        });
        let mut all: Vec<_> =
            self.results(&ignored).chain(self.files(&visible, &ignored)).chain(self.strays(strays, &ignored)).collect();
        all.extend(self.context(&ignored).chain(self.arguments(&ignored)));
        all.extend(self.hosts().chain(self.hosts_left_out()).chain(misfits).chain(idle));
        all.sort_by_key(|found| found.step.unwrap_or(usize::MAX));
        let live = self.live_steps();
        let describe = |Found { step, mut kind, mut what, diff }| {
            let is_acceptable = ![DivergenceKind::NewlyFails, DivergenceKind::Misfit].contains(&kind);
            if let Some(host) = step.and_then(|step| live.get(&step)).filter(|_| {
                ![DivergenceKind::Egress, DivergenceKind::Misfit, DivergenceKind::Uncompared].contains(&kind)
            }) {
                kind = DivergenceKind::Network;
                what += &format!("; it used the live network ({host})");
            }
            let call = step.and_then(|index| self.recorded_turns.steps.get_index(index));
            let (diff, texts) = diff.map_or((None, None), |Diff { short, texts }| (Some(short), texts));
            Divergence {
                step: step.map(|index| index + 1),
                tool: call.map(|(_, step)| step.tool.clone()),
                tool_use_id: call.map(|(id, _)| id.clone()),
                kind,
                fails: kind != DivergenceKind::Uncompared && !(accepts && is_acceptable),
                message: step.map_or(what.clone(), |index| format!("{}: {what}", self.recorded_turns.name_step(index))),
                diff,
                texts,
            }
        };
        let mut counts = HashMap::<_, usize>::new();
        let has_room = |divergence: &Divergence| {
            *counts.entry((divergence.kind, divergence.fails)).and_modify(|count| *count += 1).or_default() < MAX_LISTED
        };
        all.into_iter().map(describe).filter(has_room).collect()
    }

    pub(super) fn diff(&self, recorded: &str, new: &str) -> Option<Diff> {
        self.rewriter.clocks.diff(&self.rewriter.apply(recorded), &self.scrubber.text(new))
    }

    fn results(&self, ignored: &Ignored) -> impl Iterator<Item = Found> {
        let new = self.result.evidence.tool_results.seen().iter();
        let new: HashMap<_, _> = new.filter_map(|result| Some((result.tool_use_id.as_ref()?, result))).collect();
        let has_connectors = self.recorded.calls.seen().iter().any(|call| call.exchange.is_some());
        let mut is_gap_explained = !self.step_times.misfits.is_empty();
        self.recorded_turns.steps.iter().enumerate().filter_map(move |(index, (id, step))| {
            let recorded = step.result.as_ref()?;
            let Some(new) = new.get(id) else {
                let is_first = !std::mem::replace(&mut is_gap_explained, true);
                return is_first
                    .then(|| found(Some(index), DivergenceKind::Misfit, "the run never finished this step", None));
            };
            let (then, now) = (self.rewriter.apply(&recorded.text), new.searchable().0);
            let (kind, what, diff) = match (recorded.is_error, new.is_error) {
                (false, true) => (DivergenceKind::NewlyFails, "it newly fails", self.diff(&recorded.text, now)),
                (true, false) => (DivergenceKind::NewlySucceeds, "it newly succeeds", self.diff(&recorded.text, now)),
                _ if ignored.has_result(index) => return None,
                // It searches the tools' descriptions too, and a recording has only a connector's names.
                _ if step.tool == "ToolSearch" && has_connectors => return None,
                (is_error, _) => {
                    let [then, now] = [&then, &*self.scrubber.text(now)].map(|text| substance(step, is_error, text));
                    (DivergenceKind::Result, "its result differs", Some(self.rewriter.clocks.diff(&then, &now)?))
                }
            };
            Some(found(Some(index), kind, what, diff))
        })
    }

    /// What each connector was sent, which a hook or an earlier result may have changed.
    fn arguments(&self, ignored: &Ignored) -> impl Iterator<Item = Found> {
        fn sent(evidence: &Evidence) -> impl Iterator<Item = (&String, String)> {
            evidence
                .calls
                .seen()
                .iter()
                .filter_map(|call| Some((call.id.as_ref()?, format!("{:#}", call.exchange.as_ref()?.0))))
        }
        let today: HashMap<_, _> = sent(&self.result.evidence).collect();
        sent(self.recorded).filter_map(move |(id, then)| {
            let step = self.recorded_turns.steps.get_index_of(id).filter(|step| !ignored.has_result(*step))?;
            let diff = self.diff(&then, today.get(id)?)?;
            Some(found(Some(step), DivergenceKind::Result, "the server gets other arguments", Some(diff)))
        })
    }

    /// The agent words some of this itself, so it is compared only when a program has changed and the instructions have not.
    fn context(&self, ignored: &Ignored) -> impl Iterator<Item = Found> {
        let is_compared = !self.changes.covered.is_empty() && self.changes.doubt().is_none();
        let pairs = self
            .recorded_turns
            .context
            .beside(&self.step_times.context)
            .filter(move |(source, _)| is_compared && !ignored.has_source(source));
        pairs.filter_map(|(source, [then, now])| {
            Some(found(None, DivergenceKind::Result, format!("{source} differs"), Some(self.diff(&then, &now)?)))
        })
    }

    pub(super) fn first_to_name(&self, name: &str) -> Option<usize> {
        self.recorded_turns.steps.values().position(|step| {
            super::recorded_turns::gist(&step.input).contains(name)
                || step.result.as_ref().is_some_and(|result| result.text.contains(name))
        })
    }

    /// `cowork-harness` records neither egress nor the scratchpad. There, whatever the recording does not name may be new.
    fn novelty(
        &self,
        name: &str,
        kind: DivergenceKind,
        was_recorded: Option<bool>,
    ) -> Option<(DivergenceKind, &'static str)> {
        let is_named = || self.first_to_name(name).is_some() || self.recording.scenario.to_string().contains(name);
        match was_recorded {
            Some(was_recorded) => (!was_recorded).then_some((kind, "which is new")),
            None => (!is_named())
                .then_some((DivergenceKind::Uncompared, "and the recording does not say whether that is new")),
        }
    }

    fn strays(&self, strays: Vec<file_tree::Found>, ignored: &Ignored) -> impl Iterator<Item = Found> {
        let describe = |file: file_tree::Found| {
            let (name, was_recorded) =
                (file_name(&file.path), self.recording.effects.as_ref().map(|effects| effects.has_file(&file.path)));
            let (kind, novelty) = self.novelty(name, DivergenceKind::File, was_recorded)?;
            let what = format!("{} is written outside outputs, {novelty}", file.path);
            Some(found(self.step_times.step_at(self.recorded_turns, file.mtime_ms as i64, name), kind, what, None))
        };
        strays.into_iter().filter(|file| !ignored.has_file(&file.path)).filter_map(describe).take(MAX_LISTED)
    }

    fn hosts(&self) -> impl Iterator<Item = Found> {
        let mut seen = IndexSet::new();
        let firsts =
            self.step_times.contacts.iter().filter(move |((host, is_refused, _), _)| seen.insert((host, is_refused)));
        let describe = |((host, is_refused, _), at_ms): (&(String, bool, usize), &i64)| {
            let was_reached = !self.result.evidence.unreached_hosts.iter().any(|other| other == host);
            let was_recorded =
                self.recording.effects.as_ref().and_then(|effects| effects.has_host(host, *is_refused, was_reached));
            let (kind, novelty) = self.novelty(host, DivergenceKind::Egress, was_recorded)?;
            let what = format!(
                "the network {} a request to {host}, {novelty}",
                if *is_refused { "refused" } else { "allowed" }
            );
            Some(found(self.step_times.step_at(self.recorded_turns, *at_ms, host), kind, what, None))
        };
        firsts.filter_map(describe).take(MAX_LISTED)
    }

    /// The hosts that only the recording tried. An older cassette holds only their digests.
    fn hosts_left_out(&self) -> Vec<Found> {
        let logged = self.result.evidence.egress.seen().iter().map(|entry| &entry.host);
        let today =
            logged.chain(self.step_times.contacts.keys().map(|(host, ..)| host)).chain(&self.step_times.agents_hosts);
        let today: IndexSet<_> = today.map(String::as_str).chain(LOGIN_HOSTS).collect();
        let count =
            self.recording.effects.as_ref().map_or(0, |effects| effects.hosts_other_than(today.iter().copied()));
        let recorded = self.recording.egress.iter().flatten().map(|entry| entry.host.as_str());
        let named: IndexSet<_> =
            recorded.filter(|host| !today.iter().any(|now| Effects::is_same_host(host, now))).collect();
        let gone = |what: &str| {
            found(self.first_to_name(what), DivergenceKind::Egress, format!("{what} is no longer tried"), None)
        };
        match count {
            0 => Vec::new(),
            _ if named.is_empty() => vec![gone("a host that the recorded run tried")],
            _ => named.into_iter().map(gone).collect(),
        }
    }

    /// The steps that depend on what a host says today, each with one such host.
    fn live_steps(&self) -> HashMap<usize, &str> {
        let reached = self.step_times.contacts.iter().filter(|((_, is_refused, _), _)| !is_refused);
        let programs = reached.filter_map(|((host, ..), at_ms)| {
            Some((self.step_times.step_at(self.recorded_turns, *at_ms, host)?, host.as_str()))
        });
        let fetches = self
            .recorded_turns
            .steps
            .values()
            .enumerate()
            .filter(|(_, step)| [WEB_FETCH, "WebFetch"].contains(&step.tool.as_str()));
        fetches.map(|(index, _)| (index, "a web fetch")).chain(programs).collect()
    }
}

pub(super) fn file_name(path: &str) -> &str {
    path.rsplit('/').next().unwrap_or(path)
}
