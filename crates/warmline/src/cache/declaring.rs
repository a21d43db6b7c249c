//! Makes a declaration into a metric, or checks it against the one that has its name.

use std::collections::HashSet;
use std::sync::Arc;
use std::sync::atomic::Ordering;

use opentelemetry::metrics::Meter;
use warmline_core::console::Throttle;
use warmline_core::store::{Descriptor, Error, Metric, Registry};
use warmline_core::sync::lock;
use warmline_declarations::{Declaration, Fault, Names, faults, shape_of, units};

use super::instruments::{Entry, observe};
use super::mirror::Mirror;
use super::{Cache, CacheParts, streams};

#[derive(Default)]
pub(super) struct Declaring {
    names: Names,
    entries: Vec<Entry>,
    /// The metrics whose unit some code relies on.
    in_code: HashSet<String>,
    mirror: Option<Mirror>,
}

/// Who declares a metric.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Declarer {
    File,
    Code,
    AutoDetection,
    /// The `metrics` facade, where each series names its own dimensions.
    #[allow(dead_code, reason = "only with a `metrics` feature")]
    Facade,
}

impl Cache {
    pub(crate) fn declare_as(
        &self,
        declarer: Declarer,
        declaration: Declaration,
    ) -> Result<Arc<Metric>, Error> {
        let name = declaration.name.clone();
        let invalid = |Fault { what, fix }| Error::invalid(&name, format!("{what}; {fix}"));
        if let Some((_, fault)) = faults(&declaration).into_iter().next() {
            return Err(invalid(fault));
        }
        let mut declaring = lock(&self.declaring);
        if let Some(existing) = self.metric(&name) {
            // The facade's labels are checked with each series.
            if declarer != Declarer::Facade {
                self.check_agreement(&existing, &declaration, declaring.in_code.contains(&name))?;
            }
            return Ok(existing);
        }
        let mut shape = shape_of(&declaration, &self.views);
        shape.is_open = declarer == Declarer::Facade;
        if let Some(fault) = declaring.names.claim(&declaration, &shape) {
            return Err(invalid(fault));
        }
        let profile = Descriptor {
            nanos_per_unit: units::nanos_in(&declaration.unit),
            keeps_exemplars: self.parts.keeps_exemplars,
            description: streams::description(&declaration),
            declaration,
            shape,
            clock: self.parts.clock.clone(),
            tap_factory: self.parts.tap_factory.clone(),
            drops: self.parts.drops.clone(),
            throttle: Throttle::new(),
        };
        let entry = Entry::new(profile, &self.histograms);
        if let Some(mirror) = &declaring.mirror {
            entry.mirror_in(mirror);
        }
        let metric = entry.metric.clone();
        declaring.entries.push(entry);
        if declarer == Declarer::Code {
            declaring.in_code.insert(name.clone());
        }
        let mut declared = lock(&self.declared);
        declared.in_order.push(metric.clone());
        declared.by_name.insert(name, metric.clone());
        self.revision.fetch_add(1, Ordering::Release);
        Ok(metric)
    }

    /// Whether `existing` can stand for a second declaration of its name.
    fn check_agreement(
        &self,
        existing: &Arc<Metric>,
        second: &Declaration,
        is_in_code: bool,
    ) -> Result<(), Error> {
        let dimensions: Vec<_> = second.dimensions.iter().map(String::as_str).collect();
        self.bind_exactly(existing, Some(second.kind), &dimensions)?;
        let (name, unit, wanted) = (&second.name, &existing.profile.declaration.unit, &second.unit);
        if units::are_alike(unit, wanted) {
            return Ok(());
        }
        if is_in_code {
            let problem = format!(
                "it is declared in `{unit}` already, not `{wanted}`; use that unit, or another name"
            );
            return Err(Error::invalid(name, problem));
        }
        existing.profile.throttle.warn(|| {
            format!(
                "metric `{name}` is in `{unit}`, but code declares it in `{wanted}`; only a Duration \
                 is converted, so declare it in `{wanted}` if the code records plain numbers"
            )
        });
        Ok(())
    }

    /// Has the SDK observe the counters and gauges that were declared since the last call.
    ///
    /// Declaring a metric can't do that at once. The SDK makes no instrument while it runs the
    /// program's callbacks, so a request would wait for them, and a callback that declares a metric
    /// would deadlock.
    pub(crate) fn observe_new_metrics(&self) {
        let CacheParts { meter, streams, .. } = &self.parts;
        let mut observed = lock(&self.observed);
        for metric in self.metrics().iter().skip(*observed) {
            if !metric.is_histogram() {
                observe(metric, meter, streams.prepare(&metric.profile, None));
            }
            *observed += 1;
        }
    }

    /// Makes every metric, and every later one, an instrument of `meter` too. A histogram's series
    /// that exist already are left out, so this comes before anything is recorded.
    pub(crate) fn mirror_in(&self, meter: Meter) -> std::io::Result<()> {
        let mirror = Mirror::start(meter, self.parts.drops.clone())?;
        let mut declaring = lock(&self.declaring);
        declaring.entries.iter().for_each(|entry| entry.mirror_in(&mirror));
        declaring.mirror = Some(mirror);
        Ok(())
    }
}
