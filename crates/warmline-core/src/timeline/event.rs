//! The one way to build a load. Every source, live or from a file, emits [`Event`]s, and
//! [`Timeline::apply`] holds the rules.

use std::time::Duration;

use super::{
    Attributes, BOOT, Ending, MAX_DEPTH, MAX_SPANS, Outcome, ROOT, Span, SpanIndex, Timeline,
    UNATTRIBUTED, kept_name,
};
use crate::ids::SpanId;
use crate::secrets::redacted;

/// What an event is about.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub enum Part {
    Load,
    /// The `boot` that [`Timeline::begin_boot`] began.
    Boot,
    Span(SpanId),
}

/// Something that happened in one load. A timeline takes times since the load's start, and the
/// tracker takes `Instant`s. A time may be well in the past.
#[derive(Clone, Debug, PartialEq)]
pub enum Event<At = Duration> {
    Begin {
        span: SpanId,
        /// The parent may have ended. If the load has no such span, the parent is the load.
        parent: Part,
        name: String,
        phase: String,
        at: At,
        attributes: Attributes,
    },
    /// Facts about a part that is still open.
    Annotate { part: Part, attributes: Attributes },
    /// Only a part's first end counts. The load's also ends whatever is still open in it.
    End {
        part: Part,
        /// Replaces the start, for a source that learns a step's length only at its end.
        began: Option<At>,
        at: At,
        ending: Ending,
        attributes: Attributes,
    },
    /// The model's name, or a better one.
    Name(String),
    /// Something that a reader of the figures should know.
    Note(String),
    /// A reason not to trust the figures.
    Doubt(String),
}

impl<At> Event<At> {
    /// An `End` with no attributes and no new start.
    pub fn end(part: Part, at: At, ending: Ending) -> Self {
        Self::End { part, began: None, at, ending, attributes: Attributes::default() }
    }

    /// The same event on another clock.
    pub fn map_times<To>(self, convert: impl Fn(At) -> To) -> Event<To> {
        match self {
            Self::Begin { span, parent, name, phase, at, attributes } => {
                Event::Begin { span, parent, name, phase, at: convert(at), attributes }
            }
            Self::End { part, began, at, ending, attributes } => {
                Event::End { part, began: began.map(&convert), at: convert(at), ending, attributes }
            }
            Self::Annotate { part, attributes } => Event::Annotate { part, attributes },
            Self::Name(name) => Event::Name(name),
            Self::Note(note) => Event::Note(note),
            Self::Doubt(reason) => Event::Doubt(reason),
        }
    }

    /// For a source that numbers its spans from 1: gives them ids that follow `base`.
    pub fn with_ids_after(mut self, base: SpanId) -> Self {
        let about = match &mut self {
            Self::Begin { span, parent, .. } => {
                *span = base.wrapping_add(*span);
                parent
            }
            Self::Annotate { part, .. } | Self::End { part, .. } => part,
            Self::Name(_) | Self::Note(_) | Self::Doubt(_) => return self,
        };
        if let Part::Span(span) = about {
            *span = base.wrapping_add(*span);
        }
        self
    }
}

/// What an event did, for whoever passes it on.
#[derive(Clone, Debug, PartialEq)]
pub enum Change {
    Began(SpanIndex),
    Ended(SpanIndex),
    Renamed { from: String },
}

/// Why a span could not begin.
#[derive(Clone, Debug, PartialEq)]
pub enum Refusal {
    LoadEnded,
    NotAPhase(String),
    /// The load has [`MAX_SPANS`], or the parent is [`MAX_DEPTH`] deep.
    Full,
}

/// A derived `boot`.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) struct BootSpan {
    index: SpanIndex,
    /// With no phase to mark its end, `boot` would swallow the whole load. It ends here instead.
    end_if_alone: Duration,
}

impl Timeline {
    /// Begins `boot`, which lasts until the next phase begins.
    pub fn begin_boot(
        &mut self,
        span: SpanId,
        at: Duration,
        end_if_alone: Duration,
    ) -> Option<SpanIndex> {
        let index = self.push(ROOT, BOOT, Span::new(span, BOOT, at)).ok()?;
        self.boot = Some(BootSpan { index, end_if_alone });
        Some(index)
    }

    pub fn apply(&mut self, event: Event) -> Result<Vec<Change>, Refusal> {
        let mut changes = Vec::new();
        match event {
            Event::Begin { span, parent, name, phase, at, attributes } => {
                let parent = self.index_of(parent).unwrap_or(ROOT);
                let span = Span { attributes, ..Span::new(span, name, at) };
                let index = self.push(parent, &phase, span)?;
                if let Some(boot) = self.boot {
                    self.close(boot.index, at, Outcome::Ok.into(), &mut changes);
                }
                changes.push(Change::Began(index));
            }
            Event::Annotate { part, attributes } => {
                if let Some(index) = self.open_index(part) {
                    self.spans[index].attributes.merge(attributes);
                }
            }
            Event::End { part, began, at, ending, attributes } => {
                let Some(index) = self.open_index(part) else {
                    return Ok(changes);
                };
                self.spans[index].attributes.merge(attributes);
                if index == ROOT {
                    self.close_phases(at, ending.outcome, &mut changes);
                } else if let Some(began) = began {
                    self.spans[index].start = began;
                }
                self.close(index, at, ending, &mut changes);
            }
            Event::Name(model) => {
                let from = std::mem::replace(&mut self.model, kept_name(&model));
                changes.push(Change::Renamed { from });
            }
            Event::Note(note) => self.notes.push(redacted(&note)),
            Event::Doubt(reason) => {
                let reason = redacted(&reason);
                if !self.doubtful.contains(&reason) {
                    self.doubtful.push(reason);
                }
            }
        }
        Ok(changes)
    }

    pub fn index_of(&self, part: Part) -> Option<SpanIndex> {
        match part {
            Part::Load => Some(ROOT),
            Part::Boot => self.boot.map(|boot| boot.index),
            Part::Span(id) => self.by_id.get(&id).copied(),
        }
    }

    /// Where `part` is, unless it has ended.
    pub fn open_index(&self, part: Part) -> Option<SpanIndex> {
        self.index_of(part).filter(|&index| self.spans[index].end.is_none())
    }

    fn push(&mut self, parent: SpanIndex, phase: &str, span: Span) -> Result<SpanIndex, Refusal> {
        if self.root().end.is_some() {
            return Err(Refusal::LoadEnded);
        }
        if phase == UNATTRIBUTED || phase.is_empty() {
            return Err(Refusal::NotAPhase(phase.into()));
        }
        let index = self.spans.len();
        if index >= MAX_SPANS || self.ancestors(parent).nth(MAX_DEPTH - 1).is_some() {
            return Err(Refusal::Full);
        }
        self.by_id.insert(span.id, index);
        self.spans.push(Span { parent: Some(parent), phase: Some(kept_name(phase)), ..span });
        Ok(index)
    }

    /// Ends what is still open in a load that ends with `outcome`, the last to begin first.
    fn close_phases(&mut self, at: Duration, outcome: Outcome, changes: &mut Vec<Change>) {
        if let Some(boot) = self.boot {
            self.close(boot.index, boot.end_if_alone, Outcome::Ok.into(), changes);
        }
        let unfinished = match outcome {
            Outcome::Ok | Outcome::Incomplete => Outcome::Incomplete,
            _ => Outcome::Cancelled,
        };
        for index in (ROOT + 1..self.spans.len()).rev() {
            self.close(index, at, unfinished.into(), changes);
        }
    }

    pub(super) fn close(
        &mut self,
        index: SpanIndex,
        at: Duration,
        ending: Ending,
        changes: &mut Vec<Change>,
    ) {
        let span = &mut self.spans[index];
        if span.end.is_none() {
            span.end = Some(at.max(span.start));
            span.ending = ending;
            changes.push(Change::Ended(index));
        }
    }
}
