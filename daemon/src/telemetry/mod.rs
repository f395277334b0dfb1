//! OpenTelemetry: a trace for each run, and the state of the pool and the queue at its end.
//!
//! A run's caller says where they go, so there is one provider for each endpoint, and none for the process.

mod endpoint;
mod metrics;
mod provider;
mod trace;

pub use metrics::Reading;
pub use trace::Trace;

use opentelemetry::global::{BoxedSpan, BoxedTracer};
use opentelemetry::trace::noop::NoopTracer;
use opentelemetry::trace::{SpanBuilder, Tracer};
use opentelemetry::{Context, InstrumentationScope};
use std::sync::Arc;
use tracing_subscriber::filter::filter_fn;
use tracing_subscriber::{Layer, Registry};

/// Only spans with this target are sent. No event is, since the log quotes errors.
const TARGET: &str = "cowork::telemetry";

/// Hands each span to the tracer that its context carries, which is that of its run's caller.
struct CallersTracer;

impl Tracer for CallersTracer {
    type Span = BoxedSpan;

    fn build_with_context(&self, builder: SpanBuilder, parent: &Context) -> BoxedSpan {
        match parent.get::<Arc<BoxedTracer>>() {
            Some(tracer) => tracer.build_with_context(builder, parent),
            None => BoxedTracer::new(Box::new(NoopTracer::new())).build_with_context(builder, parent),
        }
    }
}

pub fn layer() -> impl Layer<Registry> {
    tracing_opentelemetry::layer()
        .with_tracer(CallersTracer)
        .with_context_activation(false)
        .with_location(false)
        .with_target(false)
        .with_threads(false)
        .with_tracked_inactivity(false)
        .with_filter(filter_fn(|metadata| metadata.is_span() && metadata.target() == TARGET))
}

/// The exporters would add the headers in the daemon's own variables to those of every caller.
///
/// # Safety
/// No other thread may exist.
pub unsafe fn remove_own_variables() {
    for (name, _) in std::env::vars_os().filter(|(name, _)| name.as_encoded_bytes().starts_with(b"OTEL_")) {
        // SAFETY: the caller has the only thread.
        unsafe { std::env::remove_var(name) };
    }
}

fn scope() -> InstrumentationScope {
    InstrumentationScope::builder("cowork").with_version(env!("CARGO_PKG_VERSION")).build()
}
