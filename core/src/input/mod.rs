//! Reads the YAML that users write into typed values, and says where it is wrong.

mod retired;
pub mod shapes;
pub mod strict;
mod yaml;

pub use strict::{Issue, Reading};
pub use yaml::{Document, frontmatter, to_yaml};
