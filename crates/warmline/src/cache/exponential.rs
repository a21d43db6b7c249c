//! Sums of exponential histograms. The SDK counts each delta at the finest scale that fits it, so
//! two of them must be brought to one scale first.

use opentelemetry_sdk::metrics::Aggregation;
use opentelemetry_sdk::metrics::data::{ExponentialBucket, ExponentialHistogramDataPoint};

/// OpenTelemetry's defaults.
const MAX_BINS: u32 = 160;
const MAX_SCALE: i8 = 20;

pub(super) const AGGREGATION: Aggregation = Aggregation::Base2ExponentialHistogram {
    max_size: MAX_BINS,
    max_scale: MAX_SCALE,
    record_min_max: false,
};

/// What one series has recorded, in buckets whose bounds are powers of `2^(2^-scale)`.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Exponential {
    pub(crate) scale: i32,
    pub(crate) zeros: u64,
    pub(crate) positive: Bins,
    pub(crate) negative: Bins,
    pub(crate) sum: f64,
}

/// The buckets on one side of zero.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Bins {
    /// The index of the first bucket.
    pub(crate) offset: i32,
    pub(crate) counts: Vec<u64>,
}

impl Default for Exponential {
    fn default() -> Self {
        let (positive, negative) = Default::default();
        Self { scale: MAX_SCALE.into(), zeros: 0, positive, negative, sum: 0.0 }
    }
}

impl From<&ExponentialHistogramDataPoint<f64>> for Exponential {
    fn from(point: &ExponentialHistogramDataPoint<f64>) -> Self {
        let bins = |side: &ExponentialBucket| Bins {
            offset: side.offset(),
            counts: side.counts().collect(),
        };
        Self {
            scale: point.scale().into(),
            zeros: point.zero_count(),
            positive: bins(point.positive_bucket()),
            negative: bins(point.negative_bucket()),
            sum: point.sum(),
        }
    }
}

impl Exponential {
    pub(super) fn add(&mut self, mut other: Self) {
        let scale = self.scale.min(other.scale);
        self.lower_scale_to(scale);
        other.lower_scale_to(scale);
        while !(self.positive.fits_with(&other.positive)
            && self.negative.fits_with(&other.negative))
        {
            self.lower_scale_to(self.scale - 1);
            other.lower_scale_to(self.scale);
        }
        other.positive.indexed().for_each(|(index, count)| self.positive.add(index, count));
        other.negative.indexed().for_each(|(index, count)| self.negative.add(index, count));
        self.zeros += other.zeros;
        self.sum += other.sum;
    }

    /// Each step down joins every two buckets into one.
    fn lower_scale_to(&mut self, scale: i32) {
        let steps = self.scale - scale;
        if steps <= 0 {
            return;
        }
        for side in [&mut self.positive, &mut self.negative] {
            for (index, count) in std::mem::take(side).indexed() {
                side.add(index >> steps, count);
            }
        }
        self.scale = scale;
    }
}

#[cfg_attr(not(any(feature = "otlp-http", feature = "otlp-grpc")), allow(dead_code))]
impl Exponential {
    pub(crate) fn count(&self) -> u64 {
        self.zeros + self.positive.counts.iter().chain(&self.negative.counts).sum::<u64>()
    }

    /// What was recorded since the snapshot `earlier`, or `None` if the series can't have grown
    /// from it.
    pub(crate) fn since(mut self, mut earlier: Self) -> Option<Self> {
        if earlier.scale < self.scale {
            return None;
        }
        earlier.lower_scale_to(self.scale);
        self.positive.subtract(&earlier.positive)?;
        self.negative.subtract(&earlier.negative)?;
        self.zeros = self.zeros.checked_sub(earlier.zeros)?;
        self.sum -= earlier.sum;
        Some(self)
    }
}

impl Bins {
    /// The index and count of each bucket that is not empty.
    fn indexed(&self) -> impl Iterator<Item = (i32, u64)> {
        (self.offset..).zip(self.counts.iter().copied()).filter(|&(_, count)| count > 0)
    }

    fn fits_with(&self, other: &Self) -> bool {
        let indexes = || self.indexed().chain(other.indexed()).map(|(index, _)| index);
        match (indexes().min(), indexes().max()) {
            (Some(lowest), Some(highest)) => highest.abs_diff(lowest) < MAX_BINS,
            _ => true,
        }
    }

    fn add(&mut self, index: i32, count: u64) {
        if self.counts.is_empty() {
            self.offset = index;
        }
        if index < self.offset {
            self.counts.splice(..0, (index..self.offset).map(|_| 0));
            self.offset = index;
        }
        let place = index.abs_diff(self.offset) as usize;
        if place >= self.counts.len() {
            self.counts.resize(place + 1, 0);
        }
        self.counts[place] += count;
    }

    fn subtract(&mut self, other: &Self) -> Option<()> {
        for (index, count) in other.indexed() {
            let own =
                self.counts.get_mut(usize::try_from(index.checked_sub(self.offset)?).ok()?)?;
            *own = own.checked_sub(count)?;
        }
        Some(())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::{Config, RngSeed};

    use super::*;

    /// One positive value, in the bucket that has this index at the finest scale.
    fn one(index: i32) -> Exponential {
        let positive = Bins { offset: index, counts: vec![1] };
        Exponential { positive, sum: 1.0, ..Default::default() }
    }

    fn total(indexes: &[i32]) -> Exponential {
        let mut total = Exponential::default();
        indexes.iter().for_each(|&index| total.add(one(index)));
        total
    }

    proptest! {
        #![proptest_config(Config { rng_seed: RngSeed::Fixed(17), failure_persistence: None, ..Config::default() })]

        #[test]
        fn adding_and_subtracting_keep_each_value_in_its_bucket(
            first in prop::collection::vec(-(1 << 30)..1 << 30, 0..20),
            second in prop::collection::vec(-5000..5000, 0..20),
        ) {
            let mut both = total(&first);
            both.add(total(&second));
            prop_assert!(both.positive.counts.len() <= MAX_BINS as usize);
            prop_assert_eq!(&both, &total(&[&first[..], &second].concat()));

            let mut expected = Bins::default();
            second.iter().for_each(|index| expected.add(index >> (20 - both.scale), 1));
            let delta = both.since(total(&first)).unwrap();
            prop_assert!(delta.positive.indexed().eq(expected.indexed()));
            prop_assert_eq!(delta.count(), second.len() as u64);
        }
    }

    #[test]
    fn a_series_that_began_again_has_no_delta() {
        assert_eq!(total(&[5]).since(total(&[5, 5])), None);
        assert_eq!(total(&[5]).since(total(&[4])), None);
    }
}
