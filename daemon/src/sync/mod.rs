//! `sync`: derives a baseline from an installed Claude Desktop. What it cannot explain is a *delta*, and keeps its old value.

mod agent;
mod asar;
mod bundle;
mod gates;
mod rules;
mod scope;
mod spawn_env;

use crate::blocking;
use cowork_plan::baselines::{self, shipped};
use cowork_plan::fs::{MAX_CONFIG_BYTES, read_text};
use cowork_types::baseline::behaviour::Behaviour;
use cowork_types::baseline::{self, gate_id};
use cowork_types::error::Context;
use cowork_types::json::{self, Fields};
use cowork_types::settings::Settings;
use cowork_types::text::sha256_hex;
use cowork_types::{Error, Note, Result, pattern};
use serde_json::{Value, json};
use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

pub struct Draft {
    pub baseline: Value,
    pub deltas: Vec<String>,
    pub notes: Vec<Note>,
}

/// It ends up in a file's name and in an address.
fn version(path: &Path, find: impl Fn(&str) -> Option<&str>) -> Result<String> {
    let found = read_text(path, "file", MAX_CONFIG_BYTES).and_then(|text| {
        let version = find(&text).map(str::trim).filter(|version| baseline::is_version(version));
        version.map(str::to_owned).ok_or_else(|| Error::runtime(format!("there is no version in {}", path.display())))
    });
    found.map_err(|error| {
        Error::runtime(error.message)
            .hint("Install Claude Desktop and start one Cowork session, or pass --app and --support.")
    })
}

fn names(list: &[Value]) -> impl Iterator<Item = String> {
    list.iter().filter_map(Value::as_str).map(str::to_owned)
}

impl Draft {
    pub async fn derive(app: &Path, support: &Path, settings: &Settings) -> Result<Self> {
        let app_version = version(&app.join("Contents/Info.plist"), |plist| {
            Some(
                pattern!(r"<key>CFBundleShortVersionString</key>\s*<string>([^<]*)<").captures(plist)?.get(1)?.as_str(),
            )
        })?;
        let agent_version = version(&support.join("claude-code-vm/.sdk-version"), |text| Some(text))?;
        let nearest = baselines::nearest_with_spawn(&app_version, settings)?;
        let mut plain = nearest.load()?.without_own_rules();
        plain.app_version.clone_from(&app_version);
        let mut draft = Self { baseline: nearest.document()?, deltas: Vec::new(), notes: Vec::new() };
        rules::forget(&mut draft.baseline);
        draft.baseline["appVersion"] = app_version.into();
        draft.baseline["agentVersion"] = agent_version.as_str().into();
        draft.baseline["capturedAt"] = jiff::Zoned::now().date().to_string().into();
        let site = blocking(|| {
            draft.read_config(&support.join("config.json"));
            let cache = draft.read_gates(&support.join("fcache"));
            draft.read_code(&app.join("Contents/Resources/app.asar"), &cache, &plain.behaviour())
        });
        draft.baseline["agentBinary"] =
            agent::describe(support, &agent_version, site, settings, &mut draft.notes).await;
        Ok(draft)
    }

    fn or_delta<T>(&mut self, outcome: Result<T>) -> Option<T> {
        outcome.map_err(|error| self.deltas.push(error.message)).ok()
    }

    fn read_config(&mut self, path: &Path) {
        let config = read_text(path, "file", MAX_CONFIG_BYTES)
            .and_then(|text| json::parse::<Value>(&text).cannot_path("read", path));
        let Some(config) = self.or_delta(config) else { return };
        let network = &mut self.baseline["network"];
        let hosts: indexmap::IndexSet<_> =
            names(network.list("allowDomains")).chain(names(config.list("coworkEgressAllowedHosts"))).collect();
        self.deltas.extend(hosts.is_empty().then(|| "the allow-list is empty".into()));
        network["allowDomains"] = Value::from_iter(hosts);
        network["mode"] = config.text("coworkNetworkMode").unwrap_or("gvisor").into();
        self.baseline["requireFullVmSandbox"] = config["lastSeenRequireCoworkFullVmSandbox"].clone();
    }

    fn read_gates(&mut self, path: &Path) -> Value {
        let Some(cache) = self.or_delta(gates::read(path).cannot_path("read", path)) else { return Value::Null };
        let provenance = &mut self.baseline["provenance"];
        gates::add_missing(&mut provenance["gates"], &shipped::newest()["provenance"]["gates"], &cache);
        if !gates::refresh(&mut provenance["gates"], &cache, &mut self.notes) {
            self.deltas.push(format!("{} has none of the pinned gates", path.display()));
        }
        let count = cache["features"].as_object().map(serde_json::Map::len);
        provenance["fcache"] = json!({"embeddedTimestamp": cache["timestamp"], "featureCount": count});
        cache
    }

    /// Returns where the agent is published.
    fn read_code(&mut self, archive: &Path, cache: &Value, usual: &Behaviour) -> Option<String> {
        let code = self.or_delta(asar::chunks(archive).cannot_path("read", archive))?;
        self.read_variables(&code, cache);
        self.read_rules(&code, usual);
        self.deltas.extend(bundle::vanished(&code, &self.baseline["spawn"]));
        if let Some((by_model, default)) =
            self.or_delta(bundle::efforts(&code).ok_or(Error::runtime("cannot find each model's efforts")))
        {
            self.baseline["spawn"]["effortByModel"] = by_model;
            self.baseline["spawn"]["effortRegexDefault"] = default;
        }
        let digests: String = code.iter().map(|chunk| sha256_hex(&chunk.code)).collect();
        self.baseline["provenance"]["asarFingerprint"] = sha256_hex(digests)[..16].into();
        self.baseline["provenance"]["asarGateIds"] = Value::from_iter(bundle::gate_ids(&code));
        self.or_delta(bundle::release_url(&code).ok_or(Error::runtime("cannot find where the agent is published")))
    }

    fn read_variables(&mut self, code: &[asar::Chunk], cache: &Value) {
        let provenance = &self.baseline["provenance"];
        let gate = |id: &str| {
            let earlier = provenance["gates"].as_object()?.iter().find(|(key, _)| gate_id(key) == id);
            gates::state(cache, id).or(earlier.map(|(_, gate)| gate.clone()))?["on"].as_bool()
        };
        let pinned: BTreeMap<_, _> = serde_json::from_value(self.baseline["spawn"]["env"].clone()).unwrap_or_default();
        // A baseline of the user's own may know fewer of the variables that are left out than the built-in ones do.
        let newest = shipped::newest();
        let left_out =
            names(newest["provenance"].list("spawnEnvKeys")).filter(|key| newest["spawn"]["env"][key].is_null());
        let known: BTreeSet<_> = names(provenance.list("spawnEnvKeys")).chain(left_out).collect();
        match (spawn_env::Reader { pinned: &pinned, known: &known, gate: &gate }).read(code) {
            Ok(derived) => {
                self.baseline["spawn"]["env"] = Value::from_iter(derived.env);
                self.baseline["provenance"]["spawnEnvKeys"] = Value::from_iter(derived.keys);
                self.deltas.extend(derived.deltas);
                self.notes.extend(derived.notes.into_iter().map(Note::Warning));
            }
            Err(gaps) => self.deltas.extend(gaps),
        }
    }
}
