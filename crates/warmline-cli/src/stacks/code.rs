//! A Python stack, reduced to the frames that a person would point to.

use std::collections::HashSet;
use std::sync::Arc;

use warmline::__private::timeline::{Frame, MAX_TEXT_BYTES, is_installed, kept, short_path};

/// Libraries that only carry out what their caller asked for.
const PLUMBING: [&str; 26] = [
    "aiohttp",
    "anyio",
    "backoff",
    "click",
    "filelock",
    "fire",
    "gevent",
    "grpc",
    "h11",
    "httpcore",
    "httpcore2",
    "httpx",
    "httpx2",
    "opentelemetry",
    "requests",
    "starlette",
    "tenacity",
    "tqdm",
    "typer",
    "typing_extensions.py",
    "urllib3",
    "uvicorn",
    "uvloop",
    "warmline",
    "wrapt",
    "zmq",
];
/// What decorators call their inner functions, and Python its nameless ones.
const WRAPPERS: [&str; 20] = [
    "<dictcomp>",
    "<genexpr>",
    "<lambda>",
    "<listcomp>",
    "<setcomp>",
    "_call_impl",
    "_fn",
    "_inner",
    "_inner_fn",
    "_wrapped_call_impl",
    "_wrapper",
    "async_wrapper",
    "decorate_context",
    "decorated",
    "inner",
    "inner_f",
    "sync_wrapper",
    "wrapped",
    "wrapper",
    "wrapper_function",
];
/// Functions that wait for another process by spinning, as vLLM's do on their shared memory.
const SPINS: [&str; 2] = ["MessageQueue.acquire_read", "sched_yield"];
const MODULE: &str = "<module>";
const IMPORTLIB: &str = "<frozen importlib";

const MAX_DEPTH: usize = 96;
/// So many frames from each end of a deep stack are shown.
const SHOWN_FRAMES: usize = 16;
/// The most functions that are interned, as generated code has no end of names.
const MAX_FUNCTIONS: usize = 20_000;

#[derive(Debug, PartialEq, Eq, Hash)]
pub(super) struct PythonFunction {
    pub(super) name: String,
    pub(super) file: String,
    pub(super) kind: FunctionKind,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub(super) enum FunctionKind {
    Call,
    /// The top level of the program.
    Script,
    /// The top level of a module that is being imported.
    Import,
    /// A process that is not Python, under its title.
    Process,
}

#[derive(Clone, Debug, PartialEq, Eq, Hash)]
pub(super) struct CallSite {
    pub(super) function: Arc<PythonFunction>,
    pub(super) line: u32,
}

#[derive(Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Stack {
    /// The frames of the program and its libraries, outermost first.
    pub(super) own: Vec<CallSite>,
    /// The plumbing that the innermost `own` frame called, and the innermost frame of that.
    pub(super) call: Option<CallSite>,
    top: Option<CallSite>,
}

impl PythonFunction {
    /// What a step in this function is called.
    pub(super) fn step_name(&self) -> String {
        let path = short_path(&self.file);
        let module = path.trim_end_matches(".py").trim_end_matches("/__init__").replace('/', ".");
        match self.kind {
            FunctionKind::Import => format!("import {module}"),
            FunctionKind::Script => path.into(),
            // Before Python 3.11, a method's name lacks its class.
            FunctionKind::Call if self.name.starts_with("__") => format!("{module}.{}", self.name),
            FunctionKind::Call | FunctionKind::Process => self.name.replace(".<locals>", ""),
        }
    }

    pub(super) fn package(&self) -> &str {
        short_path(&self.file).split_once('/').map_or("", |(package, _)| package)
    }
}

impl CallSite {
    fn frame(&self, is_plumbing: bool) -> Frame {
        let PythonFunction { name, file, .. } = &*self.function;
        Frame { function: name.clone(), file: file.clone(), line: self.line, is_plumbing }
    }
}

impl Stack {
    pub(super) fn of_process(title: &str) -> Self {
        let function =
            PythonFunction { name: title.into(), file: String::new(), kind: FunctionKind::Process };
        Self { own: vec![CallSite { function: function.into(), line: 0 }], ..Self::default() }
    }

    /// The depth of the outermost module of `package` that is being imported.
    pub(super) fn import_of(&self, package: &str) -> Option<usize> {
        self.own.iter().position(|CallSite { function, .. }| {
            let mut names = function.file.trim_end_matches(".py").split('/');
            function.kind == FunctionKind::Import && names.any(|name| name == package)
        })
    }

    pub(super) fn is_importing(&self) -> bool {
        self.call.as_ref().is_some_and(|call| call.function.file.starts_with(IMPORTLIB))
    }

    /// Whether the thread is inside one of Python's ways to wait for a thread, a task or a process.
    pub(super) fn is_handing_on(&self) -> bool {
        let ways = ["threading.py", "queue.py", "concurrent/", "asyncio/", "multiprocessing/"];
        let mut plumbing = self.call.iter().chain(&self.top);
        plumbing.any(|site| ways.iter().any(|way| short_path(&site.function.file).starts_with(way)))
    }

    pub(super) fn is_spinning(&self) -> bool {
        self.own.iter().any(|site| SPINS.contains(&site.function.name.as_str()))
    }

    /// Whether the thread waits for another to finish, and not just for something to happen.
    pub(super) fn awaits_a_thread(&self) -> bool {
        self.is_calling("concurrent/")
            || self.call.as_ref().is_some_and(|call| call.function.name.ends_with("join"))
    }

    /// Whether the stack has called plumbing whose file's path begins with `path`.
    pub(super) fn is_calling(&self, path: &str) -> bool {
        self.call.as_ref().is_some_and(|call| short_path(&call.function.file).starts_with(path))
    }

    /// The frames to show, innermost first.
    pub(super) fn frames(&self) -> Vec<Frame> {
        let top = self.top.iter().filter(|&top| Some(top) != self.call.as_ref());
        let mut own = Vec::from_iter(
            self.own.iter().rev().filter(|site| site.function.kind != FunctionKind::Process),
        );
        if own.len() > 2 * SHOWN_FRAMES {
            own.drain(SHOWN_FRAMES..own.len() - SHOWN_FRAMES);
        }
        let plumbing = top.chain(&self.call).map(|site| site.frame(true));
        plumbing.chain(own.into_iter().map(|site| site.frame(false))).collect()
    }
}

/// A frame as it was read.
pub(super) struct RawFrame<'a> {
    pub(super) name: &'a str,
    pub(super) file: &'a str,
    pub(super) line: u32,
}

/// Keeps one copy of each function's names.
#[derive(Default)]
pub(super) struct Functions(HashSet<Arc<PythonFunction>>);

impl Functions {
    /// `frames` has the outermost first.
    pub(super) fn stack(&mut self, frames: &[RawFrame<'_>]) -> Stack {
        // A forked worker still has the frames of its parent, below those of its own work.
        let is_fork = |frame: &RawFrame<'_>| {
            frame.name.ends_with("_bootstrap") && frame.file.ends_with("multiprocessing/process.py")
        };
        let frames = &frames[frames.iter().rposition(is_fork).unwrap_or(0)..];

        let mut stack = Stack::default();
        let mut call = None;
        for (place, frame) in frames.iter().enumerate() {
            let caller = place.checked_sub(1).map(|outer| frames[outer].file);
            let kind = match frame.name {
                MODULE if caller.is_some_and(|file| file.starts_with(IMPORTLIB)) => {
                    FunctionKind::Import
                }
                MODULE => FunctionKind::Script,
                _ => FunctionKind::Call,
            };
            if is_wrapper(frame) || is_the_hooks(frame) {
                continue;
            }
            if is_plumbing(frame, kind, frames.get(place + 1)) {
                call = call.or(Some(frame));
            } else if stack.own.len() < MAX_DEPTH {
                stack.own.push(self.site(frame, kind));
                call = None;
            }
        }
        stack.top = call
            .and(frames.iter().rfind(|frame| !is_the_hooks(frame)))
            .map(|top| self.site(top, FunctionKind::Call));
        stack.call = call.map(|call| self.site(call, FunctionKind::Call));
        stack
    }

    fn site(&mut self, frame: &RawFrame<'_>, kind: FunctionKind) -> CallSite {
        let mut function =
            PythonFunction { name: frame.name.into(), file: frame.file.into(), kind };
        if !self.0.contains(&function) {
            function.name = kept(&function.name, MAX_TEXT_BYTES);
            function.file = kept(&function.file, MAX_TEXT_BYTES);
        }
        if let Some(known) = self.0.get(&function) {
            return CallSite { function: known.clone(), line: frame.line };
        }
        if self.0.len() >= MAX_FUNCTIONS {
            self.0.clear();
        }
        let function = Arc::new(function);
        self.0.insert(function.clone());
        CallSite { function, line: frame.line }
    }
}

fn is_wrapper(frame: &RawFrame<'_>) -> bool {
    let name = frame.name.rsplit('.').next().unwrap_or_default();
    WRAPPERS.contains(&name) && (frame.name.contains("<locals>") || name.starts_with(['<', '_']))
}

fn is_the_hooks(frame: &RawFrame<'_>) -> bool {
    frame.file.ends_with(": warmline>") || frame.file.contains("/_warmline_hook/")
}

fn is_plumbing(frame: &RawFrame<'_>, kind: FunctionKind, callee: Option<&RawFrame<'_>>) -> bool {
    let file = frame.file;
    if file == "<string>" {
        // The file `<string>` is `python -c`'s, which is also how multiprocessing starts a worker.
        let starts = [IMPORTLIB, "/multiprocessing/spawn.py", "/resource_tracker.py"];
        return callee.is_some_and(|callee| starts.iter().any(|start| callee.file.contains(start)))
            || frame.name.starts_with("__create_fn__");
    }
    if is_installed(file) {
        let package = short_path(file).split('/').next().unwrap_or_default();
        return kind == FunctionKind::Call && PLUMBING.contains(&package);
    }
    let is_standard = file.contains("/lib/python3") || file.contains("/lib64/python3");
    is_standard || file.ends_with("/sitecustomize.py") || file.starts_with("<frozen ")
}

#[cfg(test)]
pub(super) mod tests {
    use super::*;

    /// A stack from `file:function:line` for each frame, outermost first.
    pub(in crate::stacks) fn stack(frames: &str) -> Stack {
        let frames = frames.split(", ").map(|frame| {
            let parts = Vec::from_iter(frame.split(':'));
            let line = parts.get(2).map_or(1, |line| line.parse().unwrap());
            RawFrame { file: parts[0], name: parts[1], line }
        });
        Functions::default().stack(&Vec::from_iter(frames))
    }

    fn names(stack: &Stack) -> Vec<String> {
        stack.own.iter().map(|site| site.function.step_name()).collect()
    }

    #[test]
    fn plumbing_and_wrappers_are_left_out() {
        let stack = stack(
            "/srv/main.py:<module>, <frozen importlib._bootstrap>:_find_and_load, \
             /v/site-packages/lib/__init__.py:<module>, /v/site-packages/lib/a.py:timed.<locals>.wrapper, \
             /v/site-packages/lib/a.py:Hub.fetch, /v/site-packages/requests/api.py:get, \
             /usr/lib/python3.11/http/client.py:begin, /usr/lib/python3.11/ssl.py:SSLSocket.read:7",
        );
        assert_eq!(names(&stack), ["main.py", "import lib", "Hub.fetch"]);
        let shown = Vec::from_iter(stack.frames().iter().take(3).map(Frame::to_string));
        assert_eq!(
            shown,
            ["SSLSocket.read (ssl.py:7)", "get (requests/api.py:1)", "Hub.fetch (lib/a.py:1)"]
        );
    }

    #[test]
    fn a_forked_worker_does_not_have_its_parents_frames() {
        let stack = stack(
            "/srv/main.py:<module>, /srv/main.py:launch, \
             /usr/lib/python3.11/multiprocessing/process.py:BaseProcess._bootstrap, /srv/main.py:work",
        );
        assert_eq!(names(&stack), ["work"]);
    }
}
