//! Checks on the files that a run left, and on how they were delivered.

use super::{Finding, Miss, Needle, Subject, Want, holds, need, none_of, within};
use crate::evidence::files::{Files, Trouble};
use crate::input::shapes::{Glob, Regex, Text, True, Valid};
use crate::paths::normalize;
use crate::text::listing;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use std::collections::HashSet;
use std::path::Path;

const MAX_ARTIFACT_BYTES: u64 = 10 << 20;

pub(super) fn tree<'a>(run: &Subject<'a>) -> Result<&'a dyn Files, Miss> {
    need(run.files, "its files")
}

/// A path as written, made relative to the work root.
pub(super) fn clean(path: &str) -> Result<String, Miss> {
    match normalize(Path::new(path)) {
        clean if clean.is_absolute() || clean.starts_with("..") => Err(Miss::Failed(format!(
            "{path} is outside the work root; write it relative to mnt, as in outputs/report.md"
        ))),
        clean if clean.as_os_str().is_empty() => Ok(".".into()),
        clean => Ok(clean.to_string_lossy().into_owned()),
    }
}

pub(super) fn miss(path: &str, trouble: Trouble, run: &Subject) -> Miss {
    match trouble {
        Trouble::Absent => {
            let written = run.evidence.artifacts.as_ref().map(|files| listing(files.iter().map(|file| &file.path)));
            Miss::Failed(format!(
                "{path} does not exist{}",
                written.map(|files| format!("; the files there are: {files}")).unwrap_or_default()
            ))
        }
        Trouble::Wrong(why) => Miss::Failed(format!("{path}: {why}")),
        Trouble::Unknown(why) => Miss::Unavailable(format!("{path}: {why}")),
    }
}

fn local_lane(run: &Subject) -> Result<(), Miss> {
    holds(!run.evidence.is_remote(), "on `lane: remote` a file's place says nothing of its delivery".into()).map(drop)
}

fn visible_roots<'a>(run: &Subject<'a>) -> Vec<&'a str> {
    let recorded = run.evidence.user_visible_roots.as_ref();
    recorded.map_or(vec!["outputs", ".projects"], |roots| roots.iter().map(String::as_str).collect())
}

fn is_read_only(path: &str, run: &Subject) -> bool {
    run.evidence.readonly_folder_roots.iter().flatten().any(|root| Path::new(path).starts_with(root))
}

pub(super) fn exists(path: &str, run: &Subject) -> Finding {
    tree(run)?.look(&clean(path)?).map(|()| format!("{path} exists")).map_err(|trouble| miss(path, trouble, run))
}

pub(super) fn absent(path: &Text, run: &Subject) -> Finding {
    local_lane(run)?;
    match tree(run)?.look(&clean(path)?) {
        Ok(()) => Err(Miss::Failed(format!("{path} exists"))),
        Err(Trouble::Absent) => Ok(format!("{path} does not exist")),
        Err(trouble) => Err(miss(path, trouble, run)),
    }
}

pub(super) fn user_visible(path: &str, run: &Subject) -> Finding {
    local_lane(run)?;
    let (clean, roots) = (clean(path)?, visible_roots(run));
    let is_visible = roots.iter().any(|root| Path::new(&clean).starts_with(root));
    holds(is_visible, format!("{path} is not where the user can see it: {}", listing(roots)))?;
    exists(path, run)
}

/// An artifact's bytes, without a byte-order mark.
pub(super) fn body(path: &str, run: &Subject) -> Result<Vec<u8>, Miss> {
    let clean = clean(path)?;
    let bytes = tree(run)?.read(&clean, MAX_ARTIFACT_BYTES).map_err(|trouble| miss(path, trouble, run))?;
    if is_read_only(&clean, run) {
        return Err(Miss::Unavailable(format!("{path} is in a read-only folder, so the run did not write it")));
    }
    Ok(bytes.strip_prefix(b"\xef\xbb\xbf").map(<[u8]>::to_vec).unwrap_or(bytes))
}

#[serde_with::skip_serializing_none]
#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TextMatchers {
    pub artifact: Text,
    contains: Option<Valid<Vec<Text>>>,
    not_contains: Option<Valid<Vec<Text>>>,
    matches: Option<Valid<Regex>>,
    not_matches: Option<Valid<Regex>>,
}

pub(super) fn text(wanted: &TextMatchers, run: &Subject) -> Finding {
    local_lane(run)?;
    let mut matchers: Vec<(Want, &dyn Needle)> = Vec::new();
    for (want, texts, regex) in
        [(Want::Some, &wanted.contains, &wanted.matches), (Want::None, &wanted.not_contains, &wanted.not_matches)]
    {
        matchers.extend(texts.iter().flat_map(|texts| texts.iter()).map(|text| (want, text as &dyn Needle)));
        matchers.extend(regex.iter().map(|regex| (want, &**regex as &dyn Needle)));
    }
    holds(!matchers.is_empty(), "no matcher is given, so it checks nothing".into())?;
    let bytes = body(&wanted.artifact, run)?;
    if str::from_utf8(&bytes).is_err() && matchers.iter().any(|(want, _)| *want == Want::None) {
        return Err(Miss::Unavailable(format!("{} is not UTF-8, so a text may be in it unseen", wanted.artifact)));
    }
    let text = String::from_utf8_lossy(&bytes);
    let findings = matchers.into_iter().map(|(want, needle)| within(want, needle, [(&*text, false)], &wanted.artifact));
    Ok(findings.collect::<Result<Vec<_>, _>>()?.join(", "))
}

fn before<'a, T>(listing: &'a Option<T>, run: &Subject) -> Result<&'a T, Miss> {
    need(listing.as_ref().filter(|_| run.evidence.has_whole_pre_run()), "all the files that were there before it")
}

pub(super) fn no_unexpected(globs: &[Glob], run: &Subject) -> Finding {
    let known: HashSet<_> = before(&run.evidence.pre_run_paths, run)?.iter().collect();
    // An older listing left links out, so it cannot tell which are new.
    let judges_links = run.evidence.pre_run_link_aware == Some(true);
    let mut unexpected = Vec::new();
    for root in visible_roots(run) {
        let files = tree(run)?.list(root).map_err(|trouble| miss(root, trouble, run))?;
        let paths = files.into_iter().filter(|(_, is_link)| judges_links || !is_link).map(|(path, _)| path);
        unexpected.extend(paths.filter(|path| !known.contains(path) && !globs.iter().any(|glob| glob.matches(path))));
    }
    none_of(unexpected, "unexpected files")
}

pub(super) fn unmodified(globs: &[Glob], run: &Subject) -> Finding {
    let hashes = before(&run.evidence.pre_run_hashes, run)?;
    let inputs: Vec<_> = hashes.iter().filter(|(path, _)| globs.iter().any(|glob| glob.matches(path))).collect();
    holds(!inputs.is_empty(), format!("no input matches; the inputs are: {}", listing(hashes.keys())))?;
    let mut changes = Vec::new();
    for (path, digest) in &inputs {
        let unhashed = || {
            Miss::Unavailable(format!("{path} was not hashed; if it is large, raise COWORK_HARNESS_PRERUN_HASH_CAP"))
        };
        let digest = digest.as_ref().ok_or_else(unhashed)?;
        let change = match tree(run)?.sha256(path) {
            Ok(now) if now == *digest => continue,
            Ok(_) if is_read_only(path, run) => "was edited from outside the run",
            Ok(_) => "was changed",
            Err(Trouble::Absent | Trouble::Wrong(_)) => "was removed",
            Err(trouble) => return Err(miss(path, trouble, run)),
        };
        changes.push(format!("{path} {change}"));
    }
    none_of(changes, &format!("changes among {} input(s)", inputs.len()))
}

pub(super) fn presented(_: &True, run: &Subject) -> Finding {
    let evidence = run.evidence;
    let calls =
        need(evidence.present_files_calls.or(crate::evidence::count(&evidence.presented_files)), "presented files")?;
    holds(calls > 0, format!("calls of present_files: {calls}"))
}

pub(super) fn no_scratchpad_leak(_: &True, run: &Subject) -> Finding {
    local_lane(run)?;
    if run.evidence.evidence_errors.as_ref().is_some_and(|errors| errors.present_files_malformed > 0) {
        return Err(Miss::Unavailable("a present_files call has no result that pairs with its paths".into()));
    }
    let presented = need(run.evidence.presented_files.as_ref(), "presented files")?;
    none_of(
        presented.iter().filter(|file| file.leaked).map(|file| &file.from),
        "presented files that stayed in the scratchpad",
    )
}
