//! `OTEL_CONFIG_FILE`, OpenTelemetry's declarative configuration.
//!
//! Most of its keys are an `OTEL_*` variable by another name. So the file is read into variables,
//! which take the place of the process's, and both ways share the code that follows.

mod exporters;
mod providers;
mod reader;
mod resource;
mod sampler;
mod substitution;
#[cfg(test)]
mod tests;
mod views;

use std::path::Path;

use opentelemetry::KeyValue;
use opentelemetry_sdk::trace::ShouldSample;
use warmline_declarations::{Node, Place, Problem, View, read_file};

use self::reader::ConfigReader;
use super::lenient;
use crate::InitError;
use crate::env::Env;

pub(super) const VARIABLE: &str = "OTEL_CONFIG_FILE";
/// The newest version of the format whose keys we know.
const KNOWN_MINOR_VERSION: u32 = 1;

/// OpenTelemetry's settings as the operator gave them.
#[derive(Default)]
pub(super) struct Configuration {
    pub(super) variables: Env,
    // The settings that no variable can express.
    pub(super) resource: Vec<KeyValue>,
    pub(super) sampler: Option<Box<dyn ShouldSample>>,
    pub(super) views: Vec<View>,
    pub(super) prometheus_address: Option<String>,
}

impl Configuration {
    /// The configuration from `OTEL_CONFIG_FILE` if that is set, and otherwise from the variables.
    pub(super) fn of(env: &Env) -> Result<Self, InitError> {
        let Some(path) = env.text(VARIABLE) else {
            return Ok(Self { variables: env.clone(), ..Self::default() });
        };
        let unreadable =
            |error| InitError::setting(VARIABLE, format!("cannot read {path}: {error}"));
        let (configuration, problems) =
            Self::parse(&read_file(Path::new(&path)).map_err(unreadable)?, &path, env);
        let (errors, warnings): (Vec<_>, Vec<_>) = problems.iter().partition(|p| p.is_error());
        if !errors.is_empty() {
            let errors: Vec<_> = errors.iter().map(|error| error.on_one_line(&path)).collect();
            return Err(InitError::setting(VARIABLE, errors.join("\n")));
        }
        warnings.iter().for_each(|warning| lenient::warn_once(warning.on_one_line(&path)));
        Ok(configuration)
    }

    pub(crate) fn parse(bytes: &[u8], path: &str, env: &Env) -> (Self, Vec<Problem>) {
        let mut reader = ConfigReader::new(path, env);
        match &reader.walk.documents(bytes)[..] {
            [document] => {
                let document = substitution::in_values(document, env, &mut reader.walk);
                reader.root(&document);
            }
            [] if !reader.walk.problems.is_empty() => {}
            documents => {
                let place = documents.get(1).map_or(Place::START, |second| second.place);
                let fix = "write one, which begins with `file_format: \"1.0\"`";
                reader.walk.error(place, format!("this has {} documents", documents.len()), fix);
            }
        }
        reader.walk.problems.sort();
        reader.walk.problems.dedup();
        (reader.configuration, reader.walk.problems)
    }
}

/// Reads one section.
type Read<'a> = fn(&mut ConfigReader<'a>, &Node);

impl ConfigReader<'_> {
    fn root(&mut self, document: &Node) {
        // The schema allows any key here.
        self.walk.allows_unknown_keys = true;
        let root = self.fields(
            document,
            &[
                "file_format",
                "disabled",
                "resource",
                "propagator",
                "attribute_limits",
                "tracer_provider",
                "meter_provider",
                "logger_provider",
            ],
            &["log_level", "instrumentation/development", "distribution"],
        );
        let format = self.required(&root, "file_format", document);
        let minor = format.and_then(|format| {
            self.walk.parsed(format, "version 1 of the format", "write \"1.0\"", minor_version)
        });
        self.walk.allows_unknown_keys = minor > Some(KNOWN_MINOR_VERSION);

        self.flag_as(&root, "disabled", "OTEL_SDK_DISABLED");
        self.set("OTEL_PROPAGATORS", document, "none");
        // In this order, as a provider's own limits override the general ones.
        let sections: [(_, Read<'_>); 6] = [
            ("resource", Self::resource),
            ("propagator", Self::propagator),
            ("attribute_limits", Self::attribute_limits),
            ("tracer_provider", Self::tracer_provider),
            ("meter_provider", Self::meter_provider),
            ("logger_provider", Self::logger_provider),
        ];
        for (key, read) in sections {
            if let Some(node) = root.get(key) {
                read(self, node);
            }
        }
    }

    fn propagator(&mut self, node: &Node) {
        let fields = self.fields(node, &["composite", "composite_list"], &[]);
        let mut names = Vec::new();
        for item in self.items(&fields, "composite") {
            names.extend(
                self.choice(item, &["tracecontext", "baggage"]).map(|(name, _)| name.into()),
            );
        }
        names.extend(self.text(&fields, "composite_list"));
        if !names.is_empty() {
            self.set("OTEL_PROPAGATORS", node, names.join(",") + ",none");
        }
    }
}

/// The minor version of a `file_format` such as `1.0` or `1.0-rc.3`.
fn minor_version(format: &str) -> Option<u32> {
    format.strip_prefix("1.")?.split(['-', '.']).next()?.parse().ok()
}
