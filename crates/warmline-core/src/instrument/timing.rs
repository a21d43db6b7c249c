//! The metric that an instrumented function records to.

use std::collections::BTreeMap;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, Mutex, OnceLock};
use std::time::{Duration, Instant};

use tracing::Span;
use warmline_declarations::Declaration;

use crate::backend::{self, Backend};
use crate::clock::Clock;
use crate::drops::Reason;
use crate::store::{Amount, Binding, Error, Registry, Series};
use crate::sync::lock;
use crate::timeline::Outcome;

const OUTCOME: &str = "outcome";
const MARKER: &str = "::__warmline_function";

/// One instrumented function, whose metric is looked up once.
#[derive(Debug)]
pub struct Site {
    /// The `name` option, or the path of an item inside the function.
    function: fn() -> &'static str,
    metric: Option<&'static str>,
    labels: &'static [&'static str],
    global: OnceLock<Target>,
    /// The cache's revision when our metric was last not found.
    missed_at: AtomicUsize,
}

#[derive(Debug)]
struct Target {
    binding: Binding,
    clock: Clock,
    /// The `function` label, for `function.duration`.
    function: Option<String>,
    /// Where `outcome` goes among the label values, if the metric has it.
    outcome_at: Option<usize>,
    /// The series of each outcome, so that a function with no labels of its own needs no lookup.
    by_outcome: [OnceLock<Arc<Series>>; Outcome::COUNT],
}

/// A running clock, and where its time will go.
#[derive(Debug)]
pub struct Timing(TimingState);

#[derive(Debug)]
enum TimingState {
    Off,
    /// No labels and no test recorder: the case that has to be fast, and has nothing to drop.
    Plain(&'static Target, Instant),
    General(Running),
}

#[derive(Debug)]
struct Running {
    target: TargetRef,
    /// The series for an `ok` outcome, if the function has labels.
    labelled: Option<Arc<Series>>,
    start: Instant,
}

#[derive(Debug)]
enum TargetRef {
    Global(&'static Target),
    Scoped(Box<Target>),
}

impl TargetRef {
    fn get(&self) -> &Target {
        match self {
            Self::Global(target) => target,
            Self::Scoped(target) => target,
        }
    }
}

impl Site {
    /// With no `metric`, the site records to `function.duration`.
    pub const fn new(
        function: fn() -> &'static str,
        metric: Option<&'static str>,
        labels: &'static [&'static str],
    ) -> Self {
        Self { function, metric, labels, global: OnceLock::new(), missed_at: AtomicUsize::new(0) }
    }

    /// Starts the clock. `values` has one entry for each label, and then `"ok"`.
    #[inline(always)]
    pub fn start(&'static self, values: &[&str]) -> Timing {
        match self.global.get() {
            Some(target) if values.len() == 1 && !backend::may_be_scoped() => {
                Timing(TimingState::Plain(target, Clock::System.now()))
            }
            _ => self.start_general(values),
        }
    }

    fn start_general(&'static self, values: &[&str]) -> Timing {
        let target = match (backend::scoped(), self.global.get()) {
            (None, Some(target)) => Some(TargetRef::Global(target)),
            (scoped, _) => self.find_target(scoped),
        };
        let running = target.map(|target| Running {
            labelled: (values.len() > 1).then(|| target.get().binding.series(values)),
            start: target.get().clock.now(),
            target,
        });
        Timing(running.map_or(TimingState::Off, TimingState::General))
    }

    #[cold]
    fn find_target(&'static self, scoped: Option<Arc<dyn Backend>>) -> Option<TargetRef> {
        if let Some(backend) = scoped {
            return self.resolve(backend.metrics()).map(|target| TargetRef::Scoped(target.into()));
        }
        let metrics = backend::global()?.metrics();
        let revision = metrics.revision();
        if self.missed_at.load(Relaxed) == revision {
            metrics.drops().count(Reason::Undeclared, 1);
            return None;
        }
        let Some(target) = self.resolve(metrics) else {
            self.missed_at.store(revision, Relaxed);
            return None;
        };
        Some(TargetRef::Global(self.global.get_or_init(|| target)))
    }

    fn resolve(&self, metrics: &dyn Registry) -> Option<Target> {
        let function = function_label((self.function)());
        if self.metric.is_none() {
            warn_of_a_namesake(&function, (self.function)());
        }
        let warn = |error: &Error| {
            metrics.drops().count(Reason::Undeclared, 1);
            crate::console::warn(format!("`{function}` records nothing: {error}"));
        };
        let (binding, outcome_at) = self.bind(metrics).inspect_err(warn).ok()?;
        Some(Target {
            clock: binding.metric.profile.clock.clone(),
            binding,
            function: self.metric.is_none().then_some(function),
            outcome_at,
            by_outcome: Default::default(),
        })
    }

    fn bind(&self, metrics: &dyn Registry) -> Result<(Binding, Option<usize>), Error> {
        let (name, mut labels) = match self.metric {
            Some(name) => (name, self.labels.to_vec()),
            None => ("function.duration", vec!["function"]),
        };
        let metric =
            metrics.find(name, &|| Declaration::histogram(name, "s").dimensions(labels.clone()))?;
        let is_outcome = |name: &str| name.eq_ignore_ascii_case(OUTCOME);
        let wants_outcome =
            metric.profile.declaration.dimensions.iter().any(|name| is_outcome(name));
        let outcome_at =
            (wants_outcome && !labels.iter().any(|name| is_outcome(name))).then_some(labels.len());
        labels.extend(outcome_at.map(|_| OUTCOME));
        Ok((metrics.bind_exactly(&metric, None, &labels)?, outcome_at))
    }
}

impl Timing {
    /// No timing: a load or a phase has metrics of its own.
    pub const NONE: Self = Self(TimingState::Off);

    #[inline(always)]
    pub(super) fn record(&self, outcome: Outcome, span: Option<&Span>) {
        match &self.0 {
            TimingState::Off => {}
            TimingState::Plain(target, start) => {
                // The series is found before the clock is read, as the CPU can't overlap later work
                // with that read.
                let series = target.series(outcome);
                record_time(series, Clock::System.since(*start), span);
            }
            TimingState::General(running) => running.record(outcome, span),
        }
    }
}

#[inline(always)]
fn record_time(series: &Series, time: Duration, span: Option<&Span>) {
    match span {
        Some(span) => series.record_traced(time, || backend::current()?.sampled_ids(span)),
        None => series.record(Amount::Time(time)),
    }
}

impl Running {
    fn record(&self, outcome: Outcome, span: Option<&Span>) {
        let target = self.target.get();
        let time = target.clock.since(self.start);
        match (&self.labelled, target.outcome_at) {
            (None, _) => record_time(target.series(outcome), time, span),
            (Some(ok), Some(at)) if outcome != Outcome::Ok => {
                record_time(&target.binding.sibling(ok, at, outcome.as_str()), time, span);
            }
            (Some(series), _) => record_time(series, time, span),
        }
    }
}

impl Target {
    #[inline]
    fn series(&self, outcome: Outcome) -> &Series {
        self.by_outcome[outcome as usize].get_or_init(|| {
            let values: Vec<_> =
                self.function.as_deref().into_iter().chain([outcome.as_str()]).collect();
            self.binding.series(&values)
        })
    }
}

/// Warns if two functions get one `function` label, which leaves the module out to stay readable.
fn warn_of_a_namesake(label: &str, path: &'static str) {
    static FIRST_PATHS: Mutex<BTreeMap<String, &str>> = Mutex::new(BTreeMap::new());
    let first = *lock(&FIRST_PATHS).entry(label.into()).or_insert(path);
    if first != path {
        let [first, second] = [first, path].map(|path| path.trim_end_matches(MARKER));
        crate::console::warn(format!(
            "{first} and {second} are both function=\"{label}\"; give one a `name`"
        ));
    }
}

/// `tokenize` for a function and `Model::embed` for a method, from the path of the marker item
/// inside it. Text that is no such path is a name that the user chose.
fn function_label(path: &str) -> String {
    let Some(path) = path.strip_suffix(MARKER) else {
        return path.into();
    };
    let path = path.trim_end_matches("::{{closure}}");
    let (owner, function) = path.rsplit_once("::").unwrap_or(("", path));
    // An owner is `a::Type<T>`, `<a::Type as b::Trait>`, or `a::<impl b::Trait for a::Type>`.
    let owner = match owner.split_once("<impl ") {
        Some((_, implemented)) => implemented.rsplit(" for ").next().unwrap_or(implemented),
        None => owner.trim_start_matches('<'),
    };
    let owner = owner.split(['<', '>']).next().unwrap_or(owner);
    let owner = owner.split(" as ").next().and_then(|path| path.rsplit("::").next());
    match owner.filter(|owner| owner.starts_with(char::is_uppercase)) {
        Some(owner) => format!("{owner}::{function}"),
        None => function.into(),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn methods_are_told_apart_by_their_type() {
        for (path, label) in [
            ("app::text::tokenize::{{closure}}", "tokenize"),
            ("app::Model<alloc::string::String>::embed", "Model::embed"),
            ("<app::Model<_> as app::Encode<u8>>::embed::{{closure}}", "Model::embed"),
            ("app::other::<impl app::Encode for app::Model>::embed", "Model::embed"),
            ("app::other::<impl app::Model>::embed", "Model::embed"),
        ] {
            assert_eq!(function_label(&format!("{path}::__warmline_function")), label);
        }
    }
}
