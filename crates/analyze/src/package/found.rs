//! The findings of one package, with its files named as the user would name them.

use cowork_types::paths::{normalize, relative_to};
use cowork_types::skill_rules::Rule;
use cowork_types::views::lint::Finding;
use std::path::{Path, PathBuf};

/// The folder `real` is shown as `shown`.
#[derive(Debug, Clone, Default)]
pub struct Naming {
    pub real: PathBuf,
    pub shown: PathBuf,
}

impl Naming {
    pub fn of(&self, file: &Path) -> String {
        let shown = normalize(&self.shown.join(relative_to(&normalize(file), &self.real)));
        if shown.as_os_str().is_empty() { ".".into() } else { shown.to_string_lossy().into() }
    }
}

pub struct Found<'a> {
    root: &'a Path,
    naming: &'a Naming,
    pub all: Vec<Finding>,
}

impl<'a> Found<'a> {
    pub fn new(root: &'a Path, naming: &'a Naming) -> Self {
        Self { root, naming, all: Vec::new() }
    }

    /// Line 0 is the whole file. The finding has its rule's lane and fix, until the caller gives it better ones.
    pub fn add(&mut self, rule: &'static Rule, file: &str, line: usize, message: impl Into<String>) -> &mut Finding {
        self.all.push_mut(Finding {
            severity: rule.severity(),
            rule: rule.id.into(),
            message: message.into(),
            fix: rule.fix.into(),
            file: self.naming.of(&self.root.join(file)),
            line: (line > 0).then_some(line as u64),
            column: None,
            lane: rule.lane,
        })
    }

    /// The same, with the nearest of `candidates` as the fix.
    pub fn add_near<'c>(
        &mut self,
        (rule, file, line): (&'static Rule, &str, usize),
        message: String,
        (word, candidates): (&str, impl IntoIterator<Item = &'c str>),
    ) {
        let (near, finding) = (cowork_types::text::nearest(word, candidates), self.add(rule, file, line, message));
        near.into_iter().for_each(|near| finding.fix = format!("Did you mean {near}?"));
    }
}
