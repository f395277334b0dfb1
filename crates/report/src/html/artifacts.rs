//! The files that a run delivered. A page or an SVG among them is shown as its source.

use super::Shown;
use base64::prelude::{BASE64_STANDARD, Engine};
use bytesize::ByteSize;
use cowork_types::report::{Preview, RunDetails};
use maud::{Markup, html};

const MAX_LISTED: usize = 500;
const PICTURES: [(&str, &str); 5] =
    [("png", "png"), ("jpg", "jpeg"), ("jpeg", "jpeg"), ("gif", "gif"), ("webp", "webp")];

pub fn render(recorded: &RunDetails, shown: &Shown) -> Markup {
    let artifacts = recorded.artifacts.as_deref().unwrap_or_default();
    html! {
        h3 { "Artifacts" }
        @if artifacts.is_empty() { p.muted { (if recorded.artifacts.is_some() { "None." } else { "Not recorded." }) } }
        @for artifact in artifacts.iter().take(MAX_LISTED) {
            details.artifact open[artifacts.len() == 1] {
                summary { code { (shown.text(&artifact.path)) } span.muted { (ByteSize(artifact.bytes)) } }
                @if artifact.is_git_ignored {
                    p.muted { "No preview, since git ignores it." }
                } @else {
                    (preview(artifact, shown).unwrap_or(html! { p.muted { "No preview." } }))
                }
            }
        }
        @if artifacts.len() > MAX_LISTED { p.muted { "And " (artifacts.len() - MAX_LISTED) " more." } }
    }
}

fn preview(Preview { path, content, .. }: &Preview, shown: &Shown) -> Option<Markup> {
    let (bytes, ending) = (content.as_deref()?, path.rsplit('.').next()?.to_ascii_lowercase());
    match (str::from_utf8(bytes), PICTURES.iter().find(|(known, _)| *known == ending)) {
        (Ok(text), _) => Some(html! { pre { (shown.text(text.trim_start_matches('\u{feff}'))) } }),
        (_, Some((_, format))) if !shown.scrubber.finds(&String::from_utf8_lossy(bytes)) => Some(
            html! { img alt=(shown.text(path)) src={ "data:image/" (format) ";base64," (BASE64_STANDARD.encode(bytes)) }; },
        ),
        _ => None,
    }
}
