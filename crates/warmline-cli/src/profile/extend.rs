//! `extends`: a profile for a server that runs another inside it.

use super::{Profile, ProfileStep};

impl Profile {
    /// Adds the patterns, steps and hints of `inner` after this profile's own, but not its
    /// `version`.
    pub(super) fn extend(&mut self, inner: Self) {
        // The inner server's process begins later, and is up sooner, than the one around it.
        if self.start.is_empty() {
            self.start = inner.start;
        }
        if self.ready.is_empty() {
            self.ready = inner.ready;
            self.before_ready.append(inner.before_ready);
            self.not_ready.append(inner.not_ready);
            self.headless.append(inner.headless);
        }
        self.runner.append(inner.runner);
        self.prefix.append(inner.prefix);
        self.ignore.append(inner.ignore);
        self.instance.append(inner.instance);
        self.rank.append(inner.rank);
        self.model.append(inner.model);
        self.early.append(inner.early);
        self.late.append(inner.late);
        self.serving.append(inner.serving);
        self.failed.append(inner.failed);
        self.cancelled.append(inner.cancelled);
        self.unloaded.append(inner.unloaded);
        self.causes.append(inner.causes);
        self.harmless.append(inner.harmless);

        // A profile with no steps of its own only rewords those of `inner`.
        let own_steps = self.steps.len();
        self.steps.extend(inner.steps.into_iter().map(|step| ProfileStep {
            within: step.within.map(|outer| outer + own_steps),
            is_inherited: own_steps > 0 || step.is_inherited,
            ..step
        }));
        self.hints.extend(inner.hints);
    }
}
