//! The load-time histograms as Prometheus's text, for a program that has only the core.

use std::collections::BTreeMap;
use std::fmt::Write;
use std::time::Duration;

use warmline_declarations::DEFAULT_MAX_SERIES;

use crate::finished::FinishedLoad;

/// The same bounds as `warmline`'s own, so that one query fits both.
const BOUNDS: [f64; 24] = [
    0.05, 0.1, 0.25, 0.5, 1.0, 2.5, 5.0, 10.0, 15.0, 20.0, 30.0, 45.0, 60.0, 90.0, 120.0, 180.0,
    240.0, 300.0, 450.0, 600.0, 900.0, 1200.0, 1800.0, 3600.0,
];
const OVERFLOW: &str = r#"otel_metric_overflow="true""#;

#[derive(Debug)]
pub(super) struct LoadHistograms {
    loads: TextFamily,
    phases: TextFamily,
}

#[derive(Debug)]
struct TextFamily {
    name: &'static str,
    help: &'static str,
    /// The series, keyed by their labels as the text format writes them.
    series: BTreeMap<String, BucketCounts>,
}

#[derive(Debug, Default)]
struct BucketCounts {
    /// For each bound, how many values were no greater.
    at_most: [u64; BOUNDS.len()],
    count: u64,
    sum: f64,
}

impl LoadHistograms {
    pub(super) const fn new() -> Self {
        Self {
            loads: TextFamily::new(
                "model_load_time_seconds",
                "Wall time of an attempt to make a model ready",
            ),
            phases: TextFamily::new(
                "model_load_phase_time_seconds",
                "Time that a load spent in a phase",
            ),
        }
    }

    pub(super) fn record(&mut self, load: &FinishedLoad) {
        let model = ("model", &*load.model);
        self.loads.record([model, ("outcome", load.outcome), ("cache", load.cache)], load.duration);
        for phase in &load.phases {
            let labels = [model, ("phase", &phase.name), ("outcome", phase.outcome)];
            self.phases.record(labels, phase.duration);
        }
    }

    pub(super) fn text(&self) -> String {
        self.loads.text() + &self.phases.text()
    }
}

impl TextFamily {
    const fn new(name: &'static str, help: &'static str) -> Self {
        Self { name, help, series: BTreeMap::new() }
    }

    fn record(&mut self, labels: [(&str, &str); 3], time: Duration) {
        let escaped =
            |text: &str| text.replace('\\', r"\\").replace('"', "\\\"").replace('\n', r"\n");
        let mut labels =
            labels.map(|(name, value)| format!(r#"{name}="{}""#, escaped(value))).join(",");
        if self.series.len() >= DEFAULT_MAX_SERIES && !self.series.contains_key(&labels) {
            labels = OVERFLOW.into();
        }
        let (series, seconds) = (self.series.entry(labels).or_default(), time.as_secs_f64());
        for (count, bound) in series.at_most.iter_mut().zip(BOUNDS) {
            *count += u64::from(seconds <= bound);
        }
        series.count += 1;
        series.sum += seconds;
    }

    fn text(&self) -> String {
        let Self { name, help, series } = self;
        if series.is_empty() {
            return String::new();
        }
        let mut text = format!("# HELP {name} {help}\n# TYPE {name} histogram\n");
        for (labels, BucketCounts { at_most, count, sum }) in series {
            for (bound, at_most) in BOUNDS.iter().zip(at_most) {
                let _ = writeln!(text, r#"{name}_bucket{{{labels},le="{bound}"}} {at_most}"#);
            }
            let _ = writeln!(text, r#"{name}_bucket{{{labels},le="+Inf"}} {count}"#);
            let _ =
                writeln!(text, "{name}_sum{{{labels}}} {sum}\n{name}_count{{{labels}}} {count}");
        }
        text
    }
}
