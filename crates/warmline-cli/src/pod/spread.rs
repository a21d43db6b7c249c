//! How the starts of many pods differ, phase by phase.

use std::collections::BTreeMap;

use statrs::statistics::{Data, Max, Median, Min};
use warmline::__private::report::Load;
use warmline::__private::text::one_line;
use warmline::__private::timeline::{Outcome, UNATTRIBUTED};

/// A table for each model that has several starts.
pub(super) fn tables(loads: &[Load]) -> String {
    let mut by_model: BTreeMap<&str, Vec<&Load>> = BTreeMap::new();
    for load in loads {
        by_model.entry(&load.model).or_default().push(load);
    }
    by_model.retain(|_, loads| loads.len() > 1);
    by_model.into_iter().map(|(model, loads)| table(model, &loads)).collect()
}

fn table(model: &str, loads: &[&Load]) -> String {
    let (sound, doubtful): (Vec<&Load>, Vec<&Load>) =
        loads.iter().partition(|load| load.doubtful.is_empty());
    let (ready, unready): (Vec<&Load>, Vec<&Load>) =
        sound.iter().partition(|load| load.outcome == Outcome::Ok);
    let mut text = format!("\n{}: {} ready", one_line(model), crate::count(ready.len(), "pod"));
    for (others, how) in [(unready, "not ready"), (doubtful, "doubtful")] {
        if !others.is_empty() {
            text += &format!(", {} {how} and left out", others.len());
        }
    }
    text += "\n";
    if ready.is_empty() {
        return text;
    }

    let mut phases = Vec::new();
    for phase in ready.iter().flat_map(|load| load.phase_seconds.keys()) {
        if phase != UNATTRIBUTED && !phases.contains(&phase.as_str()) {
            phases.push(phase);
        }
    }
    phases.push(UNATTRIBUTED);
    text +=
        &format!("  {:16}{:>5}{:>11}{:>11}{:>11}\n", "", "pods", "fastest", "median", "slowest");
    for phase in phases {
        text += &row(phase, ready.iter().filter_map(|load| load.seconds_in(phase)).collect());
    }
    text + &row("total", ready.iter().filter_map(|load| load.seconds).collect())
}

/// A row counts only the pods that have the phase: a pull whose events expired was not a quick one.
fn row(name: &str, seconds: Vec<f64>) -> String {
    let (pods, times) = (seconds.len(), Data::new(seconds));
    let figures = [times.min(), times.median(), times.max()].map(|time| format!("{time:9.1} s"));
    format!("  {:16}{pods:5}{}\n", one_line(name), figures.concat())
}
