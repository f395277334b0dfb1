//! `cowork lint`, `lint-skill` and `resolve-agent-types`

use crate::Context;
use crate::output::Exit;
use crate::terminal::write_err;
use crate::terminal::{write_out, write_pretty_json};
use cowork_analyze::{Finding, Severity, lint, skill};
use cowork_report::github::{self, Annotation};
use cowork_report::text::line;
use cowork_types::Result;
use serde_json::json;
use std::path::PathBuf;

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
pub struct ScenarioArgs {
    #[command(flatten)]
    shared: Args,
    /// Leave out what is milder
    #[arg(long, value_name = "SEVERITY", default_value = "INFO", value_parser = ["ERROR", "WARN", "INFO"])]
    min_severity: String,
}

#[derive(clap::Args)]
pub struct TypesArgs {
    /// The plugin's folder
    plugin: PathBuf,
    /// Print a JSON array
    #[arg(long)]
    json: bool,
}

fn report(context: &Context, args: &Args, mut findings: Vec<Finding>, strictest: Severity) -> Exit {
    findings.sort_by(|a, b| (&a.file, a.severity, a.line).cmp(&(&b.file, b.severity, b.line)));
    let is_clean =
        findings.iter().all(|finding| finding.severity > if args.strict { strictest } else { Severity::Error });
    for Finding { severity, rule, message, fix, file, line, .. } in
        findings.iter().filter(|_| github::is_watching(&context.settings))
    {
        let (level, message) = (["error", "warning", "notice"][*severity as usize], format!("{message}\n{fix}"));
        write_err(
            &Annotation { level, file: Some(file.as_ref()), line: *line, title: rule, message: &message }
                .render(&context.settings),
        );
    }
    if context.output.is_json {
        context.output.envelope(is_clean, json!({"findings": findings}));
    } else if args.json {
        write_pretty_json(&json!(findings));
    } else {
        let describe = |finding: &Finding| {
            let place: String =
                [finding.line, finding.column].iter().flatten().map(|number| format!(":{number}")).collect();
            let (mark, rule) = (["✗ ERROR", "⚠ WARN", "ℹ INFO"][finding.severity as usize], finding.rule);
            format!(
                "{mark} [{rule}] {}{place}\n    - {}\n    fix: {}\n",
                line(&finding.file),
                line(&finding.message),
                line(&finding.fix)
            )
        };
        let [errors, warnings, notes] = [Severity::Error, Severity::Warn, Severity::Info]
            .map(|level| findings.iter().filter(|finding| finding.severity == level).count());
        write_out(&format!(
            "{}{errors} error(s), {warnings} warning(s), {notes} note(s)",
            findings.iter().map(describe).collect::<String>()
        ));
    }
    Exit::passing(is_clean)
}

pub fn scenarios(context: &Context, args: &ScenarioArgs) -> Result<Exit> {
    let floor = match args.min_severity.as_str() {
        "ERROR" => Severity::Error,
        "WARN" => Severity::Warn,
        _ => Severity::Info,
    };
    let findings =
        lint::scenarios(&args.shared.paths, &context.settings)?.into_iter().filter(|finding| finding.severity <= floor);
    Ok(report(context, &args.shared, findings.collect(), Severity::Info))
}

pub fn skills(context: &Context, args: &Args) -> Exit {
    report(context, args, skill::lint(&args.paths, &context.settings), Severity::Warn)
}

pub fn agent_types(context: &Context, args: &TypesArgs) -> Exit {
    let types = skill::agent_types(&args.plugin);
    match args.json || context.output.is_json {
        true => write_pretty_json(&json!(types)),
        false => types.iter().for_each(|name| write_out(&line(name))),
    }
    Exit::OK
}
