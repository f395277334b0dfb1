use crate::v1;
use crate::v1::diff_response::{self as wire, Changes, baselines, recordings};
use cowork_types::scrub::Scrubber;
use cowork_types::views::baselines::{Change, Entry};
use cowork_types::views::diff::{
    Availability, Call, CallChange, Comparison, Diff, FactChange, FileChanges, LineChange, Op, RecordingDiff,
};

impl v1::DiffResponse {
    /// `scrubber` is for what was compared as it lies on disk: a baseline's fields, and the paths of files.
    pub fn new(diff: Diff, scrubber: &Scrubber) -> Self {
        let identical = diff.is_identical();
        let changes = match diff.comparison {
            Comparison::Baselines(diff) => Changes::Baselines(wire::Baselines {
                fields: diff.entries.into_iter().map(|entry| field(entry, scrubber)).collect(),
            }),
            Comparison::Recordings(diff) => Changes::Recordings(of_recordings(diff, scrubber)),
        };
        Self { identical, notes: Vec::new(), changes: Some(changes) }
    }
}

fn op(op: Op) -> i32 {
    i32::from(match op {
        Op::Same => wire::Op::Same,
        Op::Changed => wire::Op::Changed,
        Op::Removed => wire::Op::Removed,
        Op::Added => wire::Op::Added,
    })
}

fn field(Entry { path, change, annotation }: Entry, scrubber: &Scrubber) -> baselines::Field {
    let json = |mut value| {
        scrubber.value(&mut value);
        value.to_string()
    };
    let (kind, a, b, added, removed) = match change {
        Change::Scalar { from, to } => (Op::Changed, Some(from), Some(to), Vec::new(), Vec::new()),
        Change::Added { to } => (Op::Added, None, Some(to), Vec::new(), Vec::new()),
        Change::Removed { from } => (Op::Removed, Some(from), None, Vec::new(), Vec::new()),
        Change::Array { added, removed } => (Op::Changed, None, None, added, removed),
    };
    baselines::Field {
        path: scrubber.text(&path).into(),
        op: op(kind),
        a_json: a.map(json),
        b_json: b.map(json),
        added_json: added.into_iter().map(json).collect(),
        removed_json: removed.into_iter().map(json).collect(),
        comment: annotation,
    }
}

fn of_recordings(diff: RecordingDiff, scrubber: &Scrubber) -> wire::Recordings {
    let side = |kind: &str, lacking: Availability| recordings::Side {
        cassette: kind == "cassette",
        has_files: ![lacking, Availability::BothUnavailable].contains(&diff.artifacts_availability),
    };
    let call = |Call { name, canon }| recordings::Call { name, input: canon };
    let calls =
        |change: CallChange| recordings::CallChange { op: op(change.op), a: change.a.map(call), b: change.b.map(call) };
    let line = |change: LineChange| recordings::LineChange { op: op(change.op), text: change.text };
    let files = |FileChanges { added, removed, changed, documents }| {
        let [added, removed, changed] =
            [added, removed, changed].map(|paths| paths.iter().map(|path| scrubber.text(path).into()).collect());
        let documents = documents.iter().map(|(path, diff)| (scrubber.text(path).into(), scrubber.text(diff).into()));
        recordings::FileChanges { added, removed, changed, documents: documents.collect() }
    };
    let fact = |FactChange { field, from, to }| {
        let [a, b] = [from, to]
            .map(|value| (!value.is_null()).then(|| value.as_str().map_or_else(|| value.to_string(), Into::into)));
        recordings::FactChange { field: field.into(), a, b }
    };
    wire::Recordings {
        a: Some(side(diff.kinds[0], Availability::AUnavailable)),
        b: Some(side(diff.kinds[1], Availability::BUnavailable)),
        calls: diff.views.tools.into_iter().map(calls).collect(),
        transcript: diff.views.transcript.into_iter().map(line).collect(),
        transcript_differs: diff.transcript_differs,
        files: diff.views.artifacts.map(files),
        facts: diff.views.meta.into_iter().map(fact).collect(),
    }
}
