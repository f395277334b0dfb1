//! `cowork probe-dispatch`

use crate::ad_hoc::{self, AdHoc, SessionArgs};
use crate::flags::{LiveArgs, ReportArgs};
use crate::output::Exit;
use crate::terminal::write_out;
use crate::watcher::Watcher;
use crate::{Context, connection};
use cowork_report::text::line;
use cowork_sdk::v1;
use cowork_sdk::v1::run_request::Purpose;
use cowork_types::Result;
use cowork_types::json::Fields;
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
    let scenario = AdHoc::new("probe-dispatch", [args.session.scenario(Some(&args.skill)), rest])?;
    let request = v1::RunRequest {
        ablate_skill: args.ablate_skill,
        label: args.report.label.clone(),
        ..scenario.request(Purpose::Skill, live.request(context, scenario.place())?)
    };
    let decider = live.open_decider(context)?;
    connection::block_on(async {
        let watcher = Watcher::connect(context, &live.view, decider.as_ref(), args.report.is_compact()).await?;
        let result = match watcher.watch(request).await {
            Ok(result) => result,
            Err(error) => return Ok(watcher.exit(output.failure(&error))),
        };
        let (dispatches, verdict) =
            (dispatches::project(&result, args.expect_write.as_deref().unwrap_or_default()), &result["verdict"]);
        for dispatch in dispatches.iter().filter(|_| !output.is_json) {
            let kind = dispatch.text("resolvedAgentType").or(dispatch.text("dispatchAgentType")).unwrap_or_default();
            write_out(&line(&format!(
                "{kind}: delivered {}, path denials {}",
                dispatch["delivered"], dispatch["pathDenials"]
            )));
        }
        let payload = json!({
            "dispatches": dispatches, "subagentsUnavailable": !result["subagents"].is_array(),
            "verdict": {"pass": verdict["pass"], "exitCode": verdict["exitCode"], "signals": verdict["signals"]},
        });
        output.envelope(verdict["pass"] == true, payload);
        Ok(Exit::passing(verdict["pass"] == true))
    })
}
