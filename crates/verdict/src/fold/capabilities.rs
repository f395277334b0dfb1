//! What Cowork has and a sandbox lacks, and whether a run needed any of it.
//!
//! A program goes by its name, a module of Python's by `python:<name>`, and a package of Node's by `node:<name>`.

use super::event_log::EventLog;
use super::{unless_empty, uses};
use cowork_types::evidence::Collected;
use cowork_types::evidence::Evidence;
use cowork_types::evidence::observation::{Capabilities, Probe};
use cowork_types::evidence::records::{Lack, ProbeStatus, UnmetCapabilities};
use cowork_types::json::Fields;
use cowork_types::pattern;
use cowork_types::tier::Lane;
use cowork_types::toolchain::INVENTORY;
use indexmap::{IndexMap, IndexSet};

const MAX_SCRIPTS: usize = 64;
pub const MAX_SCRIPT_BYTES: u64 = 1_000_000;

/// What `requires_capabilities` can name, and what each takes.
const FAMILIES: [(&str, &[&str]); 6] = [
    ("ocr", &["tesseract"]),
    ("office_convert", &["soffice"]),
    ("ml_extract", &["python:markitdown", "python:magika", "python:onnxruntime"]),
    ("cv", &["python:cv2"]),
    ("pdf_tables", &["python:camelot", "python:tabula"]),
    ("magick", &["python:wand"]),
];

const PROBE_END: &str = "probed";
const PYTHON_IS: &str = "python=";

/// A shell script that prints what is missing. It starts one Python, and imports nothing of what it asks about.
pub fn probe_script(lane: Lane) -> String {
    let join = |names: &mut dyn Iterator<Item = &String>| Vec::from_iter(names.map(String::as_str)).join(" ");
    let (programs, packages) = (join(&mut INVENTORY.programs(lane)), join(&mut INVENTORY.node_packages()));
    let modules = join(&mut INVENTORY.python_modules(lane));
    format!(
        r#"for name in {programs}; do command -v $name >/dev/null || echo $name; done
for name in {packages}; do
    (IFS=:; for dir in $NODE_PATH /usr/share/nodejs /usr/lib/nodejs; do [ -d "$dir/$name" ] && exit 0; done; exit 1) || echo node:$name
done
python3 -c 'import importlib.util, sys
print("{PYTHON_IS}%d.%d" % sys.version_info[:2], *("python:" + it for it in sys.argv[1:] if not importlib.util.find_spec(it)))
' {modules} 2>/dev/null || printf 'python:%s\n' {modules}
echo {PROBE_END}"#
    )
}

/// Also returns the version of the sandbox's Python, such as `3.10`.
pub fn read_probe(output: &str) -> (Probe, Option<String>) {
    let words = Vec::from_iter(output.split_whitespace());
    let Some((&PROBE_END, words)) = words.split_last() else { return (Probe::Inconclusive, None) };
    let missing = words.iter().filter(|word| !word.starts_with(PYTHON_IS)).map(|name| name.to_string());
    (Probe::Missing(missing.collect()), words.iter().find_map(|word| word.strip_prefix(PYTHON_IS)).map(String::from))
}

fn commands(log: &EventLog) -> impl Iterator<Item = &str> {
    log.all_calls().filter_map(|call| call.input.text("command").or(call.input.text("code")))
}

/// As the commands wrote them, and also from each folder that a command changed to.
pub(super) fn scripts_run(log: &EventLog) -> Vec<String> {
    let script = pattern!(r#""([^"\n]+\.(?:py|[cm]?js|ts|rb|sh))"|([^\s"';&|()<>=]+\.(?:py|[cm]?js|ts|rb|sh))\b"#);
    let launcher =
        pattern!(r#"(?:(?:^|[\s;&|(])(?:python[0-9.]*|node|tsx|ruby|bash|sh)\s+(?:-\S+\s+)*|(?:^|[;&|(\n])\s*)'?$"#);
    let mut paths = IndexSet::new();
    for command in commands(log) {
        let folders = pattern!(r#"\bcd\s+(?:"([^"]+)"|'([^']+)'|([^\s;&|]+))"#).captures_iter(command);
        let folders = Vec::from_iter(folders.map(|found| found.extract::<1>().1[0]).take(MAX_SCRIPTS));
        for found in script.captures_iter(command).take(MAX_SCRIPTS) {
            let (start, path) = (found.get_match().start(), found.extract::<1>().1[0].trim_start_matches("./"));
            if launcher.is_match(&command[..start]) {
                paths.insert(path.to_owned());
                paths.extend(folders.iter().filter(|_| !path.starts_with('/')).map(|dir| format!("{dir}/{path}")));
            }
        }
    }
    paths.into_iter().take(MAX_SCRIPTS).collect()
}

/// `unsupplied` is what the sandbox asked the daemon for in vain, and why.
pub fn derive(found: &Capabilities, unsupplied: &IndexMap<String, String>, log: &EventLog, evidence: &mut Evidence) {
    evidence.requires_capability_unmet = unmet(&found.probe, &found.required);
    let (status, missing) = match &found.probe {
        Probe::Missing(missing) if log.unreadable_lines > 0 => (ProbeStatus::Unverified, missing.as_slice()),
        Probe::Missing(missing) => (ProbeStatus::Definitive, missing.as_slice()),
        Probe::Inconclusive => (ProbeStatus::Unverified, &[][..]),
        Probe::Skipped => (ProbeStatus::Skipped, &[][..]),
    };
    evidence.capability_probe = Collected::Yes(status);

    // With each name, whether a command is known to have failed for want of it.
    let mut needed = IndexMap::<String, bool>::new();
    let ran = log.all_calls().filter(|call| call.input.text("command").or(call.input.text("code")).is_some());
    let outputs = ran.filter_map(|call| log.result(call.id.as_deref())).map(|result| (&result.text, result.is_error));
    let outputs = Vec::from_iter(outputs);
    let unsupplied = unsupplied.iter().map(|(name, why)| Lack {
        name: name.clone(),
        has_failed: outputs.iter().any(|(text, is_error)| *is_error && text.contains(why)),
        why: Some(why.clone()),
    });
    for (text, has_failed) in outputs.iter().copied().chain(evidence.faults.iter().map(|fault| (&fault.message, false)))
    {
        uses::in_errors(text).into_iter().for_each(|name| *needed.entry(name).or_default() |= has_failed);
    }
    let in_scripts = found.scripts.iter().flat_map(|script| uses::in_script(script));
    for name in commands(log).flat_map(uses::in_shell).chain(in_scripts) {
        needed.entry(name).or_default();
    }
    let lacks = needed.into_iter().filter(|(name, _)| missing.contains(name));
    let lacks = lacks.map(|(name, has_failed)| Lack { name, has_failed, why: None });
    evidence.lacks = unsupplied.chain(lacks).collect();
    let has_failed = |name: &&str| evidence.lacks.iter().any(|lack| lack.has_failed && lack.name == *name);
    let families = FAMILIES.iter().filter(|(_, members)| members.iter().any(has_failed));
    evidence.missing_capability_use = families.map(|(family, _)| family.to_string()).collect();
}

/// What the sandbox lacks of a family.
pub fn missing_of(family: &str, probe: &Probe) -> Vec<&'static str> {
    let Probe::Missing(missing) = probe else { return Vec::new() };
    let members = FAMILIES.iter().filter(|(name, _)| *name == family).flat_map(|(_, members)| *members);
    members.copied().filter(|member| missing.iter().any(|name| name == member)).collect()
}

pub fn unmet(probe: &Probe, required: &[String]) -> Option<UnmetCapabilities> {
    let those = |reason: &str, test: &dyn Fn(&String) -> bool| {
        let caps = unless_empty(required.iter().filter(|name| test(name)).cloned().collect())?;
        Some(UnmetCapabilities { caps, reason: reason.into() })
    };
    those("unknown", &|name| !FAMILIES.iter().any(|(family, _)| family == name)).or_else(|| match probe {
        Probe::Missing(_) => those("omitted", &|name| !missing_of(name, probe).is_empty()),
        _ => those("unverifiable", &|_| true),
    })
}

/// What an output complains of, among what Cowork has and the sandbox lacks.
pub fn lacking_in(output: &str, probe: &Probe) -> Vec<String> {
    let Probe::Missing(missing) = probe else { return Vec::new() };
    uses::in_errors(output).into_iter().filter(|name| missing.contains(name)).collect()
}
