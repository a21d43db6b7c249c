//! A metric's series in order of their labels, kept from one export to the next.
//!
//! Series are scattered in memory, so each pass over a large metric misses the CPU's cache at every
//! one. With the order kept, an export that finds no new series makes a single pass.

use std::sync::{Arc, Mutex, Weak};

use super::series::Series;
use crate::sync::lock;

/// The references are weak, as a series is freed once only its table holds it.
#[derive(Debug, Default)]
pub(super) struct LabelOrder {
    sorted: Mutex<Arc<[Weak<Series>]>>,
    /// The series that are not in `sorted` yet. Its own lock keeps recording from waiting for a sort.
    added: Mutex<Vec<Weak<Series>>>,
}

impl LabelOrder {
    pub(super) fn add(&self, series: &Arc<Series>) {
        let mut added = lock(&self.added);
        // If nothing exports the metric, only this keeps freed series from piling up.
        if added.len() == added.capacity() {
            added.retain(|series| series.strong_count() > 0);
            let alive = added.len();
            added.reserve(alive);
        }
        added.push(Arc::downgrade(series));
    }

    pub(super) fn iter(&self) -> impl Iterator<Item = Arc<Series>> + use<> {
        let mut sorted = lock(&self.sorted);
        let added = std::mem::take(&mut *lock(&self.added));
        if !added.is_empty() {
            let mut all: Vec<_> = sorted.iter().chain(&added).filter_map(Weak::upgrade).collect();
            // The stable sort finds the run that is in order, and merges the new series into it.
            all.sort_by(|a, b| a.cmp_labels(b));
            *sorted = all.into_iter().map(|series| Arc::downgrade(&series)).collect();
        }
        let snapshot = sorted.clone();
        (0..snapshot.len()).filter_map(move |index| snapshot[index].upgrade())
    }
}
