//! The one global: where a library's metrics go, once a program has set warmline up.

use std::any::Any;
use std::fmt;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Arc, OnceLock};

use tracing::{Span, Subscriber};
use tracing_subscriber::Layer;

use crate::ids::Ids;
use crate::store::Registry;
use crate::timeline::Ending;
use crate::tracker::Tracker;

/// What the program's set-up gives to the code that records.
pub trait Backend: Send + Sync {
    fn metrics(&self) -> &dyn Registry;

    fn tracker(&self) -> &Arc<Tracker>;

    /// Marks the span of a call that did not end well, which `tracing` has no way to say.
    fn mark_span(&self, span: &Span, ending: Ending);

    /// The ids that a span is exported with, unless it is sampled out.
    fn sampled_ids(&self, span: &Span) -> Option<Ids>;

    fn into_any(self: Arc<Self>) -> Arc<dyn Any + Send + Sync>;
}

static GLOBAL: OnceLock<Arc<dyn Backend>> = OnceLock::new();

/// How many [`Scoped`] layers exist. While there are none, finding the backend costs one atomic
/// read.
static SCOPED: AtomicUsize = AtomicUsize::new(0);

/// Installs the program's backend. Only the first call counts.
pub fn set_global(backend: Arc<dyn Backend>) {
    let _ = GLOBAL.set(backend);
}

pub fn global() -> Option<&'static Arc<dyn Backend>> {
    GLOBAL.get()
}

/// Whether any test recorder exists.
#[inline]
pub(crate) fn may_be_scoped() -> bool {
    cfg!(feature = "testing") && SCOPED.load(Relaxed) > 0
}

/// The backend of the test recorder that is in scope, if there is one.
pub(crate) fn scoped() -> Option<Arc<dyn Backend>> {
    if !may_be_scoped() {
        return None;
    }
    tracing::dispatcher::get_default(|dispatch| Some(dispatch.downcast_ref::<Scoped>()?.0.clone()))
}

pub fn current() -> Option<Arc<dyn Backend>> {
    scoped().or_else(|| global().cloned())
}

/// A layer that makes a backend the current one wherever its subscriber is.
pub struct Scoped(Arc<dyn Backend>);

impl Scoped {
    pub fn new(backend: Arc<dyn Backend>) -> Self {
        SCOPED.fetch_add(1, Relaxed);
        Self(backend)
    }
}

impl<S: Subscriber> Layer<S> for Scoped {}

impl Drop for Scoped {
    fn drop(&mut self) {
        SCOPED.fetch_sub(1, Relaxed);
    }
}

impl fmt::Debug for Scoped {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Scoped").finish_non_exhaustive()
    }
}
