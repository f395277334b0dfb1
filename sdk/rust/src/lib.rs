#![doc = include_str!("../README.md")]
#![warn(missing_docs)]

mod inherited;
mod start;
mod user;

pub use cowork_proto::{Address, v1};
pub use start::Launcher;
pub use user::caller;

use hyper_util::rt::TokioIo;
use std::path::PathBuf;
use std::time::Duration;
use tokio::net::UnixStream;
use tonic::transport::{Channel, Endpoint};
use v1::daemon_client::DaemonClient;
use v1::gates_client::GatesClient;
use v1::history_client::HistoryClient;
use v1::jobs_client::JobsClient;
use v1::projects_client::ProjectsClient;
use v1::reports_client::ReportsClient;
use v1::review_client::ReviewClient;
use v1::runs_client::RunsClient;
use v1::setup_client::SetupClient;

/// How long a daemon may give no sign of life before it counts as frozen.
pub const ANSWER_TIMEOUT: Duration = Duration::from_secs(20);
const MAX_MESSAGE_BYTES: usize = 1 << 30;

/// Why there is no connection.
#[derive(Debug, thiserror::Error)]
#[expect(missing_docs, reason = "each has its message")]
pub enum ConnectError {
    #[error("cannot use the daemon's folder {}: {source}", .dir.display())]
    Folder { dir: PathBuf, source: std::io::Error },
    #[error("coworkd did not start: {0}")]
    NotStarted(String),
    #[error("coworkd {version} (pid {pid}) is another version, and has {jobs} job(s) in hand")]
    Busy { version: String, pid: u32, jobs: u32 },
    #[error("gave up waiting for {0}")]
    TimedOut(String),
    #[error("gave up waiting for an answer on {}, so coworkd seems frozen", .0.display())]
    Frozen(PathBuf),
}

/// One connection, which its clones and the clients of its services share.
#[derive(Debug, Clone)]
pub struct Client {
    channel: Channel,
    /// As it was when the client connected.
    pub status: v1::DaemonStatus,
}

impl Client {
    /// Connects to a daemon of any version, if one is listening.
    pub async fn find(address: &Address) -> Result<Option<Self>, ConnectError> {
        Self::find_within(address, ANSWER_TIMEOUT).await
    }

    /// As [`Client::find`]. This, and any later call or stream, fails if the daemon shows no sign of life for `answer_limit`.
    pub async fn find_within(address: &Address, answer_limit: Duration) -> Result<Option<Self>, ConnectError> {
        address.check_owner().map_err(|source| ConnectError::Folder { dir: address.state_dir.clone(), source })?;
        let socket = address.socket.clone();
        let connector = tower::service_fn(move |_| {
            let socket = socket.clone();
            async move { UnixStream::connect(socket).await.map(TokioIo::new) }
        });
        let greet = async {
            let endpoint = Endpoint::from_static("http://localhost").http2_keep_alive_interval(answer_limit / 4);
            let channel = endpoint.keep_alive_timeout(answer_limit).connect_with_connector(connector).await.ok()?;
            let status = DaemonClient::new(channel.clone()).get_status(v1::GetStatusRequest {}).await.ok()?;
            Some(Self { channel, status: status.into_inner() })
        };
        let silent = || ConnectError::Frozen(address.socket.clone());
        tokio::time::timeout(answer_limit, greet).await.map_err(|_| silent())
    }

    /// The `ulimit` or niceness that the daemon has from the client that started it, and that this process is free of.
    /// [`Launcher`] replaces such a daemon when it is idle. Only Linux tells.
    pub fn inherited_limit(&self) -> Option<String> {
        inherited::tighter_than_ours(self.status.pid)
    }

    /// Its status, and shutdown.
    pub fn daemon(&self) -> DaemonClient<Channel> {
        DaemonClient::new(self.channel.clone())
    }

    /// Starts, follows and cancels runs.
    pub fn runs(&self) -> RunsClient<Channel> {
        RunsClient::new(self.channel.clone()).max_decoding_message_size(MAX_MESSAGE_BYTES)
    }

    /// Starts, follows and cancels jobs of many runs.
    pub fn jobs(&self) -> JobsClient<Channel> {
        JobsClient::new(self.channel.clone()).max_decoding_message_size(MAX_MESSAGE_BYTES)
    }

    /// Makes JUnit, Markdown and HTML.
    pub fn reports(&self) -> ReportsClient<Channel> {
        ReportsClient::new(self.channel.clone()).max_decoding_message_size(MAX_MESSAGE_BYTES)
    }

    /// Finds and lints a project's tests.
    pub fn projects(&self) -> ProjectsClient<Channel> {
        ProjectsClient::new(self.channel.clone()).max_decoding_message_size(MAX_MESSAGE_BYTES)
    }

    /// Traces, inspects, compares and verifies runs and cassettes.
    pub fn review(&self) -> ReviewClient<Channel> {
        ReviewClient::new(self.channel.clone()).max_decoding_message_size(MAX_MESSAGE_BYTES)
    }

    /// Lists, follows and answers what agents are waiting on.
    pub fn gates(&self) -> GatesClient<Channel> {
        GatesClient::new(self.channel.clone()).max_decoding_message_size(MAX_MESSAGE_BYTES)
    }

    /// Sums up and lists earlier runs.
    pub fn history(&self) -> HistoryClient<Channel> {
        HistoryClient::new(self.channel.clone()).max_decoding_message_size(MAX_MESSAGE_BYTES)
    }

    /// Puts one prompt to the decider's model.
    pub fn models(&self) -> v1::models_client::ModelsClient<Channel> {
        v1::models_client::ModelsClient::new(self.channel.clone())
    }

    /// The agent, the image, the Lima machine and the checkups.
    pub fn setup(&self) -> SetupClient<Channel> {
        SetupClient::new(self.channel.clone())
    }

    /// For the health and reflection services.
    pub fn channel(&self) -> Channel {
        self.channel.clone()
    }
}

/// Waits until no daemon serves `address`, as after a shutdown.
pub async fn stopped(address: &Address) -> Result<(), ConnectError> {
    start::acquire(address, Address::serving_lock, "the daemon to stop").await.map(drop)
}
