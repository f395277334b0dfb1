//! Judges a cassette for a client that cannot call `core`.

use cowork_proto::v1;
use cowork_store::cassette::Cassette;
use cowork_store::cassette::prepared::Prepared;
use cowork_store::cassette::reassert::Choice;
use cowork_store::cassette::staleness::{Checker, Strictness};
use cowork_types::Result;
use cowork_types::scrub::Scrubber;
use cowork_types::settings::Settings;

pub(super) fn replay(request: &v1::ReplayRequest, settings: &Settings) -> Result<v1::ReplayResponse> {
    let absolute = |path: &String| settings.absolute(path.as_ref());
    let (cassette, session) = (Cassette::load(&absolute(&request.cassette))?, request.session.as_ref().map(absolute));
    let choice = Choice::of_flags(request.recorded, false, request.assert_from.as_ref().map(absolute));
    let strictness = Strictness { is_strict: request.strict, allows_stale: request.allow_stale, allows_newer: false };
    let (mut checker, mut notes) = (Checker::new(settings, session.as_deref()), Vec::new());
    let result = Prepared::new(&cassette, &choice, strictness, &mut checker, &mut notes)?.judge(&mut notes);
    Ok(v1::ReplayResponse {
        pass: result.verdict.pass,
        result_json: result.into_stored(&Scrubber::new(settings)).to_string(),
        result: None,
        notes: notes.into_iter().chain(checker.notes).map(Into::into).collect(),
    })
}
