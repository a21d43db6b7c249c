//! A command that is measured.

use std::ffi::OsString;
use std::path::Path;

use warmline::__private::report::Load;
use warmline::__private::secrets::{redacted_command, redacted_words};
use warmline::__private::timeline::Attribute;

use super::Bench;
use crate::diff::tag;
use crate::shell;

pub(super) const SHELL: &str = "sh";

#[derive(Debug)]
pub(crate) struct ServerCommand {
    pub(super) arguments: Vec<OsString>,
    /// As it would be typed, without its secrets.
    pub(super) command_line: String,
    /// The load's name if nothing names its model. Both commands have the same.
    pub(super) default_model: String,
    /// `before` or `after`, if there are two commands.
    side: Option<&'static str>,
}

impl ServerCommand {
    pub(crate) fn of(arguments: Vec<OsString>) -> Self {
        let words = Vec::from_iter(arguments.iter().map(|word| word.display().to_string()));
        let words = redacted_words(&words);
        let program = Path::new(words.first().map_or("", String::as_str));
        let default_model = program.file_name().unwrap_or_default().display().to_string();
        let command_line = shell::command_line(&words);
        Self { arguments, command_line, default_model, side: None }
    }

    /// The command of `--against`, if there is one, and then the main one.
    pub(super) fn all(bench: &Bench) -> Vec<Self> {
        let mut main = Self::of(bench.command.clone());
        let Some(against) = &bench.against else { return vec![main] };
        main.side = Some(tag::AFTER);
        let baseline = Self {
            arguments: [SHELL, "-c", against].map(OsString::from).into(),
            command_line: redacted_command(against),
            default_model: main.default_model.clone(),
            side: Some(tag::BEFORE),
        };
        vec![baseline, main]
    }

    /// As in `start 3 of 10, BEFORE`.
    pub(super) fn title(&self, kind: &str, number: u32, all: u32) -> String {
        let side = self.side.map(|side| format!(", {}", side.to_uppercase())).unwrap_or_default();
        format!("{kind} {number} of {all}{side}")
    }

    /// Writes into `load` which run it was.
    pub(super) fn tag(&self, load: &mut Load, number: u32, cold_caches: Option<&[&str]>) {
        if load.model == SHELL {
            load.model.clone_from(&self.default_model);
        }
        let Some(root) = load.spans.first_mut().map(|root| &mut root.attributes) else { return };
        root.set(tag::RUN, Attribute::Integer(number.into()));
        root.set(tag::COMMAND, Attribute::Text(self.command_line.clone()));
        if let Some(side) = self.side {
            root.set(tag::SIDE, Attribute::Text(side.into()));
        }
        if let Some(caches) = cold_caches {
            root.set(tag::COLD_CACHES, Attribute::Text(caches.join(tag::CACHE_SEPARATOR)));
        }
    }
}
