//! One stream of the child's lines: its output, or a connection to our socket.

use std::sync::{Arc, LazyLock, Mutex};

use memchr::memmem::Finder;
use regex::bytes::Regex;
use warmline::__private::drops::{Drops, Reason};
use warmline::__private::inputs::Inputs;
use warmline::__private::store::Registry;
use warmline::__private::sync::lock;
use warmline::__private::timeline::kept;
use warmline::__private::wire::{METRICS_PREFIX, PHASE_PREFIX, PhaseLine, Verb};

use super::loads::{LineAuthor, Loads, OUTPUT, SenderId};
use super::metric_intake::MetricIntake;

/// What TorchServe's C++ workers write before a line.
const LOG_LEVEL: &[u8] = b"INFO > ";

/// Reads the lines of one pipe or connection.
#[derive(Debug)]
pub(crate) struct TagReader {
    pub(super) author: LineAuthor,
    loads: Arc<Mutex<Loads>>,
    metrics: MetricIntake,
    drops: Arc<Drops>,
    warns_of_misplaced: bool,
    has_had_a_metric: bool,
}

impl TagReader {
    pub(crate) fn new(
        inputs: &Arc<Inputs>,
        loads: &Arc<Mutex<Loads>>,
        sender: SenderId,
        warns_of_misplaced: bool,
    ) -> Self {
        Self {
            author: LineAuthor { sender, process: None },
            loads: loads.clone(),
            metrics: MetricIntake::new(inputs.clone()),
            drops: inputs.cache.drops().clone(),
            warns_of_misplaced,
            has_had_a_metric: false,
        }
    }

    /// Takes a line without its end, and returns whether it was one of ours.
    pub(crate) fn line(&mut self, line: &[u8]) -> bool {
        let line = line.strip_prefix(LOG_LEVEL).unwrap_or(line);
        if let Some(metric) = line.strip_prefix(METRICS_PREFIX.as_bytes()) {
            if !self.has_had_a_metric {
                self.first_metric();
            }
            self.metrics.record(metric);
        } else if let Some(json) = line.strip_prefix(PHASE_PREFIX.as_bytes()) {
            match PhaseLine::parse(json) {
                Ok(line) => lock(&self.loads).apply(self.author, &line),
                Err(why) => self.drops.report(Reason::BadLine, 1, || {
                    format!("ignored a [PHASE] line: {}", kept(&why, 300))
                }),
            }
        } else {
            self.other_line(line);
            return false;
        }
        true
    }

    #[cold]
    fn first_metric(&mut self) {
        self.has_had_a_metric = true;
        self.metrics.may_be_users_text =
            self.author.sender == OUTPUT && lock(&self.loads).has_started();
    }

    /// Takes what follows a carriage return, where a progress bar leaves its line unfinished.
    /// Whoever can print that could have begun a line as well, so ours count behind the bar.
    pub(crate) fn redrawn_line(&mut self, line: &[u8]) -> bool {
        self.line(&line[find_prefix(line).unwrap_or(0)..])
    }

    fn other_line(&mut self, line: &[u8]) {
        if find_prefix(line).is_none() {
            return;
        }
        if let Some(metric) = quoted_by_torchserve(line) {
            self.metrics.record(metric);
        } else if self.warns_of_misplaced {
            let message = || "ignored a [METRICS] or [PHASE] that is not at the start of its line; check the worker's log format";
            self.drops.report(Reason::BadLine, 1, message);
        }
    }

    /// Whether a line ends a load or a model, so that what others sent before it must be read first.
    /// A launcher's join and hand-off don't, and must be read before the lines of its children.
    pub(crate) fn is_conclusive(line: &[u8]) -> bool {
        let line =
            line.strip_prefix(PHASE_PREFIX.as_bytes()).and_then(|json| PhaseLine::parse(json).ok());
        line.is_some_and(|line| matches!(line.verb(), Verb::Ready | Verb::Fail | Verb::Unload))
    }

    /// Stops reading from a sender that is still there.
    pub(crate) fn detach(mut self) {
        self.author.sender = OUTPUT;
    }

    /// Takes the start of a line that is too long to read.
    pub(crate) fn overlong_line(&mut self, start: &[u8]) {
        if [METRICS_PREFIX, PHASE_PREFIX].iter().any(|prefix| start.starts_with(prefix.as_bytes()))
        {
            self.drops.report(
                Reason::LineTooLong,
                1,
                || "ignored a [METRICS] or [PHASE] line of over 1 MiB",
            );
        }
    }
}

impl Drop for TagReader {
    fn drop(&mut self) {
        if self.author.sender != OUTPUT {
            lock(&self.loads).sender_left(self.author);
        }
    }
}

/// Whether any line of a text may be one of ours.
pub(crate) fn has_a_tag(text: &[u8]) -> bool {
    static TAGS: LazyLock<[Finder<'_>; 2]> =
        LazyLock::new(|| [METRICS_PREFIX, PHASE_PREFIX].map(Finder::new));
    TAGS.iter().any(|tag| tag.find(text).is_some())
}

/// Where one of our lines begins in a longer text.
fn find_prefix(line: &[u8]) -> Option<usize> {
    static PREFIXES: LazyLock<[Finder<'_>; 2]> =
        LazyLock::new(|| [Finder::new(METRICS_PREFIX), Finder::new("[PHASE]{")]);
    PREFIXES.iter().filter_map(|prefix| prefix.find(line)).min()
}

/// TorchServe's frontend takes its workers' metric lines, and repeats each in its own log.
fn quoted_by_torchserve(line: &[u8]) -> Option<&[u8]> {
    static QUOTE: LazyLock<Option<Regex>> = LazyLock::new(|| {
        let logger = r"^\S+ \[INFO \] \S+ org\.pytorch\.serve\.wlm\.WorkerLifeCycle - ";
        Regex::new(&format!(r"(?-u){logger}result=\[METRICS\](.*), pattern=\[METRICS\]$")).ok()
    });
    Some(QUOTE.as_ref()?.captures(line)?.get(1)?.as_bytes())
}
