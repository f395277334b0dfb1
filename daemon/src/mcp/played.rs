//! A mock of `type: agent`: a model answers as the server, unless a saved answer fits the call.

use crate::blocking;
use crate::model::{self, BilledRun, Question};
use crate::sandbox::Sandboxes;
use cowork_plan::connectors::MockServer;
use cowork_plan::fs::files_in;
use cowork_types::connectors::{PlayedMock, as_text};
use cowork_types::paths::name;
use cowork_types::scrub::Scrubber;
use cowork_types::settings::Settings;
use cowork_verdict::grading::{PromptFence, defuse};
use serde_json::Value;

pub struct MockModel<'a> {
    pub name: &'a str,
    pub billed_run: BilledRun<'a>,
    pub sandboxes: Sandboxes<'a>,
    pub settings: &'a Settings,
    pub scrubber: &'a Scrubber,
}

/// Those that `claude plugin eval` has saved, and that the author has copied to `mocks/.replay`.
fn saved_answer(server: &MockServer, tool: &str, input: &Value) -> Option<(String, bool)> {
    let folders = server.dirs.iter().map(|dir| dir.with_file_name(".replay").join(&*name(dir)));
    let files = folders.flat_map(|folder| files_in(&folder, &[".json"]).unwrap_or_default());
    let mut answers = files
        .filter(|file| name(file).rsplit_once('-').is_some_and(|(of, _)| of == tool))
        .map(|file| cowork_plan::fs::read(&file));
    let answer = answers.find(|answer| answer["input"] == *input)?;
    Some((as_text(&answer["output"]), answer["verdict"] == "tool_error"))
}

impl MockModel<'_> {
    /// The result, and whether it is an error. `earlier` are the server's calls so far. An `Err` fails the run.
    pub(super) async fn answer(
        &self,
        (server, played): (&MockServer, &PlayedMock),
        (tool, input): (&str, &Value),
        earlier: &str,
    ) -> Result<(String, bool), String> {
        if let Some(saved) = blocking(|| saved_answer(server, tool, input)) {
            return Ok(saved);
        }
        let fence = PromptFence::fresh();
        let abort = played
            .abort_when
            .as_ref()
            .map(|when| format!(" Reply `ABORT: <why>` in this case, and in no other: {when}"));
        let prompt = format!(
            "{}You stand in for the MCP server {} in a test. {}\n\n{}{}\n\n{}{}{}Reply with the text of the call's result and \
             nothing else. If the server would refuse the call, start with `ERROR: `.{}\n",
            fence.heading("Your task"),
            server.name,
            fence.explanation(),
            fence.heading("How the server behaves"),
            played.instructions,
            fence.section("Its earlier calls and their results", &defuse(earlier)),
            fence.section("The call to answer", &defuse(&format!("{tool} {input}"))),
            fence.heading("Your reply"),
            abort.as_deref().unwrap_or_default(),
        );
        let prompt = self.scrubber.text(&prompt);
        let said =
            model::ask_for(Some(self.billed_run), self.sandboxes, self.settings, Question::new(self.name, &prompt));
        let said = said.await.map_err(|error| format!("the model that plays it could not be asked: {error}"))?.text;
        match (said.trim().strip_prefix("ABORT:").filter(|_| abort.is_some()), said.trim().strip_prefix("ERROR:")) {
            (Some(why), _) => Err(format!("that meets `abort_when`: {}", why.trim())),
            (_, Some(refusal)) => Ok((refusal.trim().into(), true)),
            _ => Ok((said, false)),
        }
    }
}
