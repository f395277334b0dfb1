//! `cowork check`

use super::lint::WaiverArgs;
use crate::Context;
use crate::flags::ViewArgs;
use crate::job;
use crate::output::Exit;
use crate::views::write_lines;
use crate::watcher::attend;
use cowork_plan::fs::write_output;
use cowork_report::{sarif, views};
use cowork_sdk::v1::{self, JobMode};
use cowork_types::json::{merged, to_value};
use cowork_types::views::lint::Severity;
use cowork_types::{Error, Result};
use serde_json::json;
use std::path::PathBuf;

#[derive(clap::Args)]
#[command(mut_arg("quiet", |arg| arg.help("Show no progress")), mut_arg("verbose", |arg| arg.help("Show notes too")))]
pub struct Args {
    /// A skill, a plugin or a marketplace: its folder, or its .zip, .plugin or .skill file
    #[arg(value_name = "PATH", required = true)]
    paths: Vec<PathBuf>,
    /// Check only `local` or `remote`. With `remote` named, what breaks in the cloud is an error, and not advice
    #[arg(long, value_name = "LANE", value_delimiter = ',', value_parser = crate::ad_hoc::LANES, hide_possible_values = true)]
    lane: Vec<String>,
    /// Fail on advice too
    #[arg(long)]
    strict: bool,
    #[command(flatten)]
    waivers: WaiverArgs,
    #[command(flatten)]
    view: ViewArgs,
    #[command(flatten)]
    pub files: crate::reports::Files,
    /// Write SARIF, for code scanning
    #[arg(long, value_name = "FILE", help_heading = "Reports")]
    sarif: Option<PathBuf>,
}

pub fn run(context: &Context, args: &Args) -> Result<Exit> {
    args.files.clear_each(context, args.sarif.iter().chain(args.files.paths()))?;
    let suppressions = args.waivers.suppressions.as_ref().map(|file| file.to_string_lossy().into());
    let request = v1::JobRequest {
        check: Some(v1::CheckOptions {
            ignore_rules: args.waivers.ignore_rule.clone(),
            suppressions,
            strict: args.strict,
        }),
        lanes: args.lane.clone(),
        concurrency: std::thread::available_parallelism().map_or(1, |cores| cores.get().min(4) as u32),
        ..job::request(JobMode::Check, &args.paths, args.view.request(context)?)
    };
    attend(context, &args.view, None, true, async |watcher| {
        let (output, job) = (&context.output, watcher.run_job(request).await?);
        let Some(check) = job.check else { return Err(job.error.unwrap_or_else(Error::cancelled)) };
        args.sarif.iter().try_for_each(|file| write_output(file, &sarif::render(&check, job.error.as_ref())))?;
        output.ledger.edit(|report| (report.check, report.error) = (Some(check.clone()), job.error.clone()));
        output.envelope(job.pass, merged([to_value(&check), json!({"error": job.error})]));
        if !output.is_json {
            let verdict = if job.pass {
                "PASS"
            } else if job.tally.failed > 0 {
                "FAIL"
            } else {
                "INCONCLUSIVE"
            };
            write_lines(
                &[views::check::text(&check, args.view.verbose), vec![format!("{verdict} {}", check.tally())]].concat(),
            );
            job.error.iter().for_each(|error| output.complain(error));
        }
        let trouble = job.error.as_ref().filter(|_| check.count(Severity::Error) == 0);
        Ok(trouble.map_or(Exit::passing(job.pass), Exit::of))
    })
}
