//! The time of each phase and step, start by start.

use std::collections::{BTreeMap, HashMap, HashSet};
use std::time::Duration;

use serde::Serialize;
use warmline::__private::report::Load;
use warmline::__private::timeline::FIRST_REQUEST;

use super::statistics::Spread;

/// A whole phase, or one of its steps.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
pub(super) struct StepName {
    pub(super) phase: String,
    pub(super) step: Option<String>,
}

impl StepName {
    pub(super) fn whole(phase: &str) -> Self {
        Self { phase: phase.into(), step: None }
    }
}

#[derive(Debug, Serialize)]
pub(super) struct StepTimes {
    #[serde(flatten)]
    pub(super) name: StepName,
    #[serde(flatten)]
    pub(super) seconds: Spread,
}

/// The phases in order of first start, each followed by its steps, the longest first. A start
/// that lacks a step took no time for it.
pub(super) fn steps(loads: &[&Load]) -> Vec<StepTimes> {
    let loads = Vec::from_iter(loads.iter().map(|load| with_whole_request(load)));
    let mut times: BTreeMap<StepName, Vec<f64>> = BTreeMap::new();
    let mut phase_order = HashMap::new();
    for (index, load) in loads.iter().enumerate() {
        let mut record = |name, seconds| {
            times.entry(name).or_insert_with(|| vec![0.0; loads.len()])[index] = seconds;
        };
        for (phase, seconds) in &load.phase_seconds {
            let next = phase_order.len();
            phase_order.entry(phase).or_insert(next);
            record(StepName::whole(phase), seconds.unwrap_or(0.0));
        }
        for (name, seconds) in own_times(load) {
            record(name, seconds);
        }
    }
    let mut steps: Vec<_> = times
        .into_iter()
        .filter_map(|(name, values)| Some(StepTimes { name, seconds: Spread::of(values)? }))
        .collect();
    steps.sort_by(|a, b| b.seconds.median.total_cmp(&a.seconds.median));
    steps.sort_by_key(|step| (phase_order.get(&step.name.phase), step.name.step.is_some()));
    steps
}

/// Counts what ran inside `first_request` as its steps. Otherwise a lazy import would be shown
/// under `boot`, and a slow request as a quick one.
pub(super) fn with_whole_request(load: &Load) -> Load {
    let mut load = load.clone();
    let mut inside: HashSet<String> = HashSet::new();
    // A span comes after its parent.
    for span in &mut load.spans {
        let is_inside = span.parent.as_ref().is_some_and(|parent| inside.contains(parent));
        if is_inside || span.phase.as_deref() == Some(FIRST_REQUEST) {
            inside.insert(span.id.clone());
            span.phase = Some(FIRST_REQUEST.into());
        }
    }
    if inside.len() > 1 {
        load.phase_seconds = Load::new(&load.to_timeline(), Duration::ZERO).phase_seconds;
    }
    load
}

/// Each step's time, less that of the steps inside it, with ranks that ran side by side counted
/// once. Phases are counted in just that way, so this makes each step a phase.
fn own_times(load: &Load) -> BTreeMap<StepName, f64> {
    let mut relabelled = load.clone();
    let mut labels = BTreeMap::new();
    for span in &mut relabelled.spans {
        let Some(phase) = span.phase.take() else { continue };
        let next = labels.len();
        let name = StepName { phase, step: Some(span.name.clone()) };
        span.phase = Some(labels.entry(name).or_insert_with(|| next.to_string()).clone());
    }
    labels.retain(|name, _| name.step.as_ref() != Some(&name.phase));
    let counted = Load::new(&relabelled.to_timeline(), Duration::ZERO);
    labels
        .into_iter()
        .filter_map(|(name, label)| Some((name, counted.seconds_in(&label)?)))
        .collect()
}
