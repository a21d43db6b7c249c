//! Lines that don't look like the server's own. Between two of its processes, they may be the last
//! words of the one or the entry point of the other.

use std::time::Duration;

use super::clock::Calendar;
use crate::judge::USUAL_PREAMBLE;

/// How long a server may log before its `start` line.
const LONGEST_IMPORTS: Duration = Duration::from_secs(600);

#[derive(Debug, Default)]
pub(super) struct UnownedLines {
    /// The wrapper's time on the first unowned line since the server's latest, or else empty.
    since: Vec<u8>,
    /// When the server next logged, after the latest stretch of unowned lines that outlasted a
    /// usual preamble.
    long_stretch_ended: Option<Duration>,
}

impl UnownedLines {
    pub(super) fn pass(&mut self, time: &[u8], is_own: bool, calendar: &Calendar) {
        if !is_own && self.since.is_empty() {
            self.since.extend_from_slice(time);
        } else if is_own && !self.since.is_empty() {
            if let Some(first) = calendar.wrapper_stamp(&self.since, None)
                && let Some(now) = calendar.wrapper_stamp(time, None)
                && now.at > first.at + USUAL_PREAMBLE
            {
                self.long_stretch_ended = Some(now.at);
            }
            self.since.clear();
        }
    }

    /// Whether a long stretch of unowned lines leads up to the line at `time`. Each stretch counts
    /// once.
    pub(super) fn lead_up_to(&mut self, time: &[u8], calendar: &Calendar) -> bool {
        self.long_stretch_ended.take().is_some_and(|ended| {
            calendar.wrapper_stamp(time, None).is_some_and(|now| now.at < ended + LONGEST_IMPORTS)
        })
    }
}
