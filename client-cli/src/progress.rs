//! Live progress on stderr.

use crate::output::Output;
use cowork_plan::gates::channel::gate_of;
use cowork_report::text::Colour;
use cowork_report::text::{block, line};
use cowork_sdk::v1::activity::Kind;
use cowork_sdk::v1::{Activity, Download, Gate, gate};
use cowork_types::text::{excerpt, listing, without_root};
use indicatif::{HumanBytes, ProgressBar, ProgressStyle};
use std::io::IsTerminal;

const BRIEF_CHARS: usize = 110;
/// Without a terminal there is no bar, and a line stands for this many bytes.
const BYTES_PER_LINE: u64 = 25 << 20;

pub fn activity(output: &Output, activity: &Activity, is_verbose: bool) {
    let (mark, colour) = match activity.kind() {
        Kind::Text => ("│", Colour::Dim),
        Kind::Thinking if is_verbose && !activity.detail.is_empty() => ("~", Colour::Dim),
        Kind::ToolCall => ("→", Colour::Dim),
        Kind::ToolError => ("!", Colour::Yellow),
        Kind::Decision => ("?", Colour::Yellow),
        Kind::EgressDenied => ("! network refused:", Colour::Yellow),
        Kind::Thinking | Kind::ToolResult | Kind::Unspecified => return,
    };
    let text = format!("{} {}", activity.subject, activity.detail);
    let margin = format!("{}{} ", if activity.nested { "    " } else { "  " }, output.style.paint(colour, mark));
    let limit = if activity.kind() == Kind::ToolError { 3 * BRIEF_CHARS } else { BRIEF_CHARS };
    output
        .say(&block(&margin, &if is_verbose { text.trim().to_owned() } else { excerpt(&without_root(&text), limit) }));
}

/// A gate that this client does not answer. It is shown in every format, since the run waits on it.
pub fn parked(output: &Output, gate: &Gate) {
    let Ok(asked) = gate_of(&serde_json::from_str(&gate.request_json).unwrap_or_default()) else { return };
    let (options, flag) = match &gate.kind {
        Some(gate::Kind::Questions(asked)) => {
            let labels = asked.questions.iter().flat_map(|question| &question.options).map(|option| &option.label);
            (listing(labels), if asked.questions.len() > 1 { "--answer QUESTION=LABEL …" } else { "--choose LABEL" })
        }
        _ => (listing(&gate.options), "--choose LABEL"),
    };
    output.say(&line(&format!("[gate {}] {} ({options})", gate.number, excerpt(&asked.subject(), 300))));
    output.say(&format!("  answer it with: cowork answer {} --gate {} {flag}", gate.run_id, gate.number));
}

#[derive(Default)]
pub struct Downloading {
    bar: Option<ProgressBar>,
    lines_shown: u64,
}

impl Downloading {
    pub fn show(&mut self, output: &Output, download: &Download) {
        if std::io::stderr().is_terminal() {
            let template = if download.total_bytes.is_some() {
                "{msg} {wide_bar} {bytes}/{total_bytes}"
            } else {
                "{spinner} {msg} {bytes}"
            };
            let style = || ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
            let bar =
                self.bar.get_or_insert_with(|| ProgressBar::new(download.total_bytes.unwrap_or(0)).with_style(style()));
            bar.set_message(line(&download.what));
            bar.set_position(download.received_bytes);
        } else if download.received_bytes / BYTES_PER_LINE > self.lines_shown {
            self.lines_shown = download.received_bytes / BYTES_PER_LINE;
            output.say(&format!("[agent] {}: {} received", line(&download.what), HumanBytes(download.received_bytes)));
        }
    }

    /// Makes room for an ordinary line.
    pub fn clear(&mut self) {
        self.bar.take().iter().for_each(ProgressBar::finish_and_clear);
    }
}
