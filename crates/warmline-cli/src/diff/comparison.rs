//! What changed between two sides' starts of one model.

use std::collections::{BTreeMap, HashMap};

use serde::Serialize;
use warmline::__private::report::Load;

use super::budget::{Budget, BudgetVerdict};
use super::machine::BusierMachine;
use super::statistics::{Interval, RISK, Sampling, Shift, Spread};
use super::steps::{StepName, with_whole_request};
use super::summary::{CacheState, Summary};

/// A step that changed by less than this share of the total is not worth naming.
const SMALLEST_SHARE: f64 = 0.01;
/// Nor is one whose change would be printed as 0.00 s.
const SMALLEST_SECONDS: f64 = 0.005;

#[derive(Debug, Serialize)]
pub(super) struct Comparison {
    pub(super) before: Summary,
    pub(super) after: Summary,
    pub(super) total: Option<TimeChange>,
    pub(super) cpu: Option<TimeChange>,
    /// The phases that moved, the largest change first, each followed by its steps that did.
    pub(super) moved: Vec<Moved>,
    pub(super) warnings: Vec<&'static str>,
    /// Only if the sides took turns is a difference in their times due to the builds alone.
    pub(super) took_turns: bool,
    pub(super) busier_machine: Option<BusierMachine>,
    pub(super) budget: Option<BudgetVerdict>,
    /// No change under this many seconds is in `moved`.
    #[serde(skip)]
    pub(super) threshold: f64,
}

/// From one median to another. The intervals are those of 95%, if there are enough starts.
#[derive(Debug, Serialize)]
pub(super) struct TimeChange {
    pub(super) before: f64,
    pub(super) after: f64,
    pub(super) seconds: f64,
    pub(super) seconds_interval: Option<Interval>,
    pub(super) percent: Option<f64>,
    pub(super) percent_interval: Option<Interval>,
}

#[derive(Debug, Serialize)]
pub(super) struct Moved {
    #[serde(flatten)]
    pub(super) name: StepName,
    #[serde(flatten)]
    pub(super) change: TimeChange,
}

impl Comparison {
    pub(super) fn new(before: Summary, after: Summary, budget: Option<Budget>) -> Self {
        let sampling = before.sampling(&after);
        let mut comparison = Self {
            total: None,
            cpu: None,
            moved: Vec::new(),
            warnings: Vec::from_iter(cache_warning(before.caches, after.caches)),
            took_turns: before.took_turns(),
            busier_machine: BusierMachine::find(&before, &after),
            budget: budget.map(|budget| budget.judge(&before, &after)),
            threshold: sampling.resolution.max(SMALLEST_SECONDS),
            before,
            after,
        };
        if comparison.has_one_start_a_side() {
            comparison.compare_two_starts();
        } else {
            comparison.compare_samples(sampling);
        }
        comparison.sort_moved();
        comparison
    }

    pub(super) fn has_one_start_a_side(&self) -> bool {
        self.before.only_run().is_some() && self.after.only_run().is_some()
    }

    pub(super) fn sides(&self) -> [(&'static str, &Summary); 2] {
        [("BEFORE", &self.before), ("AFTER", &self.after)]
    }

    /// Whether there were enough starts to tell a change from noise.
    pub(super) fn knows_noise(&self) -> bool {
        self.total.as_ref().is_some_and(|total| total.seconds_interval.is_some())
    }

    /// A start that failed is compared too, as its phases show where it went wrong.
    fn compare_two_starts(&mut self) {
        let old = with_whole_request(&self.before.typical);
        let new = with_whole_request(&self.after.typical);
        let (Some(old_total), Some(new_total)) = (old.seconds, new.seconds) else { return };
        self.total = Some(TimeChange::between(old_total, new_total));
        self.threshold = self.threshold.max(old_total * SMALLEST_SHARE);
        for (name, times) in side_by_side(phases(&old), phases(&new)) {
            let change =
                TimeChange::between(times.before.unwrap_or(0.0), times.after.unwrap_or(0.0));
            if change.seconds.abs() > self.threshold {
                self.moved.push(Moved { name, change });
            }
        }
    }

    fn compare_samples(&mut self, sampling: Sampling) {
        let (Some(old), Some(new)) = (&self.before.total, &self.after.total) else { return };
        self.total = Some(TimeChange::of_samples(old, new, sampling));
        if let (Some(old), Some(new)) = (&self.before.cpu, &self.after.cpu) {
            self.cpu =
                Some(TimeChange::of_samples(old, new, Sampling { resolution: 0.0, ..sampling }));
        }
        self.threshold = self.threshold.max(old.median * SMALLEST_SHARE);

        let mut candidates = Vec::new();
        for (name, times) in side_by_side(steps(&self.before), steps(&self.after)) {
            let old = times.before.cloned().unwrap_or_else(|| Spread::zeros(old.values.len()));
            let new = times.after.cloned().unwrap_or_else(|| Spread::zeros(new.values.len()));
            if old.median.max(new.median) > self.threshold {
                candidates.push((name, Sides { before: old, after: new }));
            }
        }
        // Among twenty rows, one would seem to move by chance alone, so they share the risk. The
        // few phases get half of it, or a start's many imports would hide them.
        let phases = candidates.iter().filter(|(name, _)| name.step.is_none()).count();
        let steps = candidates.len() - phases;
        for (name, Sides { before, after }) in candidates {
            let risk = RISK / 2.0 / if name.step.is_none() { phases } else { steps } as f64;
            let Some(shift) = Shift::in_seconds(&before.values, &after.values, sampling) else {
                continue;
            };
            let change = TimeChange::of_samples(&before, &after, sampling);
            if shift.interval(risk).excludes_zero() && change.seconds.abs() > self.threshold {
                self.moved.push(Moved { name, change });
            }
        }
    }

    fn sort_moved(&mut self) {
        self.moved.sort_by(|a, b| b.change.seconds.abs().total_cmp(&a.change.seconds.abs()));
        let mut places = HashMap::new();
        for (place, moved) in self.moved.iter().enumerate() {
            places.entry(moved.name.phase.clone()).or_insert(place);
        }
        self.moved.sort_by_key(|moved| (places.get(&moved.name.phase), moved.name.step.is_some()));
    }
}

impl TimeChange {
    fn between(before: f64, after: f64) -> Self {
        Self {
            before,
            after,
            seconds: after - before,
            seconds_interval: None,
            percent: (before > 0.0).then(|| (after - before) / before * 100.0),
            percent_interval: None,
        }
    }

    fn of_samples(before: &Spread, after: &Spread, sampling: Sampling) -> Self {
        let mut change = Self::between(before.median, after.median);
        let interval = |shift: Shift| shift.interval(RISK);
        change.seconds_interval =
            Shift::in_seconds(&before.values, &after.values, sampling).map(interval);
        if before.min > 0.0 && after.min > 0.0 {
            change.percent_interval =
                Shift::in_percent(&before.values, &after.values, sampling).map(interval);
        }
        change
    }
}

#[derive(Default)]
struct Sides<T> {
    before: T,
    after: T,
}

fn side_by_side<T>(
    before: impl Iterator<Item = (StepName, T)>,
    after: impl Iterator<Item = (StepName, T)>,
) -> BTreeMap<StepName, Sides<Option<T>>> {
    let mut joined: BTreeMap<_, Sides<Option<T>>> = BTreeMap::new();
    for (name, value) in before {
        joined.entry(name).or_default().before = Some(value);
    }
    for (name, value) in after {
        joined.entry(name).or_default().after = Some(value);
    }
    joined
}

fn phases(load: &Load) -> impl Iterator<Item = (StepName, f64)> {
    load.phase_seconds.iter().map(|(phase, time)| (StepName::whole(phase), time.unwrap_or(0.0)))
}

fn steps(summary: &Summary) -> impl Iterator<Item = (StepName, &Spread)> {
    summary.steps.iter().map(|step| (step.name.clone(), &step.seconds))
}

fn cache_warning(before: CacheState, after: CacheState) -> Option<&'static str> {
    Some(match (before, after) {
        (CacheState::Cold, CacheState::Warm) => {
            "a cold start (BEFORE) is compared with a warm one (AFTER)"
        }
        (CacheState::Warm, CacheState::Cold) => {
            "a warm start (BEFORE) is compared with a cold one (AFTER)"
        }
        (CacheState::Mixed, CacheState::Mixed) => "both sides mix cold starts with warm ones",
        (CacheState::Mixed, _) => "BEFORE mixes cold starts with warm ones",
        (_, CacheState::Mixed) => "AFTER mixes cold starts with warm ones",
        _ => return None,
    })
}
