//! The loads in a saved log, which may mix the lines of many pods and many restarts.

#[cfg(test)]
mod damage;
mod draft;
mod history;
mod init_container;
#[cfg(all(test, unix))]
mod same_as_live;
mod sources;

use std::io::{self, ErrorKind, Read};
use std::time::{Duration, Instant};

use warmline::__private::report::Load;
use warmline::__private::timeline::Attribute;

use super::clock::Calendar;
use super::envelope::Line;
use super::forms::{Form, Unpacker};
use super::text;
use crate::judge::MAX_OPEN_LOADS;
use crate::profile::Candidates;
use history::SavedLoads;
use sources::{MAX_SOURCES, Server, Sources};

pub(crate) use draft::{RESOLUTION, SOURCE};

/// The attribute of a load that says how its log was read.
const FORM: &str = "form";
const CHUNK_BYTES: usize = 128 << 10;

#[derive(Debug, Default)]
pub(crate) struct LogContents {
    /// In the order that they began.
    pub(crate) loads: Vec<Load>,
    /// The profiles that recognised some line.
    pub(crate) servers: Vec<String>,
    /// What was left out to bound memory, or could not be read.
    pub(crate) warnings: Vec<String>,
}

/// Reads a log to its end.
pub(crate) fn read(file: impl Read, candidates: &Candidates) -> io::Result<LogContents> {
    follow(file, candidates, None, &mut |_| {})
}

/// As [`read`]. When `file` pauses with `WouldBlock` and more loads are over, `on_pause` gets all that are.
pub(crate) fn follow(
    mut file: impl Read,
    candidates: &Candidates,
    form: Option<Form>,
    on_pause: &mut dyn FnMut(&[Load]),
) -> io::Result<LogContents> {
    let mut log = SavedLog::new(candidates);
    let head = text::head(&mut file)?;
    let mut unpacker = Unpacker::for_file(&head, form, candidates, &log.calendar)?;
    let mut file = head.chain(file);
    let (mut warnings, mut shown) = (Vec::new(), 0);
    let (mut last_time, mut last_time_read) = (None, Instant::now());
    let mut buffer = vec![0; CHUNK_BYTES];
    loop {
        match file.read(&mut buffer).map_err(|error| (error.kind(), error)) {
            Ok(0) => break,
            Ok(count) => {
                unpacker.push(&buffer[..count], &mut |line| log.line(&line))?;
                let now = log.latest_time();
                if std::mem::replace(&mut last_time, now) != now {
                    last_time_read = Instant::now();
                }
            }
            Err((ErrorKind::WouldBlock, _)) => {
                log.waited(last_time_read.elapsed());
                if std::mem::replace(&mut shown, log.history.changes) < shown {
                    let mut loads = init_container::joined(log.history.finished());
                    // Its server's start may be still to come.
                    loads.retain(|load| !init_container::is_init(load));
                    name_form(&mut loads, unpacker.form(), form.is_none());
                    on_pause(&loads);
                }
            }
            Err((ErrorKind::Interrupted, _)) => {}
            // A log that was copied while it was being compressed still has its start.
            Err((ErrorKind::UnexpectedEof, _)) => {
                warnings.push("the compressed file is cut short; read as far as it goes".into());
                break;
            }
            Err((_, error)) => return Err(error),
        }
    }
    unpacker.finish(candidates, &log.calendar.clone(), &mut |line| log.line(&line))?;
    let mut findings = log.finish(warnings);
    name_form(&mut findings.loads, unpacker.form(), form.is_none());
    Ok(findings)
}

fn name_form(loads: &mut [Load], form: Form, is_guessed: bool) {
    let name = form.name();
    for load in loads {
        if let Some(root) = load.spans.first_mut() {
            root.attributes.set(FORM, Attribute::Text(name.clone()));
        }
        if is_guessed && form != Form::Lines {
            load.notes.push(format!(
                "The log's form was taken to be {name}; `warmline report --form` names another."
            ));
        }
    }
}

struct SavedLog<'a> {
    candidates: &'a Candidates,
    calendar: Calendar,
    sources: Sources,
    history: SavedLoads,
}

impl<'a> SavedLog<'a> {
    fn new(candidates: &'a Candidates) -> Self {
        Self {
            candidates,
            calendar: Calendar::of_process(),
            sources: Sources::default(),
            history: SavedLoads::default(),
        }
    }

    fn line(&mut self, line: &Line<'_>) {
        let Some(source) = self.sources.get(line.source, &self.calendar) else { return };
        source.read(line, self.candidates, &self.calendar);
        self.history.follow(source, &self.calendar);
    }

    fn latest_time(&mut self) -> Option<Duration> {
        let servers = self.sources.all.iter_mut().flat_map(|source| &mut source.servers);
        servers.filter_map(|server| server.live_log.now()).map(|now| now.at).max()
    }

    /// A log that is being followed has had no line for this long.
    fn waited(&mut self, silence: Duration) {
        for source in &mut self.sources.all {
            for server in &mut source.servers {
                if let Some(last_line) = server.live_log.now() {
                    server.judge.tick(last_line.at + silence);
                }
            }
            self.history.follow(source, &self.calendar);
        }
    }

    fn finish(mut self, warnings: Vec<String>) -> LogContents {
        let mut findings = LogContents { warnings, ..LogContents::default() };
        for source in &mut self.sources.all {
            for Server { live_log, judge } in &mut source.servers {
                findings.servers.extend(judge.profile().map(|profile| profile.name.clone()));
                live_log.finish(judge);
                if judge.has_overflowed() {
                    findings.warnings.push(format!(
                        "of the models that load at once, only {MAX_OPEN_LOADS} were read"
                    ));
                }
            }
            self.history.follow(source, &self.calendar);
        }
        if self.sources.has_overflowed {
            findings
                .warnings
                .push(format!("only the first {MAX_SOURCES} pods or services were read"));
        }
        if self.history.dropped > 0 {
            findings
                .warnings
                .push(format!("the {} oldest loads are left out", self.history.dropped));
        }
        findings.loads = init_container::joined(self.history.finished());
        findings
    }
}
