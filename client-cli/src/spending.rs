//! Says how many of a command's runs will spend, and starts none from a subfolder without the user's say.

use crate::Context;
use cowork_plan::scenario_file::ScenarioFile;
use cowork_plan::targets::is_in_subfolder;
use cowork_report::text::line;
use cowork_types::assertions::Tag;
use cowork_types::assertions::has_tag;
use cowork_types::scenario::Scenario;
use cowork_types::settings::Var;
use cowork_types::text::listing;
use cowork_types::tier::OnUnanswered;
use cowork_types::{Error, Result};
use std::io::IsTerminal;
use std::path::Path;

#[derive(clap::Args)]
#[group(id = "spending")]
pub struct Args {
    /// Also start the scenarios in subfolders that call a real model
    #[arg(long, short)]
    yes: bool,
}

/// A script stands in for the agent's model, and not for the judge or the decider.
pub fn spends(scenario: &Scenario) -> bool {
    scenario.model_script.is_none()
        || scenario.on_unanswered == Some(OnUnanswered::Llm)
        || has_tag(&scenario.assert, Tag::Judged)
}

/// What a command is about to start.
pub struct Planned {
    total: usize,
    paid: usize,
    /// The paid scenarios that the user has not named, by their file or its own folder.
    unnamed: Vec<String>,
    is_folder: bool,
}

impl Planned {
    /// Each of `files`, which were found in `target`, is to run `times` times.
    pub fn new<'a>(target: &Path, files: impl IntoIterator<Item = &'a ScenarioFile>, times: usize) -> Self {
        Self::found_at(target, files.into_iter().map(|file| (&*file.document.file, spends(&file.scenario))), times)
    }

    /// Takes the path by which each was found, such as its cassette's, and whether it spends.
    pub fn found_at<'a>(target: &Path, files: impl IntoIterator<Item = (&'a Path, bool)>, times: usize) -> Self {
        let mut planned = Self { total: 0, paid: 0, unnamed: Vec::new(), is_folder: target.is_dir() };
        for (file, is_paid) in files {
            planned.total += times;
            planned.paid += if is_paid { times } else { 0 };
            planned.unnamed.extend((is_paid && is_in_subfolder(file, target)).then(|| file.display().to_string()));
        }
        planned
    }

    pub fn announce(&self, context: &Context) {
        let (output, Self { total, paid, .. }) = (&context.output, self);
        if (self.is_folder || *total > 1) && (*paid > 0 || !output.is_json) {
            output.say(&format!("{paid} of {total} run(s) will spend on a real model"));
        }
    }
}

impl Args {
    /// Announces the runs. Then it asks, if it must and can, and otherwise refuses them all.
    pub fn confirm(&self, context: &Context, planned: &Planned) -> Result<()> {
        planned.announce(context);
        if self.yes || planned.unnamed.is_empty() {
            return Ok(());
        }
        let found = format!(
            "{} scenario(s) that spend were found only in a subfolder: {}",
            planned.unnamed.len(),
            listing(&planned.unnamed)
        );
        let is_attended = std::io::stdin().is_terminal() && std::io::stderr().is_terminal();
        if is_attended && context.settings.get(Var::Ci).is_none() {
            context.output.say(&format!("{}\nStart them? [y/N]", line(&found)));
            let mut typed = String::new();
            if std::io::stdin().read_line(&mut typed).is_ok() && ["y", "yes"].contains(&&*typed.trim().to_lowercase()) {
                return Ok(());
            }
        }
        Err(Error::usage(format!("nothing was started, since {found}"))
            .hint("Pass --yes to start them too, or name their folder or file."))
    }
}
