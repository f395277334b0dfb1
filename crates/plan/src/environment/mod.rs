//! Reads the caller's variables and `.env` files into settings.

mod dotenv;
mod npmrc;

pub use dotenv::{dotenv_files, parse_dotenv, read_with_dotenv};
pub use npmrc::global_npmrc;

use cowork_types::settings::provider::Provider;
use cowork_types::settings::{Settings, Var, is_for_npm};
use std::path::PathBuf;

/// The same, with the variables that npm's settings name.
pub fn for_npm(settings: &Settings) -> impl Iterator<Item = (&String, &String)> {
    let named = npmrc::named_variables(settings);
    settings.for_tools().chain(settings.variables().iter().filter(move |(name, _)| named.contains(*name)))
}

/// Keeps only the variables that `cowork`, or a program that it runs for the caller, has a use for.
pub fn read_settings(cwd: PathBuf, environment: impl IntoIterator<Item = (String, String)>) -> Settings {
    let mut all = Settings::new(cwd, environment);
    let mut named = npmrc::named_variables(&all);
    named.extend(all.list(Var::ScrubKeys));
    let provider = Provider::chosen(&all);
    all.keep_only(|name| {
        Var::ALL.iter().any(|var| var.name() == name)
            || is_for_npm(name)
            || named.contains(name)
            || provider.is_some_and(|provider| provider.reads(name))
    });
    all
}

#[cfg(test)]
mod tests {
    use super::*;
    use std::path::Path;

    #[test]
    fn dotenv_is_literal() {
        let text = "# note\r\nexport A=x$HOME # why\r\nB=\"a # b\\n\" # c\nC = 'q'\nEMPTY=\nnonsense\nD=a#b\nE= # none";
        let pairs = [("A", "x$HOME"), ("B", "a # b\\n"), ("C", "q"), ("D", "a#b")];
        assert_eq!(parse_dotenv(text), pairs.map(|(name, value)| (name.to_owned(), value.to_owned())));
    }

    #[test]
    fn undeclared_variables_are_set_aside() {
        let given = [
            ("AWS_SECRET", "1"),
            ("DB_PASS", "2"),
            ("COWORK_HARNESS_SCRUB_KEYS", "DB_PASS"),
            ("ANTHROPIC_API_KEY", "k"),
        ];
        let settings = crate::testing::settings_in(Path::new("/project"), &given);
        assert!(!settings.variables().contains_key("AWS_SECRET"));
        assert!(settings.variables().contains_key("DB_PASS"));
        assert_eq!(settings.for_tools().map(|(name, _)| name.as_str()).collect::<Vec<_>>(), ["HOME", "PATH"]);
    }

    #[test]
    fn the_oauth_token_outranks_the_key() {
        let given = [("ANTHROPIC_API_KEY", "key"), ("CLAUDE_CODE_OAUTH_TOKEN", "token")];
        assert_eq!(crate::testing::settings_in(Path::new("/p"), &given).credential(), Some((Var::OauthToken, "token")));
    }

    #[test]
    fn paths_expand_only_the_callers_home() {
        let settings = crate::testing::settings_in(Path::new("/p"), &[]);
        assert_eq!(settings.path("../a/./b", Path::new("s/t")).unwrap(), Path::new("/p/s/a/b"));
        assert_eq!(settings.path("~/x", Path::new("s")).unwrap(), Path::new("/p/home/x"));
        assert!(settings.path("~other/x", Path::new("s")).is_err());
    }
}

#[cfg(test)]
mod provider_tests;
