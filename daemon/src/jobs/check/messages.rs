//! Reads what the agent says of a hook or a server that failed.

use cowork_analyze::package::Package;
use cowork_types::pattern;

/// Without the sandbox's way to the plugin.
pub fn tidy(message: &str) -> String {
    let place = pattern!(r#"/[^"'`:\n]*?/(\.local-plugins/marketplaces/[^/]+|synced/[^/]+|check/plugins)/[^/\s]+/"#);
    place.replace_all(message, "").into()
}

/// The program or the library for want of which a hook or a server failed, if its user is expected to have that.
pub fn users_prerequisite<'a>(package: &Package, message: &'a str) -> Option<&'a str> {
    let missing = pattern!(
        r#"not found in \$PATH: "([\w.-]+)"|not to be run: ([\w.-]+):|([\w.-]+): (?:command )?not found|spawn ([\w.-]+) ENOENT|No module named '(\w+)|Cannot find (?:module|package) '([\w@][^']*)|env: .([\w.-]+).: No such"#
    );
    let name = missing.captures(message)?.extract::<1>().1[0];
    let is_common =
        pattern!("^(node|npx|npm|bunx?|deno|uvx?|pipx|python|docker|jq|git|gh|php|ruby|java|go|cargo|dotnet|pwsh)$")
            .is_match(name);
    let lists = package.files.iter().filter(|file| {
        pattern!(r"(?i)(^|/)(readme\.md|requirements.*\.txt|pyproject\.toml|package\.json)$").is_match(file)
    });
    let names_it = |text: String| {
        text.split(|it: char| !it.is_alphanumeric() && !"-_@/".contains(it)).any(|word| word.eq_ignore_ascii_case(name))
    };
    let is_expected = is_common
        || (!name.contains('.')
            && !package.files.iter().any(|it| it.ends_with(&format!("{name}.py")))
            && lists.flat_map(|file| package.read(file)).any(names_it));
    is_expected.then_some(name)
}
