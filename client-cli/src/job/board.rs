//! A batch's score so far: a bar on a terminal, and a line for each run elsewhere.

use crate::output::Output;
use cowork_report::batch::score;
use cowork_report::text::line;
use cowork_sdk::v1::EvalProgress;
use cowork_types::eval::dollars;
use cowork_types::job::Tally;
use indexmap::IndexMap;
use indicatif::{ProgressDrawTarget, ProgressStyle};
use std::time::{Duration, Instant};

pub struct Board<'a> {
    output: &'a Output,
    total: u32,
    done: u32,
    began: Instant,
    score: String,
    /// The names of the tests under way, by their index.
    running: IndexMap<usize, String>,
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
        Self {
            output,
            total,
            done: 0,
            began: Instant::now(),
            score: String::new(),
            running: IndexMap::new(),
            shows_score,
        }
    }

    pub fn started(&mut self, index: usize, name: &str) {
        self.running.insert(index, line(name));
        self.draw();
    }

    pub fn finished(&mut self, index: usize, tally: &Tally) {
        self.running.shift_remove(&index);
        self.advance(tally.done(), score(tally));
    }

    /// An eval's runs do not pass or fail by themselves, so its line is what it has spent.
    pub fn show_eval(&mut self, progress: &EvalProgress) {
        let lost = (progress.lost > 0).then(|| format!(", {} lost", progress.lost));
        let paused = (progress.paused_ms > 0)
            .then(|| format!(", {} s of waiting for the rate limit", progress.paused_ms.div_ceil(1000)));
        self.advance(
            progress.done,
            format!("{} spent{}{}", dollars(progress.spent_usd), lost.unwrap_or_default(), paused.unwrap_or_default()),
        );
    }

    fn advance(&mut self, done: u32, message: String) {
        let (bar, has_moved) = (&self.output.bar, std::mem::replace(&mut self.done, done) != done);
        if self.shows_score && bar.is_hidden() && has_moved && done < self.total {
            self.output.say(&format!("[{done}/{}] {message}", self.total));
        }
        bar.set_position(done.into());
        self.score = message;
        self.draw();
    }

    pub fn draw(&self) {
        let names = Vec::from_iter(self.running.values().map(String::as_str)).join(", ");
        self.output.bar.set_message(match (&*self.score, &*names) {
            (score, "") => score.to_owned(),
            ("", names) => format!("running {names}"),
            (score, names) => format!("{score}; running {names}"),
        });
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
