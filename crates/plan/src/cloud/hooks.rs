//! In the cloud a plugin arrives after its session has started, so its hooks miss the start.

use crate::catalog::hooks::in_manifest;
use crate::mounts::Mount;
use crate::mounts::staged::{MANIFEST, read_staged, real_place};
use cowork_types::cloud::CLOUD;
use cowork_types::json;
use serde_json::Value;
use std::path::PathBuf;

/// A file of a plugin that declares such a hook.
pub struct HookFile {
    /// In the plugin.
    pub path: PathBuf,
    pub whole: String,
    /// For a session's first turn.
    pub without_start: String,
}

/// Says whether there was one. `value` is a hooks file, a manifest, or what either has under `hooks`.
fn remove_start(value: &mut Value) -> bool {
    match value {
        Value::Array(sources) => sources.iter_mut().map(remove_start).filter(|found| *found).count() > 0,
        Value::Object(fields) => {
            let removed = CLOUD.hooks_only_on_resume.iter().filter_map(|event| fields.shift_remove(event)).count();
            fields.get_mut("hooks").is_some_and(remove_start) || removed > 0
        }
        _ => false,
    }
}

pub fn files_with_start(plugin: &Mount) -> Vec<HookFile> {
    let named = in_manifest(plugin);
    let paths = [MANIFEST, "hooks/hooks.json"].into_iter().chain(named.iter().filter_map(Value::as_str));
    let read = |path: &str| {
        let whole = read_staged(plugin, path.as_ref())?;
        let mut value = json::parse(&whole).ok()?;
        let path = real_place(plugin, path.as_ref())?;
        remove_start(&mut value).then(|| HookFile { path, whole, without_start: format!("{value:#}\n") })
    };
    paths.filter_map(read).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn only_the_start_is_removed_wherever_it_is_declared() {
        let (both, rest) = (json!({"SessionStart": [], "Stop": []}), json!({"Stop": []}));
        for wrap in [|it| it, |it| json!({"hooks": it}), |it| json!({"hooks": ["./more.json", {"hooks": it}]})] {
            let mut value: Value = wrap(both.clone());
            assert!(remove_start(&mut value));
            assert_eq!(value, wrap(rest.clone()));
            assert!(!remove_start(&mut value));
        }
    }
}
