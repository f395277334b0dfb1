//! Reads the YAML that users write into typed values, and says where it is wrong.

mod retired;
pub mod shapes;
pub mod strict;
