//! What differs from one launch of a plan to the next.

use cowork_types::settings::{Settings, Var};
use jiff::Zoned;
use std::path::{Path, PathBuf};

/// What differs from one run of a plan to the next.
#[derive(Debug, Clone)]
pub struct LaunchContext {
    pub session_id: String,
    /// A real path, since an agent on the host reports real ones.
    pub run_dir: PathBuf,
    /// In the sandbox's time zone.
    pub now: Zoned,
    /// An IANA name.
    pub time_zone: String,
    /// That of an agent which the caller has chosen in place of the baseline's.
    pub agent_version: Option<String>,
}

impl LaunchContext {
    /// `now` is in the machine's time zone, which the caller's `TZ` outranks.
    pub fn new(session_id: &str, run_dir: &Path, now: Zoned, settings: &Settings) -> Self {
        let callers = settings.get(Var::TimeZone).and_then(|name| now.in_tz(name.trim_start_matches(':')).ok());
        let now = callers.unwrap_or(now);
        Self {
            session_id: session_id.to_owned(),
            run_dir: crate::fs::real_path(run_dir).unwrap_or(run_dir.into()),
            time_zone: now.time_zone().iana_name().unwrap_or("UTC").to_owned(),
            now,
            agent_version: None,
        }
    }
}
