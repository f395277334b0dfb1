//! What `probe-dispatch` reports of each dispatch.

use cowork_types::evidence::Evidence;
use cowork_types::evidence::records::{FileAttempt, PathDenial, ReferenceAccess, Subagent};
use cowork_types::tools::WRITING_TOOLS;
use serde::Serialize;

const UNAVAILABLE: &str = "unavailable";

#[derive(Serialize)]
#[serde(untagged)]
pub enum Known<T> {
    Yes(T),
    No(&'static str),
}

#[serde_with::skip_serializing_none]
#[derive(Serialize)]
#[serde(rename_all = "camelCase")]
pub struct Dispatch<'a> {
    pub path_denials: Known<Vec<&'a PathDenial>>,
    path_denials_scope: &'static str,
    pub delivered: Known<bool>,
    tool_use_id: &'a str,
    pub dispatch_agent_type: &'a str,
    pub resolved_agent_type: Option<&'a str>,
    dispatch_type_omitted: Option<bool>,
    references_read: Option<&'a [String]>,
    references_accessed: Option<&'a [ReferenceAccess]>,
}

/// A dispatch has delivered if it wrote a file itself, with a path that ends in `suffix`.
pub fn project<'a>(evidence: &'a Evidence, suffix: &str) -> Vec<Dispatch<'a>> {
    let describe = |dispatch: &'a Subagent| {
        let is_own = |attempt: &&FileAttempt| attempt.parent_tool_use_id.as_ref() == Some(&dispatch.tool_use_id);
        let own = evidence.file_tool_attempts.get().map(|all| Vec::from_iter(all.iter().filter(is_own)));
        let is_call = |attempt: &FileAttempt, id: &Option<String>| id.is_some() && attempt.tool_use_id == *id;
        let delivered = own.as_ref().zip(evidence.tool_results.get()).map(|(own, results)| {
            own.iter().any(|attempt| {
                WRITING_TOOLS.contains(&&*attempt.tool)
                    && attempt.gate_path.as_ref().is_some_and(|path| path.ends_with(suffix))
                    && results.iter().any(|result| is_call(attempt, &result.tool_use_id) && !result.is_error)
            })
        });
        let (path_denials, path_denials_scope) = match (evidence.path_denials.get(), &own) {
            (None, _) => (Known::No(UNAVAILABLE), UNAVAILABLE),
            (Some(denials), None) => (Known::Yes(denials.iter().collect()), "run-level"),
            (Some(denials), Some(own)) => {
                let is_its = |denial: &&PathDenial| own.iter().any(|attempt| is_call(attempt, &denial.tool_use_id));
                (Known::Yes(denials.iter().filter(is_its).collect()), "per-dispatch")
            }
        };
        Dispatch {
            path_denials,
            path_denials_scope,
            delivered: delivered.map_or(Known::No(UNAVAILABLE), Known::Yes),
            tool_use_id: &dispatch.tool_use_id,
            dispatch_agent_type: &dispatch.dispatch_agent_type,
            resolved_agent_type: dispatch.resolved_agent_type.as_deref(),
            dispatch_type_omitted: dispatch.dispatch_type_omitted,
            references_read: dispatch.references_read.as_deref(),
            references_accessed: dispatch.references_accessed.as_deref(),
        }
    };
    evidence.subagents.seen().iter().map(describe).collect()
}
