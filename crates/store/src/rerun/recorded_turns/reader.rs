//! Sorts a recording's events into conversations, and refuses a recording that cannot be played.

use super::{RecordedTurns, Step};
use crate::cassette::Cassette;
use crate::cassette::replay::replies;
use cowork_types::agent::event::{Event, Request, Unreadable, parse_line};
use cowork_types::cloud::CLOUD_LINE;
use cowork_types::evidence::faults::HOST_LOOP_LINE;
use cowork_types::json::{self, Fields};
use cowork_types::script::turns::{Block, ModelTurn, SKILL_DIR_LEAD};
use cowork_types::{Error, Result, file_names, pattern};
use serde_json::Value;
use std::collections::{HashMap, HashSet};

/// The agent itself allows far fewer.
const MAX_NESTING: usize = 32;
const NUDGE: &str = "[Your previous response had no visible output";

#[derive(Default)]
struct Conversation {
    turns: Vec<Vec<Block>>,
    last_message_id: Option<String>,
    /// A result or a user's message has come since the last turn.
    has_heard: bool,
    /// The agent has asked again after an empty reply, which it does not log.
    was_nudged: bool,
}

#[derive(Default)]
struct Reader {
    recorded_turns: RecordedTurns,
    /// By the call that started each. The main one has none.
    conversations: HashMap<Option<String>, Conversation>,
    /// The calls that started a conversation, and those in which the agent reported a tool's use.
    started: HashSet<String>,
    used_tools: HashSet<String>,
    replies: HashMap<String, Value>,
}

pub(crate) fn is_redacted(text: &str) -> bool {
    pattern!(r"\[REDACTED[:\]]").is_match(text)
}

pub(crate) fn unusable(cassette: &Cassette, why: impl std::fmt::Display) -> Error {
    Error::runtime(format!("{} is unusable as a tape: {why}", cassette.file.display()))
}

impl RecordedTurns {
    pub fn read(cassette: &Cassette) -> Result<Self> {
        let refuse = |why: String| unusable(cassette, why).hint("Record it again with `cowork record`.");
        let (recording, mut faults) = (&cassette.data, Vec::from_iter(cassette.too_new_message()));
        let sent = recording.control_out.as_deref().unwrap_or_default();
        let mut reader = Reader { replies: replies(sent, &mut faults), ..Reader::default() };
        for (index, line) in recording.events.iter().enumerate().filter(|(_, line)| !line.trim().is_empty()) {
            match parse_line(line) {
                Ok(events) => reader.add(&json::parse(line).unwrap_or_default(), events),
                Err(Unreadable::NotJson(_)) if !line.starts_with('{') => {}
                Err(Unreadable::NotJson(why) | Unreadable::Malformed { why, .. }) => {
                    faults.push(format!("events[{index}] cannot be read: {why}"))
                }
            }
        }
        faults.into_iter().next().map_or(Ok(()), |why| Err(refuse(why)))?;
        let turns = reader.turns_of(None, 0).map_err(refuse)?;
        if turns.is_empty() {
            return Err(refuse("it holds no turn of a model's".into()));
        }
        if let RecordedTurns { host_mnt: None, session_id: None, is_cloud: false, .. } = reader.recorded_turns {
            reader.recorded_turns.host_mnt = reader.named_host_mnt();
        }
        let script = recording.scenario.get("model_script");
        reader.recorded_turns.denials.were_unanswered =
            script.is_some_and(|script| !script.to_string().contains(r#""hook":{"#));
        Ok(Self {
            turns,
            had_decider: recording.authoring.is_some(),
            later_prompts: prompts(sent).into_iter().skip(1).collect(),
            ..reader.recorded_turns
        })
    }

    /// The first call whose input is no longer what the model wrote.
    pub fn redacted_step(&self) -> Option<String> {
        // The recorded run's own folder is replaced anyway.
        let input = |step: &Step| step.input.to_string().replace(self.host_mnt.as_deref().unwrap_or_default(), "");
        self.steps.values().position(|step| is_redacted(&input(step))).map(|index| self.name_step(index))
    }
}

/// A message that follows a reply of one of Cowork's own servers is that server's, and a new run sends it again.
fn prompts(sent: &[String]) -> Vec<String> {
    let frames: Vec<Value> = sent.iter().filter_map(|line| json::parse(line).ok()).collect();
    let is_the_users = |(before, frame): &(&Value, &Value)| {
        frame["type"] == "user" && before["response"]["response"]["mcp_response"]["result"].get("content").is_none()
    };
    let text = |(_, frame): (_, &Value)| {
        let blocks = frame["message"].list("content").iter().filter_map(|block| block.text("text"));
        frame["message"].text("content").into_iter().chain(blocks).collect()
    };
    std::iter::once(&Value::Null).chain(&frames).zip(&frames).filter(is_the_users).map(text).collect()
}

impl Reader {
    fn add(&mut self, frame: &Value, events: Vec<Event>) {
        let (message, parent) = (&frame["message"], frame.string("parent_tool_use_id"));
        match frame.text("type") {
            // The agent's own report of an API error.
            Some("assistant") if message["model"] == "<synthetic>" => return,
            Some("assistant") => self.open_turn(parent.clone(), message.string("id")),
            Some("user") => self.hear(parent.clone(), message),
            Some("result") => self.end_turn(frame),
            _ => {}
        }
        for event in events {
            self.recorded_turns.context.add(&event);
            match event {
                Event::Init(init) => self.note_start(frame, init.cwd.as_deref()),
                Event::Text { text, .. } => self.say(&parent, Block::Text(text)),
                Event::Call(call) => {
                    let id = call.id.unwrap_or_else(|| format!("toolu_tape{:04}", self.recorded_turns.steps.len()));
                    let (tool, input) = (call.name.clone(), call.input.clone());
                    if self
                        .recorded_turns
                        .steps
                        .insert(id.clone(), Step { tool, input, result: None, skill_dir: None })
                        .is_none()
                    {
                        self.say(
                            &parent,
                            Block::Call { id: Some(id), name: call.name, input: call.input, turns: Vec::new() },
                        );
                    }
                }
                Event::ToolResult(result) => {
                    let step = result.call_id.as_ref().and_then(|id| self.recorded_turns.steps.get_mut(id));
                    step.into_iter().zip([result]).for_each(|(step, result)| step.result = Some(result));
                }
                Event::Injected(text) => self.note_skill(&text),
                Event::System { subtype, data } if subtype == "task_started" => {
                    self.started.extend(data.string("tool_use_id").filter(|_| data["task_type"] != "local_bash"))
                }
                Event::System { subtype, data } if subtype == "task_progress" && data["usage"]["tool_uses"] != 0 => {
                    self.used_tools.extend(data.string("tool_use_id"))
                }
                Event::System { subtype, .. } if subtype == CLOUD_LINE => self.recorded_turns.is_cloud = true,
                Event::System { subtype, data } if subtype == HOST_LOOP_LINE => {
                    self.recorded_turns.host_mnt =
                        data.text("outputs").and_then(|path| path.strip_suffix("/outputs")).map(Into::into);
                    self.recorded_turns.shell_rewrote_paths = data["rewritesPluginPaths"].as_bool();
                }
                Event::Request { id, request: Request::Gate(gate) } => {
                    let answer = self.replies.get(&id).map(|reply| gate.read_reply(reply));
                    self.recorded_turns.gates.extend(answer.map(|answer| (gate, answer)));
                }
                _ => {}
            }
        }
    }

    fn hear(&mut self, parent: Option<String>, message: &Value) {
        let conversation = self.conversations.entry(parent).or_default();
        let text = message.text("content").or(message["content"][0].text("text")).unwrap_or_default();
        if text.starts_with(NUDGE) {
            let was_unlogged = conversation.has_heard || conversation.turns.is_empty();
            conversation.turns.extend(was_unlogged.then(Vec::new));
            conversation.was_nudged = true;
        } else if let Some((_, feedback)) = text.split_once("Stop hook feedback:\n") {
            let words = match conversation.turns.last().and_then(|turn| turn.last()) {
                Some(Block::Text(words)) => words.clone(),
                _ => String::new(),
            };
            self.recorded_turns.denials.to_stopping.push((words, feedback.into()));
        }
        conversation.has_heard = true;
    }

    /// A turn that ends well with the model yet to reply ended on an empty reply, unless a hook ended it.
    fn end_turn(&mut self, result: &Value) {
        let main = self.conversations.entry(None).or_default();
        let last_calls = main.turns.last().into_iter().flatten().filter_map(|block| match block {
            Block::Call { id, .. } => id.clone(),
            _ => None,
        });
        let last_calls: Vec<_> = last_calls.collect();
        if result["terminal_reason"] == "hook_stopped" {
            self.recorded_turns.denials.after_calls.extend(last_calls);
        } else if result["is_error"] != true && (std::mem::take(&mut main.was_nudged) || !last_calls.is_empty()) {
            main.turns.push(Vec::new());
        }
        main.has_heard = true;
    }

    /// The agent prints each block of a message on a line of its own.
    fn open_turn(&mut self, parent: Option<String>, message_id: Option<String>) {
        let conversation = self.conversations.entry(parent).or_default();
        let is_same_message = message_id.is_some() && message_id == conversation.last_message_id;
        // A message that nothing prompted continues one that hit the output limit.
        if conversation.turns.is_empty() || (conversation.has_heard && !is_same_message) {
            conversation.turns.push(Vec::new());
        }
        (conversation.last_message_id, conversation.has_heard, conversation.was_nudged) = (message_id, false, false);
    }

    fn say(&mut self, parent: &Option<String>, block: Block) {
        let turn = self.conversations.get_mut(parent).and_then(|conversation| conversation.turns.last_mut());
        turn.into_iter().zip([block]).for_each(|(turn, block)| turn.push(block));
    }

    fn note_start(&mut self, init: &Value, cwd: Option<&str>) {
        let session = cwd.and_then(|cwd| cwd.strip_prefix("/sessions/")?.split('/').next());
        self.recorded_turns.session_id = session.filter(|id| !id.is_empty()).map(str::to_owned);
        let is_empty_folder = |cwd: &&str| cwd.ends_with("/var/empty") || cwd.ends_with(file_names::HOST_CWD);
        if let Some(cwd) = cwd.filter(|cwd| session.is_none() && !is_empty_folder(cwd) && !self.recorded_turns.is_cloud)
        {
            self.recorded_turns.host_mnt = Some(cwd.strip_suffix("/outputs").unwrap_or(cwd).to_owned());
            // Recorders learnt of the rewriting only after the agent had stopped starting in `outputs`.
            self.recorded_turns.shell_rewrote_paths.get_or_insert(false);
        }
        self.recorded_turns.had_auto_memory = Some(init.get("memory_paths").is_some());
        self.recorded_turns.model = init.string("model");
        self.recorded_turns.plugins =
            init.list("plugins").iter().filter_map(|plugin| plugin.string("name").zip(plugin.string("path"))).collect();
    }

    /// `cowork-harness` does not say where `outputs` was, but its plugins and the model's calls lie beside it.
    fn named_host_mnt(&self) -> Option<String> {
        let inputs =
            self.recorded_turns.steps.values().flat_map(|step| ["file_path", "path"].map(|key| step.input.text(key)));
        let mut paths = self.recorded_turns.plugins.iter().map(|(_, path)| path.as_str()).chain(inputs.flatten());
        let mnt = pattern!(r"^(.+?/mnt)/(?:outputs|uploads|\.local-plugins|\.remote-plugins)(?:/|$)");
        paths.find_map(|path| Some(mnt.captures(path).filter(|_| !path.starts_with("/sessions/"))?[1].to_owned()))
    }

    fn note_skill(&mut self, injected: &str) {
        if let Some(dir) = injected.strip_prefix(SKILL_DIR_LEAD).and_then(|rest| rest.lines().next())
            && let Some(step) = self.recorded_turns.steps.values_mut().rfind(|step| step.tool == "Skill")
        {
            step.skill_dir = Some(dir.to_owned());
        }
    }

    fn turns_of(&mut self, parent: Option<&str>, depth: usize) -> Result<Vec<ModelTurn>, String> {
        if depth > MAX_NESTING {
            return Err(format!("its sub-agents are nested deeper than the limit of {MAX_NESTING}"));
        }
        let recorded = self.conversations.remove(&parent.map(str::to_owned)).unwrap_or_default().turns;
        let parent = parent.and_then(|id| self.recorded_turns.steps.get_index_of(id));
        let mut closing_place = parent.map_or("the model's last words".into(), |index| {
            format!("the last words of {}", self.recorded_turns.name_step(index))
        });
        let mut turns = Vec::new();
        for mut blocks in recorded {
            let mut place = None;
            for block in &mut blocks {
                let Block::Call { id: Some(id), turns, .. } = block else { continue };
                place = place.or(self
                    .recorded_turns
                    .steps
                    .get_index_of(id)
                    .map(|index| self.recorded_turns.name_step(index)));
                *turns = self.turns_of(Some(id), depth + 1)?;
            }
            turns.push(ModelTurn { place: place.unwrap_or(closing_place.clone()), blocks, is_optional: false });
        }
        // How often the agent asks again after an empty reply depends on its version.
        if let Some(empty) = turns.last().filter(|turn| turn.blocks.is_empty()).cloned() {
            turns.push(empty);
            turns.iter_mut().rev().take_while(|turn| turn.blocks.is_empty()).for_each(|turn| turn.is_optional = true);
        }
        let Some((index, (id, step))) =
            parent.map(|index| (index, self.recorded_turns.steps.get_index(index).expect("it was found")))
        else {
            return Ok(turns);
        };
        let is_open = turns.last().is_none_or(|turn| turn.calls_a_tool());
        if self.used_tools.contains(id) && !turns.iter().any(ModelTurn::calls_a_tool) {
            let step = self.recorded_turns.name_step(index);
            return Err(format!(
                "it lacks the calls made inside {step}: cowork-harness does not log a nested sub-agent's"
            ));
        }
        let has_started = !turns.is_empty() || self.started.contains(id);
        // Unless asked, the agent logs a sub-agent's last words only as the call's result. One that was cut short had none.
        if let Some(words) = last_words(step, has_started).filter(|_| is_open) {
            let place = std::mem::take(&mut closing_place);
            turns.push(ModelTurn { place, blocks: vec![Block::Text(words)], is_optional: true });
        }
        Ok(turns)
    }
}

fn last_words(step: &Step, has_started: bool) -> Option<String> {
    let result = step.result.as_ref().filter(|result| !result.is_error)?;
    if let Some((_, words)) =
        result.text.split_once("(forked execution).\n\nResult:\n").filter(|_| step.tool == "Skill")
    {
        return Some(words.to_owned());
    }
    let words = pattern!(r"(?s)\s*(?:agentId: \w+ \([^\n]*\n)?(?:<usage>[^<]*</usage>)?\s*$").replace(&result.text, "");
    let words = match words.strip_prefix("[Subagent hand-back]").and_then(|rest| rest.split_once('\n')) {
        Some((_, indented)) => pattern!("(?m)^  ").replace_all(indented, "").into_owned(),
        None => words.to_string(),
    };
    (has_started || ["Agent", "Task"].contains(&step.tool.as_str())).then_some(words)
}
