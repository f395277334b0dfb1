//! Pinned sessions: whose a run dir is, and how its next turn starts.

use super::Pin;
use cowork_plan::Plan;
use cowork_plan::fs::write_atomically;
use cowork_plan::scenario_file::ScenarioFile;
use cowork_store::run_dir::{RunDir, layout};
use cowork_types::error::Context;
use cowork_types::json::Fields;
use cowork_types::settings::{Settings, Var};
use cowork_types::text::{sha256_hex, stored_order};
use cowork_types::{Error, Result, file_names};
use serde_json::{Value, json};

const MANIFEST: &str = "session.json";

pub struct Pinned {
    pub turn: u64,
    /// The flag that tells the agent which of its sessions this is, and its value.
    pub args: [String; 2],
    origin: Value,
    /// Only a first turn writes one.
    manifest: Option<Value>,
}

/// The real paths of all that a session is made from, by which two projects' sessions are told apart.
fn sources(file: &ScenarioFile, settings: &Settings) -> Result<Vec<String>> {
    let (session, base) = file.session(settings)?;
    let inputs = session.uploads.iter().chain(session.folders.iter().map(|folder| &folder.from));
    let written = session.skill_sources().chain(inputs.map(|path| &**path));
    let paths = written.filter_map(|path| settings.path(path, &base).ok()).chain(file.session_file(settings)?);
    let mut sources: Vec<_> =
        paths.map(|path| path.canonicalize().unwrap_or(path).to_string_lossy().into_owned()).collect();
    sources.sort_by(|a, b| stored_order(a, b));
    sources.dedup();
    Ok(sources)
}

impl Pinned {
    /// Starting a session again removes its earlier run dir, so this comes after every other refusal.
    pub fn open(pin: &Pin, dir: &RunDir, file: &ScenarioFile, plan: &Plan, settings: &Settings) -> Result<Self> {
        let (sources, earlier, id) = (sources(file, settings)?, dir.json(file_names::ORIGIN), &pin.id);
        let key = sha256_hex(sources.join("\n"))[..16].to_owned();
        let is_ours = !sources.is_empty() && earlier["originKey"] == key;
        let foreign = || {
            let owner = earlier.text("sourceHint").unwrap_or("another project");
            Error::usage(format!(
                "the session {id}, in {}, cannot be shown to be this one's: it was made from {owner}",
                dir.0.display()
            ))
        };
        let origin = json!({"originKey": key, "sourceHint": sources.first(), "createdAt": crate::timestamp()});
        let cloud = plan.cloud.as_ref().map(|cloud| cloud.uploads_seen);
        if !pin.resumes {
            if dir.0.exists() && !is_ours {
                return Err(foreign().hint("Use another --session-id, or remove that folder."));
            } else if dir.0.exists() && !pin.replaces {
                return Err(Error::usage(format!(
                    "the session {id} exists, and starting it again would delete its files in {}",
                    dir.0.display()
                ))
                .hint("Add --resume to continue it, or --force to replace it, or use another --session-id."));
            } else if dir.0.exists() {
                std::fs::remove_dir_all(&dir.0).cannot_path("remove the earlier", &dir.0)?;
            }
            let agent_session = uuid::Uuid::new_v4().to_string();
            let manifest = json!({
                "sessionId": id, "agentSessionId": agent_session, "fidelity": plan.tier, "createdAt": crate::timestamp(),
                "scenario": plan.scenario.name, "prompt": plan.scenario.prompt, "cloud": cloud,
            });
            let manifest = cowork_types::json::present(manifest);
            return Ok(Self {
                turn: 1,
                args: ["--session-id".into(), agent_session],
                origin,
                manifest: Some(manifest),
            });
        }
        layout::require_current(dir)?;
        let manifest = dir.json(MANIFEST);
        let Some(agent_session) = manifest.string("agentSessionId").filter(|id| uuid::Uuid::try_parse(id).is_ok())
        else {
            return Err(Error::usage(format!("there is no session {id} to resume in {}", dir.0.display()))
                .hint(format!("Start it first, with --session-id {id} and the same skill.")));
        };
        if !is_ours && !settings.is(Var::AllowForeignResume, "1") {
            return Err(foreign().hint(format!(
                "Name the same skills, uploads and folders as before, or set {}=1.",
                Var::AllowForeignResume.name()
            )));
        } else if let Some(tier) = manifest.text("fidelity").filter(|tier| *tier != plan.tier.to_string()) {
            return Err(Error::usage(format!(
                "the session {id} ran at {tier}, so it cannot be resumed at {}",
                plan.tier
            )));
        } else if manifest.text("cloud") != cloud {
            let then = manifest.text("cloud").map(|day| format!("on the cloud lane, with `cloud.uploads: {day}`"));
            let then = then.unwrap_or("with a local session's paths".into());
            return Err(Error::usage(format!("the session {id} ran {then}, and can be resumed only so")));
        }
        let finished = layout::turns(dir).into_iter().rfind(|turn| dir.turn(*turn).join(file_names::RUN_LOG).exists());
        let turn = finished.map_or(1, |last| last + 1);
        Ok(Self { turn, args: ["--resume".into(), agent_session], origin, manifest: None })
    }

    pub fn write(&self, dir: &RunDir, scrubber: &cowork_types::scrub::Scrubber) -> Result<()> {
        write_atomically(&dir.join(file_names::ORIGIN), &self.origin.to_string())?;
        let Some(mut manifest) = self.manifest.clone() else { return Ok(()) };
        scrubber.value(&mut manifest);
        write_atomically(&dir.join(MANIFEST), &format!("{manifest:#}"))
    }
}
