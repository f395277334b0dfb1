//! `toolchain status` and `toolchain prune`

use super::{lines, table};
use cowork_types::views::toolchain::{PartStatus, ToolchainPruning, ToolchainStatus};

fn size(bytes: u64) -> String {
    format!("{} MiB", bytes.div_ceil(1 << 20))
}

pub fn status(status: &ToolchainStatus) -> Vec<String> {
    let row = |part: &PartStatus| {
        let when = if part.is_core { "every run" } else { "a run that uses it" };
        vec![part.id.clone(), when.into(), part.bytes.map_or("not fetched".into(), size)]
    };
    let mut summary = vec![format!("{} in {}", size(status.bytes), status.path)];
    if status.other_bytes > 0 {
        let others = size(status.other_bytes);
        summary.push(format!("{others} of that is for other versions; `cowork toolchain prune --old` frees it"));
    }
    [table(&["part", "needed by", "on disk"], status.parts.iter().map(row)), lines(summary)].concat()
}

pub fn pruning(ToolchainPruning { removed, in_use, freed_bytes }: &ToolchainPruning) -> Vec<String> {
    let kept = in_use.iter().map(|id| format!("kept {id}, which a run, a download or another daemon is using"));
    lines(kept.chain([format!("removed {} toolchain(s), and freed {}", removed.len(), size(*freed_bytes))]))
}
