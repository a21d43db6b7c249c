//! Loads and phases without the attribute.

use std::collections::HashMap;
use std::fmt::Display;
use std::future::poll_fn;
use std::panic::{AssertUnwindSafe, catch_unwind, resume_unwind};
use std::pin::pin;
use std::sync::{Arc, Mutex, OnceLock, Weak};

use tracing::{Metadata, Span, Value};

use super::fields::Fields;
use super::site::{self, GUARD_LOAD, GUARD_PHASE, Parent};
use super::tracking::{PartHandle, Tracked, Tracking, in_registry};
use super::{NAME_FIELD, describe, untracked};
use crate::sync::lock;
use crate::text::in_full;
use crate::timeline::{Attribute, Ending, Outcome, Part, Timeline, kept_name};
use crate::tracker::{Key, LoadId};

/// An open load or phase, from [`load`](crate::load) or [`phase`](crate::phase).
///
/// End it with [`finish`](Self::finish), [`succeed`](Self::succeed) or [`fail`](Self::fail), or
/// let [`run`](Self::run) do so. Its clones are the same load or phase, and the first end counts.
///
/// If the last clone is dropped instead, as by `?` or with a future, it ends as `cancelled`, or as
/// `panic` during one. But if the last thing in it was a phase that failed, it ends as that did.
#[derive(Debug)]
#[must_use = "dropping the guard ends it as cancelled"]
pub struct Guard {
    inner: Arc<GuardInner>,
    /// A clone of the span, made only on demand, so that an idle guard doesn't keep the span from
    /// being exported.
    span: OnceLock<Span>,
}

#[derive(Debug)]
struct GuardInner {
    /// The span is dropped when the guard ends, as a program's own layer exports a span only once
    /// it has closed.
    span: Mutex<Span>,
    /// `None` if the span is in no load, or no layer of ours has seen it.
    handle: Option<PartHandle>,
    step: Mutex<Option<Guard>>,
    began_panicking: bool,
}

/// The guard of each open load that has one.
#[derive(Debug, Default)]
pub(crate) struct Guards(Mutex<HashMap<LoadId, Weak<GuardInner>>>);

impl Guards {
    pub(super) fn find(&self, load: LoadId) -> Option<Guard> {
        let inner = lock(&self.0).get(&load)?.upgrade()?;
        Some(Guard { inner, span: OnceLock::new() })
    }
}

impl Clone for Guard {
    fn clone(&self) -> Self {
        Self { inner: self.inner.clone(), span: OnceLock::new() }
    }
}

impl Guard {
    pub(crate) fn load_at(
        site: &'static Metadata<'static>,
        model: &dyn Display,
        parent: Parent,
    ) -> Self {
        Self::load_for(&Span::current(), site, model, parent)
    }

    fn load_for(
        caller: &Span,
        site: &'static Metadata<'static>,
        model: &dyn Display,
        parent: Parent,
    ) -> Self {
        let model = kept_name(&model.to_string());
        let is_root = matches!(parent, Parent::Given(None));
        let span = site::new_span(site, &model, parent);
        if is_root {
            // A load on demand keeps a link to the request that asked for it.
            span.follows_from(caller);
        }
        let fields = Fields::of(|fields| fields.model = Some(model.clone()));
        if begin(&span, fields, Tracking::innermost(caller)).is_none() {
            untracked::load(&model);
        }
        let guard = Self::of(span);
        if let Some(PartHandle { tracking, key }) = &guard.inner.handle {
            lock(&tracking.guards.0).insert(key.load, Arc::downgrade(&guard.inner));
        }
        guard
    }

    pub(crate) fn phase_at(site: &'static Metadata<'static>, phase: &str, parent: Parent) -> Self {
        let phase = kept_name(phase);
        let span = site::new_span(site, &phase, parent);
        let mut fields = Fields::of(|fields| fields.phase = Some(phase.clone()));
        if site.callsite() == GUARD_PHASE.callsite() {
            fields.name = Some(phase.clone());
        }
        if begin(&span, fields, None).is_none() {
            untracked::phase(&phase);
        }
        Self::of(span)
    }

    fn of(span: Span) -> Self {
        let inner = GuardInner {
            handle: in_registry(&span, |span, _| PartHandle::of(&span)),
            span: Mutex::new(span),
            step: Mutex::default(),
            began_panicking: std::thread::panicking(),
        };
        Self { inner: inner.into(), span: OnceLock::new() }
    }

    /// Begins a load that is a part of this one, such as an adapter's, from any thread.
    pub fn load(&self, model: impl Display) -> Guard {
        Self::load_for(&self.inner.span(), GUARD_LOAD, &model, Parent::Given(None))
    }

    /// Begins a phase inside this load or phase.
    pub fn phase(&self, phase: &str) -> Guard {
        let span = self.inner.span();
        Self::phase_at(GUARD_PHASE, phase, Parent::Given(span.id()))
    }

    /// Ends the last step as `ok`, and begins the phase `phase` as the next.
    ///
    /// The step that is open when this guard ends has the same outcome. No span is entered, so the
    /// program's log lines stay as they are.
    ///
    /// ```
    /// # let recorder = warmline::testing::Recorder::new();
    /// let load = warmline::load("all-MiniLM-L6-v2");
    /// load.step("download");
    /// load.annotate("cache", "miss"); // goes to the step
    /// load.step("warmup");
    /// load.fail("out of memory");
    /// # assert_eq!(recorder.report()["loads"][0]["failure"]["phase"], "warmup");
    /// ```
    pub fn step(&self, phase: &str) {
        if self.inner.span().is_none() {
            return;
        }
        self.inner.end_step(Outcome::Ok.into());
        let next = self.phase(phase);
        let begun_meanwhile = lock(&self.inner.step).replace(next);
        begun_meanwhile.into_iter().for_each(Guard::succeed);
    }

    /// States a fact about this load or phase, or about its open [step](Self::step). See
    /// [`annotate`](crate::annotate) for the keys.
    pub fn annotate(&self, key: &str, value: impl Value) {
        if let Some(handle) = self.subject() {
            handle.tracking.tracker.annotate(handle.key, Fields::one(key, &value));
        }
    }

    /// Says how far this phase, or its open step, has come. See [`progress`](crate::progress).
    pub fn progress(&self, bytes: u64, expected: Option<u64>) {
        if let Some(PartHandle { tracking, key }) = self.subject() {
            tracking.tracker.progress(key, bytes, expected);
        }
    }

    fn subject(&self) -> Option<PartHandle> {
        let step = lock(&self.inner.step).clone();
        PartHandle::around(&step.as_ref().unwrap_or(self).inner.span())
    }

    /// The span, to enter or to hand to a task. Holding it doesn't keep the guard open.
    pub fn span(&self) -> &Span {
        self.span.get_or_init(|| self.inner.span())
    }

    /// Ends as `ok`.
    pub fn succeed(self) {
        self.end(Outcome::Ok.into());
    }

    /// Ends as `error`, for this reason.
    pub fn fail(self, reason: impl Display) {
        self.end(Ending::because(Outcome::Error, in_full(&reason)));
    }

    /// Ends as `ok` or `error`, by `result`.
    pub fn finish<T, E: Display>(self, result: &Result<T, E>) {
        match result {
            Ok(_) => self.succeed(),
            Err(error) => self.fail(error),
        }
    }

    /// Runs `work` inside the span, and ends by its result.
    pub fn run<T, E: Display>(self, work: impl FnOnce() -> Result<T, E>) -> Result<T, E> {
        let result = self.enclose(work);
        self.finish(&result);
        result
    }

    /// Awaits `work` inside the span, and ends by its result.
    pub async fn run_async<T, E: Display>(
        self,
        work: impl Future<Output = Result<T, E>>,
    ) -> Result<T, E> {
        let mut work = pin!(work);
        let result = poll_fn(|context| self.enclose(|| work.as_mut().poll(context))).await;
        self.finish(&result);
        result
    }

    /// Runs `work` inside the span. A panic goes on as it was, but its message is kept.
    pub(crate) fn enclose<R>(&self, work: impl FnOnce() -> R) -> R {
        catch_unwind(AssertUnwindSafe(|| self.span().in_scope(work))).unwrap_or_else(|panic| {
            let formatted = panic.downcast_ref::<String>().map(String::as_str);
            self.end(match formatted.or_else(|| panic.downcast_ref::<&str>().copied()) {
                Some(message) => Ending::because(Outcome::Panic, message),
                None => Outcome::Panic.into(),
            });
            resume_unwind(panic)
        })
    }

    pub(crate) fn end(&self, ending: Ending) {
        self.inner.end(ending);
    }
}

/// Begins the span's load or phase in the tracker. Returns `None` if no layer of ours has seen the
/// span.
fn begin(span: &Span, fields: Fields, caller: Option<Key>) -> Option<()> {
    in_registry(span, |seen, dispatch| {
        let tracking = seen.extensions().get::<Tracked>()?.tracking.clone();
        if let (Some(name), true) = (&fields.name, tracking.uses_programs_layer()) {
            describe::record(span, NAME_FIELD, &Attribute::Text(name.clone()));
        }
        tracking.begin(&seen, Some(dispatch), fields, caller);
        Some(())
    })
}

impl GuardInner {
    /// The guard's span, or `Span::none()` once the guard has ended.
    fn span(&self) -> Span {
        lock(&self.span).clone()
    }

    fn end_step(&self, ending: Ending) {
        let step = lock(&self.step).take();
        if let Some(step) = step {
            step.end(ending);
        }
    }

    fn end(&self, ending: Ending) {
        let span = std::mem::replace(&mut *lock(&self.span), Span::none());
        self.end_step(ending.clone());
        let Some(handle) = self.handle.as_ref().filter(|_| !span.is_none()) else { return };
        if handle.key.part == Part::Load {
            lock(&handle.tracking.guards.0).remove(&handle.key.load);
        }
        handle.end(ending);
        describe::on_closing(&span, handle);
    }

    /// The ending of the last phase to fail inside this load or phase, if no phase began after it.
    fn last_failure(&self) -> Option<Ending> {
        let PartHandle { tracking, key } = self.handle.as_ref()?;
        let find = |load: &Timeline| {
            let own = load.open_index(key.part)?;
            let inside = || load.spans().iter().filter(|span| span.parent == Some(own));
            let failures = inside()
                .enumerate()
                .filter(|(_, span)| matches!(span.ending.outcome, Outcome::Error | Outcome::Panic));
            let (nth, failed) = failures.max_by_key(|(_, span)| span.end)?;
            let went_on = inside().skip(nth + 1).any(|span| Some(span.start) >= failed.end);
            (!went_on).then(|| failed.ending.clone())
        };
        tracking.tracker.inspect(key.load, find)?
    }
}

impl Drop for GuardInner {
    fn drop(&mut self) {
        let panicked = std::thread::panicking() && !self.began_panicking;
        let dropped = Ending::from(if panicked { Outcome::Panic } else { Outcome::Cancelled });
        self.end(if panicked { dropped } else { self.last_failure().unwrap_or(dropped) });
    }
}
