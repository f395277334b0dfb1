//! The pool and the queue as metrics. They name no project, since any caller may ask for them.

use super::{nanoseconds, scope};
use crate::Daemon;
use opentelemetry_proto::tonic::collector::metrics::v1::ExportMetricsServiceRequest;
use opentelemetry_proto::tonic::metrics::v1::metric::Data;
use opentelemetry_proto::tonic::metrics::v1::number_data_point::Value;
use opentelemetry_proto::tonic::metrics::v1::{
    AggregationTemporality, Gauge, Metric, NumberDataPoint, ResourceMetrics, ScopeMetrics, Sum,
};
use opentelemetry_proto::tonic::resource::v1::Resource;
use std::time::SystemTime;

pub fn snapshot(daemon: &Daemon, resource: Resource) -> ExportMetricsServiceRequest {
    let (pool, queue, now) = (crate::sandbox::pool_status(&daemon.pool), daemon.scheduler.status(), SystemTime::now());
    let points = |value: u64| {
        vec![NumberDataPoint {
            start_time_unix_nano: nanoseconds(daemon.started_at),
            time_unix_nano: nanoseconds(now),
            value: Some(Value::AsInt(value as i64)),
            ..NumberDataPoint::default()
        }]
    };
    let gauge = |value: u32| Data::Gauge(Gauge { data_points: points(value.into()) });
    let aggregation_temporality = AggregationTemporality::Cumulative.into();
    let counter = |value| Data::Sum(Sum { data_points: points(value), aggregation_temporality, is_monotonic: true });
    let metrics = [
        ("cowork.pool.ready", "Warm sandboxes", gauge(pool.kinds.iter().map(|kind| kind.ready).sum())),
        ("cowork.pool.hits", "Runs that got a warm sandbox", counter(pool.hits)),
        ("cowork.pool.misses", "Runs that started their own", counter(pool.misses)),
        ("cowork.queue.running", "Runs under way", gauge(queue.running)),
        ("cowork.queue.queued", "Runs that wait for their turn", gauge(queue.queued)),
        ("cowork.queue.limit", "Runs that may work at once", gauge(queue.limit)),
    ]
    .map(|(name, description, data)| Metric {
        name: name.into(),
        description: description.into(),
        data: Some(data),
        ..Metric::default()
    });
    let scope_metrics = vec![ScopeMetrics { scope: scope(), metrics: metrics.into(), ..ScopeMetrics::default() }];
    let resource_metrics =
        vec![ResourceMetrics { resource: Some(resource), scope_metrics, ..ResourceMetrics::default() }];
    ExportMetricsServiceRequest { resource_metrics }
}
