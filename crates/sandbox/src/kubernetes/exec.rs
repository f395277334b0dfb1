//! The guest's pipe, over the WebSocket of an `exec`. Each message starts with the number of its stream.

use crate::lock;
use bytes::Bytes;
use futures_util::{SinkExt, StreamExt, TryStreamExt, future};
use std::io::Error;
use std::sync::{Arc, Mutex};
use tokio::io::{AsyncRead, AsyncWrite};
use tokio_tungstenite::tungstenite::Message;
use tokio_util::io::{CopyToBytes, SinkWriter, StreamReader};

const STDIN: u8 = 0;
const STDOUT: u8 = 1;
const STDERR: u8 = 2;
const MAX_STDERR_BYTES: usize = 4096;

pub struct Exec {
    pub stdout: Box<dyn AsyncRead + Send + Unpin>,
    pub stdin: Box<dyn AsyncWrite + Send + Unpin>,
    /// It fills as `stdout` is read.
    pub stderr: Arc<Mutex<String>>,
}

impl Exec {
    /// The crate's own `AttachedProcess` serves both directions in one loop, which stalls when both are full.
    pub fn over(connection: kube::client::Connection) -> Self {
        let ((sink, messages), stderr) = (connection.into_stream().split(), Arc::<Mutex<String>>::default());
        let collected = Arc::clone(&stderr);
        let stdout = messages.map_err(Error::other).map_ok(move |message| {
            let Message::Binary(bytes) = message else { return Bytes::new() };
            match bytes.split_first() {
                Some((&STDOUT, _)) => return bytes.slice(1..),
                Some((&STDERR, text)) if lock(&collected).len() < MAX_STDERR_BYTES => {
                    lock(&collected).push_str(&String::from_utf8_lossy(text))
                }
                _ => {}
            }
            Bytes::new()
        });
        let frame = |bytes: Bytes| future::ready(Ok::<_, Error>(Message::binary([&[STDIN], &*bytes].concat())));
        let stdin = SinkWriter::new(CopyToBytes::new(sink.sink_map_err(Error::other).with(frame)));
        Self { stdout: Box::new(StreamReader::new(stdout)), stdin: Box::new(stdin), stderr }
    }
}
