//! Reads an interpreter's stacks with py-spy.

use std::cell::Cell;
use std::fs::File;
use std::io::ErrorKind;
use std::panic::{self, AssertUnwindSafe};
use std::sync::Once;
use std::time::Duration;

use py_spy::config::LockingStrategy;
use py_spy::{Config, PythonSpy, StackTrace};
use warmline::__private::console::warn;
use warmline::__private::usage::thread_cpu;

use crate::stacks::code::{Functions, RawFrame, Stack};

/// An interpreter that is starting, or changing its stack, can't be read for a moment.
const FAILURES_BEFORE_ATTACHING_AGAIN: u32 = 4;
const ATTEMPTS: u32 = 7;
/// A stack that changes as it is read gives an error, or seems to begin half way.
const READS_PER_SAMPLE: u32 = 5;

/// What the readers of all processes share.
#[derive(Default)]
pub(super) struct Interpreters {
    functions: Functions,
    pub(super) attaching_cost: Duration,
}

#[derive(Default)]
pub(super) struct StackReader {
    spy: Option<PythonSpy>,
    /// Failed reads since the last stack that was read.
    failures: u32,
    attempts: u32,
    samples_to_skip: u32,
    /// The function at the bottom of the oldest thread's stack, in the last sample.
    root: Option<Root>,
}

#[derive(PartialEq)]
struct Root {
    name: String,
    file: String,
}

pub(super) struct PythonThread {
    pub(super) python_id: u64,
    /// Known from Python 3.11.
    pub(super) native_id: Option<i32>,
    pub(super) has_the_gil: bool,
    pub(super) stack: Stack,
}

impl StackReader {
    pub(super) fn has_given_up(&self) -> bool {
        self.spy.is_none() && self.attempts >= ATTEMPTS
    }

    /// The threads, oldest first.
    pub(super) fn read(
        &mut self,
        pid: i32,
        shared: &mut Interpreters,
    ) -> Option<Vec<PythonThread>> {
        if self.spy.is_none() {
            self.attach(pid, shared);
        }
        let Some(traces) = whole_stacks(self.spy.as_mut()?, &mut self.root) else {
            self.failures += 1;
            if self.failures.is_multiple_of(FAILURES_BEFORE_ATTACHING_AGAIN) {
                // The process may have replaced itself by another Python.
                self.spy = None;
            }
            return None;
        };
        (self.failures, self.attempts) = (0, 0);
        Some(traces.iter().rev().map(|trace| thread(trace, &mut shared.functions)).collect())
    }

    fn attach(&mut self, pid: i32, shared: &mut Interpreters) {
        if self.has_given_up() || self.samples_to_skip > 0 {
            self.samples_to_skip = self.samples_to_skip.saturating_sub(1);
            return;
        }
        if let Err(error) = File::open(format!("/proc/{pid}/mem")) {
            if error.kind() == ErrorKind::PermissionDenied {
                self.attempts = ATTEMPTS;
                say_once(pid, remedy());
            }
            return;
        }
        let config = Config {
            blocking: LockingStrategy::NonBlocking,
            // These two would read Python's objects, and look at the server's files.
            collect_thread_names: false,
            full_filenames: true,
            ..Config::default()
        };
        let began = thread_cpu();
        let attached =
            guarded(|| PythonSpy::new(pid, &config).map_err(|error| format!("{error:#}")));
        shared.attaching_cost += thread_cpu().saturating_sub(began);
        self.samples_to_skip = (1 << self.attempts) - 1;
        self.attempts += 1;
        match attached {
            Ok(spy) => self.spy = Some(spy),
            Err(error) if self.has_given_up() => {
                say_once(pid, &format!("{error}; use CPython 3.15 or earlier"));
            }
            Err(_) => {}
        }
    }
}

fn whole_stacks(spy: &mut PythonSpy, last_root: &mut Option<Root>) -> Option<Vec<StackTrace>> {
    let mut read = None;
    for _ in 0..READS_PER_SAMPLE {
        let traces = guarded(|| spy.get_stack_traces().map_err(|error| error.to_string()));
        let Ok(traces) = traces else { continue };
        let frame = traces.last().and_then(|oldest| oldest.frames.last());
        let root = frame.map(|it| Root { name: it.name.clone(), file: it.filename.clone() });
        // A new root is believed once it has been read twice.
        if root == *last_root {
            return Some(traces);
        }
        (*last_root, read) = (root, Some(traces));
    }
    read
}

fn thread(trace: &StackTrace, functions: &mut Functions) -> PythonThread {
    let frames = trace.frames.iter().rev().map(|frame| RawFrame {
        name: &frame.name,
        file: &frame.filename,
        line: frame.line.try_into().unwrap_or(0),
    });
    PythonThread {
        python_id: trace.thread_id,
        native_id: trace.os_thread_id.and_then(|id| id.try_into().ok()),
        has_the_gil: trace.owns_gil,
        stack: functions.stack(&Vec::from_iter(frames)),
    }
}

fn remedy() -> &'static str {
    let scope = std::fs::read_to_string("/proc/sys/kernel/yama/ptrace_scope").unwrap_or_default();
    match scope.trim() {
        "3" => "Yama forbids it; boot with kernel.yama.ptrace_scope at 1",
        "2" => {
            "Yama forbids it; give warmline CAP_SYS_PTRACE, or set kernel.yama.ptrace_scope to 1"
        }
        _ => {
            "it has changed its user, or made itself undumpable; start warmline as that user, or give it CAP_SYS_PTRACE"
        }
    }
}

fn say_once(pid: i32, remedy: &str) {
    static SAID: Once = Once::new();
    SAID.call_once(|| {
        warn(format!(
            "cannot read the stacks of process {pid}: {remedy}. All else is still reported"
        ));
    });
}

/// py-spy can panic on memory that changes as it is read. That is one failed sample, and no message.
fn guarded<T>(read: impl FnOnce() -> Result<T, String>) -> Result<T, String> {
    thread_local!(static IS_READING: Cell<bool> = const { Cell::new(false) });
    static QUIETENED: Once = Once::new();
    QUIETENED.call_once(|| {
        let report = panic::take_hook();
        panic::set_hook(Box::new(move |panic| {
            if !IS_READING.get() {
                report(panic);
            }
        }));
    });
    IS_READING.set(true);
    let result = panic::catch_unwind(AssertUnwindSafe(read));
    IS_READING.set(false);
    result.unwrap_or_else(|_| Err("its memory is not laid out as expected".into()))
}
