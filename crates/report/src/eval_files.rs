//! The reports that an eval keeps in its own folder.

use crate::eval::json;
use crate::html::{self, Details};
use crate::markdown;
use cowork_types::eval::Eval;
use cowork_types::report::Report;
use cowork_types::result::Outcome;
use cowork_types::scrub::Scrubber;
use std::path::Path;
use std::rc::Rc;

/// Each with its name. One is made only when it is taken.
pub fn render<'a>(
    eval: &Rc<Eval>,
    cwd: &'a Path,
    scrubber: &'a Scrubber,
    details: Details<'a>,
) -> impl Iterator<Item = (&'static str, String)> + use<'a> {
    let pass = eval.summary.outcome == Outcome::Passed;
    let (report, eval) =
        (Report { command: "eval".into(), pass, eval: Some(Rc::clone(eval)), ..Report::default() }, Rc::clone(eval));
    ["report.json", "report.md", "report.html"].into_iter().map(move |name| match name {
        "report.json" => (name, json::report(&eval)),
        "report.md" => (name, markdown::render(&report, cwd)),
        _ => (name, html::render(&report, cwd, scrubber, details)),
    })
}
