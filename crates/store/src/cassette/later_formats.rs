//! What the formats after 12 may hold that only `cowork-harness` has.

use cowork_types::json::Fields;
use serde_json::Value;

/// The name of the first such feature that the cassette uses.
pub(super) fn unsupported(document: &Value) -> Option<&'static str> {
    let scenario = &document["scenario"];
    let entries = || scenario.list("assert").iter().filter_map(Value::as_object).flat_map(|entry| entry.keys());
    let fields = [document, scenario].into_iter().filter_map(Value::as_object).flatten();
    let keys = Vec::from_iter(fields.filter(|(_, value)| !value.is_null()).map(|(key, _)| key));
    let has = |part: &str| {
        keys.iter().any(|key| {
            let mut letters = key.bytes().filter(|byte| *byte != b'_').map(|byte| byte.to_ascii_lowercase());
            part.bytes().all(|wanted| letters.next() == Some(wanted))
        })
    };
    let features = [
        (has("legs"), "`legs`"),
        (has("hillclimb"), "`hillclimb`"),
        (
            has("searchcorpus") || has("searchpool") || entries().any(|key| key.starts_with("search_corpus_")),
            "a search pool",
        ),
        (entries().any(|key| key == "semantic_pairwise"), "`semantic_pairwise`"),
        (
            !document.list("commandMetrics").is_empty()
                || scenario.list("metrics").iter().any(|it| it.get("command").is_some()),
            "command metrics (`metrics[].command`)",
        ),
    ];
    features.into_iter().find(|(is_used, _)| *is_used).map(|(_, name)| name)
}
