//! The free functions, which find their load or phase without a guard.

use std::fmt::Display;

use tracing::{Span, Value};

use super::Guard;
use super::fields::Fields;
use super::site::{GUARD_LOAD, GUARD_PHASE, Parent};
use super::tracking::{PartHandle, Tracking};
use crate::backend;
use crate::tracker::{Key, LoadId, Tracker, is_in_an_observer};

/// Begins one attempt to make `model` ready, as the root of a new trace.
///
/// A load that begins inside an open one, as an adapter's or a draft model's does, is a part of it:
/// it counts from its own start, and can't make the process ready.
///
/// ```
/// # let recorder = warmline::testing::Recorder::new();
/// # fn fetch() -> std::io::Result<u64> { Ok(91_000_000) }
/// let load = warmline::load("all-MiniLM-L6-v2");
///
/// let download = load.phase("download");
/// download.annotate("source", "hub");
/// let fetched = download.run(fetch);
///
/// load.finish(&fetched);
/// # assert_eq!(recorder.span_tree(), "model.load\n  download\n");
/// ```
pub fn load(model: impl Display) -> Guard {
    Guard::load_at(GUARD_LOAD, &model, Parent::Given(None))
}

/// Begins a phase of the load whose span is entered.
///
/// Outside any load's span, as on a thread that was spawned without one, the phase joins the open
/// load if there is exactly one. Otherwise it is an ordinary span.
pub fn phase(phase: &str) -> Guard {
    Guard::phase_at(GUARD_PHASE, phase, Parent::Current)
}

/// Ends the open load's step, and begins the phase `phase` as its next. See [`Guard::step`].
///
/// Use this function in code that the load's guard can't be passed to. The load is the one whose
/// span is entered, or else the only open one, or its one open [part](Guard::load). With no load
/// open, the call does nothing.
pub fn step(phase: &str) {
    if let Some(load) = open_load(&format!("the step `{phase}`"), Tracker::innermost_load) {
        load.step(phase);
    }
}

/// Ends the open load as `ok`, in a function that goes on to serve. The load is the one whose span
/// is entered, or else the only open one.
///
/// ```
/// # let recorder = warmline::testing::Recorder::new();
/// # let works = || Ok::<(), &str>(());
/// # let (download, warm_up, serve) = (works, works, || Err("port in use"));
/// let run = || {
///     warmline::step("download");
///     download()?;
///     warmline::step("warmup");
///     warm_up()?;
///     warmline::ready();
///     serve()
/// };
/// let load = warmline::load("minilm");
/// let result: Result<(), &str> = run();
/// load.finish(&result); // an error before `ready` is the load's, and its step's
/// # assert!(recorder.is_ready());
/// # assert_eq!(recorder.span_tree(), "model.load\n  download\n  warmup\n");
/// ```
pub fn ready() {
    if let Some(load) = open_load("`ready`", Tracker::only_load) {
        load.succeed();
    }
}

/// The guard of the load whose span is entered, or else of the load that `choose` picks.
fn open_load(what: &str, choose: fn(&Tracker) -> Option<LoadId>) -> Option<Guard> {
    if is_in_an_observer() {
        return None;
    }
    let (tracking, load) = match PartHandle::around(&Span::current()) {
        Some(PartHandle { tracking, key }) if tracking.tracker.is_open(key.load.into()) => {
            (tracking, Some(key.load))
        }
        _ => {
            let tracking = Tracking::current()?;
            let chosen = choose(&tracking.tracker);
            (tracking, chosen)
        }
    };
    let guard = load.and_then(|load| tracking.guards.find(load));
    if guard.is_none() {
        tracking.tracker.report_orphan(what);
    }
    guard
}

/// States a fact about the innermost load or phase whose span is entered.
///
/// On a thread with no span at all, it is about the one innermost phase that is open.
///
/// Any key is kept. These explain the phase in the waterfall:
///
/// | key | value |
/// |---|---|
/// | `bytes` | how much the phase moved |
/// | `source` | where from, such as `"hub"` |
/// | `device` | where to, such as `"cuda:0"` |
/// | `cache` | `"hit"` or `"miss"`, which also labels the load-time histogram |
pub fn annotate(key: &str, value: impl Value) {
    with_subject(&Span::current(), key, |tracker, about| {
        tracker.annotate(about, Fields::one(key, &value))
    });
}

/// Says how many bytes the innermost phase has moved so far, and how many it expects in all.
///
/// Both numbers show as gauges and on `/startup`, so that a stalled download and a slow one look
/// different. Call this function for each chunk.
///
/// ```
/// # let chunks = [[0u8; 8]; 2];
/// let mut done = 0;
/// for chunk in chunks {
///     done += chunk.len() as u64;
///     warmline::progress(done, Some(16));
/// }
/// ```
pub fn progress(bytes: u64, expected: Option<u64>) {
    with_subject(&Span::current(), "progress", |tracker, about| {
        tracker.progress(about, bytes, expected)
    });
}

/// Finds the load or phase that a `fact` from inside `span` is about.
fn with_subject(span: &Span, fact: &str, apply: impl FnOnce(&Tracker, Key)) {
    if is_in_an_observer() {
        return;
    }
    if let Some(PartHandle { tracking, key }) = PartHandle::around(span) {
        return apply(&tracking.tracker, key);
    }
    // An entered span that is in no load belongs to other work, such as a request.
    if !span.is_none() {
        return;
    }
    let of_the_layer = Tracking::current().map(|tracking| tracking.tracker.clone());
    let tracker = of_the_layer.or_else(|| Some(backend::current()?.tracker().clone()));
    let Some(tracker) = tracker else { return };
    if let Some(key) = tracker.subject_for_orphan(fact) {
        apply(&tracker, key);
    }
}
