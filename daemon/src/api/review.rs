//! The `Review` service.

use super::Api;
use super::unary::{Reply, for_caller, wire_notes};
use cowork_analyze::writeback;
use cowork_plan::scenario_file::ScenarioFile;
use cowork_proto::v1;
use cowork_proto::v1::trace_request::View;
use cowork_proto::v1::verify_run_response::AnswerCoverage;
use cowork_store::cassette::{Cassette, verify};
use cowork_store::review::{Recording, inspect, trace};
use cowork_store::run_dir::host_loop_places;
use cowork_store::verify_run::{self, KeptRun};
use cowork_store::{diff, locate};
use cowork_types::scrub::Scrubber;
use cowork_types::settings::Settings;
use cowork_types::views::cassettes::Coverage;
use cowork_types::{Error, Note, Result};
use tonic::Request;

#[tonic::async_trait]
impl v1::review_server::Review for Api {
    async fn trace(&self, request: Request<v1::TraceRequest>) -> Reply<v1::TraceResponse> {
        let mut request = request.into_inner();
        for_caller(request.caller.take(), |settings| trace(&request, settings))
    }

    async fn inspect(&self, request: Request<v1::InspectRequest>) -> Reply<v1::InspectResponse> {
        let v1::InspectRequest { caller, target } = request.into_inner();
        for_caller(caller, |settings| inspect(&target, settings))
    }

    async fn read_file(&self, request: Request<v1::ReadFileRequest>) -> Reply<v1::ReadFileResponse> {
        let v1::ReadFileRequest { caller, target, path } = request.into_inner();
        for_caller(caller, |settings| {
            let scrubber = Scrubber::new(settings);
            let recorded =
                Recording::open_scrubbed(&resolve(&target, settings)?, &scrubber, settings, &mut Vec::new())?;
            Ok(v1::ReadFileResponse { content: inspect::read_file(&recorded, &path, &scrubber)? })
        })
    }

    async fn diff(&self, request: Request<v1::DiffRequest>) -> Reply<v1::DiffResponse> {
        let mut request = request.into_inner();
        for_caller(request.caller.take(), |settings| diff(&request, settings))
    }

    async fn verify_cassettes(
        &self,
        request: Request<v1::VerifyCassettesRequest>,
    ) -> Reply<v1::VerifyCassettesResponse> {
        let mut request = request.into_inner();
        for_caller(request.caller.take(), |settings| verify_cassettes(&request, settings))
    }

    async fn verify_run(&self, request: Request<v1::VerifyRunRequest>) -> Reply<v1::VerifyRunResponse> {
        let mut request = request.into_inner();
        for_caller(request.caller.take(), |settings| verify_run(&request, settings))
    }
}

/// A path is made absolute, since the daemon's directory is not the caller's. An id or a name stays as it is.
fn resolve(target: &str, settings: &Settings) -> Result<String> {
    if target.is_empty() {
        return Err(Error::usage("the request names no run or cassette"));
    }
    let path = settings.absolute(target.as_ref());
    Ok(if path.is_file() { path.to_string_lossy().into() } else { target.into() })
}

fn trace(request: &v1::TraceRequest, settings: &Settings) -> Result<v1::TraceResponse> {
    let view = View::try_from(request.view).map_err(|_| Error::usage("this daemon does not know that `view`"))?;
    let (scrubber, mut notes) = (Scrubber::new(settings), Vec::new());
    let mut recorded = Recording::open_scrubbed(&resolve(&request.target, settings)?, &scrubber, settings, &mut notes)?;
    if request.translate_paths {
        match recorded.dir().and_then(host_loop_places) {
            Some(places) => recorded.translate(&places),
            None => notes.push(Note::Warning("`translate_paths` needs a hostloop run's folder".into())),
        }
    }
    let mut response = v1::TraceResponse::from(trace::trace(&recorded, view.into(), request.full_results));
    response.file = scrubber.text(&response.file).into();
    response.notes.extend(wire_notes(notes, &scrubber));
    Ok(response)
}

fn inspect(target: &str, settings: &Settings) -> Result<v1::InspectResponse> {
    let (scrubber, mut notes) = (Scrubber::new(settings), Vec::new());
    let recorded = Recording::open_scrubbed(&resolve(target, settings)?, &scrubber, settings, &mut notes)?;
    Ok(v1::InspectResponse { notes: wire_notes(notes, &scrubber), ..inspect::inspect(&recorded, &scrubber)?.into() })
}

fn diff(request: &v1::DiffRequest, settings: &Settings) -> Result<v1::DiffResponse> {
    let (scrubber, mut notes) = (Scrubber::new(settings), Vec::new());
    let (a, b) = (resolve(&request.a, settings)?, resolve(&request.b, settings)?);
    let options = diff::Options { masks: !request.no_normalize, scrubber: &scrubber };
    let diff = diff::compare(&a, &b, &options, settings, &mut notes)?;
    Ok(v1::DiffResponse { notes: wire_notes(notes, &scrubber), ..v1::DiffResponse::new(diff, &scrubber) })
}

fn verify_cassettes(request: &v1::VerifyCassettesRequest, settings: &Settings) -> Result<v1::VerifyCassettesResponse> {
    if request.skip_privacy && request.skip_staleness {
        return Err(Error::usage("`skip_privacy` and `skip_staleness` cannot both be set"));
    } else if request.allow.iter().any(|pattern| v1::PrivacyClass::try_from(pattern.class).is_err()) {
        return Err(Error::usage("this daemon does not know the `class` of a pattern"));
    }
    let (absolute, mut notes) = (|path: &String| settings.absolute(path.as_ref()), Vec::new());
    let session = request.session.as_ref().map(absolute);
    let patterns = request.allow.iter().map(|pattern| (pattern.class().into(), pattern.regex.as_str()));
    let options = verify::Options {
        coverage: Coverage {
            privacy: !request.skip_privacy,
            staleness: !request.skip_staleness,
            scenario_drift: !request.skip_scenario_drift,
        },
        allowed: verify::allowed(patterns, &Vec::from_iter(request.allow_files.iter().map(absolute)))?,
        session: session.as_deref(),
        shows_margins: false,
    };
    let files =
        locate::cassettes(&absolute(&request.target), options.session, request.allow_empty, settings, &mut notes)?;
    let verification = verify::all(&files, options, settings, &mut notes);
    Ok(v1::VerifyCassettesResponse { notes: wire_notes(notes, &Scrubber::new(settings)), ..verification.into() })
}

fn verify_run(request: &v1::VerifyRunRequest, settings: &Settings) -> Result<v1::VerifyRunResponse> {
    let (scrubber, mut notes) = (Scrubber::new(settings), Vec::new());
    let target = resolve(&request.target, settings)?;
    let (path, scenario) =
        (settings.absolute(target.as_ref()), request.scenario.as_ref().map(|it| settings.absolute(it.as_ref())));
    let (result, coverage) = if path.is_file() {
        verify_run::verify_cassette(&Cassette::load(&path)?, scenario, settings, &mut notes)?
    } else {
        let dir = if path.exists() { path } else { locate::run(&target, settings, &mut notes)? };
        let kept = KeptRun::open(&dir)?;
        let file = match scenario {
            Some(file) => ScenarioFile::load(&file)?,
            None => verify_run::source(&Cassette::open(&dir)?, None, settings)?,
        };
        notes.extend(file.notes.clone());
        kept.verify(&file, &writeback::ANALYSER, settings, &mut notes)?
    };
    let (pass, result_json) = (result.verdict.pass, result.into_stored(&scrubber).to_string());
    Ok(v1::VerifyRunResponse {
        pass,
        result: v1::RunResult::from_json(&result_json),
        result_json,
        answer_coverage: coverage.map(|it| AnswerCoverage { matched: it.matched as u32, total: it.total as u32 }),
        notes: wire_notes(notes, &scrubber),
    })
}
