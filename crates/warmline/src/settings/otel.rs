//! OpenTelemetry's settings, from code or else from the standard `OTEL_*` variables, many of which
//! the SDK ignores.

use std::time::Duration;

use opentelemetry::KeyValue;
use opentelemetry::metrics::Meter;
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::resource::TelemetryResourceDetector;
use opentelemetry_sdk::trace::{Sampler, SdkTracer, ShouldSample, SpanLimits, SpanProcessor};
use warmline_declarations::Aggregation;

use super::config_file::Configuration;
use super::lenient;
pub(crate) use super::otlp::{Destination, Protocol};
use super::otlp::{OtlpChoices, destination};
use super::unsupported::warn_of_unsupported;
use crate::InitError;
use crate::env::Env;

/// What code has set.
#[derive(Clone, Debug, Default)]
pub(crate) struct OtelChoices {
    pub(crate) otlp: OtlpChoices,
    pub(crate) resource: Vec<KeyValue>,
    pub(crate) sampler: Option<Box<dyn ShouldSample>>,
    /// The program's own pipeline carries these signals, so we send none.
    pub(crate) leaves_spans: bool,
    pub(crate) leaves_metrics: bool,
}

/// The parts of its own that a program has handed us.
#[derive(Debug, Default)]
pub(crate) struct ProgramsPipeline {
    pub(crate) tracer: Option<SdkTracer>,
    pub(crate) meter: Option<Meter>,
    pub(crate) span_processors: Vec<Box<dyn SpanProcessor>>,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Batching {
    pub(crate) delay: Duration,
    pub(crate) timeout: Duration,
    pub(crate) max_queued: usize,
    pub(crate) max_batch: usize,
}

#[derive(Debug)]
pub(crate) struct OtelSettings {
    pub(crate) disabled: bool,
    pub(crate) leaves_spans: bool,
    pub(crate) leaves_metrics: bool,
    /// The resource's attributes, `service.name` among them. Of two with one key, the later counts.
    pub(crate) resource: Vec<KeyValue>,
    pub(crate) traces: Option<Destination>,
    pub(crate) metrics: Option<Destination>,
    pub(crate) logs: Option<Destination>,
    pub(crate) sampler: Box<dyn ShouldSample>,
    pub(crate) span_limits: SpanLimits,
    pub(crate) batching: Batching,
    pub(crate) log_batching: Batching,
    pub(crate) sends_deltas: bool,
    pub(crate) is_exponential_by_default: bool,
    pub(crate) keeps_exemplars: bool,
    pub(crate) metric_interval: Duration,
    pub(crate) metric_timeout: Duration,
    pub(crate) propagate_trace_context: bool,
    pub(crate) propagate_baggage: bool,
}

impl OtelSettings {
    /// Our attributes over `detected` ones. The SDK's own builder would read the variables again,
    /// which a file is meant to replace.
    pub(crate) fn resource_over(&self, detected: impl IntoIterator<Item = KeyValue>) -> Resource {
        let of_the_sdk =
            Resource::builder_empty().with_detector(Box::new(TelemetryResourceDetector));
        of_the_sdk.with_attributes(detected.into_iter().chain(self.resource.clone())).build()
    }

    pub(crate) fn of_process(service_name: Option<String>) -> Result<Self, InitError> {
        Self::resolve(service_name, OtelChoices::default(), Configuration::of(&Env::of_process())?)
    }

    pub(super) fn resolve(
        service_name: Option<String>,
        chosen: OtelChoices,
        given: Configuration,
    ) -> Result<Self, InitError> {
        let env = &given.variables;
        let disabled = lenient::flag(env.get("OTEL_SDK_DISABLED")).unwrap_or(false);
        let destination = |signal, is_left: bool| {
            if disabled || is_left { Ok(None) } else { destination(signal, &chosen.otlp, env) }
        };
        let traces = destination("traces", chosen.leaves_spans)?;
        let metrics = destination("metrics", chosen.leaves_metrics)?;
        // A program with its own pipeline has set this variable for that one.
        let logs = destination("logs", chosen.leaves_spans)?;
        let word = |name, supported: &[_]| lenient::word(env.get(name), supported);
        let temporality = word(
            "OTEL_EXPORTER_OTLP_METRICS_TEMPORALITY_PREFERENCE",
            &["cumulative", "delta", "lowmemory"],
        );
        let aggregation = word(
            "OTEL_EXPORTER_OTLP_METRICS_DEFAULT_HISTOGRAM_AGGREGATION",
            &["explicit_bucket_histogram", "base2_exponential_bucket_histogram"],
        );
        let exemplars = word("OTEL_METRICS_EXEMPLAR_FILTER", &["trace_based", "always_off"]);
        if !disabled {
            warn_of_unsupported(env);
        }
        let millis = |name, default| Duration::from_millis(lenient::number(env.get(name), default));
        let timeout = |name| lenient::timeout(env.get(name), 30_000);
        let limit = |name| lenient::whole_number(env.get(name)).unwrap_or(128);
        let count = |name, default| lenient::number(env.get(name), default) as usize;
        let propagators =
            lenient::words(env.get("OTEL_PROPAGATORS"), &["tracecontext", "baggage", "none"]);
        let propagates = |name| propagators.as_ref().is_none_or(|chosen| chosen.contains(&name));
        Ok(Self {
            disabled,
            leaves_spans: chosen.leaves_spans,
            leaves_metrics: chosen.leaves_metrics,
            resource: resource(service_name, [given.resource, chosen.resource].concat(), env),
            traces,
            metrics,
            logs,
            sampler: chosen.sampler.or(given.sampler).unwrap_or_else(|| Box::new(sampler(env))),
            span_limits: SpanLimits {
                max_attributes_per_span: limit("OTEL_SPAN_ATTRIBUTE_COUNT_LIMIT"),
                max_events_per_span: limit("OTEL_SPAN_EVENT_COUNT_LIMIT"),
                max_links_per_span: limit("OTEL_SPAN_LINK_COUNT_LIMIT"),
                ..SpanLimits::default()
            },
            batching: Batching {
                delay: millis("OTEL_BSP_SCHEDULE_DELAY", 5000),
                timeout: timeout("OTEL_BSP_EXPORT_TIMEOUT"),
                max_queued: count("OTEL_BSP_MAX_QUEUE_SIZE", 2048),
                max_batch: count("OTEL_BSP_MAX_EXPORT_BATCH_SIZE", 512),
            },
            log_batching: Batching {
                delay: millis("OTEL_BLRP_SCHEDULE_DELAY", 1000),
                timeout: timeout("OTEL_BLRP_EXPORT_TIMEOUT"),
                max_queued: count("OTEL_BLRP_MAX_QUEUE_SIZE", 2048),
                max_batch: count("OTEL_BLRP_MAX_EXPORT_BATCH_SIZE", 512),
            },
            sends_deltas: matches!(temporality, Some("delta" | "lowmemory")),
            is_exponential_by_default: aggregation.and_then(Aggregation::parse)
                == Some(Aggregation::Exponential),
            keeps_exemplars: exemplars != Some("always_off"),
            metric_interval: millis("OTEL_METRIC_EXPORT_INTERVAL", 60_000),
            metric_timeout: timeout("OTEL_METRIC_EXPORT_TIMEOUT"),
            propagate_trace_context: propagates("tracecontext"),
            propagate_baggage: propagates("baggage"),
        })
    }
}

fn resource(service_name: Option<String>, chosen: Vec<KeyValue>, env: &Env) -> Vec<KeyValue> {
    let service = |name: String| KeyValue::new("service.name", name);
    let mut resource = vec![service(service_name.unwrap_or_else(command_name))];
    resource.extend(lenient::entries(env.get("OTEL_RESOURCE_ATTRIBUTES"), |key, value| {
        Some(KeyValue::new(key.to_owned(), value.to_owned()))
    }));
    resource.extend(env.text("OTEL_SERVICE_NAME").map(service));
    resource.extend(chosen);
    resource
}

fn command_name() -> String {
    let command = std::env::args_os().next().map(std::path::PathBuf::from);
    let name = command.as_deref().and_then(|path| path.file_stem());
    name.map_or("unknown_service".into(), |name| name.to_string_lossy().into())
}

fn sampler(env: &Env) -> Sampler {
    let supported = [
        "always_on",
        "always_off",
        "traceidratio",
        "parentbased_always_on",
        "parentbased_always_off",
        "parentbased_traceidratio",
    ];
    let name = lenient::word(env.get("OTEL_TRACES_SAMPLER"), &supported);
    let name = name.unwrap_or("parentbased_always_on");
    let ratio = |text: &str| match text.parse() {
        Ok(ratio @ 0.0..=1.0) => Ok(ratio),
        _ => Err(format!("`{text}` is not a ratio from 0 to 1")),
    };
    let root = match name.trim_start_matches("parentbased_") {
        "always_off" => Sampler::AlwaysOff,
        "traceidratio" => Sampler::TraceIdRatioBased(
            lenient::parsed(env.get("OTEL_TRACES_SAMPLER_ARG"), ratio).unwrap_or(1.0),
        ),
        _ => Sampler::AlwaysOn,
    };
    if name.starts_with("parentbased_") { Sampler::ParentBased(Box::new(root)) } else { root }
}
