//! Renders typed results: for the terminal, and as JSON, JUnit, Markdown and HTML. It does no I/O.

pub mod json;
pub mod text;
pub mod views;
