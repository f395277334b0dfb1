//! `cowork rehash`

use crate::Context;
use crate::output::Exit;
use cowork_report::text::line;
use cowork_store::cassette::{VERSION, rehash};
use cowork_types::Result;
use serde_json::json;
use std::path::PathBuf;

const PARTLY_MIGRATED: Exit = Exit(4);

#[derive(clap::Args)]
pub struct Args {
    /// A folder of *.cassette.json files, or one of them
    #[arg(value_name = "DIR|CASSETTE")]
    target: PathBuf,
    /// The session file of a cassette that has moved
    #[arg(long, value_name = "FILE")]
    session: Option<PathBuf>,
    /// Say what would change, and write nothing
    #[arg(long)]
    dry_run: bool,
}

pub fn run(context: &Context, args: &Args) -> Result<Exit> {
    let (output, session) = (&context.output, args.session.as_deref());
    let (mut results, mut notes) = (Vec::new(), Vec::new());
    for file in super::cassettes(context, &args.target, session, true)? {
        let (action, reason) = match rehash::migrate(&file, session, args.dry_run, &context.settings, &mut notes) {
            Ok(true) => (
                "migrated",
                format!(
                    "its skills are unchanged, so it {} format {VERSION}",
                    if args.dry_run { "would move to" } else { "is now" }
                ),
            ),
            Ok(false) => ("skipped", format!("it is format {VERSION} or later")),
            Err(error) => ("error", error.message),
        };
        if !output.is_json {
            output.say(&line(&format!("{action:8} {}: {reason}", file.display())));
        }
        results.push(json!({"file": file.to_string_lossy(), "action": action, "reason": reason}));
    }
    output.notes(&notes);
    let [migrated, skipped, errors] = ["migrated", "skipped", "error"]
        .map(|action| results.iter().filter(|result| result["action"] == action).count());
    output.envelope(
        errors == 0,
        json!({"dryRun": args.dry_run, "migrated": migrated, "skipped": skipped, "errors": errors, "results": results}),
    );
    Ok(if errors > 0 && migrated > 0 { PARTLY_MIGRATED } else { Exit::passing(errors == 0) })
}
