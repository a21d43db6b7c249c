//! What a server that is up can still say about its start: that it failed after all, or was not over.

use std::time::Duration;

use warmline::__private::timeline::Event;

use super::markers::error;
use super::process::{LONGEST_PREAMBLE, Stage};
use super::stamp::CLOCK_SLACK;
use super::{Doubt, Judge, LoadId, LogMode, Observation, Stamp, Update};
use crate::profile::{Marker, ProfileStep};

/// How many loads back a doubt can reach.
const MAX_DOUBTED: LoadId = 1000;

/// The signs that a process's lines are mixed with those of others.
#[derive(Debug, Default)]
pub(super) struct Mixing {
    /// The process's loads have higher numbers than this.
    last_load_before: LoadId,
    /// If the process began while others were starting, their loads have higher numbers than this.
    interrupted_after: Option<LoadId>,
    /// The first line of each `ready` pattern that the process has printed.
    ready_lines: Vec<ReadyLine>,
    /// The lines before this process made no sense, as in a log that is out of order.
    pub(super) follows_disorder: bool,
    /// A doubt that applies to all the process's loads.
    pub(super) doubt: Option<Doubt>,
}

#[derive(Debug)]
struct ReadyLine {
    pattern: usize,
    at: Option<Duration>,
}

impl Mixing {
    pub(super) fn after(last_load_before: LoadId) -> Self {
        Self { last_load_before, ..Self::default() }
    }

    /// The signs for the next process. With `interrupts`, this one was still starting when that
    /// began.
    pub(super) fn next(&self, interrupts: bool, was_up: bool, last_load: LoadId) -> Self {
        Self {
            interrupted_after: interrupts.then(|| self.first_suspect_after()),
            follows_disorder: self.doubt.is_some() || (self.follows_disorder && !was_up),
            ..Self::after(last_load)
        }
    }

    pub(super) fn has_interrupted(&self) -> bool {
        self.interrupted_after.is_some()
    }

    fn first_suspect_after(&self) -> LoadId {
        self.interrupted_after.unwrap_or(self.last_load_before)
    }
}

impl Judge {
    pub(super) fn marker_after_ready(&mut self, marker: &Marker<'_>, now: Option<Stamp>) {
        let profile = marker.profile;
        // A wake-up repeats the markers of a start.
        if self.read_own_load(marker, now) || self.open.iter().any(|load| load.steps.is_some()) {
            return;
        }
        if let Some(found) = marker.find(&profile.not_ready) {
            if let Some(place) = self.open.iter().position(|load| load.has_boot && load.is_logged) {
                let load = &self.open[place];
                let at = now
                    .map(|now| now.at.saturating_sub(load.start()))
                    .max(load.lifecycle.ready_at());
                let ending = error(&marker.reason(&found));
                self.observe(place, Observation::GaveUp(ending), at.unwrap_or_default());
            }
        } else if marker.matches(&profile.ready) {
            self.said_ready_late(now.map(|now| now.at).unwrap_or_default());
            self.count_ready_line(marker, now);
        } else if !self.may_be_a_users(marker) {
            self.step_after_ready(marker, now);
        }
    }

    fn step_after_ready(&mut self, marker: &Marker<'_>, now: Option<Stamp>) {
        if self.pace == LogMode::Saved {
            self.doubt_or_restart(marker, now);
        } else if marker.matches(&marker.profile.before_ready) && !self.process.has_announced {
            // The ready line that ended the start was another program's.
            self.doubt_process(Doubt::StepsAfterReady);
        }
    }

    fn doubt_or_restart(&mut self, marker: &Marker<'_>, now: Option<Stamp>) {
        let Stage::Up { since, .. } = self.process.stage else { return };
        let is_within = |limit| now.is_none_or(|now| now.at.abs_diff(since) <= limit);
        let required = || marker.profile.steps.iter().filter(|step| step.is_required());
        let begins_anew = required().next().is_some_and(|step| marker.matches(&step.begin));
        let ends_a_step = required().any(|step| marker.matches(&step.end));
        // Several API servers each run the last step, and the first has announced its own ready line.
        let is_a_siblings = |step: &ProfileStep| {
            let repeats_the_last = step.end.is_empty() && self.process.has_announced;
            !self.process.mixing.has_interrupted() && (repeats_the_last || is_within(CLOCK_SLACK))
        };
        let begins_a_step =
            required().any(|step| marker.matches(&step.begin) && !is_a_siblings(step));
        if is_within(LONGEST_PREAMBLE) && (begins_anew || ends_a_step || begins_a_step) {
            self.doubt_process(Doubt::StepsAfterReady);
        }
        if begins_anew {
            self.restart(None, now);
            if let Some(place) = self.open_logged(marker.profile, now) {
                self.open[place].doubt(Doubt::StepsAfterReady);
            }
            self.interpret(marker, now);
        }
    }

    /// A second ready line shows that the start which this one seemed to replace went on.
    pub(super) fn count_ready_line(&mut self, marker: &Marker<'_>, now: Option<Stamp>) {
        let Some(found) = marker.find(&marker.profile.ready) else { return };
        let mixing = &mut self.process.mixing;
        let at = now.filter(|now| !now.is_stale).map(|now| now.at);
        match mixing.ready_lines.iter().find(|line| line.pattern == found.index) {
            None => mixing.ready_lines.push(ReadyLine { pattern: found.index, at }),
            // Some loggers write each line twice.
            Some(first) if at.is_some() && first.at == at => {}
            Some(_) if mixing.has_interrupted() => self.doubt_process(Doubt::Overlap),
            Some(_) => {}
        }
    }

    /// Marks the loads of this process and of those that it interrupted, closed though they are.
    pub(super) fn doubt_process(&mut self, doubt: Doubt) {
        let mixing = &mut self.process.mixing;
        if mixing.doubt.is_some() {
            return;
        }
        let first =
            mixing.first_suspect_after().max(self.last_load.saturating_sub(MAX_DOUBTED)) + 1;
        let update = |load| Update::Event { load, event: Event::Doubt(doubt.to_string()) };
        self.updates.extend((first..=self.last_load).map(update));
        mixing.doubt = Some(doubt);
    }
}
