//! How a caller's label values, in the caller's order, become a metric's.

use std::sync::Arc;

use super::{Amount, Metric, Series};

/// Where a dimension's value comes from.
#[derive(Clone, Debug, PartialEq)]
enum LabelSource {
    /// The caller's value at this position.
    Given(usize),
    Fixed(Arc<str>),
}

/// A metric, and where the value of each exported dimension comes from. Dimensions that a view
/// drops have none, so their series merge as they are recorded.
#[derive(Clone, Debug)]
pub struct Binding {
    pub metric: Arc<Metric>,
    sources: Arc<[LabelSource]>,
    /// Whether the caller gives exactly the exported labels, in their order, as most do.
    as_given: bool,
}

/// The position of `wanted` in `names`: an exact match, or else one that ignores letter case.
pub fn position(names: &[impl AsRef<str>], wanted: &str) -> Option<usize> {
    let find =
        |same: fn(&str, &str) -> bool| names.iter().position(|name| same(name.as_ref(), wanted));
    find(str::eq).or_else(|| find(str::eq_ignore_ascii_case))
}

impl Binding {
    /// `filled_in` has the value of a dimension that callers may leave out. Returns `None` if a
    /// declared dimension gets no value. Names that aren't declared are unused.
    pub fn new(
        metric: &Arc<Metric>,
        given: &[&str],
        filled_in: impl Fn(&str) -> Option<Arc<str>>,
    ) -> Option<Self> {
        let declaration = &metric.profile.declaration;
        let source = |dimension: &String| match position(given, dimension) {
            Some(position) => Some(LabelSource::Given(position)),
            None => filled_in(dimension).map(LabelSource::Fixed),
        };
        // Checked against the declaration, so that no view can make a working program fail.
        declaration.dimensions.iter().try_for_each(|dimension| source(dimension).map(drop))?;
        let shape = &metric.profile.shape;
        let sources: Arc<[_]> = shape.dimensions.iter().map(source).collect::<Option<_>>()?;
        let as_given = sources.iter().cloned().eq((0..given.len()).map(LabelSource::Given));
        Some(Self { metric: metric.clone(), sources, as_given })
    }

    /// `values` has one entry for each name that the binding was made with. Any more are unused.
    #[inline(always)]
    pub fn with_series<R>(&self, values: &[&str], then: impl FnOnce(&Arc<Series>) -> R) -> R {
        if self.as_given && values.len() == self.sources.len() {
            return self.metric.with_series(values.iter().copied(), then);
        }
        self.metric.with_series(self.labels(values), then)
    }

    #[inline(always)]
    fn labels<'a>(&'a self, values: &'a [&str]) -> impl ExactSizeIterator<Item = &'a str> + Clone {
        self.sources.iter().map(|source| match source {
            LabelSource::Given(position) => values.get(*position).copied().unwrap_or_default(),
            LabelSource::Fixed(value) => value,
        })
    }

    /// As [`series`](Self::series), without creating a series that is missing.
    pub fn existing(&self, values: &[&str]) -> Option<Arc<Series>> {
        self.metric.find(&self.labels(values).collect::<Vec<_>>())
    }

    /// Ends one series, and frees it unless a handle holds it.
    pub fn remove(&self, values: &[&str]) {
        self.metric.remove(&self.labels(values).collect::<Vec<_>>());
    }

    pub fn series(&self, values: &[&str]) -> Arc<Series> {
        self.with_series(values, Arc::clone)
    }

    pub fn record(&self, values: &[&str], amount: Amount) {
        self.with_series(values, |series| series.record(amount));
    }

    /// The series like `series` but for the value at the caller's `position`.
    pub fn sibling(&self, series: &Arc<Series>, position: usize, value: &str) -> Arc<Series> {
        if series.is_overflow() {
            return series.clone();
        }
        let labels = self.sources.iter().zip(&series.labels).map(|(source, label)| match source {
            LabelSource::Given(given) if *given == position => value,
            _ => label,
        });
        self.metric.with_series(labels, Arc::clone)
    }
}
