//! The sentences and rows that every format shares.

use crate::count;
use crate::diff::budget::{BudgetVerdict, VerdictKind};
use crate::diff::comparison::{Comparison, TimeChange};
use crate::diff::statistics::{MIN_STARTS, Spread};
use crate::diff::steps::{StepName, StepTimes};
use crate::diff::summary::{Exclusion, Summary};

pub(super) const NOISE_IS_UNKNOWN: &str = "with one start a side, noise is unknown; \
    `warmline bench --against` or `diff --all` uses several";
/// A step is listed if it takes this share of the total.
const LISTED_SHARE: f64 = 0.01;
const MAX_LISTED_STEPS: usize = 15;

/// A row of figures, for the total, the CPU time, a phase or a step.
pub(super) struct TableRow<'a, T> {
    pub(super) label: String,
    pub(super) is_indented: bool,
    /// `None` for the total and the CPU time.
    pub(super) name: Option<&'a StepName>,
    pub(super) figures: &'a T,
}

impl<'a, T> TableRow<'a, T> {
    pub(super) fn overall(label: &str, figures: &'a T) -> Self {
        Self { label: label.into(), is_indented: false, name: None, figures }
    }

    /// A step is indented under its phase, or else names it.
    fn push(rows: &mut Vec<Self>, name: &'a StepName, figures: &'a T) {
        let heading = rows.iter().rfind(|row| !row.is_indented).and_then(|row| row.name);
        let has_phase = heading == Some(&StepName::whole(&name.phase));
        let label = match &name.step {
            None => name.phase.clone(),
            Some(step) if has_phase => step.clone(),
            Some(step) => format!("{step} ({})", name.phase),
        };
        rows.push(Self { label, is_indented: has_phase, name: Some(name), figures });
    }
}

pub(super) fn summary_rows(summary: &Summary) -> Vec<TableRow<'_, Spread>> {
    let Some(total) = &summary.total else { return Vec::new() };
    let mut rows = vec![TableRow::overall("total", total)];
    let steps = summary.steps.iter().filter(|step| step.name.step.is_some());
    let mut lengths: Vec<_> = steps.map(|step| step.seconds.median).collect();
    lengths.sort_by(|a, b| b.total_cmp(a));
    let longest_unlisted = lengths.get(MAX_LISTED_STEPS).copied().unwrap_or(0.0);
    let least = longest_unlisted.max(total.median * LISTED_SHARE);
    for StepTimes { name, seconds } in &summary.steps {
        if name.step.is_none() || seconds.median > least {
            TableRow::push(&mut rows, name, seconds);
        }
    }
    rows.extend(summary.cpu.iter().map(|cpu| TableRow::overall("CPU time", cpu)));
    rows
}

/// What moved, and then the CPU time.
pub(super) fn change_rows(comparison: &Comparison) -> Vec<TableRow<'_, TimeChange>> {
    let mut rows = Vec::new();
    for moved in &comparison.moved {
        TableRow::push(&mut rows, &moved.name, &moved.change);
    }
    rows.extend(comparison.cpu.iter().map(|cpu| TableRow::overall("CPU time", cpu)));
    rows
}

pub(super) fn seconds(seconds: f64) -> String {
    format!("{seconds:.2} s")
}

pub(super) fn deviation(spread: &Spread) -> String {
    spread.standard_deviation.map_or("unknown".into(), seconds)
}

pub(super) fn range(spread: &Spread) -> String {
    format!("{:.2} to {:.2} s", spread.min, spread.max)
}

pub(super) fn interval(change: &TimeChange) -> Option<String> {
    let interval = change.seconds_interval?;
    Some(format!("{:+.2} to {:+.2} s", interval.low, interval.high))
}

pub(super) fn models(comparison: &Comparison) -> String {
    let (old, new) = (&comparison.before.model, &comparison.after.model);
    if old == new { new.clone() } else { format!("{old} → {new}") }
}

pub(super) fn starts(summary: &Summary) -> String {
    let all = count(summary.runs.len(), "start");
    match summary.counted() {
        counted if counted == summary.runs.len() => all,
        counted => format!("{counted} of {all}"),
    }
}

/// A side's time: that of its only start, or the median.
pub(super) fn total(summary: &Summary) -> String {
    let Some(run) = summary.only_run() else {
        return summary.total.as_ref().map_or("no time".into(), |total| seconds(total.median));
    };
    let time = run.seconds.map_or("an unknown time".into(), seconds);
    match &run.left_out {
        Some(Exclusion::NotReady { .. }) => format!("{} after {time}", run.outcome.as_str()),
        Some(Exclusion::LowerBound { .. }) => format!("at least {time}"),
        Some(Exclusion::Doubtful { .. }) => format!("a doubtful {time}"),
        Some(Exclusion::NoTimestamps) | None => time,
    }
}

/// As in `10.00 s → 12.00 s (+2.00 s, +20%)`.
pub(super) fn totals(comparison: &Comparison) -> String {
    let times = format!("{} → {}", total(&comparison.before), total(&comparison.after));
    match &comparison.total {
        Some(TimeChange { seconds, percent: Some(percent), .. }) => {
            format!("{times} ({seconds:+.2} s, {percent:+.0}%)")
        }
        Some(TimeChange { seconds, .. }) => format!("{times} ({seconds:+.2} s)"),
        None => times,
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Direction {
    Faster,
    Slower,
    Unclear,
}

/// How AFTER's build differs from BEFORE's, as far as the design of the runs can show it.
pub(super) fn direction(comparison: &Comparison) -> Direction {
    if comparison.took_turns { direction_of_starts(comparison) } else { Direction::Unclear }
}

fn direction_of_starts(comparison: &Comparison) -> Direction {
    let Some(total) = &comparison.total else { return Direction::Unclear };
    match total.percent_interval.or(total.seconds_interval) {
        Some(interval) if interval.high < 0.0 => Direction::Faster,
        Some(interval) if interval.low > 0.0 => Direction::Slower,
        _ => Direction::Unclear,
    }
}

/// What several starts a side say about the total.
pub(super) fn conclusion(comparison: &Comparison) -> Option<String> {
    if comparison.has_one_start_a_side() {
        return None;
    }
    let total = comparison.total.as_ref()?;
    let counts =
        format!("{} and {} starts", comparison.before.counted(), comparison.after.counted());
    let Some(in_seconds) = interval(total) else {
        return Some(format!(
            "too few runs to tell a change from noise: {counts}, where {MIN_STARTS} a side are needed"
        ));
    };
    let bounds = match total.percent_interval {
        Some(percent) => format!("{:+.1}% to {:+.1}%", percent.low, percent.high),
        None => in_seconds,
    };
    let word = match direction_of_starts(comparison) {
        Direction::Faster => "faster",
        Direction::Slower => "slower",
        Direction::Unclear => "no clear change",
    };
    if direction(comparison) != direction_of_starts(comparison) {
        return Some(format!(
            "{word} in these runs: {bounds}, from {counts}; the sides did not take turns, so the \
             machine may be the cause"
        ));
    }
    Some(format!("{word}: {bounds} with 95% confidence, from {counts}"))
}

pub(super) fn verdict(verdict: &BudgetVerdict) -> String {
    match verdict.kind {
        VerdictKind::CannotJudge => format!("the budget can't be checked: {}", verdict.message),
        _ => verdict.message.clone(),
    }
}
