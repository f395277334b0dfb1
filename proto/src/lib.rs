//! The `cowork.v1` API, and where a user's daemon serves it.

mod address;
#[cfg(feature = "convert")]
mod convert;

pub use address::Address;

use prost::Message;
use tonic::{Code, Status};

pub mod v1 {
    tonic::include_proto!("cowork.v1");

    pub const DESCRIPTORS: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/descriptors.bin"));
}

impl std::fmt::Debug for v1::Caller {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        f.debug_struct("Caller").field("cwd", &self.cwd).finish_non_exhaustive()
    }
}

impl From<v1::Failure> for Status {
    fn from(failure: v1::Failure) -> Self {
        use v1::failure::Category;
        let code = match failure.category() {
            Category::Usage => Code::InvalidArgument,
            Category::Boundary => Code::PermissionDenied,
            Category::Runtime | Category::Unanswered => Code::FailedPrecondition,
            Category::Internal | Category::Unspecified => Code::Internal,
        };
        failure.with_code(code)
    }
}

impl v1::RunStatus {
    pub fn has_ended(&self) -> bool {
        matches!(self.state(), v1::run_status::State::Finished | v1::run_status::State::Refused)
    }
}

impl v1::JobMode {
    /// The command that starts such a job.
    pub fn command(self) -> &'static str {
        match self {
            Self::Unspecified | Self::Run => "run",
            Self::Record => "record",
            Self::Rerun => "rerun",
            Self::Watch => "watch",
            Self::Critique => "critique",
            Self::Check => "check",
            Self::Eval => "eval",
            Self::Regrade => "regrade",
        }
    }
}

impl v1::Failure {
    pub fn with_code(mut self, code: Code) -> Status {
        // A status travels in HTTP/2 headers, which clients commonly limit to 8 KiB.
        self.message.truncate(self.message.floor_char_boundary(1000));
        self.hint.iter_mut().for_each(|hint| hint.truncate(hint.floor_char_boundary(2000)));
        Status::with_details(code, self.message.clone(), self.encode_to_vec().into())
    }

    /// `None` when the status came from the transport and not from the daemon.
    pub fn from_status(status: &Status) -> Option<Self> {
        Self::decode(status.details()).ok().filter(|failure| !failure.message.is_empty())
    }
}
