//! The hook's steps in each snapshot of an open load.

use std::ops::Range;
use std::sync::Weak;
use std::time::Instant;

use warmline::__private::timeline::{Ending, Event, Outcome, Timeline};
use warmline::__private::tracker::{Inference, Tracker};

use super::{Hook, LoadToExplain};

pub(crate) struct LiveSteps {
    pub(crate) hook: Weak<Hook>,
    pub(crate) tracker: Weak<Tracker>,
}

impl Inference for LiveSteps {
    fn steps(
        &self,
        load: &Timeline,
        during: Range<Instant>,
        ending: Option<&Ending>,
    ) -> Vec<Event<Instant>> {
        // A load that is ending gets its steps from the supervisor, which knows more of it.
        let (Some(hook), Some(tracker), None) =
            (self.hook.upgrade(), self.tracker.upgrade(), ending)
        else {
            return Vec::new();
        };
        hook.so_far(&LoadToExplain {
            timeline: load,
            during,
            ending: &Outcome::Incomplete.into(),
            marked: &[],
            // The gauges of an open load have its name, so the page shows no other.
            is_named: true,
            others_are_open: tracker.only_load().is_none(),
        })
    }
}
