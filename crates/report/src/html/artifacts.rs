//! The files that a run delivered. A page or an SVG among them is shown as its source.

use super::Shown;
use base64::prelude::{BASE64_STANDARD, Engine};
use bytesize::ByteSize;
use cowork_types::document::{Document, Reading, Sheet, address};
use cowork_types::report::{Preview, RunDetails};
use maud::{Markup, html};
use std::collections::BTreeSet;

const MAX_LISTED: usize = 500;
const MAX_SHEETS: usize = 10;
const MAX_ROWS: usize = 30;
const MAX_COLUMNS: usize = 20;
const MAX_CELL_CHARS: usize = 200;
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

fn sheet(sheet: &Sheet, shown: &Shown) -> Markup {
    let rows = &sheet.rows[..sheet.rows.len().min(MAX_ROWS)];
    let filled = BTreeSet::from_iter(rows.iter().flat_map(|row| &row.1).map(|(column, _)| *column));
    let columns = Vec::from_iter(filled.iter().copied().take(MAX_COLUMNS));
    html! {
        table.sheet {
            caption { (shown.text(&sheet.name)) }
            tr { th {} @for column in &columns { th { (address(0, *column).trim_end_matches('0')) } } }
            @for row in rows {
                tr {
                    th { (row.0) }
                    @for column in &columns {
                        td { (shown.up_to(MAX_CELL_CHARS, &row.cell(*column).map(ToString::to_string).unwrap_or_default())) }
                    }
                }
            }
        }
        @if rows.len() < sheet.rows.len() || columns.len() < filled.len() {
            p.muted { "Only its start is shown. It has " (sheet.rows.len()) " rows." }
        }
    }
}

fn document(reading: &Reading, shown: &Shown) -> Markup {
    html! {
        @match reading {
            Err(why) => p.muted { "It " (shown.text(&why.to_string())) "." },
            Ok(Document { prose, sheets, gap }) => {
                @for it in sheets.iter().take(MAX_SHEETS) { (sheet(it, shown)) }
                @if sheets.len() > MAX_SHEETS { p.muted { "And " (sheets.len() - MAX_SHEETS) " more sheets." } }
                @if !prose.trim().is_empty() { pre { (shown.text(prose)) } }
                @if let Some(gap) = gap { p.muted { "Not all of it could be read: " (shown.text(gap)) } }
            }
        }
    }
}

fn preview(Preview { path, content, document: reading, .. }: &Preview, shown: &Shown) -> Option<Markup> {
    if let Some(reading) = reading {
        return Some(document(reading, shown));
    }
    let (bytes, ending) = (content.as_deref()?, path.rsplit('.').next()?.to_ascii_lowercase());
    match (str::from_utf8(bytes), PICTURES.iter().find(|(known, _)| *known == ending)) {
        (Ok(text), _) => Some(html! { pre { (shown.text(text.trim_start_matches('\u{feff}'))) } }),
        (_, Some((_, format))) if !shown.scrubber.finds(&String::from_utf8_lossy(bytes)) => Some(
            html! { img alt=(shown.text(path)) src={ "data:image/" (format) ";base64," (BASE64_STANDARD.encode(bytes)) }; },
        ),
        _ => None,
    }
}
