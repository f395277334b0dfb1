//! The stream of the client that started a job. Unlike any other reader, it is waited for, so it misses no result.

use cowork_proto::v1;
use tokio::sync::{mpsc, watch};
use tokio_util::sync::DropGuard;

const MAX_BACKLOG: usize = 256;

pub struct Owner {
    events: mpsc::UnboundedSender<v1::JobEvent>,
    backlog: watch::Sender<usize>,
}

pub struct Subscription {
    events: mpsc::UnboundedReceiver<v1::JobEvent>,
    backlog: watch::Sender<usize>,
    _cancel_on_drop: Option<DropGuard>,
}

pub fn channel(cancel_on_drop: Option<DropGuard>) -> (Owner, Subscription) {
    let ((sender, events), backlog) = (mpsc::unbounded_channel(), watch::Sender::new(0));
    (
        Owner { events: sender, backlog: backlog.clone() },
        Subscription { events, backlog, _cancel_on_drop: cancel_on_drop },
    )
}

impl Owner {
    pub fn send(&self, event: v1::JobEvent) {
        self.backlog.send_modify(|count| *count += 1);
        let _ = self.events.send(event);
    }

    /// Returns once the client has caught up, or has left.
    pub async fn ready(&self) {
        let mut backlog = self.backlog.subscribe();
        tokio::select! {
            _ = backlog.wait_for(|count| *count < MAX_BACKLOG) => {}
            () = self.events.closed() => {}
        }
    }
}

impl Subscription {
    pub async fn next(&mut self) -> Option<v1::JobEvent> {
        let event = self.events.recv().await?;
        self.backlog.send_modify(|count| *count -= 1);
        Some(event)
    }
}
