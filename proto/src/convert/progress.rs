use crate::v1;
use crate::v1::{activity, gate};
use cowork_types::views::progress::{Activity, ActivityKind, ParkedGate};
use cowork_types::views::status::Live;

impl From<&v1::RunStatus> for Live {
    fn from(run: &v1::RunStatus) -> Self {
        Self {
            run_id: run.run_id.clone(),
            phase: run.state().as_str_name().trim_start_matches("STATE_").to_lowercase(),
            open_gates: run.open_gates.clone(),
            project: run.project.clone(),
            run_dir: Some(run.run_dir.clone()).filter(|dir| !dir.is_empty()),
            error: run.failure.as_ref().map(|failure| failure.message.clone()),
            has_ended: run.has_ended(),
        }
    }
}

impl v1::Activity {
    /// `None` for a kind that this build does not know.
    pub fn view(&self) -> Option<Activity<'_>> {
        let kind = match self.kind() {
            activity::Kind::Unspecified => return None,
            activity::Kind::Text => ActivityKind::Text,
            activity::Kind::Thinking => ActivityKind::Thinking,
            activity::Kind::ToolCall => ActivityKind::ToolCall,
            activity::Kind::ToolResult => ActivityKind::ToolResult,
            activity::Kind::ToolError => ActivityKind::ToolError,
            activity::Kind::Decision => ActivityKind::Decision,
            activity::Kind::EgressDenied => ActivityKind::EgressDenied,
        };
        Some(Activity { kind, subject: &self.subject, detail: &self.detail, is_nested: self.nested })
    }
}

impl v1::Gate {
    /// `None` for a kind that this build does not know.
    pub fn view(&self) -> Option<ParkedGate<'_>> {
        let (subject, questions) = match self.kind.as_ref()? {
            gate::Kind::Questions(gate::Questions { questions }) => {
                let titles = questions.iter().map(|it| if it.question.is_empty() { &*it.header } else { &it.question });
                (Vec::from_iter(titles).join(" / "), &questions[..])
            }
            gate::Kind::Permission(permission) => (permission.tool.clone(), &[][..]),
            gate::Kind::Dialog(dialog) => (dialog.kind.clone(), &[][..]),
            gate::Kind::Elicitation(asked) => (format!("{}: {}", asked.server, asked.prompt), &[][..]),
        };
        let labels = questions.iter().flat_map(|question| &question.options).map(|option| option.label.as_str());
        Some(ParkedGate {
            run_id: &self.run_id,
            number: self.number,
            subject,
            options: if questions.is_empty() {
                self.options.iter().map(String::as_str).collect()
            } else {
                labels.collect()
            },
            has_several_questions: questions.len() > 1,
        })
    }
}
