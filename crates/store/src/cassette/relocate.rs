//! The host loop's agent sees the recorder's own paths. A cassette gets neutral ones, which a rerun maps to its own.

use super::privacy::host_path;
use super::{CassetteData, FolderPrefix};
use crate::run_dir::RunDir;
use cowork_types::json::to_value;
use regex::{Captures, Regex};

const RUNS: &str = "/cowork/runs";
const FOLDERS: &str = "/cowork/folders";

/// Applies `replace` to the frames, and to the files that are text.
pub(crate) fn replace_in(recording: &mut CassetteData, replace: &dyn Fn(&str) -> String) {
    for line in recording.events.iter_mut().chain(recording.control_out.iter_mut().flatten()) {
        *line = replace(line);
    }
    for artifact in
        recording.artifacts.iter_mut().flatten().filter(|artifact| !artifact.is_base64() && !artifact.is_input())
    {
        artifact.path = replace(&artifact.path);
        if let Some(body) = artifact.body.as_deref().map(replace).filter(|body| Some(body) != artifact.body.as_ref()) {
            artifact.bytes = body.len() as u64;
            artifact.replace_body(body);
        }
    }
}

/// As it is, in JSON, in a link, and in a shell's word.
fn spellings(path: &str) -> [String; 4] {
    let (quoted, is_plain) = (to_value(path).to_string(), |byte: &u8| byte.is_ascii_graphic());
    let linked =
        path.bytes().map(|byte| if is_plain(&byte) { char::from(byte).into() } else { format!("%{byte:02X}") });
    [path.into(), quoted[1..quoted.len() - 1].into(), linked.collect(), path.replace(' ', r"\\ ")]
}

/// Turns one run's host paths into neutral ones.
pub(crate) struct NeutralPaths {
    /// The longest first.
    pairs: Vec<(String, String)>,
    finder: Regex,
}

impl NeutralPaths {
    /// Gives `folders` their neutral paths too.
    pub(crate) fn new(dir: &RunDir, folders: &mut [FolderPrefix]) -> Option<Self> {
        let run_dir = cowork_plan::fs::real_path(&dir.0).unwrap_or(dir.0.clone());
        let id = run_dir.file_name().unwrap_or_default().to_string_lossy();
        let mut moves = vec![(run_dir.to_string_lossy().into_owned(), format!("{RUNS}/{id}"))];
        // A folder such as `/data` tells nothing of its owner, and its path turns up inside others.
        let is_telling = |path: &str| host_path().is_match(path) || path.matches('/').count() > 2;
        for folder in folders.iter_mut().filter(|folder| is_telling(&folder.from)) {
            let neutral = format!("{FOLDERS}/{}", folder.mount);
            moves.push((std::mem::replace(&mut folder.from, neutral.clone()), neutral));
        }
        // The agent names a folder of its own after its directory.
        let dashed = |path: &str| cowork_types::pattern!("[^A-Za-z0-9]").replace_all(path, "-").into_owned();
        let mut pairs = vec![(format!("{}-", dashed(&moves[0].0)), format!("{}-", dashed(&moves[0].1)))];
        pairs.extend(moves.iter().flat_map(|(from, to)| spellings(from).into_iter().zip(spellings(to))));
        pairs.sort_by_key(|(from, _)| std::cmp::Reverse(from.len()));
        let alternatives = Vec::from_iter(pairs.iter().map(|(from, _)| regex::escape(from))).join("|");
        Some(Self { finder: Regex::new(&format!(r"({alternatives})([\w-]*)")).ok()?, pairs })
    }

    pub(crate) fn apply(&self, text: &str) -> String {
        let neutral = |found: &Captures| match self.pairs.iter().find(|(from, _)| *from == found[1]) {
            Some((from, to)) if found[2].is_empty() || from.ends_with('-') => format!("{to}{}", &found[2]),
            _ => found[0].to_owned(),
        };
        self.finder.replace_all(text, neutral).into_owned()
    }
}

pub(super) fn hide_host_paths(recording: &mut CassetteData, dir: &RunDir) {
    if let Some(paths) = NeutralPaths::new(dir, recording.folder_prefix_map.as_deref_mut().unwrap_or_default()) {
        replace_in(recording, &|text| paths.apply(text));
    }
}
