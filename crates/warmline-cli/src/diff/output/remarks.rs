//! What a reader should know before trusting the figures.

use warmline::__private::timeline::Outcome;

use super::wording::seconds;
use crate::count;
use crate::diff::comparison::Comparison;
use crate::diff::machine::BusierMachine;
use crate::diff::summary::{Exclusion, RunSummary, Summary};
use crate::logs::missed_marker;

const MAX_LISTED_RUNS: usize = 20;

/// A line below the figures.
pub(super) struct Remark {
    pub(super) words: String,
    /// What a server or its log said.
    pub(super) quote: Option<String>,
    pub(super) is_warning: bool,
}

impl Remark {
    fn note(words: impl Into<String>) -> Self {
        Self { words: words.into(), quote: None, is_warning: false }
    }

    fn warning(words: String, quote: Option<String>) -> Self {
        Self { words, quote, is_warning: true }
    }
}

/// The runs that are in no figure, and why. `side` is BEFORE or AFTER, if there are two.
fn exclusions(summary: &Summary, side: Option<&str>) -> Vec<Remark> {
    if let (Some(side), Some(_)) = (side, summary.only_run()) {
        return warnings_on_only_start(summary, side);
    }
    let mut remarks: Vec<_> = summary.runs.iter().filter_map(|run| left_out(run, side)).collect();
    if remarks.len() > MAX_LISTED_RUNS {
        let more = count(remarks.len() - MAX_LISTED_RUNS, "more start");
        remarks.truncate(MAX_LISTED_RUNS);
        remarks.push(Remark::warning(format!("also left out: {more}"), None));
    }
    remarks
}

fn warnings_on_only_start(summary: &Summary, side: &str) -> Vec<Remark> {
    let load = &summary.typical;
    let mut remarks = Vec::new();
    if let Some(reason) = load.failure.as_ref().and_then(|failure| failure.reason.clone()) {
        let words = if side == "AFTER" { "reason".into() } else { format!("{side}'s reason") };
        remarks.push(Remark::warning(words, Some(reason)));
    }
    for reason in &load.doubtful {
        remarks.push(Remark::warning(format!("{side} is doubtful"), Some(reason.clone())));
    }
    if let Some(marker) = missed_marker(load) {
        let words = format!("{side} lacks its {marker} line, so its time is only a lower bound");
        remarks.push(Remark::warning(words, None));
    }
    remarks
}

fn left_out(run: &RunSummary, side: Option<&str>) -> Option<Remark> {
    let of_side = side.map(|side| format!(" of {side}")).unwrap_or_default();
    let (what, quote) = match run.left_out.as_ref()? {
        Exclusion::NotReady { phase, reason } => {
            let ended = match run.outcome {
                Outcome::Error | Outcome::Panic => "failed",
                _ => "did not finish",
            };
            let after = run.seconds.map(|time| format!(" after {}", seconds(time)));
            let place = phase.as_ref().map(|phase| format!(" in {phase}"));
            let (after, place) = (after.unwrap_or_default(), place.unwrap_or_default());
            (format!("{ended}{after}{place}"), reason.clone())
        }
        Exclusion::NoTimestamps => ("has no timestamps".into(), None),
        Exclusion::LowerBound { missed_marker } => {
            (format!("lacks its {missed_marker} line, so its time is only a lower bound"), None)
        }
        Exclusion::Doubtful { reasons } => ("is doubtful".into(), Some(reasons.join("; "))),
    };
    Some(Remark::warning(format!("left out: start {}{of_side} {what}", run.number), quote))
}

pub(super) fn on_summary(summary: &Summary, side: Option<&str>) -> Vec<Remark> {
    let mut remarks = exclusions(summary, side);
    remarks.extend(summary.notes.iter().map(|note| Remark::note(format!("note: {note}"))));
    remarks
}

pub(super) fn on_comparison(comparison: &Comparison) -> Vec<Remark> {
    let Comparison { before, after, .. } = comparison;
    let mut remarks = Vec::new();
    if comparison.moved.is_empty() && comparison.knows_noise() {
        remarks.push(Remark::note("no step changed by more than its noise"));
    }
    if comparison.has_one_start_a_side() && comparison.total.is_some() {
        if comparison.moved.is_empty() {
            let threshold = seconds(comparison.threshold);
            remarks.push(Remark::note(format!("no phase changed by more than {threshold}")));
        }
        let (old, new) = (&before.typical.cache, &after.typical.cache);
        if old != new {
            remarks.push(Remark::note(format!("cache: {old} → {new}")));
        }
    }
    if let Some(BusierMachine { side, queued_seconds }) = &comparison.busier_machine {
        let words = format!(
            "warning: {side} ran on a busier machine: it used about the same CPU time, and was \
             queued for a CPU {} longer",
            seconds(*queued_seconds)
        );
        remarks.push(Remark::warning(words, None));
    }
    for warning in &comparison.warnings {
        remarks.push(Remark::warning(format!("warning: {warning}"), None));
    }
    remarks.extend(exclusions(before, Some("BEFORE")));
    remarks.extend(exclusions(after, Some("AFTER")));
    for note in &before.notes {
        let label = if after.notes.contains(note) { "note" } else { "note on BEFORE" };
        remarks.push(Remark::note(format!("{label}: {note}")));
    }
    for note in after.notes.iter().filter(|note| !before.notes.contains(note)) {
        remarks.push(Remark::note(format!("note on AFTER: {note}")));
    }
    remarks
}
