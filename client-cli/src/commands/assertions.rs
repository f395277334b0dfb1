//! `cowork assertions --list`

use crate::Context;
use crate::output::Exit;
use crate::terminal::write_out;
use cowork_types::assertions::KEYS;
use serde_json::json;

pub fn run(context: &Context) -> Exit {
    if !context.output.is_json {
        let width = KEYS.iter().map(|key| key.name.len()).max().unwrap_or(0);
        KEYS.iter().for_each(|key| write_out(&format!("{:width$}  {}", key.name, key.description)));
    }
    let keys: Vec<_> = KEYS.iter().map(|key| json!({"key": key.name, "description": key.description})).collect();
    context.output.envelope(true, json!({"assertions": keys}));
    Exit::OK
}
