//! Where a load's processes are, and where it has stalled.

use std::fmt;
use std::time::Duration;

use super::{Attribute, Attributes, MAX_TEXT_BYTES, kept};

#[derive(Clone, Debug, Default, PartialEq)]
pub struct Whereabouts {
    /// The processes as last seen, with the one that the load is waiting for first. A load that has
    /// become ready has none.
    pub processes: Vec<ProcessState>,
    pub stalls: Vec<Stall>,
    /// Since when an open load has been in one place, however short a time that is.
    pub still_since: Option<Duration>,
}

#[derive(Clone, Debug, Default, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct ProcessState {
    pub pid: i32,
    pub title: String,
    /// The file, peer, lock, pipe or child that the process waits on. A running process has none.
    pub waits_on: Option<String>,
    /// Python's frames, innermost first.
    pub stack: Vec<Frame>,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Frame {
    pub function: String,
    pub file: String,
    pub line: u32,
    /// Whether the frame is in the standard library, an HTTP client or the like.
    pub is_plumbing: bool,
}

/// A long stay in one place.
#[derive(Clone, Debug, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Stall {
    pub verdict: Progress,
    /// Seconds into the load.
    pub start: f64,
    pub seconds: f64,
    /// Whether the load has moved on.
    pub is_over: bool,
    /// CPU use and bytes moved, both over the last few seconds.
    pub cores: f64,
    pub bytes_per_second: f64,
    pub process: ProcessState,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
#[cfg_attr(feature = "serde", serde(rename_all = "lowercase"))]
pub enum Progress {
    /// Bytes move, memory fills, or new code runs.
    Progressing,
    /// The process uses the CPU, with no sign of progress.
    Busy,
    Blocked,
}

impl Progress {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Progressing => "progressing",
            Self::Busy => "busy",
            Self::Blocked => "blocked",
        }
    }
}

impl Whereabouts {
    /// The stall that the load is in, or ended in.
    pub fn current_stall(&self) -> Option<&Stall> {
        self.stalls.last().filter(|stall| !stall.is_over)
    }
}

impl Stall {
    /// What a span says of a stall in it.
    pub fn attributes(&self) -> Attributes {
        let mut facts = Attributes::default();
        facts.set("stall.verdict", Attribute::Text(self.verdict.as_str().into()));
        facts.set("stall.seconds", Attribute::Float(self.seconds));
        facts.set("stall.pid", Attribute::Integer(self.process.pid.into()));
        if let Some(frame) = self.process.stack.iter().find(|frame| !frame.is_plumbing) {
            facts.set("stall.in", Attribute::Text(frame.to_string()));
        }
        if let Some(wait) = &self.process.waits_on {
            facts.set("stall.waits_on", Attribute::Text(wait.clone()));
        }
        facts
    }
}

impl ProcessState {
    /// Shortens and redacts the process's texts, as for all that enters a timeline.
    pub fn cleaned(mut self) -> Self {
        let frames = self.stack.iter_mut().flat_map(|frame| [&mut frame.function, &mut frame.file]);
        for text in frames.chain([&mut self.title]).chain(&mut self.waits_on) {
            *text = kept(text, MAX_TEXT_BYTES);
        }
        self
    }
}

impl fmt::Display for Frame {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{} ({}:{})", self.function, short_path(&self.file), self.line)
    }
}

/// Whether a source file is an installed library's, and not the program's own.
pub fn is_installed(file: &str) -> bool {
    file.contains("-packages/")
}

/// A source file's path from its package's folder, or else its name alone.
pub fn short_path(file: &str) -> &str {
    let packaged =
        file.rsplit_once("site-packages/").or_else(|| file.rsplit_once("dist-packages/"));
    let standard = || file.rsplit_once("/lib/python")?.1.split_once('/');
    let in_a_package = || {
        let folder = file.strip_suffix("/__init__.py")?;
        Some(file.split_at(folder.rfind('/')? + 1))
    };
    let split = packaged.or_else(standard).or_else(in_a_package).or_else(|| file.rsplit_once('/'));
    split.map_or(file, |(_, rest)| rest)
}
