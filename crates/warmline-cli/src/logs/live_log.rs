//! Follows one stream of lines, first to learn which server it is from.

use std::collections::VecDeque;
use std::sync::Arc;
use std::time::Duration;

use super::clock::Calendar;
use super::envelope::{Line, Time};
use super::reader::MarkerReader;
use crate::judge::{Judge, Stamp};
use crate::profile::{Candidates, Profile};

/// More text than this before a server's first line is no part of its start.
const MAX_BACKLOG_BYTES: usize = 64 << 10;
/// What keeping a line costs beside its text.
const OVERHEAD_BYTES: usize = 128;

#[derive(Debug)]
pub(crate) struct LiveLog {
    calendar: Calendar,
    reader: Option<MarkerReader>,
    /// The latest lines from before the server was certain, to be read again by its profile.
    backlog: VecDeque<SavedLine>,
    backlog_bytes: usize,
}

#[derive(Debug)]
struct SavedLine {
    text: Vec<u8>,
    written: Option<Vec<u8>>,
    seen: Option<Duration>,
}

impl SavedLine {
    fn bytes(&self) -> usize {
        self.text.len() + self.written.as_ref().map_or(0, Vec::len) + OVERHEAD_BYTES
    }
}

impl LiveLog {
    pub(crate) fn new(calendar: Calendar) -> Self {
        Self { calendar, reader: None, backlog: VecDeque::new(), backlog_bytes: 0 }
    }

    pub(crate) fn read(&mut self, line: &Line<'_>, among: &Candidates, judge: &mut Judge) {
        let recognised = match &mut self.reader {
            Some(reader) if judge.is_sure_of_profile() => return reader.read(line, judge),
            Some(reader) => {
                among.recognise_instead(&reader.profile, judge.has_seen_start_line(), line.text)
            }
            None => among.recognise(line.text),
        };
        let is_live = matches!(line.time, Some(Time::Seen(_)));
        // A server that we run may copy its model with the init container's code.
        if let Some(profile) = recognised.filter(|profile| !(profile.init && is_live)) {
            self.read_by(profile, judge);
        }
        let loads = judge.loads_so_far();
        match &mut self.reader {
            Some(reader) => reader.read(line, judge),
            None if is_live => judge.text(line.text),
            None => {}
        }
        // The lines of an init container's load are no part of its server's.
        if judge.loads_so_far() == loads {
            self.keep(line);
        } else {
            (self.backlog, self.backlog_bytes) = (VecDeque::new(), 0);
        }
    }

    /// Reads the lines by this profile, from the earliest that are kept.
    pub(crate) fn read_by(&mut self, profile: Arc<Profile>, judge: &mut Judge) {
        if self.reader.is_some() {
            self.finish(judge);
        }
        judge.read_by(profile.clone());
        let reader = self.reader.insert(MarkerReader::new(profile, self.calendar.clone()));
        for SavedLine { text, written, seen } in &self.backlog {
            let time = written.as_deref().map(Time::Written).or(seen.map(Time::Seen));
            reader.read(&Line { text, time, ..Line::default() }, judge);
        }
    }

    /// The time of the latest line that has one.
    pub(super) fn now(&mut self) -> Option<Stamp> {
        self.reader.as_mut()?.now()
    }

    /// The stream has ended.
    pub(super) fn finish(&mut self, judge: &mut Judge) {
        judge.log_ended(self.now());
    }

    fn keep(&mut self, line: &Line<'_>) {
        let mut saved = SavedLine { text: line.text.into(), written: None, seen: None };
        match line.time {
            Some(Time::Written(text)) => saved.written = Some(text.into()),
            Some(Time::Seen(at)) => saved.seen = Some(at),
            None => {}
        }
        self.backlog_bytes += saved.bytes();
        self.backlog.push_back(saved);
        while self.backlog_bytes > MAX_BACKLOG_BYTES
            && let Some(oldest) = self.backlog.pop_front()
        {
            self.backlog_bytes -= oldest.bytes();
        }
    }
}
