//! The agent's control protocol: the lines that it prints, the gates that it opens, and our replies.

pub mod event;
pub mod frames;
pub mod gate;
