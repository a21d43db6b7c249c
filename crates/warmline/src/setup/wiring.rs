//! Makes each part, and gives it what it uses.

use std::sync::Arc;

use opentelemetry::KeyValue;
use opentelemetry::metrics::MeterProvider;
use opentelemetry::propagation::{TextMapCompositePropagator, TextMapPropagator};
use opentelemetry::trace::TracerProvider;
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::propagation::{BaggagePropagator, TraceContextPropagator};
use opentelemetry_sdk::trace::SdkTracerProvider;
use tracing::Subscriber;
use tracing_subscriber::Layer;
use tracing_subscriber::layer::Filter;
use tracing_subscriber::registry::LookupSpan;
use warmline_core::SCOPE;
use warmline_core::clock::Clock;
use warmline_core::drops::Drops;
use warmline_core::render::PrintWaterfall;
use warmline_core::spans::{LoadLayer, Tracking, takes_filters};
use warmline_core::store::TapFactory;
use warmline_core::tracker::{LoadView, LogEvents, Measure, Observer, Origin, Tracker};

use crate::InitError;
use crate::cache::{Cache, CacheParts};
use crate::export::background::Exports;
use crate::export::callbacks::PanicSafeProvider;
use crate::export::logs::LogQueue;
use crate::export::pipeline::{MetricView, Pipeline};
use crate::export::programs_spans::ProgramsSpans;
use crate::export::spans::{DiscardHeld, SpanQueue};
use crate::export::wakeups::Wakeups;
use crate::inputs::Inputs;
use crate::load_metrics::LoadMetrics;
use crate::settings::Settings;
use crate::settings::otel::{OtelSettings, ProgramsPipeline};
use crate::torchserve::{MetricLog, Mode};
use crate::traces::{self, ChosenIds, StartupSampler};
use crate::wire::outputs::Outputs;

/// One whole set of telemetry. Only its owner, a `Telemetry` or a test's `Recorder`, sees it.
pub(crate) struct Wiring {
    pub(crate) inputs: Arc<Inputs>,
    pub(crate) exports: Exports,
    pub(crate) log: Option<MetricLog>,
    pub(crate) tracer_provider: SdkTracerProvider,
    /// Where start-up spans go, if we export none.
    programs_spans: Option<ProgramsSpans>,
}

/// What the process gives the wiring. Tests bring their own.
pub(crate) struct ProcessContext {
    pub(crate) clock: Clock,
    pub(crate) origin: Option<Origin>,
    pub(crate) measure: Measure,
    /// The detected attributes of the process, its container and its pod.
    pub(crate) resource: Vec<KeyValue>,
    /// Whether spans have anywhere to go.
    pub(crate) exports_spans: bool,
    /// The way to a `warmline run` above us.
    pub(crate) uplink: Option<Box<dyn Observer>>,
    pub(crate) drops: Arc<Drops>,
    pub(crate) pipeline: ProgramsPipeline,
}

impl Wiring {
    pub(crate) fn new(settings: &Settings, process: ProcessContext) -> Result<Self, InitError> {
        let ProcessContext {
            clock,
            origin,
            measure,
            resource: detected,
            exports_spans,
            uplink,
            drops,
            pipeline: mut programs,
        } = process;
        let otel = &settings.otel;
        let hostname: Arc<str> = gethostname::gethostname().to_string_lossy().into();
        let resource = resource(otel, &hostname, detected);

        let mode = if otel.disabled { None } else { Some(settings.mode) };
        let log = match mode {
            None | Some(Mode::Prometheus) => None,
            Some(mode) => {
                Some(MetricLog::start(&settings.log_dir, mode, hostname.clone(), drops.clone())?)
            }
        };
        let pipeline = Pipeline::new(resource.clone(), mode, &settings.declarations.views)?;
        let parts = CacheParts {
            meter: pipeline.provider.meter(SCOPE),
            streams: pipeline.streams.clone(),
            tap_factory: log.clone().map(|log| Arc::new(log) as Arc<dyn TapFactory>),
            drops: drops.clone(),
            clock: clock.clone(),
            hostname,
            auto_detect: settings.auto_detect,
            keeps_exemplars: otel.keeps_exemplars,
        };
        let cache = Cache::new(parts, settings.declarations.clone())
            .map_err(|error| InitError::Declarations { problems: error.to_string() })?;
        let cache = Arc::new(cache);

        for processor in &mut programs.span_processors {
            processor.set_resource(&resource);
        }
        let spans =
            SpanQueue::new(otel.batching, programs.span_processors, clock.clone(), drops.clone());
        let logs = otel.logs.is_some().then(|| LogQueue::new(otel.log_batching, drops.clone()));
        let programs_spans = otel.leaves_spans.then(|| ProgramsSpans::new(programs.tracer));
        let wakeups = Wakeups::default();
        let is_supervised = uplink.is_some();
        let mut observers: Vec<Box<dyn Observer>> = match uplink {
            Some(uplink) => vec![Box::new(DiscardHeld(spans.clone())), uplink],
            None => {
                let metrics = LoadMetrics::new(&cache, clock.clone());
                vec![Box::new(metrics), Box::new(spans.clone())]
            }
        };
        observers.push(Box::new(wakeups.clone()));
        if let Some(spans) = &programs_spans {
            observers.push(Box::new(spans.clone()));
        }
        if let (Some(logs), false) = (&logs, is_supervised) {
            observers.push(Box::new(logs.clone()));
        }
        if settings.log_events {
            observers.push(Box::new(LogEvents));
        }
        if settings.waterfall && !is_supervised {
            observers.push(Box::new(PrintWaterfall));
        }
        let tracker = Arc::new(Tracker::new(clock.clone(), origin, measure, observers, drops));
        tracker.require(&settings.required_models);
        let tracer_provider = SdkTracerProvider::builder()
            .with_resource(resource.clone())
            .with_sampler(StartupSampler { tracker: tracker.clone(), others: otel.sampler.clone() })
            .with_span_limits(otel.span_limits)
            .with_id_generator(ChosenIds)
            .with_span_processor(spans.clone())
            .build();

        let loads = LoadView::of(&tracker);
        let metrics = Arc::new(MetricView { pipeline, cache: cache.clone(), loads: loads.clone() });
        if let Some(meter) = programs.meter {
            metrics.export_to(meter)?;
        }
        let outputs = Arc::<Outputs>::default();
        let inputs = Arc::new(Inputs {
            clock,
            cache,
            tracker,
            propagator: propagator(otel),
            exports_spans,
            outputs: (!is_supervised).then(|| outputs.clone()),
        });
        let exports = Exports { metrics, loads, spans, logs, wakeups, outputs, resource };
        Ok(Self { inputs, exports, log, tracer_provider, programs_spans })
    }

    /// `filter` chooses among ordinary spans and events; start-up spans always pass.
    pub(crate) fn layer<S>(
        &self,
        filter: impl Filter<S> + Send + Sync + 'static,
    ) -> Box<dyn Layer<S> + Send + Sync>
    where
        S: Subscriber + for<'a> LookupSpan<'a> + Send + Sync,
    {
        let Some(logs) = &self.exports.logs else {
            return self.span_layer(filter);
        };
        let filter: Arc<dyn Filter<S> + Send + Sync> = Arc::new(filter);
        let spans = self.span_layer(filter.clone());
        if takes_filters::<S>() {
            spans.and_then(logs.layer().with_filter(filter)).boxed()
        } else {
            spans.and_then(logs.layer()).boxed()
        }
    }

    fn span_layer<S>(
        &self,
        filter: impl Filter<S> + Send + Sync + 'static,
    ) -> Box<dyn Layer<S> + Send + Sync>
    where
        S: Subscriber + for<'a> LookupSpan<'a> + Send + Sync,
    {
        let tracker = self.inputs.tracker.clone();
        if let Some(spans) = &self.programs_spans {
            return LoadLayer::new(Tracking::new(tracker, Box::new(spans.clone()))).alone();
        }
        let held = Arc::new(self.exports.spans.clone());
        traces::layer(self.tracer_provider.tracer(SCOPE), tracker, held, filter)
    }

    /// For the program's own instruments.
    pub(crate) fn meter_provider(&self) -> PanicSafeProvider {
        let metrics = &self.exports.metrics;
        PanicSafeProvider {
            inner: metrics.pipeline.provider.clone(),
            drops: metrics.drops().clone(),
        }
    }
}

fn resource(otel: &OtelSettings, hostname: &str, detected: Vec<KeyValue>) -> Resource {
    let defaults = [
        // Without an id of their own, replicas collide in a Collector.
        KeyValue::new("service.instance.id", uuid::Uuid::new_v4().to_string()),
        KeyValue::new("host.name", hostname.to_owned()),
    ];
    otel.resource_over(defaults.into_iter().chain(detected))
}

pub(crate) fn propagator(otel: &OtelSettings) -> TextMapCompositePropagator {
    let mut propagators: Vec<Box<dyn TextMapPropagator + Send + Sync>> = Vec::new();
    if otel.propagate_trace_context {
        propagators.push(Box::new(TraceContextPropagator::new()));
    }
    if otel.propagate_baggage {
        propagators.push(Box::new(BaggagePropagator::new()));
    }
    TextMapCompositePropagator::new(propagators)
}
