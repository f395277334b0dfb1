//! A batch's score so far: a bar on a terminal, and a line for each run elsewhere.

use super::Heartbeat;
use crate::output::Output;
use cowork_types::json::{Fields, present};
use cowork_types::text::listing;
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
    heartbeat: Heartbeat,
}

#[derive(Default)]
struct Score {
    passed: usize,
    failed: usize,
    /// The runs that say nothing of the skill, by their `mishap`, or as `error`.
    inconclusive: BTreeMap<String, usize>,
    skipped_checks: u64,
}

impl Score {
    fn inconclusive(&self) -> usize {
        self.inconclusive.values().sum()
    }

    fn describe(&self) -> String {
        let kinds =
            listing(self.inconclusive.iter().map(|(kind, count)| format!("{count} {}", kind.replace('_', " "))));
        let apart = (self.inconclusive() > 0).then(|| format!(", {} inconclusive ({kinds})", self.inconclusive()));
        let skipped = (self.skipped_checks > 0).then(|| format!(", {} check(s) skipped", self.skipped_checks));
        format!(
            "{} passed, {} failed{}{}",
            self.passed,
            self.failed,
            apart.unwrap_or_default(),
            skipped.unwrap_or_default()
        )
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
        Self {
            output,
            total,
            is_shown,
            score: RefCell::default(),
            heartbeat: Heartbeat::start(output, total, is_quiet),
        }
    }

    /// `result` is null or partial for a run that was refused or stopped.
    pub fn count(&self, result: &Value) {
        let mut score = self.score.borrow_mut();
        self.heartbeat.count();
        score.skipped_checks = score.skipped_checks.saturating_add(crate::footer::skipped(result));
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
        drop(self.heartbeat);
        self.output.bar.finish_and_clear();
        let score = self.score.into_inner();
        let (passed, failed, inconclusive) = (score.passed, score.failed, score.inconclusive());
        let not_started = Some(self.total.saturating_sub(passed + failed + inconclusive)).filter(|count| *count > 0);
        if self.total == 1 {
            return Value::Null;
        } else if !self.output.is_json {
            let rest = not_started.map(|count| format!(", {count} not started"));
            self.output.say(&(score.describe() + &rest.unwrap_or_default()));
        }
        json!({"tally": present(json!({
            "passed": passed, "failed": failed, "inconclusive": inconclusive, "causes": score.inconclusive,
            "notStarted": not_started, "skippedChecks": Some(score.skipped_checks).filter(|count| *count > 0),
        }))})
    }
}
