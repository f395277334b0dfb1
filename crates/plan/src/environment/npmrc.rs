//! The variables that npm's settings name, as in `_authToken=${NODE_AUTH_TOKEN}`. Without them npm cannot log in to a mirror.

use crate::fs::{MAX_CONFIG_BYTES, read_text};
use cowork_types::settings::Settings;
use std::collections::BTreeSet;
use std::path::PathBuf;

/// Counted without a file that names it, since CI sets it and npm may keep its settings where we do not look.
const USUAL_TOKEN: &str = "NODE_AUTH_TOKEN";

fn options(settings: &Settings) -> impl Iterator<Item = (String, &String)> {
    let lower = settings.variables().iter().map(|(name, value)| (name.to_lowercase(), value));
    lower.filter_map(|(name, value)| Some((name.strip_prefix("npm_config_")?.to_owned(), value)))
}

fn path_in(option: &str, settings: &Settings) -> Option<PathBuf> {
    settings.path(options(settings).find(|(name, _)| name == option)?.1, &settings.cwd).ok()
}

/// The settings of the caller's own npm for all users, if there are any.
pub fn global_npmrc(settings: &Settings) -> Option<PathBuf> {
    let prefix_of_node = || -> Option<PathBuf> {
        Some(settings.on_path("node").find_map(|node| node.canonicalize().ok())?.ancestors().nth(2)?.into())
    };
    let usual = || Some(path_in("prefix", settings).or_else(prefix_of_node)?.join("etc/npmrc"));
    path_in("globalconfig", settings).or_else(usual).filter(|file| file.is_file())
}

/// A project's own `.npmrc` is left out: the agent goes into a cache that all projects share, so npm does not run in one.
pub fn named_variables(settings: &Settings) -> BTreeSet<String> {
    let user = path_in("userconfig", settings).or_else(|| Some(settings.home().ok()?.join(".npmrc")));
    let files = user.into_iter().chain(global_npmrc(settings)).filter(|file| file.is_file());
    let texts = files.filter_map(|file| read_text(&file, "npm's settings", MAX_CONFIG_BYTES).ok());

    let mut names = BTreeSet::from([USUAL_TOKEN.to_owned()]);
    for text in texts.chain(options(settings).map(|(_, value)| value.clone())) {
        let lines = text.lines().filter(|line| !line.trim_start().starts_with([';', '#']));
        let found = lines.flat_map(|line| line.split("${").skip(1)).filter_map(|rest| rest.split_once('}'));
        names.extend(found.map(|(name, _)| name.trim_end_matches('?').to_owned()));
    }
    names
}
