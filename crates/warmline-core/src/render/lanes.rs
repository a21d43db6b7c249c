//! A lane for each process: when it was at work. Ranks that do the same share one.

use std::cmp::Reverse;
use std::collections::{BTreeMap, HashMap};
use std::ops::Range;
use std::time::Duration;

use super::outline::Digits;
use super::rows::{Row, is_off_the_path};
use crate::timeline::{Intervals, PROCESS_PID, PROCESS_TITLE, SpanIndex, Timeline};

/// A process that works for less than `total / SMALLEST_PART` gets no lane.
const SMALLEST_PART: u32 = 100;
/// A straggler works longer than its peers' median by `STRAGGLES_BY`, and by `median /
/// STRAGGLES_PART`.
const STRAGGLES_BY: Duration = Duration::from_millis(500);
const STRAGGLES_PART: u32 = 5;
/// More lanes than this are not compared with each other.
const MAX_GROUPS: usize = 64;

#[derive(Debug)]
pub struct ProcessLane<'a> {
    pub pid: i64,
    title: &'a str,
    /// The process's innermost steps.
    steps: Vec<SpanIndex>,
    work: Intervals,
    /// The time in each of its steps, by name.
    times: BTreeMap<&'a str, Duration>,
}

impl ProcessLane<'_> {
    fn lifetime(&self) -> Range<Duration> {
        let ends = self.work.ranges().first().zip(self.work.ranges().last());
        ends.map_or(Duration::ZERO..Duration::ZERO, |(first, last)| first.start..last.end)
    }

    /// Whether two processes overlapped in time, have the same title apart from digits, and spent
    /// most of their time in the same steps.
    fn is_a_peer_of(&self, other: &Self) -> bool {
        let [ours, theirs] = [self, other].map(Self::lifetime);
        let in_both =
            self.times.iter().filter_map(|(name, time)| Some(time.min(other.times.get(name)?)));
        let [our_total, their_total] = [self, other].map(|it| it.times.values().sum::<Duration>());
        ours.start < theirs.end
            && theirs.start < ours.end
            && self.title.replace(char::is_numeric, "") == other.title.replace(char::is_numeric, "")
            && in_both.sum::<Duration>() * 2 >= our_total.min(their_total)
    }
}

/// The processes that have steps, in the order that they began, each with its peers.
pub fn groups(load: &Timeline, now: Duration) -> Vec<Vec<ProcessLane<'_>>> {
    let pid = |index: SpanIndex| Some(load.spans()[index].attributes.number(PROCESS_PID)? as i64);
    let mut processes = HashMap::new();
    for (index, span) in load.spans().iter().enumerate() {
        let Some(pid) = pid(index) else { continue };
        let process = processes.entry(pid).or_insert_with(|| ProcessLane {
            pid,
            title: "process",
            steps: Vec::new(),
            work: Intervals::default(),
            times: BTreeMap::new(),
        });
        process.title = span.attributes.text(PROCESS_TITLE).unwrap_or(process.title);
        *process.times.entry(&span.name).or_default() += span.length(now);
    }
    for index in load.innermost() {
        if let Some(process) = pid(index).and_then(|pid| processes.get_mut(&pid)) {
            process.steps.push(index);
        }
    }
    let mut processes = Vec::from_iter(processes.into_values());
    for process in &mut processes {
        process.work =
            process.steps.iter().map(|&step| load.window(&load.spans()[step], now)).collect();
    }
    processes.retain(|process| process.work.length() > load.total(now) / SMALLEST_PART);
    processes.sort_by_key(|process| (process.lifetime().start, process.pid));

    let mut groups: Vec<Vec<ProcessLane<'_>>> = Vec::new();
    for process in processes {
        match groups.iter_mut().take(MAX_GROUPS).find(|group| group[0].is_a_peer_of(&process)) {
            Some(group) => group.push(process),
            None => groups.push(vec![process]),
        }
    }
    groups
}

/// A row for each group of peers, or none if the load has only one process.
pub fn lanes(load: &Timeline, now: Duration) -> Vec<Row<'static>> {
    let groups = groups(load, now);
    if groups.iter().flatten().count() < 2 {
        return Vec::new();
    }
    let lane = |mut group: Vec<ProcessLane<'_>>| {
        group.sort_by_key(|process| Reverse(process.work.length()));
        let mut lane = row(load, now, &group);
        if group.len() > 1 {
            lane.name = format!("{} ×{}", group[0].title, group.len());
            lane.what = vec![straggler(&group, Digits::of_steps(load, now))];
            lane.folded = group.chunks(1).map(|one| row(load, now, one)).collect();
        }
        lane
    };
    groups.into_iter().map(lane).collect()
}

fn row(load: &Timeline, now: Duration, processes: &[ProcessLane<'_>]) -> Row<'static> {
    let steps =
        || processes.iter().flat_map(|process| &process.steps).map(|&step| &load.spans()[step]);
    let work: Intervals = steps().map(|span| load.window(span, now)).collect();
    let on_the_path = steps().filter(|span| !is_off_the_path(span));
    let on_the_path: Intervals = on_the_path.map(|span| load.window(span, now)).collect();
    let aside =
        work.ranges().iter().flat_map(|time| on_the_path.gaps(time.clone()).ranges().to_vec());
    Row {
        name: processes[0].title.into(),
        ranges: work.ranges().to_vec(),
        off_the_path: aside.collect(),
        length: work.length(),
        what: vec![format!("pid {}", processes[0].pid)],
        ..Row::default()
    }
}

/// Names the straggler among `peers`, which are sorted with the longest-working first.
fn straggler(peers: &[ProcessLane<'_>], digits: Digits) -> String {
    let (slowest, usual) = (&peers[0], &peers[peers.len().div_ceil(2).min(peers.len() - 1)]);
    let behind = slowest.work.length() - usual.work.length();
    if behind < STRAGGLES_BY.max(usual.work.length() / STRAGGLES_PART) {
        return "all alike".into();
    }
    let lost_in = |(&name, &time): (&'_ &'_ str, &Duration)| {
        let lost = time.saturating_sub(usual.times.get(name).copied().unwrap_or_default());
        // Of a step and those inside it that lose as much, the innermost says most.
        (lost * 10 >= behind * 7).then(|| (time, name.to_owned()))
    };
    let step = slowest.times.iter().filter_map(lost_in).min();
    let step = step.map(|(_, name)| format!(", in {name}")).unwrap_or_default();
    format!(
        "straggler: {} (pid {}), by {}{step}",
        slowest.title,
        slowest.pid,
        digits.seconds(behind)
    )
}
