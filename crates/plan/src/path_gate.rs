//! At `hostloop` the file tools run on the user's machine. This keeps them to the session and the connected folders.

use crate::Plan;
use crate::fs::real_path;
use crate::launch::places::Places;
use cowork_types::agent::event;
use cowork_types::agent::frames::ask_reply;
use cowork_types::agent::gate::Permission;
use cowork_types::json::Fields;
use cowork_types::session::Mode;
use cowork_types::tools::CONNECTOR_HOOK;
use cowork_types::tools::{ASK_HOOK, BACKGROUND_HOOK, PATH_GATE_HOOK, is_vm_path};
use serde_json::{Value, json};
use std::path::{Path, PathBuf};
use std::sync::{Mutex, MutexGuard, PoisonError};

const READERS: [&str; 3] = ["Read", "Glob", "Grep"];
const SEARCHES: [&str; 2] = ["Glob", "Grep"];

/// Says where a path leads on the agent's disk, and whether it names a regular file that is no link.
pub type Resolver = Box<dyn Fn(&Path) -> Option<(PathBuf, bool)> + Send + Sync>;

fn on_this_machine(path: &Path) -> Option<(PathBuf, bool)> {
    Some((real_path(path).ok()?, path.symlink_metadata().is_ok_and(|found| found.is_file())))
}

/// All of its paths are real ones.
pub struct PathGate {
    resolve: Resolver,
    outputs: PathBuf,
    home: PathBuf,
    /// Never written, even where they lie inside a writable folder.
    sealed: Vec<PathBuf>,
    /// Outputs, folders and projects, with whether each can be written.
    visible: Vec<(PathBuf, bool)>,
    uploads: PathBuf,
    /// The agent's directory, unless that is `outputs`.
    empty_folder: Option<PathBuf>,
    added: Mutex<Vec<AddedFolder>>,
}

/// A folder that was connected during the run.
struct AddedFolder {
    /// The paths by which the user and the model know it.
    names: Vec<PathBuf>,
    copy: PathBuf,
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
    /// `in_pod` is for an agent that has another disk. Its folders are mount points there, and so their paths are real.
    pub fn new(plan: &Plan, places: &Places, home: PathBuf, in_pod: Option<Resolver>) -> Self {
        let real =
            |path: String| in_pod.is_none().then(|| real_path(path.as_ref()).ok()).flatten().unwrap_or(path.into());
        let plugins = plan.mounts.iter().filter(|mount| mount.kind.is_plugin()).map(|mount| places.of(&mount.at));
        let sealed = [places.of("uploads"), places.own_skills(), format!("{}/projects", places.config)];
        let connected = plan.connected().map(|mount| (real(places.of(&mount.at)), mount.mode != Mode::R));
        let outputs = real(places.of("outputs"));
        Self {
            sealed: sealed.into_iter().chain(plugins).map(real).collect(),
            visible: connected.chain([(outputs.clone(), true)]).collect(),
            uploads: real(places.of("uploads")),
            empty_folder: places.empty_folder.as_ref().map(Into::into),
            added: Mutex::default(),
            outputs,
            home,
            resolve: in_pod.unwrap_or(Box::new(on_this_machine)),
        }
    }

    pub fn add_folder(&self, names: Vec<PathBuf>, copy: PathBuf) {
        self.added().push(AddedFolder { names, copy });
    }

    fn added(&self) -> MutexGuard<'_, Vec<AddedFolder>> {
        self.added.lock().unwrap_or_else(PoisonError::into_inner)
    }

    fn is_added(&self, real: &Path) -> bool {
        self.added().iter().any(|folder| real.starts_with(&folder.copy))
    }

    fn expand(&self, written: &str) -> PathBuf {
        let given = Path::new(written.trim());
        given.strip_prefix("~").map_or_else(|_| given.into(), |rest| self.home.join(rest))
    }

    /// The input that the call gets in place of its own, if any. An error is why the call is blocked.
    pub fn check(&self, tool: &str, input: &Value) -> Result<Option<Value>, String> {
        let is_search = SEARCHES.contains(&tool);
        let (key, written) = match input.text(if is_search { "path" } else { "file_path" }) {
            Some(written) => (if is_search { "path" } else { "file_path" }, written),
            None if is_search => ("path", "."),
            None => return self.objection(tool, input).map_or(Ok(None), Err),
        };
        let path = self.expand(written);
        let relative = self.empty_folder.as_ref().and_then(|folder| match path.is_relative() {
            true => Some(path.as_path()),
            false => path.strip_prefix(folder).ok(),
        });
        let has_own_start = tool == "Glob" && input.text("pattern").is_some_and(|it| self.expand(it).is_absolute());
        let moved = match relative {
            Some(_) if !is_search => {
                return Err(format!(
                    "{written} is a relative path. Give an absolute one, such as in {}.",
                    self.outputs.display()
                ));
            }
            Some(rest) => (!has_own_start).then(|| cowork_types::paths::normalize(&self.outputs.join(rest))),
            None => self.in_copy(&path),
        };
        let updated =
            moved.map(|path| cowork_types::json::merged([input.clone(), json!({key: path.to_string_lossy()})]));
        self.objection(tool, updated.as_ref().unwrap_or(input)).map_or(Ok(updated), Err)
    }

    /// Where the run has a path that lies in an added folder, and in nothing that it had before.
    fn in_copy(&self, path: &Path) -> Option<PathBuf> {
        let is_known =
            self.sealed.iter().chain(self.visible.iter().map(|(root, _)| root)).any(|root| path.starts_with(root));
        let moved = |folder: &AddedFolder| {
            folder.names.iter().find_map(|name| Some(folder.copy.join(path.strip_prefix(name).ok()?)))
        };
        (!is_known && !self.is_added(path)).then(|| self.added().iter().find_map(moved))?
    }

    fn objection(&self, tool: &str, input: &Value) -> Option<String> {
        if let Some(path) = paths(input).find(|path| tool != "MultiEdit" && is_vm_path(path)) {
            return Some(in_the_vm(path));
        }
        let written = paths(input).next()?;
        let Some((real, _)) = (self.resolve)(&self.outputs.join(self.expand(written))) else {
            return Some(format!("{written} cannot be resolved to a real path."));
        };
        let only_reads = READERS.contains(&tool);
        if self.sealed.iter().any(|root| real.starts_with(root)) {
            return (!only_reads).then(|| format!("{written} is read-only. Copy it to outputs, and change the copy."));
        }
        let permits = |(root, is_writable): &(PathBuf, bool)| real.starts_with(root) && (*is_writable || only_reads);
        (!self.visible.iter().any(permits) && !self.is_added(&real)).then(|| outside(written))
    }

    /// Whether it is a regular file that the user can open.
    pub fn can_present(&self, path: &Path) -> bool {
        let mut roots = self.visible.iter().map(|(root, _)| root).chain([&self.uploads]);
        let found = path.is_absolute().then(|| (self.resolve)(path)).flatten();
        found.is_some_and(|(real, is_file)| {
            is_file && (roots.any(|root| real.starts_with(root)) || self.is_added(&real))
        })
    }
}

/// The agent asks about a file only when its own rules forbid it, and Cowork lets nobody overrule those.
pub fn refusal(asked: &Permission) -> Option<String> {
    let path = paths(&asked.input).next().filter(|_| cowork_types::tools::FILE_TOOLS.contains(&asked.tool.as_str()))?;
    Some(match paths(&asked.input).find(|path| is_vm_path(path)) {
        Some(path) => in_the_vm(path),
        None if asked.reason_type.as_deref() == Some("workingDir") => outside(path),
        None => format!("{path} is a protected location."),
    })
}

/// Cowork's answer to a hook that we registered. One that we did not register blocks.
pub fn hook_reply(hook: &event::Hook, path_gate: Option<&PathGate>) -> Value {
    let outcome = match (hook.callback_id.as_str(), path_gate) {
        (ASK_HOOK, _) => return ask_reply(),
        (BACKGROUND_HOOK, _) if cowork_types::json::is_truthy(&hook.tool_input["run_in_background"]) => {
            Err("Background agents disabled".into())
        }
        (BACKGROUND_HOOK | CONNECTOR_HOOK, _) => Ok(None),
        (PATH_GATE_HOOK, Some(gate)) => gate.check(hook.tool.as_deref().unwrap_or_default(), &hook.tool_input),
        _ => Err("No such hook is registered".into()),
    };
    match outcome {
        Ok(None) => json!({}),
        Ok(Some(input)) => json!({"hookSpecificOutput": {"hookEventName": "PreToolUse", "updatedInput": input}}),
        Err(reason) => json!({"decision": "block", "reason": reason}),
    }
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
        let gate = PathGate {
            resolve: Box::new(on_this_machine),
            outputs,
            home,
            sealed: vec![uploads.clone()],
            visible,
            uploads,
            empty_folder: None,
            added: Mutex::default(),
        };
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

    #[test]
    fn from_the_empty_folder_only_a_search_may_be_relative() {
        let scratch = tempfile::tempdir().unwrap();
        let home = scratch.path().canonicalize().unwrap();
        let (outputs, copy) = (home.join("outputs"), home.join("copy"));
        let gate = PathGate {
            resolve: Box::new(on_this_machine),
            visible: vec![(outputs.clone(), true)],
            sealed: Vec::new(),
            uploads: home.join("uploads"),
            empty_folder: Some("/var/empty".into()),
            added: Mutex::default(),
            outputs: outputs.clone(),
            home: home.clone(),
        };
        gate.add_folder(vec![home.join("Invoices")], copy.clone());
        for (tool, input, expected) in [
            ("Grep", json!({"pattern": "a"}), Ok(Some(json!({"pattern": "a", "path": outputs})))),
            ("Glob", json!({"path": "/var/empty/sub"}), Ok(Some(json!({"path": outputs.join("sub")})))),
            ("Glob", json!({"pattern": "/a/*"}), Ok(None)),
            ("Grep", json!({"path": ".."}), Err(())),
            ("Write", json!({"file_path": "a.md"}), Err(())),
            ("Write", json!({"file_path": outputs.join("a.md")}), Ok(None)),
            ("Read", json!({"file_path": "~/Invoices/a"}), Ok(Some(json!({"file_path": copy.join("a")})))),
            ("Read", json!({"file_path": "~/Invoices/../secret"}), Err(())),
        ] {
            assert_eq!(gate.check(tool, &input).map_err(drop), expected, "{tool} {input}");
        }
    }
}
