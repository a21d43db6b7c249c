//! The start-up report, format 1. Users store these, so keys may be added but never changed.
//!
//! What isn't known is `None`, never zero.
#![allow(missing_docs, reason = "public only for the `warmline` command")]

mod read_back;

use std::sync::Arc;
use std::time::Duration;

use indexmap::IndexMap;
use serde::{Deserialize, Serialize};
use warmline_core::timeline::evidence::seconds;
use warmline_core::timeline::{
    Attributes, CONTAINER_START, MISSED_MARKER, Outcome, ProcessState, RELOAD, Stall, Timeline,
    Times,
};

const FORMAT: u32 = 1;

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Report {
    #[serde(deserialize_with = "read_back::format")]
    format: u32,
    pub loads: Vec<Load>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Load {
    pub model: String,
    /// `ok`, `error`, `panic`, `cancelled` or `incomplete`.
    pub outcome: Outcome,
    /// `hit`, `miss` or `unknown`.
    #[serde(default = "unknown")]
    pub cache: String,
    pub trace_id: Option<String>,
    /// In RFC 3339.
    pub started_at: Option<String>,
    #[serde(default, deserialize_with = "read_back::seconds")]
    pub seconds: Option<f64>,
    /// By phase, and `unattributed`. Phases that ran side by side each count.
    #[serde(default, deserialize_with = "read_back::phase_seconds")]
    pub phase_seconds: IndexMap<String, Option<f64>>,
    /// The time that no innermost step covers.
    #[serde(default, deserialize_with = "read_back::seconds")]
    #[serde(skip_serializing_if = "Option::is_none")]
    pub unexplained_seconds: Option<f64>,
    /// The real time may be longer.
    /// Earlier releases did not write it, so ask [`Load::is_lower_bound`].
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    lower_bound: bool,
    /// Unless the load is `ok`.
    pub failure: Option<Failure>,
    #[serde(default)]
    pub notes: Vec<String>,
    /// Why the figures are not to be trusted.
    #[serde(default, skip_serializing_if = "Vec::is_empty")]
    pub doubtful: Vec<String>,
    #[serde(
        default,
        deserialize_with = "read_back::stalls",
        skip_serializing_if = "Vec::is_empty"
    )]
    pub stalls: Vec<Stall>,
    /// Where each process is, or last was, in a load that has not become ready.
    #[serde(default, deserialize_with = "read_back::processes")]
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub processes: Vec<ProcessState>,
    /// The load itself, and then its steps.
    #[serde(default, deserialize_with = "read_back::spans")]
    pub spans: Vec<Span>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Failure {
    pub phase: Option<String>,
    pub reason: Option<String>,
}

#[derive(Clone, Debug, PartialEq, Serialize, Deserialize)]
pub struct Span {
    pub id: String,
    pub parent: Option<String>,
    pub name: String,
    pub phase: Option<String>,
    /// Seconds into the load.
    #[serde(default, deserialize_with = "read_back::seconds")]
    pub start: Option<f64>,
    #[serde(default, deserialize_with = "read_back::seconds")]
    pub seconds: Option<f64>,
    pub outcome: Outcome,
    pub error: Option<String>,
    #[serde(default, deserialize_with = "read_back::attributes")]
    pub attributes: Attributes,
}

fn unknown() -> String {
    "unknown".into()
}

/// When a load started, if that is known.
pub(crate) fn date(load: &Timeline) -> Option<jiff::Timestamp> {
    match load.times {
        Times::Dated => jiff::Timestamp::try_from(load.started_at).ok(),
        Times::Undated | Times::OrderOnly => None,
    }
}

impl Report {
    /// Each load comes with the time since it started, which is how far its open spans have got.
    pub(crate) fn new<'a>(loads: impl IntoIterator<Item = (&'a Timeline, Duration)>) -> Self {
        Self::of(loads.into_iter().map(|(load, now)| Load::new(load, now)).collect())
    }

    pub fn of_snapshot(loads: &[(Arc<Timeline>, Duration)]) -> Self {
        Self::new(loads.iter().map(|(load, now)| (&**load, *now)))
    }

    pub fn of(loads: Vec<Load>) -> Self {
        Self { format: FORMAT, loads }
    }

    pub fn to_json(&self) -> String {
        // Only a map with keys that aren't text can fail to serialise.
        serde_json::to_string_pretty(self).unwrap_or_default() + "\n"
    }
}

impl Load {
    pub fn new(load: &Timeline, now: Duration) -> Self {
        let hex = |id: u64| format!("{id:016x}");
        let known = |time| (load.times != Times::OrderOnly).then(|| seconds(time));
        let spans = load.spans().iter().map(|span| Span {
            id: hex(span.id),
            parent: span.parent.map(|parent| hex(load.spans()[parent].id)),
            name: span.name.clone(),
            phase: span.phase.clone(),
            start: known(span.start),
            seconds: load.known_length(span, now).map(seconds),
            outcome: span.ending.outcome,
            error: span.ending.reason.clone(),
            attributes: span.attributes.clone(),
        });
        let phases = load.phase_times(now);
        Self {
            model: load.model.clone(),
            outcome: load.root().ending.outcome,
            cache: load.cache().into(),
            trace_id: load.exported_trace_id(),
            started_at: date(load).map(|time| format!("{time:.3}")),
            seconds: known(load.total(now)),
            phase_seconds: phases.iter().map(|p| (p.phase.into(), known(p.time))).collect(),
            unexplained_seconds: known(load.unexplained(now).length()),
            lower_bound: load.is_lower_bound(),
            failure: load.failure().map(|failure| Failure {
                phase: failure.phase.map(Into::into),
                reason: Some(failure.reason.into()),
            }),
            notes: load.notes.clone(),
            doubtful: load.doubtful.clone(),
            stalls: load.whereabouts.stalls.clone(),
            processes: load.whereabouts.processes.clone(),
            spans: spans.collect(),
        }
    }

    /// The attributes of the load's own span.
    pub fn attributes(&self) -> Option<&Attributes> {
        self.spans.iter().find(|span| span.is_root()).map(|root| &root.attributes)
    }

    /// Whether this is no start of a server, and so sizes no probe.
    pub fn is_reload(&self) -> bool {
        self.attributes().is_some_and(|attributes| attributes.flag(RELOAD))
    }

    /// See [`Timeline::is_lower_bound`].
    pub fn is_lower_bound(&self) -> bool {
        let has_missed = |attributes: &Attributes| attributes.get(MISSED_MARKER).is_some();
        self.outcome == Outcome::Incomplete || self.attributes().is_some_and(has_missed)
    }

    /// How far into the load its server's container started, if it began before that.
    pub fn container_start(&self) -> Option<f64> {
        self.attributes()?.number(CONTAINER_START)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use warmline_core::timeline::ROOT;
    use warmline_core::timeline::fixtures::{attributes, ms};

    use super::*;

    #[test]
    fn format_1_has_these_keys() {
        let mut load = Timeline::of("m");
        let download = load.open(ROOT, "download", 100);
        load.stated(download, attributes(json!({"cache": "miss"})));
        assert_eq!(
            serde_json::to_value(Report::new([(&load, ms(3100))])).unwrap(),
            json!({"format": 1, "loads": [{
                "model": "m", "outcome": "incomplete", "cache": "miss",
                "trace_id": "000000000000000000000000000000ab",
                "started_at": "1970-01-01T00:00:00.000Z", "seconds": 3.1,
                "phase_seconds": {"download": 3.0, "unattributed": 0.1},
                "unexplained_seconds": 0.1, "lower_bound": true,
                "failure": {"phase": "download", "reason": "not finished when the report was made"},
                "notes": [],
                "spans": [
                    {"id": "0000000000000001", "parent": null, "name": "model.load", "phase": null,
                     "start": 0.0, "seconds": 3.1, "outcome": "incomplete", "error": null, "attributes": {}},
                    {"id": "0000000000000002", "parent": "0000000000000001", "name": "download",
                     "phase": "download", "start": 0.1, "seconds": 3.0, "outcome": "incomplete",
                     "error": null, "attributes": {"cache": "miss"}},
                ],
            }]})
        );
    }

    #[test]
    fn a_load_that_is_read_back_unfinished_is_still_in_its_phase() {
        let mut load = Timeline::of("m");
        load.apply(load.beginning(ROOT, "compile", ms(100) + Duration::from_nanos(600))).unwrap();
        let stored = Load::new(&load, ms(3100));
        assert_eq!(stored.to_timeline().failure().unwrap().phase, Some("compile"));
    }
}
