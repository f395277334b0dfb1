//! At `hostloop` the file tools run on the user's machine. This keeps them to the session and the connected folders.

use super::gate::Permission;
use crate::evidence::is_vm_path;
use crate::json::Fields;
use crate::paths::real_path;
use crate::plan::{Places, Plan};
use crate::session::Mode;
use serde_json::Value;
use std::path::{Path, PathBuf};

const READERS: [&str; 3] = ["Read", "Glob", "Grep"];

/// All of its paths are real ones.
pub struct PathGate {
    outputs: PathBuf,
    home: PathBuf,
    /// Never written, even where they lie inside a writable folder.
    sealed: Vec<PathBuf>,
    /// Outputs, folders and projects, with whether each can be written.
    visible: Vec<(PathBuf, bool)>,
    uploads: PathBuf,
}

fn paths(input: &Value) -> impl Iterator<Item = &str> {
    ["file_path", "path"].into_iter().filter_map(|key| input.text(key))
}

fn in_the_vm(path: &str) -> String {
    format!(
        "{path} is a VM path, and this tool works on the user's computer. Give the host path, or use the bash tool."
    )
}

fn outside(path: &str) -> String {
    format!("{path} is outside the connected folders. To reach another folder, ask with request_cowork_directory.")
}

impl PathGate {
    pub fn new(plan: &Plan, places: &Places, home: PathBuf) -> Self {
        let real = |path: String| real_path(path.as_ref()).unwrap_or(path.into());
        let plugins = plan.mounts.iter().filter(|mount| mount.kind.is_plugin()).map(|mount| places.of(&mount.at));
        let sealed = [places.of("uploads"), places.own_skills(), format!("{}/projects", places.config)];
        let connected = plan.connected().map(|mount| (real(places.of(&mount.at)), mount.mode != Mode::R));
        let outputs = real(places.of("outputs"));
        Self {
            sealed: sealed.into_iter().chain(plugins).map(real).collect(),
            visible: connected.chain([(outputs.clone(), true)]).collect(),
            uploads: real(places.of("uploads")),
            outputs,
            home,
        }
    }

    /// Why the hook blocks this call, if it does.
    pub fn objection(&self, tool: &str, input: &Value) -> Option<String> {
        if let Some(path) = paths(input).find(|path| tool != "MultiEdit" && is_vm_path(path)) {
            return Some(in_the_vm(path));
        }
        let written = paths(input).next()?;
        let given = Path::new(written.trim());
        let path = given.strip_prefix("~").map_or_else(|_| self.outputs.join(given), |rest| self.home.join(rest));
        let Ok(real) = real_path(&path) else { return Some(format!("{written} cannot be resolved to a real path.")) };
        let only_reads = READERS.contains(&tool);
        if self.sealed.iter().any(|root| real.starts_with(root)) {
            return (!only_reads).then(|| format!("{written} is read-only. Copy it to outputs, and change the copy."));
        }
        let permits = |(root, is_writable): &(PathBuf, bool)| real.starts_with(root) && (*is_writable || only_reads);
        (!self.visible.iter().any(permits)).then(|| outside(written))
    }

    /// Whether it is a regular file that the user can open.
    pub fn can_present(&self, path: &Path) -> bool {
        let mut roots = self.visible.iter().map(|(root, _)| root).chain([&self.uploads]);
        path.is_absolute()
            && path.symlink_metadata().is_ok_and(|found| found.is_file())
            && path.canonicalize().is_ok_and(|real| roots.any(|root| real.starts_with(root)))
    }
}

/// The agent asks about a file only when its own rules forbid it, and Cowork lets nobody overrule those.
pub fn refusal(asked: &Permission) -> Option<String> {
    let path = paths(&asked.input).next().filter(|_| super::FILE_TOOLS.contains(&asked.tool.as_str()))?;
    Some(match paths(&asked.input).find(|path| is_vm_path(path)) {
        Some(path) => in_the_vm(path),
        None if asked.reason_type.as_deref() == Some("workingDir") => outside(path),
        None => format!("{path} is a protected location."),
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::os::unix::fs::symlink;

    #[test]
    fn a_path_is_judged_by_where_it_leads() {
        let scratch = tempfile::tempdir().unwrap();
        let home = scratch.path().canonicalize().unwrap();
        let [outputs, uploads, library] = ["outputs", "uploads", "library"].map(|name| home.join(name));
        [&outputs, &uploads, &library].iter().for_each(|dir| std::fs::create_dir(dir).unwrap());
        symlink(&home, outputs.join("door"))
            .and_then(|()| symlink(home.join("absent"), outputs.join("dangling")))
            .unwrap();
        let visible = vec![(outputs.clone(), true), (library, false)];
        let gate = PathGate { outputs, home, sealed: vec![uploads.clone()], visible, uploads };
        for (tool, path, objection) in [
            ("Write", " new/folder/é.md ", None),
            ("Read", "~/uploads/a", None),
            ("Grep", "../library", None),
            ("Read", "/sessions/s/mnt/outputs/a", Some("is a VM path")),
            ("Edit", "door/uploads/a", Some("read-only")),
            ("Write", "../library/a", Some("outside")),
            ("Read", "door/secret", Some("outside")),
            ("Read", "../outputs2/a", Some("outside")),
            ("Write", "door/new/deeper/a", Some("outside")),
            ("Write", "new/../../a", Some("cannot be resolved")),
            ("Write", "dangling", Some("cannot be resolved")),
        ] {
            let said = gate.objection(tool, &serde_json::json!({"file_path": path}));
            assert_eq!(
                said.as_ref().map(|said| said.contains(objection.unwrap_or("?"))),
                objection.map(|_| true),
                "{path}"
            );
        }
    }
}
