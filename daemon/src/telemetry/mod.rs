//! OpenTelemetry: a trace for each run, and the state of the pool and the queue at its end.
//!
//! A run's caller says where they go, so each is sent when it is whole and no exporter outlives it.

mod export;
mod metrics;
mod trace;

pub use trace::Trace;

use opentelemetry_proto::tonic::common::v1::{AnyValue, InstrumentationScope, KeyValue, any_value};
use serde_json::Value;
use std::time::{SystemTime, UNIX_EPOCH};

/// From an object's fields. Those that are null are left out.
fn attributes(fields: &Value) -> Vec<KeyValue> {
    let attribute = |(key, value): (&String, &Value)| {
        let value = match value {
            Value::String(text) => any_value::Value::StringValue(cowork_types::text::cut(text, 256).into()),
            Value::Bool(flag) => any_value::Value::BoolValue(*flag),
            number if number.is_i64() => any_value::Value::IntValue(number.as_i64()?),
            other => any_value::Value::DoubleValue(other.as_f64()?),
        };
        Some(KeyValue { key: key.clone(), value: Some(AnyValue { value: Some(value) }), ..KeyValue::default() })
    };
    fields.as_object().into_iter().flatten().filter_map(attribute).collect()
}

fn nanoseconds(time: SystemTime) -> u64 {
    time.duration_since(UNIX_EPOCH).unwrap_or_default().as_nanos() as u64
}

fn scope() -> Option<InstrumentationScope> {
    Some(InstrumentationScope {
        name: "cowork".into(),
        version: env!("CARGO_PKG_VERSION").into(),
        ..Default::default()
    })
}
