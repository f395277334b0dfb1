//! What was asked, what was decided, and whether the answer arrived.

use super::event_log::EventLog;
use super::{tools, unless_empty};
use cowork_types::agent::gate::{AUTO_ALLOWED, Answer, Gate, Ruling, joined_titles};
use cowork_types::evidence::Collected;
use cowork_types::evidence::Evidence;
use cowork_types::evidence::records::{
    AnsweredGate, Decision, DenialSource, GateDelivery, GateProvenance, HookEvent, PathDenial, UnscriptedAnswer,
};
use cowork_types::json::Fields;
use cowork_types::text::cut;
use cowork_types::tools::{
    ASK_HOOK, ASK_USER, CONNECTOR_HOOK, FILE_TOOLS, PATH_GATE_HOOK, RULES_HOOK, SENT_HOOK, STOP_HOOK, is_vm_path,
};
use serde_json::{Value, json};

const KEPT_INPUT_BYTES: usize = 10 << 10;

pub fn derive(log: &EventLog, evidence: &mut Evidence) {
    evidence.question_titles = Collected::Yes(log.questions.iter().map(|asked| asked.title().to_owned()).collect());
    evidence.questions = Collected::Yes(log.questions.clone());
    evidence.decisions = log.rulings.iter().map(|(id, gate, ruling)| decision(id, gate, ruling)).collect();
    let is_unrepeatable = |ruling: &Ruling| ["llm", "external", "human", "first"].contains(&ruling.by);
    evidence.non_deterministic = Collected::Yes(log.rulings.iter().any(|(.., ruling)| is_unrepeatable(ruling)));
    let auto_allowed = evidence.decisions.iter().filter(|decision| decision.rationale.as_deref() == Some(AUTO_ALLOWED));
    evidence.permissive_auto_allow = auto_allowed.map(|decision| decision.name.clone()).collect();
    answered_questions(log, evidence);
    hooks_and_denials(log, evidence);
}

fn decision(request_id: &str, gate: &Gate, ruling: &Ruling) -> Decision {
    let (kind, name, questions) = match gate {
        Gate::Question { questions, .. } => ("question", ASK_USER, Some(questions.clone())),
        Gate::Permission(permission) => ("tool", permission.tool.as_str(), None),
        Gate::Dialog { kind, .. } => ("dialog", kind.as_str(), None),
        Gate::Elicit { server, .. } => ("elicit", server.as_str(), None),
    };
    let (decision, detail) = match (&ruling.answer, gate) {
        _ if ruling.by == "none" => ("abstain→deny", None),
        (Answer::Answers(answers), _) => ("answered", Some(json!(answers))),
        (Answer::Allow { .. }, _) => ("allow", None),
        (Answer::Deny { .. }, Gate::Permission(permission)) => match permission.input.to_string().len() {
            bytes if bytes > KEPT_INPUT_BYTES => ("deny", Some(json!({"input": {"truncated": true, "bytes": bytes}}))),
            _ => ("deny", Some(json!({"input": permission.input}))),
        },
        (Answer::Deny { .. }, _) => ("deny", None),
        (Answer::Dialog { is_ok, .. }, _) => (if *is_ok { "ok" } else { "cancelled" }, None),
        (Answer::Elicit { action, .. }, _) => (action.as_str(), None),
    };
    Decision {
        kind: kind.into(),
        name: name.into(),
        decision: decision.into(),
        by: Some(ruling.by.into()),
        request_id: Some(request_id.into()),
        detail,
        rationale: ruling.rationale.clone(),
        model: ruling.model.clone(),
        questions,
    }
}

fn answered_questions(log: &EventLog, evidence: &mut Evidence) {
    let (mut deliveries, mut gates, mut unscripted) = (Vec::new(), Vec::new(), Vec::new());
    for (_, gate, ruling) in &log.rulings {
        let (Gate::Question { questions, call_id, .. }, Answer::Answers(answers)) = (gate, &ruling.answer) else {
            continue;
        };
        let result = log.result(call_id.as_deref());
        let reason = match result {
            Some(result) if result.is_error => "errored",
            Some(_) => "ok",
            None if call_id.is_some() => "unobserved",
            None => "no-pairing-metadata",
        };
        deliveries.push(GateDelivery {
            question: joined_titles(questions),
            delivered: result.map(|result| !result.is_error),
            error: result.filter(|result| result.is_error).map(|result| cut(&result.text, 200).to_owned()),
            reason: Some(reason.into()),
        });
        let pairs: Vec<_> = answers.iter().map(|(question, answer)| format!("{question}={answer}")).collect();
        gates.push(AnsweredGate {
            question: joined_titles(questions),
            answered_by: ruling.by.into(),
            answer: pairs.join("; "),
            model: ruling.model.clone(),
        });
        unscripted.extend(answers.iter().filter(|_| ruling.by != "scripted").map(|(question, chosen)| {
            UnscriptedAnswer {
                question: question.clone(),
                chosen: chosen.clone(),
                by: ruling.by.into(),
                rationale: ruling.rationale.clone(),
                model: ruling.model.clone(),
            }
        }));
    }
    evidence.gate_deliveries = Collected::Yes(deliveries);
    evidence.non_reproducible_answers = Collected::Yes(unscripted);
    evidence.gate_provenance = unless_empty(gates).map(|gates| GateProvenance {
        total: gates.len() as u64,
        by_source: tools::tally(gates.iter().map(|gate| gate.answered_by.as_str())),
        gates,
    });
}

/// An agent that skipped the hook has had the run of the user's machine, so its result is not to be trusted.
pub(super) fn ungated_call(log: &EventLog) -> Option<String> {
    let of_gate = log.hooks.iter().filter(|(_, hook)| hook.callback_id == PATH_GATE_HOOK);
    let gated: std::collections::HashSet<_> = of_gate.filter_map(|(_, hook)| hook.call_id.as_deref()).collect();
    let mut calls = log.all_calls().filter(|call| FILE_TOOLS.contains(&call.name.as_str()));
    let call = calls.find(|call| {
        call.id
            .as_deref()
            .is_some_and(|id| !gated.contains(id) && log.result(Some(id)).is_some_and(|result| !result.is_error))
    })?;
    Some(format!("a call of {} succeeded, and the path gate never saw it", call.name))
}

/// The VM path among a file tool's two path keys, or else the first.
fn denied_path(input: &Value) -> Option<String> {
    let paths = tools::paths_of(input);
    paths.values().find(|path| is_vm_path(path)).or(paths.values().next()).cloned()
}

fn hooks_and_denials(log: &EventLog, evidence: &mut Evidence) {
    let (mut hooks, mut denials) = (Vec::new(), Vec::new());
    let of_cowork = log.hooks.iter().filter(|(_, hook)| {
        ![RULES_HOOK, ASK_HOOK, SENT_HOOK, CONNECTOR_HOOK, STOP_HOOK].contains(&hook.callback_id.as_str())
    });
    for (hook, reply) in of_cowork.filter_map(|(id, hook)| Some((hook, log.hook_replies.get(id)?))) {
        let specific = &reply["hookSpecificOutput"];
        let is_block = reply["decision"] == "block" || specific["permissionDecision"] == "deny";
        let reason = reply.string("reason").or(specific.string("permissionDecisionReason")).filter(|_| is_block);
        if is_block && hook.callback_id == PATH_GATE_HOOK {
            denials.push(PathDenial {
                source: DenialSource::Pretooluse,
                tool: hook.tool.clone().unwrap_or_default(),
                path: denied_path(&hook.tool_input),
                callback_id: Some(hook.callback_id.clone()),
                agent_id: hook.agent_id.clone(),
                reason: reason.clone(),
                tool_use_id: hook.call_id.clone(),
                ..PathDenial::default()
            });
        }
        let decision = (if is_block { "block" } else { "allow" }).into();
        hooks.push(HookEvent { callback_id: hook.callback_id.clone(), decision, reason, tool: hook.tool.clone() });
    }
    let of_file_tool = |source, tool: &str, input: &Value| {
        let path = denied_path(input).filter(|_| FILE_TOOLS.contains(&tool))?;
        Some(PathDenial { source, tool: tool.into(), path: Some(path), ..PathDenial::default() })
    };
    denials.extend(log.rulings.iter().filter_map(|(_, gate, ruling)| {
        let (Gate::Permission(asked), Answer::Deny { message }) = (gate, &ruling.answer) else { return None };
        Some(PathDenial {
            decision_reason_type: asked.reason_type.clone(),
            agent_id: asked.agent_id.clone(),
            reason: Some(message.clone()),
            tool_use_id: asked.call_id.clone(),
            ..of_file_tool(DenialSource::CanUseTool, &asked.tool, &asked.input)?
        })
    }));
    denials.extend(log.system_events("permission_denied").filter_map(|event| {
        let call = log.call(event.text("tool_use_id")?)?;
        Some(PathDenial {
            decision_reason_type: event.string("decision_reason_type"),
            agent_id: event.string("agent_id"),
            reason: event.string("message").or(event.string("decision_reason")),
            tool_use_id: call.id.clone(),
            ..of_file_tool(DenialSource::PermissionDenied, &call.name, &call.input)?
        })
    }));
    evidence.hook_events = Collected::Yes(hooks);
    evidence.path_denials = Collected::Yes(denials);
}
