//! One run's spans. They hold names, counts and times, and no text of a prompt, a tool, an answer or an error.

use super::TARGET;
use super::metrics::Reading;
use super::provider::Provider;
use crate::egress::ModelCall;
use crate::lock;
use cowork_types::Result;
use cowork_types::agent::event::{Event, Request};
use cowork_types::evidence::observation::Observation;
use cowork_types::scrub::Scrubber;
use cowork_types::settings::{Settings, Var};
use cowork_types::text::cut;
use opentelemetry::propagation::TextMapPropagator;
use opentelemetry::trace::{Span as _, SpanBuilder, SpanKind, Status};
use opentelemetry::{Context, KeyValue};
use opentelemetry_sdk::propagation::TraceContextPropagator;
use serde_json::{Value, json};
use std::collections::HashMap;
use std::sync::{Arc, Mutex};
use tracing::Span;
use tracing_opentelemetry::OpenTelemetrySpanExt;

const MAX_SPANS: usize = 5000;

/// It does nothing unless the caller has asked for telemetry.
#[derive(Default)]
pub struct Trace(Mutex<Option<Spans>>);

#[derive(Clone, PartialEq, Eq, Hash)]
enum Key {
    Call(String),
    Gate(String),
}

/// A span ends when it is dropped. None is ever entered, since calls and gates overlap on one task.
struct Spans {
    provider: Arc<Provider>,
    scrubber: Scrubber,
    run: Span,
    phase: Option<Span>,
    open: HashMap<Key, Span>,
    /// Also of those that have ended, since a subagent can outlast the call that started it.
    contexts: HashMap<Key, Context>,
}

fn start(name: &str, parent: Context) -> Span {
    let span = tracing::info_span!(target: TARGET, parent: None, "span", otel.name = name);
    // It fails only for a span that has been entered, or that no layer takes.
    let _ = span.set_parent(parent);
    span
}

fn end(span: Span, has_failed: bool) {
    if has_failed {
        span.set_status(Status::error(""));
    }
}

impl Spans {
    fn current(&self) -> Context {
        self.phase.as_ref().unwrap_or(&self.run).context()
    }

    fn open(&mut self, key: Key, name: &str, parent: Context) {
        if self.contexts.len() < MAX_SPANS && !self.contexts.contains_key(&key) {
            let span = start(cut(&self.scrubber.text(name), 128), parent);
            self.contexts.insert(key.clone(), span.context());
            self.open.insert(key, span);
        }
    }

    fn close(&mut self, key: &Key, has_failed: bool) {
        self.open.remove(key).into_iter().for_each(|span| end(span, has_failed));
    }

    /// From an object's fields. Those that are null are left out.
    fn attributes(&self, mut fields: Value) -> Vec<KeyValue> {
        self.scrubber.value(&mut fields);
        let attribute = |(key, value): (&String, &Value)| {
            let value: opentelemetry::Value = match value {
                Value::String(text) => cut(text, 256).to_owned().into(),
                Value::Bool(flag) => (*flag).into(),
                number if number.is_i64() => number.as_i64()?.into(),
                other => other.as_f64()?.into(),
            };
            Some(KeyValue::new(key.clone(), value))
        };
        fields.as_object().into_iter().flatten().filter_map(attribute).collect()
    }

    fn describe(&self, span: Option<&Span>, fields: Value) {
        let Some(span) = span else { return };
        self.attributes(fields).into_iter().for_each(|attribute| span.set_attribute(attribute.key, attribute.value));
    }
}

impl Trace {
    /// `instance` names this daemon.
    pub fn new(settings: &Settings, instance: &str) -> Result<Self> {
        let Some(provider) = Provider::of(settings, instance)? else { return Ok(Self::default()) };
        let inherited = settings.get(Var::TraceParent).map(|header| ("traceparent".to_owned(), header.to_owned()));
        let callers = Context::new().with_value(Arc::clone(&provider.tracer));
        let callers =
            TraceContextPropagator::new().extract_with_context(&callers, &HashMap::<_, _>::from_iter(inherited));
        let (run, scrubber) = (start("run", callers), Scrubber::new(settings));
        let spans = Spans { provider, scrubber, run, phase: None, open: HashMap::new(), contexts: HashMap::new() };
        Ok(Self(Mutex::new(Some(spans))))
    }

    fn with(&self, change: impl FnOnce(&mut Spans)) {
        lock(&self.0).as_mut().map(change);
    }

    /// Ends the phase before it.
    pub fn enter(&self, phase: &'static str) {
        self.with(|spans| {
            drop(spans.phase.take());
            spans.phase = Some(start(phase, spans.run.context()));
        });
    }

    pub fn describe(&self, fields: Value) {
        self.with(|spans| spans.describe(Some(&spans.run), fields));
    }

    pub fn observe(&self, observation: &Observation) {
        self.with(|spans| match observation {
            Observation::Agent(Event::Call(call)) => {
                let key = Key::Call(call.id.clone().unwrap_or_default());
                let parent = call.parent.clone().and_then(|parent| spans.contexts.get(&Key::Call(parent)).cloned());
                spans.open(key.clone(), &format!("tool {}", call.name), parent.unwrap_or_else(|| spans.current()));
                spans.describe(spans.open.get(&key), json!({"gen_ai.tool.name": call.name}));
            }
            Observation::Agent(Event::ToolResult(result)) => {
                spans.close(&Key::Call(result.call_id.clone().unwrap_or_default()), result.is_error);
            }
            Observation::Agent(Event::Request { id, request: Request::Gate(gate) }) => {
                spans.open(Key::Gate(id.clone()), &format!("gate {}", gate.kind()), spans.current());
            }
            Observation::Decided { request_id, ruling, .. } => {
                let key = Key::Gate(request_id.clone());
                spans.describe(spans.open.get(&key), json!({"cowork.answered_by": ruling.by}));
                spans.close(&key, false);
            }
            _ => {}
        });
    }

    /// They go to the tracer itself, since a span of `tracing` cannot lie in the past.
    pub fn add_model_calls(&self, calls: impl FnOnce() -> Vec<ModelCall>) {
        self.with(|spans| {
            for call in calls().into_iter().take(MAX_SPANS.saturating_sub(spans.contexts.len())) {
                let count = |name| call.usage.get(name).and_then(Value::as_u64);
                let fields = json!({
                    "gen_ai.response.model": call.model, "http.response.status_code": call.status,
                    "gen_ai.usage.input_tokens": count("input_tokens"), "gen_ai.usage.output_tokens": count("output_tokens"),
                });
                let mut span = SpanBuilder::from_name("model call")
                    .with_kind(SpanKind::Client)
                    .with_start_time(call.began)
                    .with_attributes(spans.attributes(fields))
                    .start_with_context(&*spans.provider.tracer, &spans.current());
                if call.status >= 400 {
                    span.set_status(Status::error(""));
                }
                span.end_with_timestamp(call.ended);
            }
        });
    }

    /// Ends every span, and returns the work of sending them. A call or gate that is still open has failed.
    pub fn finish(&self, has_failed: bool, reading: &dyn Fn() -> Reading) -> Option<impl Future<Output = ()> + use<>> {
        let Spans { provider, run, phase, open, .. } = lock(&self.0).take()?;
        open.into_values().for_each(|span| end(span, true));
        drop(phase);
        end(run, has_failed);
        Some(provider.export(reading()))
    }
}
