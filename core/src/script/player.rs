//! Plays written turns back to the agent, one conversation for the main agent and one for each sub-agent.

use crate::json::{Fields, map_strings};
use crate::pattern;
use serde_json::{Value, json};
use std::collections::VecDeque;

pub const PLACEHOLDERS: [&str; 5] = ["root", "mnt", "outputs", "uploads", "skill_dir"];
/// How the agent tells the model where a skill that it has just loaded lies.
const SKILL_DIR_LEAD: &str = "Base directory for this skill: ";

#[derive(Debug, Clone)]
pub struct ModelTurn {
    /// Where it was written.
    pub place: String,
    pub blocks: Vec<Block>,
}

#[derive(Debug, Clone)]
pub enum Block {
    Text(String),
    /// `turns` are those of the conversation that the call starts, if it starts one.
    Call {
        name: String,
        input: Value,
        turns: Vec<ModelTurn>,
    },
}

pub struct ModelRequest<'a> {
    /// Set on a sub-agent's requests.
    pub agent_id: Option<&'a str>,
    /// The body of the Messages API request.
    pub body: &'a Value,
}

#[derive(Debug, PartialEq)]
pub enum Reply {
    /// Content blocks of the Messages API.
    Turn(Vec<Value>),
    /// The request belongs to no conversation: a web search, a prompt hook, or a skill's own API call.
    Unscripted,
    /// The script does not fit the run.
    Fault(String),
}

#[derive(Default)]
struct Conversation {
    agent_id: Option<String>,
    /// The dispatch prompt, by which a sub-agent's first request is recognised. A forked skill has none.
    prompt: Option<String>,
    turns: VecDeque<ModelTurn>,
    last_served: Option<ModelTurn>,
    skill_dir: Option<String>,
}

pub struct Player {
    root: String,
    /// The main conversation first.
    conversations: Vec<Conversation>,
    calls_made: usize,
}

impl Player {
    pub fn new(turns: Vec<ModelTurn>, session_root: &str) -> Self {
        let main = Conversation { turns: turns.into(), ..Conversation::default() };
        Self { root: session_root.to_owned(), conversations: vec![main], calls_made: 0 }
    }

    pub fn respond(&mut self, request: &ModelRequest) -> Reply {
        let offers_agent_tools = request.body.list("tools").iter().any(|tool| tool.get("input_schema").is_some());
        let index = match request.agent_id {
            None if offers_agent_tools => Ok(0),
            // A tool that asks the model something from inside a sub-agent carries that agent's id too.
            Some(id) if offers_agent_tools || request.body.list("tools").is_empty() => self.subagent(id, request.body),
            _ => return Reply::Unscripted,
        };
        index.and_then(|index| self.serve(index, request.body)).map_or_else(Reply::Fault, Reply::Turn)
    }

    fn subagent(&mut self, id: &str, body: &Value) -> Result<usize, String> {
        if let Some(known) = self.conversations.iter().position(|other| other.agent_id.as_deref() == Some(id)) {
            return Ok(known);
        }
        let opening: Vec<_> = user_texts(body).collect();
        let waiting = |fits: &dyn Fn(Option<&str>) -> bool| {
            let mut unclaimed =
                self.conversations.iter().enumerate().skip(1).filter(|(_, other)| other.agent_id.is_none());
            unclaimed.find(|(_, other)| fits(other.prompt.as_deref().map(str::trim))).map(|(index, _)| index)
        };
        let index = waiting(&|prompt| opening.iter().any(|text| Some(text.trim()) == prompt))
            .or_else(|| {
                waiting(&|prompt| prompt.is_some_and(|prompt| opening.iter().any(|text| text.contains(prompt))))
            })
            .or_else(|| waiting(&|prompt| prompt.is_none()))
            .ok_or_else(|| {
                let prompt = crate::text::excerpt(opening.last().unwrap_or(&""), 80);
                format!("a sub-agent started with {prompt:?}, and the script has no `turns` for it")
            })?;
        self.conversations[index].agent_id = Some(id.to_owned());
        Ok(index)
    }

    fn serve(&mut self, index: usize, body: &Value) -> Result<Vec<Value>, String> {
        let conversation = &mut self.conversations[index];
        let loaded = user_texts(body).filter_map(|text| text.strip_prefix(SKILL_DIR_LEAD)?.lines().next()).last();
        conversation.skill_dir = loaded.map(str::to_owned).or(conversation.skill_dir.take());
        let Some(turn) = conversation.turns.pop_front() else {
            let place = conversation.last_served.as_ref().map_or("model_script", |turn| &turn.place);
            return Err(format!(
                "{place}: the script ran out after this turn; add a turn that only speaks, to end the conversation"
            ));
        };
        conversation.last_served = Some(turn.clone());
        let skill_dir = conversation.skill_dir.clone();
        let mut content = Vec::new();
        for block in turn.blocks {
            let (mut value, turns) = match block {
                Block::Text(text) => (json!({"type": "text", "text": text}), Vec::new()),
                Block::Call { name, input, turns } => {
                    self.calls_made += 1;
                    let id = format!("toolu_script{:04}", self.calls_made);
                    (json!({"type": "tool_use", "id": id, "name": name, "input": input}), turns)
                }
            };
            map_strings(&mut value, &mut |text| self.fill(text, skill_dir.as_deref()))
                .map_err(|why| format!("{}: {why}", turn.place))?;
            if !turns.is_empty() {
                let (prompt, skill_dir) = (value["input"].string("prompt"), skill_dir.clone());
                self.conversations.push(Conversation {
                    prompt,
                    skill_dir,
                    turns: turns.into(),
                    ..Conversation::default()
                });
            }
            content.push(value);
        }
        Ok(content)
    }

    fn fill(&self, text: &mut String, skill_dir: Option<&str>) -> Result<(), &'static str> {
        let mut lacks_skill = false;
        let filled = pattern!(r"\{\{\s*(\w+)\s*\}\}").replace_all(text, |found: &regex::Captures| match &found[1] {
            "root" => self.root.clone(),
            "mnt" => format!("{}/mnt", self.root),
            name @ ("outputs" | "uploads") => format!("{}/mnt/{name}", self.root),
            "skill_dir" => {
                lacks_skill |= skill_dir.is_none();
                skill_dir.unwrap_or_default().to_owned()
            }
            _ => found[0].to_owned(),
        });
        *text = filled.into_owned();
        if lacks_skill {
            return Err(
                "this turn uses {{skill_dir}}, and no skill has loaded; `run --dry-run` lists the skills on offer",
            );
        }
        Ok(())
    }

    /// Says where the first turn that was never asked for stands.
    pub fn leftover(&self) -> Option<String> {
        let (conversation, turn) = self.conversations.iter().find_map(|other| Some((other, other.turns.front()?)))?;
        let count = conversation.turns.len();
        let only_spoke = |turn: &ModelTurn| turn.blocks.iter().all(|block| matches!(block, Block::Text(_)));
        let why = match &conversation.last_served {
            None => "its conversation never started",
            Some(last) if only_spoke(last) => "the turn before it calls no tool, which ends the conversation",
            Some(_) => "the agent stopped asking",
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
    use crate::scenario::tests::parse;

    fn player(script: &str) -> Player {
        let file = parse(&format!("prompt: x\nmodel_script:\n{script}")).unwrap();
        Player::new(crate::script::compile(file.scenario.model_script.as_ref().unwrap(), &file.document), "/sessions/s")
    }

    fn ask(player: &mut Player, agent_id: Option<&str>, user_text: &str) -> Reply {
        let content = [json!({"type": "text", "text": user_text})];
        let body = json!({"tools": [{"input_schema": {}}], "messages": [{"role": "user", "content": content}]});
        player.respond(&ModelRequest { agent_id, body: &body })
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
        assert_eq!(player.respond(&ModelRequest { agent_id: None, body: &search }), Reply::Unscripted);
        assert_eq!(ask(&mut player, None, "go"), said("hello"));
    }
}
