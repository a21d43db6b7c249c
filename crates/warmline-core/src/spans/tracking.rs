//! Links a `tracing` span to its load or phase in the tracker.
//!
//! The link is kept in the span's extensions, so a guard finds it through whatever wraps our layer.

use std::collections::HashSet;
use std::fmt;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::Arc;
use std::time::SystemTime;

use tracing::{Dispatch, Id, Span};
use tracing_subscriber::Registry;
use tracing_subscriber::registry::{LookupSpan, SpanRef};

use super::fields::Fields;
use super::guard::Guards;
use super::{FOREIGN_TRACE, LoadLayer};
use crate::finished::FinishedLoad;
use crate::ids::{Ids, new_span_id};
use crate::timeline::{Attribute, Ending, Event, Part};
use crate::tracker::{Key, NewLoad, PART_OF, Tracker};

/// An exporter of the same spans, which chooses their ids.
pub trait SpanExport: Send + Sync {
    /// Returns the ids that an OpenTelemetry layer gave this span. If that layer is ours, the
    /// span's export is held until its timeline ends it.
    fn hold(&self, span: &Id, dispatch: &Dispatch) -> Option<Ids>;

    /// Makes a held span an ordinary one again.
    fn release(&self, ids: Ids);

    /// Starts the trace of a load that no OpenTelemetry layer has seen.
    fn start_trace(&self, _name: &str, _at: SystemTime) -> Option<Ids> {
        None
    }

    /// Whether spans leave through a layer of the program's, which knows only their fields.
    fn uses_programs_layer(&self) -> bool;
}

pub(crate) type OnLoad = Box<dyn Fn(&FinishedLoad) + Send + Sync>;

/// Where a layer's loads go.
pub struct Tracking {
    pub(crate) tracker: Arc<Tracker>,
    export: Option<Box<dyn SpanExport>>,
    on_load: Option<OnLoad>,
    pub(super) guards: Guards,
}

impl fmt::Debug for Tracking {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Tracking").finish_non_exhaustive()
    }
}

/// The extension on each start-up span that our layer has seen.
pub(super) struct Tracked {
    pub(super) tracking: Arc<Tracking>,
    /// `None` until the load or phase has begun, and for a phase that is in no load.
    pub(super) key: Option<Key>,
    /// Decides the outcome of a plain `tracing` span, which has no guard to say.
    pub(super) error: Option<String>,
    /// The fields that other layers have been told already.
    pub(super) recorded: HashSet<String>,
}

/// A load or a phase, and its tracker.
#[derive(Debug)]
pub(super) struct PartHandle {
    pub(super) tracking: Arc<Tracking>,
    pub(super) key: Key,
}

impl PartHandle {
    pub(super) fn of<'a, R: LookupSpan<'a>>(span: &SpanRef<'a, R>) -> Option<Self> {
        let extensions = span.extensions();
        let tracked = extensions.get::<Tracked>()?;
        Some(Self { key: tracked.key?, tracking: tracked.tracking.clone() })
    }

    /// The innermost load or phase at or around `span`.
    pub(super) fn around(span: &Span) -> Option<Self> {
        in_registry(span, |span, _| span.scope().find_map(|span| Self::of(&span)))
    }

    /// Ends the load or phase. Only the first end counts.
    pub(super) fn end(&self, ending: Ending) {
        let Tracking { tracker, on_load, .. } = &*self.tracking;
        let Key { load, part } = self.key;
        let has_ended = tracker.apply(load, Event::end(part, tracker.clock().now(), ending));
        let (true, Part::Load, Some(on_load)) = (has_ended, part, on_load) else { return };
        if let Some(finished) = tracker.inspect_any(load, FinishedLoad::of) {
            // The panic hook has reported a callback's panic, which must not unwind into the load's
            // code.
            let _ = catch_unwind(AssertUnwindSafe(|| on_load(&finished)));
        }
    }
}

pub(super) fn in_registry<R>(
    span: &Span,
    work: impl FnOnce(SpanRef<'_, Registry>, &Dispatch) -> Option<R>,
) -> Option<R> {
    span.with_subscriber(|(id, dispatch)| {
        work(dispatch.downcast_ref::<Registry>()?.span(id)?, dispatch)
    })?
}

impl Tracking {
    pub fn new(tracker: Arc<Tracker>, export: Box<dyn SpanExport>) -> Self {
        Self { tracker, export: Some(export), on_load: None, guards: Guards::default() }
    }

    /// For a program whose own layer, if it has one, exports the spans.
    pub(crate) fn standalone(tracker: Arc<Tracker>, on_load: OnLoad) -> Self {
        Self { tracker, export: None, on_load: Some(on_load), guards: Guards::default() }
    }

    /// The `Tracking` of our layer in this thread's subscriber.
    pub(super) fn current() -> Option<Arc<Self>> {
        tracing::dispatcher::get_default(|dispatch| {
            Some(dispatch.downcast_ref::<LoadLayer>()?.tracking.clone())
        })
    }

    /// The innermost load or phase at or around `span`.
    pub fn innermost(span: &Span) -> Option<Key> {
        PartHandle::around(span).map(|handle| handle.key)
    }

    pub(super) fn uses_programs_layer(&self) -> bool {
        self.export.as_ref().is_none_or(|export| export.uses_programs_layer())
    }

    /// Begins the load or phase that `fields` name. A load may have been asked for inside `caller`.
    pub(super) fn begin<'a, R: LookupSpan<'a>>(
        &self,
        span: &SpanRef<'a, R>,
        dispatch: Option<&Dispatch>,
        fields: Fields,
        caller: Option<Key>,
    ) {
        let export = self.export.as_ref();
        let held = export.zip(dispatch).and_then(|(to, dispatch)| to.hold(&span.id(), dispatch));
        let key = self.track(span, held, fields, caller);
        if let Some(tracked) = span.extensions_mut().get_mut::<Tracked>() {
            tracked.key = key;
        }
        if let (None, Some(export), Some(ids)) = (key, export, held) {
            export.release(ids);
        }
    }

    fn track<'a, R: LookupSpan<'a>>(
        &self,
        span: &SpanRef<'a, R>,
        held: Option<Ids>,
        Fields { mut attributes, model, phase, name, .. }: Fields,
        caller: Option<Key>,
    ) -> Option<Key> {
        let tracker = &self.tracker;
        let (at, name) = (tracker.clock().now(), name.unwrap_or_else(|| span.name().into()));
        let mut enclosing = span.scope().filter_map(|span| Some(PartHandle::of(&span)?.key));
        let enclosing = enclosing.find(|&key| tracker.is_open(key));
        if let Some(model) = model {
            let base = enclosing.or(caller);
            if let Some(base) = base.and_then(|key| tracker.inspect(key.load, |l| l.model.clone()))
            {
                attributes.set(PART_OF, Attribute::Text(base));
            }
            let mut new = NewLoad { model, ids: Ids::random(), name, at, attributes };
            match held.or_else(|| self.ids_of_unseen(&new)) {
                Some(ids) => new.ids = ids,
                None if self.uses_programs_layer() => {
                    new.attributes.set(FOREIGN_TRACE, Attribute::Flag(true));
                }
                None => {}
            }
            return Some(tracker.begin_load(new).into());
        }

        let phase = phase?;
        let parent = match enclosing {
            Some(parent) => parent,
            None => {
                let in_its_trace = held.and_then(|ids| tracker.load_in_trace(ids.trace));
                in_its_trace.or_else(|| tracker.load_for_orphan(&phase))?.into()
            }
        };
        let id = held.map_or_else(new_span_id, |ids| ids.span);
        let begin = Event::Begin { span: id, parent: parent.part, name, phase, at, attributes };
        tracker.apply(parent.load, begin).then_some(Key { part: Part::Span(id), ..parent })
    }

    fn ids_of_unseen(&self, new: &NewLoad) -> Option<Ids> {
        self.tracker.take_reserved_ids().or_else(|| {
            let clock = self.tracker.clock();
            let start = clock.wall() - clock.since(self.tracker.would_start_at(new));
            self.export.as_ref()?.start_trace(&new.name, start)
        })
    }
}
