//! The child's ordinary log, timed as it arrives.

use std::sync::Arc;
use std::time::Duration;

use super::Loads;
use crate::cause::ProcessExit;
use crate::logs::clock::Calendar;
use crate::logs::envelope::{self, Line, Time};
use crate::logs::live_log::LiveLog;
use crate::profile::{Candidates, Profile};

/// After this many lines with no load open and no profile recognised, the log is no longer read.
const MAX_UNRECOGNISED_LINES: usize = 20_000;
/// A server's first lines can come this long after its probe's first answer. Later ones may be a user's.
const LAST_CHANCE: Duration = Duration::from_secs(1);

pub(super) struct ChildLog {
    live_log: LiveLog,
    profiles: Candidates,
    unrecognised_lines: usize,
}

/// Which lines of the child's output can matter, beside those with our tags.
#[derive(Clone, Debug)]
pub(crate) enum WantedLines {
    EveryLine,
    /// The lines that can begin a load in a running server.
    MarkersOf(Arc<Profile>),
    Nothing,
}

impl Loads {
    pub(in crate::supervisor) fn read_log_by(&mut self, profiles: Candidates) {
        let mut live_log = LiveLog::new(Calendar::of_process());
        if let Candidates::Chosen(profile) = &profiles {
            live_log.read_by(profile.clone(), &mut self.judge);
            self.judge.expect_a_load();
        }
        self.log = Some(ChildLog { live_log, profiles, unrecognised_lines: 0 });
        self.follow_judge();
    }

    pub(crate) fn interest(&self) -> WantedLines {
        let Some(log) = &self.log else { return WantedLines::Nothing };
        match self.judge.profile() {
            _ if !self.open.is_empty() => WantedLines::EveryLine,
            Some(profile) if self.judge.has_started() => WantedLines::MarkersOf(profile.clone()),
            None if log.unrecognised_lines > MAX_UNRECOGNISED_LINES => WantedLines::Nothing,
            _ => WantedLines::EveryLine,
        }
    }

    pub(crate) fn log_line(&mut self, text: &[u8]) {
        let now = self.uptime(self.now());
        let is_recognised = |log: &ChildLog| log.profiles.recognise(text).is_some();
        if self.first.is_none()
            && self.judge.profile().is_none()
            && self.log.as_ref().is_some_and(is_recognised)
        {
            self.look_for_clients();
        }
        let Some(log) = &mut self.log else { return };
        if self.judge.profile().is_none() && self.open.is_empty() {
            log.unrecognised_lines += 1;
            if self.judge.up_since().is_some_and(|since| now > since + LAST_CHANCE) {
                self.judge.distrust_log();
            }
        }
        let line = Line { text, time: Some(Time::Seen(now)), ..Line::default() };
        envelope::open(line, &mut |line| log.live_log.read(&line, &log.profiles, &mut self.judge));
        self.follow_judge();
    }

    /// The cause of the child's death, as its output gives it.
    pub(crate) fn cause(&self, death: ProcessExit, quotes_last_lines: bool) -> Option<String> {
        self.judge.explain(death, quotes_last_lines)
    }
}
