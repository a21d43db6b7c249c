//! Models that a server loads once it is ready. Each is a load of its own.

use std::collections::{BTreeMap, HashSet};
use std::ops::Range;
use std::time::{Duration, Instant, SystemTime};

use warmline::__private::timeline::{Ending, Event, Outcome};

use super::events::{StepContext, push_events};
use super::losses::Loss;
use super::record::StepRecord;
use super::step::{HookStep, StepKind, StepState, is_full_name_of};
use super::{naming, tree};

/// A longer pause between a thread's steps ends a load.
const MAX_PAUSE: Duration = Duration::from_millis(500);
const MAX_KNOWN_NAMES: usize = 10_000;

/// A load that is over.
#[derive(Debug)]
pub(crate) struct OnDemandLoad {
    pub(crate) model: String,
    pub(crate) during: Range<Instant>,
    pub(crate) ending: Ending,
    /// The events of the load's steps.
    pub(crate) events: Vec<Event<Instant>>,
}

#[derive(Debug, Default)]
pub(super) struct OnDemandFinder {
    /// The model that the server was ready with, and the workers that had yet to load it.
    started_with: Option<String>,
    late_workers: HashSet<u32>,
    /// When the first load ended, in Unix seconds. A newer file may be a user's upload.
    ready_since: Option<f64>,
    /// The names of the models that have loaded, which are no user's text.
    known_names: HashSet<String>,
}

impl OnDemandFinder {
    /// Notes the workers that are still loading: a server is often ready with its first.
    pub(super) fn start_ended(&mut self, steps: &[HookStep], record: &StepRecord) {
        let now = SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default();
        self.ready_since.get_or_insert(now.as_secs_f64());
        let Some(model) = naming::main_model(steps) else { return };
        let done = steps.iter().flat_map(HookStep::all).filter(|step| step.has_loaded(&model));
        let done: HashSet<u32> = done.map(|step| step.process).collect();
        if !done.is_empty() {
            self.known_names.insert(model.clone());
            self.late_workers = record.processes().filter(|id| !done.contains(id)).collect();
            self.started_with = Some(model);
        }
    }

    /// Takes the loads that have ended out of `record`, along with the steps that led to none.
    pub(super) fn take(
        &mut self,
        record: &mut StepRecord,
        child_has_ended: bool,
    ) -> Vec<OnDemandLoad> {
        let now = Instant::now();
        let mut threads: BTreeMap<(u32, u64), Vec<HookStep>> = BTreeMap::new();
        for step in tree::nest(record.until(now), record) {
            threads.entry((step.process, step.thread)).or_default().push(step);
        }
        let (mut loads, mut taken) = (Vec::new(), Vec::new());
        for steps in threads.into_values() {
            let mut bursts = bursts(steps);
            let last = bursts.last().and_then(|burst| burst.last());
            if !child_has_ended && last.is_some_and(|last| now < last.end + MAX_PAUSE) {
                bursts.pop();
            }
            for burst in bursts {
                if loads_a_model(&burst) {
                    loads.extend(self.load(burst.clone(), record));
                }
                taken.extend(burst);
            }
        }
        record.forget(&taken);
        loads.sort_by_key(|load| load.during.start);
        loads
    }

    fn load(&mut self, mut steps: Vec<HookStep>, record: &mut StepRecord) -> Option<OnDemandLoad> {
        let (process, during) = (steps.first()?.process, steps.first()?.start..steps.last()?.end);
        let ending = ending(&steps);
        self.drop_users_names(&mut steps, &ending);
        let mut steps = tree::finish(steps, record, during.end - during.start, &[]);
        record.losses.add(Loss::TooManySteps, tree::keep_the_longest(&mut steps));
        let model = naming::main_model(&steps).unwrap_or_else(|| "model".into());
        let is_it = |first: &String| *first == model || is_full_name_of(first, &model);
        if self.started_with.as_ref().is_some_and(is_it) && self.late_workers.remove(&process) {
            return None;
        }

        if ending.outcome == Outcome::Ok && self.known_names.len() < MAX_KNOWN_NAMES {
            self.known_names.insert(model.clone());
        }
        let context = StepContext::load(record, during.end, &ending);
        let mut events = Vec::new();
        steps.iter().for_each(|step| push_events(step, context, &mut events));
        Some(OnDemandLoad { model, during, ending, events })
    }

    /// A name becomes a label, and a request may have chosen it. So a new one must load, and must
    /// not be that of a file that came after ready.
    fn drop_users_names(&self, steps: &mut [HookStep], ending: &Ending) {
        for step in steps {
            step.for_each(&mut |step| {
                let is_a_new_file = step.facts.file_changed >= self.ready_since;
                if is_a_new_file || ending.outcome != Outcome::Ok {
                    step.model.take_if(|name| !self.known_names.contains(name));
                }
            });
        }
    }
}

/// A request may read a file with the same calls as weights, so weights count only once assigned.
fn loads_a_model(steps: &[HookStep]) -> bool {
    let has = |kind| steps.iter().flat_map(HookStep::all).any(|step| step.kind == kind);
    has(StepKind::Model) || (has(StepKind::Weights) && has(StepKind::Assign))
}

/// Splits one thread's steps at each pause, and where it turns to another model.
fn bursts(steps: Vec<HookStep>) -> Vec<Vec<HookStep>> {
    let mut bursts: Vec<Vec<HookStep>> = Vec::new();
    let mut loaded: Option<String> = None;
    for step in steps {
        let is_another = loaded.is_some() && step.model.is_some() && step.model != loaded;
        let last = bursts.last().and_then(|burst| burst.last());
        if is_another || last.is_none_or(|last| step.start > last.end + MAX_PAUSE) {
            bursts.push(Vec::new());
            loaded = None;
        }
        if step.loads_a_model() && loaded.is_none() {
            loaded.clone_from(&step.model);
        }
        if let Some(burst) = bursts.last_mut() {
            burst.push(step);
        }
    }
    bursts
}

/// The last try at loading decides, unless the work was cut short.
fn ending(steps: &[HookStep]) -> Ending {
    let all = || steps.iter().flat_map(HookStep::all);
    if let Some(step) = all().find(|step| step.state != StepState::Ended) {
        let reason = format!("process {} ended in {}", step.process, step.name());
        return Ending::because(Outcome::Error, reason);
    }
    let is_a_try = |step: &&HookStep| step.loads_a_model() || step.kind == StepKind::Assign;
    let last = all().filter(is_a_try).max_by_key(|step| step.end);
    match last.and_then(|step| step.error.as_ref()) {
        Some(error) => Ending::because(Outcome::Error, error),
        None => Outcome::Ok.into(),
    }
}
