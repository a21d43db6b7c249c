//! What a pod's logs say of its containers' attempts.

use std::collections::HashMap;

use warmline::__private::report::{Load, Span};
use warmline::__private::timeline::Outcome;

use super::{Container, Time};
use crate::logs::missed_marker;

/// A report has microseconds, and dates its load in milliseconds.
const PRECISION: f64 = 0.002;

/// A pod's logs, by the container's name and the number of its restarts before the attempt.
#[derive(Clone, Debug, Default)]
pub(in crate::pod) struct PodLogs(HashMap<(String, i32), ContainerLog>);

#[derive(Clone, Debug, Default)]
pub(in crate::pod) struct ContainerLog {
    /// One for each model that the server loaded as it started.
    pub(in crate::pod) loads: Vec<Load>,
    pub(in crate::pod) source: LoadSource,
    /// The time of the first line, by the runtime's clock.
    pub(in crate::pod) first_line: Option<Time>,
    /// Why the attempt died, by its last lines.
    pub(in crate::pod) cause: Option<String>,
    /// Why the log could not be read.
    pub(in crate::pod) problem: Option<String>,
}

/// What the loads of a log come from.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(in crate::pod) enum LoadSource {
    #[default]
    Unrecognised,
    Profile,
    /// The report lines of `warmline run`.
    Run {
        exports_spans: bool,
    },
}

impl PodLogs {
    pub(in crate::pod) fn last(&self, container: &Container) -> Option<&ContainerLog> {
        self.0.get(&(container.name.clone(), container.restarts))
    }

    /// The log of the attempt before the last.
    pub(in crate::pod) fn previous(&self, container: &Container) -> Option<&ContainerLog> {
        self.0.get(&(container.name.clone(), container.restarts.checked_sub(1)?))
    }

    /// Whether the logs of `container` are those of a server that we know.
    pub(in crate::pod) fn recognise(&self, container: &Container) -> bool {
        self.last(container)
            .into_iter()
            .chain(self.previous(container))
            .any(ContainerLog::is_recognised)
    }

    pub(in crate::pod) fn add(&mut self, container: &str, restarts: i32, log: ContainerLog) {
        self.0.entry((container.into(), restarts)).or_default().update(log);
    }
}

impl ContainerLog {
    /// Takes a newer reading of the same log, unless that has lost its first lines, or all.
    pub(in crate::pod) fn update(&mut self, newer: Self) {
        let begins = |log: &Self| log.first_line.unwrap_or(Time::INFINITY);
        if begins(&newer) <= begins(self) {
            *self = newer;
        }
    }

    pub(in crate::pod) fn is_recognised(&self) -> bool {
        self.source != LoadSource::Unrecognised
    }

    pub(in crate::pod) fn is_loading(&self) -> bool {
        self.loads.iter().any(|load| load.outcome == Outcome::Incomplete)
    }

    /// When the server said that it was ready.
    pub(in crate::pod) fn ready_at(&self) -> Option<Time> {
        let said_so =
            |load: &Load| load.outcome == Outcome::Ok && missed_marker(load) != Some("ready");
        if self.loads.iter().all(said_so) { self.end() } else { None }
    }

    /// The time of the last line that belongs to the start.
    pub(in crate::pod) fn end(&self) -> Option<Time> {
        let end = |load: &Load| Some(Self::start_of(load)? + load.seconds?);
        self.loads.iter().filter_map(end).reduce(f64::max)
    }

    pub(in crate::pod) fn start_of(load: &Load) -> Option<Time> {
        Some(load.date()?.as_duration().as_secs_f64())
    }

    /// The name of the innermost step at `time`. What the log leaves unfinished goes on for ever.
    pub(in crate::pod) fn step_at(&self, time: Time) -> Option<&str> {
        let mut steps = Vec::new();
        for load in &self.loads {
            let offset = time - Self::start_of(load)?;
            let covers = |span: &&Span| Self::covers(load, span, offset);
            steps.extend(load.spans.iter().filter(|span| !span.is_root()).filter(covers));
        }
        let innermost = steps
            .into_iter()
            .max_by(|a, b| a.start.unwrap_or(0.0).total_cmp(&b.start.unwrap_or(0.0)));
        innermost.map(|span| span.name.as_str())
    }

    /// Whether `span` was under way this many seconds into `load`.
    pub(in crate::pod) fn covers(load: &Load, span: &Span, offset: f64) -> bool {
        let Some((start, seconds)) = span.start.zip(span.seconds) else { return false };
        start <= offset && (offset <= start + seconds || Self::leaves_open(load, span))
    }

    pub(in crate::pod) fn leaves_open(load: &Load, span: &Span) -> bool {
        let end = span.start.zip(span.seconds).map(|(start, seconds)| start + seconds + PRECISION);
        matches!(span.outcome, Outcome::Incomplete | Outcome::Cancelled) && end >= load.seconds
    }

    /// The error that ended the start, if the server declared one.
    pub(in crate::pod) fn error(&self) -> Option<&str> {
        let failed = self.loads.iter().find(|load| load.outcome.failed())?;
        failed.failure.as_ref()?.reason.as_deref()
    }
}
