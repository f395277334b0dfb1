//! How a run ended, and whether that says anything of the skill.

use super::event_log::EventLog;
use cowork_types::evidence::Evidence;
use cowork_types::evidence::ending::{Ending, Interruption, Mishap, is_out_of_credit};
use cowork_types::evidence::records::{ErrorKind, ErrorSource, RunOutcome};
use cowork_types::json::{Fields, is_truthy};
use cowork_types::pattern;
use cowork_types::text::excerpt;
use serde_json::Value;

pub(super) fn settle(log: &EventLog, ending: Option<Ending>, evidence: &mut Evidence) {
    let result = log.last_result.as_ref();
    let failed_result = result.filter(|result| is_truthy(&result["is_error"]));
    let (source, kind, message) = match (ending, failed_result) {
        (Some(Ending::NotStarted(why)), _) => {
            (Some(ErrorSource::Spawn), ErrorKind::Agent, format!("the agent did not start: {why}"))
        }
        (Some(Ending::Protocol(why)), _) => (Some(ErrorSource::Protocol), ErrorKind::Agent, why),
        (Some(Ending::TimedOut { after_ms }), _) => (
            Some(ErrorSource::Timeout),
            ErrorKind::Agent,
            format!("the agent was killed at the time-out of {after_ms} ms"),
        ),
        (Some(Ending::Stopped(why)), _) => (None, ErrorKind::Agent, why),
        (Some(Ending::Limit(Interruption { mishap, why })), _) => {
            evidence.mishap = Some(mishap);
            ((mishap != Mishap::ResourceLimit).then_some(ErrorSource::Timeout), ErrorKind::Agent, why)
        }
        (Some(Ending::After(Interruption { mishap, why }, then)), _) => {
            settle(log, then.map(|then| *then), evidence);
            (evidence.result, evidence.mishap) = (RunOutcome::Error, Some(mishap));
            let then = evidence.error_message.take().map(|then| format!("; then: {then}")).unwrap_or_default();
            let kind = evidence.result_error_kind.unwrap_or(ErrorKind::Transport);
            (evidence.error_source.or(Some(ErrorSource::Agent)), kind, why + &then)
        }
        (_, Some(result)) => {
            let errors = result.list("errors").iter().filter_map(Value::as_str);
            let text = result
                .text("subtype")
                .filter(|name| *name != "success")
                .into_iter()
                .chain(result.text("result"))
                .chain(errors);
            let text = text.collect::<Vec<_>>().join(" ");
            (Some(ErrorSource::Result), classify(&text, result["api_error_status"].as_u64()), excerpt(&text, 600))
        }
        (Some(Ending::Exited { how, stderr_tail }), None) => {
            let kind =
                if result.is_some() && is_transport(&stderr_tail) { ErrorKind::Transport } else { ErrorKind::Agent };
            let said = if stderr_tail.trim().is_empty() {
                String::new()
            } else {
                format!(": {}", excerpt(&stderr_tail, 2000))
            };
            (Some(ErrorSource::Exit), kind, format!("the agent ended {how}{said}"))
        }
        (None, None) if result.is_some() => {
            evidence.result = RunOutcome::Success;
            return;
        }
        (None, None) => (Some(ErrorSource::NoResult), ErrorKind::Agent, "the agent stopped without a result".into()),
    };
    (evidence.error_source, evidence.result_error_kind, evidence.error_message) = (source, Some(kind), Some(message));
}

pub(super) fn mishap(log: &EventLog, evidence: &Evidence) -> Option<Mishap> {
    if evidence.mishap.is_some() {
        return evidence.mishap;
    }
    let status = log.last_result.as_ref().and_then(|result| result["api_error_status"].as_u64());
    let why = evidence.error_message.as_deref().unwrap_or_default();
    let is_broken_off = pattern!(
        "API Error: (Unable to connect|Connection|Request timed out|.*(mid-response|malformed response|[Oo]verloaded))"
    );
    match (evidence.error_source?, evidence.result_error_kind?, status) {
        (ErrorSource::Timeout, ..) => Some(Mishap::Timeout),
        (ErrorSource::Result, ..) if let Some(mishap) = Mishap::of_refusal(status, why) => Some(mishap),
        (_, ErrorKind::UsageLimit, _) | (_, _, Some(429)) => Some(Mishap::RateLimit),
        // A request that the model refuses, such as one that is too long, is the run's own doing.
        (ErrorSource::Result, ErrorKind::Agent, None | Some(400 | 413)) if !is_broken_off.is_match(why) => None,
        _ => Some(Mishap::Infrastructure),
    }
}

fn is_transport(text: &str) -> bool {
    pattern!("(?i)connection closed|ECONNRESET|socket hang up|fetch failed").is_match(text)
}

fn classify(text: &str, status: Option<u64>) -> ErrorKind {
    let is_passing = pattern!("(?i)rate limit|overloaded|try again").is_match(text);
    let names_quota = pattern!(concat!(
        r"(?i)you['’]?ve (hit your|reached your|used)[^.]*limit|you['’]?re out of usage|your org is out of usage",
        r"|(out of|requires) usage credits|this service is disabled for your org|your seat type doesn['’]?t include"
    ));
    if status.is_none_or(|status| status == 429) && !is_passing && names_quota.is_match(text) {
        ErrorKind::UsageLimit
    } else if is_transport(text) {
        ErrorKind::Transport
    } else {
        ErrorKind::Agent
    }
}

pub fn is_spent_quota(text: &str) -> bool {
    classify(text, None) == ErrorKind::UsageLimit || is_out_of_credit(text)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refusal_is_a_mishap_unless_the_request_is_at_fault() {
        for (status, text, mishap) in [
            (400, "Your credit balance is too low to access the Anthropic API.", Some(Mishap::NoCredit)),
            (
                400,
                "Claude Code 2.1.9 does not support this model; version 2.2.0 or newer is required",
                Some(Mishap::AgentTooOld),
            ),
            (400, "You have reached your specified API usage limits.", Some(Mishap::RateLimit)),
            (529, "Overloaded", Some(Mishap::Infrastructure)),
            (400, "prompt is too long", None),
            (404, "model: no-such", None),
        ] {
            assert_eq!(Mishap::of_refusal(Some(status), text), mishap, "{text}");
        }
    }

    #[test]
    fn a_spent_quota_is_told_from_a_busy_server() {
        for (text, status, kind) in [
            ("You've hit your weekly limit", Some(429), ErrorKind::UsageLimit),
            ("Youre out of usage", None, ErrorKind::UsageLimit),
            ("You've hit your rate limit", Some(429), ErrorKind::Agent),
            ("You've used it. The limit is near", Some(429), ErrorKind::Agent),
            ("You've hit your limit", Some(500), ErrorKind::Agent),
            ("API Error: Socket hang up", None, ErrorKind::Transport),
        ] {
            assert_eq!(classify(text, status), kind, "{text}");
        }
    }
}
