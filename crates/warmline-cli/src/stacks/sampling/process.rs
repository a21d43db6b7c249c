//! One process, from one sample to the next.

use std::collections::HashMap;
use std::path::PathBuf;
use std::sync::{Arc, LazyLock};
use std::time::{Duration, Instant};

use procfs::process::{MMapPath, Process, StatFlags};
use warmline::__private::timeline::{MAX_TEXT_BYTES, kept};

use super::counters::cpu_time;
use super::python::{Interpreters, PythonThread, StackReader};
use super::waits::Waits;
use crate::stacks::code::{FunctionKind, Stack};
use crate::stacks::sample::{ProcessSample, ThreadSample, Wait, WaitRole};

/// How often a title is read again, and a native process is searched for an interpreter at first.
const REFRESH: Duration = Duration::from_secs(1);
/// Before this much CPU time, an interpreter has no frames, and a search for them is dear.
const INTERPRETER_START: Duration = Duration::from_millis(8);
/// A process that uses this share of a core is at work, though its Python threads all wait.
const BUSY_SHARE: f64 = 0.2;
/// A runtime with more threads has them in pools, whose first ones are like the rest.
const MAX_THREADS: usize = 32;
const EXIT: &str = "leave Python";

static OUR_PROGRAM: LazyLock<Option<PathBuf>> =
    LazyLock::new(|| std::fs::read_link("/proc/self/exe").ok());

pub(super) struct SampledProcess {
    pid: i32,
    first_seen: Instant,
    identity: Option<ProcessIdentity>,
    reader: StackReader,
    has_had_frames: bool,
    waits: Waits,
    /// The process's CPU time just before the last whole sample, and when that was.
    cpu: Option<(Duration, Instant)>,
    /// How many turns on a CPU each sleeping thread has had.
    turns: HashMap<i32, u64>,
    latest: Option<ProcessSample>,
}

struct ProcessIdentity {
    program: Option<PathBuf>,
    parent: i32,
    title: Arc<str>,
    is_python: bool,
    is_a_fork: bool,
    read_at: Instant,
    /// When next to search the process's libraries for an embedded interpreter.
    search_at: Instant,
}

impl SampledProcess {
    pub(super) fn new(pid: i32) -> Self {
        Self {
            pid,
            first_seen: Instant::now(),
            identity: None,
            reader: StackReader::default(),
            has_had_frames: false,
            waits: Waits::new(pid),
            cpu: None,
            turns: HashMap::new(),
            latest: None,
        }
    }

    /// A process whose CPU time has not moved is where it was, and is not read.
    pub(super) fn sample(
        &mut self,
        shared: &mut Interpreters,
        tree: &[i32],
    ) -> Option<&ProcessSample> {
        let cpu = cpu_time(self.pid)?;
        if self.cpu.is_some_and(|(before, _)| before == cpu) {
            for thread in self.latest.iter_mut().flat_map(|latest| &mut latest.threads) {
                thread.was_active = thread.role() > WaitRole::Waiting;
            }
        } else if self.read(cpu, shared, tree).is_none() {
            (self.latest, self.cpu) = (None, Some((cpu, Instant::now())));
        }
        self.latest.as_ref()
    }

    /// Returns `None` if the process has ended.
    fn read(&mut self, cpu: Duration, shared: &mut Interpreters, tree: &[i32]) -> Option<()> {
        let now = Instant::now();
        self.identify(now)?;
        let ProcessIdentity { parent, title, is_python, is_a_fork, .. } = self.identity.as_ref()?;
        let mut sample = ProcessSample {
            pid: self.pid,
            parent: *parent,
            title: title.clone(),
            is_python: *is_python,
            is_stale: false,
            threads: Vec::new(),
        };
        let has_started = *is_a_fork || cpu >= INTERPRETER_START || now > self.first_seen + REFRESH;
        let has_stacks = sample.is_python && !self.reader.has_given_up();
        let threads = (has_stacks && has_started).then(|| self.reader.read(self.pid, shared));
        let is_busy = self.cpu.is_some_and(|(before, at)| {
            cpu.saturating_sub(before) >= (now - at).mul_f64(BUSY_SHARE)
        });
        match threads.flatten().filter(|threads| !threads.is_empty()) {
            Some(threads) => sample.threads = self.python_threads(threads, is_busy, tree),
            // A failed reading is made again next time, and the last one stands until then.
            None if has_stacks && self.latest.as_ref().is_some_and(|last| last.is_python) => {
                self.latest.as_mut()?.is_stale = true;
                return Some(());
            }
            None => {
                let stack = if sample.is_python {
                    Stack::default()
                } else {
                    Stack::of_process(&sample.title)
                };
                let wait = self.strongest_wait(tree);
                sample.threads.push(self.thread(None, Some(self.pid), stack, wait));
                if has_stacks {
                    self.latest = Some(sample);
                    return Some(());
                }
            }
        }
        (self.latest, self.cpu) = (Some(sample), Some((cpu, now)));
        Some(())
    }

    fn identify(&mut self, now: Instant) -> Option<()> {
        let program = std::fs::read_link(format!("/proc/{}/exe", self.pid)).ok();
        // Until it runs the server's command, our child is a copy of us.
        if program.is_some() && program == *OUR_PROGRAM {
            return None;
        }
        let known = self.identity.take().filter(|known| known.program == program);
        if known.is_none() {
            (self.reader, self.waits) = (StackReader::default(), Waits::new(self.pid));
        }
        // A fork is soon replaced by another program, or takes a title. A process with no program
        // is about to be a zombie.
        let is_fresh = |known: &ProcessIdentity| {
            let lasts = REFRESH.min(known.read_at - self.first_seen);
            known.program.is_some() && now < known.read_at + lasts
        };
        if known.as_ref().is_some_and(is_fresh) {
            self.identity = known;
            return Some(());
        }

        let process = Process::new(self.pid).ok()?;
        let stat = process.stat().ok().filter(|stat| stat.state != 'Z')?;
        let name = program.as_ref().and_then(|path| path.file_name()?.to_str());
        let mut is_python = name.unwrap_or(&stat.comm).starts_with("python")
            || known.as_ref().is_some_and(|known| known.is_python);
        let mut search_at = known.map_or(now + REFRESH / 5, |known| known.search_at);
        if !is_python && now >= search_at {
            is_python = embeds_python(&process);
            search_at = now + (now - self.first_seen);
        }
        let title = is_python.then(|| crate::python::title_of(self.pid.unsigned_abs()));
        let title = title.flatten().unwrap_or_else(|| stat.comm.clone());
        self.identity = Some(ProcessIdentity {
            program,
            parent: stat.ppid,
            title: kept(&title, MAX_TEXT_BYTES).into(),
            is_python,
            is_a_fork: stat.flags().is_ok_and(|flags| flags.contains(StatFlags::PF_FORKNOEXEC)),
            read_at: now,
            search_at,
        });
        Some(())
    }

    fn python_threads(
        &mut self,
        mut threads: Vec<PythonThread>,
        is_busy: bool,
        tree: &[i32],
    ) -> Vec<ThreadSample> {
        let main = threads.iter().position(|thread| thread.native_id == Some(self.pid));
        let mut main = threads.remove(main.unwrap_or(0));
        // Freeing a large library's objects takes seconds, after the last frame has gone.
        if main.stack != Stack::default() {
            self.has_had_frames |=
                main.stack.own.iter().any(|site| site.function.kind != FunctionKind::Import);
        } else if self.has_had_frames && self.is_an_interpreter() {
            main.stack = Stack::of_process(EXIT);
        }
        let another_has_the_gil = threads.iter().any(|thread| thread.has_the_gil);
        threads.retain(|thread| !thread.stack.own.is_empty());
        threads.truncate(MAX_THREADS);

        let mut others = Vec::new();
        for thread in threads {
            let wait = match thread.native_id {
                Some(id) => {
                    let was_running = self
                        .last(Some(id.unsigned_abs().into()))
                        .is_some_and(|last| last.wait == Wait::Running);
                    self.python_wait(id, &thread, was_running, tree)
                }
                None if thread.has_the_gil => Wait::Running,
                None if thread.stack.is_handing_on() => Wait::Unknown,
                None => self.strongest_of_others(tree),
            };
            let id = thread.native_id.map_or(thread.python_id, |id| id.unsigned_abs().into());
            others.push(self.thread(Some(id), thread.native_id, thread.stack, wait));
        }

        let mut wait = self.python_wait(self.pid, &main, another_has_the_gil, tree);
        let is_alone =
            !another_has_the_gil && others.iter().all(|other| other.wait != Wait::Running);
        // A busy process whose Python threads all wait has handed its work to native threads, such
        // as OpenMP's.
        if is_busy
            && is_alone
            && matches!(wait, Wait::Lock { .. })
            && self.strongest_of_others(tree) == Wait::Running
        {
            wait = Wait::Running;
        }
        others.insert(0, self.thread(None, Some(self.pid), main.stack, wait));
        others
    }

    fn python_wait(
        &mut self,
        id: i32,
        thread: &PythonThread,
        may_lack_the_gil: bool,
        tree: &[i32],
    ) -> Wait {
        match self.waits.of_thread(id, tree) {
            Wait::Running if thread.stack.is_spinning() => Wait::Unknown,
            // The wait for the GIL has a time limit.
            Wait::Lock { is_timed: true } if may_lack_the_gil && !thread.stack.is_handing_on() => {
                Wait::Running
            }
            wait => wait,
        }
    }

    /// Of the main thread's wait and the others', the one that says most.
    fn strongest_wait(&mut self, tree: &[i32]) -> Wait {
        let main = self.waits.of_thread(self.pid, tree);
        if main.role() >= WaitRole::Outside {
            return main;
        }
        let other = self.strongest_of_others(tree);
        if other.role() >= WaitRole::Outside { other } else { main }
    }

    fn strongest_of_others(&mut self, tree: &[i32]) -> Wait {
        let tasks = std::fs::read_dir(format!("/proc/{}/task", self.pid)).into_iter().flatten();
        let ids = tasks.flatten().filter_map(|task| task.file_name().to_str()?.parse().ok());
        let mut strongest = Wait::Unknown;
        for id in ids.filter(|&id| id != self.pid).take(MAX_THREADS) {
            let wait = self.waits.of_thread(id, tree);
            if wait == Wait::Running {
                return wait;
            }
            if wait.role() > strongest.role() {
                strongest = wait;
            }
        }
        strongest
    }

    fn thread(
        &mut self,
        id: Option<u64>,
        native_id: Option<i32>,
        stack: Stack,
        wait: Wait,
    ) -> ThreadSample {
        let has_woken = wait == Wait::Sleep && native_id.is_none_or(|id| self.has_had_a_turn(id));
        let before = self.last(id);
        let was_active = before.is_some_and(|before| before.role() > WaitRole::Waiting);
        match before.filter(|before| *before.stack == stack) {
            Some(before) => {
                let wakes = before.wakes + u32::from(has_woken && before.wait == Wait::Sleep);
                ThreadSample { id, stack: before.stack.clone(), wait, wakes, was_active }
            }
            None => ThreadSample { id, stack: stack.into(), wait, wakes: 0, was_active },
        }
    }

    /// A program that embeds Python has no frames between its calls into it.
    fn is_an_interpreter(&self) -> bool {
        let program =
            self.identity.as_ref().and_then(|identity| identity.program.as_ref()?.file_name());
        program.is_some_and(|name| name.to_string_lossy().starts_with("python"))
    }

    fn last(&self, id: Option<u64>) -> Option<&ThreadSample> {
        self.latest.as_ref()?.threads.iter().find(|thread| thread.id == id)
    }

    /// Whether this thread has run since it was last asked about.
    fn has_had_a_turn(&mut self, id: i32) -> bool {
        let task = Process::new(self.pid).and_then(|process| process.task_from_tid(id));
        let Ok(times) = task.and_then(|task| task.schedstat()) else { return true };
        if self.turns.len() > 4 * MAX_THREADS {
            self.turns.clear();
        }
        self.turns.insert(id, times.pcount) != Some(times.pcount)
    }
}

fn embeds_python(process: &Process) -> bool {
    process.maps().into_iter().flatten().any(|mapping| match mapping.pathname {
        MMapPath::Path(path) => {
            path.file_name().is_some_and(|name| name.to_string_lossy().starts_with("libpython3"))
        }
        _ => false,
    })
}
