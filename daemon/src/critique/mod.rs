//! `critique`: a model reads what a skill says beside what a run of it did, and each of its findings must quote that evidence.

pub mod corpus;
pub mod items;
pub mod package;
pub mod prompts;
