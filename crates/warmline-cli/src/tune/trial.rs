//! Starts with and without a change, in turns, and what their times say.

use super::findings::{TimedStart, seconds};
use crate::diff::{Interval, RISK, Sampling, Shift, median};

/// The numbers of turns after which the times are looked at. Each look spends an equal part of
/// the trial's risk, so that stopping early adds none.
const LOOKS: [usize; 5] = [3, 4, 7, 9, 14];
pub(super) const FEWEST_TURNS: usize = LOOKS[0];
pub(super) const MOST_TURNS: usize = LOOKS[LOOKS.len() - 1];
/// A smaller gain is not worth a change.
const LEAST_SHARE: f64 = 0.02;
const LEAST_SECONDS: f64 = 0.05;
/// The chance that we accept, at each look, of giving up on a gain that is just worth having.
const RISK_OF_GIVING_UP: f64 = 0.2;
/// The standard deviation of the log ratio of a turn's two starts, on a busy machine. It is assumed
/// after one or two turns, which can't show the noise.
const ASSUMED_NOISE: f64 = 0.28;
const TURNS: Sampling = Sampling { resolution: 0.0, is_paired: true };

#[derive(Debug, Default)]
pub(super) struct Turns {
    pub(super) without: Vec<TimedStart>,
    pub(super) with: Vec<TimedStart>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Conclusion {
    Gain,
    NoGain,
    /// The change may have helped, but the noise was too large to be sure.
    Unclear,
}

/// The least gain that counts, for a start of so many `seconds`.
pub(super) fn least_gain(seconds: f64) -> f64 {
    (seconds * LEAST_SHARE).max(LEAST_SECONDS)
}

impl Turns {
    pub(super) fn count(&self) -> usize {
        self.with.len().min(self.without.len())
    }

    pub(super) fn saves_seconds(&self) -> f64 {
        let pairs = self.without.iter().zip(&self.with);
        median(&Vec::from_iter(pairs.map(|(without, with)| without.seconds - with.seconds)))
    }

    /// The 95% confidence interval of the seconds saved.
    pub(super) fn saving(&self) -> Option<Interval> {
        let shift = Shift::in_seconds(&seconds(&self.with), &seconds(&self.without), TURNS)?;
        Some(shift.interval(RISK))
    }

    /// The conclusion, if it is clear by now. `risk` is that of a false gain in the whole trial.
    pub(super) fn early_conclusion(&self, risk: f64) -> Option<Conclusion> {
        let is_a_look = LOOKS.contains(&self.count());
        let conclusion = is_a_look.then(|| self.conclusion(risk / LOOKS.len() as f64))?;
        (conclusion != Conclusion::Unclear).then_some(conclusion)
    }

    /// The conclusion at the last turn, which has the risk that the earlier looks left.
    pub(super) fn last_conclusion(&self, risk: f64) -> Conclusion {
        let left = LOOKS.iter().filter(|&&look| look >= self.count()).count();
        self.conclusion(risk * left as f64 / LOOKS.len() as f64)
    }

    fn conclusion(&self, risk: f64) -> Conclusion {
        let (without, with) = (seconds(&self.without), seconds(&self.with));
        let usual = median(&without);
        let is_worthwhile = self.saves_seconds() >= least_gain(usual);
        let Some(shift) = Shift::in_percent(&without, &with, TURNS) else {
            let is_sure = self.beats_the_assumed_noise(risk);
            return if is_worthwhile && is_sure { Conclusion::Gain } else { Conclusion::Unclear };
        };
        let hoped_for = -shift.one_sided_bounds(RISK_OF_GIVING_UP).low / 100.0 * usual;
        if is_worthwhile && shift.one_sided_bounds(risk).high < 0.0 {
            Conclusion::Gain
        } else if hoped_for < least_gain(usual) || (self.count() >= LOOKS[2] && !is_worthwhile) {
            Conclusion::NoGain
        } else {
            Conclusion::Unclear
        }
    }

    fn beats_the_assumed_noise(&self, risk: f64) -> bool {
        use statrs::distribution::{ContinuousCDF, Normal};

        let pairs = self.without.iter().zip(&self.with);
        let gain: f64 = pairs.map(|(without, with)| (without.seconds / with.seconds).ln()).sum();
        let noise = ASSUMED_NOISE * (self.count() as f64).sqrt();
        gain > Normal::standard().inverse_cdf(1.0 - risk) * noise
    }
}
