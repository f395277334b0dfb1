//! Runs the check that the registry gives for a key.

use super::{
    Finding, Miss, Subject, Want, artifact_json, at_least, at_most, calls, content, files, gates, graders, hooks,
    links, live, subagents, table, tools,
};
use cowork_types::assertions::Check;
use cowork_types::assertions::arguments::*;
use cowork_types::evidence::records::{Passage, RunOutcome};
use cowork_types::input::shapes::{Glob, OneOrMany, Regex, Text, TextOr, ToolGlob, True, Valid};
use cowork_types::rubric::Rubric;
use cowork_types::tier::Lane;
use std::num::NonZeroU64;

fn modifier<T>(_: &T, _: &Subject) -> Finding {
    Ok("a waiver".into())
}

macro_rules! evaluation {
    ($(#[doc = $doc:literal] $name:ident($argument:ty): $replay:ident, $basis:ident $(+ $tag:ident)* $(, at $($tier:ident)|+)? => $check:expr;)*) => {
        pub fn run(check: &Check, subject: &Subject) -> Finding {
            match check {
                $(Check::$name(argument) => {
                    let check: fn(&$argument, &Subject) -> Finding = $check;
                    check(argument, subject)
                })*
            }
        }
    };
}

cowork_types::assertion_registry!(evaluation);
