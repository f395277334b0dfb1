//! `cowork verify-cassettes`

use crate::Context;
use crate::output::{Exit, Output};
use cowork_plan::fs::{MAX_CONFIG_BYTES, read_text};
use cowork_report::text::Colour;
use cowork_report::text::line;
use cowork_store::cassette::privacy::{Allowed, Class};
use cowork_store::cassette::staleness::Checker;
use cowork_store::cassette::verify::{Coverage, Report, Verifier};
use cowork_types::Result;
use cowork_types::json::{name_of, present};
use cowork_types::text::excerpt;
use serde_json::json;
use std::path::PathBuf;

const UNVERIFIED: Exit = Exit(3);
const FINDINGS_SHOWN: usize = 20;

#[derive(clap::Args)]
pub struct Args {
    /// A cassette, or a folder of *.cassette.json files
    #[arg(value_name = "CASSETTE|DIR")]
    target: PathBuf,
    /// Do not scan for private data
    #[arg(long, conflicts_with = "skip_staleness")]
    skip_privacy: bool,
    /// Do not compare with the skills and session on disk
    #[arg(long, conflicts_with = "session")]
    skip_staleness: bool,
    /// Do not compare with the scenario on disk
    #[arg(long)]
    skip_scenario_drift: bool,
    /// Show how much room each numeric bound has left
    #[arg(long)]
    margins: bool,
    /// Excuse findings of any class whose whole sample matches; repeatable, as are the next six
    #[arg(long, value_name = "REGEX")]
    allow: Vec<String>,
    #[arg(long, value_name = "REGEX")]
    allow_domain: Vec<String>,
    #[arg(long, value_name = "REGEX")]
    allow_email: Vec<String>,
    #[arg(long, value_name = "REGEX")]
    allow_path: Vec<String>,
    #[arg(long, value_name = "REGEX")]
    allow_machine_inventory: Vec<String>,
    #[arg(long, value_name = "REGEX")]
    allow_host_inventory: Vec<String>,
    /// Patterns for --allow, one to a line
    #[arg(long, value_name = "FILE")]
    allow_patterns_file: Vec<PathBuf>,
    /// The session file of a cassette that has moved
    #[arg(long, value_name = "FILE")]
    session: Option<PathBuf>,
    /// A folder with no cassette is no error
    #[arg(long)]
    allow_empty: bool,
    /// Show only the cassettes that are not clean
    #[arg(long, short)]
    quiet: bool,
    /// Show every finding
    #[arg(long)]
    verbose: bool,
}

impl Args {
    fn allowed(&self) -> Result<Allowed> {
        let mut allowed = Allowed::default();
        for (class, sources) in [
            (None, &self.allow),
            (Some(Class::Domain), &self.allow_domain),
            (Some(Class::Email), &self.allow_email),
            (Some(Class::Path), &self.allow_path),
            (Some(Class::MachineInventory), &self.allow_machine_inventory),
            (Some(Class::HostInventory), &self.allow_host_inventory),
        ] {
            sources.iter().try_for_each(|source| allowed.add(class, source))?;
        }
        for file in &self.allow_patterns_file {
            let text = read_text(file, "the patterns file", MAX_CONFIG_BYTES)?;
            text.lines()
                .map(str::trim)
                .filter(|line| !line.is_empty() && !line.starts_with('#'))
                .try_for_each(|source| allowed.add(None, source))?;
        }
        Ok(allowed)
    }
}

pub fn run(context: &Context, args: &Args) -> Result<Exit> {
    let (output, settings, session) = (&context.output, &context.settings, args.session.as_deref());
    let coverage = Coverage {
        privacy: !args.skip_privacy,
        staleness: !args.skip_staleness,
        scenario_drift: !args.skip_scenario_drift,
    };
    let mut verifier =
        Verifier { coverage, allowed: args.allowed()?, checker: Checker::new(settings, session), settings };
    let files = super::cassettes(context, &args.target, session, args.allow_empty)?;
    let reports: Vec<_> = files.iter().map(|file| verifier.verify(file)).collect();
    output.notes(&verifier.checker.notes);
    let exit = match reports.iter().any(Report::has_problem) {
        false if reports.iter().any(Report::is_unverified) => UNVERIFIED,
        has_problem => Exit::passing(!has_problem),
    };
    if !output.is_json {
        reports.iter().for_each(|report| show(output, report, args));
        output.say(&format!(
            "{} of {} cassette(s) clean",
            reports.iter().filter(|report| !report.has_problem() && !report.is_unverified()).count(),
            reports.len()
        ));
    }
    let measured = reports.iter().filter(|report| !report.margins.is_empty() || report.error.is_some());
    let margins: Vec<_> = measured
        .map(|report| present(json!({"file": report.file, "rows": report.margins, "error": report.error})))
        .collect();
    let mut payload =
        present(json!({"coverage": coverage, "results": reports, "margins": args.margins.then_some(margins)}));
    output.scrubber.value(&mut payload);
    output.envelope(exit == Exit::OK, payload);
    Ok(exit)
}

fn show(output: &Output, report: &Report, args: &Args) {
    let (colour, word) = match (report.has_problem(), report.is_unverified()) {
        (true, _) => (Colour::Red, "FAIL"),
        (_, true) => (Colour::Yellow, "UNVERIFIED"),
        _ if args.quiet && !args.margins => return,
        _ => (Colour::Green, "OK"),
    };
    output.say(&format!("{} {}", output.style.paint(colour, word), line(&report.file)));
    let say = |kind: &str, text: &str| output.say(&line(&output.scrubber.text(&format!("  [{kind}] {text}"))));
    let shown = if args.verbose { usize::MAX } else { FINDINGS_SHOWN };
    for finding in report.findings.iter().take(shown) {
        say(&name_of(finding.class), &format!("{}: {}", finding.place, excerpt(&finding.sample, 200)));
    }
    if report.findings.len() > shown {
        say("…", &format!("{} more; --verbose shows them all", report.findings.len() - shown));
    }
    let lists = [
        ("stale", &report.staleness),
        ("scenario-drift", &report.scenario_drift),
        ("unverifiable", &report.unverifiable),
        ("version", &report.version),
        ("note", &report.notes),
    ];
    lists.iter().for_each(|(kind, texts)| texts.iter().for_each(|text| say(kind, text)));
    report.error.iter().for_each(|text| say("error", text));
    for row in report.margins.iter().filter(|_| args.margins) {
        let margin = row
            .margin
            .map_or((if row.recorded.is_null() { "unknown" } else { "∞" }).into(), |margin| format!("{margin:.2}×"));
        say("margin", &format!("{}: {} recorded, {} allowed, {margin}", row.key, row.recorded, row.budget));
    }
}
