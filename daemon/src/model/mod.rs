//! Asks a model one thing, outside any run's conversation. The agent is the client, so every kind of credential works.

mod decider;
mod host;
mod sandboxed;

pub use decider::ModelDecider;

use crate::egress::{Account, Helper, Meter, Pace};
use crate::sandbox::Sandboxes;
use base64::prelude::{BASE64_STANDARD, Engine};
use cowork_proto::v1::CompleteResponse;
use cowork_types::evidence::ending::{Interruption, Mishap};
use cowork_types::json::{self, Fields};
use cowork_types::settings::provider::Provider;
use cowork_types::settings::{Settings, Var};
use cowork_types::text::excerpt;
use cowork_types::{Error, Result};
use cowork_verdict::fold::ending::is_spent_quota;
use cowork_verdict::prices;
use futures_util::future::OptionFuture;
use serde_json::{Value, json};
use std::sync::OnceLock;
use std::time::Duration;
use tokio::io::AsyncRead;
use tokio::io::AsyncReadExt;

const RETRY_STEP: Duration = Duration::from_millis(250);

/// The prompt quotes what a skill wrote, so the agent gets no tool, and no settings, hooks, plugins or MCP servers.
#[rustfmt::skip]
const PLAIN_FLAGS: [&str; 9] = [
    "--tools", "", "--setting-sources", "", "--strict-mcp-config", "--disable-slash-commands", "--no-session-persistence",
    "--system-prompt", "Answer in exactly the format that is asked for.",
];

/// Each is set to 1. Without the first, `@path` in a prompt attaches that file.
const PLAIN_SWITCHES: [&str; 5] = [
    "CLAUDE_CODE_DISABLE_ATTACHMENTS",
    "CLAUDE_CODE_DISABLE_CLAUDE_MDS",
    "CLAUDE_CODE_DISABLE_AUTO_MEMORY",
    "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC",
    "CLAUDE_CODE_SAFE_MODE",
];

/// The run on whose behalf a model is asked.
#[derive(Clone, Copy)]
pub struct BilledRun<'a> {
    pub meter: &'a Meter,
    pub helper: Helper,
    /// Gets the reason why the model could not be asked.
    pub interruption: &'a OnceLock<Interruption>,
}

#[derive(Clone, Copy)]
pub struct Question<'a> {
    pub model: &'a str,
    pub prompt: &'a str,
    /// Its media type, and its bytes.
    pub image: Option<(&'a str, &'a [u8])>,
}

impl<'a> Question<'a> {
    pub fn new(model: &'a str, prompt: &'a str) -> Self {
        Self { model, prompt, image: None }
    }

    /// The flags for its form, and what the agent is to read. Only a stream can hold a picture.
    fn input(&self) -> (&'static [&'static str], String) {
        let Some((media_type, bytes)) = self.image else { return (&["--output-format", "json"], self.prompt.into()) };
        let source = json!({"type": "base64", "media_type": media_type, "data": BASE64_STANDARD.encode(bytes)});
        let content = json!([{"type": "image", "source": source}, {"type": "text", "text": self.prompt}]);
        let message = json!({"type": "user", "message": {"role": "user", "content": content}});
        (&["--verbose", "--input-format", "stream-json", "--output-format", "stream-json"], format!("{message}\n"))
    }
}

struct Call<'a> {
    args: Vec<&'a str>,
    input: String,
    account: Option<Account>,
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
    if host::program(settings).is_some() || settings.model_access().is_some() {
        return Ok(());
    }
    Err(Error::runtime("a model decider or judge needs a credential, or `claude` on PATH")
        .hint("Set CLAUDE_CODE_OAUTH_TOKEN or ANTHROPIC_API_KEY. `answers:` rules need none."))
}

/// For a caller that is no run.
pub async fn ask(sandboxes: Sandboxes<'_>, settings: &Settings, model: &str, prompt: &str) -> Result<CompleteResponse> {
    ask_for(None, sandboxes, settings, Question::new(model, prompt)).await
}

pub async fn ask_for(
    billed_run: Option<BilledRun<'_>>,
    sandboxes: Sandboxes<'_>,
    settings: &Settings,
    question: Question<'_>,
) -> Result<CompleteResponse> {
    let mut mishap = Mishap::Infrastructure;
    let said = ask_with_retries(billed_run, sandboxes, settings, question, &mut mishap).await;
    if let (Some(billed_run), Err(error)) = (billed_run, &said) {
        let who = if let Helper::Judge = billed_run.helper { "judge" } else { "decider" };
        billed_run
            .interruption
            .get_or_init(|| Interruption { mishap, why: format!("the {who} could not be asked: {error}") });
    }
    said
}

/// Uses the caller's own `claude` if there is one, and otherwise our agent, in an empty sandbox unless it needs a provider's credentials.
async fn ask_with_retries(
    billed_run: Option<BilledRun<'_>>,
    sandboxes: Sandboxes<'_>,
    settings: &Settings,
    question: Question<'_>,
    mishap: &mut Mishap,
) -> Result<CompleteResponse> {
    check(settings)?;
    let (limit, max_bytes) =
        (settings.duration(Var::LlmTimeout, 600_000)?, settings.positive(Var::LlmMaxBytes, 8 << 20)?);
    let retries = settings
        .get(Var::LlmRetries)
        .and_then(|text| text.parse::<i64>().ok())
        .map_or(2, |count| count.clamp(0, 10) as u32);
    let (model, (form, input), meter) = (question.model, question.input(), billed_run.map(|run| run.meter));
    let args = ["-p", "--model", model].into_iter().chain(form.iter().copied()).chain(PLAIN_FLAGS).collect();
    let call = Call { args, input, account: meter.and_then(Meter::account_for_helper), settings, max_bytes };
    let (mut attempts, pace, began) = (0, meter.and_then(Meter::pace), tokio::time::Instant::now());
    loop {
        OptionFuture::from(pace.map(Pace::wait)).await;
        let mut ticket = OptionFuture::from(meter.map(Meter::admit_call)).await.transpose()?.flatten();
        let attempt = async {
            match host::program(settings) {
                Some(program) => host::run(&program, &call).await,
                None if Provider::chosen(settings).is_some() => {
                    host::run(&host::our_agent(settings).await?, &call).await
                }
                None => sandboxed::run(sandboxes, &call).await,
            }
        };
        let late = |_| {
            let name = Var::LlmTimeout.name();
            Error::internal(format!("the model did not answer within {} ms; {name} changes that", limit.as_millis()))
        };
        let exited = tokio::time::timeout(limit, attempt).await.map_err(late)??;
        let streamed = || {
            exited.stdout.lines().filter_map(|line| json::parse::<Value>(line).ok()).rfind(|it| it["type"] == "result")
        };
        let reply: Value =
            if question.image.is_some() { streamed() } else { json::parse(&exited.stdout).ok() }.unwrap_or_default();
        let usd = cost_usd(&reply).unwrap_or_default();
        billed_run.iter().for_each(|billed_run| billed_run.meter.charge(billed_run.helper, usd));
        ticket.iter_mut().for_each(|ticket| ticket.cost_usd = usd);
        drop(ticket);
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
        let refusal = Mishap::of_refusal(reply["api_error_status"].as_u64(), &why);
        // The caller's own `claude` does not go through our gateway, which would have slowed the job.
        if let Some(pace) = pace.filter(|_| refusal == Some(Mishap::RateLimit)) {
            pace.slow_down(&hyper::HeaderMap::new(), attempts, began);
        }
        if attempts > retries || is_spent_quota(&why) || refusal == Some(Mishap::AgentTooOld) {
            *mishap = refusal.unwrap_or(if is_spent_quota(&why) { Mishap::RateLimit } else { *mishap });
            return Err(Error::internal(format!(
                "the model's client failed {attempts} time(s): {}",
                excerpt(&why, 300)
            )));
        }
        tokio::time::sleep(RETRY_STEP * attempts).await;
    }
}

/// A client that names no cost is priced by its tokens.
fn cost_usd(reply: &Value) -> Option<f64> {
    let priced = |(model, used): (&String, &Value)| {
        let usage = json!({
            "input_tokens": used["inputTokens"], "output_tokens": used["outputTokens"],
            "cache_read_input_tokens": used["cacheReadInputTokens"], "cache_creation_input_tokens": used["cacheCreationInputTokens"],
        });
        used["costUSD"].as_f64().or(used["outputTokens"].is_u64().then(|| prices::cost_usd(model, &usage)))
    };
    reply["total_cost_usd"].as_f64().or_else(|| reply["modelUsage"].as_object()?.iter().map(priced).sum())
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
        cost_usd: cost_usd(reply),
        input_tokens: count("inputTokens"),
        output_tokens: count("outputTokens"),
        cache_read_tokens: count("cacheReadInputTokens"),
    })
}
