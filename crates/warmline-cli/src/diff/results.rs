//! All that `diff` or `bench` found, before it is given a format.

use std::collections::BTreeMap;

use serde::Serialize;
use warmline::__private::report::Load;
use warmline::__private::text::one_line;

use super::budget::{Budget, VerdictKind};
use super::comparison::Comparison;
use super::starts::{StartSelection, by_model, is_baseline};
use super::summary::Summary;
use crate::CommandError;

#[derive(Debug, Default, Serialize)]
pub(crate) struct Results {
    /// The models of a `bench` that had nothing to compare with.
    pub(super) summaries: Vec<Summary>,
    pub(super) comparisons: Vec<Comparison>,
    pub(super) only_in_before: Vec<Summary>,
    pub(super) only_in_after: Vec<Summary>,
    #[serde(skip)]
    has_budget: bool,
}

impl Results {
    /// Compares the two commands of a `bench`, or sums up its only one.
    pub(crate) fn of_bench(loads: &[Load], budget: Option<Budget>) -> Self {
        let (before, after): (Vec<_>, Vec<_>) = loads.iter().partition(|load| is_baseline(load));
        if before.is_empty() {
            return Self { summaries: summaries(&after, StartSelection::All), ..Self::default() };
        }
        Self::compare(&before, &after, StartSelection::All, budget)
    }

    pub(super) fn compare(
        before: &[&Load],
        after: &[&Load],
        selection: StartSelection,
        budget: Option<Budget>,
    ) -> Self {
        let (before, after) = (summaries(before, selection), summaries(after, selection));
        // A model's name often holds its version or path, so two lone models are a pair.
        let are_lone = before.len() == 1 && after.len() == 1;
        let pairing =
            |summary: &Summary| if are_lone { String::new() } else { summary.model.clone() };
        let mut unpaired: BTreeMap<_, _> =
            before.into_iter().map(|old| (pairing(&old), old)).collect();
        let mut results = Self { has_budget: budget.is_some(), ..Self::default() };
        for new in after {
            match unpaired.remove(&pairing(&new)) {
                Some(old) => results.comparisons.push(Comparison::new(old, new, budget)),
                None => results.only_in_after.push(new),
            }
        }
        results.only_in_before = unpaired.into_values().collect();
        results
    }

    /// Each model that only one side has, with the name of that side.
    pub(super) fn unpaired(&self) -> impl Iterator<Item = (&'static str, &Summary)> {
        let new = self.only_in_after.iter().map(|summary| ("AFTER", summary));
        new.chain(self.only_in_before.iter().map(|summary| ("BEFORE", summary)))
    }

    /// What the command exits with.
    pub(crate) fn status(&self) -> Result<(), CommandError> {
        let (mut is_over, mut undecided) = (false, None);
        for comparison in &self.comparisons {
            let Some(verdict) = &comparison.budget else { continue };
            match verdict.kind {
                VerdictKind::Within => {}
                VerdictKind::Over => is_over = true,
                VerdictKind::TooFewRuns | VerdictKind::TimedApart | VerdictKind::CannotJudge => {
                    let (model, why) = (&comparison.after.model, &verdict.message);
                    undecided.get_or_insert(format!("cannot hold {model} to a budget: {why}"));
                }
            }
        }
        if self.has_budget {
            // Nothing holds a new model to a time, but it must load, beyond doubt.
            is_over |=
                self.only_in_after.iter().any(|new| new.not_ready() > 0 || new.is_doubtful());
            is_over |= self.only_in_before.iter().any(|old| old.not_ready() < old.runs.len());
        }
        let shares_no_model = self.comparisons.is_empty() && self.summaries.is_empty();
        if is_over || shares_no_model {
            return Err(CommandError::Finding);
        }
        undecided.map_or(Ok(()), |why| Err(CommandError::Unusable(one_line(&why).into())))
    }
}

fn summaries(loads: &[&Load], selection: StartSelection) -> Vec<Summary> {
    by_model(loads, selection).iter().filter_map(Summary::new).collect()
}
