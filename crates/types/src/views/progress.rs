//! What a person is shown while a run goes on.

#[derive(Debug)]
pub struct Activity<'a> {
    pub kind: ActivityKind,
    pub subject: &'a str,
    pub detail: &'a str,
    /// It happened inside a sub-agent or a forked skill.
    pub is_nested: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum ActivityKind {
    Text,
    Thinking,
    ToolCall,
    ToolResult,
    ToolError,
    Decision,
    EgressDenied,
}

/// A gate that waits for `cowork answer`.
#[derive(Debug)]
pub struct ParkedGate<'a> {
    pub run_id: &'a str,
    pub number: u32,
    pub subject: String,
    pub options: Vec<&'a str>,
    pub has_several_questions: bool,
}
