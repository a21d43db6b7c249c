//! A declared metric: its series, by label values.

use std::hash::{BuildHasher, Hasher};
use std::sync::atomic::{AtomicBool, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use crossbeam_utils::sync::ShardedLock;
use foldhash::fast::RandomState;
use hashbrown::HashTable;
use warmline_declarations::Kind;

use super::labels::{LabelValues, are_same};
use super::order::LabelOrder;
use super::series::Series;
use super::{Descriptor, Instrument};
use crate::drops::Reason;
use crate::sync::lock;

const MAX_LABEL_BYTES: usize = 1024;

#[derive(Debug)]
pub struct Metric {
    pub profile: Arc<Descriptor>,
    instrument: Box<dyn Instrument>,
    hasher: RandomState,
    /// The series by label values. The lock is sharded, so readers on different threads touch
    /// different memory.
    table: ShardedLock<HashTable<Arc<Series>>>,
    /// Locked before writing the table and before walking it, so that no writer queues on the table
    /// behind a walk and holds up every reader.
    gate: Mutex<LabelValues>,
    overflow: OnceLock<Arc<Series>>,
    order: LabelOrder,
    /// Whether the last sweep had to keep ended series, for the handles that held them.
    has_leftovers: AtomicBool,
}

/// What one series of a counter or gauge exports.
#[derive(Debug)]
pub struct DataPoint {
    pub series: Arc<Series>,
    pub value: f64,
}

impl Metric {
    pub fn new(profile: Descriptor, instrument: Box<dyn Instrument>) -> Arc<Self> {
        Arc::new(Self {
            profile: Arc::new(profile),
            instrument,
            hasher: RandomState::default(),
            table: ShardedLock::default(),
            gate: Mutex::default(),
            overflow: OnceLock::new(),
            order: LabelOrder::default(),
            has_leftovers: AtomicBool::new(false),
        })
    }

    pub fn is_histogram(&self) -> bool {
        self.profile.declaration.kind == Kind::Histogram
    }

    /// Calls `then` with the series for `labels`, one value for each exported dimension.
    #[inline(always)]
    pub(super) fn with_series<'a, R>(
        &self,
        labels: impl ExactSizeIterator<Item = &'a str> + Clone,
        then: impl FnOnce(&Arc<Series>) -> R,
    ) -> R {
        let hash = self.hash(labels.clone());
        let table = self.table.read().unwrap_or_else(PoisonError::into_inner);
        if let Some(series) = table.find(hash, |series| are_same(&series.labels, labels.clone())) {
            return then(series);
        }
        let is_full = table.len() >= self.profile.shape.max_series;
        drop(table);
        then(&self.new_or_overflow(hash, labels, is_full))
    }

    #[cold]
    fn new_or_overflow<'a>(
        &self,
        hash: u64,
        labels: impl Iterator<Item = &'a str> + Clone,
        is_full: bool,
    ) -> Arc<Series> {
        if labels.clone().any(|label| label.len() > MAX_LABEL_BYTES) {
            return self.overflow(Reason::LabelTooLong).clone();
        }
        let inserted = if is_full { None } else { self.insert(hash, &labels.collect::<Vec<_>>()) };
        inserted.unwrap_or_else(|| self.overflow(Reason::SeriesLimit).clone())
    }

    /// The series of an open metric. `labels` has names and values in turn, in order of name.
    pub fn open_series(&self, labels: &[&str]) -> Arc<Series> {
        self.with_series(labels.iter().copied(), Arc::clone)
    }

    /// The series for `labels`, if it exists.
    pub(super) fn find(&self, labels: &[&str]) -> Option<Arc<Series>> {
        let labels = labels.iter().copied();
        let table = self.table.read().unwrap_or_else(PoisonError::into_inner);
        table
            .find(self.hash(labels.clone()), |series| are_same(&series.labels, labels.clone()))
            .cloned()
    }

    /// Ends one series, and frees it unless a handle holds it.
    pub(super) fn remove(&self, labels: &[&str]) {
        let labels = labels.iter().copied();
        let hash = self.hash(labels.clone());
        let _gate = lock(&self.gate);
        let mut table = self.table.write().unwrap_or_else(PoisonError::into_inner);
        let Ok(entry) = table.find_entry(hash, |series| are_same(&series.labels, labels.clone()))
        else {
            return;
        };
        entry.get().end();
        if can_be_freed(entry.get()) {
            entry.remove();
        } else {
            self.has_leftovers.store(true, Relaxed);
        }
    }

    #[inline(always)]
    fn hash<'a>(&self, labels: impl Iterator<Item = &'a str>) -> u64 {
        let mut hasher = self.hasher.build_hasher();
        labels.for_each(|label| hasher.write(label.as_bytes()));
        hasher.finish()
    }

    /// Returns `None` if the metric has all the series that it may have.
    #[cold]
    fn insert(&self, hash: u64, labels: &[&str]) -> Option<Arc<Series>> {
        let mut values = lock(&self.gate);
        if let Some(series) = self.find(labels) {
            return Some(series);
        }
        let table = self.table.read().unwrap_or_else(PoisonError::into_inner);
        if table.len() >= self.profile.shape.max_series {
            return None;
        }
        drop(table);
        // Binding can wait for a scrape, so the table stays open to readers meanwhile.
        let labels: Box<[Arc<str>]> = labels.iter().map(|label| values.shared(label)).collect();
        let exported = self.instrument.bind(Some(&labels));
        let series = Arc::new(Series::new(self.profile.clone(), labels, exported));
        self.order.add(&series);
        let rehash = |series: &Arc<Series>| self.hash(series.labels.iter().map(|label| &**label));
        let mut table = self.table.write().unwrap_or_else(PoisonError::into_inner);
        table.insert_unique(hash, series.clone(), rehash);
        Some(series)
    }

    #[cold]
    fn overflow(&self, reason: Reason) -> &Arc<Series> {
        let limit = self.profile.shape.max_series;
        self.profile.report(reason, || match reason {
            Reason::LabelTooLong => format!("a label value over {MAX_LABEL_BYTES} bytes goes to the overflow series"),
            _ => format!("past {limit} series the rest fold into one; raise `max_series`, or keep fewer dimensions"),
        });
        self.overflow.get_or_init(|| {
            let series = Series::overflow(self.profile.clone(), self.instrument.bind(None)).into();
            self.order.add(&series);
            series
        })
    }

    /// Every series, including those that have ended, in no order.
    pub fn all_series(&self) -> Vec<Arc<Series>> {
        let _gate = lock(&self.gate);
        let table = self.table.read().unwrap_or_else(PoisonError::into_inner);
        table.iter().chain(self.overflow.get()).cloned().collect()
    }

    /// As [`all_series`](Self::all_series), in order of labels.
    pub fn sorted_series(&self) -> impl Iterator<Item = Arc<Series>> + use<> {
        self.order.iter()
    }

    /// Each series of a counter or gauge that has a value to export, in order of labels.
    pub fn data_points(&self) -> impl Iterator<Item = DataPoint> + use<> {
        let is_exported = !self.is_histogram() && !self.profile.shape.dropped;
        let all = is_exported.then(|| self.sorted_series()).into_iter().flatten();
        all.filter_map(|series| Some(DataPoint { value: series.value()?, series }))
    }

    /// Hands the SDK the values that threads have gathered.
    pub fn flush(&self) {
        if !self.is_histogram() {
            return;
        }
        self.all_series().iter().for_each(|series| series.flush());
    }

    /// The series that have one of `values` in one of `dimensions`.
    pub fn series_with(&self, dimensions: &[&str], values: &[&str]) -> Vec<Arc<Series>> {
        let shape = &self.profile.shape;
        let is_declared = shape.dimensions.iter().any(|name| dimensions.contains(&name.as_str()));
        if !is_declared && !shape.is_open {
            return Vec::new();
        }
        let mut found = Vec::new();
        for series in &self.all_series() {
            if shape
                .named(&series.labels)
                .any(|(name, value)| values.contains(&value) && dimensions.contains(&name))
            {
                found.push(series.clone());
            }
        }
        found
    }

    /// Frees the ended series that no handle holds, which makes room for others.
    pub fn sweep(&self) {
        let _gate = lock(&self.gate);
        let mut table = self.table.write().unwrap_or_else(PoisonError::into_inner);
        table.retain(|series| !can_be_freed(series));
        self.has_leftovers.store(table.iter().any(|series| series.is_ended()), Relaxed);
    }

    /// Sweeps again if the last sweep kept series for their handles, which may be gone now.
    pub fn sweep_leftovers(&self) {
        if self.has_leftovers.load(Relaxed) {
            self.sweep();
        }
    }
}

/// Whether a series has ended and has no handle. `series` must be the table's own reference.
fn can_be_freed(series: &Arc<Series>) -> bool {
    Arc::strong_count(series) == 1 && series.can_be_forgotten()
}
