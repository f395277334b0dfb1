//! Builds the image of a container or a pod from the files in `images/`.

use super::{default_image, engine};
use crate::blocking;
use crate::pod_image;
use crate::program::ARCHITECTURE;
use bollard::query_parameters::BuildImageOptions;
use cowork_types::error::Context;
use cowork_types::settings::Settings;
use cowork_types::tier::Lane;
use cowork_types::{Error, Result};
use futures_util::StreamExt;
use std::collections::HashMap;
use std::fs::File;
use std::io::Seek;
use std::path::PathBuf;
use tokio_util::io::ReaderStream;

pub(crate) const FILES: [(&str, &str); 4] = [
    ("Dockerfile", include_str!("../../../../images/Dockerfile")),
    ("install.sh", include_str!("../../../../images/install.sh")),
    ("packages.txt", include_str!("../../../../images/packages.txt")),
    ("parts.json", include_str!("../../../../images/parts.json")),
];

/// How much of Cowork's toolchain an image has.
pub enum Variant {
    Core,
    Full,
    Bare,
}

pub struct Request {
    pub lane: Lane,
    pub variant: Variant,
    pub tag: Option<String>,
    pub base_image: Option<String>,
    pub build_args: HashMap<String, String>,
    pub network: Option<String>,
    pub platform: Option<String>,
    /// With any, the image is for pods, and has these and the guest.
    pub agents: Vec<PathBuf>,
}

/// Returns the image's tag.
pub async fn build(request: Request, settings: &Settings, output: &(dyn Fn(String) + Sync)) -> Result<String> {
    let is_foreign = |platform: &&String| platform.split('/').nth(1).is_some_and(|it| it != ARCHITECTURE);
    if let Some(platform) = request.platform.as_ref().filter(|it| !request.agents.is_empty() && is_foreign(it)) {
        return Err(Error::usage(format!(
            "an image for pods cannot be for {platform}: its guest and agent are for {ARCHITECTURE}, as this machine is"
        ))
        .hint("Build it, and run cowork, on a machine of the nodes' architecture."));
    }
    let (full_tag, base) = match request.lane {
        Lane::Local => ("cowork-agent-full:2", None),
        // Its own Python is 3.11.
        Lane::Remote => ("cowork-agent-remote-full:2", Some("debian:12".into())),
    };
    let (default_tag, switch) = match request.variant {
        Variant::Core => (default_image(request.lane), None),
        Variant::Full => (full_tag, Some(("COWORK_FULL_PARITY", "1"))),
        Variant::Bare => (default_image(request.lane), Some(("COWORK_TOOLCHAIN", "0"))),
    };
    let tag = request.tag.unwrap_or(default_tag.into());
    let mut args = request.build_args;
    args.extend(switch.map(|(name, value)| (name.into(), value.into())));
    args.extend(request.base_image.or(base).map(|base| ("BASE_IMAGE".into(), base)));
    args.insert("COWORK_LANE".into(), cowork_types::toolchain::scope(request.lane).into());
    let options = BuildImageOptions {
        t: Some(tag.clone()),
        buildargs: Some(args),
        networkmode: request.network,
        platform: request.platform.unwrap_or_default(),
        rm: true,
        forcerm: true,
        ..BuildImageOptions::default()
    };
    let engine = engine(settings).await?;
    let context = tokio::fs::File::from_std(blocking(|| context(&request.agents))?);
    let context = bollard::body_try_stream(ReaderStream::with_capacity(context, 1 << 20));
    let mut steps = engine.build_image(options, None, Some(context));
    while let Some(step) = steps.next().await {
        let step = step.map_err(|error| {
            let why =
                if let bollard::errors::Error::DockerStreamError { error } = error { error } else { error.to_string() };
            Error::runtime(format!("cannot build {tag}: {why}"))
                .hint("The build needs the network, and a Debian or Ubuntu base; see `cowork image build --help`.")
        })?;
        step.stream.into_iter().for_each(output);
    }
    Ok(tag)
}

/// It lies in a file, since an agent is large.
fn context(agents: &[PathBuf]) -> Result<File> {
    let doing = "pack the image's files";
    let mut archive = tar::Builder::new(tempfile::tempfile().cannot(doing)?);
    for (name, content) in FILES {
        let content =
            [content, if name == "Dockerfile" && !agents.is_empty() { pod_image::LAST_STEPS } else { "" }].concat();
        let mut header = tar::Header::new_gnu();
        header.set_size(content.len() as u64);
        header.set_mode(0o644);
        archive.append_data(&mut header, name, content.as_bytes()).cannot(doing)?;
    }
    if !agents.is_empty() {
        pod_image::pack(agents, &mut archive)?;
    }
    archive.into_inner().and_then(|mut file| file.rewind().map(|()| file)).cannot(doing)
}
