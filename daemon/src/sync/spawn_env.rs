//! Works out the variables that Desktop gives the agent, from the three object literals that build them.

use super::asar::Chunk;
use super::scope::Scope;
use cowork_analyze::javascript::{Entry, Expression, Shape};
use cowork_types::pattern;
use cowork_types::text::excerpt;
use regex::Regex;
use serde_json::Value;
use std::collections::{BTreeMap, BTreeSet};

const MAX_NESTING: usize = 16;

/// Whether a part of a literal counts for a Cowork session of Anthropic's own.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
enum Applies {
    Never,
    GateOff,
    /// It depends on a gate whose state is not known.
    Undecided,
    /// It depends on something that the code does not show.
    Perhaps,
    GateOn,
    Always,
}

/// Where in the code an object is, and on what terms it is read.
#[derive(Clone, Copy)]
struct Walk<'a> {
    scope: Scope<'a>,
    applies: Applies,
    follows_calls: bool,
    depth: usize,
}

pub struct Reader<'a> {
    /// The earlier baseline's variables.
    pub pinned: &'a BTreeMap<String, String>,
    /// Those that were seen before, and left out as particular to a host or a session.
    pub known: &'a BTreeSet<String>,
    pub gate: &'a dyn Fn(&str) -> Option<bool>,
}

#[derive(Default)]
pub struct Derived {
    /// A variable that cannot be explained has its earlier value.
    pub env: BTreeMap<String, String>,
    /// Without those that are new and cannot be explained, which the next `sync` must report again.
    pub keys: BTreeSet<String>,
    pub deltas: Vec<String>,
    pub notes: Vec<String>,
}

#[derive(Default)]
struct Seen {
    keys: BTreeSet<String>,
    /// An error holds the code that could not be resolved.
    values: BTreeMap<String, Result<String, String>>,
    perhaps: BTreeSet<String>,
    unknown_gates: BTreeSet<String>,
    undecided: BTreeSet<String>,
    /// Whole objects that could not be read, any of which may override any variable.
    gaps: Vec<String>,
}

fn number(expression: &Expression) -> Option<String> {
    if let Shape::Number(number) = expression.shape { Some(number.to_string()) } else { None }
}

fn is_object(expression: &Expression) -> bool {
    matches!(expression.shape, Shape::Object(_))
}

fn gate_id(condition: &str) -> Option<&str> {
    Some(pattern!(r#"^[\w$.]+\(["`](\d+)["`]\)$"#).captures(condition)?.get(1)?.as_str())
}

/// What a test for a third party's deployment gives in Anthropic's.
fn first_party(condition: &str) -> Option<bool> {
    Some(&pattern!(r#"^[\w$.?()]+([!=])==["`]3p["`]$"#).captures(condition)?[1] == "!")
}

/// The one object that sets `key`, by the first anchor that finds any.
fn find_object<'a>(bundle: &'a [Chunk], key: &str, anchors: &[&Regex]) -> Result<(Scope<'a>, Expression<'a>), String> {
    let read = |(scope, code)| {
        let object = Expression::at_start_of(code).filter(|object| object.has_key(key))?;
        let is_spawns = key != "CLAUDE_CONFIG_DIR" || code.get(object.code.len()..)?.starts_with(",systemPrompt:");
        is_spawns.then_some((scope, object))
    };
    let mut found =
        anchors.iter().map(|anchor| Vec::from_iter(Scope::search(bundle, anchor).into_iter().filter_map(read)));
    match <[_; 1]>::try_from(found.find(|found| !found.is_empty()).unwrap_or_default()) {
        Ok([object]) => Ok(object),
        Err(objects) => Err(format!("{} objects set {key}, and one should", objects.len())),
    }
}

impl Reader<'_> {
    /// The error lists what stood in the way of reading any of them.
    pub fn read(&self, bundle: &[Chunk]) -> Result<Derived, Vec<String>> {
        let mut seen = Seen::default();
        let shared = [
            pattern!(r#"return ?(\{DISABLE_AUTOUPDATER:["`]1["`])"#),
            pattern!(r#"return ?(\{[^;]{0,2000}?DISABLE_AUTOUPDATER:["`]1["`])"#),
        ];
        // Each overrides those before it. The later two spread the earlier by calls, so only the first's are followed.
        for (key, anchors, follows_calls) in [
            ("DISABLE_AUTOUPDATER", &shared[..], true),
            ("CLAUDE_CODE_ENTRYPOINT", &[pattern!(r"return ?(\{CLAUDE_CODE_ENTRYPOINT)")], false),
            ("CLAUDE_CONFIG_DIR", &[pattern!(r"env:(\{CLAUDE_CONFIG_DIR)")], false),
        ] {
            match find_object(bundle, key, anchors) {
                Ok((scope, object)) => {
                    let walk = Walk { scope, applies: Applies::Always, follows_calls, depth: MAX_NESTING };
                    self.walk(walk, &object, &mut seen);
                }
                Err(gap) => seen.gaps.push(gap),
            }
        }
        if seen.gaps.is_empty() { Ok(self.conclude(seen, bundle)) } else { Err(seen.gaps) }
    }

    fn is_new(&self, key: &str) -> bool {
        !self.pinned.contains_key(key) && !self.known.contains(key)
    }

    fn conclude(&self, seen: Seen, bundle: &[Chunk]) -> Derived {
        let (mut derived, mut unexplained) = (Derived::default(), seen.undecided);
        let lacking = |id| format!("the gate {id} decides a variable, and Desktop's cache lacks it");
        derived.deltas.extend(seen.unknown_gates.iter().map(lacking));
        for key in seen.perhaps.iter().filter(|key| self.is_new(key) && !seen.values.contains_key(*key)) {
            derived.notes.push(format!("the new variable {key} is set only for some sessions, and is left out"));
        }
        for (key, value) in seen.values {
            match value {
                Ok(value) => drop(derived.env.insert(key, value)),
                Err(code) => {
                    derived.deltas.push(format!("cannot tell what {key} is from `{}`", excerpt(&code, 80)));
                    unexplained.insert(key);
                }
            }
        }
        // A name that is nowhere in the code is gone. One that is elsewhere may have moved to where it is not read.
        for key in self.pinned.keys().filter(|key| !seen.keys.contains(*key)) {
            if bundle.iter().any(|chunk| chunk.code.contains(key.as_str())) {
                derived.deltas.push(format!("cannot tell whether the variable {key} is still set"));
                unexplained.insert(key.clone());
            } else {
                derived.notes.push(format!("the variable {key} is no longer set"));
            }
        }
        derived.keys = seen.keys;
        for key in unexplained {
            match self.pinned.get(&key) {
                Some(earlier) => drop(derived.env.insert(key, earlier.clone())),
                None if self.is_new(&key) => drop((derived.env.remove(&key), derived.keys.remove(&key))),
                None => drop(derived.env.remove(&key)),
            }
        }
        let added = derived.env.iter().filter(|(key, _)| self.is_new(key));
        derived.notes.extend(added.map(|(key, value)| format!("the variable {key} is new, and is set to {value:?}")));
        derived
    }

    fn walk<'a>(&self, at: Walk<'a>, object: &Expression<'a>, seen: &mut Seen) {
        let Some(depth) = at.depth.checked_sub(1) else {
            return seen.gaps.push("the variables are nested too deeply".into());
        };
        let at = Walk { depth, ..at };
        for entry in object.entries() {
            match entry {
                Entry::Keyed(key, value) if pattern!("^[A-Z][A-Z0-9_]*$").is_match(key) => {
                    self.assign(at, key, value, seen)
                }
                Entry::Spread(spread) => self.spread(at, spread, seen),
                _ => {}
            }
        }
    }

    fn spread<'a>(&self, at: Walk<'a>, spread: &Expression<'a>, seen: &mut Seen) {
        let arms = match &spread.shape {
            Shape::Conditional { condition, then, otherwise } => {
                vec![(condition, true, then), (condition, false, otherwise)]
            }
            Shape::Guarded { condition, value } => vec![(condition, true, value)],
            // A call through another expression, such as `(0,a.b)()`, names no function to look up.
            shape if at.follows_calls && pattern!(r"(?s)^[^(].*\)$").is_match(spread.code) => {
                let returned =
                    if let Shape::Call { callee, .. } = shape { at.scope.returned(callee.code) } else { None };
                return match returned.filter(|(_, object)| is_object(object)) {
                    Some((scope, object)) => self.walk(Walk { scope, ..at }, &object, seen),
                    None => seen.gaps.push(format!("cannot tell which variables `{}` sets", excerpt(spread.code, 80))),
                };
            }
            _ => return,
        };
        for (condition, wanted, arm) in arms {
            // Another module's object is read only if it is all constants, since its names mean nothing here.
            let constants = |object: &Expression<'a>| object.literal().filter(Value::is_object).map(|_| object.clone());
            let imported = arm.code.contains('.').then(|| at.scope.constant(arm, &constants)).flatten();
            let Some(object) = imported.as_ref().or(is_object(arm).then_some(arm)) else { continue };
            let own = match (first_party(condition), gate_id(condition).map(|id| (id, (self.gate)(id)))) {
                (Some(holds), _) => [Applies::Never, Applies::Always][usize::from(holds == wanted)],
                (_, Some((_, Some(is_on)))) => [Applies::GateOff, Applies::GateOn][usize::from(is_on == wanted)],
                (_, Some((id, None))) if at.applies > Applies::Perhaps => {
                    seen.unknown_gates.insert(id.into());
                    Applies::Undecided
                }
                // The test for a third party is often kept in a local name, and only its branch sets this.
                _ if object.has_key("DISABLE_GROWTHBOOK") => Applies::Never,
                _ => Applies::Perhaps,
            };
            self.walk(Walk { applies: own.min(at.applies), ..at }, object, seen);
        }
    }

    fn assign<'a>(&self, at: Walk<'a>, key: &str, written: &Expression<'a>, seen: &mut Seen) {
        seen.keys.insert(key.into());
        let value = || self.value(at.scope, written, MAX_NESTING).ok_or(written.code.to_owned());
        let (is_pinned, earlier) = (self.pinned.contains_key(key), seen.values.get(key));
        let is_wanted = is_pinned || self.is_new(key);
        let value = match at.applies {
            Applies::Undecided => return seen.undecided.extend([key.into()]),
            Applies::GateOn if is_wanted || value().is_ok() => value(),
            Applies::Always if is_wanted => value(),
            // It is set in Cowork. But which of two values it gets cannot be told.
            Applies::Perhaps if is_pinned || earlier.is_some() => match earlier {
                Some(earlier) if *earlier != value() => Err(written.code.into()),
                _ => value(),
            },
            Applies::Perhaps => return seen.perhaps.extend([key.into()]),
            _ => return,
        };
        seen.values.insert(key.into(), value);
    }

    fn value<'a>(&self, scope: Scope<'a>, written: &Expression<'a>, depth: usize) -> Option<String> {
        let depth = depth.checked_sub(1)?;
        match &written.shape {
            Shape::Text(text) => Some(text.clone()),
            Shape::Template(parts) => {
                let texts = parts.iter().map(|part| match &part.shape {
                    Shape::Fallback(fallback) => fallback.text(),
                    _ => part.text(),
                });
                texts.collect()
            }
            Shape::Conditional { condition, then, otherwise } => {
                let holds = match gate_id(condition) {
                    Some(id) => (self.gate)(id)?,
                    None if condition.ends_with(".disableCron") => true,
                    None if pattern!(r#"^[^|]*===["`](staging|local)["`]$"#).is_match(condition) => false,
                    None => first_party(condition)?,
                };
                self.value(scope, if holds { then } else { otherwise }, depth)
            }
            Shape::Call { callee, arguments } => match (callee.code, arguments.as_slice()) {
                ("String", [Expression { shape: Shape::Call { callee, .. }, .. }]) => {
                    let (scope, returned) = scope.returned(callee.code)?;
                    scope.constant(&Expression::at_start_of(returned.code.rsplit_once("??")?.1)?, &number)
                }
                ("String", [argument]) => scope.constant(argument, &number),
                (helper, _) => scope.returned(helper).and_then(|(scope, returned)| self.value(scope, &returned, depth)),
            },
            _ => None,
        }
    }
}
