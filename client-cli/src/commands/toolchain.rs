//! `cowork toolchain`

use super::setup::follow;
use crate::Context;
use crate::connection::{block_on, caller, connect, refused};
use crate::output::Exit;
use cowork_report::views::toolchain as render;
use cowork_sdk::v1;
use cowork_types::Result;
use cowork_types::views::toolchain::ToolchainPruning;

#[derive(clap::Subcommand)]
pub enum Command {
    /// Download all of it, the rare programs too, and print its folder
    Fetch {
        /// [default: both]
        #[arg(long, value_parser = ["local", "remote"])]
        lane: Option<String>,
        /// Only what every run needs
        #[arg(long)]
        core: bool,
    },
    /// Show what has been fetched, and its size
    Status,
    /// Remove it from the cache, unless it is in use
    Prune {
        /// Only what other versions of cowork fetched
        #[arg(long)]
        old: bool,
    },
}

pub fn run(context: &Context, command: Command) -> Result<Exit> {
    match command {
        Command::Fetch { lane, core } => block_on(async {
            let request = v1::FetchToolchainRequest { caller: caller(context)?, lane, core_only: core };
            follow(context, "path", connect(context).await?.setup().fetch_toolchain(request).await).await
        }),
        Command::Status => {
            Ok(context.output.print_view(true, &cowork_store::toolchain::status(&context.settings)?, render::status))
        }
        Command::Prune { old } => block_on(async {
            let request = v1::PruneToolchainRequest { caller: caller(context)?, old_only: old };
            let response = connect(context).await?.setup().prune_toolchain(request).await.map_err(refused)?;
            let v1::PruneToolchainResponse { removed, in_use, freed_bytes } = response.into_inner();
            let pruning = ToolchainPruning { removed, in_use, freed_bytes };
            Ok(context.output.say_view(pruning.in_use.is_empty(), &pruning, render::pruning))
        }),
    }
}
