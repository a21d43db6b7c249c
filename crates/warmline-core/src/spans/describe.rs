//! What an exported span says of its load or phase, whoever exports it.

use std::collections::BTreeMap;
use std::sync::Mutex;
use std::time::Duration;

use tracing::field::FieldSet;
use tracing::{Level, Metadata, Span, Value};

use super::tracking::{PartHandle, Tracked, in_registry};
use super::{LOAD_FIELD, PHASE_FIELD};
use crate::sync::lock;
use crate::timeline::evidence::seconds;
use crate::timeline::{Attribute, Outcome, Part, ROOT, SpanIndex, Timeline};

/// The limit on distinct field names. Each is leaked, as `tracing` takes only `'static` names.
const MAX_FIELD_NAMES: usize = 1024;

/// The flag of a load whose trace has an id that we can't learn, as a layer of another version of
/// OpenTelemetry exports it.
pub const FOREIGN_TRACE: &str = "foreign_trace";

impl Timeline {
    /// The id that the load's trace is exported with, if we know it.
    pub fn exported_trace_id(&self) -> Option<String> {
        let is_known = self.trace_id != 0 && !self.root().attributes.flag(FOREIGN_TRACE);
        is_known.then(|| format!("{:032x}", self.trace_id))
    }

    /// A span's own attributes, and those that follow from its load.
    pub fn exported_attributes(&self, index: SpanIndex) -> BTreeMap<String, Attribute> {
        let span = &self.spans()[index];
        let mut all: BTreeMap<_, _> =
            span.attributes.iter().map(|(key, value)| (key.to_owned(), value.clone())).collect();
        all.remove(FOREIGN_TRACE);
        let mut set = |key: &str, text: &str| all.insert(key.into(), Attribute::Text(text.into()));
        set("model", &self.model);
        set("outcome", span.ending.outcome.as_str());
        if span.ending.outcome.failed() {
            set("error.type", span.ending.outcome.as_str());
        }
        if let Some(phase) = &span.phase {
            set(PHASE_FIELD, phase);
        } else {
            set(LOAD_FIELD, &self.model);
            set("cache", self.cache());
            if let Some(phase) = self.failure().and_then(|failure| failure.phase) {
                set("failure.phase", phase);
            }
        }
        all
    }

    /// Why a span failed, or `None` if it has not.
    pub fn reason_for_failure(&self, index: SpanIndex) -> Option<&str> {
        if index == ROOT {
            return self.failure().map(|failure| failure.reason);
        }
        let ending = &self.spans()[index].ending;
        match ending.outcome {
            // A phase that outlives a successful load has not failed.
            Outcome::Ok | Outcome::Incomplete => None,
            failed => Some(ending.reason.as_deref().unwrap_or(failed.as_str())),
        }
    }
}

/// Puts the outcome and the evidence on the span, for an OpenTelemetry layer of the program's.
pub(super) fn on_closing(span: &Span, PartHandle { tracking, key }: &PartHandle) -> Option<()> {
    if !tracking.uses_programs_layer() {
        return None;
    }
    let fields = tracking.tracker.inspect_any(key.load, |load| {
        load.index_of(key.part).map(|index| closing_fields(load, index))
    })??;
    let recorded = in_registry(span, |span, _| {
        Some(std::mem::take(&mut span.extensions_mut().get_mut::<Tracked>()?.recorded))
    })?;
    for (key, value) in fields.iter().filter(|(key, _)| !recorded.contains(*key)) {
        record(span, key, value);
    }
    // tracing-opentelemetry ends a span at its last exit, so enter and leave it now.
    span.in_scope(|| Some(()))
}

/// The fields that tell the program's own OpenTelemetry layer all that a `tracing` span lacks.
fn closing_fields(load: &Timeline, index: SpanIndex) -> BTreeMap<String, Attribute> {
    let mut fields = load.exported_attributes(index);
    fields.retain(|key, _| key != LOAD_FIELD && key != PHASE_FIELD);
    if let Some(reason) = load.reason_for_failure(index) {
        // tracing-opentelemetry has renamed this field, so both names are set.
        for key in ["otel.status_message", "otel.status_description"] {
            fields.insert(key.into(), Attribute::Text(reason.into()));
        }
    }
    // tracing-opentelemetry can't start a span in the past, so the load's span is short by its
    // `boot`.
    if let (ROOT, Some(boot)) = (index, load.index_of(Part::Boot)) {
        for (key, index) in [("total_seconds", ROOT), ("boot_seconds", boot)] {
            let length = load.spans()[index].length(Duration::ZERO);
            fields.insert(key.into(), Attribute::Float(seconds(length)));
        }
    }
    fields
}

/// Records a field that the span's call site doesn't declare. Layers go by its name alone.
pub(super) fn record(span: &Span, key: &str, value: &Attribute) {
    static ELSEWHERE: &Metadata<'static> =
        crate::__startup_site!("fields", crate::SCOPE, Level::INFO, [PHASE_FIELD]);

    let Some(name) = lasting_name(key) else { return };
    let fields = FieldSet::new(name, ELSEWHERE.callsite());
    let value: &dyn Value = match value {
        Attribute::Text(text) => text,
        Attribute::Integer(number) => number,
        Attribute::Float(number) => number,
        Attribute::Flag(flag) => flag,
    };
    if let Some(field) = fields.iter().next() {
        span.record_all(&fields.value_set(&[(&field, Some(value))]));
    }
}

fn lasting_name(key: &str) -> Option<&'static [&'static str; 1]> {
    static NAMES: Mutex<BTreeMap<&str, &[&str; 1]>> = Mutex::new(BTreeMap::new());
    let mut names = lock(&NAMES);
    if !names.contains_key(key) && names.len() < MAX_FIELD_NAMES {
        let name: &'static str = String::from(key).leak();
        names.insert(name, Box::leak(Box::new([name])));
    }
    names.get(key).copied()
}
