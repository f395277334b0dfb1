pub mod daemon;
mod dry_run;
pub mod run;
pub mod setup;
