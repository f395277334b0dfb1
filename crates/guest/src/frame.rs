//! The wire format of the pipe: a kind byte, a stream id and a payload length (both big-endian `u32`), then the payload.
//!
//! Each direction of each stream has its own window, so one stalled stream never blocks another.

use crate::footprint::Footprint;
use std::io::{Error, ErrorKind, Result};

pub const HEADER_LEN: usize = 9;
/// Large enough for a command line that holds the system prompt.
const MAX_PAYLOAD: usize = 1 << 20;
/// The most that one `Data` frame carries.
pub const CHUNK: usize = 32 << 10;
/// The bytes that a sender may have in flight before it needs `Credit`.
pub const WINDOW: usize = 256 << 10;
/// The guest numbers its connections from here; the daemon numbers processes below.
pub const FIRST_CONNECTION: u32 = 1 << 31;
/// Further deletes follow the same rule, and are not reported.
pub const MAX_REPORTS_PER_MOUNT: usize = 100;

#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Command {
    pub cwd: String,
    pub argv: Vec<String>,
    /// Added to the sandbox's own environment.
    pub env: Vec<(String, String)>,
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Exit {
    Code(u8),
    Signal(u8),
    NotStarted(String),
}

#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Frame {
    /// Up: the guest is listening.
    Ready,
    /// Down: add this PEM certificate to the sandbox's trust files.
    Trust(Vec<u8>),
    /// Down: refuse deletes under these mount points, to every process that is started from now on.
    Guard(Vec<String>),
    /// Down: from now on, deletes under this mount point go through, or do not. They are reported either way.
    DeleteRule {
        mount: String,
        allows: bool,
    },
    /// Up: the `Guard` is in force.
    Guarding,
    /// Up: it is not, or not for every process, for this reason.
    Unguarded(String),
    /// Up: a delete was tried. `mount` counts the mount points in the order in which they were first named.
    Delete {
        mount: u32,
        attempt: String,
    },
    /// Down: start a process with stdin and stdout on `stream`, and stderr on `stream + 1`.
    Spawn {
        stream: u32,
        command: Command,
    },
    /// Up: that process has ended.
    Exited {
        stream: u32,
        exit: Exit,
    },
    /// Down: kill that process, and its group.
    Kill {
        stream: u32,
    },
    /// Down: kill every process but the guest.
    KillAll,
    /// Down: ask for one `Usage`.
    Sample,
    /// Up: totals over the sandbox's processes.
    Usage {
        rss_bytes: u64,
        cpu_ms: u64,
    },
    /// Down: ask for one `Measured`.
    Measure {
        memory_limit: u64,
    },
    /// Up: what the run's limits are checked against.
    Measured(Footprint),
    /// Down: a request for the session's files comes on this stream, and its answer goes back on it.
    Files {
        stream: u32,
    },
    /// Down, and then up as its answer. On a pipe that crosses a network, it shows each end that the other is there.
    Ping,
    /// Up: something connected to the proxy port.
    Connect {
        stream: u32,
    },
    Data {
        stream: u32,
        bytes: Vec<u8>,
    },
    /// The receiver has consumed this many bytes.
    Credit {
        stream: u32,
        bytes: u32,
    },
    /// The sender has no more.
    Eof {
        stream: u32,
    },
    /// The receiver takes no more.
    Stop {
        stream: u32,
    },
}

pub struct Header {
    kind: u8,
    stream: u32,
    pub payload_len: usize,
}

fn malformed(what: &str) -> Error {
    Error::new(ErrorKind::InvalidData, format!("malformed frame: {what}"))
}

impl Header {
    pub fn parse(bytes: [u8; HEADER_LEN]) -> Result<Self> {
        let [kind, s0, s1, s2, s3, l0, l1, l2, l3] = bytes;
        let payload_len = u32::from_be_bytes([l0, l1, l2, l3]) as usize;
        if payload_len > MAX_PAYLOAD {
            return Err(malformed("payload too large"));
        }
        Ok(Self { kind, stream: u32::from_be_bytes([s0, s1, s2, s3]), payload_len })
    }
}

impl Frame {
    pub fn encode(&self) -> Vec<u8> {
        let (kind, stream, payload): (u8, u32, &[u8]) = match self {
            Self::Ready => (1, 0, &[]),
            Self::Trust(pem) => (2, 0, pem),
            Self::Spawn { stream, command } => (3, *stream, &command.encode()),
            Self::Exited { stream, exit: Exit::Code(code) } => (4, *stream, &[*code]),
            Self::Exited { stream, exit: Exit::Signal(signal) } => (5, *stream, &[*signal]),
            Self::Exited { stream, exit: Exit::NotStarted(why) } => (6, *stream, why.as_bytes()),
            Self::KillAll => (7, 0, &[]),
            Self::Sample => (8, 0, &[]),
            Self::Usage { rss_bytes, cpu_ms } => (9, 0, &[rss_bytes.to_be_bytes(), cpu_ms.to_be_bytes()].concat()),
            Self::Connect { stream } => (10, *stream, &[]),
            Self::Data { stream, bytes } => (11, *stream, bytes),
            Self::Credit { stream, bytes } => (12, *stream, &bytes.to_be_bytes()),
            Self::Eof { stream } => (13, *stream, &[]),
            Self::Stop { stream } => (14, *stream, &[]),
            Self::Guard(mounts) => (15, 0, &mounts.join("\0").into_bytes()),
            Self::Kill { stream } => (19, *stream, &[]),
            Self::Measure { memory_limit } => (20, 0, &memory_limit.to_be_bytes()),
            Self::Measured(Footprint { memory_bytes, disk_bytes, tmp_bytes, is_tmp_full, largest_open }) => {
                let numbers = [*memory_bytes, *disk_bytes, *tmp_bytes, *largest_open];
                (21, u32::from(*is_tmp_full), &numbers.map(u64::to_be_bytes).concat())
            }
            Self::DeleteRule { mount, allows } => (22, u32::from(*allows), mount.as_bytes()),
            Self::Files { stream } => (23, *stream, &[]),
            Self::Ping => (24, 0, &[]),
            Self::Guarding => (16, 0, &[]),
            Self::Unguarded(why) => (17, 0, why.as_bytes()),
            Self::Delete { mount, attempt } => (18, *mount, attempt.as_bytes()),
        };
        [&[kind][..], &stream.to_be_bytes(), &(payload.len() as u32).to_be_bytes(), payload].concat()
    }

    pub fn decode(header: &Header, payload: Vec<u8>) -> Result<Self> {
        fn exactly<const N: usize>(bytes: &[u8]) -> Result<[u8; N]> {
            bytes.try_into().map_err(|_| malformed("wrong payload length"))
        }
        let stream = header.stream;
        Ok(match header.kind {
            1 => Self::Ready,
            2 => Self::Trust(payload),
            3 => Self::Spawn { stream, command: Command::decode(&payload)? },
            4 => Self::Exited { stream, exit: Exit::Code(u8::from_be_bytes(exactly(&payload)?)) },
            5 => Self::Exited { stream, exit: Exit::Signal(u8::from_be_bytes(exactly(&payload)?)) },
            6 => Self::Exited { stream, exit: Exit::NotStarted(String::from_utf8_lossy(&payload).into_owned()) },
            7 => Self::KillAll,
            8 => Self::Sample,
            9 => {
                let both = u128::from_be_bytes(exactly(&payload)?);
                Self::Usage { rss_bytes: (both >> 64) as u64, cpu_ms: both as u64 }
            }
            10 => Self::Connect { stream },
            11 if !payload.is_empty() => Self::Data { stream, bytes: payload },
            12 => Self::Credit { stream, bytes: u32::from_be_bytes(exactly(&payload)?) },
            13 => Self::Eof { stream },
            14 => Self::Stop { stream },
            15 => Self::Guard(String::from_utf8_lossy(&payload).split_terminator('\0').map(Into::into).collect()),
            16 => Self::Guarding,
            17 => Self::Unguarded(String::from_utf8_lossy(&payload).into_owned()),
            18 => Self::Delete { mount: stream, attempt: String::from_utf8_lossy(&payload).into_owned() },
            19 => Self::Kill { stream },
            20 => Self::Measure { memory_limit: u64::from_be_bytes(exactly(&payload)?) },
            21 => {
                let bytes: [u8; 32] = exactly(&payload)?;
                let [memory_bytes, disk_bytes, tmp_bytes, largest_open] =
                    std::array::from_fn(|index| u64::from_be_bytes(bytes.as_chunks().0[index]));
                Self::Measured(Footprint {
                    memory_bytes,
                    disk_bytes,
                    tmp_bytes,
                    is_tmp_full: stream != 0,
                    largest_open,
                })
            }
            22 => Self::DeleteRule { mount: String::from_utf8_lossy(&payload).into_owned(), allows: stream != 0 },
            23 => Self::Files { stream },
            24 => Self::Ping,
            _ => return Err(malformed("unknown kind")),
        })
    }
}

impl Command {
    /// Length-prefixed strings: the argument count, the directory, the arguments, then names and values.
    fn encode(&self) -> Vec<u8> {
        let count = self.argv.len().to_string();
        let env = self.env.iter().flat_map(|(name, value)| [name, value]);
        let mut bytes = Vec::new();
        for text in [&count, &self.cwd].into_iter().chain(&self.argv).chain(env) {
            bytes.extend((text.len() as u32).to_be_bytes());
            bytes.extend(text.as_bytes());
        }
        bytes
    }

    fn decode(mut bytes: &[u8]) -> Result<Self> {
        let bad = || malformed("unreadable command");
        let mut texts = Vec::new();
        while let Some((len, rest)) = bytes.split_first_chunk() {
            let (text, rest) = rest.split_at_checked(u32::from_be_bytes(*len) as usize).ok_or_else(bad)?;
            texts.push(String::from_utf8(text.to_vec()).map_err(|_| bad())?);
            bytes = rest;
        }
        let [count, cwd, rest @ ..] = texts.as_slice() else { return Err(bad()) };
        let (argv, env) = rest.split_at_checked(count.parse().map_err(|_| bad())?).ok_or_else(bad)?;
        let env = env.chunks_exact(2).map(|pair| (pair[0].clone(), pair[1].clone())).collect();
        Ok(Self { cwd: cwd.clone(), argv: argv.to_vec(), env })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn decode(bytes: &[u8]) -> Result<Frame> {
        let (header, payload) = bytes.split_first_chunk().unwrap();
        let header = Header::parse(*header)?;
        assert_eq!(header.payload_len, payload.len());
        Frame::decode(&header, payload.to_vec())
    }

    #[test]
    fn every_frame_survives_the_wire() {
        let command = Command {
            cwd: "/sessions/é".into(),
            argv: vec!["sh".into(), String::new(), "a\nb".into()],
            env: vec![("EMPTY".into(), String::new()), ("A".into(), "b=c".into())],
        };
        for frame in [
            Frame::Ready,
            Frame::Trust(b"pem".to_vec()),
            Frame::Spawn { stream: 2, command },
            Frame::Exited { stream: 2, exit: Exit::Code(3) },
            Frame::Exited { stream: 2, exit: Exit::Signal(9) },
            Frame::Exited { stream: 2, exit: Exit::NotStarted("no such file".into()) },
            Frame::KillAll,
            Frame::Measure { memory_limit: 5 << 32 },
            Frame::Measured(Footprint {
                memory_bytes: 1,
                disk_bytes: 2,
                tmp_bytes: 3,
                is_tmp_full: true,
                largest_open: 4,
            }),
            Frame::Sample,
            Frame::Usage { rss_bytes: 5 << 32, cpu_ms: 7 },
            Frame::Connect { stream: FIRST_CONNECTION },
            Frame::Data { stream: u32::MAX, bytes: vec![0, 255] },
            Frame::Credit { stream: 1, bytes: 70_000 },
            Frame::Eof { stream: 1 },
            Frame::Stop { stream: 1 },
            Frame::Guard(vec!["/mnt/outputs".into(), "/mnt/my é".into()]),
            Frame::Guarding,
            Frame::Ping,
            Frame::Kill { stream: 2 },
            Frame::Files { stream: 4 },
            Frame::Unguarded("too old".into()),
            Frame::Delete { mount: 1, attempt: "a, by `rm a`".into() },
            Frame::DeleteRule { mount: "/m/notes".into(), allows: true },
        ] {
            assert_eq!(decode(&frame.encode()).unwrap(), frame);
        }
    }

    #[test]
    fn garbage_is_refused() {
        assert!(Header::parse([11, 0, 0, 0, 1, 255, 255, 255, 255]).is_err());
        assert!(decode(&[99, 0, 0, 0, 1, 0, 0, 0, 0]).is_err());
        assert!(decode(&[12, 0, 0, 0, 1, 0, 0, 0, 1, 7]).is_err());
        assert!(decode(&[3, 0, 0, 0, 1, 0, 0, 0, 5, 0, 0, 0, 9, b'1']).is_err());
    }
}
