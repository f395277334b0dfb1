//! What the driver does on hearing an event, so that the log holds all that the verdict needs.

use super::drive::{Driver, Exchange, Halt};
use cowork_core::agent::event::Event;
use cowork_core::json::Fields;

impl Driver<'_, '_> {
    pub(super) fn inquire(&mut self, _: &Exchange, event: &Event) -> Result<(), Halt> {
        if let (Event::System { subtype, data }, Some(script)) = (event, self.run.gateway.scripted())
            && let Some((agent, call)) = data.text("task_id").zip(data.text("tool_use_id"))
            && subtype == "task_started"
        {
            script.bind(agent, call);
        }
        Ok(())
    }
}
