//! Reports where the open loads are: to the tracker, in a stall's message, and to a terminal.

use std::collections::HashMap;
use std::io::IsTerminal;
use std::time::{Duration, Instant};

use warmline::__private::console;
use warmline::__private::render::{open_steps, stall_block};
use warmline::__private::timeline::evidence::seconds;
use warmline::__private::timeline::{ProcessState, Progress, Stall, Timeline, Whereabouts};
use warmline::__private::tracker::{LoadId, Tracker};

use super::sample::{ProcessSample, Wait, below};
use super::sampling::{Counters, explain_wait};
use super::stall::{Movement, WINDOW, WorkDone};

const UPDATE_INTERVAL: Duration = Duration::from_millis(400);
const TERMINAL_INTERVAL: Duration = Duration::from_secs(3);
/// A stall is reported again when it has lasted this many times as long.
const REPEAT_FACTOR: u32 = 4;
const MAX_STALLS: usize = 16;
const MAX_PROCESSES: usize = 64;

pub(super) struct Live {
    stall_after: Duration,
    movement: Movement,
    counters: Counters,
    /// The counters of the processes that wait on a peer in the tree.
    clients: Counters,
    loads: HashMap<LoadId, LiveLoad>,
    updated_at: Option<Instant>,
    terminal: Option<LiveDisplay>,
}

#[derive(Default)]
struct LiveLoad {
    /// How many of the load's steps had begun, and how many had ended, at the last sample.
    steps: (usize, usize),
    stalls: Vec<Stall>,
    /// What was last printed of the current stall.
    announced: Option<AnnouncedStall>,
}

struct AnnouncedStall {
    verdict: Progress,
    length: Duration,
}

struct LiveDisplay {
    looked_at: Instant,
    shown: Vec<String>,
}

impl Live {
    pub(super) fn new(stall_after: Duration) -> Self {
        let terminal = LiveDisplay { looked_at: Instant::now(), shown: Vec::new() };
        Self {
            stall_after,
            movement: Movement::default(),
            counters: Counters::default(),
            clients: Counters::default(),
            loads: HashMap::new(),
            updated_at: None,
            terminal: std::io::stderr().is_terminal().then_some(terminal),
        }
    }

    pub(super) fn update(
        &mut self,
        at: Instant,
        tree: &[ProcessSample],
        loads: &[(LoadId, Instant)],
        tracker: &Tracker,
    ) {
        let Some(holder) = self.movement.observe(at, tree) else { return };
        if self.updated_at.is_some_and(|last| at - last < UPDATE_INTERVAL) {
            return;
        }
        self.updated_at = Some(at);
        self.loads.retain(|id, _| loads.iter().any(|(open, _)| open == id));
        for &(id, _) in loads {
            let steps = tracker.inspect(id, count_steps).unwrap_or_default();
            let known = std::mem::replace(&mut self.loads.entry(id).or_default().steps, steps);
            if steps != known {
                self.movement.stepped(at);
            }
        }

        let since = self.movement.still_since().unwrap_or(at);
        let stall = self.stall(at - since, holder, tree);
        let others =
            tree.iter().filter(|process| process.pid != holder.pid && !process.is_a_helper());
        let mut processes =
            vec![stall.as_ref().map_or_else(|| holder.state(), |stall| stall.process.clone())];
        processes.extend(others.take(MAX_PROCESSES).map(ProcessSample::state));
        for &(id, start) in loads {
            let still_since = since.saturating_duration_since(start);
            let load = self.loads.entry(id).or_default();
            let stall = stall.clone().map(|stall| Stall { start: seconds(still_since), ..stall });
            load.note(stall, self.movement.has_just_arrived(holder.pid));
            let (processes, stalls) = (processes.clone(), load.stalls.clone());
            tracker.set_whereabouts(
                id,
                Whereabouts { processes, stalls, still_since: Some(still_since) },
            );
            if load.is_worth_telling(self.stall_after) {
                tracker.inspect(id, stall_block).into_iter().for_each(console::print);
            }
        }
        if let Some(terminal) = &mut self.terminal {
            terminal.show(at, tracker);
        }
    }

    /// The stall, with no start, if the load has been `still` for long enough.
    fn stall(
        &mut self,
        still: Duration,
        holder: &ProcessSample,
        tree: &[ProcessSample],
    ) -> Option<Stall> {
        let window = WINDOW.min(self.stall_after / 2).max(UPDATE_INTERVAL);
        if still + window + 2 * UPDATE_INTERVAL < self.stall_after {
            (self.counters, self.clients) = Default::default();
            return None;
        }
        let family = below(tree, holder.pid).into_iter().chain([holder]).map(|process| process.pid);
        let all = Vec::from_iter(tree.iter().map(|process| process.pid));
        let work = self.counters.work_of(&Vec::from_iter(family), &all);
        let lead = holder.lead().id.map_or(holder.pid, |id| id as i32);
        let has_written = self.counters.has_written(holder.pid, lead);
        let clients = tree.iter().filter(|process| matches!(process.lead().wait, Wait::OwnPeer(_)));
        let clients = Vec::from_iter(clients.map(|process| process.pid));
        let served_bytes = self.clients.work_of(&clients, &all).local_bytes;
        self.movement.worked(WorkDone { has_written, served_bytes, ..work });
        if still < self.stall_after {
            return None;
        }
        let (verdict, state) = (self.movement.verdict(window), holder.state());
        Some(Stall {
            verdict: verdict.progress,
            start: 0.0,
            seconds: seconds(still),
            is_over: false,
            cores: verdict.cores,
            bytes_per_second: verdict.bytes_per_second,
            process: ProcessState {
                waits_on: explain_wait(holder, tree).or(state.waits_on),
                ..state
            },
        })
    }
}

fn count_steps(load: &Timeline) -> (usize, usize) {
    (load.spans().len(), load.spans().iter().filter(|span| span.end.is_some()).count())
}

impl LiveLoad {
    /// With `may_be_moving_on`, a known stall keeps its place: the new one is not where the time went.
    fn note(&mut self, stall: Option<Stall>, may_be_moving_on: bool) {
        if let Some(last) = self.stalls.last_mut().filter(|last| !last.is_over) {
            match stall.as_ref().filter(|stall| stall.start == last.start) {
                Some(stall) if may_be_moving_on => {
                    last.seconds = stall.seconds;
                    return;
                }
                Some(_) => _ = self.stalls.pop(),
                None => (last.is_over, self.announced) = (true, None),
            }
        }
        self.stalls.extend(stall);
        if self.stalls.len() > MAX_STALLS {
            self.stalls.remove(0);
        }
    }

    /// A stall is printed when it begins, when its verdict changes, and then ever more rarely.
    fn is_worth_telling(&mut self, stall_after: Duration) -> bool {
        let Some(stall) = self.stalls.last().filter(|stall| !stall.is_over) else { return false };
        let (verdict, length) = (stall.verdict, Duration::from_secs_f64(stall.seconds));
        let is_due = self.announced.as_ref().is_none_or(|announced| {
            let has_changed = verdict != announced.verdict
                && length >= announced.length + (stall_after / 2).max(announced.length / 4);
            has_changed || length >= announced.length * REPEAT_FACTOR
        });
        if is_due {
            self.announced = Some(AnnouncedStall { verdict, length });
        }
        is_due
    }
}

impl LiveDisplay {
    /// Prints the open steps as whole lines, since the server writes to the same terminal. A line
    /// that still holds is not repeated.
    fn show(&mut self, at: Instant, tracker: &Tracker) {
        if at - self.looked_at < TERMINAL_INTERVAL {
            return;
        }
        self.looked_at = at;
        let mut lines = Vec::new();
        for (load, now) in tracker.snapshot().iter().filter(|(load, _)| load.root().end.is_none()) {
            for line in open_steps(load, *now) {
                if !self.shown.contains(&line) {
                    console::print(format!("warmline: {:3.0} s  {line}\n", now.as_secs_f64()));
                }
                lines.push(line);
            }
        }
        self.shown = lines;
    }
}
