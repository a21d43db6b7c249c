//! The SDK view of each metric.
//!
//! The SDK fixes its views when the provider is built, and metrics can be declared later. So it has
//! one view, which looks each new instrument up here.

use std::collections::HashMap;
use std::sync::{Arc, Mutex};

use opentelemetry::Key;
use opentelemetry_sdk::metrics::{Aggregation, Instrument, Stream};
use warmline_core::SCOPE;
use warmline_core::store::Descriptor;
use warmline_core::sync::lock;
use warmline_declarations::naming::is_otel_name;
use warmline_declarations::{Declaration, Kind, OVERFLOW};

use super::totals::SERIES_ID;
use crate::torchserve;

/// A scope can have one instrument of a name, and an exponential histogram needs two.
pub(super) const EXPONENTIAL_SCOPE: &str = "warmline.exponential";

/// The prepared views by instrument name, each kept until its instrument is made.
#[derive(Clone, Debug, Default)]
pub(crate) struct Streams(Arc<Mutex<HashMap<String, Stream>>>);

impl Streams {
    /// Prepares the view of a metric, and returns the name to make its instrument with.
    pub(super) fn prepare(&self, profile: &Descriptor, aggregation: Option<Aggregation>) -> String {
        let Descriptor { declaration, shape, .. } = profile;
        // One more for the overflow series, which the cache fills itself. And the SDK keeps a
        // histogram's freed series until its next collection, beside those that took their place.
        let rounds = if declaration.kind == Kind::Histogram { 2 } else { 1 };
        let mut stream = Stream::builder()
            .with_name(shape.name.clone())
            .with_unit(declaration.unit.clone())
            .with_description(profile.description.clone())
            .with_cardinality_limit(rounds * shape.max_series + 1);
        if shape.dropped {
            stream = stream.with_aggregation(Aggregation::Drop);
        } else if let Some(aggregation) = aggregation {
            stream = stream.with_aggregation(aggregation);
        }
        if declaration.kind == Kind::Histogram {
            stream = stream.with_allowed_attribute_keys([SERIES_ID.into()]);
        } else if shape.dimensions != declaration.all_dimensions() {
            let kept = shape.dimensions.iter().cloned().map(Key::from);
            stream = stream.with_allowed_attribute_keys(kept.chain([OVERFLOW.into()]));
        }
        // The SDK ignores an instrument with a name such as `a:b`, but a view may give that name.
        let instrument =
            if is_otel_name(&declaration.name) { &declaration.name } else { "renamed" };
        if let Ok(stream) = stream.build() {
            lock(&self.0).insert(instrument.into(), stream);
        }
        instrument.into()
    }

    /// The view that was prepared for `instrument`, if that is one of ours.
    pub(crate) fn take(&self, instrument: &Instrument) -> Option<Stream> {
        let is_ours = [SCOPE, EXPONENTIAL_SCOPE].contains(&instrument.scope().name());
        if is_ours { lock(&self.0).remove(instrument.name()) } else { None }
    }
}

pub(super) fn description(declaration: &Declaration) -> String {
    match &declaration.description {
        Some(description) => description.clone(),
        None if declaration.section.is_torchserve() => torchserve::description(declaration),
        None => format!("{} ({})", declaration.name, declaration.unit),
    }
}
