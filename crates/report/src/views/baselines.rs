//! `list` and `sync`

use super::lines;
use cowork_types::views::baselines::{Listed, Synced};

pub fn list(baselines: &[Listed]) -> Vec<String> {
    lines(baselines.iter().map(|baseline| baseline.file.clone()))
}

pub fn synced(Synced { path, entries, unused, name, latest, .. }: &Synced) -> Vec<String> {
    let mut texts = Vec::new();
    if let Some(unused) = unused.as_ref().filter(|unused| !unused.is_empty()) {
        texts.push("cowork does not act on these fields, and leaves them out:".into());
        texts.extend(unused.iter().map(|field| format!("- {field}")));
    }
    if let Some(path) = path {
        texts.push(format!("wrote {path}"));
        let way_on = format!("latest is still {latest}; to use this baseline, write `baseline: {name}`");
        texts.extend((latest != name).then_some(way_on));
    } else {
        texts.extend(entries.iter().map(ToString::to_string));
        texts.push(format!("{} change(s) against latest", entries.len()));
    }
    lines(texts)
}
