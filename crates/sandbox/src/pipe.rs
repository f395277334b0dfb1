//! All that a back end hands back of a sandbox.

use cowork_types::{Error, Result};
use futures_util::future::BoxFuture;
use std::time::Duration;
use tokio::io::{AsyncRead, AsyncWrite};

pub struct Pipe {
    /// The back end's own name for the sandbox, if it has one.
    pub id: Option<String>,
    pub from_guest: Box<dyn AsyncRead + Send + Unpin>,
    pub to_guest: Box<dyn AsyncWrite + Send + Unpin>,
    /// Resolves once nothing of the sandbox is left, with whatever the guest wrote to stderr.
    pub teardown: BoxFuture<'static, String>,
    /// Only a pipe that crosses a network has one. It is awaited once the pipe has broken, and says why.
    pub loss: Option<BoxFuture<'static, Error>>,
    /// By the names in the spec.
    pub companions: Vec<(&'static str, Pipe)>,
}

impl Pipe {
    pub fn new(
        from_guest: Box<dyn AsyncRead + Send + Unpin>,
        to_guest: Box<dyn AsyncWrite + Send + Unpin>,
        teardown: BoxFuture<'static, String>,
    ) -> Self {
        Self { id: None, from_guest, to_guest, teardown, loss: None, companions: Vec::new() }
    }

    /// The guest ends when its stdin closes, and `child` only after every process of the sandbox.
    pub fn of_child(mut child: tokio::process::Child) -> Result<Self> {
        let pipes = child.stdout.take().zip(child.stdin.take());
        let (from_guest, to_guest) = pipes.ok_or_else(|| Error::internal("the guest has no pipes"))?;
        let teardown = async {
            match tokio::time::timeout(Duration::from_secs(10), child.wait_with_output()).await {
                Ok(Ok(output)) => String::from_utf8_lossy(&output.stderr).into_owned(),
                _ => String::new(),
            }
        };
        Ok(Self::new(Box::new(from_guest), Box::new(to_guest), Box::pin(teardown)))
    }
}
