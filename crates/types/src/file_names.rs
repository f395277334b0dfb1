//! What the files of a run dir, and those beside a scenario, are called.

use crate::pattern;
use crate::text::{cut, sha256_hex};

pub const EVENTS: &str = "events.jsonl";
pub const CONTROL_OUT: &str = "control-out.jsonl";
pub const TIMELINE: &str = "timeline.jsonl";
pub const AGENT_STDERR: &str = "agent.stderr.log";
pub const EGRESS: &str = "proxy/egress.log";
pub const STATUS: &str = "status.json";
pub const SCENARIO: &str = "scenario.json";
pub const RESULT: &str = "result.json";
pub const RUN_LOG: &str = "run.jsonl";
pub const TRACE: &str = "trace.json";
pub const RESOURCES: &str = "resources.jsonl";
pub const MOUNTS: &str = "mounts.json";
/// What the user allowed during the session.
pub const GRANTS: &str = "grants.json";
/// Where the host loop's agent starts on a machine with no `/var/empty`.
pub const HOST_CWD: &str = "host-cwd";
/// What a sandbox has as its session.
pub const SESSION: &str = "work/session";
/// The work root, and at `protocol` the other.
pub const MNT: &str = "work/session/mnt";
pub const BARE_MNT: &str = "work";
/// On the cloud lane: the root of the container, the files that it has sent, and their list.
pub const CONTAINER: &str = "work/container";
pub const SENT: &str = "work/sent";
pub const SENT_LIST: &str = "sent.json";
pub const ORIGIN: &str = ".origin";
/// How the id of a session that the user has named begins.
pub const PINNED_PREFIX: &str = "sess-";

/// A scenario's name as a folder name.
pub fn slug(name: &str) -> String {
    const MAX_CHARS: usize = 128;
    const MAX_NAME_BYTES: usize = 230;
    let dashed = name.replace(|c: char| c == '/' || c == '\\' || c.is_control(), "-");
    let collapsed = pattern!(r"\.{2,}").replace_all(&dashed, ".");
    let slug = collapsed.trim_start_matches(['.', '-']);
    // File systems count bytes, and 128 characters of some scripts are more than they allow.
    match cut(&slug[..slug.floor_char_boundary(MAX_NAME_BYTES)], MAX_CHARS) {
        "" => "scenario".into(),
        head if head.len() == slug.len() => slug.into(),
        head => format!("{head}-{}", &sha256_hex(slug)[..8]),
    }
}

pub const CASSETTE_ENDING: &str = ".cassette.json";
pub const REDACTION_POLICY: &str = ".cowork-redact.json";
/// Names under `mnt` that are Cowork's own.
pub const RESERVED: [&str; 8] =
    ["outputs", "uploads", ".host-home", ".auto-memory", ".remote-plugins", ".local-plugins", ".projects", ".claude"];
