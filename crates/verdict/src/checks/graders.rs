//! The checks that the graders of `claude plugin eval` become. They match as that tool does: names exactly, and minding case.

use super::{Finding, Miss, Subject, counted, holds, need, select};
use cowork_types::assertions::arguments::{CallPattern, Count, NewFile, TextQuery, ToolOrder, ToolUse};
use cowork_types::error::Context;
use cowork_types::evidence::material::Material;
use cowork_types::focus::{Focus, RunText};
use cowork_types::input::shapes::TextOr;
use cowork_types::json::{KeyOrder, stringify};
use cowork_types::text::{excerpt, listing};
use cowork_types::tools::replaced_tool;
use cowork_types::{js, pattern};

/// The positions of the calls that fit.
fn calls(wanted: &CallPattern, run: &Subject) -> Result<Vec<usize>, Miss> {
    let all = need(run.evidence.calls.get(), "its calls")?.iter().enumerate();
    let named = all.filter(|(_, call)| call.tool == *wanted.tool || replaced_tool(&call.tool) == Some(&wanted.tool));
    let fitting = select(named, |(_, call)| match &wanted.input_match {
        Some(source) => {
            js::is_match_with_case(source, &stringify(&call.input, KeyOrder::Source)).map_err(Miss::Unavailable)
        }
        None => Ok(true),
    });
    Ok(fitting?.into_iter().map(|(position, _)| position).collect())
}

pub(super) fn tool_used(ToolUse { tool, input_match, min, max }: &ToolUse, run: &Subject) -> Finding {
    let count = calls(&CallPattern { tool: tool.clone(), input_match: input_match.clone() }, run)?.len() as u64;
    let tools = indexmap::IndexSet::<_>::from_iter(run.evidence.calls.seen().iter().map(|call| &call.tool));
    let (what, seen) = (format!("fitting calls of {tool}"), format!("the tools called: {}", listing(tools)));
    counted((count, 0), Count { min: min.or(Some(1)), max: *max }, &what, &seen, run)
}

pub(super) fn tool_order(ToolOrder { before, after }: &ToolOrder, run: &Subject) -> Finding {
    let first = |wanted: CallPattern| {
        let position = calls(&wanted, run)?.first().copied();
        let position = position.ok_or_else(|| Miss::Failed(format!("there is no fitting call of {}", wanted.tool)))?;
        Ok((wanted.tool, position + 1))
    };
    let ((earlier, at), (later, then)) = (first(before.pattern())?, first(after.pattern())?);
    holds(at < then, format!("{earlier} is first in call {at}, and {later} in call {then}"))
}

fn read<'a>(focus: &Focus, run: &Subject<'a>) -> Result<&'a str, Miss> {
    match need(run.evidence.material(focus), &focus.to_string())? {
        Material::Text(text) => Ok(text),
        Material::Image { .. } => Err(Miss::Failed(format!("{focus} is a picture"))),
        Material::Missing(why) => Err(Miss::Failed(why.clone())),
        Material::Unknown(why) => Err(Miss::Unavailable(why.clone())),
    }
}

pub(super) fn text(TextQuery { focus, pattern, flags, count }: &TextQuery, run: &Subject) -> Finding {
    let (text, flags) = (read(focus, run)?, flags.as_deref().unwrap_or_default());
    let found = js::count_matches(pattern, flags, text).map_err(Miss::Unavailable)?;
    // The trace is read from the log, which has lost its secrets.
    if (found, *count) == (0, Some(0)) && *focus == TextOr::Short(RunText::Trace) && text.contains("[REDACTED]") {
        return Err(Miss::Unavailable(
            "a secret was taken out of the trace, and may have been what it looks for".into(),
        ));
    }
    let wanted = count.map_or("at least 1".into(), |count| count.to_string());
    let start = if found == 0 { format!("; it begins: {}", excerpt(text, 200)) } else { String::new() };
    holds(
        count.map_or(found > 0, |count| found == count),
        format!("matches of /{pattern}/{flags} in {focus}: {found}, where {wanted} must be{start}"),
    )
}

pub(super) fn file_created(NewFile { path, exists }: &NewFile, run: &Subject) -> Finding {
    let created = read(&TextOr::Short(RunText::Files), run)?;
    let source = pattern!(r"(?s)\*\*/?|.").replace_all(path, |part: &regex::Captures| match &part[0] {
        "**/" => "(?:.*/)?".into(),
        "**" => ".*".into(),
        "*" => "[^/]*".into(),
        "?" => "[^/]".into(),
        other => regex::escape(other),
    });
    let glob = regex::Regex::new(&format!("^{source}$")).cannot("use the glob");
    let glob = glob.map_err(|error| Miss::Unavailable(error.message))?;
    // A prompt that asks for `outputs/a.md` gets Cowork's folder of that name.
    let is_delivered = |file: &str| run.files.is_some_and(|files| files.look(&format!("outputs/{file}")).is_ok());
    let fits = |file: &&str| {
        glob.is_match(file)
            || (path.starts_with("outputs/") && glob.is_match(&format!("outputs/{file}")) && is_delivered(file))
    };
    match created.lines().find(fits) {
        Some(file) => holds(*exists != Some(false), format!("the run created {file}")),
        None => {
            holds(*exists == Some(false), format!("{path} is none of the files created: {}", listing(created.lines())))
        }
    }
}
