//! Takes secrets out of the files that a run leaves: the agent's own transcripts and logs, and what the skill wrote.

use crate::file_tree::Tree;
use aho_corasick::AhoCorasick;
use cap_std::fs::{MetadataExt, OpenOptions};
use cowork_types::files::Files;
use cowork_types::redaction::SHORTEST;
use cowork_types::scrub::Scrubber;
use std::io::{self, Read, Seek, Write};
use std::os::unix::fs::{FileExt, fchown};

const MAX_TEXT_BYTES: u64 = 16 << 20;

/// A file that held a secret, with its digests.
pub struct Scrubbed {
    pub path: String,
    pub before: Option<String>,
    pub after: Option<String>,
}

/// Also returns the places that could not be scrubbed, each with its reason.
pub fn scrub_tree(tree: &Tree, roots: &[&str], scrubber: &Scrubber) -> (Vec<Scrubbed>, Vec<String>) {
    let spellings = Vec::from_iter(scrubber.spellings().iter().filter(|one| one.len() >= SHORTEST).cloned());
    if spellings.is_empty() {
        return Default::default();
    }
    let finder = match AhoCorasick::new(spellings) {
        Ok(finder) => finder,
        Err(error) => return (Vec::new(), vec![error.to_string()]),
    };
    let walk = tree.walk("", &|path| roots.iter().any(|root| path.split('/').next() == Some(root)));
    let (mut scrubbed, mut failures) = (Vec::new(), Vec::from_iter(walk.gap));
    for path in walk.files.into_iter().filter(|file| !file.is_symlink).map(|file| file.path) {
        let Ok(file) = tree.open_file(&path) else { continue };
        if !matches!(finder.stream_find_iter(&file).next(), Some(Ok(_))) {
            continue;
        }
        let before = tree.sha256(&path).ok();
        match rewrite(tree, &path, file, &finder, scrubber) {
            Ok(()) => scrubbed.push(Scrubbed { after: tree.sha256(&path).ok(), before, path }),
            Err(error) => failures.push(format!("{path}: {error}")),
        }
    }
    (scrubbed, failures)
}

/// Makes a new file, since the old one may be a hard link to one of the user's.
fn rewrite(
    tree: &Tree,
    path: &str,
    mut old: cap_std::fs::File,
    finder: &AhoCorasick,
    scrubber: &Scrubber,
) -> io::Result<()> {
    let (found, mut text) = (old.metadata()?, String::new());
    let is_text = found.len() <= MAX_TEXT_BYTES && old.rewind().and_then(|()| old.read_to_string(&mut text)).is_ok();
    tree.dir().remove_file(path)?;
    let mut new = tree.dir().open_with(path, OpenOptions::new().write(true).create_new(true))?;
    new.set_permissions(found.permissions())?;
    // Only root's run has files of another owner, and only root may give them back.
    let _ = fchown(&new, Some(found.uid()), Some(found.gid()));
    if is_text {
        return new.write_all(scrubber.text(&text).as_bytes());
    }
    // Other formats hold offsets, so the length must stay.
    old.rewind().and_then(|()| io::copy(&mut old, &mut new)).and_then(|_| old.rewind())?;
    let new = new.into_std();
    finder
        .stream_find_iter(&old)
        .try_for_each(|hit| hit.and_then(|hit| new.write_all_at(&vec![b'*'; hit.len()], hit.start() as u64)))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_and_other_files_lose_their_secrets_and_a_hard_links_twin_does_not() {
        let dir = tempfile::tempdir().unwrap();
        let (own, run) = (dir.path().join("own"), dir.path().join("run"));
        std::fs::create_dir(&run).and_then(|()| std::fs::write(&own, "a hunter2 b")).unwrap();
        std::fs::hard_link(&own, run.join("text"))
            .and_then(|()| std::fs::write(run.join("raw"), b"\xffhunter2!"))
            .unwrap();
        let (tree, scrubber) = (Tree::open(&run, Vec::new()).unwrap(), Scrubber::default());
        scrubber.learn(vec!["hunter2".into()]);
        assert_eq!(scrub_tree(&tree, &["text", "raw"], &scrubber).0.len(), 2);
        assert_eq!(tree.read("text", 99).unwrap(), b"a [REDACTED] b");
        assert_eq!(tree.read("raw", 99).unwrap(), b"\xff*******!");
        assert_eq!(std::fs::read_to_string(own).unwrap(), "a hunter2 b");
    }
}
