//! The tracer, the meter and the exporters for one endpoint, which the runs of all its callers share.

use super::endpoint::{self, Endpoint, METRICS, TRACES};
use super::metrics::{Metrics, Reading};
use super::scope;
use crate::upstream::Upstream;
use crate::{blocking, lock};
use cowork_types::Result;
use cowork_types::settings::{Settings, Var};
use opentelemetry::Context;
use opentelemetry::global::BoxedTracer;
use opentelemetry::trace::TracerProvider;
use opentelemetry_otlp::{MetricExporter, SpanExporter};
use opentelemetry_sdk::error::OTelSdkResult;
use opentelemetry_sdk::metrics::exporter::PushMetricExporter;
use opentelemetry_sdk::trace::{Sampler, SdkTracerProvider, Span, SpanData, SpanExporter as _, SpanProcessor};
use std::collections::VecDeque;
use std::sync::{Arc, Mutex};
use std::time::Duration;

const MAX_KEPT: usize = 16;

pub struct Provider {
    /// The variables by which it differs from another, and so no credential of the model's.
    settings: Settings,
    pub tracer: Arc<BoxedTracer>,
    ended: EndedSpans,
    traces: Option<(Endpoint, SpanExporter)>,
    metrics: Option<(Endpoint, MetricExporter, Metrics)>,
}

/// Holds spans until a run ends. The batch processor would keep a thread, and tell nobody of a failure.
#[derive(Debug, Clone, Default)]
struct EndedSpans(Arc<Mutex<Vec<SpanData>>>);

impl SpanProcessor for EndedSpans {
    fn on_start(&self, _: &mut Span, _: &Context) {}

    fn on_end(&self, span: SpanData) {
        lock(&self.0).push(span);
    }

    fn force_flush(&self) -> OTelSdkResult {
        Ok(())
    }

    fn shutdown_with_timeout(&self, _: Duration) -> OTelSdkResult {
        Ok(())
    }
}

fn for_export(settings: &Settings) -> Settings {
    let mut kept = Settings::default();
    for var in Var::ALL {
        match (var, settings.get(*var)) {
            (Var::CertFile | Var::CertDir | Var::NodeCerts, Some(path)) => {
                kept.set(*var, settings.cwd.join(path).to_string_lossy());
            }
            (Var::HttpProxy | Var::HttpsProxy | Var::AllProxy | Var::NoProxy, Some(value)) => kept.set(*var, value),
            (_, Some(value)) if var.name().starts_with("OTEL_") => kept.set(*var, value),
            _ => {}
        }
    }
    kept
}

impl Provider {
    /// `None` when the caller asks for no telemetry. `instance` names this daemon.
    pub fn of(settings: &Settings, instance: &str) -> Result<Option<Arc<Self>>> {
        /// Kept between runs, so that a receiver sees each counter as one series. The one used last comes first.
        static KEPT: Mutex<VecDeque<Arc<Provider>>> = Mutex::new(VecDeque::new());
        let (traces, metrics) = (Endpoint::new(&TRACES, settings)?, Endpoint::new(&METRICS, settings)?);
        if traces.is_none() && metrics.is_none() {
            return Ok(None);
        }
        let settings = for_export(settings);
        blocking(|| {
            let mut kept = lock(&KEPT);
            let known = kept.iter().position(|provider| provider.settings.variables() == settings.variables());
            let provider = match known.and_then(|index| kept.remove(index)) {
                Some(provider) => provider,
                None => Arc::new(Self::new(settings, instance, traces, metrics)?),
            };
            kept.push_front(Arc::clone(&provider));
            kept.truncate(MAX_KEPT);
            Ok(Some(provider))
        })
    }

    fn new(settings: Settings, instance: &str, traces: Option<Endpoint>, metrics: Option<Endpoint>) -> Result<Self> {
        let (resource, upstream) = (endpoint::resource(&settings, instance), Upstream::new(&settings));
        let mut span_exporter = traces.as_ref().map(|endpoint| endpoint.span_exporter(&upstream)).transpose()?;
        span_exporter.iter_mut().for_each(|exporter| exporter.set_resource(&resource));
        let metric_exporter = metrics.as_ref().map(|endpoint| endpoint.metric_exporter(&upstream)).transpose()?;
        let (ended, sampler) =
            (EndedSpans::default(), if traces.is_some() { Sampler::AlwaysOn } else { Sampler::AlwaysOff });
        let spans = SdkTracerProvider::builder().with_sampler(sampler).with_span_processor(ended.clone()).build();
        Ok(Self {
            settings,
            tracer: Arc::new(BoxedTracer::new(Box::new(spans.tracer_with_scope(scope())))),
            ended,
            traces: traces.zip(span_exporter),
            metrics: metrics
                .zip(metric_exporter)
                .map(|(endpoint, exporter)| (endpoint, exporter, Metrics::new(resource))),
        })
    }

    /// Takes the spans that have ended and the metrics now, and sends them when it is awaited.
    pub fn export(self: Arc<Self>, reading: Reading) -> impl Future<Output = ()> {
        let spans = std::mem::take(&mut *lock(&self.ended.0));
        let collected = self.metrics.as_ref().map(|(.., metrics)| metrics.collect(reading));
        async move {
            if let Some((endpoint, exporter)) = self.traces.as_ref().filter(|_| !spans.is_empty()) {
                endpoint.deliver(exporter.export(spans)).await;
            }
            if let Some(((endpoint, exporter, _), collected)) = self.metrics.as_ref().zip(collected) {
                endpoint.deliver(async { exporter.export(&collected?).await }).await;
            }
        }
    }
}
