//! `cowork probe-dispatch`

use crate::ad_hoc::{self, SessionArgs};
use crate::flags::{LiveArgs, ReportArgs};
use crate::output::Exit;
use crate::terminal::write_out;
use crate::watcher::attend;
use crate::{Context, job};
use cowork_report::text::line;
use cowork_sdk::v1;
use cowork_sdk::v1::run_request::Purpose;
use cowork_types::Error;
use cowork_types::Result;
use cowork_types::json::to_value;
use cowork_verdict::dispatches;
use serde_json::json;

#[derive(clap::Args)]
pub struct Args {
    /// The skill's or plugin's folder
    #[arg(value_name = "FOLDER")]
    skill: String,
    /// It should lead to exactly one dispatch
    prompt: String,
    #[arg(long, value_name = "TIER", default_value = "hostloop", value_parser = ["container", "microvm", "hostloop"])]
    fidelity: String,
    /// Only a write to a path with this ending counts as delivered
    #[arg(long, value_name = "SUFFIX")]
    expect_write: Option<String>,
    #[command(flatten)]
    session: SessionArgs,
    #[command(flatten)]
    live: LiveArgs,
    /// Leave out every skill and plugin, as a control
    #[arg(long)]
    ablate_skill: bool,
    #[command(flatten)]
    report: ReportArgs,
}

pub fn run(context: &Context, args: &Args) -> Result<Exit> {
    let context = &args.report.context(context);
    let (output, live) = (&context.output, args.live.asking_at_a_terminal(context, true)?);
    let rest = json!({
        "name": ad_hoc::name(context, "probe-dispatch", &args.skill), "fidelity": args.fidelity, "prompt": args.prompt,
        "assert": [{"subagent_dispatched": ".*"}, {"dispatch_count_max": 1}],
    });
    let run =
        v1::RunRequest { ablate_skill: args.ablate_skill, label: args.report.label.clone(), ..live.request(context)? };
    let run = ad_hoc::request("probe-dispatch", Purpose::Skill, [args.session.scenario(Some(&args.skill)), rest], run)?;
    let decider = live.open_decider(context)?;
    attend(context, &live.view, decider.as_ref(), args.report.is_compact(), async |watcher| {
        let job = watcher.run_job(job::of_flags(v1::JobMode::Run, run)).await?;
        let Some(result) = job.completed().next() else { return Err(job.error.unwrap_or_else(Error::cancelled)) };
        let dispatches = dispatches::project(&result.evidence, args.expect_write.as_deref().unwrap_or_default());
        for dispatch in dispatches.iter().filter(|_| !output.is_json) {
            let kind = dispatch.resolved_agent_type.unwrap_or(dispatch.dispatch_agent_type);
            let (delivered, denials) = (to_value(&dispatch.delivered), to_value(&dispatch.path_denials));
            write_out(&line(&format!("{kind}: delivered {delivered}, path denials {denials}")));
        }
        let verdict = &result.verdict;
        let payload = json!({
            "dispatches": dispatches, "subagentsUnavailable": result.evidence.subagents.is_missing(),
            "verdict": {"pass": verdict.pass, "exitCode": verdict.exit_code, "signals": verdict.signals},
        });
        output.envelope(verdict.pass, payload);
        Ok(Exit::passing(verdict.pass))
    })
}
