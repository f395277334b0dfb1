//! Advice for keys that are no typo: those of other `cowork-harness` releases.

const LATER: &str = "it comes from a cowork-harness release after 3.5, and cowork reads the files of 3.5";

pub fn advice_for_key(key: &str) -> Option<&'static str> {
    Some(match key {
        "workspace_fixture"
        | "metrics"
        | "legs"
        | "device_bridge"
        | "answer_channel"
        | "from_host"
        | "passthrough"
        | "artifacts_root"
        | "hook_event_fired"
        | "hook_event_blocked"
        | "no_hook_event_blocked"
        | "hook_decision"
        | "hook_output_contains"
        | "hook_output_not_contains"
        | "question_option_count"
        | "gates_all_scripted"
        | "semantic_pairwise"
        | "allow_max_turns"
        | "authored"
        | "include_fork_results"
        | "match"
        | "schema" => LATER,
        _ if key.starts_with("search_corpus_") => LATER,
        "assertions" => "did you mean `assert`?",
        "profile" => "it is now called `baseline`",
        "allow_l0_plugin_divergence" => "it is now called `allow_l0_host_config_contamination`",
        "max_thinking_tokens" => "it belongs under `debug:` in the session",
        "<<" => "YAML merge keys are not supported, so write the keys out",
        _ => return None,
    })
}

/// For a mapping found at `path`, where text belongs.
pub fn advice_for_mapping(path: &str) -> Option<String> {
    let key = path.rsplit('.').next()?;
    let has_later_form = ["tool_called", "tool_not_called", "file_exists", "user_visible_artifact"].contains(&key);
    has_later_form.then(|| format!("expected text, found the mapping form; {LATER}"))
}
