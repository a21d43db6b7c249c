//! One call of an instrumented function.

use std::fmt::Display;
use std::future::poll_fn;
use std::pin::Pin;

use tracing::{Metadata, Span};

use super::Timing;
use crate::backend;
use crate::spans::{Guard, Parent};
use crate::timeline::{Ending, Outcome};

/// What a call runs inside: nothing, a span, or a load or phase.
pub trait Scope {
    /// Runs `work` inside the scope.
    fn enclose<R>(&self, work: impl FnOnce() -> R) -> R;
    /// Says how the call ended.
    fn end(&self, ending: Ending);
    /// The span that an exemplar of the call's time leads to.
    #[inline(always)]
    fn span(&self) -> Option<&Span> {
        None
    }
}

impl Scope for () {
    #[inline]
    fn enclose<R>(&self, work: impl FnOnce() -> R) -> R {
        work()
    }

    #[inline]
    fn end(&self, _: Ending) {}
}

impl Scope for Span {
    #[inline]
    fn enclose<R>(&self, work: impl FnOnce() -> R) -> R {
        self.in_scope(work)
    }

    fn end(&self, ending: Ending) {
        if ending.outcome == Outcome::Ok || self.is_disabled() {
            return;
        }
        if ending.outcome == Outcome::Cancelled {
            // A span ends at its last exit, and this call went on until now.
            self.in_scope(|| ());
        }
        if let Some(backend) = backend::current() {
            backend.mark_span(self, ending);
        }
    }

    #[inline(always)]
    fn span(&self) -> Option<&Span> {
        if self.is_disabled() { None } else { Some(self) }
    }
}

impl Scope for Guard {
    fn enclose<R>(&self, work: impl FnOnce() -> R) -> R {
        Guard::enclose(self, work)
    }

    fn end(&self, ending: Ending) {
        Guard::end(self, ending);
    }
}

/// Ends its scope and records its time exactly once, however the function is left.
#[derive(Debug)]
pub struct Call<S: Scope> {
    scope: S,
    timing: Timing,
    /// The outcome to record if the call is dropped now. `thread::panicking` would also blame calls
    /// that were only dropped during another's panic.
    if_dropped: Option<Outcome>,
}

impl Call<Guard> {
    /// The scope of a load.
    pub fn load(site: &'static Metadata<'static>, model: &dyn Display, parent: Parent) -> Guard {
        Guard::load_at(site, model, parent)
    }

    /// The scope of a phase.
    pub fn phase(site: &'static Metadata<'static>, phase: &str, parent: Parent) -> Guard {
        Guard::phase_at(site, phase, parent)
    }
}

impl<S: Scope> Call<S> {
    /// Begins a call.
    #[inline]
    pub fn new(scope: S, timing: Timing) -> Self {
        Self { scope, timing, if_dropped: Some(Outcome::Cancelled) }
    }

    /// Runs a body, or one poll of one.
    #[inline]
    pub fn run<R>(&mut self, work: impl FnOnce() -> R) -> R {
        self.if_dropped = Some(Outcome::Panic);
        let result = self.scope.enclose(work);
        self.if_dropped = Some(Outcome::Cancelled);
        result
    }

    /// Runs an async body.
    #[inline]
    pub fn watch<F: Future>(&mut self, mut body: Pin<&mut F>) -> impl Future<Output = F::Output> {
        poll_fn(move |context| self.run(|| body.as_mut().poll(context)))
    }

    /// Ends the call with what it returned.
    #[inline(always)]
    pub fn finish(&mut self, ending: Ending) {
        self.if_dropped = None;
        self.timing.record(ending.outcome, self.scope.span());
        self.scope.end(ending);
    }

    #[cold]
    fn abandon(&mut self, outcome: Outcome) {
        self.finish(outcome.into());
    }
}

impl<S: Scope> Drop for Call<S> {
    #[inline(always)]
    fn drop(&mut self) {
        if let Some(outcome) = self.if_dropped {
            self.abandon(outcome);
        }
    }
}
