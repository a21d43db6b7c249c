//! TorchServe's `config.properties`, and the `TS_*` variables that it lets in.

use std::collections::HashMap;
use std::path::{Path, PathBuf};

use java_properties::{LineContent, PropertiesIter};
use warmline_declarations::{decode, read_file};

use crate::InitError;
use crate::env::{Env, RawSetting};

pub(crate) struct Properties<'a> {
    folder: PathBuf,
    values: HashMap<String, RawSetting>,
    env: &'a Env,
    variables_count: bool,
}

impl<'a> Properties<'a> {
    pub(crate) fn read(path: &Path, env: &'a Env) -> Result<Self, InitError> {
        let bytes = read_file(path).map_err(InitError::io(format!("read {}", path.display())))?;
        Self::parse(&bytes, path, env)
    }

    pub(crate) fn parse(bytes: &[u8], path: &Path, env: &'a Env) -> Result<Self, InitError> {
        let text = decode(bytes).map_err(|why| InitError::setting(path.display(), why))?;
        let place = |line| format!("{}:{line}", path.display());
        let mut values = HashMap::new();
        for line in PropertiesIter::new_with_encoding(text.as_bytes(), encoding_rs::UTF_8) {
            let line = line.map_err(|error| {
                InitError::setting(place(error.line_number().unwrap_or(1)), error)
            })?;
            if let LineContent::KVPair(key, value) = line.content() {
                let place = format!("{}: {key}", place(line.line_number()));
                values.insert(key.clone(), RawSetting { place, text: bare(value).into() });
            }
        }
        let mut properties = Self {
            folder: path.parent().unwrap_or(Path::new("")).into(),
            values,
            env,
            variables_count: false,
        };
        properties.variables_count = properties.flag("enable_envvars_config")?.unwrap_or(false);
        Ok(properties)
    }

    pub(crate) fn get(&self, key: &str) -> Result<Option<RawSetting>, InitError> {
        let variable = self.env.get(&format!("TS_{}", key.to_ascii_uppercase()));
        if self.variables_count && variable.is_some() {
            return Ok(variable);
        }
        let Some(raw) = self.values.get(key).filter(|raw| !raw.text.is_empty()) else {
            return Ok(None);
        };
        let text = raw.parse(|text| self.substitute(text))?;
        Ok(Some(RawSetting { text, ..raw.clone() }))
    }

    pub(crate) fn flag(&self, key: &str) -> Result<Option<bool>, InitError> {
        self.get(key)?.map(|raw| raw.flag()).transpose()
    }

    /// TorchServe looks from its working folder. We look there, and then beside the file.
    pub(crate) fn path(&self, key: &str) -> Result<Option<PathBuf>, InitError> {
        Ok(self.get(key)?.map(|raw| {
            let (as_given, beside) = (PathBuf::from(&raw.text), self.folder.join(&raw.text));
            if !as_given.exists() && beside.exists() { beside } else { as_given }
        }))
    }

    /// Replaces each `$$NAME$$` with that variable.
    fn substitute(&self, mut text: &str) -> Result<String, String> {
        let mut result = String::new();
        while let Some((before, (name, after))) =
            text.split_once("$$").and_then(|(before, rest)| Some((before, rest.split_once("$$")?)))
        {
            result += before;
            result += &self.env.text(name).ok_or(format!("the variable {name} is not set"))?;
            text = after;
        }
        Ok(result + text)
    }
}

/// A value without the trailing comment or quotes that people add, which no valid value contains.
fn bare(value: &str) -> &str {
    let comment = value.match_indices('#').find(|(at, _)| value[..*at].ends_with([' ', '\t']));
    let value = comment.map_or(value, |(at, _)| &value[..at]).trim();
    let unquote = |quote| value.strip_prefix(quote)?.strip_suffix(quote);
    unquote('"').or_else(|| unquote('\'')).unwrap_or(value)
}
