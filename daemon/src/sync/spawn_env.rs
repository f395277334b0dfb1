//! Works out the variables that Desktop gives the agent, from the three object literals that build them.

use super::asar::Chunk;
use super::minified::{Scope, guarded, inside, items, string, ternary};
use cowork_core::pattern;
use cowork_core::text::excerpt;
use std::collections::{BTreeMap, BTreeSet};

const MAX_NESTING: usize = 16;

/// Whether a part of a literal counts for a Cowork session of Anthropic's own.
#[derive(Clone, Copy, PartialEq, PartialOrd)]
enum Applies {
    Never,
    GateOff,
    /// It depends on something that the code does not show.
    Perhaps,
    GateOn,
    Always,
}

pub struct Reader<'a> {
    /// The previous baseline's variables.
    pub pinned: &'a BTreeSet<String>,
    /// Those that it saw, and left out as particular to a host or a session.
    pub known: &'a BTreeSet<String>,
    pub gate: &'a dyn Fn(&str) -> Option<bool>,
}

#[derive(Default)]
pub struct Derived {
    pub keys: BTreeSet<String>,
    pub deltas: Vec<String>,
    /// An error holds the code that could not be resolved.
    values: BTreeMap<String, Result<String, String>>,
    gated_off: BTreeSet<String>,
}

impl Derived {
    pub fn env(&self) -> impl Iterator<Item = (&String, &String)> {
        self.values.iter().filter_map(|(key, value)| Some((key, value.as_ref().ok()?)))
    }
}

fn number(code: &str) -> Option<String> {
    code.parse::<f64>().ok().filter(|_| code.starts_with(|c: char| c.is_ascii_digit())).map(|number| number.to_string())
}

fn gate_id(condition: &str) -> Option<&str> {
    Some(pattern!(r#"^[\w$.]+\(["`](\d+)["`]\)$"#).captures(condition)?.get(1)?.as_str())
}

/// What a test for a third party's deployment gives in Anthropic's.
fn first_party(condition: &str) -> Option<bool> {
    Some(&pattern!(r#"^[\w$.?()]+([!=])==["`]3p["`]$"#).captures(condition)?[1] == "!")
}

impl Reader<'_> {
    pub fn read(&self, bundle: &[Chunk]) -> Derived {
        let windows = [
            ("DISABLE_AUTOUPDATER", pattern!(r#"return ?(\{[^;]{0,2000}?DISABLE_AUTOUPDATER:["`]1["`])"#)),
            ("CLAUDE_CODE_ENTRYPOINT", pattern!(r"return ?(\{CLAUDE_CODE_ENTRYPOINT)")),
            ("CLAUDE_CONFIG_DIR", pattern!(r"env:(\{CLAUDE_CONFIG_DIR)")),
        ];
        let mut derived = Derived::default();
        for (key, anchor) in windows {
            let is_it = |(_, code): &(Scope, &str)| {
                inside(code).is_some_and(|list| {
                    items(list).iter().any(|entry| entry.starts_with(key))
                        && (key != "CLAUDE_CONFIG_DIR" || code[list.len() + 2..].starts_with(",systemPrompt:"))
                })
            };
            match Scope::search(bundle, anchor).into_iter().filter(is_it).collect::<Vec<_>>()[..] {
                [(scope, code)] => self.walk(scope, code, Applies::Always, MAX_NESTING, &mut derived),
                ref found => derived.deltas.push(format!("{} objects set {key}, and one should", found.len())),
            }
        }
        let new = derived.keys.iter().filter(|key| !self.pinned.contains(*key) && !self.known.contains(*key));
        let gone =
            self.pinned.iter().filter(|key| !derived.values.contains_key(*key) && !derived.gated_off.contains(*key));
        let unresolved = derived.values.iter().filter_map(|(key, value)| Some((key, value.as_ref().err()?)));
        let deltas: Vec<_> = new
            .map(|key| format!("the variable {key} is new"))
            .chain(gone.map(|key| format!("the variable {key} is no longer set")))
            .chain(unresolved.map(|(key, code)| format!("cannot tell what {key} is from `{}`", excerpt(code, 80))))
            .collect();
        derived.deltas.extend(deltas);
        derived
    }

    fn walk<'a>(&self, scope: Scope<'a>, object: &'a str, applies: Applies, depth: usize, derived: &mut Derived) {
        let Some(depth) = depth.checked_sub(1) else {
            return derived.deltas.push("the variables are nested too deeply".into());
        };
        for entry in items(inside(object).unwrap_or_default()) {
            if let Some(found) = pattern!(r"^([A-Z][A-Z0-9_]*):").captures(entry) {
                self.assign(scope, &found[1], &entry[found[0].len()..], applies, derived);
            }
            let Some(spread) = entry.strip_prefix("...") else { continue };
            let arms = match (ternary(spread), guarded(spread)) {
                (Some((condition, then, otherwise)), _) => vec![(condition, true, then), (condition, false, otherwise)],
                (_, Some((condition, object))) => vec![(condition, true, object)],
                _ => continue,
            };
            for (condition, wanted, object) in arms.into_iter().filter(|(.., arm)| arm.starts_with('{')) {
                let own = match (first_party(condition), gate_id(condition).map(|id| (id, (self.gate)(id)))) {
                    (Some(holds), _) => [Applies::Never, Applies::Always][usize::from(holds == wanted)],
                    (_, Some((_, Some(is_on)))) => [Applies::GateOff, Applies::GateOn][usize::from(is_on == wanted)],
                    (_, Some((id, None))) if applies > Applies::Perhaps => {
                        derived.deltas.push(format!("the gate {id} decides a variable, and Desktop's cache lacks it"));
                        Applies::GateOff
                    }
                    _ => Applies::Perhaps,
                };
                self.walk(scope, object, if own < applies { own } else { applies }, depth, derived);
            }
        }
    }

    fn assign<'a>(&self, scope: Scope<'a>, key: &str, code: &'a str, applies: Applies, derived: &mut Derived) {
        derived.keys.insert(key.into());
        let (is_pinned, value) =
            (self.pinned.contains(key), || self.value(scope, code, MAX_NESTING).ok_or(code.to_owned()));
        let value = match applies {
            Applies::GateOff => return derived.gated_off.extend([key.into()]),
            Applies::GateOn if is_pinned || value().is_ok() => value(),
            Applies::Always if is_pinned => value(),
            // It is pinned, so it is set in Cowork. But which of two values it gets cannot be told.
            Applies::Perhaps if is_pinned => match derived.values.get(key) {
                Some(earlier) if *earlier != value() => Err(code.into()),
                _ => value(),
            },
            _ => return,
        };
        derived.values.insert(key.into(), value);
    }

    fn value<'a>(&self, scope: Scope<'a>, code: &'a str, depth: usize) -> Option<String> {
        let depth = depth.checked_sub(1)?;
        let filled = pattern!(r#"\$\{[^{}]*\?\?["`]([^"`]*)["`]\}"#).replace_all(code, "$1");
        if let Some(text) = string(&filled) {
            return Some(text);
        } else if let Some((condition, then, otherwise)) = ternary(code) {
            let holds = match gate_id(condition) {
                Some(id) => (self.gate)(id)?,
                None if condition.ends_with(".disableCron") => true,
                None if pattern!(r#"^[^|]*===["`](staging|local)["`]$"#).is_match(condition) => false,
                None => first_party(condition)?,
            };
            return self.value(scope, if holds { then } else { otherwise }, depth);
        }
        let call = |code: &'a str| {
            code.split_once('(').filter(|(name, rest)| inside(&code[name.len()..]) == rest.strip_suffix(')'))
        };
        match call(code)? {
            ("String", rest) => match call(rest.strip_suffix(')')?) {
                None => scope.constant(rest.strip_suffix(')')?, &number),
                Some((function, _)) => {
                    let (scope, returned) = scope.returned(function)?;
                    scope.constant(returned.rsplit_once("??")?.1, &number)
                }
            },
            (helper, _) => scope.returned(helper).and_then(|(scope, returned)| self.value(scope, returned, depth)),
        }
    }
}
