//! How often a budget is right, on simulated starts. Run with `--nocapture` to see the rates.

use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};
use serde_json::json;
use statrs::distribution::{ContinuousCDF, Exp, LogNormal};
use warmline::__private::report::Load;

use super::starts::StartSelection;
use super::{Budget, Results, tag};
use crate::CommandError;

const TRIALS: usize = 1000;
const RUNS: usize = 10;
const SECONDS: f64 = 30.0;

/// Noise with a long tail to the right. The first two have a standard deviation of 15% of the mean.
#[derive(Clone, Copy, Debug)]
enum Noise {
    LogNormal,
    /// A floor, and a delay on top of it.
    Exponential,
    /// The same, and the first start on each side takes three times as long.
    ColdFirstStart,
}

struct Machine {
    noise: Noise,
    random: TestRng,
    /// Whether the starts are marked as those of `bench --against`.
    takes_turns: bool,
    runs: usize,
    /// The standard deviation of the logarithm of the machine's speed, from one side to the next.
    /// Sides that take turns share the speed of each turn.
    drift: f64,
}

impl Machine {
    fn new(noise: Noise) -> Self {
        Self {
            noise,
            random: TestRng::from_seed(RngAlgorithm::ChaCha, &[15; 32]),
            takes_turns: false,
            runs: RUNS,
            drift: 0.0,
        }
    }

    fn quantile(&mut self) -> f64 {
        (f64::from(self.random.next_u32()) + 0.5) / 2f64.powi(32)
    }

    fn slowness(&mut self) -> f64 {
        LogNormal::new(0.0, 1.0).unwrap().inverse_cdf(self.quantile()).powf(self.drift)
    }

    fn factor(&mut self, run: usize) -> f64 {
        let quantile = self.quantile();
        let delayed = 0.85 + 0.15 * Exp::new(1.0).unwrap().inverse_cdf(quantile);
        match self.noise {
            Noise::LogNormal => LogNormal::new(0.0, 0.15).unwrap().inverse_cdf(quantile),
            Noise::ColdFirstStart if run == 0 => delayed * 3.0,
            Noise::Exponential | Noise::ColdFirstStart => delayed,
        }
    }

    /// Starts whose phases take these times, each with noise of its own.
    fn starts(&mut self, phases: &[f64], side: &str, slowness: &[f64]) -> Vec<Load> {
        let start = |(run, slowness): (usize, &f64)| {
            let times: Vec<f64> =
                phases.iter().map(|time| time * slowness * self.factor(run)).collect();
            let named = times.iter().enumerate().map(|(n, time)| (format!("p{n}"), json!(time)));
            let mut load = json!({
                "model": "m", "outcome": "ok", "seconds": times.iter().sum::<f64>(),
                "phase_seconds": serde_json::Map::from_iter(named),
            });
            if self.takes_turns {
                let tags = json!({tag::RUN: run + 1, tag::SIDE: side});
                load["spans"] =
                    json!([{"id": "1", "name": "load", "outcome": "ok", "attributes": tags}]);
            }
            serde_json::from_value(load).unwrap()
        };
        slowness.iter().enumerate().map(start).collect()
    }

    /// The share of trials in which `holds` is true of the results.
    fn rate(&mut self, before: &[f64], after: &[f64], holds: impl Fn(&Results) -> bool) -> f64 {
        let trial = |_: &usize| {
            let [early, late] = if self.takes_turns {
                let turns = Vec::from_iter((0..self.runs).map(|_| self.slowness()));
                [turns.clone(), turns]
            } else {
                [(); 2].map(|()| vec![self.slowness(); self.runs])
            };
            let before = self.starts(before, tag::BEFORE, &early);
            let after = self.starts(after, tag::AFTER, &late);
            let (before, after) = (Vec::from_iter(&before), Vec::from_iter(&after));
            holds(&Results::compare(
                &before,
                &after,
                StartSelection::All,
                Some(Budget::Percent(10.0)),
            ))
        };
        (0..TRIALS).filter(trial).count() as f64 / TRIALS as f64
    }
}

const NOISES: [Noise; 3] = [Noise::LogNormal, Noise::Exponential, Noise::ColdFirstStart];

fn fails(results: &Results) -> bool {
    matches!(results.status(), Err(CommandError::Finding))
}

#[test]
fn starts_in_turns_fail_a_much_slower_build_and_not_an_identical_one() {
    for noise in NOISES {
        let mut machine = Machine { takes_turns: true, drift: 0.3, ..Machine::new(noise) };
        let [identical, at_the_budget, slower] =
            [1.0, 1.1, 1.5].map(|factor| machine.rate(&[SECONDS], &[SECONDS * factor], fails));
        println!("{noise:?}: identical {identical}, +10% {at_the_budget}, +50% {slower}");
        assert!(identical <= 0.02 && at_the_budget <= 0.07 && slower >= 0.95, "{noise:?}");
    }
}

#[test]
fn sides_that_are_timed_apart_neither_fail_an_identical_build_nor_pass_a_much_slower_one() {
    for runs in [1, 3, RUNS] {
        let mut machine = Machine { runs, drift: 0.3, ..Machine::new(Noise::LogNormal) };
        let identical = machine.rate(&[SECONDS], &[SECONDS], fails);
        let passes = machine.rate(&[SECONDS], &[SECONDS * 2.0], |results| results.status().is_ok());
        println!("{runs} a side: identical fails {identical}, +100% passes {passes}");
        assert!(identical <= 0.05 && passes <= 0.07, "{runs}");
    }
}

#[test]
fn the_interval_holds_the_true_change_95_times_in_100() {
    for noise in [Noise::LogNormal, Noise::Exponential] {
        let covered = Machine::new(noise).rate(&[SECONDS], &[SECONDS * 1.2], |results| {
            let interval = results.comparisons[0].total.as_ref().unwrap().percent_interval.unwrap();
            (interval.low..=interval.high).contains(&20.0)
        });
        println!("{noise:?}: covered {covered}");
        assert!((0.93..=0.98).contains(&covered), "{noise:?}: {covered}");
    }
}

#[test]
fn among_twelve_phases_only_the_one_that_moved_is_named() {
    let mut after = [3.0; 12];
    after[0] = 6.0;
    let exact = Machine::new(Noise::LogNormal).rate(&[3.0; 12], &after, |results| {
        results.comparisons[0].moved.iter().map(|moved| moved.name.phase.as_str()).eq(["p0"])
    });
    println!("named exactly {exact}");
    assert!(exact >= 0.93, "{exact}");
}
