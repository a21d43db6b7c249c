//! A log store's answer to a query: one JSON document, or several, with entries in any order.

use std::collections::BTreeMap;
use std::time::Duration;

use serde::Deserialize;
use serde_json::value::RawValue;

use crate::logs::clock::Calendar;
use crate::logs::envelope::record::Record;
use crate::logs::envelope::{Line, Time, labels};

/// The stores keep their entries within four levels.
const MAX_DEPTH: usize = 6;

#[derive(Debug)]
pub(super) struct ExportEntry {
    text: Vec<u8>,
    source: String,
    time: Option<Vec<u8>>,
}

impl ExportEntry {
    pub(super) fn line(&self) -> Line<'_> {
        let time = self.time.as_deref().map(Time::Written);
        Line { text: &self.text, source: self.source.as_bytes(), time, continues_a_record: false }
    }
}

/// One of Loki's streams. A value is a time, a line and perhaps some metadata.
#[derive(Deserialize)]
struct LokiStream<'a> {
    #[serde(borrow)]
    stream: &'a RawValue,
    values: Vec<Vec<&'a RawValue>>,
}

/// One column of a row from CloudWatch Logs Insights.
#[derive(Deserialize)]
struct Column {
    field: String,
    value: String,
}

/// The entries in the order of the file.
pub(super) fn entries(json: &[u8]) -> serde_json::Result<Vec<ExportEntry>> {
    let mut entries = Vec::new();
    for document in serde_json::Deserializer::from_slice(json).into_iter() {
        collect(document?, 0, &mut entries);
    }
    Ok(entries)
}

fn collect(value: &RawValue, depth: usize, entries: &mut Vec<ExportEntry>) {
    let json = value.get();
    if let Some(entry) = record(json) {
        entries.push(entry);
    } else if let Ok(LokiStream { stream, values }) = serde_json::from_str(json) {
        let source = labels::source_in_json(stream).unwrap_or_default();
        entries.extend(values.iter().filter_map(|value| {
            let text = |index: usize| serde_json::from_str::<String>(value.get(index)?.get()).ok();
            Some(ExportEntry {
                time: Some(text(0)?.into()),
                text: text(1)?.into(),
                source: source.clone(),
            })
        }));
    } else if let Ok(columns) = serde_json::from_str::<Vec<Column>>(json) {
        let row = columns.into_iter().map(|column| (column.field, column.value));
        entries.extend(record(&serde_json::Value::from_iter(row).to_string()));
    } else if depth < MAX_DEPTH {
        let members = || serde_json::from_str::<BTreeMap<String, &RawValue>>(json);
        let inner = serde_json::from_str::<Vec<&RawValue>>(json)
            .or_else(|_| members().map(|members| members.into_values().collect()));
        for value in inner.unwrap_or_default() {
            collect(value, depth + 1, entries);
        }
    }
}

fn record(json: &str) -> Option<ExportEntry> {
    let record = Record::parse(json.as_bytes())?;
    Some(ExportEntry {
        text: record.text()?.into(),
        source: record.source().unwrap_or_default(),
        time: record.time().map(Into::into),
    })
}

/// Oldest first. Entries with the same time keep the order in which they were written.
pub(super) fn in_order_of_time(entries: Vec<ExportEntry>, calendar: &Calendar) -> Vec<ExportEntry> {
    let mut last = Duration::ZERO;
    let mut timed = Vec::with_capacity(entries.len());
    for entry in entries {
        let stamp = entry.time.as_ref().and_then(|time| calendar.wrapper_stamp(time, None));
        last = stamp.map_or(last, |stamp| stamp.at);
        timed.push((last, entry));
    }
    let rises = timed.windows(2).filter(|pair| pair[0].0 < pair[1].0).count();
    let falls = timed.windows(2).filter(|pair| pair[0].0 > pair[1].0).count();
    if falls > rises {
        timed.reverse();
    }
    timed.sort_by_key(|(at, _)| *at);
    timed.into_iter().map(|(_, entry)| entry).collect()
}
