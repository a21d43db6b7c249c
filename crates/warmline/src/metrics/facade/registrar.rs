//! Finds or declares the metric and the series of a key that is new.

use std::collections::{BTreeMap, HashMap};
use std::sync::{Arc, Mutex};

use warmline_core::drops::Reason;
use warmline_core::store::{Error, Metric, Registry, Series};
use warmline_core::sync::lock;
use warmline_declarations::naming::{is_prometheus_char, prometheus_label};
use warmline_declarations::{Declaration, Kind, Section, faults, units};
use wildmatch::WildMatch;

use crate::cache::{Cache, Declarer};

#[derive(Debug)]
pub(super) struct Registrar {
    cache: Arc<Cache>,
    /// Each metric's unit and help, by its name on Prometheus.
    described: Mutex<HashMap<String, Description>>,
    buckets: Mutex<Vec<Buckets>>,
}

#[derive(Debug)]
struct Description {
    unit: &'static str,
    help: String,
}

#[derive(Debug)]
struct Buckets {
    pattern: WildMatch,
    bounds: Vec<f64>,
}

impl Registrar {
    pub(super) fn new(cache: Arc<Cache>) -> Self {
        Self { cache, described: Mutex::default(), buckets: Mutex::default() }
    }

    pub(super) fn add_buckets(&self, pattern: &str, mut bounds: Vec<f64>) {
        // metrics-exporter-prometheus takes this bound, and we always add it.
        bounds.retain(|&bound| bound != f64::INFINITY);
        lock(&self.buckets).push(Buckets { pattern: WildMatch::new(pattern), bounds });
    }

    /// `unit` is the facade's word, such as `seconds`.
    pub(super) fn describe(&self, name: &str, unit: Option<&str>, help: &str) {
        let unit = unit.and_then(units::symbol).unwrap_or(units::UNKNOWN);
        lock(&self.described).insert(exported_name(name), Description { unit, help: help.into() });
    }

    /// The series for a key, or `None` if the key is refused, which is counted and warned of.
    pub(super) fn series(
        &self,
        kind: Kind,
        name: &str,
        labels: &[(&str, &str)],
    ) -> Option<Arc<Series>> {
        let found = self.metric(kind, name).and_then(|metric| {
            if metric.profile.shape.is_open {
                open_series(&metric, labels)
            } else {
                self.declared_series(&metric, labels)
            }
        });
        match found {
            Ok(series) => {
                // As with the facade's own exporter, a gauge is zero until it is set.
                if kind == Kind::Gauge && series.is_ended() {
                    series.step(0.0);
                }
                Some(series)
            }
            Err(error) => {
                let reason = match error {
                    Error::WrongKind { .. } => Reason::WrongKind,
                    Error::WrongDimensions { .. } => Reason::WrongDimensions,
                    _ => Reason::Undeclared,
                };
                self.cache
                    .drops()
                    .report(reason, 1, || format!("a `{kind}!` records nothing: {error}"));
                None
            }
        }
    }

    fn metric(&self, kind: Kind, given: &str) -> Result<Arc<Metric>, Error> {
        let name = exported_name(given);
        let metric = match self.cache.metric(given).or_else(|| self.cache.metric(&name)) {
            Some(metric) => metric,
            None => self.cache.declare_as(Declarer::Facade, self.declaration(kind, given, name))?,
        };
        let declaration = &metric.profile.declaration;
        if declaration.section == Section::BuiltIn {
            return Err(Error::invalid(given, "it is warmline's own; choose another name".into()));
        }
        // The facade's gauge also stands for an up-down counter.
        let is_a_level = kind == Kind::Gauge && declaration.kind == Kind::UpDownCounter;
        if declaration.kind != kind && !is_a_level {
            return Err(Error::wrong_kind(declaration, kind));
        }
        Ok(metric)
    }

    fn declaration(&self, kind: Kind, given: &str, name: String) -> Declaration {
        let mut declaration = Declaration::new(kind, name, units::UNKNOWN);
        let name = &declaration.name;
        declaration.description = Some(given.into());
        if let Some(Description { unit, help }) = lock(&self.described).get(name) {
            declaration.unit = (*unit).into();
            declaration.description = Some(help.clone());
        }
        if kind == Kind::Histogram {
            let matches = |own: &&Buckets| own.pattern.matches(name) || own.pattern.matches(given);
            declaration.buckets =
                lock(&self.buckets).iter().rfind(matches).map(|own| own.bounds.clone());
        }
        declaration
    }

    /// The series of a metric whose dimensions the file or the code has declared.
    fn declared_series(
        &self,
        metric: &Arc<Metric>,
        labels: &[(&str, &str)],
    ) -> Result<Arc<Series>, Error> {
        let (names, values): (Vec<_>, Vec<_>) = labels.iter().copied().unzip();
        Ok(self.cache.bind_exactly(metric, None, &names)?.series(&values))
    }
}

fn open_series(metric: &Metric, labels: &[(&str, &str)]) -> Result<Arc<Series>, Error> {
    let mut kept = BTreeMap::new();
    for &(given, value) in labels {
        let name = not_from_a_digit(prometheus_label(given).into());
        let is_kept = metric.profile.shape.keeps(given) || metric.profile.shape.keeps(&name);
        // On Prometheus an empty value is the same series as none.
        if is_kept && !value.is_empty() {
            kept.insert(name, value);
        }
    }
    let Declaration { kind, name, unit, .. } = &metric.profile.declaration;
    let as_if_declared = Declaration::new(*kind, name, unit).dimensions(kept.keys());
    if let Some((_, fault)) = faults(&as_if_declared).into_iter().next() {
        return Err(Error::invalid(name, format!("{}; {}", fault.what, fault.fix)));
    }
    let in_turn: Vec<_> = kept.iter().flat_map(|(name, value)| [name.as_str(), value]).collect();
    Ok(metric.open_series(&in_turn))
}

/// The name that metrics-exporter-prometheus gives, so that dashboards keep working.
fn exported_name(name: &str) -> String {
    not_from_a_digit(name.replace(|c| !is_prometheus_char(c), "_"))
}

fn not_from_a_digit(mut name: String) -> String {
    if name.starts_with(|c: char| c.is_ascii_digit()) {
        name.replace_range(..1, "_");
    }
    name
}
