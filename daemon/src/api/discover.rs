//! `Projects.Discover`

use cowork_proto::v1;
use cowork_proto::v1::discovered_test::{Assertion, Kind};
use cowork_store::suite::discover::{self, Discovered};
use cowork_types::Result;
use cowork_types::scrub::Scrubber;
use cowork_types::settings::Settings;
use std::path::PathBuf;

pub(super) fn discover(targets: &[String], settings: &Settings) -> Result<v1::DiscoverResponse> {
    let (scrubber, mut notes) = (Scrubber::new(settings), Vec::new());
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
    let tests = discover::tests(&targets, settings, &mut notes)?.into_iter().map(describe).collect();
    Ok(v1::DiscoverResponse { tests, notes: notes.into_iter().map(Into::into).collect() })
}
