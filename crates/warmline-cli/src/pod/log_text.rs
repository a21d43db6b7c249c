//! From the text that the kubelet serves, with a timestamp before each line, to a [`ContainerLog`].

use warmline::__private::report::Load;

use super::log_reader::LogRef;
use super::record::{ContainerExit, ContainerLog, ContainerRole, LoadSource, ROUNDING, Time};
use crate::cause::{self, ProcessExit};
use crate::logs;
use crate::profile::Candidates;
use crate::report_lines::Reported;

pub(super) fn read(text: &[u8], candidates: &Candidates, attempt: LogRef<'_>) -> ContainerLog {
    let LogRef { pod, container, exit, .. } = attempt;
    let ready = pod.ready_since().unwrap_or(Time::INFINITY);
    let Some(first_line) = first_time(text) else {
        // The kubelet may answer 200 with `unable to retrieve container logs for …`.
        let problem = (!text.is_empty()).then(|| "the node no longer has it".into());
        return ContainerLog { problem, ..ContainerLog::default() };
    };
    if exit.is_some_and(|exit| first_line > exit.at + ROUNDING) {
        let problem = "the container has been restarted again since".into();
        return ContainerLog { problem: Some(problem), ..ContainerLog::default() };
    }
    let (mut reported, mut own_text) = (Reported::default(), Vec::new());
    for line in lines(text) {
        match stamped(line).filter(|(_, rest)| Reported::is_line(rest)) {
            Some((_, rest)) => reported.add(rest),
            None => own_text.extend_from_slice(line),
        }
    }

    let mut log = ContainerLog { first_line: Some(first_line), ..ContainerLog::default() };
    let began_in_time = |load: &Load| ContainerLog::start_of(load) <= Some(ready + ROUNDING);
    if reported.loads.iter().any(began_in_time) {
        log.source = LoadSource::Run { exports_spans: reported.is_exported };
        log.loads = reported.loads;
    } else {
        match logs::read(&own_text[..], candidates) {
            Ok(reading) if reading.servers.is_empty() => {}
            Ok(reading) => (log.source, log.loads) = (LoadSource::Profile, reading.loads),
            Err(error) => log.problem = Some(error.to_string()),
        }
    }
    // A model that a server loads on demand, or again, is no part of its start.
    log.loads.retain(|load| container.role == ContainerRole::Init || !load.is_reload());
    if log.loads.iter().any(began_in_time) {
        log.loads.retain(began_in_time);
    }
    if !container.has_completed() {
        log.cause = exit.and_then(|exit| cause::of_log(&own_text, death(exit)));
    }
    log
}

fn death(exit: &ContainerExit) -> ProcessExit {
    match exit.code {
        0 => ProcessExit::Succeeded,
        _ if exit.was_signalled() => ProcessExit::Killed,
        _ => ProcessExit::Failed,
    }
}

pub(super) fn first_time(text: &[u8]) -> Option<Time> {
    Some(stamped(lines(text).next()?)?.0)
}

/// The time of the last line that has one.
pub(super) fn last_time(text: &[u8]) -> Option<Time> {
    lines(text).rev().find_map(|line| Some(stamped(line)?.0))
}

fn lines(text: &[u8]) -> impl DoubleEndedIterator<Item = &[u8]> {
    text.split_inclusive(|&byte| byte == b'\n')
}

/// A line's time, and what follows it.
fn stamped(line: &[u8]) -> Option<(Time, &[u8])> {
    let space = memchr::memchr(b' ', line)?;
    let time: jiff::Timestamp = str::from_utf8(&line[..space]).ok()?.parse().ok()?;
    Some((time.as_duration().as_secs_f64(), &line[space + 1..]))
}
