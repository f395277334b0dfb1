//! The MCP config in a run dir, which holds its secrets only while the agent runs.

use cowork_plan::cloud::MCP_CONFIG_DIR;
use cowork_plan::fs::MAX_CONFIG_BYTES;
use cowork_plan::secrets::redact_mcp_config;
use cowork_store::file_tree::Tree;
use cowork_store::run_dir::RunDir;
use cowork_types::Result;
use cowork_types::error::Context;
use cowork_types::file_names;
use cowork_types::files::Files;
use std::path::Path;
use std::path::PathBuf;

pub const MCP_CONFIG: &str = "mcp.json";
pub const CONFIG_DIR: &str = "claude-config";

/// Replaces the MCP config that the agent reads. The skill may have put a link in its place.
pub fn put_mcp_config(config_dir: &Path, text: &str) -> Result<()> {
    let write = || {
        let folder = Tree::open(config_dir, Vec::new())?;
        let _ = folder.dir().remove_file(MCP_CONFIG);
        folder.dir().write(MCP_CONFIG, text)
    };
    write().cannot_path("write", &config_dir.join(MCP_CONFIG))
}

/// While this lives, the MCP config that the agent reads has its secrets.
pub struct LiveMcpConfig(pub PathBuf);

impl Drop for LiveMcpConfig {
    fn drop(&mut self) {
        crate::blocking(|| redact_stored(&self.0));
    }
}

fn redact_stored(config_dir: &std::path::Path) {
    let stored = Tree::open(config_dir, Vec::new()).ok().and_then(|dir| dir.read(MCP_CONFIG, MAX_CONFIG_BYTES).ok());
    if let Some(bytes) = stored
        && let Err(error) = put_mcp_config(config_dir, &redact_mcp_config(&String::from_utf8_lossy(&bytes)))
    {
        tracing::warn!(%error, "cannot redact an MCP config");
    }
}

/// For a run whose daemon died.
pub fn redact_mcp_configs(dir: &RunDir) {
    let in_container = dir.join(&format!("{}{MCP_CONFIG_DIR}", file_names::CONTAINER));
    // There it is a mount point only in a run that has an MCP config. In another, a skill may have put a link.
    let in_container = Some(in_container).filter(|folder| !folder.is_symlink());
    let folders = [dir.join(CONFIG_DIR), dir.join(file_names::MNT).join(".claude")];
    folders.iter().chain(&in_container).for_each(|folder| redact_stored(folder));
}
