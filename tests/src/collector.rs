//! A real Collector on the shipped configuration, which also writes the spans that it gets to a file.

use std::collections::BTreeMap;
use std::net::TcpStream;
use std::path::Path;
use std::process::Command;

use serde_json::Value;
use tempfile::TempDir;

use crate::{Running, Scrape, command, eventually, free_address, repository};

#[derive(Debug)]
pub struct Collector {
    pub grpc: String,
    pub http: String,
    pub(crate) scraped_at: [String; 2],
    folder: TempDir,
    process: Running,
}

#[derive(Clone, Debug)]
pub struct Span {
    pub service: String,
    pub trace_id: String,
    pub id: String,
    pub parent_id: String,
    pub name: String,
    pub start_nanos: u64,
    pub seconds: f64,
    /// The description, if the status is an error.
    pub error: Option<String>,
    pub attributes: BTreeMap<String, String>,
}

impl Collector {
    pub fn start(tools: &Path) -> Self {
        Self::start_at(tools, [free_address(), free_address()], "{}")
    }

    /// Starts on these gRPC and HTTP addresses, with `yaml` merged into the configuration.
    pub fn start_at(tools: &Path, addresses: [String; 2], yaml: &str) -> Self {
        let to_file = "{exporters: {file: {path: spans.json, flush_interval: 50ms}}, \
                       service: {pipelines: {traces: {exporters: [file]}}}}";
        let merged = [to_file, yaml].map(|yaml| format!("--config=yaml:{yaml}"));
        Self::launch(Self::shipped(tools).args(merged), addresses)
    }

    /// Starts on the shipped configuration alone, so its spans go to `trace_store` and to no file.
    pub fn start_before(tools: &Path, trace_store: &str) -> Self {
        let mut shipped = Self::shipped(tools);
        shipped.env("TRACE_STORE_URL", format!("http://{trace_store}"));
        Self::launch(&mut shipped, [free_address(), free_address()])
    }

    fn shipped(tools: &Path) -> Command {
        let mut otelcol = command(tools.join("bin/otelcol"));
        otelcol.arg("--config").arg(repository("otel-collector/config.yaml"));
        otelcol
    }

    fn launch(otelcol: &mut Command, [grpc, http]: [String; 2]) -> Self {
        let folder = tempfile::tempdir().unwrap();
        let scraped_at = [free_address(), free_address()];
        let mut process = Running::start(
            otelcol
                .current_dir(folder.path())
                .env("OTLP_GRPC_ADDRESS", &grpc)
                .env("OTLP_HTTP_ADDRESS", &http)
                .env("TRANSLATED_METRICS_ADDRESS", &scraped_at[0])
                .env("DECLARED_METRICS_ADDRESS", &scraped_at[1]),
        );
        for address in [&grpc, &http] {
            process.until("the Collector to listen", |_| TcpStream::connect(address).ok());
        }
        Self { grpc, http, scraped_at, folder, process }
    }

    /// Points a program here. The protocol is `grpc` or `http/protobuf`.
    pub fn receive<'a>(&self, command: &'a mut Command, protocol: &str) -> &'a mut Command {
        let address = if protocol == "grpc" { &self.grpc } else { &self.http };
        command
            .env("OTEL_EXPORTER_OTLP_PROTOCOL", protocol)
            .env("OTEL_EXPORTER_OTLP_ENDPOINT", format!("http://{address}"))
    }

    pub fn log(&self) -> String {
        self.process.stderr()
    }

    /// A scrape of both of the Collector's Prometheus exporters together.
    pub fn scrape(&self) -> Scrape {
        let text = |address| {
            eventually("a scrape", || Scrape::of(&format!("http://{address}/metrics"))).text
        };
        let [translated, as_declared] = self.scraped_at.each_ref().map(text);
        // Each exporter has a `target_info` for a process that has both kinds of name.
        let is_new = |line: &&str| !(line.contains("target_info") && translated.contains(*line));
        let rest: String = as_declared.split_inclusive('\n').filter(is_new).collect();
        Scrape::parse(&(translated + &rest))
    }

    /// The first scrape that has a sample called `name`.
    pub fn scrape_with(&self, name: &str) -> Scrape {
        eventually(name, || Some(self.scrape()).filter(|scrape| scrape.sum(name, &[]).is_some()))
    }

    /// Starts with a file for metrics and log records too, which [`received`](Self::received) reads.
    pub fn start_recording(tools: &Path) -> Self {
        let yaml = "{exporters: {file/rest: {path: rest.json, flush_interval: 50ms}}, service: {pipelines: \
                    {logs: {exporters: [file/rest]}, metrics: {receivers: [otlp], exporters: [file/rest]}}}}";
        Self::start_at(tools, [free_address(), free_address()], yaml)
    }

    /// Each metric or log record so far, as OTLP's JSON, with its `resource` added. `signal` is
    /// `Metrics` or `Logs`.
    pub fn received(&self, signal: &str) -> Vec<Value> {
        let items = if signal == "Logs" { "logRecords" } else { "metrics" };
        let mut all = Vec::new();
        for batch in self.batches("rest.json") {
            for resource in list(&batch[format!("resource{signal}")]) {
                for item in
                    list(&resource[format!("scope{signal}")]).flat_map(|own| list(&own[items]))
                {
                    let mut item = item.clone();
                    item["resource"] = resource["resource"].clone();
                    all.push(item);
                }
            }
        }
        all
    }

    fn batches(&self, file: &str) -> Vec<Value> {
        let text = std::fs::read_to_string(self.folder.path().join(file)).unwrap_or_default();
        text.lines().filter_map(|line| serde_json::from_str(line).ok()).collect()
    }

    /// The spans so far, in order of their start.
    pub fn spans(&self) -> Vec<Span> {
        let batches = self.batches("spans.json");
        let mut spans = Vec::new();
        for resource in batches.iter().flat_map(|batch| list(&batch["resourceSpans"])) {
            let service = &attributes(&resource["resource"])["service.name"];
            let own = list(&resource["scopeSpans"]).flat_map(|scope| list(&scope["spans"]));
            spans.extend(own.map(|span| Span::new(service, span)));
        }
        spans.sort_by_key(|span| span.start_nanos);
        spans
    }

    /// The spans of a trace, once its load's span has arrived.
    pub fn load_trace(&self, trace_id: &str) -> Vec<Span> {
        eventually("a load's trace", || {
            let spans: Vec<_> =
                self.spans().into_iter().filter(|span| span.trace_id == trace_id).collect();
            spans.iter().any(|span| span.attributes.contains_key("warmline.load")).then_some(spans)
        })
    }
}

impl Span {
    fn new(service: &str, span: &Value) -> Self {
        let nanos = |key: &str| text(&span[key]).parse::<u64>().unwrap();
        Self {
            service: service.into(),
            trace_id: text(&span["traceId"]),
            id: text(&span["spanId"]),
            parent_id: text(&span["parentSpanId"]),
            name: text(&span["name"]),
            start_nanos: nanos("startTimeUnixNano"),
            seconds: (nanos("endTimeUnixNano") - nanos("startTimeUnixNano")) as f64 / 1e9,
            error: (span["status"]["code"] == 2).then(|| text(&span["status"]["message"])),
            attributes: attributes(span),
        }
    }

    /// The spans' names, each indented under its parent. One whose parent is missing is a root.
    pub fn tree(spans: &[Self]) -> String {
        fn branch(span: &Span, spans: &[Span], depth: usize) -> String {
            let children = spans.iter().filter(|child| child.parent_id == span.id);
            let children: String = children.map(|child| branch(child, spans, depth + 1)).collect();
            format!("{}{}\n{children}", "  ".repeat(depth), span.name)
        }
        let roots =
            spans.iter().filter(|span| spans.iter().all(|other| other.id != span.parent_id));
        roots.map(|root| branch(root, spans, 0)).collect()
    }
}

pub(crate) fn list(value: &Value) -> impl Iterator<Item = &Value> {
    value.as_array().into_iter().flatten()
}

pub(crate) fn text(value: &Value) -> String {
    match value {
        Value::Null => String::new(),
        Value::String(text) => text.clone(),
        other => other.to_string(),
    }
}

/// The attributes of a span, a point, a record or a resource in OTLP's JSON, as text.
pub fn attributes(owner: &Value) -> BTreeMap<String, String> {
    let value = |typed: &Value| typed.as_object().and_then(|typed| typed.values().next()).map(text);
    list(&owner["attributes"])
        .map(|pair| (text(&pair["key"]), value(&pair["value"]).unwrap_or_default()))
        .collect()
}
