//! `.env` files.

use super::read_settings;
use crate::fs::{MAX_CONFIG_BYTES, read_text};
use crate::secrets;
use cowork_types::settings::{Settings, Var};
use cowork_types::{Note, Result};
use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

/// The definitions in a `.env` file, in order. Nothing is expanded or unescaped.
pub fn parse_dotenv(text: &str) -> Vec<(String, String)> {
    let definition = cowork_types::pattern!(r"^\s*(?:export\s+)?([A-Za-z_][A-Za-z0-9_]*)\s*=(.*)$");
    let value = cowork_types::pattern!(r##"^\s*(?:"(.*?)"|'(.*?)')\s*(?:#.*)?$|^(.*?)(?:\s#.*)?$"##);
    let parse = |line| {
        let (_, [name, rest]) = definition.captures(line)?.extract();
        let found = value.captures(rest)?;
        let text = found.get(1).or(found.get(2)).map_or_else(|| found[3].trim(), |quoted| quoted.as_str());
        (!text.is_empty()).then(|| (name.to_owned(), text.to_owned()))
    };
    text.split(['\r', '\n']).filter_map(parse).collect()
}

/// The real paths of the caller's variables files. `./.env` counts even for a client that reads none.
pub fn dotenv_files(settings: &Settings) -> BTreeSet<PathBuf> {
    let named = settings.json_list(Var::DotenvFiles).into_iter().chain([".env".into()]);
    named.filter_map(|file| settings.cwd.join(file).canonicalize().ok()).filter(|file| file.is_file()).collect()
}

/// The first definition wins: `variables`, the file that is `named`, `./.env`, then a `.env` beside the program.
pub fn read_with_dotenv(
    cwd: PathBuf,
    mut variables: BTreeMap<String, String>,
    named: Option<&str>,
    notes: &mut Vec<Note>,
) -> Result<Settings> {
    let named = named.map(|file| Settings::new(cwd.clone(), variables.clone()).path(file, &cwd)).transpose()?;
    let beside_program = std::env::current_exe().ok().map(|program| program.with_file_name(".env"));
    let usual = std::iter::once(cwd.join(".env")).chain(beside_program).filter(|file| file.is_file());
    let (files, mut secrets) = (Vec::from_iter(named.clone().into_iter().chain(usual)), Vec::new());
    for file in &files {
        match read_text(file, "the variables file", MAX_CONFIG_BYTES) {
            Ok(text) => parse_dotenv(&text).into_iter().for_each(|(name, value)| {
                secrets.extend(secrets::in_variable(&name, &value));
                variables.entry(name).or_insert(value);
            }),
            Err(error) if named.as_ref() == Some(file) => return Err(error),
            Err(error) => notes.push(Note::Warning(format!("{error}; it is passed over"))),
        }
    }
    let mut settings = read_settings(cwd, variables);
    // Resolved here, since `/dev/stdin` is another file to the daemon.
    let files = files.iter().filter_map(|file| file.canonicalize().ok());
    settings.extend_json_list(Var::DotenvFiles, files.map(|file| file.to_string_lossy().into()));
    settings.extend_json_list(Var::DotenvSecrets, secrets);
    Ok(settings)
}
