//! What one model's starts say about the next one.

use std::collections::HashSet;
use std::time::Duration;

use serde::Serialize;
use warmline::__private::timeline::Outcome;

use super::start::{MeasuredStart, StartKind};
use super::workload::Workload;

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize)]
pub(super) struct StartCounts {
    pub(super) ok: usize,
    /// Those of `ok` that missed the cache.
    pub(super) cold: usize,
    /// Starts that were stopped from outside, and so would have taken longer.
    pub(super) killed: usize,
    pub(super) failed: usize,
    /// Starts whose logs have no times. From here on, no start is in the counts above.
    pub(super) untimed: usize,
    #[serde(skip_serializing_if = "is_zero")]
    pub(super) doubtful: usize,
    #[serde(skip_serializing_if = "is_zero")]
    pub(super) reloads: usize,
    /// Pods whose server's container never started.
    #[serde(skip_serializing_if = "is_zero")]
    pub(super) unstarted: usize,
    #[serde(skip_serializing_if = "is_zero")]
    pub(super) lower_bounds: usize,
    #[serde(skip_serializing_if = "is_zero")]
    pub(super) batch: usize,
}

fn is_zero(count: &usize) -> bool {
    *count == 0
}

/// A time, and the number of starts that it was taken from.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct Quantile {
    pub(super) seconds: f64,
    pub(super) starts: usize,
}

/// A container's time, and the wait before it.
#[derive(Clone, Copy, Debug)]
struct StartTimes {
    seconds: f64,
    wait: Option<f64>,
}

#[derive(Debug, Default)]
pub(super) struct AdviceEvidence {
    ok: Vec<StartTimes>,
    cold: Vec<StartTimes>,
    killed: Vec<StartTimes>,
    pub(super) counts: StartCounts,
    /// Whether any start was measured from its pod's creation.
    pub(super) has_pods: bool,
    /// The workload of the last start that names one.
    pub(super) workload: Option<Workload>,
}

impl AdviceEvidence {
    pub(super) fn of(mut starts: Vec<MeasuredStart>) -> Self {
        let workload = starts.iter().rev().find_map(|start| start.workload.clone());
        // A report that was saved during a start and again after it has that start twice.
        let progress = |start: &MeasuredStart| {
            (start.outcome != Outcome::Incomplete, start.seconds.and_then(whole_millis))
        };
        starts.sort_by_key(|start| std::cmp::Reverse(progress(start)));
        let mut seen = HashSet::new();
        starts.retain(|start| start.trace_id.clone().is_none_or(|id| seen.insert(id)));

        let mut evidence = Self { workload, ..Self::default() };
        starts.iter().for_each(|start| evidence.add(start));
        evidence.counts.ok = evidence.ok.len();
        evidence.counts.cold = evidence.cold.len();
        evidence.counts.killed = evidence.killed.len();
        evidence
    }

    fn add(&mut self, start: &MeasuredStart) {
        let cut = |seconds| whole_millis(seconds).map(|millis| millis as f64 / 1e3);
        match (start.kind, start.outcome, start.seconds.and_then(cut)) {
            (StartKind::Doubtful, ..) => self.counts.doubtful += 1,
            (StartKind::Reload, ..) => self.counts.reloads += 1,
            (_, Outcome::Error | Outcome::Panic, _) => self.counts.failed += 1,
            (StartKind::LowerBound, ..) => self.counts.lower_bounds += 1,
            (StartKind::Batch, ..) => self.counts.batch += 1,
            (StartKind::Pod, _, None) => self.counts.unstarted += 1,
            (StartKind::Process, _, None) => self.counts.untimed += 1,
            (kind, outcome, Some(seconds)) => {
                self.has_pods |= kind == StartKind::Pod;
                let times = StartTimes { seconds, wait: start.wait.and_then(cut) };
                if outcome != Outcome::Ok {
                    return self.killed.push(times);
                }
                self.ok.push(times);
                if start.cache == "miss" {
                    self.cold.push(times);
                }
            }
        }
    }

    /// The starts that are like a new pod's: the cold ones, if any is known to be.
    fn typical(&self) -> &[StartTimes] {
        if self.cold.is_empty() { &self.ok } else { &self.cold }
    }

    pub(super) fn typical_count(&self) -> usize {
        self.typical().len()
    }

    pub(super) fn slowest_ok(&self) -> Option<f64> {
        self.ok.iter().map(|times| times.seconds).reduce(f64::max)
    }

    pub(super) fn longest_killed(&self) -> Option<f64> {
        self.killed.iter().map(|times| times.seconds).reduce(f64::max)
    }

    pub(super) fn longest_wait(&self) -> Option<f64> {
        self.ok.iter().chain(&self.killed).filter_map(|times| times.wait).reduce(f64::max)
    }

    /// The p95 of the containers' own times.
    pub(super) fn p95(&self) -> Option<Quantile> {
        self.p95_of(|times| times.seconds)
    }

    /// The p95 with each start's wait, of at least `least_wait`. An unknown wait is the longest.
    pub(super) fn p95_with_waits(&self, least_wait: f64) -> Option<Quantile> {
        let longest = self.longest_wait()?;
        self.p95_of(|times| times.seconds + times.wait.unwrap_or(longest).max(least_wait))
    }

    /// A killed start's time is only a lower bound, so it may raise the p95 and never lower it.
    fn p95_of(&self, time: impl Fn(&StartTimes) -> f64) -> Option<Quantile> {
        let mut times: Vec<_> = self.typical().iter().map(&time).collect();
        let of_survivors = quantile(&mut times, 0.95).unwrap_or_default();
        times.extend(self.killed.iter().map(&time).filter(|&time| time >= of_survivors));
        Some(Quantile { seconds: quantile(&mut times, 0.95)?, starts: times.len() })
    }
}

/// A report has microseconds and a gauge nanoseconds. Cut to milliseconds, they are equal.
fn whole_millis(seconds: f64) -> Option<u128> {
    Duration::try_from_secs_f64(seconds).ok().map(|time| time.as_millis())
}

/// Interpolates as PromQL's `quantile` does, so that the dashboard shows the same figure.
fn quantile(times: &mut [f64], share: f64) -> Option<f64> {
    times.sort_by(f64::total_cmp);
    let rank = share * times.len().checked_sub(1)? as f64;
    let (below, above) = (times.get(rank as usize)?, times.get(rank.ceil() as usize)?);
    Some(((below + (above - below) * rank.fract()) * 1e3).round() / 1e3)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn p95_with(others: &[MeasuredStart]) -> Quantile {
        let cold =
            [200.0, 40.0, 100.0, 50.0].map(|time| MeasuredStart::of(Outcome::Ok, "miss", time));
        AdviceEvidence::of([&cold, others].concat()).p95().unwrap()
    }

    #[test]
    fn warm_and_failed_starts_do_not_move_the_p95_of_cold_ones() {
        let others = [
            MeasuredStart::of(Outcome::Ok, "hit", 5.0),
            MeasuredStart::of(Outcome::Error, "miss", 900.0),
        ];
        assert_eq!(p95_with(&others), Quantile { seconds: 185.0, starts: 4 });
    }

    #[test]
    fn a_killed_start_counts_only_where_it_raises_the_p95() {
        let killed_after =
            |time| p95_with(&[MeasuredStart::of(Outcome::Cancelled, "unknown", time)]);
        assert_eq!(killed_after(3.0), Quantile { seconds: 185.0, starts: 4 });
        assert_eq!(killed_after(300.0), Quantile { seconds: 280.0, starts: 5 });
    }

    #[test]
    fn a_start_that_is_reported_twice_counts_once_as_it_ended() {
        let seen = |outcome, time| MeasuredStart {
            trace_id: Some("a".into()),
            ..MeasuredStart::of(outcome, "hit", time)
        };
        let evidence =
            AdviceEvidence::of(vec![seen(Outcome::Incomplete, 4.0), seen(Outcome::Ok, 9.0)]);
        assert_eq!(evidence.counts, StartCounts { ok: 1, ..StartCounts::default() });
        assert_eq!(evidence.slowest_ok(), Some(9.0));
    }
}
