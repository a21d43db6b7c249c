//! One start, as far as advice needs it.

use warmline::__private::report::Load;
use warmline::__private::timeline::Outcome;

use super::workload::Workload;
use crate::pod::{BATCH, KILLED_ATTEMPT, POD_UID, RESTART, container_seconds};
use crate::report_lines::is_recovered;

pub(super) const COMPILE: &str = "compile";
/// A start that spent this share of its time on compiling is cold, whatever else it had cached.
pub(super) const COMPILING_WHEN_COLD: f64 = 0.1;

#[derive(Clone, Debug)]
pub(super) struct MeasuredStart {
    pub(super) model: String,
    pub(super) outcome: Outcome,
    pub(super) cache: String,
    pub(super) trace_id: Option<String>,
    pub(super) kind: StartKind,
    /// The time from the start of the server's container.
    pub(super) seconds: Option<f64>,
    /// The time before that container, if it is known, less earlier attempts that died.
    pub(super) wait: Option<f64>,
    pub(super) workload: Option<Workload>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum StartKind {
    Process,
    /// Measured from its pod's creation.
    Pod,
    /// A reload or a wake-up, which no probe waits for.
    Reload,
    Doubtful,
    /// The start hung, is still going, or has a cut log. Nothing says how much longer it needed.
    LowerBound,
    /// A pod that runs to its end, and loads no model.
    Batch,
}

/// What a report or the watcher's gauges say of a pod's start, beside its total.
#[derive(Clone, Copy, Debug, Default)]
pub(super) struct PodTimes {
    /// The server's last attempt.
    pub(super) container: Option<f64>,
    pub(super) restart: Option<f64>,
    /// An earlier attempt that its probe killed.
    pub(super) killed_attempt: Option<f64>,
}

impl MeasuredStart {
    pub(super) fn all_in(load: Load) -> Vec<Self> {
        let root = load.attributes();
        let parts = PodTimes {
            container: container_seconds(&load),
            restart: load.seconds_in(RESTART),
            killed_attempt: root.and_then(|root| root.number(KILLED_ATTEMPT)),
        };
        let kind = if !load.doubtful.is_empty() {
            StartKind::Doubtful
        } else if load.is_reload() {
            StartKind::Reload
        } else if root.is_some_and(|root| root.flag(BATCH)) {
            StartKind::Batch
        } else if root.is_some_and(|root| root.text(POD_UID).is_some()) {
            StartKind::Pod
        } else if is_lower_bound(&load) {
            StartKind::LowerBound
        } else {
            StartKind::Process
        };
        let workload = root.and_then(Workload::of_pod);
        let cache = if has_compiled(&load) { "miss".into() } else { load.cache };
        let Load { model, outcome, trace_id, seconds, .. } = load;
        Self { model, outcome, cache, trace_id, kind, seconds, wait: None, workload }.divide(parts)
    }

    /// Divides a total into the container's time and the wait for it. An attempt that was killed
    /// is a start of its own, as the probe has to outlast it too.
    pub(super) fn divide(mut self, parts: PodTimes) -> Vec<Self> {
        if let Some((total, container)) = self.seconds.zip(parts.container) {
            self.wait = Some((total - container - parts.restart.unwrap_or(0.0)).max(0.0));
        }
        if parts.container.is_some() || self.kind == StartKind::Pod {
            self.seconds = parts.container;
        }
        let mut starts = Vec::new();
        if self.kind == StartKind::Pod && parts.killed_attempt.is_some() {
            starts.push(Self {
                outcome: Outcome::Cancelled,
                trace_id: self.trace_id.as_ref().map(|id| format!("{id} killed")),
                seconds: parts.killed_attempt,
                ..self.clone()
            });
        }
        // Of a pod that never got there, only a probe's kill tells that it was short of time.
        let is_unfinished = matches!(self.outcome, Outcome::Cancelled | Outcome::Incomplete);
        if self.kind == StartKind::Pod && is_unfinished && self.seconds.is_some() {
            self.kind = StartKind::LowerBound;
            if !starts.is_empty() {
                return starts;
            }
        }
        starts.push(self);
        starts
    }
}

/// A start that the next process found in its report was killed, like one that is `cancelled`.
fn is_lower_bound(load: &Load) -> bool {
    load.seconds.is_some() && load.is_lower_bound() && !is_recovered(load)
}

/// A compiler that reads its cache, or captures graphs, does so in a warm start too.
fn has_compiled(load: &Load) -> bool {
    let of_every_start = load.spans.iter().filter(|span| {
        span.phase.as_deref() == Some(COMPILE)
            && (span.attributes.text("cache") == Some("hit") || span.name.contains("capture"))
    });
    let of_every_start: f64 = of_every_start.filter_map(|span| span.seconds).sum();
    let compiling = load.seconds_in(COMPILE).unwrap_or(0.0) - of_every_start;
    let total = container_seconds(load).or(load.seconds);
    total.is_some_and(|total| compiling > total * COMPILING_WHEN_COLD)
}

#[cfg(test)]
impl MeasuredStart {
    pub(super) fn of(outcome: Outcome, cache: &str, seconds: f64) -> Self {
        let (model, cache, seconds) = ("m".into(), cache.into(), Some(seconds));
        Self {
            model,
            outcome,
            cache,
            trace_id: None,
            kind: StartKind::Process,
            seconds,
            wait: None,
            workload: None,
        }
    }
}
