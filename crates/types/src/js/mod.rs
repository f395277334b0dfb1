//! Users' regexes and `allow_if` predicates, which are ECMAScript, run in an engine with no I/O.
//!
//! Work is limited in steps and not in seconds, so that a slow machine gives the same answer as a fast one.

mod linear;

use rquickjs::function::IntoArgs;
use rquickjs::{CatchResultExt, CaughtError, Context, Ctx, FromJs, Function, Runtime, qjs};
use serde_json::Value;
use std::cell::RefCell;
use std::collections::HashMap;
use std::sync::Arc;
use std::sync::atomic::AtomicI64;
use std::sync::atomic::Ordering::Relaxed;

/// The engine asks whether to go on once per 10,000 steps. This many times is around half a second.
const BASE_BUDGET: i64 = 5_000;
/// On top of that, enough for any pattern whose work is proportional to the text.
const BYTES_PER_EXTRA_UNIT: usize = 200;
const MEMORY_LIMIT: usize = 1 << 30;
/// From here on, a pattern such as `.*a.*` takes longer to backtrack than to compile for the linear engine.
const LONG_TEXT_BYTES: usize = 2000;
const PREDICATE_MEMORY_LIMIT: usize = 128 << 20;
const HELPERS: &str = r#"
const compiled = new Map();
const regex = (source, flags) => {
  const key = flags + "/" + source;
  if (compiled.size > 500) compiled.clear();
  if (!compiled.has(key)) compiled.set(key, new RegExp(source, flags));
  return compiled.get(key);
};
const predicate = (body, names) => new Function("input", ...names, "return (" + body + "\n);");
const isVariable = (name) => {
  try { return /^[\p{ID_Start}$_][\p{ID_Continue}$]*$/u.test(name) && name !== "input" && !!new Function(name, ""); }
  catch { return false; }
};
function compile(source, flags) { regex(source, flags); }
function test(source, flags, text) { return regex(source, flags).test(text); }
function count(source, flags, text) { return (text.match(regex(source, flags.includes("g") ? flags : flags + "g")) ?? []).length; }
function split(source, flags, text) {
  const parts = [];
  let end = 0;
  for (const found of text.matchAll(regex(source, flags))) {
    if (found[0] === "") continue;
    parts.push(text.slice(end, found.index).toWellFormed(), found[0].toWellFormed());
    end = found.index + found[0].length;
  }
  return end === 0 ? [] : [...parts, text.slice(end).toWellFormed()];
}
function parse(body) { predicate(body, []); }
function evaluate(body, json) {
  const input = JSON.parse(json);
  const names = Object.keys(input ?? {}).filter(isVariable);
  return !!predicate(body, names)(input, ...names.map((name) => input[name]));
}
"#;

struct Engine {
    context: Context,
    budget: Arc<AtomicI64>,
}

impl Engine {
    fn new(memory_limit: usize) -> Result<Self, String> {
        let start = || {
            let runtime = Runtime::new()?;
            runtime.set_memory_limit(memory_limit);
            let budget = Arc::new(AtomicI64::new(BASE_BUDGET));
            let left = Arc::clone(&budget);
            runtime.set_interrupt_handler(Some(Box::new(move || left.fetch_sub(1, Relaxed) <= 0)));
            let context = Context::full(&runtime)?;
            context.with(|js| js.eval::<(), _>(HELPERS))?;
            Ok(Self { context, budget })
        };
        start().map_err(|error: rquickjs::Error| format!("the JavaScript engine did not start: {error}"))
    }

    fn call<T>(&self, helper: &str, args: impl for<'js> IntoArgs<'js>, input_len: usize) -> Result<T, String>
    where
        T: for<'js> FromJs<'js>,
    {
        self.budget.store(BASE_BUDGET + (input_len / BYTES_PER_EXTRA_UNIT) as i64, Relaxed);
        self.context.with(|js: Ctx| {
            // The engine measures its stack from where it was made, and a thread may since have gone far deeper.
            // SAFETY: `js` keeps its runtime alive, and only this thread uses it.
            unsafe { qjs::JS_UpdateStackTop(qjs::JS_GetRuntime(js.as_raw().as_ptr())) };
            let outcome = js.globals().get::<_, Function>(helper).and_then(|function| function.call(args));
            outcome.catch(&js).map_err(|error| match error {
                _ if self.budget.load(Relaxed) < 0 => "it did not finish within the limit of steps".into(),
                CaughtError::Exception(exception) => exception.message().unwrap_or_default(),
                other => other.to_string(),
            })
        })
    }
}

thread_local! {
    static REGEX_ENGINE: Result<Engine, String> = Engine::new(MEMORY_LIMIT);
    static LINEAR: RefCell<HashMap<String, Option<regex::Regex>>> = RefCell::default();
}

fn with_regex_engine<T>(work: impl FnOnce(&Engine) -> Result<T, String>) -> Result<T, String> {
    REGEX_ENGINE.with(|engine| work(engine.as_ref()?))
}

fn gave_up(source: &str, why: &str) -> String {
    format!("the pattern /{source}/ could not be run: {why}")
}

pub fn check_regex(source: &str, flags: &str) -> Result<(), String> {
    with_regex_engine(|engine| engine.call("compile", (source, flags), 0))
}

/// Those of a scenario's pattern. Without `u`, `\p{L}` and `\u{1F600}` would be literal text.
pub fn flags_for(source: &str) -> &'static str {
    if crate::pattern!(r"(?:^|[^\\])(?:\\\\)*\\[pPu]\{").is_match(source) { "iu" } else { "i" }
}

/// Searches ignoring case. A pattern that cannot finish is an error, never a miss.
pub fn is_match(source: &str, text: &str) -> Result<bool, String> {
    let linear = || {
        check_regex(source, flags_for(source)).ok()?;
        LINEAR.with_borrow_mut(|compiled| {
            if compiled.len() > 50 {
                compiled.clear();
            }
            Some(compiled.entry(source.to_owned()).or_insert_with(|| linear::compile(source)).as_ref()?.is_match(text))
        })
    };
    match text.len() > LONG_TEXT_BYTES {
        true => linear().map_or_else(|| backtrack(source, text), Ok),
        false => backtrack(source, text).or_else(|why| linear().ok_or(why)),
    }
}

fn backtrack(source: &str, text: &str) -> Result<bool, String> {
    // A search tries every start anyway, and a leading `.*` would try each of them again.
    let lead = crate::pattern!(r"^(?:\.|\[\\s\\S\])\*\??").find(source).map_or(0, |lead| lead.end());
    let flags = flags_for(source);
    let checked = if lead > 0 { check_regex(source, flags) } else { Ok(()) };
    checked
        .and_then(|()| with_regex_engine(|engine| engine.call("test", (&source[lead..], flags, text), text.len())))
        .map_err(|why| gave_up(source, &why))
}

pub fn is_match_with_case(source: &str, text: &str) -> Result<bool, String> {
    with_regex_engine(|engine| engine.call("test", (source, "", text), text.len()))
}

/// With exactly these flags. Empty matches count too.
pub fn count_matches(source: &str, flags: &str, text: &str) -> Result<u64, String> {
    with_regex_engine(|engine| engine.call("count", (source, flags, text), text.len()))
        .map_err(|why| gave_up(source, &why))
}

/// Replaces each non-empty match. `flags` must hold `g`. Returns `None` when there is no match.
pub fn replace_all(
    source: &str,
    flags: &str,
    text: &str,
    replacement: impl Fn(&str) -> String,
) -> Result<Option<String>, String> {
    let parts: Vec<String> = with_regex_engine(|engine| engine.call("split", (source, flags, text), text.len()))
        .map_err(|why| gave_up(source, &why))?;
    let found = !parts.is_empty();
    let parts =
        parts.into_iter().enumerate().map(|(index, part)| if index % 2 == 1 { replacement(&part) } else { part });
    Ok(found.then(|| parts.collect()))
}

// A predicate can change its engine's globals, so each gets a fresh one.

pub fn check_predicate(body: &str) -> Result<(), String> {
    Engine::new(PREDICATE_MEMORY_LIMIT)?.call("parse", (body,), 0)
}

pub fn evaluate_predicate(body: &str, input: &Value) -> Result<bool, String> {
    let json = input.to_string();
    Engine::new(PREDICATE_MEMORY_LIMIT)?.call("evaluate", (body, json.as_str()), json.len())
}

#[cfg(test)]
mod tests {
    use super::*;
    use serde_json::json;

    #[test]
    fn patterns_follow_ecmascript() {
        for (source, text, expected) in [
            (r"(?<=total: )4\d", "TOTAL: 42", true),
            (r"(a)\1", "aA", true),
            (r"^b", "a\nb", false),
            (r"a.b", "a\nb", false),
            (r"\d", "٣", false),
            (r"a{b]", "a{b]", true),
            (r"b", "a\0b", true),
            (r"^\p{L}+ 547", "Größe 547", true),
        ] {
            assert_eq!(is_match(source, text), Ok(expected), "{source}");
        }
        assert!(check_regex("(?i)a", "i").is_err());
    }

    #[test]
    fn runaway_backtracking_is_an_error_that_names_the_pattern() {
        let sentence = "The quarterly report is finished and it has been saved to your outputs folder now!";
        assert_eq!(is_match(r"(\w+\s?)+\.$", sentence), Ok(false));
        let why = is_match(r"(\w+\s?)+\.(?!a)", sentence).unwrap_err();
        assert!(why.contains(r"(\w+\s?)+\.(?!a)") && why.contains("limit of steps"), "{why}");
        assert_eq!(is_match("report", sentence), Ok(true));
    }

    #[test]
    fn a_pattern_works_far_deeper_in_the_stack_than_the_threads_first_one() {
        #[inline(never)]
        fn deep() -> Result<bool, String> {
            let room = [0_u8; 2 << 20];
            std::hint::black_box(&room);
            std::hint::black_box(is_match("b", "b"))
        }
        let both = std::thread::Builder::new().stack_size(16 << 20).spawn(|| (is_match("a", "a"), deep()));
        assert_eq!(both.unwrap().join().unwrap(), (Ok(true), Ok(true)));
    }

    #[test]
    fn a_long_text_gets_a_longer_budget() {
        assert_eq!(is_match("needle|pin|tack(?=s)", &"hay ".repeat(4_000_000)), Ok(false));
    }

    #[test]
    fn ordinary_patterns_finish_on_a_long_line() {
        let line = "x".repeat(100_000);
        for source in
            [".*password.*", r"\w+password", "(.*)pass(.+)", r"[\s\S]*password", ".*(?<!no )password", r"\p{L}+sword"]
        {
            assert_eq!(is_match(source, &line), Ok(false), "{source}");
            assert_eq!(is_match(source, &format!("{line}PASSWORD")), Ok(true), "{source}");
        }
    }

    #[test]
    fn predicates_see_the_input_and_nothing_else() {
        let input = json!({"command": "ls -l", "file-path": "a.ts", "class": 1});
        assert_eq!(evaluate_predicate("!command.includes('rm') // safe", &input), Ok(true));
        assert_eq!(evaluate_predicate("input['file-path'].endsWith('.js')", &input), Ok(false));
        assert_eq!(evaluate_predicate("input.missing", &input), Ok(false));
        assert!(evaluate_predicate("url.length", &input).unwrap_err().contains("url"));
        assert!(evaluate_predicate("require('fs')", &input).is_err());
        assert!(evaluate_predicate("(() => { for (;;); })()", &input).unwrap_err().contains("limit of steps"));
        assert!(check_predicate("command ===").is_err());
    }
}
