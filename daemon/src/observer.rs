//! How a run's side tasks, such as its proxy, report to the task that owns its log.

use cowork_proto::v1::Download;
use cowork_types::Note;
use cowork_types::evidence::observation::Observation;
use tokio::sync::mpsc;

pub enum Message {
    Observed(Box<Observation>),
    Note(Note),
    Download(Download),
    /// A part of the sandbox failed: which, and how.
    Broke(&'static str, String),
    /// A host that a hook or a server of the host loop was refused.
    Refused(String),
    /// A line of the agent's stderr.
    Stderr(String),
}

/// Waits when the log is behind, so a flood slows its own sender.
#[derive(Clone)]
pub struct Observer(mpsc::Sender<Message>);

impl Observer {
    pub fn new() -> (Self, mpsc::Receiver<Message>) {
        let (sender, inbox) = mpsc::channel(256);
        (Self(sender), inbox)
    }

    pub async fn observe(&self, observation: Observation) {
        let _ = self.0.send(Message::Observed(observation.into())).await;
    }

    pub async fn note(&self, note: Note) {
        let _ = self.0.send(Message::Note(note)).await;
    }

    /// For a sender that cannot wait. It is lost if the log is behind.
    pub fn tell(&self, message: Message) {
        let _ = self.0.try_send(message);
    }

    pub async fn broke(&self, source: &'static str, why: String) {
        let _ = self.0.send(Message::Broke(source, why)).await;
    }

    pub async fn refused(&self, host: String) {
        let _ = self.0.send(Message::Refused(host)).await;
    }

    pub async fn stderr(&self, line: String) {
        let _ = self.0.send(Message::Stderr(line)).await;
    }
}
