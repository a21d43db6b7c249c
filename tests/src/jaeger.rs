//! A real Jaeger, which stands where Tempo would.

use std::collections::BTreeMap;
use std::path::Path;

use serde_json::{Value, json};

use crate::collector::{list, text};
use crate::{Running, Span, command, free_address, get};

/// Jaeger's listeners that we have no use for, and that can't be turned off.
const UNUSED: [&str; 8] = [
    "admin.http.host-port",
    "collector.grpc-server.host-port",
    "collector.http-server.host-port",
    "http-server.host-port",
    "processor.jaeger-binary.server-host-port",
    "processor.jaeger-compact.server-host-port",
    "processor.zipkin-compact.server-host-port",
    "query.grpc-server.host-port",
];

#[derive(Debug)]
pub struct Jaeger {
    url: String,
    _processes: [Running; 2],
}

impl Jaeger {
    /// Takes OTLP over HTTP at `address`. conda-forge's Jaeger is older than its OTLP receiver, so
    /// a second Collector translates.
    pub fn start(tools: &Path, address: &str) -> Self {
        let (zipkin, query) = (free_address(), free_address());
        let mut jaeger = Running::start(
            command(tools.join("bin/jaeger-all-in-one"))
                // Jaeger would otherwise trace its own queries.
                .env("JAEGER_DISABLED", "true")
                .args(["--collector.zipkin.host-port", &zipkin])
                .args(["--query.http-server.host-port", &query])
                .args(UNUSED.map(|flag| format!("--{flag}=127.0.0.1:0"))),
        );
        let url = format!("http://{query}");
        for url in [&url, &format!("http://{zipkin}")] {
            jaeger.until("Jaeger to listen", |_| get(url));
        }
        let config = json!({
            "receivers": {"otlp": {"protocols": {"http": {"endpoint": address}}}},
            "exporters": {"zipkin": {"endpoint": format!("http://{zipkin}/api/v2/spans")}},
            "service": {
                "telemetry": {"metrics": {"level": "none"}},
                "pipelines": {"traces": {"receivers": ["otlp"], "exporters": ["zipkin"]}},
            },
        });
        let mut translator = Running::start(
            command(tools.join("bin/otelcol")).arg(format!("--config=yaml:{config}")),
        );
        translator.until("the translator to listen", |_| get(&format!("http://{address}")));
        Self { url, _processes: [jaeger, translator] }
    }

    /// The spans of a trace so far, in order of their start.
    pub fn trace(&self, trace_id: &str) -> Vec<Span> {
        let (_, body) = get(&format!("{}/api/traces/{trace_id}", self.url)).unwrap();
        let trace = &serde_json::from_str::<Value>(&body).unwrap()["data"][0];
        let span = |span: &Value| {
            let tags = list(&span["tags"]).map(|tag| (text(&tag["key"]), text(&tag["value"])));
            let attributes: BTreeMap<_, _> = tags.collect();
            let description = attributes.get("otel.status_description").cloned();
            Span {
                service: text(&trace["processes"][text(&span["processID"])]["serviceName"]),
                trace_id: text(&span["traceID"]),
                id: text(&span["spanID"]),
                parent_id: text(&span["references"][0]["spanID"]),
                name: text(&span["operationName"]),
                start_nanos: span["startTime"].as_u64().unwrap() * 1000,
                seconds: span["duration"].as_f64().unwrap() / 1e6,
                error: attributes.contains_key("error").then(|| description.unwrap_or_default()),
                attributes,
            }
        };
        let mut spans: Vec<_> = list(&trace["spans"]).map(span).collect();
        spans.sort_by_key(|span| span.start_nanos);
        spans
    }
}
