//! Nothing replaces a file that it did not make.

pub const TESTS: crate::Tests = crate::tests![];
