//! A gate is a request that someone has to decide: a question, a permission, a dialog or an elicitation.

use crate::json::{Fields, take};
use crate::tools::ASK_USER;
use indexmap::IndexMap;
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};
use serde_with::skip_serializing_none;

#[derive(Debug, Clone)]
pub enum Gate {
    /// `raw` is echoed in the reply: the agent drops an answer whose questions have lost a field.
    Question {
        questions: Vec<Question>,
        raw: Value,
        call_id: Option<String>,
    },
    Permission(Permission),
    Dialog {
        kind: String,
        payload: Value,
    },
    Elicit {
        server: String,
        prompt: String,
        schema: Value,
    },
}

#[derive(Debug, Clone, Default)]
pub struct Permission {
    pub tool: String,
    pub input: Value,
    pub call_id: Option<String>,
    pub agent_id: Option<String>,
    pub reason_type: Option<String>,
}

#[skip_serializing_none]
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
#[serde(default, rename_all = "camelCase")]
pub struct Question {
    pub question: String,
    pub header: Option<String>,
    pub options: Vec<Choice>,
    pub multi_select: Option<bool>,
}

#[skip_serializing_none]
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct Choice {
    pub label: String,
    pub description: Option<String>,
}

impl Question {
    /// The question, or its header when it has no text.
    pub fn title(&self) -> &str {
        if self.question.is_empty() { self.header.as_deref().unwrap_or_default() } else { &self.question }
    }

    pub fn labels(&self) -> impl Iterator<Item = &str> {
        self.options.iter().map(|option| option.label.as_str())
    }
}

pub fn joined_titles(questions: &[Question]) -> String {
    questions.iter().map(Question::title).collect::<Vec<_>>().join(" / ")
}

#[derive(Debug, Clone, PartialEq)]
pub enum Answer {
    /// By the exact text of each question.
    Answers(IndexMap<String, String>),
    /// The grant stays with us and never goes on the wire.
    Allow {
        updated_input: Option<Value>,
        grant: Grant,
    },
    Deny {
        message: String,
    },
    Dialog {
        is_ok: bool,
        choice: Option<Value>,
    },
    Elicit {
        action: String,
        content: Option<Value>,
    },
}

impl std::fmt::Display for Answer {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        match self {
            Self::Answers(answers) => f.write_str(&answers.values().cloned().collect::<Vec<_>>().join(" / ")),
            Self::Allow { .. } | Self::Dialog { is_ok: true, .. } => f.write_str("allowed"),
            Self::Deny { .. } | Self::Dialog { .. } => f.write_str("denied"),
            Self::Elicit { action, .. } => f.write_str(action),
        }
    }
}

/// An answer, and who gave it.
#[derive(Debug, Clone, PartialEq)]
pub struct Ruling {
    pub answer: Answer,
    pub by: &'static str,
    pub rationale: Option<String>,
    /// The model that chose, if one did.
    pub model: Option<String>,
}

impl Ruling {
    pub fn new(answer: Answer, by: &'static str) -> Self {
        Self { answer, by, rationale: None, model: None }
    }

    #[must_use]
    pub fn because(self, rationale: impl Into<String>) -> Self {
        Self { rationale: Some(rationale.into()), ..self }
    }
}

impl Gate {
    pub fn parse(mut request: Value) -> Result<Self, String> {
        let either = |first, second| request.string(first).or(request.string(second)).unwrap_or_default();
        Ok(match request.text("subtype") {
            Some("can_use_tool") if request["tool_name"] == ASK_USER => {
                let raw = Some(take(&mut take(&mut request, "input"), "questions"))
                    .filter(|raw| !raw.is_null())
                    .unwrap_or(json!([]));
                let questions = Vec::deserialize(&raw)
                    .map_err(|error| format!("the questions of a gate are malformed: {error}"))?;
                Self::Question { questions, raw, call_id: request.string("tool_use_id") }
            }
            Some("can_use_tool") => Self::Permission(Permission {
                tool: request.string("tool_name").unwrap_or_default(),
                input: Some(take(&mut request, "input")).filter(|input| !input.is_null()).unwrap_or(json!({})),
                call_id: request.string("tool_use_id"),
                agent_id: request.string("agent_id"),
                reason_type: request.string("decision_reason_type"),
            }),
            Some("request_user_dialog") => {
                Self::Dialog { kind: either("dialogKind", "dialog_kind"), payload: request["payload"].clone() }
            }
            Some("elicitation" | "side_question") => Self::Elicit {
                server: either("mcp_server_name", "server"),
                prompt: either("message", "prompt"),
                schema: request["requestedSchema"].clone(),
            },
            other => return Err(format!("a control request has the unknown subtype {:?}", other.unwrap_or_default())),
        })
    }

    pub fn kind(&self) -> &'static str {
        match self {
            Self::Question { .. } => "question",
            Self::Permission(_) => "permission",
            Self::Dialog { .. } => "dialog",
            Self::Elicit { .. } => "elicit",
        }
    }

    /// What it is about, in a line.
    pub fn subject(&self) -> String {
        match self {
            Self::Question { questions, .. } => joined_titles(questions),
            Self::Permission(permission) => permission.tool.clone(),
            Self::Dialog { kind, .. } => kind.clone(),
            Self::Elicit { server, prompt, .. } => format!("{server}: {prompt}"),
        }
    }

    /// The call that it belongs to, if it names one.
    pub fn call_id(&self) -> Option<&str> {
        match self {
            Self::Question { call_id, .. } => call_id.as_deref(),
            Self::Permission(permission) => permission.call_id.as_deref(),
            _ => None,
        }
    }

    /// The answer that says no.
    pub fn refusal(&self, message: &str) -> Answer {
        self.read_reply(&json!({"message": message}))
    }

    /// The body of the control response.
    pub fn reply(&self, answer: &Answer) -> Value {
        let with = |mut body: Value, key: &str, extra: &Option<Value>| {
            if let Some(extra) = extra {
                body[key] = extra.clone();
            }
            body
        };
        let original = match self {
            Self::Question { raw, .. } => raw,
            Self::Permission(permission) => &permission.input,
            _ => &Value::Null,
        };
        match answer {
            Answer::Answers(answers) => {
                json!({"behavior": "allow", "updatedInput": {"questions": original, "answers": answers}})
            }
            Answer::Allow { updated_input, .. } => {
                json!({"behavior": "allow", "updatedInput": updated_input.as_ref().unwrap_or(original)})
            }
            Answer::Deny { message } => json!({"behavior": "deny", "message": message}),
            Answer::Dialog { is_ok, choice } => {
                with(json!({"behavior": if *is_ok { "ok" } else { "cancelled" }}), "choice", choice)
            }
            Answer::Elicit { action, content } => with(json!({"action": action}), "content", content),
        }
    }

    /// The inverse of [`Gate::reply`]. Anything that it loses shows when the answer is encoded again.
    pub fn read_reply(&self, body: &Value) -> Answer {
        let is = |behavior: &str| body["behavior"] == behavior;
        match self {
            Self::Question { .. } if is("allow") => {
                let pairs = body["updatedInput"]["answers"].as_object().into_iter().flatten();
                let text = |answer: &Value| answer.as_str().map_or_else(|| answer.to_string(), str::to_owned);
                Answer::Answers(pairs.map(|(question, answer)| (question.clone(), text(answer))).collect())
            }
            Self::Permission(_) if is("allow") => {
                Answer::Allow { updated_input: body.get("updatedInput").cloned(), grant: Grant::Once }
            }
            Self::Question { .. } | Self::Permission(_) => {
                Answer::Deny { message: body.string("message").unwrap_or("denied".into()) }
            }
            Self::Dialog { .. } => Answer::Dialog { is_ok: is("ok"), choice: body.get("choice").cloned() },
            Self::Elicit { .. } => {
                let action =
                    body.text("action").filter(|action| ["accept", "cancel"].contains(action)).unwrap_or("decline");
                Answer::Elicit { action: action.to_owned(), content: body.get("content").cloned() }
            }
        }
    }
}

/// The rationale by which the verdict knows that a tool was allowed with no rule.
pub const AUTO_ALLOWED: &str = "allow-unscripted (cowork parity)";
pub const FETCH_REFUSED: &str = "Web fetch was not allowed.";
pub const WEB_FETCH_PREFIX: &str = "webfetch:";

/// How far a web-fetch approval reaches.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Grant {
    #[default]
    Once,
    Domain,
}
