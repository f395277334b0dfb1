//! `Projects.Discover`

use super::{block_on, caller, code, connect, ok, real};
use crate::support::{Project, assert_has};
use cowork_sdk::v1;
use cowork_sdk::v1::discovered_test::Kind;
use cowork_test_macros::e2e;
use tonic::Code;

#[e2e]
fn tests_are_listed_with_their_places_even_if_they_do_not_load(project: &mut Project) {
    project.write("suite/live.yaml", "\u{feff}name: asks\r\nprompt: Go.\r\nassert:\r\n  - tool_called: Read\r\n");
    project.write("suite/scripted.yaml", "prompt: Go.\nmodel_script:\n  - Done.\nassert:\n  - result: success\n");
    project.write("suite/typo.yaml", "prompt: Go.\nassert:\n  - tool_caled: Read\n");
    project.write("suite/torn.cassette.json", "{");
    block_on(async {
        let mut projects = connect(project).await.projects();
        let request = |target: &str| v1::DiscoverRequest {
            caller: caller(project),
            targets: vec![target.into()],
            whole_project: false,
        };
        let tests = ok(projects.discover(request("suite")).await).tests;
        let listed = Vec::from_iter(tests.iter().map(|test| (test.name.as_str(), test.kind(), test.error.is_some())));
        let expected = [
            ("asks", Kind::Scenario, false),
            ("scripted", Kind::Scenario, false),
            ("typo", Kind::Scenario, true),
            ("torn", Kind::Cassette, true),
        ];
        assert_eq!(listed, expected);
        assert_eq!((tests[0].spends, tests[1].spends), (true, false));
        assert_has(&tests[2].error.as_ref().unwrap().message, "tool_caled");

        let place = |line, column| Some(v1::Location { file: real(project, "suite/live.yaml"), line, column });
        assert_eq!(tests[0].location, place(2, 1));
        assert_eq!(tests[0].assertions[0].location, place(4, 5));
        assert_has(&tests[0].assertions[0].text, "tool_called");
        assert_eq!(code(projects.discover(request("gone")).await), Code::InvalidArgument);
    });
}
