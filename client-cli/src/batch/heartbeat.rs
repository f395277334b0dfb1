//! Says that a batch is alive, in every format. CI systems kill a job that is silent for long.

use crate::output::Output;
use crate::terminal::write_err;
use std::sync::mpsc::{RecvTimeoutError, Sender, channel};
use std::time::Instant;

/// Beats until it is dropped.
pub struct Heartbeat(Sender<()>);

impl Heartbeat {
    pub fn start(output: &Output, total: usize, is_quiet: bool) -> Self {
        let ((counter, ended), bar, began) = (channel(), output.bar.clone(), Instant::now());
        if let Some(interval) = output.heartbeat.filter(|_| total > 1 && !is_quiet) {
            let (mut done, mut last_beat) = (0, began);
            std::thread::spawn(move || {
                loop {
                    match ended.recv_timeout(interval.saturating_sub(last_beat.elapsed())) {
                        Ok(()) => done += 1,
                        Err(RecvTimeoutError::Timeout) => {
                            let seconds = began.elapsed().as_secs();
                            bar.suspend(|| write_err(&format!("[{done}/{total}] … still running after {seconds} s")));
                            last_beat = Instant::now();
                        }
                        Err(RecvTimeoutError::Disconnected) => return,
                    }
                }
            });
        }
        Self(counter)
    }

    /// One more run has ended.
    pub fn count(&self) {
        let _ = self.0.send(());
    }
}
