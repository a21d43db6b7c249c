//! What is allowed in declarations, but is probably not what was meant.

use std::collections::HashSet;

use super::check::{Fault, Names, fault};
use super::{DEFAULT_BUCKETS, Declaration, Kind, Shape, View, units};
use crate::naming::with_underscores;
use crate::spelling::likely;

pub(super) fn lints(metric: &Declaration, shape: &Shape) -> Vec<Fault> {
    let Declaration { name, unit, .. } = metric;
    let mut lints = Vec::new();
    let outgrows_ten = units::nanos_in(unit).is_some_and(|nanos| nanos < 1e9)
        || units::bytes_in(unit).is_some()
        || ["%", "percent"].contains(&unit.to_ascii_lowercase().as_str());
    if outgrows_ten && shape.buckets == DEFAULT_BUCKETS && metric.buckets.is_none() {
        lints.extend(fault(
            format!("`{name}` is on the default buckets, so all above 10 {unit} lands in +Inf"),
            "give it `buckets`, as in `[5, 10, 25, 50, 100, 250, 1000]`",
        ));
    }
    for dimension in &shape.dimensions {
        let (what, fix) = match dimension.to_ascii_lowercase().replace(['_', '.'], "").as_str() {
            // On a histogram, `le` is an error and not a lint.
            "le" if metric.kind == Kind::Histogram => continue,
            "job" | "instance" | "le" if dimension.bytes().all(|b| b.is_ascii_lowercase()) => {
                ("is a label that Prometheus sets itself", "choose another name")
            }
            "requestid" | "userid" | "sessionid" | "prompt" => {
                ("makes a series for each value", "put it on a span instead")
            }
            _ => continue,
        };
        lints.extend(fault(format!("dimension `{dimension}` of `{name}` {what}"), fix));
    }
    lints
}

/// Whether `metric` is what has taken the name of the built-in metric `ours`.
pub(super) fn replacing(
    metric: &Declaration,
    shape: &Shape,
    ours: &Declaration,
    our_shape: &Shape,
) -> Option<Fault> {
    let mut names = Names::default();
    names.claim(metric, shape);
    if !names.has_any_of(ours, our_shape) {
        return None;
    }
    fault(
        format!(
            "`{}` replaces the built-in `{}`, which is then not recorded",
            metric.name, ours.name
        ),
        "to have both, rename yours; to change the built-in one, use `views`",
    )
}

/// Whether a view does what it looks meant to do to the metrics that are known.
pub(super) fn view_lint(view: &View, known: &[&Declaration]) -> Option<Fault> {
    let pattern = view.pattern.pattern();
    let matched: Vec<_> =
        known.iter().filter(|metric| view.pattern.matches(&metric.name)).collect();
    if matched.is_empty() {
        let names = || known.iter().map(|metric| metric.name.as_str());
        // People copy a name from a scrape, where it has underscores and suffixes.
        let as_scraped = names()
            .filter(|name| pattern.starts_with(&with_underscores(name)))
            .max_by_key(|name| name.len());
        let fix = match as_scraped.or_else(|| likely(&pattern, names())) {
            Some(name) => format!("did you mean `{name}`?"),
            None => "check the name, unless the program declares the metric in code".into(),
        };
        return fault(format!("`{pattern}` matches no metric here or built in"), fix);
    }
    let is_for_histograms = view.buckets.is_some() || view.aggregation.is_some();
    if is_for_histograms && matched.iter().all(|metric| metric.kind != Kind::Histogram) {
        let fix = if view.buckets.is_some() { "remove `buckets`" } else { "remove `aggregation`" };
        return fault(format!("`{pattern}` matches no histogram"), fix);
    }
    let dimensions: HashSet<_> =
        matched.iter().flat_map(|metric| metric.all_dimensions()).collect();
    let mut kept = view.keep_dimensions.iter().flatten();
    let unknown =
        kept.find(|kept| !dimensions.iter().any(|name| name.eq_ignore_ascii_case(kept)))?;
    let fix = match likely(unknown, dimensions.iter().map(String::as_str)) {
        Some(name) => format!("did you mean `{name}`?"),
        None => "remove it from `keep_dimensions`".into(),
    };
    fault(format!("`{pattern}` has no dimension `{unknown}`"), fix)
}
