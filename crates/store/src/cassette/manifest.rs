//! The artifact manifest: how a run's files go into a cassette, and how they stand in for the work root on replay.

use super::FolderPrefix;
use crate::compare::content::{Content, Writer};
use crate::compare::noise::Clocks;
use crate::file_tree::{Found, Tree, is_packed_document, read_document};
use crate::run_dir::RunDir;
use base64::Engine;
use base64::engine::general_purpose::{STANDARD, STANDARD_NO_PAD};
use cowork_types::assertions::paths;
use cowork_types::document::{Document, Reading, Unreadable};
use cowork_types::error::Context;
use cowork_types::files::{FileError, Files, too_large};
use cowork_types::json::to_value;
use cowork_types::paths::normalize;
use cowork_types::result::RunResult;
use cowork_types::scrub::Scrubber;
use cowork_types::text::sha256_hex;
use cowork_types::{Error, file_names};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::borrow::Cow;
use std::collections::{BTreeMap, HashSet};
use std::path::Path;
use std::sync::Arc;

pub const DEFAULT_BODY_CAP: u64 = 65_536;
/// For the text and cells of a document that no check names.
const DOCUMENT_CAP: u64 = 1 << 20;

#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "camelCase")]
#[schemars(rename = "RecordedFile")]
pub struct Artifact {
    pub path: String,
    #[serde(default)]
    pub bytes: u64,
    #[serde(default)]
    pub sha256: String,
    pub body: Option<String>,
    /// `base64` for a body that is not UTF-8.
    pub encoding: Option<String>,
    pub truncated: Option<bool>,
    /// `size`, `readonly`, `input` or `unreadable`
    pub truncation_reason: Option<String>,
    /// `symlink` or `hardlink`
    pub link_kind: Option<String>,
    /// It is in a connected folder and git ignores it, so it has no body.
    pub git_ignored: Option<bool>,
    /// Digests of its content without the times and ids of the run that wrote it.
    pub content_digests: Option<Vec<String>>,
    /// The text and cells of an Office file or a PDF, or why it has none.
    pub document: Option<Document>,
    pub unreadable: Option<Unreadable>,
}

impl Artifact {
    /// `withheld` is why a readable file gets no body whatever its size.
    pub fn capture(tree: &Tree, found: Found, withheld: Option<&str>, cap: u64) -> Self {
        let named = Self { path: found.path.clone(), ..Self::default() };
        let truncated =
            |reason: &str| Self { truncated: Some(true), truncation_reason: Some(reason.into()), ..named.clone() };
        if found.is_symlink || found.has_other_names {
            return Self { link_kind: Some((if found.is_symlink { "symlink" } else { "hardlink" }).into()), ..named };
        }
        let captured = match withheld.or((found.bytes > cap).then_some("size")) {
            Some(reason) => tree.sha256(&found.path).map(|sha256| Self { sha256, ..truncated(reason) }),
            None => tree.read(&found.path, cap).map(|bytes| {
                let sha256 = sha256_hex(&bytes);
                let (body, encoding) = String::from_utf8(bytes)
                    .map_or_else(|raw| (STANDARD.encode(raw.as_bytes()), Some("base64".into())), |text| (text, None));
                Self { sha256, body: Some(body), encoding, ..named.clone() }
            }),
        };
        captured.map_or_else(|_| truncated("unreadable"), |artifact| Self { bytes: found.bytes, ..artifact })
    }

    /// An upload, or a file of a read-only folder.
    pub fn is_input(&self) -> bool {
        let is_withheld = matches!(self.truncation_reason.as_deref(), Some("input" | "readonly"));
        (is_withheld && self.git_ignored.is_none()) || self.path.starts_with("uploads/")
    }

    pub fn is_base64(&self) -> bool {
        self.encoding.as_deref() == Some("base64")
    }

    /// `None` when the cassette holds no body, or one that does not decode.
    pub fn content(&self) -> Option<Cow<'_, [u8]>> {
        let body = self.body.as_ref().filter(|_| self.truncated != Some(true) && self.link_kind.is_none())?;
        if self.is_base64() { STANDARD.decode(body).ok().map(Cow::Owned) } else { Some(body.as_bytes().into()) }
    }

    pub fn replace_body(&mut self, body: String) {
        (self.sha256, self.body, self.encoding) = (sha256_hex(&body), Some(body), None);
    }

    /// Also from its body, where that was all that the recorder kept.
    pub fn reading(&self) -> Option<Reading> {
        let stored = self.document.clone().map(Ok).or(self.unreadable.clone().map(Err));
        stored.or_else(|| {
            Some(cowork_documents::read(&self.path, &self.content().filter(|_| is_packed_document(&self.path))?))
        })
    }

    /// Says whether that changed its text. The body is then dropped, since it still holds what was taken out.
    pub fn rewrite_document<E>(&mut self, mut rewrite: impl FnMut(&mut String) -> Result<(), E>) -> Result<bool, E> {
        let Some(document) = &mut self.document else { return Ok(false) };
        let before = document.clone();
        document.texts_mut().try_for_each(&mut rewrite)?;
        let is_changed = *document != before;
        if is_changed && self.body.take().is_some() {
            (self.encoding, self.truncated, self.truncation_reason) = (None, Some(true), Some("size".into()));
        }
        Ok(is_changed)
    }

    /// Takes secrets out of its content, and says whether there were any.
    pub fn scrub(&mut self, scrubber: &Scrubber) -> bool {
        let scrub = |text: &mut String| {
            *text = scrubber.text(text).into_owned();
            Ok::<_, std::convert::Infallible>(())
        };
        if self.rewrite_document(scrub) == Ok(true) {
            return true;
        }
        let Some(body) = &self.body else { return false };
        let hides_secret = |bytes: &[u8]| scrubber.finds(&String::from_utf8_lossy(bytes));
        let unpadded = body.trim().trim_end_matches('=');
        let scrubbed = if scrubber.finds(body) && !self.is_base64() {
            scrubber.text(body).into_owned()
        } else if (self.is_base64() || unpadded.len() >= 20)
            && STANDARD_NO_PAD.decode(unpadded).is_ok_and(|bytes| hides_secret(&bytes))
        {
            "[REDACTED:base64]".into()
        } else if !self.is_base64() && hides_secret(&Cow::from(percent_encoding::percent_decode_str(body))) {
            "[REDACTED:uri]".into()
        } else {
            return false;
        };
        self.replace_body(scrubbed);
        true
    }
}

/// The files of a run's connected folders that git ignores.
pub struct GitIgnored<'a>(HashSet<&'a Path>);

impl<'a> GitIgnored<'a> {
    pub fn of(result: &'a RunResult) -> Self {
        Self(result.git_ignored.iter().flatten().map(Path::new).collect())
    }

    pub fn covers(&self, path: &str) -> bool {
        Path::new(path).ancestors().any(|part| self.0.contains(part))
    }
}

fn clocks_of(dir: &RunDir, result: &RunResult) -> Clocks {
    let header = dir.lines(file_names::TIMELINE).ok().and_then(|lines| cowork_types::json::parse(lines.first()?).ok());
    let started = super::started_at(header.as_ref()).unwrap_or_default();
    let took = std::time::Duration::from_millis(result.duration_ms.unwrap_or_default());
    let mut clocks = Clocks::new(None, started.to_zoned(jiff::tz::TimeZone::UTC));
    clocks.advance(started.checked_add(took).unwrap_or(started));
    clocks
}

/// The files in a run's visible folders and its uploads.
pub fn capture_all(dir: &RunDir, result: &RunResult, body_cap: u64) -> cowork_types::Result<Vec<Artifact>> {
    let (evidence, session_id) = (&result.evidence, dir.0.file_name().unwrap_or_default().to_string_lossy());
    let writer = Writer { clocks: &clocks_of(dir, result), session_id: &session_id };
    let tree = Tree::open(&dir.work_root(), Vec::new()).cannot_path("open", &dir.work_root())?;
    let (mut artifacts, ignored) = (Vec::new(), GitIgnored::of(result));
    let arguments =
        result.assertions.iter().flat_map(|entry| ["artifact_text", "artifact_table"].map(|key| &entry.assertion[key]));
    let asserted = Vec::from_iter(arguments.filter_map(|argument| argument["artifact"].as_str()));
    for root in evidence.user_visible_roots.seen().iter().map(String::as_str).chain(["uploads"]) {
        let is_read_only = evidence.readonly_folder_roots.seen().iter().any(|other| other == root);
        let withheld = (root == "uploads").then_some("input").or(is_read_only.then_some("readonly"));
        let walk = tree.walk(root, &|_| true);
        if let Some(gap) = walk.gap {
            return Err(Error::runtime(format!(
                "the run's files cannot all be listed, so a cassette would understate them: {gap}"
            )));
        }
        for found in walk.files {
            let is_ignored = withheld.is_none() && ignored.covers(&found.path);
            // The format has no reason of its own for an ignored file.
            let mut artifact = Artifact::capture(&tree, found, withheld.or(is_ignored.then_some("input")), body_cap);
            artifact.git_ignored = is_ignored.then_some(true);
            let before = evidence.pre_run_hashes.get().and_then(|hashes| hashes.get(&artifact.path));
            let is_untouched = before.is_some_and(|digest| digest.as_ref().is_none_or(|was| *was == artifact.sha256));
            if withheld.is_none() && !is_untouched && (artifact.body.is_none() || artifact.is_base64()) {
                let digests = Content::read(&tree, &artifact.path).digests(&writer);
                artifact.content_digests = digests.iter().any(|digest| *digest != artifact.sha256).then_some(digests);
            }
            let is_asserted = asserted.iter().any(|written| paths::names(written, &artifact.path));
            let is_shown = withheld.is_none() && !is_ignored && artifact.link_kind.is_none();
            if is_shown && (is_asserted || !is_untouched) && is_packed_document(&artifact.path) {
                let fits = |document: &Document| {
                    is_asserted || to_value(document).to_string().len() as u64 <= body_cap.max(DOCUMENT_CAP)
                };
                match read_document(&tree, &artifact.path).ok().flatten() {
                    Some(Ok(document)) if fits(&document) => artifact.document = Some(document),
                    // No redaction could see into its body.
                    Some(Ok(_)) => {
                        artifact = Artifact {
                            body: None,
                            encoding: None,
                            truncated: Some(true),
                            truncation_reason: Some("size".into()),
                            ..artifact
                        }
                    }
                    reading => artifact.unreadable = reading.and_then(Result::err),
                }
            }
            artifacts.push(artifact);
        }
    }
    Ok(artifacts)
}

#[derive(Clone)]
pub struct Manifest<'a> {
    files: BTreeMap<String, &'a Artifact>,
    roots: &'a [String],
    folders: &'a [FolderPrefix],
    /// One file's path and the content that it is pretended to have.
    pub altered: Option<(&'a str, String)>,
}

impl<'a> Manifest<'a> {
    /// The error says why the manifest cannot be trusted.
    pub fn new(artifacts: &'a [Artifact], roots: &'a [String], folders: &'a [FolderPrefix]) -> Result<Self, String> {
        let mut files = BTreeMap::new();
        for artifact in artifacts {
            let path = normalize(Path::new(&artifact.path));
            let has_body = artifact.body.is_some() && artifact.truncated != Some(true) && artifact.link_kind.is_none();
            if path.is_absolute() || path.starts_with("..") {
                return Err(format!("the artifact path {} leaves the work root", artifact.path));
            } else if has_body && artifact.content().is_none_or(|content| sha256_hex(content) != artifact.sha256) {
                return Err(format!("the body of the artifact {} does not match its sha256", artifact.path));
            }
            files.insert(path.to_string_lossy().into_owned(), artifact);
        }
        Ok(Self { files, roots, folders, altered: None })
    }

    fn below(&self, folder: &str) -> impl Iterator<Item = (&String, &&'a Artifact)> {
        // `0` is the character after `/`.
        self.files.range(format!("{folder}/")..format!("{folder}0"))
    }

    fn file(&self, path: &str) -> Result<&'a Artifact, FileError> {
        match Path::new(path).ancestors().find_map(|part| self.files.get_key_value(part.to_str()?)) {
            Some((link, artifact)) if artifact.link_kind.is_some() => {
                Err(FileError::Unknown(format!("{link} was a link, and links are not recorded")))
            }
            Some((found, artifact)) if found == path => Ok(artifact),
            _ => Err(FileError::Absent),
        }
    }
}

impl Files for Manifest<'_> {
    fn look(&self, path: &str) -> Result<(), FileError> {
        let is_folder = || {
            [".", "uploads"].contains(&path)
                || self.roots.iter().any(|root| root == path)
                || self.below(path).next().is_some()
        };
        self.file(path)
            .map(drop)
            .or_else(|trouble| if trouble == FileError::Absent && is_folder() { Ok(()) } else { Err(trouble) })
    }

    fn read(&self, path: &str, max_bytes: u64) -> Result<Vec<u8>, FileError> {
        let artifact = self.file(path)?;
        let unrecorded = || match artifact.truncation_reason.as_deref() {
            _ if artifact.git_ignored.is_some() => "git ignores it, so its content stays out of the cassette".into(),
            Some("size") => "it was too large to record; record again with a higher --max-artifact-bytes".to_owned(),
            reason => format!("its content was not recorded ({})", reason.unwrap_or("truncated")),
        };
        match (&self.altered, artifact.content()) {
            (Some((altered, content)), _) if *altered == artifact.path => Ok(content.clone().into_bytes()),
            (_, Some(content)) if content.len() as u64 > max_bytes => Err(too_large(max_bytes)),
            (_, content) => content.map(Cow::into_owned).ok_or_else(|| FileError::Unknown(unrecorded())),
        }
    }

    fn sha256(&self, path: &str) -> Result<String, FileError> {
        Some(self.file(path)?.sha256.clone())
            .filter(|digest| !digest.is_empty())
            .ok_or(FileError::Unknown("it could not be read when recorded".into()))
    }

    fn list(&self, root: &str) -> Result<Vec<(String, bool)>, FileError> {
        Ok(self.below(root).map(|(path, artifact)| (path.clone(), artifact.link_kind.is_some())).collect())
    }

    fn document(&self, path: &str) -> Result<Option<Arc<Reading>>, FileError> {
        let stored = self.file(path).ok().filter(|file| file.document.is_some() || file.unreadable.is_some());
        Ok(stored
            .and_then(Artifact::reading)
            .map_or_else(|| read_document(self, path), |it| Ok(Some(it)))?
            .map(Arc::new))
    }

    fn look_on_host(&self, path: &str) -> Result<(), FileError> {
        let in_session = ["/mnt/outputs/", "/mnt/uploads/"]
            .iter()
            .find_map(|mount| path.rfind(mount))
            .map(|at| Path::new(&path[at + "/mnt/".len()..]).to_owned());
        let in_folders = self.folders.iter().filter_map(|folder| {
            Some((folder.from.len(), Path::new(&folder.mount).join(Path::new(path).strip_prefix(&folder.from).ok()?)))
        });
        let mapped = in_session.or_else(|| in_folders.max().map(|(_, path)| path)).ok_or(FileError::Absent)?;
        self.look(&normalize(&mapped).to_string_lossy())
    }
}
