//! The skills that loaded: by a `Skill` call at any depth, or by a `/command` in the prompt.

use super::event_log::{EventLog, Turn};
use cowork_types::agent::event::{COMMAND_ERROR, Init};
use cowork_types::evidence::Collected;
use cowork_types::evidence::Evidence;
use cowork_types::evidence::declared::Declared;
use cowork_types::evidence::faults::{Code, Fault, quote};
use cowork_types::evidence::records::OfferedSkill;
use cowork_types::json::Fields;
use cowork_types::pattern;
use cowork_types::tools::skill_files_read;

/// The id among `known` that the agent takes `name` for. It accepts one without its plugin.
fn resolve<'a>(name: &str, known: impl Iterator<Item = &'a String> + Clone, declared: &Declared) -> Option<&'a String> {
    let is_short_for = |id: &str| id.strip_suffix(name).is_some_and(|plugin| plugin.ends_with(':'));
    let is_alias_of =
        |id: &String| declared.aliases.iter().any(|(alias, real)| real == id && (alias == name || is_short_for(alias)));
    known.clone().find(|id| *id == name).or_else(|| known.into_iter().find(|id| is_short_for(id) || is_alias_of(id)))
}

fn loaded_by_command<'a>(turn: &Turn, init: &'a Init, declared: &Declared) -> Option<&'a String> {
    let id = resolve(turn.command.as_ref()?, init.commands.iter(), declared)?;
    // A forked skill takes no turn of the main agent's, and its answer is the result.
    let has_answer = !turn.text.is_empty() && !pattern!("(blocked|stopped) by hook").is_match(&turn.text);
    ((turn.asked_the_model || has_answer) && (id.contains(':') || init.skills.contains(id))).then_some(id)
}

pub(super) fn derive(log: &EventLog, declared: &Declared, evidence: &mut Evidence) {
    let by_command = log.turns.iter().filter_map(|turn| loaded_by_command(turn, log.init.as_ref()?, declared));
    let mut loaded: Vec<_> = by_command.cloned().collect();
    let first_window = evidence.skill_activity.seen_mut().iter_mut().next();
    if let Some((id, window)) = loaded.first().zip(first_window)
        && window.skill_id == cowork_types::evidence::timeline::ROOT_SCOPE
    {
        window.skill_id = id.clone();
    }
    let known = log.init.iter().flat_map(|init| &init.commands).chain(&declared.hidden_skills);
    for call in log.all_calls().filter(|call| call.name == "Skill") {
        let has_failed = log.result(call.id.as_deref()).is_some_and(|result| result.is_error);
        let name = call.input.text("skill").filter(|_| !has_failed).map(|name| name.trim().trim_start_matches('/'));
        loaded.extend(name.map(|name| resolve(name, known.clone(), declared).map_or(name, String::as_str).to_owned()));
    }
    evidence.skills_invoked = Collected::Yes(loaded);

    let reads = log.all_calls().filter(|call| log.result(call.id.as_deref()).is_some_and(|result| !result.is_error));
    let folders = reads.flat_map(|call| skill_files_read(&call.name, &call.input));
    let read = indexmap::IndexSet::<_>::from_iter(folders.filter_map(|name| resolve(name, known.clone(), declared)));
    evidence.skills_read = read.into_iter().cloned().collect();

    let Some((init, context)) = log.init.as_ref().zip(evidence.context.get_mut()) else { return };
    let has_loaded = |id: &&String| {
        id.split_once(':').is_none_or(|(plugin, _)| init.plugins.iter().any(|loaded| loaded["name"] == plugin))
    };
    let hidden = declared.hidden_skills.iter().filter(has_loaded).filter(|id| !init.skills.contains(id));
    let offered = context.available_skills.get_or_insert_default();
    offered.extend(hidden.map(|id| OfferedSkill { id: id.clone(), when_to_use: None }));
}

/// An older agent logs nothing of a forked skill that the prompt starts, so no check on calls may pass on such a run.
pub(super) fn forget_unseen_calls(log: &EventLog, declared: &Declared, evidence: &mut Evidence) {
    let is_forked = |turn: &Turn| {
        !turn.asked_the_model && log.init.as_ref().is_some_and(|init| loaded_by_command(turn, init, declared).is_some())
    };
    if log.turns.iter().any(is_forked) && log.system_events("task_started").next().is_none() {
        (evidence.tool_counts, evidence.tool_errors, evidence.redundant_tool_calls) =
            (Collected::No, Collected::No, Collected::No);
        (evidence.subagents, evidence.references_accessed, evidence.file_tool_attempts) =
            (Collected::No, Collected::No, Collected::No);
        evidence.tool_results = Collected::No;
    }
}

pub(super) fn faults(log: &EventLog, declared: &Declared) -> Vec<Fault> {
    let unknown = log.turns.iter().filter_map(|turn| unknown_command(turn, log.init.as_ref(), declared));
    let failed = log.system_events(COMMAND_ERROR).filter_map(|event| event.text("message").map(quote));
    let of_prompt = |why: String| Fault::new(Code::CommandError, format!("the prompt's command did not run: {why}"));
    // A script's call is judged by its `fails`.
    let guesses = log.all_calls().filter(|call| call.name == "Skill").filter_map(|call| {
        let id = call.id.as_deref().filter(|id| !id.starts_with(cowork_types::script::turns::CALL_ID_PREFIX));
        let refusal = pattern!("Unknown skill: [^<]*").find(&log.result(id).filter(|result| result.is_error)?.text)?;
        Some(Fault::new(
            Code::UnknownSkill,
            format!("the model asked for a skill in vain: {}", quote(refusal.as_str())),
        ))
    });
    unknown.chain(failed).map(of_prompt).chain(guesses).collect()
}

/// An older agent says so itself. A newer one hands the prompt to the model as text.
fn unknown_command(turn: &Turn, init: Option<&Init>, declared: &Declared) -> Option<String> {
    if !turn.asked_the_model && !turn.text.is_empty() {
        let is_refusal = pattern!(r"^(Unknown (slash )?(command|skill): |/\S+ isn't available)").is_match(&turn.text);
        return is_refusal.then(|| quote(&turn.text));
    }
    let (name, init) = (turn.command.as_ref()?, init.filter(|init| !init.commands.is_empty())?);
    if resolve(name, init.commands.iter(), declared).is_some() {
        return None;
    }
    Some(match resolve(name, declared.hidden_skills.iter(), declared) {
        Some(id) => format!("{id} has `user-invocable: false`, so only the model can load it"),
        None => {
            let near = cowork_types::text::nearest(name, init.commands.iter().map(String::as_str));
            format!(
                "Unknown command: /{name}{}",
                near.map(|near| format!(". Did you mean /{near}?")).unwrap_or_default()
            )
        }
    })
}
