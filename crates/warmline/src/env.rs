//! The process's variables, read once, so that tests can pass their own.

use std::collections::BTreeMap;
use std::fmt::Display;

pub(crate) use warmline_core::text::parse_flag;

use crate::InitError;

#[derive(Clone, Default)]
pub(crate) struct Env(BTreeMap<String, RawSetting>);

/// A setting as it was typed, and where.
#[derive(Clone, Debug)]
pub(crate) struct RawSetting {
    pub(crate) place: String,
    pub(crate) text: String,
}

impl RawSetting {
    pub(crate) fn parse<T, E: Display>(
        &self,
        parse: impl FnOnce(&str) -> Result<T, E>,
    ) -> Result<T, InitError> {
        parse(&self.text).map_err(|problem| InitError::setting(&self.place, problem))
    }

    pub(crate) fn flag(&self) -> Result<bool, InitError> {
        self.parse(|text| parse_flag(text).ok_or(format!("`{text}` is neither `true` nor `false`")))
    }
}

impl Env {
    pub(crate) fn of_process() -> Self {
        let text = |os: std::ffi::OsString| os.to_string_lossy().into_owned();
        std::env::vars_os().map(|(name, value)| (text(name), text(value))).collect()
    }

    /// An empty variable counts as unset, as OpenTelemetry has it.
    pub(crate) fn get(&self, name: &str) -> Option<RawSetting> {
        let RawSetting { place, text } = self.0.get(name)?;
        (!text.trim().is_empty())
            .then(|| RawSetting { place: place.clone(), text: text.trim().into() })
    }

    pub(crate) fn set(&mut self, name: &str, value: RawSetting) {
        self.0.insert(name.into(), value);
    }

    /// The variables that are set and begin with `prefix`.
    pub(crate) fn names_from(&self, prefix: &str) -> impl Iterator<Item = &String> {
        self.0.keys().filter(move |name| name.starts_with(prefix) && self.get(name).is_some())
    }

    pub(crate) fn text(&self, name: &str) -> Option<String> {
        self.get(name).map(|raw| raw.text)
    }

    pub(crate) fn flag(&self, name: &str) -> Result<Option<bool>, InitError> {
        self.get(name).map(|raw| raw.flag()).transpose()
    }
}

impl<K: Into<String>, V: Into<String>> FromIterator<(K, V)> for Env {
    fn from_iter<I: IntoIterator<Item = (K, V)>>(variables: I) -> Self {
        let raw = |(name, value): (K, V)| {
            let name = name.into();
            (name.clone(), RawSetting { place: name, text: value.into() })
        };
        Self(variables.into_iter().map(raw).collect())
    }
}
