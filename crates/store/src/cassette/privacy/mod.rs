//! The scan for what should not be committed. It reads plain JSON, so a cassette that is rejected is still scanned.

mod inventory;

pub use cowork_types::views::privacy::{Class, Finding};

use super::manifest::Artifact;
use cowork_types::cloud::{CLOUD, is_cloud_line};
use cowork_types::json::{self, Fields};
use cowork_types::{Error, Result, js, pattern};
use serde::Deserialize;
use serde_json::Value;
use std::borrow::Cow;
use std::collections::HashMap;

pub const EMAIL: &str = r"[a-zA-Z0-9._%+-]+@[a-zA-Z0-9.-]+\.[a-zA-Z]{2,}";

/// The path is the first group, which ends the match.
pub fn host_path() -> &'static regex::Regex {
    pattern!(
        r#"(?:^|[\s"'(=:`\[<>{,;|*]|://(?:localhost)?)(/(?i-u:Users|home|root|private/var|var/folders|Volumes)/[^\s"')`]+)"#
    )
}

fn detectors() -> [(Class, &'static regex::Regex); 5] {
    [
        (Class::Email, pattern!(EMAIL)),
        (Class::Currency, pattern!(r"\$\s?[0-9][0-9,]*(?:\.[0-9]+)?\s?[kmbKMB]?")),
        (
            Class::Domain,
            pattern!(concat!(
                r"(?i-u)\b[a-z0-9](?:[a-z0-9-]*[a-z0-9])?\.(?:com|io|net|org|co|app|ai|dev|xyz|vc|fund|capital|tech|cloud|health",
                r"|finance|us|uk|de|fr|ca|au|me|tv|info|biz|edu|gov|mil|ch|nl|se|no|it|jp|br|nz|in|sg|kr|mx|es|pt|pl|be|at|dk|fi|ie",
                r"|ru|cn|tw|hu|cz|ro|il|za|ar|cl|pe|tr)\b"
            )),
        ),
        (Class::Path, host_path()),
        (
            Class::MachineInventory,
            pattern!(concat!(
                r"(?i-u)(?:(?:available|installed|running)\s+(?:applications?|apps|processes)",
                r"|(?:applications?|apps|processes)\s+(?:currently\s+)?(?:available|installed|running))",
                r"\s+on\s+(?:this|the|your)\s+(?:machine|computer|system|device|mac|host)\b\s*:?"
            )),
        ),
    ]
}

/// Undoes JSON's escapes, at any depth of quoting. Otherwise the `n` of a line break would join the next word.
fn unescaped(text: &str) -> Cow<'_, str> {
    pattern!(r#"\\+(?:u([[:xdigit:]]{4})|[bfnrt"/])"#).replace_all(text, |found: &regex::Captures| {
        let coded = found.get(1).and_then(|digits| char::from_u32(u32::from_str_radix(digits.as_str(), 16).ok()?));
        let plain = found[0].chars().next_back().filter(|last| "\"/".contains(*last));
        coded.or(plain).unwrap_or('\n').to_string()
    })
}

#[derive(Default)]
struct Scan(Vec<Finding>);

impl Scan {
    fn add(&mut self, place: &str, class: Class, sample: &str) {
        self.0.push(Finding { place: place.into(), class, sample: sample.into() });
    }

    fn text(&mut self, place: &str, text: &str, skipped: &[Class]) {
        let text = unescaped(text);
        for (class, detector) in detectors().into_iter().filter(|(class, _)| !skipped.contains(class)) {
            for found in detector.captures_iter(&text) {
                self.add(place, class, found.get(1).unwrap_or(found.get_match()).as_str());
            }
        }
    }

    fn value(&mut self, place: &str, value: &Value) {
        match value {
            Value::Null => {}
            Value::String(text) => self.text(place, text, &[]),
            other => self.text(place, &other.to_string(), &[]),
        }
    }

    fn artifact(&mut self, artifact: &Artifact) {
        let place = format!("artifact {}", artifact.path);
        self.text(&format!("artifact path {}", artifact.path), &artifact.path, &[]);
        artifact.document.iter().for_each(|document| self.text(&place, &document.text(), &[]));
        match artifact.content().as_deref().map(str::from_utf8) {
            Some(Ok(text)) => self.text(&place, text, &[]),
            None if artifact.document.is_some() => {}
            _ if artifact.truncated == Some(true) => {
                let reason = artifact.truncation_reason.as_deref().unwrap_or("truncated");
                self.add(&place, Class::Unscanned, &format!("its content is not in the cassette ({reason})"));
            }
            _ if artifact.body.is_some() => self.add(&place, Class::Binary, &artifact.path),
            _ => {}
        }
    }
}

/// The agent's lists of its own commands and tools, which are full of prices and web addresses.
fn lists_capabilities(frame: &Value) -> bool {
    let (response, body) = (&frame["response"], &frame["response"]["response"]);
    let has_all = |value: &Value, keys: &[&str]| keys.iter().all(|key| value.get(key).is_some());
    (frame["type"] == "system" && frame["subtype"] == "init")
        || (frame["request"]["subtype"] == "mcp_message" && frame["request"]["message"]["method"] == "initialize")
        || response["request_id"] == cowork_types::agent::frames::INITIALIZE_ID
        || has_all(body, &["commands", "agents"])
        || has_all(&body["mcp_response"]["result"], &["protocolVersion", "capabilities", "serverInfo"])
}

/// `None` when it has no list of events, so that it is no cassette at all.
pub fn scan(document: &Value) -> Option<Vec<Finding>> {
    document["events"].as_array().filter(|events| events.iter().all(Value::is_string))?;
    let (mut scan, scenario) = (Scan::default(), &document["scenario"]);
    // An agent with a config dir of its own knows only what the session gave it.
    let is_sealed = document["environment"]["freshConfig"] == true
        || matches!(document.text("effectiveFidelity").or(scenario.text("fidelity")), Some("container" | "microvm"));
    let mut inventory = inventory::Inventory::default();
    for stream in ["events", "controlOut"] {
        for (index, line) in
            document.list(stream).iter().enumerate().filter_map(|(index, line)| Some((index, line.as_str()?)))
        {
            let (place, frame) = (format!("{stream}[{index}]"), json::parse(line).unwrap_or_default());
            scan.text(&place, line, if lists_capabilities(&frame) { &[Class::Currency, Class::Domain] } else { &[] });
            if !is_sealed {
                inventory.inspect(&place, &frame);
            }
        }
    }
    scan.0.extend(inventory.findings());
    for (index, folder) in document.list("folderPrefixMap").iter().enumerate() {
        scan.value(&format!("folderPrefixMap[{index}].from"), &folder["from"]);
    }
    for (index, entry) in document.list("artifacts").iter().enumerate() {
        match Artifact::deserialize(entry) {
            Ok(artifact) => scan.artifact(&artifact),
            Err(_) => scan.value(&format!("artifacts[{index}]"), entry),
        }
    }
    for (index, entry) in document.list("egress").iter().enumerate() {
        if entry["host"] != cowork_types::tools::MODEL_HOST {
            scan.value(&format!("egress[{index}].host"), &entry["host"]);
        }
    }
    ["prompt", "follow_ups", "answers", "assert", "model_script"]
        .iter()
        .for_each(|key| scan.value(&format!("scenario.{key}"), &scenario[key]));
    for key in ["skillSources", "fileSigs"] {
        let paths = document["fingerprint"].list(key).iter().map(|entry| entry.get(0).unwrap_or(entry));
        paths.for_each(|path| scan.value(&format!("fingerprint.{key}"), path));
    }
    for (index, root) in document.list("userVisibleRoots").iter().enumerate() {
        scan.value(&format!("metadata:userVisibleRoots[{index}]"), root);
    }
    for key in ["scenario.name", "scenario.session", "scenarioSource", "environment.agentImage.ref", "inlineSession"] {
        scan.value(&format!("metadata:{key}"), key.split('.').fold(document, |value, part| &value[part]));
    }
    if document.list("events").iter().filter_map(Value::as_str).any(is_cloud_line) {
        scan.0.retain(|finding| finding.class != Class::Path || !CLOUD.owns(&finding.sample));
    }
    Some(scan.0)
}

/// Patterns that excuse a finding when they match its whole sample.
#[derive(Default)]
pub struct Allowed(Vec<(Option<Class>, String)>);

impl Allowed {
    /// With no class it covers them all.
    pub fn add(&mut self, class: Option<Class>, source: &str) -> Result<()> {
        js::check_regex(source, "i")
            .map_err(|why| Error::usage(format!("the allow pattern /{source}/ is not a valid regex: {why}")))?;
        self.0.push((class, format!("^(?:{source})$")));
        Ok(())
    }

    /// A pattern that cannot finish excuses nothing.
    pub fn filter(&self, mut findings: Vec<Finding>) -> Vec<Finding> {
        let mut known = HashMap::new();
        findings.retain(|finding| {
            let excuses = |(class, source): &(Option<Class>, String)| {
                class.is_none_or(|class| class == finding.class) && js::is_match(source, &finding.sample) == Ok(true)
            };
            finding.class == Class::Unscanned
                || !*known.entry((finding.class, finding.sample.clone())).or_insert_with(|| self.0.iter().any(excuses))
        });
        findings
    }
}
