//! Finds the step that each of a thread's samples lies in, and whether that already explains it.

use std::cmp::Reverse;
use std::time::Duration;

use warmline::__private::timeline::{
    BOOT, PROCESS_PID, Part, RANK, ROOT, Span, SpanIndex, THREAD_ID, Timeline,
};

use super::attention::ThreadSamples;
use super::flame::{Flame, SampledStep, TimedCall};
use super::free_time::FreeTime;

const IMPORT: &str = "import ";
/// From this length, and one part in this many of the load, any step says what was in it.
const LUMP: Duration = Duration::from_secs(5);
const LUMP_PART: u32 = 10;
/// A longer `boot` is more than the start of a process.
const LONG_BOOT: Duration = Duration::from_secs(1);

pub(super) struct Placement<'a> {
    load: &'a Timeline,
    total: Duration,
    threads: &'a [ThreadSamples<'a>],
    shortest: Duration,
    /// For each span, whether its name says enough, so that it gets no steps inside.
    is_explained: Vec<bool>,
}

pub(super) struct Placed<'a> {
    pub(super) step: SampledStep<'a>,
    pub(super) thread: &'a ThreadSamples<'a>,
    pub(super) host: SpanIndex,
}

/// How surely a span is around a thread's work.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
enum SpanOwnership {
    /// The span is of no process in particular, as a log's step is.
    General,
    OfItsRank,
    /// The thread, or its process, was started during the span.
    StartedIt,
    OfItsProcess,
    Own,
}

impl<'a> Placement<'a> {
    pub(super) fn new(
        load: &'a Timeline,
        total: Duration,
        threads: &'a [ThreadSamples<'a>],
        shortest: Duration,
    ) -> Self {
        let is_explained = vec![false; load.spans().len()];
        let mut placement = Self { load, total, threads, shortest, is_explained };
        for index in load.innermost() {
            placement.is_explained[index] = !placement.hides_work(&load.spans()[index]);
        }
        placement
    }

    fn hides_work(&self, span: &Span) -> bool {
        let time = self.load.window(span, self.total);
        let length = time.end - time.start;
        if !span.name.starts_with(IMPORT) {
            return length
                >= if span.name == BOOT { LONG_BOOT } else { LUMP.max(self.total / LUMP_PART) };
        }
        // A module that loads a model at its top level is more than an import.
        let least = (self.shortest * 2).max(length / 5);
        let has_work = |thread: &ThreadSamples<'_>| {
            let steps = Flame::new(&thread.samples, self.shortest).steps(time.clone());
            steps.iter().map(SampledStep::time_beside_importing).sum::<Duration>() >= least
        };
        let mut own = self
            .threads
            .iter()
            .filter(|thread| self.claim(span, thread) == Some(SpanOwnership::Own));
        length >= least && own.any(has_work)
    }

    fn claim(&self, span: &Span, thread: &ThreadSamples<'_>) -> Option<SpanOwnership> {
        let Some(pid) = span.attributes.number(PROCESS_PID).map(|pid| pid as i32) else {
            let rank = span.attributes.get(RANK).map(ToString::to_string);
            let is_its = |rank: &String| {
                *rank == thread.id.pid.to_string() || thread.track.title.ends_with(rank)
            };
            return Some(if rank.as_ref().is_some_and(is_its) {
                SpanOwnership::OfItsRank
            } else {
                SpanOwnership::General
            });
        };
        let in_thread = span.attributes.number(THREAD_ID).map(|id| id as u64);
        if pid == thread.id.pid && in_thread == thread.id.thread {
            return Some(SpanOwnership::Own);
        }
        // A download is around its pool of threads, but an import is not around any other.
        if pid == thread.id.pid && !span.name.starts_with(IMPORT) {
            return Some(SpanOwnership::OfItsProcess);
        }
        let is_above =
            thread.ancestors.contains(&pid) || (pid == thread.id.pid && in_thread.is_none());
        let began = thread.samples.first()?.time.start;
        let started_it = is_above && self.load.window(span, self.total).contains(&began);
        started_it.then_some(SpanOwnership::StartedIt)
    }

    pub(super) fn steps(&self) -> Vec<Placed<'a>> {
        let mut placed = Vec::new();
        for thread in self.threads.iter().filter(|thread| !thread.counted.ranges().is_empty()) {
            let mut flame = Flame::new(&thread.samples, self.shortest);
            let mut free = FreeTime::new(&thread.counted);
            for host in self.hosts(thread) {
                let span = &self.load.spans()[host];
                let window = self.load.window(span, self.total);
                let gaps = free.take(&window);
                if !self.is_explained[host] && !gaps.is_empty() {
                    let is_a_call = self.claim(span, thread) == Some(SpanOwnership::Own);
                    flame.call = is_a_call
                        .then(|| TimedCall { time: window, package: package(span, thread) });
                    let steps = gaps.into_iter().flat_map(|gap| flame.steps(gap));
                    placed.extend(steps.map(|step| Placed { step, thread, host }));
                }
            }
        }
        placed
    }

    /// The spans that may be around this thread's work, the surest and innermost first.
    fn hosts(&self, thread: &ThreadSamples<'_>) -> Vec<SpanIndex> {
        // A `boot` that no step has ended gives way to the first.
        let open_boot = self.load.open_index(Part::Boot);
        let mut hosts = Vec::new();
        for (index, span) in self.load.spans().iter().enumerate().skip(1) {
            let Some(claim) = self.claim(span, thread).filter(|_| Some(index) != open_boot) else {
                continue;
            };
            if claim != SpanOwnership::StartedIt || !self.is_explained[index] {
                hosts.push((Reverse((claim, self.load.ancestors(index).count())), index));
            }
        }
        hosts.sort();
        hosts.into_iter().map(|(_, index)| index).chain([ROOT]).collect()
    }
}

/// The package that `span` imports, if any sample shows that import.
fn package<'a>(span: &'a Span, thread: &ThreadSamples<'_>) -> Option<&'a str> {
    let package = span.name.strip_prefix(IMPORT)?.split('.').next()?;
    thread.samples.iter().any(|sample| sample.stack.import_of(package).is_some()).then_some(package)
}
