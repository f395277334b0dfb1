//! Judges a cassette for a client that cannot call the libraries.

use cowork_proto::v1;
use cowork_store::cassette::reassert::Choice;
use cowork_store::cassette::replayer::{Options, Replayer};
use cowork_store::cassette::staleness::Strictness;
use cowork_types::Result;
use cowork_types::json::to_value;
use cowork_types::scrub::Scrubber;
use cowork_types::settings::Settings;

pub(super) fn replay(request: &v1::ReplayRequest, settings: &Settings) -> Result<v1::ReplayResponse> {
    let (absolute, mut notes) = (|path: &String| settings.absolute(path.as_ref()), Vec::new());
    let options = Options {
        assertions: Choice::of_flags(request.recorded, false, request.assert_from.as_ref().map(absolute)),
        strictness: Strictness { is_strict: request.strict, allows_stale: request.allow_stale, allows_newer: false },
        session: request.session.as_ref().map(absolute),
        mutation: None,
        writes: false,
        allows_failing: false,
    };
    let (result, _) = Replayer::new(&options, settings, |_| None).replay(&absolute(&request.cassette), &mut notes)?;
    let result = result.scrubbed(&Scrubber::new(settings));
    Ok(v1::ReplayResponse {
        pass: result.verdict.pass,
        result_json: to_value(&result).to_string(),
        result: Some((&result).into()),
        notes: notes.into_iter().map(Into::into).collect(),
    })
}
