//! Desktop looks up a typed `/command` before the agent sees it, and refuses some that the agent would take.

use crate::catalog::Catalog;
use cowork_types::scenario::Scenario;
use cowork_types::tools::command_in;
use cowork_types::{Error, Result};

pub(crate) fn refuse(scenario: &Scenario, catalog: &Catalog) -> Result<()> {
    let messages = [&*scenario.prompt].into_iter().chain(scenario.follow_ups.iter().map(|text| &**text));
    messages.filter_map(command_in).try_for_each(|typed| refuse_command(typed, scenario, catalog))
}

fn refuse_command(typed: &str, scenario: &Scenario, catalog: &Catalog) -> Result<()> {
    let meant = catalog.meant_by(typed);
    let Some((id, (plugin, _))) = meant.and_then(|id| Some((id, id.split_once(':')?))) else { return Ok(()) };
    let refusal = |why: String| Error::usage(format!("{}: Cowork refuses the prompt's /{typed}, {why}", scenario.name));
    if catalog.plugins.iter().filter(|other| other.name == plugin).count() > 1 {
        Err(refusal(format!("because the plugin {plugin} is installed twice"))
            .hint("Leave one copy out of the session."))
    } else if id != typed && plugin != typed {
        Err(refusal(format!("because its plugin, {plugin}, has another name")).hint(format!("Write /{id}.")))
    } else {
        Ok(())
    }
}
