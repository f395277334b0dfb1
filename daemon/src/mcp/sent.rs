//! What `SendUserFile` delivers on the cloud lane: each file as it was when it was sent.

use super::transfer::SandboxFiles;
use crate::{blocking, lock};
use cowork_plan::fs::write_atomically;
use cowork_store::run_dir::RunDir;
use cowork_types::cloud::{CLOUD, SentFile};
use cowork_types::file_names;
use cowork_types::json::{Fields, to_value};
use cowork_types::paths::{name, normalize};
use cowork_types::text::sha256_hex;
use serde::Deserialize;
use serde_json::{Value, json};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::sync::Mutex;

pub struct SentFiles {
    dir: RunDir,
    files: Mutex<Vec<SentFile>>,
}

/// It follows from the file's place, so that a recorded call can name it in a rerun.
fn uuid_of(file: &SentFile) -> String {
    uuid::Uuid::try_parse(&sha256_hex(&file.to)[..32]).unwrap_or_default().to_string()
}

/// As a local session has it: a file in `outputs` keeps its place, and any other goes there under a free name.
fn place_of(from: &Path, earlier: &[SentFile]) -> String {
    if let Some(again) = earlier.iter().find(|file| Path::new(&file.from) == from) {
        return again.to.clone();
    }
    let wanted = Path::new("outputs").join(from.strip_prefix(&CLOUD.outputs).unwrap_or(Path::new(&*name(from))));
    let numbered = |number: usize| {
        let extension = wanted.extension().map(|extension| format!(".{}", extension.display())).unwrap_or_default();
        wanted.with_file_name(format!("{}-{number}{extension}", wanted.file_stem().unwrap_or_default().display()))
    };
    let is_free = |place: &PathBuf| earlier.iter().all(|file| Path::new(&file.to) != place);
    let place = [wanted.clone()].into_iter().chain((1..).map(numbered)).find(is_free);
    place.unwrap_or_default().to_string_lossy().into()
}

impl SentFiles {
    /// With those of the session's earlier turns.
    pub fn open(dir: &RunDir, resumes: bool) -> Self {
        let earlier = resumes.then(|| Vec::deserialize(dir.json(file_names::SENT_LIST)).ok()).flatten();
        Self { dir: dir.clone(), files: earlier.unwrap_or_default().into() }
    }

    pub fn list(&self) -> Vec<SentFile> {
        lock(&self.files).clone()
    }

    fn copy_of(&self, file: &SentFile) -> PathBuf {
        self.dir.join(file_names::SENT).join(&file.to)
    }

    pub(super) fn spool(&self) -> &Path {
        &self.dir.0
    }

    pub(super) fn with_uuid(&self, uuid: &str) -> Option<PathBuf> {
        lock(&self.files).iter().find(|file| uuid_of(file) == uuid).map(|file| self.copy_of(file))
    }

    /// Returns the file's uuid.
    async fn take(&self, container: SandboxFiles<'_>, path: &str) -> Result<String, String> {
        let from = normalize(&Path::new(&CLOUD.cwd).join(path));
        let copy = container.fetch(&from.to_string_lossy(), self.spool()).await?;
        blocking(|| {
            let mut files = lock(&self.files);
            let file = SentFile { to: place_of(&from, &files), from: from.to_string_lossy().into() };
            let target = self.copy_of(&file);
            target.parent().map(std::fs::create_dir_all).transpose()?;
            copy.persist(&target)?.set_permissions(PermissionsExt::from_mode(0o644))?;
            let uuid = uuid_of(&file);
            if !files.contains(&file) {
                files.push(file);
            }
            let listed = write_atomically(&self.dir.join(file_names::SENT_LIST), &to_value(&*files).to_string());
            listed.map(|()| uuid).map_err(std::io::Error::other)
        })
        .map_err(|error| format!("it cannot be stored: {}", error.kind()))
    }

    /// Answers the hook that follows the call. The agent then tells the model each uuid or failure in its own words.
    pub async fn after_call(&self, container: SandboxFiles<'_>, mut response: Value) -> Value {
        let attachments = response.get_mut("attachments").and_then(Value::as_array_mut).into_iter().flatten();
        for attachment in attachments.filter(|attachment| attachment.is_object()) {
            match self.take(container, &attachment.string("path").unwrap_or_default()).await {
                Ok(uuid) => attachment["file_uuid"] = uuid.into(),
                Err(why) => attachment["upload_error"] = why.into(),
            }
        }
        json!({"hookSpecificOutput": {"hookEventName": "PostToolUse", "updatedToolOutput": response}})
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_file_keeps_its_place_and_a_namesake_gets_a_number() {
        let mut sent = Vec::new();
        for (from, to) in [
            ("/mnt/user-data/outputs/q1/a.md", "outputs/q1/a.md"),
            ("/home/claude/q1/a.md", "outputs/a.md"),
            ("/tmp/a.md", "outputs/a-1.md"),
            ("/home/claude/q1/a.md", "outputs/a.md"),
        ] {
            assert_eq!(place_of(from.as_ref(), &sent), to);
            sent.push(SentFile { from: from.into(), to: to.into() });
        }
    }
}
