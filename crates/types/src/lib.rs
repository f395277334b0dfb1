//! The data that every other crate speaks of: scenarios, baselines, observations, evidence and results. It does no I/O.

pub mod agent;
pub mod allowlist;
pub mod assertions;
pub mod baseline;
pub mod cloud;
pub mod error;
pub mod evidence;
pub mod file_names;
pub mod files;
pub mod fingerprint;
pub mod glob;
pub mod input;
pub mod job;
pub mod js;
pub mod json;
pub mod lanes;
pub mod location;
pub mod paths;
pub mod redaction;
pub mod report;
pub mod result;
pub mod rubric;
pub mod rules;
pub mod scenario;
pub mod script;
pub mod scrub;
pub mod session;
pub mod settings;
pub mod text;
pub mod tier;
pub mod toolchain;
pub mod tools;
pub mod views;

pub use error::{Category, Error, Note, Result};
