//! The families of tools that Cowork's image has and a smaller sandbox may lack, and whether a run leaned on one.

use super::event_log::EventLog;
use super::unless_empty;
use cowork_types::evidence::Collected;
use cowork_types::evidence::Evidence;
use cowork_types::evidence::observation::{Capabilities, Probe};
use cowork_types::evidence::records::{ProbeStatus, UnmetCapabilities};
use cowork_types::json::Fields;
use cowork_types::pattern;

const MAX_SCRIPTS: usize = 64;
pub const MAX_SCRIPT_BYTES: u64 = 1_000_000;

struct Family {
    name: &'static str,
    /// A shell test that succeeds when the family is present.
    probe: &'static str,
    /// In a command or script.
    use_sign: &'static str,
    /// In an error result.
    failure_sign: &'static str,
}

const FAMILIES: [Family; 6] = [
    Family {
        name: "ocr",
        probe: "command -v tesseract",
        use_sign: r"\b(py)?tesseract\b",
        failure_sign: r"(?i)tesseract\b.{0,40}not (found|installed)|TesseractNotFound",
    },
    Family {
        name: "office_convert",
        probe: "command -v soffice",
        use_sign: r"\b(soffice|libreoffice|unoserver|import\s+pyoo)\b",
        failure_sign: r"(?i)(soffice|libreoffice)\b.{0,40}not found",
    },
    Family {
        name: "ml_extract",
        probe: "python3 -c 'import markitdown, magika, onnxruntime'",
        use_sign: r"\bmarkitdown\b|\b(import|from)\s+(magika|onnxruntime)\b",
        failure_sign: r"No module named '(markitdown|magika|onnxruntime)\b",
    },
    Family {
        name: "cv",
        probe: "python3 -c 'import cv2'",
        use_sign: r"\bimport\s+cv2\b|\bcv2\.",
        failure_sign: r"No module named 'cv2\b|libGL\.so",
    },
    Family {
        name: "pdf_tables",
        probe: "python3 -c 'import camelot' || python3 -c 'import tabula'",
        use_sign: r"\b(camelot|tabula)\b",
        failure_sign: r"No module named '(camelot|tabula)\b",
    },
    Family {
        name: "magick",
        probe: "python3 -c 'import wand'",
        use_sign: r"\b(import|from)\s+wand\b",
        failure_sign: r"No module named 'wand\b|(?i)MagickWand.{0,40}not (found|present)",
    },
];

const PROBE_END: &str = "probed";

/// A shell script that prints the families that are missing.
pub fn probe_script() -> String {
    let tests =
        FAMILIES.iter().map(|family| format!("{{ {}; }} >/dev/null 2>&1 || echo {}\n", family.probe, family.name));
    tests.chain([format!("echo {PROBE_END}")]).collect()
}

fn commands(log: &EventLog) -> impl Iterator<Item = &str> {
    log.all_calls().filter_map(|call| call.input.text("command").or(call.input.text("code")))
}

pub(super) fn scripts_run(log: &EventLog) -> Vec<String> {
    let runs_script = pattern!(
        r#"(?:^|[\s;&|(])(?:python[0-9.]*|node|ruby|bash|sh)\s+(?:-\S+\s+)*["']?([^\s"';&|/-][^\s"';&|]*\.\w+)"#
    );
    let paths: indexmap::IndexSet<_> =
        commands(log).flat_map(|command| runs_script.captures_iter(command)).map(|found| found[1].to_owned()).collect();
    paths.into_iter().take(MAX_SCRIPTS).collect()
}

pub fn derive(found: &Capabilities, log: &EventLog, evidence: &mut Evidence) {
    evidence.requires_capability_unmet = unmet(&found.probe, &found.required);
    let (status, missing) = match &found.probe {
        Probe::Missing(missing) if log.unreadable_lines > 0 && !missing.is_empty() => {
            evidence.missing_capability_use = missing.clone();
            (ProbeStatus::Unverified, &[][..])
        }
        Probe::Missing(missing) => (ProbeStatus::Definitive, missing.as_slice()),
        Probe::Inconclusive => (ProbeStatus::Unverified, &[][..]),
        Probe::Skipped => (ProbeStatus::Skipped, &[][..]),
    };
    evidence.capability_probe = Collected::Yes(status);
    static SIGNS: std::sync::LazyLock<[[regex::Regex; 2]; 6]> = std::sync::LazyLock::new(|| {
        FAMILIES.map(|family| {
            [family.use_sign, family.failure_sign]
                .map(|sign| regex::Regex::new(sign).expect("a built-in pattern compiles"))
        })
    });
    let was_used = |[use_sign, failure_sign]: &[regex::Regex; 2]| {
        commands(log).chain(found.scripts.iter().map(String::as_str)).any(|text| use_sign.is_match(text))
            || log.results.iter().any(|result| result.is_error && failure_sign.is_match(&result.text))
    };
    let used = FAMILIES
        .iter()
        .zip(&*SIGNS)
        .filter(|(family, signs)| missing.iter().any(|name| name == family.name) && was_used(signs));
    evidence.missing_capability_use.extend(used.map(|(family, _)| family.name.to_owned()));
}

pub fn read_probe(output: &str) -> Probe {
    match output.lines().collect::<Vec<_>>().split_last() {
        Some((&PROBE_END, missing)) => Probe::Missing(missing.iter().map(|name| name.to_string()).collect()),
        _ => Probe::Inconclusive,
    }
}

pub fn unmet(probe: &Probe, required: &[String]) -> Option<UnmetCapabilities> {
    let those = |reason: &str, test: &dyn Fn(&String) -> bool| {
        let caps = unless_empty(required.iter().filter(|name| test(name)).cloned().collect())?;
        Some(UnmetCapabilities { caps, reason: reason.into() })
    };
    those("unknown", &|name| !FAMILIES.iter().any(|family| family.name == name)).or_else(|| match probe {
        Probe::Missing(missing) => those("omitted", &|name| missing.contains(name)),
        _ => those("unverifiable", &|_| true),
    })
}
