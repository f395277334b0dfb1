//! The built-in baselines. `baselines/releases.json` holds each as its difference from the one before.

use cowork_types::json::Fields;
use indexmap::IndexMap;
use serde_json::{Value, json};
use std::sync::LazyLock;

static RELEASES: LazyLock<IndexMap<String, Value>> = LazyLock::new(|| {
    serde_json::from_str(include_str!("../../../../baselines/releases.json")).expect("a test reads the releases")
});

/// Those of Desktop, oldest first.
pub fn versions() -> impl Iterator<Item = &'static str> {
    RELEASES.keys().map(String::as_str)
}

/// The whole baseline of one of `versions`.
pub fn document(version: &str) -> Value {
    let mut document = json!({"appVersion": version});
    let count = RELEASES.get_index_of(version).map_or(0, |index| index + 1);
    RELEASES.values().take(count).for_each(|difference| apply(&mut document, difference));
    document
}

pub fn newest() -> Value {
    document(versions().last().unwrap_or_default())
}

/// A JSON merge patch (RFC 7396), except that a list can also be given `add` and `remove`.
fn apply(target: &mut Value, patch: &Value) {
    match (target, patch) {
        (Value::Array(items), Value::Object(_)) => {
            items.retain(|item| !patch.list("remove").contains(item));
            items.extend_from_slice(patch.list("add"));
        }
        (Value::Object(fields), Value::Object(changes)) => {
            for (key, change) in changes {
                match change {
                    Value::Null => drop(fields.shift_remove(key)),
                    _ => apply(fields.entry(key).or_insert(json!({})), change),
                }
            }
        }
        (target, _) => *target = patch.clone(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use cowork_types::baseline::version_key;
    use cowork_types::settings::Settings;

    #[test]
    fn a_difference_sets_drops_and_edits_lists() {
        let mut document = json!({"a": {"kept": 1, "gone": 2}, "edited": [1, 2], "replaced": [1]});
        let patch =
            json!({"a": {"gone": null, "new": {"b": 3}}, "edited": {"add": [3], "remove": [1]}, "replaced": [2]});
        apply(&mut document, &patch);
        assert_eq!(document, json!({"a": {"kept": 1, "new": {"b": 3}}, "edited": [2, 3], "replaced": [2]}));
    }

    /// A difference that names a new agent can forget a field, which then keeps the old agent's value.
    #[test]
    fn releases_are_in_order_and_each_describes_its_own_agent() {
        let load = |version| crate::baselines::load(&format!("desktop-{version}"), &Settings::default()).unwrap();
        for pair in Vec::from_iter(versions().map(load)).windows(2) {
            let (before, now) = (&pair[0].agent_binary, &pair[1].agent_binary);
            let (release, agent) = (&pair[1].app_version, &pair[1].agent_version);
            assert!(version_key(&pair[0].app_version) < version_key(release), "{release}");
            let native = now.native_staged_path.as_deref().unwrap();
            let build = now.native_builds.get("arm64").map_or(String::new(), |build| format!("{build}/"));
            assert!(now.staged_path.as_deref().unwrap().ends_with(&format!("/{agent}/claude")), "{release}");
            assert!(native.contains(&format!("/{agent}/{build}claude.app/")), "{release}");
            if pair[0].agent_version != *agent {
                assert_ne!(before.sha256, now.sha256, "{release}");
                assert!(now.native_builds.iter().all(|(cpu, build)| before.native_builds.get(cpu) != Some(build)));
                let candidate = now.release_base_url.as_ref().filter(|url| url.contains("/rc/"));
                assert!(candidate.is_none() || candidate != before.release_base_url.as_ref(), "{release}");
            }
        }
    }
}
