//! The compiler keeps crates from importing each other in a circle. This does the same for the modules inside each.

use regex::Regex;
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;
use std::sync::LazyLock;

type Module = Vec<String>;
type Imports = BTreeMap<Module, BTreeSet<Module>>;

static PATH: LazyLock<Regex> =
    LazyLock::new(|| Regex::new(r"\b(crate|super(?:::super)*)((?:::\w+)*)(?:::\{([^;]*)\})?").unwrap());

/// The paths that `code` names through `crate` and `super`.
fn paths(module: &Module, code: &str) -> Vec<Module> {
    let words =
        |path: &str| Vec::from_iter(path.split("::").map(str::trim).filter(|it| !it.is_empty()).map(Into::into));
    let code = code.split("#[cfg(test)]\nmod tests").next().unwrap();
    let expand = |found: regex::Captures| {
        let depth =
            if &found[1] == "crate" { 0 } else { module.len().saturating_sub(found[1].matches("super").count()) };
        let stem: Module = [module[..depth].to_vec(), words(&found[2])].concat();
        let leaves = found.get(3).map_or("", |list| list.as_str()).split(',');
        Vec::from_iter(leaves.map(|leaf| [stem.clone(), words(leaf)].concat()))
    };
    PATH.captures_iter(code).flat_map(expand).collect()
}

/// Each import is entered between the two sibling modules that hold its ends.
fn imports(files: &BTreeMap<Module, String>) -> Imports {
    let mut all = Imports::new();
    for (module, code) in files {
        for path in paths(module, code) {
            let shared = module.iter().zip(&path).take_while(|(a, b)| a == b).count();
            let ends = module.get(..=shared).zip(path.get(..=shared).filter(|to| files.contains_key(*to)));
            ends.into_iter().for_each(|(from, to)| _ = all.entry(from.into()).or_default().insert(to.into()));
        }
    }
    all
}

fn in_circles(imports: &Imports) -> Vec<String> {
    let reaches = |start: &Module, goal: &Module| {
        let (mut seen, mut left) = (BTreeSet::new(), vec![start]);
        while let Some(module) = left.pop() {
            left.extend(imports.get(module).into_iter().flatten().filter(|next| seen.insert(*next)));
        }
        seen.contains(goal)
    };
    let edges = imports.iter().flat_map(|(from, all)| all.iter().map(move |to| (from, to)));
    edges
        .filter(|(from, to)| reaches(to, from))
        .map(|(from, to)| format!("{} → {}", from.join("::"), to.join("::")))
        .collect()
}

fn files_of(source: &Path) -> BTreeMap<Module, String> {
    let read = |file: &Path| {
        let name = file.strip_prefix(source).ok()?.to_str()?.strip_suffix(".rs")?;
        let module = name.split('/').filter(|part| !["mod", "lib"].contains(part)).map(Into::into).collect();
        (!name.ends_with("tests") && name != "testing").then(|| (module, std::fs::read_to_string(file).unwrap()))
    };
    walkdir::WalkDir::new(source).into_iter().filter_map(|entry| read(entry.unwrap().path())).collect()
}

#[test]
fn no_crate_has_a_circle_of_modules() {
    let root = Path::new(env!("CARGO_MANIFEST_DIR"));
    let libraries = root.join("crates").read_dir().unwrap().map(|entry| entry.unwrap().path());
    let crates = libraries.chain(["daemon", "client-cli", "proto", "sdk/rust"].map(|name| root.join(name)));
    let found = crates.map(|dir| (in_circles(&imports(&files_of(&dir.join("src")))), dir));
    let found = Vec::from_iter(found.filter(|(edges, _)| !edges.is_empty()));
    assert!(found.is_empty(), "{found:#?}");
}

#[test]
fn a_circle_through_an_inner_module_is_found() {
    let files = [("a", ""), ("a::inner", "use crate::{b, Error};"), ("b", "super::a::Thing"), ("c", "use crate::a;")];
    let files = files.map(|(name, code)| (name.split("::").map(Into::into).collect(), code.into()));
    assert_eq!(in_circles(&imports(&files.into())), ["a → b", "b → a"]);
}
