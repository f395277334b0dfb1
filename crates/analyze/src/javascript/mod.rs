//! Reads JavaScript with oxc, which no other crate compiles against.

mod expression;

pub use expression::{Entry, Expression, Shape};

/// The parser recurses with no limit of its own, at most once for each token.
const STACK_PER_TOKEN: usize = 16 << 10;

/// About as many as the parser will see, or more.
pub(crate) fn count_tokens(code: &str) -> usize {
    code.bytes().filter(u8::is_ascii_punctuation).count() + code.split_whitespace().count()
}

/// Runs `work` on a thread whose stack is enough for that many tokens. The inner error is a panic.
pub(crate) fn with_stack_for<T: Send>(
    tokens: usize,
    work: impl FnOnce() -> T + Send,
) -> std::io::Result<std::thread::Result<T>> {
    let thread = std::thread::Builder::new().stack_size(tokens * STACK_PER_TOKEN);
    std::thread::scope(|scope| Ok(thread.spawn_scoped(scope, work)?.join()))
}
