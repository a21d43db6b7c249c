//! One start that is in two files: saved with and without timestamps, or before and after its end.

use std::collections::{BTreeSet, HashMap};

use warmline::__private::report::{Load, Span};
use warmline::__private::timeline::{BOOT, Outcome, SERVER};

use crate::logs::{RESOLUTION, SOURCE};

/// Zones differ by whole quarters of an hour, and so do the years that a log leaves us to guess.
const ZONE_STEP_SECONDS: f64 = 900.0;

/// The loads of the files so far. A start that is in two of them counts once, by its fuller copy.
#[derive(Default)]
pub(super) struct DistinctLoads {
    loads: Vec<Load>,
    by_trace: HashMap<String, usize>,
    clocks: BTreeSet<ClockKind>,
    /// An index, so that a load is compared only with those that have one of its moments.
    by_moment: HashMap<MomentKey, BTreeSet<(Millis, usize)>>,
}

type Millis = i64;

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
struct ClockKind {
    resolution_nanos: u64,
    has_date: bool,
}

/// Names an index of one clock's loads, by when `step` first ended. An empty `step` is their start.
#[derive(PartialEq, Eq, Hash)]
struct MomentKey {
    clock: ClockKind,
    step: String,
    base: TimeBase,
}

#[derive(Clone, Copy, PartialEq, Eq, Hash)]
enum TimeBase {
    Since1970,
    /// For two clocks, which may be in different zones.
    WithinZoneStep,
    /// For a load with no date.
    SinceItsStart,
}

impl ClockKind {
    fn of(load: &Load) -> Option<Self> {
        Some(Self {
            resolution_nanos: (resolution(load)? * 1e9) as u64,
            has_date: load.date().is_some(),
        })
    }

    fn resolution(self) -> f64 {
        self.resolution_nanos as f64 / 1e9
    }
}

impl DistinctLoads {
    /// Adds one file's loads, and returns how many were there already.
    pub(super) fn add(&mut self, loads: Vec<Load>) -> usize {
        let (mut copies, mut changed) = (0, Vec::new());
        for load in loads {
            let same_trace = load.trace_id.as_ref().and_then(|id| self.by_trace.get(id).copied());
            let is_same = |&known: &usize| {
                is_part_of(&load, &self.loads[known]) || is_part_of(&self.loads[known], &load)
            };
            let Some(known) =
                same_trace.or_else(|| self.with_a_moment_of(&load).into_iter().find(is_same))
            else {
                changed.push(self.loads.len());
                self.loads.push(load);
                continue;
            };
            copies += 1;
            if is_fuller(&load, &self.loads[known]) {
                self.loads[known] = load;
                changed.push(known);
            }
        }
        // Indexed only now, as the loads of one file are never copies of each other.
        changed.into_iter().for_each(|place| self.index(place));
        copies
    }

    pub(super) fn into_loads(self) -> Vec<Load> {
        self.loads
    }

    fn index(&mut self, place: usize) {
        let load = &self.loads[place];
        self.by_trace.extend(load.trace_id.clone().map(|id| (id, place)));
        let Some(clock) = ClockKind::of(load) else { return };
        self.clocks.insert(clock);
        for base in [TimeBase::Since1970, TimeBase::WithinZoneStep, TimeBase::SinceItsStart] {
            for (step, at) in moments(load, base) {
                let key = MomentKey { clock, step: step.into(), base };
                self.by_moment.entry(key).or_default().insert((at, place));
            }
        }
    }

    fn with_a_moment_of(&self, load: &Load) -> BTreeSet<usize> {
        let mut found = BTreeSet::new();
        let Some(own) = ClockKind::of(load) else { return found };
        for &clock in &self.clocks {
            let (base, turns) = match own.has_date && clock.has_date {
                true if own == clock => (TimeBase::Since1970, 0),
                true => (TimeBase::WithinZoneStep, 1),
                false => (TimeBase::SinceItsStart, 0),
            };
            // A step may be off by the slack twice: against the start, and against the first step.
            let slack = millis(2.0 * slack(own.resolution(), clock.resolution())) + 1;
            for (step, at) in moments(load, base) {
                let Some(known) = self.by_moment.get(&MomentKey { clock, step: step.into(), base })
                else {
                    continue;
                };
                for at in (-turns..=turns).map(|turn| at + turn * millis(ZONE_STEP_SECONDS)) {
                    found.extend(
                        known
                            .range((at - slack, 0)..=(at + slack, usize::MAX))
                            .map(|&(_, place)| place),
                    );
                }
            }
        }
        found
    }
}

/// When each of a load's steps first ended, and when a load that has a date began.
fn moments(load: &Load, base: TimeBase) -> HashMap<&str, Millis> {
    let mut moments = HashMap::new();
    let start = match (base, load.date()) {
        (TimeBase::SinceItsStart, _) => 0,
        (_, Some(date)) => *moments.entry("").or_insert(date.as_millisecond()),
        (_, None) => return moments,
    };
    for step in load.spans.iter().filter(is_finished_step) {
        moments.entry(&step.name).or_insert(start + millis(end(step)));
    }
    if base == TimeBase::WithinZoneStep {
        moments.values_mut().for_each(|at| *at = at.rem_euclid(millis(ZONE_STEP_SECONDS)));
    }
    moments
}

fn millis(seconds: f64) -> Millis {
    // A stored report may hold any number, and no sum of these may overflow.
    (seconds.clamp(0.0, 1e12) * 1e3).round() as Millis
}

/// How far two copies' times may differ, given the resolutions of their clocks.
fn slack(one: f64, other: f64) -> f64 {
    if one == other { 0.002 } else { 0.1 + 2.0 * one.max(other) }
}

fn is_finished_step(span: &&Span) -> bool {
    span.outcome == Outcome::Ok && !span.is_root() && span.name != BOOT
}

fn is_fuller(load: &Load, other: &Load) -> bool {
    let fullness = |load: &Load| {
        let precision = -resolution(load).unwrap_or_default();
        let is_over = load.outcome != Outcome::Incomplete;
        (is_over, load.doubtful.is_empty(), load.spans.len(), precision, load.seconds)
    };
    fullness(load) > fullness(other)
}

fn resolution(load: &Load) -> Option<f64> {
    load.attributes()?.number(RESOLUTION)
}

fn source(load: &Load) -> Option<&str> {
    load.attributes()?.text(SOURCE)
}

fn end(span: &Span) -> f64 {
    span.start.unwrap_or_default() + span.seconds.unwrap_or_default()
}

/// Whether every step that `part` finished ended at the same moment in `whole`.
fn is_part_of(part: &Load, whole: &Load) -> bool {
    let is_unfinished = part.outcome == Outcome::Incomplete;
    // A load has its server's name until a line gives its model's.
    let is_unnamed = part.attributes().and_then(|facts| facts.text(SERVER)) == Some(&part.model);
    if (part.model != whole.model && !(is_unfinished && is_unnamed))
        || (part.outcome != whole.outcome && !is_unfinished)
        || source(part).zip(source(whole)).is_some_and(|(one, other)| one != other)
    {
        return false;
    }
    let Some((one, other)) = resolution(part).zip(resolution(whole)) else { return false };
    let is_same_clock = one == other;
    let slack = slack(one, other);
    let steps = Vec::from_iter(part.spans.iter().filter(is_finished_step));
    let namesakes = |step: &Span| {
        let name = step.name.clone();
        whole.spans.iter().filter(move |span| span.name == name).map(end)
    };
    // One copy may time lines before the first that the other does.
    let later_by = match steps.first() {
        Some(first) => namesakes(first).next().unwrap_or(f64::INFINITY) - end(first),
        None => 0.0,
    };
    let agree = |in_part: f64, in_whole: f64| (in_part + later_by - in_whole).abs() <= slack;
    if !steps.iter().all(|step| namesakes(step).any(|there| agree(end(step), there))) {
        return false;
    }

    let Some((began, whole_began)) = part.date().zip(whole.date()) else {
        // With no dates to compare, the first step alone would agree with any start.
        return steps.len() > 1 && later_by.abs() <= slack;
    };
    let apart = began.duration_since(whole_began).as_secs_f64() - later_by;
    let zones = if is_same_clock { 0.0 } else { (apart / ZONE_STEP_SECONDS).round() };
    (apart - zones * ZONE_STEP_SECONDS).abs() <= slack
}
