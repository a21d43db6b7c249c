//! The label values that are recorded, and each library's own way to hold them.

use std::hint::black_box;
use std::sync::LazyLock;

use foldhash::fast::FixedState;
use measured::lasso::{Rodeo, RodeoReader, Spur};
use opentelemetry::KeyValue;

pub(crate) const KEYS: [&str; 3] = ["model", "route", "status"];
pub(crate) const SERIES: u64 = 1000;
/// The labels of the series that every handle points at, which is one of the thousand.
pub(crate) const VALUES: Values = ["all-MiniLM-L6-v2", "/embed", "200"];

pub(crate) type Values = [&'static str; 3];

/// Ten models, twenty routes and five statuses.
static ALL: LazyLock<Vec<Values>> = LazyLock::new(|| {
    let like = |first: &'static str, count| -> Vec<&'static str> {
        let others = (1..count).map(|nth| &*format!("{first}-{nth}").leak());
        [first].into_iter().chain(others).collect()
    };
    let (models, routes) = (like(VALUES[0], 10), like(VALUES[1], 20));
    let statuses = [VALUES[2], "400", "404", "429", "500"];
    (0..SERIES as usize)
        .map(|nth| [models[nth % 10], routes[nth / 10 % 20], statuses[nth / 200]])
        .collect()
});

/// Visits every series in each thousand calls, out of order, as requests would.
pub(crate) fn among_many(nth: u64) -> Values {
    ALL[(nth * 617 % SERIES) as usize]
}

/// Hidden from the optimiser, as a request's labels would be.
pub(crate) fn values() -> Values {
    black_box(VALUES)
}

pub(crate) fn pairs(values: Values) -> [(&'static str, &'static str); 3] {
    std::array::from_fn(|index| (KEYS[index], values[index]))
}

pub(crate) fn attributes(values: Values) -> [KeyValue; 3] {
    pairs(values).map(|(key, value)| KeyValue::new(key, value))
}

#[derive(Clone, Debug, PartialEq, Eq, Hash, prometheus_client::encoding::EncodeLabelSet)]
pub(crate) struct ClientLabels {
    model: &'static str,
    route: &'static str,
    status: &'static str,
}

pub(crate) fn for_client([model, route, status]: Values) -> ClientLabels {
    ClientLabels { model, route, status }
}

type Known = RodeoReader<Spur, FixedState>;

/// `measured` is fastest when it is told every value beforehand, and can keep its series in an array.
#[derive(measured::LabelGroup)]
#[label(set = MeasuredSet)]
pub(crate) struct MeasuredLabels<'a> {
    #[label(fixed_with = Known)]
    model: &'a str,
    #[label(fixed_with = Known)]
    route: &'a str,
    #[label(fixed_with = Known)]
    status: &'a str,
}

pub(crate) fn for_measured([model, route, status]: Values) -> MeasuredLabels<'static> {
    MeasuredLabels { model, route, status }
}

pub(crate) fn measured_set() -> MeasuredSet {
    let [model, route, status] = [0, 1, 2].map(|index| {
        let mut known = Rodeo::with_hasher(FixedState::default());
        ALL.iter().for_each(|values| _ = known.get_or_intern(values[index]));
        known.into_reader()
    });
    MeasuredSet::new(model, route, status)
}
