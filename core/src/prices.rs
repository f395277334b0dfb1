//! What a model call costs, for stopping a run at its budget. The figures are those that agent 2.1.260 reckons with.

use serde_json::Value;

/// Dollars for a million tokens in and out, by a part of the model's name. The first that fits applies.
const PRICES: [(&str, f64, f64); 9] = [
    ("opus-4-0", 15.0, 75.0),
    ("opus-4-1", 15.0, 75.0),
    ("opus-4-2025", 15.0, 75.0),
    ("opus", 5.0, 25.0),
    ("sonnet-5", 2.0, 10.0),
    ("sonnet", 3.0, 15.0),
    ("fable", 10.0, 50.0),
    ("mythos", 10.0, 50.0),
    ("haiku", 1.0, 5.0),
];
const USD_PER_SEARCH: f64 = 0.01;

/// `usage` is that of the Messages API. An unknown model counts as the dearest, so that a budget errs on the safe side.
pub fn cost_usd(model: &str, usage: &Value) -> f64 {
    let (_, input, output) = PRICES.into_iter().find(|(part, ..)| model.contains(part)).unwrap_or(PRICES[0]);
    let count = |pointer: &str| usage.pointer(pointer).and_then(Value::as_u64).unwrap_or_default() as f64;
    let input_units = count("/input_tokens")
        + 0.1 * count("/cache_read_input_tokens")
        + 1.25 * count("/cache_creation_input_tokens")
        + (2.0 - 1.25) * count("/cache_creation/ephemeral_1h_input_tokens");
    (input * input_units + output * count("/output_tokens")) / 1e6
        + USD_PER_SEARCH * count("/server_tool_use/web_search_requests")
}
