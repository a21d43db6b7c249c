//! `--budget`: how much slower a start may get.

use std::str::FromStr;

use serde::Serialize;

use super::machine::BusierMachine;
use super::statistics::{MICROSECOND, MIN_STARTS, RISK, Shift};
use super::summary::{Exclusion, Summary};
use crate::logs::missed_marker;

const TAKE_TURNS: &str = "`warmline bench --against BEFORE -- AFTER` starts the two in turns";

#[derive(Clone, Copy, Debug)]
pub(crate) enum Budget {
    Percent(f64),
    Seconds(f64),
}

#[derive(Debug, Serialize)]
pub(super) struct BudgetVerdict {
    #[serde(rename = "verdict")]
    pub(super) kind: VerdictKind,
    pub(super) message: String,
}

#[derive(Clone, Copy, Debug, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
pub(super) enum VerdictKind {
    Within,
    Over,
    /// The noise allows either answer.
    TooFewRuns,
    /// AFTER was slower, but the sides did not take turns, so the machine may be the cause.
    TimedApart,
    /// The times can't be trusted or compared.
    CannotJudge,
}

impl FromStr for Budget {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        const FORMS: &str = "give a share such as 10%, or a time such as 30s";
        let text = text.trim();
        if let Some(percent) = text.strip_suffix('%') {
            return match percent.trim().parse::<f64>() {
                Ok(percent) if percent.is_finite() && percent >= 0.0 => Ok(Self::Percent(percent)),
                _ => Err(FORMS),
            };
        }
        // A bare number could be either.
        if text.parse::<f64>().is_ok() {
            return Err(FORMS);
        }
        let time = humantime::parse_duration(text).map_err(|_| FORMS)?;
        Ok(Self::Seconds(time.as_secs_f64()))
    }
}

impl Budget {
    pub(super) fn judge(self, before: &Summary, after: &Summary) -> BudgetVerdict {
        if let Some(verdict) = judge_failures(before, after) {
            return verdict;
        }
        if before.only_run().is_some() && after.only_run().is_some() {
            judge_two_starts(before, after)
        } else {
            self.judge_samples(before, after)
        }
    }

    fn judge_samples(self, before: &Summary, after: &Summary) -> BudgetVerdict {
        for (side, summary) in [("BEFORE", before), ("AFTER", after)] {
            if let Some(why) = too_many_untrusted(summary) {
                return BudgetVerdict::cannot_judge(format!("{side} has {why}"));
            }
        }
        let sampling = before.sampling(after);
        let shift =
            before.total.as_ref().zip(after.total.as_ref()).and_then(|(old, new)| match self {
                Self::Percent(_) => Shift::in_percent(&old.values, &new.values, sampling),
                Self::Seconds(_) => Shift::in_seconds(&old.values, &new.values, sampling),
            });
        let Some(shift) = shift else {
            return BudgetVerdict::too_few_runs(
                &format!("a budget needs {MIN_STARTS} starts a side"),
                before,
            );
        };
        let (Self::Percent(allowed) | Self::Seconds(allowed)) = self;
        let bounds = shift.one_sided_bounds(RISK);
        let [budget, least, most] = [allowed, bounds.low, bounds.high].map(|n| self.amount(n));
        let is_over = bounds.low > allowed + MICROSECOND;
        let may_be_over = bounds.high > allowed + MICROSECOND;
        if is_over && before.took_turns() {
            BudgetVerdict::over(format!(
                "over budget: the change is at least {least} with 95% confidence, and the budget is {budget}"
            ))
        } else if is_over {
            BudgetVerdict::timed_apart(&format!(
                "these starts differ by at least {least}, and the budget is {budget}"
            ))
        } else if may_be_over {
            let why = format!("the change may be as much as {most}, and the budget is {budget}");
            BudgetVerdict::too_few_runs(&why, before)
        } else if BusierMachine::find(before, after).is_some_and(|busier| busier.side == "BEFORE") {
            BudgetVerdict::timed_apart("BEFORE's busier machine may hide a change")
        } else {
            BudgetVerdict::within(format!(
                "within budget: the change is at most {most} with 95% confidence, and the budget is {budget}"
            ))
        }
    }

    fn amount(self, number: f64) -> String {
        match self {
            Self::Percent(_) => format!("{number:+.1}%"),
            Self::Seconds(_) => format!("{number:+.2} s"),
        }
    }
}

/// Two starts of one build often differ by more than any budget, so they decide nothing.
fn judge_two_starts(before: &Summary, after: &Summary) -> BudgetVerdict {
    for (side, load) in [("BEFORE", &before.typical), ("AFTER", &after.typical)] {
        if !load.doubtful.is_empty() {
            let reasons = load.doubtful.join("; ");
            return BudgetVerdict::cannot_judge(format!("{side} is doubtful: {reasons}"));
        }
        if load.seconds.is_none() {
            return BudgetVerdict::cannot_judge("a log has no timestamps");
        }
        if let Some(marker) = missed_marker(load) {
            return BudgetVerdict::cannot_judge(format!(
                "{side} lacks its {marker} line, so its time is only a lower bound"
            ));
        }
    }
    BudgetVerdict::too_few_runs("one start a side says nothing of the noise", before)
}

/// The starts that fail or time out may be the slow ones, so the others can't pass in their place.
fn judge_failures(before: &Summary, after: &Summary) -> Option<BudgetVerdict> {
    let (failed, all) = (after.not_ready(), after.runs.len());
    if failed == all {
        return Some(BudgetVerdict::over("over budget: AFTER did not get to ready".into()));
    }
    if before.not_ready() == before.runs.len() {
        return Some(BudgetVerdict::cannot_judge("BEFORE did not get to ready"));
    }
    let fails_more_often = failed * before.runs.len() > before.not_ready() * all;
    fails_more_often.then(|| {
        BudgetVerdict::over(format!(
            "over budget: {failed} of AFTER's {all} starts did not get to ready"
        ))
    })
}

/// A few starts whose times can't be trusted are left out, if enough others remain to judge by.
fn too_many_untrusted(summary: &Summary) -> Option<String> {
    let exclusions = summary.runs.iter().filter_map(|run| run.left_out.as_ref());
    let untrusted =
        exclusions.filter(|exclusion| !matches!(exclusion, Exclusion::NotReady { .. })).count();
    let trusted = summary.counted();
    if untrusted == 0 || (trusted >= MIN_STARTS && trusted > untrusted) {
        return None;
    }
    Some(format!(
        "{} that can be trusted, and {untrusted} doubtful or only partly timed",
        crate::count(trusted, "start")
    ))
}

impl BudgetVerdict {
    fn within(message: String) -> Self {
        Self { kind: VerdictKind::Within, message }
    }

    fn over(message: String) -> Self {
        Self { kind: VerdictKind::Over, message }
    }

    fn too_few_runs(why: &str, before: &Summary) -> Self {
        let remedy = if before.took_turns() {
            format!("try `warmline bench --runs {}`", (before.runs.len() * 3).clamp(10, 1000))
        } else {
            format!("{TAKE_TURNS}, ten times each")
        };
        let message = format!("too few runs to tell: {why}; {remedy}");
        Self { kind: VerdictKind::TooFewRuns, message }
    }

    fn timed_apart(why: &str) -> Self {
        let message =
            format!("can't tell, as one side was timed after the other: {why}; {TAKE_TURNS}");
        Self { kind: VerdictKind::TimedApart, message }
    }

    fn cannot_judge(why: impl Into<String>) -> Self {
        Self { kind: VerdictKind::CannotJudge, message: why.into() }
    }
}
