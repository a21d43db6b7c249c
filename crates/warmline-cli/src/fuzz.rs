//! The command's parsers, as the fuzzers in `fuzz/` and the property tests below call them.

use std::sync::{Arc, LazyLock, Mutex};
use std::time::Duration;

use warmline::__private::inputs::Inputs;
use warmline::__private::render::{page, waterfall};
use warmline::__private::report::{Load, Report};
use warmline::__private::timeline::Outcome;
use warmline::testing::Recorder;

use crate::diff::{DiffDetail, DiffFormat, Results};
use crate::logs;
use crate::profile::{Candidates, Profile};
use crate::supervisor::TagReader;
use crate::supervisor::loads::Loads;

/// A server's log, with any wrapper or encoding.
pub fn log(bytes: &[u8]) {
    static BUILT_IN: LazyLock<Candidates> = LazyLock::new(|| Candidates::new(None).unwrap());
    read(bytes, &BUILT_IN);
}

/// A profile, which then reads its own text, as that holds the words of its markers.
pub fn profile(bytes: &[u8]) {
    let (profile, problems) = Profile::parse(bytes);
    assert_eq!(profile.is_some(), problems.is_empty());
    if let Some(profile) = profile {
        read(bytes, &Candidates::Chosen(Arc::new(profile)));
    }
}

/// `[PHASE]` and `[METRICS]` lines, from two workers by turns.
pub fn lines(bytes: &[u8]) {
    let recorder = Recorder::auto_detecting().unwrap();
    let inputs = Inputs::current().unwrap();
    let loads = Arc::new(Mutex::new(Loads::new(inputs.clone(), None, "server".into(), false)));
    let mut workers = [0, 1].map(|sender| TagReader::new(&inputs, &loads, sender, true));
    for (nth, line) in bytes.split(|&byte| byte == b'\n').enumerate() {
        workers[nth % 2].line(line);
    }
    drop(workers);
    loads.lock().unwrap().child_ended(&Outcome::Ok.into());
    assert!(!inputs.tracker.is_loading());
    assert!(!recorder.scrape().contains("model_load_elapsed_seconds{"));
    show(&Report::of_snapshot(&inputs.tracker.snapshot()));
}

/// What the Python hook writes.
pub fn hook(bytes: &[u8]) {
    show(&Report::of(vec![Load::new(&crate::python::fuzz::load_of_lines(bytes), Duration::ZERO)]));
}

/// A pod and its events, as the Kubernetes API gives them.
pub fn pod(bytes: &[u8]) {
    show(&Report::of(crate::pod::fuzz::load_of_objects(bytes).into_iter().collect()));
}

/// The file of a `bench` with two commands, which is then compared under a budget.
pub fn bench(bytes: &[u8]) {
    let Ok(report) = Report::from_json(&String::from_utf8_lossy(bytes)) else { return };
    let results = Results::of_bench(&report.loads, "10%".parse().ok());
    let render = |format| results.render(format, DiffDetail::Everything(&report));
    Report::from_json(&render(DiffFormat::Json)).expect("its JSON is a report too");
    for text in [render(DiffFormat::Text), render(DiffFormat::Markdown)] {
        assert!(!text.contains(|c: char| c.is_control() && c != '\n'), "{text:?}");
    }
    assert!(!render(DiffFormat::Html).contains("<script"));
}

fn read(bytes: &[u8], candidates: &Candidates) {
    let Ok(reading) = logs::decoded(bytes).and_then(|text| logs::read(text, candidates)) else {
        return;
    };
    show(&Report::of(reading.loads));
}

fn show(report: &Report) {
    let stored = Report::from_json(&report.to_json());
    for load in stored.expect("a report that we wrote opens").loads {
        let load = load.to_timeline();
        let drawn = waterfall(&load, Duration::ZERO);
        assert!(!drawn.contains(|c: char| c.is_control() && c != '\n'), "{drawn:?}");
        assert!(!page(&[(load.into(), Duration::ZERO)]).contains("<script"));
    }
}

#[cfg(test)]
mod tests {
    use end_to_end::on_damaged_seeds;

    #[test]
    fn damaged_logs_give_reports_that_open() {
        on_damaged_seeds("log", 1000, super::log);
    }

    #[test]
    fn damaged_lines_leave_no_load_open() {
        on_damaged_seeds("lines", 300, super::lines);
    }

    #[test]
    fn damaged_hook_lines_and_pods_give_reports_that_open() {
        on_damaged_seeds("hook", 1000, super::hook);
        on_damaged_seeds("pod", 1000, super::pod);
    }

    #[test]
    fn damaged_benchmarks_are_refused_or_compared() {
        on_damaged_seeds("bench", 500, super::bench);
    }

    #[test]
    fn damaged_profiles_work_or_say_why_not() {
        on_damaged_seeds("profile", 200, super::profile);
    }
}
