//! A model's name for a pod that never got as far as saying it.

use std::collections::{HashMap, HashSet};

use super::record::Pod;
use super::start::PodStart;

/// The model that each set of sibling pods serves.
#[derive(Debug, Default)]
pub(super) struct SiblingModels(HashMap<String, String>);

impl SiblingModels {
    pub(super) fn learn(&mut self, pod: &Pod, start: &PodStart) {
        if start.is_named {
            self.0.insert(pod.siblings.clone(), start.load.model.clone());
        }
    }

    pub(super) fn fill_in(&self, pod: &Pod, start: &mut PodStart) {
        if !start.is_named
            && let Some(model) = self.0.get(&pod.siblings)
        {
            start.load.model.clone_from(model);
        }
    }

    pub(super) fn keep_only(&mut self, siblings: &HashSet<&str>) {
        self.0.retain(|known, _| siblings.contains(known.as_str()));
    }
}
