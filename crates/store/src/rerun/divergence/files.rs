//! Compares what a rerun and its recording did in the visible folders.

use super::{Comparison, Found, MAX_LISTED, file_name, found};
use crate::cassette::manifest::{Artifact, GitIgnored};
use crate::compare::content::{Content, Writer};
use crate::compare::diff::Diff;
use crate::compare::noise::shape;
use crate::compare::packages::{self, Part};
use crate::file_tree::Found as File;
use crate::file_tree::is_packed_document;
use crate::rerun::ignore::Ignored;
use cowork_types::evidence::Collected;
use cowork_types::files::Files;
use cowork_types::pattern;
use cowork_types::result::rerun::DivergenceKind;
use indexmap::IndexMap;
use std::collections::{HashMap, HashSet};

/// How much other times and ids can change the size of a packed file.
const PACKING_SLACK_BYTES: u64 = 64;

enum Similarity {
    Same,
    /// With the diff, if both are text that may be shown.
    Differs(Option<Diff>),
    /// Why the recording cannot tell.
    Unknown(&'static str),
}

/// The files that were there before a run.
struct Before<'a> {
    paths: HashSet<&'a str>,
    hashes: Option<&'a IndexMap<String, Option<String>>>,
}

impl<'a> Before<'a> {
    fn new(paths: Option<&'a Vec<String>>, hashes: Option<&'a IndexMap<String, Option<String>>>) -> Self {
        let all = paths.into_iter().flatten().chain(hashes.into_iter().flat_map(IndexMap::keys));
        Self { paths: all.map(String::as_str).collect(), hashes }
    }

    /// An input that the run left alone is no output, even if the user has edited it since.
    fn is_untouched(&self, path: &str, digest: Option<&str>) -> bool {
        let was = self.hashes.and_then(|hashes| hashes.get(path)?.as_deref());
        self.paths.contains(path) && was.zip(digest).is_none_or(|(was, now)| was == now)
    }
}

/// Programs rewrite these whenever they run.
fn is_cache(path: &str) -> bool {
    pattern!(r"/(\.git|__pycache__|\.(pytest|mypy|ruff)_cache)/").is_match(path)
}

impl Comparison<'_> {
    pub(super) fn visible_files(&self) -> Vec<File> {
        let evidence = &self.result.evidence;
        let is_writable = |root: &&String| !evidence.readonly_folder_roots.seen().iter().any(|other| other == *root);
        let roots = evidence.user_visible_roots.seen().iter().filter(is_writable);
        roots.flat_map(|root| self.trees[1].walk(root, &|path| !is_cache(path)).files).collect()
    }

    pub(super) fn files(&self, today: &[File], ignored: &Ignored) -> Vec<Found> {
        let (recording, evidence) = (self.recording, &self.result.evidence);
        let Some(recorded) = &recording.artifacts else {
            return vec![found(
                None,
                DivergenceKind::Uncompared,
                "the files were not compared: the recording lists none",
                None,
            )];
        };
        let Collected::Yes(surveyed) = &evidence.workspace_files else {
            return vec![found(
                None,
                DivergenceKind::File,
                "the files cannot be compared, because they cannot all be listed",
                None,
            )];
        };
        let digests: HashMap<_, _> = surveyed.iter().map(|file| (file.path.as_str(), file.sha256.as_deref())).collect();
        let now = Before::new(evidence.pre_run_paths.get(), evidence.pre_run_hashes.get());
        let own = Before::new(recording.pre_run_paths.as_ref(), recording.pre_run_hashes.as_ref());
        let then = if own.hashes.is_some() { &own } else { &now };
        let present: HashSet<_> = today.iter().map(|file| file.path.as_str()).collect();
        let is_writable = |path: &str| {
            !evidence.readonly_folder_roots.seen().iter().any(|root| std::path::Path::new(path).starts_with(root))
        };

        let (mut all, mut unmatched) = (Vec::new(), IndexMap::<_, Vec<&Artifact>>::new());
        let at_name = |path: &str, what: &str| {
            found(self.first_to_name(file_name(path)), DivergenceKind::File, format!("{path} {what}"), None)
        };
        for artifact in recorded.iter().filter(|artifact| !artifact.is_input() && !is_cache(&artifact.path)) {
            let path = artifact.path.as_str();
            if !then.is_untouched(path, Some(artifact.sha256.as_str()).filter(|digest| !digest.is_empty())) {
                let key =
                    if path.contains("[REDACTED") { String::new() } else { shape(&self.rewriter.apply(path)).into() };
                unmatched.entry(key).or_default().push(artifact);
            } else if now.paths.contains(path)
                && !present.contains(path)
                && is_writable(path)
                && !ignored.has_file(path)
            {
                all.push(at_name(path, "is newly deleted"));
            }
        }
        let private = GitIgnored::of(self.result);
        let kept: HashSet<_> = recorded.iter().map(|artifact| artifact.path.as_str()).collect();
        for file in today {
            let (path, digest) = (file.path.as_str(), digests.get(file.path.as_str()).copied().flatten());
            let (twin, is_untouched) = (self.take_twin(&mut unmatched, path), now.is_untouched(path, digest));
            let (kind, what, diff) = match twin {
                _ if ignored.has_file(path) || all.len() > 4 * MAX_LISTED => continue,
                Some(twin) if digest == Some(&twin.sha256) => continue,
                Some(twin) => match self.likeness(twin, file) {
                    Similarity::Same => continue,
                    _ if is_untouched && own.hashes.is_none() => (
                        DivergenceKind::Uncompared,
                        "differs, and the recording does not say whether it was an input",
                        None,
                    ),
                    Similarity::Differs(diff) => (
                        DivergenceKind::File,
                        "differs",
                        self.document_diff(twin, path, diff).filter(|_| !private.covers(path)),
                    ),
                    Similarity::Unknown(why) => (DivergenceKind::Uncompared, why, None),
                },
                None if is_untouched && own.paths.contains(path) && !kept.contains(path) => {
                    (DivergenceKind::File, "is no longer deleted", None)
                }
                None if is_untouched => continue,
                None if file.is_symlink && recording.cassette_version < 10 => continue,
                None => (DivergenceKind::File, "is newly written", None),
            };
            let step = self.step_times.step_at(self.recorded_turns, file.mtime_ms as i64, file_name(path));
            all.push(found(step, kind, format!("{path} {what}"), diff));
        }
        // A file that varies by nature may change its name too, but something must take its place.
        let is_replaced =
            |path: &str| ignored.has_file(path) && present.iter().any(|other| ignored.are_kin(path, other));
        let gone = unmatched.values().flatten().filter(|artifact| !is_replaced(&artifact.path)).take(MAX_LISTED);
        all.extend(gone.map(|artifact| at_name(&artifact.path, "is no longer written")));
        all
    }

    /// The recorded file whose name differs from `path` only by noise. Redacted names are under the empty key.
    fn take_twin<'a>(&self, unmatched: &mut IndexMap<String, Vec<&'a Artifact>>, path: &str) -> Option<&'a Artifact> {
        [&*shape(path), ""].into_iter().find_map(|key| {
            let candidates = unmatched.get_mut(key)?;
            let is_alike = |then: &&Artifact| self.diff(&then.path, path).is_none();
            let at = candidates
                .iter()
                .position(|then| then.path == path)
                .or_else(|| candidates.iter().position(is_alike))?;
            Some(candidates.remove(at))
        })
    }

    fn likeness(&self, then: &Artifact, file: &File) -> Similarity {
        let content = Content::read(self.trees[1], &file.path);
        let writer = Writer { clocks: &self.rewriter.clocks, session_id: file_name(&self.result.out_dir) };
        let is_known = |digest: &String| {
            *digest == then.sha256 || then.content_digests.iter().flatten().any(|known| known == digest)
        };
        if content.digests(&writer).iter().any(is_known) {
            return Similarity::Same;
        }
        let was_link = then.link_kind.as_deref() == Some("symlink");
        match (then.content(), &content) {
            (Some(old), _) if pattern!(r"^\[REDACTED:(base64|uri)\]$").is_match(&String::from_utf8_lossy(&old)) => {
                Similarity::Unknown("was not compared: it held a secret, so the recording left it out")
            }
            (Some(old), Content::Bytes(new)) => self.compare_parts(&packages::parts(&old), &packages::parts(new)),
            _ if then.content_digests.is_some() => Similarity::Differs(None),
            // Of a link, a FIFO or an odd name, such a recording has only the name.
            _ if then.sha256.is_empty() && was_link == file.is_symlink => {
                let was_unreadable = then.link_kind.is_none();
                let is_plain = matches!(content, Content::Bytes(_)) && !file.path.contains(char::REPLACEMENT_CHARACTER);
                if was_unreadable && is_plain {
                    Similarity::Unknown("was not compared: it could not be read when it was recorded")
                } else {
                    Similarity::Same
                }
            }
            (None, Content::Bytes(new))
                if packages::is_package(new)
                    && self.lacks_digests()
                    && then.bytes.abs_diff(file.bytes) <= PACKING_SLACK_BYTES =>
            {
                Similarity::Unknown("was not compared: the recording has only its digest, which its timestamps change")
            }
            _ => Similarity::Differs(None),
        }
    }

    /// For a document, what a reader would notice. `of_parts` is for one that reads the same.
    fn document_diff(&self, then: &Artifact, path: &str, of_parts: Option<Diff>) -> Option<Diff> {
        let now = is_packed_document(path).then(|| self.trees[1].document(path).ok()).flatten().flatten();
        match (then.reading(), now.as_deref()) {
            (_, Some(Err(why))) => Some(Diff::in_words(format!(" it {why}"))),
            (Some(Ok(then)), Some(Ok(now))) => self.diff(&then.outline(), &now.outline()).or_else(|| {
                let heading = " its text and cells are the same";
                let diff = of_parts.map_or(Diff::in_words(heading.into()), |diff| diff.under(heading));
                Some(Diff { short: diff.short.trim_end().into(), ..diff })
            }),
            _ => of_parts,
        }
    }

    fn lacks_digests(&self) -> bool {
        !self.recording.effects.as_ref().is_some_and(|effects| effects.has_content_digests())
    }

    fn compare_parts(&self, old: &[Part], new: &[Part]) -> Similarity {
        let names = |parts: &[Part]| Vec::from_iter(parts.iter().map(|(name, _)| name.as_str())).join("\n");
        let listing = self.diff(&names(old), &names(new));
        if listing.is_some() || old.len() != new.len() {
            return Similarity::Differs(listing);
        }
        let differs = |((name, old), (_, new)): (&Part, &Part)| match (str::from_utf8(old), str::from_utf8(new)) {
            _ if old == new => None,
            (Ok(old), Ok(new)) if name.is_empty() => self.diff(old, new).map(Some),
            (Ok(old), Ok(new)) => self.diff(old, new).map(|diff| Some(diff.under(&format!(" in {name}:")))),
            _ => Some((!name.is_empty()).then(|| Diff::in_words(format!(" in {name}")))),
        };
        old.iter().zip(new).find_map(differs).map_or(Similarity::Same, Similarity::Differs)
    }
}
