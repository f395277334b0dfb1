//! Checks on questions, hooks and denied paths.

use super::{Finding, Matcher, Miss, Subject, Want, among, holds, need, none_of, select};
use cowork_types::agent::gate::Question;
use cowork_types::assertions::arguments::{AgentScope, Denial, Order, QuestionContext, QuestionOptions};
use cowork_types::evidence::records::PathDenial;
use cowork_types::input::shapes::{Regex, True};
use cowork_types::text::{listing, nfc};
use cowork_types::tools::is_vm_path;

pub(super) fn asked(regex: &Regex, run: &Subject) -> Finding {
    among(
        Want::Some,
        regex,
        need(run.evidence.question_titles.get(), "questions")?.iter().map(String::as_str),
        "questions asked",
    )
}

fn selected<'a>(selector: Option<&Regex>, run: &Subject<'a>) -> Result<Vec<&'a Question>, Miss> {
    let all = need(run.evidence.questions.get(), "the options that were offered")?;
    let questions = select(all, |asked| selector.map_or(Ok(true), |regex| regex.is_in(asked.title())))?;
    holds(
        !questions.is_empty(),
        format!("no question is selected; those asked: {}", listing(all.iter().map(Question::title))),
    )?;
    Ok(questions)
}

pub(super) fn options(wanted: &QuestionOptions, run: &Subject) -> Finding {
    let questions = selected(wanted.when_question.as_ref(), run)?;
    holds(
        wanted.when_question.is_some() || questions.len() == 1,
        "several questions were asked; pick one with `when_question`".into(),
    )?;
    let fits = |asked: &&Question| {
        let mut labels: Vec<_> = asked.labels().map(nfc).collect();
        let mut expected: Vec<_> = wanted.equals.iter().chain(&wanted.contains).flatten().map(|it| nfc(it)).collect();
        match (wanted.equals.is_some(), wanted.order == Some(Order::Any)) {
            (true, false) => labels == expected,
            (true, true) => {
                labels.sort_unstable();
                expected.sort_unstable();
                labels == expected
            }
            (false, true) => expected.iter().all(|label| labels.contains(label)),
            (false, false) => {
                let mut rest = labels.iter();
                expected.iter().all(|label| rest.any(|offered| offered == label))
            }
        }
    };
    let offered = listing(questions.iter().map(|asked| format!("[{}]", listing(asked.labels()))));
    holds(questions.iter().any(fits), format!("offered: {offered}"))
}

pub(super) fn context(wanted: &QuestionContext, run: &Subject) -> Finding {
    let texts = selected(wanted.when_question.as_ref(), run)?.into_iter().flat_map(|asked| {
        let descriptions = asked.options.iter().filter_map(|option| option.description.as_deref());
        std::iter::once(asked.title()).chain(asked.labels()).chain(descriptions)
    });
    among(Want::Some, &*wanted.matches, texts, "texts shown")
}

pub(super) fn delivered(wanted: &bool, run: &Subject) -> Finding {
    let gates = need(run.evidence.gate_deliveries.get(), "answers")?;
    if !wanted {
        let failed = gates.iter().filter(|gate| gate.delivered == Some(false)).count();
        return holds(failed > 0, format!("answers that failed to arrive: {failed}"));
    }
    none_of(
        gates.iter().filter(|gate| gate.delivered != Some(true)).map(|gate| &gate.question),
        "answers not seen to arrive",
    )
}

fn blocked_tools<'a>(run: &Subject<'a>) -> Result<impl Iterator<Item = &'a str> + use<'a>, Miss> {
    let blocks = need(run.evidence.hook_events.get(), "hooks")?.iter().filter(|event| event.decision == "block");
    Ok(blocks.map(|event| event.tool.as_deref().unwrap_or_default()))
}

pub(super) fn hook_blocked(regex: &Regex, run: &Subject) -> Finding {
    among(Want::Some, regex, blocked_tools(run)?, "tools blocked")
}

pub(super) fn no_hook_blocked(_: &True, run: &Subject) -> Finding {
    none_of(blocked_tools(run)?, "tools blocked")
}

pub(super) fn no_vm_path_file_op(_: &True, run: &Subject) -> Finding {
    let attempts = need(run.evidence.file_tool_attempts.get(), "file tool calls")?;
    none_of(
        attempts.iter().flat_map(|attempt| attempt.paths.values()).filter(|path| is_vm_path(path)),
        "/sessions paths given to file tools",
    )
}

fn denials<'a>(run: &Subject<'a>) -> Result<&'a Vec<PathDenial>, Miss> {
    need(run.evidence.path_denials.get(), "denied paths")
}

fn describe(denial: &PathDenial) -> String {
    format!("{} {}", denial.tool, denial.path.as_deref().unwrap_or_default())
}

fn some_denial(run: &Subject, fits: impl Fn(&&PathDenial) -> Result<bool, Miss>) -> Finding {
    match select(denials(run)?, fits)?.first() {
        Some(denial) => Ok(format!("denied: {}", describe(denial))),
        None => {
            Err(Miss::Failed(format!("none fits among the denials: {}", listing(denials(run)?.iter().map(describe)))))
        }
    }
}

pub(super) fn vm_path_denied(_: &True, run: &Subject) -> Finding {
    some_denial(run, |denial| Ok(denial.path.as_deref().is_some_and(is_vm_path)))
}

pub(super) fn no_path_denied(_: &True, run: &Subject) -> Finding {
    none_of(denials(run)?.iter().map(describe), "denials")
}

pub(super) fn path_denied(wanted: &Denial, run: &Subject) -> Finding {
    some_denial(run, |denial| {
        let scope = if denial.agent_id.is_some() { AgentScope::Subagent } else { AgentScope::Main };
        let path_fits = match (&wanted.path_matches, &denial.path) {
            (Some(regex), Some(path)) => regex.is_in(path)?,
            (regex, _) => regex.is_none(),
        };
        Ok(path_fits
            && wanted.tool.as_ref().is_none_or(|glob| glob.matches(&denial.tool))
            && wanted.source.is_none_or(|source| source == denial.source)
            && wanted.agent_scope.is_none_or(|wanted| wanted == AgentScope::Any || wanted == scope))
    })
}
