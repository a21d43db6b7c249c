//! What was used between each reading of the counters and the next, so that any stretch of the
//! past can be asked about.

use std::ops::Range;
use std::time::{Duration, Instant};

use crate::timeline::evidence::{Usage, Used, WeightFile};

/// At this many stretches, short neighbours are merged.
const MAX_STRETCHES: usize = 4096;
const MAX_WEIGHT_FILES: usize = 4096;
/// A reading this near to a moment stands for it, however short the step.
const NEAR: Duration = Duration::from_millis(25);

#[derive(Debug)]
struct Reading {
    at: Instant,
    usage: Usage,
}

#[derive(Debug)]
struct Stretch {
    time: Range<Instant>,
    used: Used,
}

#[derive(Debug)]
struct OpenedFile {
    /// When the file was opened: between the last scan that missed it and the first that found it.
    opened: Range<Instant>,
    file: WeightFile,
}

#[derive(Debug, Default)]
pub(super) struct History {
    latest: Option<Reading>,
    stretches: Vec<Stretch>,
    weights: Vec<OpenedFile>,
}

pub(super) struct Measured {
    pub(super) used: Used,
    /// Whether the readings are fine enough for a verdict.
    pub(super) is_precise: bool,
}

impl History {
    pub(super) fn is_read_since(&self, at: Instant) -> bool {
        self.latest.as_ref().is_some_and(|latest| latest.at >= at)
    }

    /// Whether the counters could be read at all.
    pub(super) fn has_readings(&self) -> bool {
        self.latest.is_some()
    }

    pub(super) fn record(&mut self, at: Instant, mut usage: Usage) {
        if usage.cpu.is_none() || self.is_read_since(at) {
            return;
        }
        if let Some(mut before) = self.latest.take() {
            let used = Used::between(&before.usage, &usage, at - before.at);
            self.stretches.push(Stretch { time: before.at..at, used });
            usage.carry_over(&mut before.usage);
        }
        self.latest = Some(Reading { at, usage });
        if self.stretches.len() >= MAX_STRETCHES {
            self.coarsen();
        }
    }

    /// Joins the shortest stretches, which leaves about half as many at most.
    fn coarsen(&mut self) {
        let all: Duration = self.stretches.iter().map(|part| part.time.end - part.time.start).sum();
        let longest = all / (MAX_STRETCHES as u32 / 4);
        self.stretches.dedup_by(|next, kept| {
            let joins = next.time.end - kept.time.start <= longest;
            if joins {
                kept.time.end = next.time.end;
                kept.used.add(&next.used, 1.0);
            }
            joins
        });
    }

    pub(super) fn clear(&mut self) {
        *self = Self::default();
    }

    /// What was used in `time`, unless the nearest readings would describe some other work.
    pub(super) fn measure(&self, time: &Range<Instant>) -> Option<Measured> {
        let length = time.end - time.start;
        let doubt =
            self.distance_to_a_reading(time.start)? + self.distance_to_a_reading(time.end)?;
        if doubt > (length / 4).max(2 * NEAR) {
            return None;
        }
        let mut used = Used::default();
        let first = self.stretches.partition_point(|part| part.time.end <= time.start);
        for part in self.stretches[first..].iter().take_while(|part| part.time.start < time.end) {
            let inside = part.time.end.min(time.end) - part.time.start.max(time.start);
            used.add(&part.used, inside.div_duration_f64(part.time.end - part.time.start));
        }
        let resolution = self.latest.as_ref()?.usage.cpu_resolution.max(Duration::from_millis(1));
        Some(Measured { used, is_precise: doubt <= length / 4 && length >= resolution * 10 })
    }

    fn distance_to_a_reading(&self, at: Instant) -> Option<Duration> {
        let place = self.stretches.partition_point(|part| part.time.end < at);
        let Range { start, end } = self.stretches.get(place).or(self.stretches.last())?.time;
        if (start..=end).contains(&at) {
            return Some((at - start).min(end - at));
        }
        let outside = start.saturating_duration_since(at).max(at.saturating_duration_since(end));
        if outside <= 10 * NEAR { Some(outside) } else { None }
    }

    pub(super) fn saw(&mut self, opened: Range<Instant>, file: WeightFile) {
        if self.weights.len() < MAX_WEIGHT_FILES {
            self.weights.push(OpenedFile { opened, file });
        }
    }

    /// The files that were opened in `time`, each once. One that may have been opened just before
    /// counts only if the process was at work on that much data.
    pub(super) fn weights(&self, time: &Range<Instant>) -> Vec<WeightFile> {
        let mut found = Vec::from_iter(self.found_in(time));
        if found.iter().any(|seen| seen.opened.start < time.start) {
            let used = self.measure(time).map(|measured| measured.used).unwrap_or_default();
            found.retain(|seen| {
                seen.opened.start >= time.start
                    || used.may_have_loaded(seen.file.bytes, time.end - time.start)
            });
        }
        let mut files = Vec::from_iter(found.into_iter().map(|seen| seen.file.clone()));
        files.sort_by(|a, b| a.path.cmp(&b.path));
        files.dedup_by(|a, b| a.path == b.path);
        files
    }

    /// The earliest that the first file can have been opened in `time`.
    pub(super) fn first_weights(&self, time: &Range<Instant>) -> Option<Instant> {
        self.found_in(time).map(|seen| seen.opened.start.max(time.start)).min()
    }

    fn found_in(&self, time: &Range<Instant>) -> impl Iterator<Item = &OpenedFile> {
        self.weights.iter().filter(|seen| time.contains(&seen.opened.end))
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::clock::Clock;
    use crate::timeline::Attributes;
    use crate::timeline::evidence::{BOUND_BY, QUEUED_SECONDS, ThreadTime, describe};
    use crate::timeline::fixtures::ms;

    /// Readings every 50 ms of one thread, whose times `thread` gives at each millisecond.
    fn history(start: Instant, millis: u64, thread: impl Fn(u64) -> ThreadTime) -> History {
        let mut history = History::default();
        for at in (0..=millis).step_by(50) {
            let time = thread(at);
            let threads = Some([(1, time)].into());
            history
                .record(start + ms(at), Usage { cpu: Some(time.ran), threads, ..Usage::default() });
        }
        history
    }

    #[test]
    fn any_past_stretch_can_be_measured_and_a_long_history_keeps_its_sums() {
        let start = Clock::System.now();
        let busy_at_first = |at: u64| ThreadTime { ran: ms(at.min(100_000)), queued: ms(0) };
        let history = history(start, 1_000_000, busy_at_first);
        assert!(history.stretches.len() < MAX_STRETCHES);
        let cpu =
            |from, to| Some(history.measure(&(start + ms(from)..start + ms(to)))?.used.cpu.round());
        assert_eq!(cpu(0, 1_000_000), Some(100.0));
        assert_eq!(cpu(90_020, 200_010), Some(10.0));
        assert_eq!(cpu(990_000, 1_010_000), None, "it ends after the last reading");
    }

    #[test]
    fn a_wait_that_the_kernel_counts_late_is_not_taken_for_idle_time() {
        let start = Clock::System.now();
        // In each period it runs for 10 ms, and the 190 ms in the queue show when the next begins.
        let throttled =
            |at: u64| ThreadTime { ran: ms(at.div_ceil(200) * 10), queued: ms(at / 200 * 190) };
        let used =
            history(start, 4000, throttled).measure(&(start..start + ms(4000))).unwrap().used;
        let facts = describe(used, ms(4000), "compile", &Attributes::default(), true);
        assert_eq!(facts.text(BOUND_BY), Some("cpu_limit"));
        assert_eq!((facts.number(QUEUED_SECONDS), facts.number("idle_seconds")), (Some(3.8), None));
    }

    #[test]
    fn a_file_that_is_found_late_is_not_put_down_to_the_next_step() {
        let start = Clock::System.now();
        let time = |from, to| start + ms(from)..start + ms(to);
        let mut history = history(start, 3000, |_| ThreadTime::default());
        let [path, filesystem, mount] = ["/m.gguf", "ext4", "/"].map(String::from);
        history.saw(time(1000, 2100), WeightFile { path, bytes: 1 << 30, filesystem, mount });
        assert_eq!(history.weights(&time(500, 3000)).len(), 1);
        assert_eq!(history.weights(&time(2000, 3000)), []);
    }
}
