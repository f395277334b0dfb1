//! Checks on questions and denied paths.

use super::{Finding, Matcher, Miss, Subject, Want, among, counted, holds, need, none_of, select};
use cowork_types::agent::gate::Question;
use cowork_types::assertions::arguments::{
    AgentScope, Denial, OptionCount, Order, QuestionContext, QuestionOptions, ScriptedGates,
};
use cowork_types::evidence::records::{Decision, PathDenial};
use cowork_types::input::shapes::{Regex, TextOr, True};
use cowork_types::js;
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

pub(super) fn option_count(wanted: &OptionCount, run: &Subject) -> Finding {
    let is_counted = |label: &&str| match wanted.case_sensitive {
        Some(true) => js::is_match_with_case(&nfc(&wanted.matches.0), &nfc(label)).map_err(Miss::Unavailable),
        _ => wanted.matches.is_in(label),
    };
    let of_question = |asked: &Question| {
        let (count, offered) = (select(asked.labels(), is_counted)?.len() as u64, listing(asked.labels()));
        counted((count, 0), wanted.count(), "labels that match", &format!("{:?} offers {offered}", asked.title()), run)
    };
    let questions = selected(wanted.when_question.as_ref(), run)?;
    Ok(listing(questions.into_iter().map(of_question).collect::<Result<Vec<_>, _>>()?))
}

pub(super) fn all_scripted(wanted: &TextOr<True, ScriptedGates>, run: &Subject) -> Finding {
    let counts_tools = matches!(wanted, TextOr::Long(ScriptedGates { include_permissions: true }));
    let (evidence, asked) = (run.evidence, need(run.evidence.questions.get(), "its gates")?);
    let gates = Vec::from_iter(evidence.decisions.iter().filter(|gate| counts_tools || gate.kind != "tool"));
    let is_replayed = |gate: &&&Decision| gate.by.as_deref() == Some("replay");
    if gates.iter().filter(is_replayed).any(|gate| evidence.had_decider || gate.kind == "tool") {
        return Err(Miss::Unavailable("the cassette does not say who answered each gate".into()));
    }
    let answered: usize = gates.iter().map(|gate| gate.questions.as_ref().map_or(0, Vec::len)).sum();
    holds(answered >= asked.len(), "a question got no answer".into())?;
    let others = gates.iter().filter(|gate| !is_replayed(gate) && gate.by.as_deref() != Some("scripted"));
    none_of(
        others.map(|gate| format!("{} ({})", gate.name, gate.by.as_deref().unwrap_or("nobody"))),
        "gates that no rule answered",
    )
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
