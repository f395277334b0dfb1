//! The mode `critique`: a task turn, a reflection turn, and two passes of an evaluator. The evaluator reads what a skill
//! says beside what a run of it did, and each of its findings must quote that evidence.

mod corpus;
mod items;
mod package;
mod prompts;
mod report;
mod turns;

use super::batch;
use super::job::Job;
use crate::model;
use corpus::Corpus;
use cowork_proto::v1::job_event::Event;
use cowork_store::suite::spending::Planned;
use cowork_types::settings::Var;
use cowork_types::{Error, Result};
use cowork_verdict::grading::DEFAULT_MODEL;
use items::Findings;
use package::Package;
use report::Report;

async fn evaluate(job: &Job, model: &str, package: &Package, corpus: &Corpus, report: &mut Report) -> Result<()> {
    for is_blind in [true, false] {
        let prompt = match &report.self_report {
            _ if is_blind => prompts::first(package),
            Some(self_report) => prompts::second(package, &report.passes[0].1.items, self_report),
            None => break,
        };
        let pass = report.passes.len() + 1;
        job.emit(Event::Phase(format!("evaluator, pass {pass}")));
        let said = model::ask(job.daemon.sandboxes(), &job.settings, model, &prompt).await?;
        let findings = match report.passes.first() {
            Some((first, _)) if first.model != said.model => Err("it is from another model than the first"),
            _ => Findings::read(&said.text, package, is_blind, corpus.status == "readable"),
        };
        let problem = findings
            .as_ref()
            .err()
            .map(|why| Error::runtime(format!("the reply of pass {pass} cannot be used: {why}")));
        report.passes.push((said, findings.unwrap_or_default()));
        problem.map_or(Ok(()), Err)?;
    }
    Ok(())
}

pub async fn run(job: &Job) -> Result<bool> {
    let settings = &job.settings;
    let options = job.request.critique.as_ref().ok_or_else(|| Error::usage("a critique needs `critique.folder`"))?;
    let Ok([file]) = <[_; 1]>::try_from(batch::scenarios(job)?) else {
        return Err(Error::usage("a critique grades one scenario"));
    };
    let corpus = Corpus::read(&settings.absolute(options.folder.as_ref()), options.skill.as_deref(), settings)?;
    let turns = turns::Turns::new(job, file)?;
    let mut report = turns.report(&options.folder, &corpus);
    job.begin(&Planned { runs: 2, paid_runs: 2, ..Planned::default() });

    if let Some(package) = turns.take(&corpus, &mut report).await? {
        let model = options.evaluator_model.as_deref().or(settings.get(Var::EvaluatorModel)).unwrap_or(DEFAULT_MODEL);
        let evaluated = job.work.cancel.run_until_cancelled(evaluate(job, model, &package, &corpus, &mut report)).await;
        report.evaluator_error = evaluated.and_then(Result::err).map(|error| error.message);
    }
    if job.is_cancelled() {
        return Err(Error::cancelled());
    }
    let critique = report.store(settings, &job.scrubber)?;
    let is_complete = critique.failure.is_none();
    job.update(|job| job.critique = Some(critique.into()));
    Ok(is_complete)
}
