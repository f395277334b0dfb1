//! Tells the secrets in a `.env` file or an MCP config from the harmless values beside them.
//!
//! A secret is replaced wherever it occurs, so taking `true` or a model's name for one would wreck the evidence.

use crate::fs;
use crate::scenario_file::ScenarioFile;
use cowork_types::redaction::{REDACTED, SHORTEST};
use cowork_types::settings::{CREDENTIALS, Settings, Var};
use cowork_types::{json, pattern};
use percent_encoding::percent_decode_str;
use serde_json::Value;

/// From this length on, a run of letters or of digits is no ordinary word or number.
const LONGEST_ORDINARY: usize = 12;

#[rustfmt::skip]
const ORDINARY_WORDS: [&str; 24] = [
    "always", "bearer", "changeme", "default", "development", "disabled", "enabled", "example", "localhost", "optional",
    "outputs", "password", "placeholder", "postgres", "private", "production", "public", "required", "sandbox", "secret",
    "session", "staging", "success", "testing",
];

/// `apiKey` and `--api-key` as `API_KEY`.
fn in_upper_snake_case(name: &str) -> String {
    pattern!("([a-z0-9])([A-Z])").replace_all(name, "${1}_$2").to_uppercase().replace(['-', '.'], "_")
}

/// Such as `TOKEN_FILE`, `AUTH_MODE` and `MAX_TOKENS`.
fn names_a_setting(name: &str) -> bool {
    pattern!(
        r"(^|_)(MODEL|MODE|TYPE|METHOD|FILE|PATH|DIR|FOLDER|NAME|USER|USERNAME|EMAIL|HOST|PORT|DOMAIN|REGION|BUCKET|IMAGE|VERSION|BRANCH|ENV|ENABLED|LEVEL|LIMIT|LENGTH|TIMEOUT|TTL|EXPIRY|MS|SECONDS|PREFIX|PROVIDER|SCOPES?|ALGORITHM|ID)$|(^|_)MAX_"
    )
    .is_match(name)
}

fn names_a_secret(name: &str) -> bool {
    let is_secret = pattern!(
        r"TOKEN(S|_|\d|$)|SECRET|PASSW|PASSPHRASE|CREDENTIAL|APIKEY|COOKIE|AUTHORIZATION|(^|_)(KEYS?|PASS|PWD?|PAT|PIN|AUTH|CREDS|BEARER|JWT|SALT|SIG|SIGNATURE)(_|\d|$)"
    );
    is_secret.is_match(name) && !names_a_setting(name)
}

fn has_letter_and_digit(text: &str) -> bool {
    text.contains(|c: char| c.is_ascii_digit()) && text.contains(|c: char| c.is_ascii_alphabetic())
}

/// Whether a machine made it, whatever it is called.
fn looks_generated(value: &str) -> bool {
    let has_issuers_prefix =
        pattern!(r"^(sk-|[sr]k_(live|test)_|gh[opsu]_|github_pat_|glpat-|xox[a-z]-|AKIA|AIza|eyJ)[\w.+/=-]{12,}$");
    has_issuers_prefix.is_match(value)
        || pattern!("[A-Za-z0-9]{20,}").find_iter(value).any(|run| has_letter_and_digit(run.as_str()))
}

fn is_path(value: &str) -> bool {
    pattern!(r"^(~|\.\.?)?/[\w./ @-]*$").is_match(value) && (value.contains('.') || !looks_generated(value))
}

/// Under a name that says nothing: one long word of letters and digits, which is no model, host, file or date.
fn looks_opaque(value: &str) -> bool {
    let is_familiar = pattern!(
        r"(?i)claude|sonnet|opus|haiku|gpt-|gemini|llama|mistral|embedding|^[\w@./-]+\.[a-z]{2,5}(:\d+)?$|^\d{4}-\d\d-\d\d"
    );
    value.len() >= 16
        && has_letter_and_digit(value)
        && !value.contains(char::is_whitespace)
        && (looks_generated(value) || !is_familiar.is_match(value))
}

fn is_distinctive(value: &str) -> bool {
    value.len() >= SHORTEST && !ORDINARY_WORDS.contains(&value.to_lowercase().as_str()) && !value.starts_with("${")
}

/// The password, and the tokens in the user's name, the path and the query. The host stays readable.
fn in_url(text: &str) -> Vec<String> {
    let password = pattern!(r"://[^/:@\s]*:([^\s]+)@").captures(text).map(|found| found[1].to_owned());
    let parameters = pattern!(r"[?&;]([\w.-]+)=([^&;#\s]+)").captures_iter(text);
    let named = parameters.filter(|found| names_a_secret(&in_upper_snake_case(&found[1])));
    let generated = text.split(['/', ':', '@', '?', '&', '=', '#']).filter(|part| looks_generated(part));
    let parts = password.into_iter().chain(named.map(|found| found[2].to_owned())).chain(generated.map(Into::into));
    parts.flat_map(|part| [percent_decode_str(&part).decode_utf8_lossy().into_owned(), part]).collect()
}

/// What in the value of a variable, a header or an option must be kept out of all that is stored.
pub fn in_variable(name: &str, value: &str) -> Vec<String> {
    let (name, value) = (in_upper_snake_case(name), value.trim());
    let is_ours = Var::ALL.iter().any(|var| var.name() == name) && CREDENTIALS.iter().all(|var| var.name() != name);
    // `SORT_KEY=customer` is a key of another kind.
    let is_plain_key = pattern!("(^|_)KEYS?(_|$)").is_match(&name)
        && value.len() < LONGEST_ORDINARY
        && pattern!(r"^([a-z_]+|\d+)$").is_match(value);
    let mut found = if let Some(login) = pattern!(r"(?i)^(?:bearer|basic|token)\s+(\S+)$").captures(value) {
        vec![login[1].to_owned()]
    } else if pattern!(r"^[\w+.:-]+://").is_match(value) {
        in_url(value)
    } else if let Ok(nested @ Value::Object(_)) = json::parse(value) {
        in_json(&name, &nested)
    } else if name.ends_with("HEADERS") {
        value.split([',', '\n']).flat_map(in_assignment).collect()
    } else if is_ours || is_path(value) {
        Vec::new()
    } else if names_a_secret(&name) && !is_plain_key {
        value.split(',').filter(|part| part.len() >= LONGEST_ORDINARY).chain([value]).map(Into::into).collect()
    } else if value.contains(';') {
        value.split(';').flat_map(in_assignment).collect()
    } else {
        let is_secret = if names_a_setting(&name) { looks_generated(value) } else { looks_opaque(value) };
        Vec::from_iter(is_secret.then(|| value.to_owned()))
    };
    found.retain(|secret| is_distinctive(secret));
    found
}

/// `NAME=value`, `--name=value` or `Name: value`
fn in_assignment(text: &str) -> Vec<String> {
    let found = pattern!(r"^\s*([\w.-]+)\s*[=:](.*)$").captures(text).filter(|found| !found[2].starts_with("//"));
    found.map(|found| in_variable(&found[1], &found[2])).unwrap_or_default()
}

/// Most of a command line is packages and paths, so a word by itself must look generated.
fn in_arguments(words: &[&str]) -> Vec<String> {
    let of_option = |pair: &[&str]| {
        let takes_secret = pair[0].starts_with('-') && names_a_secret(&in_upper_snake_case(pair[0]));
        if takes_secret && !pair[1].starts_with('-') { in_variable(pair[0], pair[1]) } else { Vec::new() }
    };
    let of_word = |word: &&str| match in_assignment(word) {
        found if !found.is_empty() => found,
        _ if word.contains(char::is_whitespace) => {
            in_arguments(&Vec::from_iter(word.split_whitespace().map(|word| word.trim_matches(['"', '\'']))))
        }
        _ => in_variable("NAME", word),
    };
    words.windows(2).flat_map(of_option).chain(words.iter().flat_map(of_word)).collect()
}

fn in_json(name: &str, value: &Value) -> Vec<String> {
    match value {
        Value::String(text) if name == "command" => in_arguments(&[text]),
        Value::String(text) => in_variable(name, text),
        Value::Array(items) => in_arguments(&Vec::from_iter(items.iter().filter_map(Value::as_str))),
        Value::Object(fields) => fields.iter().flat_map(|(name, field)| in_json(name, field)).collect(),
        _ => Vec::new(),
    }
}

pub fn in_mcp_config(text: &str) -> Vec<String> {
    in_json("", &json::parse(text).unwrap_or_default())
}

/// Those of its session's MCP config, if that can be read.
pub fn of_scenario(file: &ScenarioFile, settings: &Settings) -> Vec<String> {
    let config =
        file.session(settings).ok().and_then(|(session, base)| settings.path(&session.mcp.config?, &base).ok());
    config.map(|path| in_json("", &fs::read(&path))).unwrap_or_default()
}

/// An MCP config as it may be kept. Here a secret goes however short it is.
pub fn redact_mcp_config(text: &str) -> String {
    fn blank(name: &str, value: &mut Value) {
        match value {
            Value::String(text) if ["true", "false", ""].contains(&text.as_str()) => {}
            Value::String(text) if names_a_secret(&in_upper_snake_case(name)) => *text = REDACTED.into(),
            Value::Object(fields) => fields.iter_mut().for_each(|(name, field)| blank(name, field)),
            _ => {}
        }
    }
    let (mut config, scrubber) = (json::parse(text).unwrap_or_default(), cowork_types::scrub::Scrubber::default());
    scrubber.learn(in_json("", &config));
    scrubber.value(&mut config);
    blank("", &mut config);
    format!("{config:#}")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn secrets_are_found_by_name_or_by_look() {
        for (name, value, secret) in [
            ("CRM_TOKEN", "planted-crm", "planted-crm"),
            ("DB_PASS", "hunter2", "hunter2"),
            ("adminPassword", "sword fish", "sword fish"),
            ("ANTHROPIC_API_KEY", "key-of-mine", "key-of-mine"),
            ("CRM", "acme-7f3k-99xq-1234", "acme-7f3k-99xq-1234"),
            ("AWS_ACCESS_KEY_ID", "AKIAEXAMPLEEXAMPLE00", "AKIAEXAMPLEEXAMPLE00"),
            ("DATABASE_URL", "postgres://app:p%40ssw0rd@db.test/app", "p@ssw0rd"),
            ("HOOK_URL", "https://h.test/T01/a1b2c3d4e5f6g7h8i9j0k1", "a1b2c3d4e5f6g7h8i9j0k1"),
            ("FEED", "https://h.test/?page=100000&api_key=abc-123", "abc-123"),
            ("HTTPS_PROXY", "http://me:tunnel-9@proxy.test:3128", "tunnel-9"),
            ("Authorization", "Bearer abc.def", "abc.def"),
            ("OTEL_EXPORTER_OTLP_HEADERS", "team=sales,api-key=abc-123", "abc-123"),
            ("DB", "Server=db.test;Password=tr0ub4dor", "tr0ub4dor"),
        ] {
            assert!(in_variable(name, value).contains(&secret.to_owned()), "{name}");
        }
    }

    #[test]
    fn settings_are_no_secrets() {
        for (name, value) in [
            ("USE_AUTH", "true"),
            ("AUTH_MODE", "service-account"),
            ("MAX_TOKENS", "128000"),
            ("SORT_KEY", "customer"),
            ("DB_PASSWORD", "postgres"),
            ("GOOGLE_CREDENTIALS", "/etc/keys/app.json"),
            ("COWORK_HARNESS_MODEL", "claude-sonnet-4-5-20250929"),
            ("COWORK_HARNESS_SCRUB_KEYS", "DB_PASS,CRM_TOKEN"),
            ("LLM", "claude-sonnet-4-5-20250929"),
            ("AUTHOR", "Ada Lovelace"),
            ("TOKEN_URL", "https://login.example.com/oauth2/token"),
            ("INPUT", "report-2026-final.xlsx"),
            ("API_TOKEN", "${API_TOKEN}"),
        ] {
            assert_eq!(in_variable(name, value), [""; 0], "{name}");
        }
    }

    #[test]
    fn a_stored_mcp_config_keeps_all_but_its_secrets() {
        let config = r#"{"mcpServers": {
            "a": {"command": "npx", "args": ["@acme/server-crm@1.20.3", "--token", "hush-1", "--api-key=hush-2"],
                  "env": {"PIN": "hush", "DEBUG": "true"}},
            "b": {"type": "http", "url": "https://b.test/mcp?token=hush-3", "headers": {"Authorization": "Bearer hush-4"}}}}"#;
        let stored = redact_mcp_config(config);
        assert!(!stored.contains("hush"), "{stored}");
        assert!(["@acme/server-crm@1.20.3", "\"true\"", "https://b.test/mcp"].iter().all(|kept| stored.contains(kept)));
    }
}
