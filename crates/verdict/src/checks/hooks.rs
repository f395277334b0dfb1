//! Checks on the hooks of plugins and skills, and on Cowork's own.

use super::{Finding, Matcher, Miss, Subject, Want, among, counted, holds, need, none_of, tools};
use cowork_types::assertions::arguments::{BlockedBy, Count, HookBlocks, HookDecisions, HookOutput, HookScope, Stream};
use cowork_types::evidence::activity::HookRun;
use cowork_types::input::shapes::{Regex, Text, TextOr, ToolGlob, True, Valid};
use cowork_types::pattern;
use cowork_types::text::listing;
use cowork_types::tools::replaced_tool;

fn all_runs<'a>(run: &Subject<'a>) -> Result<&'a Vec<HookRun>, Miss> {
    need(run.evidence.hook_runs.get(), "the runs of its hooks")
}

fn describe<'a>(runs: impl IntoIterator<Item = &'a HookRun>) -> String {
    listing(runs.into_iter().map(|hook| format!("{} ({})", hook.name(), hook.summary())))
}

/// The reported runs on an event, or on any.
struct Selection<'a> {
    runs: Vec<&'a HookRun>,
    /// Why others may have run unreported.
    gap: Option<String>,
}

impl<'a> Selection<'a> {
    fn of(event: Option<&str>, tool: Option<&ToolGlob>, run: &Subject<'a>) -> Result<Self, Miss> {
        let is_on_tool = |glob: &ToolGlob, hook: &HookRun| {
            hook.subject
                .as_deref()
                .is_some_and(|it| glob.matches(it) || replaced_tool(it).is_some_and(|it| glob.matches(it)))
        };
        let is_wanted = |hook: &&HookRun| {
            event.is_none_or(|event| hook.event == event) && tool.is_none_or(|glob| is_on_tool(glob, hook))
        };
        let mut unreported = run.evidence.unreported_hooks.iter();
        let gap = unreported.find(|hook| event.map_or(hook.asks_a_model(), |event| hook.event == event));
        let gap = gap.map(|hook| format!("the agent does not report the runs of {hook}"));
        Ok(Self { runs: all_runs(run)?.iter().filter(is_wanted).collect(), gap })
    }

    /// With none, a check that something did not happen would hold of a hook that never loaded.
    fn needs_a_run(&self, run: &Subject) -> Result<(), Miss> {
        let why = || Ok(format!("no such hook ran; those that did: {}", describe(all_runs(run)?)));
        match self.runs.is_empty() {
            true => Err(Miss::Unavailable(self.gap.clone().map_or_else(why, Ok::<_, Miss>)?)),
            false => Ok(()),
        }
    }

    fn count(&self, wanted: Count, what: &str, fits: impl Fn(&HookRun) -> bool, run: &Subject) -> Finding {
        if wanted.least() == 0 {
            self.needs_a_run(run)?;
        }
        let sure = self.runs.iter().filter(|hook| fits(hook)).count() as u64;
        let unsure = self.runs.iter().filter(|hook| hook.is_unsure).count() as u64;
        if let Some(gap) =
            self.gap.as_ref().filter(|_| sure < wanted.least() || wanted.max.is_some_and(|max| sure <= max))
        {
            return Err(Miss::Unavailable(gap.clone()));
        }
        let shown = if self.runs.is_empty() { describe(all_runs(run)?) } else { describe(self.runs.iter().copied()) };
        counted((sure, unsure), wanted, what, &format!("the hooks that ran: {shown}"), run)
    }
}

pub(super) fn fired(event: &Text, run: &Subject) -> Finding {
    Selection::of(Some(event), None, run)?.count(Count::default(), &format!("runs on {event}"), |_| true, run)
}

pub(super) fn event_blocked(wanted: &TextOr<Text, Valid<HookBlocks>>, run: &Subject) -> Finding {
    let (event, tool, via, count) = match wanted {
        TextOr::Short(event) => (event, None, Some(BlockedBy::Exit2), Count::default()),
        TextOr::Long(query) => (&query.event, query.tool.as_ref(), query.via, Count { min: query.min, max: query.max }),
    };
    let (what, by_exit) = match via {
        Some(BlockedBy::Exit2) => ("blocks by exit code 2", Some(true)),
        Some(BlockedBy::Json) => ("blocks by a reply in JSON", Some(false)),
        _ => ("blocks", None),
    };
    let fits = |hook: &HookRun| hook.blocks() && by_exit.is_none_or(|by_exit| by_exit == hook.has_exit_2());
    Selection::of(Some(event), tool, run)?.count(count, what, fits, run)
}

pub(super) fn no_event_blocked(scope: &TextOr<True, HookScope>, run: &Subject) -> Finding {
    let selection = match scope {
        TextOr::Short(_) => Selection::of(None, None, run),
        TextOr::Long(scope) => Selection::of(Some(&scope.event), scope.tool.as_ref(), run),
    };
    selection?.count(Count::NONE, "blocks", HookRun::blocks, run)
}

pub(super) fn decided(wanted: &HookDecisions, run: &Subject) -> Finding {
    let (count, decision) = (Count { min: wanted.min, max: wanted.max }, Some(wanted.decision.plain()));
    let selection = Selection::of(Some(&wanted.event), wanted.tool.as_ref(), run)?;
    selection.count(count, "such decisions", |hook| hook.decision() == decision, run)
}

pub(super) fn output(want: Want, wanted: &HookOutput, run: &Subject) -> Finding {
    let selection = Selection::of(Some(&wanted.event), None, run)?;
    selection.needs_a_run(run)?;
    let of_text = wanted.text.as_ref().map(|text| text as &dyn Matcher);
    let matcher = need(of_text.or(wanted.matches.as_ref().map(|regex| &**regex as _)), "what to look for")?;
    let streams =
        selection.runs.iter().flat_map(|hook| [(Stream::Stdout, &hook.stdout), (Stream::Stderr, &hook.stderr)]);
    let streams = streams.filter(|(stream, _)| wanted.stream.is_none_or(|it| it == Stream::Any || it == *stream));
    let texts = streams.map(|(_, text)| (text.as_str(), text.contains("[REDACTED")));
    super::within(want, matcher, texts, &format!("the output of {}", describe(selection.runs.iter().copied())))
}

/// The tool, or else the event, of each block by any hook.
fn blocked(run: &Subject) -> Result<Vec<String>, Miss> {
    let by_cowork = need(run.evidence.hook_events.get(), "hooks")?.iter().filter(|event| event.decision == "block");
    let mut blocked = Vec::from_iter(by_cowork.map(|event| event.tool.clone().unwrap_or_default()));
    let reported = all_runs(run)?.iter().filter(|hook| hook.blocks() || hook.ends_the_turn() || hook.is_unsure);
    blocked.extend(reported.map(|hook| hook.subject.clone().unwrap_or(hook.event.clone())));
    // A hook that asks a model shows only in what the agent tells its own model.
    let refusals = run.evidence.tool_results.seen().iter().filter(|result| result.is_error).map(|result| &result.text);
    let objection = pattern!(r"^(?:<tool_use_error>)?(?:PreToolUse:)?(\S+) hook (?:error|feedback):\s*\[");
    let objections = refusals.chain(&run.evidence.hook_feedback).filter_map(|text| objection.captures(text));
    blocked.extend(objections.map(|found| found[1].to_owned()));
    Ok(indexmap::IndexSet::<_>::from_iter(blocked).into_iter().collect())
}

pub(super) fn any_blocked(regex: &Regex, run: &Subject) -> Finding {
    let blocked = blocked(run)?;
    match super::select(&blocked, |tool| tools::names_tool(regex, tool))?.first() {
        Some(tool) => holds(true, format!("a hook blocked {tool}")),
        None => among(Want::Some, regex, blocked.iter().map(String::as_str), "tools blocked"),
    }
}

pub(super) fn none_blocked(_: &True, run: &Subject) -> Finding {
    none_of(blocked(run)?, "tools blocked")
}
