//! The tests that `#[e2e]` has registered.

use super::{Backend, Project};
use libtest_mimic::Trial;

/// Says why this machine cannot run a test.
type Obstacle = fn() -> Option<&'static str>;

pub struct Test {
    module: &'static str,
    name: &'static str,
    run: fn(&mut Project),
    backends: &'static [Option<Backend>],
    obstacle: Obstacle,
}

inventory::collect!(Test);

impl Test {
    pub const fn new(module: &'static str, name: &'static str, run: fn(&mut Project)) -> Self {
        Self { module, name, run, backends: &[None], obstacle: || None }
    }

    /// Runs once on each back end, and once more with the session's files sent over the pipe.
    pub const fn both(self) -> Self {
        Self { backends: &[Some(Backend::Native), Some(Backend::Docker), Some(Backend::Pipe)], ..self }
    }

    /// After `both`: leaves out the pipe, for a test of something that needs a shared disk.
    pub const fn no_pipe(self, _needs: &str) -> Self {
        Self { backends: &[Some(Backend::Native), Some(Backend::Docker)], ..self }
    }

    pub const fn native(self) -> Self {
        Self { backends: &[Some(Backend::Native)], ..self }
    }

    pub const fn pipe(self) -> Self {
        Self { backends: &[Some(Backend::Pipe)], ..self }
    }

    pub const fn docker(self) -> Self {
        Self { backends: &[Some(Backend::Docker)], ..self }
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
    let each = |test: &'static Test| test.backends.iter().map(|backend| test.trial(*backend));
    let mut all = Vec::from_iter(inventory::iter::<Test>().flat_map(each));
    all.sort_by(|a, b| a.name().cmp(b.name()));
    all
}
