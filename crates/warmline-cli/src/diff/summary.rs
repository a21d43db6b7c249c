//! What one side's starts of one model amount to.

use std::collections::BTreeSet;

use serde::Serialize;
use warmline::__private::report::Load;
use warmline::__private::timeline::Outcome;
use warmline::__private::timeline::evidence::{CPU_SECONDS, QUEUED_SECONDS};

use super::starts::{ModelStarts, is_baseline, is_from_bench, run_number, tag};
use super::statistics::{MIN_STARTS, Sampling, Spread};
use super::steps::{StepTimes, steps};
use crate::logs::{RESOLUTION, missed_marker};

/// A first start that takes this many times as long as any other has met an empty cache.
const SLOW_FIRST_START: f64 = 1.5;

#[derive(Debug, Serialize)]
pub(super) struct Summary {
    pub(super) model: String,
    /// Known for the starts of `warmline bench`.
    pub(super) command: Option<String>,
    pub(super) caches: CacheState,
    pub(super) runs: Vec<RunSummary>,
    /// `total`, `cpu` and `steps` are over the runs that count, and empty if none does.
    pub(super) total: Option<Spread>,
    pub(super) cpu: Option<Spread>,
    pub(super) steps: Vec<StepTimes>,
    pub(super) notes: Vec<String>,
    /// The median of the time that a start waited for a CPU.
    #[serde(skip)]
    pub(super) queued_seconds: f64,
    /// The coarsest of the runs' clocks, in seconds.
    #[serde(skip)]
    resolution: f64,
    /// The start in the middle, or the last one if none counts.
    #[serde(skip)]
    pub(super) typical: Load,
}

#[derive(Debug, Serialize)]
pub(super) struct RunSummary {
    pub(super) number: usize,
    pub(super) outcome: Outcome,
    pub(super) seconds: Option<f64>,
    pub(super) cpu_seconds: Option<f64>,
    /// Why this run is in no figure.
    pub(super) left_out: Option<Exclusion>,
}

#[derive(Debug, Serialize)]
#[serde(tag = "kind", rename_all = "snake_case")]
pub(super) enum Exclusion {
    NotReady { phase: Option<String>, reason: Option<String> },
    NoTimestamps,
    LowerBound { missed_marker: String },
    Doubtful { reasons: Vec<String> },
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(super) enum CacheState {
    Cold,
    Warm,
    Mixed,
    Unknown,
}

impl Summary {
    pub(super) fn new(starts: &ModelStarts<'_>) -> Option<Self> {
        let last = *starts.loads.last()?;
        let runs: Vec<_> = starts
            .loads
            .iter()
            .zip(1..)
            .map(|(load, place)| RunSummary::new(load, place))
            .collect();
        let mut counted = starts.loads.clone();
        counted.retain(|load| Exclusion::of(load).is_none());
        let total = Spread::of(counted.iter().filter_map(|load| load.seconds).collect());
        let cpu_times: Option<Vec<_>> = counted.iter().map(|load| cpu_seconds(load)).collect();
        let resolutions =
            starts.loads.iter().filter_map(|load| load.attributes()?.number(RESOLUTION));

        let queued = Spread::of(counted.iter().map(|load| queued_seconds(load)).collect());

        let mut notes = cold_notes(&counted);
        if is_from_bench(last) {
            notes.extend(total.as_ref().and_then(slow_first_start));
        }
        Some(Self {
            model: starts.model.into(),
            command: last.attributes().and_then(|root| root.text(tag::COMMAND)).map(String::from),
            caches: CacheState::of_all(&counted),
            runs,
            total,
            cpu: cpu_times.and_then(Spread::of),
            steps: steps(&counted),
            notes,
            queued_seconds: queued.map_or(0.0, |queued| queued.median),
            resolution: resolutions.fold(0.0, f64::max),
            typical: median_start(counted).unwrap_or(last).clone(),
        })
    }

    pub(super) fn counted(&self) -> usize {
        self.counted_runs().count()
    }

    fn counted_runs(&self) -> impl Iterator<Item = usize> {
        self.runs.iter().filter(|run| run.left_out.is_none()).map(|run| run.number)
    }

    /// Whether this is the BEFORE of `bench --against`, whose starts alternate with AFTER's.
    pub(super) fn took_turns(&self) -> bool {
        is_baseline(&self.typical)
    }

    /// How these starts and those of `after` were taken.
    pub(super) fn sampling(&self, after: &Self) -> Sampling {
        Sampling {
            resolution: self.resolution.max(after.resolution),
            is_paired: self.took_turns() && self.counted_runs().eq(after.counted_runs()),
        }
    }

    pub(super) fn not_ready(&self) -> usize {
        self.runs.iter().filter(|run| run.outcome != Outcome::Ok).count()
    }

    /// Whether no start counts, and the last one is in doubt.
    pub(super) fn is_doubtful(&self) -> bool {
        !self.typical.doubtful.is_empty()
    }

    pub(super) fn only_run(&self) -> Option<&RunSummary> {
        match self.runs.as_slice() {
            [run] => Some(run),
            _ => None,
        }
    }
}

impl RunSummary {
    fn new(load: &Load, place: usize) -> Self {
        Self {
            number: run_number(load).unwrap_or(place),
            outcome: load.outcome,
            seconds: load.seconds,
            cpu_seconds: cpu_seconds(load),
            left_out: Exclusion::of(load),
        }
    }
}

impl Exclusion {
    fn of(load: &Load) -> Option<Self> {
        if load.outcome != Outcome::Ok {
            let failure = load.failure.as_ref();
            return Some(Self::NotReady {
                phase: failure.and_then(|failure| failure.phase.clone()),
                reason: failure.and_then(|failure| failure.reason.clone()),
            });
        }
        if !load.doubtful.is_empty() {
            return Some(Self::Doubtful { reasons: load.doubtful.clone() });
        }
        if load.seconds.is_none() {
            return Some(Self::NoTimestamps);
        }
        missed_marker(load).map(|marker| Self::LowerBound { missed_marker: marker.into() })
    }
}

impl CacheState {
    fn of(load: &Load) -> Self {
        if cold_caches(load).is_some() || load.cache == "miss" {
            Self::Cold
        } else if is_from_bench(load) || load.cache == "hit" {
            Self::Warm
        } else {
            Self::Unknown
        }
    }

    fn of_all(loads: &[&Load]) -> Self {
        let has = |state| loads.iter().any(|load| Self::of(load) == state);
        match (has(Self::Cold), has(Self::Warm)) {
            (true, true) => Self::Mixed,
            (true, false) => Self::Cold,
            (false, true) => Self::Warm,
            (false, false) => Self::Unknown,
        }
    }
}

fn cpu_seconds(load: &Load) -> Option<f64> {
    load.attributes()?.number(CPU_SECONDS)
}

/// A report leaves out a wait that is too short to matter.
fn queued_seconds(load: &Load) -> f64 {
    load.attributes().and_then(|root| root.number(QUEUED_SECONDS)).unwrap_or(0.0)
}

fn cold_caches(load: &Load) -> Option<&str> {
    load.attributes()?.text(tag::COLD_CACHES)
}

fn median_start(mut loads: Vec<&Load>) -> Option<&Load> {
    loads.sort_by(|a, b| a.seconds.unwrap_or(0.0).total_cmp(&b.seconds.unwrap_or(0.0)));
    loads.get(loads.len().saturating_sub(1) / 2).copied()
}

/// What `--cold` did and did not do.
fn cold_notes(loads: &[&Load]) -> Vec<String> {
    let lists: Vec<_> = loads.iter().filter_map(|load| cold_caches(load)).collect();
    if lists.is_empty() {
        return Vec::new();
    }
    let mut used: BTreeSet<_> =
        lists.iter().flat_map(|list| list.split(tag::CACHE_SEPARATOR)).collect();
    used.remove("");
    let mut notes = vec![if used.is_empty() {
        "The model and compile caches were cold, but the server wrote to none of them, so --cold \
         may have changed nothing."
            .into()
    } else {
        let used = Vec::from_iter(used).join(", ");
        format!("The model and compile caches were cold. The server wrote to these: {used}.")
    }];
    if loads.iter().any(|load| load.cache == "hit") {
        notes.push("The server still found its model in a cache that --cold can't empty.".into());
    }
    notes.push(
        "--cold can't empty the page cache, Python's bytecode, Ollama's models, a container's \
         caches, or a folder that the server names itself."
            .into(),
    );
    notes
}

fn slow_first_start(total: &Spread) -> Option<String> {
    let (first, rest) = total.values.split_first()?;
    let slowest_other = rest.iter().copied().fold(0.0, f64::max);
    if total.values.len() < MIN_STARTS || *first <= slowest_other * SLOW_FIRST_START {
        return None;
    }
    Some(format!(
        "The first start took {first:.2} s and no other over {slowest_other:.2} s, as when it \
         fills a cache. --warmup 1 leaves such a start out."
    ))
}
