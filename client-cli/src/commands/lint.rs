//! `cowork lint`, `lint-skill` and `resolve-agent-types`

use crate::Context;
use crate::output::Exit;
use crate::terminal::write_err;
use crate::terminal::{write_out, write_pretty_json};
use crate::views::one_of;
use cowork_analyze::{Unsaved, lint, skill};
use cowork_report::github;
use cowork_report::text::line;
use cowork_report::views::lint::text;
use cowork_types::Result;
use cowork_types::views::lint::{Lint, Severity, Waivers};
use std::path::PathBuf;

const SEVERITIES: [(&str, Severity); 3] =
    [("ERROR", Severity::Error), ("WARN", Severity::Warn), ("INFO", Severity::Info)];

#[derive(clap::Args)]
pub struct Args {
    /// Files, or folders of them
    #[arg(required = true)]
    paths: Vec<PathBuf>,
    /// Print the findings as a bare JSON array
    #[arg(long)]
    json: bool,
    /// Fail on warnings too and, with `lint`, on all that is shown
    #[arg(long)]
    strict: bool,
}

#[derive(clap::Args)]
pub struct WaiverArgs {
    /// Waive this rule's findings, or those in the files that the glob names; repeatable
    #[arg(long, value_name = "RULE[=GLOB]")]
    pub ignore_rule: Vec<String>,
    /// Waive what this file lists, as entries with `rule`, `file`, `reason` and perhaps `match`
    #[arg(long, value_name = "FILE")]
    pub suppressions: Option<PathBuf>,
}

#[derive(clap::Args)]
pub struct SkillArgs {
    #[command(flatten)]
    shared: Args,
    #[command(flatten)]
    waivers: WaiverArgs,
}

#[derive(clap::Args)]
pub struct ScenarioArgs {
    #[command(flatten)]
    shared: Args,
    /// Leave out what is milder
    #[arg(long, value_name = "SEVERITY", default_value = "INFO", value_parser = one_of(SEVERITIES))]
    min_severity: Severity,
}

#[derive(clap::Args)]
pub struct TypesArgs {
    /// The plugin's folder
    plugin: PathBuf,
    /// Print a JSON array
    #[arg(long)]
    json: bool,
}

fn report(context: &Context, args: &Args, lint: &Lint, strictest: Severity) -> Exit {
    let is_clean = lint.is_milder_than(if args.strict { strictest } else { Severity::Error });
    if github::is_watching(&context.settings) {
        lint.findings.iter().for_each(|finding| write_err(&github::of_finding(finding, &context.settings)));
    }
    if args.json && !context.output.is_json {
        write_pretty_json(&lint.findings);
        return Exit::passing(is_clean);
    }
    context.output.print_view(is_clean, lint, text)
}

pub fn scenarios(context: &Context, args: &ScenarioArgs) -> Result<Exit> {
    let mut lint = lint::scenarios(&args.shared.paths, &Unsaved::default(), &context.settings)?;
    lint.findings.retain(|finding| finding.severity <= args.min_severity);
    Ok(report(context, &args.shared, &lint, Severity::Info))
}

pub fn skills(context: &Context, SkillArgs { shared, waivers }: &SkillArgs) -> Result<Exit> {
    let waivers = Waivers { rules: waivers.ignore_rule.clone(), file: waivers.suppressions.clone() };
    let lint = skill::lint(&shared.paths, &Unsaved::default(), &waivers, &context.settings)?;
    Ok(report(context, shared, &lint, Severity::Warn))
}

pub fn agent_types(context: &Context, args: &TypesArgs) -> Exit {
    let types = skill::agent_types(&args.plugin, &context.settings);
    match args.json || context.output.is_json {
        true => write_pretty_json(&types),
        false => types.iter().for_each(|name| write_out(&line(name))),
    }
    Exit::OK
}
