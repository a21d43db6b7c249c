//! What one server's log says about its start-up, as data. `docs/profiles.md` has the format.

mod built_in;
mod candidates;
mod details;
mod extend;
mod marker;
mod pattern_rules;
mod patterns;
mod read;
mod server_fix;
mod units;
mod words;

use std::time::Duration;

pub(crate) use candidates::{Candidates, named};
pub(crate) use details::Details;
pub(crate) use marker::{Marker, Name};
use patterns::PatternSet;
pub(crate) use patterns::{PatternMatch, Patterns};
pub(crate) use read::is_profile;
pub(crate) use server_fix::ServerFix;
pub(crate) use units::parse_duration;
use words::Words;

/// A step's place in its profile. A parent's is lower than its children's.
pub(crate) type StepIndex = usize;

#[derive(Debug)]
pub(crate) struct Profile {
    pub(crate) name: String,
    pub(crate) loads: LoadPolicy,
    /// The program is an init container: it prepares a pod for a server, and is none itself.
    pub(crate) init: bool,
    /// The server is one process with one model, so another such server's start line is not its
    /// child's.
    pub(crate) stands_alone: bool,
    pub(crate) prefix: Patterns,
    pub(crate) ignore: Patterns,
    pub(crate) instance: Patterns,
    pub(crate) rank: Patterns,
    pub(crate) model: Patterns,
    pub(crate) version: Patterns,
    pub(crate) start: Patterns,
    pub(crate) early: Patterns,
    pub(crate) late: Patterns,
    pub(crate) before_ready: Patterns,
    pub(crate) ready: Patterns,
    pub(crate) not_ready: Patterns,
    pub(crate) headless: Patterns,
    pub(crate) serving: Patterns,
    pub(crate) failed: Patterns,
    pub(crate) cancelled: Patterns,
    pub(crate) unloaded: Patterns,
    /// The command lines of the processes that each hold one model.
    pub(crate) runner: Patterns,
    pub(crate) causes: Patterns,
    pub(crate) harmless: Patterns,
    pub(crate) steps: Vec<ProfileStep>,
    pub(crate) hints: Vec<ProfileHint>,
    pub(crate) fixes: Vec<ServerFix>,
    /// The words with which an error may begin, in any program's output.
    error_words: Patterns,
    /// Sifts the lines of a start-up, by every pattern that marks something and then by `error_words`.
    markers: PatternSet,
    /// Passes the lines that are surely the server's own.
    pub(crate) own_lines: PatternSet,
    /// Passes the lines that still mean something once the server is up.
    pub(crate) after_ready: PatternSet,
    /// The words of the lines that can begin a load, or name or drop a model, in a server that is up.
    words_when_up: Words,
}

/// How a server's loads relate to its process.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum LoadPolicy {
    /// One, from the start of the process until it is ready.
    PerProcess,
    /// One for each model that the lines name, side by side.
    PerModel,
    /// One after another, each when a request calls for it.
    OnDemand,
}

#[derive(Debug)]
pub(crate) struct ProfileStep {
    pub(crate) name: String,
    pub(crate) phase: String,
    pub(crate) within: Option<StepIndex>,
    pub(crate) begin: Patterns,
    pub(crate) end: Patterns,
    pub(crate) fail: Patterns,
    pub(crate) hit: Patterns,
    pub(crate) miss: Patterns,
    pub(crate) facts: Patterns,
    pub(crate) per_rank: bool,
    pub(crate) optional: bool,
    /// The step runs at most once, and before any step that is listed after it.
    pub(crate) once: bool,
    /// The step also ends where the next one beside it begins, or the one around it ends.
    pub(crate) until_next: bool,
    /// The step comes from the profile that this one `extends`, whose server may not be running.
    pub(crate) is_inherited: bool,
    pub(crate) retried: bool,
    pub(crate) completes: bool,
    /// The step is a load by itself, as a wake-up is, and no part of any other.
    pub(crate) own_load: bool,
}

impl ProfileStep {
    pub(crate) fn is_required(&self) -> bool {
        !self.optional && !self.own_load && !self.is_inherited
    }
}

#[derive(Debug)]
pub(crate) struct ProfileHint {
    step: String,
    cache: Option<String>,
    over: Duration,
    say: String,
    /// Lines that show that the advice has been taken.
    pub(crate) unless: Patterns,
}

impl Profile {
    /// Whether the profile is there for `tune` alone, and says nothing of a log.
    fn has_only_fixes(&self) -> bool {
        let markers = [&self.start, &self.ready, &self.failed, &self.model, &self.causes];
        !self.fixes.is_empty() && self.steps.is_empty() && markers.iter().all(|it| it.is_empty())
    }

    /// The first hint for `step` that its length and details bear out, except those in `ruled_out`.
    pub(crate) fn hint(
        &self,
        step: &str,
        length: Duration,
        details: &Details,
        ruled_out: &[usize],
    ) -> Option<&str> {
        let applies = |(index, hint): &(usize, &ProfileHint)| {
            let cache_agrees =
                || hint.cache.as_deref().is_none_or(|state| details.is("cache", state));
            hint.step == step && length > hint.over && cache_agrees() && !ruled_out.contains(index)
        };
        self.hints.iter().enumerate().find(applies).map(|(_, hint)| hint.say.as_str())
    }

    /// Whether any of these lines may matter in a server that is up, and has no load open.
    #[cfg(unix)]
    pub(crate) fn may_matter_when_up(&self, lines: &[u8]) -> bool {
        self.words_when_up.may_be_in(lines)
    }

    /// Combines the patterns into sieves. Call this once they are all there.
    fn build_sieves(&mut self) {
        let mut after_ready =
            vec![&self.start, &self.early, &self.before_ready, &self.ready, &self.not_ready];
        for step in self.steps.iter().filter(|step| step.own_load || step.is_required()) {
            after_ready.extend([&step.begin, &step.end, &step.fail]);
        }
        self.after_ready = PatternSet::of(after_ready);

        self.own_lines =
            PatternSet::of([&self.prefix, &self.start, &self.early, &self.late, &self.serving])
                .without_words();

        let mut when_up = vec![&self.before_ready, &self.ready, &self.unloaded];
        let is_the_only_start = self.loads == LoadPolicy::PerProcess;
        for step in self.steps.iter().filter(|step| step.own_load || !is_the_only_start) {
            when_up.extend([&step.begin, &step.end]);
        }
        if self.loads == LoadPolicy::OnDemand {
            when_up.extend([&self.early, &self.model]);
        }
        self.words_when_up = Words::of_wrapped(when_up.into_iter().flat_map(Patterns::sources));

        let Self { version, start, early, ready, serving, failed, cancelled, causes, .. } = self;
        let mut markers = vec![version, start, early, ready, serving, failed, cancelled, causes];
        markers.extend([
            &mut self.late,
            &mut self.unloaded,
            &mut self.before_ready,
            &mut self.not_ready,
            &mut self.headless,
        ]);
        // `Marker::steps` counts on this order.
        for ProfileStep { begin, end, fail, hit, miss, facts, .. } in &mut self.steps {
            markers.extend([begin, end, fail, hit, miss, facts]);
        }
        markers.extend(self.hints.iter_mut().map(|hint| &mut hint.unless));
        // Where `model` selects a load, it may well match every line.
        if self.loads != LoadPolicy::PerModel {
            markers.push(&mut self.model);
        }
        markers.push(&mut self.error_words);
        self.markers = PatternSet::answering_for(markers);
    }

    /// Whether `step` is `outer`, or is nested in it at any depth.
    pub(crate) fn is_in(&self, step: StepIndex, outer: StepIndex) -> bool {
        std::iter::successors(Some(step), |&step| self.steps[step].within).any(|step| step == outer)
    }
}
