//! Deltas, for backends that take no running totals.
//!
//! The SDK's deltas are gone once they are collected, so a failed push would lose them. Ours are
//! the running totals less those that were last delivered, so the next push makes up for a failure.

use std::cmp::Reverse;
use std::collections::HashMap;

use opentelemetry_proto::tonic::collector::metrics::v1::ExportMetricsServiceRequest as Message;
use opentelemetry_proto::tonic::common::v1::KeyValue;
use opentelemetry_proto::tonic::metrics::v1::metric::Data;
use opentelemetry_proto::tonic::metrics::v1::number_data_point::Value;
use opentelemetry_proto::tonic::metrics::v1::{
    AggregationTemporality, ExponentialHistogramDataPoint, HistogramDataPoint, NumberDataPoint,
};
use prost::Message as _;

use crate::cache::Exponential;

const DELTA: i32 = AggregationTemporality::Delta as i32;
/// A series that has left the export can come back at its old total, if a handle has kept it.
const MAX_ABSENT_SERIES: usize = 100_000;

/// A series' scope, metric, attributes and start, encoded.
type SeriesKey = Vec<u8>;

/// What the backend has been given of each series.
#[derive(Debug, Default)]
pub(super) struct Delivered {
    series: HashMap<SeriesKey, Baseline>,
    pushes: u64,
}

#[derive(Debug)]
pub(super) struct Baseline {
    total: Snapshot,
    until: u64,
    seen_in_push: u64,
}

#[derive(Debug)]
enum Snapshot {
    Number(Option<Value>),
    Histogram { count: u64, sum: f64, buckets: Vec<u64> },
    Exponential(Exponential),
}

/// The totals behind a message, which count as delivered once that is.
pub(super) type Pending = Vec<(SeriesKey, Baseline)>;

impl Delivered {
    /// Makes deltas of the counters and histograms, and takes out the series that have not changed.
    pub(super) fn subtract_from(&mut self, message: &mut Message) -> Pending {
        let mut pending = Pending::new();
        for scope in message.resource_metrics.iter_mut().flat_map(|all| &mut all.scope_metrics) {
            let scope_key = scope.scope.as_ref().map(|own| own.encode_to_vec()).unwrap_or_default();
            scope.metrics.retain_mut(|metric| {
                let key = [&scope_key, metric.name.as_bytes(), metric.unit.as_bytes()].join(&0);
                match &mut metric.data {
                    Some(Data::Sum(sum)) if sum.is_monotonic => {
                        sum.aggregation_temporality = DELTA;
                        self.subtract(&key, &mut sum.data_points, &mut pending)
                    }
                    Some(Data::Histogram(histogram)) => {
                        histogram.aggregation_temporality = DELTA;
                        self.subtract(&key, &mut histogram.data_points, &mut pending)
                    }
                    Some(Data::ExponentialHistogram(histogram)) => {
                        histogram.aggregation_temporality = DELTA;
                        self.subtract(&key, &mut histogram.data_points, &mut pending)
                    }
                    _ => true,
                }
            });
        }
        pending
    }

    /// Returns whether any point is left.
    fn subtract(
        &mut self,
        metric: &[u8],
        all: &mut Vec<impl Point>,
        pending: &mut Pending,
    ) -> bool {
        all.retain_mut(|point| {
            let (total, (began, until)) = (point.total(), point.period());
            let key = series_key(metric, point.attributes(), began);
            if let Some(before) = self.series.get_mut(&key) {
                before.seen_in_push = self.pushes;
                match point.subtract(&before.total) {
                    Some(()) => point.start_at(before.until),
                    // A later total of this series has been sent already.
                    None if until <= before.until => return false,
                    // The series has been reset, so its whole total is new.
                    None => {}
                }
            }
            if point.is_empty() {
                return false;
            }
            pending.push((key, Baseline { total, until, seen_in_push: self.pushes }));
            true
        });
        !all.is_empty()
    }

    pub(super) fn confirm(&mut self, pending: Pending) {
        self.series.extend(pending);
    }

    /// Ends a push in which every series was seen, and forgets the series that have been absent
    /// longest.
    pub(super) fn end_push(&mut self) {
        let seen = self.series.iter().map(|(key, baseline)| (baseline.seen_in_push, key));
        let mut absent: Vec<_> = seen.filter(|&(push, _)| push < self.pushes).collect();
        absent.sort_unstable_by_key(|&(push, _)| Reverse(push));
        let excess = absent.into_iter().skip(MAX_ABSENT_SERIES).map(|(_, key)| key.clone());
        for key in excess.collect::<Vec<_>>() {
            self.series.remove(&key);
        }
        self.pushes += 1;
    }
}

fn series_key(metric: &[u8], attributes: &[KeyValue], began: u64) -> SeriesKey {
    let mut in_order: Vec<_> = attributes.iter().collect();
    in_order.sort_unstable_by_key(|attribute| &attribute.key);
    let mut key = [metric, &began.to_be_bytes()].concat();
    for attribute in in_order {
        // Encoding fails only for lack of room, and a `Vec` grows.
        let _ = attribute.encode_length_delimited(&mut key);
    }
    key
}

trait Point: Common {
    fn total(&self) -> Snapshot;

    /// Changes nothing and returns `None`, unless the point can have grown from `earlier`.
    fn subtract(&mut self, earlier: &Snapshot) -> Option<()>;

    fn is_empty(&self) -> bool;
}

/// What every kind of point has.
trait Common {
    fn attributes(&self) -> &[KeyValue];

    fn period(&self) -> (u64, u64);

    fn start_at(&mut self, start: u64);
}

macro_rules! common {
    ($($point:ty),*) => {$(
        impl Common for $point {
            fn attributes(&self) -> &[KeyValue] {
                &self.attributes
            }

            fn period(&self) -> (u64, u64) {
                (self.start_time_unix_nano, self.time_unix_nano)
            }

            fn start_at(&mut self, start: u64) {
                self.start_time_unix_nano = start;
                self.exemplars.retain(|exemplar| exemplar.time_unix_nano > start);
            }
        }
    )*};
}

common!(NumberDataPoint, HistogramDataPoint, ExponentialHistogramDataPoint);

impl Point for NumberDataPoint {
    fn total(&self) -> Snapshot {
        Snapshot::Number(self.value)
    }

    fn subtract(&mut self, earlier: &Snapshot) -> Option<()> {
        let Snapshot::Number(earlier) = earlier else { return None };
        self.value = Some(match (self.value?, (*earlier)?) {
            (Value::AsInt(now), Value::AsInt(then)) if now >= then => {
                Value::AsInt(now.checked_sub(then)?)
            }
            (Value::AsDouble(now), Value::AsDouble(then)) if now >= then => {
                Value::AsDouble(now - then)
            }
            _ => return None,
        });
        Some(())
    }

    fn is_empty(&self) -> bool {
        matches!(self.value, Some(Value::AsInt(0) | Value::AsDouble(0.0)))
    }
}

impl Point for HistogramDataPoint {
    fn total(&self) -> Snapshot {
        let (sum, buckets) = (self.sum.unwrap_or_default(), self.bucket_counts.clone());
        Snapshot::Histogram { count: self.count, sum, buckets }
    }

    fn subtract(&mut self, earlier: &Snapshot) -> Option<()> {
        let Snapshot::Histogram { count, sum, buckets } = earlier else { return None };
        let count = self.count.checked_sub(*count)?;
        let pairs = self.bucket_counts.iter().zip(buckets);
        self.bucket_counts =
            pairs.map(|(now, then)| now.checked_sub(*then)).collect::<Option<_>>()?;
        self.count = count;
        self.sum = self.sum.map(|now| now - sum);
        // The minimum and maximum are of all time, and may lie before this delta.
        (self.min, self.max) = (None, None);
        Some(())
    }

    fn is_empty(&self) -> bool {
        self.count == 0
    }
}

impl Point for ExponentialHistogramDataPoint {
    fn total(&self) -> Snapshot {
        Snapshot::Exponential(self.into())
    }

    fn subtract(&mut self, earlier: &Snapshot) -> Option<()> {
        let Snapshot::Exponential(earlier) = earlier else { return None };
        Exponential::from(&*self).since(earlier.clone())?.write_to(self);
        Some(())
    }

    fn is_empty(&self) -> bool {
        self.count == 0
    }
}
