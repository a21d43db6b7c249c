//! The same lines at the same times, read from a saved log and watched live, give the same loads.

use std::collections::BTreeMap;
use std::sync::LazyLock;
use std::time::Duration;

use proptest::prelude::*;
use proptest::sample::{Index, select};
use proptest::test_runner::RngSeed;
use warmline::__private::timeline::{Event, MISSED_MARKER, Part};

use crate::judge::{Judge, LoadId, Update};
use crate::logs::clock::Calendar;
use crate::logs::envelope::{self, Line, Time};
use crate::logs::live_log::LiveLog;
use crate::profile::Candidates;

macro_rules! logs {
    ($($file:literal),*) => { &[$(include_str!(concat!("../../../tests/logs/", $file, ".log"))),*] };
}

const LOGS: &[&str] = logs![
    "samples/vllm",
    "samples/sglang",
    "samples/tgi",
    "samples/triton",
    "samples/torchserve",
    "samples/ollama",
    "samples/llama.cpp",
    "faults/logs/vllm-wake-up",
    "faults/logs/vllm-port-taken",
    "faults/logs/vllm-wrapper-as-cause",
    "faults/logs/vllm-headless-node",
    "faults/logs/sglang-own-warmup-request",
    "faults/logs/tei-download-timeouts"
];

const FOREIGN: &[&str] = &[
    "INFO:     Application startup complete.",
    "INFO:     10.0.0.1:5000 - \"GET /health HTTP/1.1\" 200 OK",
    "ConnectionError: the metrics agent is not there yet",
];

const TICK: Duration = Duration::from_millis(200);

#[derive(Debug, Default, PartialEq)]
struct LoadStory {
    /// Its start, events and end.
    story: Vec<String>,
    is_marked: bool,
}

/// The lines of a log that is cut at `cut`, with foreign lines put in, and each line's time.
fn timed(
    log: &'static str,
    cut: Option<Index>,
    foreign: &[(Index, &'static str)],
    gaps: &[u64],
) -> Vec<(Duration, &'static str)> {
    let mut lines = Vec::from_iter(log.lines());
    if let Some(cut) = cut {
        lines.truncate(1 + cut.index(lines.len()));
    }
    for (place, line) in foreign {
        lines.insert(1 + place.index(lines.len()), line);
    }
    // The first gap leaves room for any length that a line states.
    let gaps = [600_000].iter().chain(gaps.iter().cycle());
    let times = gaps.scan(Duration::ZERO, |now, &gap| {
        Some(std::mem::replace(now, *now + Duration::from_millis(gap)))
    });
    times.zip(lines).collect()
}

fn loads(mut judge: Judge, is_live: bool, lines: &[(Duration, &str)]) -> Vec<LoadStory> {
    static BUILT_IN: LazyLock<Candidates> = LazyLock::new(|| Candidates::new(None).unwrap());
    let mut live_log = LiveLog::new(Calendar::of_process());
    let (first_line, mut ticked) = (Duration::from_secs(1_800_000_000), Duration::ZERO);
    for &(at, text) in lines {
        while is_live && ticked + TICK < at {
            ticked += TICK;
            judge.tick(ticked);
        }
        let written = (first_line + at).as_nanos().to_string();
        let time = if is_live { Time::Seen(at) } else { Time::Written(written.as_bytes()) };
        // A store's time is on the record around a line, and so beats any in the line.
        envelope::open(Line { text: text.as_bytes(), ..Line::default() }, &mut |line| {
            live_log.read(&Line { time: Some(time), ..line }, &BUILT_IN, &mut judge);
        });
    }
    live_log.finish(&mut judge);

    let mut loads = BTreeMap::<LoadId, LoadStory>::new();
    let zero = if is_live { Duration::ZERO } else { first_line };
    for update in judge.updates() {
        let (id, words) = match update {
            Update::Began { load, start, has_boot } => {
                (load, format!("{:?} {has_boot}", start.saturating_sub(zero)))
            }
            Update::Ended { load, at, ending, .. } => (load, format!("{at:?} {ending:?}")),
            Update::Event { load, event } => {
                let is_a_bound = matches!(&event, Event::Annotate { part: Part::Load, attributes } if attributes.text(MISSED_MARKER).is_some());
                loads.entry(load).or_default().is_marked |=
                    is_a_bound || matches!(event, Event::Doubt(_));
                (load, format!("{event:?}"))
            }
            Update::Details { load, part, details } => (load, format!("{part:?} {details:?}")),
            Update::Unloaded { .. } => continue,
        };
        loads.entry(id).or_default().story.push(words);
    }
    loads.into_values().collect()
}

fn foreign_lines() -> impl Strategy<Value = Vec<(Index, &'static str)>> {
    prop::collection::vec((any::<Index>(), select(FOREIGN)), 0..3)
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 200, failure_persistence: None, ..Default::default() })]

    #[test]
    fn the_loads_are_the_same(
        log in select(LOGS),
        cut in any::<Option<Index>>(),
        foreign in foreign_lines(),
        gaps in prop::collection::vec(1..90u64, 1..20),
    ) {
        let lines = timed(log, cut, &foreign, &gaps);
        let saved = loads(Judge::default(), false, &lines);
        let live = loads(Judge::live(false), true, &lines);
        prop_assert_eq!(saved.len(), live.len());
        for (saved, live) in saved.iter().zip(&live) {
            let difference = saved.story.iter().zip(&live.story).find(|(one, other)| one != other);
            prop_assert!(saved == live, "{:#?}\n{:?}", difference, lines);
        }
    }

    /// A live run can't wait for ever to see whether a sign of being ready was right.
    #[test]
    fn after_long_silences_a_live_start_is_the_same_or_marked(
        log in select(&LOGS[..3]),
        foreign in foreign_lines(),
        gaps in prop::collection::vec(1..200_000u64, 1..20),
    ) {
        let lines = timed(log, None, &foreign, &gaps);
        let [saved, live] = [loads(Judge::default(), false, &lines), loads(Judge::live(false), true, &lines)];
        prop_assert!(live[0].is_marked || live[0] == saved[0], "{:#?}\n{:#?}\n{:#?}", lines, saved, live);
    }
}
