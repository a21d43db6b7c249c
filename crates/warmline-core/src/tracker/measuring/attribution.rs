//! Gives a load's steps, its gaps and the load itself their evidence, from the history.

use std::cmp::Reverse;
use std::ops::Range;
use std::time::{Duration, Instant};

use super::history::{History, Measured};
use crate::timeline::evidence::{
    self, BOUND_BY, CPU_SECONDS, FILESYSTEM, Fix, GAP_SECONDS, GAP_START, GAPS, MAX_GAPS,
    PAGE_CACHE, SHARED_COUNTERS, Used,
};
use crate::timeline::{Attribute, Attributes, HINT, HINT_SAVES, ROOT, SpanIndex, Timeline};

/// A gap of at least `total / GAP_PART` gets evidence of its own.
const GAP_PART: u32 = 100;

pub(super) struct Attribution<'a> {
    pub(super) load: &'a mut Timeline,
    pub(super) start: Instant,
    pub(super) history: &'a History,
    /// When other loads were at work.
    pub(super) others: Vec<Range<Duration>>,
}

struct Gap {
    start: Duration,
    length: Duration,
    used: Used,
}

impl Attribution<'_> {
    /// Gives a step its evidence. Returns whether it was measured, and ran alone as far as is
    /// known.
    pub(super) fn step(&mut self, index: SpanIndex) -> bool {
        self.add_weights(index);
        // A process that measures itself knows better than one that measures a whole tree.
        let has_measured_itself = self.load.spans()[index].attributes.number(CPU_SECONDS).is_some();
        !has_measured_itself && self.add_figures(index).is_some() && !self.mark_if_shared(index)
    }

    /// Gives the load its evidence. `alone` has the steps for which [`step`](Self::step) returned
    /// `true`.
    pub(super) fn load(&mut self, alone: &[SpanIndex]) {
        // A step that was reported later may turn out to have run beside one of these.
        for &index in alone {
            self.mark_if_shared(index);
        }
        self.add_weights(ROOT);
        let Some(used) = self.add_figures(ROOT) else { return };
        self.add_gaps();
        if !self.mark_if_shared(ROOT) {
            self.add_fixes(used);
        }
    }

    fn window(&self, index: SpanIndex) -> Range<Duration> {
        let span = &self.load.spans()[index];
        span.start..span.end.unwrap_or(Duration::MAX)
    }

    fn instants(&self, window: &Range<Duration>) -> Range<Instant> {
        self.start + window.start..self.start + window.end
    }

    fn add_weights(&mut self, index: SpanIndex) {
        let files = self.history.weights(&self.instants(&self.window(index)));
        let facts = self.load.evidence_mut(index);
        let mut weights = evidence::describe_weights(&files);
        weights.retain(|key| facts.get(key).is_none());
        facts.merge(weights);
    }

    fn add_figures(&mut self, index: SpanIndex) -> Option<Used> {
        let window = self.window(index);
        let Measured { used, is_precise } = self.history.measure(&self.instants(&window))?;
        if index == ROOT {
            // Our figures replace any that a child sent, which cover only its own part in the load.
            self.load.evidence_mut(ROOT).retain(|key| !evidence::is_measured(key));
        }
        let span = &self.load.spans()[index];
        let (phase, length) =
            (span.phase.as_deref().unwrap_or_default(), window.end - window.start);
        let mut facts = evidence::describe(used, length, phase, &span.attributes, is_precise);
        facts.retain(|key| span.attributes.get(key).is_none());
        self.load.evidence_mut(index).merge(facts);
        Some(used)
    }

    /// Removes the verdict of a step that ran beside others, as they share the counters. Returns
    /// whether it did.
    fn mark_if_shared(&mut self, index: SpanIndex) -> bool {
        let is_shared = self.is_shared(index);
        if is_shared {
            let facts = self.load.evidence_mut(index);
            facts.retain(|key| ![BOUND_BY, PAGE_CACHE].contains(&key));
            facts.set(SHARED_COUNTERS, Attribute::Flag(true));
        }
        is_shared
    }

    /// Whether other work went on for more than a tenth of the span.
    fn is_shared(&self, index: SpanIndex) -> bool {
        let own = self.window(index);
        let overlap = |other: &Range<Duration>| {
            own.end.min(other.end).saturating_sub(own.start.max(other.start))
        };
        let tolerated = (own.end - own.start) / 10;
        let mut beside: Duration = self.others.iter().map(overlap).sum();
        let encloses = |outer, inner| self.load.ancestors(inner).any(|found| found == outer);
        for (other, span) in self.load.spans().iter().enumerate().rev() {
            if beside > tolerated {
                break;
            }
            let end = span.end.unwrap_or(Duration::MAX);
            if other == index || end <= own.start || span.start >= own.end {
                continue;
            }
            if !encloses(other, index) && !encloses(index, other) {
                beside += overlap(&(span.start..end));
            }
        }
        beside > tolerated
    }

    fn add_gaps(&mut self) {
        let describe =
            |used, length| evidence::describe(used, length, "", &Attributes::default(), true);
        let total = self.load.total(Duration::ZERO);
        let mut sum = Used::default();
        let mut sum_length = Duration::ZERO;
        let mut large = Vec::new();
        for time in self.load.unattributed(total).ranges() {
            let Some(Measured { used, is_precise: true }) =
                self.history.measure(&self.instants(time))
            else {
                continue;
            };
            let length = time.end - time.start;
            sum.add(&used, 1.0);
            sum_length += length;
            if length >= total / GAP_PART {
                large.push(Gap { start: time.start, length, used });
            }
        }
        large.sort_by_key(|gap| Reverse(gap.length));
        large.truncate(MAX_GAPS);
        large.sort_by_key(|gap| gap.start);

        let root = self.load.evidence_mut(ROOT);
        if !sum_length.is_zero() {
            root.merge_under(GAPS, describe(sum, sum_length));
        }
        for (number, Gap { start, length, used }) in (1..).zip(large) {
            let mut facts = describe(used, length);
            facts.set(GAP_START, Attribute::Float(evidence::seconds(start)));
            facts.set(GAP_SECONDS, Attribute::Float(evidence::seconds(length)));
            root.merge_under(&evidence::gap_prefix(number), facts);
        }
    }

    fn add_fixes(&mut self, used: Used) {
        let (total, time) = (self.load.total(Duration::ZERO), self.instants(&self.window(ROOT)));
        // A child that measures itself sends its own hint, which would say the same.
        let root = self.load.evidence_mut(ROOT);
        if root.text(HINT).is_some_and(Fix::is_for_cpu) {
            root.retain(|key| ![HINT, HINT_SAVES].contains(&key));
        }
        let cores = || std::thread::available_parallelism().map_or(1, usize::from);
        if let Some(fix) = evidence::for_cpu(used, total, cores) {
            let savings =
                self.load.spans().iter().flat_map(|span| span.attributes.number(HINT_SAVES));
            self.add_hint(ROOT, fix.after_others(savings.sum(), total));
        }

        let Some(opened) = self.history.first_weights(&time) else { return };
        let Some(since) = self.history.measure(&(opened..time.end)) else { return };
        if let Some(fix) = evidence::for_mount(since.used, &self.history.weights(&time), total) {
            let spans = self.load.spans();
            let reader = spans.iter().rposition(|span| span.attributes.text(FILESYSTEM).is_some());
            self.add_hint(reader.unwrap_or(ROOT), fix);
        }
    }

    /// Puts the fix on `preferred` or, if that span has a hint already, on the first that has none.
    /// A fix's text reads the same on any span.
    fn add_hint(&mut self, preferred: SpanIndex, fix: Fix) {
        let spans = self.load.spans();
        let mut places = std::iter::once(preferred).chain(0..spans.len());
        if let Some(index) = places.find(|&index| spans[index].attributes.get(HINT).is_none()) {
            self.load.evidence_mut(index).merge(fix.into_attributes());
        }
    }
}
