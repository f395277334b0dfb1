//! `cowork run`

use super::dry_run;
use crate::batch::{self, Member, Work, matrix, spread};
use crate::flags::{LiveArgs, ReportArgs};
use crate::output::Exit;
use crate::watcher::Watcher;
use crate::{Context, connection, spending};
use cowork_plan::matrix::Axes;
use cowork_plan::scenario_file::ScenarioFile;
use cowork_plan::{Plan, targets};
use cowork_sdk::v1;
use cowork_types::{Error, Note, Result};
use std::path::{Path, PathBuf};

#[derive(clap::Args)]
#[command(mut_arg("decider_llm", |arg| arg.hide(true)), mut_arg("intent", |arg| arg.hide(true)))]
pub struct Args {
    /// A scenario file, or a folder with *.yaml and *.yml files in it or in its subfolders
    #[arg(value_name = "SCENARIO|DIR")]
    target: PathBuf,
    /// Print the launch plan, and start nothing
    #[arg(long, conflicts_with = "report_files")]
    dry_run: bool,
    #[command(flatten)]
    live: LiveArgs,
    /// Print each run's id once it has started or is queued, and leave it to the daemon
    #[arg(long, conflicts_with_all = ["dry_run", "repeat", "decider_cmd", "decider_dir", "report_files"])]
    detach: bool,
    /// Leave out every skill and plugin, as a control
    #[arg(long)]
    ablate_skill: bool,
    #[command(flatten)]
    report: ReportArgs,
    #[command(flatten)]
    spending: spending::Args,
    #[command(flatten)]
    batch: batch::Args,
    #[command(flatten)]
    spread: spread::Args,
    #[command(flatten)]
    matrix: matrix::Args,
    /// No effect: every run dir is kept
    #[arg(long)]
    keep: bool,
    #[command(flatten)]
    pub files: crate::report::Files,
}

pub fn run(context: &Context, args: &Args) -> Result<Exit> {
    let context = args.report.context(context);
    args.live.refuse_prompt()?;
    if args.live.decider.decider_llm {
        return Err(Error::usage("`run` takes no --decider-llm").hint("Write `on_unanswered: llm` in the scenario."));
    }
    let jobs = usize::from(args.spread.jobs.or(args.matrix.concurrency).unwrap_or(1));
    if jobs > 1 && args.live.decider.has_channel() {
        return Err(
            Error::usage("--decider-cmd and --decider-dir serve one run at a time").hint("Use `--on-unanswered wait`.")
        );
    }
    let decider = if args.dry_run { None } else { args.live.open_decider(&context)? };
    let files = args.spread.own_share(load(&context, &args.target)?)?;
    let grid = args.matrix.load(&context.settings, &context.output)?;
    let cases: Vec<_> = match (&grid, files.as_slice()) {
        (None, _) => files.iter().map(|file| (file, Axes::default())).collect(),
        (Some(grid), [file]) => grid.cells.iter().map(|axes| (file, axes.clone())).collect(),
        _ => {
            return Err(Error::usage(format!(
                "--matrix takes one scenario, and {} holds {}",
                args.target.display(),
                files.len()
            )));
        }
    };
    let times = cases.len() / files.len() * args.batch.repeat.unwrap_or(1) as usize;
    let planned = spending::Planned::new(&args.target, &files, times);
    if args.dry_run {
        planned.announce(&context);
        let plans = cases.iter().map(|(file, axes)| args.resolve(&context, file, axes).flatten());
        return dry_run::show(&context, &plans.collect::<Result<Vec<_>>>()?);
    }
    args.spending.confirm(&context, &planned)?;
    let members = cases.iter().map(|(file, axes)| args.member(&context, file, axes, grid.is_some(), cases.len() == 1));
    let members = members.collect::<Result<Vec<_>>>()?;
    if args.keep {
        context.output.note(&Note::Notice("--keep has no effect: every run dir is kept".into()));
    }
    args.batch.check(&context, &args.live.decider, files.iter().map(|file| &file.scenario))?;
    connection::block_on(async {
        let watcher = Watcher::connect(&context, &args.live.view, decider.as_ref(), args.report.is_compact()).await?;
        match args.detach {
            true => args.batch.detach(&context, &watcher, members).await,
            false => args.batch.run(&context, &watcher, Work { members, jobs, grid }).await,
        }
    })
}

impl Args {
    /// The outer error is one of the matrix, and the inner one of this scenario or cell alone.
    fn resolve(&self, context: &Context, file: &ScenarioFile, axes: &Axes) -> Result<Result<Plan>> {
        let (mut file, mut overrides) = (file.clone(), self.live.overrides(self.ablate_skill));
        axes.variant.apply(&mut file, &context.settings)?;
        file.session(&context.settings)?;
        overrides.model = axes.model.clone().or(overrides.model);
        Ok(Plan::resolve(&file, &overrides, &context.settings))
    }

    /// The daemon resolves each one again. This is so that a fault in the last is met before the first spends anything.
    fn member(
        &self,
        context: &Context,
        file: &ScenarioFile,
        axes: &Axes,
        is_cell: bool,
        is_alone: bool,
    ) -> Result<Member> {
        let scenario = file.scenario.name.clone();
        match (is_cell || !is_alone).then(|| self.resolve(context, file, axes)).transpose()? {
            Some(Ok(plan)) => plan.check_credential(&context.settings)?,
            Some(Err(error)) if is_cell => {
                context.output.note(&Note::Warning(format!("a cell cannot run, and will fail: {error}")));
                return Ok(Member { scenario, request: Err(error) });
            }
            resolved => drop(resolved.transpose()?),
        }
        let request = self.live.request(context, &file.document.file)?;
        let request = v1::RunRequest {
            label: self.report.label.clone(),
            ablate_skill: self.ablate_skill,
            model: axes.model.clone().or(request.model),
            baseline: axes.variant.baseline.clone(),
            plugin_dir: axes.variant.skill_dir.clone(),
            ..request
        };
        Ok(Member { scenario, request: Ok(request) })
    }
}

fn load(context: &Context, target: &Path) -> Result<Vec<ScenarioFile>> {
    let found = targets::scenarios(target, &context.settings)?;
    context.output.notes(&found.notes());
    if found.scenarios.is_empty() {
        return Err(Error::usage(format!("{} holds no scenario", target.display())).hint("A scenario has a `prompt:`."));
    }
    let files = found.scenarios.into_iter().map(|(_, loaded)| loaded).collect::<Result<Vec<_>>>()?;
    let mut names = std::collections::HashMap::new();
    for ScenarioFile { scenario, document, .. } in &files {
        if let Some(other) = names.insert(&scenario.name, &document.file) {
            context.output.note(&Note::Warning(format!(
                "{} and {} are both called {}, so `stats` and `prune` take them for one; give one a `name:`",
                other.display(),
                document.file.display(),
                scenario.name
            )));
        }
    }
    Ok(files)
}
