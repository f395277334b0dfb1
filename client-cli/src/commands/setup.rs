//! `cowork agent` and `cowork image`

use crate::Context;
use crate::connection::{block_on, caller, connect, lost, refused};
use crate::output::Exit;
use crate::progress::Downloading;
use crate::terminal::write_out;
use cowork_report::text::{block, line};
use cowork_sdk::v1;
use cowork_sdk::v1::build_image_request::Variant;
use cowork_sdk::v1::setup_event::Event;
use cowork_types::Note;
use cowork_types::Result;
use serde_json::json;

#[derive(clap::Subcommand)]
pub enum AgentCommand {
    /// Find or download the agent, and print its path
    Fetch {
        /// The baseline that names its version
        #[arg(default_value = "latest")]
        baseline: String,
    },
}

#[derive(clap::Subcommand)]
pub enum ImageCommand {
    /// Build Cowork's toolchain into an image, and print its tag
    Build {
        /// `remote` builds cowork-agent-remote:2 on debian:12, with Python 3.11 and the cloud's libraries [default: local]
        #[arg(long, value_parser = ["local", "remote"])]
        lane: Option<String>,
        /// Add OCR, LibreOffice, OpenCV and the rest; use it with COWORK_AGENT_IMAGE=cowork-agent-full:2
        #[arg(long)]
        full: bool,
        /// Install nothing, for a base image that brings its own tools
        #[arg(long, conflicts_with = "full")]
        bare: bool,
        /// A Debian or Ubuntu image to build on [default: ubuntu:22.04]
        #[arg(long, value_name = "IMAGE")]
        base_image: Option<String>,
        /// [default: cowork-agent-base:2, or cowork-agent-full:2 with --full]
        #[arg(long)]
        tag: Option<String>,
        /// [default: the engine's own]
        #[arg(long, value_parser = ["linux/amd64", "linux/arm64"])]
        platform: Option<String>,
        /// The Docker network for the build's steps
        #[arg(long, value_name = "NAME")]
        network: Option<String>,
        /// Such as NODE_MIRROR=… or HTTPS_PROXY=…; repeatable
        #[arg(long, value_name = "NAME=VALUE", value_parser = assignment)]
        build_arg: Vec<(String, String)>,
        /// `kubernetes` adds the guest and the agent, for a private registry of your own [default: $COWORK_SANDBOX]
        #[arg(long, value_parser = ["docker", "kubernetes"])]
        sandbox: Option<String>,
        /// For `--sandbox kubernetes`: a baseline whose agent the image gets; repeatable [default: latest]
        #[arg(long, value_name = "NAME")]
        baseline: Vec<String>,
    },
}

fn assignment(text: &str) -> Result<(String, String), &'static str> {
    text.split_once('=').map(|(name, value)| (name.into(), value.into())).ok_or("write it as NAME=VALUE")
}

pub fn agent(context: &Context, AgentCommand::Fetch { baseline }: AgentCommand) -> Result<Exit> {
    let request = v1::FetchAgentRequest { caller: caller(context)?, baseline };
    block_on(async { follow(context, "path", connect(context).await?.setup().fetch_agent(request).await).await })
}

pub fn image(context: &Context, command: ImageCommand) -> Result<Exit> {
    let ImageCommand::Build { lane, full, bare, base_image, tag, platform, network, build_arg, sandbox, baseline } =
        command;
    let variant = match (full, bare) {
        (true, _) => Variant::Full,
        (_, true) => Variant::Bare,
        _ => Variant::Unspecified,
    };
    let build_args = build_arg.into_iter().collect();
    let request = v1::BuildImageRequest {
        caller: crate::flags::caller_with(context, [(cowork_types::settings::Var::Sandbox, &sandbox)])?,
        baselines: baseline,
        variant: variant.into(),
        tag,
        base_image,
        platform,
        network,
        build_args,
        lane,
    };
    block_on(async { follow(context, "image", connect(context).await?.setup().build_image(request).await).await })
}

/// Shows the progress, then prints what was made, under `key` in JSON.
pub async fn follow(
    context: &Context,
    key: &str,
    response: Result<tonic::Response<tonic::Streaming<v1::SetupEvent>>, tonic::Status>,
) -> Result<Exit> {
    let (output, mut downloading) = (&context.output, Downloading::default());
    let mut events = response.map_err(refused)?.into_inner();
    while let Some(v1::SetupEvent { event }) = events.message().await.map_err(refused)? {
        if !matches!(event, Some(Event::Download(_))) {
            downloading.clear();
        }
        match event {
            Some(Event::Note(note)) => output.note(&Note::from(note)),
            Some(Event::Download(download)) => downloading.show(output, &download),
            Some(Event::Output(text)) => {
                let plain = cowork_types::pattern!(r"\x1b\[[0-9;]*m").replace_all(&text, "").replace('\r', "\n");
                Some(plain.trim())
                    .filter(|text| !text.is_empty())
                    .into_iter()
                    .for_each(|text| output.say(&block("  ", text)));
            }
            Some(Event::Done(made)) => {
                if !output.is_json {
                    write_out(&line(&made));
                }
                output.envelope(true, json!({key: made}));
                return Ok(Exit::OK);
            }
            None => {}
        }
    }
    Err(lost("its stream ended early"))
}
