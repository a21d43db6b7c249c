//! Prometheus's text format, and OpenMetrics, which adds exemplars.
//!
//! The `prometheus` crate's encoder can't choose single samples of a histogram, as `?name[]=` does,
//! nor write `le="1.0"`, which queries written for TorchServe match as text.

use std::collections::{HashMap, HashSet};
use std::fmt::Write;
use std::sync::Arc;
use std::time::SystemTime;

use prometheus::proto::{self, MetricType};
use warmline_core::drops::{Drops, Reason};
use warmline_core::store::{DataPoint, Descriptor, Exemplar, Metric};
use warmline_declarations::naming::{prometheus_label, sample_names};
use warmline_declarations::{Kind, OVERFLOW};

use super::foreign::{Family, finite_buckets, value_of};
use crate::cache::totals;

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Format {
    Text,
    OpenMetrics,
}

impl Format {
    pub(super) fn content_type(self) -> &'static str {
        match self {
            Self::Text => "text/plain; version=0.0.4; charset=utf-8",
            Self::OpenMetrics => "application/openmetrics-text; version=1.0.0; charset=utf-8",
        }
    }
}

#[derive(Debug)]
pub(crate) struct Scrape {
    pub(crate) format: Format,
    pub(crate) text: String,
}

/// Whether the scrape can be OpenMetrics, where a counter's name ends in `_total` and the rest is
/// no other metric's name. Renaming a counter would break its queries, and TorchServe's don't fit.
pub(super) fn suits_open_metrics(metrics: &[Arc<Metric>], families: &[&Family]) -> bool {
    let mut is_counter = HashMap::new();
    for Descriptor { declaration, shape, .. } in metrics.iter().map(|metric| &*metric.profile) {
        if !shape.dropped {
            is_counter.insert(&*shape.prometheus_name, declaration.kind == Kind::Counter);
        }
    }
    is_counter.extend(families.iter().map(|own| (&*own.name, own.kind == MetricType::COUNTER)));
    let fits = |name: &str| {
        name.strip_suffix("_total").is_some_and(|family| !is_counter.contains_key(family))
    };
    is_counter.iter().all(|(name, &is_counter)| !is_counter || fits(name))
}

/// Prometheus 2 compares `le` as text, so a bound is spelled as a metric's queries expect it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Spelling {
    /// `1` and `1e-05`, for a name that a Collector would translate too.
    Collector,
    /// `1.0` and `1e-05`, for a name that is served as declared, as TorchServe's are.
    Java,
    /// `1` and `0.00001`, for what Rust's Prometheus exporters used to serve.
    Rust,
}

pub(super) struct Exposition<'a> {
    format: Format,
    text: String,
    /// The samples to write, or none for all.
    wanted: &'a HashSet<String>,
    /// The names of the families and samples so far.
    taken: HashSet<String>,
    /// The labels of the series being written.
    labels: String,
    drops: &'a Drops,
}

/// The names of a histogram's or a summary's samples, each `None` if it is not wanted.
struct SampleNames {
    spread: Option<String>,
    sum: Option<String>,
    count: Option<String>,
}

impl<'a> Exposition<'a> {
    pub(super) fn new(format: Format, wanted: &'a HashSet<String>, drops: &'a Drops) -> Self {
        let (text, labels) = (String::new(), String::new());
        Self { format, text, wanted, taken: HashSet::new(), labels, drops }
    }

    pub(super) fn finish(mut self) -> Scrape {
        if self.format == Format::OpenMetrics {
            self.text.push_str("# EOF\n");
        }
        Scrape { format: self.format, text: self.text }
    }

    fn wants(&self, name: &str) -> bool {
        self.wanted.is_empty() || self.wanted.contains(name)
    }

    fn wants_any(&self, name: &str, has_parts: bool) -> bool {
        sample_names(name, has_parts).any(|sample| self.wants(&sample))
    }

    fn parts(&self, name: &str, spread: &str) -> SampleNames {
        let part = |suffix| {
            let part = format!("{name}{suffix}");
            (self.wants(name) || self.wants(&part)).then_some(part)
        };
        SampleNames { spread: part(spread), sum: part("_sum"), count: part("_count") }
    }

    /// Writes a metric of the cache.
    pub(super) fn add_metric(&mut self, metric: &Metric) {
        if !self.wants_any(&metric.profile.shape.prometheus_name, metric.is_histogram()) {
            return;
        }
        if metric.is_histogram() { self.add_totals(metric) } else { self.add_data_points(metric) }
    }

    fn add_data_points(&mut self, metric: &Metric) {
        let (profile, shape) = (&metric.profile, &metric.profile.shape);
        let name = &shape.prometheus_name;
        let kind = if profile.declaration.kind == Kind::Counter { "counter" } else { "gauge" };
        let mut data_points = metric.data_points().peekable();
        if data_points.peek().is_none() || !self.begin(name, &profile.description, kind) {
            return;
        }
        let keys: Vec<_> = shape.dimensions.iter().map(|key| prometheus_label(key)).collect();
        for DataPoint { series, value } in data_points {
            if series.is_overflow() {
                self.set_labels([(prometheus_label(OVERFLOW), "true")]);
            } else if shape.is_open {
                self.set_labels(shape.named(&series.labels));
            } else {
                self.set_labels(keys.iter().zip(&series.labels));
            }
            self.sample(name, "", value);
        }
    }

    fn add_totals(&mut self, metric: &Metric) {
        let shape = &metric.profile.shape;
        let (name, mut totals) = (&shape.prometheus_name, totals(metric).peekable());
        if totals.peek().is_none() || !self.begin(name, &metric.profile.description, "histogram") {
            return;
        }
        let spelling = if shape.is_open {
            Spelling::Rust
        } else if shape.name == *name {
            Spelling::Java
        } else {
            Spelling::Collector
        };
        let bounds = shape.buckets.iter().chain([&f64::INFINITY]);
        let bounds: Vec<_> = bounds.map(|&bound| bound_label(bound, spelling)).collect();
        let parts = self.parts(name, "_bucket");
        for total in totals {
            let labels = total.attributes.iter();
            self.set_labels(
                labels.map(|own| (prometheus_label(own.key.as_str()), own.value.as_str())),
            );
            let buckets = bounds.iter().zip(total.counts.cumulative());
            if let Some(name) = &parts.spread {
                let shown =
                    if self.format == Format::OpenMetrics { &total.exemplars[..] } else { &[] };
                for (index, (bound, count)) in buckets.enumerate() {
                    self.count(name, bound, count);
                    if let Some(exemplar) = shown.iter().find(|own| own.bucket == index) {
                        self.add_to_last_sample(exemplar);
                    }
                }
            }
            self.sum_and_count(&parts, total.counts.sum, total.counts.buckets.iter().sum());
        }
    }

    fn add_to_last_sample(&mut self, &Exemplar { value, at, ids, .. }: &Exemplar) {
        let at = at.duration_since(SystemTime::UNIX_EPOCH).unwrap_or_default().as_secs_f64();
        self.text.pop();
        let _ = writeln!(
            self.text,
            " # {{trace_id=\"{:032x}\",span_id=\"{:016x}\"}} {value:?} {at:.3}",
            ids.trace, ids.span
        );
    }

    /// Writes one of the program's own instruments, or a family from one of its registries.
    pub(super) fn add_family(&mut self, family: &Family) {
        let Family { name, help, .. } = family;
        let (kind, spread) = match family.kind {
            MetricType::COUNTER => ("counter", ""),
            MetricType::GAUGE => ("gauge", ""),
            MetricType::HISTOGRAM => ("histogram", "_bucket"),
            MetricType::SUMMARY => ("summary", ""),
            MetricType::UNTYPED => return,
        };
        if !self.wants_any(name, has_parts(kind)) || !self.begin(name, help, kind) {
            return;
        }
        let (parts, mut written) = (self.parts(name, spread), HashSet::new());
        for series in &family.series {
            self.set_labels(series.get_label().iter().map(|label| (label.name(), label.value())));
            if !written.insert(self.labels.clone()) {
                self.report_clash(name);
                continue;
            }
            match family.kind {
                MetricType::HISTOGRAM => self.foreign_histogram(&parts, series, family.spelling),
                MetricType::SUMMARY => self.foreign_summary(&parts, series.get_summary()),
                kind => self.sample(name, "", value_of(series, kind)),
            }
        }
    }

    /// Each series has its own bounds, as two scopes may give one name different ones.
    fn foreign_histogram(
        &mut self,
        parts: &SampleNames,
        series: &proto::Metric,
        spelling: Spelling,
    ) {
        let histogram = series.get_histogram();
        let count = histogram.get_sample_count();
        let buckets = finite_buckets(series).map(|own| (own.upper_bound(), own.cumulative_count()));
        let buckets = buckets.chain([(f64::INFINITY, count)]);
        let buckets = buckets.map(|(bound, count)| (bound_label(bound, spelling), count as f64));
        self.distribution(parts, buckets, histogram.get_sample_sum(), count);
    }

    fn foreign_summary(&mut self, parts: &SampleNames, summary: &proto::Summary) {
        let quantiles = summary.get_quantile().iter();
        let quantiles = quantiles.map(|at| (format!("quantile=\"{}\"", at.quantile()), at.value()));
        self.distribution(parts, quantiles, summary.sample_sum(), summary.sample_count());
    }

    /// `spread` has each bucket's or quantile's label, and its value.
    fn distribution(
        &mut self,
        parts: &SampleNames,
        spread: impl Iterator<Item = (impl AsRef<str>, f64)>,
        sum: f64,
        count: u64,
    ) {
        if let Some(name) = &parts.spread {
            spread.for_each(|(label, value)| self.sample(name, label.as_ref(), value));
        }
        self.sum_and_count(parts, sum, count);
    }

    fn sum_and_count(&mut self, parts: &SampleNames, sum: f64, count: u64) {
        if let Some(name) = &parts.sum {
            self.sample(name, "", sum);
        }
        if let Some(name) = &parts.count {
            self.count(name, "", count);
        }
    }

    /// Writes a family's header, unless an earlier one has its name: that would spoil the scrape.
    fn begin(&mut self, name: &str, help: &str, kind: &str) -> bool {
        let samples: Vec<_> = sample_names(name, has_parts(kind)).collect();
        if samples.iter().any(|sample| self.taken.contains(sample)) {
            self.report_clash(name);
            return false;
        }
        self.taken.extend(samples);
        let (mut name, mut help) = (name, help.replace('\\', r"\\").replace('\n', r"\n"));
        if self.format == Format::OpenMetrics {
            help = help.replace('"', "\\\"");
            if kind == "counter" {
                name = name.strip_suffix("_total").unwrap_or(name);
            }
        }
        let _ = write!(self.text, "# HELP {name} {help}\n# TYPE {name} {kind}\n");
        true
    }

    fn report_clash(&self, name: &str) {
        self.drops.report(Reason::NameClash, 1, || {
            format!(
                "two metrics are both `{name}` on Prometheus, so the scrape has only the first; \
                 rename one, or drop warmline's with a view"
            )
        });
    }

    fn set_labels(&mut self, labels: impl IntoIterator<Item = (impl AsRef<str>, impl AsRef<str>)>) {
        let text = &mut self.labels;
        text.clear();
        for (key, value) in labels {
            let (key, value) = (key.as_ref(), value.as_ref());
            text.extend([if text.is_empty() { "" } else { "," }, key, "=\""]);
            if value.bytes().any(|byte| b"\\\"\n".contains(&byte)) {
                text.push_str(
                    &value.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n"),
                );
            } else {
                text.push_str(value);
            }
            text.push('"');
        }
    }

    /// Writes a sample up to its value.
    fn begin_sample(&mut self, name: &str, extra_label: &str) {
        let text = &mut self.text;
        text.push_str(name);
        if !self.labels.is_empty() || !extra_label.is_empty() {
            text.push('{');
            text.push_str(&self.labels);
            if !self.labels.is_empty() && !extra_label.is_empty() {
                text.push(',');
            }
            text.push_str(extra_label);
            text.push('}');
        }
        text.push(' ');
    }

    fn count(&mut self, name: &str, extra_label: &str, count: u64) {
        self.begin_sample(name, extra_label);
        self.text.push_str(itoa::Buffer::new().format(count));
        self.text.push('\n');
    }

    fn sample(&mut self, name: &str, extra_label: &str, value: f64) {
        self.begin_sample(name, extra_label);
        let text = &mut self.text;
        let _ = match value {
            f64::INFINITY => writeln!(text, "+Inf"),
            f64::NEG_INFINITY => writeln!(text, "-Inf"),
            whole if whole as i64 as f64 == whole && whole.abs() < 1e15 => {
                text.extend([itoa::Buffer::new().format(whole as i64), "\n"]);
                Ok(())
            }
            _ => writeln!(text, "{value:?}"),
        };
    }
}

fn has_parts(kind: &str) -> bool {
    matches!(kind, "histogram" | "summary")
}

fn bound_label(bound: f64, spelling: Spelling) -> String {
    if bound == f64::INFINITY {
        return "le=\"+Inf\"".into();
    }
    if spelling == Spelling::Rust {
        return format!("le=\"{bound}\"");
    }
    let scientific = format!("{bound:e}");
    let parts = scientific.split_once('e');
    match parts.and_then(|(digits, power)| Some((digits, power.parse::<i32>().ok()?))) {
        Some((digits, power @ (..-4 | 6..))) => format!("le=\"{digits}e{power:+03}\""),
        _ if spelling == Spelling::Java => format!("le=\"{bound:?}\""),
        _ => format!("le=\"{bound}\""),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_bound_is_spelled_as_the_collector_spells_it() {
        for (bound, translated, as_declared) in [
            (0.0, "0", "0.0"),
            (0.00001, "1e-05", "1e-05"),
            (0.0001, "0.0001", "0.0001"),
            (999_999.0, "999999", "999999.0"),
            (-2_500_000.0, "-2.5e+06", "-2.5e+06"),
        ] {
            assert_eq!(bound_label(bound, Spelling::Collector), format!("le=\"{translated}\""));
            assert_eq!(bound_label(bound, Spelling::Java), format!("le=\"{as_declared}\""));
        }
    }
}
