//! The three rules that a baseline's file may state for itself. One is written only where Desktop's code differs from
//! the table of releases, and none is carried over from an earlier baseline, whose release had rules of its own.

use super::Draft;
use super::asar::Chunk;
use super::scope::{Scope, only};
use cowork_analyze::javascript::Shape;
use cowork_types::baseline::behaviour::Behaviour;
use cowork_types::{Note, pattern};
use serde_json::{Value, json};

/// The first agent that is told to keep its file tools to the task's folders.
fn fence(bundle: &[Chunk]) -> Option<&str> {
    let shape = pattern!(r#"["`](\d+\.\d+\.\d+)["`]\)\?["`]on["`]:["`]off_cli_too_old["`]"#);
    only(bundle.iter().flat_map(|chunk| shape.captures_iter(&chunk.code)).map(|found| found.extract::<1>().1[0]))
}

/// It is a function of whether the session is a bridge's, which ours never is.
fn outputs_mode(bundle: &[Chunk]) -> Option<String> {
    let exports = Scope::search(bundle, pattern!(r"\boutputsMountMode:\(\)=>([\w$]+)"));
    only(exports.into_iter().filter_map(|(scope, code)| {
        let (_, returned) = scope.returned(pattern!(r"^[\w$]+").find(code)?.as_str())?;
        let mode = match &returned.shape {
            Shape::Conditional { condition, otherwise, .. } if pattern!(r"^[\w$]+$").is_match(condition) => otherwise,
            _ => &returned,
        };
        mode.text().map(str::to_owned)
    }))
}

/// The list has no name in the code, so it is known by two hosts that no allow-list has.
fn fetch_deny_list(bundle: &[Chunk]) -> Option<Vec<String>> {
    let lists = Scope::search_literals(bundle, pattern!(r#"(\[[\w.,"`-]*["`](?:s-cdn|notebook)\.anthropic\.com["`])"#));
    only(lists.into_iter().filter_map(|(_, list)| serde_json::from_value(list.literal()?).ok()))
}

pub fn forget(baseline: &mut Value) {
    for (parent, key) in [("", "hostLoopFence"), ("/mountLayout", "mounts"), ("/network", "webFetchVendorDeny")] {
        baseline.pointer_mut(parent).and_then(Value::as_object_mut).and_then(|fields| fields.shift_remove(key));
    }
}

impl Draft {
    pub(super) fn read_rules(&mut self, bundle: &[Chunk], usual: &Behaviour) {
        match (fence(bundle), usual.fence_from_agent.as_deref()) {
            (Some(first), usual) if Some(first) != usual => self.baseline["hostLoopFence"] = json!({"minCli": first}),
            (None, Some(_)) => {
                self.deltas.push("the code no longer shows which agents get the host loop's fence".into())
            }
            _ => {}
        }
        match (outputs_mode(bundle).as_deref(), usual.allows_deletes_in_outputs) {
            (Some("rwd"), true) | (Some("rw") | None, false) => {}
            (Some(mode @ ("rw" | "rwd")), _) => {
                self.baseline["mountLayout"]["mounts"] = json!([{"name": "outputs", "mode": mode}]);
            }
            _ => self.deltas.push("the code no longer shows whether deletes in outputs succeed".into()),
        }
        match fetch_deny_list(bundle) {
            Some(hosts) if hosts != usual.fetch_deny_list => {
                self.baseline["network"]["webFetchVendorDeny"] = hosts.into();
            }
            // The list's shape is a guess, so not finding it is no sign that Desktop has changed.
            None if !usual.fetch_deny_list.is_empty() => self.notes.push(Note::Warning(
                "cannot find the hosts that a fetch refuses, so the list of earlier releases applies".into(),
            )),
            _ => {}
        }
    }
}
