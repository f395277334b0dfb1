//! `cowork run --dry-run`: the plan, with every path resolved.

use crate::Context;
use crate::output::Exit;
use crate::terminal::write_out;
use cowork_plan::Plan;
use cowork_plan::launch::Launch;
use cowork_plan::launch::options::LaunchContext;
use cowork_report::text::line;
use cowork_types::json::name_of;
use cowork_types::text::excerpt;
use cowork_types::tier::ModelSource;
use cowork_types::{Note, Result};
use serde_json::{Value, json};

pub fn show(context: &Context, plans: &[Plan]) -> Result<Exit> {
    let (settings, id) = (&context.settings, "local_dryrun");
    let credential = context.settings.model_access().map(|kind| kind.name());
    let mut described = Vec::new();
    for plan in plans {
        plan.notes.iter().for_each(|note| context.output.note(note));
        let run_dir =
            settings.runs_root().unwrap_or_default().join(cowork_types::file_names::slug(&plan.scenario.name)).join(id);
        let launch = plan.launch(&LaunchContext::new(id, &run_dir, jiff::Zoned::now(), settings), settings);
        if let Some(refusal) = credential.and_then(|_| plan.check_credential(settings).err()) {
            context.output.note(&Note::Warning(format!("a run would be refused: {refusal}")));
        }
        if context.output.is_json {
            described.push(as_json(plan, &launch, credential));
        } else {
            as_text(plan, &launch, credential)
                .iter()
                .for_each(|text| write_out(&line(&context.output.scrubber.text(text))));
        }
    }
    described.iter_mut().for_each(|plan| context.output.scrubber.value(plan));
    context.output.envelope(true, json!({"dryRun": true, "plans": described}));
    Ok(Exit::OK)
}

fn as_json(plan: &Plan, launch: &Launch, credential: Option<&str>) -> Value {
    json!({
        "scenario": plan.scenario.name,
        "fidelity": plan.tier,
        "baseline": plan.baseline.app_version,
        "agentVersion": plan.baseline.agent_version,
        "modelSource": plan.model_source(),
        "model": plan.model,
        "token": credential.is_some(),
        "prompt": plan.scenario.prompt,
        "mounts": plan.mounts,
        "plugins": plan.catalog.plugins,
        "skills": plan.catalog.skills,
        "allowlist": plan.allowlist,
        "settings": plan.agent_settings,
        "launch": launch,
    })
}

fn as_text(plan: &Plan, launch: &Launch, credential: Option<&str>) -> Vec<String> {
    let model = match (plan.model_source(), credential) {
        (ModelSource::Live, Some(name)) => {
            format!("live, {}, with {name}", plan.model.as_deref().unwrap_or("the agent's default"))
        }
        (ModelSource::Live, None) if plan.keeps_own_config => "live, with your own login to the agent".into(),
        (ModelSource::Live, None) => "live, and there is no credential, so a run would be refused".into(),
        (source, _) => format!("{}; no token is needed", name_of(source)),
    };
    let mounts = plan
        .mounts
        .iter()
        .map(|mount| format!("mnt/{} ({}) ← {}", mount.at, name_of(mount.mode), mount.source.display()));
    let skills = plan.catalog.skills.iter().map(|skill| format!("{}  {}", skill.id, excerpt(&skill.description, 80)));
    let argv: Vec<_> =
        launch.argv.iter().map(|word| if word.contains('\n') { "<Cowork's prompt>" } else { word }).collect();
    let sections: [(&str, Vec<String>); 6] = [
        (
            "tier",
            vec![format!(
                "{}; Desktop {}, agent {}",
                plan.tier, plan.baseline.app_version, plan.baseline.agent_version
            )],
        ),
        ("model", vec![model]),
        ("mounts", std::iter::once("mnt/outputs (rw)".into()).chain(mounts).collect()),
        ("skills", if plan.catalog.skills.is_empty() { vec!["none".into()] } else { skills.collect() }),
        ("network", vec![plan.allowlist.entries().join(" ")]),
        ("command", vec![argv.join(" ")]),
    ];
    let rows = sections.into_iter().flat_map(|(title, rows)| {
        rows.into_iter()
            .enumerate()
            .map(move |(index, row)| format!("  {:8} {row}", if index == 0 { title } else { "" }))
    });
    std::iter::once(format!("scenario {}", plan.scenario.name)).chain(rows).collect()
}
