//! `cowork sync`

use crate::Context;
use crate::connection::{block_on, caller, connect, refused};
use crate::output::Exit;
use cowork_plan::fs::write_atomically;
use cowork_report::text::line;
use cowork_sdk::v1;
use cowork_store::diff::baselines;
use cowork_types::error::Context as _;
use cowork_types::json::{self, Fields};
use cowork_types::{Category, Error, Note, Result};
use serde_json::{Value, json};
use std::path::{Path, PathBuf};

#[derive(clap::Args)]
pub struct Args {
    /// Show what would change against `latest`, and write nothing
    #[arg(long)]
    diff: bool,
    /// Write all that could be read; what could not be explained keeps its old value
    #[arg(long, visible_alias = "allow-empty")]
    force: bool,
    /// Take the baseline from a file of cowork-harness, and not from Desktop
    #[arg(long, value_name = "FILE", conflicts_with_all = ["force", "app", "support"])]
    import: Option<PathBuf>,
    /// Claude Desktop [default: /Applications/Claude.app]
    #[arg(long, value_name = "DIR")]
    app: Option<String>,
    /// Its data [default: ~/Library/Application Support/Claude]
    #[arg(long, value_name = "DIR")]
    support: Option<String>,
}

pub fn run(context: &Context, args: Args) -> Result<Exit> {
    if let Some(file) = &args.import {
        return import(context, file, args.diff);
    }
    if !cfg!(target_os = "macos") && args.app.is_none() {
        return Err(Error::usage("sync reads Claude Desktop for macOS")
            .hint("Pass --app and --support, with copies of its two folders, or --import with a baseline file."));
    }
    match sync(context, args) {
        Err(error) if error.category == Category::Runtime => {
            context.output.failure(&error);
            Ok(Exit::FAILED)
        }
        outcome => outcome,
    }
}

fn import(context: &Context, file: &Path, only_shows: bool) -> Result<Exit> {
    let imported = cowork_plan::baselines::import::import(&context.settings.absolute(file))?;
    context.output.notes(&imported.notes);
    if !imported.unused.is_empty() {
        context.output.say("cowork does not act on these fields, and leaves them out:");
        imported.unused.iter().for_each(|field| context.output.say(&line(&format!("- {field}"))));
    }
    save(context, &imported.document, only_shows, json!({"deltas": [], "unused": Vec::from_iter(imported.unused)}))
}

fn sync(context: &Context, Args { diff: only_shows, force, app, support, .. }: Args) -> Result<Exit> {
    let (output, request) = (&context.output, v1::DeriveBaselineRequest { caller: caller(context)?, app, support });
    let draft = block_on(async { connect(context).await?.setup().derive_baseline(request).await.map_err(refused) })?
        .into_inner();
    draft.notes.into_iter().for_each(|note| output.note(&Note::from(note)));
    if !draft.deltas.is_empty() && !force && !only_shows {
        let deltas: String = draft.deltas.iter().map(|delta| format!("- {delta}\n")).collect();
        return Err(Error::runtime(
            "this Desktop has changed in ways that sync cannot explain, so nothing was written",
        )
        .hint(format!("{deltas}Update cowork, or pass --force to keep the old values for these.")));
    }
    draft.deltas.iter().for_each(|delta| output.note(&Note::Warning(delta.clone())));
    let derived: Value = json::parse(&draft.baseline_json).cannot("read the new baseline")?;
    save(context, &derived, only_shows, json!({"deltas": draft.deltas}))
}

fn save(context: &Context, document: &Value, only_shows: bool, facts: Value) -> Result<Exit> {
    let (output, settings) = (&context.output, &context.settings);
    let entries = baselines::compare(&cowork_plan::baselines::document("latest", settings)?, document);
    let (folder, name) =
        (settings.baselines_dir()?, format!("desktop-{}", document.text("appVersion").unwrap_or_default()));
    let path = folder.join(format!("{name}.json"));
    if only_shows {
        entries.iter().for_each(|entry| output.say(&line(&entry.to_string())));
        output.say(&format!("{} change(s) against latest", entries.len()));
    } else {
        std::fs::create_dir_all(&folder).cannot_path("create", &folder)?;
        write_atomically(&path, &format!("{document:#}\n"))?;
        output.say(&format!("wrote {}", line(&path.to_string_lossy())));
        let latest = cowork_plan::baselines::find("latest", settings)?.name;
        if latest != name {
            output.say(&line(&format!("latest is still {latest}; to use this baseline, write `baseline: {name}`")));
        }
    }
    let path = (!only_shows).then(|| path.to_string_lossy());
    output.envelope(true, json::merged([json!({"path": path, "entries": entries}), facts]));
    Ok(Exit::OK)
}
