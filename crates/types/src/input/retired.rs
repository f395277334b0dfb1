//! Advice for keys that are no typo: those of other `cowork-harness` releases.

const LATER: &str = "cowork-harness has it since a release after 3.5, and cowork does not";

pub fn advice_for_key(key: &str) -> Option<&'static str> {
    Some(match key {
        "legs"
        | "hillclimb"
        | "from_host"
        | "artifacts_root"
        | "semantic_pairwise"
        | "include_fork_results"
        | "deps" => LATER,
        "device_bridge" => "`lane: remote` always has the device tools, so remove it",
        _ if key.starts_with("search_corpus_") => LATER,
        "assertions" => "did you mean `assert`?",
        "profile" => "it is now called `baseline`",
        "allow_l0_plugin_divergence" => "it is now called `allow_l0_host_config_contamination`",
        "max_thinking_tokens" => "it belongs under `debug:` in the session",
        "<<" => "YAML merge keys are not supported, so write the keys out",
        _ => return None,
    })
}
