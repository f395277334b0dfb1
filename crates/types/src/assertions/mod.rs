//! Assertions as data. `cowork-verdict` evaluates them.

pub mod arguments;
pub mod idle;
mod keys;
pub mod paths;
mod registry;

pub use keys::{Assertion, Basis, Check, KEYS, Key, KeyName, Replay, Tag};

use crate::rubric::Rubric;
use crate::tier::Lane;

pub fn checks(assertions: &[Assertion]) -> impl Iterator<Item = &Check> {
    assertions.iter().flat_map(|assertion| &assertion.0)
}

pub fn uses_key(assertions: &[Assertion], name: KeyName) -> bool {
    checks(assertions).any(|check| check.key().id == name)
}

pub fn has_tag(assertions: &[Assertion], tag: Tag) -> bool {
    checks(assertions).any(|check| check.key().has(tag))
}

pub fn delete_waivers(assertions: &[Assertion]) -> Vec<&str> {
    let lists = checks(assertions)
        .filter_map(|check| if let Check::allow_delete_in(mounts) = check { Some(mounts) } else { None });
    lists.flat_map(|mounts| mounts.iter().map(|mount| &**mount)).collect()
}

pub fn rubrics(assertions: &[Assertion]) -> impl Iterator<Item = &Rubric> {
    checks(assertions).filter_map(|check| if let Check::semantic_matches(rubric) = check { Some(rubric) } else { None })
}

impl Assertion {
    /// Whether it counts on that lane.
    pub fn is_for(&self, lane: Lane) -> bool {
        self.0.iter().all(|check| !matches!(check, Check::lane(only) if *only != lane))
    }
}

impl Check {
    /// The key's argument, as it is written.
    pub fn argument(&self) -> serde_json::Value {
        crate::json::to_value(Assertion(vec![self.clone()]))[self.key().name].take()
    }
}
