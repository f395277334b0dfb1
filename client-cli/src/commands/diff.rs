//! `cowork diff`

use crate::Context;
use crate::output::Exit;
use crate::terminal::write_out;
use cowork_report::text::line;
use cowork_store::diff::baselines::{self, Entry};
use cowork_store::diff::{Side, runs};
use cowork_types::json::{Fields, merged};
use cowork_types::{Error, Result};
use serde_json::{Value, json};

#[derive(clap::Args)]
pub struct Args {
    /// A baseline, a cassette, or a run's id or folder
    a: String,
    /// Another. A baseline pairs only with a baseline
    b: String,
    /// For baselines: a Markdown list, with changes to comments only counted
    #[arg(long)]
    changelog: bool,
    /// Show one part. The exit code and the JSON cover all
    #[arg(long, default_value = "all", value_parser = ["tools", "transcript", "artifacts", "meta", "all"])]
    view: String,
    /// Do not mask ids, times and host paths
    #[arg(long)]
    no_normalize: bool,
}

fn show_baselines(entries: &[Entry], as_changelog: bool) {
    let (comments, shown): (Vec<_>, Vec<_>) = entries.iter().partition(|entry| as_changelog && entry.annotation);
    shown.iter().for_each(|entry| {
        write_out(&format!("{}{}", if as_changelog { "- " } else { "* " }, line(&entry.to_string())))
    });
    if !comments.is_empty() {
        write_out(&format!("- {} change(s) to comments", comments.len()));
    }
}

fn show_runs(payload: &Value, wanted: &str) {
    let views = &payload["views"];
    let call = |sign: char, row: &Value| Some(format!("{sign} {} {}", row.text("name")?, row.text("canon")?));
    let changed = |key| views.list(key).iter().filter(|op| op["op"] != "same");
    let files = [('+', "added"), ('-', "removed"), ('~', "changed")].into_iter().flat_map(|(sign, key)| {
        views["artifacts"].list(key).iter().filter_map(move |path| Some(format!("{sign} {}", path.as_str()?)))
    });
    let availability = payload.text("artifactsAvailability").filter(|word| *word != "both-available");
    let parts: [(_, Vec<_>); 4] = [
        ("tools", changed("tools").flat_map(|op| [call('-', &op["a"]), call('+', &op["b"])]).flatten().collect()),
        (
            "transcript",
            changed("transcript")
                .map(|op| {
                    format!("{} {}", if op["op"] == "added" { '+' } else { '-' }, op.text("text").unwrap_or_default())
                })
                .collect(),
        ),
        ("artifacts", files.chain(availability.map(|word| format!("not compared: {word}"))).collect()),
        (
            "meta",
            views
                .list("meta")
                .iter()
                .map(|fact| format!("{}: {} -> {}", fact.text("field").unwrap_or_default(), fact["from"], fact["to"]))
                .collect(),
        ),
    ];
    for (name, lines) in parts.iter().filter(|(name, lines)| !lines.is_empty() && [*name, "all"].contains(&wanted)) {
        write_out(&format!("{name}:"));
        lines.iter().for_each(|text| write_out(&format!("  {}", line(text))));
    }
}

pub fn run(context: &Context, args: &Args) -> Result<Exit> {
    let (output, mut notes) = (&context.output, Vec::new());
    let sides =
        (Side::open(&args.a, &context.settings, &mut notes)?, Side::open(&args.b, &context.settings, &mut notes)?);
    output.notes(&notes);
    let payload = match sides {
        (Side::Baseline(a), Side::Baseline(b)) => {
            let entries = baselines::compare(&a, &b);
            if !output.is_json {
                show_baselines(&entries, args.changelog);
            }
            json!({"kind": "baseline", "identical": entries.is_empty(), "entries": entries})
        }
        (Side::Recording(_), Side::Recording(_)) if args.changelog => {
            return Err(Error::usage("--changelog is for two baselines"));
        }
        (Side::Recording(a), Side::Recording(b)) => {
            let payload = runs::compare(&a, &b, !args.no_normalize);
            if !output.is_json {
                show_runs(&payload, &args.view);
            }
            payload
        }
        _ => {
            return Err(Error::usage(format!(
                "one of {} and {} is a baseline, and the other is a run or a cassette",
                args.a, args.b
            )));
        }
    };
    let is_same = payload["identical"] == true;
    if !output.is_json {
        write_out(match (is_same, payload["transcriptDiffers"] == true) {
            (true, true) => "identical, apart from the model's words",
            (true, false) => "identical",
            (false, _) => "different",
        });
    }
    output.envelope(is_same, merged([json!({"a": args.a, "b": args.b}), payload]));
    Ok(Exit::passing(is_same))
}
