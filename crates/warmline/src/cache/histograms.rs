//! The provider that counts the cache's histograms.
//!
//! The SDK keeps a cumulative series for good, and an unloaded model's must go. It does forget an
//! idle series of deltas. So our histograms have a provider of their own, which counts deltas, and
//! each series adds those up for as long as it lives.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use opentelemetry::metrics::{Meter, MeterProvider};
use opentelemetry_sdk::Resource;
use opentelemetry_sdk::metrics::data::{AggregatedMetrics, MetricData, ResourceMetrics};
use opentelemetry_sdk::metrics::reader::MetricReader;
use opentelemetry_sdk::metrics::{
    Aggregation, Instrument, ManualReader, SdkMeterProvider, Temporality,
};
use warmline_core::store::{Descriptor, Metric};
use warmline_core::sync::lock;

use super::streams::EXPONENTIAL_SCOPE;
use super::totals::{Counts, HistogramSeries, Instruments, series_id};
use super::{SharedReader, Streams, exponential};

pub(super) struct Histograms {
    meter: Meter,
    exponential_meter: Meter,
    streams: Streams,
    /// Locked until the deltas are added, so that nobody reads totals that lack them.
    reader: Mutex<SharedReader<ManualReader>>,
    _provider: SdkMeterProvider,
}

impl Histograms {
    pub(super) fn new() -> Self {
        let streams = Streams::default();
        let views = streams.clone();
        let reader = ManualReader::builder().with_temporality(Temporality::Delta).build();
        let reader = SharedReader::new(reader);
        let provider = SdkMeterProvider::builder()
            .with_resource(Resource::builder_empty().build())
            .with_reader(reader.clone())
            .with_view(move |instrument: &Instrument| views.take(instrument))
            .build();
        Self {
            meter: provider.meter(warmline_core::SCOPE),
            exponential_meter: provider.meter(EXPONENTIAL_SCOPE),
            streams,
            reader: Mutex::new(reader),
            _provider: provider,
        }
    }

    /// The instruments that each of a histogram's values goes to.
    pub(super) fn instruments(&self, profile: &Descriptor) -> Instruments {
        let make = |meter: &Meter, aggregation| {
            meter.f64_histogram(self.streams.prepare(profile, Some(aggregation))).build()
        };
        let boundaries = profile.shape.buckets.clone();
        let explicit = Aggregation::ExplicitBucketHistogram { boundaries, record_min_max: false };
        let make_exponential = || make(&self.exponential_meter, exponential::AGGREGATION);
        Instruments {
            explicit: make(&self.meter, explicit),
            exponential: profile.shape.is_exponential.then(make_exponential),
        }
    }

    /// Adds all that has been recorded to the totals. `metrics` lists the cache's at the time of
    /// its call, so that one that has only just been declared keeps its deltas.
    pub(super) fn add_up(&self, metrics: impl Fn() -> Vec<Arc<Metric>>) {
        let reader = lock(&self.reader);
        metrics().iter().for_each(|metric| metric.flush());
        let mut collected = ResourceMetrics::default();
        // `collect` fails only once the provider is dropped.
        let _ = reader.collect(&mut collected);
        let mut deltas = HashMap::<_, Vec<_>>::new();
        for delta in collected.scope_metrics().flat_map(|scope| scope.metrics()) {
            if let AggregatedMetrics::F64(data) = delta.data() {
                deltas.entry(delta.name()).or_default().push(data);
            }
        }
        for metric in metrics() {
            let shape = &metric.profile.shape;
            if shape.dropped {
                continue;
            }
            for data in deltas.get(&*shape.name).into_iter().flatten() {
                add_data(&metric, data);
            }
        }
    }
}

fn add_data(metric: &Metric, data: &MetricData<f64>) {
    match data {
        MetricData::Histogram(all) => {
            let points =
                all.data_points().filter_map(|point| Some((series_id(point.attributes())?, point)));
            add_points(metric, points.collect(), Counts::add);
        }
        MetricData::ExponentialHistogram(all) => {
            let points =
                all.data_points().filter_map(|point| Some((series_id(point.attributes())?, point)));
            add_points(metric, points.collect(), |counts, point| {
                counts.exponential.get_or_insert_default().add(point.into());
            });
        }
        _ => {}
    }
}

fn add_points<P>(metric: &Metric, by_id: HashMap<i64, &P>, add: impl Fn(&mut Counts, &P)) {
    for series in metric.all_series() {
        let Some(HistogramSeries { id, counted, .. }) = HistogramSeries::of(&series) else {
            continue;
        };
        if let Some(delta) = by_id.get(id) {
            add(&mut lock(counted), delta);
        }
    }
}
