//! `inspect`

use super::{cell, quoted};
use crate::text::line;
use cowork_types::json::to_value;
use cowork_types::text::excerpt;
use cowork_types::views::inspect::{Artifact, Inspection};

const PREVIEW_CHARS: usize = 1000;

pub fn text(inspection: &Inspection) -> Vec<String> {
    let facts = to_value(&inspection.facts);
    let facts = facts.as_object().into_iter().flatten().map(|(name, fact)| format!("{name}: {}", cell(fact)));
    facts.chain(inspection.artifacts.iter().map(artifact)).collect()
}

fn artifact(artifact: &Artifact) -> String {
    let preview = artifact.preview.as_ref().map(|preview| excerpt(&preview.to_string(), PREVIEW_CHARS));
    format!("* {} ({} bytes){}", line(&artifact.path), cell(artifact.bytes), quoted(preview.as_deref()))
}
