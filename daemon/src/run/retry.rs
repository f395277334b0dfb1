//! A run whose pod was lost starts again under the same id, if it has spent nothing.

use super::Run;
use crate::blocking;
use cowork_sandbox::Handle;
use cowork_types::error::{Context, Kind};
use cowork_types::{Error, Note, Result};
use std::time::Duration;

const MAX_RETRIES: usize = 2;
const RETRY_GAP: Duration = Duration::from_secs(1);

/// The cluster's reason, if one of the sandboxes has ended. What fails after that only follows from it.
pub(super) async fn loss_of(sandboxes: impl IntoIterator<Item = Handle<'_>>) -> Option<Error> {
    let asked = Vec::from_iter(sandboxes.into_iter().map(Handle::loss));
    futures_util::future::join_all(asked).await.into_iter().flatten().next()
}

impl<'a> Run<'a> {
    /// A conversation's messages cannot be had again, and a resumed session has earlier turns in its run dir.
    pub(super) fn may_retry(&self, error: &Error) -> bool {
        error.kind == Kind::SandboxLost
            && self.retried_after.len() < MAX_RETRIES
            && !self.gateway.meter.may_have_spent()
            && !self.spec.is_interactive
            && !self.spec.resumes()
    }

    /// It keeps its place in the queue.
    pub(super) async fn retry(mut self, loss: Error) -> Result<Run<'a>> {
        self.reporter.note(Note::Warning(format!("{loss}; the run has spent nothing, and starts again")));
        blocking(|| cowork_sandbox::files::remove_tree(&self.dir.0)).cannot_path("remove", &self.dir.0)?;
        self.retried_after.push(loss.message);
        tokio::time::sleep(RETRY_GAP * self.retried_after.len() as u32).await;
        let (file, rerun, mut plan) = blocking(|| self.spec.resolve())?;
        plan.notes.clear();
        let fresh = Run::new(self.daemon, self.spec, self.reporter, (file, rerun, plan), None).await?;
        Ok(Run { slot: self.slot, _ticket: self._ticket, retried_after: self.retried_after, ..fresh })
    }
}
