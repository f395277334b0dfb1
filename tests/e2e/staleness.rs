//! Recordings are judged by today's files.

pub const TESTS: crate::Tests = crate::tests![];
