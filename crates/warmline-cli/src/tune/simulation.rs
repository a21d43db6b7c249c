//! How often the search is right, on simulated starts. Run with `--nocapture` to see the rates.

use std::time::Duration;

use proptest::prelude::Rng;
use proptest::test_runner::{RngAlgorithm, TestRng};
use serde_json::json;
use statrs::distribution::{ContinuousCDF, LogNormal};

use super::findings::{Candidate, FixVerdict, Inspection, TimedStart, TuneFindings, seconds};
use super::search::{Search, StartError, Testbed};
use crate::diff::median;
use crate::fixes::{ConfigChange, Proposal, ServingEffect};

const TRIALS: u16 = 400;

/// A fix's name, such as "hangs" or "lies", says what it does beside changing the time.
struct SimulatedServer {
    seconds: f64,
    /// Each fix, and what it multiplies the start's time by.
    fixes: Vec<(&'static str, f64)>,
    noise: f64,
    random: TestRng,
    time_left: Duration,
}

impl SimulatedServer {
    fn new(seconds: f64, fixes: &[(&'static str, f64)], noise: f64, seed: u16) -> Self {
        let mut bytes = [0; 32];
        bytes[..2].copy_from_slice(&seed.to_le_bytes());
        let random = TestRng::from_seed(RngAlgorithm::ChaCha, &bytes);
        Self { seconds, fixes: fixes.into(), noise, random, time_left: Duration::from_secs(535) }
    }

    fn tune(&mut self, has_request: bool) -> TuneFindings {
        let [first, baseline] = [(); 2].map(|()| self.start("", &[], Duration::ZERO).unwrap());
        Search::new(self, first, baseline, has_request).run()
    }
}

impl Testbed for SimulatedServer {
    fn proposals(&self, _: &TimedStart) -> Vec<Proposal> {
        let propose = |(&(name, _), place): (&(&str, f64), i32)| {
            let effect = match name {
                "hangs" | "lies" | "slows" => ServingEffect::Possible,
                "bloats" => ServingEffect::Unlikely,
                "starves" => ServingEffect::OnLateLoads,
                "priced" => ServingEffect::Price("less accuracy".into()),
                _ => ServingEffect::None,
            };
            let could_save = self.seconds / f64::from(place);
            let requires = (name == "dependent").then_some("a");
            let change =
                Ok(ConfigChange { could_save, effect, requires, ..ConfigChange::default() });
            Proposal { name: name.into(), risk: String::new(), change }
        };
        self.fixes.iter().zip(1..).map(propose).collect()
    }

    fn start(
        &mut self,
        title: &str,
        fixes: &[Candidate],
        _: Duration,
    ) -> Result<TimedStart, StartError> {
        let has = |name: &str| fixes.iter().any(|fix| fix.name == name);
        let is_confirming = title.starts_with("result");
        if has("hangs") || (has("hangs later") && is_confirming) {
            return Err(StartError::Failed("the server hung".into()));
        }
        let quantile = (f64::from(self.random.next_u32()) + 0.5) / 2f64.powi(32);
        let noise = LogNormal::new(0.0, self.noise).unwrap().inverse_cdf(quantile);
        let factor: f64 = self.fixes.iter().filter(|fix| has(fix.0)).map(|fix| fix.1).product();
        let seconds = self.seconds * factor * noise;
        let took = Duration::from_secs_f64(seconds + 0.7);
        let left = self.time_left.checked_sub(took);
        self.time_left = left.ok_or(StartError::Stopped("--time ran out".into()))?;
        let lies = has("lies") || (has("lies later") && is_confirming);
        let answer = json!({"id": self.random.next_u32(), "is_cat": !lies});
        let inspection = Inspection {
            command_lines: Vec::new(),
            memory_bytes: Some(if has("bloats") { 2 << 30 } else { 1 << 30 }),
            answers: vec![answer.to_string().into()],
            request_seconds: vec![if has("slows") || has("starves") { 0.2 } else { 0.1 }],
        };
        let load = serde_json::from_value(json!({"model": "m", "outcome": "ok"})).unwrap();
        Ok(TimedStart { load, seconds, took, inspection, missed_a_cache: false })
    }

    fn time_left(&self) -> Duration {
        self.time_left
    }

    fn say(&self, _: &str) {}
}

fn rate(holds: impl Fn(u16) -> bool) -> f64 {
    (0..TRIALS).filter(|&seed| holds(seed)).count() as f64 / f64::from(TRIALS)
}

fn kept(findings: &TuneFindings) -> Vec<&str> {
    findings.kept.iter().map(|fix| fix.name.as_str()).collect()
}

#[test]
fn useless_fixes_share_one_risk_of_5_in_100_however_little_time_there_is() {
    let useless = ["a", "b", "c", "d", "e"].map(|name| (name, 1.0));
    for (seconds, noise) in [(1.0, 0.15), (10.0, 0.03), (10.0, 0.15), (50.0, 0.15), (130.0, 0.15)] {
        let false_gains = rate(|seed| {
            !SimulatedServer::new(seconds, &useless, noise, seed).tune(true).kept.is_empty()
        });
        println!("{seconds} s, noise {noise}: something is kept in {false_gains}");
        assert!(false_gains <= 0.05, "{seconds} s, noise {noise}");
    }
}

#[test]
fn real_gains_are_kept_and_the_result_is_not_overstated() {
    let fixes = [("a", 0.5), ("b", 1.0), ("dependent", 0.75), ("c", 0.85)];
    let tune = |seed| SimulatedServer::new(10.0, &fixes, 0.03, seed).tune(true);
    let found = rate(|seed| {
        let findings = tune(seed);
        let is_close = (median(&seconds(&findings.after)) / 3.1875 - 1.0).abs() < 0.1;
        findings.is_confirmed && is_close && kept(&findings) == ["a", "dependent", "c"]
    });
    println!("exactly the real gains are kept in {found}");
    assert!(found >= 0.9, "{found}");
}

#[test]
fn with_time_for_few_starts_the_harmless_fixes_are_tried_together() {
    let fixes = [("a", 0.6), ("lies", 0.5), ("dependent", 0.7)];
    for seconds in [30.0, 60.0, 200.0] {
        let findings = SimulatedServer::new(seconds, &fixes, 0.02, 1).tune(true);
        assert_eq!(kept(&findings), ["a", "dependent"], "{seconds}");
        assert!(findings.is_confirmed, "{seconds}");
        let first = &findings.fixes[0];
        assert_eq!((first.saves_seconds, &first.tried_with[..]), (None, &["dependent".into()][..]));
    }
}

#[test]
fn a_refusal_of_several_costs_none_that_only_does_work_earlier() {
    let findings =
        SimulatedServer::new(30.0, &[("a", 0.4), ("bloats", 0.9), ("b", 0.9)], 0.02, 1).tune(true);
    assert_eq!(kept(&findings), ["a", "b"], "{:#?}", findings.fixes);
}

#[test]
fn a_fix_that_harms_serving_is_refused_or_without_a_request_not_tried() {
    for (name, reason, is_tried_blind) in [
        ("hangs", "the server hung", false),
        ("lies", "the answer to --request changed, at $.is_cat", false),
        ("slows", "later requests took 200 ms, up from 100 ms", false),
        ("starves", "later requests took 200 ms", false),
        ("hangs later", "in a later start the server hung", true),
        ("lies later", "in fresh starts the answer to --request changed", true),
        ("priced", "at a price: less accuracy", false),
        ("bloats", "memory grew from 1074 MB to 2147 MB", true),
    ] {
        let tune = |has_request| {
            SimulatedServer::new(10.0, &[(name, 0.5)], 0.01, 1).tune(has_request).fixes.remove(0)
        };
        let (asked, blind) = (tune(true), tune(false));
        assert!(asked.verdict == FixVerdict::Refused && asked.reason.contains(reason), "{asked:?}");
        assert_eq!(blind.verdict != FixVerdict::NotTried, is_tried_blind, "{blind:?}");
        assert!(is_tried_blind || blind.reason.contains("pass --request"), "{blind:?}");
    }
}
