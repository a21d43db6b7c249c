//! Finds the load for an orphan: a phase or an annotation from a thread that has no span.

use super::{Key, LoadId, Tracker};
use crate::drops::Reason;
use crate::timeline::{Part, ROOT, Timeline};

impl Tracker {
    /// The only open load. If there are several, the phase is reported as lost.
    pub(crate) fn load_for_orphan(&self, phase: &str) -> Option<LoadId> {
        let load = self.only_load();
        if load.is_none() {
            self.report_orphan(&format!("the phase `{phase}`"));
        }
        load
    }

    /// The only part that a fact can be about. If there are several, it is reported as lost.
    pub(crate) fn subject_for_orphan(&self, fact: &str) -> Option<Key> {
        let subject = self
            .only_load()
            .and_then(|load| Some(Key { load, part: self.inspect(load, only_innermost_part)?? }));
        if subject.is_none() {
            self.report_orphan(&format!("`{fact}`"));
        }
        subject
    }

    /// Counts an orphan as lost, and warns. With no load open there was nothing to join, which is
    /// no mistake.
    pub(crate) fn report_orphan(&self, what: &str) {
        if self.is_loading() {
            self.drops.report(Reason::Untracked, 1, || {
                format!(
                    "{what} is lost, as its thread is in no load; \
                     take `Span::current()` to that thread, and work in its `in_scope`"
                )
            });
        }
    }
}

fn only_innermost_part(load: &Timeline) -> Option<Part> {
    let boot = load.index_of(Part::Boot);
    let is_open = |&index: &usize| load.spans()[index].end.is_none() && Some(index) != boot;
    let mut open = (ROOT + 1..load.spans().len()).rev().filter(is_open);
    let Some(last) = open.next() else {
        return Some(Part::Load);
    };
    let is_inside_the_rest = open.all(|other| load.ancestors(last).any(|outer| outer == other));
    is_inside_the_rest.then_some(Part::Span(load.spans()[last].id))
}
