//! The device tools, by which the cloud lane reaches the folders on the user's computer.

use super::sent::SentFiles;
use super::transfer::SandboxFiles;
use super::{Access, Output, Shell, tool};
use crate::{blocking, lock};
use cowork_guest::file_access::MAX_LISTED;
use cowork_plan::Plan;
use cowork_plan::launch::places::Places;
use cowork_types::cloud::DEVICE_ROOT;
use cowork_types::json::{Fields, present};
use serde_json::{Value, json};
use std::collections::BTreeMap;
use std::sync::Mutex;

const DEVICE_NAME: &str = "computer";
const NO_FOLDER: &str = "No folder of the user's computer is connected, or offered by the session.";

/// The digest of each staged copy as it was last the same as the user's file, by that file's path under `mnt`.
pub type StagedDigests = Mutex<BTreeMap<String, String>>;

/// The sandbox that stands for the user's computer.
pub struct Device<'a> {
    pub shell: Shell<'a>,
    pub access: &'a dyn Access,
}

pub struct DeviceTools<'a> {
    pub plan: &'a Plan,
    pub places: &'a Places,
    pub container: SandboxFiles<'a>,
    pub sent: &'a SentFiles,
    pub staged: &'a StagedDigests,
    /// `None` in a session that has no folder to give.
    pub device: Option<Device<'a>>,
}

pub fn declarations() -> Vec<Value> {
    let text = || json!({"type": "string"});
    let list = |items: Value, most: u32| json!({"type": "array", "items": items, "minItems": 1, "maxItems": most});
    let request = || json!({"paths": list(text(), 8), "reason": text()});
    let file = json!({"devicePath": text(), "stagedPath": text(), "fileUuid": text()});
    let file = json!({"type": "object", "properties": file, "required": ["devicePath"]});
    vec![
        tool("list_devices", "Lists the user's computers that this session can reach.", json!({}), &[]),
        tool(
            "get_device_info",
            "Describes the user's computer, and gives the path of each connected folder.",
            json!({}),
            &[],
        ),
        tool(
            "device_list_dir",
            "Lists a folder on the user's computer.",
            json!({"path": text(), "recursive": {"type": "boolean"}}),
            &["path"],
        ),
        tool(
            "device_stage_files",
            "Copies files from the user's computer into your container, and gives each copy's path. A change to a copy \
             does not reach the user until you commit it.",
            json!({"paths": list(text(), 50)}),
            &["paths"],
        ),
        tool(
            "device_commit_files",
            "Writes files to connected folders. For each, give the path to write to, and either a path in your \
             container or the uuid that SendUserFile returned.",
            json!({"files": list(file, 50)}),
            &["files"],
        ),
        tool(
            "device_bash",
            "Runs a command in a Linux system on the user's computer, which has each connected folder at \
             $HOME/mnt/<name> and none of your container's files. Nothing lasts from one call to the next but files.",
            json!({"command": text(), "timeout_ms": {"type": "number"}}),
            &["command"],
        ),
        tool(
            "device_request_folder_access",
            "Asks the user to connect folders of their computer, by their absolute paths there.",
            request(),
            &["paths"],
        ),
        tool(
            "device_request_delete_permission",
            "Asks the user to let you delete in connected folders. Use it when a delete fails with \"Operation not \
             permitted\".",
            request(),
            &["paths"],
        ),
    ]
}

fn device_path(at: &str) -> String {
    format!("{DEVICE_ROOT}/{at}")
}

/// A call that did only part of its work is an error, and says which part.
fn report(key: &str, outcomes: Vec<(&str, Result<Value, String>)>) -> Output {
    let rejected =
        outcomes.iter().filter_map(|(path, it)| Some(json!({"devicePath": path, "reason": it.as_ref().err()?})));
    let (rejected, done) = (Vec::from_iter(rejected), outcomes.iter().flat_map(|(_, outcome)| outcome));
    let text = json!({key: Vec::from_iter(done), "rejected": rejected}).to_string();
    Output { is_error: !rejected.is_empty(), ..Output::text(text) }
}

impl<'a> DeviceTools<'a> {
    fn folders(&self) -> Vec<String> {
        let roots = self.device.iter().flat_map(|device| device.access.visible_roots());
        roots.filter(|root| root != "outputs").map(|root| device_path(&root)).collect()
    }

    fn device(&self) -> Result<&Device<'a>, String> {
        self.device.as_ref().ok_or_else(|| NO_FOLDER.into())
    }

    /// The device's files, and a path that the model gave as it is under `mnt` and in that sandbox.
    fn locate(&self, written: &str) -> Result<(SandboxFiles<'a>, String, String), String> {
        let device = self.device()?;
        let at = device.access.locate(written).ok_or_else(|| {
            format!("it is in no connected folder; those are: {}", cowork_types::text::listing(self.folders()))
        })?;
        let inside = format!("{}/{at}", self.places.shell_mnt);
        Ok((SandboxFiles { guest: device.shell.guest, is_root: false }, at, inside))
    }

    pub(super) async fn call(&self, name: &str, arguments: &Value) -> Result<Output, String> {
        let mut outcomes = Vec::new();
        let paths = Vec::from_iter(arguments.list("paths").iter().filter_map(Value::as_str));
        let key = match name {
            "list_devices" => return Ok(Output::text(json!({"devices": [{"deviceName": DEVICE_NAME}]}).to_string())),
            "get_device_info" => {
                let version = &self.plan.baseline.app_version;
                let info =
                    json!({"deviceName": DEVICE_NAME, "appVersion": version, "connectedFolders": self.folders()});
                return Ok(Output::text(info.to_string()));
            }
            "device_list_dir" => return self.list(arguments).await,
            "device_bash" => return Ok(self.device()?.shell.run(arguments, None).await),
            "device_commit_files" => {
                for file in arguments.list("files") {
                    let path = file.text("devicePath").unwrap_or_default();
                    outcomes.push((path, self.commit(path, file).await));
                }
                "written"
            }
            "device_stage_files" => {
                for path in paths {
                    outcomes.push((path, self.stage(path).await));
                }
                "staged"
            }
            _ => {
                for path in paths {
                    outcomes.push((path, self.request(name == "device_request_folder_access", path).await));
                }
                "granted"
            }
        };
        Ok(report(key, outcomes))
    }

    async fn list(&self, arguments: &Value) -> Result<Output, String> {
        let written = arguments.text("path").unwrap_or_default();
        let listed = async {
            let (files, _, inside) = self.locate(written)?;
            files.list(&inside, arguments["recursive"] == true).await
        };
        let entries = listed.await.map_err(|why| format!("{written} cannot be listed: {why}"))?;
        let describe = |(name, size): &(String, Option<u64>)| {
            present(json!({"name": name, "type": if size.is_some() { "file" } else { "dir" }, "size": size}))
        };
        let shown = Value::from_iter(entries.iter().take(MAX_LISTED - 1).map(describe));
        let is_cut = (entries.len() >= MAX_LISTED).then_some(true);
        Ok(Output::text(present(json!({"entries": shown, "truncated": is_cut})).to_string()))
    }

    /// Says how large it is.
    fn note_staged(&self, at: &str, copy: &std::path::Path) -> Result<u64, String> {
        let digest = crate::agent::sha256_of(copy).map_err(|_| "its copy cannot be read")?;
        lock(self.staged).insert(at.into(), digest);
        Ok(blocking(|| copy.metadata()).map_or(0, |found| found.len()))
    }

    async fn stage(&self, written: &str) -> Result<Value, String> {
        let (files, at, inside) = self.locate(written)?;
        let (copy, staged) = (files.fetch(&inside, self.sent.spool()).await?, self.places.of(&at));
        self.container.put(&staged, copy.path()).await?;
        Ok(json!({"devicePath": device_path(&at), "stagedPath": staged, "bytes": self.note_staged(&at, copy.path())?}))
    }

    async fn commit(&self, written: &str, file: &Value) -> Result<Value, String> {
        let (files, at, inside) = self.locate(written)?;
        match (file.text("stagedPath"), file.text("fileUuid")) {
            (Some(staged), None) => {
                let copy = self.container.fetch(staged, self.sent.spool()).await;
                let copy = copy.map_err(|why| format!("{staged}: {why}"))?;
                files.put(&inside, copy.path()).await?;
                if let Some(source) = self.staged_from(staged) {
                    self.note_staged(&source, copy.path())?;
                }
            }
            (None, Some(uuid)) => {
                files.put(&inside, &self.sent.with_uuid(uuid).ok_or("no file was sent with that uuid")?).await?
            }
            _ => return Err("give either stagedPath or fileUuid".into()),
        }
        Ok(device_path(&at).into())
    }

    /// The path under `mnt` of the user's file whose copy lies there.
    fn staged_from(&self, staged: &str) -> Option<String> {
        let roots = self.device.as_ref()?.access.visible_roots();
        roots.iter().find_map(|root| Some(format!("{root}/{}", staged.strip_prefix(&(self.places.of(root) + "/"))?)))
    }

    async fn request(&self, is_for_a_folder: bool, written: &str) -> Result<Value, String> {
        let access = self.device()?.access;
        let at = match is_for_a_folder {
            true => access.connect(Some(written), None).await?,
            false => access.allow_deletes(written).await?,
        };
        Ok(device_path(&at).into())
    }
}
