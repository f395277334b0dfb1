//! A copy of what would be published of a package, whether or not git tracks it yet.

use cowork_analyze::package::{MANIFEST, Package};
use cowork_types::Result;
use cowork_types::error::Context;
use cowork_types::file_names::slug;
use cowork_types::json::present;
use serde_json::{Value, json};
use std::fs;
use std::path::{Path, PathBuf};

/// Where the probe's sandbox has the session.
pub const ROOT: &str = "/sessions/check";

pub struct Staged {
    folder: tempfile::TempDir,
    name: String,
}

/// A link may lead anywhere in the same repository, and nowhere else on the machine.
fn boundary(root: &Path) -> PathBuf {
    let real = root.canonicalize().unwrap_or(root.into());
    let is_top = |dir: &&Path| [".git", ".claude-plugin/marketplace.json"].iter().any(|mark| dir.join(mark).exists());
    real.ancestors().find(is_top).unwrap_or(&real).into()
}

impl Staged {
    pub fn new(package: &Package) -> Result<Self> {
        let folder = tempfile::Builder::new().prefix("cowork-check").tempdir().cannot("make a temporary folder")?;
        let (staged, boundary) = (Self { folder, name: slug(&package.name) }, boundary(&package.root));
        let is_secret = |file: &str| cowork_types::pattern!(r"(^|/)\.env(\.local)?$").is_match(file);
        let write =
            |name: &Path, text: &str| fs::create_dir_all(name.with_file_name("")).and_then(|()| fs::write(name, text));
        for file in package.files.iter().filter(|file| !package.ignored.contains(*file) && !is_secret(file)) {
            let Some(from) = package.root.join(file).canonicalize().ok().filter(|real| real.starts_with(&boundary))
            else {
                continue;
            };
            let to = staged.path().join(file);
            fs::create_dir_all(to.with_file_name("")).and_then(|()| fs::copy(&from, &to)).cannot_path("copy", &from)?;
        }
        let mut extras = vec![
            (staged.session().join("note.md"), "A draft.\n".into()),
            (staged.session().join("transcript.jsonl"), String::new()),
        ];
        if !package.files.contains(MANIFEST) && package.manifest.is_object() {
            let keys = ["name", "description", "version", "skills", "commands", "agents", "hooks", "mcpServers"];
            let entry = present(Value::from_iter(keys.map(|key| (key, package.manifest[key].clone()))));
            extras.push((staged.path().join(MANIFEST), json!(entry).to_string()));
        }
        for folder in [staged.path(), staged.session().join("mnt/outputs"), staged.session().join("data")] {
            fs::create_dir_all(&folder).cannot_path("create", &folder)?;
        }
        extras.iter().try_for_each(|(file, text)| write(file, text).cannot_path("write", file))?;
        Ok(staged)
    }

    pub fn session(&self) -> PathBuf {
        self.folder.path().join("session")
    }

    pub fn path(&self) -> PathBuf {
        self.session().join("plugins").join(&self.name)
    }

    pub fn in_sandbox(&self) -> String {
        format!("{ROOT}/plugins/{}", self.name)
    }
}
