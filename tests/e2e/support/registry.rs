//! The tests that `#[e2e]` has registered.

use super::{Backend, Project};
use libtest_mimic::Trial;

/// Says why this machine cannot run a test.
type Obstacle = fn() -> Option<&'static str>;

pub struct Test {
    module: &'static str,
    name: &'static str,
    run: fn(&mut Project),
    /// Sets of back ends: those that it always runs on, and those that it runs on in a thorough run too.
    always: u8,
    suited: u8,
    obstacle: Obstacle,
}

inventory::collect!(Test);

const fn bit(backend: Backend) -> u8 {
    1 << backend as u8
}

impl Test {
    pub const fn new(module: &'static str, name: &'static str, run: fn(&mut Project)) -> Self {
        Self { module, name, run, always: 0, suited: 0, obstacle: || None }
    }

    /// It suits every back end. It always runs on the native one, and on those that are named after this.
    pub const fn any(self) -> Self {
        Self { suited: u8::MAX, ..self.native() }
    }

    /// After `any`, for a test of something that needs a shared disk or a pod.
    pub const fn no_pipe(self, _needs: &str) -> Self {
        Self { suited: self.suited & !bit(Backend::Pipe), ..self }
    }

    /// After `any`, for a test of something that only a sandbox of this machine has.
    pub const fn local(self, needs: &str) -> Self {
        Self { suited: self.suited & !bit(Backend::Kubernetes), ..self }.no_pipe(needs)
    }

    const fn on(self, backend: Backend) -> Self {
        Self { always: self.always | bit(backend), ..self }
    }

    pub const fn native(self) -> Self {
        self.on(Backend::Native)
    }

    pub const fn pipe(self) -> Self {
        self.on(Backend::Pipe)
    }

    pub const fn docker(self) -> Self {
        self.on(Backend::Docker)
    }

    pub const fn kubernetes(self) -> Self {
        self.on(Backend::Kubernetes)
    }

    fn backends(&self) -> Vec<Option<Backend>> {
        let wanted = self.always | if super::is_thorough() { self.suited } else { 0 };
        let all = [Backend::Native, Backend::Docker, Backend::Pipe, Backend::Kubernetes].into_iter();
        if wanted == 0 { vec![None] } else { all.filter(|backend| wanted & bit(*backend) != 0).map(Some).collect() }
    }

    pub const fn needs(self, obstacle: Obstacle) -> Self {
        Self { obstacle, ..self }
    }

    fn trial(&'static self, backend: Option<Backend>) -> Trial {
        let suffix = backend.map(|backend| format!("::{}", backend.variant())).unwrap_or_default();
        let name = format!("{}::{}{suffix}", self.module.trim_start_matches("e2e::"), self.name);
        Trial::ignorable_test(name, move || {
            // In CI nothing is skipped, so a missing engine fails there.
            let obstacle = || backend.and_then(Backend::obstacle).or_else(self.obstacle);
            if let Some(why) = std::env::var_os("CI").is_none().then(obstacle).flatten() {
                return Ok(libtest_mimic::Completion::ignored_with(why));
            }
            (self.run)(&mut Project::new(backend));
            Ok(libtest_mimic::Completion::Completed)
        })
    }
}

pub fn trials() -> Vec<Trial> {
    let each = |test: &'static Test| test.backends().into_iter().map(|backend| test.trial(backend));
    let mut all = Vec::from_iter(inventory::iter::<Test>().flat_map(each));
    all.sort_by(|a, b| a.name().cmp(b.name()));
    all
}
