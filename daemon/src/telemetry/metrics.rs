//! The pool and the queue as metrics. They name no project, since any caller may ask for them.

use super::scope;
use crate::lock;
use opentelemetry::metrics::{AsyncInstrument, MeterProvider};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::error::{OTelSdkError, OTelSdkResult};
use opentelemetry_sdk::metrics::data::ResourceMetrics;
use opentelemetry_sdk::metrics::reader::MetricReader;
use opentelemetry_sdk::metrics::{InstrumentKind, ManualReader, Pipeline, SdkMeterProvider, Temporality};
use std::sync::{Arc, Mutex, Weak};
use std::time::Duration;

#[derive(Default)]
pub struct Reading {
    pub ready: u64,
    pub hits: u64,
    pub misses: u64,
    pub running: u64,
    pub queued: u64,
    pub limit: u64,
}

/// A name, a description, and where its value is.
type Metric = (&'static str, &'static str, fn(&Reading) -> u64);

const GAUGES: [Metric; 4] = [
    ("cowork.pool.ready", "Warm sandboxes", |now| now.ready),
    ("cowork.queue.running", "Runs under way", |now| now.running),
    ("cowork.queue.queued", "Runs that wait for their turn", |now| now.queued),
    ("cowork.queue.limit", "Runs that may work at once", |now| now.limit),
];
const COUNTERS: [Metric; 2] = [
    ("cowork.pool.hits", "Runs that got a warm sandbox", |now| now.hits),
    ("cowork.pool.misses", "Runs that started their own", |now| now.misses),
];

pub struct Metrics {
    reading: Arc<Mutex<Reading>>,
    reader: SharedReader,
    _provider: SdkMeterProvider,
}

impl Metrics {
    pub fn new(resource: Resource) -> Self {
        let (reading, reader) = (Arc::<Mutex<Reading>>::default(), SharedReader::default());
        let provider = SdkMeterProvider::builder().with_resource(resource).with_reader(reader.clone()).build();
        let meter = provider.meter_with_scope(scope());
        let observe = |value: fn(&Reading) -> u64| {
            let reading = Arc::clone(&reading);
            move |instrument: &dyn AsyncInstrument<u64>| instrument.observe(value(&lock(&reading)), &[])
        };
        for (name, description, value) in GAUGES {
            meter.u64_observable_gauge(name).with_description(description).with_callback(observe(value)).build();
        }
        for (name, description, value) in COUNTERS {
            meter.u64_observable_counter(name).with_description(description).with_callback(observe(value)).build();
        }
        Self { reading, reader, _provider: provider }
    }

    pub fn collect(&self, reading: Reading) -> Result<ResourceMetrics, OTelSdkError> {
        *lock(&self.reading) = reading;
        let mut collected = ResourceMetrics::default();
        self.reader.collect(&mut collected).map(|()| collected)
    }
}

/// A provider takes its reader for good, and the periodic one would keep a thread, and send when no run has asked.
#[derive(Debug, Clone, Default)]
struct SharedReader(Arc<ManualReader>);

impl MetricReader for SharedReader {
    fn register_pipeline(&self, pipeline: Weak<Pipeline>) {
        self.0.register_pipeline(pipeline);
    }

    fn collect(&self, metrics: &mut ResourceMetrics) -> OTelSdkResult {
        self.0.collect(metrics)
    }

    fn force_flush(&self) -> OTelSdkResult {
        self.0.force_flush()
    }

    fn shutdown_with_timeout(&self, timeout: Duration) -> OTelSdkResult {
        self.0.shutdown_with_timeout(timeout)
    }

    fn temporality(&self, kind: InstrumentKind) -> Temporality {
        self.0.temporality(kind)
    }
}
