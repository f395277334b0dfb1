//! Evidence that a run may not have.

use schemars::{JsonSchema, Schema, SchemaGenerator};
use serde::{Deserialize, Deserializer, Serialize, Serializer};

/// No check may pass on `No`. An empty list inside `Yes` is real evidence.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Collected<T> {
    Yes(T),
    #[default]
    No,
}

impl<T> Collected<T> {
    pub fn get(&self) -> Option<&T> {
        if let Self::Yes(value) = self { Some(value) } else { None }
    }

    pub fn get_mut(&mut self) -> Option<&mut T> {
        if let Self::Yes(value) = self { Some(value) } else { None }
    }

    pub fn into_option(self) -> Option<T> {
        if let Self::Yes(value) = self { Some(value) } else { None }
    }

    pub fn is_missing(&self) -> bool {
        matches!(self, Self::No)
    }
}

impl<T> Collected<Vec<T>> {
    /// Those that were seen. Finding nothing among them proves nothing, so a check uses `get`.
    pub fn seen(&self) -> &[T] {
        self.get().map_or(&[], Vec::as_slice)
    }

    pub fn seen_mut(&mut self) -> &mut [T] {
        self.get_mut().map_or(&mut [], Vec::as_mut_slice)
    }

    pub fn count(&self) -> Option<u64> {
        self.get().map(|items| items.len() as u64)
    }
}

impl<T> From<Option<T>> for Collected<T> {
    fn from(value: Option<T>) -> Self {
        value.map_or(Self::No, Self::Yes)
    }
}

impl<T: Serialize> Serialize for Collected<T> {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        self.get().serialize(serializer)
    }
}

impl<'de, T: Deserialize<'de>> Deserialize<'de> for Collected<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        Option::deserialize(deserializer).map(Self::from)
    }
}

impl<T: JsonSchema> JsonSchema for Collected<T> {
    fn inline_schema() -> bool {
        true
    }

    fn schema_name() -> std::borrow::Cow<'static, str> {
        Option::<T>::schema_name()
    }

    fn json_schema(generator: &mut SchemaGenerator) -> Schema {
        generator.subschema_for::<Option<T>>()
    }
}
