//! Redaction: the user's patterns, applied to a cassette before it is written, without changing what it proves.

use super::replay::Playback;
use super::{Cassette, CassetteData};
use cowork_plan::fs::{MAX_CONFIG_BYTES, read_text};
use cowork_plan::scenario_file::ScenarioFile;
use cowork_types::cloud::{CLOUD, is_cloud_line};
use cowork_types::file_names::REDACTION_POLICY;
use cowork_types::json::{self, KeyOrder};
use cowork_types::redaction::{token, tokens};
use cowork_types::scrub::Scrubber;
use cowork_types::settings::{Settings, Var};
use cowork_types::{Error, Note, Result, js, pattern};
use cowork_verdict::checks::links::SCHEME;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;
use std::path::Path;

const HOME_LABEL: &str = "local-path";

/// A `.cowork-redact.json` file.
#[derive(Clone, Default, Serialize, Deserialize, JsonSchema)]
#[serde(default)]
#[schemars(rename = "RedactionPolicy")]
pub struct Policy {
    /// Applied in order.
    patterns: Vec<Pattern>,
    /// JSON keys whose whole value is replaced.
    keys: Vec<String>,
    #[serde(skip)]
    is_for_cloud: bool,
}

#[serde_with::skip_serializing_none]
#[derive(Clone, Serialize, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
struct Pattern {
    regex: String,
    label: Option<String>,
    flags: Option<String>,
    #[serde(skip)]
    linear: Option<regex::Regex>,
}

/// Knows the caller's secrets, and those of the scenario's MCP config.
pub fn scrubber(file: &ScenarioFile, settings: &Settings) -> Scrubber {
    let scrubber = Scrubber::new(settings);
    scrubber.learn(cowork_plan::secrets::of_scenario(file, settings));
    scrubber
}

impl Pattern {
    fn new(regex: String, label: Option<&str>) -> Self {
        Self { regex, label: label.map(str::to_owned), flags: None, linear: None }
    }

    fn prepare(&mut self) -> Result<(), String> {
        let flags = format!("{}g", self.flags.as_deref().unwrap_or_default().replace('g', ""));
        js::check_regex(&self.regex, &flags)
            .map_err(|why| format!("/{}/{flags} is not a valid regex: {why}", self.regex))?;
        // The usual email pattern backtracks over every long run of hex. One this plain means the same to a linear engine.
        let plain = pattern!(r"^(?:(?:\[[A-Za-z0-9._%+@-]+\]|\\\.|[A-Za-z0-9@_/-])(?:[+*?]|\{[0-9]+,?[0-9]*\})?)+$");
        if plain.is_match(&self.regex) && !self.regex.contains("--") && ["g", "ig"].contains(&flags.as_str()) {
            self.linear = regex::RegexBuilder::new(&self.regex)
                .unicode(false)
                .case_insensitive(flags != "g")
                .build()
                .ok()
                .filter(|linear| !linear.is_match(""));
        }
        self.flags = Some(flags);
        Ok(())
    }

    fn apply(&self, text: &mut String, is_cloud: bool) -> Result<()> {
        let label = self.label.as_deref().unwrap_or("redacted");
        // The container's paths look like a home's, and a rerun needs them.
        let spares = |found: &str| is_cloud && label == HOME_LABEL && CLOUD.owns(found);
        let token = |found: &str| if spares(found) { found.to_owned() } else { token(label, found) };
        let replaced = match &self.linear {
            Some(linear) => linear
                .is_match(text)
                .then(|| linear.replace_all(text, |found: &regex::Captures| token(&found[0])).into_owned()),
            None => {
                js::replace_all(&self.regex, self.flags.as_deref().unwrap_or("g"), text, token).map_err(Error::usage)?
            }
        };
        replaced.into_iter().for_each(|replaced| *text = replaced);
        Ok(())
    }
}

impl Policy {
    /// Home folders, keeping what follows `/mnt/` so that links still resolve, and email addresses.
    pub fn template() -> String {
        let homes = |tail: &'static str| {
            ["Users", "home", "root"]
                .map(|home| Pattern::new(format!(r#"/{home}/[^\s"'\\)\]`]{tail}"#), Some(HOME_LABEL)))
        };
        let email = Pattern::new(super::privacy::EMAIL.into(), Some("email"));
        let patterns = homes("+?(?=/mnt/)").into_iter().chain(homes("+")).chain([email]).collect();
        format!("{:#}\n", json::to_value(Self { patterns, ..Self::default() }))
    }

    /// The files in the caller's directory and in `dirs`, then the variables.
    pub fn load(dirs: &[&Path], settings: &Settings, notes: &mut Vec<Note>) -> Result<Self> {
        let files: indexmap::IndexSet<_> =
            [Path::new("")].iter().chain(dirs).map(|dir| settings.absolute(&dir.join(REDACTION_POLICY))).collect();
        let mut policy = Self::default();
        for file in files.iter().filter(|file| file.exists()) {
            let invalid =
                |why: String| Error::usage(format!("the redaction policy {} is not valid: {why}", file.display()));
            let mut written: Value = json::parse(&read_text(file, "the redaction policy", MAX_CONFIG_BYTES)?)
                .map_err(|error| invalid(json::explain(&error)))?;
            // Comments are welcome, and a misspelt `patterns` would redact nothing.
            let misspelt = written.as_object().into_iter().flat_map(|fields| fields.keys()).find_map(|key| {
                Some((key, cowork_types::text::nearest(key, ["patterns", "keys"]).filter(|known| known != key)?))
            });
            if let Some((key, known)) = misspelt {
                return Err(invalid(format!("unknown key `{key}`; did you mean `{known}`?")));
            }
            for pattern in written
                .get_mut("patterns")
                .and_then(Value::as_array_mut)
                .into_iter()
                .flatten()
                .filter_map(Value::as_object_mut)
            {
                pattern.retain(|key, _| ["regex", "label", "flags"].contains(&key.as_str()));
            }
            let mut own = cowork_types::input::strict::read::<Self>(&written)
                .map_err(|issues| invalid(issues[0].to_string()))?
                .value;
            own.patterns.iter_mut().try_for_each(Pattern::prepare).map_err(invalid)?;
            policy.patterns.extend(own.patterns);
            policy.keys.extend(own.keys);
        }
        for regex in settings.list(Var::RedactPatterns) {
            policy
                .patterns
                .push_mut(Pattern::new(regex, None))
                .prepare()
                .map_err(|why| Error::usage(format!("{}: {why}", Var::RedactPatterns.name())))?;
        }
        policy.keys.extend(settings.list(Var::RedactKeys));
        notes.extend(policy.shadowed());
        Ok(policy)
    }

    fn shadowed(&self) -> Option<Note> {
        let first_place = |source: &str| self.patterns.iter().position(|other| other.regex == source);
        self.patterns.iter().find_map(|narrow| {
            let (body, _) = narrow.regex.rsplit_once("(?=")?;
            let broad = [body, body.trim_end_matches('?')]
                .into_iter()
                .find(|broad| first_place(broad).is_some_and(|at| Some(at) < first_place(&narrow.regex)))?;
            Some(Note::Warning(format!(
                "the redaction pattern /{broad}/ comes before /{}/, which can then never match",
                narrow.regex
            )))
        })
    }

    #[must_use]
    pub fn suited_to(self, cassette: &Cassette) -> Self {
        Self { is_for_cloud: cassette.data.events.iter().any(|line| is_cloud_line(line)), ..self }
    }

    pub fn is_empty(&self) -> bool {
        self.patterns.is_empty() && self.keys.is_empty()
    }

    pub fn text(&self, text: &mut String) -> Result<()> {
        self.patterns.iter().try_for_each(|pattern| pattern.apply(text, self.is_for_cloud))
    }

    pub fn value(&self, value: &mut Value) -> Result<()> {
        match value {
            Value::String(text) => self.text(text),
            Value::Array(items) => items.iter_mut().try_for_each(|item| self.value(item)),
            Value::Object(fields) => std::mem::take(fields).into_iter().try_for_each(|(mut key, mut field)| {
                match &field {
                    _ if !self.keys.contains(&key) => self.value(&mut field)?,
                    Value::String(text) => field = token("key", text).into(),
                    other => field = token("key", &json::stringify(other, KeyOrder::Source)).into(),
                }
                self.text(&mut key)?;
                let collision = || Error::usage(format!("redaction gives two keys of one object the name {key}"));
                fields.insert(key.clone(), field).map_or(Ok(()), |_| Err(collision()))
            }),
            _ => Ok(()),
        }
    }

    fn line(&self, line: &mut String) -> Result<()> {
        let Ok(mut value) = json::parse::<Value>(line) else { return self.text(line) };
        self.value(&mut value).map(|()| *line = value.to_string())
    }

    fn recording(&self, recording: &mut CassetteData) -> Result<()> {
        recording
            .events
            .iter_mut()
            .chain(recording.control_out.iter_mut().flatten())
            .try_for_each(|line| self.line(line))?;
        for key in ["prompt", "follow_ups", "answers", "assert", "expect_denied", "rerun_ignore", "model_script"] {
            recording.scenario.get_mut(key).map_or(Ok(()), |field| self.value(field))?;
        }
        let mocks = recording.inline_session.as_mut().and_then(|session| session.pointer_mut("/mcp/mocks"));
        mocks.filter(|mocks| mocks.is_object()).map_or(Ok(()), |mocks| self.value(mocks))?;
        recording
            .environment
            .as_mut()
            .and_then(|environment| environment.pointer_mut("/agentImage/ref"))
            .map_or(Ok(()), |name| self.value(name))?;
        for artifact in recording.artifacts.iter_mut().flatten() {
            artifact.rewrite_document(|text| self.text(text))?;
            let Some(mut body) = artifact.body.clone().filter(|_| !artifact.is_base64()) else { continue };
            self.text(&mut body)?;
            // An input that the run left alone must still look so.
            let before = recording.pre_run_hashes.as_mut().and_then(|hashes| hashes.get_mut(&artifact.path));
            let untouched = before.filter(|digest| digest.as_ref() == Some(&artifact.sha256));
            artifact.replace_body(body);
            untouched.into_iter().for_each(|digest| *digest = Some(artifact.sha256.clone()));
        }
        let mut hashes: Option<Vec<_>> = recording.pre_run_hashes.take().map(Vec::from_iter);
        let mut texts: Vec<&mut String> =
            recording.artifacts.iter_mut().flatten().map(|artifact| &mut artifact.path).collect();
        texts.extend(recording.user_visible_roots.iter_mut().chain(&mut recording.pre_run_paths).flatten());
        texts.extend(hashes.iter_mut().flatten().map(|(path, _)| path));
        texts.extend(recording.folder_prefix_map.iter_mut().flatten().map(|folder| &mut folder.from));
        texts.extend(recording.egress.iter_mut().flatten().map(|entry| &mut entry.host));
        if let Some(fingerprint) = &mut recording.fingerprint {
            texts.extend(fingerprint.skill_sources.iter_mut().flatten());
            texts.extend(fingerprint.file_sigs.iter_mut().flatten().map(|(path, _)| path));
        }
        texts.into_iter().try_for_each(|text| self.text(text))?;
        recording.pre_run_hashes = hashes.map(FromIterator::from_iter);
        Ok(())
    }

    /// Refuses if the redacted cassette would replay differently.
    pub fn cassette(&self, cassette: Cassette) -> Result<Cassette> {
        if self.is_empty() {
            return Ok(cassette);
        }
        let refuse = |why: &str| {
            Error::usage(format!("redaction would change {why}, so no cassette is written")).hint(format!(
                "Narrow the patterns in {REDACTION_POLICY}, or assert on something that they leave alone."
            ))
        };
        let (policy, mut recording) = (self.clone().suited_to(&cassette), cassette.data.clone());
        policy.recording(&mut recording)?;
        let roots: Vec<_> =
            recording.user_visible_roots.iter().flatten().map(String::as_str).chain(["uploads"]).collect();
        if !recording
            .artifacts
            .iter()
            .flatten()
            .all(|artifact| roots.iter().any(|root| Path::new(&artifact.path).starts_with(root)))
        {
            return Err(refuse("which folder an artifact lies in"));
        }
        let redacted = Cassette::from_document(&cassette.file, json::to_value(recording))
            .map_err(|error| refuse(&format!("the assertions ({error})")))?;
        let (before, after) = (policy.proves(&cassette)?, policy.proves(&redacted)?);
        let changes = [
            (before.checks != after.checks, "an assertion's outcome"),
            (before.pass != after.pass, "the verdict"),
            (before.links != after.links, "the number of computer:// links"),
        ];
        changes.into_iter().find(|(has_changed, _)| *has_changed).map_or(Ok(redacted), |(_, what)| Err(refuse(what)))
    }

    fn proves(&self, cassette: &Cassette) -> Result<CheckOutcomes> {
        let result = Playback::new(cassette)?.judge_as_recorded();
        let mut checks = Vec::new();
        for assertion in &result.assertions {
            let mut message = assertion.message.clone().unwrap_or_default();
            self.text(&mut message)?;
            checks.push((
                assertion.first_key().map(str::to_owned),
                assertion.pass,
                tokens().replace_all(&message, "").into_owned(),
            ));
        }
        let said = result.evidence.transcript.get().into_iter().chain(&result.evidence.final_message);
        Ok(CheckOutcomes {
            pass: result.verdict.pass,
            checks,
            links: said.map(|text| text.matches(SCHEME).count()).sum(),
        })
    }
}

struct CheckOutcomes {
    pass: bool,
    checks: Vec<(Option<String>, bool, String)>,
    links: usize,
}
