//! The rules that declarations follow, from a file and from code alike.

use std::collections::{HashMap, HashSet};

use super::{Declaration, Kind, Shape, View};
use crate::naming::{
    is_dimension_name, is_metric_name, prometheus_label, sample_names, with_underscores,
};

pub(super) const MAX_METRICS: usize = 10_000;
const MAX_DIMENSIONS: usize = 32;
/// text-generation-inference has a bucket for each batch size up to 1,024.
const MAX_BUCKETS: usize = 1024;
/// The SDK reserves room for a metric's whole limit when the metric is made.
const HIGHEST_MAX_SERIES: usize = 1_000_000;
const MAX_SERIES_IN_ALL: usize = 20_000_000;

#[derive(Debug)]
pub struct Fault {
    pub what: String,
    pub fix: String,
}

pub(super) fn fault(what: impl Into<String>, fix: impl Into<String>) -> Option<Fault> {
    Some(Fault { what: what.into(), fix: fix.into() })
}

/// The part of a declaration that a fault is in.
#[derive(Clone, Copy, Debug)]
pub enum Part {
    Key(&'static str),
    Dimension(usize),
}

/// What is wrong with one declaration, taken alone.
pub fn faults(metric: &Declaration) -> Vec<(Part, Fault)> {
    let buckets = match &metric.buckets {
        Some(_) if metric.kind != Kind::Histogram => fault(
            format!("a {} has no buckets", metric.kind),
            "remove them, or make it a histogram",
        ),
        bounds => bounds.as_deref().and_then(buckets),
    };
    let too_many = if metric.dimensions.len() > MAX_DIMENSIONS {
        fault(format!("over {MAX_DIMENSIONS} dimensions"), "keep those that you query by")
    } else {
        None
    };
    let keys = [
        ("name", name(&metric.name)),
        ("unit", unit(&metric.unit)),
        ("dimensions", too_many),
        ("buckets", buckets),
        ("max_series", metric.max_series.and_then(max_series)),
    ];
    let keys = keys.into_iter().filter_map(|(key, fault)| Some((Part::Key(key), fault?)));
    let names = metric.dimensions.iter().enumerate();
    let dimensions = names.filter_map(|(index, name)| Some((index, dimension(name, metric.kind)?)));
    let dimensions = repeated_or_empty(&metric.dimensions).into_iter().chain(dimensions);
    keys.chain(dimensions.map(|(index, fault)| (Part::Dimension(index), fault))).collect()
}

pub fn view_faults(view: &View) -> Vec<(&'static str, Fault)> {
    let pattern = match view.pattern.pattern_chars().len() {
        0 => fault(
            "this view has no `match`",
            "add a metric's name, or a glob such as `model.load.*`",
        ),
        256.. => fault("this pattern is longer than any name", "shorten it to 255 characters"),
        _ => None,
    };
    let rename = match &view.rename {
        Some(_) if !view.is_exact() => fault(
            "`rename` would give every match one name",
            "match one metric, with no `*` or `?`",
        ),
        new_name => new_name.as_deref().and_then(name),
    };
    let keys = [
        ("match", pattern),
        ("rename", rename),
        ("buckets", view.buckets.as_deref().and_then(buckets)),
        ("max_series", view.max_series.and_then(max_series)),
    ];
    keys.into_iter().filter_map(|(key, fault)| Some((key, fault?))).collect()
}

fn name(name: &str) -> Option<Fault> {
    if name.is_empty() {
        return fault("this metric has no name", "give it one, as in `name: decode.duration`");
    }
    if is_metric_name(name) {
        return None;
    }
    let fix = "start with a letter, and use up to 255 ASCII letters, digits, `_` and `.`";
    fault(format!("`{name}` can't be a metric's name"), fix)
}

fn unit(unit: &str) -> Option<Fault> {
    if unit.is_empty() {
        let fix = "give it one, as in `unit: s`; a count of things is `unit: \"{request}\"`";
        return fault("this metric has no unit", fix);
    }
    if unit.len() <= 63 && unit.chars().all(|c| c.is_ascii_graphic() || c == ' ') {
        return None;
    }
    fault(format!("`{unit}` can't be a unit"), "use up to 63 ASCII characters, as in `us`")
}

fn dimension(name: &str, kind: Kind) -> Option<Fault> {
    let label = prometheus_label(name);
    if !name.is_empty() && !is_dimension_name(name) {
        let fix = "start with a letter, and use up to 255 ASCII letters, digits, `_` and `.`";
        return fault(format!("`{name}` can't be a dimension's name"), fix);
    }
    if (label == "le" && kind == Kind::Histogram) || label == "otel_metric_overflow" {
        return fault(format!("`{name}` is a label that the exporters add"), "choose another name");
    }
    None
}

pub(super) fn repeated_or_empty(dimensions: &[String]) -> Vec<(usize, Fault)> {
    let mut seen = HashSet::new();
    let mut check = |name: &String| match name.as_str() {
        "" => fault("this dimension has no name", "name it, or remove it"),
        _ if seen.insert(prometheus_label(name).into_owned()) => None,
        _ => fault(
            format!("dimension `{name}` is repeated"),
            "list it once; `.` and `_` count alike",
        ),
    };
    let names = dimensions.iter().enumerate();
    names.filter_map(|(index, name)| Some((index, check(name)?))).collect()
}

fn buckets(bounds: &[f64]) -> Option<Fault> {
    if bounds.is_empty() || bounds.len() > MAX_BUCKETS {
        return fault(
            format!("{} buckets", bounds.len()),
            format!("give 1 to {MAX_BUCKETS} bounds"),
        );
    }
    if let Some(bound) = bounds.iter().find(|bound| !bound.is_finite()) {
        return fault(
            format!("{bound} can't be a bucket's bound"),
            "remove it; +Inf is always added",
        );
    }
    let (before, after) =
        bounds.iter().zip(&bounds[1..]).find(|(before, after)| before >= after)?;
    fault(format!("bucket {after} follows {before}"), "list each bound once, in rising order")
}

fn max_series(limit: usize) -> Option<Fault> {
    if (1..=HIGHEST_MAX_SERIES).contains(&limit) {
        return None;
    }
    fault(format!("a limit of {limit} series"), format!("give 1 to {HIGHEST_MAX_SERIES}"))
}

/// The names that are taken, and by which metric.
#[derive(Debug, Default)]
pub struct Names {
    declared: HashSet<String>,
    exported: HashMap<(Exporter, String), String>,
    /// The sum of the metrics' limits.
    series: usize,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
enum Exporter {
    Otlp,
    Prometheus,
}

fn exported_names(metric: &Declaration, shape: &Shape) -> Vec<(Exporter, String)> {
    if shape.dropped {
        return Vec::new();
    }
    let samples = sample_names(&shape.prometheus_name, metric.kind == Kind::Histogram);
    let in_otlp = (Exporter::Otlp, with_underscores(&shape.name).to_ascii_lowercase());
    samples.map(|sample| (Exporter::Prometheus, sample)).chain([in_otlp]).collect()
}

impl Names {
    pub(super) fn has_any_of(&self, metric: &Declaration, shape: &Shape) -> bool {
        self.declared.contains(&metric.name)
            || exported_names(metric, shape).iter().any(|name| self.exported.contains_key(name))
    }

    /// Takes every name that the metric comes out under, or none.
    pub fn claim(&mut self, metric: &Declaration, shape: &Shape) -> Option<Fault> {
        let name = &metric.name;
        if self.declared.contains(name) {
            return fault(format!("`{name}` is already declared"), "remove one, or rename it");
        }
        if self.declared.len() >= MAX_METRICS {
            return fault(format!("over {MAX_METRICS} metrics"), "put what varies in a dimension");
        }
        let series = self.series + shape.max_series.min(HIGHEST_MAX_SERIES);
        if series > MAX_SERIES_IN_ALL {
            let what = format!("all metrics' `max_series` add up to over {MAX_SERIES_IN_ALL}");
            return fault(what, "lower some of them");
        }
        let wanted = exported_names(metric, shape);
        for key @ (exporter, taken) in &wanted {
            let owner = match self.exported.get(key) {
                None if taken == "target_info" => "the resource",
                None => continue,
                Some(owner) => owner,
            };
            let what = match exporter {
                Exporter::Prometheus => {
                    format!("`{name}` and {owner} are both `{taken}` on Prometheus")
                }
                Exporter::Otlp => {
                    format!("`{name}` and {owner} differ only in case or punctuation")
                }
            };
            return fault(what, "rename one of them");
        }
        self.series = series;
        self.declared.insert(name.clone());
        self.exported.extend(wanted.into_iter().map(|key| (key, format!("`{name}`"))));
        None
    }
}
