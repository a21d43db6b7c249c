//! The hook's lines as a load, with no process behind them.

use std::time::{Duration, Instant, SystemTime};

use warmline::__private::timeline::{Event, LOAD_SPAN, Outcome, Part, Span, Timeline};

use super::{HookPlacement, LoadToExplain, StepRecord, describe, tree};

const LENGTH: Duration = Duration::from_secs(10);

pub(crate) fn load_of_lines(lines: &[u8]) -> Timeline {
    let mut record = StepRecord::new();
    for line in lines.split(|&byte| byte == b'\n') {
        serde_json::from_slice(line).ok().and_then(|line| record.add(line));
    }
    let end = Instant::now() + LENGTH / 2;
    let start = end - LENGTH;
    let root = Span::new(1, LOAD_SPAN, Duration::ZERO);
    let mut timeline = Timeline::new("server".to_owned(), 1, SystemTime::now(), root);
    timeline.begin_boot(2, Duration::ZERO, Duration::ZERO);
    let ending = Outcome::Ok.into();
    let load = LoadToExplain {
        timeline: &timeline,
        during: start..end,
        ending: &ending,
        marked: &[],
        is_named: false,
        others_are_open: false,
    };
    let steps = tree::nest(record.until(end), &record);
    let steps = steps.into_iter().filter_map(|step| step.after(start)).collect();
    let steps = tree::finish(steps, &record, LENGTH, &[]);
    let events = describe(steps, &load, HookPlacement::new(&load, &record));
    for event in events.into_iter().chain([Event::end(Part::Load, end, ending)]) {
        let _ = timeline.apply(event.map_times(|at| at.duration_since(start)));
    }
    timeline
}
