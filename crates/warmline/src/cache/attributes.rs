//! A series' labels as OpenTelemetry's attributes.

use std::sync::Arc;

use opentelemetry::{Key, KeyValue, Value};
use warmline_core::store::{Descriptor, Series};
use warmline_declarations::{OVERFLOW, Section};

/// The attribute keys of one metric.
#[derive(Debug)]
pub(crate) struct Keys {
    /// The keys in sorted order, each with the position of its label.
    sorted: Vec<(Key, usize)>,
    is_open: bool,
    is_built_in: bool,
}

impl Keys {
    pub(crate) fn of(Descriptor { declaration, shape, .. }: &Descriptor) -> Self {
        let keys = shape.dimensions.iter().map(|name| Key::from(Arc::<str>::from(&**name)));
        let mut sorted: Vec<_> = keys.zip(0..).collect();
        sorted.sort();
        let is_built_in = declaration.section == Section::BuiltIn;
        Self { sorted, is_open: shape.is_open, is_built_in }
    }

    /// A series' attributes, sorted by key.
    pub(crate) fn of_series(&self, series: &Series) -> Vec<KeyValue> {
        self.with_labels((!series.is_overflow()).then_some(&series.labels))
    }

    /// The attributes for `labels`, sorted by key. The overflow series has no `labels`.
    pub(super) fn with_labels(&self, labels: Option<&[Arc<str>]>) -> Vec<KeyValue> {
        let Some(labels) = labels else { return vec![KeyValue::new(OVERFLOW, true)] };
        if self.is_open {
            let pairs = labels.chunks_exact(2);
            return pairs.map(|pair| KeyValue::new(pair[0].clone(), pair[1].clone())).collect();
        }
        let mut attributes = Vec::with_capacity(labels.len());
        for (key, position) in &self.sorted {
            let label = &labels[*position];
            // OTel's conventions leave out what doesn't apply, and count a status as a number.
            if self.is_built_in && label.is_empty() {
                continue;
            }
            let is_status = self.is_built_in && key.as_str() == "http.response.status_code";
            let value = match label.parse() {
                Ok(code) if is_status => Value::I64(code),
                _ => label.clone().into(),
            };
            attributes.push(KeyValue::new(key.clone(), value));
        }
        attributes
    }
}
