//! The types that the registry stands for.

use super::arguments::*;
use crate::evidence::records::RunOutcome;
use crate::input::shapes::{Glob, OneOrMany, Regex, Text, TextOr, ToolGlob, True, Valid};
use crate::rubric::Rubric;
use crate::tier::Lane;
use schemars::{JsonSchema, Schema, SchemaGenerator, json_schema};
use serde::de::{self, Deserialize, Deserializer, MapAccess, Visitor};
use serde::ser::{Serialize, SerializeMap, Serializer};
use std::num::NonZeroU64;

/// One entry of `assert`. Its keys are ANDed.
#[derive(Debug, Clone, Default)]
pub struct Assertion(pub Vec<Check>);

/// What a cassette must hold for a key to be evaluated on replay.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Replay {
    Always,
    /// The replies that were sent to the agent.
    Gates,
    /// The artifact manifest.
    Manifest,
    /// The requests that the proxy saw.
    Egress,
    Never,
}

/// What a key's outcome rests on.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Basis {
    /// What the agent, the tools and the sandbox did.
    Run,
    /// Only what the model said or chose.
    Model,
    /// Nothing: it always passes, and waives a signal.
    Modifier,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Tag {
    /// It can hold of a run's beginning and not of all of it, as every negative check can.
    WholeRun,
    /// It compares the files with how they were before the run.
    PreRun,
    /// It reads files that no cassette lists.
    ReadsFiles,
    /// It cannot pass on `lane: remote`.
    LocalLane,
    /// A model grades it, so it spends.
    Judged,
    /// Only replay adds it, and a scenario may not hold it.
    ReplayOnly,
}

#[derive(Debug)]
pub struct Key {
    pub id: KeyName,
    pub name: &'static str,
    pub description: &'static str,
    pub replay: Replay,
    pub basis: Basis,
    tags: &'static [Tag],
    /// The tiers at which it can pass. Empty means all.
    pub tiers: &'static [&'static str],
    pub schema: fn(&mut SchemaGenerator) -> Schema,
}

impl Key {
    pub fn has(&self, tag: Tag) -> bool {
        self.tags.contains(&tag)
    }
}

impl KeyName {
    pub fn key(self) -> &'static Key {
        &KEYS[self as usize]
    }
}

macro_rules! key_types {
    ($(#[doc = $doc:literal] $name:ident($argument:ty): $replay:ident, $basis:ident $(+ $tag:ident)* $(, at $($tier:ident)|+)? => $check:expr;)*) => {
        /// One key with its argument. The variants are spelled as scenarios spell them.
        #[allow(non_camel_case_types)]
        #[derive(Debug, Clone)]
        pub enum Check { $(#[doc = $doc] $name($argument),)* }

        #[allow(non_camel_case_types)]
        #[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Deserialize)]
        #[serde(field_identifier)]
        pub enum KeyName { $($name,)* }

        pub const KEYS: &[Key] = &[$(Key {
            id: KeyName::$name,
            name: stringify!($name),
            description: $doc.trim_ascii(),
            replay: Replay::$replay,
            basis: Basis::$basis,
            tags: &[$(Tag::$tag),*],
            tiers: &[$($(stringify!($tier)),+)?],
            schema: SchemaGenerator::subschema_for::<$argument>,
        },)*];

        impl Check {
            pub fn key(&self) -> &'static Key {
                match self { $(Self::$name(_) => KeyName::$name.key(),)* }
            }


            fn read<'de, A: MapAccess<'de>>(name: KeyName, entry: &mut A) -> Result<Self, A::Error> {
                match name { $(KeyName::$name => entry.next_value().map(Self::$name),)* }
            }

            fn write<M: SerializeMap>(&self, entry: &mut M) -> Result<(), M::Error> {
                match self { $(Self::$name(argument) => entry.serialize_entry(stringify!($name), argument),)* }
            }
        }
    };
}

crate::assertion_registry!(key_types);

impl<'de> Deserialize<'de> for Assertion {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        struct Entry;

        impl<'de> Visitor<'de> for Entry {
            type Value = Assertion;

            fn expecting(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
                f.write_str("a mapping such as `result: success`")
            }

            fn visit_map<A: de::MapAccess<'de>>(self, mut entry: A) -> Result<Assertion, A::Error> {
                let mut checks = Vec::new();
                while let Some(name) = entry.next_key()? {
                    checks.push(Check::read(name, &mut entry)?);
                }
                Ok(Assertion(checks))
            }
        }

        deserializer.deserialize_map(Entry)
    }
}

impl Serialize for Assertion {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let mut entry = serializer.serialize_map(Some(self.0.len()))?;
        self.0.iter().try_for_each(|check| check.write(&mut entry))?;
        entry.end()
    }
}

impl JsonSchema for Assertion {
    fn schema_name() -> std::borrow::Cow<'static, str> {
        "Assertion".into()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        let describe = |key: &Key| {
            let mut schema = (key.schema)(generator);
            schema.insert("description".into(), key.description.into());
            (key.name.to_owned(), schema.to_value())
        };
        let properties: serde_json::Map<_, _> =
            KEYS.iter().filter(|key| !key.has(Tag::ReplayOnly)).map(describe).collect();
        json_schema!({"type": "object", "properties": properties, "additionalProperties": false})
    }
}
