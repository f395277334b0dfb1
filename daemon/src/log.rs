//! The daemon's log: stderr, which may be made a file that rotates.

use serde::Deserialize;
use std::fs::{self, File};
use std::os::unix::fs::OpenOptionsExt;
use std::path::Path;
use std::str::FromStr;
use std::sync::OnceLock;
use tracing_subscriber::filter::{LevelFilter, ParseError, Targets, filter_fn};
use tracing_subscriber::prelude::*;

const MAX_BYTES: u64 = 8 << 20;
const OLDER_FILES: u32 = 2;

static FILTER: OnceLock<Targets> = OnceLock::new();

/// What is logged, in the syntax of [`Targets`].
#[derive(Clone, Deserialize)]
#[serde(try_from = "String")]
pub struct Filter(Targets);

impl FromStr for Filter {
    type Err = ParseError;

    /// The targets that it does not name stay at `info`, so that a misspelt level does not silence the log.
    fn from_str(text: &str) -> Result<Self, ParseError> {
        let targets: Targets = text.parse()?;
        let rest = targets.default_level().unwrap_or(LevelFilter::INFO);
        Ok(Self(targets.with_default(rest)))
    }
}

impl TryFrom<String> for Filter {
    type Error = ParseError;

    fn try_from(text: String) -> Result<Self, ParseError> {
        text.parse()
    }
}

pub fn start() {
    let is_wanted = filter_fn(|metadata| match FILTER.get() {
        Some(targets) => targets.would_enable(metadata.target(), metadata.level()),
        None => *metadata.level() <= LevelFilter::INFO,
    });
    // Its own complaint about a full disk would go to the same stderr, and panic.
    let lines =
        tracing_subscriber::fmt::layer().with_writer(std::io::stderr).with_target(false).log_internal_errors(false);
    tracing_subscriber::registry().with(crate::telemetry::layer()).with(lines.with_filter(is_wanted)).init();
}

/// The first call decides.
pub fn set_filter(filter: Filter) {
    FILTER.get_or_init(|| filter.0);
    tracing::callsite::rebuild_interest_cache();
}

/// Points stderr at the file, after moving a full one aside. Panics then land there too.
pub fn keep_in(file: &Path) -> std::io::Result<()> {
    if file.metadata().is_ok_and(|found| found.len() > MAX_BYTES) {
        let named = |age: u32| if age == 0 { file.to_owned() } else { file.with_added_extension(age.to_string()) };
        (0..OLDER_FILES).rev().for_each(|age| drop(fs::rename(named(age), named(age + 1))));
    }
    Ok(rustix::stdio::dup2_stderr(File::options().create(true).append(true).mode(0o600).open(file)?)?)
}
