//! One metric with one set of label values: what a handle points at.

use std::cmp::Ordering;
use std::fmt::Debug;
use std::sync::atomic::{AtomicU8, AtomicU64, Ordering::Relaxed};
use std::sync::{Arc, Mutex};
use std::time::Duration;

use warmline_declarations::Kind;

use super::distribution::Distribution;
use super::{Descriptor, Exemplar, Exported};
use crate::drops::Reason;
use crate::ids::Ids;
use crate::stripes::StripedSum;
use crate::sync::lock;

/// No series can hold NaN, so it marks a gauge that has no value.
const NOTHING: u64 = f64::NAN.to_bits();

const ENDED: u8 = 1;
const TAPPED: u8 = 2;

/// A value on its way in.
#[derive(Clone, Copy, Debug)]
pub enum Amount {
    /// Already in the metric's unit.
    Number(f64),
    /// To be converted to the metric's unit.
    Time(Duration),
}

/// Receives each value that one series records.
pub trait Tap: Debug + Send + Sync {
    /// `request` is the ids that a worker gave with the value.
    fn record(&self, value: f64, request: Option<&[u8]>);
}

#[derive(Debug)]
enum Store {
    Sum(StripedSum),
    Latest(AtomicU64),
    Distribution(Distribution),
}

#[derive(Debug)]
pub struct Series {
    store: Store,
    /// `ENDED` and `TAPPED`, in one byte so that recording tests for both at once.
    flags: AtomicU8,
    is_overflow: bool,
    tap: Option<Box<dyn Tap>>,
    pub profile: Arc<Descriptor>,
    /// One for each exported dimension; none in the overflow series.
    pub labels: Box<[Arc<str>]>,
    pub exported: Box<dyn Exported>,
}

impl Series {
    pub(super) fn new(
        profile: Arc<Descriptor>,
        labels: Box<[Arc<str>]>,
        exported: Box<dyn Exported>,
    ) -> Self {
        let store = match profile.declaration.kind {
            Kind::Histogram => Store::Distribution(Distribution::new()),
            Kind::Gauge => Store::Latest(AtomicU64::new(NOTHING)),
            Kind::Counter | Kind::UpDownCounter => Store::Sum(StripedSum::new()),
        };
        let tap = match &profile.tap_factory {
            Some(tap_factory) if !profile.shape.dropped => tap_factory.tap(&profile, &labels),
            _ => None,
        };
        let flags = AtomicU8::new(if tap.is_some() { TAPPED } else { 0 });
        Self { store, flags, is_overflow: false, tap, profile, labels, exported }
    }

    pub(super) fn overflow(profile: Arc<Descriptor>, exported: Box<dyn Exported>) -> Self {
        Self { is_overflow: true, ..Self::new(profile, [].into(), exported) }
    }

    /// Records `amount`. Handles pass the metric's `kind` as a constant, so that only that kind's
    /// path is compiled in.
    #[inline(always)]
    pub fn record_as(&self, kind: Kind, amount: Amount) {
        self.record_with(kind, amount, None);
    }

    /// Records a value that a worker has sent.
    pub fn record_for(&self, value: f64, request: Option<&[u8]>) {
        self.record_with(self.profile.declaration.kind, Amount::Number(value), request);
    }

    #[inline(always)]
    fn record_with(&self, kind: Kind, amount: Amount, request: Option<&[u8]>) {
        let value = match (amount, self.profile.nanos_per_unit) {
            (Amount::Number(number), _) => number,
            (Amount::Time(time), Some(nanos_per_unit)) => nanos(time) / nanos_per_unit,
            (Amount::Time(_), None) => return self.refuse_time(),
        };
        match (kind, &self.store) {
            (Kind::Counter, Store::Sum(sum)) if (0.0..f64::INFINITY).contains(&value) => {
                sum.add(value)
            }
            (Kind::UpDownCounter, Store::Sum(sum)) if value.is_finite() => sum.add(value),
            (Kind::Gauge, Store::Latest(latest)) if !value.is_nan() => {
                latest.store(value.to_bits(), Relaxed)
            }
            (Kind::Histogram, Store::Distribution(all)) if value.is_finite() => {
                all.record(&*self.exported, value)
            }
            _ => return self.refuse(value),
        }
        if self.flags.load(Relaxed) != 0 {
            self.after_recording(value, request);
        }
    }

    #[inline(always)]
    pub fn record(&self, amount: Amount) {
        match self.store {
            Store::Distribution(_) => self.record_as(Kind::Histogram, amount),
            _ => self.record_as(self.profile.declaration.kind, amount),
        }
    }

    /// Records a time, which may become an exemplar of the span that `ids` gives.
    #[inline]
    pub fn record_traced(&self, time: Duration, ids: impl FnOnce() -> Option<Ids>) {
        self.record(Amount::Time(time));
        let profile = &*self.profile;
        if let (Store::Distribution(all), Some(nanos_per_unit), true) =
            (&self.store, profile.nanos_per_unit, profile.keeps_exemplars)
        {
            all.exemplars.offer(profile, nanos(time) / nanos_per_unit, ids);
        }
    }

    /// Hands the SDK the values that threads have gathered.
    pub(super) fn flush(&self) {
        if let Store::Distribution(all) = &self.store {
            all.flush(&*self.exported);
        }
    }

    pub fn exemplars(&self) -> Vec<Exemplar> {
        match &self.store {
            Store::Distribution(all) => all.exemplars.all(),
            _ => Vec::new(),
        }
    }

    /// Adds `step` to a gauge, which starts from zero, or to an up-down counter.
    pub fn step(&self, step: f64) {
        let Store::Latest(latest) = &self.store else {
            return self.record(Amount::Number(step));
        };
        let after = |before: u64| match before {
            NOTHING => step,
            _ => f64::from_bits(before) + step,
        };
        let update = |before| (!after(before).is_nan()).then(|| after(before).to_bits());
        match latest.fetch_update(Relaxed, Relaxed, update) {
            Ok(before) if self.tap.is_some() => self.after_recording(after(before), None),
            Ok(_) => {}
            Err(_) => self.refuse(step),
        }
    }

    /// Sets a gauge, or brings a sum to `total`. A counter that is higher stays as it is.
    pub fn set(&self, total: f64) {
        let Store::Sum(sum) = &self.store else {
            return self.record(Amount::Number(total));
        };
        static ONE_AT_A_TIME: Mutex<()> = Mutex::new(());
        let _turn = lock(&ONE_AT_A_TIME);
        let step = total - sum.total();
        let is_counter = self.profile.declaration.kind == Kind::Counter;
        self.record(Amount::Number(if is_counter { step.max(0.0) } else { step }));
    }

    #[cold]
    fn after_recording(&self, value: f64, request: Option<&[u8]>) {
        self.resume();
        let Some(tap) = &self.tap else { return };
        // An up-down counter is logged as its level, as a log's reader would take its steps for a
        // gauge's values.
        match &self.store {
            Store::Sum(sum) if self.is_level() => tap.record(sum.level(), request),
            _ => tap.record(value, request),
        }
    }

    #[cold]
    fn refuse(&self, value: f64) {
        let kind = self.profile.declaration.kind;
        self.profile.report(Reason::BadValue, || format!("a {kind} can't record {value}"));
    }

    #[cold]
    fn refuse_time(&self) {
        let unit = &self.profile.declaration.unit;
        self.profile.report(Reason::WrongUnit, || {
            format!("a duration can't be recorded in `{unit}`; declare a unit of time, such as `s`")
        });
    }

    /// Compares two series of one metric by their labels. Equal labels share a pointer, so few
    /// texts are compared.
    pub(super) fn cmp_labels(&self, other: &Self) -> Ordering {
        let mut pairs = self.labels.iter().zip(&other.labels);
        match pairs.find(|(own, others)| !Arc::ptr_eq(own, others)) {
            Some((own, others)) => own.cmp(others),
            None => self.labels.len().cmp(&other.labels.len()),
        }
    }

    pub fn is_overflow(&self) -> bool {
        self.is_overflow
    }

    fn is_level(&self) -> bool {
        self.profile.declaration.kind == Kind::UpDownCounter
    }

    /// Whether the series is left out of exports, as a gauge also is until it is first set.
    pub fn is_ended(&self) -> bool {
        match &self.store {
            Store::Latest(latest) => latest.load(Relaxed) == NOTHING,
            _ => self.flags.load(Relaxed) & ENDED != 0,
        }
    }

    /// What a counter or gauge exports now, if anything.
    pub(super) fn value(&self) -> Option<f64> {
        match &self.store {
            Store::Sum(_) if self.is_ended() => None,
            Store::Sum(sum) if self.is_level() => Some(sum.level()),
            Store::Sum(sum) => Some(sum.total()),
            Store::Latest(latest) => match latest.load(Relaxed) {
                NOTHING => None,
                bits => Some(f64::from_bits(bits)),
            },
            _ => None,
        }
    }

    /// What a counter has counted, whether or not it is ended.
    pub fn counted(&self) -> Option<f64> {
        match &self.store {
            Store::Sum(sum) if !self.is_level() => Some(sum.total()),
            _ => None,
        }
    }

    /// Whether the series may be freed. An up-down counter must be at zero too, or its pending
    /// decrements would make a new series negative.
    pub(super) fn can_be_forgotten(&self) -> bool {
        match &self.store {
            Store::Sum(sum) if self.is_level() => self.is_ended() && sum.total() == 0.0,
            _ => self.is_ended(),
        }
    }

    /// Stops exporting the series until a handle records to it again.
    pub fn end(&self) {
        match &self.store {
            Store::Latest(latest) => latest.store(NOTHING, Relaxed),
            _ => _ = self.flags.fetch_or(ENDED, Relaxed),
        }
        if let Store::Distribution(all) = &self.store {
            all.exemplars.clear();
        }
    }

    /// Exports an ended sum again, at the value that it has.
    pub fn resume(&self) {
        self.flags.fetch_and(!ENDED, Relaxed);
    }
}

/// A time in whole nanoseconds, so that a conversion rounds once, and 70 ms falls on a bound of
/// 0.07 s and not past it.
#[inline]
fn nanos(time: Duration) -> f64 {
    i64::try_from(time.as_nanos()).map_or_else(|_| time.as_secs_f64() * 1e9, |nanos| nanos as f64)
}
