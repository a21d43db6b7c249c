//! Which fixes are tried, in what order and for how long. The search has no I/O or clock.

use std::time::Duration;

use super::findings::{Candidate, FixResult, FixVerdict, TimedStart, TuneFindings, seconds};
use super::guards;
use super::trial::{Conclusion, FEWEST_TURNS, MOST_TURNS, Turns, least_gain};
use crate::count;
use crate::diff::{RISK, median};
use crate::fixes::{Proposal, ServingEffect};

const CONFIRMING_TURNS: usize = 5;

/// Where starts are made: on this machine, or in a simulation.
pub(super) trait Testbed {
    fn proposals(&self, latest: &TimedStart) -> Vec<Proposal>;
    /// A start that takes far longer than `usual` has hung.
    fn start(
        &mut self,
        title: &str,
        fixes: &[Candidate],
        usual: Duration,
    ) -> Result<TimedStart, StartError>;
    fn time_left(&self) -> Duration;
    fn say(&self, message: &str);
}

/// Why a start gave no time.
#[derive(Debug)]
pub(super) enum StartError {
    /// The server failed or hung, as this says.
    Failed(String),
    /// No more starts can be made, for this reason.
    Stopped(String),
}

/// What a trial may spend.
struct TrialBudget {
    /// The accepted chance of finding a gain where there is none.
    risk: f64,
    /// The time that the trial must leave for later trials and the confirmation.
    reserve: Duration,
    /// There is no time for another trial, and perhaps none for fresh starts either.
    is_final: bool,
}

enum TrialOutcome {
    Measured(Conclusion),
    Refused(String),
}

pub(super) struct Search<'a, T> {
    testbed: &'a mut T,
    has_request: bool,
    /// The start that filled the caches. Only its answers count.
    first: TimedStart,
    /// The starts with no fix, and those with just the kept ones. Neither is empty.
    baseline: Vec<TimedStart>,
    current: Vec<TimedStart>,
    kept: Vec<Candidate>,
    /// The fixes that seemed to help, but not beyond doubt.
    unclear: Vec<Candidate>,
    judged: Vec<FixResult>,
    risk_left: f64,
    confirmation: Turns,
    notes: Vec<String>,
}

impl<'a, T: Testbed> Search<'a, T> {
    /// With `can_ask`, there is a `--request` to check a server by.
    pub(super) fn new(
        testbed: &'a mut T,
        first: TimedStart,
        baseline: TimedStart,
        has_request: bool,
    ) -> Self {
        Self {
            testbed,
            has_request,
            first,
            baseline: vec![baseline.clone()],
            current: vec![baseline],
            kept: Vec::new(),
            unclear: Vec::new(),
            judged: Vec::new(),
            risk_left: RISK,
            confirmation: Turns::default(),
            notes: Vec::new(),
        }
    }

    pub(super) fn run(mut self) -> TuneFindings {
        let ended = self.try_all().and_then(|()| self.confirm());
        self.check_the_confirmation();
        let unreached = ended.err().inspect(|why| self.notes.push(format!("stopped early: {why}")));
        for proposal in self.testbed.proposals(&self.current[0]) {
            if !self.is_judged(&proposal.name) {
                let (name, risk) = (proposal.name.clone(), proposal.risk.clone());
                let reason = match self.candidate(proposal) {
                    Err(why) => why,
                    Ok(candidate) => match candidate.change.requires {
                        Some(other) if !self.is_kept(other) => format!("it needs {other}"),
                        _ => unreached.clone().unwrap_or("there was no time; raise --time".into()),
                    },
                };
                let (verdict, tried_with) = (FixVerdict::NotTried, Vec::new());
                self.judged.push(FixResult {
                    name,
                    verdict,
                    saves_seconds: None,
                    tried_with,
                    reason,
                    risk,
                });
            }
        }
        self.findings()
    }

    /// Gives each fix its trial. An error says why no more starts could be made.
    fn try_all(&mut self) -> Result<(), String> {
        while let Some((fixes, budget)) = self.next_trial() {
            self.judge(&fixes, &budget)?;
            if budget.is_final && !self.kept.is_empty() {
                return Ok(());
            }
        }
        // Small gains that are lost in the noise one by one may be clear together.
        let mut leftovers = std::mem::take(&mut self.unclear);
        leftovers.extend(self.untried().into_iter().filter(|fix| fix.change.effect.is_harmless()));
        let leftovers = self.workable_together(leftovers);
        if leftovers.len() > 1 && self.trials_that_fit() > 0 {
            let budget =
                TrialBudget { risk: self.risk_left, reserve: self.reserve(), is_final: false };
            self.judge(&leftovers, &budget)?;
        }
        for fix in self.untried() {
            if matches!(fix.change.effect, ServingEffect::Price(_)) && self.trials_that_fit() > 0 {
                let budget = TrialBudget { risk: RISK, reserve: self.reserve(), is_final: false };
                self.judge(&[fix], &budget)?;
            }
        }
        Ok(())
    }

    fn next_trial(&mut self) -> Option<(Vec<Candidate>, TrialBudget)> {
        let mut untried = self.untried();
        untried.retain(|fix| !matches!(fix.change.effect, ServingEffect::Price(_)));
        let can_work =
            |fix: &&Candidate| fix.change.requires.is_none_or(|other| self.is_kept(other));
        let likeliest = untried.iter().find(can_work)?.clone();
        let harmless = untried.iter().filter(|fix| fix.change.effect.is_harmless());
        let harmless = self.workable_together(harmless.cloned().collect());

        let fitting = self.trials_that_fit();
        let together: f64 = harmless.iter().map(|fix| fix.change.could_save).sum();
        let is_alone = fitting >= untried.len() || likeliest.change.could_save > together;
        let fixes = if is_alone { vec![likeliest] } else { harmless };
        if fitting == 0 {
            let budget =
                TrialBudget { risk: self.risk_left, reserve: Duration::ZERO, is_final: true };
            // Only a trial that was refused leaves its risk to another.
            let is_unspent = self.judged.iter().all(|judged| judged.verdict == FixVerdict::Refused);
            return is_unspent.then_some((fixes, budget));
        }
        // Each later fix gets as much of the risk, and so does the trial of the leftovers.
        let later = untried.len() - fixes.len();
        let risk = self.risk_left * fixes.len() as f64 / (untried.len() + 1) as f64;
        self.risk_left -= risk;
        let for_later =
            if later > 0 && fitting > 1 { self.shortest_trial() } else { Duration::ZERO };
        Some((fixes, TrialBudget { risk, reserve: self.reserve() + for_later, is_final: false }))
    }

    /// The fixes that are worth a trial and have had none, the largest possible saving first.
    fn untried(&self) -> Vec<Candidate> {
        let proposals = self.testbed.proposals(&self.current[0]).into_iter();
        let unjudged = proposals.filter(|proposal| !self.is_judged(&proposal.name));
        let mut untried = Vec::from_iter(unjudged.flat_map(|proposal| self.candidate(proposal)));
        untried.sort_by(|a, b| b.change.could_save.total_cmp(&a.change.could_save));
        untried
    }

    fn candidate(&self, Proposal { name, risk, change }: Proposal) -> Result<Candidate, String> {
        let change = change?;
        if change.could_save < least_gain(self.current[0].seconds) {
            return Err(format!("it could save only {:.2} s", change.could_save));
        }
        if change.effect.needs_a_request() && !self.has_request {
            return Err("it could change serving; pass --request URL, and --request-body for a \
                        POST, so that this can be checked"
                .into());
        }
        Ok(Candidate { name, risk, change })
    }

    fn workable_together(&self, mut fixes: Vec<Candidate>) -> Vec<Candidate> {
        let names = Vec::from_iter(self.kept.iter().chain(&fixes).map(|fix| fix.name.clone()));
        fixes.retain(|fix| fix.change.requires.is_none_or(|other| names.contains(&other.into())));
        fixes
    }

    fn is_judged(&self, name: &str) -> bool {
        self.judged.iter().any(|judged| judged.name == name)
    }

    fn is_kept(&self, name: &str) -> bool {
        self.kept.iter().any(|kept| kept.name == name)
    }

    fn shortest_trial(&self) -> Duration {
        usual_length(&self.current) * 2 * FEWEST_TURNS as u32
    }

    /// The time for the shortest confirmation.
    fn reserve(&self) -> Duration {
        (usual_length(&self.baseline) + usual_length(&self.current)) * FEWEST_TURNS as u32
    }

    fn trials_that_fit(&self) -> usize {
        let spare = self.testbed.time_left().saturating_sub(self.reserve());
        spare.div_duration_f64(self.shortest_trial()) as usize
    }

    fn judge(&mut self, fixes: &[Candidate], budget: &TrialBudget) -> Result<(), String> {
        let names = Vec::from_iter(fixes.iter().map(|fix| fix.name.clone()));
        let (title, is_alone) = (names.join(" + "), fixes.len() == 1);
        for fix in fixes {
            self.testbed.say(&format!("trying {}: {}", fix.name, fix.change.evidence));
        }
        let mut turns = Turns::default();
        let outcome = self.trial(&title, fixes, budget, &mut turns)?;
        let (verdict, reason) = self.verdict(fixes, &outcome, &turns);
        self.testbed.say(&format!("{title}: {}: {reason}", verdict.words()));

        // Of several that were refused together, those that can't be to blame get another trial.
        let is_suspect = |fix: &&Candidate| fix.change.effect != ServingEffect::None;
        let suspects = Vec::from_iter(fixes.iter().filter(is_suspect).cloned());
        let fixes =
            if verdict == FixVerdict::Refused && !suspects.is_empty() { &suspects } else { fixes };
        let names = Vec::from_iter(fixes.iter().map(|fix| fix.name.clone()));

        let is_measured = matches!(outcome, TrialOutcome::Measured(_));
        let saves_seconds = (is_measured && is_alone).then(|| turns.saves_seconds());
        self.judged.retain(|judged| !names.contains(&judged.name));
        for Candidate { name, risk, .. } in fixes.iter().cloned() {
            let tried_with = names.iter().filter(|other| **other != name).cloned().collect();
            let reason = reason.clone();
            self.judged.push(FixResult { name, verdict, saves_seconds, tried_with, reason, risk });
        }
        if matches!(outcome, TrialOutcome::Measured(Conclusion::Unclear))
            && turns.saves_seconds() > 0.0
        {
            let is_harmless = |fix: &&Candidate| fix.change.effect.is_harmless();
            self.unclear.extend(fixes.iter().filter(is_harmless).cloned());
        }
        if self.kept.is_empty() {
            self.baseline.extend(turns.without[usize::from(budget.is_final)..].iter().cloned());
        }
        if verdict == FixVerdict::Kept {
            self.kept.extend(fixes.iter().cloned());
            self.current.clone_from(&turns.with);
            if budget.is_final && self.testbed.time_left() < self.reserve() {
                self.notes.push(
                    "there was no time for fresh starts, so those of the trial are reported".into(),
                );
                self.confirmation = turns;
            }
        }
        Ok(())
    }

    fn trial(
        &mut self,
        title: &str,
        fixes: &[Candidate],
        budget: &TrialBudget,
        turns: &mut Turns,
    ) -> Result<TrialOutcome, String> {
        let (kept, changed) = (self.kept.clone(), [&self.kept, fixes].concat());
        if budget.is_final {
            turns.without.push(self.baseline[0].clone());
        }
        loop {
            let turn = turns.with.len() + 1;
            let usual = usual_length(&self.current);
            match self.testbed.start(&format!("{title}, turn {turn}, with"), &changed, usual) {
                Ok(start) => turns.with.push(start),
                Err(StartError::Failed(how)) => return Ok(TrialOutcome::Refused(how)),
                Err(StartError::Stopped(why)) => return Err(why),
            }
            // The start without goes second, so that a timestamp in the answers is seen to vary.
            if turns.without.len() < turn {
                let title = format!("{title}, turn {turn}, without");
                turns.without.push(self.start_known(&title, &kept, usual)?);
            }
            let references = self.baseline.iter().chain(&turns.without).chain([&self.first]);
            let usual_answers = guards::usual_answers(references);
            if let Some(how) = usual_answers.and_then(|it| guards::changed_answer(&it, &turns.with))
            {
                return Ok(TrialOutcome::Refused(how));
            }

            let next_turn = usual_length(&turns.with) + usual_length(&turns.without);
            let most = if budget.is_final { CONFIRMING_TURNS } else { MOST_TURNS };
            // A tenth more, as a start that is cut short is wasted.
            if turn == most || self.testbed.time_left() < budget.reserve + next_turn.mul_f64(1.1) {
                return Ok(TrialOutcome::Measured(turns.last_conclusion(budget.risk)));
            }
            // With no time to confirm, the trial's own starts are reported, so it makes more.
            let can_confirm = self.testbed.time_left() >= next_turn * (FEWEST_TURNS as u32 + 1);
            if let Some(conclusion) = turns.early_conclusion(budget.risk)
                && (can_confirm || !budget.is_final)
            {
                return Ok(TrialOutcome::Measured(conclusion));
            }
        }
    }

    /// Starts a set-up that has worked before. One failure is taken for bad luck, unless a fix acts
    /// on the server.
    fn start_known(
        &mut self,
        title: &str,
        fixes: &[Candidate],
        usual: Duration,
    ) -> Result<TimedStart, String> {
        let mut started = self.testbed.start(title, fixes, usual);
        if let Err(StartError::Failed(how)) = &started
            && fixes.iter().all(|fix| fix.change.effect == ServingEffect::None)
        {
            self.notes.push(format!("a start was repeated ({title}), as {how}"));
            started = self.testbed.start(title, fixes, usual);
        }
        match started {
            Ok(start) => Ok(start),
            Err(StartError::Stopped(why)) => Err(why),
            Err(StartError::Failed(how)) if fixes.is_empty() => {
                Err(format!("with no fix, a start failed twice: {how}"))
            }
            Err(StartError::Failed(how)) => {
                self.drop_the_kept(FixVerdict::Refused, &format!("in a later start {how}"));
                Err("a start with the kept fixes failed".into())
            }
        }
    }

    fn drop_the_kept(&mut self, verdict: FixVerdict, why: &str) {
        self.kept.clear();
        for judged in self.judged.iter_mut().filter(|judged| judged.verdict == FixVerdict::Kept) {
            judged.verdict = verdict;
            judged.reason += &format!(", but {why}");
        }
    }

    fn verdict(
        &self,
        fixes: &[Candidate],
        outcome: &TrialOutcome,
        turns: &Turns,
    ) -> (FixVerdict, String) {
        let conclusion = match outcome {
            TrialOutcome::Refused(how) => return (FixVerdict::Refused, how.clone()),
            TrialOutcome::Measured(conclusion) => *conclusion,
        };
        let together = if fixes.len() > 1 { " together" } else { "" };
        let (saves, how_many) = (turns.saves_seconds(), count(turns.count(), "turn"));
        let mut measured = format!("saved {saves:.2} s{together} in {how_many}");
        if turns.count() < FEWEST_TURNS {
            measured += ", which is few; raise --time for more";
        }
        if turns.with.iter().all(|start| start.missed_a_cache) {
            measured += "; a kept cache was filled again, so it did not fully hit";
        }
        let harm = guards::slower_requests(&turns.without, &turns.with)
            .or_else(|| guards::more_memory(&self.baseline, &turns.with));
        let price = fixes.iter().find_map(|fix| match &fix.change.effect {
            ServingEffect::Price(price) => Some(price),
            ServingEffect::None
            | ServingEffect::Unlikely
            | ServingEffect::OnLateLoads
            | ServingEffect::Possible => None,
        });
        match (conclusion, price, harm) {
            (Conclusion::NoGain, ..) => (FixVerdict::NoGain, measured),
            (Conclusion::Unclear, ..) => {
                (FixVerdict::NoGain, format!("{measured}; that may be noise"))
            }
            (Conclusion::Gain, Some(price), _) => {
                let [usual, now] = [&turns.without, &turns.with]
                    .map(|side| guards::request_seconds(side).unwrap_or(0.0) * 1e3);
                let requests = format!("--request took {now:.0} ms, against {usual:.0} ms");
                (FixVerdict::Refused, format!("{measured}, at a price: {price} ({requests})"))
            }
            (Conclusion::Gain, None, Some(harm)) => {
                (FixVerdict::Refused, format!("{measured}, but {harm}"))
            }
            (Conclusion::Gain, None, None) => (FixVerdict::Kept, measured),
        }
    }

    /// Trials that were picked for their gains overstate them, so the result is measured anew.
    fn confirm(&mut self) -> Result<(), String> {
        if self.kept.is_empty() || self.confirmation.count() > 0 {
            return Ok(());
        }
        let kept = self.kept.clone();
        let (before, after) = (usual_length(&self.baseline), usual_length(&self.current));
        for turn in 1..=CONFIRMING_TURNS {
            if turn > 1 && self.testbed.time_left() < (before + after).mul_f64(1.1) {
                break;
            }
            let with = self.start_known(&format!("result, turn {turn}, after"), &kept, after)?;
            let without = self.start_known(&format!("result, turn {turn}, before"), &[], before)?;
            self.confirmation.with.push(with);
            self.confirmation.without.push(without);
        }
        Ok(())
    }

    /// Drops the kept fixes unless, together, they gained and did no harm in the confirmation.
    fn check_the_confirmation(&mut self) {
        let Turns { without, with } = &self.confirmation;
        if self.confirmation.count() == 0 {
            return;
        }
        let usual = guards::usual_answers(self.baseline.iter().chain(without).chain([&self.first]));
        let harm = usual
            .and_then(|usual| guards::changed_answer(&usual, with))
            .or_else(|| guards::more_memory(without, with));
        // Each fix kept to the margin, and so few requests are too noisy to overrule that.
        self.notes
            .extend(guards::slower_requests(without, with).map(|how| format!("in all, {how}")));
        let [before, after] = [without, with].map(|side| median(&seconds(side)));
        if let Some(harm) = harm {
            self.drop_the_kept(FixVerdict::Refused, &format!("in fresh starts {harm}"));
        } else if before - after < least_gain(before) {
            self.drop_the_kept(FixVerdict::NoGain, "fresh starts showed no gain");
        }
    }

    fn findings(mut self) -> TuneFindings {
        self.judged.sort_by_key(|judged| judged.verdict);
        let usual = guards::usual_answers(self.baseline.iter().chain([&self.first]));
        if usual.is_some_and(|usual| usual.always_varies()) {
            self.notes.push(
                "no part of the answer to --request is always the same, so only its shape was checked"
                    .into(),
            );
        }
        let is_confirmed = !self.kept.is_empty() && self.confirmation.count() > 0;
        let saving = self.confirmation.saving().filter(|_| is_confirmed);
        let (before, after) = if is_confirmed {
            (self.confirmation.without, self.confirmation.with)
        } else if self.kept.is_empty() {
            (self.baseline.clone(), self.baseline)
        } else {
            (self.baseline, self.current)
        };
        let Self { judged: fixes, kept, notes, .. } = self;
        TuneFindings { fixes, kept, before, after, is_confirmed, saving, notes }
    }
}

fn usual_length(starts: &[TimedStart]) -> Duration {
    starts.iter().map(|start| start.took).sum::<Duration>() / starts.len().max(1) as u32
}
