//! `cowork eval`

mod flags;

pub use flags::GradingArgs;

use crate::Context;
use crate::flags::LiveArgs;
use crate::job;
use crate::output::{Exit, Output};
use crate::terminal::write_json;
use crate::views::write_lines;
use crate::watcher::{attend, was_terminated};
use cowork_plan::fs::{check_replaceable, read, write_output};
use cowork_report::eval::{json, text};
use cowork_report::text::line;
use cowork_sdk::v1::{self, JobMode};
use cowork_store::eval::dir::{self, Earlier};
use cowork_store::eval::{Plan, export};
use cowork_types::eval::Eval;
use cowork_types::job::JobResult;
use cowork_types::json::merged;
use cowork_types::result::Outcome;
use cowork_types::{Category, Error, Result};
use flags::SuiteArgs;
use serde_json::json;
use std::num::NonZeroU64;
use std::path::{Path, PathBuf};
use std::rc::Rc;

#[derive(clap::Args)]
#[command(
    mut_arg("quiet", |arg| arg.help("Show no progress")),
    mut_arg("verbose", |arg| arg.hide(true)),
    mut_arg("html", |arg| arg.visible_alias("report").help("Write the page here too"))
)]
pub struct Args {
    /// A plugin or a skill, one of its suites or cases, or scenarios. `report DIR` shows an earlier eval, and makes its reports again
    #[arg(value_name = "PATH", default_value = ".")]
    paths: Vec<String>,
    #[command(flatten)]
    grading: GradingArgs,
    #[command(flatten)]
    live: LiveArgs,
    /// `remote` is Cowork's cloud [default: local]
    #[arg(long, value_name = "LANE", value_parser = crate::ad_hoc::LANES, hide_possible_values = true)]
    lane: Option<String>,
    /// Stop the agent after this long, whatever a case says
    #[arg(long, value_name = "MS")]
    timeout: Option<NonZeroU64>,
    /// Print the job's id, and leave it to the daemon
    #[arg(long, conflicts_with_all = ["dry_run", "decider_cmd", "decider_dir", "report_files", "json"])]
    detach: bool,
    /// Print a plugin-eval suite's aggregate-result.json, or write it to this file. For other formats it is report.json
    #[arg(long, value_name = "FILE", num_args = 0..=1)]
    json: Option<Option<PathBuf>>,
    #[command(flatten)]
    suite: SuiteArgs,
    #[command(flatten)]
    files: crate::reports::Files,
}

/// `claude plugin eval` exits 1 for a bad flag or suite, and keeps 2 for an eval that could not be finished.
pub fn refuse(output: &Output, error: &Error, compares: bool) -> Exit {
    let usual = output.failure(error);
    if error.category == Category::Usage && !compares { Exit::FAILED } else { usual }
}

pub fn run(context: &Context, args: &Args) -> Result<Exit> {
    let compares = !args.suite.arms.is_empty();
    let exit = args.files.around(context, |context| {
        Ok(start(context, args).unwrap_or_else(|error| refuse(&context.output, &error, compares)))
    })?;
    Ok(if was_terminated() { Exit::TERMINATED } else { exit })
}

fn start(context: &Context, args: &Args) -> Result<Exit> {
    let (live, json) = (&args.live, args.json.as_ref().map(Option::as_deref));
    if let Some(file) = json.flatten() {
        if file.extension().is_none_or(|ending| ending != "json") {
            return Err(Error::usage(format!("--json {}: its name must end in .json", file.display()))
                .hint("Put PATH before --json."));
        }
        check_replaceable(file, "result", false, |file| {
            ["aggregates", "evalDir"].iter().any(|key| read(file).get(key).is_some())
        })?;
    }
    if let [word, target] = args.paths.as_slice()
        && word == "report"
    {
        return report(context, target, json);
    }
    live.refuse_prompt()?;
    let run = v1::RunRequest { timeout_ms: args.timeout.map_or(0, Into::into), ..live.request(context)? };
    let request = v1::JobRequest {
        detached: args.detach,
        concurrency: args.grading.jobs.unwrap_or_default(),
        max_budget_usd: args.grading.max_budget_usd,
        lanes: Vec::from_iter(args.lane.clone()),
        eval: Some(args.suite.options(&args.grading)),
        ..job::request(JobMode::Eval, &args.paths, run)
    };
    live.check_batch(&request)?;
    if args.grading.dry_run {
        return dry_run(context, &request);
    }
    let decider = live.open_decider(context)?;
    attend(context, &live.view, decider.as_ref(), true, async |watcher| {
        let ran = if args.detach {
            watcher.detach(request).await
        } else {
            watcher.run_job(request).await.and_then(|job| conclude(context, &job, json))
        };
        Ok(ran.unwrap_or_else(|error| refuse(&context.output, &error, !args.suite.arms.is_empty())))
    })
}

fn dry_run(Context { settings, output, .. }: &Context, request: &v1::JobRequest) -> Result<Exit> {
    let (flags, mut notes) = (request.eval.clone().unwrap_or_default(), Vec::new());
    let plan = Plan::new(request.eval_options(settings)?, settings, false, &mut notes);
    output.notes(&Vec::from_iter(notes.iter().map(|note| settings.shorten_note(note))));
    let plan = plan.map_err(|error| settings.shorten_error(error))?;
    let earlier = Earlier::wanted(&plan, flags.fresh, flags.resume)?;
    let mut preview = plan.preview(&Earlier::pending(earlier.as_ref(), &plan))?;
    preview.problems.iter_mut().for_each(|why| *why = output.scrubber.text(why).into());
    Ok(output.print_view(preview.problems.is_empty(), &preview, text::preview))
}

fn report(context: &Context, target: &str, json: Option<Option<&Path>>) -> Result<Exit> {
    let Context { settings, output, .. } = context;
    let eval = Rc::new(dir::open(&dir::locate(target, settings)?)?);
    let details = |run: &str| cowork_store::report::details(run, settings);
    let mut files = cowork_report::eval_files::render(&eval, &settings.cwd, &output.scrubber, &details);
    files.try_for_each(|(name, text)| write_output(&eval.dir.join(name), &text))?;
    show(context, &eval, &[], None, json)
}

pub fn conclude(context: &Context, job: &JobResult, json: Option<Option<&Path>>) -> Result<Exit> {
    let (dir, exports) = job.eval.as_ref().ok_or_else(Error::cancelled)?;
    show(context, &Rc::new(dir::open(dir)?), exports, job.error.as_ref(), json)
}

/// `json` is `--json`, with its file if it has one.
fn show(
    context: &Context,
    eval: &Rc<Eval>,
    exports: &[PathBuf],
    error: Option<&Error>,
    json: Option<Option<&Path>>,
) -> Result<Exit> {
    let (Context { settings, output, .. }, pass) = (context, eval.summary.outcome == Outcome::Passed);
    output.ledger.edit(|report| report.eval = Some(Rc::clone(eval)));
    let document = json.map(|_| match export::plugin_eval_cases(eval).as_slice() {
        [] => json::summary(eval),
        cases => export::aggregate(eval, cases),
    });
    json.flatten()
        .zip(document.as_ref())
        .iter()
        .try_for_each(|(file, document)| write_output(file, &format!("{document:#}\n")))?;
    match document.filter(|_| json == Some(None)) {
        Some(document) => _ = write_json(&document),
        None if output.is_json => {
            output.envelope(pass, merged([json::summary(eval), json!({"exports": exports, "error": error})]))
        }
        None => {
            let mut lines = text::report(eval, &|text| settings.shorten(text));
            let files = [&eval.dir.join("report.html")]
                .into_iter()
                .chain(exports)
                .map(|file| line(&format!("wrote {}", settings.shown(file).display())))
                .collect::<Vec<_>>();
            lines.splice(lines.len() - 1..lines.len() - 1, files);
            write_lines(&lines);
        }
    }
    error.filter(|_| !output.is_json).into_iter().for_each(|error| output.complain(error));
    Ok(if eval.summary.stopped_early.is_some() { Exit::REFUSED } else { Exit::passing(pass) })
}
