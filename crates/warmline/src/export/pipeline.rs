//! The one metrics pipeline, which both Prometheus and OTLP read.
//!
//! The SDK makes a pipeline for each reader, and records every value into all of them. So it gets
//! one reader, opentelemetry-prometheus's, and the OTLP export borrows that.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::SystemTime;

use opentelemetry::KeyValue;
use opentelemetry::metrics::Meter;
use opentelemetry_prometheus::PrometheusExporter;
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::metrics::data::{AggregatedMetrics, MetricData, ResourceMetrics};
use opentelemetry_sdk::metrics::reader::MetricReader;
use opentelemetry_sdk::metrics::{self, SdkMeterProvider};
use warmline_core::drops::Drops;
use warmline_core::store::{Metric, Registry};
use warmline_core::tracker::LoadView;
use warmline_declarations::{Kind, View};

use super::collected::{Collected, HistogramTotals};
use super::exposition::{Exposition, Format, Scrape, suits_open_metrics};
use super::foreign::{Families, Registries};
use crate::InitError;
use crate::cache::{
    Cache, Observed, OwnInstruments, SharedReader, Streams, totals, without_observing,
};
use crate::torchserve::Mode;

pub(crate) struct Pipeline {
    pub(crate) provider: SdkMeterProvider,
    pub(crate) streams: Streams,
    pub(crate) registries: Registries,
    own_instruments: OwnInstruments,
    reader: SharedReader<PrometheusExporter>,
    /// Where opentelemetry-prometheus is gathered from.
    registry: prometheus::Registry,
    /// `None` when the SDK is disabled.
    mode: Option<Mode>,
}

impl Pipeline {
    pub(crate) fn new(
        resource: Resource,
        mode: Option<Mode>,
        views: &[View],
    ) -> Result<Self, InitError> {
        let registry = prometheus::Registry::new();
        // The exporter's suffixes are all or nothing, and are added blindly, so `scrape` renames
        // instead.
        let exporter = opentelemetry_prometheus::exporter()
            .with_registry(registry.clone())
            .without_units()
            .without_counter_suffixes()
            .build()
            .map_err(|error| InitError::io("set up Prometheus")(std::io::Error::other(error)))?;
        let reader = SharedReader::new(exporter);
        let streams = Streams::default();
        let own_instruments = OwnInstruments::new(views);
        let (ours, own, twins) =
            (streams.clone(), own_instruments.clone(), own_instruments.clone());
        let provider = SdkMeterProvider::builder()
            .with_resource(resource)
            .with_reader(reader.clone())
            .with_view(move |new: &metrics::Instrument| ours.take(new).or_else(|| own.stream(new)))
            .with_view(move |new: &metrics::Instrument| twins.exponential_twin(new))
            .build();
        let registries = Registries::default();
        Ok(Self { provider, streams, registries, own_instruments, reader, registry, mode })
    }

    fn collect(&self, cache: &Cache) -> Collected {
        let registries = self.registries.gather(cache.drops());
        let mut collected = Collected { registries, ..Collected::default() };
        let mut sums = cache.metrics();
        sums.retain(|metric| {
            matches!(metric.profile.declaration.kind, Kind::Counter | Kind::UpDownCounter)
        });
        // Held so that no series is freed and made anew between reading its value and reading its
        // start time.
        let _held: Vec<_> = sums.iter().map(|metric| metric.all_series()).collect();
        cache.observe_new_metrics();
        // `collect` fails only once the provider is shut down, and then there is nothing to send.
        let _ = self.reader.collect(&mut collected.sdk);
        collected.sum_starts = sum_starts(&collected.sdk, cache);
        for metric in cache.metrics() {
            let series: Vec<_> = totals(&metric).collect();
            if !series.is_empty() {
                collected
                    .histograms
                    .push(HistogramTotals { profile: metric.profile.clone(), series });
            }
        }
        collected
    }

    /// Writes the samples that `wanted` names, or all if it is empty.
    fn scrape(&self, cache: &Cache, wanted: &HashSet<String>, mut format: Format) -> Scrape {
        let mode = match self.mode {
            None | Some(Mode::Log) => return Scrape { format: Format::Text, text: String::new() },
            Some(mode) => mode,
        };
        let mut metrics = cache.metrics();
        metrics.retain(|metric| mode.scrapes(&metric.profile.shape.prometheus_name));
        let instruments = without_observing(|| self.registry.gather());
        let mut families = Families::of_instruments(instruments, &self.own_instruments);
        for registry in self.registries.gather(cache.drops()) {
            families.add_registry(registry);
        }
        let families: Vec<_> = families.iter().filter(|own| mode.scrapes(&own.name)).collect();
        if format == Format::OpenMetrics && !suits_open_metrics(&metrics, &families) {
            format = Format::Text;
        }
        let mut exposition = Exposition::new(format, wanted, cache.drops());
        metrics.iter().for_each(|metric| exposition.add_metric(metric));
        families.iter().for_each(|family| exposition.add_family(family));
        exposition.finish()
    }
}

fn sum_starts(sdk: &ResourceMetrics, cache: &Cache) -> HashMap<String, Vec<Option<SystemTime>>> {
    let metrics = cache.metrics();
    let by_name: HashMap<&str, &Arc<Metric>> =
        metrics.iter().map(|metric| (&*metric.profile.shape.name, metric)).collect();
    let ours = sdk.scope_metrics().filter(|all| all.scope().name() == warmline_core::SCOPE);
    let mut all_starts = HashMap::new();
    for collected in ours.flat_map(|scope| scope.metrics()) {
        let (AggregatedMetrics::F64(MetricData::Sum(sum)), Some(metric)) =
            (collected.data(), by_name.get(collected.name()))
        else {
            continue;
        };
        let series = metric.all_series();
        let observed = series.iter().filter_map(|series| Observed::of(series));
        let starts: HashMap<Vec<&KeyValue>, _> =
            observed.map(|own| (own.attributes.iter().collect(), own.since)).collect();
        let points = sum.data_points().map(|point| point.attributes().collect::<Vec<_>>());
        let starts = points.map(|attributes| starts.get(&attributes).copied()).collect();
        all_starts.insert(collected.name().to_owned(), starts);
    }
    all_starts
}

/// Every metric's values as they are now, for a sink.
pub(crate) struct MetricView {
    pub(crate) pipeline: Pipeline,
    pub(crate) cache: Arc<Cache>,
    /// Some gauges of loads change with time alone.
    pub(crate) loads: LoadView,
}

impl MetricView {
    /// Brings the SDK's state up to this moment.
    pub(crate) fn refresh(&self) {
        self.loads.catch_up();
        self.loads.refresh();
        self.cache.flush();
    }

    pub(crate) fn scrape(&self, wanted: &HashSet<String>, format: Format) -> Scrape {
        self.refresh();
        self.pipeline.scrape(&self.cache, wanted, format)
    }

    pub(crate) fn collect(&self) -> Collected {
        self.refresh();
        self.pipeline.collect(&self.cache)
    }

    /// Makes the cache's metrics instruments of the program's own provider too. This comes before
    /// anything is recorded.
    pub(crate) fn export_to(self: &Arc<Self>, meter: Meter) -> Result<(), InitError> {
        // Callbacks run in the order that they were made, and before histograms are read. This one
        // observes nothing, so it is never exported.
        let view = Arc::downgrade(self);
        let refresh = meter.f64_observable_gauge("warmline.refresh").with_callback(move |_| {
            if let Some(view) = view.upgrade() {
                view.refresh();
            }
        });
        refresh.build();
        self.cache.mirror_in(meter).map_err(InitError::io("start a thread"))
    }

    pub(crate) fn drops(&self) -> &Arc<Drops> {
        self.cache.drops()
    }
}
