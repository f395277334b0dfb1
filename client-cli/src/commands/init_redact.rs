//! `cowork init-redact`

use crate::Context;
use crate::output::Exit;
use crate::terminal::{write_json, write_out};
use cowork_plan::fs::write_atomically;
use cowork_report::text::line;
use cowork_store::cassette::redact::Policy;
use cowork_types::file_names::REDACTION_POLICY;
use cowork_types::{Error, Result};
use serde_json::json;

pub fn run(context: &Context, force: bool) -> Result<Exit> {
    let path = context.settings.cwd.join(REDACTION_POLICY);
    if path.symlink_metadata().is_ok() && !force {
        return Err(Error::usage(format!("{} is there already", path.display())).hint("Pass --force to replace it."));
    }
    write_atomically(&path, &Policy::template())?;
    if context.output.is_json {
        write_json(&json!({"command": "init-redact", "ok": true, "path": path.to_string_lossy()}));
    } else {
        write_out(&line(&format!("wrote {}; add patterns for your own names and data", path.display())));
    }
    Ok(Exit::OK)
}
