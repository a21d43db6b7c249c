//! The pods, services and units whose lines are in one file.

use std::sync::Arc;

use crate::judge::Judge;
use crate::logs::clock::Calendar;
use crate::logs::envelope::Line;
use crate::logs::live_log::LiveLog;
use crate::profile::{Candidates, Profile};

pub(super) const MAX_SOURCES: usize = 200;
const MAX_NAME_BYTES: usize = 512;

#[derive(Debug, Default)]
pub(super) struct Sources {
    pub(super) all: Vec<LogSource>,
    /// The latest line's source, which is most likely the next one's too.
    last: usize,
    pub(super) has_overflowed: bool,
}

#[derive(Debug)]
pub(super) struct LogSource {
    /// The index in [`Sources::all`].
    pub(super) number: usize,
    pub(super) name: Vec<u8>,
    /// One for each server that wrote to this stream. Each reads all the stream's lines.
    pub(super) servers: Vec<Server>,
}

#[derive(Debug)]
pub(super) struct Server {
    pub(super) live_log: LiveLog,
    pub(super) judge: Judge,
}

impl Server {
    fn new(calendar: &Calendar) -> Self {
        Self { live_log: LiveLog::new(calendar.clone()), judge: Judge::default() }
    }
}

impl LogSource {
    pub(super) fn read(&mut self, line: &Line<'_>, among: &Candidates, calendar: &Calendar) {
        let first = &self.servers[0].judge;
        let may_run_no_other =
            first.is_sure_of_profile() && first.profile().is_some_and(|it| it.stands_alone);
        let is_known = |profile: &Arc<Profile>| {
            self.servers
                .iter()
                .any(|it| it.judge.profile().is_some_and(|own| Arc::ptr_eq(own, profile)))
        };
        if may_run_no_other
            && !line.continues_a_record
            && let Some(profile) =
                among.starts_alone(line.text).filter(|profile| !is_known(profile))
        {
            let Server { live_log, judge } = self.servers.push_mut(Server::new(calendar));
            live_log.read_by(profile, judge);
        }
        for Server { live_log, judge } in &mut self.servers {
            live_log.read(line, among, judge);
        }
    }

    fn is_named(&self, name: &[u8]) -> bool {
        // With AVX-512, glibc's `memcmp` of two empty slices took a fifth of a plain log's time.
        if name.is_empty() { self.name.is_empty() } else { self.name == name }
    }
}

impl Sources {
    pub(super) fn get(&mut self, name: &[u8], calendar: &Calendar) -> Option<&mut LogSource> {
        let name = &name[..name.len().min(MAX_NAME_BYTES)];
        if self.all.get(self.last).is_none_or(|last| !last.is_named(name)) {
            self.last = match self.all.iter().position(|known| known.is_named(name)) {
                Some(number) => number,
                None => self.admit(name, calendar)?,
            };
        }
        Some(&mut self.all[self.last])
    }

    fn admit(&mut self, name: &[u8], calendar: &Calendar) -> Option<usize> {
        let source =
            |number| LogSource { number, name: name.into(), servers: vec![Server::new(calendar)] };
        if self.all.len() < MAX_SOURCES {
            self.all.push(source(self.all.len()));
            return Some(self.all.len() - 1);
        }
        // A whole journal has any number of units that are not model servers.
        let stranger =
            self.all.iter().rposition(|known| known.servers[0].judge.profile().is_none());
        self.has_overflowed |= stranger.is_none();
        self.all[stranger?] = source(stranger?);
        stranger
    }
}
