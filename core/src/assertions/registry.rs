//! Every assertion key, once. Parsing, the schema, `assertions --list` and the manual's table all come from here.

use super::{
    Assertion, Finding, Miss, Subject, Want, artifact_json, at_least, at_most, files, gates, links, live, subagents,
    tools,
};
use crate::evidence::count;
use crate::evidence::records::{Passage, RunOutcome};
use crate::input::shapes::{Glob, OneOrMany, Regex, Text, ToolGlob, True, Valid};
use crate::judging::rubric::Rubric;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::{self, Deserialize, Deserializer, MapAccess, Visitor};
use serde::ser::{Serialize, SerializeMap, Serializer};
use std::num::NonZeroU64;

/// What a cassette must hold for a key to be evaluated on replay.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Replay {
    Always,
    /// The replies that were sent to the agent.
    Gates,
    /// The artifact manifest.
    Manifest,
    /// The requests that the proxy saw.
    Egress,
    Never,
}

/// What a key's outcome rests on.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Basis {
    /// What the agent, the tools and the sandbox did.
    Run,
    /// Only what the model said or chose.
    Model,
    /// Nothing: it always passes, and waives a signal.
    Modifier,
}

#[derive(Debug)]
pub struct Key {
    pub name: &'static str,
    pub description: &'static str,
    pub replay: Replay,
    pub basis: Basis,
    /// Written `+ whole`. It can hold of a run's beginning and not of all of it, as every negative check can.
    pub needs_whole_run: bool,
    /// The tiers at which it can pass. Empty means all.
    pub tiers: &'static [&'static str],
    pub schema: fn(&mut SchemaGenerator) -> Schema,
}

macro_rules! registry {
    ($(#[doc = $doc:literal] $name:ident($argument:ty): $replay:ident, $basis:ident $(+ $whole:ident)? $(, at $($tier:ident)|+)? => $check:expr;)*) => {
        /// One key with its argument. The variants are spelled as scenarios spell them.
        #[allow(non_camel_case_types)]
        #[derive(Debug, Clone)]
        pub enum Check { $(#[doc = $doc] $name($argument),)* }

        #[allow(non_camel_case_types)]
        #[derive(Clone, Copy, serde::Deserialize)]
        #[serde(field_identifier)]
        enum Name { $($name,)* }

        pub const KEYS: &[Key] = &[$(Key {
            name: stringify!($name),
            description: $doc.trim_ascii(),
            replay: Replay::$replay,
            basis: Basis::$basis,
            needs_whole_run: !stringify!($($whole)?).is_empty(),
            tiers: &[$($(stringify!($tier)),+)?],
            schema: SchemaGenerator::subschema_for::<$argument>,
        },)*];

        impl Check {
            pub fn key(&self) -> &'static Key {
                &KEYS[match self { $(Self::$name(_) => Name::$name as usize,)* }]
            }

            pub(super) fn run(&self, subject: &Subject) -> Finding {
                match self {
                    $(Self::$name(argument) => {
                        let check: fn(&$argument, &Subject) -> Finding = $check;
                        check(argument, subject)
                    })*
                }
            }

            fn read<'de, A: MapAccess<'de>>(name: Name, entry: &mut A) -> Result<Self, A::Error> {
                match name { $(Name::$name => entry.next_value().map(Self::$name),)* }
            }

            fn write<M: SerializeMap>(&self, entry: &mut M) -> Result<(), M::Error> {
                match self { $(Self::$name(argument) => entry.serialize_entry(stringify!($name), argument),)* }
            }
        }
    };
}

fn modifier<T>(_: &T, _: &Subject) -> Finding {
    Ok("a waiver".into())
}

registry! {
    /// The run ended this way. With `error` the key can hold, and the verdict still fails.
    result(RunOutcome): Always, Run => tools::result;
    /// The main agent's text has this substring.
    transcript_contains(Text): Always, Model => |text, run| tools::transcript(Want::Some, text, run);
    /// The main agent's text lacks this substring.
    transcript_not_contains(Text): Always, Model + whole => |text, run| tools::transcript(Want::None, text, run);
    /// The main agent's text matches this regex.
    transcript_matches(Regex): Always, Model => |regex, run| tools::transcript(Want::Some, regex, run);
    /// The main agent's text does not match this regex.
    transcript_not_matches(Regex): Always, Model + whole => |regex, run| tools::transcript(Want::None, regex, run);
    /// Some tool result, at any depth, has this substring.
    tool_result_contains(Text): Always, Run => |text, run| tools::results(Want::Some, text, run);
    /// No tool result has this substring.
    tool_result_not_contains(Text): Always, Run + whole => |text, run| tools::results(Want::None, text, run);
    /// Some tool result, at any depth, matches this regex.
    tool_result_matches(Valid<Regex>): Always, Run => |regex, run| tools::results(Want::Some, &**regex, run);
    /// No tool result matches this regex.
    tool_result_not_matches(Valid<Regex>): Always, Run + whole => |regex, run| tools::results(Want::None, &**regex, run);
    /// The main agent called a tool that matches this glob, whatever came of it.
    tool_called(ToolGlob): Always, Model => |glob, run| tools::called(Want::Some, glob, run);
    /// The main agent called no tool that matches this glob.
    tool_not_called(ToolGlob): Always, Model + whole => |glob, run| tools::called(Want::None, glob, run);
    /// A tool that matches this regex was called, and no such call failed, at any depth.
    tool_no_error(Regex): Always, Run + whole => |regex, run| tools::no_error(regex, true, run);
    /// No call of a tool that matches this regex failed, at any depth. Passes if there was none.
    tool_no_error_if_called(Regex): Always, Run + whole => |regex, run| tools::no_error(regex, false, run);
    /// At most this many calls failed, at any depth.
    max_tool_errors(u64): Always, Run + whole => |limit, run| at_most(run.evidence.tool_error_count(), *limit, "tool errors");
    /// The main agent made at most this many calls.
    tool_calls_max(u64): Always, Model + whole => |limit, run| at_most(run.evidence.tool_calls(), *limit, "tool calls");
    /// At most this many calls repeated an earlier one's tool and input.
    max_redundant_tool_calls(u64): Always, Model + whole => |limit, run| at_most(run.evidence.redundant_calls(), *limit, "repeated calls");
    /// The agent started with a tool that matches this regex.
    tool_available(Regex): Always, Run => tools::tool_available;
    /// An MCP server whose name matches this regex connected.
    connector_available(Regex): Always, Run => tools::connector_available;
    /// The run cost at most this many US dollars.
    max_cost_usd(Valid<f64>): Always, Model + whole => |limit, run| at_most(run.evidence.cost_usd(), **limit, "cost in USD");
    /// Input and output tokens, cached ones aside, come to at most this.
    max_tokens(NonZeroU64): Always, Model + whole => |limit, run| at_most(run.evidence.tokens(), limit.get(), "tokens");
    /// The agent counted at most this many turns.
    max_turns(u64): Always, Model + whole => |limit, run| at_most(run.evidence.turns(), *limit, "turns");
    /// The agent compacted its context.
    compaction_occurred(True): Always, Model => tools::compaction;
    /// No request to one of Cowork's own MCP servers failed inside the server.
    no_mcp_error(True): Never, Run + whole => live::no_mcp_error;
    /// The sampled memory of the run's processes never passed this many bytes.
    max_peak_rss_bytes(NonZeroU64): Never, Run + whole => live::peak_memory;
    /// A request to this host or a subdomain was refused. Fails if none was tried.
    egress_denied(String): Egress, Run => |host, run| live::egress(Passage::Deny, host, run);
    /// A request to this host or a subdomain went through.
    egress_allowed(String): Egress, Run => |host, run| live::egress(Passage::Allow, host, run);

    /// A skill whose id matches this regex loaded: by a `Skill` call at any depth, or by a `/command` in the prompt.
    skill_triggered(Regex): Always, Model => |regex, run| tools::skill_triggered(Want::Some, regex, run);
    /// No skill whose id matches this regex loaded, in any of those ways.
    no_skill_triggered(Regex): Always, Model + whole => |regex, run| tools::skill_triggered(Want::None, regex, run);
    /// The agent had a skill whose id matches this regex, one that only the model may load included.
    skill_available(Regex): Always, Run => tools::skill_available;
    /// A tool that matches `tool` was called after a skill that matches `skill` was loaded, and before the next.
    skill_tool_used(tools::SkillTool): Always, Model => tools::skill_tool_used;
    /// A plugin's or skill's file under `references/` or `scripts/` that matches this regex was read, searched or run.
    reference_read(Valid<Regex>): Always, Model => |regex, run| tools::references(Want::Some, regex, run);
    /// No such file that matches this regex was seen to be read, searched or run.
    no_observed_reference_access(Valid<Regex>): Always, Model + whole => |regex, run| tools::references(Want::None, regex, run);
    /// A sub-agent whose type or description matches this regex was dispatched.
    subagent_dispatched(Regex): Always, Model => subagents::dispatched;
    /// At most this many sub-agents were dispatched, at any depth.
    dispatch_count_max(u64): Always, Model + whole => |limit, run| at_most(count(&run.evidence.subagents), *limit, "dispatches");
    /// A sub-agent called a tool that matches this glob.
    subagent_tool_used(ToolGlob): Always, Model => |glob, run| subagents::used(Want::Some, glob, run);
    /// No sub-agent called a tool that matches this glob.
    subagent_tool_absent(ToolGlob): Always, Model + whole => |glob, run| subagents::used(Want::None, glob, run);
    /// No sub-agent has this tool among its `tools` and left it unused.
    subagent_declared_but_unused(String): Always, Model + whole => |tool, run| subagents::declared_but_unused(tool, run);
    /// The output of a sub-agent (one that matches `match`, if given) has the substring `contains`.
    subagent_output_contains(subagents::Output): Always, Model => subagents::output_contains;
    /// A sub-agent wrote the file at `path`, or one that ends in `path_suffix`, with no error.
    subagent_file_write(Valid<subagents::FileWrite>): Always, Run => |write, run| subagents::file_write(write, run);
    /// Every sub-agent (that matches `type`, if given) wrote a file and tried no `/sessions` path.
    subagent_dispatch_healthy(subagents::Health): Always, Run + whole, at hostloop => subagents::healthy;
    /// There is at least one task, and all are completed.
    all_tasks_completed(True): Always, Model + whole => tools::all_tasks_completed;
    /// At least this many tasks were created.
    task_count_min(NonZeroU64): Always, Model => |limit, run| at_least(Some(tools::tasks(run)?.len() as u64), limit.get(), "tasks");
    /// The first task whose subject or id matches `match` ended with `status`.
    task_status(tools::TaskStatus): Always, Model => tools::task_status;

    /// A question that matches this regex was asked.
    question_asked(Regex): Gates, Model => gates::asked;
    /// At most this many questions were asked, counting each one of a gate.
    questions_count_max(u64): Gates, Model + whole => |limit, run| at_most(count(&run.evidence.question_titles), *limit, "questions");
    /// A question offered exactly (`equals`) or at least (`contains`) these labels, in this order unless `order: any`.
    question_options(Valid<gates::Options>): Gates, Model => |options, run| gates::options(options, run);
    /// A question's text, or one of its labels or descriptions, matches `matches`.
    question_context(gates::Context): Gates, Model => gates::context;
    /// `true`: every answer reached the model. `false`: at least one failed to.
    gate_answers_delivered(bool): Gates, Run + whole => gates::delivered;
    /// The answers to at least this many gates reached the model.
    gate_answer_count_min(u64): Gates, Run => |limit, run| at_least(run.evidence.delivered_gates(), *limit, "delivered answers");
    /// One of Cowork's own hooks blocked a tool that matches this regex.
    hook_blocked(Regex): Gates, Run => gates::hook_blocked;
    /// None of Cowork's own hooks blocked anything.
    no_hook_blocked(True): Gates, Run + whole => gates::no_hook_blocked;
    /// No file tool was given a `/sessions` path.
    no_vm_path_file_op(True): Always, Model + whole, at hostloop => gates::no_vm_path_file_op;
    /// A file tool was denied a `/sessions` path.
    vm_path_denied(True): Gates, Run, at hostloop => gates::vm_path_denied;
    /// One denial of a path fits every field that is given.
    path_denied(gates::Denial): Gates, Run, at hostloop => gates::path_denied;
    /// No file tool was denied a path.
    no_path_denied(True): Gates, Run + whole, at hostloop => gates::no_path_denied;

    /// This path or glob, relative to `mnt`, names something.
    file_exists(Text): Manifest, Run => |path, run| files::exists(path, run);
    /// This path or glob, relative to `mnt`, names nothing.
    file_absent(Text): Never, Run + whole => files::absent;
    /// This path or glob names something in `outputs` or a connected folder.
    user_visible_artifact(String): Manifest, Run => |path, run| files::user_visible(path, run);
    /// The text of each file that `artifact` names meets `contains`, `not_contains`, `matches` and `not_matches`.
    artifact_text(files::TextMatchers): Manifest, Run + whole => files::text;
    /// The value at `path` in each JSON file that `artifact` names meets `equals`, `in`, `gt`, `exists`, `absent` and `is_null`.
    artifact_json(artifact_json::Query): Manifest, Run + whole => artifact_json::check;
    /// Every new file in `outputs` and the connected folders matches one of these globs.
    no_unexpected_files(Vec<Glob>): Manifest, Run + whole => |globs, run| files::no_unexpected(globs, run);
    /// The inputs that match these globs are unchanged. Fails if none matches.
    input_unmodified(OneOrMany<Glob>): Manifest, Run + whole => |globs, run| files::unmodified(globs.items(), run);
    /// The main agent gave at least one `computer://` link, and each leads to a file.
    computer_links_resolve(True): Manifest, Run + whole => |_, run| links::resolve(true, run);
    /// Each `computer://` link, if there are any, leads to a file.
    computer_links_resolve_if_present(True): Manifest, Run + whole => |_, run| links::resolve(false, run);
    /// `present_files` was called with a path.
    present_files_called(True): Always, Model, at container | hostloop => files::presented;
    /// Every scratchpad file that was presented reached `outputs`.
    no_scratchpad_leak(True): Always, Run + whole, at container => files::no_scratchpad_leak;
    /// Nothing tried to delete in `outputs`, even where Cowork allows it.
    no_delete_in_outputs(True): Never, Run + whole => live::no_delete_in_outputs;
    /// Nothing tried to delete in `outputs` or an `rw` folder, those in `allow_delete_in` aside.
    no_delete_in_mounts(True): Never, Run + whole => live::no_delete_in_mounts;
    /// No host path appears in any text, thinking or tool result.
    transcript_no_host_path(True): Never, Run + whole => live::no_host_path;
    /// Whether a shell command named the plugins' mount.
    self_heal_ran(bool): Never, Model + whole => live::self_heal;
    /// No page or script that the run wrote sends data where it would be lost.
    no_lost_write_back(True): Never, Run + whole => live::no_lost_write_back;
    /// A judge finds the claims of `rubric` true. It needs a credential.
    semantic_matches(Rubric): Never, Run + whole => live::judged;

    /// Waives the failure for a tool that was allowed with no rule.
    allow_permissive_auto_allow(True): Always, Modifier => modifier;
    /// Waives the failure for using or requiring a tool that the sandbox lacks.
    allow_missing_capability(True): Always, Modifier => modifier;
    /// Waives the failure for reading your own agent config at `protocol`.
    allow_l0_host_config_contamination(True): Always, Modifier => modifier;
    /// Waives the failure for ending on a question in prose.
    allow_stall(True): Always, Modifier => modifier;
    /// Waives the warning for files left in the scratchpad.
    allow_undelivered_deliverables(True): Always, Modifier => modifier;
    /// Waives the failure for a delete in `outputs` on a baseline before Desktop 2.16120.0, which still refuses it.
    allow_outputs_delete(True): Always, Modifier => modifier;
    /// Waives the warning for a delete in these folders.
    allow_delete_in(Valid<Vec<Text>>): Always, Modifier => modifier;
    /// Waives the failure of these hooks, each named by its script's file name, its event, or `<event>:<tool>`.
    allow_hook_error(OneOrMany<Text>): Always, Modifier => modifier;
    /// Waives the failure of these MCP servers.
    allow_mcp_server_error(OneOrMany<Text>): Always, Modifier => modifier;
    /// Labels the failures that replay adds for a corrupt cassette. It cannot be written in a scenario.
    replay_protocol_fidelity(bool): Always, Run => |_, _| Err(Miss::Unavailable("only replay itself reports this key".into()));
}

impl<'de> Deserialize<'de> for Assertion {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Entry;

        impl<'de> Visitor<'de> for Entry {
            type Value = Assertion;

            fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
                f.write_str("a mapping such as `result: success`")
            }

            fn visit_map<A: de::MapAccess<'de>>(self, mut entry: A) -> Result<Assertion, A::Error> {
                let mut checks = Vec::new();
                while let Some(name) = entry.next_key()? {
                    checks.push(Check::read(name, &mut entry)?);
                }
                Ok(Assertion(checks))
            }
        }

        deserializer.deserialize_map(Entry)
    }
}

impl Serialize for Assertion {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut entry = serializer.serialize_map(Some(self.0.len()))?;
        self.0.iter().try_for_each(|check| check.write(&mut entry))?;
        entry.end()
    }
}

impl JsonSchema for Assertion {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "Assertion".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let describe = |key: &Key| {
            let mut schema = (key.schema)(generator);
            schema.insert("description".into(), key.description.into());
            (key.name.to_owned(), schema.to_value())
        };
        let properties: serde_json::Map<_, _> =
            KEYS.iter().filter(|key| key.name != "replay_protocol_fidelity").map(describe).collect();
        json_schema!({"type": "object", "properties": properties, "additionalProperties": false})
    }
}
