//! Which models serve, and whether that makes the process ready.

use std::collections::HashSet;

use super::{NewLoad, Tracker, TrackerState};
use crate::sync::lock;
use crate::timeline::{Outcome, Timeline, kept_name};

/// The attribute of a load that began inside another, such as an adapter's: that other's model.
pub(crate) const PART_OF: &str = "part_of";

#[derive(Default)]
pub(super) struct Readiness {
    /// The models that must be ready. If the program has named none, any model will do.
    required: HashSet<String>,
    ready: HashSet<String>,
}

impl Readiness {
    /// Whether a load is no start of the server: it is part of another, or is not required.
    pub(super) fn is_secondary(&self, new: &NewLoad) -> bool {
        let is_optional =
            !self.required.is_empty() && !self.required.contains(&kept_name(&new.model));
        is_optional || new.attributes.text(PART_OF).is_some()
    }

    pub(super) fn load_ended(&mut self, load: &Timeline) {
        let serves_alone = load.root().attributes.text(PART_OF).is_none();
        let counts = serves_alone || self.required.contains(&load.model);
        if counts && load.root().ending.outcome == Outcome::Ok {
            self.ready.insert(load.model.clone());
        }
    }
}

impl TrackerState {
    pub(super) fn is_ready(&self) -> bool {
        let Readiness { required, ready } = &self.readiness;
        if required.is_empty() {
            !ready.is_empty() && !self.open.values().any(|load| load.is_start_up)
        } else {
            required.is_subset(ready)
        }
    }
}

impl Tracker {
    /// Makes the process ready when these models are, whatever becomes of the others.
    pub fn require(&self, models: &[String]) {
        let mut state = lock(&self.state);
        state.readiness.required = models.iter().map(|name| kept_name(name)).collect();
        self.status.update(&state);
    }

    pub fn unload(&self, model: &str) {
        let mut state = lock(&self.state);
        state.readiness.ready.remove(&kept_name(model));
        self.status.update(&state);
        self.notify(|observer| observer.unloaded(model));
    }
}
