//! What the host lends: its C libraries, the utilities that every Ubuntu has, some fonts, and LibreOffice.

use super::tree::{Entry, Tree};
use cowork_types::settings::Settings;
use cowork_types::toolchain::UTILITIES;
use cowork_types::{Error, Result};
use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::{Path, PathBuf};

const IN_SBIN: [&str; 3] = ["ldconfig", "nologin", "sysctl"];
const PROGRAM_FOLDERS: [&str; 4] = ["/usr/bin", "/usr/sbin", "/bin", "/sbin"];
const LIBRARY_FOLDERS: [&str; 4] = ["/usr/lib", "/usr/lib64", "/lib", "/lib64"];
/// Where Debian and Ubuntu keep the C libraries, apart from all else.
const TRIPLET: &str = if cfg!(target_arch = "aarch64") { "aarch64-linux-gnu" } else { "x86_64-linux-gnu" };
/// The programs from conda-forge start with it.
const LOADER: &str =
    if cfg!(target_arch = "aarch64") { "/lib/ld-linux-aarch64.so.1" } else { "/lib64/ld-linux-x86-64.so.2" };
/// What else is needed from beside the triplet, by prefix.
const BESIDE_LIBRARIES: [&str; 7] = [TRIPLET, "file", "ld-", "locale", "os-release", "ssl", "terminfo"];
/// Other systems keep these among the C libraries, by prefix.
const LANGUAGES: [&str; 8] = ["gcc", "golang", "jvm", "llvm", "node_modules", "python", "ruby", "rustlib"];
#[rustfmt::skip]
const DATA: [&str; 20] = [
    "ca-certificates", "crypto-policies", "file", "fontconfig", "misc", "perl", "perl5", "pki", "terminfo", "zoneinfo",
    "fonts/opentype/ipafont-gothic", "fonts/opentype/ipafont-mincho", "fonts/opentype/noto", "fonts/truetype/freefont",
    "fonts/truetype/libreoffice", "fonts/truetype/noto", "fonts/truetype/wqy", "fonts/google-noto", "fonts/noto",
    "fonts/noto-cjk",
];
/// Where a distribution's LibreOffice keeps the rest of itself.
const OFFICE_DATA: [&str; 6] = [
    "/usr/share/libreoffice",
    "/usr/share/liblangtag",
    "/usr/share/libexttextcat",
    "/usr/share/icu",
    "/var/lib/libreoffice",
    "/var/spool/libreoffice",
];

fn children(dir: &Path) -> Vec<PathBuf> {
    fs::read_dir(dir).into_iter().flatten().flatten().map(|entry| entry.path()).collect()
}

fn is_named(path: &Path, prefixes: &[&str]) -> bool {
    path.file_name().is_some_and(|name| prefixes.iter().any(|prefix| name.to_string_lossy().starts_with(prefix)))
}

fn copy(path: &Path) -> Option<Entry> {
    let file = path.metadata().ok().filter(fs::Metadata::is_file)?;
    Some(Entry::Copy(path.into(), (file.dev(), file.ino(), file.ctime())))
}

/// The host's file or folder at the same place, or its link as a link.
fn mirror(tree: &mut Tree, path: &Path) {
    let entry = match path.read_link() {
        Ok(target) => Some(Entry::Link(target)),
        Err(_) if path.is_dir() => Some(Entry::Mount(path.into())),
        Err(_) => copy(path),
    };
    entry.into_iter().for_each(|entry| tree.add(path, entry));
}

pub fn lend(tree: &mut Tree, settings: &Settings) -> Result<()> {
    let find = |name: &str| PROGRAM_FOLDERS.iter().find_map(|dir| copy(&Path::new(dir).join(name)));
    if find("bash").is_none() || !Path::new(LOADER).exists() {
        return Err(Error::runtime(format!("Cowork's toolchain needs /bin/bash and {LOADER}, and one is missing"))
            .hint("Use Docker, or pass `--toolchain host` for this machine's own programs."));
    }
    for (name, entry) in UTILITIES.split_whitespace().filter_map(|name| Some((name, find(name)?))) {
        tree.add(format!("/usr/{}/{name}", if IN_SBIN.contains(&name) { "sbin" } else { "bin" }), entry);
    }
    for (at, target) in [("/bin", "usr/bin"), ("/sbin", "usr/sbin")] {
        tree.add(at, Entry::Link(target.into()));
    }
    LIBRARY_FOLDERS.iter().for_each(|dir| lend_libraries(tree, Path::new(dir)));
    DATA.iter().for_each(|name| mirror(tree, &Path::new("/usr/share").join(name)));
    mirror(tree, Path::new("/usr/libexec/coreutils"));
    find_office(settings).iter().for_each(|home| lend_office(tree, home));
    Ok(())
}

fn lend_libraries(tree: &mut Tree, dir: &Path) {
    if dir.is_symlink() {
        mirror(tree, dir);
    } else if dir.join(TRIPLET).is_dir() {
        children(dir).iter().filter(|path| is_named(path, &BESIDE_LIBRARIES)).for_each(|path| mirror(tree, path));
    } else {
        mirror(tree, dir);
        let languages = children(dir).into_iter().filter(|path| is_named(path, &LANGUAGES));
        languages.filter(|path| path.is_dir() && !path.is_symlink()).for_each(|path| tree.add(path, Entry::Cover));
    }
}

/// The folder that holds LibreOffice's `program`. A snap or a Flatpak has none, and could not run in the sandbox.
pub fn find_office(settings: &Settings) -> Option<PathBuf> {
    let unlinked = children(Path::new("/opt")).into_iter().filter(|path| is_named(path, &["libreoffice"]));
    let programs = settings.on_path("soffice").chain(unlinked.map(|home| home.join("program/soffice")));
    let homes = programs.filter_map(|program| Some(program.canonicalize().ok()?.parent()?.parent()?.to_owned()));
    homes.into_iter().find(|home| home.join("program/soffice.bin").is_file())
}

fn lend_office(tree: &mut Tree, home: &Path) {
    // A distribution's has its own path built in. Any other can be moved, and may lie where a sandbox has nothing.
    let is_packaged = home.starts_with("/usr");
    let at = if is_packaged { home } else { Path::new("/opt/libreoffice") };
    tree.add(at, Entry::Mount(home.into()));
    OFFICE_DATA.iter().filter(|_| is_packaged).for_each(|path| mirror(tree, Path::new(path)));
    for name in ["soffice", "libreoffice"] {
        tree.add(format!("/usr/bin/{name}"), Entry::Link(at.join("program/soffice")));
    }
}
