//! Where the caller's conda would look for conda-forge.

use cowork_plan::yaml::Document;
use cowork_types::settings::{Settings, Var};
use cowork_types::{Error, Result};
use rattler_conda_types::ChannelConfig;
use serde_json::Value;
use std::path::PathBuf;

const CHANNEL: &str = "conda-forge";

/// The one that outranks the others comes first.
fn settings_files(settings: &Settings) -> Result<Vec<PathBuf>> {
    let (home, config) = (settings.home()?, settings.config_dir()?.with_file_name("conda"));
    let named = settings.get(Var::CondaSettings).map(|file| settings.cwd.join(file));
    let usual = [".mambarc", ".condarc", ".conda/.condarc", ".conda/condarc"].map(|name| home.join(name));
    let rest =
        [config.join(".condarc"), config.join("condarc"), "/etc/conda/.condarc".into(), "/etc/conda/condarc".into()];
    Ok(named.into_iter().chain(usual).chain(rest).filter(|file| file.is_file()).collect())
}

/// The addresses to try, in order. One may hold a password.
pub fn addresses(settings: &Settings) -> Result<Vec<url::Url>> {
    let mut files = Vec::new();
    for file in settings_files(settings)? {
        files.push(Document::load(&file, "conda's settings")?.value);
    }
    let join = |base: &str| format!("{}/{CHANNEL}", base.trim_end_matches('/'));
    let first = |pick: &dyn Fn(&Value) -> Option<Vec<String>>| files.iter().find_map(pick);
    let texts =
        |list: &Value| Some(Vec::from_iter(list.as_array()?.iter().filter_map(Value::as_str).map(String::from)));
    let in_channels = |file: &Value| {
        let is_ours = |name: &String| name.contains("://") && name.trim_end_matches('/').ends_with(&join(""));
        Some(vec![texts(&file["channels"])?.into_iter().find(is_ours)?])
    };
    let found = (settings.get(Var::CondaAlias).map(|alias| vec![join(alias)]))
        .or_else(|| first(&|file| texts(&file["mirrored_channels"][CHANNEL]).filter(|list| !list.is_empty())))
        .or_else(|| first(&|file| Some(vec![join(file["custom_channels"][CHANNEL].as_str()?)])))
        .or_else(|| first(&|file| Some(vec![join(file["channel_alias"].as_str()?)])))
        .or_else(|| first(&in_channels))
        .unwrap_or_else(|| vec![join(ChannelConfig::default_with_root_dir(PathBuf::new()).channel_alias.as_str())]);
    let parse = |address: &String| {
        let url = url::Url::parse(&format!("{}/", address.trim_end_matches('/'))).ok();
        url.filter(|url| ["http", "https"].contains(&url.scheme())).ok_or_else(|| {
            Error::usage(format!("your mirror of {CHANNEL} is no http or https address"))
                .hint(format!("Mend it in {} or in your .condarc.", Var::CondaAlias.name()))
        })
    };
    found.iter().map(parse).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_way_to_name_a_mirror_is_read() {
        let home = tempfile::tempdir().unwrap();
        let mut settings = Settings::new(home.path().into(), [("HOME".into(), home.path().display().to_string())]);
        let found = |text: &str, settings: &Settings| {
            std::fs::write(home.path().join(".condarc"), text).unwrap();
            addresses(settings).map(|all| Vec::from_iter(all.iter().map(url::Url::as_str)).join(" "))
        };
        for (text, expected) in [
            ("channel_alias: https://a.test/conda/", "https://a.test/conda/conda-forge/"),
            (
                "channel_alias: https://a.test\ncustom_channels: {conda-forge: https://b.test}",
                "https://b.test/conda-forge/",
            ),
            (
                "mirrored_channels: {conda-forge: [https://c.test/x, http://d.test/y]}",
                "https://c.test/x/ http://d.test/y/",
            ),
            ("channels: [defaults, https://e.test/conda-forge]", "https://e.test/conda-forge/"),
        ] {
            assert_eq!(found(text, &settings).unwrap(), expected);
        }
        assert_eq!(found("", &settings).unwrap(), found("channels: [conda-forge]", &settings).unwrap());
        assert!(found("channel_alias: nowhere", &settings).is_err());
        settings.set(Var::CondaAlias, "https://f.test");
        assert_eq!(found("channel_alias: https://a.test", &settings).unwrap(), "https://f.test/conda-forge/");
    }
}
