//! Every thread's samples so far, with equal neighbours joined.

use std::collections::BTreeMap;
use std::ops::{Range, RangeInclusive};
use std::sync::Arc;
use std::time::{Duration, Instant};

use super::code::Stack;
use super::sample::{ProcessSample, Wait};

/// With more runs than this, short neighbours are joined, so that a start of hours takes no more
/// memory.
const MAX_RUNS: usize = 12_000;
/// A thread or process that is gone so soon can't be a step.
const SHORTEST_TRACK: Duration = Duration::from_millis(200);

#[derive(Clone, Debug, Default)]
pub(super) struct SampleHistory {
    pub(super) tracks: BTreeMap<TrackId, Track>,
    /// When several loads were open, so that a sample could be any one's.
    pub(super) shared: Vec<Range<Instant>>,
    last_sample: Option<Instant>,
    intervals: u32,
    sampled_for: Duration,
    runs_added: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct TrackId {
    pub(super) pid: i32,
    /// `None` for the main thread.
    pub(super) thread: Option<u64>,
}

#[derive(Clone, Debug)]
pub(super) struct Track {
    pub(super) parent: i32,
    pub(super) title: Arc<str>,
    pub(super) is_python: bool,
    /// Whether the last sample found the thread.
    pub(super) is_alive: bool,
    pub(super) runs: Vec<SampleRun>,
}

/// Samples in a row that found the same stack and wait. A run reaches half way to the samples on
/// each side.
#[derive(Clone, Debug)]
pub(super) struct SampleRun {
    pub(super) time: Range<Instant>,
    /// When its first and last samples were taken.
    pub(super) taken: RangeInclusive<Instant>,
    /// How many samples really found this.
    pub(super) count: u32,
    pub(super) stack: Arc<Stack>,
    pub(super) wait: Wait,
    pub(super) wakes: u32,
}

impl SampleHistory {
    pub(super) fn add(&mut self, at: Instant, tree: &[ProcessSample], is_shared: bool) {
        let previous = self.last_sample.replace(at).unwrap_or(at);
        self.intervals += u32::from(at > previous);
        self.sampled_for += at - previous;
        let midway = previous + (at - previous) / 2;
        match self.shared.last_mut() {
            Some(last) if is_shared && last.end == previous => last.end = at,
            _ if is_shared => self.shared.push(previous..at),
            _ => {}
        }

        for track in self.tracks.values_mut().filter(|track| track.is_alive) {
            track.is_alive = false;
            track.runs.last_mut().into_iter().for_each(|run| run.time.end = midway);
        }
        for process in tree {
            for thread in &process.threads {
                let id = TrackId { pid: process.pid, thread: thread.id };
                let track = self.tracks.entry(id).or_insert_with(|| Track {
                    parent: process.parent,
                    title: process.title.clone(),
                    is_python: false,
                    is_alive: true,
                    runs: Vec::new(),
                });
                (track.title, track.is_alive) = (process.title.clone(), true);
                track.is_python |= process.is_python;
                let count = u32::from(!process.is_stale);
                match track.runs.last_mut() {
                    Some(run)
                        if run.time.end == midway
                            && run.stack == thread.stack
                            && run.wait == thread.wait =>
                    {
                        (run.time.end, run.wakes) = (at, thread.wakes);
                        run.taken = *run.taken.start()..=at;
                        run.count += count;
                    }
                    _ => {
                        let (stack, wait) = (thread.stack.clone(), thread.wait.clone());
                        let (time, taken) = (midway..at, at..=at);
                        track.runs.push(SampleRun {
                            time,
                            taken,
                            count,
                            stack,
                            wait,
                            wakes: thread.wakes,
                        });
                        self.runs_added += 1;
                    }
                }
            }
        }
        self.tracks.retain(|_, track| track.is_alive || track.length() >= SHORTEST_TRACK);
        if self.runs_added >= MAX_RUNS {
            self.coarsen();
        }
    }

    pub(super) fn last_sample(&self) -> Option<Instant> {
        self.last_sample
    }

    pub(super) fn mean_interval(&self) -> Option<Duration> {
        self.sampled_for.checked_div(self.intervals)
    }

    /// Leaves half of `MAX_RUNS` at most: the longest, which take in their short neighbours.
    fn coarsen(&mut self) {
        let length = |run: &SampleRun| run.time.end - run.time.start;
        let mut lengths =
            Vec::from_iter(self.tracks.values().flat_map(|track| &track.runs).map(length));
        lengths.sort_by_key(|&length| std::cmp::Reverse(length));
        if let Some(&short) = lengths.get(MAX_RUNS / 4) {
            self.tracks.retain(|_, track| track.is_alive || track.length() > short);
            for track in self.tracks.values_mut() {
                track.runs.dedup_by(|next, kept| {
                    let joins =
                        kept.time.end == next.time.start && length(next).max(length(kept)) <= short;
                    if joins {
                        kept.time.end = next.time.end;
                        kept.taken = *kept.taken.start()..=*next.taken.end();
                        kept.count += next.count;
                    }
                    joins
                });
            }
        }
        let left: usize = self.tracks.values().map(|track| track.runs.len()).sum();
        self.runs_added = left.min(MAX_RUNS * 3 / 4);
    }
}

impl Track {
    fn length(&self) -> Duration {
        let ends = self.runs.first().zip(self.runs.last());
        ends.map_or(Duration::ZERO, |(first, last)| last.time.end - first.time.start)
    }
}

#[cfg(test)]
pub(super) mod tests {
    use super::super::code::tests::stack;
    use super::super::sample::ThreadSample;
    use super::*;

    pub(in crate::stacks) fn thread(id: Option<u64>, frames: &str, wait: Wait) -> ThreadSample {
        ThreadSample { id, stack: stack(frames).into(), wait, wakes: 0, was_active: true }
    }

    /// Process 1 is the parent of all others.
    pub(in crate::stacks) fn process(pid: i32, frames: &str, wait: Wait) -> ProcessSample {
        let (parent, threads) = (i32::from(pid != 1), vec![thread(None, frames, wait)]);
        ProcessSample {
            pid,
            parent,
            title: "python".into(),
            is_python: true,
            is_stale: false,
            threads,
        }
    }

    #[test]
    fn a_long_start_takes_bounded_memory_and_keeps_its_long_runs() {
        let (mut record, zero) = (SampleHistory::default(), Instant::now());
        for tick in 0..100_000u64 {
            let line = if (1000..2000).contains(&tick) { 0 } else { tick };
            let sample = process(1, &format!("a.py:f:{line}"), Wait::Running);
            record.add(zero + Duration::from_millis(tick * 50), &[sample], false);
        }
        let runs = &record.tracks.values().next().unwrap().runs;
        assert!(runs.len() <= MAX_RUNS, "{}", runs.len());
        assert!(runs.windows(2).all(|pair| pair[0].time.end == pair[1].time.start));
        assert!(runs.iter().any(|run| run.time.end - run.time.start == Duration::from_secs(50)));
    }
}
