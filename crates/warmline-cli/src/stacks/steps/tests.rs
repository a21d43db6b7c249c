use std::time::SystemTime;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use warmline::__private::timeline::{LOAD_SPAN, Span};

use super::*;
use crate::stacks::record::tests::{process, thread};
use crate::stacks::sample::{ProcessSample, Wait};

const TICK: Duration = Duration::from_millis(100);

/// A load of 10 s with these steps of process 1, and with what ten samples a second add to it.
fn load(told: &[(&str, Range<u32>)], tree: impl Fn(u32) -> Vec<ProcessSample>) -> Timeline {
    let (mut record, zero) = (SampleHistory::default(), Instant::now());
    record.add(zero, &tree(0), false);
    for tick in 0..100 {
        record.add(zero + TICK * tick + TICK / 2, &tree(tick), false);
    }
    load_of(&record, zero, told)
}

fn load_of(record: &SampleHistory, zero: Instant, told: &[(&str, Range<u32>)]) -> Timeline {
    let root = Span::new(1, LOAD_SPAN, Duration::ZERO);
    let mut load = Timeline::new("m".into(), 1, SystemTime::UNIX_EPOCH, root);
    for (name, ticks) in told {
        let is_around =
            |span: &&Span| span.start < TICK * ticks.start && span.end >= Some(TICK * ticks.end);
        let parent =
            load.spans().iter().rfind(is_around).map_or(Part::Load, |it| Part::Span(it.id));
        let (span, mut attributes) = (new_span_id(), Attributes::default());
        attributes.set(PROCESS_PID, Attribute::Integer(1));
        let (name, phase, at) = (name.to_string(), "told".into(), TICK * ticks.start);
        load.apply(Event::Begin { span, parent, name, phase, at, attributes }).unwrap();
        load.apply(Event::end(Part::Span(span), TICK * ticks.end, Outcome::Ok.into())).unwrap();
    }
    for event in events(record, &load, &(zero..zero + TICK * 100), None, Some(&Outcome::Ok.into()))
    {
        load.apply(event.map_times(|at| at - zero)).unwrap();
    }
    load.apply(Event::end(Part::Load, TICK * 100, Outcome::Ok.into())).unwrap();
    load
}

/// Each sampled step, below those around it, with its length in samples.
fn outline(load: &Timeline) -> Vec<String> {
    let sampled = load.spans().iter().enumerate().filter(|(_, span)| span.is_sampled());
    let line = |(index, span): (usize, &Span)| {
        let indent = "  ".repeat(load.ancestors(index).count() - 1);
        format!("{indent}{} {:.0}", span.name, span.length(Duration::ZERO).div_duration_f64(TICK))
    };
    sampled.map(line).collect()
}

#[test]
fn calls_are_named_with_the_helper_that_they_share_and_the_rest_by_its_line() {
    let load = load(&[], |tick| {
        let inner = match tick {
            0..30 => ":3, lib.py:read, lib.py:spin",
            // One torn sample.
            50 => ":4",
            30..80 => ":4, lib.py:warm, lib.py:spin",
            _ => ":5",
        };
        vec![process(1, &format!("app.py:<module>{inner}"), Wait::Running)]
    });
    assert_eq!(
        outline(&load),
        ["read 30", "  spin 30", "warm 50", "  spin 50", "app.py, line 5 20"]
    );
    assert_eq!(load.unexplained(Duration::ZERO).length(), Duration::ZERO);
}

#[test]
fn a_step_that_says_enough_is_left_alone_and_an_import_that_works_is_opened() {
    const IMPORTLIB: &str = "<frozen importlib._bootstrap>:_find_and_load";
    let importing = format!("main.py:<module>, {IMPORTLIB}");
    let load =
        load(&[("download", 0..20), ("import torch", 20..50), ("import app", 50..100)], |tick| {
            let frames = match tick {
                0..20 => "main.py:<module>, main.py:fetch".into(),
                20..50 => format!(
                    "{importing}, /site-packages/torch/m{}.py:<module>, {IMPORTLIB}",
                    tick / 5
                ),
                _ => format!("{importing}, app.py:<module>, app.py:warm_up"),
            };
            vec![process(1, &frames, Wait::Running)]
        });
    assert_eq!(outline(&load), ["  warm_up 50"]);
}

#[test]
fn a_sample_from_outside_a_call_names_nothing_inside_it() {
    let (mut record, zero) = (SampleHistory::default(), Instant::now());
    // Each reaches half way to the next, so the first and the last reach 0.3 s into the call.
    for second in 0..10 {
        let inner = if (2..8).contains(&second) { ":2, lib.py:load, lib.py:read" } else { ":1" };
        let tree = [process(1, &format!("app.py:<module>{inner}"), Wait::Running)];
        record.add(zero + TICK * 10 * second, &tree, false);
    }
    let load = load_of(&record, zero, &[("load model", 12..78)]);
    let inside = outline(&load).into_iter().filter(|line| line.starts_with(' '));
    assert_eq!(Vec::from_iter(inside), ["  load 66", "    read 66"]);
}

#[test]
fn a_sliver_of_a_call_is_not_named_after_its_caller() {
    let load = load(&[("download", 20..30), ("import httpx", 21..30)], |tick| {
        let inner = if (20..30).contains(&tick) { ", hub.py:download, hub.py:ask:7" } else { "" };
        vec![process(1, &format!("app.py:<module>{inner}"), Wait::Running)]
    });
    assert!(outline(&load).contains(&"  ask, line 7 1".into()), "{:?}", outline(&load));
}

#[test]
fn a_calls_callers_are_no_steps_inside_it_though_torn_samples_divide_it() {
    let load = load(&[("compile", 20..100)], |tick| {
        let frames = match tick {
            0..20 => "worker.py:main",
            20..50 => "worker.py:main, lib.py:trace",
            50..55 => "lib.py:generate",
            _ => "worker.py:main, lib.py:lower",
        };
        vec![process(1, frames, Wait::Running)]
    });
    let inside = outline(&load).into_iter().filter(|line| line.starts_with(' '));
    assert_eq!(Vec::from_iter(inside), ["  trace 30", "  generate 5", "  lower 45"]);
}

#[test]
fn an_imports_callers_are_no_steps_inside_it() {
    let load = load(&[("import app", 20..100)], |tick| {
        let importing = "lazy.py:get, <frozen importlib._bootstrap>:_find_and_load";
        let frames = match tick {
            0..20 => "main.py:<module>".into(),
            20..22 => format!("main.py:<module>, {importing}"),
            _ => format!("main.py:<module>, {importing}, app.py:<module>, app.py:warm_up"),
        };
        vec![process(1, &frames, Wait::Running)]
    });
    assert_eq!(outline(&load), ["main.py, line 1 20", "  warm_up 80"]);
}

#[test]
fn a_waiting_parent_a_heartbeat_and_an_event_loop_are_no_steps() {
    let load = load(&[], |tick| {
        let mut parent = match tick {
            0..20 => process(1, "app.py:<module>, app.py:prepare", Wait::Running),
            20..90 => process(1, "app.py:<module>, app.py:join", Wait::Pipe { inode: 1 }),
            _ => process(1, "app.py:<module>, app.py:serve", Wait::Events("".into())),
        };
        parent.threads.push(thread(Some(7), "app.py:heartbeat", Wait::Sleep));
        let worker = (20..90).contains(&tick).then(|| process(2, "app.py:work", Wait::Sleep));
        [parent].into_iter().chain(worker).collect()
    });
    assert_eq!(outline(&load), ["prepare 20", "work 70"]);
}

#[test]
fn a_wait_that_leads_nowhere_is_the_step() {
    let load = load(&[], |tick| match tick {
        0..60 => {
            vec![process(1, "app.py:<module>, app.py:barrier", Wait::Lock { is_timed: false })]
        }
        _ => vec![process(1, "app.py:<module>, app.py:finish", Wait::Running)],
    });
    assert_eq!(outline(&load), ["barrier 60", "finish 40"]);
}

#[test]
fn a_wait_for_a_tool_that_sleeps_is_the_callers_step() {
    let load = load(&[], |tick| {
        if tick >= 40 {
            return vec![process(1, "app.py:<module>, app.py:finish", Wait::Running)];
        }
        let tool = ProcessSample { is_python: false, ..process(2, ":sleep", Wait::Sleep) };
        vec![process(1, "app.py:<module>, app.py:probe_gpu", Wait::Child), tool]
    });
    assert_eq!(outline(&load), ["probe_gpu 40", "finish 60"]);
}

#[test]
fn two_samples_of_running_code_name_only_their_caller_and_two_of_a_wait_name_the_call() {
    for (wait, expected) in [(Wait::Running, "app.py, line 2 20"), (Wait::Sleep, "peek 20")] {
        let (mut record, zero) = (SampleHistory::default(), Instant::now());
        for second in 0..10 {
            let inner = match second {
                0..4 => ":1, lib.py:load",
                4..6 => ":2, lib.py:peek",
                _ => ":3, lib.py:warm",
            };
            let tree = [process(1, &format!("app.py:<module>{inner}"), wait.clone())];
            record.add(zero + TICK * 10 * second, &tree, false);
        }
        assert_eq!(outline(&load_of(&record, zero, &[])), ["load 35", expected, "warm 45"]);
    }
}

#[test]
fn a_sample_from_inside_a_step_names_nothing_before_it() {
    let (mut record, zero) = (SampleHistory::default(), Instant::now());
    for second in 0..10 {
        let tree = match second {
            0..7 => process(1, "app.py:<module>", Wait::Events("".into())),
            _ => process(1, "app.py:<module>, hub.py:fetch", Wait::Running),
        };
        record.add(zero + TICK * 10 * second, &[tree], false);
    }
    assert_eq!(outline(&load_of(&record, zero, &[("download", 69..100)])), [""; 0]);
}

#[test]
fn an_imports_unsampled_time_is_its_own_code_and_has_no_line() {
    let (mut record, zero) = (SampleHistory::default(), Instant::now());
    let frames = "main.py:<module>, <frozen importlib._bootstrap>:_find_and_load, \
                  /site-packages/web/__init__.py:<module>:7";
    for second in [0, 1, 3, 7, 9] {
        let frames = if second == 0 { "main.py:<module>" } else { frames };
        let frames = format!("{frames}, lib.py:f{second}");
        record.add(zero + TICK * 10 * second, &[process(1, &frames, Wait::Running)], false);
    }
    let told = [("import web", 4..100), ("import numpy", 5..45), ("import torch", 55..99)];
    let load = load_of(&record, zero, &told);
    let step = load.spans().iter().find(|span| span.start == TICK * 45).unwrap();
    assert_eq!((&*step.name, step.attributes.get(CODE_LINE)), ("web's own code", None));
}

#[test]
fn a_long_chain_of_calls_keeps_the_programs_own() {
    let frames = "app.py:<module>, /site-packages/cli/a.py:main, /site-packages/web/a.py:start, \
                  /site-packages/core/a.py:create, app.py:load, /site-packages/ml/a.py:fit, \
                  /site-packages/ml/a.py:grow";
    let load = load(&[], |_| vec![process(1, frames, Wait::Running)]);
    assert_eq!(outline(&load), ["main 100", "  start 100", "    load 100", "      grow 100"]);
}

#[test]
fn an_event_loop_that_awaits_a_peer_is_a_step_while_nothing_else_is_at_work() {
    let load = load(&[], |tick| {
        let peer = Wait::Replies("the peer 10.0.0.1:443".into());
        let main = match tick {
            0..90 => process(1, "app.py:<module>, app.py:fetch", peer),
            _ => process(1, "app.py:<module>, app.py:serve", Wait::Events("".into())),
        };
        let worker = (0..30).contains(&tick).then(|| process(2, "app.py:work", Wait::Running));
        [main].into_iter().chain(worker).collect()
    });
    assert_eq!(outline(&load), ["work 30", "fetch 60"]);
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 64, ..Default::default() })]

    #[test]
    fn steps_lie_in_their_parents_and_leave_little_unexplained(
        runs in prop::collection::vec((prop::collection::vec(0..3u8, 0..6), 1..20usize), 100),
    ) {
        let stacks = runs.iter().flat_map(|(calls, ticks)| std::iter::repeat_n(calls, *ticks));
        let stacks = Vec::from_iter(stacks);
        let load = load(&[("told", 40..55)], |tick| {
            let calls = stacks[tick as usize].iter().map(|call| format!(", lib.py:f{call}"));
            vec![process(1, &format!("app.py:<module>{}", String::from_iter(calls)), Wait::Running)]
        });
        for span in &load.spans()[1..] {
            let parent = &load.spans()[span.parent.unwrap()];
            prop_assert!(parent.start <= span.start && span.end <= parent.end);
        }
        let innermost = load.innermost().map(|index| load.spans()[index].length(Duration::ZERO));
        prop_assert!(innermost.sum::<Duration>() <= TICK * 100);
        prop_assert!(load.unexplained(Duration::ZERO).length() <= TICK * 10);
    }
}
