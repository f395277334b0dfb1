//! What the agent reports of a plugin is part of the verdict.

pub const TESTS: crate::Tests = crate::tests![];
