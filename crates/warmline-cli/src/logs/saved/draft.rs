//! One load of a saved log, from its first event to its place in a report.

use std::hash::{Hash, Hasher};
use std::time::{Duration, SystemTime};

use siphasher::sip::SipHasher13;
use warmline::__private::report::Load;
use warmline::__private::timeline::{
    Attribute, Attributes, CONTAINER_START, Ending, Event, LOAD_SPAN, Outcome, Part, SERVER, Span,
    Timeline, Times,
};

use crate::judge::{Doubt, Scale, Stamp};
use crate::logs::clock::Calendar;
use crate::logs::notes;
use crate::profile::Details;

/// The attribute of a load that gives the smallest step of its log's clock.
pub(crate) const RESOLUTION: &str = "resolution_seconds";
/// The attribute of a load that names its pod, service or unit.
pub(crate) const SOURCE: &str = "source";

/// Events are applied in batches of this many, which is more than an ordinary start has.
const MAX_PENDING: usize = 256;

pub(super) struct Draft {
    /// The load's place among the log's loads, by their beginnings.
    pub(super) order: u64,
    /// How many spans have begun, beside the root.
    pub(super) spans: usize,
    timeline: Timeline,
    /// Events that are not yet in the timeline, as most loads of a long log are dropped unseen.
    pending: Vec<Pending>,
    has_boot: bool,
    /// Makes ids from the content, so that exporting a log twice gives one trace.
    digest: SipHasher13,
}

pub(super) enum Pending {
    Event(Event),
    Details(Part, Details),
}

impl Draft {
    pub(super) fn new(order: u64, source: &[u8], at: Duration, has_boot: bool) -> Self {
        let mut digest = SipHasher13::new();
        (source, at).hash(&mut digest);
        let mut root = Span::new(digest.finish(), LOAD_SPAN, Duration::ZERO);
        if !source.is_empty() {
            root.attributes.set(SOURCE, Attribute::Text(String::from_utf8_lossy(source).into()));
        }
        let mut timeline = Timeline::new(String::new(), 0, SystemTime::UNIX_EPOCH, root);
        if has_boot {
            timeline.begin_boot(digest.finish().wrapping_add(1), Duration::ZERO, Duration::ZERO);
        }
        Self { order, spans: has_boot.into(), timeline, pending: Vec::new(), has_boot, digest }
    }

    pub(super) fn add(&mut self, pending: Pending) {
        self.spans += usize::from(matches!(pending, Pending::Event(Event::Begin { .. })));
        self.pending.push(pending);
        if self.pending.len() >= MAX_PENDING {
            self.apply_pending();
        }
    }

    fn apply_pending(&mut self) {
        for pending in self.pending.drain(..) {
            let event = match pending {
                Pending::Event(event) => event,
                Pending::Details(part, details) => {
                    Event::Annotate { part, attributes: details.into_attributes() }
                }
            };
            if let Event::Begin { span, name, at, .. } = &event {
                (span, name, at).hash(&mut self.digest);
            }
            let _ = self.timeline.apply(event.with_ids_after(self.timeline.root().id));
        }
    }

    pub(super) fn close(
        mut self,
        origin: Option<Stamp>,
        at: Duration,
        ending: Ending,
        calendar: &Calendar,
    ) -> Load {
        self.apply_pending();
        let Self { mut timeline, mut digest, has_boot, .. } = self;
        let mut attributes = Attributes::default();
        let is_unnamed = timeline.model.is_empty();
        if is_unnamed {
            timeline.model = timeline.root().attributes.text(SERVER).unwrap_or_default().into();
        }
        let before = digest.finish();
        (&timeline.model, at).hash(&mut digest);
        timeline.trace_id = u128::from(digest.finish()) << 64 | u128::from(before);
        timeline.times = match origin.map(|origin| origin.scale) {
            Some(Scale::Dated { .. }) => Times::Dated,
            Some(_) => Times::Undated,
            None => Times::OrderOnly,
        };
        if let Some(origin) = origin {
            timeline.started_at += origin.at;
            attributes.set(RESOLUTION, Attribute::Float(origin.resolution.as_secs_f64()));
        }
        // No probe runs while a replica waits for its node.
        let wait = timeline.spans().iter().find(|span| span.phase.as_deref() == Some("schedule"));
        if let Some(end) = wait.and_then(|span| span.end) {
            attributes.set(CONTAINER_START, Attribute::Float(end.as_secs_f64()));
        }
        let _ =
            timeline.apply(Event::End { part: Part::Load, began: None, at, ending, attributes });

        let mut load = Load::new(&timeline, Duration::ZERO);
        if load.notes.is_empty() {
            load.notes.extend(notes::on_gaps(&load));
        }
        if is_unnamed {
            load.notes.push("No line names the model, so the load has its server's name.".into());
        }
        load.notes.extend(notes::on_time(origin, has_boot, calendar));
        load.doubtful.extend(overlap(&load).map(|doubt| doubt.to_string()));
        load
    }
}

/// Phases do overlap, as when a warm-up runs beside the loading, but not by half of the load.
fn overlap(load: &Load) -> Option<Doubt> {
    let total = Duration::from_secs_f64(load.seconds?);
    let phases = load.phase_seconds.values().flatten().copied().map(Duration::from_secs_f64).sum();
    let is_too_much = phases > total.mul_f64(1.5) + Duration::from_secs(2);
    (load.outcome == Outcome::Ok && is_too_much).then_some(Doubt::PhasesTooLong { phases, total })
}
