//! The file system of a native sandbox, as the daemon describes it on the guest's command line.

use std::ffi::OsString;
use std::io::{Error, Result};
use std::path::PathBuf;

/// One thing to put at `at` in an empty root. Steps apply in order, and parents are made as needed.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Step {
    ReadOnly {
        at: PathBuf,
        source: PathBuf,
    },
    Writable {
        at: PathBuf,
        source: PathBuf,
    },
    /// A folder of the volume: a file system that the sandbox has to itself, and that starts empty.
    Volume {
        at: PathBuf,
        folder: PathBuf,
        is_writable: bool,
    },
    Symlink {
        at: PathBuf,
        target: PathBuf,
    },
    File {
        at: PathBuf,
        content: OsString,
    },
    /// A new folder over whatever is there. Later steps can fill it, and it ends up read-only.
    Empty {
        at: PathBuf,
    },
    /// A writable mount of a kernel file system, such as `tmpfs`.
    Kernel {
        at: PathBuf,
        kind: OsString,
        options: OsString,
    },
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Layout {
    /// 0 means no limit.
    pub max_processes: u32,
    /// Whether the system's own steps bring its programs. Otherwise `steps` must.
    pub has_host_programs: bool,
    /// They come after the system's own.
    pub steps: Vec<Step>,
}

impl Layout {
    pub fn to_args(&self) -> Vec<OsString> {
        let mut args = vec![OsString::from(self.max_processes.to_string()), self.has_host_programs.to_string().into()];
        for step in &self.steps {
            let none = OsString::new();
            args.extend::<[OsString; 4]>(match step.clone() {
                Step::ReadOnly { at, source } => ["ro".into(), at.into(), source.into(), none],
                Step::Writable { at, source } => ["rw".into(), at.into(), source.into(), none],
                Step::Volume { at, folder, is_writable } => {
                    ["volume".into(), at.into(), folder.into(), if is_writable { "rw" } else { "ro" }.into()]
                }
                Step::Symlink { at, target } => ["link".into(), at.into(), target.into(), none],
                Step::File { at, content } => ["file".into(), at.into(), content, none],
                Step::Empty { at } => ["empty".into(), at.into(), none.clone(), none],
                Step::Kernel { at, kind, options } => ["fs".into(), at.into(), kind, options],
            });
        }
        args
    }

    pub fn from_args(args: &[OsString]) -> Result<Self> {
        let bad = || Error::other("unreadable sandbox layout");
        let [max_processes, has_host_programs, rest @ ..] = args else { return Err(bad()) };
        let steps = rest.chunks(4).map(|words| {
            let [name, at, first, second] = words else { return Err(bad()) };
            let at = at.into();
            Ok(match name.to_str() {
                Some("ro") => Step::ReadOnly { at, source: first.into() },
                Some("rw") => Step::Writable { at, source: first.into() },
                Some("volume") => Step::Volume { at, folder: first.into(), is_writable: second == "rw" },
                Some("link") => Step::Symlink { at, target: first.into() },
                Some("file") => Step::File { at, content: first.clone() },
                Some("empty") => Step::Empty { at },
                Some("fs") => Step::Kernel { at, kind: first.clone(), options: second.clone() },
                _ => return Err(bad()),
            })
        });
        Ok(Self {
            max_processes: max_processes.to_str().and_then(|text| text.parse().ok()).ok_or_else(bad)?,
            has_host_programs: has_host_programs == "true",
            steps: steps.collect::<Result<_>>()?,
        })
    }
}
