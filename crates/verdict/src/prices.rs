//! What a model call costs, for stopping a run at its budget before the agent has said what it spent.
//! The figures are those that agents 2.1.317 and 2.1.358 reckon with.

use serde_json::Value;

/// Dollars for a million tokens: in, out, and read from the cache.
type Price = [f64; 3];

type Version = (u32, u32);

/// A family's price from that version on, newest first. So a model that is newer than the table costs what the last one did.
const PRICES: [(&str, Version, Price); 15] = [
    ("opus", (5, 5), [4.0, 20.0, 0.2]),
    ("opus", (4, 5), [5.0, 25.0, 0.5]),
    ("opus", (0, 0), [15.0, 75.0, 1.5]),
    ("sonnet", (5, 5), [2.0, 10.0, 0.1]),
    ("sonnet", (5, 0), [2.0, 10.0, 0.2]),
    ("sonnet", (0, 0), [3.0, 15.0, 0.3]),
    ("haiku", (5, 5), [0.1, 0.5, 0.01]),
    ("haiku", (4, 5), [1.0, 5.0, 0.1]),
    ("haiku", (0, 0), [0.8, 4.0, 0.08]),
    ("fable", (5, 2), [8.0, 40.0, 0.2]),
    ("fable", (5, 1), [10.0, 50.0, 0.25]),
    ("fable", (0, 0), DEAREST_CURRENT),
    ("mythos", (5, 2), [8.0, 40.0, 0.2]),
    ("mythos", (5, 1), [10.0, 50.0, 0.25]),
    ("mythos", (0, 0), DEAREST_CURRENT),
];

const FAST_MODE_PRICES: [(&str, Version, Price); 3] =
    [("opus", (5, 5), [8.0, 40.0, 0.4]), ("opus", (4, 8), [10.0, 50.0, 1.0]), ("opus", (4, 6), [30.0, 150.0, 3.0])];

const LONG_PROMPT_PRICES: [(&str, Version, Price); 1] = [("haiku", (5, 5), [0.5, 2.5, 0.05])];
const LONG_PROMPT_TOKENS: f64 = 100_000.0;
const DEAREST_CURRENT: Price = [10.0, 50.0, 1.0];
const US_ONLY_FACTOR: f64 = 1.1;
const USD_PER_SEARCH: f64 = 0.01;

/// Of `claude-opus-5-5`, `claude-3-5-haiku-20241022`, a provider's spelling of either, or an alias such as `opus`.
fn family_and_version(model: &str) -> Option<(String, Version)> {
    let name = cowork_types::pattern!(
        r"(?i)(?:\b(3)(?:[-.](\d))?-)?(opus|sonnet|haiku|fable|mythos)(?:-(\d{1,2})(?:[-.](\d{1,2}))?\b)?"
    );
    let found = name.captures(model)?;
    let number = |before, after| found.get(before).or(found.get(after))?.as_str().parse().ok();
    Some((found[3].to_lowercase(), (number(1, 4).unwrap_or(u32::MAX), number(2, 5).unwrap_or(0))))
}

pub fn is_known(model: &str) -> bool {
    family_and_version(model).is_some()
}

/// `usage` is that of the Messages API. A model of no known family counts as the dearest, so that a budget errs on the safe side.
pub fn cost_usd(model: &str, usage: &Value) -> f64 {
    let count = |pointer: &str| usage.pointer(pointer).and_then(Value::as_u64).unwrap_or_default() as f64;
    let [plain, read, written] =
        ["/input_tokens", "/cache_read_input_tokens", "/cache_creation_input_tokens"].map(count);
    let (family, version) = family_and_version(model).unwrap_or_default();
    let fast = FAST_MODE_PRICES.iter().filter(|_| usage["speed"] == "fast");
    let long = LONG_PROMPT_PRICES.iter().filter(|_| plain + read + written > LONG_PROMPT_TOKENS);
    let row = fast.chain(long).chain(&PRICES).find(|(name, from, _)| *name == family && *from <= version);
    let [input, output, cache_read] = row.map_or(DEAREST_CURRENT, |(.., price)| *price);

    let for_an_hour = count("/cache_creation/ephemeral_1h_input_tokens").min(written);
    let input_units = plain + 1.25 * (written - for_an_hour) + 2.0 * for_an_hour;
    let tokens_usd = (input * input_units + cache_read * read + output * count("/output_tokens")) / 1e6;
    let factor = if usage["inference_geo"] == "us" { US_ONLY_FACTOR } else { 1.0 };
    factor * tokens_usd + USD_PER_SEARCH * count("/server_tool_use/web_search_requests")
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn a_model_is_known_by_each_of_its_names() {
        for (model, usd) in [
            ("claude-opus-4-20250514", 75.0),
            ("claude-opus-4-1@20250805", 75.0),
            ("claude-opus-4-10", 25.0),
            ("claude-opus-5", 25.0),
            ("claude-opus-5-20270101", 25.0),
            ("claude-opus-5-5[1m]", 20.0),
            ("anthropic/Claude-Opus-4.8", 25.0),
            ("claude-opus-9", 20.0),
            ("opus", 20.0),
            ("claude-3-opus-20240229", 75.0),
            ("us.anthropic.claude-3-5-haiku-20241022-v1:0", 4.0),
            ("claude-haiku-4-5-20251001", 5.0),
            ("claude-haiku-5-5", 0.5),
            ("claude-3-7-sonnet-latest", 15.0),
            ("unheard-of", 50.0),
        ] {
            assert_eq!(cost_usd(model, &json!({"output_tokens": 1_000_000})), usd, "{model}");
        }
    }
}
