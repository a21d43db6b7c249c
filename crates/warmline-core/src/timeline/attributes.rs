//! Facts about a span: bounded, and with no secret in them.

use std::collections::BTreeMap;
use std::fmt;

use super::{MAX_TEXT_BYTES, kept};
use crate::secrets::names_a_secret;

pub(crate) const MAX_ATTRIBUTES: usize = 128;
/// The attribute that counts those for which a span had no room.
pub(crate) const DROPPED_ATTRIBUTES: &str = "dropped_attributes";

#[derive(Clone, Debug, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(untagged))]
pub enum Attribute {
    Text(String),
    Integer(i64),
    Float(f64),
    Flag(bool),
}

impl fmt::Display for Attribute {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Text(text) => text.fmt(f),
            Self::Integer(number) => number.fmt(f),
            Self::Float(number) => number.fmt(f),
            Self::Flag(flag) => flag.fmt(f),
        }
    }
}

#[derive(Clone, Debug, Default, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Attributes(BTreeMap<String, Attribute>);

impl Attributes {
    pub fn set(&mut self, key: &str, value: Attribute) {
        let value = match value {
            _ if names_a_secret(key) => Attribute::Text("…".into()),
            Attribute::Text(text) => Attribute::Text(kept(&text, MAX_TEXT_BYTES)),
            // JSON has no such number.
            Attribute::Float(number) if !number.is_finite() => Attribute::Text(number.to_string()),
            other => other,
        };
        self.insert(kept(key, MAX_TEXT_BYTES), value);
    }

    fn insert(&mut self, key: String, value: Attribute) {
        let has_room = self.0.len() < MAX_ATTRIBUTES || self.0.contains_key(&key);
        let more = match value {
            Attribute::Integer(count) if key == DROPPED_ATTRIBUTES => count,
            _ if has_room => return drop(self.0.insert(key, value)),
            _ => 1,
        };
        let dropped = self.number(DROPPED_ATTRIBUTES).unwrap_or(0.0) as i64;
        self.0.insert(DROPPED_ATTRIBUTES.into(), Attribute::Integer(dropped.saturating_add(more)));
    }

    pub fn merge(&mut self, other: Self) {
        for (key, value) in other.0 {
            self.insert(key, value);
        }
    }

    pub fn retain(&mut self, keep: impl Fn(&str) -> bool) {
        self.0.retain(|key, _| keep(key));
    }

    pub fn take_text(&mut self, key: &str) -> Option<String> {
        self.0.remove(key).map(|value| value.to_string())
    }

    pub fn get(&self, key: &str) -> Option<&Attribute> {
        self.0.get(key)
    }

    /// Adds `other`, with `prefix` before each key.
    pub fn merge_under(&mut self, prefix: &str, other: Self) {
        for (key, value) in other.0 {
            self.insert(format!("{prefix}{key}"), value);
        }
    }

    /// What [`merge_under`](Self::merge_under) added.
    pub fn under(&self, prefix: &str) -> Self {
        let mut found = BTreeMap::new();
        for (key, value) in &self.0 {
            if let Some(key) = key.strip_prefix(prefix).filter(|rest| !rest.contains('.')) {
                found.insert(key.into(), value.clone());
            }
        }
        Self(found)
    }

    pub fn text(&self, key: &str) -> Option<&str> {
        match self.0.get(key)? {
            Attribute::Text(text) => Some(text),
            _ => None,
        }
    }

    pub fn number(&self, key: &str) -> Option<f64> {
        match self.0.get(key)? {
            Attribute::Integer(number) => Some(*number as f64),
            Attribute::Float(number) => Some(*number),
            _ => None,
        }
    }

    pub fn flag(&self, key: &str) -> bool {
        self.0.get(key) == Some(&Attribute::Flag(true))
    }

    pub fn iter(&self) -> impl Iterator<Item = (&str, &Attribute)> {
        self.0.iter().map(|(key, value)| (key.as_str(), value))
    }
}
