//! One process of the server, and the lines that show where the next one begins.

use std::time::Duration;

use super::after_ready::Mixing;
use super::stamp::CLOCK_SLACK;
use super::{
    Doubt, EventOrigin, Judge, Lifecycle, LogMode, Observation, Scale, Stamp, TimedMarker,
};
use crate::cause::{CauseFinder, LAST_WORDS};
use crate::profile::{LoadPolicy, Name};

/// Lines further than this before a `start` marker were some other process's.
pub(super) const LONGEST_PREAMBLE: Duration = Duration::from_secs(3600);
/// Lines this close before a `start` marker may be the new process's first. After a longer silence,
/// the marker may be another process's than they are.
pub(crate) const USUAL_PREAMBLE: Duration = Duration::from_secs(60);
/// An exception's message is written at once, however many lines it has.
const ONE_WRITE: Duration = Duration::from_secs(1);
/// A server that runs on for this long after a load's last marker has most likely finished that load.
const LONGEST_SILENCE: Duration = Duration::from_secs(1800);

#[derive(Debug, Default)]
pub(super) struct Process {
    pub(super) stage: Stage,
    /// The time of the process's first line.
    pub(super) origin: Option<Stamp>,
    starts: Vec<StartLine>,
    pub(super) preamble: Preamble,
    /// The process has printed a `late` line.
    pub(super) has_late_line: bool,
    death: UncaughtError,
    /// The latest of each `early` line since the last step, which may be the next process's.
    early: Vec<Option<EarlyLine>>,
    pub(super) mixing: Mixing,
    pub(super) causes: CauseFinder,

    pub(super) version: Option<String>,
    pub(super) ruled_out_hints: Vec<usize>,
    /// The process's start-up lines had the profile's `prefix`.
    pub(super) prints_prefixes: bool,
    /// The process has printed a `headless` line, and so will print no ready line.
    pub(super) is_headless: bool,
    /// The process has printed a `before_ready` line.
    pub(super) has_announced: bool,
    /// The log has shown a load of this process.
    pub(super) has_load: bool,
    /// `warmline run` has opened the start, and no marker has joined that load yet.
    pub(super) has_unlogged_start: bool,
    /// A step's `begin` has opened a load, so that its `end` alone is only an echo.
    pub(super) prints_begins: bool,
    /// The model of its latest load, which a wake-up brings back.
    pub(super) last_model: Option<Name>,
    pub(super) last_load_ended: Option<Duration>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Stage {
    /// The process is at its first lines, of which several may be `start` markers.
    #[default]
    Preamble,
    Loading,
    /// The server is ready. With `is_inferred`, only its served requests show that.
    Up {
        since: Duration,
        is_inferred: bool,
    },
}

/// What is known of the lines before a process's first `start` marker.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(super) enum Preamble {
    #[default]
    Own,
    /// The lines count toward the start, but a long silence follows them.
    MayBeAnothers,
    /// The lines are left out of the start, but may be the process's entry point's.
    MayBeItsOwn,
}

/// An error that nothing caught, if nothing much follows it.
#[derive(Debug, Default)]
struct UncaughtError {
    at: Option<Stamp>,
    /// The ordinary lines that were written with the error, and so may be its message.
    message_lines: usize,
}

#[derive(Clone, Copy, Debug, PartialEq)]
struct StartLine {
    pattern: usize,
    at: Option<Duration>,
}

#[derive(Clone, Copy, Debug)]
struct EarlyLine {
    previous_line: Option<Stamp>,
    at: Stamp,
    follows_unowned_lines: bool,
}

impl Process {
    pub(super) fn new(origin: Option<Stamp>, mixing: Mixing) -> Self {
        Self { origin, mixing, ..Self::default() }
    }

    pub(super) fn is_up(&self) -> bool {
        matches!(self.stage, Stage::Up { .. })
    }

    pub(super) fn has_start_line(&self) -> bool {
        !self.starts.is_empty()
    }

    fn has_died(&self) -> bool {
        self.causes.has_died(self.death.message_lines)
    }

    /// Whether unrecognised lines, perhaps the next process's, come between this process's and
    /// `start`.
    fn is_followed_by_unowned_lines(&self, start: &TimedMarker<'_>) -> bool {
        let mut early = self.early.iter().flatten();
        let are_its_last_words = self.causes.lines_since_death() == Some(0);
        (start.follows_unowned_lines || early.any(|early| early.follows_unowned_lines))
            && (self.prints_prefixes || self.has_late_line)
            && !are_its_last_words
    }

    pub(super) fn stepped(&mut self) {
        self.early.clear();
        if self.stage == Stage::Preamble {
            self.stage = Stage::Loading;
        }
    }

    pub(super) fn came_up(&mut self, since: Duration, is_inferred: bool) {
        if !self.is_up() {
            self.stage = Stage::Up { since, is_inferred };
            self.early.clear();
        }
    }

    /// The time of the first `early` line that came at most `within` before `now`. A line with no
    /// timestamp gives none: it has the time of the line before it, which may be another process's.
    pub(super) fn first_early_line(&self, now: Option<Stamp>, within: Duration) -> Option<Stamp> {
        let now = now?;
        let is_recent = |at: &Stamp| !at.is_stale && now.at.abs_diff(at.at) < within;
        self.early.iter().flatten().map(|early| early.at).filter(is_recent).min_by_key(|at| at.at)
    }

    pub(super) fn has_untimed_early_line(&self) -> bool {
        self.early.iter().flatten().any(|early| early.at.is_stale)
    }

    /// How long the log was silent before the lines that are known to belong to this `start` marker.
    fn silence_before(&self, start: &TimedMarker<'_>) -> Option<Duration> {
        let early = self.early.iter().flatten().min_by_key(|early| early.at.at);
        let (before, first) = match early {
            Some(early) => (early.previous_line?, early.at),
            None => (start.previous_line?, start.now?),
        };
        first.at.checked_sub(before.at).filter(|_| before.writer == first.writer)
    }

    /// The last line that is surely this process's, given the next one's `start` marker.
    fn last_line(&self, start: &TimedMarker<'_>) -> Option<Stamp> {
        if let Some(early) = self.early.iter().flatten().min_by_key(|early| early.at.at) {
            return early.previous_line;
        }
        let is_well_before =
            |line: &Stamp| start.now.is_none_or(|now| now.at > line.at + USUAL_PREAMBLE);
        start.previous_line.filter(is_well_before)
    }
}

impl Judge {
    /// The time of the process's first line, as far as it is known.
    pub(crate) fn origin(&self) -> Option<Stamp> {
        self.process.origin
    }

    pub(crate) fn set_origin(&mut self, origin: Stamp) {
        self.process.origin = Some(origin);
        self.open
            .iter_mut()
            .filter(|load| load.has_boot)
            .for_each(|load| load.origin = Some(origin));
    }

    /// Whether the process is past its first lines, so that any `start` marker is another's.
    pub(crate) fn is_under_way(&self) -> bool {
        self.process.stage != Stage::Preamble
    }

    /// Notes when an uncaught error was logged. `now` is called only if the latest line may be part
    /// of one.
    pub(crate) fn time_a_death(&mut self, now: impl FnOnce() -> Option<Stamp>) {
        let death = &mut self.process.death;
        match self.process.causes.lines_since_death() {
            Some(0) => *death = UncaughtError { at: now(), ..UncaughtError::default() },
            Some(lines)
                if lines == death.message_lines + 1
                    && now()
                        .zip(death.at)
                        .is_none_or(|(now, died)| now.at < died.at + ONE_WRITE) =>
            {
                death.message_lines = lines;
            }
            _ => {}
        }
    }

    pub(super) fn early_line(&mut self, pattern: usize, seen: &TimedMarker<'_>) {
        // A server that fails before its `start` line shows a restart by nothing else.
        let has_died_early = !self.process.has_start_line()
            && self.open.iter().any(|load| load.lifecycle.is_failing());
        if has_died_early && !self.has_many_models() && self.pace == LogMode::Saved {
            self.restart(seen.previous_line, seen.now.filter(|now| !now.is_stale));
        }
        let early = &mut self.process.early;
        early.resize(early.len().max(pattern + 1), None);
        let &TimedMarker { now, previous_line, follows_unowned_lines, .. } = seen;
        // Each of the server's processes may print the same `early` line.
        let follows_unowned_lines = follows_unowned_lines
            || early[pattern].zip(now).is_some_and(|(known, now)| {
                known.follows_unowned_lines && now.at < known.at.at + USUAL_PREAMBLE
            });
        early[pattern] = now.map(|at| EarlyLine { previous_line, at, follows_unowned_lines });
    }

    pub(super) fn start_line(&mut self, pattern: usize, seen: &TimedMarker<'_>) {
        let (now, process) = (seen.now, &self.process);
        let start = StartLine { pattern, at: now.map(|now| now.at) };
        // Some loggers write each line twice.
        let is_repeat =
            |known: &StartLine| known.pattern == pattern && (known.at != start.at || now.is_none());
        let can_be_origin = |origin: Stamp| {
            now.is_some_and(|now| {
                origin.at < now.at + CLOCK_SLACK && now.at < origin.at + LONGEST_PREAMBLE
            })
        };
        let is_first = self.pace == LogMode::Saved && !process.has_start_line();
        let is_too_late = is_first && !process.origin.is_none_or(can_be_origin);
        let silence = process.silence_before(seen).filter(|_| is_first && !self.is_under_way());
        let is_well_after = silence.is_some_and(|silence| silence > USUAL_PREAMBLE);
        let has_ended =
            (is_first && process.has_late_line) || (is_well_after && process.has_died());
        if self.is_under_way() || process.starts.iter().any(is_repeat) || is_too_late || has_ended {
            let origin = process.first_early_line(now, LONGEST_PREAMBLE).or(now);
            let runs_up_to_it = is_too_late && silence.is_some() && !is_well_after;
            // Any uvicorn prints the same last lines, such as one that an entry point runs.
            let may_be_a_helpers = is_first
                && process.has_late_line
                && !process.prints_prefixes
                && !self.is_under_way();
            let may_be_its_own =
                runs_up_to_it || may_be_a_helpers || process.is_followed_by_unowned_lines(seen);
            self.restart(process.last_line(seen), origin);
            if may_be_its_own {
                self.process.preamble = Preamble::MayBeItsOwn;
            }
        } else if is_well_after {
            self.process.preamble = Preamble::MayBeAnothers;
        }
        self.process.early.clear();
        if !self.process.starts.contains(&start) {
            self.process.starts.push(start);
        }
        if !self.has_many_models() {
            self.open_logged(seen.marker.profile, now);
        }
    }

    /// The process is gone after `last_line`, and another began at `origin`.
    pub(super) fn restart(&mut self, last_line: Option<Stamp>, origin: Option<Stamp>) {
        let is_going_on = |load: &super::JudgedLoad| match load.lifecycle {
            Lifecycle::Ready { .. } => false,
            Lifecycle::Failing { .. } => self.has_many_models(),
            _ => load.ordinary_steps().is_some(),
        };
        let interrupts = self.process.has_start_line()
            && self.open.iter().any(is_going_on)
            && !self.process.has_died();
        for load in &mut self.open {
            if load.steps.is_some() && load.ordinary_steps().is_none() {
                load.doubt(Doubt::NoEnding);
            }
        }
        self.cut_off(last_line, "the server started again before it was ready");
        let mixing = self.process.mixing.next(interrupts, self.process.is_up(), self.last_load);
        self.process = Process::new(origin, mixing);
    }

    /// The log has ended, with a line of this time.
    pub(crate) fn log_ended(&mut self, last_line: Option<Stamp>) {
        let Some(profile) = self.profile.clone() else { return };
        let reason = match profile.loads {
            LoadPolicy::PerProcess => {
                format!("the log stops before a line that matches `{}`", profile.ready.example())
            }
            _ => "the log stops before the model is ready".into(),
        };
        self.cut_off(last_line, &reason);
    }

    /// Ends the loads that were read from the log, as it will say no more of them.
    fn cut_off(&mut self, last_line: Option<Stamp>, reason: &str) {
        // With a child process for each model, the last line's uptime may be another child's.
        let has_children =
            self.profile.as_ref().is_some_and(|profile| !profile.instance.is_empty());
        let last_line = last_line.filter(|line| !has_children || line.scale != Scale::Uptime);
        while let Some(place) = self.open.iter().position(|load| load.is_logged) {
            let is_loading = self.open[place].lifecycle == Lifecycle::Loading;
            if is_loading && self.was_loaded_long_ago(place) {
                let at = self.open[place].last_step;
                if !self.observe_ready(place, Observation::Ready, at, EventOrigin::Log) {
                    continue;
                }
            }
            self.doubt_if_forgotten(place, last_line);
            self.cut_off_load(place, last_line, reason);
        }
    }

    /// In a log that lacks the start of the process, the server may long have been up.
    fn was_loaded_long_ago(&self, place: usize) -> bool {
        let is_loaded = self.open[place].steps.as_ref().is_some_and(|steps| steps.is_complete());
        is_loaded && self.has_many_models() && !self.process.has_start_line()
    }

    fn doubt_if_forgotten(&mut self, place: usize, last_line: Option<Stamp>) {
        let is_serving = self.is_serving();
        let load = &mut self.open[place];
        if load.lifecycle.is_failing() || load.ordinary_steps().is_none() {
            return;
        }
        if self.process.mixing.follows_disorder {
            load.doubt(Doubt::StepsAfterReady);
        }
        let is_silent = |line: Stamp| line.at > load.start() + load.last_step + LONGEST_SILENCE;
        if is_serving && load.lifecycle == Lifecycle::Loading && last_line.is_some_and(is_silent) {
            load.doubt(Doubt::NoEnding);
        }
    }

    pub(super) fn cut_off_load(&mut self, place: usize, last_line: Option<Stamp>, reason: &str) {
        let cause = self.cause_of(&self.open[place]);
        let load = &mut self.open[place];
        let is_its_own_load = load.steps.is_some() && load.ordinary_steps().is_none();
        let mut reason =
            if is_its_own_load { "no line says that it ended" } else { reason }.to_owned();
        if let Some(steps) = &mut load.steps {
            // Any lines since the last marker may be the next process's.
            steps.go_to(load.last_step);
        }
        let has_died = load.has_boot && self.process.has_died();
        // Lines long after a death are those of whatever starts the server again.
        let is_well_before = |died: &Stamp| {
            has_died && last_line.is_some_and(|line| line.at > died.at + USUAL_PREAMBLE)
        };
        let last_line = self.process.death.at.filter(is_well_before).or(last_line);
        load.advance(last_line.filter(|_| !is_its_own_load));
        let at = load.now();
        if let Some(cause) = cause {
            if has_died && !load.lifecycle.is_failing() {
                let seemed_up = matches!(load.lifecycle, Lifecycle::Unconfirmed(_));
                self.observe(place, Observation::Failed(super::markers::error(&cause)), at);
                // The server may have died of its first request, and not of its start.
                if seemed_up && self.open[place].lifecycle.is_failing() {
                    self.open[place].doubt(Doubt::FailedAfterReady);
                }
                if self.process.death.message_lines > LAST_WORDS {
                    self.open[place].doubt(Doubt::MayHaveSurvived);
                }
            }
            reason = format!("{reason}; it had said: {cause}");
        }
        self.observe(place, Observation::CutOff(reason), at);
    }
}
