//! Something wrong in a declarations file.

use std::fmt;

use crate::text::one_line;

/// A file with more problems than this is most likely the wrong file.
pub(super) const MAX_PROBLEMS: usize = 200;

const MAX_BYTES: usize = 1000;

/// A place in a file. Both numbers start at 1.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct Place {
    pub line: usize,
    pub column: usize,
}

impl Place {
    /// The start of the file.
    pub const START: Self = Self { line: 1, column: 1 };
}

/// An error or a warning, with its place and its fix.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub struct Problem {
    pub place: Place,
    is_error: bool,
    what: String,
    fix: String,
}

impl Problem {
    pub fn error(place: Place, what: impl Into<String>, fix: impl Into<String>) -> Self {
        let mut what = what.into();
        // The message may quote a value of any length. A long one is left out whole.
        if let Some((start, _)) = what.split_once('`').filter(|_| what.len() > MAX_BYTES) {
            let end = what.rsplit_once('`').map_or("", |(_, end)| end);
            what = format!("{start}`…`{end}");
        }
        Self { place, is_error: true, what, fix: fix.into() }
    }

    pub fn warning(place: Place, what: impl Into<String>, fix: impl Into<String>) -> Self {
        Self { is_error: false, ..Self::error(place, what, fix) }
    }

    /// Whether this keeps the file from loading.
    pub fn is_error(&self) -> bool {
        self.is_error
    }

    /// The problem as compilers print theirs, so that editors can jump to it.
    pub fn in_file(&self, file: impl fmt::Display) -> String {
        self.written(file, "\n  fix: ")
    }

    pub fn on_one_line(&self, file: impl fmt::Display) -> String {
        self.written(file, "; ")
    }

    fn written(&self, file: impl fmt::Display, before_fix: &str) -> String {
        let Place { line, column } = self.place;
        let severity = if self.is_error { "error" } else { "warning" };
        let (what, fix) = (one_line(&self.what), one_line(&self.fix));
        format!("{file}:{line}:{column}: {severity}: {what}{before_fix}{fix}")
    }
}
