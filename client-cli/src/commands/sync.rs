//! `cowork sync`

use crate::Context;
use crate::connection::{block_on, caller, connect, note_of, refused};
use crate::output::Exit;
use crate::terminal::line;
use cowork_core::error::Context as _;
use cowork_core::json::{self, Fields};
use cowork_core::text::write_atomically;
use cowork_core::{Category, Error, Note, Result, baseline, diff};
use cowork_sdk::v1;
use serde_json::{Value, json};

#[derive(clap::Args)]
pub struct Args {
    /// Show what would change against `latest`, and write nothing
    #[arg(long)]
    diff: bool,
    /// Write it despite what could not be explained; that keeps its old value
    #[arg(long, visible_alias = "allow-empty")]
    force: bool,
    /// Claude Desktop [default: /Applications/Claude.app]
    #[arg(long, value_name = "DIR")]
    app: Option<String>,
    /// Its data [default: ~/Library/Application Support/Claude]
    #[arg(long, value_name = "DIR")]
    support: Option<String>,
}

pub fn run(context: &Context, args: Args) -> Result<Exit> {
    if !cfg!(target_os = "macos") && args.app.is_none() {
        return Err(Error::usage("sync reads Claude Desktop for macOS")
            .hint("Pass --app and --support, with copies of its two folders."));
    }
    match sync(context, args) {
        Err(error) if error.category == Category::Runtime => {
            context.output.failure(&error);
            Ok(Exit::FAILED)
        }
        outcome => outcome,
    }
}

fn sync(context: &Context, Args { diff: only_shows, force, app, support }: Args) -> Result<Exit> {
    let (output, request) = (&context.output, v1::DeriveBaselineRequest { caller: caller(context)?, app, support });
    let draft = block_on(async { connect(context).await?.setup().derive_baseline(request).await.map_err(refused) })?
        .into_inner();
    draft.notes.into_iter().for_each(|note| output.note(&note_of(note)));
    if !draft.deltas.is_empty() && !force && !only_shows {
        let deltas: String = draft.deltas.iter().map(|delta| format!("- {delta}\n")).collect();
        return Err(Error::runtime(
            "this Desktop has changed in ways that sync cannot explain, so nothing was written",
        )
        .hint(format!("{deltas}Update cowork, or pass --force to keep the old values for these.")));
    }
    draft.deltas.iter().for_each(|delta| output.note(&Note::Warning(delta.clone())));
    let derived: Value = json::parse(&draft.baseline_json).cannot("read the new baseline")?;
    let entries = diff::baselines::compare(&baseline::document("latest", &context.settings)?, &derived);
    let folder = context.settings.baselines_dir()?;
    let path = folder.join(format!("desktop-{}.json", derived.text("appVersion").unwrap_or_default()));
    if only_shows {
        entries.iter().for_each(|entry| output.say(&line(&entry.to_string())));
        output.say(&format!("{} change(s) against latest", entries.len()));
    } else {
        std::fs::create_dir_all(&folder).cannot_path("create", &folder)?;
        write_atomically(&path, &format!("{derived:#}\n"))?;
        output.say(&format!("wrote {}", line(&path.to_string_lossy())));
    }
    output.envelope(
        true,
        json!({"path": (!only_shows).then(|| path.to_string_lossy()), "entries": entries, "deltas": draft.deltas}),
    );
    Ok(Exit::OK)
}
