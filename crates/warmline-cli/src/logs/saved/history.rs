//! The loads of a saved log so far. The oldest make room for more.

use std::cell::LazyCell;
use std::collections::{BTreeMap, VecDeque};

use warmline::__private::report::Load;
use warmline::__private::timeline::{Event, MAX_SPANS, kept_name};

use super::draft::{Draft, Pending};
use super::sources::{LogSource, Server};
use crate::judge::{LoadId, Update};
use crate::logs::clock::Calendar;

const MAX_LOADS: usize = 1000;

#[derive(Default)]
pub(super) struct SavedLoads {
    open: BTreeMap<SavedLoadKey, Draft>,
    finished: VecDeque<Finished>,
    opened: u64,
    spans: usize,
    pub(super) dropped: usize,
    /// Rises when a load ends, or is amended after its end.
    pub(super) changes: u64,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct SavedLoadKey {
    source: usize,
    server: usize,
    load: LoadId,
}

struct Finished {
    key: SavedLoadKey,
    order: u64,
    spans: usize,
    load: LazyCell<Load, Box<dyn FnOnce() -> Load>>,
}

impl SavedLoads {
    /// In the order that they began.
    pub(super) fn finished(&self) -> Vec<Load> {
        let mut finished = Vec::from_iter(&self.finished);
        finished.sort_by_key(|finished| finished.order);
        finished.into_iter().map(|finished| Load::clone(&finished.load)).collect()
    }

    /// Takes what the judges of `source` have decided since the last call.
    pub(super) fn follow(&mut self, source: &mut LogSource, calendar: &Calendar) {
        for (server, Server { judge, .. }) in source.servers.iter_mut().enumerate() {
            for update in judge.updates() {
                let key = |load| SavedLoadKey { source: source.number, server, load };
                self.apply(update, key, &source.name, calendar);
            }
        }
    }

    fn apply(
        &mut self,
        update: Update,
        key: impl Fn(LoadId) -> SavedLoadKey,
        name: &[u8],
        calendar: &Calendar,
    ) {
        match update {
            Update::Began { load, start, has_boot } => {
                self.opened += 1;
                self.spans += usize::from(has_boot);
                self.open.insert(key(load), Draft::new(self.opened, name, start, has_boot));
            }
            Update::Ended { load, at, ending, origin } => {
                if let Some(draft) = self.open.remove(&key(load)) {
                    let (order, spans, calendar) = (draft.order, draft.spans, calendar.clone());
                    let close = Box::new(move || draft.close(origin, at, ending, &calendar));
                    let finished =
                        Finished { key: key(load), order, spans, load: LazyCell::new(close) };
                    self.finished.push_back(finished);
                    self.changes += 1;
                }
            }
            Update::Unloaded { .. } => {}
            Update::Event { event: Event::Begin { .. }, .. } if self.spans > MAX_SPANS => {}
            Update::Event { load, event } => match self.open.get_mut(&key(load)) {
                Some(draft) => {
                    self.spans += usize::from(matches!(event, Event::Begin { .. }));
                    draft.add(Pending::Event(event));
                }
                None => self.amend(key(load), event),
            },
            Update::Details { load, part, details } => {
                if let Some(draft) = self.open.get_mut(&key(load)) {
                    draft.add(Pending::Details(part, details));
                }
            }
        }
        while (self.spans > MAX_SPANS || self.finished.len() > MAX_LOADS)
            && let Some(oldest) = self.finished.pop_front()
        {
            self.spans -= oldest.spans;
            self.dropped += 1;
        }
    }

    /// Takes what a log says of a load only after its end.
    fn amend(&mut self, key: SavedLoadKey, event: Event) {
        let Some(Finished { load, .. }) = self.finished.iter_mut().rfind(|known| known.key == key)
        else {
            return;
        };
        match event {
            Event::Doubt(reason) if load.doubtful.is_empty() => load.doubtful.push(reason),
            Event::Name(model) => load.model = kept_name(&model),
            _ => return,
        }
        self.changes += 1;
    }
}
