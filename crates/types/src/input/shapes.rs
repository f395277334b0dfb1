//! The kinds of value that scenario and session keys take. Each refuses what it cannot mean.

use super::strict::REGEX_MARK;
use crate::text::nfc;
use crate::tools::tool_spellings;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::value::{BoolDeserializer, MapAccessDeserializer, SeqAccessDeserializer, StrDeserializer};
use serde::de::{self, Deserializer, MapAccess, SeqAccess, Visitor};
use serde::{Deserialize, Serialize};
use std::borrow::Cow;
use std::fmt;
use std::marker::PhantomData;
use std::ops::Deref;

/// Declares a string type whose `$problem` says why a value is refused.
macro_rules! checked_string {
    ($(#[$doc:meta])* $name:ident, $problem:expr) => {
        $(#[$doc])*
        #[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
        #[serde(try_from = "String")]
        #[schemars(inline, extend("minLength" = 1))]
        pub struct $name(String);

        impl TryFrom<String> for $name {
            type Error = String;

            fn try_from(text: String) -> Result<Self, String> {
                let problem: fn(&str) -> Option<String> = $problem;
                match problem(&text) {
                    _ if text.is_empty() => Err("it may not be empty".into()),
                    Some(why) => Err(why),
                    None => Ok(Self(text)),
                }
            }
        }

        impl Deref for $name {
            type Target = str;

            fn deref(&self) -> &str {
                &self.0
            }
        }

        impl fmt::Display for $name {
            fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str(&self.0)
            }
        }
    };
}

checked_string!(Text, |_| None);

checked_string!(Glob, |_| None);

checked_string!(ToolGlob, |glob| {
    let is_regex = crate::pattern!(r"\.\*|[|()\[\]{}+^$]|\\[dwsb]").is_match(glob);
    is_regex.then(|| format!("`{glob}` looks like a regex, and this key takes a glob: only `*` and `?` are special"))
});

checked_string!(AllowedHost, crate::allowlist::entry_problem);

checked_string!(ExactHost, |host| match host.contains('*') {
    true => Some(format!("{host:?} has a wildcard, and only exact hosts can be approved")),
    false => crate::allowlist::entry_problem(host),
});

checked_string!(Predicate, |body| {
    crate::js::check_predicate(body).err().map(|why| format!("it is not a JavaScript expression: {why}"))
});

impl Glob {
    pub fn matches(&self, path: &str) -> bool {
        crate::glob::matches(self, path)
    }
}

impl ToolGlob {
    pub fn matches(&self, tool: &str) -> bool {
        tool_spellings(tool).any(|name| crate::glob::matches(self, name))
    }
}

/// An ECMAScript pattern, searched ignoring case.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[schemars(inline)]
pub struct Regex(pub String);

const _: () = assert!(matches!(REGEX_MARK.as_bytes(), b"Regex"), "the deserializer knows regexes by this type's name");

impl Regex {
    pub fn is_match(&self, text: &str) -> Result<bool, String> {
        let source = nfc(&self.0);
        // Composing would hide the marks that such a pattern looks for.
        let names_marks = crate::pattern!(r"\\u03[0-6]|\\p\{M").is_match(&source);
        Ok(crate::js::is_match(&source, &nfc(text))? || (names_marks && crate::js::is_match(&self.0, text)?))
    }
}

impl fmt::Display for Regex {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        write!(f, "/{}/", self.0)
    }
}

/// A rule that a value must meet beyond its type.
pub trait Validate {
    fn problem(&self) -> Option<&'static str>;
}

impl<T> Validate for Vec<T> {
    fn problem(&self) -> Option<&'static str> {
        self.is_empty().then_some("the list may not be empty")
    }
}

impl Validate for Regex {
    fn problem(&self) -> Option<&'static str> {
        self.0.is_empty().then_some("the pattern may not be empty")
    }
}

impl Validate for f64 {
    fn problem(&self) -> Option<&'static str> {
        (*self <= 0.0).then_some("it must be above 0")
    }
}

// A `T` that has passed its `Validate`. A doc comment would become the description of every such key in the schemas.
#[derive(Debug, Clone, PartialEq, Serialize, JsonSchema)]
#[serde(transparent)]
#[schemars(inline)]
pub struct Valid<T>(T);

impl<'de, T: Deserialize<'de> + Validate> Deserialize<'de> for Valid<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        let value = T::deserialize(deserializer)?;
        value.problem().map_or(Ok(Self(value)), |why| Err(de::Error::custom(why)))
    }
}

impl<T> Deref for Valid<T> {
    type Target = T;

    fn deref(&self) -> &T {
        &self.0
    }
}

/// A key that is either `true` or left out.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize, JsonSchema)]
#[serde(try_from = "bool")]
#[schemars(inline, description = "", extend("const" = true))]
pub struct True(bool);

impl TryFrom<bool> for True {
    type Error = &'static str;

    fn try_from(flag: bool) -> Result<Self, Self::Error> {
        flag.then_some(Self(true)).ok_or("only `true` is valid; remove the key to turn it off")
    }
}

/// A key with a short form, which is text or `true`, and a long one, which is a list or a mapping.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(untagged)]
pub enum TextOr<Short, Long> {
    Short(Short),
    Long(Long),
}

pub type OneOrMany<T> = TextOr<T, Valid<Vec<T>>>;

impl<T> OneOrMany<T> {
    pub fn items(&self) -> &[T] {
        match self {
            Self::Short(item) => std::slice::from_ref(item),
            Self::Long(items) => items,
        }
    }
}

// `#[serde(untagged)]` would lose the position and the reason of an error in the long form.
impl<'de, Short: Deserialize<'de>, Long: Deserialize<'de>> Deserialize<'de> for TextOr<Short, Long> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Either<Short, Long>(PhantomData<(Short, Long)>);

        impl<'de, Short: Deserialize<'de>, Long: Deserialize<'de>> Visitor<'de> for Either<Short, Long> {
            type Value = TextOr<Short, Long>;

            fn expecting(&self, f: &mut fmt::Formatter) -> fmt::Result {
                f.write_str("text")
            }

            fn visit_str<E: de::Error>(self, text: &str) -> Result<Self::Value, E> {
                Short::deserialize(StrDeserializer::new(text)).map(TextOr::Short)
            }

            fn visit_bool<E: de::Error>(self, flag: bool) -> Result<Self::Value, E> {
                Short::deserialize(BoolDeserializer::new(flag)).map(TextOr::Short)
            }

            fn visit_seq<A: SeqAccess<'de>>(self, items: A) -> Result<Self::Value, A::Error> {
                Long::deserialize(ListOnly(SeqAccessDeserializer::new(items))).map(TextOr::Long)
            }

            fn visit_map<A: MapAccess<'de>>(self, fields: A) -> Result<Self::Value, A::Error> {
                Long::deserialize(MapAccessDeserializer::new(fields)).map(TextOr::Long)
            }
        }

        deserializer.deserialize_any(Either(PhantomData))
    }
}

/// Keeps serde from reading a list as a struct's fields by position.
struct ListOnly<D>(D);

impl<'de, D: Deserializer<'de>> Deserializer<'de> for ListOnly<D> {
    type Error = D::Error;

    fn deserialize_any<V: Visitor<'de>>(self, visitor: V) -> Result<V::Value, D::Error> {
        self.0.deserialize_any(visitor)
    }

    fn deserialize_struct<V: Visitor<'de>>(self, _: &str, _: &[&str], _: V) -> Result<V::Value, D::Error> {
        Err(de::Error::invalid_type(de::Unexpected::Seq, &"text or a mapping"))
    }

    serde::forward_to_deserialize_any! {
        bool i8 i16 i32 i64 u8 u16 u32 u64 f32 f64 char str string bytes byte_buf option unit unit_struct
        newtype_struct seq tuple tuple_struct map enum identifier ignored_any
    }
}

impl<Short: JsonSchema, Long: JsonSchema> JsonSchema for TextOr<Short, Long> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> Cow<'static, str> {
        format!("{}Or{}", Short::schema_name(), Long::schema_name()).into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        json_schema!({"anyOf": [generator.subschema_for::<Short>(), generator.subschema_for::<Long>()]})
    }
}

/// For the two keys where `null` is a way to say "none".
pub fn text_or_null<'de, D: Deserializer<'de>>(deserializer: D) -> Result<Option<Text>, D::Error> {
    match serde_json::Value::deserialize(deserializer)? {
        serde_json::Value::Null => Ok(None),
        serde_json::Value::String(text) => Text::try_from(text).map(Some).map_err(de::Error::custom),
        _ => Err(de::Error::custom("expected a path or null")),
    }
}
