//! OpenTelemetry 0.31 over tonic, a `prometheus` registry, rustls on `ring`, a pinned tokio, and a
//! filter on each layer. It prints its `/metrics` and exits.
//!
//! Usage: `distributed-host with|without|unaware`. The last adds warmline's layer, and doesn't tell
//! warmline of the OpenTelemetry layer before it.

use std::convert::Infallible;
use std::error::Error;
use std::time::Duration;

use opentelemetry::trace::TracerProvider;
use opentelemetry_otlp::SpanExporter;
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::trace::SdkTracerProvider;
use prometheus::{IntCounter, Registry, TextEncoder};
use tonic::Status;
use tonic::body::Body;
use tonic::transport::Server;
use tracing_subscriber::EnvFilter;
use tracing_subscriber::prelude::*;
use warmline::instrument;
use warmline::serving::RequestLayer;

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let mode = std::env::args().nth(1).ok_or("expected an argument")?;
    let service = format!("distributed-{mode}");
    let provider = SdkTracerProvider::builder()
        .with_batch_exporter(SpanExporter::builder().with_tonic().build()?)
        .with_resource(Resource::builder().with_service_name(service.clone()).build())
        .build();
    let registry = Registry::new();
    let requests = IntCounter::new("frontend_requests_total", "Requests")?;
    registry.register(Box::new(requests.clone()))?;

    let builder = warmline::builder().service_name(service).log_events(true);
    let builder = builder.shutdown_timeout(Duration::from_secs(60));
    let telemetry = match &*mode {
        "with" => Some(builder.export_spans(false).build()?),
        "unaware" => Some(builder.build()?),
        _ => None,
    };
    if let Some(telemetry) = &telemetry {
        telemetry.add_prometheus_registry(registry.clone());
    }
    let logs = tracing_subscriber::fmt::layer().json().with_writer(std::io::stderr);
    let spans = tracing_opentelemetry::layer().with_tracer(provider.tracer("frontend"));
    tracing_subscriber::registry()
        .with(logs.with_filter(EnvFilter::new("info")))
        .with(spans.with_filter(EnvFilter::new("info")))
        .with(telemetry.as_ref().map(warmline::Telemetry::layer))
        .init();
    tracing::info!(level = %tracing::level_filters::LevelFilter::current(), "starting");

    // rustls panics here if the build has two crypto providers.
    #[allow(deprecated, reason = "it is what programs call")]
    let _ = rustls::ClientConfig::builder();

    start("qwen").await?;
    tracing::info_span!("generate").in_scope(|| requests.inc());

    // tonic's server takes our request layer. It stops at once.
    let answer = |_| async { Ok::<_, Infallible>(Status::internal("").into_http::<Body>()) };
    let server = Server::builder().layer(RequestLayer::new());
    server.serve_with_shutdown("127.0.0.1:0".parse()?, tower::service_fn(answer), async {}).await?;

    print!("{}", TextEncoder::new().encode_to_string(&registry.gather())?);
    drop(telemetry);
    Ok(provider.shutdown()?)
}

#[instrument(load = model)]
async fn start(model: &str) -> Result<(), &'static str> {
    warmline::phase("download").fail("403 for https://mirror/m?token=hunter2");
    download().await
}

#[instrument(phase = "download", fields(source = "hub"))]
async fn download() -> Result<(), &'static str> {
    warmline::annotate("cache", "miss");
    tokio::time::sleep(Duration::from_millis(50)).await;
    Ok(())
}
