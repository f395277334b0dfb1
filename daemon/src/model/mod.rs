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
use cowork_proto::v1::CompleteResponse;
use serde_json::Value;
use std::time::Duration;
use tokio::io::{AsyncRead, AsyncReadExt};

const RETRY_STEP: Duration = Duration::from_millis(250);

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
    Err(Error::runtime("a model decider or judge needs a credential, or `claude` on PATH")
        .hint("Set CLAUDE_CODE_OAUTH_TOKEN or ANTHROPIC_API_KEY. `answers:` rules need none."))
}

/// Uses the caller's own `claude` if there is one, and otherwise our agent in an empty sandbox.
pub async fn ask(daemon: &Daemon, settings: &Settings, model: &str, prompt: &str) -> Result<CompleteResponse> {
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
            return said(&reply, model).ok_or_else(|| {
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

/// The client may also have used a small model for chores of its own.
fn said(reply: &Value, wanted: &str) -> Option<CompleteResponse> {
    let models = reply["modelUsage"].as_object().filter(|_| reply["is_error"] != true)?;
    let fitting: Vec<_> = models.iter().filter(|(name, _)| models.len() == 1 || name.contains(wanted)).collect();
    let [(model, used)] = fitting[..] else { return None };
    let count = |key: &str| used[key].as_u64().unwrap_or_default();
    Some(CompleteResponse {
        text: reply.string("result")?,
        model: model.clone(),
        cost_usd: reply["total_cost_usd"].as_f64(),
        input_tokens: count("inputTokens"),
        output_tokens: count("outputTokens"),
        cache_read_tokens: count("cacheReadInputTokens"),
    })
}
