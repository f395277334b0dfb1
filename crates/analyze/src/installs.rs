//! The libraries that a skill installs for its scripts.

use crate::package::{Package, Script, folder_of, is_within, name_of};
use cowork_types::json;
use cowork_types::pattern;
use serde_json::Value;
use std::collections::BTreeSet;

/// Modules whose library has quite another name.
#[rustfmt::skip]
const LIBRARIES: [(&str, &str); 12] = [
    ("pil", "pillow"), ("bs4", "beautifulsoup4"), ("cv2", "opencv"), ("sklearn", "scikit-learn"), ("skimage", "scikit-image"),
    ("fitz", "pymupdf"), ("bio", "biopython"), ("attr", "attrs"), ("crypto", "pycryptodome"), ("openssl", "pyopenssl"),
    ("googleapiclient", "google-api-python-client"), ("serial", "pyserial"),
];

/// In lower case: those that its texts and scripts install, and those in a list of requirements above the script.
pub fn of(package: &Package, script: &Script) -> BTreeSet<String> {
    let (skill, mut names) = (package.skill_of(&script.path), BTreeSet::new());
    let mut add = |word: &str| {
        names.extend(pattern!(r"^\W?(@?[A-Za-z][\w./-]*)").captures(word.trim()).map(|it| it[1].to_lowercase()))
    };
    let pages = package
        .pages
        .iter()
        .filter(|page| skill.is_none() || page.skill_dir.as_deref() == skill)
        .map(|page| &page.text);
    let scripts = package.scripts.iter().filter(|other| package.skill_of(&other.path) == skill).map(|it| &it.text);
    for text in pages.chain(scripts).chain([&script.text]) {
        let commands = pattern!(
            r#"\b(?:pip3?|conda|mamba|uv|npm|pnpm|yarn)["', ]+(?:install|add|i)\b((?:\\\r?\n|[^\n`#&;])*)|--with[ =](\S+)"#
        );
        commands.captures_iter(text).flat_map(|found| found.extract::<1>().1[0].split_whitespace()).for_each(&mut add);
    }
    let lists = package
        .files
        .iter()
        .filter(|file| is_within(&script.path, folder_of(file)) || skill.is_some_and(|it| is_within(file, it)));
    for file in
        lists.filter(|file| pattern!(r"^(requirements.*\.txt|pyproject\.toml|package\.json)$").is_match(name_of(file)))
    {
        let text = package.read_lossy(file);
        let manifest: Value = json::parse(&text).unwrap_or_default();
        ["dependencies", "devDependencies"]
            .iter()
            .filter_map(|key| manifest[key].as_object())
            .flatten()
            .for_each(|(name, _)| add(name));
        text.lines().filter(|line| file.ends_with(".txt") && !line.starts_with('#')).for_each(&mut add);
        in_toml(&text).for_each(&mut add);
    }
    in_toml(&script.text).for_each(add);
    names.retain(|name| !name.starts_with("requirements") && !["r", "e", "u", "g", "q"].contains(&name.as_str()));
    names
}

fn in_toml(text: &str) -> impl Iterator<Item = &str> {
    let lists = pattern!(r#"dependencies\s*=\s*\[((?:"[^"]*"|[^\]"])*)\]"#).find_iter(text);
    lists.flat_map(|list| pattern!(r#""[^"]+""#).find_iter(list.as_str())).map(|name| name.as_str())
}

pub fn gives(library: &str, module: &str) -> bool {
    let (module, library) = (module.to_lowercase().replace('_', "-"), library.replace(['_', '.'], "-"));
    let wanted = LIBRARIES.iter().find(|(name, _)| *name == module).map_or(&*module, |(_, library)| library);
    let parted = format!("-{library}-");
    [format!("-{wanted}-"), format!("-py{wanted}-"), format!("-{wanted}py-")].iter().any(|name| parted.contains(name))
}
