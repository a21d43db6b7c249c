//! The critical path: the steps that readiness was waiting for.
//!
//! It is found from the load's end backwards. While a process or rank was at work, the path stays in
//! it. Where it had stood still, the path goes to whichever finished just then.

use std::collections::HashMap;
use std::ops::Range;
use std::time::Duration;

use super::{
    Attribute, CRITICAL, Intervals, Outcome, PROCESS_PID, RANK, ROOT, SpanIndex, THREAD_ID,
    Timeline,
};

/// Times from different sources, and from samples, can be this far apart.
const SLACK: Duration = Duration::from_millis(400);
/// Lanes that begin within this time of each other are taken to be one parent's workers.
const STARTED_TOGETHER: Duration = Duration::from_secs(3);

/// For each span, the time for which readiness was waiting for it.
#[derive(Debug)]
pub struct CriticalPath(Vec<Intervals>);

impl CriticalPath {
    pub fn contains(&self, index: SpanIndex) -> bool {
        !self.0[index].ranges().is_empty()
    }

    pub fn time(&self, index: SpanIndex) -> &Intervals {
        &self.0[index]
    }
}

#[derive(Clone)]
struct Leaf {
    index: SpanIndex,
    time: Range<Duration>,
}

/// The innermost steps of one thread, process or rank, by their start. Each ends after the last.
#[derive(Default)]
struct Lane(Vec<Leaf>);

impl Lane {
    fn add(&mut self, leaf: Leaf) {
        if self.0.last().is_none_or(|last| last.time.end < leaf.time.end) {
            self.0.push(leaf);
        }
    }

    /// Of the steps that began before `at`, the last to end.
    fn last_before(&self, at: Duration) -> Option<&Leaf> {
        self.0[..self.0.partition_point(|leaf| leaf.time.start < at)].last()
    }
}

impl Timeline {
    pub fn critical_path(&self, now: Duration) -> CriticalPath {
        let mut times = vec![Vec::new(); self.spans.len()];
        let (lanes, end) = (self.lanes(now), self.window(self.root(), now).end);
        let (mut lane, mut at) = (0, end);
        while let Some((next_lane, leaf)) = waited_for(&lanes, lane, at, end) {
            let waited = leaf.time.start..leaf.time.end.min(at);
            (lane, at) = (next_lane, waited.start);
            // A step that went on long after the path left it was not what held the start up.
            if (waited.end - waited.start) * 2 >= leaf.time.end - leaf.time.start {
                times[leaf.index].push(waited);
            }
        }

        let elsewhere: Intervals = times.iter().flatten().cloned().collect();
        let mut path = vec![Intervals::default(); self.spans.len()];
        for (index, span) in self.spans.iter().enumerate().rev() {
            let mut time = std::mem::take(&mut times[index]);
            let own = elsewhere.gaps(self.window(span, now));
            if !time.is_empty() || index == ROOT {
                time.extend_from_slice(own.ranges());
            }
            path[index] = time.into_iter().collect();
            if let Some(parent) = span.parent {
                times[parent].extend_from_slice(path[index].ranges());
            }
        }
        CriticalPath(path)
    }

    /// Gives each step the attribute [`CRITICAL`].
    pub fn mark_critical_path(&mut self, now: Duration) {
        let path = self.critical_path(now);
        for (index, span) in self.spans.iter_mut().enumerate().skip(1) {
            span.attributes.set(CRITICAL, Attribute::Flag(path.contains(index)));
        }
    }

    /// The attribute of this span, or else of the nearest around it that has one.
    pub fn inherited(&self, index: SpanIndex, key: &str) -> Option<&Attribute> {
        let mut enclosing = std::iter::once(index).chain(self.ancestors(index));
        enclosing.find_map(|index| self.spans[index].attributes.get(key))
    }

    /// The lanes in the order that they began, so that a process comes before those that it
    /// started.
    fn lanes(&self, now: Duration) -> Vec<Lane> {
        let is_ready = self.root().ending.outcome == Outcome::Ok;
        let mut leaves = Vec::new();
        for index in self.innermost() {
            let span = &self.spans[index];
            let time = self.window(span, now);
            let was_left_behind = is_ready && span.ending.outcome == Outcome::Incomplete;
            if !time.is_empty() && !was_left_behind {
                leaves.push(Leaf { index, time });
            }
        }
        leaves.sort_by_key(|leaf| leaf.time.start);

        let mut places = HashMap::new();
        let mut lanes: Vec<Lane> = Vec::new();
        for leaf in leaves {
            let text = |key| self.inherited(leaf.index, key).map(ToString::to_string);
            let key = (text(PROCESS_PID).or_else(|| text(RANK)), text(THREAD_ID));
            let place = *places.entry(key).or_insert_with(|| {
                lanes.push(Lane::default());
                lanes.len() - 1
            });
            lanes[place].add(leaf);
        }
        // `boot` has no process, and belongs with the first that has one.
        let has_one_step = |lane: &Lane| lane.0.len() == 1;
        if places.get(&(None, None)) == Some(&0) && lanes.first().is_some_and(has_one_step) {
            lanes.rotate_left(1);
        }
        lanes
    }
}

/// The step that lane `current` was waiting for at `at`, and that step's lane.
fn waited_for(
    lanes: &[Lane],
    current: usize,
    at: Duration,
    load_end: Duration,
) -> Option<(usize, &Leaf)> {
    let own = lanes.get(current)?.last_before(at);
    let candidates = || {
        let lanes = lanes.iter().enumerate();
        lanes.filter_map(|(place, lane)| Some((place, lane.last_before(at)?)))
    };
    let has_finished = |leaf: &Leaf| leaf.time.end <= at + SLACK && leaf.time.end < load_end;
    let finished = candidates().filter(|(_, leaf)| has_finished(leaf));
    let finished = finished.max_by_key(|(_, leaf)| leaf.time.end.min(at));
    // Workers that were started together don't wait for each other to begin.
    let began =
        |place: usize| lanes[place].0.first().map_or(Duration::ZERO, |leaf| leaf.time.start);
    let is_a_peer = |place: usize| {
        place > 0 && place != current && began(place).abs_diff(began(current)) < STARTED_TOGETHER
    };
    let going_on = candidates()
        .find(|&(place, leaf)| !has_finished(leaf) && (current == 0 || !is_a_peer(place)));
    let is_recent = |leaf: &Leaf| leaf.time.end + SLACK >= at;

    if let Some(own) = own.filter(|own| is_recent(own)) {
        // A short pause in this lane is a wait for another lane's step, if it covers most of that
        // step.
        let fills_the_pause = finished.filter(|(_, other)| {
            other.time.end.min(at).saturating_sub(own.time.end) * 2
                > other.time.end - other.time.start
        });
        return fills_the_pause.or(Some((current, own)));
    }
    match (finished, going_on) {
        // Before its first step, a process was waiting for the earlier process that started it.
        (_, Some((place, _))) if own.is_none() && place < current => going_on,
        (Some((_, leaf)), _) if is_recent(leaf) => finished,
        _ => going_on.or(finished),
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::super::fixtures::{attributes, ms};
    use super::*;

    /// The names on the path of a load that is ready at 10 s. Each step has its pid, start and end.
    fn path(steps: &[(&str, u32, u64, u64)]) -> Vec<String> {
        let mut load = Timeline::of("m");
        for &(name, pid, start, end) in steps {
            let step = load.ran(ROOT, name, (start, end), Outcome::Ok);
            load.stated(step, attributes(json!({PROCESS_PID: pid})));
        }
        load.ended(ROOT, ms(10_000), Outcome::Ok.into());
        load.mark_critical_path(ms(0));
        let critical = load.spans().iter().filter(|span| span.attributes.flag(CRITICAL));
        critical.map(|span| span.name.clone()).collect()
    }

    #[test]
    fn of_several_workers_only_the_last_is_waited_for() {
        let steps = [
            ("launch", 1, 0, 1000),
            ("fast import", 2, 1000, 2000),
            ("slow import", 3, 1000, 2100),
            ("fast load", 2, 2000, 5000),
            ("slow load", 3, 2100, 9000),
            ("bind", 1, 9000, 10_000),
        ];
        assert_eq!(path(&steps), ["launch", "slow import", "slow load", "bind"]);
    }

    #[test]
    fn a_worker_that_begins_late_was_not_waiting_for_its_peer() {
        let steps = [("launch", 1, 0, 1000), ("early", 2, 1500, 3000), ("late", 3, 2400, 10_000)];
        assert_eq!(path(&steps), ["launch", "late"]);
    }

    #[test]
    fn work_beside_a_process_that_never_waits_is_off_the_path() {
        let steps = [("a", 1, 0, 4000), ("beside", 2, 500, 4000), ("b", 1, 4000, 10_000)];
        assert_eq!(path(&steps), ["a", "b"]);
    }

    #[test]
    fn work_that_outlasts_the_start_is_off_the_path() {
        let steps = [("launch", 1, 0, 500), ("prefetch", 2, 500, 10_000), ("load", 3, 600, 9900)];
        assert_eq!(path(&steps), ["launch", "load"]);
    }

    #[test]
    fn a_parent_has_its_childrens_time_and_its_own() {
        let mut load = Timeline::of("m");
        let outer = load.ran(ROOT, "outer", (0, 8000), Outcome::Ok);
        let inner = load.ran(outer, "inner", (1000, 2000), Outcome::Ok);
        let left = load.open(ROOT, "left", 100);
        load.ended(left, ms(9000), Outcome::Incomplete.into());
        load.ended(ROOT, ms(9000), Outcome::Ok.into());
        let path = load.critical_path(ms(0));
        let lengths = [outer, inner, left].map(|index| path.time(index).length());
        assert_eq!(lengths, [ms(8000), ms(1000), ms(0)]);
    }
}
