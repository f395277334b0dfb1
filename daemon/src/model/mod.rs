//! Asks a model one thing, outside any run's conversation. The agent is the client, so every kind of credential works.

mod host;
mod sandboxed;
mod stand_in;

pub use stand_in::StandIn;

use crate::Daemon;
use cowork_core::evidence::is_spent_quota;
use cowork_core::json::{self, Fields};
use cowork_core::settings::{Settings, Var};
use cowork_core::text::excerpt;
use cowork_core::{Error, Result};
use serde_json::Value;
use std::time::Duration;
use tokio::io::{AsyncRead, AsyncReadExt};

const RETRY_STEP: Duration = Duration::from_millis(250);

pub struct Said {
    pub text: String,
    pub model: String,
}

struct Call<'a> {
    args: [&'a str; 5],
    prompt: &'a str,
    settings: &'a Settings,
    max_bytes: u64,
}

struct Exited {
    is_success: bool,
    stdout: String,
    stderr: String,
}

impl Call<'_> {
    async fn read(&self, stream: impl AsyncRead + Unpin) -> Result<String> {
        let mut bytes = Vec::new();
        let _ = stream.take(self.max_bytes.saturating_add(1)).read_to_end(&mut bytes).await;
        if bytes.len() as u64 > self.max_bytes {
            return Err(Error::internal(format!("the model's client printed more than {} bytes", self.max_bytes)));
        }
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }
}

/// Refuses, before a run is paid for, when there is no way to reach a model.
pub fn check(settings: &Settings) -> Result<()> {
    if host::program(settings).is_some() || settings.credential().is_some() {
        return Ok(());
    }
    Err(Error::runtime("the model decider needs a credential, or `claude` on PATH")
        .hint("Set CLAUDE_CODE_OAUTH_TOKEN or ANTHROPIC_API_KEY, or write `answers:` rules."))
}

/// Uses the caller's own `claude` if there is one, and otherwise our agent in an empty sandbox.
pub async fn ask(daemon: &Daemon, settings: &Settings, model: &str, prompt: &str) -> Result<Said> {
    check(settings)?;
    let (limit, max_bytes) =
        (settings.duration(Var::LlmTimeout, 600_000)?, settings.positive(Var::LlmMaxBytes, 8 << 20)?);
    let retries = settings
        .get(Var::LlmRetries)
        .and_then(|text| text.parse::<i64>().ok())
        .map_or(2, |count| count.clamp(0, 10) as u32);
    let call = Call { args: ["-p", "--model", model, "--output-format", "json"], prompt, settings, max_bytes };
    let mut attempts = 0;
    loop {
        let attempt = async {
            match host::program(settings) {
                Some(program) => host::run(&program, &call).await,
                None => sandboxed::run(daemon, &call).await,
            }
        };
        let late = |_| Error::internal(format!("the model did not answer within {} ms", limit.as_millis()));
        let exited = tokio::time::timeout(limit, attempt).await.map_err(late)??;
        let reply: Value = json::parse(&exited.stdout).unwrap_or_default();
        if exited.is_success {
            return said(&reply).ok_or_else(|| {
                Error::internal(format!(
                    "the model's client gave no `result` from one model: {}",
                    excerpt(&exited.stdout, 200)
                ))
            });
        }
        let why = format!("{} {}", reply.text("result").unwrap_or(&exited.stdout), exited.stderr);
        attempts += 1;
        if attempts > retries || is_spent_quota(&why) {
            return Err(Error::internal(format!(
                "the model's client failed {attempts} time(s): {}",
                excerpt(&why, 300)
            )));
        }
        tokio::time::sleep(RETRY_STEP * attempts).await;
    }
}

fn said(reply: &Value) -> Option<Said> {
    let models = reply["modelUsage"].as_object().filter(|models| models.len() == 1 && reply["is_error"] != true)?;
    Some(Said { text: reply.string("result")?, model: models.keys().next()?.clone() })
}
