//! A seeded runner, and a way to damage a sound document.

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::{Config, RngSeed, TestRunner};
use serde_json::{Value, json};

/// The same cases each time. `PROPTEST_CASES` and `PROPTEST_RNG_SEED` ask for more, or for others.
#[track_caller]
pub fn for_all<S: Strategy>(cases: u32, inputs: S, test: impl Fn(S::Value)) {
    let own = Config { cases, rng_seed: RngSeed::Fixed(1), failure_persistence: None, ..Config::default() };
    let outcome = TestRunner::new(proptest::test_runner::contextualize_config(own)).run(&inputs, |input| {
        test(input);
        Ok(())
    });
    outcome.unwrap_or_else(|failure| panic!("{failure}"));
}

/// Text made of these pieces, in any order.
pub fn text_of(pieces: &'static [&'static str], most: usize) -> impl Strategy<Value = String> {
    prop::collection::vec(select(pieces), 0..=most).prop_map(|pieces| pieces.concat())
}

/// Values that code tends to forget.
pub fn odd_value() -> impl Strategy<Value = Value> {
    const PIECES: &[&str] = &[
        "a", "é", "😀", "e\u{301}", "\0", "\n", "\r", "\t", " ", "/", "..", "*", "\\", "\"", "'", ":", "#", "-", "~",
        "{{", "}}", "(", "[", "%", "0", "1e3", "true", "null", "\u{85}", "\u{feff}", "\u{2028}", "outputs",
    ];
    let fixed = json!([null, true, false, 0, -1, 0.5, 1e308, u64::MAX, i64::MIN, [], {}, [null], [[]], {"": {}}]);
    prop_oneof![
        4 => select(fixed.as_array().unwrap().clone()),
        4 => text_of(PIECES, 4).prop_map(Value::from),
        1 => (0..4usize).prop_map(|shift| Value::from("a".repeat(shift) + &"😀".repeat(600))),
    ]
}

#[derive(Debug, Clone)]
pub enum Edit {
    Replace(Value),
    CopyFrom(Index),
    Remove,
    Repeat,
}

pub fn edits() -> impl Strategy<Value = Vec<(Index, Edit)>> {
    let edit = prop_oneof![
        4 => odd_value().prop_map(Edit::Replace),
        2 => any::<Index>().prop_map(Edit::CopyFrom),
        2 => Just(Edit::Remove),
        1 => Just(Edit::Repeat),
    ];
    prop::collection::vec((any::<Index>(), edit), 1..4)
}

/// A JSON Pointer to each value inside `value`.
fn pointers(value: &Value, path: &str, all: &mut Vec<String>) {
    let items = value.as_array().into_iter().flatten().enumerate().map(|(index, item)| (index.to_string(), item));
    let fields = value.as_object().into_iter().flatten();
    for (step, child) in items.chain(fields.map(|(key, field)| (key.replace('~', "~0").replace('/', "~1"), field))) {
        let path = format!("{path}/{step}");
        pointers(child, &path, all);
        all.push(path);
    }
}

pub fn edited(sound: &Value, edits: Vec<(Index, Edit)>) -> Value {
    let mut document = sound.clone();
    for (place, edit) in edits {
        let mut all = Vec::new();
        pointers(&document, "", &mut all);
        if all.is_empty() {
            break;
        }
        let path = place.get(&all);
        let (parent, step) = path.rsplit_once('/').unwrap();
        let copy = |path: &str| document.pointer(path).unwrap().clone();
        match edit {
            Edit::Replace(value) => *document.pointer_mut(path).unwrap() = value,
            Edit::CopyFrom(other) => *document.pointer_mut(path).unwrap() = copy(other.get::<String>(&all)),
            Edit::Remove | Edit::Repeat => match (copy(path), document.pointer_mut(parent).unwrap(), edit) {
                (item, Value::Array(items), Edit::Repeat) => items.push(item),
                (_, Value::Array(items), _) => drop(items.remove(step.parse().unwrap())),
                (_, fields, _) => drop(fields.as_object_mut().unwrap().shift_remove(step)),
            },
        }
    }
    document
}
