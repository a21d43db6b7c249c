//! Fits found steps into what the log and the program have told of a load, so that no second
//! counts twice.

use std::collections::HashMap;
use std::ops::Range;
use std::time::{Duration, Instant};

use warmline::__private::ids::SpanId;
use warmline::__private::timeline::{Event, Part, RANK, ROOT, Span, SpanIndex};

use super::LoadToExplain;
use super::events::{StepContext, push_events};
use super::record::StepRecord;
use super::step::{HookStep, StepKind};

/// A step that overhangs a span by less than this is put down to a difference between clocks.
const CLOCK_SLACK: Duration = Duration::from_millis(5);
/// A shorter rank, such as `0`, could be anything on a command line.
const SHORTEST_DISTINCT_RANK: usize = 3;

pub(super) struct HookPlacement<'a> {
    load: &'a LoadToExplain<'a>,
    record: &'a StepRecord,
    spans: &'a [Span],
    children: Vec<Vec<SpanIndex>>,
    /// The process of each phase that the program marked, where it is known.
    marked: HashMap<SpanId, Option<u32>>,
    /// Whether the load goes on, so that the steps that are running stay open.
    pub(super) is_still_open: bool,
}

struct PlacedHookStep {
    step: HookStep,
    within: SpanIndex,
}

impl<'a> HookPlacement<'a> {
    pub(super) fn new(load: &'a LoadToExplain<'a>, record: &'a StepRecord) -> Self {
        let mut children = load.timeline.children();
        // A `boot` that no phase has ended gives way to the first step.
        let open_boot = load.timeline.open_index(Part::Boot);
        children[ROOT].retain(|&child| Some(child) != open_boot);
        let marked = load.marked.iter().map(|marked| (marked.span, marked.process)).collect();
        Self { load, record, spans: load.timeline.spans(), children, marked, is_still_open: false }
    }

    /// Whether a step is surely this load's, and not that of another beside it.
    pub(super) fn claims(&self, step: &HookStep) -> bool {
        let is_its_model = |step: &HookStep| step.model.as_ref() == Some(&self.load.timeline.model);
        step.all().any(is_its_model) || self.spans.iter().any(|span| self.is_rank_of(span, step))
    }

    pub(super) fn events(&self, steps: Vec<HookStep>) -> Vec<Event<Instant>> {
        let mut next: Vec<_> =
            steps.into_iter().map(|step| PlacedHookStep { step, within: ROOT }).collect();
        let mut placed = Vec::new();
        while let Some(PlacedHookStep { step, within }) = next.pop() {
            match self.best_span(&step, within) {
                Some(span) => next.extend(self.cut_to(step, span, within)),
                None => placed.push(PlacedHookStep { step, within }),
            }
        }
        placed.sort_by_key(|placed| placed.step.start);
        let mut events = Vec::new();
        for PlacedHookStep { step, within } in &placed {
            push_events(step, self.context(*within), &mut events);
        }
        events
    }

    fn window(&self, index: SpanIndex) -> Range<Instant> {
        let (span, during) = (&self.spans[index], &self.load.during);
        during.start + span.start..span.end.map_or(during.end, |end| during.start + end)
    }

    /// The child of `within` that `step` belongs in, for as long as they overlap.
    fn best_span(&self, step: &HookStep, within: SpanIndex) -> Option<SpanIndex> {
        let overlap = |index: &SpanIndex| {
            let window = self.window(*index);
            window.end.min(step.end).saturating_duration_since(window.start.max(step.start))
        };
        let mut spans = self.children[within].clone();
        spans.retain(|span| !overlap(span).is_zero());
        let own = spans.iter().copied().filter(|&span| self.is_of_process(&self.spans[span], step));
        // If nothing says which process a span is of, workers are matched to ranks in order.
        let dealt = || {
            let mut ranked = spans.clone();
            ranked.retain(|&span| rank(&self.spans[span]).is_some());
            ranked.get(step.rank?.checked_rem(ranked.len())?).copied()
        };
        own.max_by_key(overlap).or_else(dealt).or_else(|| spans.iter().copied().max_by_key(overlap))
    }

    fn is_of_process(&self, span: &Span, step: &HookStep) -> bool {
        self.marked.get(&span.id) == Some(&Some(step.process)) || self.is_rank_of(span, step)
    }

    /// A log's rank may be a worker's process id, its port, or the end of its title.
    fn is_rank_of(&self, span: &Span, step: &HookStep) -> bool {
        let Some(rank) = rank(span).filter(|rank| rank.len() >= SHORTEST_DISTINCT_RANK) else {
            return false;
        };
        let ends_with_it = |argument: &String| {
            let rest = argument.trim_end().strip_suffix(&rank);
            rest.is_some_and(|rest| !rest.ends_with(char::is_alphanumeric))
        };
        rank == step.process.to_string()
            || self.record.arguments_of(step.process).iter().any(ends_with_it)
    }

    /// The part of `step` that lies in `span`, and what is left on each side.
    fn cut_to(&self, step: HookStep, span: SpanIndex, within: SpanIndex) -> Vec<PlacedHookStep> {
        let window = self.window(span);
        // The module that marks a phase is around that phase, not a step of it.
        let is_around_it = step.kind == StepKind::Import
            && self.marked.contains_key(&self.spans[span].id)
            && (step.start <= window.start && window.end <= step.end);
        let shortest = CLOCK_SLACK.min(step.length() / 3);
        let (before, rest) = step.split(window.start);
        let (inside, after) = rest.map_or((None, None), |rest| rest.split(window.end));
        let inside = match inside {
            Some(inside) if is_around_it => inside.children,
            Some(inside) if inside.length() >= shortest => vec![inside],
            _ => Vec::new(),
        };
        let outside = before.into_iter().chain(after).filter(|step| step.length() >= shortest);
        let inside = inside.into_iter().map(|step| PlacedHookStep { step, within: span });
        inside.chain(outside.map(|step| PlacedHookStep { step, within })).collect()
    }

    fn context(&self, within: SpanIndex) -> StepContext<'_> {
        let outer = || {
            let indices = std::iter::once(within).chain(self.load.timeline.ancestors(within));
            indices.map(|index| &self.spans[index])
        };
        let marked = outer().find(|span| self.marked.contains_key(&span.id));
        StepContext {
            parent: if within == ROOT { Part::Load } else { Part::Span(self.spans[within].id) },
            phase: marked.and_then(|span| span.phase.as_deref()),
            has_rank: outer().any(|span| rank(span).is_some()),
            is_still_open: self.is_still_open,
            ..StepContext::load(self.record, self.load.during.end, self.load.ending)
        }
    }
}

fn rank(span: &Span) -> Option<String> {
    span.attributes.iter().find(|(key, _)| *key == RANK).map(|(_, rank)| rank.to_string())
}

#[cfg(test)]
mod tests {
    use std::time::SystemTime;

    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use warmline::__private::timeline::{Attributes, LOAD_SPAN, Outcome, Timeline};

    use super::super::step::{StepFacts, StepState};
    use super::super::{MarkedPhase, tree};
    use super::*;

    const TOTAL: Duration = Duration::from_secs(1);

    /// Windows in milliseconds, of which any two are apart or one inside the other.
    fn windows() -> impl Strategy<Value = Vec<Range<u64>>> {
        prop::collection::btree_map(0..1000u64, 1..400u64, 0..12).prop_map(|lengths| {
            let mut windows: Vec<Range<u64>> = Vec::new();
            for (start, length) in lengths {
                let outer = windows.iter().rfind(|outer| outer.contains(&start));
                windows.push(start..outer.map_or(1000, |outer| outer.end).min(start + length));
            }
            windows
        })
    }

    fn timeline_of(windows: &[Range<u64>]) -> Timeline {
        let root = Span::new(SpanId::MAX, LOAD_SPAN, Duration::ZERO);
        let mut timeline = Timeline::new("m".into(), 1, SystemTime::UNIX_EPOCH, root);
        for (index, window) in windows.iter().enumerate() {
            let outer = windows[..index].iter().rposition(|outer| outer.contains(&window.start));
            let (span, phase) = (index as SpanId, format!("own {}", index % 3));
            let begin = Event::Begin {
                span,
                parent: outer.map_or(Part::Load, |outer| Part::Span(outer as SpanId)),
                name: phase.clone(),
                phase,
                at: Duration::from_millis(window.start),
                attributes: Attributes::default(),
            };
            let end = Duration::from_millis(window.end);
            timeline.apply(begin).unwrap();
            timeline.apply(Event::end(Part::Span(span), end, Outcome::Ok.into())).unwrap();
        }
        timeline
    }

    fn steps_of(windows: &[Range<u64>], zero: Instant) -> Vec<HookStep> {
        let step = |(index, window): (usize, &Range<u64>)| HookStep {
            kind: [StepKind::Import, StepKind::Download, StepKind::Model][index % 3],
            process: 1,
            thread: 1,
            start: zero + Duration::from_millis(window.start),
            end: zero + Duration::from_millis(window.end),
            state: StepState::Ended,
            error: None,
            module: "torch".into(),
            is_standard: false,
            model: None,
            rank: None,
            facts: StepFacts::default(),
            children: Vec::new(),
        };
        tree::nest(windows.iter().enumerate().map(step).collect(), &StepRecord::new())
    }

    fn own_times(timeline: &Timeline) -> Vec<Duration> {
        let times = timeline.phase_times(TOTAL).into_iter();
        times.filter(|time| time.phase.starts_with("own")).map(|time| time.time).collect()
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn no_second_counts_twice_and_marked_phases_keep_their_times(
            other_spans in windows(), found in windows(), is_marked: bool,
        ) {
            let (before, zero) = (timeline_of(&other_spans), Instant::now());
            let spans = 0..if is_marked { other_spans.len() as SpanId } else { 0 };
            let load = LoadToExplain {
                timeline: &before,
                during: zero..zero + TOTAL,
                ending: &Outcome::Ok.into(),
                marked: &spans.map(|span| MarkedPhase { span, process: None }).collect::<Vec<_>>(),
                is_named: true,
                others_are_open: false,
            };
            let mut after = before.clone();
            for event in HookPlacement::new(&load, &StepRecord::new()).events(steps_of(&found, zero)) {
                after.apply(event.map_times(|at| at - zero)).unwrap();
            }
            let sum: Duration = after.phase_times(TOTAL).iter().map(|time| time.time).sum();
            prop_assert_eq!(sum, TOTAL);
            if is_marked {
                prop_assert_eq!(own_times(&after), own_times(&before));
            }
        }
    }
}
