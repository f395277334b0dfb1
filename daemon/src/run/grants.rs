//! What the user allows during a session: deletes in a folder, and further folders. The run gets a copy of such a folder,
//! since a sandbox that has started can take no new mount.

use super::{Run, copy};
use crate::mcp::Access;
use crate::observer::Observer;
use crate::{blocking, lock};
use async_trait::async_trait;
use cowork_plan::fs::write_atomically;
use cowork_plan::path_gate::PathGate;
use cowork_plan::requests::{self, Requested};
use cowork_sandbox::{Handle, SessionFiles, hand_over};
use cowork_store::file_tree::Tree;
use cowork_store::run_dir::RunDir;
use cowork_types::agent::gate::{Permission, Ruling};
use cowork_types::cloud::DEVICE_ROOT;
use cowork_types::error::Context;
use cowork_types::evidence::observation::Observation;
use cowork_types::evidence::workspace::PreRunManifest;
use cowork_types::json::{Fields, to_value};
use cowork_types::paths::normalize;
use cowork_types::session::Mode;
use cowork_types::tools::{ALLOW_DELETE, REQUEST_FOLDER, as_access_tool};
use cowork_types::{Result, file_names};
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use std::path::{Path, PathBuf};
use std::sync::Mutex;

const MAX_FOLDERS: usize = 32;
const NOT_APPROVED: &str = "The user was not asked, so nothing has changed.";

/// `grants.json`, by which a resumed session keeps them.
#[derive(Default, Serialize, Deserialize)]
#[serde(default, rename_all = "camelCase")]
pub(super) struct Granted {
    deletes_in: Vec<String>,
    pub folders: Vec<Folder>,
}

#[derive(Clone, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(super) struct Folder {
    /// Its name under `mnt`.
    pub at: String,
    source: PathBuf,
    asked: Option<PathBuf>,
    pub git_ignored: Vec<String>,
}

impl Folder {
    /// The paths that the model may use for it.
    pub fn names(&self) -> Vec<PathBuf> {
        self.asked.iter().chain([&self.source]).cloned().collect()
    }
}

impl Granted {
    pub fn read(dir: &RunDir) -> Self {
        Self::deserialize(dir.json(file_names::GRANTS)).unwrap_or_default()
    }
}

impl Run<'_> {
    fn with_granted(&self, mut roots: Vec<String>) -> Vec<String> {
        roots.extend(lock(&self.granted).folders.iter().map(|folder| folder.at.clone()));
        roots
    }

    pub(super) fn visible_roots(&self) -> Vec<String> {
        self.with_granted(self.plan.visible_roots())
    }

    pub(super) fn guarded_roots(&self) -> Vec<String> {
        self.with_granted(self.plan.guarded_roots())
    }

    pub(super) fn deletes_allowed_in(&self) -> Vec<String> {
        let is_allowed = self.plan.behaviour.allows_deletes_in_outputs || self.plan.cloud.is_some();
        let outputs = is_allowed.then(|| "outputs".to_owned());
        outputs.into_iter().chain(lock(&self.granted).deletes_in.clone()).collect()
    }

    fn grant(&self, change: impl FnOnce(&mut Granted)) -> Result<()> {
        let mut granted = lock(&self.granted);
        change(&mut granted);
        write_atomically(&self.dir.join(file_names::GRANTS), &to_value(&*granted).to_string())
    }
}

/// A device tool asks for several at once.
fn paths_in(asked: &Permission) -> Vec<Option<String>> {
    match asked.tool.as_str() {
        ALLOW_DELETE => vec![asked.input.string("file_path")],
        REQUEST_FOLDER => vec![asked.input.string("path")],
        _ => asked.input.list("paths").iter().filter_map(Value::as_str).map(|path| Some(path.into())).collect(),
    }
}

struct Approval {
    tool: &'static str,
    path: Option<String>,
    /// The folder that the user gave.
    source: Option<PathBuf>,
}

pub struct Grants<'a> {
    run: &'a Run<'a>,
    guest: Handle<'a>,
    files: &'a dyn SessionFiles,
    observer: &'a Observer,
    /// Those whose call has not come yet. A plugin's hook can let a call through that the user never saw.
    approvals: Mutex<Vec<Approval>>,
    /// The guest and the evidence must learn of new mounts in one order.
    turn: tokio::sync::Mutex<()>,
}

impl<'a> Grants<'a> {
    pub(super) fn new(
        run: &'a Run<'a>,
        guest: Handle<'a>,
        files: &'a dyn SessionFiles,
        observer: &'a Observer,
    ) -> Self {
        Self { run, guest, files, observer, approvals: Mutex::default(), turn: Default::default() }
    }

    fn host_path(&self, written: Option<&str>) -> Option<PathBuf> {
        requests::host_path(written?, &self.run.spec.settings)
    }

    /// Why Cowork refuses this without asking anyone, if it does.
    pub(super) fn refusal(&self, asked: &Permission) -> Option<&'static str> {
        let refusal = |written: String| match self.host_path(Some(&written)) {
            None => Some("Give the folder's absolute path on the user's computer, or no path to let the user pick."),
            Some(path) if self.connected(&path).is_some() => None,
            Some(path) => blocking(|| requests::is_protected(&path, &self.run.spec.settings))
                .then_some("That folder is or holds a protected location, and cannot be connected. Ask for another."),
        };
        as_access_tool(&asked.tool).filter(|tool| *tool == REQUEST_FOLDER)?;
        paths_in(asked).into_iter().flatten().filter(|path| !path.trim().is_empty()).find_map(refusal)
    }

    /// An error means that the scenario does not say which folder the user gives.
    pub(super) fn approve(&self, asked: &Permission, ruling: &Ruling) -> Result<()> {
        let Some(tool) = as_access_tool(&asked.tool) else { return Ok(()) };
        paths_in(asked).into_iter().try_for_each(|path| self.approve_path(tool, path, ruling))
    }

    fn approve_path(&self, tool: &'static str, path: Option<String>, ruling: &Ruling) -> Result<()> {
        let wanted = self.host_path(path.as_deref());
        let is_new = tool == REQUEST_FOLDER && wanted.as_ref().is_none_or(|path| self.connected(path).is_none());
        let mut given = Vec::from_iter(lock(&self.run.granted).folders.iter().map(|folder| folder.source.clone()));
        given.extend(lock(&self.approvals).iter().filter_map(|approval| approval.source.clone()));
        let (given, has_seen) =
            (Vec::from_iter(given.iter().map(PathBuf::as_path)), ["human", "external"].contains(&ruling.by));
        let source =
            is_new.then(|| self.run.plan.folder_for(wanted.as_deref(), &given, has_seen, &self.run.spec.settings));
        lock(&self.approvals).push(Approval { tool, path, source: source.transpose()? });
        Ok(())
    }

    fn take_approval(&self, tool: &str, path: Option<&str>) -> Result<Approval, String> {
        let mut approvals = lock(&self.approvals);
        let index = approvals.iter().position(|approval| approval.tool == tool && approval.path.as_deref() == path);
        Ok(approvals.remove(index.ok_or(NOT_APPROVED)?))
    }

    /// The path under `mnt` of a host path that the session has already.
    fn connected(&self, path: &Path) -> Option<String> {
        let planned = self.run.plan.connected().map(|mount| (mount.source.clone(), mount.at.clone()));
        let folders = lock(&self.run.granted).folders.clone();
        let added = folders.iter().flat_map(|folder| folder.names().into_iter().map(|name| (name, folder.at.clone())));
        let inside =
            |(root, at): (PathBuf, String)| Some(normalize(&Path::new(&at).join(path.strip_prefix(root).ok()?)));
        let roots = self.run.visible_roots().into_iter().filter(|at| self.run.plan.cloud.is_some() && at != "outputs");
        let on_device = roots.map(|at| (Path::new(DEVICE_ROOT).join(&at), at));
        planned.chain(added).chain(on_device).find_map(inside).map(|at| at.to_string_lossy().into())
    }

    /// The model is told no cause that could hold a path of the host's.
    async fn add(&self, source: &Path, asked: Option<PathBuf>, gate: Option<&PathGate>) -> Result<String, String> {
        let source = blocking(|| source.canonicalize().ok().filter(|real| real.is_dir()))
            .ok_or("The user's computer has no such folder.")?;
        if lock(&self.run.granted).folders.len() >= MAX_FOLDERS {
            return Err(format!("No more than {MAX_FOLDERS} folders can be added to a session."));
        }
        let (requested, files) = match blocking(|| self.copy_in(&source, asked.as_deref())) {
            Ok(copied) => copied,
            Err(error) => {
                self.observer.broke("staging", format!("cannot connect {}: {error}", source.display())).await;
                return Err("The folder could not be connected.".into());
            }
        };
        let (Requested { mount, git_ignored, notes }, places) = (requested, &self.run.launch.places);
        let folder = Folder { at: mount.at.clone(), source, asked, git_ignored };
        gate.into_iter().for_each(|gate| blocking(|| gate.add_folder(folder.names(), places.of(&mount.at).into())));
        blocking(|| self.run.grant(|granted| granted.folders.push(folder))).map_err(|error| error.message)?;
        self.guest.set_delete_rule(format!("{}/{}", places.shell_mnt, mount.at), false).await;
        let digests = files.hashes.iter().filter_map(|(path, digest)| Some((path.clone(), digest.clone()?)));
        lock(&self.run.given_documents).extend(digests);
        self.observer.observe(Observation::Connected { mount: mount.at.clone(), files }).await;
        for note in notes {
            self.observer.note(note).await;
        }
        Ok(mount.at)
    }

    /// The copy is made out of the skill's reach, and moves into `mnt` whole. It blocks.
    fn copy_in(&self, source: &Path, asked: Option<&Path>) -> Result<(Requested, PreRunManifest)> {
        let (run, runtime) = (self.run, tokio::runtime::Handle::current());
        // A sandbox that cannot be asked fails the move as well, with its cause.
        let is_free = |name: &str| runtime.block_on(self.files.exists(&format!("mnt/{name}"))) != Ok(true);
        let requested = run.plan.requested_folder(source, asked, is_free, &run.spec.settings)?;
        let (at, aside) = (&requested.mount.at, tempfile::tempdir_in(&run.dir.0).cannot_path("write in", &run.dir.0)?);
        let copy = aside.path().join(at);
        copy::copy_mount(&requested.mount, &copy).and_then(|()| hand_over(&copy))?;
        let tree = Tree::open(aside.path(), Vec::new()).cannot_path("open", aside.path())?;
        let files = cowork_store::workspace::list_roots(&tree, [at.as_str()], run.hash_cap);
        runtime.block_on(self.files.add_folder(&copy, &format!("mnt/{at}")))?;
        Ok((requested, files))
    }

    pub(super) fn has_folders(&self) -> bool {
        !lock(&self.run.granted).folders.is_empty()
    }
}

#[async_trait]
impl Access for Grants<'_> {
    fn visible_roots(&self) -> Vec<String> {
        self.run.visible_roots()
    }

    fn locate(&self, written: &str) -> Option<String> {
        let (written, mnt) = (written.trim(), format!("{}/", self.run.launch.places.shell_mnt));
        let in_shell = ["$HOME/mnt/", "~/mnt/", &mnt].iter().find_map(|lead| written.strip_prefix(lead));
        let on_host = self.host_path(Some(written)).filter(|_| in_shell.is_none());
        self.connected(&on_host.unwrap_or_else(|| normalize(&Path::new(DEVICE_ROOT).join(in_shell.unwrap_or(written)))))
    }

    async fn allow_deletes(&self, written: &str) -> Result<String, String> {
        self.take_approval(ALLOW_DELETE, Some(written))?;
        let (run, _turn) = (self.run, self.turn.lock().await);
        let mnt = Path::new(&run.launch.places.shell_mnt);
        let on_device = run.plan.cloud.as_ref().and_then(|_| self.locate(written)).map(|at| mnt.join(at));
        let path = on_device.unwrap_or_else(|| normalize(written.trim().as_ref()));
        let at = run.visible_roots().into_iter().find(|at| path.starts_with(mnt.join(at))).ok_or_else(|| {
            format!("{written} is in no connected folder. Give the shell's path, which starts with {}/.", mnt.display())
        })?;
        if run.plan.roots_with_mode(Mode::R).contains(&at) {
            return Err(format!("{at} is read-only, so nothing in it can be deleted."));
        }
        if run.guarded_roots().contains(&at) && !run.deletes_allowed_in().contains(&at) {
            blocking(|| run.grant(|granted| granted.deletes_in.push(at.clone()))).map_err(|error| error.message)?;
            self.guest.set_delete_rule(mnt.join(&at).to_string_lossy().into(), true).await;
            self.observer.observe(Observation::DeletesAllowed(at.clone())).await;
        }
        Ok(at)
    }

    async fn connect(&self, written: Option<&str>, gate: Option<&PathGate>) -> Result<String, String> {
        let approval = self.take_approval(REQUEST_FOLDER, written)?;
        let (asked, _turn) = (self.host_path(written), self.turn.lock().await);
        let known = asked.iter().chain(&approval.source).find_map(|path| self.connected(path));
        match (known, approval.source) {
            (Some(at), _) => Ok(at),
            (None, None) => Err(NOT_APPROVED.into()),
            (None, Some(source)) => self.add(&source, asked, gate).await,
        }
    }

    fn agent_settings(&self) -> Option<Value> {
        let mut permissions = self.run.launch.permissions.clone()?;
        let directories = permissions["additionalDirectories"].as_array_mut()?;
        for folder in &lock(&self.run.granted).folders {
            let copy = PathBuf::from(self.run.launch.places.of(&folder.at));
            directories.extend(folder.names().into_iter().chain([copy]).map(|path| json!(path.to_string_lossy())));
        }
        Some(json!({"permissions": permissions}))
    }
}
