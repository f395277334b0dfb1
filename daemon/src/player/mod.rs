//! Plays written or recorded turns to the agent, one conversation for the main agent and one for each sub-agent.

mod hooks;
mod outcomes;
mod values;

use cowork_plan::launch::places::Places;
use cowork_store::rerun::rewrite::Rewriter;
use cowork_types::agent::event::result_text;
use cowork_types::json::{Fields, map_strings};
use cowork_types::script::turns::{Block, CALL_ID_PREFIX, ModelTurn, SKILL_DIR_LEAD};
use cowork_types::tools::{DEVICE_BASH, WORKSPACE_BASH};
use hooks::lift_answers;
use outcomes::Outcomes;
use serde_json::{Value, json};
use std::collections::VecDeque;
use values::Values;
pub use values::fill_placeholders;

pub struct ModelRequest<'a> {
    /// The agent's id for its session. A request that a skill makes itself has another, or none.
    pub session_id: Option<&'a str>,
    /// Set on a sub-agent's requests.
    pub agent_id: Option<&'a str>,
    /// The body of the Messages API request.
    pub body: &'a Value,
    pub now: jiff::Timestamp,
    /// Whether [`Reply::Undecided`] is acceptable.
    pub can_wait: bool,
}

#[derive(Debug, PartialEq)]
pub enum Reply {
    /// Content blocks of the Messages API.
    Turn(Vec<Value>),
    /// Several conversations fit this sub-agent, and [`Player::bind`] is about to say which is its own.
    Undecided,
    /// The request belongs to no conversation, and has no answer.
    Unscripted,
    /// It has no answer, and [`Player::take_faults`] says why.
    Refused,
    /// The turns do not fit the run.
    Fault(String),
}

#[derive(Default)]
struct Conversation {
    /// The call that started it.
    call_id: Option<String>,
    agent_id: Option<String>,
    /// The dispatch prompt, by which a sub-agent's first request is recognised. A forked skill has none.
    prompt: Option<String>,
    turns: VecDeque<ModelTurn>,
    /// The place of the last turn that was served, and whether it called a tool.
    last_served: Option<(String, bool)>,
    has_tools: bool,
    skill_dir: Option<String>,
}

pub struct Player {
    values: Values,
    session_id: Option<String>,
    /// The main conversation first.
    conversations: Vec<Conversation>,
    calls_made: usize,
    failing_turns: usize,
    outcomes: Outcomes,
    hook_answers: Vec<hooks::Written>,
}

impl Player {
    pub fn of_script(mut turns: Vec<ModelTurn>, places: Places) -> Self {
        let mut hook_answers = Vec::new();
        lift_answers(&mut turns, &mut hook_answers);
        Self { hook_answers, ..Self::new(turns, Values::Placeholders(places)) }
    }

    pub fn of_recording(turns: Vec<ModelTurn>, rewriter: Rewriter) -> Self {
        Self::new(turns, Values::Recording(rewriter.into()))
    }

    fn new(turns: Vec<ModelTurn>, values: Values) -> Self {
        let main = Conversation { turns: turns.into(), has_tools: true, ..Conversation::default() };
        Self {
            values,
            session_id: None,
            conversations: vec![main],
            calls_made: 0,
            failing_turns: 0,
            outcomes: Outcomes::default(),
            hook_answers: Vec::new(),
        }
    }

    pub fn rewriter(&self) -> Option<&Rewriter> {
        if let Values::Recording(rewriter) = &self.values { Some(rewriter) } else { None }
    }

    /// Takes the agent's word for which call started a sub-agent.
    pub fn bind(&mut self, agent_id: &str, call_id: &str) {
        if self.position_of(Some(agent_id)).is_none()
            && let Some(started) = self.conversations.iter_mut().find(|other| other.call_id.as_deref() == Some(call_id))
        {
            started.agent_id.get_or_insert(agent_id.into());
        }
    }

    /// Takes a call's result from the agent's events. The next request has it too, if there is one.
    pub fn settle(&mut self, call_id: &str, is_error: bool, text: &str) {
        self.outcomes.settle(call_id, is_error, text);
    }

    /// What has gone otherwise than the script says, since this was last asked.
    pub fn take_faults(&mut self) -> Vec<String> {
        std::mem::take(&mut self.outcomes.faults)
    }

    fn answer_hook(&mut self, body: &Value) -> Reply {
        let prompt = user_texts(body).last().unwrap_or_default();
        let answer = match &mut self.values {
            Values::Recording(rewriter) => cowork_types::json::parse(&rewriter.answer_side_request(prompt)).ok(),
            Values::Placeholders(_) => hooks::take(&mut self.hook_answers, prompt),
        };
        self.outcomes.faults.extend(answer.is_none().then(|| hooks::unanswered(prompt)));
        answer.map_or(Reply::Refused, |answer| Reply::Turn(vec![hooks::reply(body, answer)]))
    }

    fn position_of(&self, agent_id: Option<&str>) -> Option<usize> {
        self.conversations.iter().position(|other| other.agent_id.as_deref() == agent_id)
    }

    pub fn respond(&mut self, request: &ModelRequest) -> Reply {
        let (body, tools) = (request.body, request.body.list("tools"));
        let is_the_agents = |id: &str| self.session_id.get_or_insert(id.to_owned()) == id;
        if !request.session_id.is_some_and(is_the_agents) {
            return Reply::Unscripted;
        }
        if hooks::is_request(body) {
            return self.answer_hook(body);
        }
        for block in body.list("messages").iter().flat_map(|message| message.list("content")) {
            if let Some(id) = block.text("tool_use_id").filter(|id| self.outcomes.awaits(id)) {
                self.outcomes.settle(id, block["is_error"] == true, &result_text(block["content"].clone()).0);
            }
        }
        let has_tools = tools.iter().any(|tool| tool.get("input_schema").is_some());
        // A tool or hook that asks the model something from inside a sub-agent carries that agent's id too.
        let known = self.position_of(request.agent_id);
        let is_aside =
            !has_tools && (!tools.is_empty() || known.is_some_and(|index| self.conversations[index].has_tools));
        match &mut self.values {
            Values::Placeholders(_) if is_aside => return Reply::Unscripted,
            Values::Recording(rewriter) if is_aside => {
                let text = rewriter.answer_side_request(user_texts(body).last().unwrap_or_default());
                return Reply::Turn(vec![json!({"type": "text", "text": text})]);
            }
            Values::Recording(rewriter) => rewriter.learn(body, request.now),
            Values::Placeholders(_) => {}
        }
        let index = match (known, self.candidates(body).as_slice()) {
            (Some(known), _) => known,
            (None, [_, _, ..]) if request.can_wait => return Reply::Undecided,
            (None, [first, ..]) => *first,
            (None, []) => {
                let prompt = cowork_types::text::excerpt(user_texts(body).last().unwrap_or_default(), 80);
                return Reply::Fault(format!("a sub-agent started with {prompt:?}, and there are no `turns` for it"));
            }
        };
        let conversation = &mut self.conversations[index];
        (conversation.agent_id, conversation.has_tools) = (request.agent_id.map(str::to_owned), has_tools);
        self.serve(index, body).map_or_else(Reply::Fault, Reply::Turn)
    }

    /// The conversations that have not started and that fit this opening best.
    fn candidates(&self, body: &Value) -> Vec<usize> {
        let waiting = |fits: &dyn Fn(Option<&str>) -> bool| {
            let unclaimed = self.conversations.iter().enumerate().skip(1).filter(|(_, other)| other.agent_id.is_none());
            let fitting = unclaimed.filter(|(_, other)| fits(other.prompt.as_deref().map(str::trim)));
            Some(fitting.map(|(index, _)| index).collect::<Vec<_>>()).filter(|found| !found.is_empty())
        };
        waiting(&|prompt| user_texts(body).any(|text| Some(text.trim()) == prompt))
            .or_else(|| {
                waiting(&|prompt| prompt.is_some_and(|prompt| user_texts(body).any(|text| text.contains(prompt))))
            })
            .or_else(|| waiting(&|prompt| prompt.is_none()))
            .unwrap_or_default()
    }

    fn serve(&mut self, index: usize, body: &Value) -> Result<Vec<Value>, String> {
        let conversation = &mut self.conversations[index];
        let loaded = user_texts(body).filter_map(|text| text.strip_prefix(SKILL_DIR_LEAD)?.lines().next()).last();
        conversation.skill_dir = loaded.map(str::to_owned).or(conversation.skill_dir.take());
        let Some(turn) = conversation.turns.pop_front() else {
            let place = conversation.last_served.as_ref().map_or("the start", |(place, _)| place);
            return Err(match self.values {
                Values::Recording(_) => format!("the agent asked for another turn after {place}"),
                Values::Placeholders(_) => format!(
                    "{place}: the script ran out after this turn; add a turn that only speaks, to end the conversation"
                ),
            });
        };
        conversation.last_served = Some((turn.place.clone(), turn.calls_a_tool()));
        let skill_dir = conversation.skill_dir.clone();
        let mut content = Vec::new();
        let mut blocks = VecDeque::from_iter(turn.blocks.into_iter().map(|block| (block, None)));

        while let Some((block, failing)) = blocks.pop_front() {
            let (mut value, turns) = match block {
                Block::Failing(inner) => {
                    self.failing_turns += 1;
                    inner.into_iter().rev().for_each(|block| blocks.push_front((block, Some(self.failing_turns))));
                    continue;
                }
                Block::HookAnswer(_) => continue,
                Block::Text(text) => (json!({"type": "text", "text": text}), Vec::new()),
                Block::Call { id, name, input, turns } => {
                    self.calls_made += 1;
                    let id = id.unwrap_or_else(|| format!("{CALL_ID_PREFIX}{:04}", self.calls_made));
                    (json!({"type": "tool_use", "id": id, "name": name, "input": input}), turns)
                }
            };
            let filled = if value["type"] == "text" { "text" } else { "input" };
            let is_shell = [WORKSPACE_BASH, DEVICE_BASH].iter().any(|shell| value["name"] == *shell);
            map_strings(&mut value[filled], &mut |text| self.values.fill(text, skill_dir.as_deref(), is_shell))
                .map_err(|why| format!("{}: {why}", turn.place))?;
            if value["type"] == "tool_use" && matches!(self.values, Values::Placeholders(_)) {
                self.outcomes.expect(&value, &turn.place, failing);
            }
            if !turns.is_empty() {
                self.conversations.push(Conversation {
                    call_id: value.string("id"),
                    prompt: value["input"].string("prompt"),
                    skill_dir: skill_dir.clone(),
                    turns: turns.into(),
                    ..Conversation::default()
                });
            }
            content.push(value);
        }
        Ok(content)
    }

    /// Says where the first part of the script stands that had no part in the run.
    pub fn leftover(&self) -> Option<String> {
        let unasked = self.hook_answers.iter().find(|written| !written.is_used);
        let unasked = unasked.map(|written| format!("{}: no prompt hook asked for this answer", written.place));
        self.leftover_turn().or(unasked).or_else(|| self.outcomes.unsettled())
    }

    fn leftover_turn(&self) -> Option<String> {
        let (conversation, turn) = self
            .conversations
            .iter()
            .find_map(|other| Some((other, other.turns.front().filter(|turn| !turn.is_optional)?)))?;
        let count = conversation.turns.len();
        let why = match conversation.last_served {
            None => "its conversation never started",
            Some((_, false)) => "the turn before it calls no tool, which ends the conversation",
            Some((_, true)) => "the agent stopped asking",
        };
        Some(format!("{}: {count} turn(s) left over from here on, because {why}", turn.place))
    }
}

fn user_texts(body: &Value) -> impl Iterator<Item = &str> {
    body.list("messages").iter().filter(|message| message["role"] == "user").flat_map(|message| {
        let blocks = message.list("content").iter().filter(|block| block["type"] == "text");
        message.text("content").into_iter().chain(blocks.filter_map(|block| block.text("text")))
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::parse;

    fn player(script: &str) -> Player {
        let file = parse(&format!("prompt: x\nmodel_script:\n{script}")).unwrap();
        let compiler =
            cowork_plan::script::Compiler::new(&file.document, Default::default(), Default::default(), false);
        Player::of_script(
            compiler.compile(file.scenario.model_script.as_ref().unwrap()),
            Places::in_sandbox("/sessions/s"),
        )
    }

    fn request<'a>(agent_id: Option<&'a str>, body: &'a Value) -> ModelRequest<'a> {
        ModelRequest { session_id: Some("s"), agent_id, body, now: jiff::Timestamp::UNIX_EPOCH, can_wait: true }
    }

    fn ask(player: &mut Player, agent_id: Option<&str>, user_text: &str) -> Reply {
        let content = [json!({"type": "text", "text": user_text})];
        let body = json!({"tools": [{"input_schema": {}}], "messages": [{"role": "user", "content": content}]});
        player.respond(&request(agent_id, &body))
    }

    fn said(text: &str) -> Reply {
        Reply::Turn(vec![json!({"type": "text", "text": text})])
    }

    #[test]
    fn placeholders_take_the_runs_values_and_other_braces_stay() {
        let mut player = player("- '{{ outputs }} {{skill_dir}} {{name}}'");
        assert_eq!(
            ask(&mut player, None, "Base directory for this skill: /s/a b\n\nText"),
            said("/sessions/s/mnt/outputs /s/a b {{name}}")
        );
        assert_eq!(player.leftover(), None);
    }

    #[test]
    fn parallel_subagents_are_told_apart_by_prompt() {
        let mut player = player(
            "- parallel:\n  - agent: {prompt: Count, turns: [one]}\n  - agent: {prompt: Count twice, turns: [two]}\n- done",
        );
        ask(&mut player, None, "go");
        assert_eq!(ask(&mut player, Some("b"), "Count twice"), said("two"));
        assert_eq!(ask(&mut player, Some("a"), "Count"), said("one"));
        assert!(matches!(ask(&mut player, Some("c"), "Count"), Reply::Fault(why) if why.contains("no `turns`")));
    }

    #[test]
    fn twins_wait_for_the_agent_to_say_which_is_which() {
        let mut player = player("- parallel: [agent: {prompt: Go, turns: [one]}, agent: {prompt: Go, turns: [two]}]");
        ask(&mut player, None, "go");
        assert_eq!(ask(&mut player, Some("b"), "Go"), Reply::Undecided);
        player.bind("b", "toolu_script0002");
        assert_eq!(ask(&mut player, Some("b"), "Go"), said("two"));
        assert_eq!(ask(&mut player, Some("a"), "Go"), said("one"));
    }

    #[test]
    fn running_out_and_leftovers_name_the_turn() {
        let mut short = player("- bash: ls");
        ask(&mut short, None, "go");
        assert!(
            matches!(ask(&mut short, None, "go"), Reply::Fault(why) if why.starts_with("s.yaml:3:3: model_script[0]: the script ran out"))
        );

        let mut long = player("- hello\n- bash: ls\n- done");
        ask(&mut long, None, "go");
        assert!(long.leftover().unwrap().starts_with("s.yaml:4:3: model_script[1]: 2 turn(s) left over"));
    }

    #[test]
    fn a_side_request_takes_no_turn() {
        let mut player = player("- hello");
        let search = json!({"tools": [{"type": "web_search_20250305"}], "messages": []});
        assert_eq!(player.respond(&request(None, &search)), Reply::Unscripted);
        let own = json!({"tools": [{"input_schema": {}}]});
        assert_eq!(player.respond(&ModelRequest { session_id: Some("t"), ..request(None, &own) }), Reply::Unscripted);
        assert_eq!(ask(&mut player, None, "go"), said("hello"));
    }
}
