//! `critique`: a model reads what a skill says beside what a run of it did, and each of its findings must quote that evidence.

mod corpus;
pub mod items;
mod package;
pub mod prompts;

pub use corpus::{CORPUS_CEILING, Corpus};
pub use package::Package;
