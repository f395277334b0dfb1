//! What a session holds of the user's folders.

pub const TESTS: crate::Tests = crate::tests![];
pub const ON_BOTH: crate::Tests = crate::tests![];
