//! The formulas, from one model's starts to its settings. `docs/autoscaling.md` explains them.

use std::time::Duration;

use serde::Serialize;

use super::evidence::{AdviceEvidence, Quantile, StartCounts};
use super::setting::Setting;
use super::workload::Workload;

/// With fewer starts, the next is the slowest yet more than one time in twenty.
const ENOUGH_STARTS: usize = 20;
const PROBE_PERIOD: u32 = 5;
/// Kills alone don't tell how much more time is needed, and too much only delays a hang's restart.
const ALLOWANCE_WITH_NO_SUCCESS: u32 = 600;

// The makers' defaults and limits, in seconds.
const DEFAULT_PROBE_ALLOWANCE: u32 = 30;
const DEFAULT_READINESS_PERIOD: f64 = 10.0;
const DEFAULT_PROGRESS_DEADLINE: u32 = 600;
const DEFAULT_SCALE_DOWN_WAIT: u32 = 300;
const LONGEST_SCALE_DOWN_WAIT: u32 = 3600;
const KNATIVE_REQUEST_TIMEOUT: f64 = 300.0;

/// The inputs that no start measures, and that flags give.
#[derive(Clone, Copy, Debug)]
pub(super) struct Assumptions {
    pub(super) before_container: Option<Duration>,
    pub(super) cost_ratio: f64,
}

impl Assumptions {
    pub(super) fn note(self, models: &[Advice]) -> Option<String> {
        let is_measured = models.iter().all(|advice| advice.knows_its_pods);
        let note = "The wait for a node and the image is taken as 0 s, so all but the probe may be \
                    too short. Measure it with `warmline pod`, or give it with --before-container.";
        (self.before_container.is_none() && !is_measured).then(|| note.into())
    }

    fn given_wait(self) -> Option<f64> {
        self.before_container.map(|wait| wait.as_secs_f64())
    }
}

/// A time, and how it was arrived at.
struct Estimate {
    seconds: f64,
    words: String,
    starts: usize,
}

impl Estimate {
    fn after(self, wait: Option<f64>) -> Self {
        let Some(wait) = wait else { return self };
        let words = format!("{} + {wait} s before the container", self.words);
        Self { seconds: self.seconds + wait, words, ..self }
    }
}

#[derive(Debug, Serialize)]
pub(super) struct Advice {
    pub(super) model: String,
    pub(super) starts: StartCounts,
    pub(super) notes: Vec<String>,
    /// `None` if no start says how long the model needs.
    pub(super) settings: Option<AdvisedSettings>,
    #[serde(skip)]
    pub(super) workload: Option<Workload>,
    #[serde(skip)]
    knows_its_pods: bool,
}

#[derive(Debug, Serialize)]
pub(super) struct AdvisedSettings {
    pub(super) probe_period_seconds: Setting,
    pub(super) probe_failure_threshold: Setting,
    pub(super) progress_deadline_seconds: Setting,
    pub(super) scale_down_window_seconds: Setting,
    pub(super) keda_cooldown_seconds: Setting,
    pub(super) knative_scale_down_delay_seconds: Setting,
    pub(super) knative_retention_seconds: Setting,
}

impl Advice {
    pub(super) fn new(model: String, evidence: AdviceEvidence, assumptions: Assumptions) -> Self {
        Self {
            model,
            starts: evidence.counts,
            notes: notes(&evidence, assumptions),
            settings: AdvisedSettings::new(&evidence, assumptions),
            knows_its_pods: evidence.has_pods || evidence.counts.unstarted > 0,
            workload: evidence.workload,
        }
    }
}

impl AdvisedSettings {
    fn new(evidence: &AdviceEvidence, assumptions: Assumptions) -> Option<Self> {
        let threshold = probe_failure_threshold(evidence)?;
        let allowed = f64::from(threshold.value) * f64::from(PROBE_PERIOD);
        let wait =
            assumptions.given_wait().into_iter().chain(evidence.longest_wait()).reduce(f64::max);
        let words = format!("the probe's {allowed} s");
        let Estimate { seconds: longest_start, words: why, starts } =
            Estimate { seconds: allowed, words, starts: threshold.starts }.after(wait);
        let deadline = Setting::new(
            longest_start + DEFAULT_READINESS_PERIOD,
            format!("{why} + {DEFAULT_READINESS_PERIOD} s for the readiness probe"),
            starts,
        );
        // KEDA must not scale to zero under a pod that is still starting.
        let outwait_a_start = Setting::new(longest_start, why, starts);
        let break_even = break_even(evidence, assumptions)?;
        let cooldown = std::cmp::max_by_key(outwait_a_start, break_even.clone(), |it| it.value);
        let retention = Setting::new(
            break_even.value.saturating_sub(LONGEST_SCALE_DOWN_WAIT).into(),
            "Knative waits for this after the delay, so it is only what the delay's limit cut off"
                .into(),
            0,
        );

        Some(Self {
            probe_period_seconds: Setting::new(
                PROBE_PERIOD.into(),
                "a short period notices a ready server soon".into(),
                0,
            ),
            probe_failure_threshold: threshold,
            progress_deadline_seconds: deadline.at_least(DEFAULT_PROGRESS_DEADLINE, "the default"),
            scale_down_window_seconds: (break_even.clone())
                .at_least(DEFAULT_SCALE_DOWN_WAIT, "the default")
                .at_most(LONGEST_SCALE_DOWN_WAIT, "Kubernetes' limit"),
            keda_cooldown_seconds: cooldown.at_least(DEFAULT_SCALE_DOWN_WAIT, "the default"),
            knative_scale_down_delay_seconds: break_even
                .at_most(LONGEST_SCALE_DOWN_WAIT, "Knative's limit"),
            knative_retention_seconds: retention
                .at_most(LONGEST_SCALE_DOWN_WAIT, "Knative's limit"),
        })
    }
}

fn probe_failure_threshold(evidence: &AdviceEvidence) -> Option<Setting> {
    let margin = if evidence.typical_count() < ENOUGH_STARTS { 2.0 } else { 1.5 };
    let needs = [
        evidence.slowest_ok().map(|time| (margin, time, "the slowest start")),
        evidence.longest_killed().map(|time| (1.5, time, "the longest killed start")),
    ];
    let (margin, time, which) =
        needs.into_iter().flatten().max_by(|a, b| (a.0 * a.1).total_cmp(&(b.0 * b.1)))?;
    let StartCounts { ok, killed, .. } = evidence.counts;
    let threshold = Setting::new(
        margin * time / f64::from(PROBE_PERIOD),
        format!("allows {margin} × {which}, {time} s"),
        ok + killed,
    );
    if ok == 0 {
        let reason = "allow ten minutes, until a start has succeeded";
        return Some(threshold.at_least(ALLOWANCE_WITH_NO_SUCCESS / PROBE_PERIOD, reason));
    }
    // The first probe comes at once, so a threshold of 1 would kill the quickest of servers.
    Some(threshold.at_least(DEFAULT_PROBE_ALLOWANCE / PROBE_PERIOD, "allow the default 30 s"))
}

/// How long an idle replica must idle to cost as much as waiting for a new one.
fn break_even(evidence: &AdviceEvidence, assumptions: Assumptions) -> Option<Setting> {
    let (scale_up_time, ratio) = (scale_up_time(evidence, assumptions)?, assumptions.cost_ratio);
    let reason = format!("{ratio} × the time to get a replica back: {}", scale_up_time.words);
    Some(Setting::new(ratio * scale_up_time.seconds, reason, scale_up_time.starts))
}

/// The p95 from a pod's creation to its readiness.
fn scale_up_time(evidence: &AdviceEvidence, assumptions: Assumptions) -> Option<Estimate> {
    let given = assumptions.given_wait();
    if let Some(Quantile { seconds, starts }) = evidence.p95_with_waits(given.unwrap_or(0.0)) {
        let words = format!("p95 {seconds} s, with the wait before the container");
        return Some(Estimate { seconds, words, starts });
    }
    let Quantile { seconds, starts } = evidence.p95()?;
    Some(Estimate { seconds, words: format!("p95 {seconds} s"), starts }.after(given))
}

fn notes(evidence: &AdviceEvidence, assumptions: Assumptions) -> Vec<String> {
    let StartCounts {
        ok,
        cold,
        killed,
        untimed,
        doubtful,
        reloads,
        unstarted,
        lower_bounds,
        batch,
        ..
    } = evidence.counts;
    let typical = evidence.typical_count();
    let mut notes = Vec::new();
    match (ok, killed) {
        (0, 0) => notes.push("No advice: no start says how long this model needs.".into()),
        (0, _) => notes.push("No start succeeded, so every value is a lower bound.".into()),
        _ if typical < ENOUGH_STARTS => notes.push(format!(
            "Too few {}starts: with {typical} of the {ENOUGH_STARTS} wanted, the next has a 1 in {} \
             chance of being slower than all. The probe's margin is wider for that.",
            if cold > 0 { "cold " } else { "" },
            typical + 1,
        )),
        _ => {}
    }
    if ok > 0 && cold == 0 {
        notes.push(
            "No start is known to have missed the cache. One on a new node may be slower.".into(),
        );
    }
    if evidence.longest_killed() > evidence.slowest_ok() {
        notes.push(
            "A start was killed after running longer than any that succeeded. It counts as a lower \
             bound; if it had hung, more time won't help."
                .into(),
        );
    }
    if untimed > 0 {
        notes.push(
            "Starts without times are left out. `kubectl logs --timestamps` adds them.".into(),
        );
    }
    for (count, what) in [
        (doubtful, "Doubtful starts are left out; `warmline report` and `warmline pod` say why."),
        (reloads, "Reloads and wake-ups are left out, as no probe waits for them."),
        (
            lower_bounds,
            "Starts that hung, are still going or have a cut log are left out, as their time is only a lower bound.",
        ),
        (batch, "Batch pods that loaded no model are left out."),
        (unstarted, "Pods whose server never started are left out."),
    ] {
        if count > 0 {
            notes.push(what.into());
        }
    }
    let scale_up_time = scale_up_time(evidence, assumptions).map(|time| time.seconds);
    if scale_up_time > Some(KNATIVE_REQUEST_TIMEOUT) {
        notes.push(format!(
            "A request that waits for a start would outlast Knative's default timeout of \
             {KNATIVE_REQUEST_TIMEOUT} s. Do not scale to zero: keep min-scale at 1 or more."
        ));
    }
    notes
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;
    use warmline::__private::timeline::Outcome;

    use super::super::start::MeasuredStart;
    use super::*;

    fn advise(starts: Vec<MeasuredStart>, before_container: u64) -> Advice {
        let before_container = Some(Duration::from_secs(before_container));
        Advice::new(
            "m".into(),
            AdviceEvidence::of(starts),
            Assumptions { before_container, cost_ratio: 2.0 },
        )
    }

    fn values(starts: Vec<MeasuredStart>, before_container: u64) -> [u32; 5] {
        let settings = advise(starts, before_container).settings.unwrap();
        [
            settings.probe_failure_threshold,
            settings.progress_deadline_seconds,
            settings.scale_down_window_seconds,
            settings.keda_cooldown_seconds,
            settings.knative_scale_down_delay_seconds,
        ]
        .map(|setting| setting.value)
    }

    fn cold(times: &[f64]) -> Vec<MeasuredStart> {
        times.iter().map(|&time| MeasuredStart::of(Outcome::Ok, "miss", time)).collect()
    }

    #[test]
    fn the_twentieth_cold_start_narrows_the_margin_and_ends_the_warning() {
        assert_eq!(values(cold(&[100.0; 19]), 0)[0], 40);
        assert_eq!(values(cold(&[100.0; 20]), 0)[0], 30);
        assert_eq!(advise(cold(&[100.0; 20]), 0).notes, [""; 0]);
    }

    #[test]
    fn a_quick_model_keeps_the_defaults_and_a_slow_one_meets_the_limits() {
        assert_eq!(values(cold(&[0.4]), 0), [6, 600, 300, 300, 1]);
        assert_eq!(values(cold(&[2000.0]), 100), [800, 4110, 3600, 4200, 3600]);
    }

    #[test]
    fn knative_s_two_waits_add_up_to_the_break_even() {
        for (time, delay, retention) in [(100.0, 200, 0), (2000.0, 3600, 400)] {
            let settings = advise(cold(&[time]), 0).settings.unwrap();
            assert_eq!(settings.knative_scale_down_delay_seconds.value, delay);
            assert_eq!(settings.knative_retention_seconds.value, retention);
        }
    }

    #[test]
    fn starts_that_were_all_killed_still_give_a_longer_probe() {
        let killed = vec![MeasuredStart::of(Outcome::Cancelled, "unknown", 600.0)];
        assert_eq!(values(killed.clone(), 0), [180, 910, 1200, 1200, 1200]);
        assert!(advise(killed, 0).notes[0].contains("lower bound"));
    }

    fn start() -> impl Strategy<Value = MeasuredStart> {
        let outcomes = vec![Outcome::Ok, Outcome::Cancelled, Outcome::Incomplete];
        let (outcome, cache) = (prop::sample::select(outcomes), "hit|miss|unknown");
        (outcome, cache, prop_oneof![0.0..40.0, 0.0..5000.0])
            .prop_map(|(outcome, cache, time)| MeasuredStart::of(outcome, &cache, time))
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(7), ..ProptestConfig::default() })]

        #[test]
        fn no_start_that_was_seen_would_be_cut_short(
            starts in prop::collection::vec(start(), 1..60),
            wait in 0..2000_u32,
        ) {
            let [threshold, deadline, window, cooldown, delay] = values(starts.clone(), wait.into());
            let last_probe = f64::from((threshold - 1) * PROBE_PERIOD);
            prop_assert!(starts.iter().all(|start| start.seconds < Some(last_probe)));
            prop_assert!(deadline.min(cooldown) >= wait + threshold * PROBE_PERIOD);
            prop_assert!(window.max(delay) <= 3600);
        }

        #[test]
        fn one_more_killed_start_lowers_nothing_below_what_successes_ask(
            times in prop::collection::vec(0.0..5000.0, 1..30),
            killed_after in 0.0..5000.0,
        ) {
            let killed = vec![MeasuredStart::of(Outcome::Cancelled, "miss", killed_after)];
            let (without, with) = (values(cold(&times), 0), values([cold(&times), killed].concat(), 0));
            prop_assert!(without.iter().zip(with).all(|(without, with)| *without <= with));
        }
    }
}
