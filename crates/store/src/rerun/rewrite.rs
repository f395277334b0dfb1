//! Puts this run's values where the recorded turns have the recorded run's.

use super::recorded_turns::{MIN_LEARNED_BYTES, RecordedTurns, WEB_SEARCH, hooks};
use crate::cassette::FolderPrefix;
use crate::compare::noise::{self, Clocks};
use aho_corasick::{AhoCorasick, MatchKind};
use cowork_plan::launch::places::Places;
use cowork_types::agent::event::result_text;
use cowork_types::json::Fields;
use cowork_types::pattern;
use indexmap::IndexMap;
use jiff::Timestamp;
use serde_json::Value;
use std::collections::HashSet;
use std::sync::{Arc, OnceLock};

#[derive(Clone)]
pub struct Rewriter {
    recorded_turns: Arc<RecordedTurns>,
    pub clocks: Clocks,
    /// Each recorded value, and today's.
    values: IndexMap<String, String>,
    finder: OnceLock<Option<AhoCorasick>>,
    learned_from: HashSet<String>,
    /// How many of the agent's side requests got an answer that no model gave.
    pub side_requests: u64,
    /// Whether a prompt hook was among them.
    pub has_answered_hook: bool,
    objections_given: HashSet<usize>,
}

impl Rewriter {
    /// `plugins` are each one's name and folder in the new sandbox.
    pub fn new(
        recorded_turns: Arc<RecordedTurns>,
        session_id: &str,
        plugins: &[(&str, String)],
        clocks: Clocks,
    ) -> Self {
        let moved = recorded_turns.plugins.iter().filter_map(|(name, then)| {
            Some((format!("{then}/"), format!("{}/", plugins.iter().find(|(other, _)| other == name)?.1)))
        });
        // The agent names its own folders after the session, with dashes.
        let renamed = recorded_turns.session_id.iter().flat_map(|then| {
            let dashed = |id: &str| format!("-sessions-{}", id.replace('_', "-"));
            let bare = (then.len() >= MIN_LEARNED_BYTES).then(|| (then.clone(), session_id.to_owned()));
            [(format!("/sessions/{then}"), format!("/sessions/{session_id}")), (dashed(then), dashed(session_id))]
                .into_iter()
                .chain(bare)
        });
        let values = moved.chain(renamed).collect();
        Self {
            recorded_turns,
            clocks,
            values,
            finder: OnceLock::new(),
            learned_from: HashSet::new(),
            side_requests: 0,
            has_answered_hook: false,
            objections_given: HashSet::new(),
        }
    }

    /// Adds the paths of an agent that runs on the host. `folders` are the recorded ones.
    pub fn on_host(mut self, places: &Places, session_id: &str, folders: &[FolderPrefix]) -> Self {
        let Some(then) = self.recorded_turns.host_mnt.clone() else { return self };
        let (run_dir, id) = (self.recorded_turns.host_run_dir(), self.recorded_turns.shells_session_id());
        let mut values = vec![(then.clone(), places.mnt.clone())];
        values.extend(run_dir.map(|dir| (format!("{dir}/claude-config"), places.config.clone())));
        values.extend(id.map(|id| (format!("/sessions/{id}"), format!("/sessions/{session_id}"))));
        let live = folders.iter().filter(|folder| places.elsewhere.iter().any(|(at, _)| *at == folder.mount));
        values.extend(live.map(|folder| (folder.from.clone(), places.of(&folder.mount))));
        self.values.extend(values);
        self
    }

    pub fn apply(&self, text: &str) -> String {
        let build = || AhoCorasick::builder().match_kind(MatchKind::LeftmostLongest).build(self.values.keys()).ok();
        let mut rewritten = String::with_capacity(text.len());
        let Some(finder) = self.finder.get_or_init(build) else { return text.to_owned() };
        finder.replace_all_with(text, &mut rewritten, |found, _, rewritten| {
            rewritten.push_str(&self.values[found.pattern().as_usize()]);
            true
        });
        rewritten
    }

    /// A model reads a temporary name in one result and types it into its next call. The request holds those results.
    pub fn learn(&mut self, request: &Value, now: Timestamp) {
        self.clocks.advance(now);
        let recorded_turns = Arc::clone(&self.recorded_turns);
        for block in request.list("messages").iter().flat_map(|message| message.list("content")) {
            let Some((id, step)) = block.text("tool_use_id").and_then(|id| recorded_turns.steps.get_key_value(id))
            else {
                continue;
            };
            if let Some(recorded) = step.result.as_ref().filter(|_| self.learned_from.insert(id.clone())) {
                self.compare(&recorded.text, &result_text(block["content"].clone()).0);
            }
        }
    }

    fn compare(&mut self, recorded: &str, new: &str) {
        let (old, new) = (noise::plain(&self.apply(recorded)), noise::plain(new));
        let (old, new): (Vec<_>, Vec<_>) = (old.split('\n').collect(), new.split('\n').collect());
        for (i, j) in self.clocks.noisy_pairs(&old, &new) {
            let [then, now] =
                [old[i], new[j]].map(|line| pattern!(r"\w(?:[\w.:-]*\w)?").find_iter(line).collect::<Vec<_>>());
            for (then, now) in
                then.iter().zip(&now).filter(|_| then.len() == now.len() && !old[i].contains("[REDACTED"))
            {
                // A bare number or date is rewritten only where it names a file or folder.
                let is_in_path = old[i][..then.start()].ends_with('/') || old[i][then.end()..].starts_with('/');
                let is_name = is_in_path || then.as_str().contains(char::is_alphabetic);
                if then.as_str() != now.as_str() && then.len() >= MIN_LEARNED_BYTES && is_name {
                    self.values.insert(then.as_str().into(), now.as_str().into());
                    self.finder.take();
                }
            }
        }
    }

    /// A web search is the model's own work, so it gets its recorded result. A prompt hook gets its recorded answer.
    pub fn answer_side_request(&mut self, prompt: &str) -> String {
        self.side_requests += 1;
        if let Some(input) = hooks::input_of(prompt).filter(|_| !self.recorded_turns.denials.were_unanswered) {
            let mut given = std::mem::take(&mut self.objections_given);
            let answer = hooks::answer(&self.recorded_turns, prompt, &input, &mut given, &|text| self.apply(text));
            (self.objections_given, self.has_answered_hook) = (given, true);
            return answer.to_string();
        }
        let searches = self.recorded_turns.steps.values().filter(|step| step.tool == WEB_SEARCH);
        let asked = searches.filter_map(|step| Some((step.input.text("query")?, &step.result.as_ref()?.text)));
        let Some((_, found)) = asked.filter(|(query, _)| prompt.ends_with(query)).max_by_key(|(query, _)| query.len())
        else {
            return "The recording has no answer to this request.".into();
        };
        let findings = found.split_once("\n\n").map_or(found.as_str(), |(_, findings)| findings);
        findings.rsplit_once("\nREMINDER:").map_or(findings, |(findings, _)| findings).trim().to_owned()
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn names_that_a_result_gave_are_rewritten_in_later_calls() {
        let plugins = vec![("p".to_owned(), "/sessions/local_old/mnt/.remote-plugins/plugin_1".to_owned())];
        let recorded_turns =
            RecordedTurns { session_id: Some("local_old".into()), plugins, ..RecordedTurns::default() };
        let today = [("p", "/sessions/local_new/mnt/.remote-plugins/plugin_2".to_owned())];
        let mut rewriter = Rewriter::new(recorded_turns.into(), "local_new", &today, noise::tests::clocks());
        rewriter.compare(
            "in /tmp/tmp.AAAAAAAAAA.\nwrote report-2026-08-21.md on 2026-08-21\nkey abcdefgh",
            "warning\nin /tmp/tmp.BBBBBBBBBB.\nwrote report-2026-12-25.md on 2026-12-25\nkey zzzzzzzz",
        );
        assert_eq!(
            rewriter.apply("/sessions/local_old/mnt/.remote-plugins/plugin_1/a /sessions/local_old /tmp/tmp.AAAAAAAAAA/b report-2026-08-21.md 2026-08-21 abcdefgh"),
            "/sessions/local_new/mnt/.remote-plugins/plugin_2/a /sessions/local_new /tmp/tmp.BBBBBBBBBB/b report-2026-12-25.md 2026-08-21 abcdefgh"
        );
    }
}
