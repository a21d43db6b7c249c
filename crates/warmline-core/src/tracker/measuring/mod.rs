//! Reads the counters at each step's ends, and on a thread of its own while a load is open.

mod attribution;
mod history;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::{Arc, Mutex, Weak};
use std::time::{Duration, Instant};

use self::attribution::Attribution;
use self::history::History;
use super::{LoadId, Measure, Origin, Tracker};
use crate::clock::Clock;
use crate::sync::lock;
use crate::timeline::evidence::WeightFile;
use crate::timeline::{ROOT, SpanIndex, Timeline};

/// The name of the thread that samples.
pub(crate) const SAMPLER: &str = "warmline-watch";
const SHORTEST_PAUSE: Duration = Duration::from_millis(50);
const LONGEST_PAUSE: Duration = Duration::from_secs(10);
/// A pause is this many times the CPU time of a reading, which bounds the cost of a large tree.
const PAUSE_PER_COST: u32 = 300;
/// How long to sample for an expected load. A server that has reported none by then never will.
const EXPECTED_WITHIN: Duration = Duration::from_secs(3600);
const MAX_ENDED_LOADS: usize = 100;

pub(super) struct Measuring(Arc<Sampler>);

struct Sampler {
    clock: Clock,
    measure: Measure,
    state: Mutex<SamplerState>,
}

#[derive(Default)]
struct SamplerState {
    history: History,
    /// The open loads, and those that ended beside them.
    loads: BTreeMap<LoadId, MeasuredLoad>,
    /// Until this time, a load may still begin that counts from the start of the process.
    expected_until: Option<Instant>,
    is_sampling: bool,
}

#[derive(Default)]
struct MeasuredLoad {
    /// When the load left `boot`. Until then, loads share one process's start, and don't count as
    /// running beside each other.
    first_step: Option<Instant>,
    end: Option<Instant>,
    /// The steps that we found to have run alone.
    alone: Vec<SpanIndex>,
}

impl SamplerState {
    fn is_watching(&self, now: Instant) -> bool {
        self.expected_until > Some(now) || self.loads.values().any(|load| load.end.is_none())
    }
}

impl Measuring {
    pub(super) fn new(clock: Clock, measure: Measure, origin: Option<&Origin>) -> Self {
        let mut state = SamplerState::default();
        if let Some(origin) = origin {
            state.history.record(origin.at, origin.usage.clone());
        }
        Self(Arc::new(Sampler { clock, measure, state: Mutex::new(state) }))
    }

    /// Reads the counters for an event at `at`, unless they have been read since. That is slow, so
    /// call it with the tracker unlocked.
    pub(super) fn read_for(&self, at: Instant) {
        if !lock(&self.0.state).history.is_read_since(at) {
            self.0.read();
        }
    }

    pub(super) fn opened(&self, load: LoadId) {
        let mut state = lock(&self.0.state);
        state.loads.insert(load, MeasuredLoad::default());
        self.keep_sampling(&mut state);
    }

    pub(super) fn step_began(&self, load: LoadId, at: Instant) {
        if let Some(load) = lock(&self.0.state).loads.get_mut(&load) {
            load.first_step = Some(load.first_step.map_or(at, |first| first.min(at)));
        }
    }

    /// Gives its evidence to a step that has just ended, or to the load. `start` is the load's.
    pub(super) fn ended(&self, id: LoadId, load: &mut Timeline, start: Instant, index: SpanIndex) {
        let state = &mut *lock(&self.0.state);
        let Some(mut own) = state.loads.remove(&id) else { return };
        let since_start = |at: Instant| at.saturating_duration_since(start);
        let others = state.loads.values().filter_map(|other| {
            Some(since_start(other.first_step?)..other.end.map_or(Duration::MAX, since_start))
        });
        let mut attribution =
            Attribution { load, start, history: &state.history, others: others.collect() };
        if index == ROOT {
            attribution.load(&std::mem::take(&mut own.alone));
        } else if attribution.step(index) {
            own.alone.push(index);
        }
        state.loads.insert(id, own);
    }

    /// Notes that the load has ended, or has been handed to another process.
    pub(super) fn closed(&self, load: LoadId) {
        let (now, state) = (self.0.clock.now(), &mut *lock(&self.0.state));
        state.expected_until = None;
        if let Some(load) = state.loads.get_mut(&load) {
            load.end = Some(now);
        }
        let ended = state.loads.iter().filter(|(_, load)| load.end.is_some());
        if let Some((&oldest, _)) = ended.rev().nth(MAX_ENDED_LOADS) {
            state.loads.remove(&oldest);
        }
        if !state.is_watching(now) {
            state.loads.clear();
            state.history.clear();
        }
    }

    fn keep_sampling(&self, state: &mut SamplerState) {
        if !state.is_sampling && state.history.has_readings() {
            let sampler = Arc::downgrade(&self.0);
            let thread = std::thread::Builder::new().name(SAMPLER.into());
            // If the thread can't start, the readings at each step's ends still give coarser
            // evidence.
            state.is_sampling = thread.spawn(move || sample(&sampler)).is_ok();
        }
    }
}

impl Sampler {
    /// Reads the counters, and returns the CPU time that the reading took.
    fn read(&self) -> Duration {
        let at = self.clock.now();
        let usage = (self.measure)();
        let cost = usage.cost;
        lock(&self.state).history.record(at, usage);
        cost
    }
}

fn sample(sampler: &Weak<Sampler>) {
    let mut pause = SHORTEST_PAUSE;
    loop {
        std::thread::sleep(pause);
        let Some(sampler) = sampler.upgrade() else { return };
        let mut state = lock(&sampler.state);
        state.is_sampling = state.is_watching(sampler.clock.now());
        if !state.is_sampling {
            return;
        }
        drop(state);
        pause = (sampler.read() * PAUSE_PER_COST).clamp(SHORTEST_PAUSE, LONGEST_PAUSE);
    }
}

/// For a supervisor, which learns of its child's first load only when that is under way.
impl Tracker {
    /// Samples from now on, though no load is open yet.
    pub fn expect_a_load(&self) {
        let mut state = lock(&self.measuring.0.state);
        state.expected_until = Some(self.clock.now() + EXPECTED_WITHIN);
        self.measuring.keep_sampling(&mut state);
    }

    /// Whether a load is open or expected.
    pub fn is_watching(&self) -> bool {
        lock(&self.measuring.0.state).is_watching(self.clock.now())
    }

    /// Notes a weight file that was opened at some moment in `opened`.
    pub fn saw_weights(&self, opened: Range<Instant>, file: WeightFile) {
        lock(&self.measuring.0.state).history.saw(opened, file);
    }
}
