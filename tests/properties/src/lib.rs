//! What must hold of each parser that reads what a sandbox or a user wrote.
//!
//! Each module has a `check`, which takes any bytes and panics if a property is broken. The module's tests call it on
//! generated input, and the target of the same name in `fuzz/` on whatever the fuzzer finds.

pub mod cassettes;
pub mod deletes;
pub mod events;
pub mod frames;
pub mod mux;
pub mod yaml;

#[cfg(test)]
mod testing;
