use crate::v1;
use crate::v1::inspect_response::{Artifacts, artifacts};
use cowork_types::Error;
use cowork_types::views::inspect::{Artifact, Inspection};

impl From<Inspection> for v1::InspectResponse {
    fn from(Inspection { facts, artifacts }: Inspection) -> Self {
        let file = |Artifact { path, bytes, preview }| artifacts::File {
            path,
            bytes: bytes.unwrap_or_default(),
            preview_json: preview.map(|preview| preview.to_string()),
        };
        Self {
            scenario: facts.scenario.unwrap_or_default(),
            fidelity: facts.fidelity.unwrap_or_default(),
            result: facts.result.unwrap_or_default(),
            label: facts.run_label,
            skill_hash: facts.skill_hash,
            partial: facts.partial.unwrap_or_default(),
            unanswered_gate: facts
                .unanswered_gate
                .map(|gate| Error { hint: gate.hint, ..Error::unanswered(gate.message) }.into()),
            duration_ms: facts.duration_ms,
            cost_usd: facts.cost_usd,
            work_dir_available: facts.work_dir_available,
            artifacts: facts.artifacts_recorded.then(|| Artifacts { files: artifacts.into_iter().map(file).collect() }),
            notes: Vec::new(),
        }
    }
}
