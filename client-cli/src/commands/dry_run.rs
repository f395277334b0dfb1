//! `cowork run --dry-run`: the plan, with every path resolved.

use crate::Context;
use crate::output::Exit;
use crate::views::write_lines;
use cowork_plan::Plan;
use cowork_report::batch;
use cowork_report::text::Style;
use cowork_report::views::dry_run::text;
use cowork_types::Result;
use cowork_types::job::NotRun;
use cowork_types::json::to_value;
use cowork_types::views::dry_run::DryRun;

pub fn show(Context { output, settings, .. }: &Context, plans: &[Plan], not_run: &[NotRun]) -> Result<Exit> {
    let plans = plans.iter().map(|plan| output.with_notes(|notes| plan.preview(settings, notes)));
    let dry_run = DryRun::new(plans.collect());
    let not_run = Vec::from_iter(not_run.iter().map(|test| test.scrubbed(&output.scrubber)));
    if output.is_json {
        let mut payload = to_value(dry_run);
        output.scrubber.value(&mut payload);
        if !not_run.is_empty() {
            payload["notRun"] = to_value(not_run);
        }
        output.envelope(true, payload);
    } else {
        write_lines(&text(&dry_run, &output.scrubber));
        write_lines(&Vec::from_iter(not_run.iter().map(|test| batch::not_run(Style::default(), test))));
    }
    Ok(Exit::OK)
}
