//! `Projects.Discover`

use cowork_proto::v1;
use cowork_proto::v1::discovered_test::{Assertion, Kind};
use cowork_store::eval::listing::{self, ListedCase};
use cowork_store::suite::discover::{self, Discovered};
use cowork_types::Result;
use cowork_types::scrub::Scrubber;
use cowork_types::settings::Settings;
use std::path::PathBuf;

fn eval_case(case: ListedCase, scrubber: &Scrubber) -> v1::DiscoveredCase {
    let ListedCase { id, target, name, title, suite, location, error } = case;
    v1::DiscoveredCase {
        id,
        target: target.to_string_lossy().into(),
        name: scrubber.text(&name).into(),
        title: scrubber.text(&title).into(),
        suite: suite.to_string_lossy().into(),
        location: Some(location.into()),
        error: error.map(|error| scrubber.error(error).into()),
    }
}

pub(super) fn discover(request: &v1::DiscoverRequest, settings: &Settings) -> Result<v1::DiscoverResponse> {
    let (scrubber, mut notes, targets) = (Scrubber::new(settings), Vec::new(), &request.targets);
    let targets = if targets.is_empty() { vec![".".into()] } else { Vec::from_iter(targets.iter().map(PathBuf::from)) };
    let describe = |test: Discovered| {
        let whole = v1::Location { file: test.file.to_string_lossy().into(), ..Default::default() };
        let counterpart = test.counterpart.map(|file| file.to_string_lossy().into_owned());
        let assertions = test.assertions.into_iter();
        v1::DiscoveredTest {
            kind: (if test.is_cassette { Kind::Cassette } else { Kind::Scenario }).into(),
            name: test.name,
            location: Some(test.prompt.map_or(whole, Into::into)),
            assertions: assertions
                .map(|(text, at)| Assertion { text: scrubber.text(&text).into(), location: at.map(Into::into) })
                .collect(),
            spends: test.spends,
            cassette: counterpart.clone().filter(|_| !test.is_cassette),
            scenario: counterpart.filter(|_| test.is_cassette),
            error: test.error.map(|error| scrubber.error(error).into()),
        }
    };
    let (mut tests, mut cases) = (discover::tests(&targets, settings, &mut notes)?, Vec::new());
    if request.whole_project {
        discover::retain_certain(&mut tests);
        cases = listing::cases(&targets, settings);
    }
    Ok(v1::DiscoverResponse {
        tests: tests.into_iter().map(describe).collect(),
        notes: notes.into_iter().map(Into::into).collect(),
        eval_cases: cases.into_iter().map(|case| eval_case(case, &scrubber)).collect(),
    })
}
