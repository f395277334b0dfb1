//! What `cowork-sandbox` needs from a plan, and what the API shows of it.

mod probe;

pub use cowork_sandbox::Pool;
pub use probe::ProbeCache;

use crate::blocking;
use crate::egress::Authority;
use crate::progress::{Progress, Report};
use cowork_plan::agent_binary::{Location, locate};
use cowork_plan::environment::dotenv_files;
use cowork_plan::launch::AGENT_PATH;
use cowork_proto::v1;
use cowork_sandbox::{Backend, Bind, HostFiles, Journal, KindStatus, PoolStatus, lima};
use cowork_types::Result;
use cowork_types::baseline::Baseline;
use cowork_types::settings::{Settings, Var};
use cowork_types::tier::{Lane, Tier};
use std::path::{Path, PathBuf};
use std::sync::Arc;

/// The parts of the daemon that it takes to start a sandbox outside a run, and to give it a proxy.
#[derive(Clone, Copy)]
pub struct Sandboxes<'a> {
    pub journal: &'a dyn Journal,
    pub authority: &'a Authority,
}

pub fn agent_bind(agent: &Path) -> Bind {
    Bind { source: agent.into(), at: AGENT_PATH.into(), is_writable: false }
}

fn hidden_files(settings: &Settings) -> Vec<PathBuf> {
    Vec::from_iter(blocking(|| dotenv_files(settings)))
}

/// The agent, unless it is one that we download.
fn callers_agent(baseline: &Baseline, settings: &Settings) -> Result<Option<PathBuf>> {
    Ok(match blocking(|| locate(baseline, settings))? {
        Location::Chosen(agent) | Location::Staged(agent) => Some(agent),
        Location::Cached(_) | Location::Absent { .. } => None,
    })
}

/// It comes with all that every run needs of its toolchain.
pub async fn choose(
    tier: Tier,
    lane: Lane,
    baseline: &Baseline,
    settings: &Settings,
    report: Report<'_>,
) -> Result<Arc<dyn Backend>> {
    let agent = if lima::serves(tier, settings) { callers_agent(baseline, settings)? } else { None };
    let files = HostFiles { hidden: hidden_files(settings), agent };
    let backend = cowork_sandbox::choose(tier, lane, &files, settings, &|note| report(Progress::Note(note))).await?;
    if backend.facts().toolchain == "cowork" {
        crate::toolchain::fetch_core(lane, settings, report).await?;
    }
    Ok(backend)
}

/// For a sandbox in which no skill runs. It is of the back end that a run would have, and downloads no toolchain.
pub async fn choose_bare(tier: Tier, baseline: &Baseline, settings: &Settings) -> Result<Arc<dyn Backend>> {
    let mut bare = settings.clone();
    bare.set(Var::Toolchain, "host");
    choose(tier, Lane::Local, baseline, &bare, &drop).await
}

pub async fn for_host_loop_agent(settings: &Settings) -> Option<Arc<dyn Backend>> {
    cowork_sandbox::for_host_loop_agent(&hidden_files(settings), settings).await
}

pub fn virtual_machine(baseline: &Baseline, settings: &Settings) -> Result<lima::Vm> {
    lima::Vm::of(callers_agent(baseline, settings)?.as_deref(), settings)
}

pub fn pool_status(pool: &Pool) -> v1::PoolStatus {
    let PoolStatus { hits, misses, kinds } = pool.status();
    let describe = |KindStatus { facts, ready, starting }| v1::pool_status::Kind {
        backend: facts.backend,
        image: facts.image.map(|image| image.name),
        ready: ready as u32,
        starting: starting as u32,
    };
    v1::PoolStatus { hits, misses, kinds: kinds.into_iter().map(describe).collect() }
}
