//! The phases of one load that lines have begun and not ended.

use std::collections::{BTreeMap, BTreeSet, HashMap};

use warmline::__private::tracker::Key;
use warmline::__private::wire::{Id, PhaseLine};

use super::load::ESSENTIAL;
use super::{OUTPUT, SenderId};
use crate::judge::READINESS;

pub(super) struct OpenPhase {
    pub(super) key: Key,
    pub(super) sender: SenderId,
    pub(super) id: Option<Id>,
    pub(super) phase: String,
    pub(super) is_outermost: bool,
}

impl OpenPhase {
    fn is_a_client_loading(&self) -> bool {
        let phase = self.phase.as_str();
        self.sender != OUTPUT
            && (ESSENTIAL.contains(&phase) || matches!(phase, "compile" | "warmup"))
    }
}

/// Every list of phases is in the order that they began.
#[derive(Default)]
pub(super) struct OpenPhases {
    all: BTreeMap<Order, OpenPhase>,
    order: HashMap<Key, Order>,
    begun: Order,
    /// An index, so that thousands of shards side by side don't each search the others.
    by_id: HashMap<Option<Id>, BTreeSet<Order>>,
    loading_clients: usize,
    waits: usize,
}

type Order = usize;

impl OpenPhases {
    pub(super) fn add(&mut self, phase: OpenPhase) {
        self.begun += 1;
        self.loading_clients += usize::from(phase.is_a_client_loading());
        self.waits += usize::from(phase.phase == READINESS);
        self.order.insert(phase.key, self.begun);
        self.by_id.entry(phase.id.clone()).or_default().insert(self.begun);
        self.all.insert(self.begun, phase);
    }

    pub(super) fn remove(&mut self, key: Key) -> Option<OpenPhase> {
        let order = self.order.remove(&key)?;
        let phase = self.all.remove(&order)?;
        self.loading_clients -= usize::from(phase.is_a_client_loading());
        self.waits -= usize::from(phase.phase == READINESS);
        self.by_id.get_mut(&phase.id)?.remove(&order);
        Some(phase)
    }

    /// Removes the chosen phases, and returns them with the last to begin first.
    pub(super) fn remove_all(&mut self, is_chosen: impl Fn(&OpenPhase) -> bool) -> Vec<OpenPhase> {
        let chosen = self.iter().rev().filter(|open| is_chosen(open));
        let keys: Vec<_> = chosen.map(|open| open.key).collect();
        keys.into_iter().filter_map(|key| self.remove(key)).collect()
    }

    /// The phase around the one that `line` begins.
    pub(super) fn parent_of(&self, line: &PhaseLine, sender: SenderId) -> Option<&OpenPhase> {
        let own = |id| self.with_id(id).rfind(|open| open.sender == sender);
        match (&line.parent, &line.id) {
            (Some(_), _) => own(&line.parent).or_else(|| self.with_id(&line.parent).next_back()),
            // With no id, a phase is inside the last one that its sender began the same way.
            (None, None) => own(&None),
            (None, Some(_)) => None,
        }
    }

    /// The latest phase that `line` can be the end of, and its sender's own if there is one.
    pub(super) fn ended_by(
        &self,
        line: &PhaseLine,
        phase: &str,
        sender: SenderId,
    ) -> Option<&OpenPhase> {
        let candidates: Box<dyn Iterator<Item = &OpenPhase>> = match line.id {
            Some(_) => Box::new(self.with_id(&line.id)),
            None => Box::new(self.iter()),
        };
        candidates.filter(|open| open.phase == phase).max_by_key(|open| open.sender == sender)
    }

    /// Whether one of our clients is in a phase that loads the model.
    pub(super) fn has_loading_client(&self) -> bool {
        self.loading_clients > 0
    }

    pub(super) fn is_waiting(&self) -> bool {
        self.waits > 0
    }

    pub(super) fn iter(&self) -> impl DoubleEndedIterator<Item = &OpenPhase> {
        self.all.values()
    }

    fn with_id(&self, id: &Option<Id>) -> impl DoubleEndedIterator<Item = &OpenPhase> + use<'_> {
        self.by_id.get(id).into_iter().flatten().filter_map(|order| self.all.get(order))
    }
}
