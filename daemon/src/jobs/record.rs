//! The mode `record`: each scenario is run, and a cassette is made of it.

use super::job::{Job, in_order, not_started};
use cowork_plan::scenario_file::ScenarioFile;
use cowork_proto::v1;
use cowork_proto::v1::run_request::Purpose;
use cowork_store::run_dir::RunDir;
use cowork_store::run_dir::results::latest_result;
use cowork_store::suite::recording::{Member, Recorder, spends};
use cowork_types::job::TestResult;
use cowork_types::paths::name;
use cowork_types::{Error, Result};
use std::cell::Cell;

pub async fn run(job: &Job) -> Result<bool> {
    let (settings, spent_usd) = (&job.settings, Cell::new(0.0));
    let shorten = |error| settings.shorten_error(error);
    let recorder =
        job.noting(|notes| Recorder::new(&job.targets(), (&job.request).into(), settings, notes)).map_err(shorten)?;
    let batch = &recorder.batch;
    batch.duplicates().next().map_or(Ok(()), |(_, error)| Err(shorten(error)))?;
    job.require_consent(&recorder.planned).and_then(|()| recorder.require_model_access())?;
    job.begin(&recorder.planned);

    let skeleton = |index, name: String, file| TestResult { index, group: index, name, file, ..TestResult::default() };
    for (index, (file, error)) in batch.broken.iter().enumerate() {
        job.report(&TestResult {
            error: Some(shorten(error.clone())),
            ..skeleton(index, name(file).into(), file.clone())
        });
    }
    let one = async |(member, index): (&Member, usize)| {
        let ScenarioFile { scenario, document, .. } = &member.file;
        let has_both = batch.members.iter().filter(|other| other.file.document.file == document.file).count() > 1;
        let test = skeleton(index, scenario.name.clone(), settings.shown(&document.file));
        let test = TestResult { lane: has_both.then(|| scenario.lane()), ..test };
        let mut test =
            if job.is_cancelled() { not_started(test) } else { record(job, &recorder, member, test, &spent_usd).await };
        test.ends_job = !recorder.is_batch && test.error.is_some();
        job.report(&test);
        test.error
    };
    let errors = in_order(batch.members.iter().zip(batch.broken.len()..).map(one), job.concurrency()).await;
    match errors.into_iter().flatten().next() {
        Some(error) if !recorder.is_batch => Err(error),
        _ if job.is_cancelled() => Err(Error::cancelled()),
        error => Ok(error.is_none() && batch.broken.is_empty()),
    }
}

async fn record(
    job: &Job,
    recorder: &Recorder<'_>,
    member: &Member,
    test: TestResult,
    spent_usd: &Cell<f64>,
) -> TestResult {
    let left_usd = recorder.options.budget_usd.map(|cap| cap - spent_usd.get());
    let policy = match left_usd.is_some_and(|usd| usd <= 0.0) && spends(&recorder.options, member) {
        true => Err(Error::runtime(format!("{} is not recorded: the budget is spent", test.name))
            .hint("Raise --max-budget-usd.")),
        false => job.noting(|notes| recorder.prepare(member, notes)),
    };
    let policy = match policy {
        Ok(policy) => policy,
        Err(error) => return TestResult { error: Some(job.settings.shorten_error(error)), ..test },
    };
    let request = v1::RunRequest {
        scenario_text: member.embedded.clone(),
        max_budget_usd: left_usd.map(|usd| usd.max(f64::MIN_POSITIVE)),
        lane: Some(member.file.scenario.lane().to_string()),
        purpose: Purpose::Record.into(),
        ..job.template()
    };
    let mut test = match member.kept.as_ref().map(|dir| latest_result(&RunDir(dir.clone()))) {
        Some(kept) => TestResult { error: kept.as_ref().err().cloned(), result: kept.ok(), ..test },
        None => job.attempt(test, request).await,
    };
    let paid = test.result.as_ref().filter(|_| member.kept.is_none()).and_then(|result| result.evidence.cost_usd());
    spent_usd.update(|spent| spent + paid.unwrap_or_default());
    let mut notes = Vec::new();
    if let Some(result) = test.completed() {
        match recorder.save(member, result, &policy, &mut notes).map_err(|it| job.settings.shorten_error(it)) {
            Ok(cassette) => test.cassette = Some(cassette),
            Err(error) => {
                test.error =
                    Some(Error { message: format!("{error} (the run is kept in {})", result.out_dir), ..error })
            }
        }
    }
    TestResult { notes, ..test }
}
