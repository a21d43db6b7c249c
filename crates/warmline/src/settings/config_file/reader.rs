//! The shapes that every part of the file is made of.

use warmline_declarations::{Fields, Node, Walk};

use super::{Configuration, VARIABLE};
use crate::env::{Env, RawSetting};

pub(super) struct ConfigReader<'a> {
    pub(super) walk: Walk,
    pub(super) configuration: Configuration,
    pub(super) env: &'a Env,
    path: &'a str,
}

impl<'a> ConfigReader<'a> {
    pub(super) fn new(path: &'a str, env: &'a Env) -> Self {
        Self { walk: Walk::default(), configuration: Configuration::default(), env, path }
    }

    pub(super) fn unsupported(&mut self, node: &Node, what: &str) {
        self.walk.warning(node.place, format!("warmline doesn't support {what}"), "it is ignored");
    }

    /// A map's keys. The `unsupported` ones are valid, and each that has a value gets a warning.
    pub(super) fn fields(
        &mut self,
        node: &Node,
        supported: &[&'static str],
        unsupported: &[&'static str],
    ) -> Fields {
        let fields = self.walk.fields(node, &[supported, unsupported].concat());
        for key in unsupported {
            if let Some(value) = fields.get(key) {
                self.unsupported(value, &format!("`{key}`"));
            }
        }
        fields
    }

    /// A map with one key, which names a component. Any name is valid, as it may be a plug-in's.
    pub(super) fn choice<'n>(
        &mut self,
        node: &'n Node,
        supported: &[&'static str],
    ) -> Option<(&'static str, &'n Node)> {
        let [(key, value)] = node.entries() else {
            self.walk.error(node.place, "expected one key", format!("write `{}:`", supported[0]));
            return None;
        };
        let name = self.walk.text(key)?;
        let known = supported.iter().find(|known| **known == name);
        if known.is_none() {
            self.unsupported(key, &format!("`{name}`, only {}", supported.join(", ")));
        }
        Some((known?, value))
    }

    pub(super) fn required<'f>(
        &mut self,
        fields: &'f Fields,
        key: &str,
        map: &Node,
    ) -> Option<&'f Node> {
        if fields.get(key).is_none() {
            self.walk.error(map.place, format!("`{key}` is missing"), "add it");
        }
        fields.get(key)
    }

    pub(super) fn items<'f>(&mut self, fields: &'f Fields, key: &str) -> &'f [Node] {
        fields.get(key).map_or(&[], |list| self.walk.list(list))
    }

    pub(super) fn text(&mut self, fields: &Fields, key: &str) -> Option<String> {
        self.walk.text(fields.get(key)?)
    }

    pub(super) fn number(&mut self, fields: &Fields, key: &str) -> Option<u32> {
        let parse = |text: &str| u32::try_from(integer(text)?).ok();
        let fix = "write digits only; times are in milliseconds";
        self.walk.parsed(fields.get(key)?, "a whole number", fix, parse)
    }

    /// One of `supported`. The `unsupported` words are valid too.
    pub(super) fn word(
        &mut self,
        fields: &Fields,
        key: &str,
        supported: &[&'static str],
        unsupported: &[&'static str],
    ) -> Option<&'static str> {
        let (node, valid) = (fields.get(key)?, [supported, unsupported].concat());
        let find = |text: &str| valid.iter().copied().find(|word| *word == text);
        let fix = format!("write one of {}", supported.join(", "));
        let word = self.walk.parsed(node, &format!("a value of `{key}`"), &fix, find)?;
        if unsupported.contains(&word) {
            self.unsupported(node, &format!("`{key}: {word}`"));
            return None;
        }
        Some(word)
    }

    /// Gives `variable` a value that was written at `node`, which a later message will name.
    pub(super) fn set(&mut self, variable: &str, node: &Node, value: impl ToString) {
        let place = format!("{VARIABLE}: {}:{}", self.path, node.place.line);
        self.configuration.variables.set(variable, RawSetting { place, text: value.to_string() });
    }

    pub(super) fn text_as(&mut self, fields: &Fields, key: &str, variable: &str) {
        if let (Some(node), Some(text)) = (fields.get(key), self.text(fields, key)) {
            self.set(variable, node, text);
        }
    }

    pub(super) fn number_as(&mut self, fields: &Fields, key: &str, variable: &str) {
        if let (Some(node), Some(number)) = (fields.get(key), self.number(fields, key)) {
            self.set(variable, node, number);
        }
    }

    pub(super) fn flag_as(&mut self, fields: &Fields, key: &str, variable: &str) {
        let Some(node) = fields.get(key) else { return };
        if let Some(flag) = self.walk.flag(node) {
            self.set(variable, node, flag);
        }
    }
}

/// An integer as YAML writes it: decimal, `0x…` or `0o…`.
pub(super) fn integer(text: &str) -> Option<i64> {
    match text.split_at_checked(2) {
        Some(("0x", digits)) => i64::from_str_radix(digits, 16).ok(),
        Some(("0o", digits)) => i64::from_str_radix(digits, 8).ok(),
        _ => text.parse().ok(),
    }
}
