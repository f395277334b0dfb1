//! The files that a run delivered. A page or an SVG among them is shown as its source.

use super::Shown;
use base64::prelude::{BASE64_STANDARD, Engine};
use cowork_store::review::Recording;
use cowork_types::files::Files;
use cowork_types::json::Fields;
use indicatif::HumanBytes;
use maud::{Markup, html};
use std::collections::HashSet;
use std::path::Path;

const MAX_LISTED: usize = 500;
const MAX_PREVIEWS: usize = 20;
const MAX_PREVIEWED_BYTES: u64 = 1 << 20;
const PICTURES: [(&str, &str); 5] =
    [("png", "png"), ("jpg", "jpeg"), ("jpeg", "jpeg"), ("gif", "gif"), ("webp", "webp")];

pub fn render(recorded: &Recording, shown: &Shown) -> Markup {
    let (artifacts, files) = (recorded.result.list("artifacts"), recorded.files());
    let ignored: HashSet<_> =
        recorded.result.list("gitIgnored").iter().filter_map(|path| path.as_str().map(Path::new)).collect();
    html! {
        h3 { "Artifacts" }
        @if artifacts.is_empty() { p.muted { (if recorded.result["artifacts"].is_array() { "None." } else { "Not recorded." }) } }
        @for (index, artifact) in artifacts.iter().take(MAX_LISTED).enumerate() {
            @let path = artifact.text("path").unwrap_or_default();
            @let files = files.as_deref().filter(|_| index < MAX_PREVIEWS);
            details.artifact open[artifacts.len() == 1] {
                summary { code { (shown.text(path)) } span.muted { (HumanBytes(artifact["bytes"].as_u64().unwrap_or(0))) } }
                @if Path::new(path).ancestors().any(|path| ignored.contains(path)) {
                    p.muted { "No preview, since git ignores it." }
                } @else {
                    (files.and_then(|files| preview(files, path, shown)).unwrap_or(html! { p.muted { "No preview." } }))
                }
            }
        }
        @if artifacts.len() > MAX_LISTED { p.muted { "And " (artifacts.len() - MAX_LISTED) " more." } }
    }
}

fn preview(files: &dyn Files, path: &str, shown: &Shown) -> Option<Markup> {
    let (bytes, ending) = (files.read(path, MAX_PREVIEWED_BYTES).ok()?, path.rsplit('.').next()?.to_ascii_lowercase());
    match (str::from_utf8(&bytes), PICTURES.iter().find(|(known, _)| *known == ending)) {
        (Ok(text), _) => Some(html! { pre { (shown.text(text.trim_start_matches('\u{feff}'))) } }),
        (_, Some((_, format))) if !shown.0.finds(&String::from_utf8_lossy(&bytes)) => Some(
            html! { img alt=(shown.text(path)) src={ "data:image/" (format) ";base64," (BASE64_STANDARD.encode(&bytes)) }; },
        ),
        _ => None,
    }
}
