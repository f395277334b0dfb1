//! `diff`

use crate::text::line;
use cowork_types::json::name_of;
use cowork_types::views::baselines::Entry;
use cowork_types::views::diff::{Call, Comparison, Diff, Op, RecordingDiff};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Part {
    Tools,
    Transcript,
    Artifacts,
    Meta,
    All,
}

impl Part {
    pub const NAMES: [(&str, Self); 5] = [
        ("tools", Self::Tools),
        ("transcript", Self::Transcript),
        ("artifacts", Self::Artifacts),
        ("meta", Self::Meta),
        ("all", Self::All),
    ];
}

/// `wanted` applies to recordings, and `as_changelog` to baselines.
pub fn text(diff: &Diff, wanted: Part, as_changelog: bool) -> Vec<String> {
    let (mut lines, words_differ) = match &diff.comparison {
        Comparison::Baselines(diff) => (baselines(&diff.entries, as_changelog), false),
        Comparison::Recordings(diff) => (recordings(diff, wanted), diff.transcript_differs),
    };
    lines.push(String::from(match (diff.is_identical(), words_differ) {
        (true, true) => "identical, apart from the model's words",
        (true, false) => "identical",
        (false, _) => "different",
    }));
    lines
}

fn baselines(entries: &[Entry], as_changelog: bool) -> Vec<String> {
    let (comments, shown): (Vec<_>, Vec<_>) = entries.iter().partition(|entry| as_changelog && entry.annotation);
    let bullet = if as_changelog { '-' } else { '*' };
    let shown = shown.iter().map(|entry| format!("{bullet} {}", line(&entry.to_string())));
    shown.chain((!comments.is_empty()).then(|| format!("- {} change(s) to comments", comments.len()))).collect()
}

fn recordings(diff: &RecordingDiff, wanted: Part) -> Vec<String> {
    let mut lines = Vec::new();
    for (name, part) in Part::NAMES.into_iter().filter(|(_, part)| [*part, Part::All].contains(&wanted)) {
        let changes = changes(diff, part);
        lines.extend((!changes.is_empty()).then(|| format!("{name}:")));
        lines.extend(changes.iter().map(|change| format!("  {}", line(change))));
    }
    lines
}

fn changes(diff: &RecordingDiff, part: Part) -> Vec<String> {
    let views = &diff.views;
    match (part, &views.artifacts) {
        (Part::Tools, _) => {
            let call =
                |sign, call: &Option<Call>| call.as_ref().map(|call| format!("{sign} {} {}", call.name, call.canon));
            let changed = views.tools.iter().filter(|change| change.op != Op::Same);
            changed.flat_map(|change| [call('-', &change.a), call('+', &change.b)]).flatten().collect()
        }
        (Part::Transcript, _) => {
            let changed = views.transcript.iter().filter(|change| change.op != Op::Same);
            changed
                .map(|change| format!("{} {}", if change.op == Op::Added { '+' } else { '-' }, change.text))
                .collect()
        }
        (Part::Artifacts, Some(files)) => [('+', &files.added), ('-', &files.removed), ('~', &files.changed)]
            .into_iter()
            .flat_map(|(sign, paths)| {
                paths.iter().map(move |path| (format!("{sign} {path}"), files.documents.get(path)))
            })
            .flat_map(|(head, diff)| {
                [head].into_iter().chain(diff.into_iter().flat_map(|diff| diff.lines()).map(|row| format!("  │{row}")))
            })
            .collect(),
        (Part::Artifacts, None) => vec![format!("not compared: {}", name_of(diff.artifacts_availability))],
        (Part::Meta, _) => {
            views.meta.iter().map(|fact| format!("{}: {} -> {}", fact.field, fact.from, fact.to)).collect()
        }
        (Part::All, _) => Vec::new(),
    }
}
