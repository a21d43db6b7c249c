//! `tracer_provider`, `meter_provider` and `logger_provider`.

use warmline_declarations::Node;

use super::reader::ConfigReader;

const UNSUPPORTED_LIMITS: [&str; 4] = [
    "attribute_value_length_limit",
    "attribute_value_depth_limit",
    "event_attribute_count_limit",
    "link_attribute_count_limit",
];

impl ConfigReader<'_> {
    pub(super) fn attribute_limits(&mut self, node: &Node) {
        let fields = self.fields(node, &["attribute_count_limit"], &UNSUPPORTED_LIMITS[..2]);
        self.number_as(&fields, "attribute_count_limit", "OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT");
    }

    pub(super) fn tracer_provider(&mut self, node: &Node) {
        let unsupported = ["id_generator", "tracer_configurator/development"];
        let fields = self.fields(node, &["processors", "sampler", "limits"], &unsupported);
        self.required(&fields, "processors", node);
        for processor in self.items(&fields, "processors") {
            self.processor(processor, "TRACES", "OTEL_BSP");
        }
        self.configuration.sampler = fields.get("sampler").and_then(|node| self.sampler(node));
        if let Some(limits) = fields.get("limits") {
            let keys = ["attribute_count_limit", "event_count_limit", "link_count_limit"];
            let limits = self.fields(limits, &keys, &UNSUPPORTED_LIMITS);
            for key in keys {
                self.number_as(&limits, key, &format!("OTEL_SPAN_{}", key.to_ascii_uppercase()));
            }
        }
    }

    pub(super) fn logger_provider(&mut self, node: &Node) {
        let fields =
            self.fields(node, &["processors"], &["limits", "logger_configurator/development"]);
        self.required(&fields, "processors", node);
        for processor in self.items(&fields, "processors") {
            self.processor(processor, "LOGS", "OTEL_BLRP");
        }
    }

    /// `prefix` begins the names of the signal's batching variables.
    fn processor(&mut self, item: &Node, signal: &str, prefix: &str) -> Option<()> {
        let (kind, node) = self.choice(item, &["batch", "simple"])?;
        let keys = [
            "exporter",
            "schedule_delay",
            "export_timeout",
            "max_queue_size",
            "max_export_batch_size",
        ];
        let fields = self.fields(node, if kind == "batch" { &keys } else { &keys[..1] }, &[]);
        let exporter = self.required(&fields, "exporter", node)?;
        self.otlp_exporter(exporter, signal)?;
        for key in &keys[1..] {
            self.number_as(&fields, key, &format!("{prefix}_{}", key.to_ascii_uppercase()));
        }
        if kind == "simple" {
            // Each item leaves at once, though still not on the thread that made it.
            self.set(&format!("{prefix}_MAX_EXPORT_BATCH_SIZE"), node, 1);
        }
        Some(())
    }

    pub(super) fn meter_provider(&mut self, node: &Node) {
        let supported = ["readers", "views", "exemplar_filter"];
        let fields = self.fields(node, &supported, &["meter_configurator/development"]);
        self.required(&fields, "readers", node);
        for reader in self.items(&fields, "readers") {
            self.metric_reader(reader);
        }
        for view in self.items(&fields, "views") {
            let view = self.view(view);
            self.configuration.views.extend(view);
        }
        let filter =
            self.word(&fields, "exemplar_filter", &["trace_based", "always_off"], &["always_on"]);
        if let Some(filter) = filter {
            self.set("OTEL_METRICS_EXEMPLAR_FILTER", node, filter);
        }
    }

    fn metric_reader(&mut self, item: &Node) -> Option<()> {
        let (kind, node) = self.choice(item, &["periodic", "pull"])?;
        let keys = ["exporter", "cardinality_limits", "interval", "timeout"];
        let supported = if kind == "periodic" { &keys[..] } else { &keys[..2] };
        let fields =
            self.fields(node, supported, &["producers", "max_export_batch_size/development"]);
        let exporter = self.required(&fields, "exporter", node)?;
        if kind == "periodic" {
            self.otlp_exporter(exporter, "METRICS")?;
            self.number_as(&fields, "interval", "OTEL_METRIC_EXPORT_INTERVAL");
            self.number_as(&fields, "timeout", "OTEL_METRIC_EXPORT_TIMEOUT");
        } else {
            self.prometheus_exporter(exporter)?;
        }
        self.cardinality_limits(fields.get("cardinality_limits")?);
        Some(())
    }
}
