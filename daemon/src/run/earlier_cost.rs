//! A newer agent resumes a session with the cost of its earlier turns, which each later turn would then count again.

use super::Run;
use cap_std::fs::{Dir, OpenOptions};
use cowork_types::error::Context;
use cowork_types::settings::Var;
use cowork_types::{Result, json};
use serde_json::Value;
use std::io::{self, BufRead, BufReader, Read, Write};
use std::path::Path;

const MAX_TRANSCRIPT_BYTES: u64 = 1 << 30;

/// Ends the session's transcript with a record of no cost, since the agent goes on from the last one.
pub fn reset(run: &Run) -> Result<()> {
    let (Some(pinned), settings) = (&run.pinned, &run.spec.settings) else { return Ok(()) };
    let config = match run.plan.tier.runs_on_host() {
        true if run.plan.keeps_own_config => {
            settings.path(settings.get(Var::ClaudeConfigDir).unwrap_or("~/.claude"), &settings.cwd)?
        }
        _ => super::stage::config_dir(run),
    };
    let [_, session] = &pinned.args;
    // The skill could write here, so no link is followed out of the folder.
    let projects =
        Dir::open_ambient_dir(&config, cap_std::ambient_authority()).and_then(|dir| dir.open_dir("projects"));
    let Ok(projects) = projects else { return Ok(()) };
    for folder in projects.entries().into_iter().flatten().flatten() {
        let transcript = Path::new(&folder.file_name()).join(format!("{session}.jsonl"));
        if projects.symlink_metadata(&transcript).is_ok_and(|file| file.is_file()) {
            append_zero(&projects, &transcript).cannot_path("write", &config.join("projects").join(&transcript))?;
        }
    }
    Ok(())
}

fn append_zero(projects: &Dir, transcript: &Path) -> io::Result<()> {
    let mut file = projects.open_with(transcript, OpenOptions::new().read(true).append(true))?;
    let lines = BufReader::new((&file).take(MAX_TRANSCRIPT_BYTES)).split(b'\n').map_while(io::Result::ok);
    let records = lines.filter_map(|line| json::parse::<Value>(&String::from_utf8_lossy(&line)).ok());
    let Some(mut record) = records.filter(|record| record["type"] == "cost-state").last() else { return Ok(()) };
    for (name, value) in record.as_object_mut().into_iter().flatten() {
        match name.as_str() {
            "modelUsage" => *value = Value::Object(Default::default()),
            total if total.starts_with("total") && value.is_number() => *value = 0.into(),
            _ => {}
        }
    }
    // An agent that was killed may have left half a line.
    file.write_all(format!("\n{record}\n").as_bytes())
}
