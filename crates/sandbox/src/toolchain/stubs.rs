//! Puts each part's programs and modules where Cowork has them. Those of a rare part fetch it when they are first used.

use super::NODE_PREFIX;
use super::tree::{Entry, Tree};
use cowork_guest::PROXY_PORT;
use cowork_types::tier::Lane;
use cowork_types::toolchain::{INVENTORY, Installer, Part, SUPPLY_HOST};

pub const MODULES: &str = "/usr/local/share/cowork/python";
const SUPPLY: &str = "/usr/local/share/cowork/supply";
const MODULE_STUB: &str = include_str!("stub.py");
/// Where the fonts' part has each family.
const FONTS: [(&str, &str); 2] =
    [("dejavu", "fonts"), ("liberation", "lib/R/library/fontLiberation/fonts/liberation-fonts")];

fn script(body: &str) -> Entry {
    Entry::Text(format!("#!/bin/sh\n{body}\n"))
}

pub fn add(tree: &mut Tree, lane: Lane) {
    let curl = format!("/usr/bin/curl -q -sS --fail-with-body --noproxy '' --proxy http://127.0.0.1:{PROXY_PORT}");
    tree.add(SUPPLY, script(&format!("exec {curl} \"http://{SUPPLY_HOST}/$1/$2\" </dev/null >&2 2>/dev/null")));
    for name in ["pip", "pip3", &format!("pip{}", INVENTORY.lane(lane).python_series())] {
        tree.add(format!("/usr/bin/{name}"), script("exec /usr/bin/python3 -m pip \"$@\""));
    }
    for part in INVENTORY.parts_of(lane).filter(|part| part.is_pinned()) {
        add_programs(tree, part);
        if part.installer == Installer::Pip && !part.is_core {
            add_modules(tree, part);
        }
        for (family, folder) in FONTS.iter().filter(|_| part.name() == "fonts") {
            let target = format!("{}/{folder}", part.prefix());
            tree.add(format!("/usr/share/fonts/truetype/{family}"), Entry::Link(target.into()));
        }
    }
}

fn add_programs(tree: &mut Tree, part: &Part) {
    let prefix = part.prefix();
    if part.installer == Installer::Npm {
        return tree.add(NODE_PREFIX, Entry::Link(prefix.into()));
    }
    for name in &part.programs {
        let program = format!("{prefix}/bin/{name}");
        let supply = format!("[ -d {prefix} ] || {SUPPLY} {} {name} || exit 127", part.id);
        match part.installer {
            // The first line of pip's scripts names the Python that installed them, by its path on the host.
            Installer::Pip => tree.add(
                format!("/usr/local/bin/{name}"),
                script(&format!("{supply}\nexec /usr/bin/python3 {program} \"$@\"")),
            ),
            _ if part.is_core => tree.add(format!("/usr/bin/{name}"), Entry::Link(program.into())),
            _ => tree.add(format!("/usr/bin/{name}"), script(&format!("{supply}\nexec {program} \"$@\""))),
        }
    }
}

/// With these `find_spec`, `importlib.metadata` and `pip list` give Cowork's answers, and fetch nothing.
fn add_modules(tree: &mut Tree, part: &Part) {
    for module in &part.modules {
        let call = format!("_replace({SUPPLY:?}, {:?}, {:?}, {module:?})", part.id, part.prefix());
        tree.add(format!("{MODULES}/{module}.py"), Entry::Text(format!("{MODULE_STUB}\n\n{call}\n")));
    }
    for (name, version) in &part.libraries {
        tree.add(
            format!("{MODULES}/{}-{version}.dist-info/METADATA", name.replace('-', "_")),
            Entry::Text(format!("Metadata-Version: 2.1\nName: {name}\nVersion: {version}\n")),
        );
    }
}
