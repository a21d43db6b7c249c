//! From `tracing`'s fields to a timeline's attributes.

use std::fmt::Debug;

use tracing::field::{Field, Visit};

use super::{LOAD_FIELD, NAME_FIELD, PHASE_FIELD};
use crate::text::with_causes;
use crate::timeline::{Attribute, Attributes};

#[derive(Default)]
pub(super) struct Fields {
    pub(super) attributes: Attributes,
    pub(super) model: Option<String>,
    pub(super) phase: Option<String>,
    pub(super) name: Option<String>,
    /// The attribute's key, in place of the field's name, which `tracing` fixes at compile time.
    key: Option<String>,
}

impl Fields {
    pub(super) fn of(record: impl FnOnce(&mut Self)) -> Self {
        let mut fields = Self::default();
        record(&mut fields);
        fields
    }

    pub(super) fn one(key: &str, value: &dyn tracing::Value) -> Attributes {
        let mut fields = Self { key: Some(key.into()), ..Self::default() };
        if let Some(any_field) = super::site::GUARD_PHASE.fields().iter().next() {
            value.record(&any_field, &mut fields);
        }
        fields.attributes
    }

    fn set(&mut self, field: &Field, value: Attribute) {
        match self.key.as_deref().unwrap_or(field.name()) {
            LOAD_FIELD => self.model = Some(value.to_string()),
            PHASE_FIELD => self.phase = Some(value.to_string()),
            NAME_FIELD => self.name = Some(value.to_string()),
            key => self.attributes.set(key, value),
        }
    }
}

impl Visit for Fields {
    fn record_debug(&mut self, field: &Field, value: &dyn Debug) {
        self.set(field, Attribute::Text(format!("{value:?}")));
    }

    fn record_str(&mut self, field: &Field, value: &str) {
        self.set(field, Attribute::Text(value.into()));
    }

    fn record_error(&mut self, field: &Field, value: &(dyn std::error::Error + 'static)) {
        self.set(field, Attribute::Text(with_causes(value)));
    }

    fn record_bool(&mut self, field: &Field, value: bool) {
        self.set(field, Attribute::Flag(value));
    }

    fn record_i64(&mut self, field: &Field, value: i64) {
        self.set(field, Attribute::Integer(value));
    }

    fn record_u64(&mut self, field: &Field, value: u64) {
        self.set(
            field,
            value.try_into().map_or(Attribute::Float(value as f64), Attribute::Integer),
        );
    }

    fn record_f64(&mut self, field: &Field, value: f64) {
        self.set(field, Attribute::Float(value));
    }
}
