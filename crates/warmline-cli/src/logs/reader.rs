//! One server's lines, as timed markers for the judge. It only reports, and knows no server.

use std::sync::Arc;

use super::clock::{Calendar, LogClock, in_year_of, is_stopgap};
use super::envelope::{Line, Time};
use super::unowned::UnownedLines;
use crate::judge::{Judge, Stamp, StampAuthor, TimedMarker};
use crate::profile::{LoadPolicy, Marker, Profile};

#[derive(Debug)]
pub(super) struct MarkerReader {
    pub(super) profile: Arc<Profile>,
    clock: LogClock,
    unowned: UnownedLines,
}

impl MarkerReader {
    pub(super) fn new(profile: Arc<Profile>, calendar: Calendar) -> Self {
        let clock = LogClock::new(calendar, &profile.prefix);
        Self { profile, clock, unowned: UnownedLines::default() }
    }

    /// The time of the latest line that has one.
    pub(super) fn now(&mut self) -> Option<Stamp> {
        self.clock.now()
    }

    pub(super) fn read(&mut self, line: &Line<'_>, judge: &mut Judge) {
        let Self { profile, clock, unowned } = self;
        // Only a wrapper times an entry point's lines, and a load on demand has none.
        let wrappers_time = match line.time {
            Some(Time::Written(time)) if profile.loads != LoadPolicy::OnDemand => Some(time),
            _ => None,
        };
        if let Some(time) = wrappers_time {
            unowned.pass(time, profile.own_lines.passes(line.text), &clock.calendar);
        }
        // Nearly all of a long log is here, where few lines matter.
        let is_idle = judge.is_idle();
        if is_idle && !profile.after_ready.passes(line.text) {
            return;
        }
        let marker = Marker::new(line.text, profile, judge.is_serving());
        // The later lines of one record may be a prompt's, which can imitate any prefix.
        if !marker.is_listed() || (line.continues_a_record && judge.is_serving()) {
            if !is_idle {
                pass(line, clock, judge);
                if marker.may_begin_an_error() || !judge.can_skip_text() {
                    judge.text(line.text);
                    judge.time_a_death(|| clock.now());
                }
            }
            return;
        }
        if marker.matches(&profile.ignore) {
            return;
        }
        if let Some(time) = wrappers_time {
            unowned.pass(time, true, &clock.calendar);
        }
        // Each instance has an uptime of its own, so no line can take another's time.
        let has_instances = !profile.instance.is_empty();
        if is_idle || has_instances {
            clock.reset();
        }
        if has_instances && line.time.is_some() {
            clock.keep_to(StampAuthor::Wrapper);
        }
        let is_start = marker.matches(&profile.start);
        let may_be_first = is_start || marker.matches(&profile.early);
        let previous_line = may_be_first.then(|| clock.now()).flatten();
        let follows_unowned_lines = may_be_first
            && wrappers_time.is_some_and(|time| unowned.lead_up_to(time, &clock.calendar));
        if is_start && judge.is_under_way() && !has_instances {
            clock.reset();
        }
        pass(line, clock, judge);
        let now = clock.now();
        if let Some(now) = now {
            better_origin(now, is_start, judge);
        }
        judge.marker(&TimedMarker { marker, now, previous_line, follows_unowned_lines });
        judge.time_a_death(|| now);
        if let Some(now) = now {
            better_origin(now, false, judge);
            if judge.is_under_way() {
                clock.keep_to(now.writer);
            }
        }
    }
}

/// Gives the clock a line. The first that has a time is the process's origin.
fn pass(line: &Line<'_>, clock: &mut LogClock, judge: &mut Judge) {
    clock.pass(line);
    let origin = judge.origin();
    // A wrapper's time gives way to the server's if it is coarse, or on some lines only.
    let is_weak = |origin: Stamp| {
        is_stopgap(origin) || (origin.writer == StampAuthor::Wrapper && line.time.is_none())
    };
    let may_be_bettered = origin.is_some_and(is_weak) && !judge.is_under_way();
    if (origin.is_none() || may_be_bettered)
        && let Some(now) = clock.now().filter(|now| !now.is_stale || origin.is_some())
        && (origin.is_none() || !is_weak(now))
    {
        judge.set_origin(now);
    }
}

/// Corrects the process's origin by a marker's time. With `may_restart`, the marker may be the next
/// process's.
fn better_origin(now: Stamp, may_restart: bool, judge: &mut Judge) {
    let Some(origin) = judge.origin().filter(|_| !now.is_stale) else { return };
    if now.writer != origin.writer && !judge.is_under_way() && !may_restart {
        // The origin was another program's line, as it is not on the clock that the server's are.
        judge.set_origin(now);
    } else if let Some(origin) = in_year_of(origin, now) {
        judge.set_origin(origin);
    }
}
