//! The steps that no load has taken yet, and their processes.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::{Duration, Instant, SystemTime};

use super::folder::Folder;
use super::line::HookLine;
use super::losses::{Loss, Losses};
use super::naming::ModelNames;
use super::process::{arguments, is_gone};
use super::step::{Compiled, HookStep, StepFacts, StepKind, StepState};

const MAX_STEPS: usize = 100_000;
/// A shorter import is dropped. The hook reported its beginning only in case it never ended.
const SHORTEST_IMPORT: Duration = Duration::from_millis(1);

#[derive(Debug)]
pub(super) struct StepRecord {
    steps: BTreeMap<StepKey, HookStep>,
    processes: HashMap<u32, HookedProcess>,
    names: ModelNames,
    last_read: Instant,
    pub(super) losses: Losses,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
struct StepKey {
    process: u32,
    thread: u64,
    start: Instant,
}

impl StepKey {
    fn of(step: &HookStep) -> Self {
        Self { process: step.process, thread: step.thread, start: step.start }
    }
}

#[derive(Debug)]
struct HookedProcess {
    parent: u32,
    /// The command line, or the title that the process has since given itself.
    arguments: Vec<String>,
    /// One moment on our clock, and on the process's own.
    anchor: Instant,
    anchor_seconds: f64,
}

impl HookedProcess {
    fn instant(&self, seconds: f64) -> Option<Instant> {
        let apart = Duration::try_from_secs_f64((seconds - self.anchor_seconds).abs()).ok()?;
        if seconds >= self.anchor_seconds {
            self.anchor.checked_add(apart)
        } else {
            self.anchor.checked_sub(apart)
        }
    }
}

impl StepRecord {
    pub(super) fn new() -> Self {
        Self {
            steps: BTreeMap::new(),
            processes: HashMap::new(),
            names: ModelNames::default(),
            last_read: Instant::now(),
            losses: Losses::default(),
        }
    }

    pub(super) fn read(&mut self, folder: &mut Folder) {
        // Checked before the lines are read, so that a process that ended its steps isn't blamed.
        let open = self.steps().filter(|step| step.state == StepState::Open);
        let mut gone: HashSet<u32> = open.map(|step| step.process).collect();
        gone.retain(|&process| is_gone(process));

        let now = Instant::now();
        let mut heard = HashSet::new();
        let mut over_budget = 0;
        for text in folder.new_lines().split_inclusive(|&byte| byte == b'\n') {
            // The hook writes an empty line for each step that it may not send.
            if text == b"\n" {
                over_budget += 1;
                continue;
            }
            // A full disk can leave half a line, which costs that step and the next.
            match serde_json::from_slice::<HookLine>(text) {
                Ok(line) => {
                    heard.insert(line.process);
                    self.add(line);
                }
                Err(_) => self.losses.add(Loss::BadLine, 1),
            }
        }
        self.losses.add(Loss::OverBudget, over_budget);
        self.last_read = now;
        for id in heard {
            if let Some((process, arguments)) = self.processes.get_mut(&id).zip(arguments(id)) {
                process.arguments = arguments;
            }
        }
        for step in self.steps.values_mut() {
            if step.state == StepState::Open && gone.contains(&step.process) {
                (step.state, step.end) = (StepState::Abandoned, now.max(step.start));
            }
        }
    }

    pub(super) fn add(&mut self, line: HookLine) -> Option<()> {
        self.losses.add(Loss::Unwritten, line.unwritten as usize);
        self.losses.add(Loss::Unmeasured, usize::from(line.is_unmeasured && line.end.is_some()));
        if let Some(reason) = line.problem {
            self.losses.add(Loss::Unhooked { process: line.process, reason }, 1);
        }
        let last_read = self.last_read;
        let process = self.processes.entry(line.process).or_insert_with(|| HookedProcess {
            parent: line.parent_process,
            arguments: Vec::new(),
            anchor: written_at(line.unix, last_read),
            anchor_seconds: line.now,
        });
        let start = process.instant(line.start?)?;
        let end = process.instant(line.end.or(line.start)?)?.max(start);

        let name = line.model.as_deref().and_then(|given| self.names.of(given));
        let is_of_a_file = name.as_ref().is_some_and(|name| name.is_of_a_file);
        let mut facts = StepFacts {
            // A missing file counts as new, since a request may have chosen its name.
            file_changed: is_of_a_file.then(|| line.changed.unwrap_or(f64::INFINITY)),
            is_unreachable: line.kind.is_of_the_hub()
                && line.error.as_deref().is_some_and(is_a_failure_to_connect),
            cpu_seconds: line.cpu_seconds,
            device: line.device,
            cache: line.cache,
            compile_cache: line.compile_cache,
            fetched_bytes: line.fetched_bytes,
            is_online: line.is_online,
            is_forced: line.is_forced,
            ..StepFacts::default()
        };
        if line.compiled_files > 0 {
            facts.compiled.push(Compiled {
                seconds: line.compile_seconds,
                files: line.compiled_files,
                folder: line.compiled_in,
            });
        }
        match line.path.zip(line.bytes) {
            Some((path, bytes)) => {
                if let Some(model) = &line.model {
                    self.names.downloaded(model, &path);
                }
                facts.files.insert(path, bytes);
            }
            None => facts.bytes = line.bytes,
        }
        let step = HookStep {
            kind: line.kind,
            process: line.process,
            thread: line.thread,
            start,
            end,
            state: if line.end.is_some() { StepState::Ended } else { StepState::Open },
            error: line.error,
            module: line.module,
            is_standard: line.is_standard,
            model: name.map(|name| name.text),
            rank: None,
            facts,
            children: Vec::new(),
        };

        self.steps.remove(&StepKey::of(&step));
        let is_trivial = step.kind == StepKind::Import
            && step.state == StepState::Ended
            && step.length() < SHORTEST_IMPORT;
        if self.steps.len() >= MAX_STEPS {
            self.losses.add(Loss::TooManySteps, usize::from(step.state == StepState::Ended));
        } else if !is_trivial {
            self.steps.insert(StepKey::of(&step), step);
        }
        Some(())
    }

    pub(super) fn steps(&self) -> impl ExactSizeIterator<Item = &HookStep> {
        self.steps.values()
    }

    /// The steps as they stood at `end`, by thread and then by their start.
    pub(super) fn until(&self, end: Instant) -> Vec<HookStep> {
        let mut steps: Vec<_> = self.steps().filter(|step| step.start < end).cloned().collect();
        for step in &mut steps {
            if step.state == StepState::Open || step.end > end {
                (step.state, step.end, step.error) = (StepState::Open, end, None);
            }
        }
        steps
    }

    pub(super) fn parent_of(&self, process: u32) -> Option<u32> {
        self.processes.get(&process).map(|process| process.parent)
    }

    pub(super) fn arguments_of(&self, process: u32) -> &[String] {
        self.processes.get(&process).map_or(&[], |process| &process.arguments)
    }

    pub(super) fn title_of(&self, process: u32) -> Option<String> {
        let parent = || self.parent_of(process).map(|parent| self.arguments_of(parent).to_vec());
        super::process::title(self.arguments_of(process), parent)
    }

    pub(super) fn has_heard_from(&self, process: u32) -> bool {
        self.processes.contains_key(&process)
    }

    pub(super) fn processes(&self) -> impl Iterator<Item = u32> {
        self.processes.keys().copied()
    }

    pub(super) fn forget(&mut self, steps: &[HookStep]) {
        for step in steps.iter().flat_map(HookStep::all) {
            self.steps.remove(&StepKey::of(step));
        }
        self.forget_processes();
    }

    /// Forgets what began before `end`, except a call that went on, and the steps inside it.
    pub(super) fn forget_until(&mut self, end: Instant) {
        let mut going_on = HashSet::new();
        self.steps.retain(|key, step| {
            if step.kind != StepKind::Import && (step.state == StepState::Open || step.end > end) {
                going_on.insert((key.process, key.thread));
            }
            step.start >= end || going_on.contains(&(key.process, key.thread))
        });
        self.forget_processes();
    }

    fn forget_processes(&mut self) {
        let with_steps: HashSet<u32> = self.steps.keys().map(|key| key.process).collect();
        self.processes.retain(|id, _| with_steps.contains(id) || !is_gone(*id));
    }
}

/// When a line was written. It was after `last_read`, even if the time of day has been stepped.
fn written_at(unix_seconds: f64, last_read: Instant) -> Instant {
    let now = Instant::now();
    let unix_now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_secs_f64();
    let age = Duration::try_from_secs_f64(unix_now - unix_seconds).unwrap_or_default();
    // A line is timed a little before it is written.
    let oldest = now - last_read + super::POLL;
    now.checked_sub(age.min(oldest)).unwrap_or(now)
}

/// Whether an exception's type is one of those that HTTP clients raise for a dead network.
fn is_a_failure_to_connect(error: &str) -> bool {
    let type_name = error.split(':').next().unwrap_or(error);
    ["Connect", "Timeout", "Proxy", "SSL"].iter().any(|word| type_name.contains(word))
}
