//! A batch's score so far: a bar on a terminal, and a line for each run elsewhere.

use crate::output::Output;
use cowork_report::batch::score;
use cowork_types::job::Tally;
use indicatif::{ProgressDrawTarget, ProgressStyle};
use std::time::{Duration, Instant};

pub struct Board<'a> {
    output: &'a Output,
    total: u32,
    done: u32,
    began: Instant,
    /// Otherwise it only says that the batch is alive.
    shows_score: bool,
}

impl<'a> Board<'a> {
    pub fn new(output: &'a Output, total: u32, shows_score: bool) -> Self {
        let shows_score = shows_score && !output.is_json;
        if let Ok(style) = ProgressStyle::with_template("{spinner} {bar:24} {pos}/{len} {elapsed}  {wide_msg}")
            && shows_score
        {
            output.bar.set_style(style);
            output.bar.set_length(total.into());
            output.bar.set_draw_target(ProgressDrawTarget::stderr());
            output.bar.enable_steady_tick(Duration::from_millis(200));
        }
        Self { output, total, done: 0, began: Instant::now(), shows_score }
    }

    pub fn show(&mut self, tally: &Tally) {
        let bar = &self.output.bar;
        self.done = tally.done();
        bar.set_position(self.done.into());
        bar.set_message(score(tally));
        if self.shows_score && bar.is_hidden() && self.done < self.total {
            self.output.say(&format!("[{}/{}] {}", self.done, self.total, score(tally)));
        }
    }

    /// In every format, since CI systems kill a job that is silent for long.
    pub fn beat(&self) {
        let seconds = self.began.elapsed().as_secs();
        self.output.say(&format!("[{}/{}] … still running after {seconds} s", self.done, self.total));
    }
}

impl Drop for Board<'_> {
    fn drop(&mut self) {
        self.output.bar.finish_and_clear();
    }
}
