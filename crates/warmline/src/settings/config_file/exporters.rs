//! The OTLP and Prometheus exporters.

use percent_encoding::{NON_ALPHANUMERIC, utf8_percent_encode};
use warmline_declarations::{Fields, Node};

use super::reader::ConfigReader;

const HISTOGRAMS: [&str; 2] = ["explicit_bucket_histogram", "base2_exponential_bucket_histogram"];
const OTHER_TRANSLATIONS: [&str; 3] = [
    "underscore_escaping_without_suffixes/development",
    "no_utf8_escaping_with_suffixes/development",
    "no_translation/development",
];

impl ConfigReader<'_> {
    /// `signal` is as its variables spell it. `None` if this exporter is not used.
    pub(super) fn otlp_exporter(&mut self, exporter: &Node, signal: &str) -> Option<()> {
        let (kind, node) = self.choice(exporter, &["otlp_http", "otlp_grpc"])?;
        let variable = |key: &str| format!("OTEL_EXPORTER_OTLP_{signal}_{key}");
        if self.configuration.variables.get(&variable("PROTOCOL")).is_some() {
            self.unsupported(exporter, "a second OTLP exporter for one signal");
            return None;
        }
        let is_grpc = kind == "otlp_grpc";
        self.set(&format!("OTEL_{signal}_EXPORTER"), exporter, "otlp");
        self.set(&variable("PROTOCOL"), exporter, if is_grpc { "grpc" } else { "http/protobuf" });

        let mut keys = vec!["endpoint", "tls", "headers", "headers_list", "compression", "timeout"];
        if !is_grpc {
            keys.push("encoding");
        }
        if signal == "METRICS" {
            keys.extend(["temporality_preference", "default_histogram_aggregation"]);
        }
        let fields = self.fields(node, &keys, &["max_request_size", "max_response_size"]);
        self.text_as(&fields, "endpoint", &variable("ENDPOINT"));
        self.text_as(&fields, "compression", &variable("COMPRESSION"));
        self.number_as(&fields, "timeout", &variable("TIMEOUT"));
        self.word(&fields, "encoding", &["protobuf"], &["json"]);
        let headers = self.headers(&fields);
        self.set(&variable("HEADERS"), fields.get("headers_list").unwrap_or(node), headers);

        let temporalities = ["cumulative", "delta", "low_memory"];
        if let Some(word) = self.word(&fields, "temporality_preference", &temporalities, &[]) {
            self.set(&variable("TEMPORALITY_PREFERENCE"), node, word.replace('_', ""));
        }
        if let Some(word) = self.word(&fields, "default_histogram_aggregation", &HISTOGRAMS, &[]) {
            self.set(&variable("DEFAULT_HISTOGRAM_AGGREGATION"), node, word);
        }
        if let Some(tls) = fields.get("tls") {
            let tls = self.fields(tls, &["ca_file", "cert_file", "key_file", "insecure"], &[]);
            self.text_as(&tls, "ca_file", &variable("CERTIFICATE"));
            self.text_as(&tls, "cert_file", &variable("CLIENT_CERTIFICATE"));
            self.text_as(&tls, "key_file", &variable("CLIENT_KEY"));
            self.flag_as(&tls, "insecure", &variable("INSECURE"));
        }
        Some(())
    }

    /// An exporter's headers as one `name=value,…` list. The entries of `headers` come last, and so
    /// override `headers_list`.
    fn headers(&mut self, exporter: &Fields) -> String {
        let mut entries = Vec::from_iter(self.text(exporter, "headers_list"));
        for item in self.items(exporter, "headers") {
            let header = self.fields(item, &["name", "value"], &[]);
            let name = self.required(&header, "name", item).and_then(|name| self.walk.text(name));
            if let (Some(name), Some(value)) = (name, self.text(&header, "value")) {
                entries.push(format!("{name}={}", utf8_percent_encode(&value, NON_ALPHANUMERIC)));
            }
        }
        entries.join(",")
    }

    pub(super) fn prometheus_exporter(&mut self, exporter: &Node) -> Option<()> {
        let (_, node) = self.choice(exporter, &["prometheus/development"])?;
        if self.configuration.prometheus_address.is_some() {
            self.unsupported(exporter, "a second Prometheus exporter");
            return None;
        }
        let unsupported = [
            "scope_info_enabled",
            "target_info_enabled/development",
            "resource_constant_labels",
            // The same three in version 1.0.
            "without_scope_info",
            "without_target_info/development",
            "with_resource_constant_labels",
        ];
        let fields = self.fields(node, &["host", "port", "translation_strategy"], &unsupported);
        let ours = ["underscore_escaping_with_suffixes"];
        self.word(&fields, "translation_strategy", &ours, &OTHER_TRANSLATIONS);
        let port = fields.get("port").and_then(|port| {
            self.walk.parsed(port, "a port", "write 0 to 65535", |text| text.parse::<u16>().ok())
        });
        let host = match self.text(&fields, "host") {
            Some(host) if host.parse::<std::net::Ipv6Addr>().is_ok() => format!("[{host}]"),
            Some(host) if host != "localhost" => host,
            _ => "127.0.0.1".into(),
        };
        self.configuration.prometheus_address = Some(format!("{host}:{}", port.unwrap_or(9464)));
        Some(())
    }
}
