//! One run's spans. They hold names, counts and times, and no text of a prompt, a tool, an answer or an error.

use super::export::{self, Exporter, METRICS, TRACES};
use super::{attributes, metrics, nanoseconds, scope};
use crate::egress::ModelCall;
use crate::upstream::Upstream;
use crate::{Daemon, lock};
use cowork_types::agent::event::{Event, Request};
use cowork_types::evidence::observation::Observation;
use cowork_types::scrub::Scrubber;
use cowork_types::settings::{Settings, Var};
use cowork_types::{Result, pattern};
use indexmap::IndexMap;
use opentelemetry_proto::tonic::collector::trace::v1::ExportTraceServiceRequest;
use opentelemetry_proto::tonic::trace::v1::span::SpanKind;
use opentelemetry_proto::tonic::trace::v1::status::StatusCode;
use opentelemetry_proto::tonic::trace::v1::{ResourceSpans, ScopeSpans, Span, Status};
use serde_json::{Value, json};
use std::sync::Mutex;
use std::time::SystemTime;

const MAX_SPANS: usize = 5000;

/// It does nothing unless the caller has asked for telemetry.
#[derive(Default)]
pub struct Trace(Mutex<Option<Spans>>);

#[derive(Clone, PartialEq, Eq, Hash)]
enum Key {
    Run,
    Phase(&'static str),
    Call(String),
    Gate(String),
    ModelCall(usize),
}

struct Spans {
    traces: Option<Exporter>,
    metrics: Option<Exporter>,
    settings: Settings,
    scrubber: Scrubber,
    trace_id: Vec<u8>,
    all: IndexMap<Key, Span>,
    phase: Key,
}

fn random_id(length: usize) -> Vec<u8> {
    uuid::Uuid::new_v4().as_bytes()[..length].into()
}

impl Spans {
    fn open(&mut self, key: Key, name: &str, parent: &Key) -> Option<&mut Span> {
        let span = Span {
            trace_id: self.trace_id.clone(),
            span_id: random_id(8),
            parent_span_id: self.all.get(parent).map(|parent| parent.span_id.clone()).unwrap_or_default(),
            name: cowork_types::text::cut(&self.scrubber.text(name), 128).into(),
            kind: SpanKind::Internal.into(),
            start_time_unix_nano: nanoseconds(SystemTime::now()),
            ..Span::default()
        };
        (self.all.len() < MAX_SPANS || matches!(key, Key::Phase(_))).then(|| self.all.entry(key).or_insert(span))
    }

    fn describe(&mut self, key: &Key, mut fields: Value) {
        self.scrubber.value(&mut fields);
        self.all.get_mut(key).into_iter().for_each(|span| span.attributes.extend(attributes(&fields)));
    }

    fn close(&mut self, key: &Key, has_failed: bool) -> Option<&mut Span> {
        let span = self.all.get_mut(key)?;
        span.end_time_unix_nano = nanoseconds(SystemTime::now());
        span.status = has_failed.then(|| Status { code: StatusCode::Error.into(), ..Status::default() });
        Some(span)
    }
}

impl Trace {
    pub fn new(settings: &Settings) -> Result<Self> {
        let (traces, metrics) = (Exporter::new(&TRACES, settings)?, Exporter::new(&METRICS, settings)?);
        if traces.is_none() && metrics.is_none() {
            return Ok(Self::default());
        }
        let inherited = settings.get(Var::TraceParent).and_then(|header| {
            let (_, [trace, span]) =
                pattern!("^00-([0-9a-f]{32})-([0-9a-f]{16})-[0-9a-f]{2}$").captures(header)?.extract();
            hex::decode(trace).ok().zip(hex::decode(span).ok())
        });
        let (trace_id, parent) = inherited.unwrap_or_else(|| (random_id(16), Vec::new()));
        let (settings, scrubber) = (settings.clone(), Scrubber::new(settings));
        let mut spans = Spans { traces, metrics, settings, scrubber, trace_id, all: IndexMap::new(), phase: Key::Run };
        spans.open(Key::Run, "run", &Key::Run).into_iter().for_each(|run| run.parent_span_id.clone_from(&parent));
        Ok(Self(Mutex::new(Some(spans))))
    }

    fn with(&self, change: impl FnOnce(&mut Spans)) {
        lock(&self.0).as_mut().map(change);
    }

    /// Ends the phase before it.
    pub fn enter(&self, phase: &'static str) {
        self.with(|spans| {
            let ended = std::mem::replace(&mut spans.phase, Key::Phase(phase));
            if ended != Key::Run {
                spans.close(&ended, false);
            }
            spans.open(Key::Phase(phase), phase, &Key::Run);
        });
    }

    pub fn describe(&self, fields: Value) {
        self.with(|spans| spans.describe(&Key::Run, fields));
    }

    pub fn observe(&self, observation: &Observation) {
        self.with(|spans| match observation {
            Observation::Agent(Event::Call(call)) => {
                let key = Key::Call(call.id.clone().unwrap_or_default());
                let parent = call.parent.clone().map(Key::Call).filter(|parent| spans.all.contains_key(parent));
                spans.open(key.clone(), &format!("tool {}", call.name), &parent.unwrap_or(spans.phase.clone()));
                spans.describe(&key, json!({"gen_ai.tool.name": call.name}));
            }
            Observation::Agent(Event::ToolResult(result)) => {
                spans.close(&Key::Call(result.call_id.clone().unwrap_or_default()), result.is_error);
            }
            Observation::Agent(Event::Request { id, request: Request::Gate(gate) }) => {
                spans.open(Key::Gate(id.clone()), &format!("gate {}", gate.kind()), &spans.phase.clone());
            }
            Observation::Decided { request_id, ruling, .. } => {
                spans.describe(&Key::Gate(request_id.clone()), json!({"cowork.answered_by": ruling.by}));
                spans.close(&Key::Gate(request_id.clone()), false);
            }
            _ => {}
        });
    }

    pub fn add_model_calls(&self, calls: impl FnOnce() -> Vec<ModelCall>) {
        self.with(|spans| {
            for (index, call) in calls().into_iter().enumerate() {
                let key = Key::ModelCall(index);
                spans.open(key.clone(), "model call", &spans.phase.clone());
                let count = |name| call.usage.get(name).and_then(Value::as_u64);
                let fields = json!({
                    "gen_ai.response.model": call.model, "http.response.status_code": call.status,
                    "gen_ai.usage.input_tokens": count("input_tokens"), "gen_ai.usage.output_tokens": count("output_tokens"),
                });
                spans.describe(&key, fields);
                if let Some(span) = spans.close(&key, call.status >= 400) {
                    span.kind = SpanKind::Client.into();
                    (span.start_time_unix_nano, span.end_time_unix_nano) = (nanoseconds(call.began), nanoseconds(call.ended));
                }
            }
        });
    }

    /// Sends it all, and no run waits for that.
    pub fn finish(&self, daemon: &Daemon, has_failed: bool) {
        let Some(mut spans) = lock(&self.0).take() else { return };
        spans.close(&spans.phase.clone(), false);
        spans.close(&Key::Run, has_failed);
        let unfinished = spans.all.iter().filter(|(_, span)| span.end_time_unix_nano == 0);
        unfinished.map(|(key, _)| key.clone()).collect::<Vec<_>>().iter().for_each(|key| _ = spans.close(key, true));

        let (resource, upstream) =
            (export::resource(&spans.settings, &daemon.journal.id()), Upstream::new(&spans.settings));
        let measured = metrics::snapshot(daemon, resource.clone());
        let scope_spans =
            vec![ScopeSpans { scope: scope(), spans: spans.all.into_values().collect(), ..ScopeSpans::default() }];
        let resource_spans = vec![ResourceSpans { resource: Some(resource), scope_spans, ..ResourceSpans::default() }];
        daemon.background.spawn(async move {
            if let Some(exporter) = spans.traces {
                exporter.send(&upstream, ExportTraceServiceRequest { resource_spans }).await;
            }
            if let Some(exporter) = spans.metrics {
                exporter.send(&upstream, measured).await;
            }
        });
    }
}
