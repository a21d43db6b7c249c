//! What a few noisy times say, and how surely.
//!
//! Start times have a long tail to the right, and one start that met an empty cache must not
//! decide. So two samples are compared by Yuen's test: Welch's t-test on trimmed means. Where
//! they took turns, the test is on the differences within each turn, which a drift leaves alone.

use serde::Serialize;
use statrs::distribution::{ContinuousCDF, StudentsT};
use statrs::statistics::{Data, Median, Statistics};

/// Two starts that happen to agree say too little about the noise.
pub(super) const MIN_STARTS: usize = 3;
/// The chance of a wrong claim that we accept.
pub(crate) const RISK: f64 = 0.05;
/// One value in this many is trimmed from each end.
const TRIMMED_PART: usize = 5;
/// Reports count in microseconds, so less than one is rounding.
pub(super) const MICROSECOND: f64 = 1e-6;

/// One figure over several starts, in seconds.
#[derive(Clone, Debug, Serialize)]
pub(super) struct Spread {
    pub(super) median: f64,
    /// `None` for one start.
    pub(super) standard_deviation: Option<f64>,
    pub(super) min: f64,
    pub(super) max: f64,
    /// In the order of the starts.
    pub(super) values: Vec<f64>,
}

impl Spread {
    pub(super) fn of(values: Vec<f64>) -> Option<Self> {
        if values.is_empty() {
            return None;
        }
        Some(Self {
            median: median(&values),
            standard_deviation: (values.len() > 1).then(|| Statistics::std_dev(&values)),
            min: Statistics::min(&values),
            max: Statistics::max(&values),
            values,
        })
    }

    /// A step that none of these starts had.
    pub(super) fn zeros(starts: usize) -> Self {
        let values = vec![0.0; starts];
        Self { median: 0.0, standard_deviation: None, min: 0.0, max: 0.0, values }
    }
}

pub(crate) fn median(values: &[f64]) -> f64 {
    Data::new(values.to_vec()).median()
}

#[derive(Clone, Copy, Debug, Serialize)]
pub(crate) struct Interval {
    pub(crate) low: f64,
    pub(crate) high: f64,
}

impl Interval {
    pub(super) fn excludes_zero(self) -> bool {
        self.low > 0.0 || self.high < 0.0
    }
}

/// How much longer the starts of one sample take than those of another.
#[derive(Debug)]
pub(crate) struct Shift {
    scale: ShiftScale,
    of_trimmed_means: f64,
    of_medians: f64,
    standard_error: f64,
    distribution: StudentsT,
    /// A log in whole seconds can give every start the same time, and still be a second off.
    rounding: f64,
}

#[derive(Clone, Copy, Debug)]
enum ShiftScale {
    Seconds,
    Logarithmic,
}

/// How two samples were taken.
#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct Sampling {
    /// The resolution of the times, in seconds.
    pub(crate) resolution: f64,
    /// The sides took turns, so their values make pairs that met much the same machine.
    pub(crate) is_paired: bool,
}

impl Shift {
    /// `None` if a side has too few starts.
    pub(crate) fn in_seconds(before: &[f64], after: &[f64], sampling: Sampling) -> Option<Self> {
        Self::new(ShiftScale::Seconds, before, after, sampling)
    }

    /// As [`Self::in_seconds`], but the bounds are in percent of `before`.
    pub(crate) fn in_percent(before: &[f64], after: &[f64], sampling: Sampling) -> Option<Self> {
        let logarithms = |times: &[f64]| -> Vec<f64> {
            times.iter().map(|seconds| seconds.max(MICROSECOND).ln()).collect()
        };
        let resolution = (sampling.resolution / median(before).max(MICROSECOND)).ln_1p();
        let sampling = Sampling { resolution, ..sampling };
        Self::new(ShiftScale::Logarithmic, &logarithms(before), &logarithms(after), sampling)
    }

    fn new(scale: ShiftScale, before: &[f64], after: &[f64], sampling: Sampling) -> Option<Self> {
        let difference = if sampling.is_paired {
            TrimmedMean::of(&Vec::from_iter(before.iter().zip(after).map(|(old, new)| new - old)))?
        } else {
            TrimmedMean::of(after)?.minus(&TrimmedMean::of(before)?)
        };
        Some(Self {
            scale,
            of_trimmed_means: difference.mean,
            of_medians: median(after) - median(before),
            standard_error: difference.variance.sqrt(),
            distribution: StudentsT::new(0.0, 1.0, difference.freedom).ok()?,
            rounding: sampling.resolution,
        })
    }

    /// Both bounds hold together, but for a chance of `risk`.
    pub(crate) fn interval(&self, risk: f64) -> Interval {
        self.one_sided_bounds(risk / 2.0)
    }

    /// Each bound holds by itself, but for a chance of `risk`. Both are widened to take in the
    /// change of the median, which is the figure that people see.
    pub(crate) fn one_sided_bounds(&self, risk: f64) -> Interval {
        let margin =
            self.distribution.inverse_cdf(1.0 - risk) * self.standard_error + self.rounding;
        let low = self.of_medians.min(self.of_trimmed_means - margin);
        let high = self.of_medians.max(self.of_trimmed_means + margin);
        match self.scale {
            ShiftScale::Seconds => Interval { low, high },
            ShiftScale::Logarithmic => {
                Interval { low: low.exp_m1() * 100.0, high: high.exp_m1() * 100.0 }
            }
        }
    }
}

struct TrimmedMean {
    mean: f64,
    /// The variance of the mean, and not of the values.
    variance: f64,
    freedom: f64,
}

impl TrimmedMean {
    fn of(values: &[f64]) -> Option<Self> {
        if values.len() < MIN_STARTS {
            return None;
        }
        let mut sorted = values.to_vec();
        sorted.sort_by(f64::total_cmp);
        let trimmed = sorted.len() / TRIMMED_PART;
        let kept = &sorted[trimmed..sorted.len() - trimmed];
        let (lowest, highest) = (*kept.first()?, *kept.last()?);
        let winsorized = sorted.iter().map(|value| value.clamp(lowest, highest));
        let (all, remaining) = (sorted.len() as f64, kept.len() as f64);
        Some(Self {
            mean: kept.mean(),
            variance: winsorized.variance() * (all - 1.0) / (remaining * (remaining - 1.0)),
            freedom: remaining - 1.0,
        })
    }

    /// For independent samples, with Welch's degrees of freedom.
    fn minus(&self, other: &Self) -> Self {
        let variance = self.variance + other.variance;
        let freedom = if variance > 0.0 {
            let weight = |part: &Self| (part.variance / variance).powi(2) / part.freedom;
            1.0 / (weight(self) + weight(other))
        } else {
            self.freedom + other.freedom
        };
        Self { mean: self.mean - other.mean, variance, freedom }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const BEFORE: [f64; 10] = [9.8, 10.4, 9.1, 11.9, 10.0, 31.0, 9.6, 10.7, 9.9, 10.2];
    const AFTER: [f64; 7] = [12.5, 11.1, 14.9, 12.0, 13.3, 11.8, 12.9];

    /// The figures are SciPy's: `ttest_ind(AFTER, BEFORE, equal_var=False, trim=0.2)`.
    #[test]
    fn the_interval_is_that_of_yuens_test() {
        let interval =
            Shift::in_seconds(&BEFORE, &AFTER, Sampling::default()).unwrap().interval(RISK);
        assert!((interval.low - 1.318_633).abs() < 1e-4, "{interval:?}");
        assert!((interval.high - 3.348_034).abs() < 1e-4, "{interval:?}");
    }

    #[test]
    fn times_in_whole_seconds_that_all_agree_are_still_a_second_unsure() {
        let sampling = Sampling { resolution: 1.0, is_paired: false };
        let interval = Shift::in_seconds(&[10.0; 5], &[11.0; 5], sampling).unwrap().interval(RISK);
        assert_eq!((interval.low, interval.high), (0.0, 2.0));
    }

    #[test]
    fn two_starts_give_no_interval() {
        assert!(Shift::in_seconds(&BEFORE, &AFTER[..2], Sampling::default()).is_none());
        assert!(Shift::in_percent(&[], &AFTER, Sampling::default()).is_none());
    }
}
