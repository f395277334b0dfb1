//! Secrets stay out of sandboxes and of all that is stored.

pub const TESTS: crate::Tests = crate::tests![];
pub const ON_BOTH: crate::Tests = crate::tests![];
