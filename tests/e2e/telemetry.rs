//! OTLP, to receivers on loopback that are built from OpenTelemetry's own protocol definitions.

use crate::support::server::{Server, bash, call, respond, say};
use crate::support::{Outcome, Project, assert_has, eventually};
use cowork_test_macros::e2e;
use opentelemetry_proto::tonic::collector::metrics::v1::ExportMetricsServiceRequest;
use opentelemetry_proto::tonic::collector::trace::v1::trace_service_server::{TraceService, TraceServiceServer};
use opentelemetry_proto::tonic::collector::trace::v1::{ExportTraceServiceRequest, ExportTraceServiceResponse};
use prost::Message;
use serde_json::json;
use std::sync::mpsc::{Sender, channel};
use std::time::Duration;
use tonic::{Request, Response, Status};

struct Receiver(Sender<ExportTraceServiceRequest>);

#[tonic::async_trait]
impl TraceService for Receiver {
    async fn export(
        &self,
        request: Request<ExportTraceServiceRequest>,
    ) -> Result<Response<ExportTraceServiceResponse>, Status> {
        self.0.send(request.into_inner()).unwrap();
        Ok(Response::new(ExportTraceServiceResponse::default()))
    }
}

#[e2e]
fn a_trace_arrives_over_grpc_with_no_secret_or_prompt(project: &mut Project) {
    let (runtime, (sender, received)) = (tokio::runtime::Runtime::new().unwrap(), channel());
    let listener = runtime.block_on(tokio::net::TcpListener::bind("127.0.0.1:0")).unwrap();
    project.set("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", &format!("http://{}", listener.local_addr().unwrap()));
    project.set("OTEL_EXPORTER_OTLP_PROTOCOL", "grpc");
    project.set("TRACEPARENT", &format!("00-{}-{}-01", "ab".repeat(16), "cd".repeat(8)));
    let incoming = tokio_stream::wrappers::TcpListenerStream::new(listener);
    runtime.spawn(
        tonic::transport::Server::builder().serve_with_incoming(TraceServiceServer::new(Receiver(sender)), incoming),
    );

    let options = ["private a", "private b"].map(|label| json!({"label": label, "description": "private"}));
    let question =
        json!({"question": "A private question?", "header": "private", "multiSelect": false, "options": options});
    let model = Server::model(vec![
        call("AskUserQuestion", json!({"questions": [question]})),
        bash("echo private output; exit 1"),
        say("A private reply."),
    ]);
    project.use_any_backend();
    let key = project.go_live(&model);
    project.write("test.yaml", "{fidelity: container, prompt: A private prompt., on_unanswered: first}");
    project.cowork(&["run", "test.yaml", "--label", &key]).exits(0);

    let trace = received.recv_timeout(Duration::from_secs(90)).unwrap();
    let all = format!("{trace:?}");
    assert!(!all.contains("private") && !all.contains(&key), "{all}");
    let spans = &trace.resource_spans[0].scope_spans[0].spans;
    let mut in_order = Vec::from_iter(spans);
    in_order.sort_by_key(|span| (span.name == "model call", span.start_time_unix_nano));
    let outline = in_order.iter().map(|span| {
        let parent = spans.iter().find(|parent| parent.span_id == span.parent_span_id);
        assert!(span.trace_id == [0xab; 16] && span.start_time_unix_nano <= span.end_time_unix_nano);
        let mark = if span.status.as_ref().is_some_and(|status| status.code != 0) { "!" } else { "" };
        format!(
            "{} > {}{mark}",
            parent.map_or(hex::encode(&span.parent_span_id), |parent| parent.name.clone()),
            span.name
        )
    });
    let expected = "cdcdcdcdcdcdcdcd > run, run > prepare, run > lease, run > stage, run > drive, drive > tool AskUserQuestion, \
        drive > gate question, drive > tool Bash!, run > judge, drive > model call, drive > model call, drive > model call";
    assert_eq!(outline.collect::<Vec<_>>().join(", "), expected);
    let keys = |name: &str| {
        let span = spans.iter().find(|span| span.name == name).unwrap();
        Vec::from_iter(span.attributes.iter().map(|attribute| attribute.key.as_str())).join(" ")
    };
    assert_eq!(["tool Bash", "gate question"].map(keys), ["gen_ai.tool.name", "cowork.answered_by"]);
    assert_has(
        &keys("run"),
        "cowork.run_id cowork.scenario cowork.tier cowork.sandbox cowork.model_source cowork.warm",
    );
    assert_has(&keys("model call"), "gen_ai.usage.input_tokens");
}

#[e2e]
fn traces_and_metrics_go_over_http_for_the_caller_that_asks(project: &mut Project) {
    project.use_any_backend();
    let (silent, collector) = (project.neighbour(), Server::start(|_, out| respond(out, 200, "", "")));
    project.set("OTEL_EXPORTER_OTLP_ENDPOINT", &format!("{}/otlp/", collector.url()));
    project.set("OTEL_EXPORTER_OTLP_HEADERS", "authorization=Bearer%20abc");
    project.run("model_script: [Done.]").exits(0);
    silent.run("model_script: [Done.]").exits(0);
    project.cowork(&["daemon", "stop"]).exits(0);

    let seen = collector.seen();
    let heads: Vec<_> = seen.iter().map(|seen| (seen.url.as_str(), seen.header("authorization").unwrap())).collect();
    assert_eq!(heads, [("/otlp/v1/traces", "Bearer abc"), ("/otlp/v1/metrics", "Bearer abc")]);
    let trace = ExportTraceServiceRequest::decode(&*seen[0].bytes).unwrap().resource_spans.remove(0);
    assert_eq!(trace.scope_spans[0].spans.iter().filter(|span| span.name == "run").count(), 1);
    assert_has(&format!("{:?}", trace.resource), "coworkd");
    let metrics = ExportMetricsServiceRequest::decode(&*seen[1].bytes)
        .unwrap()
        .resource_metrics
        .remove(0)
        .scope_metrics
        .remove(0)
        .metrics;
    let metric = |name| format!("{:?}", metrics.iter().find(|metric| metric.name == name).unwrap().data);
    assert_has(&metric("cowork.pool.misses"), "AsInt(1)");
    assert_has(&metric("cowork.queue.queued"), "AsInt(0)");

    let broken = Server::start(|_, out| respond(out, 500, "", ""));
    project.set("OTEL_EXPORTER_OTLP_ENDPOINT", &broken.url());
    project.run("model_script: [Done.]").exits(0);
    eventually("the warning", || project.cowork(&["daemon", "logs"]).stdout.find("telemetry was not delivered"));
}

#[e2e]
fn each_caller_gets_its_own_spans_and_nothing_of_the_daemons_environment(first: &mut Project) {
    first.use_any_backend();
    let mut daemon = first.command(env!("CARGO_BIN_EXE_coworkd").as_ref(), &["--log", "warn"]);
    daemon.env("OTEL_EXPORTER_OTLP_HEADERS", "x-daemon=own").env("OTEL_RESOURCE_ATTRIBUTES", "daemons=own");
    let daemon = daemon.env("OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT", "0").spawn().unwrap();
    eventually("the socket", || first.state_dir().join("coworkd.sock").exists().then_some(()));
    let mut second = first.neighbour();
    let callers = [(&mut *first, "first-service"), (&mut second, "second-service")].map(|(project, name)| {
        let collector = Server::start(|_, out| respond(out, 200, "", ""));
        project.set("OTEL_EXPORTER_OTLP_TRACES_ENDPOINT", &collector.url());
        project.set("OTEL_SERVICE_NAME", name);
        (project.start("model_script: [Done.]"), collector, name)
    });
    for (client, collector, name) in callers {
        let run_dir = Outcome::of(client).exits(0).run_dir();
        let seen = eventually("the trace", || collector.seen().pop());
        let trace = format!("{:?}", ExportTraceServiceRequest::decode(&*seen.bytes).unwrap());
        assert_has(&trace, name);
        assert_has(&trace, run_dir.file_name().unwrap().to_str().unwrap());
        assert_eq!(
            (trace.matches("cowork.run_id").count(), trace.contains("daemons"), seen.header("x-daemon")),
            (1, false, None)
        );
    }
    first.cowork(&["daemon", "stop"]).exits(0);
    let log = Outcome::of(daemon).exits(0).stderr;
    assert!(!log.contains("INFO"), "{log}");
}

#[e2e]
fn the_configuration_filters_the_log(project: &mut Project) {
    project.configure_daemon("log: warn,cowork_daemon::server=info");
    project.cowork(&["daemon", "start"]).exits(0);
    project.cowork(&["daemon", "stop"]).exits(0);
    let log = project.cowork(&["daemon", "logs"]).stdout;
    assert!(log.contains("listening") && !log.contains("Shutdown"), "{log}");

    project.configure_daemon("log: cowork_daemon=loud");
    assert_has(&project.cowork(&["daemon", "start"]).exits(2).stderr, "daemon.yaml:1");
}
