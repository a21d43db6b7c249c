//! One line from the hook: a step that has begun, the whole of one that has ended, or no step.

use std::path::PathBuf;

use serde::Deserialize;

use super::step::StepKind;

/// Times are seconds on the process's monotonic clock.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct HookLine {
    pub(super) process: u32,
    pub(super) parent_process: u32,
    pub(super) thread: u64,
    /// When the line was written, and that moment in Unix seconds.
    pub(super) now: f64,
    pub(super) unix: f64,
    /// Why the hook could not start in this process.
    pub(super) problem: Option<String>,
    /// How many lines the process has lost since its last.
    pub(super) unwritten: u32,

    pub(super) start: Option<f64>,
    pub(super) end: Option<f64>,
    pub(super) kind: StepKind,
    /// The exception that left the step.
    pub(super) error: Option<String>,
    pub(super) cpu_seconds: f64,

    pub(super) module: String,
    /// Whether the module is of the standard library.
    pub(super) is_standard: bool,
    pub(super) compile_seconds: f64,
    pub(super) compiled_files: u64,
    pub(super) compiled_in: String,

    /// A name on the hub, or an absolute path.
    pub(super) model: Option<String>,
    /// When the file at that path was last changed, in Unix seconds.
    pub(super) changed: Option<f64>,
    pub(super) device: Option<String>,
    pub(super) bytes: Option<u64>,
    /// Whether the model's folder had too many files to measure.
    pub(super) is_unmeasured: bool,
    pub(super) cache: Option<String>,
    /// The folder where vLLM keeps what it has compiled.
    pub(super) compile_cache: Option<PathBuf>,

    /// Where a download's file or folder is.
    pub(super) path: Option<String>,
    pub(super) fetched_bytes: u64,
    pub(super) is_online: bool,
    pub(super) is_forced: bool,
}
