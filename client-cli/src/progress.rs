//! Live progress on stderr.

use crate::output::Output;
use cowork_report::text::line;
use cowork_report::views::progress as render;
use cowork_sdk::v1::{Activity, Download, Gate};
use indicatif::{HumanBytes, ProgressBar, ProgressStyle};
use std::io::IsTerminal;

/// Without a terminal there is no bar, and a line stands for this many bytes.
const BYTES_PER_LINE: u64 = 25 << 20;

pub fn activity(output: &Output, activity: &Activity, is_verbose: bool) {
    let text = activity.view().and_then(|activity| render::activity(&activity, output.style, is_verbose));
    text.iter().for_each(|text| output.say(text));
}

/// A gate that this client does not answer. It is shown in every format, since the run waits on it.
pub fn parked(output: &Output, gate: &Gate) {
    gate.view().iter().for_each(|gate| output.say(&render::parked(gate)));
}

#[derive(Default)]
pub struct Downloading {
    bar: Option<ProgressBar>,
    lines_shown: u64,
}

impl Downloading {
    pub fn show(&mut self, output: &Output, download: &Download) {
        // Less than before is the start of another download.
        self.lines_shown = self.lines_shown.min(download.received_bytes / BYTES_PER_LINE);
        // Two bars would draw over each other.
        if !output.bar.is_hidden() {
            output.bar.set_message(format!("{}: {}", line(&download.what), HumanBytes(download.received_bytes)));
        } else if std::io::stderr().is_terminal() {
            let template = match download.total_bytes {
                Some(_) => "{msg} {wide_bar} {bytes}/{total_bytes}",
                None => "{spinner} {msg} {bytes}",
            };
            let style = || ProgressStyle::with_template(template).unwrap_or_else(|_| ProgressStyle::default_bar());
            let bar =
                self.bar.get_or_insert_with(|| ProgressBar::new(download.total_bytes.unwrap_or(0)).with_style(style()));
            bar.set_message(line(&download.what));
            bar.set_position(download.received_bytes);
        } else if download.received_bytes / BYTES_PER_LINE > self.lines_shown {
            self.lines_shown = download.received_bytes / BYTES_PER_LINE;
            output.say(&format!(
                "[download] {}: {} received",
                line(&download.what),
                HumanBytes(download.received_bytes)
            ));
        }
    }

    /// Makes room for an ordinary line.
    pub fn clear(&mut self) {
        self.bar.take().iter().for_each(ProgressBar::finish_and_clear);
    }
}
