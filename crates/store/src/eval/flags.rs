//! What an eval's flags refuse, and what they change in each case.

use super::discover::is_plain_relative;
use super::formats::Test;
use cowork_types::eval::cases::Format;
use cowork_types::eval::options::Options;
use cowork_types::json::Fields;
use cowork_types::text::excerpt;
use cowork_types::{Error, Result, pattern};
use serde_json::{Value, json};

const MAX_RUNS_OF_A_CASE: u32 = 1000;
const COMPARED_RUNS: u32 = 5;

pub fn check(options: &Options) -> Result<()> {
    let (compares, is_share) =
        (!options.arms.is_empty(), |value: Option<f64>| value.is_none_or(|it| (0.0..=1.0).contains(&it)));
    let is_inside = |value: Option<f64>| value.is_none_or(|it| it > 0.0 && it < 1.0);
    let problems = [
        (options.runs.is_some_and(|runs| !(1..=MAX_RUNS_OF_A_CASE).contains(&runs)), "--runs is from 1 to 1000"),
        (!is_share(options.threshold) || !is_share(options.trigger_threshold), "a threshold is from 0 to 1"),
        (!is_inside(options.alpha), "--alpha is between 0 and 1"),
        (
            !is_share(options.target_effect) || options.target_effect == Some(0.0),
            "--target-effect is from 1 to 100 points",
        ),
        (
            options.eval_dir.as_deref().is_some_and(|dir| !is_plain_relative(dir)),
            "--eval-dir is a path inside the plugin",
        ),
        (options.max_turns == Some(0), "--max-turns is 1 or more"),
        (compares && options.ablation == Some(true), "--ablation with-without cannot go with --arm"),
        (
            compares && (options.threshold.is_some() || options.trigger_threshold.is_some()),
            "a comparison has no threshold; --fail-on gates it",
        ),
        (
            !compares && (options.fail_on.is_some() || options.target_effect.is_some() || !options.holdout.is_empty()),
            "--fail-on, --holdout and --target-effect need --arm",
        ),
        (compares && options.runs == Some(1), "a comparison needs at least 2 runs to an arm"),
        (
            compares && options.runs.is_some_and(|runs| runs < 4) && !options.allows_underpowered,
            "fewer than 4 runs to an arm can show no change; raise --reps, or pass --allow-underpowered",
        ),
    ];
    problems.into_iter().find(|(applies, _)| *applies).map_or(Ok(()), |(_, why)| Err(Error::usage(why)))
}

pub fn apply(test: &mut Test, options: &Options, answers: &[Value]) -> Result<()> {
    let (Test { case, scenario, .. }, compares) = (test, !options.arms.is_empty());
    case.runs = options.runs.unwrap_or(if compares { COMPARED_RUNS } else { case.runs });
    case.threshold = match case.format {
        Format::Trigger => options.trigger_threshold.unwrap_or(0.5),
        _ => options.threshold.unwrap_or(1.0),
    };
    case.is_holdout =
        options.holdout.iter().filter_map(|path| path.canonicalize().ok()).any(|path| case.file.starts_with(path));
    case.arms = match options.ablation {
        _ if compares => 2,
        Some(true) if case.subject_dir.is_none() => {
            return Err(Error::usage("--ablation with-without needs a plugin, and it has none"));
        }
        Some(wanted) if case.format != Format::Trigger => 1 + usize::from(wanted),
        _ => case.arms,
    };
    if case.format != Format::Scenario {
        scenario["name"] = excerpt(format!("{}-{}", case.subject, case.name).trim_start_matches('-'), 100).into();
        (scenario["fidelity"], scenario["lane"]) =
            (json!(options.fidelity.unwrap_or_default()), json!(options.lane.unwrap_or_default()));
    }
    options.fidelity.iter().for_each(|tier| scenario["fidelity"] = json!(tier));
    options.timeout_ms.iter().for_each(|ms| scenario["timeout_ms"] = json!(ms));
    scenario["answers"] = [scenario.list("answers"), answers].concat().into();
    let session = &mut scenario["session"];
    options.max_turns.iter().for_each(|turns| session["agent_max_turns"] = json!(turns));
    let extend = |holder: &mut Value, key: &str, more: &[String]| {
        holder[key] = holder.list(key).iter().cloned().chain(more.iter().cloned().map(Value::from)).collect();
    };
    extend(session, "disallowed_tools", &options.disallowed_tools);
    let granted = options.allowed_tools.iter().filter_map(|tool| pattern!(r"^WebFetch\(domain:(.+)\)$").captures(tool));
    let hosts = Vec::from_iter(granted.map(|found| found[1].to_owned()));
    extend(&mut session["egress"], "extra_allow", &hosts);
    extend(&mut session["web_fetch"], "approved_domains", &hosts);
    Ok(())
}
