//! From timelines to the `model.load.*` metrics.

mod open;

use std::collections::{HashMap, HashSet};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant, SystemTime};

use open::OpenPhases;
use warmline_core::clock::Clock;
use warmline_core::ids::Ids;
use warmline_core::store::{Amount, Feed, Series};
use warmline_core::sync::lock;
use warmline_core::timeline::{
    Outcome, RELOAD, ROOT, SpanIndex, Timeline, UNATTRIBUTED, kept_name,
};
use warmline_core::tracker::Observer;

use crate::cache::Cache;
use crate::torchserve::WorkerLoadTime;

/// Long enough for any scrape interval to see a load that a newer one has replaced.
const RECENT_FOR: Duration = Duration::from_secs(600);
/// Replaced and failed loads must leave room in the gauges for the models that are serving.
const MAX_PAST_LOADS: usize = 200;

pub(crate) struct LoadMetrics {
    time: Feed,
    phase_time: Feed,
    ready: Feed,
    open_phases: OpenPhases,
    recent_time: Feed,
    recent_phase_time: Feed,
    recent_end: Feed,
    recent_failure: Feed,
    worker_load_time: WorkerLoadTime,
    /// The levels of a `serving::Model`, which `unload` ends.
    request_levels: [Feed; 2],
    clock: Clock,
    state: Mutex<GaugeState>,
}

#[derive(Default)]
struct GaugeState {
    /// The model of each open load.
    loading: HashMap<Ids, String>,
    ready: HashSet<String>,
    /// The gauges' series of open phases and of recent loads, kept so that they can be ended.
    open_phases: Vec<Arc<Series>>,
    recent: Vec<RecentLoad>,
}

struct RecentLoad {
    model: String,
    ended_at: Instant,
    replaced: bool,
    failed: bool,
    series: Vec<Arc<Series>>,
}

impl LoadMetrics {
    pub(crate) fn new(cache: &Cache, clock: Clock) -> Self {
        let feed = |name: &str, labels: &[&str]| cache.feed(name, labels);
        let per_load = ["model", "outcome", "cache", "trace_id", "kind"];
        Self {
            time: feed("model.load.time", &["model", "outcome", "cache"]),
            phase_time: feed("model.load.phase.time", &["model", "phase", "outcome"]),
            ready: feed("model.ready", &["model"]),
            open_phases: OpenPhases::new(cache),
            recent_time: feed("model.load.recent.time", &per_load),
            recent_phase_time: feed(
                "model.load.recent.phase.time",
                &["model", "phase", "trace_id"],
            ),
            recent_end: feed("model.load.recent.end.timestamp", &per_load),
            recent_failure: feed(
                "model.load.recent.failure.timestamp",
                &["model", "phase", "outcome", "trace_id"],
            ),
            worker_load_time: WorkerLoadTime::new(feed),
            request_levels: ["model.active_requests", "model.queue.depth"]
                .map(|name| feed(name, &["model"])),
            clock,
            state: Mutex::default(),
        }
    }

    /// A model has a `model.ready` for as long as anything else is known of it.
    fn update_ready(&self, state: &GaugeState, model: &str) {
        let is_ready = state.ready.contains(model);
        let is_known = is_ready
            || state.loading.values().any(|loading| loading == model)
            || state.recent.iter().any(|load| load.model == model);
        if is_known {
            self.ready.number(&[model], u8::from(is_ready).into());
        } else {
            self.ready.remove(&[model]);
        }
    }

    /// Observes a load that has just ended.
    fn record(&self, state: &mut GaugeState, load: &Timeline) {
        let (model, outcome) = (&*load.model, load.root().ending.outcome);
        let total = load.total(Duration::ZERO);
        // The label also tells loads apart, so it needs a value even where no trace is known.
        let unknown = || format!("unknown-{:016x}", load.root().id);
        let trace_id = load.exported_trace_id().unwrap_or_else(unknown);
        let labels = [model, outcome.as_str(), load.cache(), &trace_id, kind_of(load)];
        let ended =
            (load.started_at + total).duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default();

        let ids = || load.exported_trace_id().map(|_| load.ids());
        self.time.traced_time(&labels[..3], total, ids);
        let mut series = vec![
            self.recent_time.hold(&labels, Amount::Time(total)),
            self.recent_end.hold(&labels, Amount::Time(ended)),
        ];
        for phase in load.phase_times(Duration::ZERO) {
            let labels_of_phase = [model, phase.phase, phase.outcome.as_str()];
            self.phase_time.traced_time(&labels_of_phase, phase.time, ids);
            series.push(
                self.recent_phase_time
                    .hold(&[model, phase.phase, &trace_id], Amount::Time(phase.time)),
            );
        }
        series.push(match load.failure() {
            None => self.worker_load_time.hold(model, total),
            Some(failure) => {
                let phase = failure.phase.unwrap_or(UNATTRIBUTED);
                let labels = [model, phase, outcome.as_str(), &trace_id];
                self.recent_failure.hold(&labels, Amount::Time(ended))
            }
        });

        for old in state.recent.iter_mut().filter(|old| old.model == model) {
            old.replaced = true;
        }
        state.recent.push(RecentLoad {
            model: model.into(),
            ended_at: self.clock.now(),
            replaced: false,
            failed: outcome != Outcome::Ok,
            series: series.into_iter().flatten().collect(),
        });
    }

    fn evict_oldest_past_load(&self, state: &mut GaugeState) {
        let is_past = |load: &RecentLoad| load.replaced || load.failed;
        if state.recent.iter().filter(|load| is_past(load)).count() <= MAX_PAST_LOADS {
            return;
        }
        if let Some(oldest) = state.recent.iter().position(is_past) {
            let RecentLoad { model, series, .. } = state.recent.remove(oldest);
            self.end(series, state);
            self.update_ready(state, &model);
        }
    }

    fn drop_recent(&self, state: &mut GaugeState, is_over: impl Fn(&RecentLoad) -> bool) {
        let (over, kept): (Vec<_>, _) = state.recent.drain(..).partition(is_over);
        state.recent = kept;
        self.end(over.into_iter().flat_map(|load| load.series).collect(), state);
    }

    /// Ends those of `series` that are no longer held. A view can make two loads share one.
    fn end(&self, mut series: Vec<Arc<Series>>, state: &GaugeState) {
        if series.is_empty() {
            return;
        }
        let kept = state.recent.iter().flat_map(|load| &load.series).chain(&state.open_phases);
        let kept: HashSet<_> = kept.map(Arc::as_ptr).collect();
        series.retain(|series| !kept.contains(&Arc::as_ptr(series)));
        if series.is_empty() {
            return;
        }
        series.into_iter().for_each(|series| series.end());
        self.open_phases.sweep();
        self.worker_load_time.sweep();
        for feed in
            [&self.recent_time, &self.recent_phase_time, &self.recent_end, &self.recent_failure]
        {
            feed.sweep();
        }
    }
}

impl Observer for LoadMetrics {
    fn span_began(&self, load: &Timeline, index: SpanIndex) {
        if index == ROOT {
            let state = &mut *lock(&self.state);
            state.loading.insert(load.ids(), load.model.clone());
            self.update_ready(state, &load.model);
        }
    }

    fn span_ended(&self, load: &Timeline, index: SpanIndex) {
        if index != ROOT {
            return;
        }
        let state = &mut *lock(&self.state);
        state.loading.remove(&load.ids());
        if load.root().ending.outcome == Outcome::Ok {
            state.ready.insert(load.model.clone());
            // An autoscaler should see an empty queue after a reload, and not a gap.
            self.request_levels.iter().for_each(|level| level.resume(&[&load.model]));
        }
        self.record(state, load);
        self.evict_oldest_past_load(state);
        self.update_ready(state, &load.model);
    }

    fn renamed(&self, load: &Timeline, from: &str) {
        self.span_began(load, ROOT);
        self.update_ready(&lock(&self.state), from);
    }

    fn progressed(&self, open: &[(&Timeline, Duration)]) {
        let set = self.open_phases.update(open);
        let state = &mut *lock(&self.state);
        let before = std::mem::replace(&mut state.open_phases, set);
        self.end(before, state);
        self.drop_recent(state, |load| {
            load.replaced && self.clock.since(load.ended_at) >= RECENT_FOR
        });
    }

    fn handed_off(&self, load: &Timeline) {
        let state = &mut *lock(&self.state);
        state.loading.remove(&load.ids());
        self.update_ready(state, &load.model);
    }

    fn unloaded(&self, model: &str) {
        let (state, model) = (&mut *lock(&self.state), kept_name(model));
        state.ready.remove(&model);
        self.drop_recent(state, |load| load.model == model);
        self.update_ready(state, &model);
    }
}

/// The `kind` label of a load. Only a `start` is fit to size a probe by.
fn kind_of(load: &Timeline) -> &'static str {
    if !load.doubtful.is_empty() {
        "doubtful"
    } else if load.root().attributes.flag(RELOAD) {
        "reload"
    } else {
        "start"
    }
}
