use super::*;
use crate::wire::write_string;
use std::collections::HashSet;
use std::fs;
use std::io::ErrorKind;
use std::path::Path;

fn record(tag: u8, name: &str, rest: &[u8]) -> Vec<u8> {
    let mut bytes = vec![tag];
    write_string(&mut bytes, name.as_bytes()).unwrap();
    [&bytes, rest].concat()
}

fn numbers(all: &[u64]) -> Vec<u8> {
    all.iter().flat_map(|number| number.to_be_bytes()).collect()
}

fn folder(name: &str, entries: &[Vec<u8>]) -> Vec<u8> {
    [record(FOLDER, name, &numbers(&[0o755, 0, 0])), entries.concat(), vec![END]].concat()
}

fn file(name: &str) -> Vec<u8> {
    record(FILE, name, &[numbers(&[0o6755, 0, 0, 1]), b"x".into()].concat())
}

fn link(name: &str, target: &Path) -> Vec<u8> {
    let target = target.to_str().unwrap().as_bytes();
    record(SYMLINK, name, &[&numbers(&[target.len() as u64]), target].concat())
}

#[test]
fn no_archive_writes_outside_its_root() {
    let outside = tempfile::tempdir().unwrap();
    let target = outside.path().join("target");
    let too_deep = (0..MAX_DEPTH).fold(file("a"), |inner, _| folder("a", &[inner]));
    for entries in [
        vec![file("../target")],
        vec![file(target.to_str().unwrap())],
        vec![folder("..", &[file("target")])],
        vec![link("a", outside.path()), folder("a", &[file("target")])],
        vec![link("a", outside.path()), file("a/target")],
        vec![link("a", &target), file("a")],
        vec![link("a", &target), record(SPECIAL, "a", &numbers(&[0o777, 0, 0]))],
        vec![record(HARD_LINK, "a", &numbers(&[0]))],
        vec![record(FILE, "a", &numbers(&[0o644, 0, 0, u64::MAX]))],
        vec![record(FILE, "a", &numbers(&[0o644, i64::MAX as u64, u64::MAX, 0]))],
        vec![too_deep],
    ] {
        let root = outside.path().join("root");
        assert!(unpack(&mut folder("", &entries).as_slice(), &root, 1 << 30).is_err(), "{entries:?}");
        fs::remove_dir_all(root).unwrap();
        assert_eq!(outside.path().read_dir().unwrap().count(), 0, "{entries:?}");
    }
}

#[test]
fn an_archive_that_is_cut_short_is_refused_and_no_file_is_set_user_id() {
    let whole = folder("", &[folder("a", &[file("b")]), file("c")]);
    for length in 0..whole.len() {
        assert!(unpack(&mut &whole[..length], tempfile::tempdir().unwrap().path(), 1 << 20).is_err(), "{length}");
    }
    let root = tempfile::tempdir().unwrap();
    unpack(&mut whole.as_slice(), root.path(), 1 << 20).unwrap();
    assert_eq!(std::os::unix::fs::MetadataExt::mode(&root.path().join("c").metadata().unwrap()) & 0o7777, 0o755);
}

#[test]
fn both_ends_count_alike_and_the_largest_growth_is_left_out() {
    let source = tempfile::tempdir().unwrap();
    fs::write(source.path().join("given"), [0; 90_000]).unwrap();
    let before = Sizes::of(source.path()).unwrap();
    fs::write(source.path().join("big"), [0; 50_000]).unwrap();
    fs::write(source.path().join("small"), "kept").unwrap();
    fs::hard_link(source.path().join("small"), source.path().join("again")).unwrap();
    let now = Sizes::of(source.path()).unwrap();
    let send = |left_out: HashSet<FileId>, max_bytes| {
        let (mut bytes, target) = (Vec::new(), tempfile::tempdir().unwrap());
        pack(source.path(), &left_out, &mut bytes).unwrap();
        let left_out = unpack(&mut bytes.as_slice(), target.path(), max_bytes).map_err(|error| error.kind())?;
        Ok(Vec::from_iter(left_out.iter().map(|path| path.file_name().unwrap().to_owned())))
    };
    assert_eq!(send(HashSet::new(), now.total), Ok(Vec::new()));
    assert_eq!(send(HashSet::new(), now.total - 1), Err(ErrorKind::FileTooLarge));
    assert_eq!(send(now.excess(&before, 10_000), before.total + 10_000), Ok(vec!["big".into()]));
}
