//! Renders typed results: for the terminal, and as JSON, JUnit, Markdown and HTML. It does no I/O.

pub mod batch;
pub mod critique;
pub mod envelope;
pub mod eval;
pub mod eval_files;
pub mod footer;
pub mod github;
pub mod html;
pub mod json;
pub mod junit;
pub mod markdown;
pub mod sarif;
pub mod text;
pub mod views;

pub const VERSION: &str = env!("CARGO_PKG_VERSION");

/// Whether a file that begins so is an earlier report, which a new one may replace.
pub fn is_report(head: &str) -> bool {
    junit::is_report(head) || markdown::is_report(head) || html::is_report(head) || sarif::is_report(head)
}
