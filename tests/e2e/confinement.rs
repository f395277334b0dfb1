//! What a plugin can reach of the host and its network.

pub const TESTS: crate::Tests = crate::tests![];
pub const ON_BOTH: crate::Tests = crate::tests![];
