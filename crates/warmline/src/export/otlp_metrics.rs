//! Adds to the SDK's metrics, in OTLP's own types, what the SDK's can't be made to carry.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::SystemTime;

use opentelemetry::KeyValue;
use opentelemetry_proto::tonic::collector::metrics::v1::ExportMetricsServiceRequest;
use opentelemetry_proto::tonic::common::v1 as common;
use opentelemetry_proto::tonic::metrics::v1::exponential_histogram_data_point::Buckets;
use opentelemetry_proto::tonic::metrics::v1::metric::Data;
use opentelemetry_proto::tonic::metrics::v1::summary_data_point::ValueAtQuantile;
use opentelemetry_proto::tonic::metrics::v1::{
    AggregationTemporality, Exemplar, ExponentialHistogram, ExponentialHistogramDataPoint, Gauge,
    Histogram, HistogramDataPoint, Metric, NumberDataPoint, ResourceMetrics, ScopeMetrics, Sum,
    Summary, SummaryDataPoint, exemplar,
};
use prometheus::proto::{self, MetricFamily, MetricType};
use warmline_core::clock::Clock;
use warmline_core::store::Descriptor;

use super::collected::{Collected, HistogramTotals};
use super::foreign::{finite_buckets, value_of};
use crate::cache::{Bins, Counted, EXPONENTIAL_TWIN, Exponential, LastValue, Total};

const CUMULATIVE: i32 = AggregationTemporality::Cumulative as i32;
const REGISTRY_SCOPE: &str = "prometheus";

impl From<&Collected> for ExportMetricsServiceRequest {
    fn from(collected: &Collected) -> Self {
        let mut request = Self::from(&collected.sdk);
        let now = unix_nanos(Clock::System.wall());
        let histograms = collected.histograms.iter().map(|totals| cached_histogram(totals, now));
        let mut foreign = Vec::new();
        for registry in &collected.registries {
            let period = Period { start: unix_nanos(registry.since), now };
            foreign.extend(registry.families.iter().filter_map(|family| period.metric(family)));
        }
        if let Some(resource) = request.resource_metrics.first_mut() {
            date_our_sums(resource, &collected.sum_starts);
            resource.scope_metrics.iter_mut().for_each(prefer_exponential_twins);
            add_to_scope(resource, warmline_core::SCOPE, histograms.collect());
            add_to_scope(resource, REGISTRY_SCOPE, foreign);
        }
        request
    }
}

/// The last point of each ended series, for the resource that `current` has.
pub(super) fn last_values(
    values: &[LastValue],
    current: &ExportMetricsServiceRequest,
) -> Option<ExportMetricsServiceRequest> {
    let resource = current.resource_metrics.first().filter(|_| !values.is_empty())?;
    let mut by_name = BTreeMap::<_, Metric>::new();
    for value in values {
        let metric = last_point(value);
        let Some(known) = by_name.get_mut(&metric.name) else {
            by_name.insert(metric.name.clone(), metric);
            continue;
        };
        match (&mut known.data, metric.data) {
            (Some(Data::Sum(all)), Some(Data::Sum(one))) => all.data_points.extend(one.data_points),
            (Some(Data::Histogram(all)), Some(Data::Histogram(one))) => {
                all.data_points.extend(one.data_points);
            }
            (Some(Data::ExponentialHistogram(all)), Some(Data::ExponentialHistogram(one))) => {
                all.data_points.extend(one.data_points);
            }
            _ => {}
        }
    }
    let mut resource = ResourceMetrics {
        resource: resource.resource.clone(),
        schema_url: resource.schema_url.clone(),
        scope_metrics: Vec::new(),
    };
    add_to_scope(&mut resource, warmline_core::SCOPE, by_name.into_values().collect());
    Some(ExportMetricsServiceRequest { resource_metrics: vec![resource] })
}

fn last_point(LastValue { profile, ended_at, counted }: &LastValue) -> Metric {
    let data = match counted {
        Counted::Histogram(total) => {
            histogram_data(profile, std::slice::from_ref(total), unix_nanos(*ended_at))
        }
        Counted::Sum { attributes, since, total } => Data::Sum(Sum {
            data_points: vec![NumberDataPoint {
                attributes: attributes.iter().map(Into::into).collect(),
                start_time_unix_nano: unix_nanos(*since),
                time_unix_nano: unix_nanos(*ended_at),
                value: Some((*total).into()),
                ..Default::default()
            }],
            aggregation_temporality: CUMULATIVE,
            is_monotonic: true,
        }),
    };
    cached_metric(profile, data)
}

fn scope_named(name: &str) -> Option<common::InstrumentationScope> {
    Some(common::InstrumentationScope { name: name.into(), ..Default::default() })
}

fn date_our_sums(resource: &mut ResourceMetrics, all: &HashMap<String, Vec<Option<SystemTime>>>) {
    let scope = scope_named(warmline_core::SCOPE);
    let ours = resource.scope_metrics.iter_mut().filter(|existing| existing.scope == scope);
    for metric in ours.flat_map(|ours| &mut ours.metrics) {
        let (Some(Data::Sum(sum)), Some(starts)) = (&mut metric.data, all.get(&metric.name)) else {
            continue;
        };
        for (point, start) in sum.data_points.iter_mut().zip(starts) {
            if let Some(start) = start {
                point.start_time_unix_nano = unix_nanos(*start);
            }
        }
    }
}

fn prefer_exponential_twins(scope: &mut ScopeMetrics) {
    let names =
        scope.metrics.iter().filter_map(|metric| metric.name.strip_suffix(EXPONENTIAL_TWIN));
    let replaced: HashSet<String> = names.map(String::from).collect();
    scope.metrics.retain(|metric| !replaced.contains(&metric.name));
    for metric in &mut scope.metrics {
        if let Some(name) = metric.name.strip_suffix(EXPONENTIAL_TWIN) {
            metric.name = name.into();
        }
    }
}

fn add_to_scope(resource: &mut ResourceMetrics, name: &str, metrics: Vec<Metric>) {
    if metrics.is_empty() {
        return;
    }
    let scope = scope_named(name);
    match resource.scope_metrics.iter_mut().find(|existing| existing.scope == scope) {
        Some(existing) => existing.metrics.extend(metrics),
        None => resource.scope_metrics.push(ScopeMetrics { scope, metrics, ..Default::default() }),
    }
}

fn unix_nanos(time: SystemTime) -> u64 {
    time.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_nanos() as u64
}

fn cached_histogram(HistogramTotals { profile, series }: &HistogramTotals, now: u64) -> Metric {
    cached_metric(profile, histogram_data(profile, series, now))
}

fn histogram_data(profile: &Descriptor, series: &[Total], now: u64) -> Data {
    let aggregation_temporality = CUMULATIVE;
    if profile.shape.is_exponential {
        let data_points = series.iter().map(|total| exponential_point(total, now)).collect();
        Data::ExponentialHistogram(ExponentialHistogram { data_points, aggregation_temporality })
    } else {
        let point = |total| explicit_point(total, &profile.shape.buckets, now);
        let data_points = series.iter().map(point).collect();
        Data::Histogram(Histogram { data_points, aggregation_temporality })
    }
}

fn cached_metric(profile: &Descriptor, data: Data) -> Metric {
    Metric {
        name: profile.shape.name.clone(),
        description: profile.description.clone(),
        unit: profile.declaration.unit.clone(),
        data: Some(data),
        ..Default::default()
    }
}

fn explicit_point(total: &Total, bounds: &[f64], now: u64) -> HistogramDataPoint {
    HistogramDataPoint {
        attributes: total.attributes.iter().map(Into::into).collect(),
        start_time_unix_nano: unix_nanos(total.counts.since),
        time_unix_nano: now,
        count: total.counts.buckets.iter().sum(),
        sum: Some(total.counts.sum),
        bucket_counts: total.counts.buckets.to_vec(),
        explicit_bounds: bounds.into(),
        exemplars: exemplars(total),
        ..Default::default()
    }
}

fn exponential_point(total: &Total, now: u64) -> ExponentialHistogramDataPoint {
    let mut point = ExponentialHistogramDataPoint {
        attributes: total.attributes.iter().map(Into::into).collect(),
        start_time_unix_nano: unix_nanos(total.counts.since),
        time_unix_nano: now,
        exemplars: exemplars(total),
        ..Default::default()
    };
    total.counts.exponential.clone().unwrap_or_default().write_to(&mut point);
    point
}

fn exemplars(total: &Total) -> Vec<Exemplar> {
    let convert = |own: &warmline_core::store::Exemplar| Exemplar {
        time_unix_nano: unix_nanos(own.at),
        trace_id: own.ids.trace.to_be_bytes().into(),
        span_id: own.ids.span.to_be_bytes().into(),
        value: Some(exemplar::Value::AsDouble(own.value)),
        filtered_attributes: Vec::new(),
    };
    total.exemplars.iter().map(convert).collect()
}

impl Exponential {
    pub(super) fn write_to(self, point: &mut ExponentialHistogramDataPoint) {
        let buckets = |Bins { offset, counts }| Some(Buckets { offset, bucket_counts: counts });
        point.count = self.count();
        point.sum = Some(self.sum);
        point.scale = self.scale;
        point.zero_count = self.zeros;
        point.positive = buckets(self.positive);
        point.negative = buckets(self.negative);
    }
}

impl From<&ExponentialHistogramDataPoint> for Exponential {
    fn from(point: &ExponentialHistogramDataPoint) -> Self {
        let bins = |side: &Option<Buckets>| {
            let Buckets { offset, bucket_counts } = side.clone().unwrap_or_default();
            Bins { offset, counts: bucket_counts }
        };
        Self {
            scale: point.scale,
            zeros: point.zero_count,
            positive: bins(&point.positive),
            negative: bins(&point.negative),
            sum: point.sum.unwrap_or_default(),
        }
    }
}

/// The time that a registry's totals cover.
struct Period {
    start: u64,
    now: u64,
}

impl Period {
    /// `None` for an untyped family, which the `prometheus` crate can't encode either.
    fn metric(&self, family: &MetricFamily) -> Option<Metric> {
        let (all, kind) = (family.get_metric().iter(), family.get_field_type());
        let numbers = || all.clone().map(|series| self.number(series, kind)).collect();
        let data = match kind {
            MetricType::GAUGE => Data::Gauge(Gauge { data_points: numbers() }),
            MetricType::COUNTER => Data::Sum(Sum {
                data_points: numbers(),
                aggregation_temporality: CUMULATIVE,
                is_monotonic: true,
            }),
            MetricType::HISTOGRAM => Data::Histogram(Histogram {
                data_points: all.map(|series| self.histogram(series)).collect(),
                aggregation_temporality: CUMULATIVE,
            }),
            MetricType::SUMMARY => Data::Summary(Summary {
                data_points: all.map(|series| self.summary(series)).collect(),
            }),
            MetricType::UNTYPED => return None,
        };
        let (name, description) = (family.name().into(), family.help().into());
        Some(Metric { name, description, data: Some(data), ..Default::default() })
    }

    fn number(&self, series: &proto::Metric, kind: MetricType) -> NumberDataPoint {
        NumberDataPoint {
            attributes: attributes(series),
            start_time_unix_nano: self.start,
            time_unix_nano: self.now,
            value: Some(value_of(series, kind).into()),
            ..Default::default()
        }
    }

    fn histogram(&self, series: &proto::Metric) -> HistogramDataPoint {
        let count = series.get_histogram().get_sample_count();
        let (mut bucket_counts, mut below) = (Vec::new(), 0);
        for so_far in finite_buckets(series).map(|bucket| bucket.cumulative_count()).chain([count])
        {
            bucket_counts.push(so_far.saturating_sub(below));
            below = so_far;
        }
        HistogramDataPoint {
            attributes: attributes(series),
            start_time_unix_nano: self.start,
            time_unix_nano: self.now,
            count,
            sum: Some(series.get_histogram().get_sample_sum()),
            bucket_counts,
            explicit_bounds: finite_buckets(series).map(|bucket| bucket.upper_bound()).collect(),
            ..Default::default()
        }
    }

    fn summary(&self, series: &proto::Metric) -> SummaryDataPoint {
        let summary = series.get_summary();
        let quantile =
            |at: &proto::Quantile| ValueAtQuantile { quantile: at.quantile(), value: at.value() };
        SummaryDataPoint {
            attributes: attributes(series),
            start_time_unix_nano: self.start,
            time_unix_nano: self.now,
            count: summary.sample_count(),
            sum: summary.sample_sum(),
            quantile_values: summary.get_quantile().iter().map(quantile).collect(),
            ..Default::default()
        }
    }
}

fn attributes(series: &proto::Metric) -> Vec<common::KeyValue> {
    let labels = series.get_label().iter();
    labels
        .map(|label| (&KeyValue::new(label.name().to_owned(), label.value().to_owned())).into())
        .collect()
}
