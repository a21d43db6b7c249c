//! Loads and phases that no layer of ours saw.

use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use crate::backend;
use crate::drops::{Drops, Reason};

/// How many loads began before set-up. A program may never set warmline up, so they are reported
/// only if it does.
static BEFORE_SET_UP: AtomicUsize = AtomicUsize::new(0);

pub(super) fn load(model: &str) {
    let Some(backend) = backend::current() else {
        BEFORE_SET_UP.fetch_add(1, Relaxed);
        return;
    };
    backend.metrics().drops().report(Reason::Untracked, 1, || {
        format!(
            "the load of {model} is lost; add `Telemetry::layer()` to the tracing subscriber \
             before the first load, with no filter around it"
        )
    });
}

pub(super) fn phase(phase: &str) {
    if let Some(backend) = backend::current() {
        backend.tracker().report_orphan(&format!("the phase `{phase}`"));
    }
}

pub fn report_early_loads(drops: &Drops) {
    let count = BEFORE_SET_UP.swap(0, Relaxed);
    if count > 0 {
        drops.report(
            Reason::Untracked,
            count,
            || "a load began before warmline was set up, and is lost; call `init` or `build` first",
        );
    }
}
