//! End-to-end tests: the built binaries, the real daemon over its socket, the real agent, and both sandboxes.
//! Only the model is scripted.

mod access;
mod action;
mod agent;
mod api;
mod baselines;
mod batch;
mod boundary;
mod checks;
mod checkup;
mod commands;
mod confinement;
mod conversation;
mod critique;
mod daemon;
mod deciders;
mod deletes;
mod differences;
mod endings;
mod engines;
mod examples;
mod faults;
mod folders;
mod gates;
mod gateway;
mod history;
mod init;
mod judge;
mod limits;
mod linters;
mod manual;
mod microvm;
mod mishaps;
mod newer_agent;
mod open_files;
mod outages;
mod overwriting;
mod plugin_faults;
mod pool;
mod projects;
mod providers;
mod queue;
mod recording;
mod refusals;
mod releases;
mod replay;
mod reports;
mod rerun;
mod review;
mod scripts;
mod secrets;
mod service;
mod skill;
mod staging;
mod staleness;
mod status;
mod stored;
mod support;
mod sync;
mod tape;
mod telemetry;
mod terminal;
mod tiers;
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
        deletes::ON_BOTH,
        gateway::TESTS,
        endings::TESTS,
        conversation::TESTS,
        recording::ON_BOTH,
        rerun::ON_BOTH,
        gates::ON_BOTH,
        skill::ON_BOTH,
        deciders::ON_BOTH,
        pool::ON_BOTH,
        faults::ON_BOTH,
        tiers::ON_BOTH,
        checkup::ON_BOTH,
        limits::ON_BOTH,
        confinement::ON_BOTH,
        staging::ON_BOTH,
        secrets::ON_BOTH,
        access::ON_BOTH,
    ];
    let once = [
        daemon::TESTS,
        refusals::TESTS,
        agent::TESTS,
        newer_agent::TESTS,
        providers::TESTS,
        open_files::TESTS,
        recording::TESTS,
        replay::TESTS,
        rerun::TESTS,
        tape::TESTS,
        watch::TESTS,
        api::TESTS,
        deciders::TESTS,
        gates::TESTS,
        skill::TESTS,
        status::TESTS,
        history::TESTS,
        baselines::TESTS,
        batch::TESTS,
        pool::TESTS,
        queue::TESTS,
        telemetry::TESTS,
        tiers::TESTS,
        checkup::TESTS,
        sync::TESTS,
        commands::TESTS,
        review::TESTS,
        linters::TESTS,
        judge::TESTS,
        critique::TESTS,
        init::TESTS,
        manual::TESTS,
        checks::TESTS,
        scripts::TESTS,
        plugin_faults::TESTS,
        differences::TESTS,
        staleness::TESTS,
        overwriting::TESTS,
        folders::TESTS,
        projects::TESTS,
        limits::TESTS,
        mishaps::TESTS,
        confinement::TESTS,
        staging::TESTS,
        secrets::TESTS,
        reports::TESTS,
        access::TESTS,
        releases::TESTS,
        stored::TESTS,
    ];
    let mut groups = vec![
        (None, once.concat(), None),
        (None, service::TESTS.to_vec(), service::obstacle()),
        (None, outages::AS_ROOT.to_vec(), outages::obstacle()),
        (None, [linters::IN_A_BROWSER, reports::IN_A_BROWSER].concat(), linters::obstacle()),
        (None, manual::AT_A_TERMINAL.to_vec(), support::Tmux::obstacle()),
        (None, action::TESTS.to_vec(), action::obstacle()),
        (None, engines::ROOTLESS_DOCKER.to_vec(), engines::obstacle(engines::SOCKETS[0])),
        (None, engines::PODMAN.to_vec(), engines::obstacle(engines::SOCKETS[1])),
    ];
    let on_docker = [refusals::DOCKER, pool::DOCKER, outages::DOCKER, deletes::DOCKER, checkup::DOCKER].concat();
    for (backend, own) in
        [(Backend::Native, [refusals::NATIVE, microvm::NATIVE].concat()), (Backend::Docker, on_docker)]
    {
        groups.push((Some(backend), [on_both.concat(), own].concat(), backend.obstacle()));
        groups.push((Some(backend), terminal::TESTS.to_vec(), backend.obstacle().or(support::Tmux::obstacle())));
    }
    let mut trials = Vec::new();
    for (backend, tests, obstacle) in groups {
        // In CI nothing is skipped, so a missing engine fails there.
        let obstacle = obstacle.filter(|_| std::env::var_os("CI").is_none());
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
