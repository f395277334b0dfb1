//! The files that a run wrote, as opposed to those that it was given.

use cowork_types::document::{Unreadable, is_csv};
use cowork_types::evidence::Evidence;
use cowork_types::evidence::records::FileClass;
use cowork_types::files::Analyser;
use cowork_types::files::{FileError, Files};

const SCRATCHPAD: &str = "scratchpad/";
const MAX_ANALYSED_BYTES: u64 = 8 << 20;

pub struct Authored<'a> {
    pub path: &'a str,
    pub is_delivered: bool,
    /// It was in a connected folder before the run, and was changed.
    pub is_users: bool,
}

/// Where the authored files are read.
#[derive(Clone, Copy)]
pub struct Roots<'a> {
    pub work: &'a dyn Files,
    pub scratchpad: &'a dyn Files,
}

impl Authored<'_> {
    fn place<'r>(&self, roots: Roots<'r>) -> (&'r dyn Files, &str) {
        let in_scratchpad = self.path.strip_prefix(SCRATCHPAD).filter(|_| !self.is_delivered);
        in_scratchpad.map_or((roots.work, self.path), |path| (roots.scratchpad, path))
    }

    pub fn read(&self, roots: Roots, max_bytes: u64) -> Result<Vec<u8>, FileError> {
        let (files, path) = self.place(roots);
        files.read(path, max_bytes)
    }

    /// For a judge. A document gives its text and cells.
    pub fn text(&self, roots: Roots, max_bytes: u64) -> Result<String, FileError> {
        let (files, path) = self.place(roots);
        let reading = (max_bytes > 0 && !is_csv(path)).then(|| files.document(path)).transpose()?.flatten();
        match reading.as_deref() {
            None => Ok(String::from_utf8_lossy(&files.read(path, max_bytes)?).into()),
            Some(Ok(document)) => {
                Ok(document.gap.iter().fold(document.outline(), |text, gap| format!("{text}\n[{gap}]")))
            }
            Some(Err(Unreadable::Unknown(why))) => Err(FileError::Unknown(why.clone())),
            Some(Err(why)) => Ok(format!("[this file {why}]")),
        }
    }
}

/// `None` without whole listings from before and after. A file that was too large to hash counts as changed.
pub fn list(evidence: &Evidence) -> Option<Vec<Authored<'_>>> {
    let before = evidence.pre_run_hashes.get().filter(|_| evidence.has_whole_pre_run())?;
    let written = evidence.workspace_files.get()?.iter().filter(|file| {
        file.class != FileClass::Input && (file.sha256.is_none() || before.get(&file.path) != Some(&file.sha256))
    });
    let authored = written.map(|file| Authored {
        path: &file.path,
        is_delivered: file.class != FileClass::Scratchpad && evidence.delivers(&file.path),
        is_users: file.class == FileClass::Mount && before.contains_key(&file.path),
    });
    Some(authored.collect())
}

/// Each as `path:line`. An error says why it cannot be told.
pub fn lost_writes(analyser: &Analyser, evidence: &Evidence, roots: Roots) -> Result<Vec<String>, String> {
    let (mut lost, mut doubt) = (Vec::new(), None);
    let files = list(evidence).ok_or("it is not known which files the run wrote")?;
    for file in files.iter().filter(|file| (analyser.reads)(file.path) && !file.is_users) {
        let bytes = file.read(roots, MAX_ANALYSED_BYTES).map_err(|_| "it cannot be read, or is over 8 MiB".to_owned());
        match bytes.and_then(|bytes| (analyser.lost_lines)(file.path, &encoding_rs::UTF_8.decode(&bytes).0)) {
            Ok(lines) => lost.extend(lines.iter().map(|line| format!("{}:{line}", file.path))),
            Err(why) => doubt = Some(format!("{}: {why}", file.path)),
        }
    }
    doubt.filter(|_| lost.is_empty()).map_or(Ok(lost), Err)
}
