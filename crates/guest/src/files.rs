//! What the daemon asks of a guest that holds the session in a volume of its own. Each request has a stream to itself.

use crate::wire::{malformed, read_number, read_tag, read_text, write_message, write_number, write_string};
use std::io::{Read, Result, Write};

/// The session's place in the volume.
pub const SESSION_FOLDER: &str = "session";

/// Each is about one folder of the volume, where its paths start.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Request {
    /// The archive of the staged session follows.
    Put,
    /// The archive of a folder follows, which appears whole at a path that is free.
    Add { path: String },
    /// The reply is `Exists` or `Absent`.
    Look { path: String },
    /// Copies a regular file to a path that is free.
    Copy { from: String, to: String, max_bytes: u64 },
    /// Ends every process. The answer is no [`Reply`], but the session's archive.
    Get { max_growth: u64 },
    /// In a pod, moves a mount point. What is mounted there follows it.
    Rename { from: String, to: String },
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Reply {
    Done,
    Exists,
    Absent,
    IsLink,
    LeadsOut,
    NotRegular,
    TooLarge,
    Failed(String),
}

impl Request {
    pub fn write(&self, folder: &str, out: &mut impl Write) -> Result<()> {
        let (tag, first, second, number) = match self {
            Self::Put => (1, "", "", 0),
            Self::Add { path } => (2, path.as_str(), "", 0),
            Self::Look { path } => (3, path.as_str(), "", 0),
            Self::Copy { from, to, max_bytes } => (4, from.as_str(), to.as_str(), *max_bytes),
            Self::Get { max_growth } => (5, "", "", *max_growth),
            Self::Rename { from, to } => (6, from.as_str(), to.as_str(), 0),
        };
        out.write_all(&[tag])?;
        [folder, first, second].iter().try_for_each(|path| write_string(out, path.as_bytes()))?;
        write_number(out, number)
    }

    /// With its folder.
    pub fn read(input: &mut impl Read) -> Result<(String, Self)> {
        let (tag, folder, first, second, number) =
            (read_tag(input)?, read_text(input)?, read_text(input)?, read_text(input)?, read_number(input)?);
        let request = match tag {
            1 => Self::Put,
            2 => Self::Add { path: first },
            3 => Self::Look { path: first },
            4 => Self::Copy { from: first, to: second, max_bytes: number },
            5 => Self::Get { max_growth: number },
            6 => Self::Rename { from: first, to: second },
            _ => return Err(malformed("a request of an unknown kind")),
        };
        Ok((folder, request))
    }
}

impl Reply {
    pub fn write(&self, out: &mut impl Write) -> Result<()> {
        let (tag, why) = match self {
            Self::Done => (1, ""),
            Self::Exists => (2, ""),
            Self::Absent => (3, ""),
            Self::IsLink => (4, ""),
            Self::LeadsOut => (5, ""),
            Self::NotRegular => (6, ""),
            Self::TooLarge => (7, ""),
            Self::Failed(why) => (8, why.as_str()),
        };
        out.write_all(&[tag]).and_then(|()| write_message(out, why)).and_then(|()| out.flush())
    }

    pub fn read(input: &mut impl Read) -> Result<Self> {
        Ok(match (read_tag(input)?, read_text(input)?) {
            (1, _) => Self::Done,
            (2, _) => Self::Exists,
            (3, _) => Self::Absent,
            (4, _) => Self::IsLink,
            (5, _) => Self::LeadsOut,
            (6, _) => Self::NotRegular,
            (7, _) => Self::TooLarge,
            (8, why) => Self::Failed(why),
            _ => return Err(malformed("a reply of an unknown kind")),
        })
    }
}
