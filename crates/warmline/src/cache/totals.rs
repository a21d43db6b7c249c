//! One series of a histogram: its place in the SDK, and the sum of the deltas counted there.

use std::any::Any;
use std::sync::Mutex;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};
use std::time::SystemTime;

use opentelemetry::metrics::{BoundHistogram, Histogram};
use opentelemetry::{KeyValue, Value};
use opentelemetry_sdk::metrics::data::HistogramDataPoint;
use warmline_core::clock::Clock;
use warmline_core::store::{Exemplar, Exported, Metric, Series};
use warmline_core::sync::lock;
use warmline_declarations::Shape;

use super::attributes::Keys;
use super::exponential::Exponential;
use super::mirror::MirroredSeries;

/// A series' one attribute in the SDK. Its labels would be a second copy, and slow to match.
pub(super) const SERIES_ID: &str = "series";

pub(super) fn series_id<'a>(mut attributes: impl Iterator<Item = &'a KeyValue>) -> Option<i64> {
    match attributes.next()?.value {
        Value::I64(id) => Some(id),
        _ => None,
    }
}

/// The SDK's instruments of one histogram.
#[derive(Debug)]
pub(super) struct Instruments {
    pub(super) explicit: Histogram<f64>,
    pub(super) exponential: Option<Histogram<f64>>,
}

#[derive(Debug)]
pub(super) struct HistogramSeries {
    explicit: BoundHistogram<f64>,
    /// Boxed, as most series have no copies.
    copies: Option<Box<Copies>>,
    pub(super) id: i64,
    pub(super) counted: Mutex<Counts>,
}

/// Where else a series' values go.
#[derive(Debug)]
struct Copies {
    exponential: Option<BoundHistogram<f64>>,
    mirrored: Option<MirroredSeries>,
}

impl HistogramSeries {
    pub(super) fn new(of: &Instruments, mirrored: Option<MirroredSeries>, shape: &Shape) -> Self {
        static NEXT_ID: AtomicI64 = AtomicI64::new(0);
        let id = NEXT_ID.fetch_add(1, Relaxed);
        let bind = |histogram: &Histogram<f64>| histogram.bind(&[KeyValue::new(SERIES_ID, id)]);
        let exponential = of.exponential.as_ref().map(bind);
        let has_copies = exponential.is_some() || mirrored.is_some();
        Self {
            explicit: bind(&of.explicit),
            copies: has_copies.then(|| Box::new(Copies { exponential, mirrored })),
            id,
            counted: Mutex::new(Counts::new(shape)),
        }
    }

    pub(super) fn of(series: &Series) -> Option<&Self> {
        series.exported.as_any().downcast_ref()
    }

    #[inline(never)]
    fn record_with(&self, copies: &Copies, value: f64) {
        self.explicit.record(value);
        if let Some(exponential) = &copies.exponential {
            exponential.record(value);
        }
        if let Some(mirrored) = &copies.mirrored {
            mirrored.record(value);
        }
    }
}

impl Exported for HistogramSeries {
    fn record(&self, value: f64) {
        match &self.copies {
            None => self.explicit.record(value),
            Some(copies) => self.record_with(copies, value),
        }
    }

    fn as_any(&self) -> &dyn Any {
        self
    }
}

/// What one series has recorded.
#[derive(Clone, Debug)]
pub(crate) struct Counts {
    #[allow(dead_code, reason = "only OTLP has a use for it")]
    pub(crate) since: SystemTime,
    /// Each bucket's own count, and last the count of values above them all.
    pub(crate) buckets: Box<[u64]>,
    pub(crate) sum: f64,
    /// The same values in exponential buckets, if OTLP is to get those.
    pub(crate) exponential: Option<Box<Exponential>>,
}

impl Counts {
    fn new(shape: &Shape) -> Self {
        Self {
            since: Clock::System.wall(),
            buckets: vec![0; shape.buckets.len() + 1].into(),
            sum: 0.0,
            exponential: shape.is_exponential.then(Box::default),
        }
    }

    /// Each bucket's count plus those below it. The last is the count of all values.
    pub(crate) fn cumulative(&self) -> impl Iterator<Item = u64> {
        self.buckets.iter().scan(0, |so_far, count| {
            *so_far += count;
            Some(*so_far)
        })
    }

    pub(super) fn add(&mut self, delta: &HistogramDataPoint<f64>) {
        for (total, count) in self.buckets.iter_mut().zip(delta.bucket_counts()) {
            *total += count;
        }
        self.sum += delta.sum();
    }
}

/// One series, to be exported.
#[derive(Clone, Debug)]
pub(crate) struct Total {
    /// Sorted by key.
    pub(crate) attributes: Vec<KeyValue>,
    pub(crate) counts: Counts,
    pub(crate) exemplars: Vec<Exemplar>,
}

/// Each series of a histogram that is to be exported, as of the cache's last flush.
pub(crate) fn totals(metric: &Metric) -> impl Iterator<Item = Total> {
    let is_exported = metric.is_histogram() && !metric.profile.shape.dropped;
    let all = is_exported.then(|| metric.sorted_series()).into_iter().flatten();
    let keys = Keys::of(&metric.profile);
    all.filter(|series| !series.is_ended()).filter_map(move |series| {
        let counts = lock(&HistogramSeries::of(&series)?.counted).clone();
        let mut exemplars = series.exemplars();
        // An exemplar can be newer than the counts, and must not be shown in an empty bucket.
        exemplars.retain(|exemplar| counts.buckets.get(exemplar.bucket) > Some(&0));
        Some(Total { attributes: keys.of_series(&series), counts, exemplars })
    })
}

/// Makes a histogram's series start from nothing, should it come back, and returns what it had.
pub(super) fn reset(series: &Series) -> Option<Total> {
    let fresh = Counts::new(&series.profile.shape);
    let counts = std::mem::replace(&mut *lock(&HistogramSeries::of(series)?.counted), fresh);
    let attributes = Keys::of(&series.profile).of_series(series);
    Some(Total { attributes, counts, exemplars: Vec::new() })
}
