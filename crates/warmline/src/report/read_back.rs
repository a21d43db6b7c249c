//! From a stored report to timelines again.

use std::cell::RefCell;
use std::collections::{BTreeMap, HashMap};
use std::io::{BufReader, Read};
use std::time::{Duration, SystemTime};

use indexmap::IndexMap;
use serde::de::Error;
use serde::{Deserialize, Deserializer};
use serde_json::Value;
use warmline_core::ids::SpanId;
use warmline_core::timeline::{
    Attribute, Attributes, Ending, Event, LOAD_SPAN, Part, ProcessState, Span, Stall, Timeline,
    Times,
};

use super::{FORMAT, Load, Report};

/// The largest time that is accepted: more than any log spans, and small enough that sums fit a
/// `Duration`.
const MAX_SECONDS: f64 = 1e12;

impl Report {
    /// The error names the cause, and its line and column.
    pub fn from_json(json: &str) -> Result<Self, String> {
        serde_json::from_str(json).map_err(|error| error.to_string())
    }

    /// One report with the loads of all those in `json`, which is never in memory as a whole.
    pub fn from_reader(json: impl Read) -> serde_json::Result<Self> {
        let mut loads = Vec::new();
        let json = BufReader::with_capacity(1 << 16, json);
        for report in serde_json::Deserializer::from_reader(json).into_iter::<Self>() {
            loads.append(&mut report?.loads);
        }
        Ok(Self::of(loads))
    }
}

impl super::Span {
    fn id_or(&self, spare: SpanId) -> SpanId {
        SpanId::from_str_radix(&self.id, 16).unwrap_or(spare)
    }

    pub fn is_root(&self) -> bool {
        self.parent.is_none() && self.phase.is_none()
    }
}

impl Load {
    pub fn date(&self) -> Option<jiff::Timestamp> {
        self.started_at.as_ref()?.parse().ok()
    }

    pub fn seconds_in(&self, phase: &str) -> Option<f64> {
        *self.phase_seconds.get(phase)?
    }

    /// The load with every span ended where the report left it.
    pub fn to_timeline(&self) -> Timeline {
        let root = match self.spans.iter().find(|span| span.is_root()) {
            Some(stored) => Span {
                attributes: stored.attributes.clone(),
                ..Span::new(stored.id_or(1), &stored.name, duration(stored.start))
            },
            None => Span::new(1, LOAD_SPAN, Duration::ZERO),
        };
        let trace_id = self.trace_id.as_ref().and_then(|id| u128::from_str_radix(id, 16).ok());
        let date = self.date().and_then(|date| SystemTime::try_from(date).ok());
        let started_at = date.unwrap_or(SystemTime::UNIX_EPOCH);

        let mut load = Timeline::new(self.model.clone(), trace_id.unwrap_or(0), started_at, root);
        load.notes.clone_from(&self.notes);
        load.doubtful.clone_from(&self.doubtful);
        load.whereabouts.stalls.clone_from(&self.stalls);
        load.whereabouts.processes.clone_from(&self.processes);
        load.times = match (self.seconds, date) {
            (None, _) => Times::OrderOnly,
            (_, None) => Times::Undated,
            _ => Times::Dated,
        };
        let mut parts = HashMap::new();
        for stored in self.spans.iter().filter(|span| !span.is_root()) {
            let span = stored.id_or(load.spans().len() as SpanId + 1);
            let parent = stored.parent.as_ref().and_then(|id| parts.get(id).copied());
            let start = duration(stored.start);
            let begin = Event::Begin {
                span,
                parent: parent.unwrap_or(Part::Load),
                name: stored.name.clone(),
                phase: stored.phase.as_ref().unwrap_or(&stored.name).clone(),
                at: start,
                attributes: stored.attributes.clone(),
            };
            if load.apply(begin).is_ok() {
                parts.insert(&stored.id, Part::Span(span));
                let ending = Ending { outcome: stored.outcome, reason: stored.error.clone() };
                let end = start + duration(stored.seconds);
                let _ = load.apply(Event::end(Part::Span(span), end, ending));
            }
        }
        let reason = self.failure.as_ref().and_then(|failure| failure.reason.clone());
        let ending = Ending { outcome: self.outcome, reason };
        let _ = load.apply(Event::end(Part::Load, duration(self.seconds), ending));
        load
    }
}

fn duration(seconds: Option<f64>) -> Duration {
    Duration::from_micros((seconds.unwrap_or(0.0) * 1e6).round() as u64)
}

pub(super) fn format<'de, D: Deserializer<'de>>(from: D) -> Result<u32, D::Error> {
    match u32::deserialize(from)? {
        FORMAT => Ok(FORMAT),
        other => Err(D::Error::custom(format!(
            "it has format {other}, and this warmline reads format {FORMAT}"
        ))),
    }
}

/// Reads a load's spans with no spare capacity, as a large report is nearly all spans.
pub(super) fn spans<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<super::Span>, D::Error> {
    Box::<[super::Span]>::deserialize(from).map(Vec::from)
}

pub(super) fn stalls<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<Stall>, D::Error> {
    let cleaned = |stall: Stall| Stall { process: stall.process.cleaned(), ..stall };
    Ok(Vec::deserialize(from)?.into_iter().map(cleaned).collect())
}

pub(super) fn processes<'de, D: Deserializer<'de>>(from: D) -> Result<Vec<ProcessState>, D::Error> {
    Ok(Vec::deserialize(from)?.into_iter().map(ProcessState::cleaned).collect())
}

pub(super) fn seconds<'de, D: Deserializer<'de>>(from: D) -> Result<Option<f64>, D::Error> {
    match Option::<f64>::deserialize(from)? {
        Some(seconds) if !(0.0..MAX_SECONDS).contains(&seconds) => {
            Err(D::Error::custom(format!("{seconds:?} is not a possible number of seconds")))
        }
        seconds => Ok(seconds),
    }
}

pub(super) fn phase_seconds<'de, D: Deserializer<'de>>(
    from: D,
) -> Result<IndexMap<String, Option<f64>>, D::Error> {
    #[derive(Deserialize)]
    struct Seconds(#[serde(deserialize_with = "seconds")] Option<f64>);

    let phases = IndexMap::<String, Seconds>::deserialize(from)?;
    Ok(phases.into_iter().map(|(phase, Seconds(time))| (phase, time)).collect())
}

/// Reads attributes, leaving out values of a type that this version doesn't write.
pub(super) fn attributes<'de, D: Deserializer<'de>>(from: D) -> Result<Attributes, D::Error> {
    let mut attributes = Attributes::default();
    for (key, value) in BTreeMap::<String, Value>::deserialize(from)? {
        let attribute = match value {
            Value::String(text) => {
                attributes.merge(without_secrets(TextAttribute { key, text }));
                continue;
            }
            Value::Bool(flag) => Some(Attribute::Flag(flag)),
            Value::Number(number) => {
                number.as_i64().map(Attribute::Integer).or(number.as_f64().map(Attribute::Float))
            }
            _ => None,
        };
        if let Some(attribute) = attribute {
            attributes.set(&key, attribute);
        }
    }
    Ok(attributes)
}

#[derive(PartialEq, Eq, Hash)]
struct TextAttribute {
    key: String,
    text: String,
}

/// Redacts an attribute through a cache. Redaction is most of the work of reading a large report,
/// whose texts repeat.
fn without_secrets(stored: TextAttribute) -> Attributes {
    const MAX_CACHED: usize = 1024;
    thread_local! {
        static CACHE: RefCell<HashMap<TextAttribute, Attributes>> = RefCell::default();
    }
    CACHE.with_borrow_mut(|cache| {
        if cache.len() >= MAX_CACHED {
            cache.clear();
        }
        let cleaned = cache.entry(stored).or_insert_with_key(|stored| {
            let mut cleaned = Attributes::default();
            cleaned.set(&stored.key, Attribute::Text(stored.text.clone()));
            cleaned
        });
        cleaned.clone()
    })
}

#[cfg(test)]
mod tests {
    use serde_json::json;
    use warmline_core::timeline::fixtures::{attributes, ms};
    use warmline_core::timeline::{Outcome, ROOT};

    use super::*;

    #[test]
    fn a_report_that_is_read_back_says_the_same() {
        let mut load = Timeline::of("m");
        load.ran(ROOT, "warmup", (0, 7), Ending::because(Outcome::Error, "reset"));
        let outer = load.open(ROOT, "device_load", 100);
        let inner = load.open(outer, "download", 150);
        load.stated(inner, attributes(json!({"cache": "miss", "bytes": 1.5})));
        load.notes.push("a note".into());
        let written = Report::new([(&load, ms(3100))]);

        let read = Report::from_json(&written.to_json()).unwrap();
        assert_eq!(read, written);
        let again = Load::new(&read.loads[0].to_timeline(), ms(0));
        assert_eq!(again.phase_seconds, written.loads[0].phase_seconds);
        assert_eq!(again.failure, written.loads[0].failure);
        assert_eq!(again.spans[1..], written.loads[0].spans[1..]);
    }

    #[test]
    fn unknown_keys_are_ignored_and_impossible_values_refused() {
        let read = |format, seconds| {
            let load = json!({"model": "m", "outcome": "ok", "seconds": seconds, "later": [1]});
            Report::from_json(&json!({"format": format, "loads": [load]}).to_string())
        };
        assert_eq!(read(1, 2.5).unwrap().loads[0].seconds, Some(2.5));
        assert!(read(1, 3.2e11).is_ok(), "a log can jump from the year 1 to 9999");
        assert!(read(1, -1.0).unwrap_err().contains("-1.0 is not a possible number of seconds"));
        assert!(read(2, 2.5).unwrap_err().contains("format 2"));
    }
}
