//! One open load, as the tracker and the `[PHASE]` lines know it.

use std::collections::HashSet;
use std::time::Instant;

use warmline::__private::ids::{SpanId, new_span_id};
use warmline::__private::timeline::{Ending, Outcome, Part};
use warmline::__private::tracker;

use super::SenderId;
use super::open_phases::{OpenPhase, OpenPhases};
use crate::judge::{FailedPhase, LoadId, Phases, READINESS};
use crate::python::MarkedPhase;
use crate::supervisor::memory::MemoryKills;

/// The phases without which a model is of no use.
pub(super) const ESSENTIAL: [&str; 3] = ["download", "convert", "device_load"];

pub(super) struct OpenLoad {
    /// The load's id in the judge; `key` is its id in the tracker.
    pub(super) id: LoadId,
    pub(super) key: tracker::LoadId,
    pub(super) start: Instant,
    /// The base of the ids of the judge's spans, which the judge numbers from 1.
    pub(super) first_span: SpanId,
    /// The model's name in lines. The first load has none until a line or the log gives one.
    pub(super) model_name: Option<String>,
    pub(super) memory_kills: MemoryKills,
    /// The `first_request` step, while it lasts.
    pub(super) request: Option<SpanId>,

    pub(super) phases: OpenPhases,
    pub(super) span_ids: HashSet<SpanId>,
    pub(super) marked: Vec<MarkedPhase>,
    pub(super) senders: HashSet<SenderId>,
    /// The last outermost phase to end, if it failed.
    pub(super) failed_phase: Option<FailedPhase>,
    pub(super) is_on_device: bool,
    pub(super) lost: Vec<LostPhase>,
    /// The Rust children that are each loading this model.
    pub(super) workers: HashSet<SenderId>,
}

/// A phase whose process died in it, and that nobody has begun again.
pub(super) struct LostPhase {
    pub(super) phase: String,
    pub(super) reason: String,
    pub(super) newest_sender: SenderId,
}

impl OpenLoad {
    pub(super) fn new(id: LoadId, key: tracker::LoadId, root: SpanId, start: Instant) -> Self {
        Self {
            id,
            key,
            start,
            first_span: new_span_id(),
            model_name: None,
            memory_kills: MemoryKills::so_far(),
            request: None,
            phases: OpenPhases::default(),
            span_ids: HashSet::from([root]),
            marked: Vec::new(),
            senders: HashSet::new(),
            failed_phase: None,
            is_on_device: false,
            lost: Vec::new(),
            workers: HashSet::new(),
        }
    }

    /// Where the load's phases stand, for the judge.
    pub(super) fn phase_status(&self) -> Phases {
        Phases {
            unfinished: self
                .phases
                .iter()
                .find(|open| open.phase != READINESS)
                .map(|open| open.phase.clone()),
            has_client: self.phases.has_loading_client(),
            has_workers: !self.workers.is_empty(),
            is_waiting: self.phases.is_waiting(),
            failed: self.failed_phase.clone(),
            lost: self.lost.iter().take(3).map(|lost| lost.reason.clone()).collect(),
        }
    }

    /// The parent of a step that names none.
    pub(super) fn outermost(&self) -> Part {
        self.request.map_or(Part::Load, Part::Span)
    }

    pub(super) fn phase_ended(&mut self, phase: &OpenPhase, ending: &Ending) {
        let has_succeeded = ending.outcome == Outcome::Ok;
        self.is_on_device |= has_succeeded && phase.phase == "device_load";
        if phase.is_outermost {
            self.failed_phase = (!has_succeeded).then(|| FailedPhase {
                phase: phase.phase.clone(),
                ending: ending.clone(),
                is_essential: ESSENTIAL.contains(&phase.phase.as_str()) && !self.is_on_device,
            });
        }
    }
}
