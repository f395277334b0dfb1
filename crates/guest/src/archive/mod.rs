//! A folder as a stream of bytes, for a session that crosses the pipe. Both ends use this code.
//!
//! Each record is a tag and one name, never a path, and a folder's entries lie between its record and an `END`. Each entry
//! is made new, inside a folder that is known to be a real one. So no archive can write through a link or outside its root.

mod pack;
#[cfg(test)]
mod tests;
mod unpack;

pub use pack::{FileId, Sizes, pack};
pub use unpack::unpack;

const FOLDER: u8 = 1;
const END: u8 = 2;
const FILE: u8 = 3;
/// A file that `HARD_LINK` records may name later, by its number among its kind.
const LINKED_FILE: u8 = 4;
const HARD_LINK: u8 = 5;
const SYMLINK: u8 = 6;
/// A named pipe or a socket. Either arrives as a named pipe, since a check sees only that it is no regular file.
const SPECIAL: u8 = 7;
/// A file that did not fit.
const LEFT_OUT: u8 = 8;
/// The sender's error, in the place of a name.
const FAILED: u8 = 9;

const MAX_DEPTH: usize = 256;
const BLOCK_BYTES: u64 = 4096;
/// What an entry counts for beside its content, so that a limit on bytes also bounds the number of entries.
const ENTRY_BYTES: u64 = 256;

fn in_whole_blocks(length: u64) -> u64 {
    length.div_ceil(BLOCK_BYTES).saturating_mul(BLOCK_BYTES)
}
