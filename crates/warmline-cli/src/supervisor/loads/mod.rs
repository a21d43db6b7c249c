//! The child's loads. Each source tells the judge what it saw, and what the judge decides goes to
//! the tracker.
//!
//! ```text
//! [PHASE] lines  ─► lines ─┐
//! the log        ─► log   ─┼─► the judge ─► closing ─► the tracker
//! probe, request ─► gate  ─┘
//! ```

mod closing;
mod gate;
mod lines;
mod load;
mod log;
mod open_phases;

use std::fmt;
use std::sync::Arc;
use std::thread::Thread;
use std::time::{Duration, Instant};

use warmline::__private::ids::Ids;
use warmline::__private::inputs::Inputs;
use warmline::__private::timeline::{Attribute, Attributes, Ending, Event, RELOAD};
use warmline::__private::tracker::{self, NewLoad};
use warmline::__private::wire::{LINKED_TRACEPARENT, parse_traceparent, traceparent};

use self::gate::RequestState;
pub(super) use self::lines::LineAuthor;
use self::load::OpenLoad;
use self::log::ChildLog;
pub(crate) use self::log::WantedLines;
use super::clients::has_had_a_client;
use super::runners::ModelRunners;
pub(crate) use crate::judge::{IN_FLIGHT, Turn};
use crate::judge::{Judge, LoadId};
use crate::python::Hook;
use crate::report_lines;

/// Who a line came from.
pub(crate) type SenderId = u64;
pub(super) const OUTPUT: SenderId = 0;

pub(crate) struct Loads {
    inputs: Arc<Inputs>,
    /// When the child was started, which is the zero of the judge's clock.
    began: Instant,
    judge: Judge,
    /// The judge's open loads, as the tracker knows them.
    open: Vec<OpenLoad>,
    pub(super) first_ids: Ids,
    /// The load that began first, which a doubt may reach after its end.
    first: Option<(LoadId, tracker::LoadId)>,
    /// The model of a line that names none, when no load is open.
    default_model: String,
    /// Whether the user chose `default_model`.
    is_named: bool,
    /// Whether the child printed a `[PHASE]` line while it started.
    prints_phases: bool,
    newest_sender: SenderId,
    pub(super) told_to_stop: bool,
    request: Option<RequestState>,
    log: Option<ChildLog>,
    pub(super) python: Option<Arc<Hook>>,
    runners: ModelRunners,
    /// The thread that calls [`Self::tick`], to be woken when a load begins.
    pub(super) ticker: Option<Thread>,
}

impl fmt::Debug for Loads {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Loads").field("open", &self.open.len()).finish_non_exhaustive()
    }
}

impl Loads {
    pub(crate) fn new(
        inputs: Arc<Inputs>,
        model: Option<String>,
        command: String,
        has_probe: bool,
    ) -> Self {
        // A launcher may have handed us a load that is under way.
        let mut earlier = inputs.tracker.snapshot().into_iter().map(|(load, _)| load);
        let inherited = earlier.find(|load| load.root().end.is_none());
        let inherited_ids = inputs.tracker.take_reserved_ids();
        let mut loads = Self {
            began: inputs.clock.now(),
            inputs,
            judge: Judge::live(has_probe),
            open: Vec::new(),
            first_ids: inherited_ids.unwrap_or_else(report_lines::first_ids),
            first: None,
            is_named: model.is_some(),
            default_model: model.or(inherited.map(|load| load.model.clone())).unwrap_or(command),
            prints_phases: false,
            newest_sender: OUTPUT,
            told_to_stop: false,
            request: None,
            log: None,
            python: None,
            runners: ModelRunners::default(),
            ticker: None,
        };
        if has_probe || inherited_ids.is_some() {
            let id = loads.judge.begin_start();
            loads.track_start(id, None);
        }
        loads
    }

    pub(super) fn default_model(&self) -> &str {
        &self.default_model
    }

    pub(super) fn new_sender(&mut self) -> SenderId {
        self.newest_sender += 1;
        self.newest_sender
    }

    fn now(&self) -> Instant {
        self.inputs.clock.now()
    }

    /// A time on the judge's clock.
    fn uptime(&self, at: Instant) -> Duration {
        at.saturating_duration_since(self.began)
    }

    /// Tells the judge if a server of which nothing else is known turns out to be serving.
    fn look_for_clients(&mut self) {
        let is_unknown =
            self.first.is_none() && self.judge.profile().is_none() && !self.judge.has_started();
        if is_unknown && has_had_a_client(self.uptime(self.now())) {
            self.judge.served_a_client(self.uptime(self.now()));
        }
    }

    /// Whether the server's start is over, so that it may be logging its users' text.
    pub(super) fn has_started(&mut self) -> bool {
        self.look_for_clients();
        self.judge.has_started()
    }

    fn index_of(&self, id: LoadId) -> Option<usize> {
        self.open.iter().position(|load| load.id == id)
    }

    /// Gives the tracker the load that began with the child.
    fn track_start(&mut self, id: LoadId, model_name: Option<String>) -> usize {
        let model = model_name.clone().unwrap_or_else(|| self.default_model.clone());
        let mut new = NewLoad::new(model, self.first_ids, self.began);
        report_lines::put_under_pod(&mut new.attributes, self.first_ids);
        // The child gets our `TRACEPARENT` in place of this one, so a link keeps the connection.
        let outer = std::env::var("TRACEPARENT").ok().as_deref().and_then(parse_traceparent);
        if let Some(outer) = outer.filter(|outer| outer.trace != self.first_ids.trace) {
            new.attributes.set(LINKED_TRACEPARENT, Attribute::Text(traceparent(outer)));
        }
        let key = self.inputs.tracker.begin_load(new);
        self.add(OpenLoad { model_name, ..OpenLoad::new(id, key, self.first_ids.span, self.began) })
    }

    fn add(&mut self, load: OpenLoad) -> usize {
        self.first.get_or_insert((load.id, load.key));
        self.open.push(load);
        self.ticker.iter().for_each(Thread::unpark);
        self.open.len() - 1
    }

    /// Passes an event to the tracker, and returns whether it was taken.
    fn record(&self, load: tracker::LoadId, event: Event<Instant>) -> bool {
        self.inputs.tracker.apply(load, self.without_private(event))
    }

    /// Removes the request's private text from an event's reason, as the server may quote it.
    fn without_private(&self, mut event: Event<Instant>) -> Event<Instant> {
        if let Event::End { ending: Ending { reason: Some(reason), .. }, .. } = &mut event {
            for text in self.request.iter().flat_map(|request| &request.private) {
                *reason = reason.replace(text, "…");
            }
        }
        event
    }
}

/// The attributes of a load that is no start of the server.
fn reload() -> Attributes {
    let mut attributes = Attributes::default();
    attributes.set(RELOAD, Attribute::Flag(true));
    attributes
}
