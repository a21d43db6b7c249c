//! When a thread's samples count. One that is idle, or waits for another, makes no step.

use std::cmp::Reverse;
use std::collections::HashMap;
use std::ops::{Range, RangeInclusive};
use std::time::{Duration, Instant};

use warmline::__private::timeline::Intervals;

use super::free_time::FreeTime;
use crate::stacks::code::Stack;
use crate::stacks::record::{SampleHistory, Track, TrackId};
use crate::stacks::sample::{POLLING_WAKES, Wait, WaitRole};

/// A shorter wait in the middle of work is part of that work.
const PAUSE: Duration = Duration::from_millis(500);
/// Shorter work, amid idle time, is a heartbeat or the answer to a probe.
const SHORTEST_WORK: Duration = Duration::from_millis(200);
/// A script runs many small programs, and only a long one is worth a step.
const SHORTEST_PROGRAM: Duration = Duration::from_millis(1500);

/// A thread's samples within one load, in time since the load's start.
pub(super) struct ThreadSamples<'a> {
    pub(super) id: TrackId,
    pub(super) track: &'a Track,
    /// The parent of the thread's process, that one's parent, and so on.
    pub(super) ancestors: Vec<i32>,
    pub(super) samples: Vec<Sample<'a>>,
    pub(super) counted: Intervals,
}

#[derive(Clone)]
pub(super) struct Sample<'a> {
    pub(super) time: Range<Duration>,
    pub(super) taken: RangeInclusive<Duration>,
    pub(super) count: u32,
    pub(super) stack: &'a Stack,
    pub(super) wait: &'a Wait,
    role: WaitRole,
}

impl Sample<'_> {
    pub(super) fn length(&self) -> Duration {
        self.time.end - self.time.start
    }

    /// One that was taken just before or after still reaches into that time.
    pub(super) fn was_taken_in(&self, time: &Range<Duration>) -> bool {
        time.start <= *self.taken.end() && *self.taken.start() <= time.end
    }
}

pub(super) fn threads<'a>(
    record: &'a SampleHistory,
    during: &Range<Instant>,
    is_ready: bool,
) -> Vec<ThreadSamples<'a>> {
    let total = during.end - during.start;
    let mut threads = Vec::new();
    for (&id, track) in &record.tracks {
        let parent =
            |pid: &i32| Some(record.tracks.get(&TrackId { pid: *pid, thread: None })?.parent);
        let ancestors = std::iter::successors(Some(track.parent), parent).take(32).collect();
        let samples = samples(track, during);
        if !samples.is_empty() {
            threads.push(ThreadSamples {
                id,
                track,
                ancestors,
                samples,
                counted: Intervals::default(),
            });
        }
    }

    // A tool's time is named by the Python function that waits for it.
    let pythons = Vec::from_iter(threads.iter().filter(|t| t.track.is_python).map(|t| t.id.pid));
    threads.retain(|t| t.track.is_python || !t.ancestors.iter().any(|pid| pythons.contains(pid)));
    let is_joining = |t: &&ThreadSamples<'_>| {
        t.id.thread.is_none() && t.samples.last().is_some_and(|last| last.stack.awaits_a_thread())
    };
    let joining = Vec::from_iter(threads.iter().filter(is_joining).map(|t| t.id.pid));

    let last_to_begin_work = threads.iter().map(|thread| (thread.id, thread.last_work_began()));
    let last_to_begin_work = Vec::from_iter(last_to_begin_work);
    let mains = HashMap::from_iter(threads.iter().filter(|thread| thread.id.thread.is_none()).map(
        |main| {
            let waits = main.samples.iter().filter(|sample| sample.role <= WaitRole::Waiting);
            (main.id.pid, waits.map(|sample| sample.time.clone()).collect())
        },
    ));
    for thread in &mut threads {
        let others = last_to_begin_work.iter().filter(|(id, _)| *id != thread.id);
        let others_went_on_at = others.filter_map(|&(_, began)| began).max();
        let is_a_heartbeat = thread.id.thread.is_some()
            && !joining.contains(&thread.id.pid)
            && thread.samples.last().is_some_and(|last| *last.wait == Wait::Sleep);
        if is_ready || is_a_heartbeat {
            thread.settle_last_wait(total, others_went_on_at);
        }
        thread.counted = thread.own_work(&mains);
    }
    count_waits(&mut threads, total, is_ready);

    let in_load = |at: Instant| at.saturating_duration_since(during.start);
    let shared = record.shared.iter().map(|time| in_load(time.start)..in_load(time.end));
    let shared = Intervals::from_iter(shared);
    for thread in &mut threads {
        let shortest = if thread.track.is_python { SHORTEST_WORK } else { SHORTEST_PROGRAM };
        let long = thread.counted.ranges().iter().filter(|time| time.end - time.start >= shortest);
        thread.counted =
            long.flat_map(|time| shared.gaps(time.clone()).ranges().to_vec()).collect();
    }
    // A native server's name explains nothing.
    threads.retain(|thread| thread.track.is_python || !thread.track.is_alive);
    threads
}

fn samples<'a>(track: &'a Track, during: &Range<Instant>) -> Vec<Sample<'a>> {
    let mut sleeps = HashMap::<&Stack, u32>::new();
    for run in track.runs.iter().filter(|run| run.wait == Wait::Sleep) {
        *sleeps.entry(&run.stack).or_default() += 1 + run.wakes;
    }
    let in_load = |at: Instant| at.min(during.end).saturating_duration_since(during.start);
    let mut samples = Vec::new();
    for (place, run) in track.runs.iter().enumerate() {
        let goes_on = track.is_alive && place + 1 == track.runs.len();
        let time =
            in_load(run.time.start)..in_load(if goes_on { during.end } else { run.time.end });
        let role = match run.wait.role() {
            WaitRole::Sleeping if sleeps[&*run.stack] > POLLING_WAKES => WaitRole::Waiting,
            // Its peer may be one that it only keeps in touch with, so any other work comes first.
            WaitRole::Idle if matches!(run.wait, Wait::Replies(_)) => WaitRole::Waiting,
            role => role,
        };
        if !time.is_empty() {
            let taken = in_load(*run.taken.start())..=in_load(*run.taken.end());
            samples.push(Sample {
                time,
                taken,
                count: run.count,
                stack: &run.stack,
                wait: &run.wait,
                role,
            });
        }
    }
    samples
}

impl ThreadSamples<'_> {
    fn last_work_began(&self) -> Option<Duration> {
        let is_work =
            |sample: &&Sample<'_>| sample.role > WaitRole::Waiting && !sample.stack.own.is_empty();
        self.samples.iter().rfind(is_work).map(|sample| sample.time.start)
    }

    /// A wait that outlasts the start did not hold it up, if the start went on without this thread.
    fn settle_last_wait(&mut self, total: Duration, others_went_on_at: Option<Duration>) {
        let Some(last) = self.samples.last().filter(|last| last.time.end == total).cloned() else {
            return;
        };
        if last.role == WaitRole::Working {
            return;
        }
        if self.id.thread.is_some() {
            let same = self.samples.iter_mut().filter(|sample| sample.stack == last.stack);
            same.for_each(|sample| sample.role = WaitRole::Idle);
        } else if others_went_on_at > Some(last.time.start + PAUSE) {
            let last = self.samples.last_mut().into_iter();
            last.for_each(|sample| sample.role = sample.role.min(WaitRole::Waiting));
        }
    }

    /// `mains` has the times in which each process's main thread was waiting.
    fn own_work(&self, mains: &HashMap<i32, Intervals>) -> Intervals {
        let is_awaited = |sample: &Sample<'_>| {
            let waited = mains.get(&self.id.pid).map(|waits| waits.length_within(&sample.time));
            waited >= Some(sample.length() / 2)
        };
        let is_work = |sample: &&Sample<'_>| match sample.role {
            WaitRole::Working => true,
            WaitRole::Outside | WaitRole::Sleeping => {
                self.id.thread.is_none() || is_awaited(sample)
            }
            WaitRole::Waiting | WaitRole::Idle => false,
        };
        let work =
            Intervals::from_iter(self.samples.iter().filter(is_work).map(|s| s.time.clone()));
        let is_long = |time: &Range<Duration>| time.end - time.start >= SHORTEST_WORK;
        let pauses = work.ranges().windows(2).filter(|pair| pair.iter().any(is_long));
        let pauses = pauses.map(|pair| pair[0].end..pair[1].start);
        let pauses = pauses.filter(|pause| pause.end - pause.start < PAUSE);
        work.ranges().iter().cloned().chain(pauses).collect()
    }
}

/// A wait counts while no thread that it could be waiting for is at work. Of several waits, the
/// last to begin gets the time.
fn count_waits(threads: &mut [ThreadSamples<'_>], total: Duration, is_ready: bool) {
    let work_of = |is_awaited: &dyn Fn(&ThreadSamples<'_>) -> bool| {
        let work =
            threads.iter().filter(|thread| is_awaited(thread)).flat_map(|t| t.counted.ranges());
        work.filter(|time| time.end - time.start >= SHORTEST_WORK).cloned().collect::<Intervals>()
    };
    let is_serving =
        threads.iter().any(|t| t.samples.last().is_some_and(|s| matches!(s.wait, Wait::Events(_))));
    let mut counted = vec![Vec::new(); threads.len()];
    let mut waits = Vec::new();
    for (place, thread) in threads.iter().enumerate().filter(|(_, t)| t.id.thread.is_none()) {
        // A poll is for its own threads and children. Any other wait may be for anyone.
        let pid = thread.id.pid;
        let below = work_of(&|other| other.id.pid == pid || other.ancestors.contains(&pid));
        for sample in
            thread.samples.iter().filter(|s| s.role == WaitRole::Waiting && !s.stack.own.is_empty())
        {
            let outlasts = is_ready && sample.time.end == total;
            if *sample.wait == Wait::Sleep && !outlasts {
                counted[place].extend_from_slice(below.gaps(sample.time.clone()).ranges());
            } else if !(outlasts && is_serving) {
                let hands_on = outlasts || *sample.wait == Wait::Child;
                waits.push((hands_on, Reverse(sample.time.start), place, sample.time.end));
            }
        }
    }
    waits.sort();
    let mut free = FreeTime::new(&work_of(&|_| true).gaps(Duration::ZERO..total));
    for polled in counted.iter().flatten() {
        free.take(polled);
    }
    for (_, Reverse(start), place, end) in waits {
        counted[place].extend(free.take(&(start..end)));
    }
    for (thread, waits) in threads.iter_mut().zip(counted) {
        thread.counted = thread.counted.ranges().iter().cloned().chain(waits).collect();
    }
}
