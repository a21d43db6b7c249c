//! The child's variables.

use std::path::Path;

use warmline::__private::wire::SOCKET_VARIABLE;

use super::options::LineSources;
use super::process::Variables;
use super::{Run, server_options};
use crate::report_lines;

/// The settings that a child must not inherit: it would take our port and write our files.
const OURS_ALONE: [&str; 13] = [
    "WARMLINE_LISTEN",
    "WARMLINE_METRICS_MODE",
    "WARMLINE_LOG_DIR",
    "WARMLINE_METRICS_OUT",
    "WARMLINE_REPORT_OUT",
    "WARMLINE_LINES",
    "WARMLINE_PREFETCH",
    "WARMLINE_PAUSE_GC",
    "WARMLINE_SOCKET",
    "WARMLINE_HANDOFF",
    report_lines::POD_UID_VARIABLE,
    report_lines::SWITCH_VARIABLE,
    report_lines::WORKLOAD_VARIABLE,
];

impl Run {
    pub(super) fn child_variables(&self, traceparent: &str, socket: Option<&Path>) -> Variables {
        let mut variables = Variables::default();
        for name in OURS_ALONE.iter().chain(&server_options::VARIABLES) {
            variables.remove(name);
        }
        if !self.is_vllm() {
            variables.set("TRACEPARENT", traceparent);
            // The Python hook unsets TRACEPARENT at `import vllm`, if it still equals this copy.
            variables.set("WARMLINE_TRACEPARENT", traceparent);
            variables.remove("TRACESTATE");
        }
        if let Some(socket) = socket {
            variables.set(SOCKET_VARIABLE, socket);
        }
        for (name, path) in [
            ("WARMLINE_METRICS_CONFIG", &self.metrics_config),
            ("WARMLINE_TS_CONFIG", &self.ts_config),
        ] {
            if let Some(Ok(path)) = path.as_ref().map(std::path::absolute) {
                variables.set(name, path);
            }
        }
        variables
    }

    pub(super) fn reads_log(&self) -> bool {
        self.lines == LineSources::All || self.server.profile.is_some()
    }

    /// vLLM makes `TRACEPARENT` the parent of every request that brings none. They would all join
    /// the start's trace, and all be sampled.
    fn is_vllm(&self) -> bool {
        let runs_vllm = |word: &str| {
            let program = word.rsplit('/').next().unwrap_or(word);
            program == "vllm" || program.starts_with("vllm.entrypoints")
        };
        // An argument may be a whole script, as for `sh -c`.
        let mut arguments = self.command.iter().map(|argument| argument.to_string_lossy());
        self.server.has_profile("vllm")
            || arguments.any(|argument| argument.split_whitespace().any(runs_vllm))
    }
}
