//! What `probe.py` is asked about a package's scripts, and the findings that follow from its reply.

use crate::installs;
use crate::package::{Found, Language, Package, Script};
use crate::skill::scripts::{missing_program, unknown_flags};
use crate::skill::{Fetch, network};
use cowork_types::allowlist::Allowlist;
use cowork_types::skill_rules::*;
use cowork_types::tier::Lane;
use cowork_types::toolchain::INVENTORY;
use serde::Deserialize;
use serde_json::{Value, json};
use std::collections::{BTreeMap, BTreeSet};

pub const PROGRAM: &str = include_str!("probe.py");

#[derive(Deserialize)]
pub struct Reply {
    /// Such as `3.10`.
    python: String,
    scripts: BTreeMap<String, Facts>,
    /// How each of the request's commands ended. One that did not has a null `exit_code`.
    pub commands: Vec<Value>,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Facts {
    is_on_host: bool,
    skipped: Option<String>,
    syntax: Option<Named>,
    imports: Vec<Named>,
    undefined: Vec<Named>,
    flags: Option<Flags>,
    fetches: Vec<Fetch>,
    writes: Vec<usize>,
    programs: Vec<Named>,
}

#[derive(Deserialize)]
struct Named {
    line: usize,
    name: String,
    #[serde(default)]
    is_own: bool,
}

#[derive(Deserialize)]
struct Flags {
    names: BTreeSet<String>,
    abbreviates: bool,
}

/// `root` is the package's place in the sandbox. Each of `commands` has `argv`, `env` and `input`.
pub fn request(package: &Package, root: &str, lane: Lane, commands: Vec<Value>) -> Value {
    let mut scripts = Vec::from_iter(package.scripts.iter().filter(|script| script.language != Language::Other));
    scripts.sort_by_key(|script| script.is_on_host);
    let scripts =
        scripts.iter().map(|it| json!({"path": it.path, "language": it.language, "is_on_host": it.is_on_host}));
    // Cowork has these, and importing one would start a download.
    let core = BTreeSet::from_iter(INVENTORY.parts_of(lane).filter(|part| part.is_core).flat_map(|part| &part.modules));
    let rare = Vec::from_iter(INVENTORY.python_modules(lane).filter(|module| !core.contains(module)));
    json!({"root": root, "scripts": Value::from_iter(scripts), "unloadable": rare, "commands": commands})
}

impl Reply {
    /// `has_coworks_tools` is false for a sandbox with the host's programs.
    pub fn examine(
        self,
        package: &Package,
        (lane, has_coworks_tools): (Lane, bool),
        allowlist: &Allowlist,
        found: &mut Found,
    ) {
        let wanted = INVENTORY.lane(lane).python_series();
        let is_faithful = has_coworks_tools && self.python == wanted;
        for (path, mut facts) in self.scripts {
            let helper = || Script {
                text: package.read_lossy(&path),
                path: path.clone(),
                language: Language::Python,
                is_on_host: facts.is_on_host,
            };
            let helper = package.script(&path).is_none().then(helper);
            let Some(script) = package.script(&path).or(helper.as_ref()) else { continue };
            let doubt = (!is_faithful && script.language == Language::Python).then(|| {
                format!("it was read by this sandbox's Python {} and libraries, and not by Cowork's", self.python)
            });
            facts.skipped.take().or(doubt).into_iter().for_each(|why| _ = found.add(&NOT_CHECKED, &path, 0, why));
            // A shell's complaint about line ends has a finding of its own.
            if let Some(Named { line, name, .. }) =
                facts.syntax.take().filter(|_| script.language != Language::Shell || !script.text.contains("\r\n"))
            {
                let by = if script.language == Language::Python {
                    format!("Python {}", self.python)
                } else {
                    "its interpreter".into()
                };
                let is_users_own = script.is_on_host && lane == Lane::Local && script.language == Language::Python;
                let rule = if is_users_own && name.contains("except*") { &NOT_CHECKED } else { &SCRIPT_SYNTAX };
                found.add(rule, &path, line, format!("{by} cannot parse it: {name}"));
            }
            facts.imports.retain(|it| it.is_own || !script.is_on_host);
            imports(package, script, &facts.imports, (lane, &self.python), found);
            for Named { line, name, .. } in &facts.undefined {
                found.add(
                    &SCRIPT_NAME_UNDEFINED,
                    &path,
                    *line,
                    format!("the name {name} is neither defined nor imported"),
                );
            }
            let calls = Vec::from_iter(package.calls.iter().filter(|call| call.script == path));
            match &facts.flags {
                Some(flags) => unknown_flags(script, &calls, &flags.names, flags.abbreviates, found),
                None if facts.syntax.is_none() && script.language == Language::Python => {
                    crate::skill::scripts::unread_flags(script, &calls, found)
                }
                None => {}
            }
            if !script.is_on_host {
                network(&path, facts.fetches, allowlist, found);
            }
            facts.writes.iter().take(1).for_each(|line| {
                _ = found.add(
                    &PLUGIN_FOLDER_WRITE,
                    &path,
                    *line,
                    "it writes beside itself, and the plugin's folder is read-only",
                )
            });
            let programs = BTreeMap::from_iter(facts.programs.iter().rev().map(|it| (&it.name, it.line)));
            programs.into_iter().for_each(|(name, line)| missing_program(package, script, line, name, found));
        }
    }
}

fn imports(package: &Package, script: &Script, lacks: &[Named], (lane, python): (Lane, &str), found: &mut Found) {
    let installed = if lacks.is_empty() { BTreeSet::new() } else { installs::of(package, script) };
    let is_coworks = |library: &String| INVENTORY.python_modules(lane).any(|module| installs::gives(library, module));
    let (mut seen, mut unproven) = (BTreeSet::new(), Vec::new());
    for Named { line, name, is_own } in lacks.iter().filter(|it| seen.insert(&it.name)) {
        let is_library = !is_own && !name.contains('.');
        let why = match package.named(&format!("{name}.py")).first() {
            _ if *is_own => format!("it imports {name}, which the plugin does not define"),
            // Of the cloud's libraries, only these two have versions that are known.
            _ if !is_library
                && lane == Lane::Remote
                && INVENTORY
                    .python_modules(lane)
                    .any(|it| name.split('.').next() == Some(it) && !["pandas", "numpy"].contains(&it.as_str())) =>
            {
                continue;
            }
            _ if !is_library => format!("it uses {name}, which Python {python} and Cowork's libraries do not have"),
            _ if INVENTORY.python_modules(lane).any(|module| module == name) => continue,
            _ if installed.iter().any(|library| installs::gives(library, name)) => {
                unproven.push((*line, name));
                continue;
            }
            Some(file) => format!("it imports {name}, and Python does not look for that in {file}"),
            // A large library brings others with it.
            None if installed.iter().filter(|it| !is_coworks(it)).count() > 2 => {
                unproven.push((*line, name));
                continue;
            }
            None => format!(
                "it imports {name}, which Cowork's Python {python} does not have and the skill does not install"
            ),
        };
        found.add(&SCRIPT_IMPORT_MISSING, &script.path, *line, why);
    }
    if let Some((line, _)) = unproven.first() {
        let names = cowork_types::text::listing(unproven.iter().map(|(_, name)| name));
        found.add(
            &NOT_CHECKED,
            &script.path,
            *line,
            format!("it needs {names} from what the skill installs, and so a network that allows that"),
        );
    }
}
