//! Tables of observations and verdicts. Times are in seconds.

use std::time::Duration;

use warmline::__private::timeline::{Ending, Outcome};

use super::Observation::{self, *};
use super::{Facts, FailedPhase, Gate, Lifecycle, LogMode, OpenWork, ReadySignal, Retries};

fn time(seconds: f64) -> Duration {
    Duration::from_secs_f64(seconds)
}

fn error(reason: &str) -> Ending {
    Ending::because(Outcome::Error, reason)
}

fn ready_line(unfinished: Option<&str>) -> Observation {
    ReadyLine { unfinished: unfinished.map(Into::into), is_announced: true }
}

fn serving(last_marker: f64, unfinished: Option<&str>) -> Observation {
    Serving { unfinished: unfinished.map(Into::into), last_marker: time(last_marker) }
}

fn cut() -> Observation {
    CutOff("the log stops".into())
}

/// The verdict as `outcome time`, then any marks and the reason, or else `open`.
fn verdict(facts: Facts<'_>, observations: Vec<(f64, Observation)>) -> String {
    let step = |state: Lifecycle, (at, observation)| state.on(observation, &facts, time(at));
    let Lifecycle::Over(verdict) = observations.into_iter().fold(Lifecycle::Loading, step) else {
        return "open".into();
    };
    let mut words = format!("{:?} {}", verdict.ending.outcome, verdict.at.as_secs_f64());
    words.extend(verdict.missed_ready.then_some(" at least"));
    words.extend(verdict.doubt.map(|_| " doubtful"));
    words.extend(verdict.ending.reason.map(|reason| format!(": {reason}")));
    words
}

#[track_caller]
fn check<const N: usize>(facts: Facts<'_>, table: [(Vec<(f64, Observation)>, &str); N]) {
    for (observations, expected) in table {
        assert_eq!(verdict(facts, observations.clone()), expected, "{observations:?}");
    }
}

fn live() -> Facts<'static> {
    Facts { pace: LogMode::Live, ..Facts::default() }
}

fn probed_at(at: f64) -> Facts<'static> {
    Facts {
        ready_signal: ReadySignal::Gate,
        gate: Gate::Passed { at: time(at) },
        is_server_up: true,
        ..live()
    }
}

#[test]
fn a_stated_end_beats_an_inferred_one() {
    let unannounced = || ReadyLine { unfinished: None, is_announced: false };
    let early = || ready_line(Some("load"));
    for facts in [Facts::default(), live()] {
        check(
            facts,
            [
                (vec![(9.0, ready_line(None)), (9.0, Tick)], "Ok 9"),
                (vec![(45.0, serving(44.0, None)), (50.0, Tick)], "open"),
                (
                    vec![(45.0, serving(44.0, None)), (50.0, ready_line(None)), (50.0, Tick)],
                    "Ok 50",
                ),
                (vec![(45.0, serving(44.0, None)), (9000.0, Tick)], "Ok 44 at least"),
                (vec![(5.0, early()), (9.0, StepEnded), (20.0, Ready), (20.0, Tick)], "Ok 20"),
                (vec![(5.0, early()), (6.0, serving(5.0, None)), (9.0, cut())], "Ok 5 doubtful"),
                (vec![(5.0, unannounced()), (70.0, Tick)], "Ok 5"),
                (vec![(5.0, unannounced()), (7.0, StepBegan), (70.0, Tick)], "open"),
            ],
        );
    }
}

#[test]
fn a_saved_log_is_read_on_where_a_live_run_must_answer() {
    let sidecar = || vec![(5.0, ready_line(Some("load"))), (100.0, Tick)];
    check(Facts::default(), [(sidecar(), "open")]);
    check(live(), [(sidecar(), "Ok 5 doubtful")]);
}

#[test]
fn a_ready_line_can_be_taken_back_for_a_moment() {
    let taken = || GaveUp(error("bind"));
    check(
        Facts { can_retract: true, ..live() },
        [
            (vec![(9.0, Ready), (9.0, Tick), (9.0, taken())], "Error 9: bind"),
            (vec![(9.0, Ready), (12.0, Tick), (12.0, taken())], "Ok 9"),
            (vec![(9.0, Ready), (9.1, Exited(error("status 1")))], "Ok 9"),
        ],
    );
}

#[test]
fn a_failure_stands_unless_the_load_gets_further() {
    let failed = |reason| Failed(error(reason));
    let stopped = || Failed(Ending::because(Outcome::Cancelled, "Ctrl-C"));
    check(
        Facts::default(),
        [
            (vec![(9.0, cut())], "Incomplete 9: the log stops"),
            (vec![(3.0, failed("a")), (4.0, failed("b")), (99.0, cut())], "Error 4: a"),
            (vec![(3.0, failed("a")), (4.0, stopped()), (9.0, cut())], "Cancelled 4: Ctrl-C"),
            (
                vec![(3.0, failed("a")), (4.0, StepEnded), (9.0, cut())],
                "Incomplete 9: the log stops",
            ),
            (vec![(3.0, failed("a")), (4.0, Ready), (9.0, cut())], "Ok 4"),
            (vec![(3.0, serving(2.0, None)), (9.0, failed("a")), (9.0, cut())], "Error 9: a"),
            (
                vec![(3.0, serving(2.0, None)), (900.0, failed("a")), (900.0, cut())],
                "Error 900 doubtful: a",
            ),
            (
                vec![(3.0, serving(2.0, None)), (9000.0, failed("a")), (9000.0, cut())],
                "Ok 2 at least",
            ),
            (
                vec![(3.0, serving(2.0, None)), (90.0, Exited(error("status 1")))],
                "Error 90 doubtful: status 1",
            ),
            (
                vec![(3.0, ready_line(Some("load"))), (9.0, failed("a")), (9.0, cut())],
                "Error 9 doubtful: a",
            ),
        ],
    );
}

#[test]
fn the_probe_ends_a_start_unless_work_is_under_way() {
    let during = |work| Facts { work, ..probed_at(5.0) };
    let at = |now| vec![(now, Tick)];
    check(probed_at(5.0), [(at(5.0), "open"), (at(6.0), "Ok 5")]);
    check(during(OpenWork::Model), [(at(9000.0), "open")]);
    check(during(OpenWork::ClientPhase("download")), [(at(9000.0), "open")]);
    check(
        during(OpenWork::PrintedPhase("download")),
        [(at(14.0), "open"), (at(15.0), "Ok 5 doubtful")],
    );
    check(during(OpenWork::Step("load")), [(at(64.0), "open"), (at(65.0), "Ok 5 doubtful")]);
    let goes_on = Facts { last_step: time(8.0), ..probed_at(5.0) };
    check(goes_on, [(at(8.5), "open"), (at(9.0), "Ok 8")]);
}

#[test]
fn with_a_probe_the_servers_word_is_not_enough() {
    let said = |then| vec![(3.0, Ready), (20.0, then)];
    let probing = Facts { gate: Gate::Probing, ..probed_at(0.0) };
    let exited = "Error 20: exited before the probe succeeded";
    check(probing, [(said(Tick), "open"), (said(Exited(Outcome::Ok.into())), exited)]);
    check(Facts { gate: Gate::AnsweredByAnother, ..probing }, [(said(Tick), "Ok 3 doubtful")]);
}

#[test]
fn a_failed_phase_outvotes_the_probe_if_the_model_needs_it() {
    for (is_essential, expected) in [(true, "Error 4: no GPU"), (false, "Ok 5 doubtful")] {
        let failed = FailedPhase { phase: "p".into(), ending: error("no GPU"), is_essential };
        let facts = Facts { failed_phase: Some(&failed), last_step: time(4.0), ..probed_at(5.0) };
        check(facts, [(vec![(8.0, Tick)], "open"), (vec![(9.0, Tick)], expected)]);
    }
}

#[test]
fn a_worker_that_keeps_failing_fails_a_live_load() {
    let tries = |failures, is_trying| Facts {
        retries: Retries { failures, is_trying },
        work: OpenWork::Model,
        ..probed_at(1.0)
    };
    let until = |now, then| vec![(3.0, Failed(error("no x"))), (now, then)];
    check(tries(1, true), [(until(99.0, Tick), "open")]);
    check(tries(1, false), [(until(7.0, Tick), "open"), (until(8.0, Tick), "Error 3: no x")]);
    check(tries(3, true), [(until(3.0, Tick), "Error 3: no x")]);
    check(tries(1, true), [(until(4.0, Exited(Outcome::Cancelled.into())), "Error 4: no x")]);
    check(Facts { pace: LogMode::Saved, ..tries(3, true) }, [(until(99.0, Tick), "open")]);
}

#[test]
fn a_reload_ends_with_its_last_phase() {
    let reload = |ready_signal| Facts { ready_signal, last_step: time(2.0), ..live() };
    let at = |now, observation| vec![(now, observation)];
    check(
        reload(ReadySignal::LastPhase),
        [
            (at(2.5, Tick), "open"),
            (at(3.0, Tick), "Ok 2"),
            (at(2.5, OtherWorkBegan), "Ok 2"),
            (at(2.5, Unloaded), "Ok 2"),
            (at(2.5, Exited(error("status 1"))), "Ok 2"),
            (at(2.5, WorkersLeft(error("gone"))), "Error 2.5: gone"),
        ],
    );
    check(
        reload(ReadySignal::WordOrLastPhase),
        [
            (at(11.0, Tick), "open"),
            (at(12.0, Tick), "Ok 2"),
            (at(3.0, Unloaded), "Cancelled 3: unloaded before it was ready"),
        ],
    );
}

#[test]
fn without_a_probe_the_exit_decides() {
    let exit = |ending| vec![(9.0, Exited(ending))];
    let quiet_exit = Ending::because(Outcome::Ok, "ValueError: survived");
    check(live(), [(exit(quiet_exit), "Ok 9"), (exit(error("status 3")), "Error 9: status 3")]);
    let lost = ["process 7 ended in download".to_owned()];
    let facts = Facts { lost_phases: &lost, ..live() };
    check(facts, [(exit(Outcome::Ok.into()), "Error 9: process 7 ended in download")]);
}
