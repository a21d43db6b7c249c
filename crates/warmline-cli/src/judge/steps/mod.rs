//! One load's steps, from the markers that begin and end them.
//!
//! A step gets only the time that markers vouch for. When one is missed, its time stays
//! unattributed and a note names it.

mod closing;
mod progress;
mod spans;

use std::sync::Arc;
use std::time::Duration;

use warmline::__private::ids::SpanId;
use warmline::__private::timeline::{Ending, MAX_SPANS, Outcome, Part, RANK};

use super::{LoadId, Update};
use crate::cause::CauseFinder;
use crate::profile::{Details, Marker, PatternMatch, Profile, ProfileStep, StepIndex};

const MAX_RUNNING: usize = 1024;
/// A step may have begun a little before the first line that has a time.
const STATED_SLACK: Duration = Duration::from_secs(1);

#[derive(Debug)]
pub(super) struct Steps {
    load: LoadId,
    profile: Arc<Profile>,
    /// The earliest and the latest that the current line can have been written.
    now: Duration,
    latest: Duration,
    /// The current line has no time of its own.
    is_stale: bool,
    /// The `own_load` step that is this whole load.
    pub(super) only_step: Option<StepIndex>,
    pub(super) ruled_out_hints: Vec<usize>,
    pub(super) has_boot: bool,
    is_booting: bool,
    /// The wait between a model's last step and its server's being up.
    waiting: Option<Waiting>,
    running: Vec<RunningStep>,
    history: Vec<StepHistory>,
    /// The step that began last.
    latest_step: Option<StepIndex>,
    last_end: Option<LastEnd>,
    /// The ranks whose step has failed, and has not succeeded since.
    failing: Vec<Failing>,
    awaiting_retry: Vec<Failed>,
    is_complete: bool,
    spans: usize,
}

#[derive(Debug)]
struct Waiting {
    span: SpanId,
    start: Duration,
}

#[derive(Debug)]
struct LastEnd {
    rank: Option<String>,
    at: Duration,
}

#[derive(Debug)]
struct Failing {
    rank: Option<String>,
    times: usize,
}

#[derive(Debug)]
struct Failed {
    step: StepIndex,
    rank: Option<String>,
    at: Duration,
}

#[derive(Clone, Copy, Debug)]
struct Ended {
    span: SpanId,
    at: Duration,
}

#[derive(Debug)]
struct RunningStep {
    span: SpanId,
    step: StepIndex,
    rank: Option<String>,
    start: Duration,
    /// The latest time at which a step within this one ended.
    reached: Duration,
    /// Begun only because a step within it was seen.
    is_inferred: bool,
    details: Details,
}

#[derive(Debug, Default)]
struct StepHistory {
    last_begun: Option<SpanId>,
    last_ended: Option<Ended>,
    missed_begin: bool,
    /// Details that were logged before the step's first marker.
    pending: Details,
}

/// What one marker did to the load's steps.
#[derive(Debug, Default)]
pub(super) struct Effect {
    pub(super) began: bool,
    pub(super) ended: bool,
    pub(super) failure: Option<Ending>,
    /// The failed step will not be tried again.
    pub(super) is_final: bool,
    /// A step whose stated length doesn't fit in the load.
    pub(super) overlong_step: Option<String>,
}

impl Steps {
    pub(super) fn new(
        load: LoadId,
        profile: Arc<Profile>,
        has_boot: bool,
        last_span: usize,
    ) -> Self {
        Self {
            load,
            history: profile.steps.iter().map(|_| StepHistory::default()).collect(),
            profile,
            now: Duration::ZERO,
            latest: Duration::ZERO,
            is_stale: false,
            only_step: None,
            ruled_out_hints: Vec::new(),
            has_boot,
            is_booting: has_boot,
            waiting: None,
            running: Vec::new(),
            latest_step: None,
            last_end: None,
            failing: Vec::new(),
            awaiting_retry: Vec::new(),
            is_complete: false,
            spans: last_span,
        }
    }

    pub(super) fn now(&self) -> Duration {
        self.now
    }

    pub(super) fn profile(&self) -> &Profile {
        &self.profile
    }

    pub(super) fn last_span(&self) -> usize {
        self.spans
    }

    pub(super) fn advance(&mut self, to: Duration, resolution: Duration, is_stale: bool) {
        self.now = self.now.max(to);
        self.latest = self.now.max(to + resolution);
        self.is_stale = is_stale;
    }

    /// Sets the time, even backwards, as what followed was no part of the load.
    pub(super) fn go_to(&mut self, at: Duration) {
        self.now = at;
    }

    pub(super) fn read(
        &mut self,
        marker: &Marker<'_>,
        causes: &CauseFinder,
        out: &mut Vec<Update>,
    ) -> Effect {
        let mut effect = Effect::default();
        let mut unmatched_end = None;
        for (index, step) in marker.steps() {
            if !self.has(index) {
                continue;
            }
            let mut has_learnt = false;
            if let Some(found) = marker.find(&step.fail) {
                // An exception may be another model's, so a reason that the line states beats it.
                let stated = causes.listed_cause().or_else(|| found.text("reason"));
                let reason =
                    stated.or_else(|| causes.cause()).unwrap_or_else(|| marker.reason(&found));
                let ending = Ending::because(Outcome::Error, reason);
                for rank in self.ranks(index, marker) {
                    self.fail(index, rank, &ending, out);
                }
                (effect.failure, effect.is_final) = (Some(ending), !step.retried);
            } else if let Some(found) = marker.find(&step.end) {
                // What a step's last line says is about this run of it, and not the next.
                self.learn(index, marker);
                has_learnt = true;
                if found.length().is_some_and(|length| self.cannot_have_taken(length)) {
                    effect.overlong_step = Some(step.name.clone());
                }
                for rank in self.ranks(index, marker) {
                    match self.end(index, rank, &found, out) {
                        Some(()) => effect.ended = true,
                        // A step's later `end` patterns may be lines that are printed without it.
                        None if (found.index == 0 && !step.until_next) || step.is_required() => {
                            unmatched_end = Some(index)
                        }
                        None => {}
                    }
                }
            }
            if let Some(found) = marker.find(&step.begin) {
                for rank in self.ranks(index, marker) {
                    effect.began |= self.begin(index, rank, &found, out).is_some();
                }
            }
            if !has_learnt {
                self.learn(index, marker);
            }
        }
        if let Some(step) = unmatched_end.filter(|_| !effect.began && !effect.ended) {
            let history = &mut self.history[step];
            history.missed_begin |= history.last_begun.is_none();
        }
        effect
    }

    fn begin(
        &mut self,
        step: StepIndex,
        rank: Option<String>,
        found: &PatternMatch<'_>,
        out: &mut Vec<Update>,
    ) -> Option<()> {
        // Every rank may announce a step that they share.
        if self.running.iter().any(|running| running.step == step && running.rank == rank) {
            return None;
        }
        if self.profile.steps[step].once
            && self.history[step..].iter().any(|it| it.last_begun.is_some())
        {
            return None;
        }
        let is_retry = |failed: &Failed| failed.step == step && failed.rank == rank;
        if let Some(place) = self.awaiting_retry.iter().position(is_retry) {
            let failed = self.awaiting_retry.remove(place);
            self.end_back_off(failed, out);
        }
        let start = self.now.saturating_sub(found.length().unwrap_or_default());
        let running = self.start(step, rank, start, out)?;
        found.add_quoted("begin_marker", &mut running.details);
        Some(())
    }

    fn end(
        &mut self,
        step: StepIndex,
        rank: Option<String>,
        found: &PatternMatch<'_>,
        out: &mut Vec<Update>,
    ) -> Option<()> {
        let stated = found.length();
        let place = self.find(step, &rank);
        // A progress bar draws its last state twice.
        let is_redrawn =
            self.is_stale && self.history[step].last_ended.is_some_and(|end| end.at == self.now);
        if place.is_none() && is_redrawn && !self.profile.steps[step].begin.is_empty() {
            return None;
        }
        if let Some(length) = stated {
            self.refine_now(place, step, &rank, length);
        }
        let stated_start = stated.map(|length| self.now.saturating_sub(length));
        let mut running = match place {
            Some(place) => self.running.remove(place),
            None => {
                let start = stated_start.or_else(|| self.previous_end(step))?;
                self.start(step, rank.clone(), start, out)?;
                self.running.pop()?
            }
        };
        self.end_yielding(Some(step), &rank, self.now, out);
        self.history[step].missed_begin |= running.is_inferred && stated.is_none();
        self.history[step].last_ended = Some(Ended { span: running.span, at: self.now });
        self.last_end = Some(LastEnd { rank: rank.clone(), at: self.now });
        self.failing.retain(|failing| failing.rank != rank);
        self.is_complete |= (self.profile.steps[step].completes || self.only_step.is_some())
            && self.failing.is_empty()
            && self.running.iter().all(|other| other.step != step);

        running.start = stated_start.unwrap_or(running.start);
        running.rank = rank.or(running.rank);
        found.add_quoted("end_marker", &mut running.details);
        // With no timestamps all is at zero, and a stated length is all that is known.
        let end = if self.latest.is_zero() { stated.unwrap_or_default() } else { self.now };
        self.finish(running, end, Outcome::Ok.into(), out);
        Some(())
    }

    fn fail(
        &mut self,
        step: StepIndex,
        rank: Option<String>,
        ending: &Ending,
        out: &mut Vec<Update>,
    ) {
        let running = self.find(step, &rank).map(|place| self.running.remove(place));
        let rank = running.as_ref().map_or(rank, |running| running.rank.clone());
        if let Some(failing) = self.failing.iter_mut().find(|failing| failing.rank == rank) {
            // Some loggers write each line twice.
            failing.times += usize::from(running.is_some());
        } else if self.failing.len() < MAX_RUNNING {
            self.failing.push(Failing { rank: rank.clone(), times: 1 });
        }
        let Some(running) = running else { return };
        if self.profile.steps[step].retried {
            self.awaiting_retry.push(Failed { step, rank, at: self.now });
        }
        self.finish(running, self.now, ending.clone(), out);
    }

    /// Keeps what a line says of a step's cache, size and the like.
    fn learn(&mut self, step: StepIndex, marker: &Marker<'_>) {
        let ProfileStep { miss, hit, facts, .. } = &marker.profile.steps[step];
        let states = [("miss", miss), ("hit", hit)];
        let cache = states.iter().find(|(_, lines)| marker.matches(lines));
        let stated = marker.find(facts);
        if cache.is_none() && stated.is_none() {
            return;
        }
        for rank in self.ranks(step, marker) {
            let details = match self.find(step, &rank) {
                Some(place) => &mut self.running[place].details,
                None if self.running.iter().any(|running| running.step == step) => continue,
                None => &mut self.history[step].pending,
            };
            stated.iter().for_each(|found| found.add_groups(details));
            if let Some((state, _)) = cache
                && !details.is("cache", "miss")
            {
                details.set("cache", (*state).into());
            }
        }
    }

    /// The ranks that a line about `step` speaks for. A step that ranks share, such as a download
    /// by the first to get a lock, holds up every copy of the step around it.
    fn ranks(&self, step: StepIndex, marker: &Marker<'_>) -> Vec<Option<String>> {
        let ProfileStep { per_rank, within, .. } = marker.profile.steps[step];
        if per_rank {
            return vec![marker.rank()];
        }
        let around = self.running.iter().filter(|running| Some(running.step) == within);
        let ranks: Vec<_> = around.map(|running| running.rank.clone()).collect();
        if ranks.is_empty() { vec![None] } else { ranks }
    }

    /// The running copy of a step. Ranks that write at once can garble each other's prefixes, so a
    /// line with no rank may stand for any.
    fn find(&self, step: StepIndex, rank: &Option<String>) -> Option<usize> {
        let first = |fits: &dyn Fn(&Option<String>) -> bool| {
            self.running.iter().position(|running| running.step == step && fits(&running.rank))
        };
        first(&|other| other == rank).or_else(|| first(&|other| other.is_none() || rank.is_none()))
    }

    /// A stated length can be finer than the timestamps. Then the step ended that long after it
    /// could have begun, if the line's own timestamp allows.
    fn refine_now(
        &mut self,
        place: Option<usize>,
        step: StepIndex,
        rank: &Option<String>,
        length: Duration,
    ) {
        let previous = self.last_end.as_ref().filter(|end| end.rank == *rank).map(|end| end.at);
        let parent = self.parent(step, rank);
        let [own, outer] = [place, parent].map(|place| Some(self.running[place?].start));
        let end = own.or(previous.max(outer)).unwrap_or_default() + length;
        if end < self.latest {
            self.now = self.now.max(end);
        } else if let Some(earliest_start) = own.or(outer).filter(|_| self.is_stale) {
            // A line with no time of its own can be any time later than the one before.
            self.now = self.now.max(earliest_start + length);
        }
    }

    /// Where a step starts that has neither a `begin` nor a stated length.
    fn previous_end(&self, step: StepIndex) -> Option<Duration> {
        let at = self.last_end.as_ref()?.at;
        let follows = self.profile.steps[step].begin.is_empty() && self.missed_none_before(step);
        let is_alone = self.running.iter().all(|other| self.profile.is_in(step, other.step));
        (follows && is_alone && at < self.now).then_some(at)
    }

    fn cannot_have_taken(&self, length: Duration) -> bool {
        let is_timed = !self.is_stale && !self.latest.is_zero();
        is_timed && length > self.latest + STATED_SLACK
    }

    fn parent(&self, step: StepIndex, rank: &Option<String>) -> Option<usize> {
        let outer = self.profile.steps[step].within?;
        self.find(outer, rank).or_else(|| self.running.iter().position(|other| other.step == outer))
    }

    fn start(
        &mut self,
        step: StepIndex,
        rank: Option<String>,
        at: Duration,
        out: &mut Vec<Update>,
    ) -> Option<&mut RunningStep> {
        if self.spans >= MAX_SPANS || self.running.len() >= MAX_RUNNING {
            return None;
        }
        let profile = self.profile.clone();
        let definition = &profile.steps[step];
        if let Some(outer) = definition.within
            && self.must_have_begun(outer)
        {
            let rank = if profile.steps[outer].per_rank { rank.clone() } else { None };
            // Boot would otherwise take the part of the outer step that came before this one.
            self.end_boot(Duration::ZERO, Outcome::Incomplete.into(), out);
            self.start(outer, rank, at, out)?.is_inferred = true;
        }
        if at.is_zero() || self.missed_none_before(step) {
            self.end_boot(at, Outcome::Ok.into(), out);
        } else {
            self.end_boot(Duration::ZERO, Outcome::Incomplete.into(), out);
        }
        self.end_yielding(definition.within, &rank, at, out);
        let parent = self.parent(step, &rank).map(|place| self.running[place].span);
        let span = self.announce(parent, &definition.name, &definition.phase, at, out);
        self.history[step].last_begun = Some(span);
        self.latest_step = Some(step);
        let details = std::mem::take(&mut self.history[step].pending);
        Some(self.running.push_mut(RunningStep {
            span,
            step,
            rank,
            start: at,
            reached: at,
            is_inferred: false,
            details,
        }))
    }

    /// Ends the `until_next` steps of this rank that run directly within `outer`.
    fn end_yielding(
        &mut self,
        outer: Option<StepIndex>,
        rank: &Option<String>,
        at: Duration,
        out: &mut Vec<Update>,
    ) {
        let yields = |running: &mut RunningStep| {
            let step = &self.profile.steps[running.step];
            step.until_next && step.within == outer && (rank.is_none() || running.rank == *rank)
        };
        for running in Vec::from_iter(self.running.extract_if(.., yields)) {
            self.finish(running, at, Outcome::Ok.into(), out);
        }
    }

    fn finish(
        &mut self,
        running: RunningStep,
        at: Duration,
        ending: Ending,
        out: &mut Vec<Update>,
    ) {
        let RunningStep { span, step, rank, start, mut details, .. } = running;
        for outer in &mut self.running {
            if outer.step != step && self.profile.is_in(step, outer.step) {
                outer.reached = outer.reached.max(at.min(self.now));
            }
        }
        if let Some(rank) = rank
            && self.profile.steps[step].per_rank
        {
            details.set(RANK, rank);
        }
        self.conclude(
            Part::Span(span),
            &self.profile.steps[step].name,
            start..at,
            ending,
            details,
            out,
        );
    }
}
