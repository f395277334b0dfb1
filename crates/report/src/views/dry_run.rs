//! `run --dry-run`

use crate::text::line;
use cowork_types::json::name_of;
use cowork_types::scrub::Scrubber;
use cowork_types::text::excerpt;
use cowork_types::tier::{Lane, ModelSource};
use cowork_types::views::dry_run::{DryRun, PlanPreview};

const DESCRIPTION_CHARS: usize = 80;

pub fn text(dry_run: &DryRun, scrubber: &Scrubber) -> Vec<String> {
    dry_run.plans.iter().flat_map(plan).map(|text| line(&scrubber.text(&text))).collect()
}

fn model(plan: &PlanPreview) -> String {
    match (plan.model_source, &plan.outline.credential) {
        (ModelSource::Live, Some(name)) => {
            format!("live, {}, with {name}", plan.model.as_deref().unwrap_or("the agent's default"))
        }
        (ModelSource::Live, None) if plan.outline.uses_own_login => "live, with your own login to the agent".into(),
        (ModelSource::Live, None) => "live, and there is no credential, so a run would be refused".into(),
        (source, _) => format!("{}; no token is needed", name_of(source)),
    }
}

fn plan(plan: &PlanPreview) -> Vec<String> {
    let outline = &plan.outline;
    let mounts =
        outline.mounts.iter().map(|mount| format!("{} ({}) ← {}", mount.at, name_of(mount.mode), mount.source));
    let skills =
        outline.skills.iter().map(|skill| format!("{}  {}", skill.id, excerpt(&skill.description, DESCRIPTION_CHARS)));
    let argv = outline.argv.iter().map(|word| if word.contains('\n') { "<Cowork's prompt>" } else { word });
    let sections: [(&str, Vec<String>); 6] = [
        ("tier", vec![format!("{}; Desktop {}, agent {}", plan.fidelity, plan.baseline, plan.agent_version)]),
        ("model", vec![model(plan)]),
        ("mounts", std::iter::once(format!("{} (rw)", outline.outputs)).chain(mounts).collect()),
        ("skills", if outline.skills.is_empty() { vec!["none".into()] } else { skills.collect() }),
        ("network", vec![plan.allowlist.entries().join(" ")]),
        ("command", vec![Vec::from_iter(argv).join(" ")]),
    ];
    let lane = if plan.lane == Lane::Remote { " [remote]" } else { "" };
    let mut lines = vec![format!("scenario {}{lane}", plan.scenario)];
    for (title, rows) in sections {
        let titles = std::iter::once(title).chain(std::iter::repeat(""));
        lines.extend(titles.zip(rows).map(|(title, row)| format!("  {title:8} {row}")));
    }
    lines
}
