//! Every assertion key, once. Parsing, the schema, the evaluation, `assertions --list` and the manual all come from here.

/// Hands the table of keys to the macro `$reader`. This crate makes the types from it, and `cowork-verdict` the evaluation.
///
/// An entry is `key(Argument): Replay, Basis + Tag…, at tier | … => check;`. The check is a function in `cowork-verdict`.
#[macro_export]
macro_rules! assertion_registry { ($reader:ident) => { $reader! {
    /// The run ended this way. With `error` the key can hold, and the verdict still fails.
    result(RunOutcome): Always, Run => tools::result;
    /// The main agent's text has this substring.
    transcript_contains(Text): Always, Model => |text, run| tools::transcript(Want::Some, text, run);
    /// The main agent's text lacks this substring.
    transcript_not_contains(Text): Always, Model + WholeRun => |text, run| tools::transcript(Want::None, text, run);
    /// The main agent's text matches this regex.
    transcript_matches(Regex): Always, Model => |regex, run| tools::transcript(Want::Some, regex, run);
    /// The main agent's text does not match this regex.
    transcript_not_matches(Regex): Always, Model + WholeRun => |regex, run| tools::transcript(Want::None, regex, run);
    /// Some tool result, at any depth, has this substring.
    tool_result_contains(Text): Always, Run => |text, run| tools::results(Want::Some, text, run);
    /// No tool result has this substring.
    tool_result_not_contains(Text): Always, Run + WholeRun => |text, run| tools::results(Want::None, text, run);
    /// Some tool result, at any depth, matches this regex.
    tool_result_matches(Valid<Regex>): Always, Run => |regex, run| tools::results(Want::Some, &**regex, run);
    /// No tool result matches this regex.
    tool_result_not_matches(Valid<Regex>): Always, Run + WholeRun => |regex, run| tools::results(Want::None, &**regex, run);
    /// The main agent called a tool that matches this glob, whatever came of it. A mapping takes `tool`, `input`, `input_any`, `result`, `scope`, `subagent_type` and `count`.
    tool_called(Called): Always, Model => calls::called;
    /// The main agent called no tool that matches this glob. A mapping is as for `tool_called`, with no `count`.
    tool_not_called(NotCalled): Always, Model + WholeRun => calls::not_called;
    /// From `min` to `max` calls, at any depth, were of exactly this `tool` and had an input that fits `input_match`.
    tool_used(ToolUse): Always, Model => graders::tool_used;
    /// The first call that fits `before` came before the first that fits `after`. Each is a tool's name, or `{tool, input_match}`.
    tool_order(ToolOrder): Always, Model => graders::tool_order;
    /// The regex `pattern`, with its `flags`, is `in` a text of the run: at all, or exactly `count` times. A cassette has `last_message` and `mock_calls`.
    text_matches(TextQuery): Always, Run + WholeRun + PreRun => graders::text;
    /// The run created a file that fits the glob `path`, in `outputs` or the scratchpad. With `exists: false` it created none.
    file_created(NewFile): Never, Run + WholeRun + PreRun => graders::file_created;
    /// A tool that matches this regex was called, and no such call failed, at any depth.
    tool_no_error(Regex): Always, Run + WholeRun => |regex, run| tools::no_error(regex, true, run);
    /// No call of a tool that matches this regex failed, at any depth. Passes if there was none.
    tool_no_error_if_called(Regex): Always, Run + WholeRun => |regex, run| tools::no_error(regex, false, run);
    /// At most this many calls failed, at any depth.
    max_tool_errors(u64): Always, Run + WholeRun => |limit, run| at_most(run.evidence.tool_error_count(), *limit, "tool errors");
    /// The main agent made at most this many calls.
    tool_calls_max(u64): Always, Model + WholeRun => |limit, run| at_most(run.evidence.tool_calls(), *limit, "tool calls");
    /// At most this many calls repeated an earlier one's tool and input.
    max_redundant_tool_calls(u64): Always, Model + WholeRun => |limit, run| at_most(run.evidence.redundant_calls(), *limit, "repeated calls");
    /// The agent started with a tool that matches this regex.
    tool_available(Regex): Always, Run => tools::tool_available;
    /// An MCP server whose name matches this regex connected.
    connector_available(Regex): Always, Run => tools::connector_available;
    /// The run cost at most this many US dollars.
    max_cost_usd(Valid<f64>): Always, Model + WholeRun => |limit, run| at_most(run.evidence.cost_usd(), **limit, "cost in USD");
    /// Input and output tokens, cached ones aside, come to at most this.
    max_tokens(NonZeroU64): Always, Model + WholeRun => |limit, run| at_most(run.evidence.tokens(), limit.get(), "tokens");
    /// The agent counted at most this many turns.
    max_turns(u64): Always, Model + WholeRun => |limit, run| at_most(run.evidence.turns(), *limit, "turns");
    /// The agent compacted its context.
    compaction_occurred(True): Always, Model => tools::compaction;
    /// No request to one of Cowork's own MCP servers failed inside the server.
    no_mcp_error(True): Never, Run + WholeRun => live::no_mcp_error;
    /// The sampled memory of the run's processes never passed this many bytes.
    max_peak_rss_bytes(NonZeroU64): Never, Run + WholeRun => live::peak_memory;
    /// A request to this host or a subdomain was refused. Fails if none was tried.
    egress_denied(String): Egress, Run => |host, run| live::egress(Passage::Deny, host, run);
    /// A request to this host or a subdomain went through.
    egress_allowed(String): Egress, Run => |host, run| live::egress(Passage::Allow, host, run);
    /// No request was refused.
    no_egress_denied(True): Egress, Run + WholeRun => live::no_egress_denied;
    /// The model was sent this text, or one that fits `{matches: REGEX}`. Its own turns do not count.
    model_saw(TextOr<Text, Matches>): Never, Run => |wanted, run| live::model_input(Want::Some, wanted, run);
    /// The model was sent no such text.
    model_did_not_see(TextOr<Text, Matches>): Never, Run + WholeRun => |wanted, run| live::model_input(Want::None, wanted, run);

    /// A skill whose id matches this regex loaded: by a `Skill` call at any depth, or by a `/command` in the prompt.
    skill_triggered(Regex): Always, Model => |regex, run| tools::skill_triggered(Want::Some, regex, run);
    /// No skill whose id matches this regex loaded, in any of those ways.
    no_skill_triggered(Regex): Always, Model + WholeRun => |regex, run| tools::skill_triggered(Want::None, regex, run);
    /// A skill whose id matches this regex loaded, or the model read its `SKILL.md`.
    skill_consulted(Regex): Always, Model => |regex, run| tools::skill_consulted(Want::Some, regex, run);
    /// No skill whose id matches this regex loaded or was read.
    no_skill_consulted(Regex): Always, Model + WholeRun => |regex, run| tools::skill_consulted(Want::None, regex, run);
    /// The agent had a skill whose id matches this regex, one that only the model may load included.
    skill_available(Regex): Always, Run => tools::skill_available;
    /// A tool that matches `tool` was called after a skill that matches `skill` was loaded, and before the next.
    skill_tool_used(SkillTool): Always, Model => tools::skill_tool_used;
    /// A plugin's or skill's file under `references/` or `scripts/` that matches this regex was read, searched or run.
    reference_read(Valid<Regex>): Always, Model => |regex, run| tools::references(Want::Some, regex, run);
    /// No such file that matches this regex was seen to be read, searched or run.
    no_observed_reference_access(Valid<Regex>): Always, Model + WholeRun => |regex, run| tools::references(Want::None, regex, run);
    /// A sub-agent whose type or description matches this regex was dispatched.
    subagent_dispatched(Regex): Always, Model => subagents::dispatched;
    /// At most this many sub-agents were dispatched, at any depth.
    dispatch_count_max(u64): Always, Model + WholeRun => |limit, run| at_most(run.evidence.subagents.count(), *limit, "dispatches");
    /// A sub-agent called a tool that matches this glob.
    subagent_tool_used(ToolGlob): Always, Model => |glob, run| subagents::used(Want::Some, glob, run);
    /// No sub-agent called a tool that matches this glob.
    subagent_tool_absent(ToolGlob): Always, Model + WholeRun => |glob, run| subagents::used(Want::None, glob, run);
    /// No sub-agent has this tool among its `tools` and left it unused.
    subagent_declared_but_unused(String): Always, Model + WholeRun => |tool, run| subagents::declared_but_unused(tool, run);
    /// The output of a sub-agent (one that matches `match`, if given) has the substring `contains`.
    subagent_output_contains(Output): Always, Model => subagents::output_contains;
    /// A sub-agent wrote the file at `path`, or one that ends in `path_suffix`, with no error.
    subagent_file_write(Valid<FileWrite>): Always, Run => |write, run| subagents::file_write(write, run);
    /// Every sub-agent (that matches `type`, if given) wrote a file and tried no `/sessions` path.
    subagent_dispatch_healthy(Health): Always, Run + WholeRun, at hostloop => subagents::healthy;
    /// There is at least one task, and all are completed.
    all_tasks_completed(True): Always, Model + WholeRun => tools::all_tasks_completed;
    /// At least this many tasks were created.
    task_count_min(NonZeroU64): Always, Model => |limit, run| at_least(Some(tools::tasks(run)?.len() as u64), limit.get(), "tasks");
    /// The first task whose subject or id matches `match` ended with `status`.
    task_status(TaskStatus): Always, Model => tools::task_status;

    /// A question that matches this regex was asked.
    question_asked(Regex): Gates, Model => gates::asked;
    /// At most this many questions were asked, counting each one of a gate.
    questions_count_max(u64): Gates, Model + WholeRun => |limit, run| at_most(run.evidence.question_titles.count(), *limit, "questions");
    /// A question offered exactly (`equals`) or at least (`contains`) these labels, in this order unless `order: any`.
    question_options(Valid<QuestionOptions>): Gates, Model => |options, run| gates::options(options, run);
    /// A question's text, or one of its labels or descriptions, matches `matches`.
    question_context(QuestionContext): Gates, Model => gates::context;
    /// Each question has `exactly`, or `min` to `max`, labels that match `matches`.
    question_option_count(Valid<OptionCount>): Gates, Model + WholeRun => |wanted, run| gates::option_count(wanted, run);
    /// A rule answered each question and, with `{include_permissions: true}`, each permission.
    gates_all_scripted(TextOr<True, ScriptedGates>): Gates, Run + WholeRun => gates::all_scripted;
    /// `true`: every answer reached the model. `false`: at least one failed to.
    gate_answers_delivered(bool): Gates, Run + WholeRun => gates::delivered;
    /// The answers to at least this many gates reached the model.
    gate_answer_count_min(u64): Gates, Run => |limit, run| at_least(run.evidence.delivered_gates(), *limit, "delivered answers");
    /// A hook, of a plugin's or of Cowork's own, blocked a tool or an event that matches this regex.
    hook_blocked(Regex): Gates, Run => hooks::any_blocked;
    /// No hook, of a plugin's or of Cowork's own, blocked anything.
    no_hook_blocked(True): Gates, Run + WholeRun => hooks::none_blocked;
    /// A plugin's hook ran on this event.
    hook_event_fired(Text): Always, Run => hooks::fired;
    /// A hook on this event exited with 2. A mapping counts blocks of either kind: `event`, `tool`, `via`, `min` and `max`.
    hook_event_blocked(TextOr<Text, Valid<HookBlocks>>): Always, Run => hooks::event_blocked;
    /// Hooks ran, or those of `{event, tool}` did, and none blocked.
    no_hook_event_blocked(TextOr<True, HookScope>): Always, Run + WholeRun => hooks::no_event_blocked;
    /// Hooks on `event` and `tool` gave this `decision`, from `min` to `max` times: `allow`, `deny`, `ask` or `defer`.
    hook_decision(Valid<HookDecisions>): Always, Run => |wanted, run| hooks::decided(wanted, run);
    /// A hook on `event` printed `text`, or what fits `matches`, on this `stream` or on either.
    hook_output_contains(Valid<HookOutput>): Always, Run => |wanted, run| hooks::output(Want::Some, wanted, run);
    /// Hooks on `event` ran, and none printed that.
    hook_output_not_contains(Valid<HookOutput>): Always, Run + WholeRun => |wanted, run| hooks::output(Want::None, wanted, run);
    /// No file tool was given a `/sessions` path.
    no_vm_path_file_op(True): Always, Model + WholeRun, at hostloop => gates::no_vm_path_file_op;
    /// A file tool was denied a `/sessions` path.
    vm_path_denied(True): Gates, Run, at hostloop => gates::vm_path_denied;
    /// One denial of a path fits every field that is given.
    path_denied(Denial): Gates, Run, at hostloop => gates::path_denied;
    /// No file tool was denied a path.
    no_path_denied(True): Gates, Run + WholeRun, at hostloop => gates::no_path_denied;

    /// This path or glob, relative to `mnt`, names something. With `{path, authored: true}` the run must have written it.
    file_exists(TextOr<Text, FileQuery>): Manifest, Run => |file, run| files::exists(file.path_and_authored(), run);
    /// This path or glob, relative to `mnt`, names nothing.
    file_absent(Text): Never, Run + WholeRun + ReadsFiles => files::absent;
    /// This path or glob names something in `outputs` or a connected folder. On the cloud lane it must have been sent or committed.
    user_visible_artifact(TextOr<String, FileQuery>): Manifest, Run => |file, run| files::user_visible(file.path_and_authored(), run);
    /// The text of each file or document that `artifact` names meets `contains`, `not_contains`, `matches` and `not_matches`.
    artifact_text(TextMatchers): Manifest, Run + WholeRun => content::text;
    /// A `cell`, a `column` or the `rows` of each workbook or CSV that `artifact` names fit, or it has `no_errors`.
    artifact_table(Valid<TableQuery>): Manifest, Run + WholeRun => |query, run| table::check(query, run);
    /// The value at `path` in each JSON file that `artifact` names meets `equals`, `in`, `gt`, `exists`, `absent`, `is_null` and `schema`.
    artifact_json(JsonQuery): Manifest, Run + WholeRun => artifact_json::check;
    /// Every new file in `outputs` and the connected folders matches one of these globs.
    no_unexpected_files(Vec<Glob>): Manifest, Run + WholeRun + PreRun => |globs, run| files::no_unexpected(globs, run);
    /// The inputs that match these globs are unchanged. Fails if none matches.
    input_unmodified(OneOrMany<Glob>): Manifest, Run + WholeRun + PreRun => |globs, run| files::unmodified(globs.items(), run);
    /// The main agent gave at least one `computer://` link, and each leads to a file.
    computer_links_resolve(True): Manifest, Run + WholeRun => |_, run| links::resolve(true, run);
    /// Each `computer://` link, if there are any, leads to a file.
    computer_links_resolve_if_present(True): Manifest, Run + WholeRun => |_, run| links::resolve(false, run);
    /// `present_files` was called with a path.
    present_files_called(True): Always, Model + LocalLane, at container | hostloop => files::presented;
    /// Every scratchpad file that was presented reached `outputs`.
    no_scratchpad_leak(True): Always, Run + WholeRun + LocalLane, at container => files::no_scratchpad_leak;
    /// Nothing tried to delete in `outputs`, even where Cowork allows it.
    no_delete_in_outputs(True): Never, Run + WholeRun + PreRun => live::no_delete_in_outputs;
    /// Nothing tried to delete in `outputs` or an `rw` folder, those in `allow_delete_in` aside.
    no_delete_in_mounts(True): Never, Run + WholeRun + PreRun => live::no_delete_in_mounts;
    /// No host path appears in any text, thinking or tool result.
    transcript_no_host_path(True): Never, Run + WholeRun => live::no_host_path;
    /// Whether a shell command named the plugins' mount.
    self_heal_ran(bool): Never, Model + WholeRun => live::self_heal;
    /// No page or script that the run wrote sends data where it would be lost.
    no_lost_write_back(True): Never, Run + WholeRun + PreRun + ReadsFiles => live::no_lost_write_back;
    /// This command, or `{run, files, timeout_ms}`, exits with 0 in a sandbox that has a copy of the session.
    command_succeeds(CommandCheck): Never, Run + WholeRun, at container | hostloop | microvm => live::command;
    /// A judge finds the claims of `rubric` true. It needs a credential.
    semantic_matches(Rubric): Never, Run + WholeRun + PreRun + Judged => live::judged;

    /// The other keys of this entry count only on this lane.
    lane(Lane): Always, Modifier => |lane, _| Ok(lane.to_string());
    /// Waives the failure for a tool that was allowed with no rule.
    allow_permissive_auto_allow(True): Always, Modifier => modifier;
    /// Waives the failure for using or requiring a tool that the sandbox lacks.
    allow_missing_capability(True): Always, Modifier => modifier;
    /// Waives the failure for reading your own agent config at `protocol`.
    allow_l0_host_config_contamination(True): Always, Modifier => modifier;
    /// Waives the failure for ending on a question in prose.
    allow_stall(True): Always, Modifier => modifier;
    /// Waives the warning for files that were left in the scratchpad or, on the cloud lane, not sent or committed.
    allow_undelivered_deliverables(True): Always, Modifier => modifier;
    /// Waives the failure for a delete in `outputs` on a baseline before Desktop 2.16120.0, which still refuses it.
    allow_outputs_delete(True): Always, Modifier => modifier;
    /// Waives the warning for a delete in these folders.
    allow_delete_in(Valid<Vec<Text>>): Always, Modifier => modifier;
    /// Waives the failure of these hooks, each named by its script's file name, its event, or `<event>:<tool>`.
    allow_hook_error(OneOrMany<Text>): Always, Modifier => modifier;
    /// Waives the failure of these MCP servers.
    allow_mcp_server_error(OneOrMany<Text>): Always, Modifier => modifier;
    /// Waives the failure for a corrupt document that matches one of these globs.
    allow_corrupt_artifact(OneOrMany<Glob>): Always, Modifier => modifier;
    /// Waives the failure for reaching the session's `agent_max_turns`. The result is still `error`.
    allow_max_turns(True): Always, Modifier => modifier;
    /// Labels the failures that replay adds for a corrupt cassette. It cannot be written in a scenario.
    replay_protocol_fidelity(bool): Always, Run + ReplayOnly => |_, _| Err(Miss::Unavailable("only replay itself reports this key".into()));
} } }
