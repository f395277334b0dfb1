//! End-to-end tests: the built binaries, the real daemon over its socket, the real agent, and both sandboxes.
//! Only the model is scripted.

mod agent;
mod boundary;
mod conversation;
mod daemon;
mod endings;
mod examples;
mod gateway;
mod recording;
mod refusals;
mod replay;
mod rerun;
mod support;
mod tape;
mod watch;

use libtest_mimic::{Arguments, Trial};
use support::{Backend, Project};

/// Lists test functions, which take a fresh project, under their module's name.
macro_rules! tests {
    ($($test:ident),* $(,)?) => {
        &[$((concat!(module_path!(), "::", stringify!($test)), $test as fn(&mut $crate::support::Project))),*]
    };
}
pub(crate) use tests;

type Tests = &'static [(&'static str, fn(&mut Project))];

fn main() {
    let arguments = Arguments::from_args();
    let on_both = [
        examples::TESTS,
        boundary::TESTS,
        gateway::TESTS,
        endings::TESTS,
        conversation::TESTS,
        recording::ON_BOTH,
        rerun::ON_BOTH,
    ];
    let once = [
        daemon::TESTS,
        refusals::TESTS,
        agent::TESTS,
        recording::TESTS,
        replay::TESTS,
        rerun::TESTS,
        tape::TESTS,
        watch::TESTS,
    ];
    let groups = [
        (Some(Backend::Native), [on_both.concat(), refusals::NATIVE.to_vec()].concat()),
        (Some(Backend::Docker), [on_both.concat(), refusals::DOCKER.to_vec()].concat()),
        (None, once.concat()),
    ];
    let mut trials = Vec::new();
    for (backend, tests) in groups {
        // In CI nothing is skipped, so a missing engine fails there.
        let obstacle = backend.and_then(Backend::obstacle).filter(|_| std::env::var_os("CI").is_none());
        if let Some(why) = obstacle.filter(|_| !arguments.list) {
            eprintln!("SKIPPING {} tests, listed as `ignored` below: {why}", tests.len());
        }
        trials.extend(tests.into_iter().map(|(path, test)| {
            let suffix = backend.map(|backend| format!("::{}", backend.name())).unwrap_or_default();
            let run = move || {
                test(&mut Project::new(backend));
                Ok(())
            };
            Trial::test(format!("{}{suffix}", path.trim_start_matches("e2e::")), run)
                .with_ignored_flag(obstacle.is_some())
        }));
    }
    libtest_mimic::run(&arguments, trials).exit();
}
