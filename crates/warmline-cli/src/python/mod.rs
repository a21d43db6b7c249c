//! The steps of a Python server's start, found by a hook in each of its interpreters.
//!
//! The hook, whose source is in `hook/`, writes a line for each step. The steps are added to a load
//! only when it ends, since only then is it known what the log and the program have told of it.
//! Between loads the hook is silent, except about a model that it sees being loaded.

mod compile_cache;
mod events;
mod folder;
#[cfg(any(test, fuzzing))]
pub(crate) mod fuzz;
mod hints;
mod line;
mod live;
mod losses;
mod naming;
mod on_demand;
mod placement;
mod process;
mod record;
mod script;
mod step;
mod tree;

use std::ffi::OsString;
use std::io;
use std::ops::Range;
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use warmline::__private::console::warn;
use warmline::__private::ids::SpanId;
use warmline::__private::inputs::Inputs;
use warmline::__private::sync::lock;
use warmline::__private::timeline::{Ending, Event, Outcome, Span, Timeline};

pub(crate) use self::live::LiveSteps;
pub(crate) use self::on_demand::OnDemandLoad;
pub(crate) use self::process::{of_process, title_of};

use self::folder::{Folder, HookFlag};
use self::losses::Loss;
use self::placement::HookPlacement;
use self::process::Unhooked;
use self::record::StepRecord;
use self::script::PathUse;
use self::step::{HookStep, StepKind, StepState};

/// How often to call [`Hook::poll`].
pub(crate) const POLL: Duration = Duration::from_millis(200);

/// After this long with no step, a server is taken to have started.
const QUIET_AFTER_A_MODEL: Duration = Duration::from_secs(1);
const QUIET_AFTER_IMPORTS: Duration = Duration::from_secs(5);
/// With more steps than this and no load, the server is serving.
const MAX_STEPS_BEFORE_A_LOAD: usize = 20_000;
/// How long the hook goes on reporting after a load, so as not to miss the beginning of the next.
const LISTEN_AFTER_A_LOAD: Duration = Duration::from_secs(2);
/// A start that never ends must not go without garbage collection for ever.
const LONGEST_GC_PAUSE: Duration = Duration::from_secs(30 * 60);

#[derive(Clone, Copy, Debug, Default)]
pub(crate) struct HookSettings {
    pub(crate) flush: Flush,
    /// No garbage collection until the first load has ended.
    pub(crate) pauses_gc: bool,
}

/// When the hook makes Python's standard streams line-buffered.
#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub(crate) enum Flush {
    Never,
    /// In a program whose code has `[PHASE]` or `[METRICS]`.
    #[default]
    IfTagged,
    Always,
}

/// Where the supervisor's loads stand.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum LoadStatus {
    /// There has been none, and there is no probe or profile that would open one.
    NoneYet,
    Open,
    Over,
}

/// A load to add the hook's steps to: one that is about to end, or a snapshot of an open one.
#[derive(Debug)]
pub(crate) struct LoadToExplain<'a> {
    pub(crate) timeline: &'a Timeline,
    /// From the timeline's zero to the end that it is about to get.
    pub(crate) during: Range<Instant>,
    pub(crate) ending: &'a Ending,
    pub(crate) marked: &'a [MarkedPhase],
    /// Whether `--model`, a line or the log has named the model.
    pub(crate) is_named: bool,
    pub(crate) others_are_open: bool,
}

/// A phase that the program marked itself.
#[derive(Clone, Copy, Debug)]
pub(crate) struct MarkedPhase {
    pub(crate) span: SpanId,
    pub(crate) process: Option<u32>,
}

#[derive(Debug)]
pub(crate) struct Hook(Mutex<HookState>);

#[derive(Debug)]
struct HookState {
    folder: Folder,
    record: StepRecord,
    later_loads: on_demand::OnDemandFinder,
    /// When a load last ended while another was open.
    shared_until: Option<Instant>,
    stage: StartStage,
    began: Instant,
    /// When a load was last seen to be open.
    last_open: Instant,
    /// An interpreter without the hook, which matters once there is a load.
    unhooked: Option<Unhooked>,
    next_search: Option<Instant>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
enum StartStage {
    /// Any step may turn out to be part of the server's start.
    Starting,
    /// The server seems to have started, with nothing to say when it was ready.
    StartedUnseen,
    /// A load has ended.
    Started,
}

impl Hook {
    /// Writes the hook to a folder, which is removed when this is dropped.
    pub(crate) fn with(settings: HookSettings) -> io::Result<Self> {
        let mut folder = Folder::new()?;
        folder.set(HookFlag::Loading, true)?;
        folder.set(HookFlag::PauseGc, settings.pauses_gc)?;
        folder.set(HookFlag::FlushAlways, settings.flush == Flush::Always)?;
        folder.set(HookFlag::FlushIfTagged, settings.flush == Flush::IfTagged)?;
        let now = Instant::now();
        Ok(Self(Mutex::new(HookState {
            folder,
            record: StepRecord::new(),
            later_loads: on_demand::OnDemandFinder::default(),
            shared_until: None,
            stage: StartStage::Starting,
            began: now,
            last_open: now,
            unhooked: None,
            next_search: Some(now),
        })))
    }

    pub(crate) fn count_losses_in(&self, inputs: Arc<Inputs>) {
        lock(&self.0).record.losses.counted_in = Some(inputs);
    }

    /// The `PYTHONPATH` that gives `command` the hook, unless it has to go without.
    pub(crate) fn python_path_for(&self, command: &[OsString]) -> Option<OsString> {
        let mut state = lock(&self.0);
        let is_unset = std::env::var_os("PYTHONPATH").is_none_or(|path| path.is_empty());
        let path_use = if is_unset { PathUse::of(command) } else { PathUse::default() };
        if let Some(script) = path_use.default_in {
            warn(format!(
                "the Python hook is off, as it would defeat the default for PYTHONPATH in {}; \
                 set PYTHONPATH before warmline starts, or put `warmline run` inside the script",
                script.display()
            ));
            state.next_search = None;
            return None;
        }
        state.set(HookFlag::HidePath, path_use.python_asks);
        state.set(HookFlag::EmptyEntry, path_use.leaves_an_empty_entry);
        Some(state.folder.python_path())
    }

    /// What the hook found during a load. Apply the events before the load's own end.
    pub(crate) fn explain(&self, load: &LoadToExplain<'_>) -> Vec<Event<Instant>> {
        let state = &mut *lock(&self.0);
        state.read();
        state.search_for_unhooked();
        state.warn_of_unhooked();
        let steps = state.steps_of(load);
        let mut shown = state.shown(steps.clone(), load);
        state.record.losses.add(Loss::TooManySteps, tree::keep_the_longest(&mut shown));
        let events = describe(shown, load, HookPlacement::new(load, &state.record));

        (state.stage, state.last_open) = (StartStage::Started, Instant::now());
        if load.others_are_open {
            state.shared_until = Some(load.during.end);
            state.record.forget(&steps);
        } else {
            state.next_search = None;
            state.set(HookFlag::PauseGc, false);
            state.later_loads.start_ended(&steps, &state.record);
            if load.ending.outcome != Outcome::Ok {
                state.record.forget(&steps);
            }
            state.record.forget_until(load.during.end);
        }
        events
    }

    /// The steps of a load that is still open, for a copy of its timeline. Running ones don't end.
    fn so_far(&self, load: &LoadToExplain<'_>) -> Vec<Event<Instant>> {
        let state = &mut *lock(&self.0);
        state.read();
        let mut shown = state.shown(state.steps_of(load), load);
        tree::keep_the_longest(&mut shown);
        let mut placement = HookPlacement::new(load, &state.record);
        placement.is_still_open = true;
        describe(shown, load, placement)
    }

    /// Reads what the hook has written, and returns the models that were loaded outside any load.
    pub(crate) fn poll(&self, loads: LoadStatus, child_has_ended: bool) -> Vec<OnDemandLoad> {
        let state = &mut *lock(&self.0);
        state.read();
        if state.next_search.is_some_and(|next| next <= Instant::now()) {
            state.search_for_unhooked();
        }
        if loads == LoadStatus::Open {
            state.last_open = Instant::now();
            state.warn_of_unhooked();
        }
        if loads == LoadStatus::NoneYet
            && state.stage == StartStage::Starting
            && has_started_unseen(&state.record, child_has_ended)
        {
            state.stage = StartStage::StartedUnseen;
            warn(
                "to see where this server's start went, add --ready URL, an address that answers once it is ready",
            );
        }
        if state.stage == StartStage::StartedUnseen || state.began.elapsed() > LONGEST_GC_PAUSE {
            state.set(HookFlag::PauseGc, false);
        }
        let is_listening = match state.stage {
            _ if loads == LoadStatus::Open => true,
            StartStage::Started => state.last_open.elapsed() < LISTEN_AFTER_A_LOAD,
            _ => state.record.steps().len() < MAX_STEPS_BEFORE_A_LOAD,
        };
        state.set(HookFlag::Loading, is_listening);
        if loads == LoadStatus::Over && state.stage == StartStage::Started {
            return state.later_loads.take(&mut state.record, child_has_ended);
        }
        Vec::new()
    }
}

impl HookState {
    fn read(&mut self) {
        match self.folder.restore() {
            Ok(was_cleaned) => self.record.losses.add(Loss::FolderCleaned, was_cleaned.into()),
            Err(error) => self.record.losses.add_once(Loss::FolderUnusable(error)),
        }
        self.record.read(&mut self.folder);
    }

    fn set(&mut self, switch: HookFlag, is_on: bool) {
        if let Err(error) = self.folder.set(switch, is_on) {
            self.record.losses.add_once(Loss::FolderUnusable(error));
        }
    }

    /// Looks at the server's processes, ever more seldom, until its start is over.
    fn search_for_unhooked(&mut self) {
        if self.next_search.is_none() {
            return;
        }
        let found = process::interpreters_without(self.folder.path());
        // Read after the search, as an interpreter may have written its first line meanwhile.
        self.read();
        let is_so =
            |found: &Unhooked| !found.is_presumed || !self.record.has_heard_from(found.process);
        self.unhooked = found.into_iter().find(is_so);
        let next = Instant::now() + self.began.elapsed() / 4;
        self.next_search = self.unhooked.is_none().then_some(next);
    }

    fn warn_of_unhooked(&mut self) {
        if let Some(Unhooked { process, reason, .. }) = self.unhooked.take() {
            self.record.losses.add(Loss::Unhooked { process, reason: reason.into() }, 1);
        }
    }

    fn steps_of(&self, load: &LoadToExplain<'_>) -> Vec<HookStep> {
        let steps = tree::nest(self.record.until(load.during.end), &self.record).into_iter();
        let mut steps: Vec<_> = steps.filter_map(|step| step.after(load.during.start)).collect();
        if load.others_are_open || self.shared_until > Some(load.during.start) {
            let placement = HookPlacement::new(load, &self.record);
            steps.retain(|step| placement.claims(step));
        }
        steps
    }

    fn shown(&self, steps: Vec<HookStep>, load: &LoadToExplain<'_>) -> Vec<HookStep> {
        let is_only_the_client = !load.marked.is_empty()
            && steps.iter().flat_map(HookStep::all).all(HookStep::is_routine);
        if is_only_the_client {
            return Vec::new();
        }
        let total = load.during.end - load.during.start;
        tree::finish(steps, &self.record, total, load.timeline.spans())
    }
}

fn describe(
    steps: Vec<HookStep>,
    load: &LoadToExplain<'_>,
    placement: HookPlacement<'_>,
) -> Vec<Event<Instant>> {
    let mut events = Vec::new();
    if !load.is_named {
        events.extend(naming::main_model(&steps).map(Event::Name));
    }
    if load.ending.outcome == Outcome::Ok && load.marked.is_empty() {
        let doubt = |model| format!("the server was taken for ready while it was loading {model}");
        events.extend(still_loading(&steps).map(|model| Event::Doubt(doubt(model))));
        // A server's log may tell of a load that went by a way that the hook doesn't see.
        let is_a_load = |span: &Span| span.phase.as_deref() == Some(StepKind::Model.phase());
        if has_only_failed(&steps) && !load.timeline.spans().iter().any(is_a_load) {
            let doubt = "the server was taken for ready although its model failed to load";
            events.push(Event::Doubt(doubt.into()));
        }
    }
    events.extend(placement.events(steps));
    events
}

/// A model that was being downloaded or loaded, and that no worker had loaded yet.
fn still_loading(steps: &[HookStep]) -> Option<&str> {
    let is_loading = |step: &HookStep| step.loads_a_model() || step.kind == StepKind::Download;
    let loads = || steps.iter().flat_map(HookStep::all).filter(|step| is_loading(step));
    let unfinished = loads().filter(|step| step.state == StepState::Open);
    unfinished
        .filter_map(|step| step.model.as_deref())
        .find(|&model| !loads().any(|step| step.has_loaded(model)))
}

/// Whether the server tried to load a model, and no try succeeded.
fn has_only_failed(steps: &[HookStep]) -> bool {
    let (mut next, mut tries) = (Vec::from_iter(steps), Vec::new());
    while let Some(step) = next.pop() {
        // The weights may have been read well inside a try that failed.
        if step.loads_a_model() {
            tries.push(step);
        } else {
            next.extend(&step.children);
        }
    }
    !tries.is_empty() && tries.iter().all(|step| step.error.is_some())
}

/// Whether a server seems to have started, with nothing to say when it was ready.
fn has_started_unseen(record: &StepRecord, child_has_ended: bool) -> bool {
    // A program with our client calls `ready` itself, or else wants metrics alone.
    if record.steps().any(HookStep::imports_the_client) {
        return false;
    }
    let has_a_model = record.steps().any(HookStep::loads_a_model);
    if record.steps().len() >= MAX_STEPS_BEFORE_A_LOAD {
        return true;
    }
    if child_has_ended {
        return has_a_model;
    }
    // A module may run its server, and so never finish its import.
    if record.steps().any(|step| step.state == StepState::Open && step.kind != StepKind::Import) {
        return false;
    }
    let quiet = if has_a_model { QUIET_AFTER_A_MODEL } else { QUIET_AFTER_IMPORTS };
    record.steps().map(|step| step.end).max().is_some_and(|last| last.elapsed() >= quiet)
}
