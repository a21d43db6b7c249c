//! The gauges of the phases that are still open.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use warmline_core::store::{Amount, Feed, Series};
use warmline_core::timeline::{Progress, Timeline, UNATTRIBUTED};
use warmline_core::tracker::progress::{BYTES_DONE, BYTES_EXPECTED};

use crate::cache::Cache;

pub(super) struct OpenPhases {
    elapsed: Feed,
    bytes_done: Feed,
    bytes_expected: Feed,
    stalled: Feed,
}

/// One phase of one model, over all its spans.
#[derive(Default)]
struct OpenPhase {
    /// The age of the phase's oldest open span. With none, the phase is over.
    elapsed: Option<Duration>,
    bytes_done: Option<f64>,
    bytes_expected: f64,
    /// Whether a span has no expected size. The total is then left out, as it could be less than
    /// what is done.
    lacks_a_size: bool,
}

impl OpenPhase {
    fn is_open_for(&mut self, age: Duration) {
        self.elapsed = self.elapsed.max(Some(age));
    }
}

impl OpenPhases {
    pub(super) fn new(cache: &Cache) -> Self {
        let feed = |name| cache.feed(name, &["model", "phase"]);
        Self {
            elapsed: feed("model.load.elapsed"),
            bytes_done: feed("model.load.progress.done"),
            bytes_expected: feed("model.load.progress.expected"),
            stalled: cache.feed("model.load.stalled", &["model", "verdict"]),
        }
    }

    /// Sets the gauges from the open loads and their ages, and returns the series that it set.
    pub(super) fn update(&self, open: &[(&Timeline, Duration)]) -> Vec<Arc<Series>> {
        let mut phases = HashMap::new();
        let mut set = Vec::new();
        for &(load, now) in open {
            add_phases(&mut phases, load, now);
            if let Some(since) = load.whereabouts.still_since {
                let stall = load.whereabouts.current_stall();
                let verdict = stall.map_or(Progress::Progressing, |stall| stall.verdict);
                let time = Amount::Time(now.saturating_sub(since));
                set.extend(self.stalled.hold(&[&load.model, verdict.as_str()], time));
            }
        }
        for (labels, phase) in &phases {
            let Some(elapsed) = phase.elapsed else { continue };
            set.extend(self.elapsed.hold(labels, Amount::Time(elapsed)));
            let Some(done) = phase.bytes_done else { continue };
            set.extend(self.bytes_done.hold(labels, Amount::Number(done)));
            if !phase.lacks_a_size {
                set.extend(self.bytes_expected.hold(labels, Amount::Number(phase.bytes_expected)));
            }
        }
        set
    }

    pub(super) fn sweep(&self) {
        let feeds = [&self.elapsed, &self.bytes_done, &self.bytes_expected, &self.stalled];
        feeds.into_iter().for_each(Feed::sweep);
    }
}

/// Adds a load's spans to `phases`, which is keyed by model and phase. Finished files still count,
/// so that progress never falls.
fn add_phases<'a>(
    phases: &mut HashMap<[&'a str; 2], OpenPhase>,
    load: &'a Timeline,
    now: Duration,
) {
    let mut is_in_a_phase = false;
    for span in load.spans() {
        let Some(name) = &span.phase else { continue };
        let phase = phases.entry([&load.model, name]).or_default();
        if span.end.is_none() {
            phase.is_open_for(span.length(now));
            is_in_a_phase = true;
        }
        let Some(done) = span.attributes.number(BYTES_DONE) else { continue };
        *phase.bytes_done.get_or_insert(0.0) += done;
        match span.attributes.number(BYTES_EXPECTED) {
            _ if span.end.is_some() => phase.bytes_expected += done,
            Some(expected) => phase.bytes_expected += expected,
            None => phase.lacks_a_size = true,
        }
    }
    // A load that hangs between two phases shows too.
    if !is_in_a_phase {
        let last_end = load.spans().iter().filter_map(|span| span.end).max().unwrap_or_default();
        let between = phases.entry([&load.model, UNATTRIBUTED]).or_default();
        between.is_open_for(now.saturating_sub(last_end));
    }
}
