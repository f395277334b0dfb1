//! A batch's score so far: a bar on a terminal, and a line for each run elsewhere.

use crate::output::Output;
use cowork_core::json::Fields;
use cowork_core::text::listing;
use indicatif::{ProgressDrawTarget, ProgressStyle};
use serde_json::{Value, json};
use std::cell::RefCell;
use std::collections::BTreeMap;
use std::time::Duration;

pub struct Board<'a> {
    output: &'a Output,
    total: usize,
    is_shown: bool,
    score: RefCell<Score>,
}

#[derive(Default)]
struct Score {
    passed: usize,
    failed: usize,
    /// The runs that say nothing of the skill, by their `mishap`, or as `error`.
    inconclusive: BTreeMap<String, usize>,
}

impl Score {
    fn inconclusive(&self) -> usize {
        self.inconclusive.values().sum()
    }

    fn describe(&self) -> String {
        let kinds =
            listing(self.inconclusive.iter().map(|(kind, count)| format!("{count} {}", kind.replace('_', " "))));
        let apart = (self.inconclusive() > 0).then(|| format!(", {} inconclusive ({kinds})", self.inconclusive()));
        format!("{} passed, {} failed{}", self.passed, self.failed, apart.unwrap_or_default())
    }
}

impl<'a> Board<'a> {
    pub fn new(output: &'a Output, total: usize, is_quiet: bool) -> Self {
        let is_shown = total > 1 && !output.is_json && !is_quiet;
        if let Ok(style) = ProgressStyle::with_template("{spinner} {bar:24} {pos}/{len} {elapsed}  {wide_msg}")
            && is_shown
        {
            output.bar.set_style(style);
            output.bar.set_length(total as u64);
            output.bar.set_draw_target(ProgressDrawTarget::stderr());
            output.bar.enable_steady_tick(Duration::from_millis(200));
        }
        Self { output, total, is_shown, score: RefCell::default() }
    }

    /// `result` is null or partial for a run that was refused or stopped.
    pub fn count(&self, result: &Value) {
        let mut score = self.score.borrow_mut();
        match result.text("mishap").or((result.is_null() || result["partial"] == true).then_some("error")) {
            Some(kind) => *score.inconclusive.entry(kind.into()).or_default() += 1,
            None if result["verdict"]["pass"] == true => score.passed += 1,
            None => score.failed += 1,
        }
        let (bar, done) = (&self.output.bar, score.passed + score.failed + score.inconclusive());
        bar.set_position(done as u64);
        bar.set_message(score.describe());
        if self.is_shown && bar.is_hidden() && done < self.total {
            self.output.say(&format!("[{done}/{}] {}", self.total, score.describe()));
        }
    }

    /// Gives the closing line, and returns what the envelope gains.
    pub fn close(self) -> Value {
        self.output.bar.finish_and_clear();
        let score = self.score.into_inner();
        if self.total == 1 {
            return Value::Null;
        } else if !self.output.is_json {
            self.output.say(&score.describe());
        }
        let (passed, failed, inconclusive) = (score.passed, score.failed, score.inconclusive());
        json!({"tally": {"passed": passed, "failed": failed, "inconclusive": inconclusive, "causes": score.inconclusive}})
    }
}
