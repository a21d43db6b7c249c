//! Which of a file's loads are compared.

use std::collections::{HashMap, HashSet};

use warmline::__private::report::Load;
use warmline::__private::timeline::{BOOT, Outcome};

/// The root attributes that `warmline bench` gives each load.
pub(crate) mod tag {
    /// Counts from 1, for each command.
    pub(crate) const RUN: &str = "bench_run";
    pub(crate) const COMMAND: &str = "bench_command";
    /// [`BEFORE`] for the command of `--against`, and [`AFTER`] for the other one.
    pub(crate) const SIDE: &str = "bench_side";
    pub(crate) const BEFORE: &str = "before";
    pub(crate) const AFTER: &str = "after";
    /// Set under `--cold`: those of the empty caches that the server wrote to.
    pub(crate) const COLD_CACHES: &str = "bench_cold_caches";
    pub(crate) const CACHE_SEPARATOR: &str = ", ";
}

/// The starts of one model on one side. There is at least one.
#[derive(Debug)]
pub(super) struct ModelStarts<'a> {
    pub(super) model: &'a str,
    pub(super) loads: Vec<&'a Load>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum StartSelection {
    Latest,
    All,
}

pub(super) fn is_from_bench(load: &Load) -> bool {
    run_number(load).is_some()
}

pub(super) fn run_number(load: &Load) -> Option<usize> {
    load.attributes()?.number(tag::RUN).map(|number| number as usize)
}

/// Whether this is a start of the command that `--against` named.
pub(super) fn is_baseline(load: &Load) -> bool {
    load.attributes().and_then(|root| root.text(tag::SIDE)) == Some(tag::BEFORE)
}

pub(super) fn by_model<'a>(loads: &[&'a Load], selection: StartSelection) -> Vec<ModelStarts<'a>> {
    if let Some(starts) = as_one_series(loads) {
        return vec![starts];
    }
    let (mut models, mut places) = (Vec::new(), HashMap::new());
    for &load in loads {
        let place = *places.entry(&load.model).or_insert_with(|| {
            models.push(ModelStarts { model: &load.model, loads: Vec::new() });
            models.len() - 1
        });
        models[place].loads.push(load);
    }
    for starts in &mut models {
        starts.drop_reloads();
        if selection == StartSelection::Latest {
            starts.keep_latest();
        }
    }
    models
}

/// Runs of one command with one load each belong together whatever they are called: a start can
/// fail before it names its model, and a name can be a path in a temporary folder.
fn as_one_series<'a>(loads: &[&'a Load]) -> Option<ModelStarts<'a>> {
    let runs: HashSet<usize> = loads.iter().map(|load| run_number(load)).collect::<Option<_>>()?;
    if runs.len() < loads.len() {
        return None;
    }
    let named = loads.iter().find(|load| load.outcome == Outcome::Ok).or(loads.first())?;
    Some(ModelStarts { model: &named.model, loads: loads.to_vec() })
}

impl ModelStarts<'_> {
    /// A reload in a running server counts only if the model has no start with its process.
    fn drop_reloads(&mut self) {
        if self.loads.iter().any(|load| !load.is_reload()) {
            self.loads.retain(|load| !load.is_reload());
        }
        // Earlier reports don't mark their reloads, which have no `boot`. Neither has a run of
        // `bench` that failed at once.
        let has_boot = |load: &Load| load.phase_seconds.contains_key(BOOT);
        if self.loads.iter().any(|load| has_boot(load)) {
            self.loads.retain(|load| has_boot(load) || is_from_bench(load));
        }
    }

    /// Pods are read one after another, so a log's order need not be that of time.
    fn keep_latest(&mut self) {
        let latest = self.loads.drain(..).reduce(|known, load| match (known.date(), load.date()) {
            (Some(known_date), Some(date)) if date < known_date => known,
            _ => load,
        });
        self.loads.extend(latest);
    }
}
