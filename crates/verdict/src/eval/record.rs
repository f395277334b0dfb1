//! What an eval keeps of one run's result.

use cowork_types::eval::cases::{Case, Check, CheckResult, Format, Run, Status};
use cowork_types::evidence::Evidence;
use cowork_types::evidence::ending::Mishap;
use cowork_types::evidence::faults::Code;
use cowork_types::result::RunResult;
use cowork_types::result::assertion::AssertionResult;
use cowork_types::result::verdict::{Severity, Signal};
use cowork_types::text::excerpt;
use cowork_types::{Category, Error, pattern};

const EXPLANATION_CHARS: usize = 600;

/// `run` has its slot. `error` is what refused or stopped it.
pub fn record(run: Run, case: &Case, lacks_plugin: bool, result: Option<&RunResult>, error: Option<&Error>) -> Run {
    let (status, why) = status(case, result, error);
    // Only a scenario can hold a waiver.
    let waiver = pattern!(r" \(`allow_[^`]*` waives this\)");
    let why = why.map(|why| if case.format == Format::Scenario { why } else { waiver.replace(&why, "").into() });
    let mut run = Run { status, error: why.map(|why| excerpt(&why, EXPLANATION_CHARS)), ..run };
    if let Some(result) = result {
        run = measured(run, result);
        if run.status == Status::Graded {
            run.checks = checks(case, lacks_plugin, result);
        }
    }
    match case.should_trigger.zip(case.skill.as_ref()) {
        Some((should_trigger, skill)) => of_query(run, skill, should_trigger, result.map(|it| &it.evidence)),
        None => run,
    }
}

fn status(case: &Case, result: Option<&RunResult>, error: Option<&Error>) -> (Status, Option<String>) {
    let evidence = result.map(|result| &result.evidence);
    // The prompts of other tools' suites name paths of their authors' machines, which is no leak of ours.
    let is_fatal = |signal: &&Signal| {
        signal.severity == Severity::Fail
            && signal.code != "assertion"
            && (case.format == Format::Scenario || signal.code != "host_path_leak")
    };
    let fatal = result.and_then(|result| result.verdict.signals.iter().find(is_fatal));
    let why = error
        .map(|it| &it.message)
        .or(fatal.map(|it| &it.message))
        .or(evidence.and_then(|it| it.error_message.as_ref()));
    let status = match (evidence.and_then(|it| it.mishap), error.map(|error| error.category)) {
        (Some(Mishap::Timeout | Mishap::ResourceLimit), _) | (None, Some(Category::Usage | Category::Unanswered)) => {
            Status::Failed
        }
        (Some(_), _) | (_, Some(_)) => Status::Lost,
        _ if result.is_none_or(|result| result.partial == Some(true)) => Status::Lost,
        _ if fatal.is_some() => Status::Failed,
        _ => return (Status::Graded, None),
    };
    (status, Some(why.cloned().unwrap_or("it has no result".into())))
}

fn measured(run: Run, result: &RunResult) -> Run {
    let evidence = &result.evidence;
    let count = |key: &str| evidence.usage.get()?[key].as_u64();
    let cached = ["cache_creation_input_tokens", "cache_read_input_tokens"].into_iter().filter_map(count);
    let by_default = evidence.non_reproducible_answers.seen().iter().filter(|answer| answer.by == "first");
    let declined = evidence
        .decisions
        .iter()
        .filter(|it| it.kind != "question" && matches!(it.by.as_deref(), Some("first" | "abstain-fallback")));
    let judges = result.assertions.iter().filter_map(|entry| entry.grade.judge_model.clone());
    let failed_mock = evidence.faults.iter().find(|fault| fault.code == Code::MockError);
    Run {
        run_dir: result.run_dir().map(Into::into),
        duration_ms: result.duration_ms,
        cost_usd: evidence.cost_usd().unwrap_or_default(),
        judge_cost_usd: evidence.cost.get().and_then(|cost| cost.judge_usd).unwrap_or_default(),
        turns: evidence.turns(),
        tokens: evidence.tokens().map(|tokens| cached.fold(tokens, u64::saturating_add)),
        tool_calls: evidence.tool_calls(),
        tool_errors: evidence.tool_error_count(),
        model: evidence.models.iter().find(|model| !model.starts_with('<')).cloned(),
        judge_models: indexmap::IndexSet::<_>::from_iter(judges).into_iter().collect(),
        skills: indexmap::IndexSet::<_>::from_iter(evidence.skills_consulted().cloned()).into_iter().collect(),
        default_answers: by_default
            .map(|answer| excerpt(&format!("{} → {}", answer.question, answer.chosen), 300))
            .chain(declined.map(|decision| format!("{} → declined", decision.name)))
            .collect(),
        metrics: result
            .metrics
            .iter()
            .flatten()
            .filter_map(|it| Some((it.id.clone(), it.value.as_ref()?.as_f64()?)))
            .collect(),
        failed_mock: failed_mock.and_then(|fault| fault.names.clone().try_into().ok()),
        ..run
    }
}

fn checks(case: &Case, lacks_plugin: bool, result: &RunResult) -> Vec<CheckResult> {
    let mut left_out = 0;
    let of_check = |check: &Check| {
        if check.with_only && lacks_plugin {
            left_out += 1;
            return CheckResult::default();
        }
        result.assertions.get(check.assertion - left_out).map(|entry| of_entry(entry, check.claim)).unwrap_or_default()
    };
    case.checks.iter().map(of_check).collect()
}

fn of_entry(entry: &AssertionResult, claim: Option<usize>) -> CheckResult {
    let said = entry.message.as_deref().or(entry.evidence.as_deref()).unwrap_or_default();
    match claim.and_then(|at| entry.grade.semantic_claims.as_ref()?.get(at)) {
        Some(claim) => CheckResult {
            passed: Some(claim.pass),
            explanation: claim.reason.clone().unwrap_or("The judge gave no reason.".into()),
            votes: claim.votes.clone(),
        },
        None => CheckResult {
            passed: (entry.unavailable != Some(true)).then_some(entry.pass),
            explanation: excerpt(
                said.strip_prefix(entry.first_key().unwrap_or_default()).unwrap_or(said).trim_start_matches(": "),
                EXPLANATION_CHARS,
            ),
            votes: None,
        },
    }
}

/// A load decides a query however the run then ends. With none, only a run that got to its end does.
fn of_query(run: Run, skill: &String, should_trigger: bool, evidence: Option<&Evidence>) -> Run {
    let offered = evidence.and_then(|it| it.context.get()?.available_skills.as_ref());
    let has_loaded = run.skills.contains(skill);
    match run.status {
        Status::Graded if !has_loaded && offered.is_none_or(|skills| skills.iter().all(|it| it.id != *skill)) => Run {
            status: Status::Lost,
            error: Some(format!("the agent did not offer {skill}")),
            checks: Vec::new(),
            ..run
        },
        Status::Failed | Status::Lost if !has_loaded => Run { status: Status::Lost, ..run },
        _ => {
            let explanation = format!("{skill} {}", if has_loaded { "loaded" } else { "did not load" });
            let check = CheckResult { passed: Some(has_loaded == should_trigger), explanation, votes: None };
            Run { status: Status::Graded, checks: vec![check], ..run }
        }
    }
}
