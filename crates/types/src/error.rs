//! The one error that reaches a user: what failed, and what to do about it.

use serde::Serialize;
use std::fmt::Display;
use std::path::Path;

pub type Result<T, E = Error> = std::result::Result<T, E>;

#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub enum Category {
    /// Arguments, a missing input or an invalid scenario.
    Usage,
    /// A gate that no decider answered.
    Unanswered,
    /// A sandbox or integrity refusal.
    Boundary,
    /// A precondition, such as credentials or a usable run dir.
    Runtime,
    Internal,
}

/// What went wrong, where a caller does something about it. No code reads a message to find that out.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub enum Kind {
    #[default]
    Other,
    Cancelled,
    DiskFull,
    /// A cluster has not started a sandbox, or has ended one, through no doing of the run's.
    SandboxLost,
    /// A cluster has ended a sandbox for its memory.
    OutOfMemory,
    /// A file is no YAML. The position is a line and a column.
    Syntax {
        position: Option<(u64, u64)>,
        why: Box<str>,
    },
}

#[derive(Debug, Clone, PartialEq, Eq, Serialize, thiserror::Error)]
#[error("{message}")]
pub struct Error {
    pub category: Category,
    pub message: String,
    #[serde(skip_serializing_if = "Option::is_none")]
    pub hint: Option<String>,
    #[serde(skip)]
    pub kind: Kind,
}

impl Error {
    pub fn new(category: Category, message: impl Into<String>) -> Self {
        Self { category, message: message.into(), hint: None, kind: Kind::Other }
    }

    pub fn usage(message: impl Into<String>) -> Self {
        Self::new(Category::Usage, message)
    }

    pub fn unanswered(message: impl Into<String>) -> Self {
        Self::new(Category::Unanswered, message)
    }

    pub fn boundary(message: impl Into<String>) -> Self {
        Self::new(Category::Boundary, message)
    }

    pub fn runtime(message: impl Into<String>) -> Self {
        Self::new(Category::Runtime, message)
    }

    pub fn internal(message: impl Into<String>) -> Self {
        Self::new(Category::Internal, message)
    }

    pub fn cancelled() -> Self {
        Self { kind: Kind::Cancelled, ..Self::runtime("the run was cancelled") }
    }

    pub fn sandbox_lost(message: impl Into<String>) -> Self {
        Self { kind: Kind::SandboxLost, ..Self::runtime(message) }
    }

    pub fn into_usage(self) -> Self {
        Self { category: Category::Usage, ..self }
    }

    #[must_use]
    pub fn hint(self, hint: impl Into<String>) -> Self {
        Self { hint: Some(hint.into()), ..self }
    }
}

/// Turns a library's error into a `runtime` one that says what was being done.
pub trait Context<T>: Sized {
    /// `cannot <doing>: <cause>`
    fn cannot(self, doing: impl Display) -> Result<T>;

    /// `cannot <verb> <path>: <cause>`
    fn cannot_path(self, verb: &str, path: &Path) -> Result<T> {
        self.cannot(format_args!("{verb} {}", path.display()))
    }
}

impl<T, E: std::error::Error + 'static> Context<T> for Result<T, E> {
    fn cannot(self, doing: impl Display) -> Result<T> {
        self.map_err(|error| Error {
            kind: if is_disk_full(&error) { Kind::DiskFull } else { Kind::Other },
            ..Error::runtime(format!("cannot {doing}: {}", causes(&error)))
        })
    }
}

fn is_disk_full(error: &(dyn std::error::Error + 'static)) -> bool {
    let mut chain = std::iter::successors(Some(error), |error| error.source());
    chain.any(|cause| match cause.downcast_ref::<std::io::Error>() {
        Some(io) => matches!(io.kind(), std::io::ErrorKind::StorageFull | std::io::ErrorKind::QuotaExceeded),
        None => cause.downcast_ref::<Error>().is_some_and(|ours| ours.kind == Kind::DiskFull),
    })
}

/// An error followed by those of its causes that it does not already quote.
pub fn causes(error: &dyn std::error::Error) -> String {
    let mut text = error.to_string();
    for cause in std::iter::successors(error.source(), |cause| cause.source()).map(ToString::to_string) {
        if !text.contains(&cause) {
            text = format!("{text}: {cause}");
        }
    }
    text
}

/// Something that the user should know, and that changes no verdict.
#[derive(Debug, Clone, PartialEq, Eq, Hash)]
pub enum Note {
    Notice(String),
    Warning(String),
}

impl Note {
    #[must_use]
    pub fn map(&self, change: impl FnOnce(&str) -> String) -> Self {
        match self {
            Self::Notice(message) => Self::Notice(change(message)),
            Self::Warning(message) => Self::Warning(change(message)),
        }
    }

    pub fn message(&self) -> &str {
        let (Self::Notice(message) | Self::Warning(message)) = self;
        message
    }
}
